// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* An offset in place of the remote address. */
#include "common.h"

int main(int argc, char **argv)
{
	open_sides(open_device(argc, argv), IBV_QPT_RC, 2 * DEPTH);
	connect_sides();

	/* MISTAKE: the region's own address has to be added. */
	client.wr.wr.rdma.remote_addr = 512;
	post(&client, IBV_WR_RDMA_WRITE);
	await(&client);
	return 0;
}
