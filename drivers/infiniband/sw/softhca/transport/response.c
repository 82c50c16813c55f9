// SPDX-License-Identifier: GPL-2.0
/* What a reliable requester makes of responses, and of their absence (IBA 9.7.5, 9.7.6). */
#include "transport/explain.h"
#include "transport/requester.h"

#define RNR_RETRY_FOR_EVER 7

/*
 * The peer's RNR timer is only a minimum, and may be 10 us. Asking that often
 * for ever would cost a CPU, so the wait doubles with every fourth NAK in a
 * row, up to 82 ms. That keeps it to about a quarter of the time waited so far.
 */
#define RNR_BACKOFF_NS		(10 * NSEC_PER_USEC)
#define RNR_NAKS_PER_DOUBLING	4
#define RNR_DOUBLINGS		13

void shca_response_progress(struct shca_qp *qp, u32 npkts)
{
	struct shca_requester *req = &qp->requester;

	req->unacked_psn += npkts;
	req->retries = qp->attr.retry_cnt;
	req->rnr_retries = qp->attr.rnr_retry;
	req->rnr_naks = 0;
	req->gone_back = false;
	req->framed = false;
	shca_recovery_progress(&req->recovery, npkts);

	shca_flight_retire(qp);
	/* We had gone back for packets that did arrive. */
	if (shca_psn_before(req->next_psn, req->unacked_psn))
		shca_flight_rewind(qp);
}

/*
 * The peer has executed everything before @psn. Returns false if we can't
 * follow it that far, because an answer on the way there has been lost.
 */
static bool acknowledge(struct shca_qp *qp, u32 psn)
{
	struct shca_requester *req = &qp->requester;

	while (req->unacked_psn != psn) {
		struct shca_swr *wr = shca_flight_oldest(qp);

		if (!shca_requester_active(qp) || (wr->type->answered && !wr->refused))
			return false;
		shca_response_progress(qp, min(psn - req->unacked_psn,
					       shca_swr_end(wr) - req->unacked_psn));
	}
	return shca_requester_active(qp);
}

static void trace_retry(struct shca_qp *qp, enum shca_retry_cause cause)
{
	trace_softhca_retry(qp->qpn, cause, qp->requester.unacked_psn & SHCA_PSN_MASK);
}

static void retry(struct shca_qp *qp, enum shca_retry_cause cause)
{
	struct shca_requester *req = &qp->requester;

	if (!req->retries) {
		shca_flight_fail(qp, IB_WC_RETRY_EXC_ERR);
		return;
	}
	trace_retry(qp, cause);
	req->retries--;
	req->gone_back = true;
	shca_flight_rewind(qp);
}

/* Every packet behind a gap tells of it. Only the first is news. */
static void report_gap(struct shca_qp *qp, enum shca_counter counter)
{
	struct shca_requester *req = &qp->requester;

	if (req->gone_back || req->next_psn == req->unacked_psn || !shca_requester_active(qp))
		return;
	shca_qp_count(qp, counter);
	shca_recovery_loss(&req->recovery);
	shca_recovery_stop(&req->recovery);
	retry(qp, SHCA_RETRY_GAP);
}

static void handle_rnr(struct shca_qp *qp, u8 timer)
{
	struct shca_requester *req = &qp->requester;
	u64 backoff = RNR_BACKOFF_NS << req->rnr_naks / RNR_NAKS_PER_DOUBLING;

	/* Nothing has been sent since the last one, so this is its duplicate. */
	if (req->next_psn == req->unacked_psn)
		return;

	shca_qp_count(qp, SHCA_RNR_NAK_RETRY_ERR);
	if (!req->rnr_retries) {
		shca_flight_fail(qp, IB_WC_RNR_RETRY_EXC_ERR);
		return;
	}
	if (qp->attr.rnr_retry != RNR_RETRY_FOR_EVER)
		req->rnr_retries--;
	if (req->rnr_naks < RNR_DOUBLINGS * RNR_NAKS_PER_DOUBLING)
		req->rnr_naks++;

	trace_retry(qp, SHCA_RETRY_RNR);
	/* The peer is alive, which is all that the other counter doubts. */
	req->retries = qp->attr.retry_cnt;
	shca_recovery_loss(&req->recovery);
	shca_recovery_stop(&req->recovery);
	shca_flight_rewind(qp);
	shca_engine_pause(&req->engine, max(shca_rnr_delay(timer), backoff));
}

