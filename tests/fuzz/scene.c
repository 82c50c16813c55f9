// SPDX-License-Identifier: GPL-2.0
/* Making the objects that the first steps of an input ask for, and playing the other steps. */
#include "scene.h"

#define SMALL_REGION	(4 * SHCA_MAX_MTU)
#define LARGE_REGION	(5 * SHCA_SLICE_BYTES / 2)
#define GUARDED_REGION	1024
#define IOVA		0x100000
/* An input ends early when it has moved this many bytes, so that none takes long. */
#define WORK_MAX	(4 << 20)

struct scene scene;

static const struct action common[] = {
	{ 30, requests_send },
	{ 20, requests_receive },
	{ 6, requests_poll },
	{ 30, conditions_wait },
	{ 8, conditions_change },
	{ 2, conditions_inject },
	{ 3, conditions_evict },
	{ 2, conditions_ambush },
	{ 10, lending_lend },
	{ 5, lending_recall, .races = true },
	{ 5, states_change, .races = true },
	{ 2, states_connect, .races = true },
	{ 2, states_destroy, .races = true },
	{}
};

static struct rig_mr *filled_region(struct shca_pd *pd, u32 access, u8 byte)
{
	struct rig_mr *mr = rig_mr(pd, IOVA, GUARDED_REGION, access);

	oracle_fill(mr, 0, GUARDED_REGION, byte);
	return mr;
}

void scene_make_xrc_srq(struct side *side, u32 index)
{
	struct rig_srq *srq = rig_srq(index ? &side->node->other_pd : &side->node->pd, 7,
				      SCENE_SGES);

	srq->rq.cq = &side->xrc_cq->cq;
	side->xrc_srq[index] = srq;
	side->xrcd->srqs.slot[index + 1] = &srq->rq;
}

static void make_side(struct side *side, struct rig_node *node)
{
	struct shca_pd *pds[] = { &node->pd, &node->other_pd };
	struct shca_pd *foreign = env_keep(sizeof(*foreign));

	side->node = node;
	side->xrcd = env_keep(sizeof(*side->xrcd));
	side->xrc_cq = rig_cq(31, true);
	side->key_cq = rig_cq(SCENE_LOANS, true);
	for (u32 i = 0; i < ARRAY_SIZE(pds); i++) {
		side->open[i] = rig_mr(pds[i], IOVA, scene.region_size, RIG_ALL_ACCESS);
		side->ah[i] = rig_ah(node, pds[i]);
		side->ticket[i] = rig_ticket(&node->pd, side->key_cq);
		scene_make_xrc_srq(side, i);
	}
	side->srq = rig_srq(pds[maybe(50)], 7, SCENE_SGES);
	side->paged = rig_mr(&node->pd, IOVA, scene.region_size, RIG_ALL_ACCESS);
	if (maybe(70))
		rig_page_on_demand(side->paged);

	shca_pd_init(foreign, &node->hca.keys, node->fates);
	side->foreign = filled_region(foreign, RIG_ALL_ACCESS, SECRET);
	side->private = filled_region(&node->pd, IB_ACCESS_LOCAL_WRITE, scene.wild ? 0 : SECRET);
	side->read_only = filled_region(&node->pd, IB_ACCESS_REMOTE_READ | IB_ACCESS_MW_BIND,
					READ_ONLY);
}

static void make_strict(struct shca_qp *qp)
{
	qp->lateness = PICK(1000, 100000, NSEC_PER_MSEC);
	shca_ring_narrow(&qp->sq.ring, 1 + input_below(3), true);
}

static void make_end(struct end *end, enum shca_service service)
{
	static u64 taken[SCENE_ENDS][2][SCENE_TAKEN];
	u32 index = end - scene.ends;
	struct side *side = &scene.sides[index % 2];
	bool kernel = maybe(20) && !scene.wild && service != SHCA_XRC;
	struct rig_qp_init init = {
		.service = service,
		.max_sge = SCENE_SGES,
		.kernel_sq = kernel,
		.kernel_rq = kernel,
		.kernel_cqs = kernel,
	};

	init.signal_all = maybe(50);
	init.send_depth = maybe(3) ? 1023 : PICK(15, 15, 3, 127);
	init.recv_depth = PICK(15, 15, 1, 127);
	init.cq_depth = maybe(5) ? PICK(1, 7, 2047) : 255;
	if (service == SHCA_XRC)
		init.xrcd = index % 2 ? side->xrcd : NULL;
	else if (maybe(30))
		init.srq = side->srq;

	end->side = side;
	end->peer = &scene.ends[index ^ 1];
	end->inward = rig_path(scene.sides[!(index % 2)].node);
	end->rig = rig_qp(side->node, init);
	end->qp = &end->rig->qp;
	for (u32 i = 0; i < 2; i++)
		end->taken[i].wr_id = taken[index][i];
	if (kernel && service == SHCA_UD && !index)
		end->qp->qpn = SHCA_GSI_QPN;
	if (!kernel && maybe(12))
		make_strict(end->qp);
	end->rig->recv_cq->cq.stamps = !kernel && maybe(20);
}

