/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A region that is paged on demand. It holds no page, only a table of those that
 * its process has mapped now, which the mm code empties before it changes one.
 */
#ifndef SHCA_HOST_PAGING_H
#define SHCA_HOST_PAGING_H

#include <linux/mmu_notifier.h>

#include "host/backing.h"

/* Positions in its pages are the process's addresses. */
struct shca_paging {
	struct shca_backing backing;
	struct mmu_interval_notifier notifier;
	struct xarray table;		/* by page number; its lock covers @walks too */
	struct shca_gate gate;		/* around each use of an entry */
	struct list_head walks;

	/* In pages. */
	atomic64_t faults;
	atomic64_t prefetches;
	atomic64_t invalidations;
};

enum shca_fetch_flags {
	SHCA_FETCH_WRITE	= BIT(0),
	SHCA_FETCH_WAIT		= BIT(1),	/* for a disk or for userfaultfd */
	SHCA_FETCH_FILES	= BIT(2),	/* for a file system, which can't be told not to */
	SHCA_FETCH_PRESENT	= BIT(3),	/* take only what the process has already */
};

/* paging.c */
struct shca_backing *shca_paging_create(struct shca_account *account, u64 start, u64 length);
long shca_paging_fetch(struct shca_paging *paging, unsigned long first, unsigned long count,
		       unsigned int flags);

/* fault.c */
int shca_faults_init(void);
void shca_faults_exit(void);

static inline struct shca_paging *shca_paging_of(const struct shca_pages *pages)
{
	return container_of((struct shca_pages *)pages, struct shca_paging, backing.pages);
}

#endif /* SHCA_HOST_PAGING_H */
