/* SPDX-License-Identifier: GPL-2.0 */
/* The memory of a ring, or device memory, and its way into a process. */
#ifndef SHCA_HOST_RINGMEM_H
#define SHCA_HOST_RINGMEM_H

#include <linux/mutex.h>

#include "host/backing.h"
#include "queue/ring.h"

/* The rings that one context may map, by page offset. */
struct shca_ring_table {
	struct mutex lock;	/* keeps a ring from being freed while it is being mapped */
	struct xarray rings;
	u32 next;
};

struct shca_ringmem {
	struct shca_ring_table *table;	/* NULL for the kernel's rings */
	void *addr;
	size_t size;
	u32 pgoff;			/* zero if it can't be mapped */
	struct shca_backing *borrowed;	/* if it is the program's own memory */
};

void shca_ring_table_init(struct shca_ring_table *table);
void shca_ring_table_destroy(struct shca_ring_table *table);
int shca_ring_table_mmap(struct shca_ring_table *table, struct vm_area_struct *vma);

struct shca_ringmem *shca_ringmem_create(struct shca_ring_table *table, size_t size);
struct shca_ringmem *shca_ringmem_borrow(struct shca_account *account,
					 const struct softhca_ring_buffer *buffer, size_t size);
void shca_ringmem_withdraw(struct shca_ringmem *mem);
void shca_ringmem_destroy(struct shca_ringmem *mem);

static inline struct mminfo shca_ringmem_info(const struct shca_ringmem *mem)
{
	return (struct mminfo) { .offset = (u64)mem->pgoff << PAGE_SHIFT, .size = mem->size };
}

#endif /* SHCA_HOST_RINGMEM_H */
