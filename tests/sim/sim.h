/* SPDX-License-Identifier: GPL-2.0 */
/* One run of the simulator: a planned program, and how far it has come. */
#ifndef SHCA_TESTS_SIM_H
#define SHCA_TESTS_SIM_H

#include "rig.h"

#define SIM_ENDS	6
#define SIM_OPS		96
#define SIM_RECEIVES	(SIM_OPS * SIM_ENDS)

/* A region, and what the model says is in it. */
struct arena {
	u32 size;
	struct rig_mr *mr;
	u8 *expected;
	u8 *undefined;	/* set for each byte that the verbs leave open */
};

struct piece {
	u32 offset;
	u32 len;
};

/* A gather or scatter list, in one arena. */
struct pieces {
	u32 count;
	u32 len;
	struct piece at[SHCA_MAX_SGE];
};

enum flaw {
	NO_FLAW,
	BAD_LKEY,
	BAD_OPCODE,
	BAD_BIND,
	/* From here on, it is the peer that objects. */
	BAD_RKEY,
	OUT_OF_RANGE,
	MISALIGNED,
	/* From here on, it has taken a receive by then. */
	TOO_LONG,
	BAD_RECEIVE_KEY,
	BAD_INVALIDATE,
	FLAWS
};

/* A range of an end's target arena, and the key that reaches it. */
struct grant {
	u32 window;	/* its type, or zero for the region's own key */
	u32 offset;
	u32 len;
	u8 tag;
	bool zero_based;
};

struct op {
	u32 opcode;
	u32 flags;
	enum flaw flaw;
	struct pieces pieces;
	struct grant grant;	/* that it uses, makes or ends */
	u32 remote;		/* an offset in the peer's target arena */
	u32 len;
	u8 *data;
	u32 imm;
	u64 compare;
	u64 operand;
	u32 receives_needed;		/* at the peer, before a datagram may go */
	const struct op *after;		/* the peer's, which has to complete first */

	bool done;
	struct ib_uverbs_wc wc;
};

struct receive {
	struct pieces pieces;
	bool bad_key;

	bool done;
	struct ib_uverbs_wc wc;
};

/* A receive queue, of one end or shared, and all that will be posted to it. */
struct pool {
	struct receive *receives;
	u32 count;
	u32 depth;
	u32 capacity;	/* of every receive, unless it is known which message takes which */
	bool shared;
	struct arena arena;

	struct rig_srq *srq;
	u32 posted;
	u32 completed;
};

struct window {
	struct grant grant;	/* of no length while it is unbound */
	struct op *bind;
	struct op *last_use;
	struct shca_key *key;
};

/* One QP, and the program that drives it. */
struct end {
	struct end *peer;
	struct rig_qp_init init;
	u32 first_psn;
	u8 max_rd_atomic;
	struct op *ops;
	u32 count;
	struct op *flawed;
	struct pool *pool;
	struct arena local;	/* what its requests gather from and scatter to */
	struct arena target;	/* what the peer's requests name */
	struct window windows[2];

	struct rig_qp *qp;
	u32 ah;
	u32 posted;
	u32 completed;
	u32 delivered;		/* requests that the peer's receives have accounted for */
	bool failed;
	struct env_event doorbell;
};

struct sim {
	struct end ends[SIM_ENDS];
	u32 end_count;
	u32 mtu;
	u32 max_sge;

	bool lossy;		/* packets may be lost, repeated or overtaken */
	bool switching;		/* between the two links */
	bool capturing;		/* now and then, so that the local link uses frames */
	bool closing;
};

extern struct sim sim;

/* Where the local link uses frames, a fatal NAK can overtake an answer that took the wire. */
static inline bool sim_may_miss_a_nak(void)
{
	return sim.lossy || (sim.switching && (sim.capturing || rig.fickle));
}

static inline bool op_is_send(const struct op *op)
{
	return op->opcode == IB_WR_SEND || op->opcode == IB_WR_SEND_WITH_IMM ||
	       op->opcode == IB_WR_SEND_WITH_INV;
}

static inline bool op_is_write(const struct op *op)
{
	return op->opcode == IB_WR_RDMA_WRITE || op->opcode == IB_WR_RDMA_WRITE_WITH_IMM;
}

static inline bool op_is_atomic(const struct op *op)
{
	return op->opcode == IB_WR_ATOMIC_CMP_AND_SWP || op->opcode == IB_WR_ATOMIC_FETCH_AND_ADD;
}

static inline bool op_takes_receive(const struct op *op)
{
	return op_is_send(op) || op->opcode == IB_WR_RDMA_WRITE_WITH_IMM;
}

/* Whether @op may change bytes that @other names. */
static inline bool op_disturbs(const struct op *op, const struct op *other)
{
	return (op_is_write(op) || op_is_atomic(op) || op->opcode == IB_WR_ATOMIC_WRITE) &&
	       op->remote < other->remote + other->len && other->remote < op->remote + op->len;
}

/* The key that reaches @grant in the memory of @owner. */
static inline u32 grant_key(const struct end *owner, const struct grant *grant)
{
	if (!grant->window)
		return owner->target.mr->key.value;
	return (owner->windows[grant->window - 1].key->value & ~0xff) | grant->tag;
}

/* plan.c */
void plan_make(struct rng *rng, bool may_share_srq);

/* world.c */
void world_make(struct rng *rng);

/* weather.c */
void weather_make(void);

/* evictions.c */
void evictions_make(void);

/* program.c */
void program_run(void);

/* arena.c */
void arena_make(struct arena *arena, struct shca_pd *pd, u32 access, struct rng *rng);
void arena_store(struct arena *arena, const struct pieces *pieces, const u8 *data);
void arena_expect(struct arena *arena, const struct pieces *pieces, const u8 *data, u32 len);
void arena_gather(const struct arena *arena, const struct pieces *pieces, u8 *data, u32 len);
void arena_undefine(struct arena *arena, const struct pieces *pieces, u32 from);
void arena_check(const struct arena *arena, u32 offset, u32 len);
void arena_check_pieces(const struct arena *arena, const struct pieces *pieces);
u32 arena_digest(const struct arena *arena);

/* model.c */
void model_send_completes(struct end *end, const struct ib_uverbs_wc *wc);
void model_receive_completes(struct end *end, const struct ib_uverbs_wc *wc);
void model_check_polled(struct end *end);
void model_check_quiet(struct end *end);
void model_check_closed(struct end *end);

#endif /* SHCA_TESTS_SIM_H */