void scene_make(const u8 *data, size_t size, bool wild)
{
	static struct request requests[SCENE_REQUESTS];

	scene = (struct scene) { .wild = wild, .requests = requests };
	rig.xmit = scene_xmit;
	rig.capture = oracle_check_frame;
	rig.taken = oracle_taken;
	rig.completed = oracle_completed;
	env.other_cpu = conditions_other_cpu;

	input_start(data, size);
	input_step();
	env.rng.state = input_byte();
	env.two_cpus = maybe(50);
	rig.ipv6 = maybe(50);
	rig.local = maybe(wild ? 50 : 15);
	scene.deaf = !wild && maybe(60);
	scene.end_count = maybe(40) ? 4 : 2;
	scene.region_size = maybe(15) ? LARGE_REGION : SMALL_REGION;
	rig.page_shift = maybe(25) && scene.region_size == SMALL_REGION ? 9 : 12;
	for (u32 i = 0; i < 2; i++)
		make_side(&scene.sides[i], &rig.node[i]);
	scene.lazy = maybe(20);

	for (struct end *end = scene.ends; end < scene.ends + scene.end_count; end += 2) {
		enum shca_service service;

		input_step();
		service = PICK(SHCA_RC, SHCA_RC, SHCA_RC, SHCA_XRC, SHCA_UC, SHCA_UD);
		make_end(end, service);
		make_end(end + 1, service);
		input_step();
		states_connect(end);
	}
}

struct end *scene_end(u32 qpn)
{
	for (struct end *end = scene.ends; end < scene.ends + scene.end_count; end++)
		if (end->qp && end->qp->qpn == qpn)
			return end;
	return NULL;
}

enum shca_tx_result scene_xmit(struct shca_frame *frame)
{
	bool refused = rng_percent(&env.rng, scene.refusals);

	oracle_check_frame(frame);
	rig_trace_frame(refused ? "refused" : "sent", frame);
	if (refused || scene.deaf)
		shca_env_frame_free(frame);
	else
		rig_deliver_after(frame, RIG_LINK_NS);
	return refused ? scene.refusal : SHCA_TX_SENT;
}

static u64 work_done(void)
{
	u64 bytes = (u64)rig.frames * SHCA_STEP_COST;

	for (u32 i = 0; i < rig.qps; i++)
		bytes += rig.qp[i]->usage.received_bytes.counter;
	return bytes;
}

static u32 total_weight(const struct action *action)
{
	return action->run ? action->weight + total_weight(action + 1) : 0;
}

static const struct action *choose(const struct action *own)
{
	u32 lot = input_below(total_weight(common) + total_weight(own));
	const struct action *action = common;

	while (lot >= action->weight) {
		lot -= action->weight;
		action = action[1].run ? action + 1 : own;
	}
	return action;
}

static void finish(void)
{
	struct end *beyond = scene.ends + scene.end_count;

	TRACE("the input has ended");
	conditions_calm();
	env_run();
	requests_poll_all();
	for (struct end *end = scene.ends; end < beyond; end++)
		oracle_check_at_rest(end);
	for (struct end *end = scene.ends; end < beyond; end++)
		states_close(end);
	for (u32 i = 0; i < 2; i++) {
		lending_finish(&scene.sides[i]);
		oracle_check_memory(&scene.sides[i]);
	}
}

/* Runs the rest of the input, with the target's own @actions among the common ones. */
void scene_play(const struct action *actions)
{
	for (u32 step = 0; input_step() && work_done() < WORK_MAX; step++) {
		const struct action *action = choose(actions);
		struct end *end = &scene.ends[input_below(scene.end_count)];

		TRACE("step %u, at qp %#x", step, end->qp->qpn);
		env_begin_race();
		if (!maybe(25))
			states_revive(end);
		if (action->races)
			action->run(end);
		env_end_race();
		if (!action->races)
			action->run(end);
		if (!scene.lazy)
			requests_poll_all();
	}
	finish();
}
