/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What one process has made on one device while it was in one cgroup. Every
 * resource holds the account that it was made under, and gives back to that one,
 * whoever frees it. The kernel's own resources have none.
 */
#ifndef SHCA_HOST_ACCOUNT_H
#define SHCA_HOST_ACCOUNT_H

#include <linux/memcontrol.h>
#include <linux/workqueue.h>

#include "host/purse.h"
#include "host/stash.h"
#include "host/tenant.h"
#include "transport/hca.h"

enum shca_object {
	SHCA_OBJ_CONTEXT,
	SHCA_OBJ_PD,
	SHCA_OBJ_CQ,
	SHCA_OBJ_QP,
	SHCA_OBJ_SRQ,
	SHCA_OBJ_MR,
	SHCA_OBJ_MW,
	SHCA_OBJ_AH,
	SHCA_OBJ_TICKET,
	SHCA_OBJ_EXPORT,
	SHCA_OBJ_IMPORT,
	SHCA_OBJ_XRCD,
	SHCA_OBJ_DM,
	SHCA_OBJECTS
};

struct shca_account {
	refcount_t refs;
	struct rb_node node;		/* under the ledger's lock */
	struct shca_tenant *tenant;
	struct pid *pid;
	struct mem_cgroup *memcg;
	kuid_t uid;
	char comm[TASK_COMM_LEN];

	struct shca_purse purse;
	struct shca_stash stash;
	struct work_struct reclaim;
	struct shca_worker *worker;	/* for its next QP; under the lock in worker.c */

	atomic_t objects[SHCA_OBJECTS];
	atomic64_t pinned;
	atomic_t backlog;
	struct shca_usage usage;
	struct rcu_head rcu;
};

/* account.c */
struct shca_account *shca_account_current(struct shca_ledger *ledger);
struct shca_account *shca_account_next(struct shca_ledger *ledger, struct shca_account *account);
void shca_account_put(struct shca_account *account);
bool shca_account_in_cgroup(const struct shca_account *account, u64 id);

/* charge.c */
struct shca_account *shca_account_add(struct shca_ledger *ledger, enum shca_object object,
				      u32 unpaid);
void shca_account_remove(struct shca_account *account, enum shca_object object, u32 unpaid);
bool shca_account_pin(struct shca_account *account, u64 bytes);
void shca_account_unpin(struct shca_account *account, u64 bytes);
bool shca_account_queue(struct shca_account *account, u32 bytes);
void shca_account_unqueue(struct shca_account *account, u32 bytes);
bool shca_account_keep_events(struct shca_account *account, u32 bytes);
void shca_account_drop_events(struct shca_account *account, u32 bytes);
void shca_account_reclaim(struct work_struct *work);
void shca_account_starved(struct shca_account *account);

static inline struct shca_account *shca_account_get(struct shca_account *account)
{
	refcount_inc(&account->refs);
	return account;
}

#endif /* SHCA_HOST_ACCOUNT_H */
