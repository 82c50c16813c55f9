// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Two QPs that disagree about the first packet's sequence number. */
#include "common.h"

int main(int argc, char **argv)
{
	open_sides(open_device(argc, argv), IBV_QPT_RC, 2 * DEPTH);
	/* Only so that it fails soon. */
	client.attr.timeout = 14;
	client.attr.retry_cnt = 3;

	/* MISTAKE: rq_psn has to be the peer's sq_psn, and not the QP's own. */
	client.attr.sq_psn = 5000;
	client.attr.rq_psn = 5000;
	server.attr.sq_psn = 1000;
	server.attr.rq_psn = 1000;
	connect_sides();
	post(&client, IBV_WR_RDMA_WRITE);
	await(&client);
	return 0;
}
