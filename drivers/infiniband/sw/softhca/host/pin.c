// SPDX-License-Identifier: GPL-2.0
/*
 * Pinning user memory, and accounting for it. ib_umem would do this, but it
 * builds a scatterlist that we don't need, and ties the pages to one device.
 */
#include <linux/mm.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "compat.h"
#include "host/backing.h"

/* Pages between two chances to reschedule. */
#define BATCH 4096UL

struct shca_pin {
	struct shca_backing backing;
	struct mm_struct *mm;	/* whose locked memory the pages count as */
};

/* Against the process's RLIMIT_MEMLOCK, and the limits of its cgroup. */
static int charge(struct mm_struct *mm, struct shca_account *account, unsigned long npages)
{
	u64 pinned = atomic64_add_return(npages, &mm->pinned_vm);

	if ((pinned <= rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT || capable(CAP_IPC_LOCK)) &&
	    shca_account_pin(account, npages << PAGE_SHIFT))
		return 0;
	atomic64_sub(npages, &mm->pinned_vm);
	return -ENOMEM;
}

static void uncharge(struct mm_struct *mm, struct shca_account *account, unsigned long npages)
{
	atomic64_sub(npages, &mm->pinned_vm);
	shca_account_unpin(account, npages << PAGE_SHIFT);
}

/* Each batch of the table holds page pointers for as long as the mm code needs them. */
static void unpin(struct shca_pages *pages, bool dirty)
{
	unsigned long done, i, n;

	for (done = 0; done < pages->count; done += n) {
		struct page **batch = (struct page **)pages->addr + done;

		n = min(pages->count - done, BATCH);
		for (i = 0; i < n; i++)
			batch[i] = virt_to_page(pages->addr[done + i]);
		unpin_user_pages_dirty_lock(batch, n, dirty);
		cond_resched();
	}
}

static int pin_pages(struct shca_pages *pages, unsigned long start, unsigned long npages,
		     bool writable)
{
	unsigned int flags = FOLL_LONGTERM | (writable ? FOLL_WRITE : 0);

	while (pages->count < npages) {
		struct page **batch = (struct page **)pages->addr + pages->count;
		int i, n;

		n = pin_user_pages_fast(start + pages->count * PAGE_SIZE,
					min(npages - pages->count, BATCH), flags, batch);
		if (n <= 0)
			return n ?: -EFAULT;
		for (i = 0; i < n; i++)
			pages->addr[pages->count++] = page_address(batch[i]);
		cond_resched();
	}
	return 0;
}

static void release(struct shca_backing *backing)
{
	struct shca_pin *pin = container_of(backing, struct shca_pin, backing);

	unpin(&backing->pages, backing->writable);
	uncharge(pin->mm, backing->account, PFN_DOWN(backing->pinned_bytes));
	mmdrop(pin->mm);
	kvfree(backing->pages.addr);
}

/* Pin a range of the caller's memory. It is not empty, and doesn't wrap. */
struct shca_backing *shca_pin_create(struct shca_account *account, u64 start, u64 length,
				     bool writable)
{
	unsigned long npages = PFN_UP(offset_in_page(start) + length);
	struct shca_backing *backing;
	struct shca_pin *pin;
	int err;

	if (!can_do_mlock())
		return ERR_PTR(-EPERM);
	pin = npages <= totalram_pages() ? kzalloc_obj(*pin, GFP_KERNEL_ACCOUNT) : NULL;
	if (!pin || charge(current->mm, account, npages)) {
		kfree(pin);
		return ERR_PTR(-ENOMEM);
	}
	pin->mm = current->mm;
	mmgrab(pin->mm);
	backing = &pin->backing;
	shca_backing_init(backing, account, release);
	backing->pinned_bytes = (u64)npages << PAGE_SHIFT;

	backing->pages.addr = shca_page_table_alloc(npages);
	err = backing->pages.addr ?
	      pin_pages(&backing->pages, start & PAGE_MASK, npages, writable) : -ENOMEM;
	backing->writable = writable && !err;
	if (!err)
		return backing;
	shca_backing_put(backing);
	return ERR_PTR(err);
}
