/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Locks, atomics and barriers for one thread, which may play two CPUs in turn.
 * The locks check the rules of transport/engine.h.
 */
#ifndef SHCA_USER_SYNC_H
#define SHCA_USER_SYNC_H

#include "user_types.h"

typedef struct {
	u8 rank;	/* in the lock order; zero until initialised */
	bool held;
	bool on_second_cpu;
} spinlock_t;

typedef struct {
	int counter;
} atomic_t;

typedef struct {
	u64 counter;
} atomic64_t;

struct rcu_head {
	void *unused;
};

/* As with lockdep, a lock's class is the place that initialises it. */
#define spin_lock_init(lock) env_lock_init(lock, __FILE__)
#define lockdep_assert_held(lock) assert(env_holds(lock))
#define spin_lock_irqsave(lock, flags) ((flags) = env_lock_irqsave(lock))

void env_lock_init(spinlock_t *lock, const char *file);
bool env_holds(const spinlock_t *lock);
unsigned long env_lock_irqsave(spinlock_t *lock);
void spin_unlock_irqrestore(spinlock_t *lock, unsigned long flags);
void spin_lock(spinlock_t *lock);
bool spin_trylock(spinlock_t *lock);
void spin_unlock(spinlock_t *lock);
void spin_lock_bh(spinlock_t *lock);
void spin_unlock_bh(spinlock_t *lock);
void local_bh_disable(void);
void local_bh_enable(void);
void rcu_read_lock(void);
void rcu_read_unlock(void);
void cond_resched(void);
void cpu_relax(void);

/* A moment at which a test may act as another CPU. */
void env_interleave(void);
/* Another, at which it may change what has just been read. */
extern void (*env_after_read)(const void *at);
/* Calls @act as a CPU that holds none of this one's locks. */
void env_on_other_cpu(void (*act)(void));
/* A moment at which the two CPUs of cpus.c may change places. */
void env_preempt(void);

#define env_shared(access) ({ __auto_type got_ = (access); env_preempt(); got_; })

#define READ_ONCE(x) ({							\
	__auto_type at_ = &(x);						\
	__auto_type read_ = __atomic_load_n(at_, __ATOMIC_RELAXED);	\
									\
	if (env_after_read)						\
		env_after_read(at_);					\
	env_shared(read_);						\
})
#define WRITE_ONCE(x, value)	(__atomic_store_n(&(x), value, __ATOMIC_RELAXED), env_preempt())
/* There is one thread. */
#define data_race(expr)		(expr)
#define rcu_dereference(ptr)	(ptr)
#define barrier()		__atomic_signal_fence(__ATOMIC_SEQ_CST)
/* One thread sees its own accesses in order. */
#define smp_mb()		barrier()
/* Likewise. */
#define smp_wmb()		barrier()
/* Likewise. */
#define smp_store_release(ptr, value) WRITE_ONCE(*(ptr), value)
/* What is read may be out of date by the time it is used. */
#define smp_load_acquire(ptr)	({ __auto_type v_ = READ_ONCE(*(ptr)); env_interleave(); v_; })
#define try_cmpxchg(ptr, old, new) ({							\
	bool ok_ = __atomic_compare_exchange_n(ptr, old, new, false, __ATOMIC_RELAXED,	\
					       __ATOMIC_RELAXED);			\
	env_interleave();								\
	env_shared(ok_);								\
})

#define env_atomic(op, v, n)		env_shared(op(&(v)->counter, n, __ATOMIC_RELAXED))
#define atomic_read(v)			READ_ONCE((v)->counter)
#define atomic_read_acquire(v)		atomic_read(v)
#define atomic_set(v, n)		WRITE_ONCE((v)->counter, n)
#define atomic_set_release(v, n)	atomic_set(v, n)
#define atomic_xchg(v, n)		env_atomic(__atomic_exchange_n, v, n)
#define atomic_fetch_or(n, v)		env_atomic(__atomic_fetch_or, v, n)
#define atomic_or(n, v)			((void)atomic_fetch_or(n, v))
#define atomic_andnot(n, v)		((void)env_atomic(__atomic_fetch_and, v, ~(int)(n)))
#define atomic_fetch_dec_release(v)	env_atomic(__atomic_fetch_sub, v, 1)
#define atomic64_xchg(v, n)		atomic_xchg(v, n)
#define atomic64_add(n, v)		((void)atomic64_fetch_add(n, v))
#define atomic64_fetch_add(n, v)	env_atomic(__atomic_fetch_add, v, n)

static inline bool atomic_inc_unless_negative(atomic_t *v)
{
	if (v->counter < 0)
		return false;
	v->counter++;
	return env_shared(true);
}

/* No env_interleave() here: this holds a page, so a test that took it away would have to wait. */
static inline u64 atomic64_cmpxchg(atomic64_t *v, u64 old, u64 new)
{
	__atomic_compare_exchange_n(&v->counter, &old, new, false, __ATOMIC_RELAXED,
				    __ATOMIC_RELAXED);
	return env_shared(old);
}

/* For sparse, which reads only the kernel's build. */
#define __acquires(lock)
#define __releases(lock)

#endif /* SHCA_USER_SYNC_H */
