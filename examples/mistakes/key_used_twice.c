// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A use-once key that is used twice. */
#include <infiniband/softhcadv.h>

#include "common.h"

int main(int argc, char **argv)
{
	struct softhcadv_arm_attr arm = { .length = SIZE, .access = IBV_ACCESS_REMOTE_WRITE };
	struct softhcadv_ticket_attr attr = {};
	struct softhcadv_ticket *ticket;

	open_sides(open_device(argc, argv), IBV_QPT_RC, 2 * DEPTH);
	connect_sides();
	attr.cq = server.cq;
	ticket = made(softhcadv_create_ticket(server.pd, &attr), "softhcadv_create_ticket");
	arm.mr = server.mr;
	arm.addr = (uintptr_t)server.mr->addr;
	must(softhcadv_arm_ticket(ticket, &arm, &client.wr.wr.rdma.rkey), "softhcadv_arm_ticket");
	printf("use-once key 0x%x\n", client.wr.wr.rdma.rkey);
	post(&client, IBV_WR_RDMA_WRITE);
	await(&client);

	/* MISTAKE: the first WRITE has spent the key. */
	post(&client, IBV_WR_RDMA_WRITE);
	await(&client);
	return 0;
}
