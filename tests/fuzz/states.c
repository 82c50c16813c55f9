// SPDX-License-Identifier: GPL-2.0
/* Connecting, changing and destroying QPs, in the ways that verbs/ allows. */
#include "scene.h"

static void modify(struct end *end, enum ib_qp_state to)
{
	struct shca_qp_attr attr = end->rig->attr;
	enum ib_qp_state from = shca_qp_state(end->qp);

	if (end->destroyed)
		return;
	TRACE("qp %#x from state %u to %u", end->qp->qpn, from, to);
	if (to == IB_QPS_INIT)
		attr = (struct shca_qp_attr) { .qkey = attr.qkey, .access = attr.access };
	else if (to == IB_QPS_ERR)
		attr = end->qp->attr;
	else if (to == IB_QPS_SQD && from != to)
		end->rig->events &= ~BIT(IB_EVENT_SQ_DRAINED);

	/* It fails only if the last flushes of SQE have overrun a CQ, or an engine has raced it. */
	if (shca_qp_modify(end->qp, from, to, &attr))
		CHECK(shca_qp_state(end->qp) >= (env.two_cpus ? IB_QPS_SQE : IB_QPS_ERR) &&
		      shca_qp_state(end->qp) != from);
	if (to == IB_QPS_RESET)
		oracle_reset(end);
}

/* Those that can change in SQD. */
static void choose_limits(struct shca_qp_attr *attr)
{
	if (maybe(8))
		attr->access = input_byte() & SHCA_ACCESS_REMOTE;
	attr->timeout = PICK(12, 12, 14, 0);
	attr->retry_cnt = PICK(7, 7, 1, 0);
	attr->rnr_retry = PICK(7, 7, 2, 0);
	attr->min_rnr_timer = PICK(1, 12, 14, 0);
	attr->max_rd_atomic = PICK(16, 16, 2, 1, 0);
	attr->max_dest_rd_atomic = PICK(16, 16, 16, 2, 1, 1, 128, 0);
}

static bool has_failed(const struct end *end)
{
	return shca_qp_state(end->qp) == IB_QPS_ERR;
}

/* A late packet can fail a QP on its way up. */
static void reconnect(struct end *end)
{
	struct end *both[] = { end, end->peer };

	for (u32 i = 0; i < 2; i++)
		modify(both[i], IB_QPS_RESET);
	for (u32 i = 0; i < 2; i++)
		for (enum ib_qp_state to = IB_QPS_INIT; to <= IB_QPS_RTS; to++)
			if (!has_failed(both[i]))
				modify(both[i], to);
}

/* With new attributes, on which the two ends mostly agree. */
void states_connect(struct end *end)
{
	u32 mtu = PICK(256, 256, 256, 1024, 4096), psn = SHCA_PSN_MASK - input_below(40);
	bool tolerant = maybe(50);

	for (u32 i = 0; i < 2; i++, end = end->peer) {
		struct shca_qp_attr *attr = &end->rig->attr;

		rig_aim(end->rig, maybe(2) ? 0x777 : end->peer->qp->qpn);
		attr->mtu = end->qp->service == SHCA_UD ? SHCA_MAX_MTU : maybe(5) ? 512 : mtu;
		attr->rq_psn = psn;
		attr->sq_psn = (psn + (maybe(4) ? PICK(1, -1, -300) : 0)) & SHCA_PSN_MASK;
		choose_limits(attr);
		if (tolerant != maybe(5) && shca_qp_is_reliable(end->qp))
			end->qp->tolerant = true;
	}
	reconnect(end);
}

/* Most bad input ends a connection, and the steps after it would find nothing to do. */
void states_revive(struct end *end)
{
	if (shca_qp_state(end->qp) == IB_QPS_SQE)
		modify(end, IB_QPS_RTS);
	if (shca_qp_state(end->qp) == IB_QPS_SQD && maybe(10))
		modify(end, IB_QPS_RTS);
	if (!has_failed(end) && !has_failed(end->peer) &&
	    (end->destroyed || shca_qp_takes_sends(end->qp) || !maybe(20)))
		return;
	if (has_failed(end) && !end->qp->lateness) {
		modify(end, IB_QPS_ERR);
		requests_poll_all();
		oracle_check_flushed(end);
	}
	reconnect(end);
}

