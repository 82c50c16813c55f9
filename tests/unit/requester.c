// SPDX-License-Identifier: GPL-2.0
/* The RC requester against a scripted peer. */
#include "pair.h"

#define ACK SHCA_ACK_NO_CREDITS

static void start(void)
{
	pair_up(SHCA_RC);
	tap_insert();
}

static void expect_writes(u32 from, u32 to)
{
	for (; from < to; from++)
		EXPECT_PACKET(SHCA_WRITE, PSN(from));
	EXPECT_SILENCE();
}

static void answer_read(u8 flags, u32 psn, u32 len)
{
	tap_inject(tap_packet(a, SHCA_READ_RESPONSE, flags, psn, len));
}

TEST(requester_cuts_a_message_and_completes_it_on_the_last_ack)
{
	const struct tapped *packet;

	start();
	pair_post_plain(1, IB_WR_RDMA_WRITE, 2 * PAIR_MTU + 1);
	packet = EXPECT_PACKET(SHCA_WRITE, PSN(0));
	CHECK(packet->pkt.flags == SHCA_FIRST && packet->pkt.dma_len == 2 * PAIR_MTU + 1);
	CHECK_EQ(EXPECT_PACKET(SHCA_WRITE, PSN(1))->pkt.len, PAIR_MTU);
	packet = EXPECT_PACKET(SHCA_WRITE, PSN(2));
	CHECK(packet->pkt.flags == (SHCA_LAST | SHCA_ACK_REQ) && packet->pkt.len == 1);

	tap_ack(PSN(1), ACK);
	EXPECT_NO_WC(a->send_cq);
	/* With a credit count, as an adapter sends it. */
	tap_ack(PSN(2), 5);
	EXPECT_WC(a->send_cq, 1, IB_WC_SUCCESS);
	env_run();
	EXPECT_SILENCE();
}

TEST(requester_ignores_responses_to_nothing_that_is_outstanding)
{
	struct shca_pkt pkt;

	start();
	tap_ack(PSN(0), SHCA_NAK_ACCESS);
	pair_post_plain(1, IB_WR_RDMA_WRITE, 8);
	tap_ack(PSN(-1), SHCA_NAK_ACCESS);
	tap_ack(PSN(1), SHCA_NAK_ACCESS);
	tap_ack(PSN(1), ACK);
	tap_ack(PSN(SHCA_PSN_WINDOW), ACK);
	answer_read(SHCA_ONLY, PSN(1), 8);

	/* The right PSN, from another host. */
	pkt = tap_packet(a, SHCA_ACK, SHCA_ONLY, PSN(0), 0);
	b->attr.path.route.sgid[15]++;
	tap_inject(pkt);
	b->attr.path.route.sgid[15]--;

	EXPECT_NO_WC(a->send_cq);
	expect_writes(0, 1);
	tap_inject(pkt);
	EXPECT_WC(a->send_cq, 1, IB_WC_SUCCESS);
}

TEST(requester_goes_back_once_for_a_sequence_nak)
{
	start();
	pair_post_plain(1, IB_WR_RDMA_WRITE, 8);
	pair_post_plain(2, IB_WR_RDMA_WRITE, 3 * PAIR_MTU);
	expect_writes(0, 4);
	tap_ack(PSN(2), SHCA_NAK_SEQUENCE);
	EXPECT_WC(a->send_cq, 1, IB_WC_SUCCESS);
	CHECK_EQ(EXPECT_PACKET(SHCA_WRITE, PSN(2))->payload[0], PAIR_MTU % 251 + 1);
	expect_writes(3, 4);
	tap_ack(PSN(2), SHCA_NAK_SEQUENCE);
	EXPECT_SILENCE();
}

TEST(requester_reports_a_nak_on_its_own_request)
{
	static const u8 cases[][2] = {
		{ 0x61, IB_WC_REM_INV_REQ_ERR }, { 0x62, IB_WC_REM_ACCESS_ERR },
		{ 0x63, IB_WC_REM_OP_ERR }, { 0x7f, IB_WC_BAD_RESP_ERR },
		{ 0x40, IB_WC_BAD_RESP_ERR },
	};

	for (u32 i = 0; i < ARRAY_SIZE(cases); i++) {
		start();
		for (u32 id = 0; id < 3; id++)
			pair_post_plain(id, IB_WR_RDMA_WRITE, 8);
		tap_ack(PSN(1), cases[i][0]);
		EXPECT_WC(a->send_cq, 0, IB_WC_SUCCESS);
		EXPECT_WC(a->send_cq, 1, cases[i][1]);
		EXPECT_WC(a->send_cq, 2, IB_WC_WR_FLUSH_ERR);
	}
}

