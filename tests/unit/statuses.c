// SPDX-License-Identifier: GPL-2.0
/* The statuses and events that programs written for hardware expect, on both links. */
#include "pair.h"

static const struct rxe_sge nothing;

enum bad_key { UNKNOWN, STALE, OF_ANOTHER_PD, OUT_OF_BOUNDS, WITHOUT_THE_RIGHT, BAD_KEYS };

static struct rxe_sge bad_sge(struct rig_qp *qp, enum bad_key how)
{
	struct shca_pd *pd = how == OF_ANOTHER_PD ? &qp->node->other_pd : &qp->node->pd;
	struct rig_mr *mr = rig_mr(pd, 0, 64, how == WITHOUT_THE_RIGHT ? 0 : RIG_ALL_ACCESS);
	struct rxe_sge sge = rig_sge(mr, how == OUT_OF_BOUNDS ? 64 : 0, 8);

	test_context("bad key %u", how);
	sge.lkey ^= how == UNKNOWN ? 0x7700 : how == STALE;
	return sge;
}

TEST_ON_BOTH_LINKS(status_of_a_bad_lkey_in_a_request)
{
	for (enum bad_key how = 0; how < BAD_KEYS; how++) {
		u32 opcode = how == WITHOUT_THE_RIGHT ? IB_WR_RDMA_READ : IB_WR_SEND;

		pair_up(SHCA_RC);
		pair_post_recv(9, 100);
		pair_post_plain(1, IB_WR_RDMA_WRITE, 10);
		pair_post(pair_wr(2, opcode, rig_sge(b_mr, 0, 8)), bad_sge(a, how));
		pair_post_plain(3, IB_WR_SEND, 100);
		EXPECT_WC(a->send_cq, 1, IB_WC_SUCCESS);
		EXPECT_WC(a->send_cq, 2, IB_WC_LOC_PROT_ERR);
		EXPECT_WC(a->send_cq, 3, IB_WC_WR_FLUSH_ERR);
		EXPECT_NO_WC(b->recv_cq);
		EXPECT_STATE(b, IB_QPS_RTS);
		pair_check_copied(0, 10);
	}
}

TEST_ON_BOTH_LINKS(status_of_a_bad_lkey_in_a_receive)
{
	for (enum bad_key how = 0; how < BAD_KEYS; how++) {
		struct rxe_sge sge;

		pair_up(SHCA_RC);
		sge = bad_sge(b, how);
		rig_post_recv(b, 9, &sge, 1);
		pair_post_plain(1, IB_WR_SEND, 8);
		EXPECT_WC(b->recv_cq, 9, IB_WC_LOC_PROT_ERR);
		EXPECT_WC(a->send_cq, 1, IB_WC_REM_OP_ERR);
		EXPECT_STATE(b, IB_QPS_ERR);
	}
}

TEST_ON_BOTH_LINKS(status_of_a_receive_with_too_many_pieces)
{
	static const u32 opcodes[] = { IB_WR_SEND, IB_WR_RDMA_WRITE_WITH_IMM };

	for (u32 i = 0; i < ARRAY_SIZE(opcodes); i++) {
		pair_up(SHCA_RC);
		rig_fill_recv(&b->qp.rq->ring, 9, NULL, 0)->dma.num_sge = U32_MAX;
		rig_publish(&b->qp.rq->ring);
		pair_post_plain(1, opcodes[i], 8);
		EXPECT_WC(b->recv_cq, 9, IB_WC_LOC_QP_OP_ERR);
		EXPECT_WC(a->send_cq, 1, IB_WC_REM_OP_ERR);
	}
}

TEST_ON_BOTH_LINKS(status_of_a_shared_receive_depends_on_the_srqs_pd)
{
	struct shca_pd *pd = &rig.node[1].other_pd;
	struct rxe_sge sge = rig_sge(rig_mr(pd, 0, 8, IB_ACCESS_LOCAL_WRITE), 0, 8);

	pair_make((struct rig_qp_init) {}, (struct rig_qp_init) { .srq = rig_srq(pd, 3, 1) });
	pair_connect();
	rig_post_recv(b, 8, &sge, 1);
	pair_post_recv(9, 8);
	pair_post_plain(1, IB_WR_SEND, 8);
	pair_post_plain(2, IB_WR_SEND, 8);
	EXPECT_WC(b->recv_cq, 8, IB_WC_SUCCESS);
	EXPECT_WC(b->recv_cq, 9, IB_WC_LOC_PROT_ERR);
}

