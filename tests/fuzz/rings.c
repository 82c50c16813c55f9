// SPDX-License-Identifier: GPL-2.0
/*
 * The target for rings: a program that writes over its entries and indices, at
 * once, at a later unlock, or the moment that the driver has read them.
 */
#include "scene.h"

#define SCRIBBLES 4

enum moment { NEVER, AT_UNLOCK, AFTER_READ };

struct scribble {
	enum moment moment;
	u32 skips;			/* such moments to let pass */
	u32 repeats;
	struct end *end;
	u32 ring;
	u32 word;			/* of an entry or of the header */
	s32 slot;			/* from the next that the driver takes */
	bool in_header;
	bool relative;
	u32 value;
};

static struct scribble scribbles[SCRIBBLES];

/* NULL if user space has no such ring. */
static struct shca_ring *ring_of(struct end *end, u32 which)
{
	struct rig_srq *srq = end->side->xrc_srq[which % 2];

	if (end->destroyed)
		return NULL;
	if (end->qp->xrcd)
		return which > 3 ? &end->side->xrc_cq->cq.ring : srq ? &srq->rq.ring : NULL;
	if (which < 2)
		return &end->qp->sq.ring;
	if (which < 4)
		return end->qp->service == SHCA_XRC ? NULL : &end->qp->rq->ring;
	return which == 4 ? &end->qp->send_cq->ring : &end->qp->recv_cq->ring;
}

static void write_word(struct scribble *scribble, u32 *word)
{
	*word = scribble->value + (scribble->relative ? *word : 0);
	TRACE("word %zu of ring %u of qp %#x becomes %#x",
	      word - (u32 *)ring_of(scribble->end, scribble->ring)->shared, scribble->ring,
	      scribble->end->qp->qpn, *word);
	if (!scribble->repeats--)
		scribble->moment = NEVER;
}

static void write_planned(struct scribble *scribble)
{
	struct shca_ring *ring = ring_of(scribble->end, scribble->ring);
	u32 *words;

	if (!ring)
		return;
	words = scribble->in_header ? (u32 *)ring->shared :
				      shca_ring_slot(ring, ring->taken + scribble->slot);
	if (!scribble->in_header)
		scribble->word %= BIT(ring->log2_slot) / sizeof(*words);
	write_word(scribble, words + scribble->word);
}

static bool is_due(struct scribble *scribble)
{
	if (!scribble->skips)
		return true;
	scribble->skips--;
	return false;
}

static void at_unlock(void)
{
	conditions_other_cpu();
	for (struct scribble *at = scribbles; at < scribbles + SCRIBBLES; at++)
		if (at->moment == AT_UNLOCK && is_due(at))
			write_planned(at);
}

static bool aims_at(const struct scribble *scribble, const void *word)
{
	struct shca_ring *ring = ring_of(scribble->end, scribble->ring);
	size_t offset = ring ? (uintptr_t)word - (uintptr_t)ring->shared : SIZE_MAX;

	if (offset < sizeof(*ring->shared))
		return scribble->in_header;
	return ring && offset < ring_bytes(ring) && !scribble->in_header;
}

/* Whoever reads the word again gets what has not been checked. */
static void after_read(const void *word)
{
	for (struct scribble *at = scribbles; at < scribbles + SCRIBBLES; at++)
		if (at->moment == AFTER_READ && aims_at(at, word) && is_due(at))
			write_word(at, (u32 *)word);
}

#define HEADER(member)	(offsetof(struct softhca_ring, member) / sizeof(u32))
#define SEND(member)	(offsetof(struct rxe_send_wqe, member) / sizeof(u32))
#define RECV(member)	(offsetof(struct rxe_recv_wqe, member) / sizeof(u32))

static u32 some_word(const struct scribble *scribble)
{
	if (scribble->in_header)
		return PICK(HEADER(producer_index), HEADER(producer_index), HEADER(consumer_index),
			    HEADER(consumer_index), HEADER(flags), HEADER(index_mask),
			    HEADER(log2_elem_size));
	if (maybe(10))
		return input_byte();
	if (scribble->ring >= 2 || scribble->end->qp->xrcd)
		return PICK(RECV(dma.num_sge), RECV(dma.sge) + input_below(4 * SCENE_SGES));
	return PICK(SEND(wr.opcode), SEND(wr.send_flags), SEND(dma.num_sge), SEND(dma.length),
		    SEND(wr.reserved) + input_below(20),
		    SEND(dma.sge) + input_below(4 * SCENE_SGES));
}

static u32 some_value(struct end *end)
{
	switch (input_below(6)) {
	case 0 ... 1:
		return input_below(18);
	case 2:
		return PICK(U32_MAX, -8, BIT(31), BIT(31) - 1, BIT(28), 64, 65, 1025, IB_WR_REG_MR,
			    SOFTHCA_WR_ARM);
	case 3:
		return some_target(maybe(30) ? end->peer : end).lkey;
	case 4:
		return PICK(end->side->foreign->key.value, end->side->read_only->key.value);
	default:
		return maybe(50) ? input_word() : some_length(end);
	}
}

static struct scribble some_scribble(struct end *end)
{
	struct scribble scribble = { .end = end, .ring = input_below(6) };

	scribble.in_header = scribble.ring > 3 || maybe(25);
	scribble.slot = PICK(0, 0, 0, 1, -1);
	scribble.relative = maybe(20);
	scribble.word = some_word(&scribble);
	scribble.value = some_value(end);
	return scribble;
}

static void scribble_now(struct end *end)
{
	struct scribble scribble = some_scribble(end);

	write_planned(&scribble);
	if (end_sends(end) && maybe(60))
		shca_qp_doorbell(end->qp, maybe(20) ? SHCA_WORKER : SHCA_POSTER);
}

static void scribble_later(struct end *end)
{
	struct scribble *scribble = &scribbles[input_below(SCRIBBLES)];

	*scribble = some_scribble(end);
	scribble->moment = PICK(AT_UNLOCK, AFTER_READ);
	scribble->skips = input_below(maybe(30) ? 64 : 6);
	scribble->repeats = PICK(0, 0, 0, 3, 40);
}

/* A request that is good when it is posted, and not when the driver looks at it. */
static void scribble_and_post(struct end *end)
{
	struct scribble *scribble = &scribbles[input_below(SCRIBBLES)];

	*scribble = some_scribble(end);
	scribble->moment = AT_UNLOCK;
	scribble->repeats = 3;
	if (maybe(20))
		lending_lend(end);
	else
		requests_send(end);
}

void fuzz_rings(const u8 *data, size_t size)
{
	static const struct action actions[] = {
		{ 20, scribble_now },
		{ 25, scribble_later },
		{ 25, scribble_and_post },
		{ 20, requests_send },
		{ 10, requests_receive },
		{ 20, conditions_wait },
		{ 4, requests_resize },
		{}
	};

	memset(scribbles, 0, sizeof(scribbles));
	scene_make(data, size, true);
	env.other_cpu = at_unlock;
	env_after_read = after_read;
	scene_play(actions);
}
