// SPDX-License-Identifier: GPL-2.0
/* The states of a QP, and what becomes of its requests in each. */
#include "pair.h"

TEST(state_before_rts_refuses_sends_for_good)
{
	struct rxe_send_wr wr;

	pair_make_rc();
	rig_bring_up(b);
	wr = pair_wr(1, IB_WR_SEND, rig_sge(b_mr, 0, 0));
	for (enum ib_qp_state next = IB_QPS_INIT; next <= IB_QPS_RTS; next++) {
		CHECK_EQ(rig_post_send(a, &wr, NULL, 0), -EINVAL);
		rig_modify(a, next);
	}
	pair_post_plain(2, IB_WR_RDMA_WRITE, 8);
	EXPECT_WC(a->send_cq, 2, IB_WC_SUCCESS);
}

TEST_ON_BOTH_LINKS(state_rtr_receives_and_says_so_once)
{
	pair_make_rc();
	rig_bring_up(a);
	rig_modify(b, IB_QPS_INIT);
	pair_post_recv(9, 3000);
	pair_post_plain(1, IB_WR_SEND, 3000);
	EXPECT_NO_WC(b->recv_cq);

	rig_modify(b, IB_QPS_RTR);
	EXPECT_WC(a->send_cq, 1, IB_WC_SUCCESS);
	EXPECT_WC(b->recv_cq, 9, IB_WC_SUCCESS);
	CHECK_EQ(b->events, BIT(IB_EVENT_COMM_EST));
}

TEST(state_rtr_counts_a_response_as_dropped)
{
	pair_make_rc();
	rig_modify(a, IB_QPS_INIT);
	rig_modify(a, IB_QPS_RTR);
	tap_insert();
	tap_ack(PSN(0), SHCA_ACK_NO_CREDITS);
	CHECK_EQ(rig_count(a->node, SHCA_RX_DROPPED), 1);
	CHECK(strstr(a->drop.text, "is in state RTR"));
}

TEST_ON_BOTH_LINKS(state_sqd_finishes_what_has_begun_and_holds_the_rest)
{
	pair_up(SHCA_RC);
	pair_post_plain(1, IB_WR_RDMA_WRITE, PAIR_BYTES - 1);
	rig_modify(a, IB_QPS_SQD);
	CHECK_EQ(a->events, 0);
	pair_post_plain(2, IB_WR_RDMA_WRITE, PAIR_BYTES);
	env_run();
	EXPECT_WC(a->send_cq, 1, IB_WC_SUCCESS);
	EXPECT_NO_WC(a->send_cq);
	CHECK_EQ(a->events, BIT(IB_EVENT_SQ_DRAINED));
	pair_check_copied(0, PAIR_BYTES - 1);

	rig_modify(a, IB_QPS_SQD);
	rig_modify(a, IB_QPS_RTS);
	EXPECT_WC(a->send_cq, 2, IB_WC_SUCCESS);
	pair_check_copied(0, PAIR_BYTES);
}

TEST_ON_BOTH_LINKS(state_sqe_flushes_sends_and_still_receives)
{
	struct rxe_send_wr empty = { .wr_id = 5, .opcode = IB_WR_SEND };

	pair_up(SHCA_UC);
	pair_post_plain(1, IB_WR_RDMA_READ, 8);
	pair_post_plain(2, IB_WR_RDMA_WRITE, 100);
	EXPECT_WC(a->send_cq, 1, IB_WC_LOC_QP_OP_ERR);
	EXPECT_WC(a->send_cq, 2, IB_WC_WR_FLUSH_ERR);
	EXPECT_STATE(a, IB_QPS_SQE);
	CHECK_EQ(shca_qp_modify(&a->qp, IB_QPS_RTS, IB_QPS_SQD, &a->attr), -EINVAL);

	rig_post_recv(a, 9, NULL, 0);
	CHECK_EQ(rig_post_send(b, &empty, NULL, 0), 0);
	EXPECT_WC(a->recv_cq, 9, IB_WC_SUCCESS);

	rig_modify(a, IB_QPS_RTS);
	pair_post_plain(3, IB_WR_RDMA_WRITE, 10);
	EXPECT_WC(a->send_cq, 3, IB_WC_SUCCESS);
	env_run();
	pair_check_copied(0, 10);
}

TEST(state_err_has_flushed_the_deepest_queues_when_modify_returns)
{
	struct rig_qp_init init = {
		.send_depth = SHCA_MAX_WR, .recv_depth = SHCA_MAX_WR, .cq_depth = SHCA_MAX_WR,
	};
	struct ib_uverbs_wc wc;

	pair_make(init, (struct rig_qp_init) {});
	rig_bring_up(a);
	for (u32 id = 0; id < SHCA_MAX_WR; id++) {
		pair_post_plain(id, IB_WR_RDMA_WRITE, 8);
		rig_post_recv(a, id, NULL, 0);
	}
	rig_modify(a, IB_QPS_ERR);
	for (u32 id = 0; id < SHCA_MAX_WR; id++) {
		CHECK(rig_poll(a->send_cq, &wc));
		CHECK(wc.wr_id == id && wc.status == IB_WC_WR_FLUSH_ERR);
		CHECK(rig_poll(a->recv_cq, &wc));
		CHECK(wc.wr_id == id && wc.status == IB_WC_WR_FLUSH_ERR);
	}
}

