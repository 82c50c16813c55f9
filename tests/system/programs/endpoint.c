// SPDX-License-Identifier: GPL-2.0
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "endpoint.h"

#define PORT		1
#define MAX_GIDS	32
#define RD_ATOMIC	16
#define ACK_TIMEOUT	16	/* 268 ms: an emulated peer on a busy host can be that late */
#define WAIT_SECONDS	60

#define REMOTE_ACCESS	(IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | \
			 IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_FLUSH_GLOBAL)

void must(int error, const char *what)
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

/* SplitMix64, for which neighbouring seeds give unrelated streams. */
uint64_t next_random(uint64_t *state)
{
	uint64_t z = *state += 0x9e3779b97f4a7c15;

	z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
	z = (z ^ z >> 27) * 0x94d049bb133111eb;
	return z ^ z >> 31;
}

void fill(uint8_t *data, size_t len, uint64_t seed)
{
	for (size_t at = 0; at < len; at += sizeof(uint64_t)) {
		uint64_t word = next_random(&seed);

		memcpy(data + at, &word, len - at < sizeof(word) ? len - at : sizeof(word));
	}
}

union ibv_gid parse_gid(const char *address)
{
	union ibv_gid gid = { .raw = { [10] = 0xff, [11] = 0xff } };

	if (inet_pton(AF_INET, address, gid.raw + 12) != 1 &&
	    inet_pton(AF_INET6, address, gid.raw) != 1)
		errx(1, "%s is not an IP address", address);
	return gid;
}

struct ibv_context *open_device(const char *name)
{
	struct ibv_device **list = made(ibv_get_device_list(NULL), "list devices");
	struct ibv_context *context = NULL;

	for (struct ibv_device **device = list; *device; device++)
		if (!strcmp(ibv_get_device_name(*device), name))
			context = made(ibv_open_device(*device), name);
	ibv_free_device_list(list);
	if (!context)
		errx(1, "there is no device %s", name);
	return context;
}

static int find_gid(struct endpoint *ep, const char *address)
{
	union ibv_gid wanted;

	if (!strpbrk(address, ".:")) {
		if (ibv_query_gid(ep->context, PORT, atoi(address), &ep->gid))
			err(1, "query GID %s", address);
		return atoi(address);
	}
	wanted = parse_gid(address);
	for (int index = 0; index < MAX_GIDS; index++)
		if (!ibv_query_gid(ep->context, PORT, index, &ep->gid) &&
		    !memcmp(&wanted, &ep->gid, sizeof(wanted)))
			return index;
	errx(1, "the device has no GID for that address");
}

static uint64_t send_ops(enum ibv_qp_type type)
{
	uint64_t ops = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;

	if (type != IBV_QPT_UD)
		ops |= IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
	if (type == IBV_QPT_RC)
		ops |= IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |
		       IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD | IBV_QP_EX_WITH_ATOMIC_WRITE |
		       IBV_QP_EX_WITH_FLUSH | IBV_QP_EX_WITH_SEND_WITH_INV |
		       IBV_QP_EX_WITH_BIND_MW;
	return ops;
}

static void create_qp(struct endpoint *ep, enum ibv_qp_type type)
{
	struct ibv_qp_init_attr_ex init = {
		.send_cq = ep->send_cq,
		.recv_cq = ep->recv_cq,
		.cap = {
			.max_send_wr = QUEUE_DEPTH,
			.max_recv_wr = QUEUE_DEPTH,
			.max_send_sge = 1,
			.max_recv_sge = 2,
		},
		.qp_type = type,
		.sq_sig_all = 1,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = ep->pd,
		.send_ops_flags = send_ops(type),
	};
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = PORT,
		.qkey = QKEY,
		.qp_access_flags = REMOTE_ACCESS,
	};
	int mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
		   (type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);

	ep->qp = made(ibv_create_qp_ex(ep->context, &init), "create a QP");
	must(ibv_modify_qp(ep->qp, &attr, mask), "INIT");
}

void endpoint_open(struct endpoint *ep, const char *device, const char *address,
		   enum ibv_qp_type type, size_t size)
{
	unsigned int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND | REMOTE_ACCESS;

