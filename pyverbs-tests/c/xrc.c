// SPDX-License-Identifier: GPL-2.0
/* XRC: each request names an SRQ, whose PD and CQ then count. */
#define _GNU_SOURCE
#include <signal.h>

#include "xrc.h"

#define LONG (MIB + 4321)

static enum ibv_wc_status run_at(struct ibv_qp *qp, uint32_t number, struct ibv_send_wr wr)
{
	wr = to_srq(number, wr);
	return run(qp, &wr);
}

static void offer(struct inbox *inbox, struct ibv_mr *mr)
{
	struct ibv_sge sge = sge_of(mr, 0, mr->length);
	struct ibv_recv_wr *bad_wr, wr = { .wr_id = inbox->number, .sg_list = &sge, .num_sge = 1 };

	CHECK_EQ(ibv_post_srq_recv(inbox->srq, &wr, &bad_wr), 0);
}

static void send_pattern(struct ibv_qp *qp, uint32_t number)
{
	struct ibv_sge sge = sge_of(new_patterned_mr(LONG, number), 0, LONG);

	CHECK_EQ(run_at(qp, number, request(IBV_WR_SEND, &sge, NULL)), IBV_WC_SUCCESS);
}

static void expect_pattern(struct inbox *inbox, struct ibv_mr *mr, uint32_t qp_num)
{
	struct ibv_wc wc = next_wc(inbox->cq);

	CHECK_EQ(wc.status, IBV_WC_SUCCESS);
	CHECK_EQ(wc.wr_id, inbox->number);
	CHECK_EQ(wc.byte_len, LONG);
	CHECK_EQ(wc.qp_num, qp_num);
	CHECK(has_pattern(mr->addr, LONG, inbox->number));
}

static struct ibv_qp *open_target(struct ibv_xrcd *xrcd, uint32_t qp_num)
{
	struct ibv_qp_open_attr attr = {
		.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
		.qp_num = qp_num, .xrcd = xrcd, .qp_type = IBV_QPT_XRC_RECV,
	};

	return ibv_open_qp(context, &attr);
}

/* The second SRQ has another PD, and memory that is paged on demand. */
CASE(xrc_one_target_serves_several_srqs)
{
	struct ibv_xrcd *xrcd = open_xrcd(-1, O_CREAT);
	struct ibv_qp *target = new_target(xrcd), *qp = new_initiator(target);
	struct ibv_mr *local = new_mr(LONG), *mrs[2] = { new_mr(LONG) };
	struct ibv_sge all = sge_of(local, 0, LONG), word = sge_of(local, 0, 8);
	struct inbox inboxes[2] = { new_inbox(xrcd) };

	pd = ibv_alloc_pd(context);
	inboxes[1] = new_inbox(xrcd);
	mrs[1] = reg(map(NULL, LONG, 0), LONG, ON_DEMAND);
	pd = qp->pd;
	for (int i = 0; i < 2; i++) {
		uint32_t number = inboxes[i].number;
		uint64_t *first = mrs[i]->addr;

		offer(&inboxes[i], mrs[i]);
		send_pattern(qp, number);
		expect_pattern(&inboxes[i], mrs[i], target->qp_num);
		CHECK_EQ(run_at(qp, number, request(IBV_WR_RDMA_READ, &all, mrs[i])), 0);
		CHECK(has_pattern(local->addr, LONG, number));
		fill_pattern(local->addr, LONG, 0);
		CHECK_EQ(run_at(qp, number, request(IBV_WR_RDMA_WRITE, &all, mrs[i])), 0);
		CHECK(has_pattern(first, LONG, 0));
		*first = 40;
		CHECK_EQ(run_at(qp, number, fetch_and_add(&word, first, mrs[i]->rkey, 2)), 0);
		CHECK(*first == 42 && *(uint64_t *)local->addr == 40);
	}
	CHECK_EQ(run_at(qp, inboxes[0].number, request(IBV_WR_RDMA_WRITE, &word, mrs[1])),
		 IBV_WC_REM_ACCESS_ERR);
}

CASE(xrc_wrong_srq_numbers)
{
	struct ibv_xrcd *xrcd = open_xrcd(-1, O_CREAT);
	struct inbox own = new_inbox(xrcd), foreign = new_inbox(open_xrcd(-1, O_CREAT));
	uint32_t numbers[] = { 0, own.number ^ 0x800000, foreign.number };
	struct ibv_mr *mr = new_mr(8);
	struct ibv_sge sge = sge_of(new_patterned_mr(8, 1), 0, 8);

	offer(&own, mr);
	offer(&foreign, mr);
	for (int i = 0; i < 6; i++)
		CHECK_EQ(run_at(new_initiator(new_target(xrcd)), numbers[i / 2],
				request(i % 2 ? IBV_WR_SEND : IBV_WR_RDMA_WRITE, &sge, mr)),
			 IBV_WC_REM_INV_REQ_ERR);
	CHECK(is_zero(mr->addr, 8) && stays_empty(own.cq) && stays_empty(foreign.cq));
}

static uint32_t swap_numbers(int out, int in, uint32_t number)
{
	CHECK_EQ(write(out, &number, 4), 4);
	CHECK_EQ(read(in, &number, 4), 4);
	return number;
}

/* Creates the target and an SRQ, says when it has had one message, and waits to be killed. */
static void be_creator(int file, int out, int in)
{
	struct ibv_qp *target, peer = {};
	struct ibv_xrcd *xrcd;
	struct inbox inbox;
	struct ibv_mr *mr;

	context = ibv_open_device(context->device);
	pd = ibv_alloc_pd(context);
	xrcd = open_xrcd(file, O_CREAT | O_EXCL);
	inbox = new_inbox(xrcd);
	mr = new_mr(LONG);
	offer(&inbox, mr);
	target = new_target(xrcd);
	peer.qp_num = swap_numbers(out, in, target->qp_num);
	connect_qp(target, &peer);
	swap_numbers(out, in, inbox.number);
	expect_pattern(&inbox, mr, target->qp_num);
	swap_numbers(out, in, 0);
	swap_numbers(out, in, 0);
}

