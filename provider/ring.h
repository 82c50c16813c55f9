/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * User space's end of a ring that it shares with the kernel.
 *
 * The indices live only in the shared header, because the kernel moves ours
 * too when it resets a QP or resizes a queue.
 */
#ifndef SHCA_RING_H
#define SHCA_RING_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include <infiniband/verbs.h>

#include "commands.h"
#include "domain.h"

struct shca_ring {
	/* Covers our index, our slots, and the mapping, which a resize replaces. */
	pthread_spinlock_t lock;
	uint32_t mask;
	uint32_t slot_shift;
	struct softhca_ring *shared;
	/* Zero without a mapping. Such a ring is both empty and full. */
	size_t map_size;
	bool borrowed;		/* from the allocator of @domain, and no mapping */
	bool one_thread;	/* so the lock is not needed */
	enum softhca_ring_kind kind;
	struct shca_pd *domain;	/* a parent domain, or NULL */
};

void shca_ring_init(struct shca_ring *ring, struct ibv_pd *pd, enum softhca_ring_kind kind);
int shca_ring_offer(struct shca_ring *ring, uint32_t entries, size_t entry_size,
		    struct softhca_ring_buffer *buffer);
void shca_ring_withdraw(struct shca_ring *ring, const struct softhca_ring_buffer *buffer);
int shca_ring_map(struct shca_ring *ring, struct ibv_context *context,
		  const struct softhca_ring_buffer *buffer, const struct mminfo *where);
void shca_ring_destroy(struct shca_ring *ring);

static inline void shca_ring_lock(struct shca_ring *ring)
{
	if (!ring->one_thread)
		pthread_spin_lock(&ring->lock);
}

static inline void shca_ring_unlock(struct shca_ring *ring)
{
	if (!ring->one_thread)
		pthread_spin_unlock(&ring->lock);
}

static inline void *shca_ring_slot(const struct shca_ring *ring, uint32_t index)
{
	return ring->shared->data + ((size_t)index << ring->slot_shift);
}

static inline uint32_t shca_ring_next(const struct shca_ring *ring, uint32_t index)
{
	return (index + 1) & ring->mask;
}

/*
 * Either side stores its index with release and loads the other's with
 * acquire, so a slot is written before it is read, and read before it is reused.
 */
static inline uint32_t shca_ring_producer(const struct shca_ring *ring)
{
	return __atomic_load_n(&ring->shared->producer_index, __ATOMIC_ACQUIRE) & ring->mask;
}

static inline uint32_t shca_ring_consumer(const struct shca_ring *ring)
{
	return __atomic_load_n(&ring->shared->consumer_index, __ATOMIC_ACQUIRE) & ring->mask;
}

static inline void shca_ring_set_producer(struct shca_ring *ring, uint32_t index)
{
	__atomic_store_n(&ring->shared->producer_index, index, __ATOMIC_RELEASE);
}

static inline void shca_ring_set_consumer(struct shca_ring *ring, uint32_t index)
{
	__atomic_store_n(&ring->shared->consumer_index, index, __ATOMIC_RELEASE);
}

/* May a producer that has come as far as @index fill that slot? */
static inline bool shca_ring_has_room(const struct shca_ring *ring, uint32_t index)
{
	return shca_ring_next(ring, index) != shca_ring_consumer(ring);
}

/* Call after shca_ring_set_producer(). A QP's rings never move, so it needs no lock. */
static inline bool shca_ring_wants_doorbell(const struct shca_ring *ring)
{
	/*
	 * The kernel clears the flag, issues a full barrier and looks at our
	 * index once more. So it sees the new index, or we see the clear flag.
	 */
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	return !(__atomic_load_n(&ring->shared->flags, __ATOMIC_RELAXED) &
		 SOFTHCA_RING_NO_DOORBELL);
}

#endif /* SHCA_RING_H */
