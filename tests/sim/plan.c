// SPDX-License-Identifier: GPL-2.0
/*
 * Making up a program whose outcome the verbs define, whatever the link does.
 * The requests of a connection are planned in one order, and wait only for
 * earlier ones, so the program can't deadlock.
 */
#include "sim.h"

#define WORD ((u32)sizeof(u64))

static struct rng *rng;
static u32 longest;

static u32 pick_length(u32 limit)
{
	u32 len;

	switch (rng_range(rng, 0, 9)) {
	case 0:
		len = rng_range(rng, 0, 5);
		break;
	case 1 ... 3:
		len = rng_range(rng, 0, 200);
		break;
	case 4 ... 5:
		len = sim.mtu * rng_range(rng, 1, 3) - 1;
		len += rng_range(rng, 0, 2);
		break;
	case 6 ... 8:
		len = rng_range(rng, 0, 4 * sim.mtu);
		break;
	default:
		len = rng_range(rng, 0, longest);
	}
	return min(len, limit);
}

/* With a gap before it, which nothing may write. */
static u32 claim(struct arena *arena, u32 len)
{
	arena->size += rng_range(rng, 1, 9) + len;
	return arena->size - len;
}

/* Uneven, out of order, and some of them empty. */
static void cut(struct pieces *pieces, struct arena *arena, u32 len)
{
	pieces->len = len;
	pieces->count = rng_range(rng, len ? 1 : 0, rng_percent(rng, 50) ? 1 : sim.max_sge);
	for (u32 i = pieces->count; i--;) {
		u32 piece = i ? rng_range(rng, 0, min(len, 2 * len / (i + 1) + 1)) : len;

		pieces->at[i].len = piece;
		pieces->at[i].offset = claim(arena, piece);
		len -= piece;
	}
}

static struct receive *add_receive(struct pool *pool, u32 capacity)
{
	struct receive *receive = &pool->receives[pool->count++];

	CHECK(pool->count <= SIM_RECEIVES);
	cut(&receive->pieces, &pool->arena, pool->capacity ?: capacity);
	return receive;
}

static void wait_for(struct op *op, struct op *earlier)
{
	op->after = earlier;
	if (earlier)
		earlier->flags |= IB_SEND_SIGNALED;
}

/* A READ may run again, so only a fence keeps later requests from changing its result. */
static void fence_if_needed(struct end *end, struct op *op)
{
	for (struct op *earlier = op; earlier-- != end->ops;) {
		if (earlier->opcode == IB_WR_RDMA_READ &&
		    (op->opcode == IB_WR_SEND_WITH_INV || op_disturbs(op, earlier)))
			op->flags |= IB_SEND_FENCE;
		if (earlier->flags & IB_SEND_FENCE)
			break;
	}
}

static void use_window(struct op *op, struct window *window)
{
	op->grant = window->grant;
	wait_for(op, window->bind);
	window->last_use = op;
}

static void pick_grant(struct end *end, struct op *op)
{
	struct window *window = &end->peer->windows[rng_range(rng, 0, 1)];

	if (window->grant.len && rng_percent(rng, 50))
		use_window(op, window);
	else
		op->grant = (struct grant) { .len = end->peer->target.size };
}

/*
 * Nothing holds a UC sender back, so all its packets have to fit in the peer's
 * inbox. A SEND has three at most, and a WRITE one more than its length fills.
 */
static u32 room_for_unreliable_write(const struct end *end)
{
	u32 room = (SHCA_INBOX_FRAMES - 3 * SIM_OPS) * sim.mtu;

	return room - min(room, end->peer->target.size);
}

static void plan_range(struct end *end, struct op *op)
{
	/* Unreliable writes land in any order, so each has a range of its own. */
	if (end->init.service == SHCA_UC) {
		op->len = pick_length(room_for_unreliable_write(end));
		op->remote = claim(&end->peer->target, op->len);
		return;
	}
	pick_grant(end, op);
	op->len = max(pick_length(op->grant.len), op->flaw ? 1U : 0U);
	op->remote = op->grant.offset + op->grant.len - op->len;
	if (op->flaw == OUT_OF_RANGE)
		op->remote++;
	else if (rng_percent(rng, 80))
		op->remote = rng_range(rng, op->grant.offset, op->remote);
}

