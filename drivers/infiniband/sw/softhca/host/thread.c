// SPDX-License-Identifier: GPL-2.0
/*
 * The thread of a worker. A kthread that is moved into a cgroup can't be frozen
 * or killed with it, and stays behind when its process moves. A vhost_task is a
 * real thread of the process, though it never enters user space.
 */
#include <linux/module.h>
#include <linux/sched/signal.h>
#include <linux/sched/vhost_task.h>

#include "compat.h"
#include "host/worker.h"

/* RDMA programs spin while they wait for us, so the thread has to win the CPU from its own. */
#define NICE_LEAD	20
#define PARKED_POLL_MS	250

bool shca_thread_is_parked(const struct shca_worker *worker)
{
	struct task_struct *task = READ_ONCE(worker->task);

	if (!READ_ONCE(worker->has_thread))
		return true;
	return task && (task_is_stopped_or_traced(task) || cgroup_task_frozen(task));
}

/* The thread that made us may be pinned for reasons of its own. The process's CPUs are ours. */
static void settle_in(struct shca_worker *worker)
{
	struct task_struct *leader = current->group_leader;

	set_user_nice(current, max(task_nice(current) - NICE_LEAD, MIN_NICE));
	if (rcu_access_pointer(leader->cgroups) == rcu_access_pointer(current->cgroups))
		set_cpus_allowed_ptr(current, &leader->cpus_mask);

	spin_lock_bh(&worker->lock);
	WRITE_ONCE(worker->task, get_task_struct(current));
	spin_unlock_bh(&worker->lock);
}

/* Called in TASK_INTERRUPTIBLE. Returns false to sleep until it is woken. */
static bool serve(void *data)
{
	struct shca_worker *worker = data;

	if (worker->task && list_empty(&worker->queue))
		return false;
	__set_current_state(TASK_RUNNING);
	if (!worker->task)
		settle_in(worker);
	WRITE_ONCE(worker->progress, true);
	shca_worker_run_next(worker);
	shca_yield();
	return true;
}

/* The process is ending. Its QPs may live on in a child. */
static void killed(void *data)
{
	struct shca_worker *worker = data;

	WRITE_ONCE(worker->has_thread, false);
	shca_worker_watch(worker);
	shca_thread_stop(worker);
}

/* A thread that is parked can't exit, and waiting for it would look like a hung task. */
static void reap(struct work_struct *work)
{
	struct shca_worker *worker = container_of(work, struct shca_worker, reaper.work);

	if (READ_ONCE(worker->has_thread) && shca_thread_is_parked(worker)) {
		shca_worker_defer(&worker->reaper, msecs_to_jiffies(PARKED_POLL_MS));
		return;
	}
	vhost_task_stop(worker->thread);
	shca_worker_release(worker);
	module_put(THIS_MODULE);
}

/*
 * Fails at pids.max and after unshare(CLONE_NEWPID), and with -ERESTARTNOINTR
 * while a signal is pending. The thread pins the module, since nothing can make
 * it leave while it is parked.
 */
int shca_thread_start(struct shca_worker *worker)
{
	struct vhost_task *thread;
	char name[TASK_COMM_LEN];

	if (!IS_ENABLED(CONFIG_VHOST_TASK) || !try_module_get(THIS_MODULE))
		return -EOPNOTSUPP;
	snprintf(name, sizeof(name), "softhca-%d", task_tgid_vnr(current));
	thread = vhost_task_create(serve, killed, worker, name);
	if (IS_ERR_OR_NULL(thread)) {
		module_put(THIS_MODULE);
		return thread ? PTR_ERR(thread) : -ENOMEM;
	}
	INIT_DELAYED_WORK(&worker->reaper, reap);
	kref_get(&worker->ref);
	worker->thread = thread;
	worker->has_thread = true;
	vhost_task_start(thread);
	return 0;
}

/* Doesn't wait. */
void shca_thread_stop(struct shca_worker *worker)
{
	if (IS_ENABLED(CONFIG_VHOST_TASK) && worker->thread && !atomic_xchg(&worker->reaping, 1))
		shca_worker_defer(&worker->reaper, 0);
}
