// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A send queue on which no request is ever signalled. It fails only in strict mode. */
#include "common.h"

int main(int argc, char **argv)
{
	open_sides(open_device(argc, argv), IBV_QPT_RC, 2 * DEPTH);
	connect_sides();

	/* MISTAKE: only the completion of a later request frees an unsignalled one's slot. */
	client.wr.send_flags = 0;
	for (int i = 0; i < 4 * DEPTH; i++) {
		post_receive(&server, SIZE);
		post(&client, IBV_WR_SEND);
		await(&server);
	}
	return 0;
}