static void plan_word(struct end *end, struct op *op)
{
	pick_grant(end, op);
	op->len = WORD;
	op->remote = op->grant.offset + WORD * rng_range(rng, 0, 1);
	if (op->flaw == MISALIGNED)
		op->remote += rng_range(rng, 1, WORD - 1);
	op->operand = rng_next(rng);

	/* What was last swapped in has a fair chance of still being there. */
	for (struct op *earlier = end->ops; earlier < op; earlier++)
		if (earlier->remote == op->remote && earlier->opcode != IB_WR_ATOMIC_FETCH_AND_ADD)
			op->compare = earlier->operand;
}

static void plan_bind(struct end *end, struct op *op, struct window *window)
{
	struct grant *grant = &window->grant;

	grant->window = window - end->windows + 1;
	grant->tag += rng_range(rng, 1, 255);
	grant->offset = WORD * rng_range(rng, 0, end->target.size / WORD - 4);
	grant->len = rng_range(rng, 4 * WORD, end->target.size - grant->offset);
	grant->zero_based = grant->window == 2 && rng_percent(rng, 50);
	if (op->flaw == BAD_BIND)
		grant->len = end->target.size - grant->offset + 1;
	else if (grant->window == 1 && rng_percent(rng, 15))
		grant->len = 0;
	op->grant = *grant;
	wait_for(op, window->last_use);
	window->bind = op;
}

static void plan_send(struct end *end, struct op *op)
{
	u32 grh = end->init.service == SHCA_UD ? SHCA_GRH_LEN : 0;
	u32 capacity = end->peer->pool->capacity;
	struct window *window = &end->peer->windows[1];

	op->len = max(pick_length(capacity ? capacity - grh : U32_MAX), op->flaw ? 1U : 0U);
	if (op->opcode == IB_WR_SEND_WITH_INV && !op->flaw) {
		use_window(op, window);
		window->grant.len = 0;
	}
}

static void plan_payload(struct end *end, struct op *op)
{
	op->data = env_keep(op->len);
	rng_fill(rng, op->data, op->len);
	op->imm = rng_next(rng);
	if (op->len <= end->init.max_inline && op->flaw != BAD_LKEY && rng_percent(rng, 40))
		op->flags |= IB_SEND_INLINE;
	else
		cut(&op->pieces, &end->local, op->len);
}

static void plan_receive(struct end *end, struct op *op)
{
	struct pool *pool = end->peer->pool;
	u32 capacity = op_is_send(op) ? op->len : 0;

	if (op->flaw == TOO_LONG)
		capacity = rng_percent(rng, 50) ? capacity - 1 : rng_range(rng, 0, capacity - 1);
	else if (rng_percent(rng, 50))
		capacity += rng_range(rng, 1, 100);
	add_receive(pool, capacity)->bad_key = op->flaw == BAD_RECEIVE_KEY;
	if (end->init.service != SHCA_RC)
		op->receives_needed = pool->count;
}

/* The program learns of room in its send queue only from completions. */
static bool fills_queue_unseen(const struct end *end)
{
	u32 unseen = 0;

	while (unseen < end->count && !(end->ops[end->count - 1 - unseen].flags & IB_SEND_SIGNALED))
		unseen++;
	return unseen >= end->init.send_depth;
}

static struct op *add_op(struct end *end, u32 opcode, enum flaw flaw)
{
	struct op *op = &end->ops[end->count++];
	struct window *type2 = &end->windows[1];

	CHECK(end->count <= SIM_OPS);
	*op = (struct op) { .opcode = opcode, .flaw = flaw };
	if (rng_percent(rng, 50) || fills_queue_unseen(end))
		op->flags |= IB_SEND_SIGNALED;
	op->flags |= RNG_PICK(rng, 0, 0, 0, 0, 0, 0, IB_SEND_FENCE, IB_SEND_SOLICITED);