TEST_ON_BOTH_LINKS(status_of_a_send_longer_than_its_receive)
{
	pair_up(SHCA_RC);
	pair_post_recv(9, 2500);
	pair_post_plain(1, IB_WR_SEND, 2501);
	EXPECT_WC(b->recv_cq, 9, IB_WC_LOC_LEN_ERR);
	EXPECT_WC(a->send_cq, 1, IB_WC_REM_INV_REQ_ERR);
	pair_check_copied(2500, 0);
}

TEST_ON_BOTH_LINKS(status_of_a_bad_rkey)
{
	static const u32 opcodes[] = {
		IB_WR_RDMA_WRITE, IB_WR_RDMA_READ, IB_WR_ATOMIC_FETCH_AND_ADD, IB_WR_FLUSH,
	};

	for (u32 i = 0; i < BAD_KEYS * ARRAY_SIZE(opcodes); i++) {
		pair_up(SHCA_RC);
		pair_post(pair_wr(1, opcodes[i / BAD_KEYS], bad_sge(b, i % BAD_KEYS)),
			  rig_sge(a_mr, 0, 8));
		EXPECT_WC(a->send_cq, 1, IB_WC_REM_ACCESS_ERR);
		CHECK_EQ(b->events, BIT(IB_EVENT_QP_ACCESS_ERR));
		EXPECT_STATE(a, IB_QPS_ERR);
		EXPECT_STATE(b, IB_QPS_ERR);
	}
}

TEST_ON_BOTH_LINKS(status_of_an_operation_that_the_qp_does_not_allow)
{
	static const struct {
		u32 opcode;
		u32 lacks;	/* if no right, then the resources to answer */
	} cases[] = {
		{ IB_WR_RDMA_WRITE, IB_ACCESS_REMOTE_WRITE },
		{ IB_WR_RDMA_READ, IB_ACCESS_REMOTE_READ },
		{ IB_WR_ATOMIC_FETCH_AND_ADD, IB_ACCESS_REMOTE_ATOMIC },
		{ IB_WR_RDMA_READ },
		{ IB_WR_ATOMIC_FETCH_AND_ADD },
	};

	for (u32 i = 0; i < ARRAY_SIZE(cases); i++) {
		pair_make_rc();
		b->attr.access &= ~cases[i].lacks;
		b->attr.max_dest_rd_atomic = !!cases[i].lacks;
		pair_connect();
		pair_post_plain(1, cases[i].opcode, 8);
		EXPECT_WC(a->send_cq, 1, IB_WC_REM_INV_REQ_ERR);
		pair_check_copied(0, 0);
	}
}

/* A window of type 2 over the first @length bytes of the region of @b. */
static struct shca_key *bind_window(u32 length, u32 status)
{
	struct shca_key *mw = rig_mw(&b->node->pd, SHCA_KEY_WINDOW_2);
	struct rxe_send_wr wr = {
		.wr_id = 7, .opcode = IB_WR_BIND_MW, .send_flags = IB_SEND_SIGNALED,
		.wr.mw = {
			.addr = b_mr->key.extent.iova, .length = length, .mr_lkey = b_mr->key.value,
			.mw_rkey = mw->value, .rkey = mw->value ^ 1, .access = SHCA_ACCESS_REMOTE,
		},
	};

	CHECK_EQ(rig_post_send(b, &wr, NULL, 0), 0);
	EXPECT_WC(b->send_cq, 7, status);
	return mw;
}

TEST_ON_BOTH_LINKS(status_of_an_access_outside_a_window)
{
	struct rxe_sge remote;

	pair_up(SHCA_RC);
	remote = rig_sge(b_mr, 0, 0);
	remote.lkey = bind_window(3000, IB_WC_SUCCESS)->value;
	pair_post(pair_wr(1, IB_WR_RDMA_WRITE, remote), rig_sge(a_mr, 0, 3000));
	pair_post(pair_wr(2, IB_WR_RDMA_WRITE, remote), rig_sge(a_mr, 1, 3001));
	EXPECT_WC(a->send_cq, 1, IB_WC_SUCCESS);
	EXPECT_WC(a->send_cq, 2, IB_WC_REM_ACCESS_ERR);
	pair_check_copied(0, 3000);
}

