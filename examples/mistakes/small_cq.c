// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A CQ that is smaller than the queue that completes on it. */
#include "common.h"

int main(int argc, char **argv)
{
	struct ibv_context *context = open_device(argc, argv);
	struct ibv_async_event event;

	/* MISTAKE: DEPTH requests may be outstanding, and each makes a completion. */
	open_sides(context, IBV_QPT_RC, 3);
	connect_sides();
	for (int i = 0; i < DEPTH; i++)
		post(&client, IBV_WR_RDMA_WRITE);

	/* A program that is busy elsewhere learns of it only from an event. */
	if (ibv_get_async_event(context, &event))
		err(1, "ibv_get_async_event");
	ibv_ack_async_event(&event);
	errx(1, "event: %s", ibv_event_type_str(event.event_type));
}
