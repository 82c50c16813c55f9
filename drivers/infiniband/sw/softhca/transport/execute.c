// SPDX-License-Identifier: GPL-2.0
/*
 * The operations of the responder, for every service and both links. One that
 * fails leaves the count of bytes received as it was, so it can be sent again.
 */
#include "transport/explain.h"
#include "transport/inject.h"
#include "transport/snapshot.h"
#include "transport/ticket.h"

/* A request that was taken stays with the QP until it completes, across dropped messages. */
bool shca_receive_take(struct shca_qp *qp)
{
	struct shca_responder *resp = &qp->responder;

	if (!resp->has_wr && shca_rq_take(qp->rq, resp->wr)) {
		resp->has_wr = true;
		trace_softhca_post_recv(qp->qpn, resp->wr->wr_id, resp->wr->capacity);
	}
	return resp->has_wr;
}

static bool finds_receive(struct shca_qp *qp, const struct shca_pkt *run)
{
	/* Only the packet that takes the receive is a chance for the fault. */
	if (!qp->responder.has_wr && qp->qpn != SHCA_GSI_QPN &&
	    shca_injects(qp, SHCA_INJECT_RNR, run->verb))
		return false;
	return shca_receive_take(qp);
}

static void complete_receive(struct shca_qp *qp, struct shca_cqe *cqe)
{
	qp->responder.has_wr = false;
	cqe->wr_id = qp->responder.wr->wr_id;
	shca_qp_complete(qp, qp->recv_cq, cqe);
}

void shca_receive_fail(struct shca_qp *qp, enum ib_wc_status status)
{
	struct shca_cqe cqe = { .status = status, .opcode = IB_WC_RECV };

	complete_receive(qp, &cqe);
}

void shca_receive_flush(struct shca_qp *qp)
{
	shca_explain_flush(qp, qp->responder.wr->wr_id, true);
	shca_receive_fail(qp, IB_WC_WR_FLUSH_ERR);
}

static void complete_message(struct shca_qp *qp, const struct shca_pkt *run, u32 byte_len)
{
	struct shca_cqe cqe = {
		.opcode = run->verb == SHCA_SEND ? IB_WC_RECV : IB_WC_RECV_RDMA_WITH_IMM,
		.byte_len = byte_len,
		.src_qpn = qp->attr.dest_qpn,
		.solicited = run->flags & SHCA_SOLICITED,
	};

	if (run->flags & (SHCA_IMM | SHCA_INV)) {
		cqe.wc_flags = run->flags & SHCA_IMM ? IB_WC_WITH_IMM : IB_WC_WITH_INVALIDATE;
		cqe.imm = run->imm;
	}
	if (qp->service == SHCA_UD) {
		cqe.wc_flags |= IB_WC_GRH;
		cqe.src_qpn = run->src_qpn;
		cqe.ipv4 = run->route->ipv4;
		cqe.vlan = run->vlan;
	}
	complete_receive(qp, &cqe);
}

/* @bad is the outcome if @to refuses. */
static enum shca_outcome place(struct shca_qp *qp, struct shca_cursor *to, struct shca_cursor *from,
			       u32 len, enum shca_outcome bad)
{
	if (shca_engine_copy(qp->responder.runner, to, from, len))
		return SHCA_DONE;
	if (to->faulted)
		return bad;
	return from->faulted ? SHCA_UNREADABLE : SHCA_STALLED;
}

static enum shca_outcome place_grh(struct shca_qp *qp, struct shca_cursor *to,
				   const struct shca_pkt *run)
{
	u8 grh[SHCA_GRH_LEN] __aligned(4);
	struct shca_cursor from = shca_cursor_plain(grh, 0);

	shca_ip_build_grh(grh, run->route, shca_pkt_udp_payload(run));
	return place(qp, to, &from, sizeof(grh), SHCA_BAD_LKEY);
}

static enum shca_outcome do_send(struct shca_qp *qp, const struct shca_pkt *run,
				 struct shca_cursor *payload, struct shca_reply *reply)
{
	struct shca_responder *resp = &qp->responder;
	bool datagram = qp->service == SHCA_UD;
	u64 end = (u64)resp->received + run->len + (datagram ? SHCA_GRH_LEN : 0);
	enum shca_outcome outcome;
	struct shca_cursor to;

	if (!finds_receive(qp, run))
		return SHCA_NOT_READY;
	if (resp->wr->malformed)
		return SHCA_BAD_WQE;
	if (end > resp->wr->capacity || end > SHCA_MAX_MESSAGE)
		return SHCA_TOO_LONG;

