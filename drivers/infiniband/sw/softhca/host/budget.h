/* SPDX-License-Identifier: GPL-2.0 */
/* A share of one CPU, for work that the scheduler can't charge to whoever caused it. */
#ifndef SHCA_HOST_BUDGET_H
#define SHCA_HOST_BUDGET_H

#include <linux/sched/clock.h>

#include "env.h"

/* How much idle time can be saved up. */
#define SHCA_BUDGET_MEMORY_NS (20 * NSEC_PER_MSEC)

/* A zeroed one is full. Times are those of local_clock(). */
struct shca_budget {
	atomic64_t ready_at;
};

/* How long until more may be spent. */
static inline u64 shca_budget_wait(const struct shca_budget *budget, u64 now)
{
	return max_t(s64, atomic64_read(&budget->ready_at) - now, 0);
}

/* Pay for the time from @since to @now, out of one part in @parts. */
static inline void shca_budget_spend(struct shca_budget *budget, u64 since, u64 now, u32 parts)
{
	s64 old = atomic64_read(&budget->ready_at);
	/* No slice is that long: the CPU was taken away, as from a guest that is paused. */
	s64 cost = min_t(u64, now - since, NSEC_PER_MSEC) * parts;

	while (!atomic64_try_cmpxchg(&budget->ready_at, &old,
				     max_t(s64, old, now - SHCA_BUDGET_MEMORY_NS) + cost))
		;
}

#endif /* SHCA_HOST_BUDGET_H */
