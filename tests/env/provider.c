// SPDX-License-Identifier: GPL-2.0
/* Posting and polling as a provider does: by the shared header, into slots that aren't cleared. */
#include "rig.h"

static void *slot_at(struct softhca_ring *ring, u32 index)
{
	return ring->data + ((size_t)index << ring->log2_elem_size);
}

bool rig_has_room(const struct shca_ring *ring)
{
	const struct softhca_ring *shared = ring->shared;

	return ((shared->producer_index + 1) & shared->index_mask) != shared->consumer_index;
}

static void *next_slot(struct shca_ring *ring)
{
	CHECK_THAT(rig_has_room(ring), "the ring is full");
	return slot_at(ring->shared, ring->shared->producer_index);
}

static void fill_pieces(struct rxe_dma_info *dma, const struct rxe_sge *sge, u32 count)
{
	dma->num_sge = count;
	dma->length = 0;
	for (u32 i = 0; i < count; i++) {
		dma->sge[i] = sge[i];
		dma->length += sge[i].length;
	}
}

/* @tail is @count SGEs, or @count bytes for an inline request or an atomic write. */
struct rxe_send_wqe *rig_fill_send(struct shca_ring *ring, const struct rxe_send_wr *wr,
				   const void *tail, u32 count)
{
	struct rxe_send_wqe *wqe = next_slot(ring);

	wqe->wr = *wr;
	if (wr->opcode == IB_WR_FLUSH) {
		wqe->dma.length = wr->wr.flush.length;
		wqe->wr.wr.flush.length = 0;
	} else if (wr->send_flags & IB_SEND_INLINE || wr->opcode == IB_WR_ATOMIC_WRITE) {
		wqe->dma.length = count;
		memcpy(wqe->dma.inline_data, tail, count);
	} else {
		fill_pieces(&wqe->dma, tail, count);
	}
	return wqe;
}

struct rxe_recv_wqe *rig_fill_recv(struct shca_ring *ring, u64 wr_id, const struct rxe_sge *sge,
				   u32 count)
{
	struct rxe_recv_wqe *wqe = next_slot(ring);

	wqe->wr_id = wr_id;
	fill_pieces(&wqe->dma, sge, count);
	return wqe;
}

/* Hand over the slot that was filled. Returns whether the doorbell has to be rung. */
bool rig_publish(struct shca_ring *ring)
{
	struct softhca_ring *shared = ring->shared;

	shared->producer_index = (shared->producer_index + 1) & shared->index_mask;
	return !(shared->flags & SOFTHCA_RING_NO_DOORBELL);
}

int rig_post_send(struct rig_qp *qp, const struct rxe_send_wr *wr, const void *tail, u32 count)
{
	rig_fill_send(&qp->qp.sq.ring, wr, tail, count);
	return rig_publish(&qp->qp.sq.ring) ? shca_qp_doorbell(&qp->qp, SHCA_POSTER) : 0;
}

/* To the QP's SRQ, if it has one. */
void rig_post_recv(struct rig_qp *qp, u64 wr_id, const struct rxe_sge *sge, u32 count)
{
	rig_fill_recv(&qp->qp.rq->ring, wr_id, sge, count);
	if (rig_publish(&qp->qp.rq->ring))
		CHECK_EQ(shca_qp_doorbell(&qp->qp, SHCA_POSTER), 0);
}

/* What a poll of an empty CQ does. Each step of the slice takes @tick. */
bool rig_help(struct rig_cq *cq, u32 tick)
{
	struct shca_engine *engine;

	if (!(cq->cq.ring.shared->flags & SOFTHCA_RING_HELP_WANTED))
		return false;
	env.tick = tick;
	local_bh_disable();
	engine = shca_cq_take_needy(&cq->cq);
	if (engine)
		shca_engine_run_on(engine, SHCA_POLLER);
	local_bh_enable();
	env.tick = 0;
	return true;
}

bool rig_poll(struct rig_cq *cq, struct ib_uverbs_wc *wc)
{
	struct softhca_ring *ring = cq->cq.ring.shared;

	if (ring->consumer_index == ring->producer_index)
		return false;
	memcpy(wc, slot_at(ring, ring->consumer_index), sizeof(*wc));
	ring->consumer_index = (ring->consumer_index + 1) & ring->index_mask;
	return true;
}
