// SPDX-License-Identifier: GPL-2.0
/*
 * The requests between the send ring and the CQ. Each is a private copy, which
 * retransmissions read, and they complete in order.
 */
#include "transport/explain.h"
#include "transport/requester.h"
#include "transport/ticket.h"

/* Requests that take no PSN are not held back by the window. This bounds them. */
#define IN_FLIGHT_MAX 512

/* How long a QP that has nothing in flight keeps the memory for more than one request. */
#define IDLE_NS (10 * NSEC_PER_MSEC)

static struct shca_swr *find_memory(struct shca_qp *qp)
{
	struct shca_requester *req = &qp->requester;
	struct shca_swr *wr = req->spare;

	req->spare = NULL;
	if (wr)
		return wr;
	wr = list_first_entry_or_null(&req->idle, struct shca_swr, node);
	if (!wr)
		return shca_env_alloc(qp, shca_swr_size(&qp->sq));
	list_del(&wr->node);
	return wr;
}

static void free_idle(struct shca_requester *req)
{
	struct shca_swr *wr, *next;

	list_for_each_entry_safe(wr, next, &req->idle, node)
		shca_env_free(wr);
	INIT_LIST_HEAD(&req->idle);
}

/* At the end of each slice. */
void shca_flight_tidy(struct shca_qp *qp)
{
	struct shca_requester *req = &qp->requester;
	u64 now;

	if (req->in_flight_count || list_empty(&req->idle)) {
		req->idle_until = 0;
		return;
	}
	now = shca_env_now();
	if (!req->idle_until)
		req->idle_until = now + IDLE_NS;
	if (now < req->idle_until)
		shca_engine_wake_at(&req->engine, req->idle_until);
	else
		free_idle(req);
}

/*
 * Take the next request, which must be waiting in the ring. NULL means that one
 * in flight has to complete first: an idle QP always has its spare.
 */
struct shca_swr *shca_flight_add(struct shca_qp *qp)
{
	struct shca_requester *req = &qp->requester;
	struct shca_swr *wr;

	lockdep_assert_held(&req->engine.lock);

	if (req->in_flight_count == IN_FLIGHT_MAX)
		return NULL;
	wr = find_memory(qp);
	if (!wr)
		return NULL;

	shca_sq_take(&qp->sq, wr);
	list_add_tail(&wr->node, &req->in_flight);
	req->in_flight_count++;
	WRITE_ONCE(req->taken, req->taken + 1);
	req->last_len = wr->len;
	if (!req->next_wr)
		req->next_wr = wr;
	trace_softhca_post_send(qp->qpn, wr->wr_id, wr->type->verb, wr->len);
	if (unlikely(qp->lateness))
		shca_strict_admit(qp, wr);
	return wr;
}

static void leave_flight(struct shca_qp *qp, struct shca_swr *wr)
{
	struct shca_requester *req = &qp->requester;

	lockdep_assert_held(&req->engine.lock);

	if (req->next_wr == wr)
		req->next_wr = shca_flight_after(qp, wr);
	if (wr->started && wr->type->answered)
		req->unanswered--;
	list_del(&wr->node);
}

static void recycle(struct shca_requester *req, struct shca_swr *wr)
{
	req->in_flight_count--;
	if (req->spare)
		list_add(&wr->node, &req->idle);
	else
		req->spare = wr;
}

static void count_usage(struct shca_usage *usage, const struct shca_wr_type *type, u32 bytes)
{
	atomic64_add(1, &usage->requests);
	atomic64_add(bytes, type->scatters ? &usage->received_bytes : &usage->sent_bytes);
}

