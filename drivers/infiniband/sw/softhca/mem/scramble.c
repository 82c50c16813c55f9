// SPDX-License-Identifier: GPL-2.0
/*
 * The keys of tickets. A peer sees many of them, and must not be able to tell
 * the next. Each is an index and a tag under a secret permutation of 31 bits, a
 * Feistel network. So no two are equal, and finding one needs no table of its own.
 */
#include "mem/key.h"

#define ROUNDS		8
#define LOW_BITS	16
#define LOW_MASK	0xffffU
#define HIGH_MASK	0x7fffU

/* Each round is its own inverse. */
static u32 mix(const struct shca_pd *pd, u32 bits, u32 round)
{
	u32 half = round % 2 ? bits >> LOW_BITS : bits & LOW_MASK;
	u32 noise = shca_env_hash(pd->secret, round << LOW_BITS | half);

	return bits ^ (round % 2 ? noise & LOW_MASK : (noise & HIGH_MASK) << LOW_BITS);
}

u32 shca_key_scramble(const struct shca_pd *pd, u32 plain)
{
	u32 round;

	for (round = 0; round < ROUNDS; round++)
		plain = mix(pd, plain, round);
	return plain | SHCA_KEY_SCRAMBLED;
}

/* Any other key comes back as it is. */
u32 shca_key_unscramble(const struct shca_pd *pd, u32 value)
{
	u32 round = ROUNDS;

	if (!(value & SHCA_KEY_SCRAMBLED))
		return value;
	value &= ~SHCA_KEY_SCRAMBLED;
	while (round--)
		value = mix(pd, value, round);
	return value;
}
