/* SPDX-License-Identifier: GPL-2.0 */
/* Virtual time, the events that pass on it, and memory that can run out. */
#ifndef SHCA_TESTS_CLOCK_H
#define SHCA_TESTS_CLOCK_H

#include "env.h"
#include "random.h"

/* The time of day when the monotonic clock read zero. */
#define ENV_EPOCH_NS (1700000000ULL * NSEC_PER_SEC)
/* Each byte of a new block or frame. */
#define ENV_POISON 0xa5

struct env {
	u64 now;
	u64 event_began;
	struct rng rng;
	u32 latency;		/* the most that a worker or a timer is late, in ns */
	u32 tick;		/* passes with each look at the clock, up to the next event */
	bool no_worker;		/* the engines are told so, and still run */
	bool two_cpus;		/* see cpus.c */
	u32 switches;		/* at least this percent of their chances to change places */
	u32 visits[1021];	/* to each of those chances, by a hash of its place in the code */
	u32 alloc_failures;	/* percent */
	bool over_limit;	/* every charged allocation fails */
	bool exhausted;		/* so does one that may pass the limit */
	u32 allocated;		/* blocks and frames that have not been freed */
	void (*other_cpu)(void);
	void (*before_lock)(const spinlock_t *lock);	/* another CPU gets to it first */
};

extern struct env env;

/* clock.c */
void env_start(u64 seed);
void env_schedule(struct env_event *event, u64 delay, void (*fire)(struct env_event *event));
void env_cancel(struct env_event *event);
bool env_step(void);
void env_run_for(u64 ns);
void env_run(void);

/* cpus.c */
u64 env_held_up(void);
void env_begin_race(void);
void env_end_race(void);
void env_await_second_cpu(void);

/* memory.c */
void *env_alloc_surely(size_t size);
struct shca_frame *env_frame(const void *data, u32 len);
void *env_keep(size_t size);
void env_free_kept(void);

#endif /* SHCA_TESTS_CLOCK_H */