	if (op_is_send(op)) {
		plan_send(end, op);
	} else if (op_is_write(op) || opcode == IB_WR_RDMA_READ || opcode == IB_WR_FLUSH) {
		plan_range(end, op);
	} else if (op_is_atomic(op) || opcode == IB_WR_ATOMIC_WRITE) {
		plan_word(end, op);
	} else if (opcode == IB_WR_BIND_MW) {
		plan_bind(end, op, &end->windows[type2->grant.len ? 0 : rng_range(rng, 0, 1)]);
	} else if (opcode == IB_WR_LOCAL_INV) {
		op->grant = type2->grant;
		wait_for(op, type2->last_use);
		type2->grant.len = 0;
	}

	if (op_is_send(op) || op_is_write(op))
		plan_payload(end, op);
	else if (op_is_atomic(op) || opcode == IB_WR_RDMA_READ)
		cut(&op->pieces, &end->local, op->len);
	if (op_takes_receive(op))
		plan_receive(end, op);
	fence_if_needed(end, op);
	return op;
}

static u32 pick_payload_opcode(const struct end *end)
{
	if (end->init.service == SHCA_UD || rng_percent(rng, 50))
		return RNG_PICK(rng, IB_WR_SEND, IB_WR_SEND_WITH_IMM);
	return RNG_PICK(rng, IB_WR_RDMA_WRITE, IB_WR_RDMA_WRITE_WITH_IMM);
}

static u32 pick_opcode(const struct end *end)
{
	u32 opcode;

	if (end->init.service != SHCA_RC || rng_percent(rng, 40))
		return pick_payload_opcode(end);
	opcode = RNG_PICK(rng, IB_WR_RDMA_READ, IB_WR_RDMA_READ, IB_WR_RDMA_READ,
			  IB_WR_ATOMIC_CMP_AND_SWP, IB_WR_ATOMIC_FETCH_AND_ADD, IB_WR_ATOMIC_WRITE,
			  IB_WR_FLUSH, IB_WR_BIND_MW, IB_WR_LOCAL_INV, IB_WR_SEND_WITH_INV);
	if (opcode == IB_WR_LOCAL_INV && !end->windows[1].grant.len)
		return IB_WR_BIND_MW;
	if (opcode == IB_WR_SEND_WITH_INV && !end->peer->windows[1].grant.len)
		return IB_WR_RDMA_READ;
	return opcode;
}

static u32 opcode_for(const struct end *end, enum flaw flaw)
{
	switch (flaw) {
	case BAD_LKEY:
		if (end->init.service != SHCA_RC)
			return IB_WR_SEND;
		return RNG_PICK(rng, IB_WR_SEND, IB_WR_RDMA_WRITE, IB_WR_RDMA_READ,
				IB_WR_ATOMIC_FETCH_AND_ADD);
	case BAD_OPCODE:
		return IB_WR_LSO;
	case BAD_BIND:
		return IB_WR_BIND_MW;
	case BAD_RKEY:
		return RNG_PICK(rng, IB_WR_RDMA_WRITE, IB_WR_RDMA_WRITE_WITH_IMM, IB_WR_RDMA_READ,
				IB_WR_ATOMIC_CMP_AND_SWP, IB_WR_ATOMIC_WRITE, IB_WR_FLUSH);
	case OUT_OF_RANGE:
		return RNG_PICK(rng, IB_WR_RDMA_WRITE, IB_WR_RDMA_READ);
	case MISALIGNED:
		return RNG_PICK(rng, IB_WR_ATOMIC_FETCH_AND_ADD, IB_WR_ATOMIC_WRITE);
	case BAD_INVALIDATE:
		return IB_WR_SEND_WITH_INV;
	default:
		return IB_WR_SEND;
	}
}

/* It waits for the peer's last request, which it would otherwise cut off at random. */
static void plan_failure(struct end *end)
{
	struct end *peer = end->peer;
	enum flaw last = peer->pool->shared ? MISALIGNED : FLAWS - 1;
	enum flaw flaw = rng_range(rng, BAD_LKEY, end->init.service == SHCA_RC ? last : BAD_OPCODE);

	end->flawed = add_op(end, opcode_for(end, flaw), flaw);
	wait_for(end->flawed, peer->count ? &peer->ops[peer->count - 1] : NULL);
	for (u32 behind = rng_range(rng, 0, 5); behind; behind--)
		add_op(end, pick_payload_opcode(end), NO_FLAW);
}

