// SPDX-License-Identifier: GPL-2.0
/* Completion queues: filling, notification, overrun and resizing. */
#include "queue/cq.h"

/* How many entries a resize moves with interrupts off. */
#define MOVE_BATCH 1024U

/* RoCE adapters report a datagram's IP version in place of a service level. */
#define SL_IPV6 1
#define SL_IPV4 2

/* IBV_WC_WITH_INV. The kernel's flag is another bit, and no provider translates it. */
#define USER_WC_WITH_INV BIT(3)

void shca_cq_init(struct shca_cq *cq, bool user, void *owner)
{
	spin_lock_init(&cq->lock);
	cq->armed = SHCA_CQ_DISARMED;
	cq->user = user;
	cq->overrun = false;
	cq->stamps = false;
	cq->period_us = 0;
	cq->held = 0;
	cq->owner = owner;
	cq->needy = NULL;
}

static void encode_user(struct ib_uverbs_wc *wc, const struct shca_cqe *cqe)
{
	*wc = (struct ib_uverbs_wc) {
		.wr_id = cqe->wr_id,
		.status = cqe->status,
		.opcode = cqe->opcode,
		.vendor_err = cqe->vendor_err,
		.byte_len = cqe->byte_len,
		.ex.imm_data = cqe->imm,
		.qp_num = cqe->qpn,
		.src_qp = cqe->src_qpn,
		.wc_flags = cqe->wc_flags & ~IB_WC_WITH_INVALIDATE,
		.port_num = 1,
	};
	if (cqe->wc_flags & IB_WC_WITH_INVALIDATE)
		wc->wc_flags |= USER_WC_WITH_INV;
	if (cqe->wc_flags & IB_WC_GRH)
		wc->sl = cqe->ipv4 ? SL_IPV4 : SL_IPV6;
}

static void stamp(struct softhca_cqe *entry)
{
	entry->timestamp = shca_env_now();
	entry->wallclock = shca_env_wallclock(entry->timestamp);
}

/* An error counts as solicited (IBA 11.4.2.2). */
static bool earns_event(const struct shca_cq *cq, const struct shca_cqe *cqe)
{
	if (cq->armed == SHCA_CQ_ARMED_SOLICITED)
		return cqe->solicited || cqe->status != IB_WC_SUCCESS;
	return cq->armed == SHCA_CQ_ARMED;
}

static bool fires(struct shca_cq *cq, const struct shca_cqe *cqe)
{
	if (!cq->held && !earns_event(cq, cqe))
		return false;
	if (cq->period_us && cqe->status == IB_WC_SUCCESS &&
	    (!cq->batch || cq->held + 1 < cq->batch)) {
		if (!cq->held++)
			shca_env_set_moderation(cq, shca_env_now() + cq->period_us * NSEC_PER_USEC);
		return false;
	}
	cq->held = 0;
	cq->armed = SHCA_CQ_DISARMED;
	return true;
}

/*
 * Returns false if the CQ has overrun, as it does without a @cqe. It then keeps
 * what it holds, and takes no more.
 */
bool shca_cq_push(struct shca_cq *cq, const struct shca_cqe *cqe)
{
	bool notify = false, had_overrun;
	unsigned long flags;
	void *slot;

	spin_lock_irqsave(&cq->lock, flags);
	had_overrun = cq->overrun;
	slot = had_overrun || !cqe ? NULL : shca_ring_reserve(&cq->ring);
	if (slot) {
		if (cq->user)
			encode_user(slot, cqe);
		else
			memcpy(slot, cqe, sizeof(*cqe));
		if (cq->stamps)
			stamp(slot);
		shca_ring_commit(&cq->ring);
		notify = fires(cq, cqe);
	} else {
		cq->overrun = true;
	}
	spin_unlock_irqrestore(&cq->lock, flags);

	/* Outside the lock, since a handler may poll. */
	if (notify)
		shca_env_cq_notify(cq);
	if (!slot && !had_overrun)
		shca_env_cq_overrun(cq, !cqe);
	return slot;
}

/* With no period there is no moderation, and with no @batch only the period counts. */
void shca_cq_moderate(struct shca_cq *cq, u16 batch, u16 period_us)
{
	unsigned long flags;

	spin_lock_irqsave(&cq->lock, flags);
	cq->batch = batch;
	cq->period_us = period_us;
	spin_unlock_irqrestore(&cq->lock, flags);
}

/* The period of moderation is over. */
void shca_cq_expire(struct shca_cq *cq)
{
	unsigned long flags;
	bool notify;

	spin_lock_irqsave(&cq->lock, flags);
	notify = cq->held;
	cq->held = 0;
	if (notify)
		cq->armed = SHCA_CQ_DISARMED;
	spin_unlock_irqrestore(&cq->lock, flags);
	if (notify)
		shca_env_cq_notify(cq);
}

