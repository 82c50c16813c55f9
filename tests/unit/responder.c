// SPDX-License-Identifier: GPL-2.0
/* The responder of each service against a scripted peer. */
#include "pair.h"
#include "wire/icrc.h"

static void start(enum shca_service service)
{
	pair_up(service);
	tap_insert();
}

static void request(u8 verb, u8 flags, u32 psn, u32 len)
{
	tap_inject(tap_packet(b, verb, flags, psn, len));
}

static void add_one(u32 psn)
{
	struct shca_pkt pkt = tap_packet(b, SHCA_FETCH_ADD, SHCA_ONLY, psn, 0);

	pkt.value = 1;
	tap_inject(pkt);
}

static void expect_responses(u32 from, u32 to)
{
	for (; from < to; from++)
		EXPECT_PACKET(SHCA_READ_RESPONSE, PSN(from));
}

TEST(responder_acknowledges_a_duplicate_without_applying_it)
{
	start(SHCA_RC);
	pair_post_recv(8, 100);
	pair_post_recv(9, 100);
	request(SHCA_SEND, SHCA_ONLY, PSN(0), 10);
	CHECK_EQ(EXPECT_PACKET(SHCA_ACK, PSN(0))->pkt.msn, 1);
	request(SHCA_WRITE, SHCA_ONLY, PSN(1), 20);
	CHECK_EQ(EXPECT_PACKET(SHCA_ACK, PSN(1))->pkt.msn, 2);

	request(SHCA_SEND, SHCA_ONLY, PSN(0), 30);
	EXPECT_ACK(PSN(1));
	request(SHCA_WRITE, SHCA_ONLY, PSN(1), 40);
	EXPECT_ACK(PSN(1));
	EXPECT_WC(b->recv_cq, 8, IB_WC_SUCCESS);
	EXPECT_NO_WC(b->recv_cq);
	pair_check_copied(0, 20);
}

TEST(responder_gives_a_duplicate_atomic_its_original_answer)
{
	u32 count = 3 * SHCA_MAX_RD_ATOMIC - 9;
	u64 word;

	start(SHCA_RC);
	for (u32 i = 0; i < count; i++) {
		add_one(PSN(i));
		CHECK_EQ(EXPECT_PACKET(SHCA_ATOMIC_ACK, PSN(i))->pkt.value, i);
	}
	for (u32 i = count - SHCA_MAX_RD_ATOMIC; i < count; i++) {
		add_one(PSN(i));
		CHECK_EQ(EXPECT_PACKET(SHCA_ATOMIC_ACK, PSN(i))->pkt.value, i);
	}
	add_one(PSN(0));
	EXPECT_SILENCE();
	rig_mr_read(b_mr, 0, &word, sizeof(word));
	CHECK_EQ(word, count);
}

TEST(responder_naks_each_gap_once)
{
	start(SHCA_RC);
	for (u32 i = 0; i < 3; i++) {
		request(SHCA_WRITE, SHCA_ONLY, PSN(i + 1), 100);
		request(SHCA_WRITE, SHCA_ONLY, PSN(i + SHCA_PSN_WINDOW - 1), 100);
		EXPECT_NAK(PSN(i), SHCA_NAK_SEQUENCE);
		EXPECT_SILENCE();
		request(SHCA_WRITE, SHCA_ONLY, PSN(i), 8);
		EXPECT_ACK(PSN(i));
	}
	pair_check_copied(0, 8);
}

TEST(responder_is_silent_behind_an_rnr_nak)
{
	start(SHCA_RC);
	request(SHCA_SEND, SHCA_FIRST, PSN(0), PAIR_MTU);
	request(SHCA_SEND, SHCA_LAST, PSN(1), 1);
	EXPECT_NAK(PSN(0), SHCA_AETH_RNR | b->attr.min_rnr_timer);
	EXPECT_SILENCE();
}

