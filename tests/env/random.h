/* SPDX-License-Identifier: GPL-2.0 */
/* Streams of numbers that depend on nothing but their seed. */
#ifndef SHCA_TESTS_RANDOM_H
#define SHCA_TESTS_RANDOM_H

#include "user_types.h"

struct rng {
	u64 state;
};

/* SplitMix64, for which neighbouring seeds are as good as any. */
static inline u64 rng_next(struct rng *rng)
{
	u64 z = rng->state += 0x9e3779b97f4a7c15ULL;

	z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ULL;
	z = (z ^ z >> 27) * 0x94d049bb133111ebULL;
	return z ^ z >> 31;
}

/* Both bounds included. */
static inline u32 rng_range(struct rng *rng, u32 low, u32 high)
{
	return low + rng_next(rng) % ((u64)high - low + 1);
}

static inline bool rng_percent(struct rng *rng, u32 percent)
{
	return percent && rng_next(rng) % 100 < percent;
}

static inline void rng_fill(struct rng *rng, u8 *buf, size_t len)
{
	for (; len >= sizeof(u64); len -= sizeof(u64), buf += sizeof(u64))
		put_unaligned_be64(rng_next(rng), buf);
	while (len--)
		*buf++ = rng_next(rng);
}

#define RNG_PICK(rng, ...) ({					\
	const u32 choices_[] = { __VA_ARGS__ };			\
	choices_[rng_range(rng, 0, ARRAY_SIZE(choices_) - 1)];	\
})

#endif /* SHCA_TESTS_RANDOM_H */
