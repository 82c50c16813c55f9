// SPDX-License-Identifier: GPL-2.0
/* The doorbells, with requests in the rings, so that the other verbs meet objects that are busy. */
#include "call.h"

#define SEND_SIGNALED	2
#define MULTICAST_QPN	0xffffff
#define ATOMIC_BYTES	8

/* Rings can overlap, so their headers aren't trusted. NULL for a slot outside it. */
static void *slot_at(const struct ring *ring, uint32_t index, size_t size)
{
	uint32_t shift = ring->shared->log2_elem_size;
	uint64_t offset = sizeof(*ring->shared) + ((uint64_t)index << (shift & 31));

	return offset + size <= ring->size ? (void *)ring->shared + offset : NULL;
}

/* To the live object, whose rings stay mapped for as long as the lock is held. */
static void produce(const struct object *copy, enum ring_index index, void *entry, size_t size)
{
	struct object *object = object_at(copy->context, copy->handle, false);
	struct ring *ring = object && object->kind & (QP | SRQ) ? &object->rings[index] : NULL;
	uint32_t at, next;
	void *slot;

	if (!ring || !ring->shared)
		return;
	at = ring->shared->producer_index;
	next = (at + 1) & ring->shared->index_mask;
	slot = slot_at(ring, at, size);
	if (!slot || next == ring->shared->consumer_index)
		return;
	if (one_in(8))
		spoil_bytes(entry, size);
	memcpy(slot, entry, size);
	__atomic_store_n(&ring->shared->producer_index, next, __ATOMIC_RELEASE);
	if (one_in(200))
		spoil_bytes(one_in(2) ? &ring->shared->producer_index :
					&ring->shared->consumer_index, sizeof(uint32_t));
}

static void poll_any_cq(int context)
{
	struct object *cq = pick(context, CQ);
	struct ring *ring = cq ? &cq->rings[MAIN_RING] : NULL;

	for (int left = 64; left && ring && ring->shared; left--) {
		uint32_t at = ring->shared->consumer_index;
		struct ib_uverbs_wc *wc = slot_at(ring, at, sizeof(*wc));

		if (!wc || at == __atomic_load_n(&ring->shared->producer_index, __ATOMIC_ACQUIRE))
			return;
		world.record->completions += !wc->status && wc->byte_len;
		ring->shared->consumer_index = (at + 1) & ring->shared->index_mask;
	}
}

static void describe_data(struct rxe_dma_info *dma, int context, uint32_t length)
{
	struct object mr = need(context, one_in(2) ? MR : PINNED_MR);

	dma->length = length < mr.length ? length : mr.length;
	dma->num_sge = 1;
	dma->sge[0] = (struct rxe_sge) { mr.start, dma->length, mr.number };
}

static void post_receive(const struct object *queue, enum ring_index index)
{
	uint64_t entry[(sizeof(struct rxe_recv_wqe) + sizeof(struct rxe_sge)) / 8] = {};

	describe_data(&((struct rxe_recv_wqe *)entry)->dma, queue->context, DATA_BYTES);
	produce(queue, index, entry, sizeof(entry));
}

static void describe_target(struct rxe_send_wr *wr, const struct object *qp)
{
	struct object mr = need(qp->context, MR);
	struct object *other = one_in(4) ? pick(qp->context, MW | TICKET) : NULL;
	uint32_t key = other ? other->number : mr.number;

	switch (wr->opcode) {
	case IB_UVERBS_WR_ATOMIC_FETCH_AND_ADD:
		wr->wr.atomic.remote_addr = (mr.start + ATOMIC_BYTES - 1) & -ATOMIC_BYTES;
		wr->wr.atomic.rkey = key;
		break;
	case IB_UVERBS_WR_BIND_MW:
		key = need(qp->context, MW).number;
		wr->wr.mw = (typeof(wr->wr.mw)) {
			mr.start, mr.length, mr.number, key, key, REMOTE_RIGHTS,
		};
		break;
	case SOFTHCA_WR_ARM:
		mr = need(qp->context, TICKET);
		describe_arm((struct softhca_arm *)&wr->wr, &mr);
		break;
	default:
		wr->ex.invalidate_rkey = key;
		wr->wr.rdma.remote_addr = mr.start;
		wr->wr.rdma.rkey = key;
	}
}

