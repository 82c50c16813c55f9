// SPDX-License-Identifier: GPL-2.0
/* Who does a QP's work: the poster, the worker, or a program that polls. */
#include "pair.h"
#include "wire/batch.h"

#define DEPTH		255
#define DOORBELL_NS	(10 * NSEC_PER_USEC)
#define POST_NS		100
#define TICK		1000

static u32 doorbells;

static void start(void)
{
	struct rig_qp_init init = { .send_depth = DEPTH, .cq_depth = DEPTH };

	pair_make(init, init);
	a->attr.mtu = SHCA_MAX_MTU;
	b->attr.mtu = SHCA_MAX_MTU;
	pair_connect();
	rig.batch = SHCA_BATCH_PACKETS - 1;
	rig.merge = 100;
	doorbells = 0;
}

/* As a program to which a system call is dear. */
static void post(u64 id)
{
	bool rings = !(a->qp.sq.ring.shared->flags & SOFTHCA_RING_NO_DOORBELL);

	doorbells += rings;
	pair_post_plain(id, IB_WR_RDMA_WRITE, 64);
	env_run_for(rings ? DOORBELL_NS : POST_NS);
}

static void post_a_burst(void)
{
	for (u32 id = 0; id < DEPTH; id++)
		post(id);
	for (u32 id = 0; id < DEPTH; id++)
		EXPECT_WC(a->send_cq, id, IB_WC_SUCCESS);
}

TEST_ON_BOTH_LINKS(doorbell_is_waived_only_while_there_is_a_worker)
{
	const struct softhca_ring *ring;

	start();
	ring = a->qp.sq.ring.shared;
	pair_post_plain(1, IB_WR_RDMA_WRITE, PAIR_BYTES);
	CHECK(ring->flags & SOFTHCA_RING_NO_DOORBELL);

	env.no_worker = true;
	local_bh_disable();
	shca_engine_run(&a->qp.requester.engine);
	local_bh_enable();
	CHECK(a->qp.requester.next_wr);
	CHECK(!(ring->flags & SOFTHCA_RING_NO_DOORBELL));
	EXPECT_WC(a->send_cq, 1, IB_WC_SUCCESS);
}

TEST_ON_BOTH_LINKS(stream_of_posts_needs_few_doorbells_and_frames)
{
	start();
	post_a_burst();
	doorbells = 0;
	rig.frames = 0;
	post_a_burst();
	CHECK(doorbells < DEPTH / 10);
	/* The ACKs count too. */
	CHECK(rig.frames < DEPTH / 4);
}

TEST(stream_is_not_seen_in_a_program_that_waits)
{
	struct ib_uverbs_wc wc;

	rig.local = true;
	start();
	for (u32 id = 0; id < 1000; id++) {
		pair_post_plain(id, IB_WR_RDMA_WRITE, 64);
		CHECK(rig_poll(a->send_cq, &wc));
		env_run_for(DOORBELL_NS);
	}
}

TEST(stream_of_long_copies_stays_in_the_caller)
{
	struct ib_uverbs_wc wc;

	rig.local = true;
	start();
	for (u32 id = 0; id < DEPTH; id++)
		pair_post_plain(id, IB_WR_RDMA_WRITE, SHCA_SLICE_BYTES);
	for (u32 id = 0; id < DEPTH; id++)
		CHECK(rig_poll(a->send_cq, &wc));
}

TEST(stream_of_long_copies_is_handed_over_once_the_cq_is_neglected)
{
	struct rig_qp_init init = { .send_depth = DEPTH, .cq_depth = 4 * DEPTH };
	u32 posts = 0;

	rig.local = true;
	pair_make(init, init);
	pair_connect();
	while (!(a->qp.sq.ring.shared->flags & SOFTHCA_RING_NO_DOORBELL)) {
		CHECK(posts < 3 * DEPTH);
		pair_post_plain(posts++, IB_WR_RDMA_WRITE, 2 * SHCA_BRIEF_BYTES);
	}
	for (u32 id = 0; id < posts; id++)
		EXPECT_WC(a->send_cq, id, IB_WC_SUCCESS);
}

TEST(idle_qp_keeps_no_memory_of_a_burst)
{
	u32 before;

	start();
	before = env.allocated;
	post_a_burst();
	CHECK(env.allocated > before);
	env_run();
	CHECK_EQ(env.allocated, before);
}

/* Leaves one slice of four to do, with the worker not yet woken for it. */
static void help_twice(void)
{
	start();
	pair_post_plain(1, IB_WR_RDMA_WRITE, PAIR_BYTES);
	env_cancel(&a->qp.requester.engine.env.work);
	CHECK(rig_help(a->send_cq, TICK));
	env_cancel(&a->qp.requester.engine.env.work);
	CHECK(rig_help(a->send_cq, 1));
}

TEST(poller_that_spins_spares_the_worker_and_may_stop_at_any_time)
{
	help_twice();
	CHECK(!a->qp.requester.engine.env.work.place);
	EXPECT_WC(a->send_cq, 1, IB_WC_SUCCESS);
	pair_check_copied(0, PAIR_BYTES);
}

TEST(poller_that_is_about_to_sleep_is_not_relied_on)
{
	start();
	shca_cq_arm(&a->send_cq->cq, SHCA_CQ_ARMED);
	pair_post_plain(1, IB_WR_RDMA_WRITE, PAIR_BYTES);
	for (u32 i = 0; i < 2; i++) {
		env_cancel(&a->qp.requester.engine.env.work);
		CHECK(rig_help(a->send_cq, i ? 1 : TICK));
		CHECK(a->qp.requester.engine.env.work.place);
	}
}

TEST(poller_finds_nothing_of_a_qp_that_has_gone)
{
	help_twice();
	shca_qp_shutdown(&a->qp);
	shca_cq_forget(&a->send_cq->cq, a);
	CHECK(!rig_help(a->send_cq, TICK));
	CHECK(!shca_cq_take_needy(&a->send_cq->cq));
}