	to = shca_cursor_keyed(&qp->rq->accessor, IB_ACCESS_LOCAL_WRITE, resp->wr->sge,
			       resp->received);
	outcome = datagram ? place_grh(qp, &to, run) : SHCA_DONE;
	if (outcome == SHCA_DONE)
		outcome = place(qp, &to, payload, run->len, SHCA_BAD_LKEY);
	if (outcome != SHCA_DONE)
		return outcome;
	if (run->flags & SHCA_INV && !shca_key_invalidate(resp->who, run->inv_rkey, true))
		return SHCA_BAD_RKEY;

	resp->received = end;
	if (run->flags & SHCA_LAST)
		complete_message(qp, run, end);
	return SHCA_DONE;
}

/* A request of no length names no memory, so its key may be anything (IBA C9-88). */
static enum shca_outcome check_range(struct shca_qp *qp, const struct shca_accessor *who,
				     const struct shca_pkt *run, u32 access, struct shca_sge *range)
{
	if (!(qp->attr.access & access) || run->dma_len > SHCA_MAX_MESSAGE)
		return SHCA_INVALID;
	*range = (struct shca_sge) { .addr = run->va, .length = run->dma_len, .key = run->rkey };
	return shca_sges_allowed(who, access, range, 1) ? SHCA_DONE : SHCA_BAD_RKEY;
}

static void cut_off_claim(struct shca_qp *qp)
{
	struct shca_responder *resp = &qp->responder;

	if (resp->claimed)
		shca_ticket_cut_off(qp, resp->who, resp->target.key);
	resp->claimed = false;
}

/* No more of the current message will be taken. */
void shca_abandon_message(struct shca_qp *qp)
{
	cut_off_claim(qp);
	qp->responder.verb = SHCA_NO_VERB;
}

/*
 * A use-once key is claimed last, so that a request that fails a check doesn't
 * spend it. The claim holds across a stall.
 */
static enum shca_outcome place_write(struct shca_qp *qp, const struct shca_pkt *run,
				     struct shca_cursor *payload)
{
	struct shca_responder *resp = &qp->responder;
	struct shca_cursor to = shca_cursor_keyed(resp->who, IB_ACCESS_REMOTE_WRITE, &resp->target,
						  resp->received);
	enum shca_outcome outcome;

	if (run->flags & SHCA_FIRST && resp->target.length && !resp->claimed &&
	    !shca_ticket_claim(qp, resp->who, resp->target.key, &resp->claimed))
		return SHCA_BAD_RKEY;
	outcome = place(qp, &to, payload, run->len, SHCA_BAD_RKEY);
	if (outcome != SHCA_DONE) {
		if (outcome != SHCA_STALLED)
			cut_off_claim(qp);
		return outcome;
	}
	if (run->flags & SHCA_LAST && resp->claimed) {
		resp->claimed = false;
		if (!shca_ticket_spend(qp, resp->who, resp->target.key, resp->target.length))
			return SHCA_BAD_RKEY;
	}
	return SHCA_DONE;
}

static enum shca_outcome do_write(struct shca_qp *qp, const struct shca_pkt *run,
				  struct shca_cursor *payload, struct shca_reply *reply)
{
	struct shca_responder *resp = &qp->responder;
	u32 end = resp->received + run->len;
	enum shca_outcome outcome;

	if (run->flags & SHCA_FIRST) {
		outcome = check_range(qp, resp->who, run, IB_ACCESS_REMOTE_WRITE, &resp->target);
		if (outcome != SHCA_DONE)
			return outcome;
	}
	if (run->flags & SHCA_LAST ? end != resp->target.length : end >= resp->target.length)
		return SHCA_INVALID;
	if (run->flags & SHCA_IMM && !finds_receive(qp, run))
		return SHCA_NOT_READY;
	if (run->flags & SHCA_IMM && resp->wr->malformed)
		return SHCA_BAD_WQE;

	outcome = place_write(qp, run, payload);
	if (outcome != SHCA_DONE)
		return outcome;

	resp->received = end;
	if (run->flags & SHCA_IMM)
		complete_message(qp, run, end);
	return SHCA_DONE;
}

static enum shca_outcome check_read(struct shca_qp *qp, const struct shca_pkt *run,
				    struct shca_reply *reply)
{
	if (run->len || !qp->attr.max_dest_rd_atomic)
		return SHCA_INVALID;
	reply->run.verb = SHCA_READ_RESPONSE;
	reply->run.len = run->dma_len;
	reply->run.npkts = shca_packets_for(run->dma_len, qp->attr.mtu);
	return check_range(qp, reply->who, run, IB_ACCESS_REMOTE_READ, &reply->source);
}

static bool spends_key(const struct shca_accessor *who, const struct shca_pkt *read)
{
	return read->dma_len && shca_ticket_is_for_one_use(who, read->rkey);
}

