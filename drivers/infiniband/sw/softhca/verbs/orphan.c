// SPDX-License-Identifier: GPL-2.0
/*
 * Pages that only exports keep pinned, after their MR has gone, have to stay in
 * `rdma resource show mr`. That lists nothing but real MRs, so we make one, as
 * any kernel client would. It is never registered, and gives access to nothing.
 * It goes under the owner's device, or under another if that has gone too.
 */
#include "verbs/verbs.h"

/* Both lists, and each share's stand-in. */
static DEFINE_MUTEX(orphans_lock);
static LIST_HEAD(orphans);
static LIST_HEAD(devices);

static struct shca_device *find_home(struct shca_share *share)
{
	struct shca_share_state state;
	struct shca_device *dev;

	shca_share_query(share, &state);
	list_for_each_entry(dev, &devices, orphan_home)
		if (!strcmp(dev->ibdev.name, state.origin.device))
			return dev;
	return list_first_entry_or_null(&devices, struct shca_device, orphan_home);
}

/* Without a device or memory, the orphan stays unlisted until a device is added. */
static void list_orphan(struct shca_share *share)
{
	struct shca_device *dev = find_home(share);
	struct ib_pd *ibpd;
	struct ib_mr *ibmr;

	lockdep_assert_held(&orphans_lock);

	ibpd = dev ? ib_alloc_pd(&dev->ibdev, 0) : NULL;
	if (IS_ERR_OR_NULL(ibpd))
		return;
	ibmr = ib_alloc_mr(ibpd, IB_MR_TYPE_MEM_REG, 1);
	if (IS_ERR(ibmr)) {
		ib_dealloc_pd(ibpd);
		return;
	}
	ibmr->length = share->length;
	WRITE_ONCE(to_vmr(ibmr)->stands_for, share);
	share->stand_in = ibmr;
	shca_share_moved(share, ibmr);
}

/* Deregistering waits for a reader that is in the middle of the entry. */
static void unlist_orphan(struct shca_share *share)
{
	struct ib_pd *ibpd;

	lockdep_assert_held(&orphans_lock);

	if (!share->stand_in)
		return;
	ibpd = share->stand_in->pd;
	ib_dereg_mr(share->stand_in);
	ib_dealloc_pd(ibpd);
	share->stand_in = NULL;
}

/* The call that finds @share no longer orphaned comes before it is freed. */
void shca_orphan_update(struct shca_share *share)
{
	struct shca_share_state state;

	guard(mutex)(&orphans_lock);

	shca_share_query(share, &state);
	if (state.orphaned && list_empty(&share->orphan_node)) {
		list_add_tail(&share->orphan_node, &orphans);
		list_orphan(share);
	} else if (!state.orphaned) {
		list_del_init(&share->orphan_node);
		unlist_orphan(share);
	}
}

/* Find new homes for the orphans under @ibdev, or with NULL, for those that have none. */
static void rehome_from(const struct ib_device *ibdev)
{
	struct shca_share *share;

	list_for_each_entry(share, &orphans, orphan_node) {
		if ((share->stand_in ? share->stand_in->device : NULL) != ibdev)
			continue;
		unlist_orphan(share);
		list_orphan(share);
		cond_resched();
	}
}

void shca_orphans_add_home(struct shca_device *dev)
{
	guard(mutex)(&orphans_lock);
	list_add_tail(&dev->orphan_home, &devices);
	rehome_from(NULL);
}

void shca_orphans_remove_home(struct shca_device *dev)
{
	guard(mutex)(&orphans_lock);
	list_del(&dev->orphan_home);
	rehome_from(&dev->ibdev);
}
