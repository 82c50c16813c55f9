// SPDX-License-Identifier: GPL-2.0
/*
 * The answer to a READ of a use-once key.
 *
 * Nothing acknowledges READ responses, so a duplicate may ask for them long
 * after the owner has its buffer back. So each block is copied before it first
 * goes on the wire, and is sent from the copy. Blocks go out in order, and the
 * key is spent with the last. The local link loses nothing, and needs no copy.
 */
#include "transport/snapshot.h"
#include "transport/ticket.h"

/* A multiple of every MTU, so no packet spans two blocks. No allocation is larger. */
#define BLOCK_BYTES	SHCA_MAX_MTU
#define SHELF_BLOCKS		(BLOCK_BYTES / sizeof(u8 *))
#define SHELVES			(SOFTHCA_MAX_ONCE_READ / BLOCK_BYTES / SHELF_BLOCKS)

/* Tries in a row to get memory for a block, after which the READ is cut off. */
#define HUNGER_MAX		2000

struct shca_snapshot {
	struct list_head node;
	const struct shca_accessor *who;
	struct shca_sge source;
	u32 psn;
	u32 serial;	/* among the QP's READs and atomics */
	u32 hunger;
	u32 delivered;	/* how far the local link has got */
	u8 **shelves[SHELVES];
};

static u32 shelf_blocks(const struct shca_snapshot *snapshot, u32 shelf)
{
	u32 blocks = DIV_ROUND_UP(snapshot->source.length, BLOCK_BYTES);

	return min_t(u32, blocks - shelf * SHELF_BLOCKS, SHELF_BLOCKS);
}

static u8 *block_at(const struct shca_snapshot *snapshot, u32 offset)
{
	u32 block = offset / BLOCK_BYTES;
	u8 **shelf = snapshot->shelves[block / SHELF_BLOCKS];

	return shelf ? shelf[block % SHELF_BLOCKS] : NULL;
}

/* A key that is still claimed will not be read to its end. */
static void drop(struct shca_qp *qp, struct shca_snapshot *snapshot)
{
	u32 shelf, i;

	shca_ticket_cut_off(qp, snapshot->who, snapshot->source.key);
	for (shelf = 0; shelf < SHELVES; shelf++) {
		if (!snapshot->shelves[shelf])
			continue;
		for (i = 0; i < shelf_blocks(snapshot, shelf); i++)
			shca_env_free(snapshot->shelves[shelf][i]);
		shca_env_free(snapshot->shelves[shelf]);
	}
	list_del(&snapshot->node);
	shca_env_free(snapshot);
}

/* @read has passed its checks, and its key is for one use, so it is not too long. */
enum shca_outcome shca_snapshot_begin(struct shca_qp *qp, const struct shca_pkt *read,
				      struct shca_reply *reply)
{
	struct shca_snapshot *snapshot = shca_env_alloc(qp, sizeof(*snapshot));
	bool claimed;

	if (!snapshot)
		return SHCA_NOT_READY;
	if (!shca_ticket_claim(qp, reply->who, read->rkey, &claimed)) {
		shca_env_free(snapshot);
		return SHCA_BAD_RKEY;
	}
	*snapshot = (struct shca_snapshot) {
		.who = reply->who,
		.source = reply->source,
		.psn = read->psn,
		.serial = qp->responder.reads_and_atomics,
	};
	list_add_tail(&snapshot->node, &qp->responder.snapshots);
	reply->snapshot = snapshot;
	return SHCA_DONE;
}

/* The snapshot of the READ of which the duplicate @read is a part, if it has one. */
struct shca_snapshot *shca_snapshot_find(struct shca_qp *qp, const struct shca_accessor *who,
					 const struct shca_pkt *read)
{
	struct shca_snapshot *snapshot;

	list_for_each_entry(snapshot, &qp->responder.snapshots, node) {
		const struct shca_sge *source = &snapshot->source;
		u64 offset = (u64)((read->psn - snapshot->psn) & SHCA_PSN_MASK) * qp->attr.mtu;

		if (snapshot->who == who && source->key == read->rkey &&
		    read->va == source->addr + offset && read->dma_len &&
		    offset + read->dma_len <= source->length)
			return snapshot;
	}
	return NULL;
}

/* How far into its source @reply has got. */
static u32 reply_offset(const struct shca_reply *reply)
{
	return reply->source.length - reply->run.len;
}

static u32 snapshot_offset(const struct shca_reply *reply)
{
	return reply->source.addr - reply->snapshot->source.addr + reply_offset(reply);
}

/* The local link copies no block, so what it has delivered may be past repeating. */
bool shca_snapshot_has_delivered(const struct shca_reply *reply)
{
	return snapshot_offset(reply) < reply->snapshot->delivered;
}