TEST(requester_refuses_an_answer_that_does_not_fit)
{
	static const struct {
		u32 opcode;
		u32 asked;
		u8 verb;
		u8 flags;
		u32 len;
	} cases[] = {
		{ IB_WR_RDMA_READ, 100, SHCA_READ_RESPONSE, SHCA_ONLY, 101 },
		{ IB_WR_RDMA_READ, 100, SHCA_READ_RESPONSE, SHCA_ONLY, 99 },
		{ IB_WR_RDMA_READ, PAIR_MTU, SHCA_READ_RESPONSE, SHCA_FIRST, PAIR_MTU },
		{ IB_WR_RDMA_READ, 2000, SHCA_READ_RESPONSE, SHCA_ONLY, PAIR_MTU - 4 },
		{ IB_WR_RDMA_READ, 2000, SHCA_READ_RESPONSE, SHCA_FIRST, 2000 },
		{ IB_WR_RDMA_READ, 0, SHCA_ATOMIC_ACK, SHCA_ONLY, 0 },
		{ IB_WR_ATOMIC_FETCH_AND_ADD, 8, SHCA_READ_RESPONSE, SHCA_ONLY, 8 },
		{ IB_WR_ATOMIC_FETCH_AND_ADD, 8, SHCA_ATOMIC_ACK, SHCA_ONLY, 4 },
		{ IB_WR_FLUSH, 8, SHCA_READ_RESPONSE, SHCA_ONLY, 8 },
		{ IB_WR_RDMA_WRITE, 8, SHCA_READ_RESPONSE, SHCA_ONLY, 8 },
	};

	for (u32 i = 0; i < ARRAY_SIZE(cases); i++) {
		u8 first;

		test_context("case %u", i);
		start();
		pair_post(pair_wr(1, cases[i].opcode, rig_sge(b_mr, 0, 8)),
			  rig_sge(a_mr, 10, cases[i].asked));
		tap_inject(tap_packet(a, cases[i].verb, cases[i].flags, PSN(0), cases[i].len));
		EXPECT_WC(a->send_cq, 1, IB_WC_BAD_RESP_ERR);
		rig_mr_read(a_mr, 10, &first, 1);
		CHECK_EQ(first, 11);
	}
}

TEST(requester_asks_at_once_for_the_rest_of_a_read)
{
	const struct tapped *packet;

	start();
	pair_post_plain(1, IB_WR_RDMA_READ, 3 * PAIR_MTU + 5);
	EXPECT_PACKET(SHCA_READ, PSN(0));
	answer_read(SHCA_FIRST, PSN(0), PAIR_MTU);
	answer_read(0, PSN(2), PAIR_MTU);
	answer_read(SHCA_LAST, PSN(3), 5);
	CHECK_EQ(tap_waiting(), 1);
	packet = EXPECT_PACKET(SHCA_READ, PSN(1));
	CHECK_EQ(packet->pkt.va, b_mr->key.extent.iova + PAIR_MTU);
	CHECK_EQ(packet->pkt.dma_len, 2 * PAIR_MTU + 5);

	answer_read(SHCA_FIRST, PSN(1), PAIR_MTU);
	answer_read(0, PSN(2), PAIR_MTU);
	answer_read(SHCA_LAST, PSN(3), 5);
	EXPECT_WC(a->send_cq, 1, IB_WC_SUCCESS);
}

TEST(requester_asks_for_a_long_read_again_a_window_at_a_time)
{
	u32 window;

	start();
	pair_post_plain(1, IB_WR_RDMA_READ, PAIR_BYTES);
	CHECK_EQ(EXPECT_PACKET(SHCA_READ, PSN(0))->pkt.dma_len, PAIR_BYTES);
	answer_read(0, PSN(1), PAIR_MTU);
	window = EXPECT_PACKET(SHCA_READ, PSN(0))->pkt.dma_len / PAIR_MTU;
	CHECK(window > 1 && window < PAIR_BYTES / PAIR_MTU);

	for (u32 i = 0; i < window; i++) {
		EXPECT_SILENCE();
		answer_read(!i * SHCA_FIRST | (i == window - 1) * SHCA_LAST, PSN(i), PAIR_MTU);
	}
	CHECK_EQ(tap_waiting(), 1);
	CHECK_EQ(EXPECT_PACKET(SHCA_READ, PSN(window))->pkt.va,
		 b_mr->key.extent.iova + window * PAIR_MTU);
	EXPECT_NO_WC(a->send_cq);
}

