// SPDX-License-Identifier: GPL-2.0
/*
 * What the verbs promise. The model runs each request in one step, in the order
 * of posting, on plain arrays. It knows nothing of packets, PSNs or links.
 */
#include <stdlib.h>

#include "sim.h"

static const struct {
	u8 send_status;
	u8 receive_status;
	u8 event;	/* at the peer */
} verdicts[FLAWS] = {
	[BAD_LKEY]	  = { IB_WC_LOC_PROT_ERR },
	[BAD_OPCODE]	  = { IB_WC_LOC_QP_OP_ERR },
	[BAD_BIND]	  = { IB_WC_MW_BIND_ERR },
	[BAD_RKEY]	  = { IB_WC_REM_ACCESS_ERR, .event = IB_EVENT_QP_ACCESS_ERR },
	[OUT_OF_RANGE]	  = { IB_WC_REM_ACCESS_ERR, .event = IB_EVENT_QP_ACCESS_ERR },
	[MISALIGNED]	  = { IB_WC_REM_INV_REQ_ERR, .event = IB_EVENT_QP_REQ_ERR },
	[TOO_LONG]	  = { IB_WC_REM_INV_REQ_ERR, IB_WC_LOC_LEN_ERR },
	[BAD_RECEIVE_KEY] = { IB_WC_REM_OP_ERR, IB_WC_LOC_PROT_ERR },
	[BAD_INVALIDATE]  = { IB_WC_REM_ACCESS_ERR, IB_WC_WR_FLUSH_ERR, IB_EVENT_QP_ACCESS_ERR },
};

static const u8 wc_opcodes[] = {
	[IB_WR_SEND] = IB_WC_SEND,
	[IB_WR_SEND_WITH_IMM] = IB_WC_SEND,
	[IB_WR_SEND_WITH_INV] = IB_WC_SEND,
	[IB_WR_RDMA_WRITE] = IB_WC_RDMA_WRITE,
	[IB_WR_RDMA_WRITE_WITH_IMM] = IB_WC_RDMA_WRITE,
	[IB_WR_RDMA_READ] = IB_WC_RDMA_READ,
	[IB_WR_ATOMIC_CMP_AND_SWP] = IB_WC_COMP_SWAP,
	[IB_WR_ATOMIC_FETCH_AND_ADD] = IB_WC_FETCH_ADD,
	[IB_WR_ATOMIC_WRITE] = IB_WC_ATOMIC_WRITE,
	[IB_WR_FLUSH] = IB_WC_FLUSH,
	[IB_WR_BIND_MW] = IB_WC_BIND_MW,
	[IB_WR_LOCAL_INV] = IB_WC_LOCAL_INV,
};

static enum flaw flaw_of(const struct end *end)
{
	return end->flawed ? end->flawed->flaw : NO_FLAW;
}

/* How many of its requests are to take effect. */
static u32 sound_ops(const struct end *end)
{
	return end->flawed ? end->flawed - end->ops : end->count;
}

static bool delivers_all(const struct end *end)
{
	/* A datagram that needs no frame may overtake one that did. */
	if (end->init.service == SHCA_UD && sim.capturing)
		return false;
	return end->init.service == SHCA_RC || !(sim.lossy || sim.switching);
}

static enum ib_qp_state final_state(const struct end *end)
{
	if (end->flawed)
		return end->init.service == SHCA_RC ? IB_QPS_ERR : IB_QPS_SQE;
	return flaw_of(end->peer) >= BAD_RKEY ? IB_QPS_ERR : IB_QPS_RTS;
}

/* The first request at or behind @index that ends in a receive, or end->count. */
static u32 next_message(const struct end *end, u32 index)
{
	while (index < end->count && !op_takes_receive(&end->ops[index]))
		index++;
	return index;
}

