// SPDX-License-Identifier: GPL-2.0
/* Posting and polling, as a program or as an upper layer of the kernel. */
#include "scene.h"

#define INLINE_MAX 64

u32 some_length(const struct end *end)
{
	u32 mtu = end->rig->attr.mtu;

	if (maybe(10))
		return input_below(scene.region_size - 1024);
	return PICK(8, 8, 0, 1, 100, mtu, mtu + 8, 2 * mtu, 3 * mtu + 1);
}

static struct rxe_sge some_part(const struct rig_mr *mr, u32 length)
{
	return rig_sge(mr, 8 * input_below(100), length);
}

static void stretch(struct rxe_sge *range)
{
	switch (input_below(4)) {
	case 0:
		range->addr += PICK(1, 8, -8, 4096, scene.region_size, 1ULL << 32);
		break;
	case 1:
		range->addr = PICK(0, 16, U64_MAX - 7, U32_MAX - 7);
		break;
	case 2:
		range->length += PICK(1, 8, -1, scene.region_size);
		break;
	default:
		range->length = PICK(SHCA_MAX_MESSAGE, SHCA_MAX_MESSAGE + 1, U32_MAX);
	}
}

/* Memory of @end for a peer to name, which mostly it may. */
struct rxe_sge some_target(const struct end *end)
{
	const struct side *side = end->side;
	const struct rig_mr *shut[] = { side->private, side->foreign, side->read_only };
	u32 length = some_length(end);
	struct rxe_sge range;

	if (side->loan_count && maybe(45)) {
		u32 age = maybe(25) ? input_below(side->loan_count) : 0;
		const struct loan *loan = &side->loans[side->loan_count - 1 - age];

		range = maybe(5) ? loan->local : loan->remote;
		if (maybe(25))
			range.length = min(range.length, length);
	} else if (maybe(8)) {
		range = some_part(shut[input_below(ARRAY_SIZE(shut))], min(length, 200U));
	} else {
		range = some_part(maybe(30) ? side->paged : side->open[maybe(4)], length);
	}
	if (maybe(6))
		stretch(&range);
	if (maybe(2))
		range.lkey ^= PICK(1, 0x100, 0x8000, SHCA_KEY_SCRAMBLED);
	return range;
}

/* None of these lets an honest program give a secret away. */
static u32 bad_lkey(const struct side *side)
{
	const struct loan *loan = &side->loans[input_below(side->loan_count ?: 1)];
	bool is_lkey = loan->kind == BY_REGION || loan->kind == BY_FAST_KEY;

	return PICK(0, side->foreign->key.value, side->read_only->key.value,
		    is_lkey && !scene.wild ? 0 : loan->remote.lkey);
}

/* Cuts @length bytes into pieces, and returns how many. Clears *@sound if a key may refuse. */
static u32 some_pieces(const struct side *side, const struct shca_pd *pd, u32 length,
		       struct rxe_sge *sge, bool *sound)
{
	const struct rig_mr *mr = side->open[pd != &side->node->pd];
	u32 count = PICK(1, 1, 2, SCENE_SGES);

	*sound = length <= scene.region_size - 1024;
	if (pd == &side->node->pd && maybe(20)) {
		mr = side->paged;
		*sound = false;
	}
	for (u32 i = 0; i < count; i++) {
		sge[i] = some_part(mr, i == count - 1 ? length : (u64)length * input_below(4) / 4);
		length -= sge[i].length;
	}
	if (maybe(4)) {
		*sound = false;
		if (maybe(50))
			stretch(&sge[count - 1]);
		else
			sge[count - 1].lkey = bad_lkey(side);
	}
	return count;
}

/* So that the provider's code stays within the ring, whatever has been written over it. */
static bool has_room(struct shca_ring *ring)
{
	if (scene.wild) {
		ring->shared->log2_elem_size = ring->log2_slot;
		ring->shared->index_mask = ring->mask;
		ring->shared->producer_index &= ring->mask;
		ring->shared->consumer_index &= ring->mask;
	}
	return rig_has_room(ring) && scene.request_count < SCENE_REQUESTS;
}

