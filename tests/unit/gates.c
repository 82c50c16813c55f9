// SPDX-License-Identifier: GPL-2.0
/* Gates within gates. */
#include "rig.h"

#define DEPTH 4

/* The innermost is first. */
static struct shca_gate gates[DEPTH];

static void nest(void)
{
	for (u32 i = 0; i < DEPTH; i++) {
		shca_gate_init(&gates[i]);
		gates[i].outer = i + 1 < DEPTH ? &gates[i + 1] : NULL;
		CHECK(!shca_gate_enter(&gates[i]));
		shca_gate_open(&gates[i]);
	}
}

static u32 inside(u32 level)
{
	return atomic_read(&gates[level].inside) & INT_MAX;
}

TEST(gate_counts_a_copy_in_each_gate_around_it)
{
	nest();
	for (u32 i = 0; i < DEPTH; i++)
		CHECK(shca_gate_enter(&gates[i]));
	for (u32 left = 0; left <= DEPTH; left++) {
		for (u32 i = 0; i < DEPTH; i++)
			CHECK_EQ(inside(i), i < left ? 0 : i + 1 - left);
		if (left < DEPTH)
			shca_gate_leave(&gates[left]);
	}
}

TEST(gate_that_is_closed_bars_those_within_it_and_no_others)
{
	for (u32 closed = 0; closed < DEPTH; closed++) {
		nest();
		shca_gate_close(&gates[closed]);
		shca_gate_close(&gates[closed]);
		for (u32 i = 0; i < DEPTH; i++) {
			test_context("gate %u, with %u closed", i, closed);
			CHECK_EQ(shca_gate_is_open(&gates[i]), i != closed);
			CHECK_EQ(shca_gate_is_passable(&gates[i]), i > closed);
			CHECK_EQ(shca_gate_enter(&gates[i]), i > closed);
			if (i > closed)
				shca_gate_leave(&gates[i]);
			for (u32 level = 0; level < DEPTH; level++)
				CHECK_EQ(inside(level), 0);
		}
	}
}
