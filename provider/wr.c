// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The ibv_wr_*() calls. A batch is built in the ring's free slots, and the
 * kernel learns of it only when ibv_wr_complete() moves the producer's index.
 */
#include "wqe.h"

static struct shca_qp *from_ex(struct ibv_qp_ex *ibqp)
{
	return to_shca_qp(&ibqp->qp_base);
}

/* The first error is the one that ibv_wr_complete() returns. */
static void fail(struct shca_batch *batch, int err)
{
	if (!batch->error)
		batch->error = err;
	batch->wqe = NULL;
}

static void wr_start(struct ibv_qp_ex *ibqp)
{
	int err = shca_qp_takes_sends(&ibqp->qp_base) ? 0 : EINVAL;
	struct shca_qp *qp = from_ex(ibqp);

	shca_ring_lock(&qp->sq.ring);
	qp->batch = (struct shca_batch){
		.producer = shca_ring_producer(&qp->sq.ring),
		.error = err,
	};
}

static int wr_complete(struct ibv_qp_ex *ibqp)
{
	struct shca_qp *qp = from_ex(ibqp);
	struct shca_batch batch = qp->batch;

	if (likely(batch.wqe))
		shca_ring_set_producer(&qp->sq.ring, batch.producer);
	shca_ring_unlock(&qp->sq.ring);

	return batch.wqe ? shca_qp_doorbell(&ibqp->qp_base, &qp->sq.ring) : batch.error;
}

static void wr_abort(struct ibv_qp_ex *ibqp)
{
	shca_ring_unlock(&from_ex(ibqp)->sq.ring);
}

/* Adds an entry to the batch. Returns NULL if the batch has failed. */
static struct rxe_send_wqe *build(struct ibv_qp_ex *ibqp, enum ibv_wr_opcode opcode)
{
	struct shca_ring *ring = &from_ex(ibqp)->sq.ring;
	struct shca_batch *batch = &from_ex(ibqp)->batch;

	if (unlikely(batch->error || !shca_ring_has_room(ring, batch->producer))) {
		fail(batch, ENOMEM);
		return NULL;
	}

	batch->wqe = shca_ring_slot(ring, batch->producer);
	batch->producer = shca_ring_next(ring, batch->producer);
	shca_wqe_start(batch->wqe, ibqp->wr_id, opcode, ibqp->wr_flags);
	return batch->wqe;
}

static struct rxe_send_wqe *build_send(struct ibv_qp_ex *ibqp, enum ibv_wr_opcode opcode)
{
	struct rxe_send_wqe *wqe = build(ibqp, opcode);

	/* If ibv_wr_set_ud_addr() is forgotten, the slot's last address must not be used. */
	if (wqe)
		wqe->wr.wr.ud.ah_num = SHCA_NO_OBJECT;
	return wqe;
}

static struct rxe_send_wqe *build_rdma(struct ibv_qp_ex *ibqp, enum ibv_wr_opcode opcode,
				       uint32_t rkey, uint64_t addr)
{
	struct rxe_send_wqe *wqe = build(ibqp, opcode);

	if (wqe)
		shca_wqe_set_rdma(wqe, rkey, addr);
	return wqe;
}

static void wr_send(struct ibv_qp_ex *ibqp)
{
	build_send(ibqp, IBV_WR_SEND);
}

static void wr_send_imm(struct ibv_qp_ex *ibqp, __be32 imm_data)
{
	struct rxe_send_wqe *wqe = build_send(ibqp, IBV_WR_SEND_WITH_IMM);

	if (wqe)
		wqe->wr.ex.imm_data = imm_data;
}

static void wr_send_inv(struct ibv_qp_ex *ibqp, uint32_t rkey)
{
	struct rxe_send_wqe *wqe = build_send(ibqp, IBV_WR_SEND_WITH_INV);

	if (wqe)
		wqe->wr.ex.invalidate_rkey = rkey;
}

static void wr_rdma_write(struct ibv_qp_ex *ibqp, uint32_t rkey, uint64_t addr)
{
	build_rdma(ibqp, IBV_WR_RDMA_WRITE, rkey, addr);
}

