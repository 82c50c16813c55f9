// SPDX-License-Identifier: GPL-2.0
/* The rules of locking and context, checked at every step. */
#include "cpus.h"
#include "test.h"

enum rank { SEND_ENGINE = 1, RECEIVE_ENGINE, MIDDLE, CQ };

struct env_cpu env_cpu;
void (*env_after_read)(const void *at);

void env_lock_init(spinlock_t *lock, const char *file)
{
	*lock = (spinlock_t) { .rank = MIDDLE };
	if (strstr(file, "transport/send.c"))
		lock->rank = SEND_ENGINE;
	else if (strstr(file, "transport/receive.c"))
		lock->rank = RECEIVE_ENGINE;
	else if (strstr(file, "queue/cq.c"))
		lock->rank = CQ;
}

/*
 * Only with bottom halves disabled, and not under a CQ's lock. So a program's
 * turn, which takes that lock, sees all CQs at one moment.
 */
static void preempt_at(const void *caller)
{
	if (env.two_cpus && env_cpu.bh_depth && env_cpu.ranks < BIT(CQ) && !env_cpu.interleaving)
		env_maybe_switch(caller);
}

static void acquire(spinlock_t *lock)
{
	CHECK_THAT(lock->rank, "the lock was never initialised");
	/* This also fails for a lock that is taken twice. */
	CHECK_THAT(env_cpu.ranks < BIT(lock->rank), "lock order: rank %u under the ranks %#lx",
		   lock->rank, env_cpu.ranks);
	while (lock->held)
		cpu_relax();
	lock->held = true;
	lock->on_second_cpu = env_cpu.is_second;
	env_cpu.ranks |= BIT(lock->rank);
}

bool env_holds(const spinlock_t *lock)
{
	return lock->held && lock->on_second_cpu == env_cpu.is_second;
}

void spin_unlock(spinlock_t *lock)
{
	env_interleave();
	CHECK(env_holds(lock));
	lock->held = false;
	env_cpu.ranks &= ~BIT(lock->rank);
	preempt_at(__builtin_return_address(0));
}

/* A softirq takes each of these locks, and would deadlock against its holder. */
static void acquire_without_bh(spinlock_t *lock)
{
	CHECK_THAT(env_cpu.bh_depth, "a lock is taken with bottom halves enabled");
	if (env.before_lock)
		env.before_lock(lock);
	acquire(lock);
}

void spin_lock(spinlock_t *lock)
{
	preempt_at(__builtin_return_address(0));
	acquire_without_bh(lock);
}

bool spin_trylock(spinlock_t *lock)
{
	if (lock->held)
		return false;
	acquire_without_bh(lock);
	return true;
}

void spin_lock_bh(spinlock_t *lock)
{
	local_bh_disable();
	spin_lock(lock);
}

void spin_unlock_bh(spinlock_t *lock)
{
	spin_unlock(lock);
	local_bh_enable();
	env_interleave();
}

unsigned long env_lock_irqsave(spinlock_t *lock)
{
	preempt_at(__builtin_return_address(0));
	acquire(lock);
	return (unsigned long)lock;
}

void spin_unlock_irqrestore(spinlock_t *lock, unsigned long flags)
{
	CHECK(flags == (unsigned long)lock);
	spin_unlock(lock);
}

void local_bh_disable(void)
{
	env_cpu.bh_depth++;
}

void local_bh_enable(void)
{
	CHECK(env_cpu.bh_depth--);
}

void rcu_read_lock(void)
{
	env_cpu.rcu_depth++;
}

void rcu_read_unlock(void)
{
	CHECK(env_cpu.rcu_depth--);
}

void cond_resched(void)
{
	CHECK_THAT(!env_cpu.ranks && !env_cpu.bh_depth && !env_cpu.rcu_depth,
		   "sleeping in atomic context");
	env_interleave();
}

void *xa_load(struct xarray *table, unsigned long index)
{
	CHECK_THAT(env_cpu.rcu_depth, "a table is read outside rcu_read_lock()");
	return index < XA_SLOTS ? table->slot[index] : NULL;
}

void env_preempt(void)
{
	preempt_at(__builtin_return_address(0));
}

void env_interleave(void)
{
	if (!env.other_cpu || env_cpu.interleaving)
		return;
	env_cpu.interleaving = true;
	env.other_cpu();
	env_cpu.interleaving = false;
}

void env_on_other_cpu(void (*act)(void))
{
	struct env_cpu this_cpu = env_cpu;

	env_cpu = (struct env_cpu) { .interleaving = true };
	act();
	env_cpu = this_cpu;
}
