// SPDX-License-Identifier: GPL-2.0
/*
 * Sends seeded datagrams to a group, or receives and checks them. It joins with ibv_attach_mcast()
 * alone: rdma_cm would join the IP group itself, and so hide a driver that doesn't.
 */
#include <err.h>
#include <stdio.h>
#include <string.h>

#include "endpoint.h"

#define MULTICAST_QPN	0xffffff
#define MESSAGES	16
#define SLOT		1024

static uint32_t length_of(unsigned int message)
{
	return 1 + 67 * message;
}

static void send_all(struct endpoint *ep)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(ep->qp);

	for (unsigned int i = 0; i < MESSAGES; i++) {
		fill(ep->buffer, length_of(i), i);
		ibv_wr_start(qp);
		qp->wr_id = i;
		qp->wr_flags = IBV_SEND_SIGNALED;
		ibv_wr_send(qp);
		ibv_wr_set_ud_addr(qp, ep->ah, MULTICAST_QPN, QKEY);
		ibv_wr_set_sge(qp, ep->mr->lkey, (uintptr_t)ep->buffer, length_of(i));
		must(ibv_wr_complete(qp), "post a send");
		endpoint_wait(ep->send_cq, i);
	}
}

static void receive_all(struct endpoint *ep, const union ibv_gid *group)
{
	uint8_t wanted[SLOT];

	for (unsigned int i = 0; i < MESSAGES; i++)
		endpoint_post_recv(ep, i, ep->buffer + i * SLOT, SLOT);
	must(ibv_attach_mcast(ep->qp, group, 0), "attach");
	puts("attached");
	fflush(stdout);

	for (unsigned int i = 0; i < MESSAGES; i++) {
		struct ibv_wc wc = endpoint_wait(ep->recv_cq, i);

		fill(wanted, length_of(i), i);
		if (wc.byte_len != GRH_LEN + length_of(i) ||
		    memcmp(ep->buffer + i * SLOT, wanted, length_of(i)))
			errx(1, "datagram %u is not what was sent", i);
	}
	must(ibv_detach_mcast(ep->qp, group, 0), "detach");
	printf("verified %u datagrams\n", MESSAGES);
}

int main(int argc, char **argv)
{
	struct endpoint ep;
	union ibv_gid group;

	if (argc != 5 || (strcmp(argv[1], "send") && strcmp(argv[1], "receive")))
		errx(2, "usage: multicast send|receive DEVICE ADDRESS GROUP");
	group = parse_gid(argv[4]);
	endpoint_open(&ep, argv[2], argv[3], IBV_QPT_UD, MESSAGES * SLOT);
	endpoint_connect(&ep, group, MULTICAST_QPN, 0, IBV_MTU_1024);
	if (!strcmp(argv[1], "send"))
		send_all(&ep);
	else
		receive_all(&ep, &group);
	endpoint_close(&ep);
	return 0;
}
