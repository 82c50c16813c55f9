// SPDX-License-Identifier: GPL-2.0
/* A worker's queue of engines, its stand-in, and its life. */
#include "compat.h"
#include "host/retire.h"
#include "host/worker.h"

/* The stand-ins of a tenant get one part in so many of a CPU, and those of all tenants this. */
#define STAND_IN_PARTS		50
#define ALL_STAND_INS_PARTS	4

static struct workqueue_struct *stand_ins;
static struct shca_budget all_stand_ins;
/* Each account's worker, and each worker's users. */
static DEFINE_SPINLOCK(workers_lock);

SHCA_DEFINE_RETIRE(retire_worker, shca_worker, rcu)

/* An engine that has left the queue may be destroyed at once, but is freed under RCU. */
bool shca_worker_run_next(struct shca_worker *worker)
{
	struct shca_engine *engine;

	local_bh_disable();
	rcu_read_lock();
	spin_lock(&worker->lock);
	engine = list_first_entry_or_null(&worker->queue, struct shca_engine, env.node);
	if (engine)
		list_del_init(&engine->env.node);
	WRITE_ONCE(worker->running, engine);
	WRITE_ONCE(worker->turns, worker->turns + 1);
	spin_unlock(&worker->lock);
	if (engine)
		shca_engine_run(engine);
	/* After the engine is back in the queue. Pairs with dequeue(). */
	smp_store_release(&worker->running, NULL);
	rcu_read_unlock();
	local_bh_enable();
	return engine;
}

static u64 stand_in_wait(struct shca_worker *worker)
{
	u64 now = local_clock();

	return max(shca_budget_wait(&worker->account->tenant->stand_in, now),
		   shca_budget_wait(&all_stand_ins, now));
}

/* On the thread's own CPU, so that its cpuset holds for the stand-in too. */
static void call_stand_in(struct shca_worker *worker)
{
	int cpu = worker->task ? task_cpu(worker->task) : smp_processor_id();
	u64 wait;

	lockdep_assert_held(&worker->lock);

	if (!cpu_online(cpu))
		cpu = smp_processor_id();
	if (shca_thread_is_parked(worker)) {
		wait = stand_in_wait(worker);
		mod_delayed_work_on(cpu, stand_ins, &worker->stand_in,
				    wait ? nsecs_to_jiffies(wait) + 1 : 0);
	} else if (!delayed_work_pending(&worker->stand_in)) {
		queue_delayed_work_on(cpu, stand_ins, &worker->stand_in,
				      msecs_to_jiffies(SHCA_PATIENCE_MS));
	}
}

/* Pending whenever engines are queued, since nothing tells us when a thread is stopped. */
static void stand_in(struct work_struct *work)
{
	struct shca_worker *worker = container_of(work, struct shca_worker, stand_in.work);
	bool needed = !READ_ONCE(worker->progress) || shca_thread_is_parked(worker);
	u64 start = local_clock(), end;

	WRITE_ONCE(worker->progress, false);
	if (needed && !stand_in_wait(worker) && shca_worker_run_next(worker)) {
		end = local_clock();
		shca_budget_spend(&worker->account->tenant->stand_in, start, end, STAND_IN_PARTS);
		shca_budget_spend(&all_stand_ins, start, end, ALL_STAND_INS_PARTS);
	}
	shca_worker_watch(worker);
}

/* See to it that the stand-in comes, if anything is queued. */
void shca_worker_watch(struct shca_worker *worker)
{
	spin_lock_bh(&worker->lock);
	if (!list_empty(&worker->queue))
		call_stand_in(worker);
	spin_unlock_bh(&worker->lock);
}

/* False if the engine has been assigned to another meanwhile. */
static bool enqueue_on(struct shca_worker *worker, struct shca_engine *engine)
{
	bool ours, was_idle;

	spin_lock_bh(&worker->lock);
	ours = worker == rcu_access_pointer(engine->env.worker);
	was_idle = list_empty(&worker->queue);
	if (ours && list_empty(&engine->env.node))
		list_add_tail(&engine->env.node, &worker->queue);
	if (ours && was_idle) {
		if (worker->task)
			wake_up_process(worker->task);
		call_stand_in(worker);
	}
	spin_unlock_bh(&worker->lock);
	return ours;
}

void shca_worker_enqueue(struct shca_engine *engine)
{
	struct shca_worker *worker;

	guard(rcu)();
	do {
		worker = rcu_dereference(engine->env.worker);
	} while (worker && !enqueue_on(worker, engine));
}

/*
 * Returns false if the worker has nothing of @engine's. Waits for a slice of the stand-in's,
 * or all the rest would be left to that. But only for one, since the work may never end.
 */
static bool dequeue(struct shca_engine *engine)
{
	bool running, queued, waited = false;
	struct shca_worker *worker;
	u32 turn;

	guard(rcu)();
	while ((worker = rcu_dereference(engine->env.worker))) {
		spin_lock_bh(&worker->lock);
		/* Pairs with shca_worker_run_next(). */
		running = smp_load_acquire(&worker->running) == engine;
		turn = worker->turns;
		queued = worker == rcu_access_pointer(engine->env.worker) &&
			 !list_empty(&engine->env.node);
		if (queued)
			list_del_init(&engine->env.node);
		spin_unlock_bh(&worker->lock);
		if (queued || !running || waited)
			return queued || running;
		while (READ_ONCE(worker->running) == engine && READ_ONCE(worker->turns) == turn)
			cpu_relax();
		waited = true;
	}
	return false;
}

