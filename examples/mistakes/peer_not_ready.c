// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A request to a QP that was never brought to RTR. */
#include "common.h"

int main(int argc, char **argv)
{
	open_sides(open_device(argc, argv), IBV_QPT_RC, 2 * DEPTH);
	/* Only so that it fails soon. */
	client.attr.timeout = 12;
	bring_up(&client, IBV_QPS_RTS);

	/* MISTAKE: in INIT a QP takes receive requests, but no packets. */
	bring_up(&server, IBV_QPS_INIT);
	post_receive(&server, SIZE);
	post(&client, IBV_WR_SEND);
	await(&client);
	return 0;
}
