// SPDX-License-Identifier: GPL-2.0
/*
 * The application, which carries out the plan. It sleeps on its CQs when it has
 * nothing to post, so a lost wake-up leaves the run with work undone.
 */
#include "sim.h"

static struct program {
	struct env_event turn;
	u32 think_ns;
	/* In percent, at each turn or each chance. */
	u32 receive_eagerness;
	u32 drains;
	u32 races;
} program;

static u32 make_sges(struct rxe_sge *sge, const struct arena *arena, const struct pieces *pieces)
{
	for (u32 i = 0; i < pieces->count; i++) {
		sge[i] = rig_sge(arena->mr, pieces->at[i].offset, pieces->at[i].len);
		if (!sge[i].length)
			sge[i].lkey = 0;
	}
	return pieces->count;
}

static void name_remote(struct rxe_send_wr *wr, const struct end *peer, const struct op *op)
{
	u64 addr = op->grant.zero_based ? op->remote - op->grant.offset :
					  peer->target.mr->key.extent.iova + op->remote;
	u32 rkey = grant_key(peer, &op->grant) ^ (op->flaw == BAD_RKEY);
	bool swaps = op->opcode == IB_WR_ATOMIC_CMP_AND_SWP;

	if (op_is_atomic(op)) {
		wr->wr.atomic.remote_addr = addr;
		wr->wr.atomic.rkey = rkey;
		wr->wr.atomic.compare_add = swaps ? op->compare : op->operand;
		wr->wr.atomic.swap = swaps ? op->operand : 0;
	} else if (op->opcode == IB_WR_FLUSH) {
		wr->wr.flush.remote_addr = addr;
		wr->wr.flush.rkey = rkey;
		wr->wr.flush.length = op->len;
		wr->wr.flush.type = SHCA_FLUSH_GLOBAL;
	} else {
		wr->wr.rdma.remote_addr = addr;
		wr->wr.rdma.rkey = rkey;
	}
}

static void name_bind(struct rxe_send_wr *wr, const struct end *end, const struct grant *grant)
{
	wr->wr.mw.addr = end->target.mr->key.extent.iova + grant->offset;
	wr->wr.mw.length = grant->len;
	wr->wr.mw.mr_lkey = end->target.mr->key.value;
	wr->wr.mw.mw_rkey = end->windows[grant->window - 1].key->value;
	wr->wr.mw.rkey = grant_key(end, grant);
	wr->wr.mw.access = SHCA_ACCESS_REMOTE | (grant->zero_based ? IB_ZERO_BASED : 0);
}

static struct rxe_send_wr make_wr(const struct end *end, const struct op *op)
{
	struct rxe_send_wr wr = {
		.wr_id = op - end->ops,
		.opcode = op->opcode,
		.send_flags = op->flags,
		.ex.imm_data = op->imm,
	};

	if (end->init.service == SHCA_UD) {
		wr.wr.ud.remote_qpn = end->peer->qp->qp.qpn;
		wr.wr.ud.remote_qkey = RIG_QKEY;
		wr.wr.ud.ah_num = end->ah;
	} else if (op->opcode == IB_WR_BIND_MW) {
		name_bind(&wr, end, &op->grant);
	} else if (op->opcode == IB_WR_LOCAL_INV) {
		wr.ex.invalidate_rkey = grant_key(end, &op->grant);
	} else if (op->opcode == IB_WR_SEND_WITH_INV) {
		wr.ex.invalidate_rkey = grant_key(end->peer, &op->grant);
	} else if (!op_is_send(op)) {
		name_remote(&wr, end->peer, op);
	}
	return wr;
}

static bool can_send(const struct end *end)
{
	const struct op *op = &end->ops[end->posted];

	return end->posted < end->count && end->posted - end->completed < end->init.send_depth &&
	       (!op->after || op->after->done) && end->peer->pool->posted >= op->receives_needed;
}

/* Returns whether the doorbell has to be rung. */
static bool post_send(struct end *end)
{
	const struct op *op = &end->ops[end->posted++];
	struct shca_ring *ring = &end->qp->qp.sq.ring;
	struct rxe_send_wr wr = make_wr(end, op);
	struct rxe_sge sge[SHCA_MAX_SGE];
	u32 count = make_sges(sge, &end->local, &op->pieces);

	TRACE("qp %#x posts %llu: opcode %u flags %#x len %u remote %u window %u flaw %u",
	      end->qp->qp.qpn, wr.wr_id, op->opcode, op->flags, op->len, op->remote,
	      op->grant.window, op->flaw);
	if (op->data)
		arena_store(&end->local, &op->pieces, op->data);
	if (op->flaw == BAD_LKEY) {
		u32 last = count - 1;

		while (!sge[last].length)
			last--;
		sge[last].lkey ^= 1;
	}

	if (op->opcode == IB_WR_ATOMIC_WRITE)
		rig_fill_send(ring, &wr, &op->operand, sizeof(op->operand));
	else if (op->flags & IB_SEND_INLINE)
		rig_fill_send(ring, &wr, op->data, op->len);
	else
		rig_fill_send(ring, &wr, sge, count);
	return rig_publish(ring);
}

