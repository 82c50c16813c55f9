// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A READ that the region allows, and the responder's QP doesn't. */
#include "common.h"

int main(int argc, char **argv)
{
	open_sides(open_device(argc, argv), IBV_QPT_RC, 2 * DEPTH);

	/* MISTAKE: IBV_ACCESS_REMOTE_READ is missing. */
	server.attr.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
	connect_sides();
	post(&client, IBV_WR_RDMA_READ);
	await(&client);
	return 0;
}
