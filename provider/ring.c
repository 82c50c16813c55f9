// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The memory of a ring: mapped from the kernel, or from a parent domain's allocator. */
#include <errno.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "ring.h"

#define LARGEST_RING (1UL << 28)

/* Stands in for a missing mapping, so that the data path need not test for one. */
static struct softhca_ring no_ring;

static uint64_t resource_type(const struct shca_ring *ring)
{
	return (uint64_t)SOFTHCA_DRIVER_ID << 32 | ring->kind;
}

static void give_back(struct shca_ring *ring, void *memory)
{
	struct shca_pd *pd = ring->domain;

	pd->attr.free(&pd->ibv, pd->attr.pd_context, memory, resource_type(ring));
}

static void unmap(struct shca_ring *ring)
{
	if (ring->borrowed)
		give_back(ring, ring->shared);
	else if (ring->map_size)
		munmap(ring->shared, ring->map_size);
	ring->shared = &no_ring;
	ring->borrowed = false;
	ring->map_size = 0;
	ring->mask = 0;
	ring->slot_shift = 0;
}

/* @pd may be NULL. Only a QP belongs to a thread domain. */
void shca_ring_init(struct shca_ring *ring, struct ibv_pd *pd, enum softhca_ring_kind kind)
{
	*ring = (struct shca_ring){ .shared = &no_ring, .kind = kind };
	pthread_spin_init(&ring->lock, PTHREAD_PROCESS_PRIVATE);
	if (!pd || !to_shca_pd(pd)->base)
		return;

	ring->domain = to_shca_pd(pd);
	ring->domain->users++;
	ring->one_thread = ring->domain->td &&
			   (kind == SOFTHCA_RING_SEND || kind == SOFTHCA_RING_RECEIVE);
}

static size_t next_power(size_t n)
{
	size_t power = 1;

	while (power < n && power <= LARGEST_RING)
		power *= 2;
	return power;
}

/*
 * Ask the allocator, if there is one, for a ring's memory, and describe it in
 * @buffer. Either shca_ring_map() or shca_ring_withdraw() has to follow.
 */
int shca_ring_offer(struct shca_ring *ring, uint32_t entries, size_t entry_size,
		    struct softhca_ring_buffer *buffer)
{
	struct shca_pd *pd = ring->domain;
	size_t page, size;
	void *memory;

	if (!pd || !pd->attr.alloc)
		return 0;

	page = sysconf(_SC_PAGESIZE);
	size = next_power((size_t)(entries ?: 1) + 1) * next_power(entry_size);
	/* No queue is that large, so the kernel will refuse it. */
	if (size > LARGEST_RING)
		return 0;
	size = roundup(sizeof(struct softhca_ring) + size, page);

	memory = pd->attr.alloc(&pd->ibv, pd->attr.pd_context, size, page, resource_type(ring));
	if (!memory)
		return ENOMEM;
	if (memory != IBV_ALLOCATOR_USE_DEFAULT)
		*buffer = (struct softhca_ring_buffer){ .addr = (uintptr_t)memory, .size = size };
	return 0;
}

void shca_ring_withdraw(struct shca_ring *ring, const struct softhca_ring_buffer *buffer)
{
	if (buffer->size)
		give_back(ring, (void *)(uintptr_t)buffer->addr);
}

/*
 * Any earlier mapping goes even if this fails: after a resize the kernel has
 * left that ring, and its entries would be seen twice.
 */
int shca_ring_map(struct shca_ring *ring, struct ibv_context *context,
		  const struct softhca_ring_buffer *buffer, const struct mminfo *where)
{
	struct softhca_ring *shared = (void *)(uintptr_t)buffer->addr;

	unmap(ring);
	if (!buffer->size)
		shared = mmap(NULL, where->size, PROT_READ | PROT_WRITE, MAP_SHARED,
			      context->cmd_fd, where->offset);
	if (shared == MAP_FAILED)
		return errno;

	ring->shared = shared;
	ring->borrowed = buffer->size;
	ring->map_size = where->size;
	ring->mask = shared->index_mask;
	ring->slot_shift = shared->log2_elem_size;
	return 0;
}

void shca_ring_destroy(struct shca_ring *ring)
{
	unmap(ring);
	pthread_spin_destroy(&ring->lock);
	if (ring->domain)
		ring->domain->users--;
}
