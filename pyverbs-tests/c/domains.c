// SPDX-License-Identifier: GPL-2.0
/* Parent and thread domains, and what a CQ does beyond holding completions. */
#include <poll.h>

#include "traffic.h"

#define MARK		0x6d61726b6d61726bULL
#define MOST_BLOCKS	16

/* In the order of allocation. One that has been freed stays, without access. */
static struct block {
	uint64_t *words;
	size_t size;
	uint64_t type;
	bool freed;
} blocks[MOST_BLOCKS];
static int made, live, allowed = MOST_BLOCKS;

static void *alloc_block(struct ibv_pd *parent, void *cookie, size_t size, size_t alignment,
			 uint64_t type)
{
	CHECK(parent == pd && cookie == blocks && alignment <= PAGE);
	if (made == allowed)
		return NULL;
	live++;
	blocks[made] = (struct block){ memset(map(NULL, size, 0), 0xa5, size), size, type, false };
	return blocks[made++].words;
}

static void free_block(struct ibv_pd *parent, void *cookie, void *words, uint64_t type)
{
	struct block *block = cookie;

	while (block->words != words)
		CHECK(++block < blocks + made);
	CHECK(parent == pd && !block->freed && block->type == type);
	block->freed = true;
	live--;
	CHECK_EQ(mprotect(words, block->size, PROT_NONE), 0);
}

static bool is_marked(int number)
{
	for (size_t i = 0; i < blocks[number].size / 8; i++)
		if (blocks[number].words[i] == MARK)
			return true;
	return false;
}

static void enter_parent_domain(struct ibv_td *td)
{
	struct ibv_parent_domain_init_attr attr = {
		.pd = pd, .td = td, .alloc = alloc_block, .free = free_block, .pd_context = blocks,
		.comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
			     IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
	};

	pd = ibv_alloc_parent_domain(context, &attr);
	CHECK(pd);
}

static struct ibv_cq *create_cq_in_parent(void)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = 8, .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD, .parent_domain = pd,
	};

	return ibv_cq_ex_to_cq(ibv_create_cq_ex(context, &attr));
}

static void post_marked_send(struct ibv_qp *qp)
{
	struct ibv_send_wr wr = request(IBV_WR_SEND, NULL, NULL);

	wr.wr_id = MARK;
	post_send(qp, &wr);
}

static void expect_marks(struct ibv_cq *cq, int count)
{
	while (count--) {
		struct ibv_wc wc = next_wc(cq);

		CHECK(wc.status == IBV_WC_SUCCESS && wc.wr_id == MARK);
	}
}

CASE(allocator_holds_the_rings)
{
	struct ibv_srq_init_attr init = { .attr = { 2, 1, 0 } };
	struct ibv_srq_attr larger = { .max_wr = 500 };
	struct ibv_pd *base = pd;
	struct ibv_qp *qp, *fed;
	struct ibv_srq *srq;
	struct ibv_cq *cq;

	enter_parent_domain(NULL);
	cq = create_cq_in_parent();
	srq = ibv_create_srq(pd, &init);
	qp = new_qp(IBV_QPT_RC, cq, NULL, 2);
	fed = new_qp(IBV_QPT_RC, cq, srq, 2);
	CHECK_EQ(live, 5);
	connect_qp(qp, fed);
	connect_qp(fed, qp);
	post_recv(qp, MARK, NULL);
	post_recv(fed, MARK, NULL);
	post_marked_send(fed);
	WAIT_FOR(is_marked(0));

	/* Both rings have an entry to take along. */
	CHECK_EQ(ibv_resize_cq(cq, 1000), 0);
	CHECK_EQ(ibv_modify_srq(srq, &larger, IBV_SRQ_MAX_WR), 0);
	CHECK(made == 7 && blocks[0].freed && blocks[1].freed);
	allowed = made;
	CHECK_EQ(ibv_resize_cq(cq, 2000), ENOMEM);
	post_marked_send(qp);
	expect_marks(cq, 4);
	for (int i = 2; i < made; i++)
		CHECK(is_marked(i));

	CHECK(!ibv_destroy_qp(qp) && !ibv_destroy_qp(fed) && !ibv_destroy_srq(srq));
	CHECK_EQ(ibv_dealloc_pd(pd), EBUSY);
	CHECK_EQ(ibv_destroy_cq(cq), 0);
	CHECK_EQ(live, 0);
	CHECK_EQ(ibv_dealloc_pd(base), EBUSY);
	CHECK(!ibv_dealloc_pd(pd) && !ibv_dealloc_pd(base));
}

CASE(allocator_that_refuses)
{
	struct ibv_cq *cq = new_cq(1);
	struct ibv_qp_init_attr qp = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC,
	};

	enter_parent_domain(NULL);
	allowed = 1;
	CHECK_FAILS(ibv_create_qp(pd, &qp), ENOMEM);
	CHECK_FAILS(create_cq_in_parent(), ENOMEM);
	CHECK_FAILS(ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1, 0 } }), ENOMEM);
	CHECK(made == 1 && !live);
	CHECK_EQ(ibv_dealloc_pd(pd), 0);
}

