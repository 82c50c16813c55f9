// SPDX-License-Identifier: GPL-2.0
/*
 * A receive that is posted in the error state has to be flushed, but the stock
 * provider rings no doorbell for receives. So the drop-in's QPs are looked at
 * for as long as they are in that state.
 */
#include "verbs/verbs.h"

/* Between two rounds: at least this long, and this many times as long as a round took. */
#define PAUSE_MS	4
#define PAUSE_FACTOR	32

static void look_at_all(struct work_struct *work);

static DECLARE_DELAYED_WORK(watch_work, look_at_all);
static LIST_HEAD(watched);
static unsigned long watched_count;
/* The list and its count. A QP on the list is not destroyed while this is held. */
static DEFINE_SPINLOCK(watch_lock);

static void unwatch(struct shca_vqp *vqp)
{
	lockdep_assert_held(&watch_lock);

	if (list_empty(&vqp->watch_node))
		return;
	list_del_init(&vqp->watch_node);
	WRITE_ONCE(watched_count, watched_count - 1);
}

static void look_at_first(void)
{
	struct shca_ring *ring;
	struct shca_vqp *vqp;

	lockdep_assert_held(&watch_lock);

	vqp = list_first_entry_or_null(&watched, struct shca_vqp, watch_node);
	if (!vqp)
		return;
	if (shca_qp_state(vqp->qp) != IB_QPS_ERR) {
		unwatch(vqp);
		return;
	}
	list_move_tail(&vqp->watch_node, &watched);

	ring = &vqp->qp->own_rq.ring;
	/* Without the engine's lock, this is a hint. The next round makes up for a miss. */
	if (data_race(shca_ring_waiting(ring)))
		shca_env_wake(&vqp->qp->responder.engine);
}

static void schedule_round(unsigned long delay)
{
	queue_delayed_work(system_long_wq, &watch_work, max(delay, msecs_to_jiffies(PAUSE_MS)));
}

static void look_at_all(struct work_struct *work)
{
	unsigned long left = READ_ONCE(watched_count);
	u64 start = ktime_get_ns();

	while (left--) {
		spin_lock_bh(&watch_lock);
		look_at_first();
		spin_unlock_bh(&watch_lock);
		cond_resched();
	}
	if (READ_ONCE(watched_count))
		schedule_round(min_t(unsigned long, HZ,
				     nsecs_to_jiffies((ktime_get_ns() - start) * PAUSE_FACTOR)));
}

void shca_env_rq_flushing(struct shca_qp *qp)
{
	struct shca_vqp *vqp = to_vqp((struct ib_qp *)qp->owner);

	if (!qp->own_rq.user || to_device(vqp->ibqp.device)->face != SHCA_FACE_RXE)
		return;

	spin_lock(&watch_lock);
	if (list_empty(&vqp->watch_node)) {
		list_add_tail(&vqp->watch_node, &watched);
		WRITE_ONCE(watched_count, watched_count + 1);
	}
	spin_unlock(&watch_lock);
	schedule_round(0);
}

void shca_rq_unwatch(struct shca_vqp *vqp)
{
	spin_lock_bh(&watch_lock);
	unwatch(vqp);
	spin_unlock_bh(&watch_lock);
}

void shca_rq_watch_exit(void)
{
	cancel_delayed_work_sync(&watch_work);
}
