/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A worker runs the engines of one process's QPs, in turn. It is a thread of
 * that process, so the scheduler charges, throttles and freezes it as any other.
 * While the thread can't run, the kernel stands in at a bounded pace.
 */
#ifndef SHCA_HOST_WORKER_H
#define SHCA_HOST_WORKER_H

#include "host/account.h"
#include "transport/engine.h"

/* A thread that should run and doesn't is stood in for after this, so that no peer gives up. */
#define SHCA_PATIENCE_MS 16

struct shca_worker {
	spinlock_t lock;		/* both lists, and which engines point here; innermost */
	struct list_head queue;
	struct list_head errands;
	struct shca_engine *running;	/* exact only while there is no thread */
	u32 turns;			/* counts what has been @running */
	struct shca_account *account;	/* until the last user has gone */
	u32 users;			/* under the lock in worker.c */
	struct kref ref;		/* one for all users, and one for the thread */
	struct delayed_work stand_in;
	unsigned long made_at;		/* in jiffies */

	struct vhost_task *thread;
	struct task_struct *task;	/* once the thread has run; set under @lock */
	bool has_thread;		/* it was made, and is not dead */
	bool progress;			/* by the thread, since the stand-in looked */
	bool deserted;			/* the keeper saw no thread of the program's own */
	bool dismissed;			/* under @lock, as is the next */
	bool reaping;
	atomic_t pins_module;
	struct delayed_work keeper;	/* pending or running, until it reaps the thread */
	struct rcu_head rcu;
};

/* A job that may sleep, but not for long. A worker's thread does it, or else @work does. */
struct shca_errand {
	void (*run)(struct shca_errand *errand);
	struct shca_worker *worker;	/* that it is offered to */
	struct list_head node;
	struct delayed_work work;	/* @run may queue this, to be run again */
};

/* errand.c */
void shca_errand_start(struct shca_errand *errand, void (*run)(struct shca_errand *errand),
		       struct shca_account *account, struct workqueue_struct *fallback);
void shca_errand_run_next(struct shca_worker *worker);

/* worker.c */
int shca_workers_init(void);
void shca_workers_exit(void);
struct shca_worker *shca_worker_get(struct shca_account *account, bool with_thread);
void shca_worker_put(struct shca_worker *worker);
void shca_worker_assign(struct shca_engine *engine, struct shca_worker *worker);
void shca_worker_enqueue(struct shca_engine *engine);
bool shca_worker_run_here(struct shca_engine *engine);
void shca_worker_relieve(struct shca_engine *engine);

/* worker.c, for thread.c */
bool shca_worker_run_next(struct shca_worker *worker);
void shca_worker_watch(struct shca_worker *worker);
void shca_worker_release(struct shca_worker *worker);
void shca_worker_defer(struct delayed_work *work, unsigned long delay);

/* thread.c */
int shca_thread_start(struct shca_worker *worker);
void shca_thread_stop(struct shca_worker *worker);
bool shca_thread_is_parked(const struct shca_worker *worker);

static inline bool shca_worker_has_thread(const struct shca_engine *engine)
{
	const struct shca_worker *worker;

	guard(rcu)();
	worker = rcu_dereference(engine->env.worker);
	return worker && READ_ONCE(worker->has_thread);
}

/* A hint. */
static inline bool shca_worker_has_queued(const struct shca_engine *engine)
{
	return !list_empty(&engine->env.node);
}

#endif /* SHCA_HOST_WORKER_H */
