// SPDX-License-Identifier: GPL-2.0
/* Regions that are paged on demand, and a process that keeps losing their pages. */
#include "sim.h"

static struct evictions {
	struct rig_mr *regions[3 * SIM_ENDS];
	u32 count;
	u32 left;
	u32 interval;
	struct env_event event;
} evictions;

static void evict(struct env_event *event)
{
	struct rig_mr *mr = evictions.regions[rng_range(&env.rng, 0, evictions.count - 1)];
	u32 length = mr->key.extent.length, offset = rng_range(&env.rng, 0, length);

	TRACE("key %#x loses pages from byte %u on", mr->key.value, offset);
	rig_set_pages(mr, offset, rng_range(&env.rng, 0, length - offset), RIG_ABSENT);
	if (evictions.left--)
		env_schedule(event, rng_range(&env.rng, 0, evictions.interval), evict);
}

static void page(struct rig_mr *mr)
{
	if (mr->state || (evictions.count && rng_percent(&env.rng, 25)))
		return;
	rig_page_on_demand(mr);
	evictions.regions[evictions.count++] = mr;
}

/* After world_make(). The slowest faults outlast the responder's patience. */
void evictions_make(void)
{
	evictions = (struct evictions) {
		.left = RNG_PICK(&env.rng, 0, 20, 300),
		.interval = RNG_PICK(&env.rng, 20000, 1000000, 50000000),
	};
	rig.fault_ns = RNG_PICK(&env.rng, 0, 30000, 3000000, 70000000);
	for (struct end *end = sim.ends; end < sim.ends + sim.end_count; end++) {
		page(end->target.mr);
		page(end->local.mr);
		page(end->pool->arena.mr);
	}
	evict(&evictions.event);
}
