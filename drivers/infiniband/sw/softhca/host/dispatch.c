// SPDX-License-Identifier: GPL-2.0
/*
 * Small work is done in the softirq that brings it, within its tenant's budget.
 * The rest goes to the worker of the QP's process, or for the kernel's own QPs
 * to a workqueue. Leases end there too.
 */
#include "compat.h"
#include "host/dispatch.h"
#include "host/worker.h"

/* A tenant gets one part in so many of a CPU, in softirqs that others pay for. */
#define SOFTIRQ_PARTS 4

static struct workqueue_struct *kernel_workers;

void shca_env_wake(struct shca_engine *engine)
{
	if (engine->env.account)
		shca_worker_enqueue(engine);
	else
		queue_work(kernel_workers, &engine->env.work);
}

bool shca_env_has_worker(const struct shca_engine *engine)
{
	return !engine->env.account || shca_worker_has_thread(engine);
}

/* A softirq's time goes to the task that it interrupts, unless the kernel tells them apart. */
static bool interrupted(const struct shca_tenant *tenant)
{
	return !IS_ENABLED(CONFIG_IRQ_TIME_ACCOUNTING) &&
	       cgroup_id(task_dfl_cgroup(current)) == tenant->id;
}

/* @engine has an ACK, a small message or a timer to look at. In softirq, and under RCU. */
void shca_env_dispatch(struct shca_engine *engine)
{
	struct shca_tenant *tenant = engine->env.account ? engine->env.account->tenant : NULL;
	u64 start;

	if (!tenant) {
		shca_engine_run_briefly(engine);
		return;
	}
	/* It has bulk work ahead of this, and the worker will see both. */
	if (shca_worker_has_queued(engine)) {
		shca_worker_enqueue(engine);
		return;
	}
	if (interrupted(tenant)) {
		shca_engine_run_briefly(engine);
		return;
	}

	start = local_clock();
	if (shca_budget_wait(&tenant->softirq, start)) {
		shca_worker_enqueue(engine);
		return;
	}
	shca_engine_run_briefly(engine);
	shca_budget_spend(&tenant->softirq, start, local_clock(), SOFTIRQ_PARTS);
}

/* One slice at a time: an engine with more to do goes to the back of the queue. */
static void engine_work(struct work_struct *work)
{
	local_bh_disable();
	shca_engine_run(container_of(work, struct shca_engine, env.work));
	local_bh_enable();
}

void shca_env_set_timer(struct shca_engine *engine, u64 when)
{
	hrtimer_start(&engine->env.timer, ns_to_ktime(when), HRTIMER_MODE_ABS_SOFT);
}

static enum hrtimer_restart engine_timer(struct hrtimer *timer)
{
	struct shca_engine *engine = container_of(timer, struct shca_engine, env.timer);

	guard(rcu)();
	shca_engine_expire(engine);
	shca_env_dispatch(engine);
	return HRTIMER_NORESTART;
}

/* With an @account, the engine needs a worker too: see shca_worker_assign(). */
void shca_dispatch_attach(struct shca_engine *engine, struct shca_account *account)
{
	engine->env.account = account;
	INIT_LIST_HEAD(&engine->env.node);
	INIT_WORK(&engine->env.work, engine_work);
	hrtimer_setup(&engine->env.timer, engine_timer, CLOCK_MONOTONIC, HRTIMER_MODE_ABS_SOFT);
}

/*
 * After shca_qp_shutdown(), which sees to it that no timer is set again. An RCU
 * reader may still wake the engine, so the work is disabled, not just cancelled.
 */
void shca_dispatch_detach(struct shca_engine *engine)
{
	hrtimer_cancel(&engine->env.timer);
	if (engine->env.account)
		shca_worker_assign(engine, NULL);
	else
		disable_work_sync(&engine->env.work);
}

void shca_env_set_lease(struct shca_ticket *ticket, u64 when)
{
	hrtimer_start(&ticket->env.timer, ns_to_ktime(when), HRTIMER_MODE_ABS_SOFT);
}

static void lease_work(struct work_struct *work)
{
	shca_ticket_expire(container_of(work, struct shca_ticket, env.work));
}

static enum hrtimer_restart lease_timer(struct hrtimer *timer)
{
	queue_work(kernel_workers, &container_of(timer, struct shca_env_lease, timer)->work);
	return HRTIMER_NORESTART;
}

void shca_lease_attach(struct shca_ticket *ticket)
{
	INIT_WORK(&ticket->env.work, lease_work);
	hrtimer_setup(&ticket->env.timer, lease_timer, CLOCK_MONOTONIC, HRTIMER_MODE_ABS_SOFT);
}

/* After shca_ticket_retire(), which sees to it that no timer is set again. */
void shca_lease_detach(struct shca_ticket *ticket)
{
	hrtimer_cancel(&ticket->env.timer);
	cancel_work_sync(&ticket->env.work);
}

/* Storage runs over us, so the kernel's workers serve reclaim. */
int shca_dispatch_init(void)
{
	int err;

	kernel_workers = alloc_workqueue("softhca", WQ_UNBOUND | WQ_HIGHPRI | WQ_MEM_RECLAIM, 0);
	if (!kernel_workers)
		return -ENOMEM;
	err = shca_workers_init();
	if (err)
		destroy_workqueue(kernel_workers);
	return err;
}

void shca_dispatch_exit(void)
{
	shca_workers_exit();
	destroy_workqueue(kernel_workers);
}
