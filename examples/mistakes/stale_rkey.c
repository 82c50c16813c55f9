// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A WRITE with the rkey of a region that has been deregistered. */
#include "common.h"

int main(int argc, char **argv)
{
	open_sides(open_device(argc, argv), IBV_QPT_RC, 2 * DEPTH);
	connect_sides();
	post(&client, IBV_WR_RDMA_WRITE);
	await(&client);

	/* MISTAKE: the client isn't told, and goes on using the key. */
	must(ibv_dereg_mr(server.mr), "ibv_dereg_mr");
	post(&client, IBV_WR_RDMA_WRITE);
	await(&client);
	return 0;
}