static struct request *new_request(struct end *end, bool receive, bool signalled)
{
	struct request *request = &scene.requests[scene.request_count++];

	*request = (struct request) { end, receive, signalled };
	return request;
}

/* The decoder for user space's entries makes the kernel's. @tail is that of a REG_MR too. */
static void post_from_kernel(struct shca_qp *qp, const struct rxe_send_wr *wr, const void *tail,
			     u32 count)
{
	struct shca_swr *to = shca_ring_reserve(&qp->sq.ring);
	struct shca_sq scratch = qp->sq;

	if (wr->opcode == IB_WR_REG_MR) {
		*to = (struct shca_swr) {
			.type = shca_wr_type(IB_WR_REG_MR, SHCA_RC),
			.wr_id = wr->wr_id,
			.send_flags = wr->send_flags,
			.reg = *(const struct shca_fast_reg *)tail,
		};
	} else {
		scratch.user = true;
		rig_ring(&scratch.ring, 1, shca_sq_entry_size(&scratch));
		rig_fill_send(&scratch.ring, wr, tail, count);
		shca_sq_take(&scratch, to);
	}
	shca_ring_commit(&qp->sq.ring);
	if (shca_ring_needs_doorbell(&qp->sq.ring))
		shca_env_wake(&qp->requester.engine);
}

/* As rig_post_send(). Returns NULL if there was no room, or the QP has refused. */
struct request *requests_submit(struct end *end, struct rxe_send_wr wr, const void *tail, u32 count)
{
	struct shca_qp *qp = end->qp;
	struct request *request;

	if (!end_sends(end) || !has_room(&qp->sq.ring) ||
	    (!qp->sq.user && !shca_qp_takes_sends(qp)))
		return NULL;
	wr.wr_id = scene.request_count;
	request = new_request(end, false, qp->signal_all || wr.send_flags & IB_SEND_SIGNALED);
	TRACE("qp %#x posts request %llu: opcode %u", qp->qpn, wr.wr_id, wr.opcode);
	if (qp->sq.user)
		request->over = rig_post_send(end->rig, &wr, tail, count);
	else
		post_from_kernel(qp, &wr, tail, count);
	return request->over ? NULL : request;
}

static u32 some_opcode(enum shca_service service)
{
	if (maybe(2))
		return PICK(IB_WR_LSO, IB_WR_RDMA_READ, IB_WR_LOCAL_INV, 200);
	if (service == SHCA_UD)
		return PICK(IB_WR_SEND, IB_WR_SEND_WITH_IMM);
	if (service == SHCA_UC)
		return input_below(IB_WR_RDMA_READ);
	return PICK(IB_WR_SEND, IB_WR_SEND, IB_WR_SEND_WITH_IMM, IB_WR_SEND_WITH_INV,
		    IB_WR_RDMA_WRITE, IB_WR_RDMA_WRITE, IB_WR_RDMA_WRITE_WITH_IMM, IB_WR_RDMA_READ,
		    IB_WR_RDMA_READ, IB_WR_RDMA_READ, IB_WR_ATOMIC_CMP_AND_SWP,
		    IB_WR_ATOMIC_FETCH_AND_ADD, IB_WR_FLUSH, IB_WR_ATOMIC_WRITE);
}

