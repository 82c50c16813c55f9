// SPDX-License-Identifier: GPL-2.0
/* What every kind of backing has in common. */
#include <linux/vmalloc.h>

#include "host/backing.h"
#include "host/retire.h"

SHCA_DEFINE_RETIRE(retire_backing, shca_backing, rcu)

/* @backing was zeroed. From here on, shca_backing_put() undoes it. */
void shca_backing_init(struct shca_backing *backing, struct shca_account *account,
		       void (*release)(struct shca_backing *backing))
{
	kref_init(&backing->ref);
	backing->pages.shift = PAGE_SHIFT;
	backing->account = shca_account_get(account);
	backing->writable = true;
	backing->release = release;
}

static void free_backing(struct kref *ref)
{
	struct shca_backing *backing = container_of(ref, struct shca_backing, ref);

	backing->release(backing);
	shca_account_put(backing->account);
	call_rcu(&backing->rcu, retire_backing);
}

/* The caller has closed the gates through which it reached the pages. May sleep. */
void shca_backing_put(struct shca_backing *backing)
{
	kref_put(&backing->ref, free_backing);
}

/* For kvfree(). kvmalloc() stops at 2 GiB, which is the table of a terabyte. */
u8 **shca_page_table_alloc(unsigned long npages)
{
	size_t size = npages * sizeof(u8 *);

	if (size <= PAGE_SIZE)
		return kmalloc(size, GFP_KERNEL_ACCOUNT);
	return __vmalloc(size, GFP_KERNEL_ACCOUNT | __GFP_NOWARN | __GFP_RETRY_MAYFAIL);
}
