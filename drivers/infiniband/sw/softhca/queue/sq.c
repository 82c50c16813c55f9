// SPDX-License-Identifier: GPL-2.0
/* Copying requests out of a send queue, and checking the copies. */
#include "caps.h"
#include "queue/sq.h"
#include "wire/packet.h"

#define RC		(BIT(SHCA_RC) | BIT(SHCA_XRC))
#define RC_UC		(RC | BIT(SHCA_UC))
#define RC_UC_UD	(RC_UC | BIT(SHCA_UD))

#define SEND_FLAGS (IB_SEND_FENCE | IB_SEND_SIGNALED | IB_SEND_SOLICITED | IB_SEND_INLINE)

static_assert(sizeof(struct softhca_arm) <= sizeof(((struct rxe_send_wr *)NULL)->wr));

static const struct shca_wr_type types[] = {
	{ IB_WR_SEND, SHCA_SEND, 0, IB_WC_SEND, RC_UC_UD, .gathers = true },
	{ IB_WR_RDMA_WRITE, SHCA_WRITE, 0, IB_WC_RDMA_WRITE, RC_UC, .gathers = true },
	{ IB_WR_RDMA_READ, SHCA_READ, 0, IB_WC_RDMA_READ, RC, .answered = true, .scatters = true },
	{ IB_WR_SEND_WITH_IMM, SHCA_SEND, SHCA_IMM, IB_WC_SEND, RC_UC_UD, .gathers = true },
	{ IB_WR_SEND_WITH_INV, SHCA_SEND, SHCA_INV, IB_WC_SEND, RC, .gathers = true },
	{ IB_WR_RDMA_WRITE_WITH_IMM, SHCA_WRITE, SHCA_IMM, IB_WC_RDMA_WRITE, RC_UC,
	  .gathers = true },
	{ IB_WR_ATOMIC_CMP_AND_SWP, SHCA_CMP_SWAP, 0, IB_WC_COMP_SWAP, RC,
	  .answered = true, .scatters = true },
	{ IB_WR_ATOMIC_FETCH_AND_ADD, SHCA_FETCH_ADD, 0, IB_WC_FETCH_ADD, RC,
	  .answered = true, .scatters = true },
	{ IB_WR_ATOMIC_WRITE, SHCA_ATOMIC_WRITE, 0, IB_WC_ATOMIC_WRITE, RC, .answered = true },
	{ IB_WR_FLUSH, SHCA_FLUSH, 0, IB_WC_FLUSH, RC, .answered = true },
	{ IB_WR_LOCAL_INV, SHCA_NO_VERB, 0, IB_WC_LOCAL_INV, RC_UC },
	{ IB_WR_BIND_MW, SHCA_NO_VERB, 0, IB_WC_BIND_MW, RC_UC },
	{ IB_WR_REG_MR, SHCA_NO_VERB, 0, IB_WC_REG_MR, RC_UC },
	{ SOFTHCA_WR_ARM, SHCA_NO_VERB, 0, IB_WC_BIND_MW, RC_UC_UD },
};

/* Stands in for an opcode that is refused, so that a request always has a type. */
static const struct shca_wr_type illegal_type = { .wc_opcode = IB_WC_SEND };

/* NULL if @service has no such opcode. */
const struct shca_wr_type *shca_wr_type(u32 opcode, enum shca_service service)
{
	const struct shca_wr_type *type;

	for (type = types; type < types + ARRAY_SIZE(types); type++)
		if (type->opcode == opcode)
			return type->services & BIT(service) ? type : NULL;
	return NULL;
}

/* The opcode of @wr is illegal. It fails in its turn, or is flushed. */
void shca_swr_refuse(struct shca_swr *wr, u32 opcode)
{
	wr->refused_value = opcode;
	wr->type = &illegal_type;
	wr->status = IB_WC_LOC_QP_OP_ERR;
}

static void decode_operands(struct shca_swr *wr, const struct rxe_send_wr *from, bool datagram)
{
	switch (wr->type->opcode) {
	case IB_WR_SEND:
	case IB_WR_SEND_WITH_IMM:
		if (!datagram)
			break;
		wr->ud.qpn = from->wr.ud.remote_qpn;
		wr->ud.qkey = from->wr.ud.remote_qkey;
		wr->ud.ah = from->wr.ud.ah_num;
		break;
	case IB_WR_RDMA_WRITE:
	case IB_WR_RDMA_WRITE_WITH_IMM:
	case IB_WR_RDMA_READ:
	case IB_WR_ATOMIC_WRITE:
		wr->remote_addr = from->wr.rdma.remote_addr;
		wr->rkey = from->wr.rdma.rkey;
		break;
	case IB_WR_ATOMIC_CMP_AND_SWP:
		wr->remote_addr = from->wr.atomic.remote_addr;
		wr->rkey = from->wr.atomic.rkey;
		wr->atomic.compare = from->wr.atomic.compare_add;
		wr->atomic.value = from->wr.atomic.swap;
		break;
	case IB_WR_ATOMIC_FETCH_AND_ADD:
		wr->remote_addr = from->wr.atomic.remote_addr;
		wr->rkey = from->wr.atomic.rkey;
		wr->atomic.value = from->wr.atomic.compare_add;
		break;
	case IB_WR_FLUSH:
		wr->remote_addr = from->wr.flush.remote_addr;
		wr->rkey = from->wr.flush.rkey;
		wr->flush.type = from->wr.flush.type;
		wr->flush.level = from->wr.flush.level;
		break;
	case IB_WR_BIND_MW:
		wr->bind = (struct shca_bind) {
			.addr = from->wr.mw.addr,
			.length = from->wr.mw.length,
			.window = from->wr.mw.mw_rkey,
			.region = from->wr.mw.mr_lkey,
			.new_key = from->wr.mw.rkey,
			.access = from->wr.mw.access,
		};
		break;
	case SOFTHCA_WR_ARM:
		memcpy(&wr->arm, &from->wr, sizeof(wr->arm));
		break;
	}
}

