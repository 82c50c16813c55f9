// SPDX-License-Identifier: GPL-2.0
/* Making the objects that a plan needs, and connecting its QPs. */
#include "sim.h"

static void make_pool(struct pool *pool, struct rig_node *node, struct rng *rng)
{
	/* An SRQ's receives are checked against its own PD, not the QP's. */
	struct shca_pd *pd = pool->shared ? &node->other_pd : &node->pd;

	arena_make(&pool->arena, pd, IB_ACCESS_LOCAL_WRITE, rng);
	if (pool->shared)
		pool->srq = rig_srq(pd, pool->depth, sim.max_sge);
}

static void make_end(struct end *end, struct rig_node *node, struct rng *rng)
{
	node->hca.mtu = sim.mtu;
	arena_make(&end->local, &node->pd, IB_ACCESS_LOCAL_WRITE, rng);
	arena_make(&end->target, &node->pd, RIG_ALL_ACCESS, rng);
	if (!end->pool->arena.mr)
		make_pool(end->pool, node, rng);
	end->windows[0].key = rig_mw(&node->pd, SHCA_KEY_WINDOW_1);
	end->windows[1].key = rig_mw(&node->pd, SHCA_KEY_WINDOW_2);
	end->ah = rig_ah(node, &node->pd);

	end->init.srq = end->pool->srq;
	end->init.recv_depth = end->pool->depth;
	end->qp = rig_qp(node, end->init);
}

static void connect_end(struct end *end)
{
	struct shca_qp_attr *attr = &end->qp->attr;

	rig_aim(end->qp, end->init.service == SHCA_UD ? 0 : end->peer->qp->qp.qpn);
	attr->mtu = sim.mtu;
	attr->sq_psn = end->first_psn;
	attr->rq_psn = end->peer->first_psn;
	attr->max_rd_atomic = end->max_rd_atomic;
	attr->max_dest_rd_atomic = end->peer->max_rd_atomic;
	attr->min_rnr_timer = rng_range(&env.rng, 1, 16);
	attr->timeout = rng_range(&env.rng, 10, 16);
	/* Where nothing is lost, no timeout may be needed to paper over a mistake. */
	if (!sim.lossy && !(end->flawed && sim_may_miss_a_nak()) && rng_percent(&env.rng, 50))
		attr->timeout = 0;
	rig_bring_up(end->qp);
}

void world_make(struct rng *rng)
{
	rig.ipv6 = rng_percent(rng, 50);
	rig.page_shift = RNG_PICK(rng, 9, 12, 12, 16);
	for (struct end *end = sim.ends; end < sim.ends + sim.end_count; end++)
		make_end(end, &rig.node[(end - sim.ends) % 2], rng);
	for (struct end *end = sim.ends; end < sim.ends + sim.end_count; end++)
		connect_end(end);
}