TEST(requester_takes_no_ack_in_place_of_an_answer)
{
	start();
	pair_post_plain(1, IB_WR_ATOMIC_FETCH_AND_ADD, 8);
	pair_post_plain(2, IB_WR_RDMA_WRITE, 8);
	for (u32 round = 0; round < 2; round++) {
		CHECK_EQ(tap_waiting(), 2);
		EXPECT_PACKET(SHCA_FETCH_ADD, PSN(0));
		EXPECT_PACKET(SHCA_WRITE, PSN(1));
		tap_ack(PSN(1), ACK);
		EXPECT_NO_WC(a->send_cq);
	}
}

TEST(requester_keeps_to_max_rd_atomic_and_to_fences)
{
	struct rxe_send_wr fenced;

	pair_make_rc();
	a->attr.max_rd_atomic = 2;
	pair_connect();
	tap_insert();
	for (u32 id = 0; id < 3; id++)
		pair_post_plain(id, IB_WR_RDMA_READ, 8);
	fenced = pair_wr(3, IB_WR_RDMA_WRITE, rig_sge(b_mr, 0, 8));
	fenced.send_flags |= IB_SEND_FENCE;
	pair_post(fenced, rig_sge(a_mr, 0, 8));

	CHECK_EQ(tap_waiting(), 2);
	answer_read(SHCA_ONLY, PSN(0), 8);
	answer_read(SHCA_ONLY, PSN(1), 8);
	CHECK_EQ(tap_waiting(), 3);
	answer_read(SHCA_ONLY, PSN(2), 8);
	CHECK_EQ(tap_waiting(), 4);
}

TEST(requester_waits_as_long_as_an_rnr_nak_asks)
{
	u64 asked;

	pair_make_rc();
	a->attr.rnr_retry = 1;
	pair_connect();
	tap_insert();
	pair_post_plain(1, IB_WR_SEND, 8);
	EXPECT_PACKET(SHCA_SEND, PSN(0));
	asked = env.now;
	/* Longer than all the ACK timeouts together. The duplicate costs no retry. */
	tap_ack(PSN(0), SHCA_AETH_RNR | 0);
	tap_ack(PSN(0), SHCA_AETH_RNR | 0);
	CHECK_EQ(EXPECT_PACKET(SHCA_SEND, PSN(0))->when - asked, 655360 * NSEC_PER_USEC);
	tap_ack(PSN(0), ACK);
	EXPECT_WC(a->send_cq, 1, IB_WC_SUCCESS);
}

/* The first half of a READ has arrived, and a NAK for what came before it is ignored. */
static void read_half(u8 stale_nak)
{
	pair_make_rc();
	a->attr.timeout = 0;
	a->attr.rnr_retry = 0;
	pair_connect();
	tap_insert();
	pair_post_plain(1, IB_WR_RDMA_READ, 2 * PAIR_MTU);
	EXPECT_PACKET(SHCA_READ, PSN(0));
	tap_inject(tap_packet(a, SHCA_READ_RESPONSE, SHCA_FIRST, PSN(0), PAIR_MTU));
	tap_ack(PSN(-1), stale_nak);
	env_run_for(NSEC_PER_SEC);
	EXPECT_SILENCE();
	EXPECT_NO_WC(a->send_cq);
}

TEST(requester_asks_again_for_a_read_that_is_put_off_at_data_it_has)
{
	read_half(SHCA_AETH_RNR | 1);
	tap_ack(PSN(0), SHCA_AETH_RNR | 1);
	CHECK_EQ(EXPECT_PACKET(SHCA_READ, PSN(1))->pkt.dma_len, PAIR_MTU);
	CHECK_EQ(rig_count(a->node, SHCA_STALE_RESPONSES), 1);

	/* The peer has been asked for nothing before PSN(1) since. */
	tap_ack(PSN(0), SHCA_AETH_RNR | 1);
	env_run_for(NSEC_PER_SEC);
	EXPECT_SILENCE();
	CHECK_EQ(rig_count(a->node, SHCA_STALE_RESPONSES), 2);
}

TEST(requester_fails_a_read_that_is_refused_at_data_it_has)
{
	read_half(SHCA_NAK_ACCESS);
	tap_ack(PSN(0), SHCA_NAK_ACCESS);
	EXPECT_WC(a->send_cq, 1, IB_WC_REM_ACCESS_ERR);
	CHECK_EQ(rig_count(a->node, SHCA_STALE_RESPONSES), 1);
}