CASE(xrc_domain_of_two_processes_outlives_the_creator)
{
	int file = memfd_create("xrcd", 0), up[2], down[2];
	struct ibv_qp *qp, *opened, target = {};
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;
	struct ibv_xrcd *xrcd;
	struct inbox inbox;
	struct ibv_mr *mr;
	pid_t child;

	CHECK(!open_xrcd(file, 0) && !pipe(up) && !pipe(down));
	child = fork();
	close(child ? up[1] : down[1]);
	if (!child)
		be_creator(file, up[1], down[0]);
	qp = new_qp(IBV_QPT_XRC_SEND, new_cq(4), NULL, 1);
	target.qp_num = swap_numbers(down[1], up[0], qp->qp_num);
	connect_qp(qp, &target);
	send_pattern(qp, swap_numbers(down[1], up[0], 0));
	swap_numbers(down[1], up[0], 0);

	CHECK(!open_xrcd(file, O_CREAT | O_EXCL));
	CHECK_FAILS(open_target(open_xrcd(-1, O_CREAT), target.qp_num), EINVAL);
	xrcd = open_xrcd(file, 0);
	inbox = new_inbox(xrcd);
	mr = new_mr(LONG);
	opened = open_target(xrcd, target.qp_num);
	CHECK(opened);
	/* With the creator, without it, and through a handle from after its death. */
	for (int step = 0; step < 3; step++) {
		if (step == 1)
			CHECK(!kill(child, SIGKILL) && waitpid(child, NULL, 0) == child);
		if (step == 2) {
			struct ibv_qp *earlier = opened;

			opened = open_target(xrcd, target.qp_num);
			CHECK(opened && !ibv_destroy_qp(earlier));
		}
		memset(mr->addr, 0, LONG);
		offer(&inbox, mr);
		send_pattern(qp, inbox.number);
		expect_pattern(&inbox, mr, target.qp_num);
	}
	CHECK_EQ(ibv_query_qp(opened, &attr, IBV_QP_DEST_QPN, &init), 0);
	CHECK_EQ(attr.dest_qp_num, qp->qp_num);
	CHECK_EQ(run_at(qp, 0, request(IBV_WR_SEND, NULL, NULL)), IBV_WC_REM_INV_REQ_ERR);
	/* ib_core tells only a target's creator of its events. */
	WAIT_FOR(!ibv_query_qp(opened, &attr, IBV_QP_STATE, &init) && attr.qp_state == IBV_QPS_ERR);
	CHECK_EQ(ibv_destroy_qp(opened), 0);
	CHECK_FAILS(open_target(xrcd, target.qp_num), EINVAL);
	CHECK_EQ(ibv_destroy_srq(inbox.srq), 0);
	CHECK_EQ(ibv_close_xrcd(xrcd), 0);
}

CASE(xrc_srq_is_destroyed_under_traffic)
{
	struct ibv_xrcd *xrcd = open_xrcd(-1, O_CREAT);
	struct ibv_sge sge = sge_of(new_patterned_mr(LONG, 1), 0, LONG);
	struct ibv_mr *mr = new_mr(LONG);
	struct traffic traffic;

	for (int i = 0; i < 6; i++) {
		enum ibv_wr_opcode opcode = i % 2 ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE;
		struct inbox inbox = new_inbox(xrcd);
		enum ibv_wc_status status;

		start_traffic(&traffic, new_initiator(new_target(xrcd)),
			      to_srq(inbox.number, request(opcode, &sge, mr)));
		CHECK_EQ(ibv_destroy_srq(inbox.srq), 0);
		CHECK_EQ(ibv_destroy_cq(inbox.cq), 0);
		if (opcode == IBV_WR_RDMA_WRITE)
			memset(mr->addr, 0, LONG);
		status = end_of(&traffic);
		/* A READ that was being answered has named a good SRQ, and lost its memory. */
		CHECK(status == IBV_WC_REM_INV_REQ_ERR ||
		      (status == IBV_WC_REM_ACCESS_ERR && opcode == IBV_WR_RDMA_READ));
		CHECK(is_zero(mr->addr, LONG));
		fill_pattern((void *)sge.addr, LONG, 1);
	}
}

CASE(xrc_ticket_and_import)
{
	struct ibv_xrcd *xrcd = open_xrcd(-1, O_CREAT);
	struct ibv_qp *qp = new_initiator(new_target(xrcd));
	struct ibv_mr *mr = new_mr(PAGE), lent = *mr;
	struct ibv_sge sge = sge_of(new_patterned_mr(PAGE, 1), 0, PAGE);
	struct softhcadv_arm_attr attr = once_over(mr);
	struct inbox inbox = new_inbox(xrcd);

	lent.rkey = arm(new_ticket(inbox.cq), &attr);
	CHECK_EQ(run_at(qp, inbox.number, request(IBV_WR_RDMA_WRITE, &sge, &lent)), 0);
	expect_end(inbox.cq, lent.rkey, SOFTHCADV_KEY_USED);
	memset((void *)sge.addr, 0, PAGE);
	CHECK_EQ(run_at(qp, inbox.number, request(IBV_WR_RDMA_READ, &sge, share(mr))), 0);
	CHECK(has_pattern((void *)sge.addr, PAGE, 1));
	CHECK_EQ(run_at(qp, inbox.number, request(IBV_WR_RDMA_WRITE, &sge, &lent)),
		 IBV_WC_REM_ACCESS_ERR);
}
