// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Mapping the kernel's rings. */
#include <errno.h>
#include <sys/mman.h>

#include "ring.h"

/* Stands in for a missing mapping, so that the data path need not test for one. */
static struct softhca_ring no_ring;

static void unmap(struct shca_ring *ring)
{
	if (ring->map_size)
		munmap(ring->shared, ring->map_size);
	ring->shared = &no_ring;
	ring->map_size = 0;
	ring->mask = 0;
	ring->slot_shift = 0;
}

void shca_ring_init(struct shca_ring *ring)
{
	*ring = (struct shca_ring){ .shared = &no_ring };
	pthread_spin_init(&ring->lock, PTHREAD_PROCESS_PRIVATE);
}

/*
 * Any earlier mapping goes even if this fails: after a resize the kernel has
 * left that ring, and its entries would be seen twice.
 */
int shca_ring_map(struct shca_ring *ring, struct ibv_context *context,
		  const struct mminfo *where)
{
	struct softhca_ring *shared;

	unmap(ring);
	shared = mmap(NULL, where->size, PROT_READ | PROT_WRITE, MAP_SHARED,
		      context->cmd_fd, where->offset);
	if (shared == MAP_FAILED)
		return errno;

	ring->shared = shared;
	ring->map_size = where->size;
	ring->mask = shared->index_mask;
	ring->slot_shift = shared->log2_elem_size;
	return 0;
}

void shca_ring_destroy(struct shca_ring *ring)
{
	unmap(ring);
	pthread_spin_destroy(&ring->lock);
}
