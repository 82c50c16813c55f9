// SPDX-License-Identifier: GPL-2.0
/* Keeping the model's copy of a region, and holding the region to it. */
#include <stdlib.h>

#include "sim.h"

#define TRAILING_GAP 16

static const struct piece *beyond(const struct pieces *pieces)
{
	return pieces->at + pieces->count;
}

/* A target keeps its planned size, since some requests aim just past its end. */
void arena_make(struct arena *arena, struct shca_pd *pd, u32 access, struct rng *rng)
{
	u64 iova = 0x7f0000000000ULL + sizeof(u64) * rng_range(rng, 0, 100000);

	if (!(access & SHCA_ACCESS_REMOTE))
		arena->size += TRAILING_GAP;
	arena->mr = rig_mr(pd, iova, arena->size, access);
	arena->expected = env_keep(arena->size);
	arena->undefined = env_keep(arena->size);
	rng_fill(rng, arena->expected, arena->size);
	rig_mr_write(arena->mr, 0, arena->expected, arena->size);
}

/* The program fills @pieces. */
void arena_store(struct arena *arena, const struct pieces *pieces, const u8 *data)
{
	arena_expect(arena, pieces, data, pieces->len);
	for (const struct piece *piece = pieces->at; piece < beyond(pieces); piece++)
		rig_mr_write(arena->mr, piece->offset, arena->expected + piece->offset, piece->len);
}

/* The device should have filled the first @len bytes of @pieces. */
void arena_expect(struct arena *arena, const struct pieces *pieces, const u8 *data, u32 len)
{
	CHECK(len <= pieces->len);
	for (const struct piece *piece = pieces->at; piece < beyond(pieces); piece++) {
		u32 step = min(len, piece->len);

		memcpy(arena->expected + piece->offset, data, step);
		data += step;
		len -= step;
	}
}

/* What really is in the first @len bytes of @pieces. */
void arena_gather(const struct arena *arena, const struct pieces *pieces, u8 *data, u32 len)
{
	CHECK(len <= pieces->len);
	for (const struct piece *piece = pieces->at; piece < beyond(pieces); piece++) {
		u32 step = min(len, piece->len);

		rig_mr_read(arena->mr, piece->offset, data, step);
		data += step;
		len -= step;
	}
}

/* All of @pieces but the first @from bytes may hold anything. */
void arena_undefine(struct arena *arena, const struct pieces *pieces, u32 from)
{
	for (const struct piece *piece = pieces->at; piece < beyond(pieces); piece++) {
		u32 kept = min(from, piece->len);

		memset(arena->undefined + piece->offset + kept, true, piece->len - kept);
		from -= kept;
	}
}

static u8 *snapshot(const struct arena *arena, u32 offset, u32 len)
{
	u8 *bytes = malloc(len);

	CHECK(bytes);
	rig_mr_read(arena->mr, offset, bytes, len);
	return bytes;
}

void arena_check(const struct arena *arena, u32 offset, u32 len)
{
	u8 *actual = snapshot(arena, offset, len);

	if (memcmp(actual, arena->expected + offset, len))
		for (u32 i = offset; i < offset + len; i++)
			CHECK_THAT(arena->undefined[i] || actual[i - offset] == arena->expected[i],
				   "byte %u of region %#x is %#x, not %#x", i, arena->mr->key.value,
				   actual[i - offset], arena->expected[i]);
	free(actual);
}

void arena_check_pieces(const struct arena *arena, const struct pieces *pieces)
{
	for (const struct piece *piece = pieces->at; piece < beyond(pieces); piece++)
		arena_check(arena, piece->offset, piece->len);
}

/* Of the bytes that are really there, where the verbs define them. */
u32 arena_digest(const struct arena *arena)
{
	u8 *actual = snapshot(arena, 0, arena->size);
	u32 digest;

	if (memchr(arena->undefined, true, arena->size))
		for (u32 i = 0; i < arena->size; i++)
			if (arena->undefined[i])
				actual[i] = 0;
	digest = shca_env_crc32(~0U, actual, arena->size);
	free(actual);
	return digest;
}
