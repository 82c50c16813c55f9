// SPDX-License-Identifier: GPL-2.0
/* A bad key that costs one request: the refusal and the skip, packet by packet. */
#include "lend.h"

#define BAD_KEY 0x12345

static void start(void)
{
	lend_up(SHCA_RC, true);
	tap_insert();
}

static void write_with(u32 key, u8 flags, u32 psn, u32 len)
{
	tap_inject(lend_packet(SHCA_WRITE, flags, PSN(psn), key, len));
}

static void skip(u8 verb, u32 psn, u64 count)
{
	struct shca_pkt pkt = lend_packet(verb, SHCA_ONLY | SHCA_SKIP, PSN(psn), 0, 0);

	pkt.va = count;
	tap_inject(pkt);
}

static void start_refusing(void)
{
	start();
	write_with(BAD_KEY, SHCA_FIRST, 0, 3 * PAIR_MTU);
	EXPECT_NAK(PSN(0), SHCA_NAK_REFUSED);
}

TEST(refusal_holds_the_responder_until_the_skip)
{
	start_refusing();
	write_with(BAD_KEY, SHCA_LAST, 2, PAIR_MTU);
	write_with(b_mr->key.value, SHCA_ONLY, 3, 20);
	skip(SHCA_WRITE, 1, 2);
	EXPECT_SILENCE();
	/* Not even a good request takes the place of the refused one. */
	write_with(b_mr->key.value, SHCA_ONLY, 0, 20);
	EXPECT_NAK(PSN(0), SHCA_NAK_REFUSED);
	skip(SHCA_WRITE, -1, 4);
	EXPECT_ACK(PSN(-1));
	pair_check_copied(0, 0);

	for (u32 i = 0; i < 2; i++) {
		skip(SHCA_WRITE, 0, 3);
		CHECK_EQ(EXPECT_PACKET(SHCA_ACK, PSN(2))->pkt.msn, 1);
	}
	write_with(b_mr->key.value, SHCA_ONLY, 3, 10);
	EXPECT_ACK(PSN(3));
	pair_check_copied(0, 10);
	CHECK_EQ(rig_count(b->node, SHCA_REFUSED_REQUESTS), 1);
	CHECK_EQ(b->events, 0);
}

TEST(skip_that_is_malformed_fails_the_qp)
{
	static const struct {
		u8 verb;
		u64 count;
	} bad[] = {
		{ SHCA_WRITE, 0 }, { SHCA_WRITE, SHCA_PSN_WINDOW + 1 }, { SHCA_WRITE, BIT(32) + 1 },
		{ SHCA_WRITE, U64_MAX }, { SHCA_READ, 3 }, { SHCA_FETCH_ADD, 8 }, { SHCA_SEND, 3 },
	};

	for (u32 i = 0; i < ARRAY_SIZE(bad); i++) {
		test_context("case %u", i);
		start_refusing();
		skip(bad[i].verb, 0, bad[i].count);
		EXPECT_NAK(PSN(0), SHCA_NAK_INVALID);
		EXPECT_STATE(b, IB_QPS_ERR);
	}
}

TEST(skip_without_a_refusal_skips_nothing)
{
	start();
	skip(SHCA_WRITE, 0, 5);
	EXPECT_ACK(PSN(0));
	write_with(b_mr->key.value, SHCA_ONLY, 5, 10);
	EXPECT_NAK(PSN(1), SHCA_NAK_SEQUENCE);
}

TEST(refusal_is_forgotten_in_a_reset)
{
	start_refusing();
	rig_modify(b, IB_QPS_RESET);
	rig_bring_up(b);
	write_with(b_mr->key.value, SHCA_ONLY, 0, 10);
	EXPECT_ACK(PSN(0));
}