static void execute(struct end *end, const struct op *op)
{
	u8 *remote = end->peer->target.expected + op->remote;
	u64 word;

	if (op_is_atomic(op) || op->opcode == IB_WR_RDMA_READ)
		arena_expect(&end->local, &op->pieces, remote, op->len);

	if (op_is_write(op)) {
		memcpy(remote, op->data, op->len);
	} else if (op_is_atomic(op) || op->opcode == IB_WR_ATOMIC_WRITE) {
		memcpy(&word, remote, sizeof(word));
		if (op->opcode == IB_WR_ATOMIC_FETCH_AND_ADD)
			word += op->operand;
		else if (op->opcode == IB_WR_ATOMIC_WRITE || word == op->compare)
			word = op->operand;
		memcpy(remote, &word, sizeof(word));
	}
}

static void check_effects(struct end *end, const struct op *op)
{
	arena_check_pieces(&end->local, &op->pieces);
	CHECK_THAT(!op_takes_receive(op) || end->delivered > op - end->ops,
		   "it completes before its receive");
	if (!op_disturbs(op, op))
		return;
	for (const struct op *later = op + 1; later < end->ops + end->posted; later++)
		if (op_disturbs(later, op))
			return;
	arena_check(&end->peer->target, op->remote, op->len);
}

/* The buffer is the program's again, and nothing that it stores there may be sent. */
static void reuse_buffer(struct end *end, const struct op *op)
{
	u8 *other = calloc(1, op->pieces.len);

	CHECK(other);
	arena_store(&end->local, &op->pieces, other);
	free(other);
}

static void succeed(struct end *end, struct op *op)
{
	CHECK_THAT(!end->failed && !op->flaw, "request %td should have failed", op - end->ops);
	if (end->init.service == SHCA_RC) {
		execute(end, op);
		check_effects(end, op);
	}
	reuse_buffer(end, op);
}

/*
 * A responder says only once why it gives up. If that NAK or an answer before
 * it is lost, the requester finds a dead peer, which has run all that was sound.
 */
static bool missed_the_nak(struct end *end, struct op *op, const struct ib_uverbs_wc *wc)
{
	if (wc->status != IB_WC_RETRY_EXC_ERR || !sim_may_miss_a_nak() ||
	    flaw_of(end) < BAD_RKEY || shca_qp_state(&end->peer->qp->qp) != IB_QPS_ERR)
		return false;
	for (; op < end->flawed; op++) {
		execute(end, op);
		if (!op->data)
			arena_undefine(&end->local, &op->pieces, 0);
	}
	return true;
}

static bool is_signalled(const struct end *end, const struct op *op)
{
	return end->init.signal_all || op->flags & IB_SEND_SIGNALED;
}

void model_send_completes(struct end *end, const struct ib_uverbs_wc *wc)
{
	struct op *op;

	TRACE("qp %#x completes %llu: status %u", wc->qp_num, wc->wr_id, wc->status);
	test_context("qp %#x, request %llu", end->qp->qp.qpn, wc->wr_id);
	CHECK_EQ(wc->qp_num, end->qp->qp.qpn);
	CHECK(wc->wr_id >= end->completed && wc->wr_id < end->posted);

	while ((op = &end->ops[end->completed++]) != &end->ops[wc->wr_id]) {
		CHECK_THAT(!is_signalled(end, op), "request %td was passed over", op - end->ops);
		succeed(end, op);
	}
	op->done = true;
	op->wc = *wc;

	if (end->failed) {
		CHECK_EQ(wc->status, IB_WC_WR_FLUSH_ERR);
		return;
	}
	if (!missed_the_nak(end, op, wc))
		CHECK_EQ(wc->status, verdicts[op->flaw].send_status);
	if (wc->status != IB_WC_SUCCESS) {
		CHECK_EQ(shca_qp_state(&end->qp->qp), final_state(end));
		end->failed = true;
		return;
	}
	CHECK(is_signalled(end, op));
	CHECK_EQ(wc->opcode, wc_opcodes[op->opcode]);
	if (op_is_atomic(op) || op->opcode == IB_WR_RDMA_READ)
		CHECK_EQ(wc->byte_len, op->len);
	succeed(end, op);
}

static u32 grh_len(const struct end *end)
{
	return end->init.service == SHCA_UD ? SHCA_GRH_LEN : 0;
}

