// SPDX-License-Identifier: GPL-2.0
/*
 * survivor DEVICE ADDRESS
 *
 * A UC QP sends to itself until it is killed, whatever becomes of its address.
 * It prints ! for each message that arrives, and . for each that doesn't.
 */
#include <err.h>
#include <stdio.h>
#include <unistd.h>

#include "endpoint.h"

#define LENGTH		64
#define PAUSE_US	50000

static void send_one(struct endpoint *ep)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(ep->qp);

	ibv_wr_start(qp);
	qp->wr_id = 0;
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_send(qp);
	ibv_wr_set_sge(qp, ep->mr->lkey, (uintptr_t)ep->buffer, LENGTH);
	must(ibv_wr_complete(qp), "post a send");
	endpoint_wait(ep->send_cq, 0);
}

int main(int argc, char **argv)
{
	struct endpoint ep;
	struct ibv_wc wc;
	int arrived = 1;

	if (argc != 3)
		errx(2, "usage: survivor DEVICE ADDRESS");
	endpoint_open(&ep, argv[1], argv[2], IBV_QPT_UC, 2 * LENGTH);
	endpoint_connect(&ep, ep.gid, ep.qp->qp_num, 0, IBV_MTU_1024);
	for (;;) {
		if (arrived)
			endpoint_post_recv(&ep, 0, ep.buffer + LENGTH, LENGTH);
		send_one(&ep);
		usleep(PAUSE_US);
		arrived = ibv_poll_cq(ep.recv_cq, 1, &wc);
		if (arrived < 0 || (arrived && wc.status))
			errx(1, "a receive failed");
		dprintf(STDOUT_FILENO, arrived ? "!" : ".");
	}
}
