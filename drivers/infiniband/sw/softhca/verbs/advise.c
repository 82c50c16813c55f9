// SPDX-License-Identifier: GPL-2.0
/* Prefetching. It is done in the caller, which so pays for it. */
#include <linux/mm.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>

#include "host/paging.h"
#include "verbs/verbs.h"

struct prefetch {
	struct shca_device *dev;
	unsigned int flags;	/* for shca_paging_fetch() */
	unsigned long tried;	/* pages, of all SGEs */
};

static int check_region(const struct shca_key *key, const struct ib_sge *sge, bool write)
{
	if (key->kind != SHCA_KEY_REGION || !shca_pages_on_demand(key->extent.pages))
		return -EINVAL;
	if (write && !(READ_ONCE(key->access) & IB_ACCESS_LOCAL_WRITE))
		return -EPERM;
	return shca_extent_holds(&key->extent, sge->addr, sge->length) ? 0 : -EFAULT;
}

/* The pages that @sge names, with a reference, and in *@pos where it starts in them. */
static struct shca_paging *find(struct shca_pd *pd, const struct ib_sge *sge, bool write, u64 *pos)
{
	struct shca_paging *paging;
	struct shca_key *key;
	int err;

	key = shca_key_find_valid(pd, sge->lkey);
	if (!key || !shca_gate_enter(&key->gate))
		return ERR_PTR(-ENOENT);
	err = check_region(key, sge, write);
	paging = err ? ERR_PTR(err) : shca_paging_of(key->extent.pages);
	if (!err)
		shca_backing_get(&paging->backing);
	*pos = key->extent.offset + (sge->addr - key->extent.iova);
	shca_key_leave(key);
	return paging;
}

/* The next page worth a try after @page, which can't be had. A hole may be gigabytes long. */
static unsigned long page_after(struct shca_paging *paging, unsigned long page, unsigned int flags)
{
	vm_flags_t needed = flags & SHCA_FETCH_WRITE ? VM_WRITE : VM_READ;
	struct mm_struct *mm = paging->notifier.mm;
	unsigned long next = page + 1;
	struct vm_area_struct *vma;

	if (!mmget_not_zero(mm))
		return ULONG_MAX;
	if (mmap_read_trylock(mm)) {
		vma = find_vma(mm, page << PAGE_SHIFT);
		if (!vma)
			next = ULONG_MAX;
		else if (!(vma->vm_flags & needed))
			next = PFN_DOWN(vma->vm_end);
		else
			next = max(next, PFN_DOWN(vma->vm_start));
		mmap_read_unlock(mm);
	}
	mmput(mm);
	return next;
}

/*
 * Programs expect no EINTR here. But while a signal waits, neither cpu.max nor the
 * freezer holds the caller, and one call can name terabytes. So a signal waits only
 * for as many pages as it can make sense to ask for.
 */
static bool gives_way_to_signal(const struct prefetch *prefetch)
{
	return signal_pending(current) && prefetch->tried > totalram_pages();
}

/* Unless it has to wait for all pages, it goes past those that it can't have. */
static bool insists(const struct prefetch *prefetch)
{
	return (prefetch->flags & (SHCA_FETCH_WAIT | SHCA_FETCH_PRESENT)) == SHCA_FETCH_WAIT;
}

static int bring_in(struct prefetch *prefetch, struct shca_paging *paging, u64 pos, u32 len)
{
	unsigned long page = PFN_DOWN(pos), end = len ? PFN_DOWN(pos + len - 1) + 1 : 0;
	unsigned int flags = prefetch->flags;

	while (page < end) {
		long got = shca_paging_fetch(paging, page, end - page, flags);

		if (fatal_signal_pending(current) || gives_way_to_signal(prefetch))
			return -EINTR;
		if (shca_is_leaving(prefetch->dev))
			return -EIO;
		if (got == -ENOMEM || (got < 0 && insists(prefetch)))
			return got;
		if (got > 0)
			atomic64_add(got, &paging->prefetches);
		prefetch->tried += max(got, 1L);
		page = got < 0 ? page_after(paging, page, flags) : page + got;
		shca_yield();
	}
	return 0;
}

int shca_advise_mr(struct ib_pd *ibpd, enum ib_uverbs_advise_mr_advice advice, u32 flags,
		   struct ib_sge *sge, u32 count, struct uverbs_attr_bundle *attrs)
{
	bool flush = flags & IB_UVERBS_ADVISE_MR_FLAG_FLUSH;
	struct prefetch prefetch = {
		.dev = to_device(ibpd->device),
		.flags = flush ? SHCA_FETCH_WAIT : SHCA_FETCH_FILES,
	};
	struct shca_pd *pd = &to_vpd(ibpd)->pd;
	int err = 0;

	if (advice == IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE)
		prefetch.flags |= SHCA_FETCH_WRITE;
	else if (advice == IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
		prefetch.flags |= SHCA_FETCH_PRESENT;
	else if (advice != IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH)
		return -EOPNOTSUPP;

	for (; count && !err; count--, sge++) {
		struct shca_paging *paging;
		u64 pos;

		rcu_read_lock();
		spin_lock_bh(&pd->lock);
		paging = find(pd, sge, prefetch.flags & SHCA_FETCH_WRITE, &pos);
		spin_unlock_bh(&pd->lock);
		rcu_read_unlock();
		if (IS_ERR(paging))
			return PTR_ERR(paging);
		err = bring_in(&prefetch, paging, pos, sge->length);
		shca_backing_put(&paging->backing);
	}
	return err == -EINTR && !insists(&prefetch) ? 0 : err;
}
