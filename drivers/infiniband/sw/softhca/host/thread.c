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
#include "host/process.h"
#include "host/worker.h"

/* RDMA programs spin while they wait for us, so the thread gets 90% of a CPU that they share. */
#define NICE_LEAD	10
#define KEEPER_PERIOD	HZ

bool shca_thread_is_parked(const struct shca_worker *worker)
{
	struct task_struct *task = READ_ONCE(worker->task);

	if (!READ_ONCE(worker->has_thread))
		return true;
	return task && (task_is_stopped_or_traced(task) || cgroup_task_frozen(task));
}

static void settle_in(struct shca_worker *worker)
{
	set_user_nice(current, max(task_nice(current) - NICE_LEAD, MIN_NICE));

	spin_lock_bh(&worker->lock);
	WRITE_ONCE(worker->task, get_task_struct(current));
	spin_unlock_bh(&worker->lock);
}

/* The program's last thread has left by exit(2), which ends no other thread. */
static bool is_deserted(struct task_struct *task)
{
	struct task_struct *each;

	guard(rcu)();
	shca_for_each_thread(task, each)
		if (!(READ_ONCE(each->flags) & (PF_USER_WORKER | PF_EXITING)))
			return false;
	return true;
}

/* As exit_group(2) would. The parent can't see the status until this thread has gone. */
static void end_process(void)
{
	struct signal_struct *signal = current->signal;

	if (READ_ONCE(signal->flags) & SIGNAL_GROUP_EXIT)
		return;
	send_sig(SIGKILL, current, true);
	WRITE_ONCE(signal->group_exit_code, current->group_leader->exit_code);
}

/* Called in TASK_INTERRUPTIBLE. Returns false to sleep until it is woken. */
static bool serve(void *data)
{
	struct shca_worker *worker = data;
	bool deserted = READ_ONCE(worker->deserted);

	if (worker->task && list_empty(&worker->queue) && list_empty(&worker->errands) && !deserted)
		return false;
	__set_current_state(TASK_RUNNING);
	if (!worker->task)
		settle_in(worker);
	if (deserted) {
		WRITE_ONCE(worker->deserted, false);
		if (is_deserted(current))
			end_process();
	}
	WRITE_ONCE(worker->progress, true);
	shca_errand_run_next(worker);
	shca_worker_run_next(worker);
	shca_yield();
	return true;
}

/* The keeper is queued or running, and will reap the thread. Unloading waits for that. */
static void unpin_module(struct shca_worker *worker)
{
	if (atomic_xchg(&worker->pins_module, 0))
		module_put(THIS_MODULE);
}

/* The process is ending. Its QPs may live on in a child. Its parent may unload us at once. */
static void killed(void *data)
{
	struct shca_worker *worker = data;

	WRITE_ONCE(worker->has_thread, false);
	shca_worker_watch(worker);
	shca_thread_stop(worker);
	unpin_module(worker);
}

/* A thread that is parked can't exit, and waiting for it would look like a hung task. */
static bool begin_reaping(struct shca_worker *worker)
{
	bool reaping;

	spin_lock_bh(&worker->lock);
	reaping = worker->dismissed &&
		  !(READ_ONCE(worker->has_thread) && shca_thread_is_parked(worker));
	worker->reaping = reaping;
	if (reaping)
		cancel_delayed_work(&worker->keeper);
	else
		shca_worker_defer(&worker->keeper, round_jiffies_relative(KEEPER_PERIOD));
	spin_unlock_bh(&worker->lock);
	return reaping;
}

/* Nothing tells a module that a thread has exited or been continued, so this looks. */
static void keep(struct work_struct *work)
{
	struct shca_worker *worker = container_of(work, struct shca_worker, keeper.work);
	struct task_struct *task = READ_ONCE(worker->task);

	if (begin_reaping(worker)) {
		unpin_module(worker);
		vhost_task_stop(worker->thread);
		shca_worker_release(worker);
	} else if (task && is_deserted(task)) {
		WRITE_ONCE(worker->deserted, true);
		wake_up_process(task);
	}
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
	atomic_set(&worker->pins_module, 1);
	kref_get(&worker->ref);
	worker->thread = thread;
	worker->has_thread = true;
	INIT_DELAYED_WORK(&worker->keeper, keep);
	shca_worker_defer(&worker->keeper, KEEPER_PERIOD);
	vhost_task_start(thread);
	return 0;
}

/* Doesn't wait. */
void shca_thread_stop(struct shca_worker *worker)
{
	spin_lock_bh(&worker->lock);
	worker->dismissed = true;
	if (worker->thread && !worker->reaping)
		shca_worker_defer(&worker->keeper, 0);
	spin_unlock_bh(&worker->lock);
}
