// SPDX-License-Identifier: GPL-2.0
/*
 * Posting. User space fills its rings itself and rings a doorbell, which runs
 * the engine. A post from the kernel only enqueues and wakes a worker: upper
 * layers post under their own locks, and must not be called back from there.
 */
#include "verbs/verbs.h"

static_assert(sizeof(struct shca_sge) == sizeof(struct ib_sge));

/* RDS has only masked atomics. With these masks they are the standard ones. */
static enum ib_wr_opcode unmasked(const struct ib_send_wr *wr)
{
	if (wr->opcode == IB_WR_MASKED_ATOMIC_CMP_AND_SWP &&
	    (atomic_wr(wr)->compare_add_mask & atomic_wr(wr)->swap_mask) == U64_MAX)
		return IB_WR_ATOMIC_CMP_AND_SWP;
	if (wr->opcode == IB_WR_MASKED_ATOMIC_FETCH_AND_ADD && !atomic_wr(wr)->compare_add_mask)
		return IB_WR_ATOMIC_FETCH_AND_ADD;
	return wr->opcode;
}

static void encode_operands(struct shca_swr *to, const struct ib_send_wr *wr, bool datagram)
{
	struct shca_vmr *vmr;

	switch (to->type->opcode) {
	case IB_WR_SEND:
	case IB_WR_SEND_WITH_IMM:
		if (!datagram)
			break;
		to->ud.qpn = ud_wr(wr)->remote_qpn;
		to->ud.qkey = ud_wr(wr)->remote_qkey;
		to->ud.ah = to_vah(ud_wr(wr)->ah)->number;
		break;
	case IB_WR_RDMA_WRITE:
	case IB_WR_RDMA_WRITE_WITH_IMM:
	case IB_WR_RDMA_READ:
		to->remote_addr = rdma_wr(wr)->remote_addr;
		to->rkey = rdma_wr(wr)->rkey;
		break;
	case IB_WR_ATOMIC_CMP_AND_SWP:
	case IB_WR_ATOMIC_FETCH_AND_ADD:
		to->remote_addr = atomic_wr(wr)->remote_addr;
		to->rkey = atomic_wr(wr)->rkey;
		to->atomic.compare = atomic_wr(wr)->compare_add;
		to->atomic.value = to->type->opcode == IB_WR_ATOMIC_CMP_AND_SWP ?
				   atomic_wr(wr)->swap : atomic_wr(wr)->compare_add;
		break;
	case IB_WR_REG_MR:
		vmr = to_vmr(reg_wr(wr)->mr);
		to->reg = (struct shca_fast_reg) {
			.iova = vmr->ibmr.iova,
			.length = vmr->ibmr.length,
			.offset = vmr->first_offset,
			.key = reg_wr(wr)->key,
			.access = reg_wr(wr)->access,
		};
		break;
	case IB_WR_SEND_WITH_INV:
	case IB_WR_LOCAL_INV:
		break;
	default:
		/* The kernel has no request structure for the rest. */
		shca_swr_refuse(to, wr->opcode);
	}
}

static int encode_data(struct shca_swr *to, const struct ib_send_wr *wr, const struct shca_sq *sq)
{
	int i;

	if (!to->type->gathers && !to->type->scatters)
		return 0;
	if ((u32)wr->num_sge > sq->max_sge)
		return -EINVAL;
	if (!to->type->gathers || !(wr->send_flags & IB_SEND_INLINE)) {
		to->num_sge = wr->num_sge;
		memcpy(to->sge, wr->sg_list, wr->num_sge * sizeof(*to->sge));
		return 0;
	}

	to->send_flags |= IB_SEND_INLINE;
	for (i = 0; i < wr->num_sge; i++) {
		const struct ib_sge *sge = &wr->sg_list[i];

		if (sge->length > sq->max_inline - to->len)
			return -EINVAL;
		memcpy((u8 *)to->sge + to->len, ib_virt_dma_to_ptr(sge->addr), sge->length);
		to->len += sge->length;
	}
	return 0;
}

