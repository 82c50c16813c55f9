/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The pages of an account's latest frames. New ones have to be charged, and most
 * kernels clear them, so those that the stack has let go of are used again.
 */
#ifndef SHCA_HOST_STASH_H
#define SHCA_HOST_STASH_H

#include <linux/spinlock.h>
#include <linux/workqueue.h>

#define SHCA_STASH_PAGES 16

struct shca_stash {
	spinlock_t lock;	/* the next two */
	struct page *pages[SHCA_STASH_PAGES];
	u32 oldest;
	struct delayed_work expiry;
};

void shca_stash_init(struct shca_stash *stash);
void shca_stash_empty(struct shca_stash *stash);
void shca_stash_destroy(struct shca_stash *stash);
struct page *shca_stash_get(struct shca_stash *stash, gfp_t gfp, u32 order);

#endif /* SHCA_HOST_STASH_H */
