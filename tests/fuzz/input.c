// SPDX-License-Identifier: GPL-2.0
/* Turning an input into choices. */
#include "input.h"

/* The rest of a step seeds the choices that it has no bytes for. */
#define DIRECT (INPUT_STEP - sizeof(u32))

static struct input {
	const u8 *next;
	size_t left;
	u8 step[INPUT_STEP];
	u32 used;
	struct rng rng;
} input;

void input_start(const u8 *data, size_t size)
{
	input = (struct input) { data, size };
}

/* Past the end, this returns false and the step is all zeros. */
bool input_step(void)
{
	bool whole = input.left >= INPUT_STEP;

	memset(input.step, 0, INPUT_STEP);
	if (whole) {
		memcpy(input.step, input.next, INPUT_STEP);
		input.next += INPUT_STEP;
		input.left -= INPUT_STEP;
	}
	input.used = 0;
	input.rng.state = get_unaligned_le32(input.step + DIRECT);
	return whole;
}

u8 input_byte(void)
{
	return input.used < DIRECT ? input.step[input.used++] : rng_next(&input.rng);
}

u32 input_word(void)
{
	u32 word = 0;

	for (u32 i = 0; i < sizeof(word); i++)
		word = word << 8 | input_byte();
	return word;
}

u32 input_below(u32 bound)
{
	return (bound <= 256 ? input_byte() : input_word()) % bound;
}