TEST(state_err_flushes_only_the_shared_receive_that_was_taken)
{
	struct rig_srq *srq = rig_srq(&rig.node[1].pd, 3, 1);

	pair_make((struct rig_qp_init) {}, (struct rig_qp_init) { .srq = srq });
	pair_connect();
	tap_insert();
	pair_post_recv(8, 3000);
	pair_post_recv(9, 3000);
	tap_inject(tap_packet(b, SHCA_SEND, SHCA_FIRST, PSN(0), PAIR_MTU));
	EXPECT_SILENCE();
	rig_modify(b, IB_QPS_ERR);
	EXPECT_WC(b->recv_cq, 8, IB_WC_WR_FLUSH_ERR);
	EXPECT_NO_WC(b->recv_cq);
	CHECK_EQ(b->events, BIT(IB_EVENT_QP_LAST_WQE_REACHED));
	CHECK_EQ(shca_ring_waiting(&srq->rq.ring), 1);
}

TEST_ON_BOTH_LINKS(state_reset_drops_everything_and_the_qp_works_again)
{
	pair_up(SHCA_RC);
	for (u32 steps = 0; steps < 300; steps += 1 + steps / 2) {
		struct ib_uverbs_wc wc;

		test_context("after %u steps", steps);
		pair_post_recv(7, PAIR_BYTES);
		pair_post_plain(1, IB_WR_SEND, 70000);
		pair_post_plain(2, IB_WR_RDMA_READ, 70000);
		pair_post_plain(3, IB_WR_SEND, 8);
		pair_post_plain(4, IB_WR_SEND, 8);
		for (u32 i = 0; i < steps; i++)
			CHECK(env_step());
		while (rig_poll(a->send_cq, &wc) || rig_poll(b->recv_cq, &wc))
			CHECK_EQ(wc.status, IB_WC_SUCCESS);

		rig_modify(a, IB_QPS_RESET);
		rig_modify(b, IB_QPS_RESET);
		EXPECT_NO_WC(a->send_cq);
		EXPECT_NO_WC(b->recv_cq);
		a->attr.sq_psn = steps;
		b->attr.rq_psn = steps;
		pair_connect();
		pair_post_recv(9, 3000);
		pair_post_plain(5, IB_WR_SEND, 3000);
		CHECK_EQ(EXPECT_WC(b->recv_cq, 9, IB_WC_SUCCESS).byte_len, 3000);
		EXPECT_WC(a->send_cq, 5, IB_WC_SUCCESS);
		CHECK_EQ(rig_count(a->node, SHCA_LOCAL_ACK_TIMEOUT_ERR), 0);
	}
}

TEST_ON_BOTH_LINKS(state_err_follows_a_cq_overrun)
{
	pair_make((struct rig_qp_init) { .cq_depth = 1 }, (struct rig_qp_init) {});
	pair_connect();
	for (u32 id = 1; id <= 3; id++)
		pair_post_plain(id, IB_WR_RDMA_WRITE, 8);
	env_run();
	CHECK_EQ(a->send_cq->overruns, 1);
	CHECK_EQ(a->events, BIT(IB_EVENT_QP_FATAL));
	EXPECT_STATE(a, IB_QPS_ERR);
	EXPECT_WC(a->send_cq, 1, IB_WC_SUCCESS);
	EXPECT_NO_WC(a->send_cq);
}

TEST(state_after_shutdown_touches_no_ring_and_keeps_no_frame)
{
	struct shca_ring *rings[2];
	struct softhca_ring *shared[2];

	pair_up(SHCA_RC);
	pair_post_plain(1, IB_WR_RDMA_READ, PAIR_BYTES);
	env_run_for(RIG_LINK_NS);
	shca_qp_shutdown(&a->qp);

	rings[0] = &a->qp.sq.ring;
	rings[1] = &a->qp.own_rq.ring;
	for (u32 i = 0; i < 2; i++) {
		shared[i] = rings[i]->shared;
		rings[i]->shared = NULL;
	}
	env_run();
	CHECK_EQ(rig_count(a->node, SHCA_RX_DROPPED), PAIR_BYTES / PAIR_MTU);
	EXPECT_NO_WC(a->send_cq);
	for (u32 i = 0; i < 2; i++)
		rings[i]->shared = shared[i];
}
