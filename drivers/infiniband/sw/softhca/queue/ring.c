// SPDX-License-Identifier: GPL-2.0
/* Sizing, emptying and moving rings. */
#include "queue/ring.h"

/* The stock provider reads the same memory as a struct rxe_queue_buf. */
static_assert(sizeof(struct softhca_ring) == sizeof(struct rxe_queue_buf));
static_assert(offsetof(struct softhca_ring, producer_index) ==
	      offsetof(struct rxe_queue_buf, producer_index));
static_assert(offsetof(struct softhca_ring, consumer_index) ==
	      offsetof(struct rxe_queue_buf, consumer_index));

/* Choose a geometry that holds @entries, and return the bytes that it needs. */
size_t shca_ring_plan(struct shca_ring *ring, u32 entries, size_t entry_size)
{
	size_t slots = roundup_pow_of_two(max(entries, 1U) + 1);

	*ring = (struct shca_ring) {
		.mask = slots - 1,
		.log2_slot = order_base_2(entry_size),
	};
	return sizeof(struct softhca_ring) + (slots << ring->log2_slot);
}

void shca_ring_init(struct shca_ring *ring, void *zeroed)
{
	ring->shared = zeroed;
	ring->shared->log2_elem_size = ring->log2_slot;
	ring->shared->index_mask = ring->mask;
}

/* As the consumer, give back all that was taken, and @count entries unread. */
void shca_ring_skip(struct shca_ring *ring, u32 count)
{
	ring->taken = (ring->taken + count) & ring->mask;
	ring->released = ring->taken - 1;
	shca_ring_release(ring);
}

/* Let a new ring, of which we are the @consumer or else the producer, hold only @entries. */
void shca_ring_narrow(struct shca_ring *ring, u32 entries, bool consumer)
{
	ring->slack = ring->mask - max(entries, 1U);
	if (consumer)
		shca_ring_skip(ring, 0);
}

void shca_ring_discard(struct shca_ring *ring)
{
	shca_ring_skip(ring, shca_ring_waiting(ring));
}

/* Produce copies of @count slots of @from. The slots are of one size, and @to has room. */
void shca_ring_append(struct shca_ring *to, const struct shca_ring *from, u32 index, u32 count)
{
	while (count--) {
		memcpy(shca_ring_slot(to, to->produced), shca_ring_slot(from, index++),
		       1U << to->log2_slot);
		shca_ring_commit(to);
	}
}
