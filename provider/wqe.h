/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Writing work queue entries, for both styles of posting.
 *
 * A slot is never cleared. Only the fields that the kernel reads for the
 * opcode are written, and the rest keep what an earlier entry left there.
 */
#ifndef SHCA_WQE_H
#define SHCA_WQE_H

#include "softhca.h"

/* No AH, SRQ, region or window has this number or key, so the kernel fails the request. */
#define SHCA_NO_OBJECT		0

#define SHCA_ATOMIC_WRITE_SIZE	8

static_assert(sizeof(struct ibv_sge) == sizeof(struct rxe_sge) &&
	      offsetof(struct ibv_sge, lkey) == offsetof(struct rxe_sge, lkey),
	      "SGEs are copied as they are");

/* A QP in RTR can fail unseen, and a send must then be flushed, not refused. */
static inline bool shca_qp_takes_sends(struct ibv_qp *qp)
{
	if (unlikely(qp->qp_type == IBV_QPT_XRC_RECV))
		return false;
	return likely(qp->state >= IBV_QPS_RTS) || shca_qp_has_failed(qp);
}

static inline bool shca_opcode_can_inline(uint32_t opcode)
{
	return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM ||
	       opcode == IBV_WR_SEND_WITH_INV || opcode == IBV_WR_RDMA_WRITE ||
	       opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static inline void shca_set_sges(struct rxe_dma_info *dma, const struct ibv_sge *sges,
				 uint32_t count)
{
	dma->num_sge = count;
	for (uint32_t i = 0; i < count; i++)
		memcpy(&dma->sge[i], &sges[i], sizeof(*sges));
}

/* Starts an entry that has no payload yet. */
static inline void shca_wqe_start(struct rxe_send_wqe *wqe, uint64_t wr_id,
				  enum ibv_wr_opcode opcode, unsigned int flags)
{
	wqe->wr.wr_id = wr_id;
	wqe->wr.reserved = SHCA_NO_OBJECT;	/* an XRC SRQ */
	wqe->wr.opcode = opcode;
	wqe->wr.send_flags = flags & ~IBV_SEND_INLINE;
	wqe->dma.num_sge = 0;
	/* The kernel takes a length without SGEs for inline data, as the stock provider needs. */
	wqe->dma.length = 0;
}

static inline void shca_wqe_start_inline(struct rxe_send_wqe *wqe)
{
	wqe->wr.send_flags |= IBV_SEND_INLINE;
	wqe->dma.num_sge = 0;
	wqe->dma.length = 0;
}

/* Appends to the inline data, unless that would then be more than @max bytes. */
static inline int shca_wqe_add_inline(struct rxe_send_wqe *wqe, const void *data, size_t length,
				      uint32_t max)
{
	uint32_t used = wqe->dma.length;

	if (length > max - used)
		return EINVAL;

	if (length)
		memcpy(wqe->dma.inline_data + used, data, length);
	wqe->dma.length = used + length;
	return 0;
}

static inline void shca_wqe_set_rdma(struct rxe_send_wqe *wqe, uint32_t rkey, uint64_t addr)
{
	wqe->wr.wr.rdma.remote_addr = addr;
	wqe->wr.wr.rdma.rkey = rkey;
}

static inline void shca_wqe_set_atomic(struct rxe_send_wqe *wqe, uint32_t rkey, uint64_t addr,
				       uint64_t compare_add, uint64_t swap)
{
	wqe->wr.wr.atomic.remote_addr = addr;
	wqe->wr.wr.atomic.compare_add = compare_add;
	wqe->wr.wr.atomic.swap = swap;
	wqe->wr.wr.atomic.rkey = rkey;
}

static inline void shca_wqe_set_ud(struct rxe_send_wqe *wqe, struct ibv_ah *ah, uint32_t qpn,
				   uint32_t qkey)
{
	wqe->wr.wr.ud.remote_qpn = qpn;
	wqe->wr.wr.ud.remote_qkey = qkey;
	wqe->wr.wr.ud.ah_num = ah ? to_shca_ah(ah)->number : SHCA_NO_OBJECT;
}

/* A bind of no bytes unbinds a type 1 window, and needs no region. */
static inline void shca_wqe_set_bind(struct rxe_send_wqe *wqe, const struct ibv_mw *mw,
				     uint32_t rkey, const struct ibv_mw_bind_info *info)
{
	wqe->wr.wr.mw.addr = info->addr;
	wqe->wr.wr.mw.length = info->length;
	wqe->wr.wr.mw.mr_lkey = info->mr ? info->mr->lkey : SHCA_NO_OBJECT;
	wqe->wr.wr.mw.mw_rkey = mw ? mw->rkey : SHCA_NO_OBJECT;
	wqe->wr.wr.mw.rkey = rkey;
	wqe->wr.wr.mw.access = info->mw_access_flags;
}

#endif /* SHCA_WQE_H */
