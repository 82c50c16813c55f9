// SPDX-License-Identifier: GPL-2.0
/* The permutation that hides the keys of tickets. */
#include "rig.h"

/* A function with an inverse is one to one. The stride is odd, so every bit takes both values. */
TEST(scramble_is_a_permutation_of_31_bits)
{
	struct shca_pd *pd = &rig.node[0].pd;

	for (u64 n = 0; n < BIT(31); n += n < BIT(12) || n > BIT(31) - BIT(16) ? 1 : 32749) {
		u32 key = shca_key_scramble(pd, n);

		CHECK(key & SHCA_KEY_SCRAMBLED);
		CHECK_EQ(shca_key_unscramble(pd, key), n);
		key = n | SHCA_KEY_SCRAMBLED;
		CHECK(!(shca_key_unscramble(pd, key) & SHCA_KEY_SCRAMBLED));
		CHECK_EQ(shca_key_scramble(pd, shca_key_unscramble(pd, key)), key);
		CHECK_EQ(shca_key_unscramble(pd, n), n);
	}
}

/* The bounds are eight standard deviations from the mean. */
static void check_unrelated(const struct shca_pd *other_pd, u32 step)
{
	u32 flips[31] = {};

	for (u32 n = 0; n < 2 * 4096; n += 2) {
		u32 change = shca_key_scramble(&rig.node[0].pd, n) ^
			     shca_key_scramble(other_pd, n + step);

		for (u32 bit = 0; bit < ARRAY_SIZE(flips); bit++)
			flips[bit] += change >> bit & 1;
	}
	for (u32 bit = 0; bit < ARRAY_SIZE(flips); bit++)
		CHECK_THAT(flips[bit] > 1792 && flips[bit] < 2304, "bit %u flips %u times in 4096",
			   bit, flips[bit]);
}

TEST(scramble_changes_every_bit_from_one_key_to_the_next)
{
	check_unrelated(&rig.node[0].pd, 1);
}

TEST(scramble_differs_between_pds)
{
	check_unrelated(&rig.node[0].other_pd, 0);
}