static void post_request(const struct object *qp)
{
	/* UC has the first four. */
	static const uint32_t opcodes[] = {
		IB_UVERBS_WR_SEND, IB_UVERBS_WR_RDMA_WRITE, IB_UVERBS_WR_RDMA_WRITE_WITH_IMM,
		IB_UVERBS_WR_BIND_MW, IB_UVERBS_WR_RDMA_READ, IB_UVERBS_WR_ATOMIC_FETCH_AND_ADD,
		IB_UVERBS_WR_SEND, IB_UVERBS_WR_SEND_WITH_INV, IB_UVERBS_WR_LOCAL_INV,
		SOFTHCA_WR_ARM,
	};
	uint64_t entry[(sizeof(struct rxe_send_wqe) + sizeof(struct rxe_sge)) / 8] = {};
	struct rxe_send_wqe *wqe = (void *)entry;
	struct rxe_send_wr *wr = &wqe->wr;

	wr->opcode = opcodes[below(qp->kind == UD ? 1 : qp->kind == UC ? 4 : ARRAY_SIZE(opcodes))];
	wr->send_flags = SEND_SIGNALED;
	if (qp->kind == XRC_INITIATOR)
		wr->reserved = need(qp->context, XRC_SRQ).number;
	if (qp->kind == UD) {
		wr->wr.ud.remote_qpn = one_in(8) ? MULTICAST_QPN : qp->number;
		wr->wr.ud.remote_qkey = QKEY;
		wr->wr.ud.ah_num = need(qp->context, AH).number;
	} else {
		describe_target(wr, qp);
	}
	describe_data(&wqe->dma, qp->context,
		      wr->opcode == IB_UVERBS_WR_ATOMIC_FETCH_AND_ADD ? ATOMIC_BYTES :
		      1 << below(qp->kind == UD ? 11 : 17));
	produce(qp, MAIN_RING, entry, sizeof(entry));
}

static void fill_rings(const struct object *qp)
{
	struct object *found = pick(qp->context, SRQ), srq = found ? *found : (struct object) {};

	if (!qp->kind)
		return;
	if (!one_in(8))
		make_ready(qp);
	for (int count = 1 + below(3); count; count--) {
		post_receive(qp, RECEIVE_RING);
		if (srq.kind)
			post_receive(&srq, MAIN_RING);
		post_request(qp);
	}
	poll_any_cq(qp->context);
}

static void ring_doorbell(struct call *call)
{
	struct object qp = add_handle(call, SOFTHCA_ATTR_QP_DOORBELL_HANDLE, QP);

	fill_rings(&qp);
}

/* The drop-in's doorbell has no request. It takes none either. */
static void post_send(struct call *call)
{
	int requests = one_in(8);
	struct ib_uverbs_post_send *cmd = add_input(call, UVERBS_ATTR_CORE_IN, sizeof(*cmd) +
						    requests * sizeof(*cmd->send_wr));
	struct object qp = refer(call, &cmd->qp_handle, QP);

	response(call, struct ib_uverbs_post_send_resp);
	cmd->wr_count = requests;
	cmd->wqe_size = sizeof(*cmd->send_wr);
	if (!world.native)
		fill_rings(&qp);
}

const struct verb post_verbs[] = {
	IOCTL(UVERBS_OBJECT_QP, SOFTHCA_METHOD_QP_DOORBELL, ring_doorbell, 20, NATIVE_ONLY),
	COMMAND(POST_SEND, post_send, 20, DROPIN_ONLY),
	{}
};
