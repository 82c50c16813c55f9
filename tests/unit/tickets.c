// SPDX-License-Identifier: GPL-2.0
/* Arming, extending and revoking, and what spends a key. */
#include "lend.h"

#define LEASE_NS NSEC_PER_MSEC

static bool serves(u32 key)
{
	bool allowed;

	rcu_read_lock();
	allowed = shca_key_allows(&b->qp.accessor, key, IB_ACCESS_REMOTE_READ,
				  b_mr->key.extent.iova, 1);
	rcu_read_unlock();
	return allowed;
}

/* Neither the key nor the region is any the worse for it. */
#define EXPECT_REFUSAL(change, err) do {		\
	struct softhca_arm arm = good;			\
							\
	change;						\
	CHECK_EQ(rig_arm(ticket, &arm), err);		\
	CHECK(!serves(arm.key) && !b_mr->key.windows);	\
} while (0)

TEST(arm_refuses_what_is_malformed)
{
	struct softhca_arm good;

	lend_up(SHCA_RC, false);
	good = lend_plan(100);
	EXPECT_REFUSAL(arm.flags = SOFTHCA_ARM_ZERO_BASED << 1, -EOPNOTSUPP);
	EXPECT_REFUSAL(arm.reserved[0] = 1, -EOPNOTSUPP);
	EXPECT_REFUSAL(arm.reserved[1] = 1, -EOPNOTSUPP);
	EXPECT_REFUSAL(arm.access = 0, -EINVAL);
	EXPECT_REFUSAL(arm.access |= IB_ACCESS_LOCAL_WRITE, -EINVAL);
	EXPECT_REFUSAL(arm.access |= IB_ACCESS_FLUSH_GLOBAL, -EINVAL);
	EXPECT_REFUSAL(arm.lease_ns = SOFTHCA_MAX_LEASE_NS + 1, -EINVAL);
	EXPECT_REFUSAL(arm.length = 0, -EINVAL);
	EXPECT_REFUSAL(arm.length = PAIR_BYTES + 1, -EINVAL);
	EXPECT_REFUSAL(arm.length = -arm.addr, -EINVAL);
	EXPECT_REFUSAL(arm.addr -= 8, -EINVAL);
	EXPECT_REFUSAL(arm.addr += PAIR_BYTES - 99, -EINVAL);
	EXPECT_REFUSAL((arm.addr += 4, arm.flags = SOFTHCA_ARM_ZERO_BASED), -EINVAL);
	EXPECT_NO_WC(ends);
	CHECK(serves(lend_as(good)));
}

TEST(arm_refuses_a_region_that_cannot_lend)
{
	struct rig_mr *foreign, *read_only, *imported;
	struct rig_ticket *other;
	struct softhca_arm good, second;
	struct shca_gate export;

	lend_up(SHCA_RC, false);
	good = lend_plan(100);
	foreign = rig_mr(&b->node->other_pd, good.addr, 100, RIG_ALL_ACCESS);
	read_only = rig_mr(&b->node->pd, good.addr, 100, 0);
	imported = rig_mr(&b->node->pd, good.addr, 100, RIG_ALL_ACCESS);
	shca_gate_init(&export);
	imported->key.gate.outer = &export;
	other = rig_ticket(&b->node->pd, ends);
	second = rig_next_arm(other, rig_sge(rig_mr(&b->node->pd, good.addr, 100, 0), 0, 100),
			      IB_ACCESS_REMOTE_READ);
	CHECK_EQ(rig_arm(other, &second), 0);

	EXPECT_REFUSAL(arm.lkey ^= 1, -EINVAL);
	EXPECT_REFUSAL(arm.lkey = foreign->key.value, -EINVAL);
	EXPECT_REFUSAL((arm.lkey = second.key, arm.access = second.access), -EINVAL);
	EXPECT_REFUSAL(arm.lkey = imported->key.value, -EKEYREVOKED);
	good.lkey = read_only->key.value;
	EXPECT_REFUSAL(arm.access = IB_ACCESS_REMOTE_WRITE, -EACCES);
	EXPECT_REFUSAL(arm.access = IB_ACCESS_REMOTE_ATOMIC, -EACCES);
	good.access = IB_ACCESS_REMOTE_READ;
	CHECK(serves(lend_as(good)));
}