static void expect_invalid(u32 psn)
{
	EXPECT_NAK(psn, SHCA_NAK_INVALID);
	EXPECT_STATE(b, IB_QPS_ERR);
	CHECK_EQ(b->events, BIT(IB_EVENT_QP_REQ_ERR));
}

TEST(responder_naks_reserved_opcodes)
{
	static const u8 reserved[] = { 0x15, 0x18, 0x19, 0x1a, 0x1b, 0x1e, 0x1f };

	for (u32 i = 0; i < ARRAY_SIZE(reserved); i++) {
		struct shca_frame *frame;
		struct shca_pkt pkt;

		start(SHCA_RC);
		pkt = tap_packet(b, SHCA_SEND, SHCA_ONLY, PSN(0), 8);
		frame = rig_forge(&pkt, NULL);
		frame->data[shca_ip_len(true)] = reserved[i];
		shca_icrc_set(frame);
		rig_receive(frame);
		expect_invalid(PSN(0));
	}
}

TEST(responder_naks_packets_that_make_no_message)
{
	static const struct {
		u8 begun;	/* a message of this verb, of two full packets */
		u8 verb;
		u8 flags;
		u32 len;
		u32 dma_len;
	} cases[] = {
		{ SHCA_NO_VERB, SHCA_SEND, 0, PAIR_MTU },
		{ SHCA_NO_VERB, SHCA_WRITE, SHCA_LAST, 8 },
		{ SHCA_NO_VERB, SHCA_SEND, SHCA_FIRST, PAIR_MTU - 4 },
		{ SHCA_NO_VERB, SHCA_SEND, SHCA_ONLY, PAIR_MTU + 1 },
		{ SHCA_NO_VERB, SHCA_WRITE, SHCA_ONLY, 9, 8 },
		{ SHCA_NO_VERB, SHCA_WRITE, SHCA_ONLY, 8, 0 },
		{ SHCA_NO_VERB, SHCA_WRITE, SHCA_ONLY, 7, 8 },
		{ SHCA_NO_VERB, SHCA_WRITE, SHCA_FIRST, PAIR_MTU, PAIR_MTU },
		{ SHCA_NO_VERB, SHCA_READ, SHCA_ONLY, 4, 8 },
		{ SHCA_NO_VERB, SHCA_READ, SHCA_ONLY, 0, SHCA_MAX_MESSAGE + 1 },
		{ SHCA_NO_VERB, SHCA_FETCH_ADD, SHCA_ONLY, 4 },
		{ SHCA_NO_VERB, SHCA_ATOMIC_WRITE, SHCA_ONLY, 4, 8 },
		{ SHCA_NO_VERB, SHCA_ATOMIC_WRITE, SHCA_ONLY, 8, 16 },
		{ SHCA_NO_VERB, SHCA_FLUSH, SHCA_ONLY, 0, 8 },	/* of no type */
		{ SHCA_SEND, SHCA_SEND, SHCA_FIRST, PAIR_MTU },
		{ SHCA_SEND, SHCA_SEND, SHCA_LAST, 0 },
		{ SHCA_SEND, SHCA_WRITE, SHCA_LAST, 8 },
		{ SHCA_WRITE, SHCA_READ, SHCA_ONLY, 0, 8 },
		{ SHCA_WRITE, SHCA_WRITE, 0, PAIR_MTU },
		{ SHCA_WRITE, SHCA_WRITE, SHCA_LAST, PAIR_MTU - 1 },
	};

	for (u32 i = 0; i < ARRAY_SIZE(cases); i++) {
		bool begun = cases[i].begun;
		struct shca_pkt pkt;

		test_context("case %u", i);
		start(SHCA_RC);
		pair_post_recv(9, PAIR_BYTES);
		if (begun) {
			pkt = tap_packet(b, cases[i].begun, SHCA_FIRST, PSN(0), PAIR_MTU);
			pkt.dma_len = 2 * PAIR_MTU;
			tap_inject(pkt);
		}
		pkt = tap_packet(b, cases[i].verb, cases[i].flags, PSN(begun), 0);
		pkt.len = cases[i].len;
		pkt.dma_len = cases[i].dma_len;
		tap_inject(pkt);
		expect_invalid(PSN(begun));
		EXPECT_WC(b->recv_cq, 9, IB_WC_WR_FLUSH_ERR);
		pair_check_copied(0, begun * PAIR_MTU);
	}
}

