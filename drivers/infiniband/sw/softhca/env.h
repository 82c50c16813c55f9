/* SPDX-License-Identifier: GPL-2.0 */
/*
 * All that the portable folders (wire, queue, mem, transport) know of the
 * outside. The header included below supplies the kernel's basic types and
 * idioms, the verbs enums and the struct shca_env_* types. In the module, host/,
 * net/ and verbs/ define the functions; in user space, tests/env does.
 *
 * None of these functions sleeps, and only one calls back into the portable code.
 */
#ifndef SHCA_ENV_H
#define SHCA_ENV_H

#ifdef __KERNEL__
#include "host/kernel.h"
#else
#include <user_env.h>
#endif

struct shca_cq;
struct shca_engine;
struct shca_hca;
struct shca_miss;
struct shca_note;
struct shca_pages;
struct shca_path;
struct shca_qp;
struct shca_rq;
struct shca_story;
struct shca_ticket;

/*
 * A UDP datagram in one piece, from its IP header on. It is one packet, or a
 * batch of them behind the one header: see wire/batch.h.
 */
struct shca_frame {
	struct list_head node;
	u8 *data;
	u32 len;
	u16 vlan;
	u16 stride;	/* from one packet's BTH to the next; zero unless it is a batch */
	u8 index;	/* of the current packet */
	u8 more;	/* packets to take after that one */
	bool local;	/* it has come by the local link */
};

enum shca_tx_result {
	SHCA_TX_SENT,
	SHCA_TX_BUSY,	/* a local queue is full: worth another try */
	SHCA_TX_LOST,
};

/* Monotonic nanoseconds, never zero. */
u64 shca_env_now(void);
/* The time of day at @when, in nanoseconds since 1970. */
u64 shca_env_wallclock(u64 when);
u32 shca_env_random(void);
/* A pseudorandom function: without @secret, no result says anything of another. */
u32 shca_env_hash(const u32 secret[4], u32 value);

/* The CRC of Ethernet, without its two inversions. */
u32 shca_env_crc32(u32 crc, const void *data, u32 len);

/* Charged to whoever made @qp. May return NULL at any time. */
void *shca_env_alloc(struct shca_qp *qp, size_t size);
/* Likewise, but past its limit. For something small that a QP needs no more than one of. */
void *shca_env_alloc_once(struct shca_qp *qp, size_t size);
void shca_env_free(void *ptr);

/* Call shca_engine_run() soon, from another context. */
void shca_env_wake(struct shca_engine *engine);
/* If not, that may be at a crawl, unless a program's own call does the work. */
bool shca_env_has_worker(const struct shca_engine *engine);
/* There is a little work. Call shca_engine_run_briefly() here, or else wake the engine. */
void shca_env_dispatch(struct shca_engine *engine);
/* Call shca_engine_expire() at @when and run the engine, in place of any earlier request. */
void shca_env_set_timer(struct shca_engine *engine, u64 when);
/* Likewise for shca_ticket_expire(), which is called with bottom halves enabled. */
void shca_env_set_lease(struct shca_ticket *ticket, u64 when);
/* Likewise for shca_cq_expire(). */
void shca_env_set_moderation(struct shca_cq *cq, u64 when);

/*
 * The byte at @pos of a region that is paged on demand, or NULL if its page is
 * absent. A page that is present stays until shca_env_page_leave().
 */
u8 *shca_env_page_enter(const struct shca_pages *pages, u64 pos, bool write);
void shca_env_page_leave(const struct shca_pages *pages);
/* Bring pages in, and then call shca_engine_paged(). Fails without memory. */
bool shca_env_page_in(struct shca_engine *engine, const struct shca_miss *miss);
/* On return, that call is over or won't come. */
void shca_env_forget_fault(struct shca_engine *engine);

/* An empty frame with room for @len bytes, or NULL. */
struct shca_frame *shca_env_frame_alloc(struct shca_engine *engine, u32 len);
/* Whether @engine may keep @frame waiting. If so, it counts against it until it is freed. */
bool shca_env_frame_hold(struct shca_engine *engine, struct shca_frame *frame);
void shca_env_frame_free(struct shca_frame *frame);
/*
 * How many of @wanted packets, of @size bytes behind the UDP header, the next frame
 * on @path may hold. Zero if it would overtake the last one that @engine sent.
 */
u32 shca_env_xmit_room(struct shca_qp *qp, struct shca_engine *engine,
		       const struct shca_path *path, u32 size, u32 wanted);
/* Consumes @frame, whatever the result. */
enum shca_tx_result shca_env_xmit(struct shca_qp *qp, struct shca_engine *engine,
				  const struct shca_path *path, struct shca_frame *frame);
/* The QP's path changes or ends. */
void shca_env_forget_route(struct shca_engine *engine);
/*
 * Whether the local link reaches the end of @path. If so, *@peer is the QP there
 * until the slice ends, or NULL if there is none, and *@vlan its VLAN.
 */
bool shca_env_local_peer(struct shca_hca *hca, const struct shca_path *path, u32 qpn,
			 struct shca_qp **peer, u16 *vlan);

/* The packets of @frame have passed @hca, which has SHCA_TAP_CAPTURE. */
void shca_env_capture(struct shca_hca *hca, const struct shca_frame *frame);
bool shca_env_in_cgroup(const struct shca_qp *qp, u64 id);
/* Keep an explanation for the owner of note->qp. */
void shca_env_note(const struct shca_note *note, const struct shca_story *story);
/* Whether @note need not be told: it has been counted as a repeat, or is one of a flood. */
bool shca_env_note_repeats(const struct shca_note *note);
/* Add to @story what the peer of @qp has had to say in the last @ns, if its owner may know. */
bool shca_env_quote_peer(const struct shca_qp *qp, bool drops, u64 ns, struct shca_story *story);

void shca_env_cq_notify(struct shca_cq *cq);
void shca_env_cq_overrun(struct shca_cq *cq, bool injected);
void shca_env_srq_limit(struct shca_rq *srq);
void shca_env_qp_event(struct shca_qp *qp, enum ib_event_type type);
/* From now on, a receive that is posted to @qp has to be flushed. */
void shca_env_rq_flushing(struct shca_qp *qp);

#endif /* SHCA_ENV_H */