TEST(arm_takes_only_the_keys_that_are_left_of_its_issue)
{
	struct softhca_arm withdrawn, left_out, good;
	struct shca_pd *pd;
	u32 plain;

	lend_up(SHCA_RC, false);
	pd = &b->node->pd;
	withdrawn = lend_plan(100);
	CHECK_EQ(rig_issue(ticket), 0);
	left_out = lend_plan(100);
	good = lend_plan(100);
	plain = shca_key_unscramble(pd, left_out.key);
	EXPECT_REFUSAL(arm.key = withdrawn.key, -EINVAL);
	EXPECT_REFUSAL(arm.key = plain, -EINVAL);
	EXPECT_REFUSAL(arm.key = shca_key_scramble(pd, plain + SOFTHCA_TICKET_KEYS), -EINVAL);
	EXPECT_REFUSAL(arm.key = shca_key_scramble(pd, b_mr->key.value), -EINVAL);
	EXPECT_REFUSAL(arm.key = rig_ticket(pd, ends)->keys.key[0], -EINVAL);

	lend_as(good);
	withdrawn = lend_plan(100);
	CHECK_EQ(rig_arm(ticket, &withdrawn), -EBUSY);
	CHECK_EQ(rig_issue(ticket), -EBUSY);
	shca_ticket_revoke(&ticket->ticket, good.key);
	EXPECT_END(good.key, SOFTHCA_KEY_REVOKED);
	EXPECT_REFUSAL(arm.key = good.key, -EINVAL);
	EXPECT_REFUSAL(arm.key = left_out.key, -EINVAL);
	CHECK(serves(lend_as(withdrawn)));
}

TEST(arm_limits_the_length_only_of_what_is_read_once)
{
	struct softhca_arm arm;

	lend_up(SHCA_RC, false);
	rig.page_shift = 25;
	b_mr = rig_mr(&b->node->pd, 0, SOFTHCA_MAX_ONCE_READ + 1, RIG_ALL_ACCESS);
	arm = lend_plan(SOFTHCA_MAX_ONCE_READ + 1);
	CHECK_EQ(rig_arm(ticket, &arm), -EMSGSIZE);
	arm.flags = SOFTHCA_ARM_MANY_USES;
	shca_ticket_revoke(&ticket->ticket, lend_as(arm));
	arm = lend_plan(SOFTHCA_MAX_ONCE_READ + 1);
	arm.access = IB_ACCESS_REMOTE_WRITE;
	shca_ticket_revoke(&ticket->ticket, lend_as(arm));
	lend(SOFTHCA_MAX_ONCE_READ);
}

TEST(ticket_that_is_retired_ends_its_key_and_takes_no_other)
{
	struct softhca_arm good;
	u32 key;

	lend_up(SHCA_RC, false);
	key = lend(100);
	CHECK_EQ(shca_key_retire(&b_mr->key), -EBUSY);
	shca_ticket_retire(&ticket->ticket);
	CHECK(!serves(key));
	EXPECT_END(key, SOFTHCA_KEY_REVOKED);
	good = lend_plan(100);
	EXPECT_REFUSAL(arm.lease_ns = 1, -EOWNERDEAD);
	CHECK_EQ(rig_issue(ticket), -EOWNERDEAD);
	CHECK_EQ(shca_key_retire(&b_mr->key), 0);
}

TEST(ticket_never_repeats_a_key)
{
	u32 keys[5 * SOFTHCA_TICKET_KEYS];

	lend_up(SHCA_RC, false);
	for (u32 i = 0; i < ARRAY_SIZE(keys); i++) {
		keys[i] = lend(8);
		for (u32 earlier = 0; earlier < i; earlier++)
			CHECK(!serves(keys[earlier]));
		lend_post(i, IB_WR_RDMA_WRITE, keys[i], 8);
		EXPECT_WC(a->send_cq, i, IB_WC_SUCCESS);
		EXPECT_END(keys[i], SOFTHCA_KEY_USED);
	}
}

