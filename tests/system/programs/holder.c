// SPDX-License-Identifier: GPL-2.0
/*
 * Holds a device open and prints its events, while any number of QPs write to themselves. When the
 * device has gone, it closes everything, and fails unless every step of that succeeds.
 */
#include <err.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include "endpoint.h"

#define LENGTH		(256 * 1024)
#define IN_FLIGHT	4

/* Whether it fails is not checked: the device may go at any moment. */
static void post_write(struct endpoint *ep)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(ep->qp);

	ibv_wr_start(qp);
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_rdma_write(qp, ep->mr->rkey, (uintptr_t)ep->buffer + LENGTH);
	ibv_wr_set_sge(qp, ep->mr->lkey, (uintptr_t)ep->buffer, LENGTH);
	ibv_wr_complete(qp);
}

static void start_writing(struct endpoint *ep, const char *device, const char *address)
{
	endpoint_open(ep, device, address, IBV_QPT_RC, 2 * LENGTH);
	endpoint_connect(ep, ep->gid, ep->qp->qp_num, 0, IBV_MTU_1024);
	post_write(ep);
	endpoint_wait(ep->send_cq, ibv_qp_to_qp_ex(ep->qp)->wr_id);
}

static void keep_writing(struct endpoint *ep)
{
	struct ibv_wc wc;

	if (ibv_poll_cq(ep->send_cq, 1, &wc) == 1 && wc.status == IBV_WC_SUCCESS)
		post_write(ep);
}

static bool has_died(struct ibv_context *context, int wait_ms)
{
	struct pollfd ready = { .fd = context->async_fd, .events = POLLIN };
	struct ibv_async_event event;

	if (poll(&ready, 1, wait_ms) != 1)
		return false;
	if (ibv_get_async_event(context, &event))
		err(1, "get an event");
	puts(ibv_event_type_str(event.event_type));
	ibv_ack_async_event(&event);
	return event.event_type == IBV_EVENT_DEVICE_FATAL;
}

int main(int argc, char **argv)
{
	int count = argc == 4 ? atoi(argv[3]) : 0;
	struct endpoint *eps = calloc(count + 1, sizeof(*eps));
	struct ibv_context *context;

	if ((argc != 2 && argc != 4) || !eps)
		errx(2, "usage: holder DEVICE [ADDRESS QPS]");
	setlinebuf(stdout);
	context = open_device(argv[1]);
	for (int i = 0; i < count; i++)
		start_writing(&eps[i], argv[1], argv[2]);
	for (int i = 0; i < count * IN_FLIGHT; i++)
		post_write(&eps[i % count]);
	puts("holding");

	while (!has_died(context, count ? 1 : -1))
		for (int i = 0; i < count; i++)
			keep_writing(&eps[i]);
	for (int i = 0; i < count; i++) {
		while (!has_died(eps[i].context, -1))
			;
		endpoint_destroy(&eps[i]);
	}
	must(ibv_close_device(context), "close the device");
	puts("closed");
	return 0;
}