	*ep = (struct endpoint) { .context = open_device(device), .ack_timeout = ACK_TIMEOUT };
	ep->gid_index = find_gid(ep, address);
	ep->pd = made(ibv_alloc_pd(ep->context), "allocate a PD");
	ep->send_cq = made(ibv_create_cq(ep->context, QUEUE_DEPTH, NULL, NULL, 0), "create a CQ");
	ep->recv_cq = made(ibv_create_cq(ep->context, QUEUE_DEPTH, NULL, NULL, 0), "create a CQ");
	ep->buffer = made(calloc(1, size + GRH_LEN), "allocate the buffer");
	ep->grh = ep->buffer + size;
	ep->mr = made(ibv_reg_mr(ep->pd, ep->buffer, size + GRH_LEN, access), "register memory");
	create_qp(ep, type);
}

void endpoint_connect(struct endpoint *ep, union ibv_gid gid, uint32_t qpn, uint32_t psn,
		      enum ibv_mtu mtu)
{
	struct ibv_qp_attr attr = {
		.ah_attr = {
			.grh = { .dgid = gid, .sgid_index = ep->gid_index, .hop_limit = 64 },
			.is_global = 1,
			.port_num = PORT,
		},
		.path_mtu = mtu,
		.dest_qp_num = qpn,
		.rq_psn = psn,
		.sq_psn = psn,
		.max_rd_atomic = RD_ATOMIC,
		.max_dest_rd_atomic = RD_ATOMIC,
		.min_rnr_timer = 12,
		.timeout = ep->ack_timeout,
		.retry_cnt = 7,
	};
	int rtr = IBV_QP_STATE, rts = IBV_QP_STATE | IBV_QP_SQ_PSN;

	if (ep->qp->qp_type == IBV_QPT_UD)
		ep->ah = made(ibv_create_ah(ep->pd, &attr.ah_attr), "create an AH");
	else
		rtr |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	if (ep->qp->qp_type == IBV_QPT_RC) {
		rtr |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
		rts |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
		       IBV_QP_MAX_QP_RD_ATOMIC;
	}
	attr.qp_state = IBV_QPS_RTR;
	must(ibv_modify_qp(ep->qp, &attr, rtr), "RTR");
	attr.qp_state = IBV_QPS_RTS;
	must(ibv_modify_qp(ep->qp, &attr, rts), "RTS");
}

void endpoint_post_recv(struct endpoint *ep, uint64_t id, uint8_t *data, uint32_t len)
{
	struct ibv_sge sges[] = {
		{ (uintptr_t)ep->grh, GRH_LEN, ep->mr->lkey },
		{ (uintptr_t)data, len, ep->mr->lkey },
	};
	bool datagram = ep->qp->qp_type == IBV_QPT_UD;
	struct ibv_recv_wr *bad, wr = {
		.wr_id = id,
		.sg_list = datagram ? &sges[0] : &sges[1],
		.num_sge = datagram ? 2 : 1,
	};

	must(ibv_post_recv(ep->qp, &wr, &bad), "post a receive");
}

/* The next completion, which has to be the success of that request. */
struct ibv_wc endpoint_wait(struct ibv_cq *cq, uint64_t id)
{
	time_t deadline = time(NULL) + WAIT_SECONDS * atoi(getenv("SOFTHCA_SLOWDOWN") ?: "1");
	struct ibv_wc wc;
	int polled;

	while (!(polled = ibv_poll_cq(cq, 1, &wc))) {
		if (time(NULL) > deadline)
			errx(1, "request %lu never completed", id);
		/* Spinning would take one of the two CPUs from the driver. */
		usleep(500);
	}
	if (polled < 0)
		errx(1, "polling failed");
	if (wc.status != IBV_WC_SUCCESS)
		errx(1, "request %lu: %s", wc.wr_id, ibv_wc_status_str(wc.status));
	if (wc.wr_id != id)
		errx(1, "request %lu completed in the place of %lu", wc.wr_id, id);
	return wc;
}

void endpoint_destroy(struct endpoint *ep)
{
	must(ibv_destroy_qp(ep->qp), "destroy the QP");
	if (ep->ah)
		must(ibv_destroy_ah(ep->ah), "destroy the AH");
	must(ibv_dereg_mr(ep->mr), "deregister memory");
	must(ibv_destroy_cq(ep->send_cq), "destroy a CQ");
	must(ibv_destroy_cq(ep->recv_cq), "destroy a CQ");
	must(ibv_dealloc_pd(ep->pd), "free the PD");
	must(ibv_close_device(ep->context), "close the device");
	free(ep->buffer);
}

void endpoint_close(struct endpoint *ep)
{
	struct ibv_wc wc;

	if (ibv_poll_cq(ep->send_cq, 1, &wc) || ibv_poll_cq(ep->recv_cq, 1, &wc))
		errx(1, "there is one completion too many");
	endpoint_destroy(ep);
}
