// SPDX-License-Identifier: GPL-2.0
/* The states of a QP (IBA 10.3), and the ways in from outside. */
#include "transport/explain.h"
#include "transport/inject.h"
#include "transport/requester.h"

/*
 * @qp was zeroed, and has its identity, queues and CQs. @swr and @rwr have room
 * for one request of each queue. The caller frees qp->requester.spare and
 * qp->responder.wr with shca_env_free() after shca_qp_shutdown().
 */
void shca_qp_init(struct shca_qp *qp, struct shca_pd *pd, struct shca_swr *swr,
		  struct shca_rwr *rwr)
{
	qp->state = IB_QPS_RESET;
	qp->counters = qp->hca->counters;
	shca_accessor_init(&qp->accessor, pd);
	shca_requester_init(qp, swr);
	shca_responder_init(qp, rwr);
}

static void lock_engines(struct shca_qp *qp)
	__acquires(&qp->requester.engine.lock) __acquires(&qp->responder.engine.lock)
{
	local_bh_disable();
	spin_lock(&qp->requester.engine.lock);
	spin_lock(&qp->responder.engine.lock);
}

static void unlock_engines(struct shca_qp *qp)
	__releases(&qp->requester.engine.lock) __releases(&qp->responder.engine.lock)
{
	shca_engine_unlock(&qp->responder.engine);
	shca_engine_unlock(&qp->requester.engine);
	local_bh_enable();
}

/* What was posted is dropped without a completion. */
static void reset(struct shca_qp *qp)
{
	shca_requester_reset(qp);
	shca_responder_reset(qp);
	qp->attr = (struct shca_qp_attr) {};
}

/* A program that has moved its QP to the error state finds the flushes at once. */
static void finish_flushing(struct shca_qp *qp)
{
	enum ib_qp_state state = shca_qp_state(qp);

	if (state == IB_QPS_SQE)
		shca_engine_settle(&qp->requester.engine);
	if (state != IB_QPS_ERR)
		return;

	/* The flushes wait for their cause, which an engine or strict mode may still hold. */
	lock_engines(qp);
	shca_strict_hasten_error(qp);
	unlock_engines(qp);
	shca_engine_settle(&qp->requester.engine);
	shca_engine_settle(&qp->responder.engine);
}

static void enter_state(struct shca_qp *qp, enum ib_qp_state from, enum ib_qp_state to)
{
	if (from != to) {
		trace_softhca_state(qp->qpn, from, to);
		qp->asked_for_error = to == IB_QPS_ERR;
		qp->may_flush = to == IB_QPS_ERR;
	}
	WRITE_ONCE(qp->state, to);
	shca_env_forget_route(&qp->requester.engine);
	shca_env_forget_route(&qp->responder.engine);

	if (to == IB_QPS_RESET)
		reset(qp);
	else if (to == IB_QPS_RTR)
		qp->responder.psn = qp->attr.rq_psn;
	else if (from == IB_QPS_RTR && to == IB_QPS_RTS)
		shca_requester_start(qp);

	if (from != to)
		qp->requester.draining = to == IB_QPS_SQD;
}

/*
 * Make a transition that the caller has found legal. Fails if an error has
 * meanwhile taken the QP out of @from. The caller serialises, and may sleep.
 */
int shca_qp_modify(struct shca_qp *qp, enum ib_qp_state from, enum ib_qp_state to,
		   const struct shca_qp_attr *attr)
{
	bool legal;

	finish_flushing(qp);

	lock_engines(qp);
	legal = qp->state == from || to == IB_QPS_RESET || to == IB_QPS_ERR;
	if (legal) {
		qp->attr = *attr;
		enter_state(qp, qp->state, to);
	}
	unlock_engines(qp);
	if (!legal)
		return -EINVAL;

	if (to == IB_QPS_ERR) {
		finish_flushing(qp);
	} else if (from > IB_QPS_RTR && to != IB_QPS_RESET) {
		/* To report that it has drained, or to resume what was held back. */
		local_bh_disable();
		shca_engine_run(&qp->requester.engine);
		local_bh_enable();
	}
	return 0;
}

/*
 * Leave @qp in RESET for good. An engine in that state touches nothing outside
 * the QP and sets no timer, so its rings, CQs and PD may go on return. The QP
 * itself stays until workers, timers and RCU readers have let go of it.
 */
void shca_qp_shutdown(struct shca_qp *qp)
{
	lock_engines(qp);
	shca_inbox_close(&qp->requester.engine.inbox);
	shca_inbox_close(&qp->responder.engine.inbox);
	enter_state(qp, qp->state, IB_QPS_RESET);
	unlock_engines(qp);

	if (qp->accessor.pd)
		shca_accessor_unbind_all(&qp->accessor);
}

/* @srq has left the domain of the XRC target @qp, which no longer touches it on return. */
void shca_qp_forget_srq(struct shca_qp *qp, const struct shca_rq *srq)
{
	local_bh_disable();
	spin_lock(&qp->responder.engine.lock);
	shca_responder_forget_srq(qp, srq);
	shca_engine_unlock(&qp->responder.engine);
	local_bh_enable();
}