static enum shca_outcome do_read(struct shca_qp *qp, const struct shca_pkt *run,
				 struct shca_cursor *payload, struct shca_reply *reply)
{
	enum shca_outcome outcome;

	reply->who = qp->responder.who;
	outcome = check_read(qp, run, reply);
	if (outcome != SHCA_DONE || !spends_key(reply->who, run))
		return outcome;
	return shca_snapshot_begin(qp, run, reply);
}

/* A duplicate READ is no use of a use-once key: only the snapshot of the first can answer it. */
enum shca_outcome shca_execute_reread(struct shca_qp *qp, const struct shca_pkt *run,
				      struct shca_reply *reply)
{
	struct shca_rq *srq = qp->xrcd ? xa_load(&qp->xrcd->srqs, run->srqn) : NULL;
	enum shca_outcome outcome;

	if (qp->xrcd && !srq)
		return SHCA_INVALID;
	reply->who = srq ? &srq->accessor : &qp->accessor;
	outcome = check_read(qp, run, reply);
	if (outcome == SHCA_INVALID)
		return outcome;
	reply->snapshot = shca_snapshot_find(qp, reply->who, run);
	if (!reply->snapshot)
		return spends_key(reply->who, run) ? SHCA_BAD_RKEY : outcome;
	if (shca_snapshot_has_delivered(reply))
		return SHCA_OBSOLETE;
	return outcome == SHCA_DONE ? SHCA_DONE : shca_snapshot_alone(qp, reply);
}

static enum shca_outcome word_failure(struct shca_qp *qp, struct shca_cursor *at)
{
	shca_engine_stall(qp->responder.runner, at, sizeof(u64));
	return at->faulted ? SHCA_BAD_RKEY : SHCA_STALLED;
}

static enum shca_outcome update_word(struct shca_qp *qp, const struct shca_pkt *run, u32 access,
				     enum shca_atomic_op op, u64 *value)
{
	struct shca_sge word = { .addr = run->va, .length = sizeof(u64), .key = run->rkey };
	const struct shca_accessor *who = qp->responder.who;
	struct shca_cursor at = shca_cursor_keyed(who, access, &word, 0);
	bool claimed;
	int err;

	if (!(qp->attr.access & access) || !IS_ALIGNED(run->va, sizeof(u64)))
		return SHCA_INVALID;
	err = shca_atomic_check(&at);
	if (err)
		return err == -EACCES ? word_failure(qp, &at) : SHCA_INVALID;
	if (!shca_ticket_claim(qp, who, run->rkey, &claimed))
		return SHCA_BAD_RKEY;

	err = shca_atomic(&at, op, run->compare, value);
	if (claimed && at.absent)
		shca_ticket_unclaim(qp, who, run->rkey);
	else if (claimed && err)
		shca_ticket_cut_off(qp, who, run->rkey);
	else if (claimed && !shca_ticket_spend(qp, who, run->rkey, sizeof(u64)))
		return SHCA_BAD_RKEY;
	if (err)
		return err == -EACCES ? word_failure(qp, &at) : SHCA_INVALID;
	return SHCA_DONE;
}

static enum shca_outcome do_atomic(struct shca_qp *qp, const struct shca_pkt *run,
				   struct shca_cursor *payload, struct shca_reply *reply)
{
	enum shca_atomic_op op = run->verb == SHCA_CMP_SWAP ? SHCA_OP_CMP_SWAP : SHCA_OP_FETCH_ADD;

	if (run->len || !qp->attr.max_dest_rd_atomic)
		return SHCA_INVALID;
	reply->run.verb = SHCA_ATOMIC_ACK;
	reply->run.value = run->value;
	return update_word(qp, run, IB_ACCESS_REMOTE_ATOMIC, op, &reply->run.value);
}

static enum shca_outcome do_atomic_write(struct shca_qp *qp, const struct shca_pkt *run,
					 struct shca_cursor *payload, struct shca_reply *reply)
{
	u64 value = 0;
	struct shca_cursor operand = shca_cursor_plain(&value, 0);

	if (run->len != sizeof(value) || run->dma_len != sizeof(value))
		return SHCA_INVALID;
	if (!shca_copy(&operand, payload, sizeof(value)))
		return SHCA_UNREADABLE;
	reply->run.verb = SHCA_READ_RESPONSE;
	return update_word(qp, run, IB_ACCESS_REMOTE_WRITE, SHCA_OP_STORE, &value);
}

/* Earlier requests have been copied by a CPU, so a barrier makes them visible to all. */
static enum shca_outcome do_flush(struct shca_qp *qp, const struct shca_pkt *run,
				  struct shca_cursor *payload, struct shca_reply *reply)
{
	u32 access = (run->flush_type & SHCA_FLUSH_GLOBAL ? IB_ACCESS_FLUSH_GLOBAL : 0) |
		     (run->flush_type & SHCA_FLUSH_PERSISTENT ? IB_ACCESS_FLUSH_PERSISTENT : 0);
	struct shca_sge range = { .addr = run->va, .length = run->dma_len, .key = run->rkey };
	struct shca_key *key;

