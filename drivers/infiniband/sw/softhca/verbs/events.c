// SPDX-License-Identifier: GPL-2.0
/*
 * Calling the consumer back. Each of these runs in an engine of a live QP, which
 * keeps that QP, its CQs and its SRQ from being destroyed, or in a CQ's own timer.
 */
#include "verbs/verbs.h"

void shca_env_cq_notify(struct shca_cq *cq)
{
	struct ib_cq *ibcq = cq->owner;

	if (ibcq->comp_handler && shca_unread_admit(&to_vcq(ibcq)->unread))
		ibcq->comp_handler(ibcq, ibcq->cq_context);
}

static void explain_overrun(struct ib_cq *ibcq, bool injected)
{
	struct shca_note note = { &to_device(ibcq->device)->port.hca, NULL, SHCA_NOTE_EVENT,
				  IB_EVENT_CQ_ERR };
	struct shca_story story = {};

	if (injected)
		shca_tell(&story, "the overrun of a CQ was injected");
	else
		shca_tell(&story, "a CQ has overrun: all its %d entries were waiting to be polled",
			  ibcq->cqe);
	shca_journal_add(&note, to_vcq(ibcq)->account, &story);
}

void shca_env_cq_overrun(struct shca_cq *cq, bool injected)
{
	struct ib_cq *ibcq = cq->owner;
	struct ib_event event = {
		.device = ibcq->device,
		.element.cq = ibcq,
		.event = IB_EVENT_CQ_ERR,
	};

	explain_overrun(ibcq, injected);
	if (ibcq->event_handler)
		ibcq->event_handler(&event, ibcq->cq_context);
}

void shca_env_srq_limit(struct shca_rq *srq)
{
	struct ib_srq *ibsrq = srq->owner;
	struct ib_event event = {
		.device = ibsrq->device,
		.element.srq = ibsrq,
		.event = IB_EVENT_SRQ_LIMIT_REACHED,
	};

	if (ibsrq->event_handler && shca_unread_admit(&to_vsrq(ibsrq)->unread))
		ibsrq->event_handler(&event, ibsrq->srq_context);
}

void shca_env_qp_event(struct shca_qp *qp, enum ib_event_type type)
{
	struct ib_qp *ibqp = qp->owner;
	struct ib_event event = { .device = ibqp->device, .element.qp = ibqp, .event = type };

	if (ibqp->event_handler && shca_unread_admit(&to_vqp(ibqp)->unread))
		ibqp->event_handler(&event, ibqp->qp_context);
}
