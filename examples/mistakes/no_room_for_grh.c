// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A UD receive that is only as long as the message. */
#include "common.h"

int main(int argc, char **argv)
{
	open_sides(open_device(argc, argv), IBV_QPT_UD, 2 * DEPTH);
	connect_sides();

	/* MISTAKE: the first 40 bytes of a UD receive are for the GRH. */
	post_receive(&server, client.sge.length);
	post(&client, IBV_WR_SEND);
	await(&client);
	await(&server);
	return 0;
}
