// SPDX-License-Identifier: GPL-2.0
/* The send engine: what one of its slices does, in which order. */
#include "transport/requester.h"
#include "wire/batch.h"

/* Returns whether @frame has more to take. A response that stalls is taken again. */
static bool take_response(struct shca_qp *qp, struct shca_frame *frame)
{
	struct shca_requester *req = &qp->requester;
	u8 index = frame->index;
	struct shca_cursor payload;
	struct shca_route route;
	struct shca_pkt run;

	shca_engine_charge(&req->engine, 0);
	if (shca_qp_parse(qp, frame, &route, &run, &payload) &&
	    shca_qp_verify(qp, &req->engine, !shca_psn_diff(run.psn, req->unacked_psn), frame,
			   &run, &payload) &&
	    shca_response_handle(qp, &run, &payload))
		shca_response_progress(qp, run.npkts);
	if (!req->engine.missed)
		return shca_batch_next(frame);
	shca_batch_back_to(frame, index);
	return true;
}

/* Returns false if the next has to wait for a page. */
static bool take_responses(struct shca_qp *qp)
{
	struct shca_engine *engine = &qp->requester.engine;
	struct shca_frame *frame;
	bool more;

	engine->missed = false;
	while (engine->budget > 0 && !engine->missed && (frame = shca_inbox_pop(&engine->inbox))) {
		do {
			more = take_response(qp, frame);
		} while (more && engine->budget > 0 && !engine->missed);

		if (more)
			shca_inbox_put_back(&engine->inbox, frame);
		else
			shca_env_frame_free(frame);
	}
	return !engine->missed;
}

/* Returns false if what is left has to wait for a response, a timer, a page or a new state. */
static bool issue_requests(struct shca_qp *qp)
{
	struct shca_requester *req = &qp->requester;

	while (shca_requester_active(qp) && !req->engine.paused_until && !req->engine.missed) {
		if (!req->next_wr && shca_qp_state(qp) == IB_QPS_SQD)
			return false;
		if (shca_engine_is_brief(&req->engine) || req->engine.budget <= 0 ||
		    (!req->next_wr && !shca_ring_waiting(&qp->sq.ring)))
			return true;
		if (!req->next_wr && !shca_flight_add(qp))
			return false;
		if (!shca_request_step(qp, req->next_wr))
			return false;
	}
	return false;
}

/* IBA 9.7.6.1.3 allows four times the timeout. A link that is down gets all of that to return. */
static u8 ack_timeout(const struct shca_qp *qp)
{
	u8 timeout = qp->attr.timeout;

	return timeout && READ_ONCE(qp->hca->down) ? timeout + 2 : timeout;
}

static void await_responses(struct shca_qp *qp, bool taken)
{
	struct shca_requester *req = &qp->requester;
	u64 when;

	if (req->draining && !req->in_flight_count) {
		WRITE_ONCE(req->draining, false);
		if (qp->attr.notify_drained)
			shca_env_qp_event(qp, IB_EVENT_SQ_DRAINED);
	}

	/* The oldest request waits for a page, and not for the peer. */
	if (!taken || (req->engine.missed && req->next_wr == shca_flight_oldest(qp))) {
		shca_recovery_stop(&req->recovery);
		return;
	}
	/* A run that back-pressure has cut short has not yet asked for its ACK. */
	if (req->next_psn == req->unacked_psn || req->engine.paused_until ||
	    (shca_engine_is_brief(&req->engine) && req->next_wr))
		return;
	/* A program that allows no retry gets no probe either. */
	when = shca_recovery_wait(&req->recovery, ack_timeout(qp), qp->attr.retry_cnt);
	if (when)
		shca_engine_wake_at(&req->engine, when);
}

/* Returns false if the next request has to wait for strict mode to complete earlier ones. */
static bool flush(struct shca_qp *qp)
{
	struct shca_requester *req = &qp->requester;

	req->unacked_psn = req->unsent_psn;
	req->next_psn = req->unsent_psn;
	while (req->engine.budget > 0) {
		if (!shca_flight_oldest(qp) && !shca_ring_waiting(&qp->sq.ring))
			break;
		if (!shca_flight_oldest(qp) && !shca_flight_add(qp))
			return false;
		shca_flight_complete(qp, IB_WC_WR_FLUSH_ERR);
		shca_engine_charge(&req->engine, 0);
	}
	return true;
}

/*
 * The doorbell is waived while another slice is sure to come: at once, or with
 * whatever the engine is waiting for. Without a worker, each post lends a hand.
 */