TEST(responder_flushes_a_whole_region_by_its_key_alone)
{
	struct shca_pkt pkt;

	start(SHCA_RC);
	pkt = tap_packet(b, SHCA_FLUSH, SHCA_ONLY, PSN(0), 0);
	pkt.flush_type = SHCA_FLUSH_GLOBAL;
	pkt.flush_level = SHCA_FLUSH_REGION;
	pkt.va = 0;
	pkt.dma_len = 8;
	tap_inject(pkt);
	CHECK_EQ(EXPECT_PACKET(SHCA_READ_RESPONSE, PSN(0))->pkt.len, 0);

	pkt.psn = PSN(1);
	pkt.rkey ^= 1;
	tap_inject(pkt);
	EXPECT_NAK(PSN(1), SHCA_NAK_ACCESS);
}

TEST(responder_hears_only_its_peer_and_its_service)
{
	struct shca_pkt pkt;

	start(SHCA_RC);
	pkt = tap_packet(b, SHCA_WRITE, SHCA_ONLY, PSN(0), 8);
	pkt.service = SHCA_UC;
	tap_inject(pkt);
	a->attr.path.route.sgid[15]++;
	request(SHCA_WRITE, SHCA_ONLY, PSN(0), 8);
	EXPECT_SILENCE();
	CHECK_EQ(rig_count(b->node, SHCA_RX_DROPPED), 2);
	pair_check_copied(0, 0);
}

TEST(responder_replays_a_read_but_never_past_what_was_asked)
{
	start(SHCA_RC);
	request(SHCA_READ, SHCA_ONLY, PSN(0), 3 * PAIR_MTU);
	expect_responses(0, 3);
	request(SHCA_READ, SHCA_ONLY, PSN(1), 2 * PAIR_MTU);
	CHECK_EQ(EXPECT_PACKET(SHCA_READ_RESPONSE, PSN(1))->pkt.flags, SHCA_FIRST);
	CHECK_EQ(EXPECT_PACKET(SHCA_READ_RESPONSE, PSN(2))->pkt.flags, SHCA_LAST);
	request(SHCA_READ, SHCA_ONLY, PSN(1), 2 * PAIR_MTU + 1);
	EXPECT_SILENCE();
}

TEST(responder_survives_a_stale_read_of_a_key_that_has_gone)
{
	start(SHCA_RC);
	request(SHCA_READ, SHCA_ONLY, PSN(0), 8);
	expect_responses(0, 1);
	CHECK_EQ(shca_key_retire(&b_mr->key), 0);
	request(SHCA_READ, SHCA_ONLY, PSN(0), 8);
	EXPECT_NAK(PSN(0), SHCA_NAK_ACCESS);
	EXPECT_STATE(b, IB_QPS_RTS);
	CHECK_EQ(b->events, 0);
}

TEST(responder_holds_requests_while_a_read_is_stalled)
{
	start(SHCA_RC);
	tap_refuse(1, 3);
	request(SHCA_READ, SHCA_ONLY, PSN(0), 2 * PAIR_MTU);
	request(SHCA_WRITE, SHCA_ONLY, PSN(2), 8);
	pair_check_copied(0, 0);
	expect_responses(0, 2);
	EXPECT_ACK(PSN(2));
	pair_check_copied(0, 8);
}

TEST(responder_starts_a_stalled_read_again_where_it_is_asked_to)
{
	start(SHCA_RC);
	tap_refuse(3, 1);
	request(SHCA_READ, SHCA_ONLY, PSN(0), 5 * PAIR_MTU);
	expect_responses(0, 3);
	request(SHCA_WRITE, SHCA_ONLY, PSN(5), 8);
	request(SHCA_READ, SHCA_ONLY, PSN(1), 4 * PAIR_MTU);
	expect_responses(1, 5);
	env_run();
	EXPECT_SILENCE();
	CHECK_EQ(rig_count(b->node, SHCA_RX_DROPPED), 1);
}

