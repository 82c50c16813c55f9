// SPDX-License-Identifier: GPL-2.0
/*
 * A second CPU, which fires the next events while the first is in the middle of
 * one. Each has its own stack, and the seed says when they change places.
 */
#include <sanitizer/common_interface_defs.h>
#include <ucontext.h>

#include "cpus.h"
#include "test.h"

/* Far more than two events have moments at which to change places. */
#define WAITS_MAX 1000000

struct cpu {
	ucontext_t context;
	bool away;
	const void *stack;
	size_t stack_size;
	const struct env_event *event;	/* that it is in the middle of; it may have been freed */
};

static u8 second_stack[1 << 20] __aligned(16);
static struct cpu first, second;
static struct cpu *running = &first;
static u64 horizon;
static bool first_is_serial;
static u32 waits;
static bool undisturbed;	/* the second gives way only when it has to */

/* The most time that passes in the middle of an event: less than any ACK timeout. */
u64 env_held_up(void)
{
	return env.two_cpus ? NSEC_PER_MSEC : 0;
}

/* The clock may not tick past this. */
u64 env_horizon(void)
{
	return first.event || second.event ? horizon : U64_MAX;
}

static struct cpu *other(void)
{
	return running == &first ? &second : &first;
}

/* ASan has to be told of each change of stack, and warns of swapcontext() even so. */
static void change_places(void)
{
	struct env_cpu held = env_cpu;
	u64 began = env.event_began;
	u32 tick = env.tick;
	void *asan_locals;

	getcontext(&running->context);
	running->away = !running->away;
	if (running->away) {
		running = other();
		__sanitizer_start_switch_fiber(&asan_locals, running->stack, running->stack_size);
		setcontext(&running->context);
	}
	__sanitizer_finish_switch_fiber(asan_locals, NULL, NULL);
	env_cpu = held;
	env.event_began = began;
	env.tick = tick;
}

static struct env_event *event_for_second(void)
{
	struct env_event *next = env_next_event();

	if (!first.event || !next || next->when > horizon)
		return NULL;
	/* As with a timer or a work item, no event runs beside itself. */
	return next == first.event || (next->serial && first_is_serial) ? NULL : next;
}

static void run_second(void)
{
	__sanitizer_finish_switch_fiber(NULL, &first.stack, &first.stack_size);
	env_cpu = (struct env_cpu) { .is_second = true };
	env.tick = 0;
	for (;;) {
		struct env_event *event = event_for_second();

		second.event = event;
		env_fire(event);
		second.event = NULL;
		if (!event_for_second() || (!undisturbed && rng_percent(&env.rng, 20)))
			change_places();
	}
}

static void __attribute__((constructor)) make_second(void)
{
	second.stack = second_stack;
	second.stack_size = sizeof(second_stack);
	getcontext(&second.context);
	second.context.uc_stack = (stack_t) { .ss_sp = second_stack, .ss_size = second.stack_size };
	makecontext(&second.context, run_second, 0);
}

/* Code that seldom runs, such as that of a failure, would seldom be raced by chance alone. */
static bool is_time_to_switch(const void *caller)
{
	/* An offset, since the address differs from run to run. */
	uintptr_t place = (uintptr_t)caller - (uintptr_t)env_preempt;
	u32 visits = ++env.visits[place % ARRAY_SIZE(env.visits)];

	return !rng_range(&env.rng, 0, visits) || rng_percent(&env.rng, env.switches);
}

void env_maybe_switch(const void *caller)
{
	if (!first.event || (running == &second && undisturbed))
		return;
	if (!is_time_to_switch(caller) || (!other()->event && !event_for_second()))
		return;
	undisturbed = running == &first && rng_percent(&env.rng, 50);
	change_places();
}

void cpu_relax(void)
{
	CHECK_THAT(waits++ < WAITS_MAX, "a CPU waits for ever");
	if (other()->event)
		change_places();
}

/* A grace period, for the first CPU. */
void env_await_second_cpu(void)
{
	while (second.event)
		change_places();
}

static void begin(const struct env_event *event)
{
	first.event = event;
	first_is_serial = event->serial;
	horizon = env.two_cpus ? max(event->when, env.now) + env_held_up() : U64_MAX;
	waits = 0;
}

/* Both CPUs are then idle. */
void env_end_race(void)
{
	first.event = NULL;
	env_await_second_cpu();
}

/* Events may fire beside the driver's calls from here on. The caller fires none itself. */
void env_begin_race(void)
{
	static const struct env_event calls;

	begin(&calls);
}

void env_fire_on_first_cpu(struct env_event *event)
{
	CHECK(!first.event);
	begin(event);
	env_fire(event);
	env_end_race();
}