/* An illegal opcode is posted too: ib_drain_sq() flushes a WRITE through any kind of QP. */
static int enqueue_send(struct shca_sq *sq, const struct ib_send_wr *wr)
{
	struct shca_swr *to = shca_ring_reserve(&sq->ring);
	int err;

	if (!to)
		return -ENOMEM;
	*to = (struct shca_swr) {
		.type = shca_wr_type(unmasked(wr), sq->service),
		.wr_id = wr->wr_id,
		.imm = wr->ex.imm_data,
		.send_flags = wr->send_flags &
			      (IB_SEND_FENCE | IB_SEND_SIGNALED | IB_SEND_SOLICITED),
	};
	if (to->type)
		encode_operands(to, wr, sq->service == SHCA_UD);
	else
		shca_swr_refuse(to, wr->opcode);

	err = encode_data(to, wr, sq);
	if (!err)
		shca_ring_commit(&sq->ring);
	return err;
}

/* RDS has a BUG_ON() for a *@bad that changes without an error. */
static int blame_send(int err, const struct ib_send_wr *wr, const struct ib_send_wr **bad)
{
	if (err)
		*bad = wr;
	return err;
}

int shca_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr, const struct ib_send_wr **bad)
{
	struct shca_vqp *vqp = to_vqp(ibqp);
	struct shca_qp *qp = vqp->qp;
	unsigned long flags;
	int err = 0;

	/* The stock provider's doorbell is this command with no request. */
	if (qp->sq.user)
		return blame_send(wr ? -EOPNOTSUPP : shca_ring_doorbell(vqp), wr, bad);
	if (!shca_qp_takes_sends(qp))
		return blame_send(-EINVAL, wr, bad);

	spin_lock_irqsave(&vqp->post_lock, flags);
	for (; wr && !err; wr = wr->next)
		err = blame_send(enqueue_send(&qp->sq, wr), wr, bad);
	if (shca_ring_needs_doorbell(&qp->sq.ring))
		shca_env_wake(&qp->requester.engine);
	spin_unlock_irqrestore(&vqp->post_lock, flags);
	return err;
}

static int enqueue_receives(struct shca_rq *rq, const struct ib_recv_wr *wr,
			    const struct ib_recv_wr **bad)
{
	for (; wr; wr = wr->next) {
		struct shca_rwr *to = shca_ring_reserve(&rq->ring);

		if (!to || (u32)wr->num_sge > rq->max_sge) {
			*bad = wr;
			return to ? -EINVAL : -ENOMEM;
		}
		*to = (struct shca_rwr) { .wr_id = wr->wr_id, .num_sge = wr->num_sge };
		memcpy(to->sge, wr->sg_list, wr->num_sge * sizeof(*to->sge));
		shca_ring_commit(&rq->ring);
	}
	return 0;
}

/* This and the next are for the kernel's queues: user space can't reach them. */
int shca_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad)
{
	struct shca_vqp *vqp = to_vqp(ibqp);
	struct shca_qp *qp = vqp->qp;
	unsigned long flags;
	int err;

	if (shca_qp_has_srq(qp) || shca_qp_state(qp) == IB_QPS_RESET) {
		*bad = wr;
		return -EINVAL;
	}

	spin_lock_irqsave(&vqp->post_lock, flags);
	err = enqueue_receives(qp->rq, wr, bad);
	if (shca_ring_needs_doorbell(&qp->rq->ring))
		shca_env_wake(&qp->responder.engine);
	spin_unlock_irqrestore(&vqp->post_lock, flags);
	return err;
}

int shca_post_srq_recv(struct ib_srq *ibsrq, const struct ib_recv_wr *wr,
		       const struct ib_recv_wr **bad)
{
	struct shca_vsrq *vsrq = to_vsrq(ibsrq);
	unsigned long flags;
	int err;

	spin_lock_irqsave(&vsrq->post_lock, flags);
	err = enqueue_receives(&vsrq->rq, wr, bad);
	spin_unlock_irqrestore(&vsrq->post_lock, flags);
	return err;
}
