// SPDX-License-Identifier: GPL-2.0
/* Finding the caller's account, and its life. */
#include "compat.h"
#include "host/account.h"

#define to_account(ptr) rb_entry_safe(ptr, struct shca_account, node)

/* The memory cgroup is part of it, since that controller can be enabled at any time. */
struct identity {
	struct shca_tenant *tenant;
	struct pid *pid;
	struct mem_cgroup *memcg;
};

/* A softirq that found one of its QPs may still name its process. */
static void retire_account(struct rcu_head *head)
{
	struct shca_account *account = container_of(head, struct shca_account, rcu);

	put_pid(account->pid);
	kfree(account);
}

static struct identity identity_of(const struct rb_node *node)
{
	const struct shca_account *account = rb_entry(node, struct shca_account, node);

	return (struct identity) { account->tenant, account->pid, account->memcg };
}

static int compare_identity(const void *who, const struct rb_node *node)
{
	struct identity other = identity_of(node);

	return memcmp(who, &other, sizeof(other));
}

static int compare_nodes(struct rb_node *a, const struct rb_node *b)
{
	struct identity who = identity_of(a);

	return compare_identity(&who, b);
}

static void put_identity(const struct identity *who)
{
	shca_tenant_put(who->tenant);
	put_pid(who->pid);
	mem_cgroup_put(who->memcg);
}

static struct cgroup *get_own_cgroup(void)
{
	struct cgroup *cgroup;

	guard(rcu)();
	do {
		cgroup = task_dfl_cgroup(current);
	} while (!cgroup_tryget(cgroup));
	return cgroup;
}

static void free_account(struct shca_account *account)
{
	struct identity who = identity_of(&account->node);

	cancel_work_sync(&account->reclaim);
	shca_stash_destroy(&account->stash);
	shca_purse_close(&account->purse);
	/* A softirq that found one of its QPs may still look for its tenant. */
	get_pid(account->pid);
	call_rcu(&account->rcu, retire_account);
	put_identity(&who);
}

/* Takes over the references of @who if it succeeds. */
static struct shca_account *alloc_account(const struct identity *who)
{
	struct shca_account *account = kzalloc_obj(*account, GFP_KERNEL_ACCOUNT);

	if (!account || shca_purse_open(&account->purse)) {
		kfree(account);
		return NULL;
	}
	refcount_set(&account->refs, 1);
	account->tenant = who->tenant;
	account->pid = who->pid;
	account->memcg = who->memcg;
	account->uid = current_euid();
	get_task_comm(account->comm, current->group_leader);
	shca_stash_init(&account->stash);
	INIT_WORK(&account->reclaim, shca_account_reclaim);
	return account;
}

static struct shca_account *find(struct shca_ledger *ledger, const struct identity *who)
{
	struct shca_account *account;

	spin_lock(&ledger->lock);
	account = to_account(rb_find(who, &ledger->accounts, compare_identity));
	if (account)
		shca_account_get(account);
	spin_unlock(&ledger->lock);
	return account;
}

/* -EAGAIN if the caller has left @cgroup meanwhile, or another of its threads was quicker. */
static struct shca_account *account_in(struct shca_ledger *ledger, struct cgroup *cgroup)
{
	struct identity who = {
		.tenant = shca_tenant_get(ledger, cgroup),
		.pid = get_pid(task_tgid(current)),
		.memcg = get_mem_cgroup_from_mm(current->mm),
	};
	struct shca_account *found = find(ledger, &who);
	struct shca_account *fresh = who.tenant && !found ? alloc_account(&who) : NULL;
	bool added;

	if (!fresh) {
		put_identity(&who);
		return found ?: ERR_PTR(-ENOMEM);
	}

	rcu_read_lock();
	spin_lock(&ledger->lock);
	added = task_dfl_cgroup(current) == cgroup &&
		!rb_find_add(&fresh->node, &ledger->accounts, compare_nodes);
	spin_unlock(&ledger->lock);
	rcu_read_unlock();
	if (added)
		return fresh;
	free_account(fresh);
	return ERR_PTR(-EAGAIN);
}

/* NULL without memory. */
struct shca_account *shca_account_current(struct shca_ledger *ledger)
{
	struct shca_account *account;

	do {
		struct cgroup *cgroup = get_own_cgroup();

		account = account_in(ledger, cgroup);
		cgroup_put(cgroup);
	} while (account == ERR_PTR(-EAGAIN));
	return IS_ERR(account) ? NULL : account;
}

/* May sleep. */
void shca_account_put(struct shca_account *account)
{
	struct shca_ledger *ledger = account->tenant->ledger;
	bool last;

	if (refcount_dec_not_one(&account->refs))
		return;
	spin_lock(&ledger->lock);
	last = refcount_dec_and_test(&account->refs);
	if (last)
		rb_erase(&account->node, &ledger->accounts);
	spin_unlock(&ledger->lock);
	if (last)
		free_account(account);
}

/* Trades the reference to @account for one to the next. With NULL, gives the first. */
struct shca_account *shca_account_next(struct shca_ledger *ledger, struct shca_account *account)
{
	struct shca_account *next;

	cond_resched();
	spin_lock(&ledger->lock);
	next = to_account(account ? rb_next(&account->node) : rb_first(&ledger->accounts));
	if (next)
		shca_account_get(next);
	spin_unlock(&ledger->lock);
	if (account)
		shca_account_put(account);
	return next;
}

/* Or in one of its descendants. */
bool shca_account_in_cgroup(const struct shca_account *account, u64 id)
{
	const struct shca_tenant *tenant = account ? account->tenant : NULL;

	while (tenant && tenant->id != id)
		tenant = tenant->parent;
	return tenant;
}