TEST(ticket_key_is_no_lkey)
{
	struct rxe_send_wr wr = { .wr_id = 1, .opcode = IB_WR_SEND };
	struct rxe_sge sge;

	lend_up(SHCA_RC, false);
	sge = (struct rxe_sge) { b_mr->key.extent.iova, 8, lend(8) };
	CHECK_EQ(rig_post_send(b, &wr, &sge, 1), 0);
	EXPECT_WC(b->send_cq, 1, IB_WC_LOC_PROT_ERR);
	EXPECT_NO_WC(ends);
}

TEST(revoking_an_earlier_key_spares_the_live_one)
{
	u32 first, second;

	lend_up(SHCA_RC, false);
	first = lend(8);
	shca_ticket_revoke(&ticket->ticket, first);
	EXPECT_END(first, SOFTHCA_KEY_REVOKED);
	second = lend(8);
	shca_ticket_revoke(&ticket->ticket, first);
	CHECK_EQ(shca_ticket_extend(&ticket->ticket, first, 1), -ENOKEY);
	EXPECT_NO_WC(ends);
	CHECK(serves(second));
}

TEST(posted_arm_that_was_revoked_in_the_queue_never_opens)
{
	struct softhca_arm arm;

	lend_up(SHCA_RC, false);
	arm = lend_plan(8);
	rig_modify(b, IB_QPS_SQD);
	rig_post_arm(b, 1, &arm);
	shca_ticket_revoke(&ticket->ticket, arm.key);
	EXPECT_NO_WC(ends);
	rig_modify(b, IB_QPS_RTS);
	CHECK(!serves(arm.key));
	CHECK_EQ(EXPECT_WC(b->send_cq, 1, IB_WC_SUCCESS).opcode, IB_WC_BIND_MW);
	EXPECT_END(arm.key, SOFTHCA_KEY_REVOKED);
}

TEST(posted_arm_cannot_reach_the_ticket_of_another_pd)
{
	struct softhca_arm arm;
	struct rig_mr *mr;

	lend_up(SHCA_RC, false);
	mr = rig_mr(&b->node->other_pd, 0, 8, RIG_ALL_ACCESS);
	ticket = rig_ticket(&b->node->other_pd, ends);
	arm = rig_next_arm(ticket, rig_sge(mr, 0, 8), LEND_RIGHTS);
	/* As if the secret were known. */
	memcpy(b->node->pd.secret, b->node->other_pd.secret, sizeof(b->node->pd.secret));
	rig_post_arm(b, 1, &arm);
	EXPECT_WC(b->send_cq, 1, IB_WC_MW_BIND_ERR);
	lend_as(arm);
}

TEST(posted_arm_that_is_flushed_leaves_no_live_key)
{
	struct rxe_send_wr bad = { .wr_id = 1, .opcode = IB_WR_RDMA_WRITE };
	struct softhca_arm arm;
	struct rxe_sge sge;

	lend_up(SHCA_RC, false);
	arm = lend_plan(8);
	sge = rig_sge(b_mr, 0, 8);
	CHECK_EQ(rig_post_send(b, &bad, &sge, 1), 0);
	rig_post_arm(b, 2, &arm);
	CHECK(serves(arm.key));
	EXPECT_WC(b->send_cq, 1, IB_WC_REM_ACCESS_ERR);
	EXPECT_WC(b->send_cq, 2, IB_WC_WR_FLUSH_ERR);
	CHECK(!serves(arm.key));
	EXPECT_END(arm.key, SOFTHCA_KEY_REVOKED);
}

static u32 lease(u32 flags)
{
	struct softhca_arm arm = lend_plan(100);

	arm.flags = flags;
	arm.lease_ns = LEASE_NS;
	return lend_as(arm);
}

