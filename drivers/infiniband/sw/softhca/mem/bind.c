// SPDX-License-Identifier: GPL-2.0
/* Changing what a key names: windows, fast registration, invalidation (IBA 10.6). */
#include "mem/key.h"

/* The tag is not compared: a bind or a registration is about to replace it. */
struct shca_key *shca_key_find(struct shca_pd *pd, u32 value)
{
	struct shca_key *key = xa_load(pd->keys, shca_key_index(shca_key_unscramble(pd, value)));

	lockdep_assert_held(&pd->lock);
	if (!key || key->pd != pd || key->retired)
		return NULL;
	return (key->kind == SHCA_KEY_TICKET) == !!(value & SHCA_KEY_SCRAMBLED) ? key : NULL;
}

struct shca_key *shca_key_find_valid(struct shca_pd *pd, u32 value)
{
	struct shca_key *key = shca_key_find(pd, value);

	return key && key->value == value && shca_key_is_open(key) ? key : NULL;
}

void shca_key_unbind(struct shca_key *key, u8 step, u32 qpn)
{
	shca_key_close(key, step, qpn);
	if (key->region)
		key->region->windows--;
	key->region = NULL;
	key->bound_by = NULL;
	list_del_init(&key->bound_node);
}

static void set_tag(struct shca_key *key, u32 value)
{
	key->value = (key->value & ~SHCA_KEY_TAG_MASK) | (value & SHCA_KEY_TAG_MASK);
}

static bool region_takes(const struct shca_key *region, const struct shca_bind *bind)
{
	if (!region || region->kind != SHCA_KEY_REGION || !(region->access & IB_ACCESS_MW_BIND))
		return false;
	if (bind->access & (IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC) &&
	    !(region->access & IB_ACCESS_LOCAL_WRITE))
		return false;
	return shca_extent_holds(&region->extent, bind->addr, bind->length);
}

static bool window_takes(const struct shca_key *window, const struct shca_bind *bind)
{
	if (!window || !shca_key_is_window(window))
		return false;
	if (window->kind == SHCA_KEY_WINDOW_1)
		return !(bind->access & IB_ZERO_BASED);
	/* Type 2 is unbound by invalidation, not by another bind. */
	return !shca_key_is_open(window) && bind->length;
}

static bool bind_locked(struct shca_accessor *who, const struct shca_bind *bind)
{
	struct shca_key *region = shca_key_find_valid(who->pd, bind->region);
	struct shca_key *window = shca_key_find(who->pd, bind->window);

	if (!window_takes(window, bind) || (bind->length && !region_takes(region, bind)))
		return false;

	shca_key_unbind(window, SHCA_KEY_UNBOUND, 0);
	set_tag(window, bind->new_key);
	if (!bind->length)
		return true;

	window->access = bind->access & SHCA_ACCESS_REMOTE;
	window->extent = shca_extent_part(&region->extent, bind->addr - region->extent.iova,
					  bind->length,
					  bind->access & IB_ZERO_BASED ? 0 : bind->addr);
	window->region = region;
	region->windows++;
	if (window->kind == SHCA_KEY_WINDOW_2) {
		window->bound_by = who;
		list_add(&window->bound_node, &who->windows);
	}
	shca_key_open(window);
	return true;
}

bool shca_key_bind(struct shca_accessor *who, const struct shca_bind *bind)
{
	bool done;

	spin_lock(&who->pd->lock);
	done = bind_locked(who, bind);
	spin_unlock(&who->pd->lock);
	return done;
}

/* A registration that is still valid is replaced, behind the same fence as an invalidation. */
static bool register_locked(struct shca_pd *pd, const struct shca_fast_reg *reg)
{
	struct shca_key *key = shca_key_find(pd, reg->key);
	struct shca_fast_key *fast;
	u64 size;

	if (!key || key->kind != SHCA_KEY_FAST)
		return false;
	fast = container_of(key, struct shca_fast_key, key);

	shca_key_close(key, SHCA_KEY_INVALIDATED, 0);
	fast->live.count = READ_ONCE(fast->staged.count);
	fast->live.shift = READ_ONCE(fast->staged.shift);
	size = (u64)fast->live.count << fast->live.shift;
	if (reg->length > size || reg->offset > size - reg->length)
		return false;
	memcpy(fast->live.addr, fast->staged.addr, fast->live.count * sizeof(*fast->live.addr));

	set_tag(key, reg->key);
	key->access = reg->access;
	key->extent = (struct shca_extent) {
		.pages = &fast->live,
		.offset = reg->offset,
		.iova = reg->iova,
		.length = reg->length,
	};
	shca_key_open(key);
	return true;
}

bool shca_key_register(struct shca_accessor *who, const struct shca_fast_reg *reg)
{
	bool done;

	spin_lock(&who->pd->lock);
	done = register_locked(who->pd, reg);
	spin_unlock(&who->pd->lock);
	return done;
}

static bool may_invalidate(const struct shca_key *key, const struct shca_accessor *who,
			   u32 value, bool remote)
{
	if (!key || (key->kind != SHCA_KEY_FAST && key->kind != SHCA_KEY_WINDOW_2))
		return false;
	/* Invalidating a fast key that is already free is harmless, and no error. */
	if (!shca_key_is_open(key))
		return key->kind == SHCA_KEY_FAST && (!remote || key->value == value);
	if (key->value != value)
		return false;
	if (!remote)
		return true;
	return key->bound_by ? key->bound_by == who : key->access & SHCA_ACCESS_REMOTE;
}

bool shca_key_invalidate(struct shca_accessor *who, u32 value, bool remote)
{
	struct shca_key *key;
	bool allowed;

	spin_lock(&who->pd->lock);
	key = shca_key_find(who->pd, value);
	allowed = may_invalidate(key, who, value, remote);
	if (allowed)
		shca_key_unbind(key, SHCA_KEY_INVALIDATED, 0);
	spin_unlock(&who->pd->lock);
	return allowed;
}

/* The lock is dropped between windows, since one QP may have bound a million. */
void shca_accessor_unbind_all(struct shca_accessor *who)
{
	struct shca_key *window;

	do {
		spin_lock_bh(&who->pd->lock);
		window = list_first_entry_or_null(&who->windows, struct shca_key, bound_node);
		if (window)
			shca_key_unbind(window, SHCA_KEY_UNBOUND, 0);
		spin_unlock_bh(&who->pd->lock);
		cond_resched();
	} while (window);
}

/* Nothing more is bound to the region @key, which goes on serving until it is retired. */
int shca_key_withdraw(struct shca_key *key)
{
	int err = 0;

	spin_lock_bh(&key->pd->lock);
	if (key->windows)
		err = -EBUSY;
	else
		key->retired = true;
	spin_unlock_bh(&key->pd->lock);
	return err;
}

/*
 * Close @key for good. Its pages are free to go on return; the key itself goes
 * an RCU grace period after it has left the table.
 */
int shca_key_retire(struct shca_key *key)
{
	int err = shca_key_withdraw(key);

	if (err)
		return err;
	spin_lock_bh(&key->pd->lock);
	shca_key_unbind(key, SHCA_KEY_DESTROYED, 0);
	spin_unlock_bh(&key->pd->lock);
	return 0;
}
