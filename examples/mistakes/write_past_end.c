// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A WRITE that ends past the remote region. */
#include "common.h"

int main(int argc, char **argv)
{
	open_sides(open_device(argc, argv), IBV_QPT_RC, 2 * DEPTH);
	connect_sides();

	/* MISTAKE: it skips a header of 64 bytes, and still writes the region's whole length. */
	client.wr.wr.rdma.remote_addr += 64;
	client.sge.length = SIZE;
	post(&client, IBV_WR_RDMA_WRITE);
	await(&client);
	return 0;
}