CASE(thread_domain)
{
	struct ibv_td *td = ibv_alloc_td(context, &(struct ibv_td_init_attr){});
	struct ibv_mr *of_base = new_patterned_mr(PAGE, 1), *mr;
	struct ibv_sge sge = sge_of(of_base, 0, PAGE);
	struct ibv_send_wr wr;
	struct ibv_qp *qp;

	CHECK(td);
	enter_parent_domain(td);
	mr = new_mr(PAGE);
	qp = new_looped_qp(IBV_QPT_RC, 1);
	wr = request(IBV_WR_RDMA_WRITE, &sge, mr);
	CHECK_EQ(run(qp, &wr), IBV_WC_SUCCESS);
	CHECK(has_pattern(mr->addr, PAGE, 1));
	CHECK_EQ(ibv_dealloc_td(td), EBUSY);
	CHECK(!ibv_destroy_qp(qp) && !ibv_dereg_mr(mr) && !ibv_dealloc_pd(pd));
	CHECK_EQ(ibv_dealloc_td(td), 0);
}

static uint64_t device_clock(void)
{
	struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };

	CHECK_EQ(ibv_query_rt_values_ex(context, &values), 0);
	return values.raw_clock.tv_sec * 1000000000ULL + values.raw_clock.tv_nsec;
}

/* Adds a completion, and returns the QP. */
static struct ibv_qp *complete_on(struct ibv_cq *cq)
{
	struct ibv_qp *qp = new_qp(IBV_QPT_RC, cq, NULL, 8);
	struct ibv_send_wr wr = request(IBV_WR_RDMA_WRITE, NULL, NULL);
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	connect_qp(qp, qp);
	post_send(qp, &wr);
	/* The queue has drained once it has completed. */
	WAIT_FOR(!ibv_query_qp(qp, &attr, IBV_QP_SQ_PSN, &init) && attr.sq_psn);
	move_qp(qp, IBV_QPS_SQD);
	WAIT_FOR(!ibv_query_qp(qp, &attr, IBV_QP_STATE, &init) && !attr.sq_draining);
	return qp;
}

CASE(timestamps)
{
	struct ibv_cq_init_attr_ex init = {
		.cqe = 4,
		.wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP |
			    IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK,
	};
	struct ibv_cq_ex *cq = ibv_create_cq_ex(context, &init);
	uint64_t ticks[3], wall[3], stamp;
	struct ibv_device_attr_ex attr;

	CHECK(cq && !ibv_query_device_ex(context, NULL, &attr));
	CHECK(attr.hca_core_clock == 1000000 && attr.completion_timestamp_mask == UINT64_MAX);
	for (int i = 0; i < 3; i++) {
		ticks[i] = device_clock();
		wall[i] = now_ns(CLOCK_REALTIME);
		complete_on(ibv_cq_ex_to_cq(cq));
	}
	CHECK_EQ(ibv_resize_cq(ibv_cq_ex_to_cq(cq), 100), 0);
	for (int i = 0; i < 2; i++) {
		CHECK_EQ(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){}), 0);
		stamp = ibv_wc_read_completion_ts(cq);
		CHECK(ticks[i] < stamp && stamp < ticks[i + 1]);
		stamp = ibv_wc_read_completion_wallclock_ns(cq);
		CHECK(wall[i] < stamp && stamp < wall[i + 1]);
		ibv_end_poll(cq);
	}
}

/* Nanoseconds from the first of @count completions to the event. */
static uint64_t time_to_event(struct ibv_qp *qp, int count)
{
	struct pollfd readable = { .fd = qp->send_cq->channel->fd, .events = POLLIN };
	struct ibv_send_wr wr = request(IBV_WR_RDMA_WRITE, NULL, NULL);
	uint64_t start = now_ns(CLOCK_MONOTONIC);
	struct ibv_cq *cq;
	void *cookie;

	CHECK_EQ(ibv_req_notify_cq(qp->send_cq, 0), 0);
	while (count--)
		CHECK_EQ(run(qp, &wr), IBV_WC_SUCCESS);
	CHECK_EQ(poll(&readable, 1, patience * 1000), 1);
	CHECK_EQ(ibv_get_cq_event(qp->send_cq->channel, &cq, &cookie), 0);
	return now_ns(CLOCK_MONOTONIC) - start;
}

CASE(cq_moderation)
{
	struct ibv_cq *cq = ibv_create_cq(context, 8, NULL, ibv_create_comp_channel(context), 0);
	struct ibv_modify_cq_attr attr = { IBV_CQ_ATTR_MODERATE, { 3, 60000 } };
	struct ibv_qp *qp = new_qp(IBV_QPT_RC, cq, NULL, 4);

	connect_qp(qp, qp);
	CHECK_EQ(ibv_modify_cq(cq, &attr), 0);
	CHECK(time_to_event(qp, 1) >= 60000000);
	CHECK(time_to_event(qp, 2) >= 60000000);
	/* The period can't bring an event this early. One round in all that time is enough. */
	WAIT_FOR(time_to_event(qp, 3) < 60000000);
	attr.moderate.cq_period = 0;
	CHECK_EQ(ibv_modify_cq(cq, &attr), 0);
	WAIT_FOR(time_to_event(qp, 1) < 60000000);
}

CASE(reset_drops_only_that_qps_completions)
{
	struct ibv_cq *cq = new_cq(8);
	struct ibv_qp *first = complete_on(cq), *reset = complete_on(cq), *last = complete_on(cq);

	move_qp(reset, IBV_QPS_RESET);
	CHECK_EQ(next_wc(cq).qp_num, first->qp_num);
	CHECK_EQ(next_wc(cq).qp_num, last->qp_num);
	CHECK(stays_empty(cq));
}
