// SPDX-License-Identifier: GPL-2.0
/* Setting keys up, and the checks that every access passes. */
#include "mem/key.h"

void shca_pd_init(struct shca_pd *pd, struct xarray *keys, struct shca_key_fate *fates)
{
	size_t i;

	pd->keys = keys;
	pd->fates = fates;
	pd->has_paged = false;
	spin_lock_init(&pd->lock);
	for (i = 0; i < ARRAY_SIZE(pd->secret); i++)
		pd->secret[i] = shca_env_random();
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
	trace_softhca_key(key->value, SHCA_KEY_OPENED, 0);
	shca_gate_open(&key->gate);
}

/* On return, no copy through @key is running, and none will start. */
void shca_key_close(struct shca_key *key, u8 step, u32 qpn)
{
	lockdep_assert_held(&key->pd->lock);

	if (shca_key_is_open(key)) {
		struct shca_key_fate fate = { key->pd, shca_env_now(), key->value, qpn, step };

		/* A torn entry costs a wrong word in an explanation. */
		data_race(*shca_key_fate(key->pd, key->value) = fate);
		trace_softhca_key(key->value, step, qpn);
	}
	shca_gate_close(&key->gate);
}

/* The three fields that are read once can narrow while the gate is open. */
static bool key_serves(const struct shca_key *key, const struct shca_accessor *who, u32 access)
{
	const struct shca_accessor *only = READ_ONCE(key->bound_by);
	u64 deadline = READ_ONCE(key->deadline);

	if ((READ_ONCE(key->access) & access) != access || (only && only != who))
		return false;
	/* What is bound to a region has no lkey. */
	if (key->region && !(access & SHCA_ACCESS_REMOTE))
		return false;
	/* The timer that ends a lease may be late. This is not. */
	return !deadline || shca_env_now() < deadline;
}

/*
 * Pass the gate of the key @value if it gives @who the rights in @access.
 * The caller is in a slice, checks the range, and calls shca_key_leave().
 */
struct shca_key *shca_key_enter(const struct shca_accessor *who, u32 value, u32 access)
{
	u32 index = shca_key_index(shca_key_unscramble(who->pd, value));
	struct shca_key *key, *closed = NULL;

	/* Re-registration puts a new key in the place of the old, and then closes that. */
	for (;; closed = key) {
		key = xa_load(who->pd->keys, index);
		if (!key || key == closed || key->pd != who->pd)
			return NULL;
		if (shca_gate_enter(&key->gate))
			break;
		/* The closed gate before the table. Pairs with shca_gate_close(). */
		smp_mb();
	}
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