static enum ib_wc_status decode_data(struct shca_swr *wr, const struct shca_sq *sq,
				     const struct rxe_dma_info *dma)
{
	u32 num_sge = READ_ONCE(dma->num_sge);
	u32 length = READ_ONCE(dma->length);
	const struct shca_wr_type *type = wr->type;

	/* The stock provider's ibv_wr_set_inline_data() gives a length, and no flag. */
	if (type->gathers && !num_sge && length)
		wr->send_flags |= IB_SEND_INLINE;
	if (!type->gathers)
		wr->send_flags &= ~IB_SEND_INLINE;

	if (type->verb == SHCA_FLUSH) {
		wr->flush.length = length;
	} else if (type->verb == SHCA_ATOMIC_WRITE) {
		wr->send_flags |= IB_SEND_INLINE;
		wr->len = sizeof(u64);
		memcpy(wr->sge, dma->atomic_wr, wr->len);
	} else if (wr->send_flags & IB_SEND_INLINE) {
		wr->refused_value = length;
		if (length > sq->max_inline)
			return IB_WC_LOC_LEN_ERR;
		wr->len = length;
		memcpy(wr->sge, dma->inline_data, wr->len);
	} else if (type->gathers || type->scatters) {
		wr->refused_value = num_sge;
		if (num_sge > sq->max_sge)
			return IB_WC_LOC_QP_OP_ERR;
		wr->num_sge = num_sge;
		memcpy(wr->sge, dma->sge, num_sge * sizeof(*wr->sge));
	}
	return IB_WC_SUCCESS;
}

/* Each field of @wqe is read once. Nothing in it can name a kernel address. */
static void decode_user(struct shca_swr *wr, const struct shca_sq *sq,
			const struct rxe_send_wqe *wqe)
{
	u32 opcode = READ_ONCE(wqe->wr.opcode);

	*wr = (struct shca_swr) {
		.type = opcode == IB_WR_REG_MR ? NULL : shca_wr_type(opcode, sq->service),
		.wr_id = wqe->wr.wr_id,
		.imm = wqe->wr.ex.imm_data,
		.srqn = wqe->wr.reserved & SHCA_SRQN_MASK,
		.send_flags = READ_ONCE(wqe->wr.send_flags) & SEND_FLAGS,
	};
	if (!wr->type) {
		shca_swr_refuse(wr, opcode);
		return;
	}
	decode_operands(wr, &wqe->wr, sq->service == SHCA_UD);
	wr->status = decode_data(wr, sq, &wqe->dma);
	/* From here on, the compiler reads the copy. */
	barrier();
}

static void decode_kernel(struct shca_swr *wr, const struct shca_swr *posted)
{
	*wr = *posted;
	memcpy(wr->sge, posted->sge,
	       wr->send_flags & IB_SEND_INLINE ? wr->len : wr->num_sge * sizeof(*wr->sge));
}

/* The length comes from the pieces: the stock provider miscounts uneven lists. */
static enum ib_wc_status measure(struct shca_swr *wr)
{
	u64 len = 0;
	u32 i;

	for (i = 0; i < wr->num_sge; i++)
		len += wr->sge[i].length;
	if (len > SHCA_MAX_MESSAGE)
		return IB_WC_LOC_LEN_ERR;

	if (wr->type->verb == SHCA_CMP_SWAP || wr->type->verb == SHCA_FETCH_ADD) {
		if (len < sizeof(u64))
			return IB_WC_LOC_LEN_ERR;
		len = sizeof(u64);
	}
	wr->len = len;
	return IB_WC_SUCCESS;
}

/*
 * Copy the next request, which must be waiting, to the shca_swr_size() bytes at
 * @wr. A malformed one comes back with its error in wr->status. Its slot stays
 * ours until shca_ring_release().
 */
void shca_sq_take(struct shca_sq *sq, struct shca_swr *wr)
{
	if (sq->user)
		decode_user(wr, sq, shca_ring_take(&sq->ring));
	else
		decode_kernel(wr, shca_ring_take(&sq->ring));

	if (wr->status == IB_WC_SUCCESS && !(wr->send_flags & IB_SEND_INLINE))
		wr->status = measure(wr);
}
