// SPDX-License-Identifier: GPL-2.0
/* READs of use-once keys: which duplicates are answered, from what, and for how long. */
#include "lend.h"

#define BLOCK		SHCA_MAX_MTU
#define BLOCK_PACKETS	(BLOCK / PAIR_MTU)

static void start(void)
{
	lend_up(SHCA_RC, false);
	tap_insert();
}

static void ask(u32 psn, u32 key, u32 offset, u32 len)
{
	struct shca_pkt pkt = lend_packet(SHCA_READ, SHCA_ONLY, PSN(psn), key, len);

	pkt.va += offset;
	tap_inject(pkt);
}

static void expect_data(u32 psn, u32 count, u8 byte)
{
	for (u32 i = 0; i < count; i++) {
		const struct tapped *response = EXPECT_PACKET(SHCA_READ_RESPONSE, PSN(psn + i));

		CHECK(response->pkt.len && response->payload[0] == byte);
		CHECK(!memcmp(response->payload, response->payload + 1, response->pkt.len - 1));
	}
}

/* The buffer holds @byte for the READ, and something else afterwards. */
static u32 read_once(u32 psn, u32 count, u8 byte)
{
	u32 key = lend(count * PAIR_MTU);

	lend_fill(byte, count * PAIR_MTU);
	ask(psn, key, 0, count * PAIR_MTU);
	expect_data(psn, count, byte);
	EXPECT_END(key, SOFTHCA_KEY_USED);
	lend_fill(0xee, count * PAIR_MTU);
	return key;
}

TEST(snapshot_answers_every_part_of_the_read_and_nothing_else)
{
	u32 count = 2 * BLOCK_PACKETS + 1;
	u32 key;

	start();
	key = read_once(0, count, 7);
	tap_inject(tap_packet(b, SHCA_WRITE, SHCA_ONLY, PSN(count), 0));
	EXPECT_ACK(PSN(count));
	for (u32 from = 0; from < count; from++) {
		for (u32 n = 1; from + n <= count; n++) {
			ask(from, key, from * PAIR_MTU, n * PAIR_MTU);
			expect_data(from, n, 7);
		}
		ask(from, key, from * PAIR_MTU, (count - from) * PAIR_MTU + 1);
		EXPECT_NAK(PSN(from), SHCA_NAK_ACCESS);
		ask(from, key, from * PAIR_MTU + 1, 1);
		EXPECT_NAK(PSN(from), SHCA_NAK_ACCESS);
		ask(from, key ^ 1, from * PAIR_MTU, 1);
		EXPECT_NAK(PSN(from), SHCA_NAK_ACCESS);
	}
	EXPECT_STATE(b, IB_QPS_RTS);
	ask(count + 1, key, 0, 1);
	EXPECT_NAK(PSN(count + 1), SHCA_NAK_ACCESS);
	EXPECT_STATE(b, IB_QPS_ERR);
	EXPECT_NO_WC(ends);
}

TEST(read_that_looks_like_a_duplicate_cannot_use_an_unspent_key)
{
	u32 key;

	start();
	read_once(0, 2, 7);
	key = lend(PAIR_MTU);
	for (int psn = -100; psn < 2; psn++) {
		ask(psn, key, 0, PAIR_MTU);
		EXPECT_NAK(PSN(psn), SHCA_NAK_ACCESS);
	}
	EXPECT_NO_WC(ends);
	ask(2, key, 0, PAIR_MTU);
	expect_data(2, 1, 0xee);
	EXPECT_END(key, SOFTHCA_KEY_USED);
}

TEST(read_that_looks_like_a_duplicate_cannot_use_a_key_that_a_write_has)
{
	u32 key;

	start();
	key = lend(2 * PAIR_MTU);
	tap_inject(lend_packet(SHCA_WRITE, SHCA_FIRST, PSN(0), key, 2 * PAIR_MTU));
	ask(0, key, 0, PAIR_MTU);
	EXPECT_NAK(PSN(0), SHCA_NAK_ACCESS);
	tap_inject(lend_packet(SHCA_WRITE, SHCA_LAST, PSN(1), key, PAIR_MTU));
	EXPECT_END(key, SOFTHCA_KEY_USED);
}