/* With no thread to leave it to, the caller runs a slice. Returns false if it should stop. */
bool shca_worker_run_here(struct shca_engine *engine)
{
	if (signal_pending(current) || !dequeue(engine))
		return false;
	local_bh_disable();
	shca_engine_run(engine);
	local_bh_enable();
	shca_yield();
	return true;
}

/*
 * A poller runs a slice in the worker's place, with bottom halves disabled. The
 * engine leaves the queue, or its ACKs would wait there for the worker.
 */
void shca_worker_relieve(struct shca_engine *engine)
{
	dequeue(engine);
	/* Without a thread to fall back on, nothing may be left to a poller. */
	shca_engine_run_on(engine, shca_worker_has_thread(engine) ? SHCA_POLLER : SHCA_WORKER);
}

/* The caller excludes other calls for @engine, and is a user of the old worker and the new. */
void shca_worker_assign(struct shca_engine *engine, struct shca_worker *worker)
{
	struct shca_worker *old = rcu_dereference_protected(engine->env.worker, true);

	if (!old) {
		rcu_assign_pointer(engine->env.worker, worker);
		return;
	}
	spin_lock_bh(&old->lock);
	list_del_init(&engine->env.node);
	rcu_assign_pointer(engine->env.worker, worker);
	spin_unlock_bh(&old->lock);
	shca_worker_enqueue(engine);
}

static void free_worker(struct kref *ref)
{
	struct shca_worker *worker = container_of(ref, struct shca_worker, ref);

	if (worker->task)
		put_task_struct(worker->task);
	call_rcu(&worker->rcu, retire_worker);
}

void shca_worker_release(struct shca_worker *worker)
{
	kref_put(&worker->ref, free_worker);
}

static struct shca_worker *create_worker(struct shca_account *account, bool with_thread)
{
	struct shca_worker *worker = kzalloc_obj(*worker, GFP_KERNEL_ACCOUNT);

	if (!worker)
		return ERR_PTR(-ENOMEM);
	spin_lock_init(&worker->lock);
	INIT_LIST_HEAD(&worker->queue);
	INIT_LIST_HEAD(&worker->errands);
	kref_init(&worker->ref);
	INIT_DELAYED_WORK(&worker->stand_in, stand_in);
	worker->account = shca_account_get(account);
	worker->users = 1;
	worker->made_at = jiffies;
	if (with_thread && shca_thread_start(worker) == -ERESTARTNOINTR) {
		shca_worker_put(worker);
		return ERR_PTR(-ERESTARTNOINTR);
	}
	return worker;
}

/* A thread that couldn't be made is tried again, but not more than once a second. */
static bool will_do(const struct shca_worker *worker, bool with_thread)
{
	if (!worker)
		return false;
	return !with_thread || READ_ONCE(worker->has_thread) ||
	       (!worker->thread && time_before(jiffies, worker->made_at + HZ));
}

/* Takes @fresh as the account's worker, if it has none that will do. */
static struct shca_worker *use_worker(struct shca_account *account, bool with_thread,
				      struct shca_worker *fresh)
{
	struct shca_worker *worker = fresh;

	spin_lock(&workers_lock);
	if (will_do(account->worker, with_thread)) {
		worker = account->worker;
		worker->users++;
	} else if (fresh) {
		/* For errand.c, which takes no lock to find it. */
		smp_store_release(&account->worker, fresh);
	}
	spin_unlock(&workers_lock);
	return worker;
}

/* @account is the caller's. The worker may still lack its thread. */
struct shca_worker *shca_worker_get(struct shca_account *account, bool with_thread)
{
	struct shca_worker *worker = use_worker(account, with_thread, NULL), *fresh;

	if (worker)
		return worker;
	fresh = create_worker(account, with_thread);
	if (IS_ERR(fresh))
		return fresh;
	worker = use_worker(account, with_thread, fresh);
	if (worker != fresh)
		shca_worker_put(fresh);
	return worker;
}

/* The caller's engines have left @worker. Waits for one slice at most. */
void shca_worker_put(struct shca_worker *worker)
{
	bool last;

	spin_lock(&workers_lock);
	last = !--worker->users;
	if (last && worker->account->worker == worker)
		WRITE_ONCE(worker->account->worker, NULL);
	spin_unlock(&workers_lock);
	if (!last)
		return;

	/* The queue stays empty, so nothing calls the stand-in again, or looks at the account. */
	cancel_delayed_work_sync(&worker->stand_in);
	shca_account_put(worker->account);
	shca_thread_stop(worker);
	shca_worker_release(worker);
}

/* Unloading waits for @work, once its delay has passed. */
void shca_worker_defer(struct delayed_work *work, unsigned long delay)
{
	mod_delayed_work(stand_ins, work, delay);
}

int shca_workers_init(void)
{
	stand_ins = alloc_workqueue("softhca-stand-in", SHCA_WQ_PERCPU | WQ_HIGHPRI, 0);
	return stand_ins ? 0 : -ENOMEM;
}

void shca_workers_exit(void)
{
	destroy_workqueue(stand_ins);
	/* For retire.h. A worker is the last thing to be freed. */
	rcu_barrier();
}
