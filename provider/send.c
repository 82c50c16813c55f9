// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * ibv_post_send(). It refuses only what can't be put in a WQE. The kernel
 * judges the rest, and reports it in a completion as hardware would.
 */
#include "wqe.h"

static int gather_inline(struct rxe_send_wqe *wqe, const struct ibv_send_wr *wr, uint32_t max)
{
	int err = 0;

	shca_wqe_start_inline(wqe);
	for (int i = 0; i < wr->num_sge && !err; i++)
		err = shca_wqe_add_inline(wqe, (void *)(uintptr_t)wr->sg_list[i].addr,
					  wr->sg_list[i].length, max);
	return err;
}

/* The operand travels in the WQE, where inline data would. */
static int write_atomic_write(struct rxe_send_wqe *wqe, const struct ibv_send_wr *wr)
{
	shca_wqe_set_rdma(wqe, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
	if (gather_inline(wqe, wr, SHCA_ATOMIC_WRITE_SIZE))
		return EINVAL;
	return wqe->dma.length == SHCA_ATOMIC_WRITE_SIZE ? 0 : EINVAL;
}

static int write_wqe(const struct shca_qp *qp, struct rxe_send_wqe *wqe,
		     const struct ibv_send_wr *wr)
{
	/* The cast makes a negative count too large. */
	if (unlikely((uint32_t)wr->num_sge > qp->sq.max_sge))
		return EINVAL;

	shca_wqe_start(wqe, wr->wr_id, wr->opcode, wr->send_flags);
	/* This is invalidate_rkey too. */
	wqe->wr.ex.imm_data = wr->imm_data;
	if (qp->verbs.qp.qp_type == IBV_QPT_XRC_SEND)
		wqe->wr.reserved = wr->qp_type.xrc.remote_srqn;

	switch (wr->opcode) {
	case IBV_WR_SEND:
	case IBV_WR_SEND_WITH_IMM:
	case IBV_WR_SEND_WITH_INV:
		if (qp->verbs.qp.qp_type == IBV_QPT_UD)
			shca_wqe_set_ud(wqe, wr->wr.ud.ah, wr->wr.ud.remote_qpn,
					wr->wr.ud.remote_qkey);
		break;
	case IBV_WR_RDMA_WRITE:
	case IBV_WR_RDMA_WRITE_WITH_IMM:
	case IBV_WR_RDMA_READ:
		shca_wqe_set_rdma(wqe, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
		break;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		shca_wqe_set_atomic(wqe, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
				    wr->wr.atomic.compare_add, wr->wr.atomic.swap);
		break;
	case IBV_WR_ATOMIC_WRITE:
		return write_atomic_write(wqe, wr);
	case IBV_WR_BIND_MW:
		shca_wqe_set_bind(wqe, wr->bind_mw.mw, wr->bind_mw.rkey, &wr->bind_mw.bind_info);
		return 0;
	case IBV_WR_LOCAL_INV:
		return 0;
	default:
		/* IBV_WR_FLUSH too: struct ibv_send_wr has no place for its arguments. */
		return EINVAL;
	}

	if ((wr->send_flags & IBV_SEND_INLINE) && shca_opcode_can_inline(wr->opcode))
		return gather_inline(wqe, wr, qp->sq.max_inline);

	shca_set_sges(&wqe->dma, wr->sg_list, wr->num_sge);
	return 0;
}

/* Leaves *@next at the first request that it didn't post. */
static int post_list(struct shca_qp *qp, struct ibv_send_wr **next)
{
	struct shca_ring *ring = &qp->sq.ring;
	struct ibv_send_wr *wr;
	uint32_t producer;
	int err = 0;

	shca_ring_lock(ring);
	producer = shca_ring_producer(ring);
	for (wr = *next; wr; wr = wr->next) {
		if (likely(shca_ring_has_room(ring, producer)))
			err = write_wqe(qp, shca_ring_slot(ring, producer), wr);
		else
			err = ENOMEM;
		if (unlikely(err))
			break;
		producer = shca_ring_next(ring, producer);
	}
	if (wr != *next)
		shca_ring_set_producer(ring, producer);
	shca_ring_unlock(ring);

	*next = wr;
	return err;
}

int shca_post_send(struct ibv_qp *ibqp, struct ibv_send_wr *list, struct ibv_send_wr **bad_wr)
{
	struct shca_qp *qp = to_shca_qp(ibqp);
	struct ibv_send_wr *next = list;
	int err = shca_qp_takes_sends(ibqp) ? post_list(qp, &next) : EINVAL;

	if (next != list) {
		int unheard = shca_qp_doorbell(ibqp, &qp->sq.ring);

		/* The device is gone, so not even the first request will run. */
		if (unlikely(unheard)) {
			err = unheard;
			next = list;
		}
	}

	if (unlikely(err))
		*bad_wr = next;
	return err;
}