static void wr_rdma_write_imm(struct ibv_qp_ex *ibqp, uint32_t rkey, uint64_t addr,
			      __be32 imm_data)
{
	struct rxe_send_wqe *wqe = build_rdma(ibqp, IBV_WR_RDMA_WRITE_WITH_IMM, rkey, addr);

	if (wqe)
		wqe->wr.ex.imm_data = imm_data;
}

static void wr_rdma_read(struct ibv_qp_ex *ibqp, uint32_t rkey, uint64_t addr)
{
	build_rdma(ibqp, IBV_WR_RDMA_READ, rkey, addr);
}

static void wr_atomic_write(struct ibv_qp_ex *ibqp, uint32_t rkey, uint64_t addr,
			    const void *value)
{
	struct rxe_send_wqe *wqe = build_rdma(ibqp, IBV_WR_ATOMIC_WRITE, rkey, addr);

	if (wqe)
		memcpy(wqe->dma.atomic_wr, value, SHCA_ATOMIC_WRITE_SIZE);
}

static void wr_atomic_cmp_swp(struct ibv_qp_ex *ibqp, uint32_t rkey, uint64_t addr,
			      uint64_t compare, uint64_t swap)
{
	struct rxe_send_wqe *wqe = build(ibqp, IBV_WR_ATOMIC_CMP_AND_SWP);

	if (wqe)
		shca_wqe_set_atomic(wqe, rkey, addr, compare, swap);
}

static void wr_atomic_fetch_add(struct ibv_qp_ex *ibqp, uint32_t rkey, uint64_t addr,
				uint64_t add)
{
	struct rxe_send_wqe *wqe = build(ibqp, IBV_WR_ATOMIC_FETCH_AND_ADD);

	if (wqe)
		shca_wqe_set_atomic(wqe, rkey, addr, add, 0);
}

static void wr_flush(struct ibv_qp_ex *ibqp, uint32_t rkey, uint64_t addr, size_t length,
		     uint8_t type, uint8_t level)
{
	struct rxe_send_wqe *wqe;

	/* The wire has 32 bits for the length. A flush of the whole region ignores it. */
	if (level == IBV_FLUSH_MR && length != (uint32_t)length)
		length = 0;
	if (length != (uint32_t)length)
		fail(&from_ex(ibqp)->batch, EINVAL);

	wqe = build(ibqp, IBV_WR_FLUSH);
	if (!wqe)
		return;

	wqe->wr.wr.flush.remote_addr = addr;
	wqe->wr.wr.flush.rkey = rkey;
	wqe->wr.wr.flush.type = type;
	wqe->wr.wr.flush.level = level;
	/* Not in wr.flush.length: the kernel looks where the stock provider puts it. */
	wqe->dma.length = length;
}

static void wr_bind_mw(struct ibv_qp_ex *ibqp, struct ibv_mw *mw, uint32_t rkey,
		       const struct ibv_mw_bind_info *info)
{
	struct rxe_send_wqe *wqe = build(ibqp, IBV_WR_BIND_MW);

	if (wqe)
		shca_wqe_set_bind(wqe, mw, rkey, info);
}

static void wr_local_inv(struct ibv_qp_ex *ibqp, uint32_t rkey)
{
	struct rxe_send_wqe *wqe = build(ibqp, IBV_WR_LOCAL_INV);

	if (wqe)
		wqe->wr.ex.invalidate_rkey = rkey;
}

/* Adds @arm to the batch, or fails the batch with @err. Returns the batch's error. */
int shca_wr_arm(struct ibv_qp_ex *ibqp, const struct softhca_arm *arm, int err)
{
	struct shca_batch *batch = &from_ex(ibqp)->batch;
	struct rxe_send_wqe *wqe;

	static_assert(sizeof(*arm) <= sizeof(wqe->wr.wr));

	if (unlikely(err))
		fail(batch, err);
	wqe = build(ibqp, (enum ibv_wr_opcode)SOFTHCA_WR_ARM);
	if (wqe)
		memcpy(&wqe->wr.wr, arm, sizeof(*arm));
	return batch->error;
}

