/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Who pays.
 *
 *	ledger		one device's books
 *	  tenant	a cgroup, below the tenant of its parent
 *	    account	a process, while it is in that cgroup: see account.h
 *
 * A tenant knows its cgroup by id and holds no reference to it, so that a limit
 * keeps no removed cgroup from being freed.
 */
#ifndef SHCA_HOST_TENANT_H
#define SHCA_HOST_TENANT_H

#include <linux/cgroup.h>
#include <linux/kref.h>
#include <linux/rbtree.h>

#include "host/budget.h"

#define SHCA_NO_LIMIT U64_MAX

/* Pinned pages can outlive their device, and so can this. */
struct shca_ledger {
	struct kref ref;		/* the device, and each tenant */
	spinlock_t lock;		/* both trees, and what their nodes say is under it */
	struct rb_root tenants;
	struct rb_root accounts;
	u32 index;

	struct mutex device_lock;	/* the next two */
	struct ib_device *ibdev;	/* while it is open to user space */
	struct list_head rdma_charges;
};

struct shca_tenant {
	struct shca_ledger *ledger;
	struct shca_tenant *parent;
	u64 id;

	/* Under the ledger's lock. */
	struct rb_node node;
	unsigned long refs;		/* accounts, children, readers, and a limit */
	u64 pinned;			/* bytes, with those of its descendants */
	u64 pinned_max;

	atomic_t backlog;		/* bytes of packets that wait for its QPs */
	atomic_t events;		/* bytes that are kept for its unread events */
	atomic_t slow_faults;
	atomic_t device_memory;		/* bytes */
	struct shca_budget softirq;
	struct shca_budget stand_in;
	struct rcu_head rcu;
	char name[];			/* what it adds to its parent's path */
};

/* One hca_object in the rdma cgroup, for something that ib_core doesn't charge. */
struct shca_rdma_charge {
	struct rdma_cgroup *cgroup;
	struct list_head node;
};

/* ledger.c */
struct shca_ledger *shca_ledger_create(void);
void shca_ledger_put(struct shca_ledger *ledger);
void shca_ledger_abandon(struct shca_ledger *ledger);
void shca_ledger_open(struct shca_ledger *ledger, struct ib_device *ibdev);
void shca_ledger_close(struct shca_ledger *ledger);
struct shca_ledger *shca_ledger_next(unsigned long *index, char name[IB_DEVICE_NAME_MAX]);
int shca_rdma_charge(struct shca_ledger *ledger, struct shca_rdma_charge *charge);
void shca_rdma_uncharge(struct shca_ledger *ledger, struct shca_rdma_charge *charge);

/* tenant.c */
struct shca_tenant *shca_tenant_get(struct shca_ledger *ledger, struct cgroup *cgroup);
struct shca_tenant *shca_tenant_next(struct shca_ledger *ledger, struct shca_tenant *tenant);
void shca_tenant_put(struct shca_tenant *tenant);
void shca_tenant_set_limit(struct shca_tenant *tenant, u64 bytes);
bool shca_tenant_pin(struct shca_tenant *tenant, u64 bytes);
void shca_tenant_unpin(struct shca_tenant *tenant, u64 bytes);

/* report.c */
int shca_report_init(void);
void shca_report_exit(void);

#endif /* SHCA_HOST_TENANT_H */
