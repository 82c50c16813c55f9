// SPDX-License-Identifier: GPL-2.0
/*
 * Rings are ordinary pages, charged to their creator's cgroup. A mapping holds
 * references to the pages and to nothing of ours, so it may outlive the queue,
 * the device and the module.
 */
#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "compat.h"
#include "host/ringmem.h"

#define RING_GFP (GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN | __GFP_RETRY_MAYFAIL)
#define MAP_BATCH 32
/* Up to this size, a ring in one piece is tried first: vmalloc's own records are uncharged. */
#define CONTIGUOUS_MAX (32 * PAGE_SIZE)

void shca_ring_table_init(struct shca_ring_table *table)
{
	mutex_init(&table->lock);
	xa_init_flags(&table->rings, XA_FLAGS_ALLOC1 | XA_FLAGS_ACCOUNT);
	table->next = 0;
}

void shca_ring_table_destroy(struct shca_ring_table *table)
{
	xa_destroy(&table->rings);
	mutex_destroy(&table->lock);
}

static int insert_pages(struct vm_area_struct *vma, void *addr)
{
	unsigned long at = vma->vm_start;
	int err = 0;

	while (!err && at < vma->vm_end) {
		struct page *pages[MAP_BATCH];
		unsigned long i, n = min_t(unsigned long, PFN_DOWN(vma->vm_end - at), MAP_BATCH);

		for (i = 0; i < n; i++, addr += PAGE_SIZE)
			pages[i] = is_vmalloc_addr(addr) ? vmalloc_to_page(addr) :
							   virt_to_page(addr);
		err = vm_insert_pages(vma, at, pages, &i);
		at += n * PAGE_SIZE;
	}
	return err;
}

int shca_ring_table_mmap(struct shca_ring_table *table, struct vm_area_struct *vma)
{
	struct shca_ringmem *mem;

	guard(mutex)(&table->lock);

	mem = xa_load(&table->rings, vma->vm_pgoff);
	if (!mem || vma->vm_end - vma->vm_start > mem->size || !(vma->vm_flags & VM_SHARED))
		return -EINVAL;
	vm_flags_set(vma, VM_DONTEXPAND | VM_DONTDUMP);
	return insert_pages(vma, mem->addr);
}

static void *alloc_ring(size_t size)
{
	void *addr = NULL;

	if (size <= CONTIGUOUS_MAX)
		addr = alloc_pages_exact(size, RING_GFP & ~__GFP_DIRECT_RECLAIM);
	return addr ?: __vmalloc(size, RING_GFP);
}

static void free_ringmem(struct shca_ringmem *mem)
{
	if (mem->borrowed) {
		vunmap(mem->addr);
		shca_backing_put(mem->borrowed);
	} else if (!mem->addr || is_vmalloc_addr(mem->addr)) {
		vfree(mem->addr);
	} else {
		free_pages_exact(mem->addr, mem->size);
	}
	kfree(mem);
}

/* Zeroed memory, which the context of @table, if any, may map. */
struct shca_ringmem *shca_ringmem_create(struct shca_ring_table *table, size_t size)
{
	struct shca_ringmem *mem = kzalloc_obj(*mem, GFP_KERNEL_ACCOUNT);

	if (!mem)
		return ERR_PTR(-ENOMEM);
	mem->table = table;
	mem->size = PAGE_ALIGN(size);
	mem->addr = alloc_ring(mem->size);
	if (mem->addr && (!table || xa_alloc_cyclic(&table->rings, &mem->pgoff, mem, xa_limit_31b,
						    &table->next, GFP_KERNEL) >= 0))
		return mem;
	free_ringmem(mem);
	return ERR_PTR(-ENOMEM);
}

static void *map_pages(const struct shca_pages *pages)
{
	struct page **list = kvmalloc_array(pages->count, sizeof(*list), GFP_KERNEL_ACCOUNT);
	unsigned long i;
	void *addr;

	if (!list)
		return NULL;
	for (i = 0; i < pages->count; i++)
		list[i] = virt_to_page(pages->addr[i]);
	addr = vmap(list, pages->count, VM_MAP, PAGE_KERNEL);
	kvfree(list);
	return addr;
}

/* Pin @size bytes of the caller's own, for a ring. Only its header is zeroed. */
struct shca_ringmem *shca_ringmem_borrow(struct shca_account *account,
					 const struct softhca_ring_buffer *buffer, size_t size)
{
	struct shca_backing *backing;
	struct shca_ringmem *mem;

	size = PAGE_ALIGN(size);
	if (!PAGE_ALIGNED(buffer->addr) || buffer->size < size || buffer->addr > U64_MAX - size)
		return ERR_PTR(-EINVAL);
	backing = shca_pin_create(account, buffer->addr, size, true);
	if (IS_ERR(backing))
		return ERR_CAST(backing);
	mem = kzalloc_obj(*mem, GFP_KERNEL_ACCOUNT);
	if (!mem) {
		shca_backing_put(backing);
		return ERR_PTR(-ENOMEM);
	}
	mem->borrowed = backing;
	mem->size = size;
	mem->addr = map_pages(&backing->pages);
	if (!mem->addr) {
		free_ringmem(mem);
		return ERR_PTR(-ENOMEM);
	}
	memset(mem->addr, 0, sizeof(struct softhca_ring));
	return mem;
}

/* No new mapping is made, and @mem may now outlive its context. */
void shca_ringmem_withdraw(struct shca_ringmem *mem)
{
	if (!mem->table)
		return;
	mutex_lock(&mem->table->lock);
	xa_erase(&mem->table->rings, mem->pgoff);
	mutex_unlock(&mem->table->lock);
	mem->table = NULL;
}

void shca_ringmem_destroy(struct shca_ringmem *mem)
{
	if (IS_ERR_OR_NULL(mem))
		return;
	shca_ringmem_withdraw(mem);
	free_ringmem(mem);
}