/* Returns the length of the request. */
static u32 address(struct end *end, struct rxe_send_wr *wr)
{
	struct rxe_sge target = some_target(end->peer);

	wr->ex.invalidate_rkey = target.lkey;
	if (end->qp->service == SHCA_XRC)
		wr->reserved = maybe(15) ? input_below(4) : 1;
	if (end->qp->service == SHCA_UD) {
		wr->wr.ud.remote_qpn = scene.ends[input_below(scene.end_count)].qp->qpn;
		if (!maybe(10))
			wr->wr.ud.remote_qpn = end->peer->qp->qpn;
		wr->wr.ud.remote_qkey = maybe(10) ? PICK(0, BIT(31)) : RIG_QKEY;
		wr->wr.ud.ah_num = end->side->ah[maybe(3)];
		return maybe(90) ? target.length % (SHCA_MAX_MTU + 1) : target.length;
	}

	wr->wr.rdma.remote_addr = target.addr;
	wr->wr.rdma.rkey = target.lkey;
	if (wr->opcode == IB_WR_FLUSH) {
		wr->wr.flush.length = target.length;
		wr->wr.flush.rkey = target.lkey;
		wr->wr.flush.type = maybe(10) ? input_byte() : SHCA_FLUSH_GLOBAL;
		wr->wr.flush.level = maybe(30) ? input_below(3) : 0;
	} else if (wr->opcode == IB_WR_ATOMIC_CMP_AND_SWP ||
		   wr->opcode == IB_WR_ATOMIC_FETCH_AND_ADD) {
		wr->wr.atomic.compare_add = input_below(2);
		wr->wr.atomic.swap = 1;
		wr->wr.atomic.rkey = target.lkey;
		return maybe(5) ? target.length : sizeof(u64);
	}
	return target.length;
}

void requests_send(struct end *end)
{
	static const u8 bytes[INLINE_MAX] = { 1, 2, 3 };
	struct rxe_send_wr wr = { .opcode = some_opcode(end->qp->service) };
	u32 copies = maybe(20) ? PICK(2, 3, 5, 20, 20, 600) : 1, length, count;
	struct rxe_sge sge[SCENE_SGES];
	const void *tail = sge;
	bool sound;

	wr.send_flags = maybe(30) ? input_below(16) : IB_SEND_SIGNALED;
	length = address(end, &wr);
	count = some_pieces(end->side, &end->side->node->pd, length, sge, &sound);
	if (wr.opcode >= IB_WR_RDMA_READ && wr.opcode != IB_WR_SEND_WITH_INV)
		wr.send_flags &= ~IB_SEND_INLINE;
	if (wr.opcode == IB_WR_ATOMIC_WRITE || wr.send_flags & IB_SEND_INLINE) {
		tail = bytes;
		count = wr.opcode == IB_WR_ATOMIC_WRITE ? sizeof(u64) : length % (INLINE_MAX + 1);
	}
	for (copies = min(copies, 1 + (1 << 20) / (length + 1ULL)); copies; copies--) {
		struct request *request = requests_submit(end, wr, tail, count);

		if (!request)
			break;
		request->sound = sound;
	}
}

static void receive_in_kernel(struct shca_qp *qp, u64 wr_id, const struct rxe_sge *sge, u32 count)
{
	struct shca_rwr *to = shca_ring_reserve(&qp->rq->ring);

	*to = (struct shca_rwr) { .wr_id = wr_id, .num_sge = count };
	memcpy(to->sge, sge, count * sizeof(*sge));
	shca_ring_commit(&qp->rq->ring);
	if (shca_ring_needs_doorbell(&qp->rq->ring))
		shca_env_wake(&qp->responder.engine);
}

static struct shca_rq *receive_queue(struct end *end)
{
	struct rig_srq *srq = end->side->xrc_srq[maybe(25)];

	if (end->qp->service == SHCA_XRC)
		return srq ? &srq->rq : NULL;
	return end->destroyed ? NULL : end->qp->rq;
}

