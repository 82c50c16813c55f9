// SPDX-License-Identifier: GPL-2.0
/*
 * Two namespaces have the same address. A QP of each sends to that address, and names the same
 * receiver, with the right PSN and Q_Key. Only the one in the receiver's namespace may reach it.
 */
#include <err.h>
#include <string.h>
#include <unistd.h>

#include "endpoint.h"

#define USAGE	"usage: stranger DEVICE ADDRESS OTHER_DEVICE OTHER_ADDRESS"
#define LENGTH	64
#define BRIEF	12	/* the stranger's ACK timeout, 17 ms */

static void send_letter(struct endpoint *ep, struct endpoint *to, char letter)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(ep->qp);

	endpoint_connect(ep, to->gid, to->qp->qp_num, 0, IBV_MTU_1024);
	memset(ep->buffer, letter, LENGTH);
	ibv_wr_start(qp);
	qp->wr_id = 0;
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_send(qp);
	if (ep->ah)
		ibv_wr_set_ud_addr(qp, ep->ah, to->qp->qp_num, QKEY);
	ibv_wr_set_sge(qp, ep->mr->lkey, (uintptr_t)ep->buffer, LENGTH);
	must(ibv_wr_complete(qp), "post a send");
}

static void try(char **argv, enum ibv_qp_type type)
{
	enum ibv_wc_status wanted = type == IBV_QPT_RC ? IBV_WC_RETRY_EXC_ERR : IBV_WC_SUCCESS;
	struct endpoint receiver, friend, stranger;
	struct ibv_wc wc;

	endpoint_open(&receiver, argv[1], argv[2], type, LENGTH);
	endpoint_open(&friend, argv[1], argv[2], type, LENGTH);
	endpoint_open(&stranger, argv[3], argv[4], type, LENGTH);
	if (memcmp(&receiver.gid, &stranger.gid, sizeof(receiver.gid)))
		errx(2, "the addresses differ");
	endpoint_post_recv(&receiver, 0, receiver.buffer, LENGTH);
	endpoint_post_recv(&receiver, 1, receiver.buffer, LENGTH);
	endpoint_connect(&receiver, friend.gid, friend.qp->qp_num, 0, IBV_MTU_1024);

	stranger.ack_timeout = BRIEF;
	send_letter(&stranger, &receiver, 's');
	while (!ibv_poll_cq(stranger.send_cq, 1, &wc))
		usleep(500);
	if (wc.status != wanted)
		errx(1, "the stranger's send ended in: %s", ibv_wc_status_str(wc.status));

	send_letter(&friend, &receiver, 'f');
	endpoint_wait(friend.send_cq, 0);
	endpoint_wait(receiver.recv_cq, 0);
	if (receiver.buffer[0] != 'f')
		errx(1, "the stranger's message arrived");
	endpoint_close(&stranger);
	endpoint_close(&friend);
	endpoint_close(&receiver);
}

int main(int argc, char **argv)
{
	if (argc != 5)
		errx(2, USAGE);
	try(argv, IBV_QPT_RC);
	try(argv, IBV_QPT_UC);
	/* A UD QP listens on every address of its device. */
	if (strcmp(argv[1], argv[3]))
		try(argv, IBV_QPT_UD);
	return 0;
}
