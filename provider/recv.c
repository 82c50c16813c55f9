// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Posting receives, to a QP or to a shared receive queue. */
#include "wqe.h"

/* Leaves *@next at the first request that it didn't post. */
static int post_list(struct shca_rq *rq, struct ibv_recv_wr **next)
{
	struct shca_ring *ring = &rq->ring;
	struct ibv_recv_wr *wr;
	uint32_t producer;
	int err = 0;

	shca_ring_lock(ring);
	producer = shca_ring_producer(ring);
	for (wr = *next; wr; wr = wr->next) {
		struct rxe_recv_wqe *wqe = shca_ring_slot(ring, producer);

		if (unlikely(!shca_ring_has_room(ring, producer))) {
			err = ENOMEM;
			break;
		}
		/* The cast makes a negative count too large. */
		if (unlikely((uint32_t)wr->num_sge > rq->max_sge)) {
			err = EINVAL;
			break;
		}
		wqe->wr_id = wr->wr_id;
		shca_set_sges(&wqe->dma, wr->sg_list, wr->num_sge);
		producer = shca_ring_next(ring, producer);
	}
	if (wr != *next)
		shca_ring_set_producer(ring, producer);
	shca_ring_unlock(ring);

	*next = wr;
	return err;
}

int shca_post_recv(struct ibv_qp *ibqp, struct ibv_recv_wr *list, struct ibv_recv_wr **bad_wr)
{
	struct shca_rq *rq = &to_shca_qp(ibqp)->rq;
	struct ibv_recv_wr *next = list;
	int err = EINVAL;

	if (likely(ibqp->state != IBV_QPS_RESET && shca_has_rq(ibqp->qp_type, ibqp->srq)))
		err = post_list(rq, &next);

	if (next != list) {
		/* The kernel asks for this in the error state, to flush the receives. */
		int unheard = shca_qp_doorbell(ibqp, &rq->ring);

		if (unlikely(unheard)) {
			err = unheard;
			next = list;
		}
	}

	if (unlikely(err))
		*bad_wr = next;
	return err;
}

int shca_post_srq_recv(struct ibv_srq *ibsrq, struct ibv_recv_wr *list,
		       struct ibv_recv_wr **bad_wr)
{
	int err = post_list(&to_shca_srq(ibsrq)->rq, &list);

	if (unlikely(err))
		*bad_wr = list;
	return err;
}
