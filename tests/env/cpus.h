/* SPDX-License-Identifier: GPL-2.0 */
/* What the clock, the locks and the second CPU know of each other. */
#ifndef SHCA_TESTS_CPUS_H
#define SHCA_TESTS_CPUS_H

#include "clock.h"

/* What a CPU holds. */
struct env_cpu {
	unsigned long ranks;	/* a bit for each rank of lock */
	u32 bh_depth;
	u32 rcu_depth;
	bool interleaving;
	bool is_second;
};

/* sync.c: of the CPU that is running */
extern struct env_cpu env_cpu;

/* clock.c */
struct env_event *env_next_event(void);
void env_fire(struct env_event *event);

/* cpus.c */
void env_fire_on_first_cpu(struct env_event *event);
u64 env_horizon(void);
void env_maybe_switch(const void *caller);

#endif /* SHCA_TESTS_CPUS_H */
