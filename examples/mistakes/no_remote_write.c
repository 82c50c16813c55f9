// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A WRITE to a region that doesn't allow it. */
#include "common.h"

int main(int argc, char **argv)
{
	struct ibv_mr *target;

	open_sides(open_device(argc, argv), IBV_QPT_RC, 2 * DEPTH);
	connect_sides();

	/* MISTAKE: IBV_ACCESS_REMOTE_WRITE is missing. */
	target = new_region(server.pd, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ);
	client.wr.wr.rdma.remote_addr = (uintptr_t)target->addr;
	client.wr.wr.rdma.rkey = target->rkey;
	post(&client, IBV_WR_RDMA_WRITE);
	await(&client);
	return 0;
}
