// SPDX-License-Identifier: GPL-2.0
/* The queue of events, and on it the workers and timers of the engines. */
#include "cpus.h"
#include "test.h"
#include "transport/engine.h"

#define EVENTS_MAX	250000
/* Far more than any test needs, so to get there is to go round in circles. */
#define STEPS_MAX	3000000

struct env env;

/* A binary heap, with its root at 1. */
static struct env_event *heap[EVENTS_MAX];
static u32 queued;
static u64 scheduled;

void env_start(u64 seed)
{
	CHECK_EQ(queued, 0);
	CHECK_EQ(env.allocated, 0);
	env = (struct env) { .now = NSEC_PER_SEC, .rng = { seed } };
}

static bool sooner(u32 a, u32 b)
{
	if (heap[a]->when != heap[b]->when)
		return heap[a]->when < heap[b]->when;
	return heap[a]->order < heap[b]->order;
}

static void exchange(u32 a, u32 b)
{
	swap(heap[a], heap[b]);
	heap[a]->place = a;
	heap[b]->place = b;
}

static void sift(u32 at)
{
	for (; at > 1 && sooner(at, at / 2); at /= 2)
		exchange(at, at / 2);
	for (u32 child = 2 * at; child <= queued; at = child, child *= 2) {
		if (child < queued && sooner(child + 1, child))
			child++;
		if (!sooner(child, at))
			break;
		exchange(at, child);
	}
}

void env_cancel(struct env_event *event)
{
	u32 at = event->place;

	if (!at)
		return;
	exchange(at, queued--);
	event->place = 0;
	if (at <= queued)
		sift(at);
}

/* In place of any earlier request for @event. */
void env_schedule(struct env_event *event, u64 delay, void (*fire)(struct env_event *event))
{
	env_cancel(event);
	CHECK(queued + 1 < EVENTS_MAX);
	*event = (struct env_event) { fire, env.now + delay, scheduled++, ++queued };
	heap[queued] = event;
	sift(queued);
}

struct env_event *env_next_event(void)
{
	return queued ? heap[1] : NULL;
}

void env_fire(struct env_event *event)
{
	env_cancel(event);
	env.now = event->when;
	env.event_began = env.now;
	event->fire(event);
	/* Fails if the event has left a lock held. */
	cond_resched();
}

/* Returns false if nothing is left to happen. */
bool env_step(void)
{
	if (!queued)
		return false;
	env_fire_on_first_cpu(heap[1]);
	return true;
}

static void run_until(u64 end)
{
	for (u32 steps = 0; queued && heap[1]->when <= end; steps++) {
		CHECK_THAT(steps < STEPS_MAX, "it never ends");
		env_step();
	}
}

void env_run_for(u64 ns)
{
	u64 end = env.now + ns;

	run_until(end);
	env.now = max(env.now, end);
}

void env_run(void)
{
	run_until(U64_MAX);
}

u64 shca_env_now(void)
{
	u64 latest = min(queued ? heap[1]->when : U64_MAX, env_horizon());

	env.now = max(env.now, min(env.now + env.tick, latest));
	return env.now;
}

u64 shca_env_wallclock(u64 when)
{
	return when + ENV_EPOCH_NS;
}

u32 shca_env_random(void)
{
	return rng_next(&env.rng);
}

/* Well mixed, which is all that a test can tell. */
u32 shca_env_hash(const u32 secret[4], u32 value)
{
	struct rng rng = { value };

	for (u32 i = 0; i < 4; i += 2)
		rng.state = rng_next(&rng) ^ ((u64)secret[i] << 32 | secret[i + 1]);
	return rng_next(&rng);
}

static void work(struct env_event *event)
{
	local_bh_disable();
	shca_engine_run(container_of(event, struct shca_engine, env.work));
	local_bh_enable();
}

void shca_env_wake(struct shca_engine *engine)
{
	if (!engine->env.work.place)
		env_schedule(&engine->env.work, rng_range(&env.rng, 0, env.latency), work);
}

bool shca_env_has_worker(const struct shca_engine *engine)
{
	return !env.no_worker;
}

/* As from a softirq. With slow workers, that is also out of its budget now and then. */
void shca_env_dispatch(struct shca_engine *engine)
{
	if (env.latency && rng_percent(&env.rng, 30))
		shca_env_wake(engine);
	else
		shca_engine_run_briefly(engine);
}

static void expire(struct env_event *event)
{
	struct shca_engine *engine = container_of(event, struct shca_engine, env.timer);

	TRACE("timer");
	local_bh_disable();
	shca_engine_expire(engine);
	shca_env_dispatch(engine);
	local_bh_enable();
}

void shca_env_set_timer(struct shca_engine *engine, u64 when)
{
	u64 delay = max(when, env.now) - env.now;

	env_schedule(&engine->env.timer, delay + rng_range(&env.rng, 0, env.latency), expire);
}