/*
 * The peer goes no further until we confirm, by a skip in place of what is left
 * of the request. So no ACK can cover the request before we know of its failure.
 */
static void handle_refusal(struct shca_qp *qp)
{
	struct shca_requester *req = &qp->requester;
	struct shca_swr *wr = shca_flight_oldest(qp);

	if (wr->refused)
		return;
	wr->refused = true;
	shca_engine_outdate_fault(&req->engine);
	req->retries = qp->attr.retry_cnt;
	shca_recovery_stop(&req->recovery);
	shca_flight_rewind(qp);
}

static void handle_nak(struct shca_qp *qp, u8 syndrome)
{
	switch (syndrome) {
	case SHCA_NAK_SEQUENCE:
		report_gap(qp, SHCA_PACKET_SEQ_ERR);
		break;
	case SHCA_NAK_INVALID:
		shca_flight_fail(qp, IB_WC_REM_INV_REQ_ERR);
		break;
	case SHCA_NAK_ACCESS:
		shca_flight_fail(qp, IB_WC_REM_ACCESS_ERR);
		break;
	case SHCA_NAK_OPERATION:
		shca_flight_fail(qp, IB_WC_REM_OP_ERR);
		break;
	case SHCA_NAK_REFUSED:
		if (READ_ONCE(qp->tolerant))
			handle_refusal(qp);
		else
			shca_flight_fail(qp, IB_WC_BAD_RESP_ERR);
		break;
	default:
		shca_flight_fail(qp, IB_WC_BAD_RESP_ERR);
	}
}

/* Whether @run is the next part of the answer that @wr waits for. */
static bool answer_fits(const struct shca_qp *qp, const struct shca_swr *wr,
			const struct shca_pkt *run, u32 offset)
{
	u32 left = shca_swr_end(wr) - qp->requester.unacked_psn;
	bool last = run->flags & SHCA_LAST;

	switch (wr->type->verb) {
	case SHCA_READ:
		/* The answer to a duplicate may end before the READ does. */
		return run->verb == SHCA_READ_RESPONSE && run->npkts <= left &&
		       (last || run->npkts < left) &&
		       run->len == min(run->npkts * qp->attr.mtu, wr->len - offset);
	case SHCA_CMP_SWAP:
	case SHCA_FETCH_ADD:
		return run->verb == SHCA_ATOMIC_ACK && !run->len;
	case SHCA_FLUSH:
	case SHCA_ATOMIC_WRITE:
		return run->verb == SHCA_READ_RESPONSE && last && !run->len;
	default:
		return false;
	}
}

static bool place_answer(struct shca_qp *qp, const struct shca_pkt *run,
			 struct shca_cursor *payload)
{
	struct shca_swr *wr = shca_flight_oldest(qp);
	u32 offset = (qp->requester.unacked_psn - wr->psn) * qp->attr.mtu;
	struct shca_cursor to = shca_cursor_keyed(&qp->accessor, IB_ACCESS_LOCAL_WRITE, wr->sge,
						  offset);
	struct shca_engine *engine = &qp->requester.engine;
	u64 value = run->value;
	struct shca_cursor original = shca_cursor_plain(&value, 0);
	bool placed;

	if (!answer_fits(qp, wr, run, offset)) {
		shca_flight_fail(qp, IB_WC_BAD_RESP_ERR);
		return false;
	}
	if (run->verb == SHCA_ATOMIC_ACK)
		placed = shca_engine_copy(engine, &to, &original, sizeof(value));
	else
		placed = shca_engine_copy(engine, &to, payload, run->len);

