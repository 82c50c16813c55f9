// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A send buffer that is used again before its completion. Only strict mode says so. */
#include "common.h"

int main(int argc, char **argv)
{
	open_sides(open_device(argc, argv), IBV_QPT_RC, 2 * DEPTH);
	connect_sides();
	strcpy(client.mr->addr, "first");
	post(&client, IBV_WR_SEND);

	/* MISTAKE: the buffer is the device's until the completion. */
	strcpy(client.mr->addr, "second");

	/* The SEND waits for this receive, as it may wait in a busy adapter. */
	post_receive(&server, SIZE);
	await(&client);
	await(&server);
	if (strcmp(server.mr->addr, "first"))
		errx(1, "server: received \"%s\"", (char *)server.mr->addr);
	return 0;
}
