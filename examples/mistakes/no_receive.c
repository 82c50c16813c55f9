// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A SEND for which no receive is posted. */
#include "common.h"

int main(int argc, char **argv)
{
	open_sides(open_device(argc, argv), IBV_QPT_RC, 2 * DEPTH);
	/* The usual 7 means no limit, and the program would hang. */
	client.attr.rnr_retry = 3;
	connect_sides();

	/* MISTAKE: the server's receive comes too late. */
	post(&client, IBV_WR_SEND);
	await(&client);
	post_receive(&server, SIZE);
	await(&server);
	return 0;
}