TEST(requester_backs_off_from_a_peer_that_stays_unready)
{
	pair_make_rc();
	b->attr.min_rnr_timer = 1;
	pair_connect();
	pair_post_plain(1, IB_WR_SEND, 8);
	env_run_for(10 * NSEC_PER_SEC);
	CHECK(rig_count(b->node, SHCA_OUT_OF_BUFFER) < 200);

	pair_post_recv(9, 8);
	env_run_for(82 * NSEC_PER_MSEC);
	CHECK(!pair_cq_is_empty(b->recv_cq));
}

TEST(requester_probes_for_a_lost_tail_without_spending_retries)
{
	u64 posted;

	start();
	pair_post_plain(1, IB_WR_RDMA_WRITE, 8);
	tap_ack(PSN(0), ACK);
	EXPECT_WC(a->send_cq, 1, IB_WC_SUCCESS);
	posted = env.now;
	pair_post_plain(2, IB_WR_RDMA_WRITE, 2 * PAIR_MTU);
	expect_writes(0, 3);

	CHECK(EXPECT_PACKET(SHCA_WRITE, PSN(1))->pkt.flags & SHCA_ACK_REQ);
	CHECK(env.now - posted < 2 * NSEC_PER_MSEC);
	EXPECT_SILENCE();
	EXPECT_WC(a->send_cq, 2, IB_WC_RETRY_EXC_ERR);
	CHECK_EQ(env.now - posted, 8 * (4096ULL << 14));
}

TEST(requester_stops_at_its_window_and_asks_for_an_ack)
{
	u32 window;

	start();
	pair_post_plain(1, IB_WR_RDMA_WRITE, PAIR_BYTES);
	window = tap_waiting();
	CHECK(window > 1 && window < PAIR_BYTES / PAIR_MTU);
	for (u32 i = 0; i < window - 1; i++)
		EXPECT_PACKET(SHCA_WRITE, PSN(i));
	CHECK(EXPECT_PACKET(SHCA_WRITE, PSN(window - 1))->pkt.flags & SHCA_ACK_REQ);
	tap_ack(PSN(window - 1), ACK);
	CHECK(tap_waiting() > window);
}

TEST(requester_takes_a_refusal_for_back_pressure_not_loss)
{
	pair_make_rc();
	a->attr.retry_cnt = 0;
	a->attr.timeout = 0;
	pair_connect();
	tap_insert();
	tap_refuse(1, 20);
	pair_post_plain(1, IB_WR_RDMA_WRITE, 3 * PAIR_MTU);
	expect_writes(0, 1);
	expect_writes(1, 3);
	tap_ack(PSN(2), ACK);
	EXPECT_WC(a->send_cq, 1, IB_WC_SUCCESS);
}

TEST(requester_outlasts_back_pressure_that_is_longer_than_its_timeout)
{
	pair_make_rc();
	a->attr.retry_cnt = 0;
	a->attr.timeout = 12;
	pair_connect();
	tap_insert();
	tap_refuse(1, 20);
	pair_post_plain(1, IB_WR_RDMA_WRITE, 3 * PAIR_MTU);
	/* The peer owes an ACK only for a packet that asks for one. */
	if (EXPECT_PACKET(SHCA_WRITE, PSN(0))->pkt.flags & SHCA_ACK_REQ)
		tap_ack(PSN(0), ACK);
	expect_writes(1, 3);
	tap_ack(PSN(2), ACK);
	EXPECT_WC(a->send_cq, 1, IB_WC_SUCCESS);
}

TEST(requester_gives_up_on_a_stack_that_refuses_for_ever)
{
	for (enum shca_service service = SHCA_RC; service <= SHCA_UC; service++) {
		pair_up(service);
		tap_insert();
		tap_refuse(0, U32_MAX);
		pair_post_plain(1, IB_WR_RDMA_WRITE, 3 * PAIR_MTU);
		EXPECT_WC(a->send_cq, 1, service == SHCA_RC ? IB_WC_RETRY_EXC_ERR : IB_WC_SUCCESS);
	}
}

static void post_from_kernel(const struct shca_swr *wr)
{
	struct shca_ring *ring = &a->qp.sq.ring;

	memcpy(shca_ring_reserve(ring), wr, shca_swr_size(&a->qp.sq));
	shca_ring_commit(ring);
	if (shca_ring_needs_doorbell(ring))
		shca_env_wake(&a->qp.requester.engine);
}

