// SPDX-License-Identifier: GPL-2.0
/* Receive queues: decoding, and the limit and resizing of a shared one. */
#include "rig.h"

static const struct rxe_sge pieces[] = { { 0x1000, U32_MAX, 1 }, { 0x2000, 2, 2 } };
static struct rig_srq *srq;

static void post(u64 from, u64 to)
{
	for (; from < to; from++) {
		rig_fill_recv(&srq->rq.ring, from, pieces, 2);
		CHECK(!rig_publish(&srq->rq.ring));
	}
}

static struct shca_rwr *take(void)
{
	struct shca_rwr *wr = env_keep(shca_rwr_size(2));
	bool taken;

	local_bh_disable();
	taken = shca_rq_take(&srq->rq, wr);
	local_bh_enable();
	return taken ? wr : NULL;
}

TEST(rq_capacity_does_not_wrap_and_too_many_pieces_are_refused)
{
	struct shca_rwr *wr;

	srq = rig_srq(&rig.node[0].pd, 3, 2);
	post(0, 1);
	wr = take();
	CHECK(!wr->malformed);
	CHECK_EQ(wr->capacity, 0x100000001);

	rig_fill_recv(&srq->rq.ring, 9, pieces, 2)->dma.num_sge = 3;
	rig_publish(&srq->rq.ring);
	wr = take();
	CHECK(wr->malformed && wr->wr_id == 9 && !wr->capacity);
	CHECK(!take());
}

TEST(rq_limit_fires_once_when_fewer_are_left)
{
	srq = rig_srq(&rig.node[0].pd, 7, 2);
	post(0, 5);
	shca_rq_set_limit(&srq->rq, 3);
	CHECK(take() && take());
	CHECK_EQ(srq->limit_events, 0);
	CHECK(take());
	CHECK_EQ(srq->limit_events, 1);
	CHECK_EQ(srq->rq.limit, 0);
	CHECK(take() && take());
	CHECK_EQ(srq->limit_events, 1);
}

static int resize(u32 entries)
{
	struct shca_ring ring;

	rig_ring(&ring, entries, shca_rq_entry_size(true, 2));
	return shca_rq_resize(&srq->rq, &ring, entries);
}

TEST(rq_resize_keeps_the_order_and_refuses_to_lose_requests)
{
	srq = rig_srq(&rig.node[0].pd, 3, 2);
	post(0, 2);
	CHECK(take() && take());
	post(2, 5);
	CHECK_EQ(resize(2), -EINVAL);
	CHECK_EQ(resize(3), 0);
	CHECK_EQ(resize(7), 0);
	post(5, 9);
	for (u64 id = 2; id < 9; id++)
		CHECK_EQ(take()->wr_id, id);
	CHECK(!take());
}

static u64 next_id;

static void take_if_unlocked(void)
{
	if (!srq->rq.lock.held)
		CHECK_EQ(take()->wr_id, next_id++);
}

TEST(rq_resize_skips_what_is_taken_meanwhile)
{
	srq = rig_srq(&rig.node[0].pd, 7, 2);
	post(0, 7);
	next_id = 0;
	env.other_cpu = take_if_unlocked;
	CHECK_EQ(resize(15), 0);
	env.other_cpu = NULL;
	CHECK(next_id);
	while (next_id < 7)
		take_if_unlocked();
	CHECK(!take());
}

TEST(rq_of_the_kernel_holds_requests_as_they_are)
{
	struct shca_rwr *posted, *wr;

	srq = env_keep(sizeof(*srq));
	rig_ring(&srq->rq.ring, 1, shca_rq_entry_size(false, 2));
	shca_rq_init(&srq->rq, &rig.node[0].pd, 2, false, srq);
	posted = shca_ring_reserve(&srq->rq.ring);
	*posted = (struct shca_rwr) { .wr_id = 9, .num_sge = 2 };
	memcpy(posted->sge, pieces, sizeof(pieces));
	shca_ring_commit(&srq->rq.ring);

	wr = take();
	CHECK(wr->wr_id == 9 && wr->capacity == 0x100000001);
	CHECK(!memcmp(wr->sge, pieces, sizeof(pieces)));
}
