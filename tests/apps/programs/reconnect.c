// SPDX-License-Identifier: GPL-2.0
/*
 * reconnect client|server ADDRESS PORT ROUNDS
 *
 * In each round the client connects through rdma_cm, writes to the server's
 * memory and disconnects, and the server checks every byte. The CQs, the QP and
 * the MR are new each time. After the last round both wait to be killed, so that
 * what they still hold can be measured.
 */
#include <err.h>
#include <rdma/rdma_verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "endpoint.h"

#define LENGTH		5000
#define REPORT_EVERY	250

/* The private data of the server's answer. */
struct offer {
	uint64_t address;
	uint32_t rkey;
};

static const struct ibv_qp_init_attr qp_shape = {
	.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
	.qp_type = IBV_QPT_RC,
	.sq_sig_all = 1,
};

static uint8_t buffer[LENGTH];

static void check(bool failed, const char *what, int round)
{
	if (failed)
		err(1, "%s, in round %d", what, round);
}

static struct rdma_cm_id *create_end(struct rdma_addrinfo *address, int round)
{
	struct ibv_qp_init_attr shape = qp_shape;
	struct rdma_cm_id *id;

	check(rdma_create_ep(&id, address, NULL, &shape), "creating an endpoint", round);
	return id;
}

static void hang_up(struct rdma_cm_id *id, struct ibv_mr *mr, int round)
{
	check(rdma_disconnect(id), "disconnecting", round);
	check(rdma_dereg_mr(mr), "deregistering", round);
	rdma_destroy_ep(id);
}

static void write_once(struct rdma_addrinfo *address, int round)
{
	struct rdma_cm_id *id = create_end(address, round);
	struct ibv_mr *mr = rdma_reg_msgs(id, buffer, LENGTH);
	struct offer offer;
	struct ibv_wc wc;

	check(!mr, "registering", round);
	check(rdma_connect(id, NULL), "connecting", round);
	memcpy(&offer, id->event->param.conn.private_data, sizeof(offer));

	fill(buffer, LENGTH, round);
	check(rdma_post_write(id, NULL, buffer, LENGTH, mr, 0, offer.address, offer.rkey),
	      "posting", round);
	check(rdma_get_send_comp(id, &wc) != 1, "waiting for the write", round);
	if (wc.status)
		errx(1, "%s, in round %d", ibv_wc_status_str(wc.status), round);
	hang_up(id, mr, round);
}

static void serve_once(struct rdma_cm_id *listener, int round)
{
	struct offer offer = { .address = (uintptr_t)buffer };
	struct rdma_conn_param answer = {
		.private_data = &offer,
		.private_data_len = sizeof(offer),
	};
	uint8_t expected[LENGTH];
	struct rdma_cm_id *id;
	struct ibv_mr *mr;

	check(rdma_get_request(listener, &id), "waiting for a client", round);
	mr = rdma_reg_write(id, buffer, LENGTH);
	check(!mr, "registering", round);
	offer.rkey = mr->rkey;
	check(rdma_accept(id, &answer), "accepting", round);

	/* ib_cm may handle the client's last message before its RTU, and then reports only that. */
	if (id->event->event == RDMA_CM_EVENT_ESTABLISHED) {
		rdma_ack_cm_event(id->event);
		check(rdma_get_cm_event(id->channel, &id->event), "waiting for the end", round);
	}
	if (id->event->event != RDMA_CM_EVENT_DISCONNECTED)
		errx(1, "%s, in round %d", rdma_event_str(id->event->event), round);

	fill(expected, LENGTH, round);
	if (memcmp(buffer, expected, LENGTH))
		errx(1, "wrong bytes, in round %d", round);
	check(rdma_dereg_mr(mr), "deregistering", round);
	rdma_destroy_ep(id);
}

int main(int argc, char **argv)
{
	struct rdma_addrinfo hints = { .ai_port_space = RDMA_PS_TCP }, *address;
	struct rdma_cm_id *listener = NULL;

	if (argc != 5)
		errx(2, "usage: reconnect client|server ADDRESS PORT ROUNDS");
	if (!strcmp(argv[1], "server"))
		hints.ai_flags = RAI_PASSIVE;
	check(rdma_getaddrinfo(argv[2], argv[3], &hints, &address), "resolving", 0);
	if (hints.ai_flags) {
		listener = create_end(address, 0);
		check(rdma_listen(listener, 0), "listening", 0);
	}

	for (int round = 1; round <= atoi(argv[4]); round++) {
		if (listener)
			serve_once(listener, round);
		else
			write_once(address, round);
		if (round % REPORT_EVERY == 0)
			dprintf(STDOUT_FILENO, "%d rounds\n", round);
	}
	return pause();
}
