// SPDX-License-Identifier: GPL-2.0
/* The only code that touches registered memory. */
#include "mem/cursor.h"

#define WRITING (IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC)

/* Bytes behind one open gate, or in a plain buffer. */
struct span {
	struct shca_key *key;
	const struct shca_pages *pages;
	const struct shca_cursor *plain;
	u64 pos;	/* an offset in one of those two, or without them an address */
	const struct shca_pages *paged;		/* keeps the page at that address */
};

/* An empty piece is never looked at, so its key may be anything. */
bool shca_sges_allowed(const struct shca_accessor *who, u32 access, const struct shca_sge *sge,
		       u32 count)
{
	for (; count; count--, sge++)
		if (sge->length && !shca_key_allows(who, sge->key, access, sge->addr, sge->length))
			return false;
	return true;
}

static __always_inline bool span_enter(struct span *span, struct shca_cursor *cursor, u32 *len)
{
	const struct shca_extent *extent;
	const struct shca_sge *sge;

	while (cursor->offset >= cursor->sge->length)
		cursor->offset -= cursor->sge++->length;
	sge = cursor->sge;
	*len = min(*len, sge->length - cursor->offset);

	span->key = shca_key_enter(cursor->who, sge->key, cursor->access);
	if (!span->key)
		goto fault;
	extent = &span->key->extent;
	if (!shca_extent_holds(extent, sge->addr, (u64)cursor->offset + *len)) {
		shca_key_leave(span->key);
		goto fault;
	}
	span->plain = NULL;
	span->paged = NULL;
	span->pages = extent->pages;
	span->pos = extent->offset + (sge->addr - extent->iova) + cursor->offset;
	return true;

fault:
	cursor->faulted = true;
	return false;
}

/* Narrow @span to its first page. */
static bool span_hold_page(struct span *span, struct shca_cursor *cursor, u32 *len)
{
	u8 *at = shca_env_page_enter(span->pages, span->pos, cursor->access & WRITING);
	u64 page_size = 1ULL << span->pages->shift;

	if (!at) {
		shca_key_leave(span->key);
		cursor->absent = true;
		return false;
	}
	*len = min_t(u64, *len, page_size - (span->pos & (page_size - 1)));
	span->paged = span->pages;
	span->pages = NULL;
	span->pos = (uintptr_t)at;
	return true;
}

/* Open up to *@len bytes at @cursor, and say in *@len how many. */
static bool span_open(struct span *span, struct shca_cursor *cursor, u32 *len)
{
	if (!cursor->who) {
		*span = (struct span) { .plain = cursor, .pos = cursor->offset };
		return true;
	}
	return span_enter(span, cursor, len) &&
	       (!shca_pages_on_demand(span->pages) || span_hold_page(span, cursor, len));
}

static void span_close(struct span *span)
{
	if (span->paged)
		shca_env_page_leave(span->paged);
	if (span->key)
		shca_key_leave(span->key);
}

static u8 *plain_next(const struct shca_cursor *cursor, u32 pos, u32 *len)
{
	if (!cursor->piece)
		return cursor->buf + pos;
	*len = min(*len, cursor->piece - pos % cursor->piece);
	return cursor->buf + pos + pos / cursor->piece * cursor->gap;
}

/* The next byte of @span. *@len shrinks to what is contiguous with it. */
static __always_inline u8 *span_next(const struct span *span, u32 *len)
{
	u64 page_size, offset;

	if (span->plain)
		return plain_next(span->plain, span->pos, len);
	if (!span->pages)
		return (u8 *)(uintptr_t)span->pos;
	page_size = 1ULL << span->pages->shift;
	offset = span->pos & (page_size - 1);
	*len = min_t(u64, *len, page_size - offset);
	return span->pages->addr[span->pos >> span->pages->shift] + offset;
}

/*
 * Programs poll the end of a buffer to learn that all of it has arrived, as
 * they can on hardware. memcpy() promises no order, so the tail goes last.
 */
static void copy_tail_last(u8 *to, const u8 *from, u32 len)
{
	u32 body = len - min_t(u32, len, sizeof(u64));

	memcpy(to, from, body);
	/* Pairs with the barrier that such a program issues after its poll. */
	smp_wmb();
	memcpy(to + body, from + body, len - body);
}

static void span_copy(struct span *to, struct span *from, u32 len)
{
	while (len) {
		u32 step = len;
		u8 *dst = span_next(to, &step);
		u8 *src = span_next(from, &step);

		if (step == len)
			copy_tail_last(dst, src, step);
		else
			memcpy(dst, src, step);
		to->pos += step;
		from->pos += step;
		len -= step;
	}
}

/*
 * Copy and advance both cursors, which the caller knows to have @len bytes
 * left. On failure, one of them is marked as faulted or absent.
 */
bool shca_copy(struct shca_cursor *to, struct shca_cursor *from, u32 len)
{
	while (len) {
		struct span dst, src;
		u32 step = len;

		if (!span_open(&src, from, &step))
			return false;
		if (!span_open(&dst, to, &step)) {
			span_close(&src);
			return false;
		}
		span_copy(&dst, &src, step);
		span_close(&dst);
		span_close(&src);
		to->offset += step;
		from->offset += step;
		len -= step;
	}
	return true;
}

/*
 * What to bring in for a copy of @len bytes that found @cursor absent. A receive
 * may be far longer than its message, so this looks ahead only as far as the copy
 * has come. Fails if the key has gone meanwhile. The result lasts until the slice ends.
 */
bool shca_cursor_miss(struct shca_cursor *cursor, u32 len, struct shca_miss *miss)
{
	struct span span;

	cursor->absent = false;
	len = max(len, cursor->offset);
	if (!span_enter(&span, cursor, &len))
		return false;
	*miss = (struct shca_miss) { span.pages, span.pos, len, cursor->access & WRITING };
	span_close(&span);
	return true;
}

/* -EACCES if the eight bytes at @at can't be had, -EINVAL if their real address is misaligned. */
static int word_open(struct span *span, struct shca_cursor *at)
{
	u32 len = sizeof(u64);

	if (!span_open(span, at, &len))
		return -EACCES;
	if (IS_ALIGNED(span->pos, sizeof(u64)))
		return 0;
	span_close(span);
	return -EINVAL;
}

/* What shca_atomic() would return at this moment. */
int shca_atomic_check(struct shca_cursor *at)
{
	struct span span;
	int err = word_open(&span, at);

	if (!err)
		span_close(&span);
	return err;
}

/* Apply @op with the CPU's own atomics. *@value is the operand, and becomes the old word. */
int shca_atomic(struct shca_cursor *at, enum shca_atomic_op op, u64 compare, u64 *value)
{
	u32 len = sizeof(u64);
	atomic64_t *word;
	struct span span;
	int err = word_open(&span, at);

	if (err)
		return err;
	word = (atomic64_t *)span_next(&span, &len);

	if (op == SHCA_OP_CMP_SWAP)
		*value = atomic64_cmpxchg(word, compare, *value);
	else if (op == SHCA_OP_FETCH_ADD)
		*value = atomic64_fetch_add(*value, word);
	else
		*value = atomic64_xchg(word, *value);
	span_close(&span);
	return 0;
}