static bool has_more_to_send(struct shca_qp *qp, bool unblocked)
{
	struct shca_ring *ring = &qp->sq.ring;

	/* Strict mode has to see each request at its post. */
	if (unlikely(qp->lateness))
		return unblocked && (qp->requester.next_wr || shca_ring_waiting(ring));
	if (unblocked && !qp->requester.next_wr && !shca_ring_waiting(ring)) {
		shca_ring_ask_for_doorbell(ring);
		if (!shca_ring_waiting(ring))
			return false;
	}
	if (likely(shca_env_has_worker(&qp->requester.engine)))
		shca_ring_waive_doorbell(ring);
	else
		shca_ring_ask_for_doorbell(ring);
	return unblocked;
}

/* A peer's page may never come. With frames, it is the peer that waits, and our retries count. */
static void bound_local_stall(struct shca_qp *qp)
{
	struct shca_requester *req = &qp->requester;

	if (likely(!req->stalled_locally))
		return;
	if (req->engine.stalled &&
	    !shca_engine_out_of_patience(&req->engine, req->engine.stalled_at))
		return;
	req->stalled_locally = false;
	if (req->engine.stalled) {
		shca_engine_unstall(&req->engine);
		req->framed = true;
	}
}

static bool send_slice(struct shca_engine *engine)
{
	struct shca_qp *qp = container_of(engine, struct shca_qp, requester.engine);
	bool unblocked, taken, more;

	if (!shca_qp_takes_sends(qp)) {
		shca_inbox_purge(&engine->inbox);
		return false;
	}

	bound_local_stall(qp);
	taken = take_responses(qp);
	if (engine->expired && shca_requester_active(qp) && taken)
		shca_response_overdue(qp);
	more = unlikely(qp->lateness) && shca_strict_slice(qp);
	if (engine->host == SHCA_POSTER && shca_qp_state(qp) == IB_QPS_RTS && !qp->lateness)
		shca_stream_doorbell(qp);
	else if (engine->host == SHCA_POLLER)
		shca_stream_polled(qp);
	unblocked = issue_requests(qp);
	if (!shca_request_dispatch(qp))
		unblocked = false;

	if (shca_requester_active(qp)) {
		await_responses(qp, taken);
		shca_flight_tidy(qp);
		return has_more_to_send(qp, unblocked) || more ||
		       (taken && shca_inbox_has_frames(&engine->inbox));
	}
	shca_inbox_purge(&engine->inbox);
	/* Behind a cause of its own, this queue's flushes are in order anyway. */
	if (shca_qp_state(qp) == IB_QPS_ERR && !qp->requester.fatal && !shca_qp_may_flush(qp))
		return more;
	unblocked = flush(qp);
	shca_flight_tidy(qp);
	return shca_flight_oldest(qp) || has_more_to_send(qp, unblocked) || more;
}

void shca_requester_init(struct shca_qp *qp, struct shca_swr *spare)
{
	struct shca_requester *req = &qp->requester;

	spin_lock_init(&req->engine.lock);
	shca_engine_init(&req->engine, send_slice, qp->send_cq);
	INIT_LIST_HEAD(&req->in_flight);
	INIT_LIST_HEAD(&req->idle);
	INIT_LIST_HEAD(&req->finished);
	req->spare = spare;
	req->outbox = (struct shca_outbox) { qp, &req->engine, &qp->attr.path };
	req->outbox_guess = 1;
}

void shca_requester_start(struct shca_qp *qp)
{
	struct shca_requester *req = &qp->requester;

	lockdep_assert_held(&req->engine.lock);

	req->unacked_psn = qp->attr.sq_psn;
	req->next_psn = qp->attr.sq_psn;
	req->unsent_psn = qp->attr.sq_psn;
	req->executed_psn = qp->attr.sq_psn;
	req->rnr_naks = 0;
	req->retries = qp->attr.retry_cnt;
	req->rnr_retries = qp->attr.rnr_retry;
	req->gone_back = false;
	req->framed = false;
	req->backlog = (struct shca_backlog) {};
	shca_recovery_init(&req->recovery);
	shca_stream_init(&req->stream);
}

void shca_requester_reset(struct shca_qp *qp)
{
	shca_engine_reset(&qp->requester.engine);
	shca_flight_drop(qp);
	shca_ring_discard(&qp->sq.ring);
	shca_ring_ask_for_doorbell(&qp->sq.ring);
}
