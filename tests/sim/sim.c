// SPDX-License-Identifier: GPL-2.0
/* The kinds of run: a program in bad weather, also on pages that go, and on both links. */
#include "sim.h"

struct sim sim;

/* All that one end's program could observe. */
struct outcome {
	struct ib_uverbs_wc sends[SIM_OPS];
	struct ib_uverbs_wc receives[SIM_RECEIVES];
	unsigned long events;
	u32 local;
	u32 target;
	u32 received;
};

/* Apart from env.rng, so that the plan doesn't depend on the schedule. */
static struct rng plan_rng(u64 salt)
{
	return (struct rng) { ~test_seed ^ salt << 56 };
}

SEEDED_TEST(sim_faults)
{
	struct rng rng = plan_rng(1);

	plan_make(&rng, true);
	weather_make();
	world_make(&rng);
	program_run();
}

SEEDED_TEST(sim_paging)
{
	struct rng rng = plan_rng(3);

	plan_make(&rng, true);
	weather_make();
	world_make(&rng);
	evictions_make();
	program_run();
}

static void record(const struct end *end, struct outcome *outcome)
{
	memset(outcome, 0, sizeof(*outcome));
	for (u32 i = 0; i < end->count; i++)
		outcome->sends[i] = end->ops[i].wc;
	for (u32 i = 0; i < end->pool->count; i++)
		outcome->receives[i] = end->pool->receives[i].wc;
	outcome->events = end->qp->events;
	outcome->local = arena_digest(&end->local);
	outcome->target = arena_digest(&end->target);
	outcome->received = arena_digest(&end->pool->arena);
}

static void run_on_link(bool local, struct outcome *outcomes)
{
	struct rng rng = plan_rng(2);

	TRACE("on the %s", local ? "local link" : "wire");
	rig.local = local;
	plan_make(&rng, false);
	world_make(&rng);
	program_run();

	for (struct end *end = sim.ends; end < sim.ends + sim.end_count; end++) {
		record(end, outcomes++);
		CHECK_EQ(rig_count(end->qp->node, local ? SHCA_SENT_PKTS : SHCA_LOCAL_REQUESTS), 0);
	}
}

static void compare_completions(const char *what, const struct ib_uverbs_wc *wire,
				const struct ib_uverbs_wc *local, u32 count)
{
	for (u32 i = 0; i < count; i++)
		CHECK_THAT(!memcmp(&wire[i], &local[i], sizeof(*wire)),
			   "%s %u completes differently", what, i);
}

SEEDED_TEST(sim_links_agree)
{
	static struct outcome wire[SIM_ENDS], local[SIM_ENDS];

	run_on_link(false, wire);
	rig_stop();
	rig_start(test_seed);
	run_on_link(true, local);

	for (u32 i = 0; i < sim.end_count; i++) {
		test_context("qp %#x, between the links", sim.ends[i].qp->qp.qpn);
		compare_completions("request", wire[i].sends, local[i].sends, sim.ends[i].count);
		compare_completions("receive", wire[i].receives, local[i].receives,
				    sim.ends[i].pool->count);
		CHECK_EQ(local[i].events, wire[i].events);
		CHECK_EQ(local[i].local, wire[i].local);
		CHECK_EQ(local[i].target, wire[i].target);
		CHECK_EQ(local[i].received, wire[i].received);
	}
}
