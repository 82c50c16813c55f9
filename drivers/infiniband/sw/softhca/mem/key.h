/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Keys: what an lkey or an rkey names.
 *
 * A key's translation and rights change only while its gate is closed and
 * empty, so whoever is inside reads them without a lock.
 */
#ifndef SHCA_MEM_KEY_H
#define SHCA_MEM_KEY_H

#include "mem/gate.h"

#include <rdma/softhca-abi.h>

/*
 * A key is an index into the device's table, above a tag that its user may
 * change. A ticket's key has those 31 bits scrambled, and the top bit set.
 */
#define SHCA_KEY_TAG_BITS	8
#define SHCA_KEY_TAG_MASK	0xffU
#define SHCA_KEY_MAX_INDEX	0x7fffffU
#define SHCA_KEY_SCRAMBLED	0x80000000U

#define SHCA_ACCESS_REMOTE	(IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE | \
				 IB_ACCESS_REMOTE_ATOMIC | IB_ACCESS_FLUSH_GLOBAL | \
				 IB_ACCESS_FLUSH_PERSISTENT)

#define SHCA_KEY_FATES		1024

/* After the values of enum softhca_key_end. */
enum shca_key_step {
	SHCA_KEY_OPENED,
	SHCA_KEY_DESTROYED = SOFTHCA_KEY_CUT_OFF + 1,
	SHCA_KEY_INVALIDATED,
	SHCA_KEY_UNBOUND,
};

/* How a recent key ended. Only explanations read this, so nothing locks it. */
struct shca_key_fate {
	const struct shca_pd *pd;
	u64 when;
	u32 value;
	u32 qpn;
	u8 step;
};

struct shca_pd {
	struct xarray *keys;
	struct shca_key_fate *fates;	/* the device's, by a hash of the key */
	spinlock_t lock;	/* serialises changes to this PD's keys */
	u32 secret[4];
	bool has_paged;		/* it has had a key whose pages come on demand */
};

/* Who presents a key: a QP or an SRQ. */
struct shca_accessor {
	struct shca_pd *pd;
	struct list_head windows;	/* of type 2, bound through it; under pd->lock */
};

/* Where each page of a region is. */
struct shca_pages {
	u8 **addr;	/* NULL if they come on demand; the structure is then freed under RCU */
	unsigned long count;
	u8 shift;
};

struct shca_extent {
	const struct shca_pages *pages;
	u64 offset;	/* of the first byte, in @pages */
	u64 iova;
	u64 length;
};

enum shca_key_kind {
	SHCA_KEY_REGION,
	SHCA_KEY_DMA,	/* addresses are kernel pointers; never remote */
	SHCA_KEY_FAST,
	SHCA_KEY_WINDOW_1,
	SHCA_KEY_WINDOW_2,
	SHCA_KEY_TICKET,
};

struct shca_key {
	struct shca_gate gate;
	u32 value;
	u32 access;
	u8 kind;
	bool retired;
	struct shca_pd *pd;
	struct shca_extent extent;
	u64 deadline;				/* of a lease, or zero */

	u32 lendable;				/* the rights that this region gives tickets */
	u32 windows;				/* and tickets, bound to this region */
	struct shca_key *region;		/* that this window is bound to */
	const struct shca_accessor *bound_by;	/* the only QP that it serves, if any */
	struct list_head bound_node;
	struct rcu_head rcu;
};

/*
 * A key of kind SHCA_KEY_FAST. Its user may describe the next registration
 * while the last one is still valid, so the two have a page list each.
 */
struct shca_fast_key {
	struct shca_key key;
	struct shca_pages live;
	struct shca_pages staged;
};

struct shca_bind {
	u64 addr;
	u64 length;
	u32 window;
	u32 region;
	u32 new_key;
	u32 access;
};

struct shca_fast_reg {
	u64 iova;
	u64 length;
	u32 offset;
	u32 key;
	u32 access;
};

static inline u32 shca_key_index(u32 value)
{
	return value >> SHCA_KEY_TAG_BITS;
}

static inline struct shca_key_fate *shca_key_fate(const struct shca_pd *pd, u32 value)
{
	return &pd->fates[(shca_key_index(value) + value * 4) % SHCA_KEY_FATES];
}

static inline bool shca_pages_on_demand(const struct shca_pages *pages)
{
	return pages && !pages->addr;
}

static inline bool shca_key_is_window(const struct shca_key *key)
{
	return key->kind == SHCA_KEY_WINDOW_1 || key->kind == SHCA_KEY_WINDOW_2;
}

static inline bool shca_key_is_open(const struct shca_key *key)
{
	return shca_gate_is_open(&key->gate);
}

static inline void shca_key_leave(struct shca_key *key)
{
	shca_gate_leave(&key->gate);
}

static inline bool shca_extent_has_part(const struct shca_extent *extent, u64 offset, u64 len)
{
	return len <= extent->length && offset <= extent->length - len;
}

static inline bool shca_extent_holds(const struct shca_extent *extent, u64 addr, u64 len)
{
	return addr >= extent->iova && shca_extent_has_part(extent, addr - extent->iova, len);
}

/* A part that @extent has, with addresses that start at @iova. */
static inline struct shca_extent shca_extent_part(const struct shca_extent *extent, u64 offset,
						  u64 len, u64 iova)
{
	return (struct shca_extent) {
		.pages = extent->pages,
		.offset = extent->offset + offset,
		.iova = iova,
		.length = len,
	};
}

/* key.c */
void shca_pd_init(struct shca_pd *pd, struct xarray *keys, struct shca_key_fate *fates);
void shca_accessor_init(struct shca_accessor *who, struct shca_pd *pd);
void shca_key_init(struct shca_key *key, struct shca_pd *pd, enum shca_key_kind kind);
void shca_key_name(struct shca_key *key, u32 index);
void shca_key_open(struct shca_key *key);
void shca_key_close(struct shca_key *key, u8 step, u32 qpn);
struct shca_key *shca_key_enter(const struct shca_accessor *who, u32 value, u32 access);
bool shca_key_allows(const struct shca_accessor *who, u32 value, u32 access, u64 addr, u64 len);

/* scramble.c */
u32 shca_key_scramble(const struct shca_pd *pd, u32 plain);
u32 shca_key_unscramble(const struct shca_pd *pd, u32 value);

/* bind.c */
struct shca_key *shca_key_find(struct shca_pd *pd, u32 value);
struct shca_key *shca_key_find_valid(struct shca_pd *pd, u32 value);
void shca_key_unbind(struct shca_key *key, u8 step, u32 qpn);
bool shca_key_bind(struct shca_accessor *who, const struct shca_bind *bind);
bool shca_key_register(struct shca_accessor *who, const struct shca_fast_reg *reg);
bool shca_key_invalidate(struct shca_accessor *who, u32 value, bool remote);
void shca_accessor_unbind_all(struct shca_accessor *who);
int shca_key_withdraw(struct shca_key *key);
int shca_key_retire(struct shca_key *key);

#endif /* SHCA_MEM_KEY_H */
