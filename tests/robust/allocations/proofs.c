// SPDX-License-Identifier: GPL-2.0
/* What the cases start from, and the traffic that shows that their objects work. */
#include <fcntl.h>
#include <sys/mman.h>

#include "trial.h"

#define PATTERN 7

struct made made;

bool succeeds(int err)
{
	errno = err;
	return !err;
}

void nothing(void)
{
}

void have_cq(void)
{
	if (!made.cq)
		made.cq = new_cq(4 * DEPTH);
}

bool create_qp(enum ibv_qp_type type, struct ibv_pd *domain)
{
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = made.cq,
		.recv_cq = type == IBV_QPT_XRC_SEND ? NULL : made.cq,
		.srq = type == IBV_QPT_XRC_SEND ? NULL : made.srq,
		.cap = { DEPTH, DEPTH, 1, 1, 0 },
		.qp_type = type,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = domain,
	};
	struct ibv_qp **qp = &made.qp;

	if (type == IBV_QPT_XRC_RECV) {
		attr = (struct ibv_qp_init_attr_ex) {
			.qp_type = type, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = made.xrcd,
		};
		qp = &made.target;
	}
	*qp = ibv_create_qp_ex(context, &attr);
	return *qp;
}

void have_qp(void)
{
	have_cq();
	if (!made.qp)
		CHECK(create_qp(IBV_QPT_RC, pd));
	if (made.qp->state == IBV_QPS_RESET)
		connect_qp(made.qp, made.qp);
}

void have_xrcd(void)
{
	struct ibv_xrcd_init_attr attr = {
		IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1, O_CREAT,
	};

	have_cq();
	if (!made.xrcd)
		made.xrcd = ibv_open_xrcd(context, &attr);
	CHECK(made.xrcd);
}

bool create_xrc_srq(void)
{
	struct ibv_srq_init_attr_ex attr = {
		.attr = { DEPTH, 1, 0 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC,
		.pd = pd,
		.xrcd = made.xrcd,
		.cq = made.cq,
	};

	made.srq = ibv_create_srq_ex(context, &attr);
	return made.srq;
}

void *new_memory(size_t length)
{
	void *memory = mmap(NULL, length, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

/* From the first page of a new region to its second. */
static void send_message(struct ibv_send_wr wr)
{
	uint32_t header = made.qp->qp_type == IBV_QPT_UD ? GRH_SIZE : 0;
	struct ibv_mr *mr = new_mr(REGION_BYTES);
	struct ibv_sge from = sge_of(mr, 0, MESSAGE_BYTES), to = sge_of(mr, PAGE - header, PAGE);
	struct ibv_recv_wr receive = { .sg_list = &to, .num_sge = 1 }, *bad;

	fill_pattern(mr->addr, MESSAGE_BYTES, PATTERN);
	if (made.srq)
		CHECK_EQ(ibv_post_srq_recv(made.srq, &receive, &bad), 0);
	else
		post_recv(made.qp, 0, &to);
	wr.sg_list = &from;
	wr.num_sge = 1;
	post_send(made.qp, &wr);
	CHECK_EQ(next_wc(made.cq).status, IBV_WC_SUCCESS);
	CHECK_EQ(next_wc(made.cq).status, IBV_WC_SUCCESS);
	CHECK(has_pattern(mr->addr + PAGE, MESSAGE_BYTES, PATTERN));
}

void moves_data(void)
{
	struct ibv_send_wr wr = request(IBV_WR_SEND, NULL, NULL);
	struct ibv_ah_attr path = own_path(4);

	have_qp();
	if (made.qp->qp_type == IBV_QPT_UD) {
		wr.wr.ud.ah = made.ah ?: ibv_create_ah(pd, &path);
		wr.wr.ud.remote_qpn = made.to_group ? MULTICAST_QPN : made.qp->qp_num;
		wr.wr.ud.remote_qkey = QKEY;
		CHECK(wr.wr.ud.ah);
	}
	send_message(wr);
}

void moves_data_over_xrc(void)
{
	struct ibv_send_wr wr = request(IBV_WR_SEND, NULL, NULL);

	have_xrcd();
	CHECK(made.srq || create_xrc_srq());
	CHECK(made.qp || create_qp(IBV_QPT_XRC_SEND, pd));
	CHECK(made.target || create_qp(IBV_QPT_XRC_RECV, NULL));
	connect_qp(made.qp, made.target);
	connect_qp(made.target, made.qp);
	CHECK_EQ(ibv_get_srq_num(made.srq, &wr.qp_type.xrc.remote_srqn), 0);
	send_message(wr);
}

void key_works(void)
{
	struct ibv_mr *mr = new_mr(REGION_BYTES);

	have_qp();
	fill_pattern(mr->addr, MESSAGE_BYTES, PATTERN);
	for (int back = 0; back < 2; back++) {
		struct ibv_sge sge = sge_of(mr, back * PAGE, MESSAGE_BYTES);
		struct ibv_send_wr wr = request(back ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, &sge,
						NULL);

		wr.wr.rdma.remote_addr = made.address;
		wr.wr.rdma.rkey = made.rkey;
		CHECK_EQ(run(made.qp, &wr), IBV_WC_SUCCESS);
	}
	CHECK(has_pattern(mr->addr + PAGE, MESSAGE_BYTES, PATTERN));
}
