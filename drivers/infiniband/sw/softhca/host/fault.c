// SPDX-License-Identifier: GPL-2.0
/*
 * Bringing in the pages that an engine is stalled on. A fault takes up to three
 * steps, so that it is paid for by the pages' owner and holds up no other QP:
 *
 *	the owner's worker	whatever needs no waiting
 *	the quick queue		the same, if that worker can't run
 *	the slow queue		a page that has to come from a file, swap or userfaultfd
 */
#include <linux/module.h>

#include "compat.h"
#include "host/paging.h"
#include "host/worker.h"

#define FAULT_PAGES	512UL
/* Faults of one tenant in the slow queue. Others try again after a pause. */
#define SLOW_FAULTS	64
#define PAUSE_MS	4
/* A process that changes its pages faster than we get them doesn't keep us for ever. */
#define RACES_MAX	64

struct shca_fault {
	struct shca_errand errand;
	struct work_struct slow;
	struct shca_engine *engine;	/* NULL once it no longer waits */
	struct shca_paging *paging;
	unsigned long first;
	unsigned long count;
	unsigned int flags;
};

static struct workqueue_struct *quick_queue, *slow_queue;
/* The pointers between each fault and its engine. */
static DEFINE_SPINLOCK(faults_lock);
/* A queue doesn't know of work whose delay has yet to pass. */
static atomic_t unfinished;

static void finish(struct shca_fault *fault, bool mapped)
{
	spin_lock_bh(&faults_lock);
	if (fault->engine) {
		fault->engine->env.fault = NULL;
		shca_engine_paged(fault->engine, mapped);
	}
	spin_unlock_bh(&faults_lock);
	shca_backing_put(&fault->paging->backing);
	kfree(fault);
	if (atomic_dec_and_test(&unfinished))
		wake_up_var(&unfinished);
}

void shca_env_forget_fault(struct shca_engine *engine)
{
	spin_lock(&faults_lock);
	if (engine->env.fault)
		WRITE_ONCE(engine->env.fault->engine, NULL);
	engine->env.fault = NULL;
	spin_unlock(&faults_lock);
}

/* Only the first page has to come, and only that one is waited for. */
static int fetch(struct shca_fault *fault, unsigned int wait)
{
	unsigned long done = 0, races = 0;
	long got = 0;

	while (got >= 0 && done < fault->count && races < RACES_MAX && READ_ONCE(fault->engine)) {
		got = shca_paging_fetch(fault->paging, fault->first + done,
					wait ? 1 : fault->count - done, fault->flags | wait);
		if (got > 0) {
			done += got;
			wait = 0;
		}
		races += !got;
		cond_resched();
	}
	atomic64_add(done, &fault->paging->faults);
	return done || got >= 0 ? 0 : got;
}

static void slow_work(struct work_struct *work)
{
	struct shca_fault *fault = container_of(work, struct shca_fault, slow);
	int err;

	fault->flags |= SHCA_FETCH_FILES;
	err = fetch(fault, SHCA_FETCH_WAIT);
	atomic_dec(&fault->paging->backing.account->tenant->slow_faults);
	finish(fault, !err);
	module_put(THIS_MODULE);
}

/* Nothing can cut the wait short, so it pins the module. */
static void go_slow(struct shca_fault *fault)
{
	atomic_t *slow = &fault->paging->backing.account->tenant->slow_faults;

	if (!atomic_add_unless(slow, 1, SLOW_FAULTS)) {
		queue_delayed_work(quick_queue, &fault->errand.work, msecs_to_jiffies(PAUSE_MS));
	} else if (try_module_get(THIS_MODULE)) {
		INIT_WORK(&fault->slow, slow_work);
		queue_work(slow_queue, &fault->slow);
	} else {
		atomic_dec(slow);
		finish(fault, false);
	}
}

static void attempt(struct shca_errand *errand)
{
	struct shca_fault *fault = container_of(errand, struct shca_fault, errand);
	int err = fetch(fault, 0);

	/* A worker is interrupted when its process is killed. */
	if (err == -EAGAIN || err == -EINTR)
		go_slow(fault);
	else
		finish(fault, !err);
}

bool shca_env_page_in(struct shca_engine *engine, const struct shca_miss *miss)
{
	struct shca_paging *paging = shca_paging_of(miss->pages);
	struct shca_fault *fault = kmalloc_obj(*fault, GFP_ATOMIC | __GFP_NOWARN);

	if (!fault || !kref_get_unless_zero(&paging->backing.ref)) {
		kfree(fault);
		return false;
	}
	fault->engine = engine;
	fault->paging = paging;
	fault->first = PFN_DOWN(miss->pos);
	fault->count = min_t(u64, PFN_UP(offset_in_page(miss->pos) + miss->len), FAULT_PAGES);
	fault->flags = miss->write ? SHCA_FETCH_WRITE : 0;

	atomic_inc(&unfinished);
	spin_lock(&faults_lock);
	engine->env.fault = fault;
	spin_unlock(&faults_lock);
	shca_errand_start(&fault->errand, attempt, paging->backing.account, quick_queue);
	return true;
}

int shca_faults_init(void)
{
	quick_queue = alloc_workqueue("softhca-fault", WQ_UNBOUND | WQ_HIGHPRI, 0);
	if (!quick_queue)
		return -ENOMEM;
	slow_queue = alloc_workqueue("softhca-slow-fault", WQ_UNBOUND, WQ_UNBOUND_MAX_ACTIVE);
	if (slow_queue)
		return 0;
	destroy_workqueue(quick_queue);
	return -ENOMEM;
}

void shca_faults_exit(void)
{
	wait_var_event(&unfinished, !atomic_read(&unfinished));
	destroy_workqueue(slow_queue);
	destroy_workqueue(quick_queue);
}
