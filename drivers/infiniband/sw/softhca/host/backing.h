/* SPDX-License-Identifier: GPL-2.0 */
/* The memory behind a user's region, of any kind. MRs and exports share it. */
#ifndef SHCA_HOST_BACKING_H
#define SHCA_HOST_BACKING_H

#include <linux/kref.h>

#include "host/account.h"

/* The start of one kmalloc()ed block, which is freed a grace period after @release. */
struct shca_backing {
	struct kref ref;
	struct shca_pages pages;
	struct shca_account *account;
	u64 pinned_bytes;
	bool writable;
	void (*release)(struct shca_backing *backing);
	struct rcu_head rcu;
};

/* backing.c */
void shca_backing_init(struct shca_backing *backing, struct shca_account *account,
		       void (*release)(struct shca_backing *backing));
void shca_backing_put(struct shca_backing *backing);
u8 **shca_page_table_alloc(unsigned long npages);

/* pin.c */
struct shca_backing *shca_pin_create(struct shca_account *account, u64 start, u64 length,
				     bool writable);

/* foreign.c */
struct shca_backing *shca_foreign_create(struct shca_account *account, int fd, u64 offset,
					 u64 length);
int shca_foreign_init(void);
void shca_foreign_exit(void);

static inline struct shca_backing *shca_backing_get(struct shca_backing *backing)
{
	kref_get(&backing->ref);
	return backing;
}

#endif /* SHCA_HOST_BACKING_H */
