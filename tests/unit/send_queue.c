// SPDX-License-Identifier: GPL-2.0
/* Rings, and send requests as a careless or hostile program may write them. */
#include "rig.h"

static struct shca_sq sq;
static const struct rxe_sge pieces[] = { { 0x1000, 100, 1 }, { 0x2000, 7, 2 }, { 0x3000, 30, 3 } };

static void make_sq(enum shca_service service)
{
	sq = (struct shca_sq) { .max_sge = 3, .max_inline = 60, .service = service, .user = true };
	rig_ring(&sq.ring, 3, shca_sq_entry_size(&sq));
}

static struct rxe_send_wqe *fill(u32 opcode, u32 count)
{
	struct rxe_send_wr wr = { .wr_id = 42, .opcode = opcode };

	return rig_fill_send(&sq.ring, &wr, pieces, count);
}

static struct shca_swr *take(void)
{
	struct shca_swr *wr = env_keep(shca_swr_size(&sq));

	rig_publish(&sq.ring);
	CHECK_EQ(shca_ring_waiting(&sq.ring), 1);
	shca_sq_take(&sq, wr);
	shca_ring_release(&sq.ring);
	CHECK_EQ(wr->wr_id, 42);
	return wr;
}

TEST(ring_holds_what_was_asked_for)
{
	static const u32 sizes[][2] = { { 0, 1 }, { 1, 1 }, { 2, 3 }, { 7, 7 }, { 8, 15 } };
	struct shca_ring ring;

	for (u32 i = 0; i < ARRAY_SIZE(sizes); i++) {
		u32 held = 0;

		rig_ring(&ring, sizes[i][0], 48);
		CHECK_EQ(ring.shared->log2_elem_size, 6);
		CHECK_EQ(ring.shared->index_mask, sizes[i][1]);
		for (; shca_ring_reserve(&ring); held++)
			shca_ring_commit(&ring);
		CHECK_EQ(held, sizes[i][1]);
		CHECK_EQ(shca_ring_waiting(&ring), held);
	}
	CHECK_EQ(shca_ring_plan(&ring, SHCA_MAX_CQE, 48), sizeof(*ring.shared) + (64 << 22));
}

TEST(ring_stays_in_bounds_under_a_wild_header)
{
	struct shca_ring ring;
	u8 *slot;

	rig_ring(&ring, 7, 64);
	for (u32 i = 0; i < 1000; i++) {
		rng_fill(&env.rng, (u8 *)ring.shared, sizeof(*ring.shared));
		CHECK(shca_ring_waiting(&ring) <= 7);
		slot = i % 2 ? shca_ring_take(&ring) : shca_ring_reserve(&ring);
		CHECK(!slot || (slot >= ring.shared->data && slot <= ring.shared->data + 7 * 64));
		shca_ring_commit(&ring);
		shca_ring_release(&ring);
		CHECK(ring.shared->producer_index <= 7 && ring.shared->consumer_index <= 7);
	}
}

TEST(ring_discards_taken_and_waiting_entries)
{
	make_sq(SHCA_RC);
	for (u32 i = 0; i < 3; i++)
		rig_publish(&sq.ring);
	shca_ring_take(&sq.ring);
	shca_ring_discard(&sq.ring);
	CHECK_EQ(sq.ring.shared->consumer_index, 3);

	fill(IB_WR_SEND, 0);
	take();
	CHECK_EQ(sq.ring.shared->consumer_index, 0);
}

TEST(sq_each_service_has_its_opcodes)
{
	static const struct {
		enum shca_service service;
		u32 opcodes;
	} legal[] = { { SHCA_RC, 0xc3ff }, { SHCA_UC, 0x018f }, { SHCA_UD, 0x000c } };

	for (u32 i = 0; i < ARRAY_SIZE(legal); i++) {
		make_sq(legal[i].service);
		/* Past IB_WR_REG_MR, and past those that would be legal if cut to a byte. */
		for (u32 opcode = 0; opcode < 300; opcode++) {
			bool has = opcode == SOFTHCA_WR_ARM ||
				   (opcode < 32 && legal[i].opcodes & BIT(opcode));

			test_context("service %u, opcode %u", legal[i].service, opcode);
			fill(opcode, 1);
			CHECK_EQ(take()->status, has ? IB_WC_SUCCESS : IB_WC_LOC_QP_OP_ERR);
		}
	}
}