TEST(key_of_an_unfinished_read_serves_no_other_request_of_that_qp)
{
	static const u8 verbs[] = { SHCA_WRITE, SHCA_READ, SHCA_ATOMIC_WRITE };

	for (u32 i = 0; i < ARRAY_SIZE(verbs); i++) {
		u32 key;

		lend_up(SHCA_RC, true);
		tap_insert();
		key = lend(2 * BLOCK);
		tap_refuse(0, 1);
		ask(0, key, 0, 2 * BLOCK);
		/* A duplicate displaces the stalled reply, with the key still claimed. */
		tap_inject(tap_packet(b, SHCA_WRITE, SHCA_ONLY, PSN(-1), 0));
		EXPECT_ACK(PSN(2 * BLOCK_PACKETS - 1));
		tap_inject(lend_packet(verbs[i], SHCA_ONLY, PSN(2 * BLOCK_PACKETS), key, 8));
		EXPECT_SILENCE();

		ask(0, key, 0, 2 * BLOCK);
		expect_data(0, 2 * BLOCK_PACKETS, 0);
		CHECK_EQ(EXPECT_END(key, SOFTHCA_KEY_USED).byte_len, 2 * BLOCK);
		tap_inject(lend_packet(verbs[i], SHCA_ONLY, PSN(2 * BLOCK_PACKETS), key, 8));
		EXPECT_NAK(PSN(2 * BLOCK_PACKETS), SHCA_NAK_REFUSED);
	}
}

TEST(refused_read_lets_the_next_request_in_without_a_skip)
{
	u32 key;

	lend_up(SHCA_RC, true);
	tap_insert();
	key = lend(2 * BLOCK);
	tap_refuse(0, 1);
	ask(0, key, 0, 2 * BLOCK);
	ask(0, key ^ 1, 0, BLOCK);
	EXPECT_NAK(PSN(0), SHCA_NAK_REFUSED);
	tap_inject(tap_packet(b, SHCA_WRITE, SHCA_ONLY, PSN(2 * BLOCK_PACKETS), 0));
	EXPECT_ACK(PSN(2 * BLOCK_PACKETS));
}

TEST(snapshot_lasts_for_as_many_reads_as_may_be_outstanding)
{
	u32 keys[3 * 16], depth, idle, each = 0;

	start();
	depth = b->attr.max_dest_rd_atomic;
	idle = env.allocated;
	for (u32 i = 0; i < ARRAY_SIZE(keys); i++) {
		keys[i] = read_once(i, 1, i);
		each = each ?: env.allocated - idle;
		CHECK(each);
		CHECK_EQ(env.allocated - idle, each * min(i + 1, depth));
		if (i < depth)
			continue;
		ask(i - depth + 1, keys[i - depth + 1], 0, PAIR_MTU);
		expect_data(i - depth + 1, 1, i - depth + 1);
		ask(i - depth, keys[i - depth], 0, PAIR_MTU);
		EXPECT_NAK(PSN(i - depth), SHCA_NAK_ACCESS);
	}
	rig_modify(b, IB_QPS_ERR);
	CHECK_EQ(env.allocated, idle);
}

TEST(snapshot_is_aged_by_reads_and_atomics_but_not_by_duplicates_or_writes)
{
	u32 psn = 1, idle;

	start();
	/* With the record of atomics. */
	idle = env.allocated + 1;
	read_once(0, 1, 7);
	for (u32 i = 0; i < b->attr.max_dest_rd_atomic; i++, psn += 2) {
		struct shca_pkt pkt = tap_packet(b, i % 2 ? SHCA_READ : SHCA_FETCH_ADD, SHCA_ONLY,
						 PSN(psn + 1), i % 2);

		tap_inject(tap_packet(b, SHCA_WRITE, SHCA_ONLY, PSN(psn), 8));
		CHECK(env.allocated > idle);
		tap_inject(pkt);
		tap_inject(pkt);
	}
	CHECK_EQ(env.allocated, idle);
}