static void kill(struct end *end)
{
	struct shca_story story = {};

	shca_tell(&story, "it was killed");
	rcu_read_lock();
	shca_qp_kill(end->qp, &story);
	rcu_read_unlock();
}

void states_change(struct end *end)
{
	static const u8 next[] = {
		[IB_QPS_RESET] = IB_QPS_INIT, [IB_QPS_INIT] = IB_QPS_RTR, [IB_QPS_RTR] = IB_QPS_RTS,
		[IB_QPS_RTS] = IB_QPS_SQD, [IB_QPS_SQD] = IB_QPS_RTS, [IB_QPS_SQE] = IB_QPS_RTS,
		[IB_QPS_ERR] = IB_QPS_RESET,
	};
	enum ib_qp_state state = shca_qp_state(end->qp);

	if (maybe(8)) {
		kill(end);
	} else if (maybe(20)) {
		modify(end, state == IB_QPS_RESET || maybe(50) ? IB_QPS_RESET : IB_QPS_ERR);
	} else if (state == IB_QPS_SQD && maybe(30)) {
		choose_limits(&end->rig->attr);
		modify(end, state);
	} else {
		do {
			modify(end, next[shca_qp_state(end->qp)]);
		} while (!end->destroyed && shca_qp_state(end->qp) < IB_QPS_RTS && maybe(70));
	}
}

static void destroy_srq(struct side *side, u32 index)
{
	struct rig_srq *srq = side->xrc_srq[index];

	TRACE("srq %u is destroyed", index + 1);
	side->xrcd->srqs.slot[index + 1] = NULL;
	side->xrc_srq[index] = NULL;
	for (u32 i = 0; i < rig.qps; i++)
		if (rig.qp[i]->qp.xrcd == side->xrcd)
			shca_qp_forget_srq(&rig.qp[i]->qp, &srq->rq);
	SCENE_FREE(srq->rq.ring.shared, ring_bytes(&srq->rq.ring));
	SCENE_FREE(srq, sizeof(*srq));
}

static void destroy_cq(struct rig_cq *cq, struct end *end)
{
	shca_cq_forget(&cq->cq, end->qp->owner);
	env_cancel(&cq->moderation);
	SCENE_FREE(&cq->cq, sizeof(cq->cq));
}

/* Packets, workers and timers still find the QP, as they may for a grace period. */
void states_destroy(struct end *end)
{
	struct side *target = &scene.sides[1];
	u32 srq = maybe(25);

	if (end->qp->service == SHCA_XRC && !maybe(10)) {
		if (target->xrc_srq[srq])
			destroy_srq(target, srq);
		if (!maybe(30))
			scene_make_xrc_srq(target, srq);
		return;
	}
	if (end->destroyed || !maybe(10))
		return;
	TRACE("qp %#x is destroyed", end->qp->qpn);
	shca_qp_shutdown(end->qp);
	end->destroyed = true;
	oracle_reset(end);
	destroy_cq(end->rig->send_cq, end);
	destroy_cq(end->rig->recv_cq, end);
	SCENE_FREE(end->qp->sq.ring.shared, ring_bytes(&end->qp->sq.ring));
}

/* At the end of the input. */
void states_close(struct end *end)
{
	if (end->destroyed) {
		/* rig_stop() shuts it down once more. */
		ASAN_UNPOISON_MEMORY_REGION(end->qp->sq.ring.shared, ring_bytes(&end->qp->sq.ring));
	} else if (shca_qp_state(end->qp) != IB_QPS_RESET) {
		modify(end, IB_QPS_ERR);
		env_run();
		requests_poll_all();
		oracle_check_flushed(end);
	}
}