TEST(sq_length_comes_from_the_pieces)
{
	struct shca_swr *wr;

	make_sq(SHCA_RC);
	fill(IB_WR_SEND, 3)->dma.length = 300;
	wr = take();
	memset(sq.ring.shared->data, 0xff, 4 << sq.ring.log2_slot);
	CHECK_EQ(wr->len, 137);
	CHECK_EQ(wr->num_sge, 3);
	CHECK(!memcmp(wr->sge, pieces, sizeof(pieces)));
}

TEST(sq_too_many_pieces_are_refused)
{
	static const u32 counts[] = { 4, 256, 257, 1 << 28, U32_MAX };

	make_sq(SHCA_RC);
	for (u32 i = 0; i < ARRAY_SIZE(counts); i++) {
		fill(IB_WR_RDMA_READ, 3)->dma.num_sge = counts[i];
		CHECK_EQ(take()->status, IB_WC_LOC_QP_OP_ERR);
	}
}

static u8 status_of_lengths(u32 opcode, u32 first, u32 second)
{
	struct rxe_send_wqe *wqe = fill(opcode, 2);

	wqe->dma.sge[0].length = first;
	wqe->dma.sge[1].length = second;
	return take()->status;
}

TEST(sq_lengths_are_limited)
{
	make_sq(SHCA_RC);
	CHECK_EQ(status_of_lengths(IB_WR_SEND, 1 << 30, 1 << 30), IB_WC_SUCCESS);
	CHECK_EQ(status_of_lengths(IB_WR_SEND, 1U << 31, 1), IB_WC_LOC_LEN_ERR);
	CHECK_EQ(status_of_lengths(IB_WR_SEND, U32_MAX, 2), IB_WC_LOC_LEN_ERR);
	CHECK_EQ(status_of_lengths(IB_WR_ATOMIC_FETCH_AND_ADD, 3, 5), IB_WC_SUCCESS);
	CHECK_EQ(status_of_lengths(IB_WR_ATOMIC_CMP_AND_SWP, 3, 4), IB_WC_LOC_LEN_ERR);
}

static struct shca_swr *take_inline(u32 opcode, u32 flags, u32 num_sge, u32 length)
{
	struct rxe_send_wqe *wqe = fill(opcode, 3);

	wqe->wr.send_flags = flags;
	wqe->dma.num_sge = num_sge;
	wqe->dma.length = length;
	return take();
}

TEST(sq_inline_data_is_limited_and_only_for_payloads)
{
	struct shca_swr *wr;

	make_sq(SHCA_RC);
	wr = take_inline(IB_WR_SEND, IB_SEND_INLINE, U32_MAX, 60);
	CHECK(wr->status == IB_WC_SUCCESS && wr->len == 60 && !wr->num_sge);
	CHECK(!memcmp(wr->sge, pieces, sizeof(pieces)));
	CHECK_EQ(take_inline(IB_WR_SEND, IB_SEND_INLINE, 0, 61)->status, IB_WC_LOC_LEN_ERR);
	CHECK_EQ(take_inline(IB_WR_SEND, 0, 0, U32_MAX)->status, IB_WC_LOC_LEN_ERR);

	/* As the stock provider's ibv_wr_set_inline_data() leaves it. */
	wr = take_inline(IB_WR_RDMA_WRITE, 0, 0, 9);
	CHECK(wr->send_flags & IB_SEND_INLINE && wr->len == 9);

	wr = take_inline(IB_WR_RDMA_READ, IB_SEND_INLINE, 3, 9);
	CHECK(!(wr->send_flags & IB_SEND_INLINE) && wr->len == 137);
}
