// SPDX-License-Identifier: GPL-2.0
/* Setting keys up, and the checks that every access passes. */
#include "mem/key.h"

void shca_pd_init(struct shca_pd *pd, struct xarray *keys)
{
	pd->keys = keys;
	spin_lock_init(&pd->lock);
}

void shca_accessor_init(struct shca_accessor *who, struct shca_pd *pd)
{
	who->pd = pd;
	INIT_LIST_HEAD(&who->windows);
}

/* The key starts closed. */
void shca_key_init(struct shca_key *key, struct shca_pd *pd, enum shca_key_kind kind)
{
	*key = (struct shca_key) { .pd = pd, .kind = kind };
	shca_gate_init(&key->gate);
	INIT_LIST_HEAD(&key->bound_node);
}

/* Call this before the key is stored at @index of the table. */
void shca_key_name(struct shca_key *key, u32 index)
{
	key->value = index << SHCA_KEY_TAG_BITS | (shca_env_random() & SHCA_KEY_TAG_MASK);
}

void shca_key_open(struct shca_key *key)
{
	shca_gate_open(&key->gate);
}

/* On return, no copy through @key is running, and none will start. */
void shca_key_close(struct shca_key *key)
{
	lockdep_assert_held(&key->pd->lock);
	shca_gate_close(&key->gate);
}

static bool key_serves(const struct shca_key *key, const struct shca_accessor *who, u32 access)
{
	if ((key->access & access) != access)
		return false;
	/* A window has no lkey. */
	if (shca_key_is_window(key) && !(access & SHCA_ACCESS_REMOTE))
		return false;
	return !key->bound_by || key->bound_by == who;
}

/*
 * Pass the gate of the key @value if it gives @who the rights in @access.
 * The caller is in a slice, checks the range, and calls shca_key_leave().
 */
struct shca_key *shca_key_enter(const struct shca_accessor *who, u32 value, u32 access)
{
	struct shca_key *key = xa_load(who->pd->keys, shca_key_index(value));

	if (!key || key->pd != who->pd || !shca_gate_enter(&key->gate))
		return NULL;
	if (key->value == value && key_serves(key, who, access))
		return key;
	shca_key_leave(key);
	return NULL;
}

/* True at this moment only: a copy checks again. */
bool shca_key_allows(const struct shca_accessor *who, u32 value, u32 access, u64 addr, u64 len)
{
	struct shca_key *key = shca_key_enter(who, value, access);
	bool holds;

	if (!key)
		return false;
	holds = shca_extent_holds(&key->extent, addr, len);
	shca_key_leave(key);
	return holds;
}
