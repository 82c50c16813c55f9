// SPDX-License-Identifier: GPL-2.0
/* The tree of tenants, and the pinned memory that it counts and limits. */
#include "compat.h"
#include "host/retire.h"
#include "host/tenant.h"

#define to_tenant(ptr) rb_entry_safe(ptr, struct shca_tenant, node)

SHCA_DEFINE_RETIRE(retire_tenant, shca_tenant, rcu)

static int compare_id(const void *id, const struct rb_node *node)
{
	u64 a = *(const u64 *)id, b = rb_entry(node, struct shca_tenant, node)->id;

	return (a > b) - (a < b);
}

static int compare_nodes(struct rb_node *a, const struct rb_node *b)
{
	return compare_id(&rb_entry(a, struct shca_tenant, node)->id, b);
}

static struct shca_tenant *find(struct shca_ledger *ledger, u64 id)
{
	struct shca_tenant *tenant;

	spin_lock(&ledger->lock);
	tenant = to_tenant(rb_find(&id, &ledger->tenants, compare_id));
	if (tenant)
		tenant->refs++;
	spin_unlock(&ledger->lock);
	return tenant;
}

/* Returns with a reference, to the winner if two race. */
static struct shca_tenant *add(struct shca_ledger *ledger, struct shca_tenant *parent,
			       struct cgroup *cgroup)
{
	struct shca_tenant *fresh, *tenant;
	char name[NAME_MAX + 2] = "";

	if (parent)
		kernfs_path_from_node(cgroup->kn, cgroup_parent(cgroup)->kn, name, sizeof(name));
	fresh = kzalloc(struct_size(fresh, name, strlen(name) + 1), GFP_KERNEL_ACCOUNT);
	if (!fresh)
		return NULL;
	fresh->ledger = ledger;
	fresh->parent = parent;
	fresh->id = cgroup_id(cgroup);
	fresh->pinned_max = SHCA_NO_LIMIT;
	memcpy(fresh->name, name, strlen(name));

	spin_lock(&ledger->lock);
	tenant = to_tenant(rb_find_add(&fresh->node, &ledger->tenants, compare_nodes));
	if (!tenant) {
		swap(tenant, fresh);
		kref_get(&ledger->ref);
		if (parent)
			parent->refs++;
	}
	tenant->refs++;
	spin_unlock(&ledger->lock);
	kfree(fresh);
	return tenant;
}

/* The tenant of @cgroup, which the caller holds. NULL without memory. */
struct shca_tenant *shca_tenant_get(struct shca_ledger *ledger, struct cgroup *cgroup)
{
	struct shca_tenant *tenant = find(ledger, cgroup_id(cgroup));
	int level;

	if (tenant)
		return tenant;
	for (level = 0; level <= cgroup->level; level++) {
		struct cgroup *ancestor = cgroup_ancestor(cgroup, level);
		struct shca_tenant *parent = tenant;

		tenant = find(ledger, cgroup_id(ancestor)) ?: add(ledger, parent, ancestor);
		shca_tenant_put(parent);
		if (!tenant)
			break;
	}
	return tenant;
}

void shca_tenant_put(struct shca_tenant *tenant)
{
	while (tenant) {
		struct shca_ledger *ledger = tenant->ledger;
		struct shca_tenant *parent = tenant->parent;
		bool last;

		spin_lock(&ledger->lock);
		last = !--tenant->refs;
		if (last)
			rb_erase(&tenant->node, &ledger->tenants);
		spin_unlock(&ledger->lock);
		if (!last)
			return;
		call_rcu(&tenant->rcu, retire_tenant);
		shca_ledger_put(ledger);
		tenant = parent;
	}
}

/* Trades the reference to @tenant for one to the next. With NULL, gives the first. */
struct shca_tenant *shca_tenant_next(struct shca_ledger *ledger, struct shca_tenant *tenant)
{
	struct shca_tenant *next;

	cond_resched();
	spin_lock(&ledger->lock);
	next = to_tenant(tenant ? rb_next(&tenant->node) : rb_first(&ledger->tenants));
	if (next)
		next->refs++;
	spin_unlock(&ledger->lock);
	shca_tenant_put(tenant);
	return next;
}

/* The caller has a reference of its own. */
void shca_tenant_set_limit(struct shca_tenant *tenant, u64 bytes)
{
	spin_lock(&tenant->ledger->lock);
	tenant->refs += (bytes != SHCA_NO_LIMIT) - (tenant->pinned_max != SHCA_NO_LIMIT);
	WRITE_ONCE(tenant->pinned_max, bytes);
	spin_unlock(&tenant->ledger->lock);
}

static void add_pinned(struct shca_tenant *tenant, s64 bytes)
{
	lockdep_assert_held(&tenant->ledger->lock);

	for (; tenant; tenant = tenant->parent)
		WRITE_ONCE(tenant->pinned, tenant->pinned + bytes);
}

/* All or nothing. */
bool shca_tenant_pin(struct shca_tenant *tenant, u64 bytes)
{
	struct shca_tenant *full = tenant;

	spin_lock(&tenant->ledger->lock);
	while (full && full->pinned + bytes <= full->pinned_max)
		full = full->parent;
	if (!full)
		add_pinned(tenant, bytes);
	spin_unlock(&tenant->ledger->lock);
	return !full;
}

void shca_tenant_unpin(struct shca_tenant *tenant, u64 bytes)
{
	spin_lock(&tenant->ledger->lock);
	add_pinned(tenant, -bytes);
	spin_unlock(&tenant->ledger->lock);
}
