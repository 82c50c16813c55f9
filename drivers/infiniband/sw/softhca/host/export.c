// SPDX-License-Identifier: GPL-2.0
/* The life of shares and exports, and taking an export back. */
#include <linux/cred.h>
#include <linux/ctype.h>
#include <linux/dma-buf.h>
#include <linux/dma-resv.h>
#include <linux/poll.h>
#include <linux/sched/mm.h>

#include "compat.h"
#include "host/export.h"

/* What the dma-buf core allocates, and doesn't charge. */
#define DMA_BUF_BYTES kmalloc_size_roundup(sizeof(struct dma_buf) + sizeof(struct dma_resv))

/*
 * The lists and counts of all shares and exports. Importers take it too, so it
 * is a spinlock: one that is throttled can't hold a revocation up with it.
 */
static DEFINE_SPINLOCK(exports_lock);

static void set_origin(struct shca_share *share, struct ib_mr *ibmr)
{
	strscpy(share->origin.device, ibmr->device->name);
	share->origin.mrn = ibmr->res.id;
}

/* A name ends up on an administrator's terminal, as one word among others. */
static void name_owner(struct shca_share *share)
{
	struct task_struct *task = get_pid_task(share->pid, PIDTYPE_TGID);
	struct task_struct *named = task ?: current;
	char *c;

	share->uid = task_uid(named);
	get_task_comm(share->comm, named);
	for (c = share->comm; *c; c++)
		if (!isascii(*c) || !isgraph(*c))
			*c = '_';
	if (task)
		put_task_struct(task);
}

/* The MR keeps the reference that this returns with, until shca_share_deregister(). */
struct shca_share *shca_share_create(struct ib_mr *ibmr, const struct shca_owner *owner,
				     struct shca_backing *backing,
				     void (*orphan_update)(struct shca_share *share))
{
	struct shca_share *share = kzalloc_obj(*share, GFP_KERNEL_ACCOUNT);

	if (!share)
		return NULL;
	kref_init(&share->ref);
	INIT_LIST_HEAD(&share->exports[false]);
	INIT_LIST_HEAD(&share->exports[true]);
	INIT_LIST_HEAD(&share->orphan_node);
	share->registered = true;
	share->pid = get_pid(owner->pid);
	share->length = ibmr->length;
	share->orphan_update = orphan_update;
	name_owner(share);
	set_origin(share, ibmr);
	if (backing) {
		share->backing = shca_backing_get(backing);
		share->pinned_bytes = backing->pinned_bytes;
	}
	return share;
}

static void free_share(struct kref *ref)
{
	struct shca_share *share = container_of(ref, struct shca_share, ref);

	put_pid(share->pid);
	kfree(share);
}

void shca_share_query(struct shca_share *share, struct shca_share_state *state)
{
	spin_lock(&exports_lock);
	state->origin = share->origin;
	state->exports = share->export_count;
	state->importers = share->importers;
	state->orphaned = !share->registered && share->backing;
	spin_unlock(&exports_lock);
}

/* @share is now listed as @listing, and its imports name that as their origin. */
void shca_share_moved(struct shca_share *share, struct ib_mr *listing)
{
	spin_lock(&exports_lock);
	set_origin(share, listing);
	spin_unlock(&exports_lock);
}

/* The MR or an export has gone. With the last of them, so do the pages. */
static void settle_share(struct shca_share *share)
{
	struct shca_backing *backing = NULL;
	bool relist;

	spin_lock(&exports_lock);
	if (!share->registered && !share->export_count)
		swap(backing, share->backing);
	relist = !share->registered && share->may_be_orphaned;
	spin_unlock(&exports_lock);

	if (backing)
		shca_backing_put(backing);
	if (relist)
		share->orphan_update(share);
}

/* An import counts for each export on its way to the region, up to one that is revoked. */
static void add_importers(struct shca_export *export, int delta)
{
	lockdep_assert_held(&exports_lock);

	for (; export; export = export->parent) {
		export->importers += delta;
		if (list_empty(&export->node))
			break;
		export->share->importers += delta;
	}
}

void shca_export_count_import(struct shca_export *export, int delta)
{
	spin_lock(&exports_lock);
	add_importers(export, delta);
	spin_unlock(&exports_lock);
}

/*
 * Why @export, or one that it descends from, was revoked. Zero if none was. The
 * news comes just ahead of the fence, so whoever hears it first closes the gate:
 * nobody is told of a revocation and then finds that a key still works.
 */
u32 shca_export_revoked(struct shca_export *export)
{
	for (; export; export = export->parent) {
		u32 reason = READ_ONCE(export->revoked);

		if (reason) {
			shca_gate_close(&export->gate);
			return reason;
		}
	}
	return 0;
}

static int charge_export(struct shca_ledger *ledger, struct shca_export *export)
{
	int err;

	export->account = shca_account_add(ledger, SHCA_OBJ_EXPORT, DMA_BUF_BYTES);
	if (!export->account)
		return -ENOMEM;
	err = shca_rdma_charge(ledger, &export->charge);
	if (err)
		shca_account_remove(export->account, SHCA_OBJ_EXPORT, DMA_BUF_BYTES);
	return err;
}

/* At the revocation, so that no importer can keep the exporter's quota by keeping a descriptor. */
static void uncharge_export(struct shca_export *export)
{
	shca_rdma_uncharge(export->account->tenant->ledger, &export->charge);
	shca_account_remove(export->account, SHCA_OBJ_EXPORT, DMA_BUF_BYTES);
}

