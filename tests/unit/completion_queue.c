// SPDX-License-Identifier: GPL-2.0
/* Completion queues: encoding, arming, overrun and resizing. */
#include "rig.h"

static struct rig_cq *cq;
static u64 pushed;

static void make_cq(u32 entries, bool user)
{
	cq = rig_cq(entries, user);
	pushed = 0;
}

static bool push(u8 status, bool solicited)
{
	struct shca_cqe cqe = { .wr_id = pushed++, .status = status, .solicited = solicited };

	return shca_cq_push(&cq->cq, &cqe);
}

static void push_many(u32 count)
{
	while (count--)
		CHECK(push(IB_WC_SUCCESS, false));
}

static void poll_range(u64 from, u64 to)
{
	struct ib_uverbs_wc wc;

	for (; from < to; from++) {
		CHECK(rig_poll(cq, &wc));
		CHECK_EQ(wc.wr_id, from);
	}
}

TEST(cq_user_entries_have_the_values_of_libibverbs)
{
	struct shca_cqe cqe = {
		.wr_id = 1, .qp_owner = &cqe, .qpn = 2, .src_qpn = 3, .byte_len = 4, .inv_rkey = 5,
		.opcode = IB_WC_RECV, .wc_flags = IB_WC_GRH | IB_WC_WITH_INVALIDATE, .ipv4 = true,
	};
	struct ib_uverbs_wc wc, want = {
		.wr_id = 1, .qp_num = 2, .src_qp = 3, .byte_len = 4, .ex.invalidate_rkey = 5,
		.opcode = 128, .wc_flags = 0x1 | IBV_WC_WITH_INV, .sl = 2, .port_num = 1,
	};

	make_cq(1, true);
	memset(cq->cq.ring.shared->data, 0xff, sizeof(wc));
	CHECK(shca_cq_push(&cq->cq, &cqe));
	CHECK(rig_poll(cq, &wc));
	CHECK_EQ(wc.wc_flags, want.wc_flags);
	CHECK(!memcmp(&wc, &want, sizeof(wc)));
}

TEST(cq_notifies_once_for_each_arming)
{
	make_cq(15, true);
	CHECK(!shca_cq_arm(&cq->cq, SHCA_CQ_ARMED));
	push_many(2);
	CHECK_EQ(cq->notifications, 1);

	CHECK(shca_cq_arm(&cq->cq, SHCA_CQ_ARMED));
	shca_cq_arm(&cq->cq, SHCA_CQ_ARMED_SOLICITED);
	CHECK_EQ(cq->notifications, 1);
	push_many(1);
	CHECK_EQ(cq->notifications, 2);
}

TEST(cq_armed_for_solicited_wakes_for_those_and_for_errors)
{
	make_cq(15, true);
	shca_cq_arm(&cq->cq, SHCA_CQ_ARMED_SOLICITED);
	push_many(1);
	CHECK_EQ(cq->notifications, 0);
	push(IB_WC_SUCCESS, true);
	CHECK_EQ(cq->notifications, 1);
	shca_cq_arm(&cq->cq, SHCA_CQ_ARMED_SOLICITED);
	push(IB_WC_WR_FLUSH_ERR, false);
	CHECK_EQ(cq->notifications, 2);
}

TEST(cq_overrun_is_reported_once_and_is_final)
{
	struct ib_uverbs_wc wc;

	make_cq(3, true);
	push_many(3);
	CHECK_EQ(cq->overruns, 0);
	CHECK(!push(IB_WC_SUCCESS, false));
	poll_range(0, 3);
	CHECK(!push(IB_WC_SUCCESS, false));
	CHECK(!rig_poll(cq, &wc));
	CHECK_EQ(cq->overruns, 1);
}

static int resize(u32 entries)
{
	struct shca_ring ring;

	rig_ring(&ring, entries, shca_cqe_size(true));
	return shca_cq_resize(&cq->cq, &ring, entries);
}

TEST(cq_resize_keeps_the_order_and_refuses_to_lose_entries)
{
	make_cq(7, true);
	push_many(6);
	poll_range(0, 5);
	push_many(4);
	CHECK_EQ(resize(4), -EINVAL);
	CHECK_EQ(resize(5), 0);
	CHECK_EQ(resize(31), 0);
	push_many(26);
	poll_range(5, 36);
}

static void push_if_unlocked(void)
{
	if (!cq->cq.lock.held)
		push_many(1);
}

TEST(cq_resize_takes_along_what_completes_meanwhile)
{
	make_cq(4095, true);
	push_many(3500);
	env.other_cpu = push_if_unlocked;
	CHECK_EQ(resize(8191), 0);
	env.other_cpu = NULL;
	CHECK(pushed > 3502);
	poll_range(0, pushed);
}

TEST(cq_of_the_kernel_forgets_a_destroyed_qp)
{
	struct shca_cqe cqe = {};
	unsigned long flags;
	int qps[2];

	make_cq(7, false);
	for (cqe.wr_id = 0; cqe.wr_id < 5; cqe.wr_id++) {
		cqe.qp_owner = &qps[cqe.wr_id % 2];
		CHECK(shca_cq_push(&cq->cq, &cqe));
	}
	shca_cq_forget(&cq->cq, &qps[0]);

	spin_lock_irqsave(&cq->cq.lock, flags);
	CHECK(shca_cq_pop(&cq->cq, &cqe) && cqe.wr_id == 1);
	CHECK(shca_cq_pop(&cq->cq, &cqe) && cqe.wr_id == 3);
	CHECK(!shca_cq_pop(&cq->cq, &cqe));
	spin_unlock_irqrestore(&cq->cq.lock, flags);
	push_many(7);
}
