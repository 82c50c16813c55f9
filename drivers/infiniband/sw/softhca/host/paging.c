// SPDX-License-Identifier: GPL-2.0
/*
 * The page table of a region that is paged on demand. It is filled through
 * get_user_pages(), which unlike hmm_range_fault() can be told not to wait.
 */
#include <linux/magic.h>
#include <linux/mm.h>
#include <linux/sched/mm.h>

#include "compat.h"
#include "host/paging.h"

/* An entry is a page's address, with this tag if the process could write there too. */
#define WRITABLE	1

#define FETCH_BATCH	64UL
#define DROP_BATCH	4096

/*
 * A look at the process's page tables. The notifier's own sequence number would
 * do, but for an implicit region it changes with every munmap() of the process.
 */
struct walk {
	struct list_head node;
	unsigned long first;
	unsigned long count;
	bool stale;
};

u8 *shca_env_page_enter(const struct shca_pages *pages, u64 pos, bool write)
{
	struct shca_paging *paging = shca_paging_of(pages);
	void *entry;

	if (!shca_gate_enter(&paging->gate))
		return NULL;
	entry = xa_load(&paging->table, PFN_DOWN(pos));
	if (entry && (!write || xa_pointer_tag(entry) == WRITABLE))
		return xa_untag_pointer(entry) + offset_in_page(pos);
	shca_gate_leave(&paging->gate);
	return NULL;
}

void shca_env_page_leave(const struct shca_pages *pages)
{
	shca_gate_leave(&shca_paging_of(pages)->gate);
}

/* A copy that finds the gate closed takes it for a fault, which costs only time. */
static void wait_for_copies(struct shca_paging *paging)
{
	lockdep_assert_held(&paging->table.xa_lock);

	shca_gate_close(&paging->gate);
	shca_gate_open(&paging->gate);
}

static bool invalidate(struct mmu_interval_notifier *notifier,
		       const struct mmu_notifier_range *range, unsigned long seq)
{
	struct shca_paging *paging = container_of(notifier, struct shca_paging, notifier);
	unsigned long first = PFN_DOWN(range->start), last = PFN_DOWN(range->end - 1), dropped = 0;
	XA_STATE(xas, &paging->table, first);
	struct walk *walk;
	void *entry;

	xas_lock(&xas);
	mmu_interval_set_seq(notifier, seq);
	list_for_each_entry(walk, &paging->walks, node)
		if (walk->first <= last && first < walk->first + walk->count)
			walk->stale = true;

	xas_for_each(&xas, entry, last) {
		xas_store(&xas, NULL);
		if (++dropped % DROP_BATCH)
			continue;
		wait_for_copies(paging);
		xas_pause(&xas);
		xas_unlock(&xas);
		if (mmu_notifier_range_blockable(range))
			cond_resched();
		xas_lock(&xas);
	}
	if (dropped)
		wait_for_copies(paging);
	xas_unlock(&xas);
	atomic64_add(dropped, &paging->invalidations);
	return true;
}

static const struct mmu_interval_notifier_ops notifier_ops = { .invalidate = invalidate };

static bool is_on_storage(struct vm_area_struct *vma)
{
	unsigned long magic = vma->vm_file ? file_inode(vma->vm_file)->i_sb->s_magic : TMPFS_MAGIC;

	return !vma_is_anonymous(vma) && magic != TMPFS_MAGIC && magic != HUGETLBFS_MAGIC;
}

/* From one mapping. Zero if it would have to wait. */
static long get_pages_now(struct mm_struct *mm, const struct walk *walk, unsigned int gup,
			  bool files, struct page **pages)
{
	unsigned long start = walk->first << PAGE_SHIFT;
	struct vm_area_struct *vma = vma_lookup(mm, start);
	bool careful = vma && !files && is_on_storage(vma);
	long got;

	if (!vma)
		return -EFAULT;
	got = get_user_pages_remote(mm, start, min(walk->count, PFN_DOWN(vma->vm_end - start)),
				    gup | FOLL_NOWAIT | (careful ? FOLL_NOFAULT : 0), pages, NULL);
	return careful && got < 0 ? 0 : got;
}

/* A page that is got for writing is dirty from here until the next invalidation. */
static long get_pages(struct mm_struct *mm, const struct walk *walk, unsigned int flags,
		      struct page **pages)
{
	unsigned int gup = (flags & SHCA_FETCH_WRITE ? FOLL_WRITE : 0) |
			   (flags & SHCA_FETCH_PRESENT ? FOLL_NOFAULT : 0);
	bool wait = flags & SHCA_FETCH_WAIT;
	int locked = 1;
	long got;