static void wr_set_ud_addr(struct ibv_qp_ex *ibqp, struct ibv_ah *ah, uint32_t qpn,
			   uint32_t qkey)
{
	struct shca_batch *batch = &from_ex(ibqp)->batch;

	/* An arm keeps its range where the address would go. */
	if (likely(batch->wqe && ibqp->qp_base.qp_type == IBV_QPT_UD &&
		   batch->wqe->wr.opcode != SOFTHCA_WR_ARM))
		shca_wqe_set_ud(batch->wqe, ah, qpn, qkey);
	else
		fail(batch, EINVAL);
}

static void wr_set_xrc_srqn(struct ibv_qp_ex *ibqp, uint32_t srqn)
{
	struct shca_batch *batch = &from_ex(ibqp)->batch;

	if (likely(batch->wqe && ibqp->qp_base.qp_type == IBV_QPT_XRC_SEND))
		batch->wqe->wr.reserved = srqn;
	else
		fail(batch, EINVAL);
}

static void wr_set_sge_list(struct ibv_qp_ex *ibqp, size_t count, const struct ibv_sge *sges)
{
	struct shca_qp *qp = from_ex(ibqp);
	struct rxe_send_wqe *wqe = qp->batch.wqe;

	if (unlikely(!wqe || count > qp->sq.max_sge)) {
		fail(&qp->batch, EINVAL);
		return;
	}

	/* These two have no local buffer, and keep their operands in wqe->dma. */
	if (unlikely(wqe->wr.opcode == IBV_WR_ATOMIC_WRITE || wqe->wr.opcode == IBV_WR_FLUSH))
		return;

	/* This replaces whatever an earlier setter gave. */
	wqe->wr.send_flags &= ~IBV_SEND_INLINE;
	wqe->dma.length = 0;
	shca_set_sges(&wqe->dma, sges, count);
}

static void wr_set_sge(struct ibv_qp_ex *ibqp, uint32_t lkey, uint64_t addr, uint32_t length)
{
	struct ibv_sge sge = { .addr = addr, .length = length, .lkey = lkey };

	wr_set_sge_list(ibqp, 1, &sge);
}

static void wr_set_inline_data_list(struct ibv_qp_ex *ibqp, size_t count,
				    const struct ibv_data_buf *bufs)
{
	struct shca_qp *qp = from_ex(ibqp);
	struct rxe_send_wqe *wqe = qp->batch.wqe;
	int err = 0;

	if (likely(wqe && shca_opcode_can_inline(wqe->wr.opcode)))
		shca_wqe_start_inline(wqe);
	else
		err = EINVAL;

	for (size_t i = 0; i < count && !err; i++)
		err = shca_wqe_add_inline(wqe, bufs[i].addr, bufs[i].length, qp->sq.max_inline);

	if (unlikely(err))
		fail(&qp->batch, err);
}

static void wr_set_inline_data(struct ibv_qp_ex *ibqp, void *addr, size_t length)
{
	struct ibv_data_buf buf = { .addr = addr, .length = length };

	wr_set_inline_data_list(ibqp, 1, &buf);
}

/* Every QP gets every builder, so a wrong one ends in a completion and not in a crash. */
void shca_set_wr_ops(struct ibv_qp_ex *qp)
{
	qp->wr_start = wr_start;
	qp->wr_complete = wr_complete;
	qp->wr_abort = wr_abort;

	qp->wr_send = wr_send;
	qp->wr_send_imm = wr_send_imm;
	qp->wr_send_inv = wr_send_inv;
	qp->wr_rdma_write = wr_rdma_write;
	qp->wr_rdma_write_imm = wr_rdma_write_imm;
	qp->wr_rdma_read = wr_rdma_read;
	qp->wr_atomic_write = wr_atomic_write;
	qp->wr_atomic_cmp_swp = wr_atomic_cmp_swp;
	qp->wr_atomic_fetch_add = wr_atomic_fetch_add;
	qp->wr_flush = wr_flush;
	qp->wr_bind_mw = wr_bind_mw;
	qp->wr_local_inv = wr_local_inv;

	qp->wr_set_ud_addr = wr_set_ud_addr;
	qp->wr_set_xrc_srqn = wr_set_xrc_srqn;
	qp->wr_set_sge = wr_set_sge;
	qp->wr_set_sge_list = wr_set_sge_list;
	qp->wr_set_inline_data = wr_set_inline_data;
	qp->wr_set_inline_data_list = wr_set_inline_data_list;
}