TEST(status_of_an_invalid_bind)
{
	pair_up(SHCA_RC);
	bind_window(PAIR_BYTES + 1, IB_WC_MW_BIND_ERR);
	EXPECT_STATE(b, IB_QPS_ERR);
}

TEST(status_of_deregistering_under_a_window_until_its_qp_goes)
{
	pair_up(SHCA_RC);
	bind_window(8, IB_WC_SUCCESS);
	bind_window(8, IB_WC_SUCCESS);
	CHECK_EQ(shca_key_retire(&b_mr->key), -EBUSY);
	shca_qp_shutdown(&b->qp);
	CHECK_EQ(shca_key_retire(&b_mr->key), 0);
}

TEST_ON_BOTH_LINKS(status_of_a_misaligned_atomic)
{
	pair_up(SHCA_RC);
	pair_post(pair_wr(1, IB_WR_ATOMIC_FETCH_AND_ADD, rig_sge(b_mr, 4, 8)), rig_sge(a_mr, 0, 8));
	EXPECT_WC(a->send_cq, 1, IB_WC_REM_INV_REQ_ERR);
	CHECK_EQ(b->events, BIT(IB_EVENT_QP_REQ_ERR));
	pair_check_copied(0, 0);
}

static void check_datagram_fails(struct rxe_send_wr wr, u32 len, u32 status)
{
	pair_post(wr, rig_sge(a_mr, 0, len));
	EXPECT_WC(a->send_cq, wr.wr_id, status);
	EXPECT_STATE(a, IB_QPS_SQE);
	rig_modify(a, IB_QPS_RTS);
}

TEST_ON_BOTH_LINKS(status_of_bad_datagrams)
{
	struct rxe_send_wr wr;

	pair_up(SHCA_UD);
	pair_post_recv(9, PAIR_BYTES);
	check_datagram_fails(pair_wr(1, IB_WR_RDMA_WRITE, nothing), 8, IB_WC_LOC_QP_OP_ERR);
	check_datagram_fails(pair_wr(2, IB_WR_SEND, nothing), SHCA_MAX_MTU + 1, IB_WC_LOC_LEN_ERR);

	wr = pair_wr(3, IB_WR_SEND, nothing);
	wr.wr.ud.ah_num = rig_ah(a->node, &a->node->other_pd);
	check_datagram_fails(wr, 8, IB_WC_LOC_QP_OP_ERR);
	wr.wr.ud.ah_num = 0;
	check_datagram_fails(wr, 8, IB_WC_LOC_QP_OP_ERR);

	pair_post_plain(4, IB_WR_SEND, SHCA_MAX_MTU);
	EXPECT_WC(a->send_cq, 4, IB_WC_SUCCESS);
	CHECK_EQ(EXPECT_WC(b->recv_cq, 9, IB_WC_SUCCESS).byte_len, SHCA_GRH_LEN + SHCA_MAX_MTU);
	pair_check_copied(SHCA_GRH_LEN, SHCA_MAX_MTU);
}

TEST_ON_BOTH_LINKS(status_of_an_empty_request_with_any_key)
{
	pair_up(SHCA_RC);
	pair_post(pair_wr(1, IB_WR_RDMA_WRITE, nothing), nothing);
	pair_post(pair_wr(2, IB_WR_RDMA_READ, nothing), nothing);
	EXPECT_WC(a->send_cq, 1, IB_WC_SUCCESS);
	EXPECT_WC(a->send_cq, 2, IB_WC_SUCCESS);
}

TEST_ON_BOTH_LINKS(status_of_a_request_to_a_dead_peer)
{
	for (u32 retries = 0; retries <= 7; retries++) {
		u64 dropped = rig_count(&rig.node[1], SHCA_RX_DROPPED), start = env.now;

		pair_make_rc();
		a->attr.retry_cnt = retries;
		pair_connect();
		rig_modify(b, IB_QPS_RESET);
		pair_post_plain(1, IB_WR_RDMA_WRITE, 8);
		EXPECT_WC(a->send_cq, 1, IB_WC_RETRY_EXC_ERR);
		CHECK_EQ(env.now - start, (1 + retries) * (4096ULL << 14));
		if (rig.local)
			CHECK_EQ(rig_count(b->node, SHCA_RX_DROPPED) - dropped, 1 + retries);
	}
	CHECK_EQ(rig_count(a->node, rig.local ? SHCA_LOCAL_REQUESTS : SHCA_SENT_PKTS), 8 * 9 / 2);
}

