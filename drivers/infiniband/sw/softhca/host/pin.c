// SPDX-License-Identifier: GPL-2.0
/*
 * Pinning user memory, and accounting for it. ib_umem would do this, but it
 * builds a scatterlist that we don't need, and ties the pages to one device.
 */
#include <linux/mm.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "compat.h"
#include "host/pin.h"

/* Pages between two chances to reschedule. */
#define BATCH 4096UL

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

/* kvmalloc() stops at 2 GiB, which is the table of a terabyte. */
static u8 **alloc_table(unsigned long npages)
{
	size_t size = npages * sizeof(u8 *);

	if (size <= PAGE_SIZE)
		return kmalloc(size, GFP_KERNEL_ACCOUNT);
	return __vmalloc(size, GFP_KERNEL_ACCOUNT | __GFP_NOWARN | __GFP_RETRY_MAYFAIL);
}

/* Each batch of the table holds page pointers for as long as the mm code needs them. */
static void unpin(struct shca_pin *pin, bool dirty)
{
	unsigned long done, i, n;

	for (done = 0; done < pin->pages.count; done += n) {
		struct page **batch = (struct page **)pin->pages.addr + done;

		n = min(pin->pages.count - done, BATCH);
		for (i = 0; i < n; i++)
			batch[i] = virt_to_page(pin->pages.addr[done + i]);
		unpin_user_pages_dirty_lock(batch, n, dirty);
		cond_resched();
	}
}

static int pin_pages(struct shca_pin *pin, unsigned long start, unsigned long npages)
{
	unsigned int flags = FOLL_LONGTERM | (pin->writable ? FOLL_WRITE : 0);
	struct shca_pages *pages = &pin->pages;

	while (pages->count < npages) {
		struct page **batch = (struct page **)pages->addr + pages->count;
		int i, n;

		n = pin_user_pages_fast(start + pages->count * PAGE_SIZE,
					min(npages - pages->count, BATCH), flags, batch);
		if (n <= 0) {
			unpin(pin, false);
			return n ?: -EFAULT;
		}
		for (i = 0; i < n; i++)
			pages->addr[pages->count++] = page_address(batch[i]);
		cond_resched();
	}
	return 0;
}

/* Pin a range of the caller's memory. It is not empty, and doesn't wrap. */
struct shca_pin *shca_pin_create(struct shca_account *account, u64 start, u64 length,
				 bool writable)
{
	unsigned long npages = PFN_UP(offset_in_page(start) + length);
	struct shca_pin *pin;
	int err;

	if (!can_do_mlock())
		return ERR_PTR(-EPERM);
	if (npages > totalram_pages())
		return ERR_PTR(-ENOMEM);
	err = charge(current->mm, account, npages);
	if (err)
		return ERR_PTR(err);

	err = -ENOMEM;
	pin = kzalloc_obj(*pin, GFP_KERNEL_ACCOUNT);
	if (!pin)
		goto uncharge;
	pin->writable = writable;
	pin->pages.shift = PAGE_SHIFT;
	pin->pages.addr = alloc_table(npages);
	if (!pin->pages.addr)
		goto free;
	err = pin_pages(pin, start & PAGE_MASK, npages);
	if (err)
		goto free;

	kref_init(&pin->ref);
	pin->account = account;
	pin->mm = current->mm;
	mmgrab(pin->mm);
	return pin;

free:
	kvfree(pin->pages.addr);
	kfree(pin);
uncharge:
	uncharge(current->mm, account, npages);
	return ERR_PTR(err);
}

static void free_pin(struct kref *ref)
{
	struct shca_pin *pin = container_of(ref, struct shca_pin, ref);

	unpin(pin, pin->writable);
	uncharge(pin->mm, pin->account, pin->pages.count);
	mmdrop(pin->mm);
	kvfree(pin->pages.addr);
	kfree(pin);
}

/* The caller has closed the gates through which it reached the pages. May sleep. */
void shca_pin_put(struct shca_pin *pin)
{
	kref_put(&pin->ref, free_pin);
}