	if (!placed && to.faulted)
		shca_flight_fail(qp, IB_WC_LOC_PROT_ERR);
	return placed;
}

/*
 * A responder that breaks a READ off sends none of the rest. Its NAK may name data
 * that we have, since part of a batch that its stack has refused can have gone.
 * Returns false for any other response.
 */
static bool handle_late_nak(struct shca_qp *qp, const struct shca_pkt *run)
{
	const struct shca_swr *wr = shca_flight_oldest(qp);
	struct shca_requester *req = &qp->requester;

	if (!shca_requester_active(qp) || !wr || !wr->started || wr->type->verb != SHCA_READ ||
	    ((run->psn - wr->psn) & SHCA_PSN_MASK) >= req->unacked_psn - wr->psn)
		return false;
	if (run->syndrome == SHCA_NAK_ACCESS || run->syndrome == SHCA_NAK_REFUSED) {
		handle_nak(qp, run->syndrome);
		return true;
	}
	/* This costs no retry and moves no deadline, so it is had once for each progress. */
	if ((run->syndrome & SHCA_AETH_KIND) != SHCA_AETH_RNR || req->gone_back)
		return false;
	req->gone_back = true;
	shca_flight_rewind(qp);
	return true;
}

/*
 * The one entry for responses, from either link. Returns true if @run is an answer
 * and has been placed. It counts once shca_response_progress() has passed it.
 */
bool shca_response_handle(struct shca_qp *qp, const struct shca_pkt *run,
			  struct shca_cursor *payload)
{
	struct shca_requester *req = &qp->requester;
	u32 ahead = (run->psn - req->unacked_psn) & SHCA_PSN_MASK;
	u32 psn = req->unacked_psn + ahead;
	u8 kind = run->syndrome & SHCA_AETH_KIND;
	bool executed = kind == SHCA_AETH_ACK;
	bool is_ack = run->verb == SHCA_ACK && executed;

	lockdep_assert_held(&req->engine.lock);

	/* A duplicate, or the answer to nothing that we sent. */
	if (!shca_requester_active(qp) || ahead >= req->unsent_psn - req->unacked_psn) {
		if (!handle_late_nak(qp, run)) {
			shca_qp_count_many(qp, SHCA_STALE_RESPONSES, run->npkts);
			shca_explain_stale(qp, run);
		}
		return false;
	}
	/* A NAK is for the packet that is missing, but was sent for a later one. */
	shca_recovery_heard(&req->recovery, executed ? psn : req->unsent_psn);
	if (shca_psn_before(req->executed_psn, psn + executed))
		req->executed_psn = psn + executed;

	/* An ACK covers its own PSN. Any other response covers those before it. */
	if (!acknowledge(qp, psn + is_ack))
		report_gap(qp, SHCA_IMPLIED_NAK_SEQ_ERR);
	else if (kind == SHCA_AETH_RNR)
		handle_rnr(qp, run->syndrome & SHCA_AETH_VALUE);
	else if (!executed)
		handle_nak(qp, run->syndrome);
	else if (!is_ack && !shca_flight_oldest(qp)->refused)
		return place_answer(qp, run, payload);
	return false;
}

/* The engine's timer has fired, for this reason or another. */
void shca_response_overdue(struct shca_qp *qp)
{
	switch (shca_recovery_check(&qp->requester.recovery)) {
	case SHCA_TIMED_OUT:
		shca_qp_count(qp, SHCA_LOCAL_ACK_TIMEOUT_ERR);
		retry(qp, SHCA_RETRY_TIMEOUT);
		break;
	case SHCA_PROBE_DUE:
		shca_qp_count(qp, SHCA_TAIL_PROBES);
		trace_retry(qp, SHCA_RETRY_PROBE);
		shca_flight_rewind(qp);
		break;
	case SHCA_IN_TIME:
		break;
	}
}