	if (wait ? mmap_read_lock_killable(mm) : !mmap_read_trylock(mm))
		return wait ? -EINTR : -EAGAIN;
	if (wait)
		got = get_user_pages_remote(mm, walk->first << PAGE_SHIFT, walk->count, gup, pages,
					    &locked);
	else
		got = get_pages_now(mm, walk, gup, flags & SHCA_FETCH_FILES, pages);
	if (locked)
		mmap_read_unlock(mm);
	return got ?: -EAGAIN;
}

/* Returns how many were entered, which is none if they have changed since. */
static long enter_pages(struct shca_paging *paging, const struct walk *walk, struct page **pages,
			long count, bool write)
{
	XA_STATE(xas, &paging->table, 0);
	long done = 0;

	do {
		xas_lock(&xas);
		for (; done < count && !walk->stale; done++) {
			xas_set(&xas, walk->first + done);
			if (!xas_load(&xas) || write)
				xas_store(&xas, xa_tag_pointer(page_address(pages[done]),
							       write ? WRITABLE : 0));
			if (xas_error(&xas))
				break;
		}
		xas_unlock(&xas);
	} while (xas_nomem(&xas, GFP_KERNEL | __GFP_NOWARN));
	return xas_error(&xas) ?: done;
}

static long fetch(struct shca_paging *paging, struct walk *walk, unsigned int flags)
{
	struct page *pages[FETCH_BATCH];
	long got, done;

	xa_lock(&paging->table);
	list_add(&walk->node, &paging->walks);
	xa_unlock(&paging->table);
	/* Waits for the invalidations that began too early to see the walk. */
	mmu_interval_read_begin(&paging->notifier);

	got = get_pages(paging->notifier.mm, walk, flags, pages);
	done = got > 0 ? enter_pages(paging, walk, pages, got, flags & SHCA_FETCH_WRITE) : got;
	if (got > 0)
		release_pages(pages, got);

	xa_lock(&paging->table);
	list_del(&walk->node);
	xa_unlock(&paging->table);
	return done;
}

/*
 * Bring in some of the @count pages from number @first on, and return how many.
 * Zero means try again. -EAGAIN means that the first would have to be waited for.
 */
long shca_paging_fetch(struct shca_paging *paging, unsigned long first, unsigned long count,
		       unsigned int flags)
{
	unsigned long end = PFN_DOWN(paging->notifier.interval_tree.last) + 1;
	struct walk walk = { .first = first, .count = min3(count, end - first, FETCH_BATCH) };
	struct mm_struct *mm = paging->notifier.mm;
	struct mem_cgroup *old;
	long done;

	if (first >= end || !mmget_not_zero(mm))
		return -EFAULT;
	old = set_active_memcg(paging->backing.account->memcg);
	done = fetch(paging, &walk, flags);
	set_active_memcg(old);
	mmput(mm);
	return done;
}

static void release(struct shca_backing *backing)
{
	struct shca_paging *paging = shca_paging_of(&backing->pages);

	mmu_interval_notifier_remove(&paging->notifier);
	xa_destroy(&paging->table);
}

/* For a range of the caller's addresses, mapped or not. U64_MAX bytes are all of them. */
struct shca_backing *shca_paging_create(struct shca_account *account, u64 start, u64 length)
{
	struct shca_paging *paging;
	int err;

	if (length == U64_MAX)
		length = TASK_SIZE_MAX;
	if (length > TASK_SIZE_MAX || start > TASK_SIZE_MAX - length)
		return ERR_PTR(-EFAULT);
	paging = kzalloc_obj(*paging, GFP_KERNEL_ACCOUNT);
	if (!paging)
		return ERR_PTR(-ENOMEM);
	xa_init_flags(&paging->table, XA_FLAGS_ACCOUNT);
	INIT_LIST_HEAD(&paging->walks);
	shca_gate_init(&paging->gate);
	shca_gate_open(&paging->gate);

	err = mmu_interval_notifier_insert(&paging->notifier, current->mm, start & PAGE_MASK,
					   PAGE_ALIGN(offset_in_page(start) + length),
					   &notifier_ops);
	if (err) {
		kfree(paging);
		/* Any pending signal interrupts a process's first notifier. */
		return ERR_PTR(err == -EINTR ? -ERESTARTSYS : err);
	}
	shca_backing_init(&paging->backing, account, release);
	return &paging->backing;
}