TEST(snapshot_that_was_cut_off_has_only_what_was_copied_before)
{
	u32 key;

	start();
	key = lend(2 * BLOCK);
	lend_fill(7, 2 * BLOCK);
	tap_refuse(1, 1);
	ask(0, key, 0, 2 * BLOCK);
	CHECK_EQ(tap_waiting(), 1);
	shca_ticket_revoke(&ticket->ticket, key);
	EXPECT_END(key, SOFTHCA_KEY_CUT_OFF);
	lend_fill(0xee, 2 * BLOCK);
	expect_data(0, BLOCK_PACKETS, 7);
	EXPECT_NAK(PSN(BLOCK_PACKETS), SHCA_NAK_ACCESS);
}

static enum shca_tx_result discard(struct shca_frame *frame)
{
	shca_env_frame_free(frame);
	return SHCA_TX_SENT;
}

TEST(snapshot_of_the_longest_read_is_whole)
{
	u32 last = SOFTHCA_MAX_ONCE_READ / PAIR_MTU - 1;
	u32 key;

	start();
	rig.page_shift = 24;
	b_mr = rig_mr(&b->node->pd, 0, SOFTHCA_MAX_ONCE_READ, RIG_ALL_ACCESS);
	rig_mr_write(b_mr, last * PAIR_MTU, memset(env_keep(PAIR_MTU), 7, PAIR_MTU), PAIR_MTU);
	key = lend(SOFTHCA_MAX_ONCE_READ);
	rig.xmit = discard;
	ask(0, key, 0, SOFTHCA_MAX_ONCE_READ);
	CHECK_EQ(EXPECT_END(key, SOFTHCA_KEY_USED).byte_len, SOFTHCA_MAX_ONCE_READ);
	env_run();
	tap_insert();
	ask(last - 1, key, (last - 1) * PAIR_MTU, 2 * PAIR_MTU);
	expect_data(last - 1, 1, 0);
	expect_data(last, 1, 7);
}

TEST(local_read_keeps_no_snapshot)
{
	u32 key, idle;

	rig.local = true;
	lend_up(SHCA_RC, false);
	idle = env.allocated;
	key = lend(PAIR_BYTES);
	lend_post(1, IB_WR_RDMA_READ, key, PAIR_BYTES);
	EXPECT_WC(a->send_cq, 1, IB_WC_SUCCESS);
	EXPECT_END(key, SOFTHCA_KEY_USED);
	CHECK_EQ(env.allocated, idle);
}

TEST(local_read_fails_when_its_key_ends_between_slices)
{
	u32 key;

	rig.local = true;
	lend_up(SHCA_RC, false);
	key = lend(PAIR_BYTES);
	lend_post(1, IB_WR_RDMA_READ, key, PAIR_BYTES);
	shca_ticket_revoke(&ticket->ticket, key);
	EXPECT_END(key, SOFTHCA_KEY_CUT_OFF);
	env_run();
	EXPECT_WC(a->send_cq, 1, IB_WC_REM_ACCESS_ERR);
}

TEST_ON_BOTH_LINKS(read_waits_for_memory_without_spending_a_retry)
{
	u32 key;

	lend_up(SHCA_RC, false);
	key = lend(100);
	env.over_limit = true;
	lend_post(1, IB_WR_RDMA_READ, key, 100);
	env_run_for(10 * NSEC_PER_SEC);
	EXPECT_NO_WC(ends);
	env.over_limit = false;
	EXPECT_WC(a->send_cq, 1, IB_WC_SUCCESS);
	EXPECT_END(key, SOFTHCA_KEY_USED);
}

TEST(read_that_never_gets_memory_for_its_copy_is_cut_off)
{
	u32 key;

	start();
	key = lend(2 * BLOCK);
	tap_refuse(BLOCK_PACKETS - 1, 1);
	ask(0, key, 0, 2 * BLOCK);
	CHECK_EQ(tap_waiting(), BLOCK_PACKETS - 1);
	env.over_limit = true;
	expect_data(0, BLOCK_PACKETS, 0);
	EXPECT_NAK(PSN(BLOCK_PACKETS), SHCA_NAK_ACCESS);
	EXPECT_END(key, SOFTHCA_KEY_CUT_OFF);
}
