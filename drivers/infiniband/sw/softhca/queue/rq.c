// SPDX-License-Identifier: GPL-2.0
/* Taking requests from a receive queue, and the limit and resizing of a shared one. */
#include "queue/rq.h"

static_assert(sizeof(struct shca_sge) == sizeof(struct rxe_sge));

void shca_rq_init(struct shca_rq *rq, struct shca_pd *pd, u32 max_sge, bool user, void *owner)
{
	spin_lock_init(&rq->lock);
	rq->limit = 0;
	rq->max_sge = max_sge;
	rq->user = user;
	rq->owner = owner;
	shca_accessor_init(&rq->accessor, pd);
	shca_ring_waive_doorbell(&rq->ring);
}

static void decode_user(struct shca_rwr *wr, const struct rxe_recv_wqe *wqe, u32 max_sge)
{
	u32 num_sge = READ_ONCE(wqe->dma.num_sge);

	wr->wr_id = READ_ONCE(wqe->wr_id);
	wr->malformed = num_sge > max_sge;
	wr->num_sge = wr->malformed ? 0 : num_sge;
	memcpy(wr->sge, wqe->dma.sge, wr->num_sge * sizeof(*wr->sge));
	/* From here on, the compiler reads the copy. */
	barrier();
}

static void decode_kernel(struct shca_rwr *wr, const struct shca_rwr *posted)
{
	*wr = *posted;
	memcpy(wr->sge, posted->sge, wr->num_sge * sizeof(*wr->sge));
}

/* Copy the oldest request to @wr, which has room for rq->max_sge pieces. */
bool shca_rq_take(struct shca_rq *rq, struct shca_rwr *wr)
{
	bool below_limit;
	u32 waiting, i;

	spin_lock(&rq->lock);
	waiting = shca_ring_waiting(&rq->ring);
	if (!waiting) {
		spin_unlock(&rq->lock);
		return false;
	}
	if (rq->user)
		decode_user(wr, shca_ring_take(&rq->ring), rq->max_sge);
	else
		decode_kernel(wr, shca_ring_take(&rq->ring));
	shca_ring_release(&rq->ring);

	/* The event fires once, and disarms the limit. */
	below_limit = waiting - 1 < rq->limit;
	if (below_limit)
		WRITE_ONCE(rq->limit, 0);
	spin_unlock(&rq->lock);

	if (below_limit)
		shca_env_srq_limit(rq);

	wr->capacity = 0;
	for (i = 0; i < wr->num_sge; i++)
		wr->capacity += wr->sge[i].length;
	return true;
}

u32 shca_rq_waiting(struct shca_rq *rq)
{
	u32 waiting;

	spin_lock_bh(&rq->lock);
	waiting = shca_ring_waiting(&rq->ring);
	spin_unlock_bh(&rq->lock);
	return waiting;
}

void shca_rq_set_limit(struct shca_rq *rq, u32 limit)
{
	spin_lock_bh(&rq->lock);
	WRITE_ONCE(rq->limit, limit);
	spin_unlock_bh(&rq->lock);
}

/*
 * Move the waiting requests to the empty @ring, and swap the two rings. Fails
 * if there are more than @entries. The provider doesn't post meanwhile, so they
 * are copied outside the lock, and those that were taken since are then skipped.
 * The caller excludes other resizes.
 */
int shca_rq_resize(struct shca_rq *rq, struct shca_ring *ring, u32 entries)
{
	u32 first, waiting, gone;

	spin_lock_bh(&rq->lock);
	first = rq->ring.taken;
	waiting = shca_ring_waiting(&rq->ring);
	spin_unlock_bh(&rq->lock);
	if (waiting > entries)
		return -EINVAL;

	shca_ring_append(ring, &rq->ring, first, waiting);
	shca_ring_waive_doorbell(ring);

	spin_lock_bh(&rq->lock);
	gone = (rq->ring.taken - first) & rq->ring.mask;
	shca_ring_skip(ring, min(gone, waiting));
	swap(rq->ring, *ring);
	spin_unlock_bh(&rq->lock);
	return 0;
}
