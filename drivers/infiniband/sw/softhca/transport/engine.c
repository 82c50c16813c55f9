// SPDX-License-Identifier: GPL-2.0
/* Who runs an engine and when, and the frames that wait for it. */
#include "caps.h"
#include "transport/engine.h"
#include "wire/batch.h"

#define PENDING_WORK	BIT(0)
#define PENDING_TIMER	BIT(1)

/* Enough to flush the deepest queue, and an end if its owner keeps refilling it. */
#define SETTLE_SLICES (2 * SHCA_MAX_WR / (SHCA_SLICE_BYTES / SHCA_STEP_COST))

void shca_engine_init(struct shca_engine *engine, bool (*slice)(struct shca_engine *engine))
{
	engine->slice = slice;
	engine->batch_max = SHCA_BATCH_PACKETS;
	spin_lock_init(&engine->inbox.lock);
	INIT_LIST_HEAD(&engine->inbox.frames);
}

static bool run_slice(struct shca_engine *engine, enum shca_host host)
{
	bool more;

	lockdep_assert_held(&engine->lock);

	/* Fully ordered: the slice sees all work whose bit this clears. */
	engine->expired = atomic_xchg(&engine->pending, 0) & PENDING_TIMER;
	if (engine->expired) {
		engine->timer_at = 0;
		if (engine->paused_until <= shca_env_now())
			engine->paused_until = 0;
	}
	engine->host = host;
	engine->budget = shca_engine_is_brief(engine) ? SHCA_BRIEF_BYTES : SHCA_SLICE_BYTES;

	rcu_read_lock();
	more = engine->slice(engine);
	rcu_read_unlock();

	if (engine->paused_until)
		shca_engine_wake_at(engine, engine->paused_until);
	return more;
}

/* Whoever took engine->lock lets go of it through here. */
void shca_engine_unlock(struct shca_engine *engine)
	__releases(&engine->lock)
{
	spin_unlock(&engine->lock);
	/* The unlock before the bits. Pairs with shca_engine_run_on(). */
	smp_mb();
	if (atomic_read(&engine->pending))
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

	engine->paused_until = 0;
	engine->refusals = 0;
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
bool shca_engine_push(struct shca_engine *engine, struct shca_frame *frame)
{
	struct shca_inbox *inbox = &engine->inbox;
	bool room;

	spin_lock(&inbox->lock);
	room = !inbox->closed && inbox->count < SHCA_INBOX_FRAMES &&
	       shca_env_frame_hold(engine, frame);
	if (room) {
		list_add_tail(&frame->node, &inbox->frames);
		WRITE_ONCE(inbox->count, inbox->count + 1);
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
