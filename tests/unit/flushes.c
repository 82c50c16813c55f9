// SPDX-License-Identifier: GPL-2.0
/* No flush overtakes the error that causes it, though the QP's other engine runs at any moment. */
#include "pair.h"

#define BYSTANDER 7
/* Each race asks for another slice, so without an end strict mode's time would never pass. */
#define RACES_MAX 50

static const struct rxe_sge bad_key = { .length = 8, .lkey = 0x7700 };

static struct rig_qp *failing;
static unsigned long awaited_events;
static u32 races;

static bool has_completions(void)
{
	const struct softhca_ring *ring = failing->send_cq->cq.ring.shared;

	return ring->producer_index != ring->consumer_index;
}

static bool has_cause(void)
{
	return awaited_events ? failing->events & awaited_events : has_completions();
}

static void run_engines(void)
{
	local_bh_disable();
	shca_engine_run(&failing->qp.requester.engine);
	shca_engine_run(&failing->qp.responder.engine);
	local_bh_enable();
	if (awaited_events)
		CHECK_THAT(!has_completions(), "a flush comes before the event");
}

static void race(void)
{
	/* Once it has come, the flush has to need no help. */
	if (shca_qp_state(&failing->qp) != IB_QPS_ERR || has_cause() || races == RACES_MAX)
		return;
	races++;
	env_on_other_cpu(run_engines);
}

/* Both queues of @qp then complete in its send CQ. */
static void watch(struct rig_qp *qp, unsigned long events)
{
	failing = qp;
	awaited_events = events;
	races = 0;
	qp->qp.recv_cq = qp->qp.send_cq;
	env.other_cpu = race;
}

static void expect_flush_after(u64 id, u32 status)
{
	EXPECT_WC(failing->send_cq, id, status);
	EXPECT_WC(failing->send_cq, BYSTANDER, IB_WC_WR_FLUSH_ERR);
	CHECK(races);
}

static void hold_a_send(struct rig_qp *qp)
{
	struct rxe_send_wr wr = { .wr_id = BYSTANDER, .opcode = IB_WR_SEND };

	rig_modify(qp, IB_QPS_SQD);
	CHECK_EQ(rig_post_send(qp, &wr, NULL, 0), 0);
}

static void fail_a_send(u32 lateness)
{
	pair_make_rc();
	a->qp.lateness = lateness;
	pair_connect();
	watch(a, 0);
	rig_post_recv(a, BYSTANDER, NULL, 0);
	rig_post_recv(b, 9, &bad_key, 1);
	pair_post_plain(1, IB_WR_SEND, 8);
}

TEST_ON_BOTH_LINKS(flush_of_a_receive_follows_the_failed_send)
{
	fail_a_send(0);
	expect_flush_after(1, IB_WC_REM_OP_ERR);
}

TEST_ON_BOTH_LINKS(flush_of_a_receive_follows_a_late_completion)
{
	fail_a_send(NSEC_PER_MSEC);
	expect_flush_after(1, IB_WC_REM_OP_ERR);
}

TEST_ON_BOTH_LINKS(flush_of_a_receive_is_there_when_modify_returns)
{
	u64 modified;

	fail_a_send(NSEC_PER_MSEC);
	while (shca_qp_state(&a->qp) != IB_QPS_ERR)
		CHECK(env_step());
	rig_modify(a, IB_QPS_ERR);
	modified = env.now;
	expect_flush_after(1, IB_WC_REM_OP_ERR);
	CHECK_EQ(env.now, modified);
}

/* Strict mode holds back a success, the error and a flush. Returns when @a was moved to @state. */
static u64 modify_behind_late_completions(struct rig_srq *srq, enum ib_qp_state state)
{
	pair_make((struct rig_qp_init) { .srq = srq }, (struct rig_qp_init) {});
	a->qp.lateness = NSEC_PER_MSEC;
	pair_connect();
	rig_post_recv(a, BYSTANDER, NULL, 0);
	pair_post_plain(1, IB_WR_RDMA_WRITE, 8);
	pair_post(pair_wr(2, IB_WR_RDMA_WRITE, bad_key), rig_sge(a_mr, 0, 8));
	pair_post_plain(3, IB_WR_RDMA_WRITE, 8);
	while (shca_qp_state(&a->qp) != IB_QPS_ERR)
		CHECK(env_step());
	CHECK_EQ(a->send_cq->cq.ring.shared->producer_index, 0);

	rig_modify(a, state);
	return env.now;
}

