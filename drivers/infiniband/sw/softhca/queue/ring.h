/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A ring with one producer and one consumer, either of which may be user
 * space. The geometry and the kernel's indices are kept here, and only copied
 * to the shared header. The other side's index is masked on every read, so a
 * wild one yields stale entries and nothing worse.
 */
#ifndef SHCA_QUEUE_RING_H
#define SHCA_QUEUE_RING_H

#include "env.h"

#include <rdma/softhca-abi.h>

struct shca_ring {
	struct softhca_ring *shared;
	u32 mask;
	u32 log2_slot;
	u32 slack;	/* slots that strict mode keeps from being used */
	u32 produced;
	u32 taken;	/* runs ahead of @released while requests are in flight */
	u32 released;
};

size_t shca_ring_plan(struct shca_ring *ring, u32 entries, size_t entry_size);
void shca_ring_init(struct shca_ring *ring, void *zeroed);
void shca_ring_skip(struct shca_ring *ring, u32 count);
void shca_ring_narrow(struct shca_ring *ring, u32 entries, bool consumer);
void shca_ring_discard(struct shca_ring *ring);
void shca_ring_append(struct shca_ring *to, const struct shca_ring *from, u32 index, u32 count);

static inline u32 shca_ring_capacity(const struct shca_ring *ring)
{
	return ring->mask - ring->slack;
}

static inline void *shca_ring_slot(const struct shca_ring *ring, u32 index)
{
	return ring->shared->data + ((size_t)(index & ring->mask) << ring->log2_slot);
}

/* The producer's side. */

static inline u32 shca_ring_consumer(const struct shca_ring *ring)
{
	/* The consumer has finished reading the slots before its index. */
	return smp_load_acquire(&ring->shared->consumer_index) & ring->mask;
}

static inline void *shca_ring_reserve(struct shca_ring *ring)
{
	if (((ring->produced - shca_ring_consumer(ring)) & ring->mask) >= shca_ring_capacity(ring))
		return NULL;
	return shca_ring_slot(ring, ring->produced);
}

static inline void shca_ring_commit(struct shca_ring *ring)
{
	ring->produced = (ring->produced + 1) & ring->mask;
	/* The entry before the index. */
	smp_store_release(&ring->shared->producer_index, ring->produced);
}

static inline bool shca_ring_needs_doorbell(const struct shca_ring *ring)
{
	/* The index before the flag. Pairs with shca_ring_ask_for_doorbell(). */
	smp_mb();
	return !(READ_ONCE(ring->shared->flags) & SOFTHCA_RING_NO_DOORBELL);
}

/* The consumer's side. */

static inline u32 shca_ring_waiting(const struct shca_ring *ring)
{
	/* The producer has finished writing the slots before its index. */
	return (smp_load_acquire(&ring->shared->producer_index) - ring->taken) & ring->mask;
}

/* Only after shca_ring_waiting() has counted the entry. */
static inline void *shca_ring_take(struct shca_ring *ring)
{
	void *slot = shca_ring_slot(ring, ring->taken);

	ring->taken = (ring->taken + 1) & ring->mask;
	return slot;
}

/* Give the oldest slot that was taken back to the producer. */
static inline void shca_ring_release(struct shca_ring *ring)
{
	ring->released = (ring->released + 1) & ring->mask;
	/* Our reads of the slot before the index. To the producer, the slack looks full. */
	smp_store_release(&ring->shared->consumer_index,
			  (ring->released - ring->slack) & ring->mask);
}

static inline void shca_ring_waive_doorbell(struct shca_ring *ring)
{
	WRITE_ONCE(ring->shared->flags, SOFTHCA_RING_NO_DOORBELL);
}

/* An entry that shca_ring_waiting() misses after this comes with a doorbell. */
static inline void shca_ring_ask_for_doorbell(struct shca_ring *ring)
{
	WRITE_ONCE(ring->shared->flags, 0);
	/* The flag before the index. Pairs with shca_ring_needs_doorbell(). */
	smp_mb();
}

#endif /* SHCA_QUEUE_RING_H */
