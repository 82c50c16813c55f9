// SPDX-License-Identifier: GPL-2.0
/* Who runs an engine and when, and the frames that wait for it. */
#include "transport/inject.h"
#include "wire/batch.h"

#define PENDING_WORK	BIT(0)
#define PENDING_TIMER	BIT(1)
#define PENDING_MAPPED	BIT(2)
#define PENDING_UNMAPPED BIT(3)

/* A poller has the time of so many of its slices to come back, but no longer than this. */
#define POLLER_SLICES	4
#define POLLER_MAX_NS	NSEC_PER_MSEC

/* Enough to flush the deepest queue, and an end if its owner keeps refilling it. */
#define SETTLE_SLICES (2 * SHCA_MAX_WR / (SHCA_SLICE_BYTES / SHCA_STEP_COST))

void shca_engine_init(struct shca_engine *engine, bool (*slice)(struct shca_engine *engine),
		      struct shca_cq *cq)
{
	engine->slice = slice;
	engine->cq = cq;
	engine->batch_max = SHCA_BATCH_PACKETS;
	INIT_LIST_HEAD(&engine->delayed);
	spin_lock_init(&engine->inbox.lock);
	INIT_LIST_HEAD(&engine->inbox.frames);
}

static void note_expiry(struct shca_engine *engine)
{
	u64 now = shca_env_now();

	engine->timer_at = 0;
	if (engine->unasked)
		engine->stalled = false;
	if (engine->paused_until <= now)
		engine->paused_until = 0;
	if (engine->polled && engine->polled_until <= now) {
		WRITE_ONCE(engine->polled, false);
		/* The flag before the work. Pairs with shca_engine_wake(). */
		smp_mb();
	}
}

/*
 * A program that spins on its CQ has a CPU that the worker could only fight it
 * for. If it comes back for slice after slice, the worker is left asleep.
 */
static void rely_on_poller(struct shca_engine *engine, u64 start)
{
	u64 now = shca_env_now();
	bool spins = start < engine->polled_until && !shca_cq_is_armed(engine->cq);

	engine->polled_until = now + min_t(u64, (now - start) * (spins ? POLLER_SLICES : 1),
					   POLLER_MAX_NS);
	if (spins)
		WRITE_ONCE(engine->polled, true);
}

static bool run_slice(struct shca_engine *engine, enum shca_host host)
{
	u64 start = host == SHCA_POLLER ? shca_env_now() : 0;
	int pending;
	bool more;

	lockdep_assert_held(&engine->lock);

	/* Fully ordered: the slice sees all work whose bit this clears. */
	pending = atomic_xchg(&engine->pending, 0);
	engine->expired = pending & PENDING_TIMER;
	if (engine->expired)
		note_expiry(engine);
	if (engine->stalled && pending & (PENDING_MAPPED | PENDING_UNMAPPED)) {
		engine->stalled = false;
		engine->unmapped = pending & PENDING_UNMAPPED && !engine->outdated;
	}
	engine->host = host;
	engine->budget = shca_engine_is_brief(engine) ? SHCA_BRIEF_BYTES : SHCA_SLICE_BYTES;

	rcu_read_lock();
	more = engine->slice(engine);
	if (unlikely(engine->delayed_count))
		shca_inject_release(engine);
	rcu_read_unlock();

	/* A QP that has been shut down does no work, and has neither timer nor CQ. */
	if (start && engine->budget < SHCA_SLICE_BYTES)
		rely_on_poller(engine, start);
	if (engine->polled)
		shca_engine_wake_at(engine, engine->polled_until);
	if (engine->paused_until)
		shca_engine_wake_at(engine, engine->paused_until);
	if (more && !engine->local)
		shca_cq_ask_for_help(engine->cq, engine);
	return more;
}

/* There is bulk work, and the CQ has been asked for help with it. */
void shca_engine_wake(struct shca_engine *engine)
{
	/* The work before the flag. Pairs with note_expiry(). */
	smp_mb();
	if (!READ_ONCE(engine->polled))
		shca_env_wake(engine);
}

/* Whoever took engine->lock lets go of it through here. */
void shca_engine_unlock(struct shca_engine *engine)
	__releases(&engine->lock)
{
	bool is_left = engine->polled && !engine->local && atomic_read(&engine->pending);
	int pending;

	if (is_left)
		shca_cq_ask_for_help(engine->cq, engine);
	spin_unlock(&engine->lock);
	/* The unlock before the bits. Pairs with shca_engine_run_on(). */
	smp_mb();
	pending = atomic_read(&engine->pending);
	if (is_left ? pending & PENDING_TIMER : pending)
		shca_env_wake(engine);
}

/*
 * Run one slice here, unless the engine has an owner; a worker does the rest.
 * Bottom halves are disabled, and the caller keeps the QP from being freed.
 */
void shca_engine_run_on(struct shca_engine *engine, enum shca_host host)
{
	/* Fully ordered: the work before the bit, and the bit before the lock. */
	atomic_fetch_or(PENDING_WORK, &engine->pending);
	if (!spin_trylock(&engine->lock))
		return;
	if (run_slice(engine, host))
		atomic_or(PENDING_WORK, &engine->pending);
	shca_engine_unlock(engine);
}

/* The caller then runs or wakes the engine. */
void shca_engine_expire(struct shca_engine *engine)
{
	atomic_or(PENDING_TIMER, &engine->pending);
}

/* The end of shca_env_page_in(). */
void shca_engine_paged(struct shca_engine *engine, bool mapped)
{
	atomic_or(mapped ? PENDING_MAPPED : PENDING_UNMAPPED, &engine->pending);
	shca_env_wake(engine);
}