TEST(lease_is_over_at_its_deadline_though_the_timer_is_late)
{
	u32 key;

	lend_up(SHCA_RC, false);
	key = lease(0);
	env_cancel(&ticket->ticket.env.timer);
	env_run_for(LEASE_NS - 1);
	CHECK(serves(key));
	env_run_for(1);
	CHECK(!serves(key));
	CHECK_EQ(shca_ticket_extend(&ticket->ticket, key, LEASE_NS), -ENOKEY);
	EXPECT_END(key, SOFTHCA_KEY_EXPIRED);
}

TEST(lease_can_be_lengthened_shortened_and_lifted)
{
	u64 start;
	u32 key;

	lend_up(SHCA_RC, false);
	key = lease(0);
	CHECK_EQ(shca_ticket_extend(&ticket->ticket, key, SOFTHCA_MAX_LEASE_NS + 1), -EINVAL);
	CHECK_EQ(shca_ticket_extend(&ticket->ticket, key, 0), 0);
	env_run();
	CHECK_EQ(shca_ticket_extend(&ticket->ticket, key, SOFTHCA_MAX_LEASE_NS), 0);
	env_run_for(NSEC_PER_SEC);
	start = env.now;
	CHECK_EQ(shca_ticket_extend(&ticket->ticket, key, LEASE_NS), 0);
	EXPECT_END(key, SOFTHCA_KEY_EXPIRED);
	CHECK_EQ(env.now - start, LEASE_NS);
}

TEST(lease_of_an_earlier_key_spares_the_next)
{
	u32 key;

	lend_up(SHCA_RC, false);
	key = lease(0);
	shca_ticket_revoke(&ticket->ticket, key);
	EXPECT_END(key, SOFTHCA_KEY_REVOKED);
	key = lend(8);
	env_run();
	EXPECT_NO_WC(ends);
	CHECK(serves(key));
}

TEST_ON_BOTH_LINKS(key_for_many_uses_serves_until_its_lease_ends)
{
	static const u32 opcodes[] = {
		IB_WR_RDMA_WRITE, IB_WR_RDMA_READ, IB_WR_ATOMIC_FETCH_AND_ADD, IB_WR_ATOMIC_WRITE,
		IB_WR_RDMA_WRITE,
	};
	u32 key;

	lend_up(SHCA_RC, false);
	key = lease(SOFTHCA_ARM_MANY_USES);
	for (u32 i = 0; i < ARRAY_SIZE(opcodes); i++) {
		lend_post(i, opcodes[i], key, 8);
		EXPECT_WC(a->send_cq, i, IB_WC_SUCCESS);
	}
	EXPECT_END(key, SOFTHCA_KEY_EXPIRED);
	lend_post(9, IB_WR_RDMA_WRITE, key, 8);
	EXPECT_WC(a->send_cq, 9, IB_WC_REM_ACCESS_ERR);
}

TEST_ON_BOTH_LINKS(key_survives_an_atomic_write_that_is_misaligned_in_memory)
{
	struct softhca_arm arm;
	struct rxe_send_wr wr;
	u64 word = 1;

	lend_up(SHCA_RC, false);
	arm = rig_next_arm(ticket, rig_sge(b_mr, 4, 8), IB_ACCESS_REMOTE_WRITE);
	arm.flags = SOFTHCA_ARM_ZERO_BASED;
	wr = pair_wr(1, IB_WR_ATOMIC_WRITE, (struct rxe_sge) { .lkey = lend_as(arm) });
	CHECK_EQ(rig_post_send(a, &wr, &word, sizeof(word)), 0);
	EXPECT_WC(a->send_cq, 1, IB_WC_REM_INV_REQ_ERR);
	EXPECT_NO_WC(ends);
}

static u32 doomed_key, locks_left;

static void revoke_at_a_lock(const spinlock_t *lock)
{
	if (lock != &b->node->pd.lock || locks_left--)
		return;
	env.before_lock = NULL;
	shca_ticket_revoke(&ticket->ticket, doomed_key);
}

