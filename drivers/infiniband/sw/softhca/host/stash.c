// SPDX-License-Identifier: GPL-2.0
/* A stash holds a reference to each of its pages. One that has no other is free. */
#include <linux/mm.h>

#include "host/stash.h"

/* An account that has stopped sending keeps nothing for longer. */
#define LIFETIME (HZ / 10)

void shca_stash_empty(struct shca_stash *stash)
{
	int i;

	spin_lock_bh(&stash->lock);
	for (i = 0; i < SHCA_STASH_PAGES; i++) {
		if (stash->pages[i])
			put_page(stash->pages[i]);
		stash->pages[i] = NULL;
	}
	spin_unlock_bh(&stash->lock);
}

static void expire(struct work_struct *work)
{
	shca_stash_empty(container_of(work, struct shca_stash, expiry.work));
}

void shca_stash_init(struct shca_stash *stash)
{
	spin_lock_init(&stash->lock);
	INIT_DELAYED_WORK(&stash->expiry, expire);
}

void shca_stash_destroy(struct shca_stash *stash)
{
	cancel_delayed_work_sync(&stash->expiry);
	shca_stash_empty(stash);
}

static struct page *reuse(struct shca_stash *stash, u32 order)
{
	struct page *page = NULL;
	int i;

	spin_lock(&stash->lock);
	for (i = 0; i < SHCA_STASH_PAGES && !page; i++) {
		page = stash->pages[i];
		/* Fully ordered: the last user's reads come before our writes. */
		if (page && !(compound_order(page) == order && page_ref_count(page) == 1 &&
			      get_page_unless_zero(page)))
			page = NULL;
	}
	spin_unlock(&stash->lock);
	return page;
}

static void keep(struct shca_stash *stash, struct page *page)
{
	get_page(page);
	spin_lock(&stash->lock);
	swap(stash->pages[stash->oldest], page);
	stash->oldest = (stash->oldest + 1) % SHCA_STASH_PAGES;
	spin_unlock(&stash->lock);
	if (page)
		put_page(page);
	schedule_delayed_work(&stash->expiry, LIFETIME);
}

/* As alloc_pages(), with bottom halves disabled. */
struct page *shca_stash_get(struct shca_stash *stash, gfp_t gfp, u32 order)
{
	struct page *page = reuse(stash, order);

	if (page)
		return page;
	page = alloc_pages(gfp, order);
	if (page)
		keep(stash, page);
	return page;
}
