// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A datagram with another Q_Key than its receiver's. */
#include "common.h"

int main(int argc, char **argv)
{
	open_sides(open_device(argc, argv), IBV_QPT_UD, 2 * DEPTH);
	server.attr.qkey = 0x2222;
	connect_sides();
	post_receive(&server, SIZE);

	/* MISTAKE: this is the sender's own Q_Key. */
	client.wr.wr.ud.remote_qkey = client.attr.qkey;
	post(&client, IBV_WR_SEND);
	await(&client);
	await_within(&server, 1);
	return 0;
}
