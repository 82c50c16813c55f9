// SPDX-License-Identifier: GPL-2.0
/* A program's doorbell, and the work that falls to its caller if the QP has no thread. */
#include "host/worker.h"
#include "verbs/verbs.h"

/* In a row. Far more than it takes to send a window again, or to empty a full inbox. */
#define IDLE_SLICES 1024

static bool has_thread(struct shca_vqp *vqp)
{
	return shca_worker_has_thread(&vqp->qp->requester.engine);
}

/* The QP's process is dead, or could make no thread. If this fails, the next post tries again. */
static void adopt(struct shca_vqp *vqp)
{
	struct shca_account *account = shca_account_current(to_device(vqp->ibqp.device)->ledger);

	if (!account)
		return;
	mutex_lock(&vqp->lock);
	if (!has_thread(vqp))
		shca_qp_employ(vqp, account);
	mutex_unlock(&vqp->lock);
	shca_account_put(account);
}

/* Changes whenever a request is taken, or a packet is sent or answered for the first time. */
static u32 progress_of(const struct shca_requester *req)
{
	/* A wrong value costs one idle slice. */
	return data_race(req->taken + req->unsent_psn + req->unacked_psn);
}

/*
 * Each poster takes a turn, and sees its own requests off. The engine may never
 * be idle: other threads can refill the ring, and so can a CQ in the same memory,
 * and a peer can fill the inbox. But once the ring has been filled anew, all that
 * the caller had posted has completed.
 */
static void take_turn(struct shca_vqp *vqp)
{
	struct mutex *turn = &shca_qp_memory_of(vqp)->turn_lock;
	u32 most = 2 * shca_ring_capacity(&vqp->qp->sq.ring);
	struct shca_requester *req = &vqp->qp->requester;
	u32 first = READ_ONCE(req->taken), idle = 0;

	if (mutex_lock_interruptible(turn))
		return;
	while (READ_ONCE(req->taken) - first < most && idle < IDLE_SLICES) {
		u32 before = progress_of(req);

		if (shca_is_leaving(to_device(vqp->ibqp.device)) ||
		    !shca_worker_run_here(&req->engine))
			break;
		idle = progress_of(req) == before ? idle + 1 : 0;
	}
	mutex_unlock(turn);
}

/* An XRC target has nothing posted to it, so its doorbell only adopts it. */
int shca_ring_doorbell(struct shca_vqp *vqp)
{
	int err;

	if (likely(has_thread(vqp)))
		return vqp->qp->xrcd ? 0 : shca_qp_doorbell(vqp->qp, SHCA_POSTER);

	adopt(vqp);
	if (vqp->qp->xrcd)
		return 0;
	/* Nothing is handed over to a thread that may not exist. */
	err = shca_qp_doorbell(vqp->qp, SHCA_WORKER);
	if (!has_thread(vqp))
		take_turn(vqp);
	return err;
}
