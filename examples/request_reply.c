// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Requests and replies on use-once keys. The client has one reply buffer. For
 * each request it arms a key over that, with a lease as its timeout, and sends
 * the key along. The server answers with an RDMA WRITE.
 *
 * The end of the key tells the client all it needs: the reply is there, or none
 * will ever land. So the buffer is safe to use again, whatever the server does.
 * This one repeats an answer, and gives another too late.
 *
 * For brevity both are in one process, and take turns.
 *
 *	cc -o request_reply request_reply.c -libverbs -lsofthca
 *	./request_reply hca0
 */
#include <endian.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <infiniband/softhcadv.h>

#define PORT		1
#define DEPTH		4
#define MILLISECOND	1000000ULL

struct request {
	__be32 rkey;
	__be32 number;
};

struct side {
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	struct {
		struct request request;
		char reply[64];
	} memory;
};

static void must(int error, const char *what)
{
	if (error)
		errx(1, "%s: %s", what, strerror(error));
}

static void *made(void *object, const char *what)
{
	if (!object)
		err(1, "%s", what);
	return object;
}

static struct ibv_context *open_device(const char *name)
{
	struct ibv_device **list = made(ibv_get_device_list(NULL), "listing the devices");
	struct ibv_context *context = NULL;

	for (struct ibv_device **device = list; *device; device++)
		if (!strcmp(ibv_get_device_name(*device), name))
			context = made(ibv_open_device(*device), name);
	ibv_free_device_list(list);
	if (!context || !softhcadv_is_supported(context->device))
		errx(1, "%s is no softhca device", name);
	return context;
}

static void open_side(struct side *side, const char *device)
{
	struct ibv_context *context = open_device(device);
	struct ibv_qp_init_attr_ex init = {
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = made(ibv_alloc_pd(context), "making a PD"),
		.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE,
		.cap = { DEPTH, DEPTH, 1, 1, sizeof(struct request) },
		.qp_type = IBV_QPT_RC,
	};

	side->cq = made(ibv_create_cq(context, 2 * DEPTH, NULL, NULL, 0), "making a CQ");
	init.send_cq = side->cq;
	init.recv_cq = side->cq;
	side->qp = made(ibv_create_qp_ex(context, &init), "making a QP");
	must(softhcadv_tolerate_bad_keys(side->qp), "tolerating bad keys");
	/* It has no remote right, so the keys that we arm are the only way in. */
	side->mr = made(ibv_reg_mr(init.pd, &side->memory, sizeof(side->memory),
				   IBV_ACCESS_LOCAL_WRITE), "registering memory");
}

static void connect_qp(struct ibv_qp *qp, const struct ibv_qp *peer)
{
	static const int masks[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		[IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
	};
	struct ibv_qp_attr attr = {
		.port_num = PORT, .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
		.ah_attr = { .is_global = 1, .grh.hop_limit = 1, .port_num = PORT },
		.path_mtu = IBV_MTU_1024, .dest_qp_num = peer->qp_num,
		.timeout = 18, .retry_cnt = 7, .rnr_retry = 7, .min_rnr_timer = 14,
	};

	if (ibv_query_gid(qp->context, PORT, 0, &attr.ah_attr.grh.dgid))
		err(1, "ibv_query_gid");
	for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
		must(ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[attr.qp_state]), "connecting");
}

static struct ibv_wc next_completion(struct side *side)
{
	struct ibv_wc wc;
	int count;

	while (!(count = ibv_poll_cq(side->cq, 1, &wc)))
		usleep(100);
	if (count < 0)
		errx(1, "ibv_poll_cq failed");
	return wc;
}

/* The arm and the SEND are one batch, so the key is live before the server can know it. */
static void ask(struct side *client, struct softhcadv_ticket *ticket, uint32_t number,
		uint64_t timeout_ns)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(client->qp);
	struct softhcadv_arm_attr attr = {
		.end_wr_id = number,
		.mr = client->mr,
		.addr = (uintptr_t)client->memory.reply,
		.length = sizeof(client->memory.reply),
		.access = IBV_ACCESS_REMOTE_WRITE,
		.flags = SOFTHCADV_ARM_ZERO_BASED,
		.lease_ns = timeout_ns,
	};
	struct request request = { .number = htobe32(number) };
	uint32_t rkey;

	ibv_wr_start(qp);
	qp->wr_flags = 0;
	must(softhcadv_wr_arm_ticket(qp, ticket, &attr, &rkey), "arming");
	request.rkey = htobe32(rkey);
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_send(qp);
	ibv_wr_set_inline_data(qp, &request, sizeof(request));
	must(ibv_wr_complete(qp), "sending a request");
}

/* The SEND's completion and the key's end come in either order. */
static void await_reply(struct side *client)
{
	struct softhcadv_key_end end;

	for (int i = 0; i < 2; i++) {
		struct ibv_wc wc = next_completion(client);

		if (wc.status != IBV_WC_SUCCESS)
			errx(1, "the request failed: %s", ibv_wc_status_str(wc.status));
		if (!softhcadv_wc_key_end(&wc, &end))
			continue;
		if (end.reason == SOFTHCADV_KEY_USED)
			printf("client: reply %d is \"%.*s\"\n", (int)end.wr_id, (int)end.byte_len,
			       client->memory.reply);
		else
			printf("client: request %d timed out\n", (int)end.wr_id);
	}
}

static struct request take_request(struct side *server)
{
	struct ibv_sge sge = {
		(uintptr_t)&server->memory.request, sizeof(struct request), server->mr->lkey,
	};
	struct ibv_recv_wr *bad_wr, wr = { .sg_list = &sge, .num_sge = 1 };

	must(ibv_post_recv(server->qp, &wr, &bad_wr), "posting a receive");
	if (next_completion(server).status != IBV_WC_SUCCESS)
		errx(1, "a receive failed");
	return server->memory.request;
}

static void respond(struct side *server, struct request request)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(server->qp);
	uint32_t number = be32toh(request.number);
	int length = sprintf(server->memory.reply, "%u squared is %u", number, number * number);

	ibv_wr_start(qp);
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_rdma_write(qp, be32toh(request.rkey), 0);
	ibv_wr_set_sge(qp, server->mr->lkey, (uintptr_t)server->memory.reply, length);
	must(ibv_wr_complete(qp), "sending a reply");
	printf("server: answer %u: %s\n", number,
	       ibv_wc_status_str(next_completion(server).status));
}

int main(int argc, char **argv)
{
	struct softhcadv_ticket_attr attr = {};
	static struct side client, server;
	struct softhcadv_ticket *ticket;
	struct request first, late;

	if (argc != 2)
		errx(2, "usage: %s DEVICE", argv[0]);
	open_side(&client, argv[1]);
	open_side(&server, argv[1]);
	connect_qp(client.qp, server.qp);
	connect_qp(server.qp, client.qp);
	attr.cq = client.cq;
	ticket = made(softhcadv_create_ticket(client.qp->pd, &attr), "making a ticket");

	ask(&client, ticket, 2, 60000 * MILLISECOND);
	first = take_request(&server);
	respond(&server, first);
	await_reply(&client);

	ask(&client, ticket, 3, 20 * MILLISECOND);
	late = take_request(&server);
	await_reply(&client);

	/* The buffer now waits for a third reply. The stale ones cost only themselves. */
	ask(&client, ticket, 4, 60000 * MILLISECOND);
	respond(&server, first);
	respond(&server, late);
	respond(&server, take_request(&server));
	await_reply(&client);

	must(softhcadv_destroy_ticket(ticket), "destroying the ticket");
	return 0;
}