TEST(requester_skips_what_is_left_of_a_refused_request)
{
	const struct tapped *sent;

	start();
	pair_post_plain(1, IB_WR_RDMA_WRITE, 3 * PAIR_MTU);
	pair_post_plain(2, IB_WR_RDMA_WRITE, 8);
	for (u32 i = 0; i < 4; i++)
		CHECK(EXPECT_PACKET(SHCA_WRITE, PSN(i))->pkt.flags & SHCA_TOLERANT);
	tap_ack(PSN(1), SHCA_NAK_REFUSED);
	tap_ack(PSN(1), SHCA_NAK_REFUSED);
	sent = EXPECT_PACKET(SHCA_WRITE, PSN(1));
	CHECK(sent->pkt.flags & SHCA_SKIP && !sent->pkt.len && !sent->pkt.dma_len);
	CHECK_EQ(sent->pkt.va, 2);
	EXPECT_PACKET(SHCA_WRITE, PSN(3));
	EXPECT_SILENCE();

	/* The skip's own ACK is lost. */
	tap_ack(PSN(3), SHCA_ACK_NO_CREDITS);
	EXPECT_WC(a->send_cq, 1, IB_WC_REM_ACCESS_ERR);
	EXPECT_WC(a->send_cq, 2, IB_WC_SUCCESS);
	EXPECT_STATE(a, IB_QPS_RTS);
}

TEST(requester_places_no_late_answer_to_a_refused_read)
{
	u8 before, after;

	start();
	rig_mr_read(a_mr, 1, &before, 1);
	pair_post(pair_wr(1, IB_WR_RDMA_READ, rig_sge(b_mr, 0, 8)), rig_sge(a_mr, 1, 8));
	EXPECT_PACKET(SHCA_READ, PSN(0));
	tap_ack(PSN(0), SHCA_NAK_REFUSED);
	tap_inject(tap_packet(a, SHCA_READ_RESPONSE, SHCA_ONLY, PSN(0), 8));
	EXPECT_NO_WC(a->send_cq);
	tap_ack(PSN(0), SHCA_ACK_NO_CREDITS);
	EXPECT_WC(a->send_cq, 1, IB_WC_REM_ACCESS_ERR);
	rig_mr_read(a_mr, 1, &after, 1);
	CHECK_EQ(after, before);
}

TEST(requester_that_has_not_opted_in_takes_no_refusal)
{
	start();
	a->qp.tolerant = false;
	pair_post_plain(1, IB_WR_RDMA_WRITE, 8);
	CHECK(!(EXPECT_PACKET(SHCA_WRITE, PSN(0))->pkt.flags & SHCA_TOLERANT));
	tap_ack(PSN(0), SHCA_NAK_REFUSED);
	EXPECT_WC(a->send_cq, 1, IB_WC_BAD_RESP_ERR);
}

TEST_ON_BOTH_LINKS(tolerance_at_one_end_changes_nothing)
{
	for (u32 i = 0; i < 2; i++) {
		lend_up(SHCA_RC, false);
		(i ? a : b)->qp.tolerant = true;
		lend_post(1, IB_WR_RDMA_WRITE, BAD_KEY, 8);
		pair_post_plain(2, IB_WR_RDMA_WRITE, 8);
		EXPECT_WC(a->send_cq, 1, IB_WC_REM_ACCESS_ERR);
		EXPECT_WC(a->send_cq, 2, IB_WC_WR_FLUSH_ERR);
		EXPECT_STATE(b, IB_QPS_ERR);
		CHECK_EQ(b->events, BIT(IB_EVENT_QP_ACCESS_ERR));
	}
}

TEST_ON_BOTH_LINKS(tolerance_is_only_for_keys)
{
	struct rxe_sge misaligned;

	lend_up(SHCA_RC, true);
	misaligned = rig_sge(b_mr, 1, 8);
	pair_post(pair_wr(1, IB_WR_ATOMIC_FETCH_AND_ADD, misaligned), rig_sge(a_mr, 0, 8));
	EXPECT_WC(a->send_cq, 1, IB_WC_REM_INV_REQ_ERR);
	EXPECT_STATE(b, IB_QPS_ERR);
}