static void expect_error_at(u64 when)
{
	EXPECT_WC(a->send_cq, 1, IB_WC_SUCCESS);
	EXPECT_WC(a->send_cq, 2, IB_WC_REM_ACCESS_ERR);
	CHECK_EQ(env.now, when);
}

TEST_ON_BOTH_LINKS(flush_by_a_modify_hastens_only_up_to_the_error)
{
	u64 modified = modify_behind_late_completions(NULL, IB_QPS_ERR);

	EXPECT_WC(a->recv_cq, BYSTANDER, IB_WC_WR_FLUSH_ERR);
	expect_error_at(modified);
	EXPECT_WC(a->send_cq, 3, IB_WC_WR_FLUSH_ERR);
	CHECK(env.now > modified);
}

TEST_ON_BOTH_LINKS(flush_by_a_reset_keeps_the_error_and_the_last_wqe_event)
{
	u64 modified = modify_behind_late_completions(rig_srq(&rig.node->pd, 3, 1), IB_QPS_RESET);

	CHECK_EQ(a->events, BIT(IB_EVENT_QP_LAST_WQE_REACHED));
	expect_error_at(modified);
	EXPECT_NO_WC(a->send_cq);
	EXPECT_NO_WC(a->recv_cq);
}

TEST_ON_BOTH_LINKS(flush_follows_the_next_error_after_a_reset)
{
	fail_a_send(0);
	expect_flush_after(1, IB_WC_REM_OP_ERR);
	rig_modify(a, IB_QPS_RESET);
	rig_modify(b, IB_QPS_RESET);
	pair_connect();

	watch(a, 0);
	rig_post_recv(a, BYSTANDER, NULL, 0);
	pair_post(pair_wr(2, IB_WR_SEND, bad_key), bad_key);
	expect_flush_after(2, IB_WC_LOC_PROT_ERR);
}

TEST_ON_BOTH_LINKS(flush_of_a_send_follows_the_failed_receive)
{
	pair_up(SHCA_RC);
	hold_a_send(b);
	watch(b, 0);
	rig_post_recv(b, 9, &bad_key, 1);
	pair_post_plain(1, IB_WR_SEND, 8);
	expect_flush_after(9, IB_WC_LOC_PROT_ERR);
}

TEST_ON_BOTH_LINKS(flush_of_a_send_follows_the_event)
{
	pair_up(SHCA_RC);
	hold_a_send(b);
	watch(b, BIT(IB_EVENT_QP_ACCESS_ERR));
	pair_post(pair_wr(1, IB_WR_RDMA_WRITE, bad_key), rig_sge(a_mr, 0, 8));
	EXPECT_WC(b->send_cq, BYSTANDER, IB_WC_WR_FLUSH_ERR);
	CHECK(races);
}

TEST_ON_BOTH_LINKS(flush_of_a_send_follows_the_event_of_an_overrun)
{
	pair_make((struct rig_qp_init) {}, (struct rig_qp_init) { .cq_depth = 1 });
	pair_connect();
	hold_a_send(b);
	watch(b, BIT(IB_EVENT_QP_FATAL));
	b->qp.recv_cq = &b->recv_cq->cq;
	for (u32 id = 1; id <= 2; id++) {
		pair_post_recv(id, 8);
		pair_post_plain(id, IB_WR_SEND, 8);
	}
	EXPECT_WC(b->send_cq, BYSTANDER, IB_WC_WR_FLUSH_ERR);
	CHECK(races);
}

TEST(flush_follows_an_injected_fatal_error)
{
	struct shca_story story = {};

	pair_up(SHCA_RC);
	hold_a_send(b);
	pair_post_recv(9, 8);
	env_run();
	shca_tell(&story, "it was killed");
	rcu_read_lock();
	CHECK(shca_qp_kill(&b->qp, &story));
	rcu_read_unlock();
	CHECK(b->events & BIT(IB_EVENT_QP_FATAL));
	EXPECT_WC(b->send_cq, BYSTANDER, IB_WC_WR_FLUSH_ERR);
	EXPECT_WC(b->recv_cq, 9, IB_WC_WR_FLUSH_ERR);
}
