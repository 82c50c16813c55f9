// SPDX-License-Identifier: GPL-2.0
/* Time, memory and a place to run, for the engines and for leases. */
#include <linux/random.h>
#include <linux/siphash.h>
#include <linux/slab.h>

#include "compat.h"
#include "host/worker.h"

static struct workqueue_struct *workers;

u64 shca_env_now(void)
{
	return ktime_get_ns();
}

u32 shca_env_random(void)
{
	return get_random_u32();
}

u32 shca_env_hash(const u32 secret[4], u32 value)
{
	siphash_key_t key;

	memcpy(&key, secret, sizeof(key));
	return siphash_1u32(value, &key);
}

void *shca_env_alloc(size_t size)
{
	return kmalloc(size, GFP_NOWAIT | __GFP_NOWARN);
}

void shca_env_free(void *ptr)
{
	kfree(ptr);
}

void shca_env_wake(struct shca_engine *engine)
{
	queue_work(workers, &engine->env.work);
}

void shca_env_set_timer(struct shca_engine *engine, u64 when)
{
	hrtimer_start(&engine->env.timer, ns_to_ktime(when), HRTIMER_MODE_ABS_SOFT);
}

/* One slice at a time: an engine with more to do goes to the back of the queue. */
static void engine_work(struct work_struct *work)
{
	local_bh_disable();
	shca_engine_run(container_of(work, struct shca_engine, env.work));
	local_bh_enable();
}

static enum hrtimer_restart engine_timer(struct hrtimer *timer)
{
	shca_engine_expire(container_of(timer, struct shca_engine, env.timer));
	return HRTIMER_NORESTART;
}

void shca_worker_attach(struct shca_engine *engine)
{
	INIT_WORK(&engine->env.work, engine_work);
	hrtimer_setup(&engine->env.timer, engine_timer, CLOCK_MONOTONIC, HRTIMER_MODE_ABS_SOFT);
}

/*
 * After shca_qp_shutdown(), which sees to it that no timer is set again. An RCU
 * reader may still wake the engine, so the work is disabled, not just cancelled.
 */
void shca_worker_detach(struct shca_engine *engine)
{
	hrtimer_cancel(&engine->env.timer);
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
	queue_work(workers, &container_of(timer, struct shca_env_lease, timer)->work);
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

/*
 * RDMA programs spin on their CQs while they wait for us, so the workers have
 * to win the CPU from them. Storage runs over us, so they serve reclaim.
 */
int shca_workers_init(void)
{
	workers = alloc_workqueue("softhca", WQ_UNBOUND | WQ_HIGHPRI | WQ_MEM_RECLAIM, 0);
	return workers ? 0 : -ENOMEM;
}

void shca_workers_exit(void)
{
	destroy_workqueue(workers);
}