/* The requester ignores the READ's data until it has this answer, and its retries run out. */
TEST(responder_runs_no_atomic_that_it_could_not_answer_again)
{
	start(SHCA_RC);
	env.exhausted = true;
	add_one(PSN(0));
	EXPECT_SILENCE();
	env.exhausted = false;
	add_one(PSN(0));
	CHECK_EQ(EXPECT_PACKET(SHCA_ATOMIC_ACK, PSN(0))->pkt.value, 0);
}

TEST(responder_answers_an_earlier_duplicate_ahead_of_a_stalled_read)
{
	start(SHCA_RC);
	add_one(PSN(0));
	EXPECT_PACKET(SHCA_ATOMIC_ACK, PSN(0));
	tap_refuse(1, 1);
	request(SHCA_READ, SHCA_ONLY, PSN(1), 3 * PAIR_MTU);
	expect_responses(1, 2);
	add_one(PSN(0));
	EXPECT_PACKET(SHCA_ATOMIC_ACK, PSN(0));
}

TEST(responder_lets_no_request_fail_the_qp_while_it_owes_a_read_its_data)
{
	struct shca_pkt bad;

	start(SHCA_RC);
	bad = tap_packet(b, SHCA_WRITE, SHCA_ONLY, PSN(3), 8);
	bad.rkey ^= 1;
	tap_refuse(1, 1);
	request(SHCA_READ, SHCA_ONLY, PSN(0), 3 * PAIR_MTU);
	expect_responses(0, 1);
	/* A probe cuts the reply short. */
	request(SHCA_READ, SHCA_ONLY, PSN(0), PAIR_MTU);
	expect_responses(0, 1);
	tap_inject(bad);
	EXPECT_SILENCE();
	EXPECT_STATE(b, IB_QPS_RTS);

	request(SHCA_READ, SHCA_ONLY, PSN(1), 2 * PAIR_MTU);
	expect_responses(1, 3);
	tap_inject(bad);
	EXPECT_NAK(PSN(3), SHCA_NAK_ACCESS);
}

TEST(responder_keeps_a_bounded_number_of_frames)
{
	u32 before;

	start(SHCA_RC);
	tap_refuse(0, 1);
	request(SHCA_READ, SHCA_ONLY, PSN(0), 8);
	before = env.allocated;
	for (u32 i = 1; i <= 3 * SHCA_INBOX_FRAMES; i++)
		request(SHCA_WRITE, SHCA_ONLY, PSN(i), 8);
	CHECK(env.allocated - before <= 2 * SHCA_INBOX_FRAMES);
	CHECK_EQ(rig_count(b->node, SHCA_RX_DROPPED) + env.allocated - before,
		 3 * SHCA_INBOX_FRAMES);
}

TEST(responder_drops_a_reply_that_the_local_link_has_overtaken)
{
	start(SHCA_RC);
	pair_post_plain(1, IB_WR_RDMA_READ, 8);
	EXPECT_PACKET(SHCA_READ, PSN(0));
	tap_refuse(0, U32_MAX);
	request(SHCA_READ, SHCA_ONLY, PSN(0), 8);

	rig.local = true;
	EXPECT_WC(a->send_cq, 1, IB_WC_SUCCESS);
	CHECK_EQ(shca_key_retire(&b_mr->key), 0);
	env_run();
	EXPECT_STATE(b, IB_QPS_RTS);
}

