/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What the programs share. Nothing here is a mistake. For brevity a client and
 * its server are in one process, whose exit destroys their objects.
 */
#ifndef COMMON_H
#define COMMON_H

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <infiniband/verbs.h>

#define PORT		1
#define DEPTH		8
#define SIZE		4096
#define QKEY		0x1111
#define REMOTE_ACCESS	(IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)

struct side {
	const char *name;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	/* What bring_up() and post() will use. */
	struct ibv_qp_attr attr;
	struct ibv_send_wr wr;
	struct ibv_sge sge;
};

static struct side client = { .name = "client" }, server = { .name = "server" };

static inline void must(int error, const char *what)
{
	if (error)
		errx(1, "%s: %s", what, strerror(error));
}

static inline void *made(void *object, const char *what)
{
	if (!object)
		err(1, "%s", what);
	return object;
}

static inline struct ibv_context *open_device(int argc, char **argv)
{
	struct ibv_device **list = made(ibv_get_device_list(NULL), "ibv_get_device_list");
	struct ibv_context *context = NULL;

	if (argc != 2)
		errx(2, "usage: %s DEVICE", argv[0]);
	for (struct ibv_device **device = list; *device; device++)
		if (!strcmp(ibv_get_device_name(*device), argv[1]))
			context = made(ibv_open_device(*device), argv[1]);
	ibv_free_device_list(list);
	if (!context)
		errx(2, "there is no device %s", argv[1]);
	return context;
}

static inline struct ibv_mr *new_region(struct ibv_pd *pd, int access)
{
	void *buffer = made(calloc(1, SIZE), "calloc");
	struct ibv_mr *mr = made(ibv_reg_mr(pd, buffer, SIZE, access), "ibv_reg_mr");

	printf("region 0x%x: %d bytes at %p\n", mr->rkey, SIZE, buffer);
	return mr;
}

static inline void open_side(struct side *side, struct ibv_context *context, enum ibv_qp_type type,
			     int cq_size)
{
	struct ibv_qp_init_attr init = { .cap = { DEPTH, DEPTH, 1, 1, 0 }, .qp_type = type };

	side->pd = made(ibv_alloc_pd(context), "ibv_alloc_pd");
	side->cq = made(ibv_create_cq(context, cq_size, NULL, NULL, 0), "ibv_create_cq");
	init.send_cq = side->cq;
	init.recv_cq = side->cq;
	side->qp = made(ibv_create_qp(side->pd, &init), "ibv_create_qp");
	printf("%s: QP %u, ", side->name, side->qp->qp_num);
	side->mr = new_region(side->pd, IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS);
	side->sge = (struct ibv_sge) { (uintptr_t)side->mr->addr, 256, side->mr->lkey };
}

/* Prepare a connection to @peer, and a request for the start of its region. */
static inline void aim(struct side *side, const struct side *peer)
{
	side->attr = (struct ibv_qp_attr) {
		.port_num = PORT, .qp_access_flags = REMOTE_ACCESS, .qkey = QKEY,
		.ah_attr = { .is_global = 1, .grh.hop_limit = 1, .port_num = PORT },
		.path_mtu = IBV_MTU_1024, .dest_qp_num = peer->qp->qp_num,
		.timeout = 18, .retry_cnt = 7, .rnr_retry = 7, .min_rnr_timer = 14,
		.max_rd_atomic = 1, .max_dest_rd_atomic = 1,
	};
	if (ibv_query_gid(side->qp->context, PORT, 0, &side->attr.ah_attr.grh.dgid))
		err(1, "ibv_query_gid");

	side->wr = (struct ibv_send_wr) {
		.sg_list = &side->sge, .num_sge = 1, .send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { (uintptr_t)peer->mr->addr, peer->mr->rkey },
	};
	if (side->qp->qp_type == IBV_QPT_UD) {
		side->wr.wr.ud.ah = made(ibv_create_ah(side->pd, &side->attr.ah_attr), "an AH");
		side->wr.wr.ud.remote_qpn = peer->qp->qp_num;
		side->wr.wr.ud.remote_qkey = QKEY;
	}
}

static inline void open_sides(struct ibv_context *context, enum ibv_qp_type type, int cq_size)
{
	setlinebuf(stdout);
	open_side(&client, context, type, cq_size);
	open_side(&server, context, type, cq_size);
	aim(&client, &server);
	aim(&server, &client);
}

static inline void bring_up(struct side *side, enum ibv_qp_state last)
{
	static const int rc[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		[IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
	}, ud[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN,
	};
	const int *masks = side->qp->qp_type == IBV_QPT_UD ? ud : rc;

	while (side->attr.qp_state < last) {
		side->attr.qp_state++;
		must(ibv_modify_qp(side->qp, &side->attr,
				   IBV_QP_STATE | masks[side->attr.qp_state]), "ibv_modify_qp");
	}
}

static inline void connect_sides(void)
{
	bring_up(&server, IBV_QPS_RTS);
	bring_up(&client, IBV_QPS_RTS);
}

/* Sends are numbered from 1, and receives from 101. */
static inline void post(struct side *side, enum ibv_wr_opcode opcode)
{
	struct ibv_send_wr *bad_wr;

	side->wr.wr_id++;
	side->wr.opcode = opcode;
	must(ibv_post_send(side->qp, &side->wr, &bad_wr), "ibv_post_send");
}

static inline void post_receive(struct side *side, uint32_t length)
{
	static uint64_t wr_id = 100;
	struct ibv_sge sge = { (uintptr_t)side->mr->addr, length, side->mr->lkey };
	struct ibv_recv_wr *bad_wr, wr = { .wr_id = ++wr_id, .sg_list = &sge, .num_sge = 1 };

	must(ibv_post_recv(side->qp, &wr, &bad_wr), "ibv_post_recv");
}

/* The next completion. The program ends if it is an error, or if none comes. */
static inline void await_within(struct side *side, int seconds)
{
	struct ibv_wc wc;
	int count;

	for (int naps = 0; !(count = ibv_poll_cq(side->cq, 1, &wc)); naps++) {
		if (naps == 100 * seconds)
			errx(1, "%s: no completion", side->name);
		usleep(10000);
	}
	if (count < 0)
		errx(1, "%s: ibv_poll_cq failed", side->name);
	if (wc.status != IBV_WC_SUCCESS)
		errx(1, "%s: %s", side->name, ibv_wc_status_str(wc.status));
}

static inline void await(struct side *side)
{
	await_within(side, 30);
}

#endif /* COMMON_H */