/* Returns whether the request has taken its PD's lock as often as @nth asks. */
static bool race_revocation(u32 opcode, u32 len, u32 nth)
{
	struct ib_uverbs_wc wc, end;

	lend_up(SHCA_RC, false);
	pair_post_recv(2, 0);
	doomed_key = lend(len);
	locks_left = nth;
	env.before_lock = revoke_at_a_lock;
	lend_post(1, opcode, doomed_key, len);
	env_run();
	CHECK(rig_poll(ends, &end) && rig_poll(a->send_cq, &wc));
	CHECK_EQ(wc.status,
		 end.vendor_err == SOFTHCA_KEY_USED ? IB_WC_SUCCESS : IB_WC_REM_ACCESS_ERR);
	if (opcode == IB_WR_RDMA_WRITE_WITH_IMM)
		EXPECT_WC(b->recv_cq, 2, wc.status ? IB_WC_WR_FLUSH_ERR : IB_WC_SUCCESS);
	if (!env.before_lock)
		return true;
	env.before_lock = NULL;
	return false;
}

TEST_ON_BOTH_LINKS(key_is_used_if_and_only_if_its_request_succeeds)
{
	static const struct {
		u32 opcode, len;
	} requests[] = {
		{ IB_WR_RDMA_WRITE, 8 }, { IB_WR_RDMA_WRITE_WITH_IMM, 3 * PAIR_MTU },
		{ IB_WR_RDMA_READ, 8 }, { IB_WR_RDMA_READ, 2 * SHCA_SLICE_BYTES },
		{ IB_WR_ATOMIC_FETCH_AND_ADD, 8 }, { IB_WR_ATOMIC_WRITE, 8 },
	};

	for (u32 i = 0; i < ARRAY_SIZE(requests); i++) {
		u32 nth = 0;

		while (race_revocation(requests[i].opcode, requests[i].len, nth))
			nth++;
		/* Before the claim, and after it. */
		CHECK(nth >= 2);
	}
}

TEST(key_is_cut_off_when_its_qp_fails_or_is_reset)
{
	static const enum ib_qp_state states[] = { IB_QPS_ERR, IB_QPS_RESET };

	for (u32 i = 0; i < 2 * ARRAY_SIZE(states); i++) {
		u32 key;

		lend_up(SHCA_RC, false);
		tap_insert();
		tap_refuse(1, 1);
		key = lend(8 * PAIR_MTU);
		if (i % 2)
			tap_inject(lend_packet(SHCA_READ, SHCA_ONLY, PSN(0), key, 8 * PAIR_MTU));
		else
			tap_inject(lend_packet(SHCA_WRITE, SHCA_FIRST, PSN(0), key, 8 * PAIR_MTU));
		EXPECT_NO_WC(ends);
		rig_modify(b, states[i / 2]);
		CHECK(!serves(key));
		CHECK_EQ(EXPECT_END(key, SOFTHCA_KEY_CUT_OFF).qp_num, b->qp.qpn);
	}
}

TEST(key_on_uc_is_spent_by_a_whole_message_and_cut_off_by_a_gap)
{
	u32 key;

	lend_up(SHCA_UC, false);
	key = lend(3 * PAIR_MTU);
	tap_inject(lend_packet(SHCA_WRITE, SHCA_ONLY, PSN(0), key, 10));
	CHECK_EQ(EXPECT_END(key, SOFTHCA_KEY_USED).byte_len, 10);
	tap_inject(lend_packet(SHCA_WRITE, SHCA_ONLY, PSN(0), key, 20));
	pair_check_copied(0, 10);

	key = lend(3 * PAIR_MTU);
	tap_inject(lend_packet(SHCA_WRITE, SHCA_FIRST, PSN(1), key, 3 * PAIR_MTU));
	tap_inject(lend_packet(SHCA_WRITE, SHCA_LAST, PSN(3), key, PAIR_MTU));
	EXPECT_END(key, SOFTHCA_KEY_CUT_OFF);
	pair_check_copied(0, PAIR_MTU);
}
