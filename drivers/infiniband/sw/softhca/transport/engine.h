/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An engine is a state machine with one owner at a time. Whoever has work for
 * it sets a pending bit and tries the lock; if that fails, the holder sees the
 * bit when it lets go. It runs in slices of bounded work, with bottom halves
 * disabled and under rcu_read_lock().
 *
 * Lock order:
 *
 *	either of the QP's mutexes, in verbs/
 *	  send engine
 *	    receive engine, of any QP: the local link takes its peer's
 *	      PD, receive queue or inbox, one at a time
 *	        CQ
 *
 * A receive engine never takes a send engine's lock. It wakes it instead.
 */
#ifndef SHCA_TRANSPORT_ENGINE_H
#define SHCA_TRANSPORT_ENGINE_H

#include "mem/cursor.h"

/* The work of one slice, in bytes copied, and what each step costs besides. */
#define SHCA_SLICE_BYTES	65536
#define SHCA_BRIEF_BYTES	8192
#define SHCA_STEP_COST		1024

#define SHCA_NO_MEMORY_PAUSE_NS	NSEC_PER_MSEC
#define SHCA_OVERTAKE_PAUSE_NS	(50 * NSEC_PER_USEC)

/*
 * A packet waits this long for its responder's pages, and then gets RNR NAKs.
 * Those keep its sender from timing out, but fail at once one that allows no such retry.
 */
#define SHCA_PAGE_PATIENCE_NS	(50 * NSEC_PER_MSEC)

/* More frames than this, waiting for one engine, are dropped. */
#define SHCA_INBOX_FRAMES	2048

/* On whose time a slice runs. */
enum shca_host {
	SHCA_WORKER,
	SHCA_POSTER,
	SHCA_POLLER,
	SHCA_BYSTANDER,	/* it takes a few packets, sends only short answers, and leaves the rest */
};

struct shca_inbox {
	spinlock_t lock;	/* all below */
	struct list_head frames;
	u32 count;
	bool closed;
};

struct shca_engine {
	spinlock_t lock;	/* held by the owner */
	atomic_t pending;
	/* Returns whether there is more to do right away. */
	bool (*slice)(struct shca_engine *engine);
	struct shca_cq *cq;	/* whose poller may help, if any, until the inbox is closed */
	/*
	 * Its packets take the local link, so its slices are short. An RC requester
	 * sets this only when nothing that it sent on the wire is unacknowledged.
	 */
	bool local;
	int budget;
	u8 host;		/* of this slice: an enum shca_host */
	bool expired;		/* the timer fired before this slice */
	u8 refusals;		/* by the local stack, in a row */
	u8 batch_max;		/* packets; a queue that refuses a batch may take a smaller one */
	bool polled;		/* a poller does its work; the timer is set in case that stops */
	bool stalled;		/* until @missing is brought in */
	bool unmapped;		/* that has failed */
	bool outdated;		/* a failure would say nothing of the request that needs it now */
	bool unasked;		/* there was no memory to ask for it, so the timer ends the stall */
	bool missed;		/* a copy has found a page absent; whoever cares clears it first */
	struct shca_miss missing;
	u64 stalled_at;
	u64 polled_until;
	u64 timer_at;
	u64 paused_until;	/* nothing is sent before then */
	struct list_head delayed;	/* packets that an injected fault holds back */
	u32 delayed_count;
	struct shca_inbox inbox;
	struct shca_env_engine env;
};

/* The caller initialises engine->lock, so that each kind of engine has its lock class. */
void shca_engine_init(struct shca_engine *engine, bool (*slice)(struct shca_engine *engine),
		      struct shca_cq *cq);
void shca_engine_run_on(struct shca_engine *engine, enum shca_host host);
void shca_engine_wake(struct shca_engine *engine);
void shca_engine_expire(struct shca_engine *engine);
void shca_engine_paged(struct shca_engine *engine, bool mapped);
void shca_engine_settle(struct shca_engine *engine);
void shca_engine_unlock(struct shca_engine *engine) __releases(&engine->lock);
void shca_engine_reset(struct shca_engine *engine);

void shca_engine_wake_at(struct shca_engine *engine, u64 when);
void shca_engine_pause(struct shca_engine *engine, u64 ns);
void shca_engine_stall(struct shca_engine *engine, struct shca_cursor *cursor, u32 len);
void shca_engine_unstall(struct shca_engine *engine);
bool shca_engine_out_of_patience(struct shca_engine *engine, u64 since);

bool shca_engine_push(struct shca_engine *engine, struct shca_frame *frame, bool bulk);
struct shca_frame *shca_inbox_pop(struct shca_inbox *inbox);
void shca_inbox_put_back(struct shca_inbox *inbox, struct shca_frame *frame);
void shca_inbox_purge(struct shca_inbox *inbox);
void shca_inbox_close(struct shca_inbox *inbox);
void shca_frames_free(struct list_head *frames);

static inline void shca_engine_run(struct shca_engine *engine)
{
	shca_engine_run_on(engine, SHCA_WORKER);
}

static inline void shca_engine_run_briefly(struct shca_engine *engine)
{
	shca_engine_run_on(engine, SHCA_BYSTANDER);
}

static inline bool shca_engine_is_brief(const struct shca_engine *engine)
{
	return engine->host == SHCA_BYSTANDER;
}

/* As shca_copy(). On failure, one of the cursors has faulted, or else @engine has missed. */
static inline bool shca_engine_copy(struct shca_engine *engine, struct shca_cursor *to,
				    struct shca_cursor *from, u32 len)
{
	if (likely(shca_copy(to, from, len)))
		return true;
	shca_engine_stall(engine, to->absent ? to : from, len);
	return false;
}

/* Between two requests: the process may have mapped what a fault finds, or found, unmapped. */
static inline void shca_engine_outdate_fault(struct shca_engine *engine)
{
	engine->unmapped = false;
	engine->outdated = true;
}

static inline bool shca_inbox_has_frames(const struct shca_inbox *inbox)
{
	return READ_ONCE(inbox->count);
}

static inline void shca_engine_charge(struct shca_engine *engine, u32 bytes)
{
	engine->budget -= SHCA_STEP_COST + bytes;
}

/* How many packets of @mtu bytes fit in what is left of the slice. At least one. */
static inline u32 shca_engine_packets(const struct shca_engine *engine, u32 mtu)
{
	return DIV_ROUND_UP((u32)max(engine->budget, 1), mtu);
}

#endif /* SHCA_TRANSPORT_ENGINE_H */
