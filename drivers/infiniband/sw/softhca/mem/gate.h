/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A gate counts the copies that are running through a key. Closing it and
 * waiting for it to empty is the one fence behind every way of ending a key.
 *
 * Nobody inside a gate takes a lock, waits or is preempted. So the wait is safe
 * under any lock, lasts no longer than one slice, and no process can prolong it.
 *
 * A gate may lie within an outer one, which a copy then has to pass too. That
 * is how one export fences any number of imported keys at once.
 */
#ifndef SHCA_MEM_GATE_H
#define SHCA_MEM_GATE_H

#include "env.h"

#define SHCA_GATE_CLOSED INT_MIN

struct shca_gate {
	atomic_t inside;		/* negative when closed */
	struct shca_gate *outer;	/* has to last until this one is closed */
};

/* The gate starts closed. */
static inline void shca_gate_init(struct shca_gate *gate)
{
	atomic_set(&gate->inside, SHCA_GATE_CLOSED);
	gate->outer = NULL;
}

static inline void shca_gate_open(struct shca_gate *gate)
{
	/* Publishes what lies behind it to shca_gate_enter(). */
	atomic_set_release(&gate->inside, 0);
}

static inline bool shca_gate_is_open(const struct shca_gate *gate)
{
	return atomic_read(&gate->inside) >= 0;
}

/* True at this moment only. */
static inline bool shca_gate_is_passable(const struct shca_gate *gate)
{
	while (gate && shca_gate_is_open(gate))
		gate = gate->outer;
	return !gate;
}

/* On return, no copy is inside, and none will enter. Several may close a gate at once. */
static inline void shca_gate_close(struct shca_gate *gate)
{
	atomic_fetch_or(SHCA_GATE_CLOSED, &gate->inside);
	while (atomic_read_acquire(&gate->inside) != SHCA_GATE_CLOSED)
		cpu_relax();
}

/* The innermost gate is left last, since being inside it keeps the others from being freed. */
static inline void shca_gate_leave_up_to(struct shca_gate *gate, const struct shca_gate *end)
{
	struct shca_gate *outer;

	for (outer = gate->outer; outer != end; outer = outer->outer)
		atomic_fetch_dec_release(&outer->inside);
	atomic_fetch_dec_release(&gate->inside);
}

static inline void shca_gate_leave(struct shca_gate *gate)
{
	shca_gate_leave_up_to(gate, NULL);
}

static inline bool shca_gate_enter(struct shca_gate *gate)
{
	struct shca_gate *outer;

	if (!atomic_inc_unless_negative(&gate->inside))
		return false;
	for (outer = gate->outer; outer; outer = outer->outer) {
		if (!atomic_inc_unless_negative(&outer->inside)) {
			shca_gate_leave_up_to(gate, outer);
			return false;
		}
	}
	return true;
}

#endif /* SHCA_MEM_GATE_H */