static bool is_same_page(const struct shca_miss *a, const struct shca_miss *b)
{
	return a->pages == b->pages && a->write == b->write &&
	       a->pos >> b->pages->shift == b->pos >> b->pages->shift;
}

/*
 * A copy of @len bytes has failed. If @cursor is absent, wait for its pages: the
 * copy is then made again from its start. If it comes back here for a page that
 * the process doesn't have, @cursor faults as it does for a bad key.
 */
void shca_engine_stall(struct shca_engine *engine, struct shca_cursor *cursor, u32 len)
{
	struct shca_miss miss;

	lockdep_assert_held(&engine->lock);

	if (!cursor->absent || !shca_cursor_miss(cursor, len, &miss))
		return;
	cursor->faulted = engine->unmapped && is_same_page(&engine->missing, &miss);
	engine->missed = !cursor->faulted;
	engine->unmapped = false;
	if (cursor->faulted || engine->stalled)
		return;

	engine->stalled = true;
	engine->outdated = false;
	engine->stalled_at = shca_env_now();
	engine->missing = miss;
	/* A region that is pinned can have taken the key's place. */
	engine->unasked = !shca_pages_on_demand(miss.pages) || !shca_env_page_in(engine, &miss);
	if (engine->unasked)
		shca_engine_wake_at(engine, engine->stalled_at + SHCA_NO_MEMORY_PAUSE_NS);
}

/* With a wait that began at @since. If it is not, a slice will come when it is. */
bool shca_engine_out_of_patience(struct shca_engine *engine, u64 since)
{
	u64 when = since + SHCA_PAGE_PATIENCE_NS;

	if (shca_env_now() >= when)
		return true;
	shca_engine_wake_at(engine, when);
	return false;
}

void shca_engine_unstall(struct shca_engine *engine)
{
	if (engine->stalled)
		shca_env_forget_fault(engine);
	/* News of that fault must not be taken for news of the next. */
	atomic_andnot(PENDING_MAPPED | PENDING_UNMAPPED, &engine->pending);
	engine->stalled = false;
	engine->unmapped = false;
}

/* Run slices here until the engine has nothing to do. May sleep. */
void shca_engine_settle(struct shca_engine *engine)
{
	int slices = SETTLE_SLICES;
	bool more;

	do {
		local_bh_disable();
		spin_lock(&engine->lock);
		more = run_slice(engine, SHCA_WORKER);
		if (more && !--slices)
			atomic_or(PENDING_WORK, &engine->pending);
		shca_engine_unlock(engine);
		local_bh_enable();
		cond_resched();
	} while (more && slices);
}

void shca_engine_reset(struct shca_engine *engine)
{
	lockdep_assert_held(&engine->lock);

	shca_engine_unstall(engine);
	engine->paused_until = 0;
	WRITE_ONCE(engine->polled, false);
	engine->refusals = 0;
	shca_inject_forget(engine);
	shca_inbox_purge(&engine->inbox);
}

/*
 * Ask for a slice with engine->expired set, at @when or before. A deadline
 * moves with every ACK and seldom passes, so the timer is never put off: it
 * fires early, and the slice asks again.
 */
void shca_engine_wake_at(struct shca_engine *engine, u64 when)
{
	lockdep_assert_held(&engine->lock);

	if (engine->timer_at && engine->timer_at <= when)
		return;
	engine->timer_at = when;
	shca_env_set_timer(engine, when);
}

/* From within a slice. */
void shca_engine_pause(struct shca_engine *engine, u64 ns)
{
	engine->paused_until = shca_env_now() + ns;
}

/* On failure the frame is still the caller's. */
bool shca_engine_push(struct shca_engine *engine, struct shca_frame *frame, bool bulk)
{
	struct shca_inbox *inbox = &engine->inbox;
	bool room;

	spin_lock(&inbox->lock);
	room = !inbox->closed && inbox->count < SHCA_INBOX_FRAMES &&
	       shca_env_frame_hold(engine, frame);
	if (room) {
		list_add_tail(&frame->node, &inbox->frames);
		WRITE_ONCE(inbox->count, inbox->count + 1);
		if (bulk)
			shca_cq_ask_for_help(engine->cq, engine);
	}
	spin_unlock(&inbox->lock);
	return room;
}

/* Only the engine's owner removes frames, so one that it has counted is still there. */
struct shca_frame *shca_inbox_pop(struct shca_inbox *inbox)
{
	struct shca_frame *frame;

	if (!shca_inbox_has_frames(inbox))
		return NULL;

	spin_lock(&inbox->lock);
	frame = list_first_entry(&inbox->frames, struct shca_frame, node);
	list_del(&frame->node);
	WRITE_ONCE(inbox->count, inbox->count - 1);
	spin_unlock(&inbox->lock);
	return frame;
}

void shca_inbox_put_back(struct shca_inbox *inbox, struct shca_frame *frame)
{
	spin_lock(&inbox->lock);
	list_add(&frame->node, &inbox->frames);
	WRITE_ONCE(inbox->count, inbox->count + 1);
	spin_unlock(&inbox->lock);
}

void shca_frames_free(struct list_head *frames)
{
	struct shca_frame *frame, *next;

	list_for_each_entry_safe(frame, next, frames, node)
		shca_env_frame_free(frame);
	INIT_LIST_HEAD(frames);
}

void shca_inbox_purge(struct shca_inbox *inbox)
{
	LIST_HEAD(frames);

	spin_lock(&inbox->lock);
	list_splice_init(&inbox->frames, &frames);
	WRITE_ONCE(inbox->count, 0);
	spin_unlock(&inbox->lock);
	shca_frames_free(&frames);
}

void shca_inbox_close(struct shca_inbox *inbox)
{
	spin_lock(&inbox->lock);
	inbox->closed = true;
	spin_unlock(&inbox->lock);
}