TEST(requester_invalidates_a_key_only_when_no_retransmission_needs_it)
{
	struct shca_fast_key *fast = env_keep(sizeof(*fast));
	struct shca_swr *wr;

	pair_make((struct rig_qp_init) { .kernel_sq = true, .signal_all = true },
		  (struct rig_qp_init) {});
	pair_connect();
	tap_insert();
	rig_key_add(&fast->key, &a->node->pd, SHCA_KEY_FAST);
	fast->staged = a_mr->pages;
	fast->live.addr = env_keep(a_mr->pages.count * sizeof(u8 *));
	wr = env_keep(shca_swr_size(&a->qp.sq));

	*wr = (struct shca_swr) { .wr_id = 1, .type = shca_wr_type(IB_WR_REG_MR, SHCA_RC) };
	wr->reg = (struct shca_fast_reg) { .length = 8, .offset = 10, .key = fast->key.value };
	post_from_kernel(wr);
	*wr = (struct shca_swr) { .wr_id = 2, .type = shca_wr_type(IB_WR_SEND, SHCA_RC) };
	wr->sge[wr->num_sge++] = (struct shca_sge) { .length = 8, .key = fast->key.value };
	post_from_kernel(wr);
	*wr = (struct shca_swr) { .wr_id = 3, .type = shca_wr_type(IB_WR_LOCAL_INV, SHCA_RC) };
	wr->inv_rkey = fast->key.value;
	post_from_kernel(wr);

	CHECK_EQ(EXPECT_WC(a->send_cq, 1, IB_WC_SUCCESS).opcode, IB_WC_REG_MR);
	for (u32 transmission = 0; transmission < 2; transmission++)
		CHECK_EQ(EXPECT_PACKET(SHCA_SEND, PSN(0))->payload[0], 3);
	tap_ack(PSN(0), ACK);
	EXPECT_WC(a->send_cq, 2, IB_WC_SUCCESS);
	EXPECT_WC(a->send_cq, 3, IB_WC_SUCCESS);
	CHECK(!shca_key_is_open(&fast->key));
}

/* They take no PSN, so no window holds them back. */
TEST(requester_bounds_the_binds_that_wait_behind_a_write)
{
	struct shca_key *mw = rig_mw(&rig.node[0].pd, SHCA_KEY_WINDOW_1);
	struct rxe_send_wr unbind = { .opcode = IB_WR_BIND_MW, .wr.mw.mw_rkey = mw->value };

	pair_make((struct rig_qp_init) { .send_depth = 4095 }, (struct rig_qp_init) {});
	pair_connect();
	tap_insert();
	pair_post_plain(1, IB_WR_RDMA_WRITE, 8);
	for (u32 i = 0; i < 4000; i++)
		CHECK_EQ(rig_post_send(a, &unbind, NULL, 0), 0);
	pair_post_plain(2, IB_WR_RDMA_WRITE, 8);
	expect_writes(0, 1);
	CHECK(env.allocated < 1000);
	tap_ack(PSN(0), ACK);
	expect_writes(1, 2);
}

/* Every page of it is the same one. */
static struct rig_mr *make_huge_region(struct rig_node *node)
{
	struct rig_mr *mr = rig_mr(&node->pd, 0, BIT(rig.page_shift), RIG_ALL_ACCESS);
	u8 *page = mr->pages.addr[0];

	mr->key.extent.length = SHCA_MAX_MESSAGE;
	mr->pages.count = SHCA_MAX_MESSAGE >> rig.page_shift;
	mr->pages.addr = env_keep(mr->pages.count * sizeof(page));
	mr->memory = mr->pages.addr;
	for (u32 i = 0; i < mr->pages.count; i++)
		mr->pages.addr[i] = page;
	return mr;
}

/* At the smallest MTU, it takes half of all PSNs. */
TEST(requester_moves_the_longest_message)
{
	u8 byte;

	rig.local = true;
	rig.page_shift = 16;
	pair_make_rc();
	a->attr.mtu = 256;
	b->attr.mtu = 256;
	pair_connect();
	a_mr = make_huge_region(a->node);
	b_mr = make_huge_region(b->node);
	a_mr->pages.addr[a_mr->pages.count - 1] = env_keep(BIT(rig.page_shift));
	rig_mr_write(a_mr, SHCA_MAX_MESSAGE - 1, "x", 1);

	pair_post_plain(1, IB_WR_RDMA_WRITE, SHCA_MAX_MESSAGE);
	EXPECT_WC(a->send_cq, 1, IB_WC_SUCCESS);
	rig_mr_write(a_mr, SHCA_MAX_MESSAGE - 1, "y", 1);
	pair_post_plain(2, IB_WR_RDMA_READ, SHCA_MAX_MESSAGE);
	CHECK_EQ(EXPECT_WC(a->send_cq, 2, IB_WC_SUCCESS).byte_len, SHCA_MAX_MESSAGE);
	rig_mr_read(a_mr, SHCA_MAX_MESSAGE - 1, &byte, 1);
	CHECK_EQ(byte, 'x');
}