/* Tell the program of @wr, which has its status and is on no list. */
void shca_flight_report(struct shca_qp *qp, struct shca_swr *wr)
{
	struct shca_requester *req = &qp->requester;
	bool signal = shca_swr_is_signalled(qp, wr);
	struct shca_cqe cqe = {
		.wr_id = wr->wr_id,
		.status = wr->status,
		.opcode = wr->type->wc_opcode,
		.byte_len = wr->status == IB_WC_SUCCESS ? wr->len : 0,
	};

	count_usage(qp->usage, wr->type, cqe.byte_len);
	recycle(req, wr);
	if (unlikely(qp->lateness) && !signal) {
		req->unreleased++;
		return;
	}
	/* Whoever sees the completion may count on the slots. */
	for (; req->unreleased; req->unreleased--)
		shca_ring_release(&qp->sq.ring);
	shca_ring_release(&qp->sq.ring);
	if (signal)
		shca_qp_complete(qp, qp->send_cq, &cqe);
	if (unlikely(wr == req->fatal)) {
		req->fatal = NULL;
		shca_qp_start_flush(qp);
	}
}

/* Complete the oldest request. */
void shca_flight_complete(struct shca_qp *qp, enum ib_wc_status status)
{
	struct shca_swr *wr = shca_flight_oldest(qp);

	if (unlikely(status != IB_WC_SUCCESS)) {
		shca_explain_request(qp, wr, status);
		if (wr->started && wr->type->opcode == SOFTHCA_WR_ARM)
			shca_ticket_undo_arm(qp->accessor.pd, wr->arm.key);
	}
	wr->status = status;
	shca_engine_outdate_fault(&qp->requester.engine);
	leave_flight(qp, wr);
	if (unlikely(qp->lateness))
		shca_strict_finish(qp, wr);
	else
		shca_flight_report(qp, wr);
}

/* The state changes first, so that whoever sees the completion sees that too. */
void shca_flight_fail(struct shca_qp *qp, enum ib_wc_status status)
{
	if (!shca_qp_is_reliable(qp))
		shca_qp_fail(qp, IB_QPS_SQE);
	else if (shca_qp_fail(qp, IB_QPS_ERR))
		qp->requester.fatal = shca_flight_oldest(qp);
	shca_flight_complete(qp, status);
}

/*
 * Complete the oldest requests for as long as they are done. A request with a
 * local error reports it here, once all before it have completed.
 */
void shca_flight_retire(struct shca_qp *qp)
{
	struct shca_swr *wr;

	while (shca_requester_active(qp) && (wr = shca_flight_oldest(qp))) {
		if (wr->status != IB_WC_SUCCESS)
			shca_flight_fail(qp, wr->status);
		else if (wr->started &&
			 !shca_psn_before(qp->requester.unacked_psn, shca_swr_end(wr)))
			shca_flight_complete(qp, wr->refused ? IB_WC_REM_ACCESS_ERR :
							       IB_WC_SUCCESS);
		else
			break;
	}
}

/* Send on from @psn, which is not acknowledged. */
void shca_flight_go_back(struct shca_qp *qp, u32 psn)
{
	struct shca_swr *wr = shca_flight_oldest(qp);

	while (wr && wr->started && !shca_psn_before(psn, shca_swr_end(wr)))
		wr = shca_flight_after(qp, wr);
	qp->requester.next_psn = psn;
	qp->requester.next_wr = wr;
}

/* Send on from the oldest packet that is not acknowledged. */
void shca_flight_rewind(struct shca_qp *qp)
{
	qp->requester.next_psn = qp->requester.unacked_psn;
	qp->requester.next_wr = shca_flight_oldest(qp);
}

void shca_flight_drop(struct shca_qp *qp)
{
	struct shca_requester *req = &qp->requester;
	struct shca_swr *wr;

	while ((wr = list_first_entry_or_null(&req->finished, struct shca_swr, node))) {
		list_del(&wr->node);
		recycle(req, wr);
	}
	while ((wr = shca_flight_oldest(qp))) {
		leave_flight(qp, wr);
		recycle(req, wr);
	}
	free_idle(req);
	req->fatal = NULL;
	req->unreleased = 0;
	req->unsignalled = 0;
}
