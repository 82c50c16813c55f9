// SPDX-License-Identifier: GPL-2.0
/* The life of a ledger, and what it has charged to the rdma cgroup. */
#include <linux/cgroup_rdma.h>

#include "compat.h"
#include "host/tenant.h"

/* The open ones, and a reserved place for the others. Its lock too keeps ledger->ibdev alive. */
static DEFINE_XARRAY_ALLOC(ledgers);
static u32 next_index;

struct shca_ledger *shca_ledger_create(void)
{
	struct shca_ledger *ledger = kzalloc_obj(*ledger, GFP_KERNEL);

	if (!ledger || xa_alloc_cyclic(&ledgers, &ledger->index, NULL, xa_limit_31b, &next_index,
				       GFP_KERNEL) < 0) {
		kfree(ledger);
		return NULL;
	}
	kref_init(&ledger->ref);
	spin_lock_init(&ledger->lock);
	mutex_init(&ledger->device_lock);
	INIT_LIST_HEAD(&ledger->rdma_charges);
	return ledger;
}

static void free_ledger(struct kref *ref)
{
	kfree(container_of(ref, struct shca_ledger, ref));
}

void shca_ledger_put(struct shca_ledger *ledger)
{
	kref_put(&ledger->ref, free_ledger);
}

/* The device has gone, and its limits go with it. */
void shca_ledger_abandon(struct shca_ledger *ledger)
{
	struct shca_tenant *tenant = NULL;

	while ((tenant = shca_tenant_next(ledger, tenant)))
		shca_tenant_set_limit(tenant, SHCA_NO_LIMIT);
	xa_erase(&ledgers, ledger->index);
	shca_ledger_put(ledger);
}

#ifdef CONFIG_CGROUP_RDMA

static int charge_cgroup(struct ib_device *ibdev, struct shca_rdma_charge *charge)
{
	return rdmacg_try_charge(&charge->cgroup, &ibdev->cg_device, RDMACG_RESOURCE_HCA_OBJECT);
}

static void uncharge_cgroup(struct ib_device *ibdev, struct shca_rdma_charge *charge)
{
	rdmacg_uncharge(charge->cgroup, &ibdev->cg_device, RDMACG_RESOURCE_HCA_OBJECT);
}

#else

static int charge_cgroup(struct ib_device *ibdev, struct shca_rdma_charge *charge)
{
	return 0;
}

static void uncharge_cgroup(struct ib_device *ibdev, struct shca_rdma_charge *charge)
{
}

#endif

/* Charges the caller's cgroup. */
int shca_rdma_charge(struct shca_ledger *ledger, struct shca_rdma_charge *charge)
{
	int err;

	guard(mutex)(&ledger->device_lock);

	err = ledger->ibdev ? charge_cgroup(ledger->ibdev, charge) : -EIO;
	if (!err)
		list_add_tail(&charge->node, &ledger->rdma_charges);
	return err;
}

static void settle(struct shca_ledger *ledger, struct shca_rdma_charge *charge)
{
	lockdep_assert_held(&ledger->device_lock);

	uncharge_cgroup(ledger->ibdev, charge);
	list_del_init(&charge->node);
}

void shca_rdma_uncharge(struct shca_ledger *ledger, struct shca_rdma_charge *charge)
{
	guard(mutex)(&ledger->device_lock);

	if (!list_empty(&charge->node))
		settle(ledger, charge);
}

/* It can't fail, since ib_core would keep a device whose client has. */
void shca_ledger_open(struct shca_ledger *ledger, struct ib_device *ibdev)
{
	guard(mutex)(&ledger->device_lock);

	ledger->ibdev = ibdev;
	xa_store(&ledgers, ledger->index, ledger, GFP_KERNEL);
}

/* The rdma cgroup is about to forget the device, so what outlives that is uncharged now. */
void shca_ledger_close(struct shca_ledger *ledger)
{
	struct shca_rdma_charge *charge, *next;

	guard(mutex)(&ledger->device_lock);

	xa_store(&ledgers, ledger->index, NULL, GFP_KERNEL);	/* it stays reserved */
	list_for_each_entry_safe(charge, next, &ledger->rdma_charges, node)
		settle(ledger, charge);
	ledger->ibdev = NULL;
}

/* The first one from *@index on whose device the caller can see, with a reference. */
struct shca_ledger *shca_ledger_next(unsigned long *index, char name[IB_DEVICE_NAME_MAX])
{
	struct shca_ledger *ledger;

	xa_lock(&ledgers);
	xa_for_each_start(&ledgers, *index, ledger, *index) {
		if (rdma_dev_access_netns(ledger->ibdev, current->nsproxy->net_ns)) {
			strscpy(name, ledger->ibdev->name, IB_DEVICE_NAME_MAX);
			kref_get(&ledger->ref);
			break;
		}
	}
	xa_unlock(&ledgers);
	++*index;
	return ledger;
}