/* The key no longer serves, so @reply goes on only if its next block has been copied. */
enum shca_outcome shca_snapshot_alone(struct shca_qp *qp, const struct shca_reply *reply)
{
	if (block_at(reply->snapshot, snapshot_offset(reply)))
		return SHCA_DONE;
	shca_ticket_cut_off(qp, reply->who, reply->snapshot->source.key);
	return SHCA_BAD_RKEY;
}

static u8 **slot_for(struct shca_qp *qp, struct shca_snapshot *snapshot, u32 block)
{
	u8 ***shelf = &snapshot->shelves[block / SHELF_BLOCKS];
	size_t size = shelf_blocks(snapshot, block / SHELF_BLOCKS) * sizeof(**shelf);

	if (!*shelf) {
		*shelf = shca_env_alloc(qp, size);
		if (!*shelf)
			return NULL;
		memset(*shelf, 0, size);
	}
	return &(*shelf)[block % SHELF_BLOCKS];
}

static bool spend(struct shca_qp *qp, const struct shca_snapshot *snapshot)
{
	return shca_ticket_spend(qp, snapshot->who, snapshot->source.key, snapshot->source.length);
}

/*
 * See to it that the next block of @reply has its copy. -EACCES if it never will,
 * and -EAGAIN if the engine is stalled.
 */
int shca_snapshot_take(struct shca_qp *qp, const struct shca_reply *reply)
{
	struct shca_snapshot *snapshot = reply->snapshot;
	u32 block = snapshot_offset(reply) / BLOCK_BYTES;
	u32 start = block * BLOCK_BYTES;
	u32 len = min_t(u32, snapshot->source.length - start, BLOCK_BYTES);
	struct shca_cursor from, to;
	int err = 0;
	u8 **slot;

	if (block_at(snapshot, start))
		return 0;
	slot = slot_for(qp, snapshot, block);
	to = shca_cursor_plain(slot ? shca_env_alloc(qp, len) : NULL, 0);
	if (!to.buf && ++snapshot->hunger < HUNGER_MAX)
		return -ENOMEM;
	snapshot->hunger = 0;

	from = shca_cursor_keyed(snapshot->who, IB_ACCESS_REMOTE_READ, &snapshot->source, start);
	if (!to.buf)
		return -EACCES;
	if (!shca_engine_copy(&qp->responder.engine, &to, &from, len))
		err = from.faulted ? -EACCES : -EAGAIN;
	else if (start + len == snapshot->source.length && !spend(qp, snapshot))
		err = -EACCES;

	if (err)
		shca_env_free(to.buf);
	else
		*slot = to.buf;
	return err;
}

/* The payload of @run, which starts what is left of @reply. @run may get shorter. */
struct shca_cursor shca_reply_data(struct shca_qp *qp, const struct shca_reply *reply,
				   struct shca_pkt *run)
{
	u32 offset = reply->snapshot ? snapshot_offset(reply) : 0;
	u8 *block = reply->snapshot ? block_at(reply->snapshot, offset) : NULL;

	if (!block)
		return shca_cursor_keyed(reply->who, IB_ACCESS_REMOTE_READ, &reply->source,
					 reply_offset(reply));
	offset %= BLOCK_BYTES;
	shca_pkt_trim(run, (BLOCK_BYTES - offset) / qp->attr.mtu, qp->attr.mtu);
	return shca_cursor_plain(block, offset);
}

/*
 * The local link has placed @run. With the last byte, no duplicate is left to
 * answer. Returns false if the READ has been cut off even so.
 */
bool shca_snapshot_delivered(struct shca_qp *qp, const struct shca_reply *reply,
			     const struct shca_pkt *run)
{
	struct shca_snapshot *snapshot = reply->snapshot;

	snapshot->delivered = snapshot_offset(reply) + run->len;
	if (snapshot->delivered < snapshot->source.length)
		return true;
	/* A copy of the last block has spent the key already. */
	if (!block_at(snapshot, snapshot->source.length - 1) && !spend(qp, snapshot))
		return false;
	drop(qp, snapshot);
	return true;
}

/*
 * Another READ or atomic has been executed. A requester has no more of them
 * outstanding than max_dest_rd_atomic, so it is done with any before those.
 */
void shca_snapshots_age(struct shca_qp *qp)
{
	struct shca_responder *resp = &qp->responder;
	struct shca_snapshot *snapshot, *next;

	resp->reads_and_atomics++;
	list_for_each_entry_safe(snapshot, next, &resp->snapshots, node) {
		if (resp->reads_and_atomics - snapshot->serial <= qp->attr.max_dest_rd_atomic)
			break;
		drop(qp, snapshot);
	}
}

/* Those that read through @who, or with NULL, all. */
void shca_snapshots_drop(struct shca_qp *qp, const struct shca_accessor *who)
{
	struct shca_snapshot *snapshot, *next;

	list_for_each_entry_safe(snapshot, next, &qp->responder.snapshots, node)
		if (!who || snapshot->who == who)
			drop(qp, snapshot);
}
