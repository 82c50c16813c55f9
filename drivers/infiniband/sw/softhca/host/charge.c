// SPDX-License-Identifier: GPL-2.0
/* What is put on an account: objects, pinned pages, waiting packets, and an engine's memory. */
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "compat.h"
#include "host/account.h"
#include "transport/qp.h"

/* The packets that wait for one tenant: this part of its memory.max, within two bounds. */
#define BACKLOG_PARTS	8
#define BACKLOG_MIN	SZ_512K
#define BACKLOG_MAX	SZ_64M

#define RECLAIM_PAGES	64

/* Count a new object of the caller's, for which others have allocated @unpaid bytes. */
struct shca_account *shca_account_add(struct shca_ledger *ledger, enum shca_object object,
				      u32 unpaid)
{
	struct shca_account *account = shca_account_current(ledger);

	if (!account)
		return NULL;
	if (!shca_purse_pay(&account->purse, unpaid)) {
		shca_account_put(account);
		return NULL;
	}
	atomic_inc(&account->objects[object]);
	return account;
}

void shca_account_remove(struct shca_account *account, enum shca_object object, u32 unpaid)
{
	atomic_dec(&account->objects[object]);
	shca_purse_refund(&account->purse, unpaid);
	shca_account_put(account);
}

/* Holds @account until the pages are given back. */
bool shca_account_pin(struct shca_account *account, u64 bytes)
{
	if (!shca_tenant_pin(account->tenant, bytes))
		return false;
	atomic64_add(bytes, &shca_account_get(account)->pinned);
	return true;
}

void shca_account_unpin(struct shca_account *account, u64 bytes)
{
	shca_tenant_unpin(account->tenant, bytes);
	atomic64_sub(bytes, &account->pinned);
	shca_account_put(account);
}

/* A packet's charge is forced, so this is what keeps a peer from driving us out of memory. */
static bool backlog_fits(const struct shca_account *account, unsigned long bytes)
{
#ifdef CONFIG_MEMCG
	const struct page_counter *level = account->memcg ? &account->memcg->memory : NULL;

	for (; level && bytes > BACKLOG_MIN; level = level->parent)
		if (PFN_UP(bytes) > READ_ONCE(level->max) / BACKLOG_PARTS)
			return false;
#endif
	return bytes <= BACKLOG_MAX;
}

/* Bottom halves are disabled, so the purse doesn't sleep. */
static bool pay_within(struct shca_account *account, atomic_t *backlog, u32 bytes)
{
	if (backlog_fits(account, atomic_add_return(bytes, backlog)) &&
	    shca_purse_pay(&account->purse, bytes))
		return true;
	atomic_sub(bytes, backlog);
	return false;
}

bool shca_account_queue(struct shca_account *account, u32 bytes)
{
	if (!pay_within(account, &account->tenant->backlog, bytes))
		return false;
	atomic_add(bytes, &account->backlog);
	return true;
}

void shca_account_unqueue(struct shca_account *account, u32 bytes)
{
	shca_purse_refund(&account->purse, bytes);
	atomic_sub(bytes, &account->backlog);
	atomic_sub(bytes, &account->tenant->backlog);
}

/* Bounded as packets are, but apart, so that events which nobody reads stop no traffic. */
bool shca_account_keep_events(struct shca_account *account, u32 bytes)
{
	return pay_within(account, &account->tenant->events, bytes);
}

void shca_account_drop_events(struct shca_account *account, u32 bytes)
{
	shca_purse_refund(&account->purse, bytes);
	atomic_sub(bytes, &account->tenant->events);
}

/* Charging pages is what makes a cgroup reclaim. They are given back at once. */
void shca_account_reclaim(struct work_struct *work)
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

/*
 * An engine can't reclaim, and page cache keeps many a cgroup at its limit.
 * GFP_ATOMIC would force the charge, past any limit. So an engine's allocation
 * fails, and this makes room in that cgroup for the next try.
 */
void shca_account_starved(struct shca_account *account)
{
	queue_work(system_long_wq, &account->reclaim);
}

static void *alloc_for(struct shca_qp *qp, size_t size, gfp_t gfp)
{
	struct shca_account *account = qp->responder.engine.env.account;
	struct mem_cgroup *old;
	void *ptr;

	if (!account)
		return kmalloc(size, gfp | __GFP_NOWARN);
	old = set_active_memcg(account->memcg);
	ptr = kmalloc(size, gfp | __GFP_ACCOUNT | __GFP_NOWARN);
	set_active_memcg(old);
	if (!ptr)
		shca_account_starved(account);
	return ptr;
}

void *shca_env_alloc(struct shca_qp *qp, size_t size)
{
	return alloc_for(qp, size, GFP_NOWAIT);
}

void *shca_env_alloc_once(struct shca_qp *qp, size_t size)
{
	return alloc_for(qp, size, GFP_ATOMIC);
}

void shca_env_free(void *ptr)
{
	kfree(ptr);
}

bool shca_env_in_cgroup(const struct shca_qp *qp, u64 id)
{
	return shca_account_in_cgroup(qp->responder.engine.env.account, id);
}