TEST_ON_BOTH_LINKS(refused_request_completes_though_it_is_unsignalled)
{
	struct rxe_send_wr wr;

	lend_up(SHCA_RC, true);
	wr = pair_wr(1, IB_WR_RDMA_WRITE, (struct rxe_sge) { .lkey = BAD_KEY });
	wr.send_flags = 0;
	pair_post(wr, rig_sge(a_mr, 0, PAIR_BYTES));
	EXPECT_WC(a->send_cq, 1, IB_WC_REM_ACCESS_ERR);
	EXPECT_STATE(a, IB_QPS_RTS);
}

/* Nothing that @b sends arrives. */
static enum shca_tx_result one_way(struct shca_frame *frame)
{
	struct shca_route route;
	struct shca_pkt pkt;

	CHECK(shca_pkt_parse(frame, &route, &pkt));
	if (pkt.dest_qpn == b->qp.qpn)
		rig_deliver_after(frame, RIG_LINK_NS);
	else
		shca_env_frame_free(frame);
	return SHCA_TX_SENT;
}

static void reconnect(void)
{
	rig_modify(a, IB_QPS_RESET);
	rig_modify(b, IB_QPS_RESET);
	pair_connect();
}

static void repeat_on_a_new_connection(u32 opcode, u32 len, bool local)
{
	u8 *bytes = env_keep(len);
	u32 key;

	lend_up(SHCA_RC, true);
	rig.local = false;
	rig.xmit = one_way;
	pair_post_recv(7, 0);
	key = lend(len);
	lend_post(1, opcode, key, len);
	EXPECT_END(key, SOFTHCA_KEY_USED);
	lend_fill(0xfe, len);
	EXPECT_WC(a->send_cq, 1, IB_WC_RETRY_EXC_ERR);

	/* The PSNs are the same as before, so a record of the old answer would match. */
	rig.xmit = NULL;
	rig.local = local;
	reconnect();
	pair_post_recv(8, 0);
	lend_post(2, opcode, key, len);
	EXPECT_WC(a->send_cq, 2, IB_WC_REM_ACCESS_ERR);
	EXPECT_NO_WC(ends);
	rig_mr_read(a_mr, 0, bytes, len);
	CHECK(!memchr(bytes, 0xfe, len));
	rig_mr_read(b_mr, 0, bytes, len);
	CHECK(bytes[0] == 0xfe && !memcmp(bytes, bytes + 1, len - 1));

	key = lend(len);
	lend_post(3, opcode, key, len);
	EXPECT_WC(a->send_cq, 3, IB_WC_SUCCESS);
	EXPECT_END(key, SOFTHCA_KEY_USED);
	EXPECT_STATE(a, IB_QPS_RTS);
	EXPECT_STATE(b, IB_QPS_RTS);
}

TEST(spent_key_costs_one_request_after_a_reconnection)
{
	static const struct {
		u32 opcode;
		u32 len;
	} cases[] = {
		{ IB_WR_RDMA_WRITE, 100 }, { IB_WR_RDMA_WRITE, 9000 },
		{ IB_WR_RDMA_WRITE_WITH_IMM, 100 }, { IB_WR_RDMA_WRITE_WITH_IMM, 9000 },
		{ IB_WR_RDMA_READ, 100 }, { IB_WR_RDMA_READ, 9000 },
		{ IB_WR_ATOMIC_CMP_AND_SWP, 8 }, { IB_WR_ATOMIC_FETCH_AND_ADD, 8 },
		{ IB_WR_ATOMIC_WRITE, 8 },
	};

	for (u32 i = 0; i < 2 * ARRAY_SIZE(cases); i++) {
		test_context("case %u, local %u", i / 2, i % 2);
		repeat_on_a_new_connection(cases[i / 2].opcode, cases[i / 2].len, i % 2);
	}
}