void requests_receive(struct end *end)
{
	struct shca_rq *rq = receive_queue(end);
	u32 length = maybe(20) ? some_length(end) : scene.region_size - 1024, count;
	bool own = end_has_own_receives(end), sound;
	struct rxe_sge sge[SCENE_SGES];

	if (!rq)
		return;
	count = some_pieces(end->side, rq->accessor.pd, length, sge, &sound);
	if (!own && maybe(20))
		shca_rq_set_limit(rq, min(shca_rq_waiting(rq) + 1, shca_ring_capacity(&rq->ring)));

	for (u32 copies = PICK(1, 2, 4, 8, 100); copies && has_room(&rq->ring); copies--) {
		u64 wr_id = scene.request_count;

		TRACE("qp %#x posts receive %llu", end->qp->qpn, wr_id);
		new_request(own ? end : NULL, true, true)->sound = sound;
		if (!rq->user) {
			receive_in_kernel(end->qp, wr_id, sge, count);
			continue;
		}
		rig_fill_recv(&rq->ring, wr_id, sge, count);
		if (rig_publish(&rq->ring) && own)
			shca_qp_doorbell(end->qp, SHCA_POSTER);
	}
}

static bool poll_in_kernel(struct shca_cq *cq, struct ib_uverbs_wc *wc)
{
	struct shca_cqe cqe = {};
	unsigned long flags;
	bool polled;

	spin_lock_irqsave(&cq->lock, flags);
	polled = shca_cq_pop(cq, &cqe);
	spin_unlock_irqrestore(&cq->lock, flags);
	*wc = (struct ib_uverbs_wc) {
		.wr_id = cqe.wr_id,
		.status = cqe.status,
		.opcode = cqe.opcode,
		.ex.invalidate_rkey = cqe.inv_rkey,
		.qp_num = cqe.qpn,
		.wc_flags = cqe.wc_flags & IB_WC_WITH_INVALIDATE ? IBV_WC_WITH_INV : 0,
	};
	return polled;
}

static void drain(struct side *side, struct rig_cq *cq)
{
	struct softhca_ring *shared = cq->cq.ring.shared;
	struct ib_uverbs_wc wc;

	if (scene.wild)
		shared->consumer_index = shared->producer_index;
	while (shared->consumer_index != shared->producer_index &&
	       (cq->cq.user ? rig_poll(cq, &wc) : poll_in_kernel(&cq->cq, &wc)))
		oracle_polled(side, &wc);
}

void requests_poll_all(void)
{
	for (struct end *end = scene.ends; end < scene.ends + scene.end_count; end++) {
		if (!end->qp || end->destroyed)
			continue;
		drain(end->side, end->rig->send_cq);
		drain(end->side, end->rig->recv_cq);
	}
	for (u32 i = 0; i < 2; i++)
		drain(&scene.sides[i], scene.sides[i].xrc_cq);
}

/* All else that a program does with a CQ. */
void requests_poll(struct end *end)
{
	struct rig_cq *cq = maybe(50) ? end->rig->recv_cq : end->rig->send_cq;

	if (end->destroyed)
		return;
	if (maybe(15))
		shca_cq_arm(&cq->cq, PICK(SHCA_CQ_ARMED, SHCA_CQ_ARMED_SOLICITED));
	if (maybe(10)) {
		u16 batch = input_below(4);

		shca_cq_moderate(&cq->cq, batch, PICK(0, 10, 1000));
	}
	for (u32 spins = input_below(6); spins; spins--)
		rig_help(cq, 3000);
	requests_poll_all();
}

/* A CQ or an SRQ of user space. */
void requests_resize(struct end *end)
{
	struct shca_rq *srq = maybe(50) && !end_has_own_receives(end) ? receive_queue(end) : NULL;
	struct rig_cq *cq = maybe(50) ? end->rig->recv_cq : end->rig->send_cq;
	u32 entries = PICK(7, 1, 31, 255, 255, 2047);
	struct shca_ring ring;

	if (!srq && (end->destroyed || !cq->cq.user))
		return;
	TRACE("%s of qp %#x is resized to %u", srq ? "an SRQ" : "a CQ", end->qp->qpn, entries);
	rig_ring(&ring, entries, BIT((srq ? &srq->ring : &cq->cq.ring)->log2_slot));
	if (srq)
		shca_rq_resize(srq, &ring, entries);
	else
		shca_cq_resize(&cq->cq, &ring, entries);
	SCENE_FREE(ring.shared, ring_bytes(&ring));
}