static bool unlink_export(struct shca_export *export)
{
	bool linked;

	spin_lock(&exports_lock);
	linked = !list_empty(&export->node);
	if (linked) {
		export->share->importers -= export->importers;
		add_importers(export->parent, -export->importers);
		export->share->export_count--;
		list_del_init(&export->node);
	}
	spin_unlock(&exports_lock);
	return linked;
}

/*
 * On return, no imported key touches the memory again, however many callers
 * race. The caller keeps @export from being freed, and may sleep.
 */
void shca_export_revoke(struct shca_export *export, enum softhca_revoke_reason reason)
{
	/* Importers are told first, so that none sees a request fail and finds no news. */
	cmpxchg(&export->revoked, 0, reason);
	wake_up_interruptible_all(&export->watchers);
	shca_gate_close(&export->gate);

	/* Only now does it leave the list, so whoever finds that empty is behind the fence. */
	if (!unlink_export(export))
		return;
	uncharge_export(export);
	settle_share(export->share);
	if (export->parent)
		shca_export_unuse(export->parent);
}

static void revoke_list(struct list_head *exports, enum softhca_revoke_reason reason)
{
	struct shca_export *export;

	for (;;) {
		spin_lock(&exports_lock);
		export = list_first_entry_or_null(exports, struct shca_export, node);
		/* Its users' reference lasts for as long as it is on the list. */
		if (export)
			kref_get(&export->ref);
		spin_unlock(&exports_lock);
		if (!export)
			return;

		shca_export_revoke(export, reason);
		shca_export_put(export);
		cond_resched();
	}
}

void shca_share_revoke_all(struct shca_share *share)
{
	revoke_list(&share->exports[false], SOFTHCA_REVOKED_BY_OWNER);
	revoke_list(&share->exports[true], SOFTHCA_REVOKED_BY_OWNER);
}

/* The MR is going, so nothing more is exported from it. */
void shca_share_deregister(struct shca_share *share, const struct shca_owner *owner)
{
	/* If someone keeps its address space, a death closes the context before a tie hears. */
	revoke_list(&share->exports[false], shca_owner_is_dead(owner) ?
		    SOFTHCA_REVOKED_OWNER_DIED : SOFTHCA_REVOKED_DEREGISTERED);

	spin_lock(&exports_lock);
	share->registered = false;
	share->may_be_orphaned = share->export_count;
	spin_unlock(&exports_lock);

	settle_share(share);
	kref_put(&share->ref, free_share);
}

static void free_export(struct kref *ref)
{
	struct shca_export *export = container_of(ref, struct shca_export, ref);

	shca_tie_undo(&export->ties[0]);
	shca_tie_undo(&export->ties[1]);
	kref_put(&export->share->ref, free_share);
	if (export->parent)
		shca_export_put(export->parent);
	kfree(export);
}

void shca_export_put(struct shca_export *export)
{
	kref_put(&export->ref, free_export);
}

void shca_export_unuse(struct shca_export *export)
{
	if (!refcount_dec_and_test(&export->users))
		return;
	shca_export_revoke(export, SOFTHCA_REVOKED_UNUSED);
	shca_export_put(export);
}

/* This frees no export, as a tie requires: a child holds its parent until it is freed itself. */
static void owner_died(struct shca_tie *tie)
{
	shca_export_revoke(tie->data, SOFTHCA_REVOKED_OWNER_DIED);
}

static int tie_to(struct shca_export *export, int index, const struct shca_owner *owner)
{
	export->ties[index].died = owner_died;
	export->ties[index].data = export;
	return shca_tie_make(&export->ties[index], owner);
}

static int tie_to_owners(struct shca_export *export, const struct shca_owner *owner)
{
	struct shca_owner exporter = shca_owner_current();
	int err;

	if (export->outlives)
		return shca_owner_is_dead(owner) ? -EOWNERDEAD : 0;
	err = tie_to(export, 0, owner);
	if (err || owner->mm == exporter.mm)
		return err;
	return tie_to(export, 1, &exporter);
}

/*
 * Export the part of @key that @cmd names, which the caller has checked.
 * @parent is what @key imports, if anything. The caller is the first user.
 */
struct shca_export *shca_export_create(struct shca_ledger *ledger, struct shca_share *share,
				       const struct shca_owner *owner, const struct shca_key *key,
				       struct shca_export *parent,
				       const struct softhca_export_cmd *cmd)
{
	struct shca_export *export = kzalloc_obj(*export, GFP_KERNEL_ACCOUNT);
	int err = export ? charge_export(ledger, export) : -ENOMEM;

	if (err) {
		kfree(export);
		return ERR_PTR(err);
	}
	kref_init(&export->ref);
	refcount_set(&export->users, 1);
	init_waitqueue_head(&export->watchers);
	export->extent = shca_extent_part(&key->extent, cmd->offset, cmd->length, 0);
	export->access = cmd->access;
	export->outlives = cmd->flags & SOFTHCA_EXPORT_OUTLIVE_OWNER;
	export->depth = parent ? parent->depth + 1 : 1;
	export->share = share;
	kref_get(&share->ref);

	shca_gate_init(&export->gate);
	if (parent) {
		kref_get(&parent->ref);
		refcount_inc(&parent->users);
		export->parent = parent;
		export->gate.outer = &parent->gate;
	}
	shca_gate_open(&export->gate);

	spin_lock(&exports_lock);
	list_add_tail(&export->node, &share->exports[export->outlives]);
	share->export_count++;
	spin_unlock(&exports_lock);

	err = tie_to_owners(export, owner);
	if (err) {
		shca_export_unuse(export);
		return ERR_PTR(err);
	}
	return export;
}
