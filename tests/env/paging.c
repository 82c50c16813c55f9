// SPDX-License-Identifier: GPL-2.0
/* Regions whose pages come on demand, each fault after rig.fault_ns. */
#include "rig.h"

static struct rig_mr *mr_of(const struct shca_pages *pages)
{
	return container_of(pages, struct rig_mr, pages);
}

/* All its pages start absent. */
void rig_page_on_demand(struct rig_mr *mr)
{
	mr->state = env_keep(mr->pages.count);
	mr->pages.addr = NULL;
	mr->key.pd->has_paged = true;
	container_of(mr->key.pd->keys, struct shca_hca, keys)->has_paged = true;
}

/* What the process does to the pages under a part of @mr. */
void rig_set_pages(struct rig_mr *mr, u64 offset, u64 len, enum rig_page state)
{
	u64 pos = mr->key.extent.offset + offset;

	while (mr->held)
		cpu_relax();
	for (u64 page = pos >> mr->pages.shift; page << mr->pages.shift < pos + len; page++)
		mr->state[page] = state;
}

u8 *shca_env_page_enter(const struct shca_pages *pages, u64 pos, bool write)
{
	struct rig_mr *mr = mr_of(pages);
	u64 page = pos >> pages->shift;

	CHECK(page < pages->count);
	if (mr->state[page] != RIG_WRITABLE && (write || mr->state[page] != RIG_READABLE))
		return NULL;
	mr->held++;
	return mr->memory[page] + pos % BIT(pages->shift);
}

void shca_env_page_leave(const struct shca_pages *pages)
{
	CHECK(mr_of(pages)->held--);
}

static void resolve(struct env_event *event)
{
	struct shca_engine *engine = container_of(event, struct shca_engine, env.fault);
	const struct shca_miss *miss = &engine->missing;
	struct rig_mr *mr = mr_of(miss->pages);
	u64 first = miss->pos >> mr->pages.shift, page;

	for (page = first; page << mr->pages.shift < miss->pos + miss->len; page++) {
		if (page == mr->pages.count || mr->state[page] == RIG_UNMAPPED)
			break;
		mr->state[page] = max_t(u8, mr->state[page],
					miss->write ? RIG_WRITABLE : RIG_READABLE);
	}
	TRACE("%llu pages come in", page - first);
	shca_engine_paged(engine, page > first);
}

bool shca_env_page_in(struct shca_engine *engine, const struct shca_miss *miss)
{
	CHECK_THAT(!engine->env.fault.place, "an engine has two faults");
	if (env.exhausted)
		return false;
	mr_of(miss->pages)->faults++;
	env_schedule(&engine->env.fault, rig.fault_ns + rng_range(&env.rng, 0, env.latency),
		     resolve);
	return true;
}

void shca_env_forget_fault(struct shca_engine *engine)
{
	env_cancel(&engine->env.fault);
}
