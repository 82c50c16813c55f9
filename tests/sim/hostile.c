// SPDX-License-Identifier: GPL-2.0
/* The two targets of the fuzzers, on inputs that are only random. */
#include "../fuzz/input.h"
#include "rig.h"

#define STEPS 400

static void run_on_random_steps(void (*target)(const u8 *data, size_t size))
{
	static u8 steps[STEPS * INPUT_STEP];

	rng_fill(&env.rng, steps, sizeof(steps));
	target(steps, sizeof(steps));
}

SEEDED_TEST(sim_hostile_peer)
{
	run_on_random_steps(fuzz_packets);
}

SEEDED_TEST(sim_wild_rings)
{
	run_on_random_steps(fuzz_rings);
}