/* The addresses end an IP header of either version. */
static void check_grh(const struct end *end, const u8 *grh, const struct ib_uverbs_wc *wc)
{
	struct shca_path path = rig_path(end->peer->qp->node);
	u32 len = rig.ipv6 ? 16 : 4;

	CHECK_EQ(grh[rig.ipv6 ? 0 : 20] >> 4, rig.ipv6 ? 6 : 4);
	CHECK(!memcmp(grh + SHCA_GRH_LEN - 2 * len, path.route.sgid + 16 - len, len));
	CHECK(!memcmp(grh + SHCA_GRH_LEN - len, path.route.dgid + 16 - len, len));
	CHECK_EQ(wc->src_qp, end->peer->qp->qp.qpn);
}

/* Whether @wc, with @bytes in its buffer, is what @op should bring to @end. */
static bool brings(const struct end *end, const struct op *op, const struct ib_uverbs_wc *wc,
		   const u8 *bytes)
{
	u32 flags = grh_len(end) ? IB_WC_GRH : 0;

	if (op->opcode == IB_WR_SEND_WITH_INV) {
		flags |= IBV_WC_WITH_INV;
		if (wc->ex.invalidate_rkey != grant_key(end, &op->grant))
			return false;
	} else if (op->opcode != IB_WR_SEND) {
		flags |= IB_WC_WITH_IMM;
		if (wc->ex.imm_data != op->imm)
			return false;
	}
	if (wc->wc_flags != flags || wc->byte_len != grh_len(end) + op->len)
		return false;
	if (op_is_write(op))
		return wc->opcode == IB_WC_RECV_RDMA_WITH_IMM;
	return wc->opcode == IB_WC_RECV && !memcmp(bytes + grh_len(end), op->data, op->len);
}

/* The next message, or any that has been sent if they can be lost or repeated. */
static const struct op *find_message(struct end *end, const struct ib_uverbs_wc *wc,
				     const u8 *bytes)
{
	struct end *sender = end->peer;
	u32 sent = min(sender->posted, sound_ops(sender));
	u32 index = next_message(sender, delivers_all(sender) ? sender->delivered : 0);

	for (;; index = next_message(sender, index + 1)) {
		CHECK_THAT(index < sent, "nobody sent this message");
		if (brings(end, &sender->ops[index], wc, bytes))
			break;
		CHECK_THAT(!delivers_all(sender), "it is not what request %u sent", index);
	}
	sender->delivered = index + 1;
	return &sender->ops[index];
}

/*
 * Whether a message may begin in a buffer that a shorter one then gets. A datagram
 * does so if it waits for its own page on the local link, and then takes the wire.
 */
static bool may_leave_a_start(const struct end *sender)
{
	if (sender->init.service == SHCA_UD)
		return (sim.switching || sim.capturing) && sender->local.mr->state;
	return !delivers_all(sender);
}

static void receive_succeeds(struct end *end, struct receive *receive)
{
	const struct ib_uverbs_wc *wc = &receive->wc;
	struct arena *arena = &end->pool->arena;
	u32 len = wc->opcode == IB_WC_RECV ? wc->byte_len : 0;
	u8 *bytes = malloc(len);
	const struct op *op;

	CHECK(bytes);
	arena_gather(arena, &receive->pieces, bytes, len);
	op = find_message(end, wc, bytes);
	if (grh_len(end))
		check_grh(end, bytes, wc);
	arena_expect(arena, &receive->pieces, bytes, len);
	free(bytes);

	if (may_leave_a_start(end->peer))
		arena_undefine(arena, &receive->pieces, len);
	if (end->init.service == SHCA_UC && op_is_write(op)) {
		execute(end->peer, op);
		arena_check(&end->target, op->remote, op->len);
	}
}