/*
 * Returns an index that moves when completions are taken, and in *@left how many
 * are not. The lock keeps a resize from freeing the ring.
 */
u32 shca_cq_polled(struct shca_cq *cq, u32 *left)
{
	unsigned long flags;
	u32 index;

	spin_lock_irqsave(&cq->lock, flags);
	index = shca_ring_consumer(&cq->ring);
	*left = (cq->ring.produced - index) & cq->ring.mask;
	spin_unlock_irqrestore(&cq->lock, flags);
	return index;
}

static struct shca_engine *replace_needy(struct shca_cq *cq, struct shca_engine *engine)
{
	struct shca_engine *old;
	unsigned long flags;

	spin_lock_irqsave(&cq->lock, flags);
	old = cq->needy;
	WRITE_ONCE(cq->needy, engine);
	WRITE_ONCE(cq->ring.shared->flags, engine ? SOFTHCA_RING_HELP_WANTED : 0);
	spin_unlock_irqrestore(&cq->lock, flags);
	return old;
}

/* An XRC QP has an engine without a CQ. */
void shca_cq_ask_for_help(struct shca_cq *cq, struct shca_engine *engine)
{
	if (cq && cq->user && !READ_ONCE(cq->needy))
		replace_needy(cq, engine);
}

/* Under RCU, since the engine's QP may be destroyed at once. */
struct shca_engine *shca_cq_take_needy(struct shca_cq *cq)
{
	return replace_needy(cq, NULL);
}

/* Arming never narrows an earlier request. Returns whether completions are waiting. */
bool shca_cq_arm(struct shca_cq *cq, enum shca_cq_arm arm)
{
	unsigned long flags;
	bool waiting;

	spin_lock_irqsave(&cq->lock, flags);
	cq->armed = max_t(u8, cq->armed, arm);
	waiting = cq->ring.produced != shca_ring_consumer(&cq->ring);
	spin_unlock_irqrestore(&cq->lock, flags);
	return waiting;
}

/*
 * Move a user CQ's completions to the empty @ring, and swap the two rings.
 * Fails if there are more than @entries. The provider doesn't poll meanwhile,
 * so what is already there stays put and is copied outside the lock. The caller
 * excludes other resizes, and may sleep.
 */
int shca_cq_resize(struct shca_cq *cq, struct shca_ring *ring, u32 entries)
{
	u32 first = shca_ring_consumer(&cq->ring);
	u32 moved = 0, held;
	unsigned long flags;

	for (;;) {
		spin_lock_irqsave(&cq->lock, flags);
		held = (cq->ring.produced - first) & cq->ring.mask;
		if (held > entries || held < moved) {
			spin_unlock_irqrestore(&cq->lock, flags);
			return -EINVAL;
		}
		if (held - moved <= MOVE_BATCH)
			break;
		spin_unlock_irqrestore(&cq->lock, flags);

		shca_ring_append(ring, &cq->ring, first + moved, MOVE_BATCH);
		moved += MOVE_BATCH;
		cond_resched();
	}
	shca_ring_append(ring, &cq->ring, first + moved, held - moved);
	swap(cq->ring, *ring);
	WRITE_ONCE(cq->needy, NULL);
	spin_unlock_irqrestore(&cq->lock, flags);
	return 0;
}

/* Take the oldest completion of a kernel CQ. */
bool shca_cq_pop(struct shca_cq *cq, struct shca_cqe *cqe)
{
	lockdep_assert_held(&cq->lock);

	while (shca_ring_waiting(&cq->ring)) {
		memcpy(cqe, shca_ring_take(&cq->ring), sizeof(*cqe));
		shca_ring_release(&cq->ring);
		if (cqe->qp_owner)
			return true;
	}
	return false;
}

/* A kernel CQ's completions point at their QP, and so may a plea for help. */
void shca_cq_forget(struct shca_cq *cq, const void *qp_owner)
{
	unsigned long flags;
	u32 i;

	if (cq->user) {
		replace_needy(cq, NULL);
		return;
	}

	spin_lock_irqsave(&cq->lock, flags);
	for (i = shca_ring_waiting(&cq->ring); i--;) {
		struct shca_cqe *cqe = shca_ring_slot(&cq->ring, cq->ring.taken + i);

		if (cqe->qp_owner == qp_owner)
			cqe->qp_owner = NULL;
	}
	spin_unlock_irqrestore(&cq->lock, flags);
}
