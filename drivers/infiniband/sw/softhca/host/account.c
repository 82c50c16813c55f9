// SPDX-License-Identifier: GPL-2.0
/*
 * An engine can't reclaim, and page cache keeps many a cgroup at its limit.
 * GFP_ATOMIC would force the charge, past any limit. So the allocation fails,
 * and a worker makes room in that cgroup for the next try.
 */
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "host/account.h"

#define RECLAIM_PAGES 64

/* Charging pages is what makes a cgroup reclaim. They are given back at once. */
static void make_room(struct work_struct *work)
{
	struct shca_account *account = container_of(work, struct shca_account, reclaim);
	struct mem_cgroup *old = set_active_memcg(account->memcg);
	unsigned long pages[RECLAIM_PAGES];
	int n;

	for (n = 0; n < RECLAIM_PAGES; n++) {
		pages[n] = __get_free_page(GFP_KERNEL_ACCOUNT | __GFP_RETRY_MAYFAIL | __GFP_NOWARN);
		if (!pages[n])
			break;
	}
	set_active_memcg(old);
	while (n--)
		free_page(pages[n]);
}

/* With no @mm, for the kernel. */
void shca_account_open(struct shca_account *account, struct mm_struct *mm)
{
	account->memcg = mm ? get_mem_cgroup_from_mm(mm) : NULL;
	INIT_WORK(&account->reclaim, make_room);
}

/* Nobody allocates any more. */
void shca_account_close(struct shca_account *account)
{
	cancel_work_sync(&account->reclaim);
	mem_cgroup_put(account->memcg);
}

void *shca_account_alloc(struct shca_account *account, size_t size)
{
	struct mem_cgroup *old = set_active_memcg(account->memcg);
	void *ptr = kmalloc(size, GFP_NOWAIT | __GFP_ACCOUNT | __GFP_NOWARN);

	set_active_memcg(old);
	if (!ptr)
		queue_work(system_long_wq, &account->reclaim);
	return ptr;
}
