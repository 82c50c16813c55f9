/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A position in a message's bytes: in a plain buffer, or in a list of pieces
 * that keys name. A cursor holds nothing. Each copy looks its keys up and
 * passes their gates anew.
 */
#ifndef SHCA_MEM_CURSOR_H
#define SHCA_MEM_CURSOR_H

#include "mem/key.h"

/* Laid out as the SGEs of the verbs are. */
struct shca_sge {
	u64 addr;
	u32 length;
	u32 key;
};

struct shca_cursor {
	const struct shca_accessor *who;	/* NULL for a plain buffer */
	union {
		const struct shca_sge *sge;
		u8 *buf;
	};
	u32 offset;	/* from the start of @sge or @buf */
	u32 access;
	u16 piece;	/* if not zero, @buf has @gap bytes to skip after each so many */
	u16 gap;
	bool faulted;	/* its key has refused */
	bool absent;	/* its next page has yet to be brought in */
};

/* The pages that a cursor needs. */
struct shca_miss {
	const struct shca_pages *pages;
	u64 pos;
	u32 len;
	bool write;
};

enum shca_atomic_op {
	SHCA_OP_CMP_SWAP,
	SHCA_OP_FETCH_ADD,
	SHCA_OP_STORE,
};

static inline struct shca_cursor shca_cursor_plain(void *buf, u32 offset)
{
	return (struct shca_cursor) { .buf = buf, .offset = offset };
}

/* The payloads of a batch's packets, which lie @stride apart. */
static inline struct shca_cursor shca_cursor_pieces(void *buf, u32 piece, u32 stride)
{
	return (struct shca_cursor) { .buf = buf, .piece = piece, .gap = stride - piece };
}

static inline struct shca_cursor shca_cursor_keyed(const struct shca_accessor *who, u32 access,
						   const struct shca_sge *sge, u32 offset)
{
	return (struct shca_cursor) { .who = who, .sge = sge, .offset = offset, .access = access };
}

bool shca_sges_allowed(const struct shca_accessor *who, u32 access, const struct shca_sge *sge,
		       u32 count);
bool shca_copy(struct shca_cursor *to, struct shca_cursor *from, u32 len);
bool shca_cursor_miss(struct shca_cursor *cursor, u32 len, struct shca_miss *miss);
int shca_atomic_check(struct shca_cursor *at);
int shca_atomic(struct shca_cursor *at, enum shca_atomic_op op, u64 compare, u64 *value);

#endif /* SHCA_MEM_CURSOR_H */