static void receive_fails(struct end *end, struct receive *receive)
{
	struct end *sender = end->peer;
	bool first = !end->pool->completed || receive[-1].wc.status == IB_WC_SUCCESS;
	bool flawed = first && flaw_of(sender) >= TOO_LONG;

	CHECK(!end->pool->shared);
	CHECK(sim.closing || final_state(end) == IB_QPS_ERR);
	CHECK_EQ(shca_qp_state(&end->qp->qp), IB_QPS_ERR);
	CHECK_EQ(receive->wc.status,
		 flawed ? verdicts[flaw_of(sender)].receive_status : IB_WC_WR_FLUSH_ERR);
	if ((flawed && !receive->bad_key) || (first && !delivers_all(sender)))
		arena_undefine(&end->pool->arena, &receive->pieces, 0);
}

void model_receive_completes(struct end *end, const struct ib_uverbs_wc *wc)
{
	struct pool *pool = end->pool;
	struct receive *receive;

	TRACE("qp %#x completes receive %llu: status %u len %u", wc->qp_num, wc->wr_id, wc->status,
	      wc->byte_len);
	test_context("qp %#x, receive %llu", end->qp->qp.qpn, wc->wr_id);
	CHECK_EQ(wc->qp_num, end->qp->qp.qpn);
	CHECK(wc->wr_id < pool->posted);
	CHECK(pool->shared || wc->wr_id == pool->completed);
	receive = &pool->receives[wc->wr_id];
	CHECK(!receive->done);
	receive->done = true;
	receive->wc = *wc;

	if (wc->status == IB_WC_SUCCESS)
		receive_succeeds(end, receive);
	else
		receive_fails(end, receive);
	pool->completed++;
}

/* Both CQs have been emptied at one moment. No flush may be there without its cause. */
void model_check_polled(struct end *end)
{
	const struct pool *pool = end->pool;

	if (sim.closing || pool->shared || end->failed ||
	    end->qp->events & ~BIT(IB_EVENT_SQ_DRAINED))
		return;
	for (u32 i = 0; i < pool->completed; i++) {
		u32 status = pool->receives[i].wc.status;

		CHECK_THAT(status != IB_WC_WR_FLUSH_ERR, "a flush overtakes its cause");
		if (status != IB_WC_SUCCESS)
			break;
	}
}

/* Nothing more is going to happen. */
void model_check_quiet(struct end *end)
{
	test_context("qp %#x, when all is quiet", end->qp->qp.qpn);
	CHECK_EQ(end->completed, end->count);
	CHECK_EQ(shca_qp_state(&end->qp->qp), final_state(end));
	if (delivers_all(end))
		CHECK(next_message(end, end->delivered) >= sound_ops(end));
	if (final_state(end) == IB_QPS_ERR && !end->pool->shared)
		CHECK_EQ(end->pool->completed, end->pool->count);
}

/* Any part of an unreliable write may be missing, but no byte of it may be wrong. */
static void settle_unreliable_write(struct end *end, const struct op *op)
{
	struct arena *target = &end->peer->target;
	u8 *actual = env_keep(op->len);

	rig_mr_read(target->mr, op->remote, actual, op->len);
	for (u32 i = 0; i < op->len; i++)
		if (delivers_all(end) || actual[i] == op->data[i])
			target->expected[op->remote + i] = op->data[i];
}

/* Every QP has been moved to the error state. */
void model_check_closed(struct end *end)
{
	u8 event = verdicts[flaw_of(end->peer)].event;

	test_context("qp %#x, at the end", end->qp->qp.qpn);
	CHECK_EQ(end->qp->events, (event ? BIT(event) : 0) |
				  (end->pool->shared ? BIT(IB_EVENT_QP_LAST_WQE_REACHED) : 0));
	if (!end->pool->shared)
		CHECK_EQ(end->pool->completed, end->pool->count);

	if (end->init.service == SHCA_UC)
		for (const struct op *op = end->ops; op < end->ops + sound_ops(end); op++)
			if (op_is_write(op))
				settle_unreliable_write(end, op);
	arena_check(&end->local, 0, end->local.size);
	arena_check(&end->peer->target, 0, end->peer->target.size);
	arena_check(&end->pool->arena, 0, end->pool->arena.size);
}
