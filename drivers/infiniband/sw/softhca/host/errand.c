// SPDX-License-Identifier: GPL-2.0
/* Errands. Whoever takes one off its worker's list has it alone. */
#include "host/worker.h"

static void run_errand(struct shca_errand *errand)
{
	if (errand->worker)
		shca_worker_release(errand->worker);
	errand->worker = NULL;
	errand->run(errand);
}

static bool take_back(struct shca_errand *errand)
{
	struct shca_worker *worker = errand->worker;
	bool listed;

	spin_lock_bh(&worker->lock);
	listed = !list_empty(&errand->node);
	list_del_init(&errand->node);
	spin_unlock_bh(&worker->lock);
	return listed;
}

static void fall_back(struct work_struct *work)
{
	struct shca_errand *errand = container_of(work, struct shca_errand, work.work);

	if (!errand->worker || take_back(errand))
		run_errand(errand);
}

static bool offer(struct shca_errand *errand, struct shca_worker *worker,
		  struct workqueue_struct *fallback)
{
	bool can_run;

	spin_lock(&worker->lock);
	can_run = !worker->dismissed && worker->task && !shca_thread_is_parked(worker);
	if (can_run) {
		kref_get(&worker->ref);
		errand->worker = worker;
		list_add_tail(&errand->node, &worker->errands);
		queue_delayed_work(fallback, &errand->work, msecs_to_jiffies(SHCA_PATIENCE_MS));
		wake_up_process(worker->task);
	}
	spin_unlock(&worker->lock);
	return can_run;
}

/* On the time of @account, if its worker can run. From within a slice. */
void shca_errand_start(struct shca_errand *errand, void (*run)(struct shca_errand *errand),
		       struct shca_account *account, struct workqueue_struct *fallback)
{
	struct shca_worker *worker = READ_ONCE(account->worker);

	errand->run = run;
	errand->worker = NULL;
	INIT_DELAYED_WORK(&errand->work, fall_back);
	if (!worker || !offer(errand, worker, fallback))
		queue_delayed_work(fallback, &errand->work, 0);
}

/* In the worker's thread. */
void shca_errand_run_next(struct shca_worker *worker)
{
	struct shca_errand *errand;

	if (list_empty(&worker->errands))
		return;
	spin_lock_bh(&worker->lock);
	errand = list_first_entry_or_null(&worker->errands, struct shca_errand, node);
	if (errand)
		list_del_init(&errand->node);
	spin_unlock_bh(&worker->lock);
	if (!errand)
		return;
	cancel_delayed_work_sync(&errand->work);
	run_errand(errand);
}