	if (run->len || !access || run->flush_level > SHCA_FLUSH_REGION ||
	    run->flush_type & ~(SHCA_FLUSH_GLOBAL | SHCA_FLUSH_PERSISTENT))
		return SHCA_INVALID;

	if (run->flush_level == SHCA_FLUSH_REGION) {
		key = shca_key_enter(qp->responder.who, run->rkey, access);
		if (!key)
			return SHCA_BAD_RKEY;
		shca_key_leave(key);
	} else if (!shca_sges_allowed(qp->responder.who, access, &range, 1)) {
		return SHCA_BAD_RKEY;
	}
	/* The data before the response. */
	smp_mb();
	reply->run.verb = SHCA_READ_RESPONSE;
	return SHCA_DONE;
}

static enum shca_outcome (*const operations[])(struct shca_qp *qp, const struct shca_pkt *run,
					       struct shca_cursor *payload,
					       struct shca_reply *reply) = {
	[SHCA_SEND] = do_send,
	[SHCA_WRITE] = do_write,
	[SHCA_READ] = do_read,
	[SHCA_CMP_SWAP] = do_atomic,
	[SHCA_FETCH_ADD] = do_atomic,
	[SHCA_FLUSH] = do_flush,
	[SHCA_ATOMIC_WRITE] = do_atomic_write,
};

/* Each packet names an SRQ of the domain, and all those of a message the same (IBA A14). */
static bool choose_srq(struct shca_qp *qp, const struct shca_pkt *run)
{
	struct shca_rq *srq = xa_load(&qp->xrcd->srqs, run->srqn);
	struct shca_responder *resp = &qp->responder;

	if (!srq || srq == qp->rq)
		return srq;
	if (!(run->flags & SHCA_FIRST))
		return false;
	/* The message that took it was refused or given up, and it can't go back to its SRQ. */
	if (resp->has_wr)
		shca_receive_flush(qp);
	cut_off_claim(qp);
	qp->rq = srq;
	qp->recv_cq = srq->cq;
	resp->who = &srq->accessor;
	return true;
}

static void begin_message(struct shca_qp *qp, const struct shca_pkt *run)
{
	struct shca_responder *resp = &qp->responder;

	resp->received = 0;
	/* A WRITE has stalled, and this is something else. */
	if (resp->claimed && (run->verb != SHCA_WRITE || run->rkey != resp->target.key))
		cut_off_claim(qp);
}

static void count_run(struct shca_qp *qp, const struct shca_pkt *run)
{
	if (run->verb == SHCA_READ) {
		shca_qp_count(qp, SHCA_RX_READ_REQUESTS);
		atomic64_add(run->dma_len, &qp->usage->sent_bytes);
		return;
	}
	if (run->verb == SHCA_WRITE && run->flags & SHCA_FIRST)
		shca_qp_count(qp, SHCA_RX_WRITE_REQUESTS);
	else if (run->verb == SHCA_CMP_SWAP || run->verb == SHCA_FETCH_ADD)
		shca_qp_count(qp, SHCA_RX_ATOMIC_REQUESTS);
	atomic64_add(run->len, &qp->usage->received_bytes);
}

/*
 * Check that @run begins or continues a message, and carry it out. @reply comes
 * in as a plain ACK, and is changed by an operation that has more to say.
 */
enum shca_outcome shca_execute(struct shca_qp *qp, const struct shca_pkt *run,
			       struct shca_cursor *payload, struct shca_reply *reply)
{
	struct shca_responder *resp = &qp->responder;
	enum shca_outcome outcome;

	lockdep_assert_held(&resp->engine.lock);

	if (run->verb == SHCA_NO_VERB || shca_verb_is_response(run->verb))
		return SHCA_INVALID;
	if (resp->verb != (run->flags & SHCA_FIRST ? SHCA_NO_VERB : run->verb))
		return SHCA_INVALID;
	if (qp->service != SHCA_UD && !shca_pkt_fits_mtu(run, qp->attr.mtu))
		return SHCA_INVALID;
	if (qp->xrcd && !choose_srq(qp, run))
		return SHCA_INVALID;

	if (run->flags & SHCA_FIRST)
		begin_message(qp, run);
	outcome = operations[run->verb](qp, run, payload, reply);
	if (outcome != SHCA_DONE)
		return outcome;

	resp->verb = run->flags & SHCA_LAST ? SHCA_NO_VERB : run->verb;
	count_run(qp, run);
	return SHCA_DONE;
}