static bool can_receive(const struct pool *pool)
{
	return pool->posted < pool->count && pool->posted - pool->completed < pool->depth;
}

static void post_receive(struct end *end)
{
	struct pool *pool = end->pool;
	const struct receive *receive = &pool->receives[pool->posted];
	struct rxe_sge sge[SHCA_MAX_SGE];
	u32 count = make_sges(sge, &pool->arena, &receive->pieces);

	TRACE("qp %#x posts receive %u: len %u", end->qp->qp.qpn, pool->posted,
	      receive->pieces.len);
	for (u32 i = 0; i < count; i++)
		sge[i].lkey ^= receive->bad_key;
	rig_post_recv(end->qp, pool->posted++, sge, count);
}

static void ring_doorbell(struct env_event *doorbell)
{
	struct end *end = container_of(doorbell, struct end, doorbell);

	CHECK_EQ(shca_qp_doorbell(&end->qp->qp, SHCA_POSTER), 0);
}

/* Another thread posts in the middle of whatever the transport is doing. */
static void race(void)
{
	struct shca_engine *engine;
	struct end *end;

	if (!rng_percent(&env.rng, program.races))
		return;
	end = &sim.ends[rng_range(&env.rng, 0, sim.end_count - 1)];
	if (!can_send(end) || !post_send(end))
		return;

	/* A doorbell that would run a slice can't be nested in this one. */
	engine = &end->qp->qp.requester.engine;
	if (engine->lock.held)
		shca_engine_run(engine);
	else
		env_schedule(&end->doorbell, 0, ring_doorbell);
}

/* Receives first: the model expects one to have completed before its sender hears so. */
static void poll_all(void)
{
	struct ib_uverbs_wc wc;

	for (struct end *end = sim.ends; end < sim.ends + sim.end_count; end++) {
		shca_cq_arm(&end->qp->recv_cq->cq, SHCA_CQ_ARMED);
		while (rig_poll(end->qp->recv_cq, &wc))
			model_receive_completes(end, &wc);
	}
	for (struct end *end = sim.ends; end < sim.ends + sim.end_count; end++) {
		shca_cq_arm(&end->qp->send_cq->cq, SHCA_CQ_ARMED);
		while (rig_poll(end->qp->send_cq, &wc))
			model_send_completes(end, &wc);
		model_check_polled(end);
	}
}

/* An engine on the other CPU may fail the QP first. */
static void move(struct rig_qp *qp, enum ib_qp_state from, enum ib_qp_state to)
{
	TRACE("qp %#x to state %u", qp->qp.qpn, to);
	if (shca_qp_modify(&qp->qp, from, to, &qp->attr))
		CHECK(env.two_cpus && shca_qp_state(&qp->qp) >= IB_QPS_SQE);
}

static void drain_or_resume(struct rig_qp *qp)
{
	bool drained = qp->events & BIT(IB_EVENT_SQ_DRAINED);

	qp->events &= ~BIT(IB_EVENT_SQ_DRAINED);
	if (drained && shca_qp_state(&qp->qp) == IB_QPS_SQD)
		move(qp, IB_QPS_SQD, IB_QPS_RTS);
	else if (shca_qp_state(&qp->qp) == IB_QPS_RTS && rng_percent(&env.rng, program.drains))
		move(qp, IB_QPS_RTS, IB_QPS_SQD);
}

static void wake(void);

static void take_turn(struct env_event *turn)
{
	poll_all();
	for (struct end *end = sim.ends; end < sim.ends + sim.end_count; end++) {
		drain_or_resume(end->qp);
		while (can_receive(end->pool) && rng_percent(&env.rng, program.receive_eagerness))
			post_receive(end);
		for (u32 burst = RNG_PICK(&env.rng, 0, 1, 4, 64); burst && can_send(end); burst--)
			if (post_send(end))
				ring_doorbell(&end->doorbell);
	}
	for (struct end *end = sim.ends; end < sim.ends + sim.end_count; end++)
		if (can_send(end) || can_receive(end->pool))
			wake();
}

static void wake(void)
{
	if (!program.turn.place)
		env_schedule(&program.turn, rng_range(&env.rng, 0, program.think_ns), take_turn);
}

void program_run(void)
{
	program = (struct program) { .think_ns = RNG_PICK(&env.rng, 1000, 50000, 1000000) };
	program.receive_eagerness = RNG_PICK(&env.rng, 20, 70, 100);
	program.drains = RNG_PICK(&env.rng, 0, 0, 5);
	program.races = RNG_PICK(&env.rng, 0, 5, 30);
	rig.interrupt = wake;
	env.other_cpu = race;

	wake();
	env_run();
	for (struct end *end = sim.ends; end < sim.ends + sim.end_count; end++)
		model_check_quiet(end);

	sim.closing = true;
	for (struct end *end = sim.ends; end < sim.ends + sim.end_count; end++)
		rig_modify(end->qp, IB_QPS_ERR);
	env_run();
	for (struct end *end = sim.ends; end < sim.ends + sim.end_count; end++)
		model_check_closed(end);
}