TEST(responder_of_uc_drops_a_broken_message_and_keeps_its_receive)
{
	start(SHCA_UC);
	pair_post_recv(9, PAIR_BYTES);
	request(SHCA_SEND, SHCA_FIRST, 10, PAIR_MTU);
	request(SHCA_SEND, 0, 12, PAIR_MTU);
	request(SHCA_SEND, SHCA_LAST, 13, 8);
	request(SHCA_WRITE, SHCA_LAST, 14, 8);
	EXPECT_NO_WC(b->recv_cq);

	request(SHCA_SEND, SHCA_FIRST, 20, PAIR_MTU);
	request(SHCA_SEND, SHCA_ONLY, 30, 5);
	CHECK_EQ(EXPECT_WC(b->recv_cq, 9, IB_WC_SUCCESS).byte_len, 5);

	request(SHCA_SEND, SHCA_ONLY, 31, 5);
	CHECK_EQ(shca_key_retire(&b_mr->key), 0);
	request(SHCA_WRITE, SHCA_ONLY, 32, 5);
	EXPECT_STATE(b, IB_QPS_RTS);
	EXPECT_SILENCE();
}

TEST_ON_BOTH_LINKS(responder_of_ud_wants_its_qkey_and_room_for_the_grh)
{
	struct rxe_send_wr wr;

	pair_up(SHCA_UD);
	pair_post_recv(8, SHCA_GRH_LEN + 7);
	pair_post_recv(9, SHCA_GRH_LEN + 8);
	wr = pair_wr(1, IB_WR_SEND, rig_sge(b_mr, 0, 0));
	wr.wr.ud.remote_qkey++;
	pair_post(wr, rig_sge(a_mr, 0, 8));
	EXPECT_NO_WC(b->recv_cq);

	/* The top bit stands for the sender's own Q_Key. */
	wr.wr.ud.remote_qkey = BIT(31);
	pair_post(wr, rig_sge(a_mr, 0, 8));
	pair_post(wr, rig_sge(a_mr, 0, 8));
	EXPECT_WC(b->recv_cq, 8, IB_WC_LOC_LEN_ERR);
	CHECK_EQ(EXPECT_WC(b->recv_cq, 9, IB_WC_SUCCESS).src_qp, a->qp.qpn);
	pair_check_copied(SHCA_GRH_LEN, 8);
}

static void send_to_qp1(u8 version, u32 len)
{
	struct shca_pkt pkt = tap_packet(b, SHCA_SEND, SHCA_ONLY, 0, len);
	u8 payload[SHCA_MAD_LEN + 1] = { version };

	rig_receive(rig_forge(&pkt, payload));
	env_run_for(0);
}

TEST(responder_of_qp1_keeps_its_receive_for_a_mad)
{
	start(SHCA_UD);
	b->qp.qpn = SHCA_GSI_QPN;
	pair_post_recv(9, SHCA_GRH_LEN + SHCA_MAD_LEN);
	send_to_qp1(SHCA_MAD_BASE_VERSION, 0);
	send_to_qp1(SHCA_MAD_BASE_VERSION, SHCA_MAD_LEN - 1);
	send_to_qp1(SHCA_MAD_BASE_VERSION, SHCA_MAD_LEN + 1);
	send_to_qp1(SHCA_MAD_BASE_VERSION + 1, SHCA_MAD_LEN);
	EXPECT_NO_WC(b->recv_cq);
	CHECK_EQ(rig_count(b->node, SHCA_RX_MALFORMED), 4);
	send_to_qp1(SHCA_MAD_BASE_VERSION, SHCA_MAD_LEN);
	EXPECT_WC(b->recv_cq, 9, IB_WC_SUCCESS);
}

TEST_ON_BOTH_LINKS(responder_of_qp1_takes_no_junk_from_a_program)
{
	struct rxe_send_wr wr;

	pair_up(SHCA_UD);
	b->qp.qpn = SHCA_GSI_QPN;
	pair_post_recv(9, SHCA_GRH_LEN + SHCA_MAD_LEN);
	wr = pair_wr(1, IB_WR_SEND, rig_sge(b_mr, 0, 0));
	pair_post(wr, rig_sge(a_mr, 0, SHCA_MAD_LEN - 1));
	EXPECT_NO_WC(b->recv_cq);
	CHECK_EQ(rig_count(b->node, SHCA_RX_MALFORMED), 1);
}