TEST_ON_BOTH_LINKS(status_of_a_send_that_finds_no_receive)
{
	for (u32 retries = 0; retries < 7; retries++) {
		u64 before = rig_count(&rig.node[1], SHCA_OUT_OF_BUFFER);

		pair_make_rc();
		a->attr.rnr_retry = retries;
		pair_connect();
		pair_post_plain(1, IB_WR_SEND, 3000);
		EXPECT_WC(a->send_cq, 1, IB_WC_RNR_RETRY_EXC_ERR);
		CHECK_EQ(rig_count(b->node, SHCA_OUT_OF_BUFFER) - before, 1 + retries);
		EXPECT_STATE(b, IB_QPS_RTS);
	}

	pair_up(SHCA_RC);
	pair_post_plain(1, IB_WR_RDMA_WRITE_WITH_IMM, 3000);
	env_run_for(NSEC_PER_SEC);
	pair_post_recv(9, 0);
	CHECK_EQ(EXPECT_WC(b->recv_cq, 9, IB_WC_SUCCESS).byte_len, 3000);
	EXPECT_WC(a->send_cq, 1, IB_WC_SUCCESS);
	pair_check_copied(0, 3000);
}

TEST(status_of_anything_posted_in_the_error_state)
{
	struct rxe_send_wr unsignalled = { .wr_id = 1, .opcode = IB_WR_SEND };

	pair_up(SHCA_RC);
	rig_modify(a, IB_QPS_ERR);
	rig_modify(b, IB_QPS_ERR);
	CHECK_EQ(b->rq_flushing, 1);
	shca_cq_arm(&b->recv_cq->cq, SHCA_CQ_ARMED_SOLICITED);
	for (u32 i = 0; i < 40; i++) {
		pair_post(unsignalled, nothing);
		pair_post_recv(i, 8);
		EXPECT_WC(a->send_cq, 1, IB_WC_WR_FLUSH_ERR);
		EXPECT_WC(b->recv_cq, i, IB_WC_WR_FLUSH_ERR);
	}
	CHECK_EQ(b->recv_cq->notifications, 1);
}

TEST_ON_BOTH_LINKS(status_of_a_connected_receive_has_no_grh)
{
	for (enum shca_service service = SHCA_RC; service <= SHCA_UC; service++) {
		struct rxe_send_wr wr;

		pair_up(service);
		shca_cq_arm(&b->recv_cq->cq, SHCA_CQ_ARMED_SOLICITED);
		pair_post_recv(8, 3000);
		pair_post_recv(9, 3000);
		pair_post_plain(1, IB_WR_SEND, 2049);
		CHECK_EQ(EXPECT_WC(b->recv_cq, 8, IB_WC_SUCCESS).wc_flags, 0);
		CHECK_EQ(b->recv_cq->notifications, 0);

		wr = pair_wr(2, IB_WR_SEND_WITH_IMM, nothing);
		wr.send_flags |= IB_SEND_SOLICITED;
		pair_post(wr, rig_sge(a_mr, 0, 2049));
		CHECK_EQ(EXPECT_WC(b->recv_cq, 9, IB_WC_SUCCESS).wc_flags, IB_WC_WITH_IMM);
		CHECK_EQ(b->recv_cq->notifications, 1);
		pair_check_copied(0, 2049);
	}
}

TEST_ON_BOTH_LINKS(status_of_a_key_that_goes_in_mid_transfer)
{
	for (u32 i = 0; i < 4; i++) {
		bool remote = i % 2;

		test_context("case %u", i);
		pair_up(SHCA_RC);
		pair_post_plain(1, i < 2 ? IB_WR_RDMA_WRITE : IB_WR_RDMA_READ, PAIR_BYTES);
		CHECK(env_step());
		CHECK_EQ(shca_key_retire(&(remote ? b_mr : a_mr)->key), 0);
		EXPECT_WC(a->send_cq, 1, remote ? IB_WC_REM_ACCESS_ERR : IB_WC_LOC_PROT_ERR);
		env_run();
		CHECK_EQ(b->events, remote * BIT(IB_EVENT_QP_ACCESS_ERR));
	}
}