static struct pool *make_pool(u32 depth, u32 capacity)
{
	struct pool *pool = env_keep(sizeof(*pool));

	pool->receives = env_keep(SIM_RECEIVES * sizeof(*pool->receives));
	pool->depth = depth;
	pool->capacity = capacity;
	return pool;
}

static void plan_end(struct end *end, enum shca_service service, struct pool **srq)
{
	end->init = (struct rig_qp_init) { .service = service, .max_sge = sim.max_sge };
	end->init.send_depth = RNG_PICK(rng, 1, 3, 15, 127, 127);
	end->init.max_inline = RNG_PICK(rng, 16, 200, SHCA_MAX_INLINE);
	end->init.signal_all = rng_percent(rng, 15);
	end->max_rd_atomic = RNG_PICK(rng, 1, 2, 16, SHCA_MAX_RD_ATOMIC);
	end->first_psn = rng_percent(rng, 50) ? SHCA_PSN_MASK - rng_range(rng, 0, 60) :
						rng_range(rng, 0, SHCA_PSN_MASK);
	end->ops = env_keep(SIM_OPS * sizeof(*end->ops));

	if (service != SHCA_RC) {
		/* Deep enough for all, since a lost message frees no slot. */
		end->pool = make_pool(127, service == SHCA_UD ? sim.mtu + SHCA_GRH_LEN :
								2 * sim.mtu + 7);
		return;
	}
	end->target.size = rng_range(rng, longest / 2, longest);
	if (srq && rng_percent(rng, 30)) {
		*srq = *srq ?: make_pool(RNG_PICK(rng, 1, 3, 63), 2 * sim.mtu + 7);
		end->pool = *srq;
		end->pool->shared = true;
	} else {
		end->pool = make_pool(RNG_PICK(rng, 1, 3, 127), 0);
	}
}

static void plan_traffic(struct end *pair)
{
	u32 share = RNG_PICK(rng, 50, 50, 90, 100);

	for (u32 count = rng_range(rng, 1, SIM_OPS - 6); count; count--) {
		struct end *end = &pair[!rng_percent(rng, share)];

		add_op(end, pick_opcode(end), NO_FLAW);
	}
	if (rng_percent(rng, 35))
		plan_failure(&pair[rng_range(rng, 0, 1)]);

	for (struct end *end = pair; end < pair + 2; end++) {
		if (end->count)
			end->ops[end->count - 1].flags |= IB_SEND_SIGNALED;
		for (u32 spare = rng_range(rng, 0, 2); spare; spare--)
			add_receive(end->pool, 64);
	}
}

/* With @may_share_srq, the schedule decides which QP takes which receive. */
void plan_make(struct rng *from, bool may_share_srq)
{
	struct pool *srq[2] = {};

	rng = from;
	sim = (struct sim) { .mtu = 256 << rng_range(rng, 0, 4) };
	sim.max_sge = RNG_PICK(rng, 1, 3, 3, SHCA_MAX_SGE);
	sim.end_count = RNG_PICK(rng, 2, 2, 2, 4, SIM_ENDS);
	/* The largest takes several slices, and more than a full window of small packets. */
	longest = RNG_PICK(rng, 1000, 20000, 20000, 3 * SHCA_SLICE_BYTES);

	for (struct end *pair = sim.ends; pair < sim.ends + sim.end_count; pair += 2) {
		enum shca_service service = rng_percent(rng, 80) ? SHCA_RC :
					    RNG_PICK(rng, SHCA_UC, SHCA_UD);

		for (int side = 0; side < 2; side++) {
			pair[side].peer = &pair[!side];
			plan_end(&pair[side], service,
				 may_share_srq || pair == sim.ends ? &srq[side] : NULL);
		}
		plan_traffic(pair);
	}
}