/* The stock provider posts first and asks afterwards. What we refuse must never run. */
static int refuse_sends(struct shca_qp *qp)
{
	bool refused;

	spin_lock(&qp->requester.engine.lock);
	refused = !shca_qp_takes_sends(qp);
	if (refused)
		shca_ring_discard(&qp->sq.ring);
	shca_engine_unlock(&qp->requester.engine);
	return refused ? -EINVAL : 0;
}

/* User space has posted to one of the rings. The first slice runs in the caller. */
int shca_qp_doorbell(struct shca_qp *qp, enum shca_host host)
{
	int err = 0;

	local_bh_disable();
	if (!shca_qp_takes_sends(qp))
		err = refuse_sends(qp);
	if (!err)
		shca_engine_run_on(&qp->requester.engine, host);
	if (shca_qp_state(qp) == IB_QPS_ERR)
		shca_engine_run(&qp->responder.engine);
	local_bh_enable();
	return err;
}

/*
 * Move to ERR or SQE from within either engine, which can race only with the
 * other. Returns false if the QP was already in ERR. Whoever puts it there tells
 * the program why, and then calls shca_qp_start_flush().
 */
bool shca_qp_fail(struct shca_qp *qp, enum ib_qp_state to)
{
	int state = READ_ONCE(qp->state);

	do {
		if (state == IB_QPS_ERR)
			return false;
	} while (!try_cmpxchg(&qp->state, &state, to));

	trace_softhca_state(qp->qpn, state, to);
	return true;
}

/* Programs take the first error in a CQ for the cause, so no flush may overtake that. */
void shca_qp_start_flush(struct shca_qp *qp)
{
	/* Pairs with shca_qp_may_flush(). */
	smp_store_release(&qp->may_flush, true);
	shca_env_wake(&qp->requester.engine);
	shca_env_wake(&qp->responder.engine);
}

/* An error that no completion tells of. */
void shca_qp_report(struct shca_qp *qp, enum ib_event_type event, struct shca_story *story)
{
	struct shca_note note = { qp->hca, qp, SHCA_NOTE_EVENT, event, .responder = qp->qpn };

	atomic64_add(1, &qp->usage->errors);
	shca_env_note(&note, story);
	shca_env_qp_event(qp, event);
}

/* Fail @qp from outside, unless it is in RESET or has failed. Under RCU. */
bool shca_qp_kill(struct shca_qp *qp, struct shca_story *story)
{
	bool killed;

	lock_engines(qp);
	killed = qp->state != IB_QPS_RESET && shca_qp_fail(qp, IB_QPS_ERR);
	if (killed) {
		shca_qp_report(qp, IB_EVENT_QP_FATAL, story);
		shca_qp_start_flush(qp);
	}
	unlock_engines(qp);
	return killed;
}

static void count_error(struct shca_qp *qp, const struct shca_cqe *cqe)
{
	bool receive = cqe->opcode & IB_WC_RECV;

	shca_qp_count(qp, receive ? SHCA_RESP_CQE_ERROR : SHCA_REQ_CQE_ERROR);
	if (cqe->status == IB_WC_WR_FLUSH_ERR) {
		shca_qp_count(qp, receive ? SHCA_RESP_CQE_FLUSH_ERROR : SHCA_REQ_CQE_FLUSH_ERROR);
		return;
	}
	atomic64_add(1, &qp->usage->errors);
	if (cqe->status == IB_WC_LOC_LEN_ERR && receive)
		shca_qp_count(qp, SHCA_RESP_LOCAL_LENGTH_ERROR);
	else if (cqe->status == IB_WC_REM_ACCESS_ERR)
		shca_qp_count(qp, SHCA_REQ_REMOTE_ACCESS_ERRORS);
	else if (cqe->status == IB_WC_REM_INV_REQ_ERR)
		shca_qp_count(qp, SHCA_REQ_REMOTE_INVALID_REQUEST);
	else if (cqe->status == IB_WC_RETRY_EXC_ERR)
		shca_qp_count(qp, SHCA_REQ_TRANSPORT_RETRIES_EXCEEDED);
	else if (cqe->status == IB_WC_RNR_RETRY_EXC_ERR)
		shca_qp_count(qp, SHCA_REQ_RNR_RETRIES_EXCEEDED);
}

static noinline void report_overrun(struct shca_qp *qp, const struct shca_cqe *cqe)
{
	struct shca_story story;

	story.len = 0;
	shca_tell(&story, "the completion of request %llu was lost, since its CQ has overrun",
		  cqe->wr_id);
	shca_qp_report(qp, IB_EVENT_QP_FATAL, &story);
}

/* A QP that loses a completion to an overrun can't go on (IBA 11.6.3.2). */
void shca_qp_complete(struct shca_qp *qp, struct shca_cq *cq, struct shca_cqe *cqe)
{
	bool lost = cq->user && shca_injects(qp, SHCA_INJECT_OVERRUN, SHCA_NO_VERB);

	cqe->qp_owner = qp->owner;
	cqe->qpn = qp->qpn;
	trace_softhca_completion(qp->qpn, cqe->wr_id, cqe->opcode, cqe->status, cqe->byte_len);
	if (unlikely(cqe->status != IB_WC_SUCCESS))
		count_error(qp, cqe);
	if (!shca_cq_push(cq, lost ? NULL : cqe) && shca_qp_fail(qp, IB_QPS_ERR)) {
		report_overrun(qp, cqe);
		shca_qp_start_flush(qp);
	}
}
