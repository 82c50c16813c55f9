// SPDX-License-Identifier: GPL-2.0
/* What libFuzzer calls: the target FUZZ_TARGET, and mutations that keep steps whole. */
#include <stdlib.h>

#include "input.h"
#include "rig.h"

int initialize(int *argc, char ***argv) __asm__("LLVMFuzzerInitialize");
int run_one(const u8 *data, size_t size) __asm__("LLVMFuzzerTestOneInput");
size_t mutate(u8 *data, size_t size, size_t room, u32 seed) __asm__("LLVMFuzzerCustomMutator");
size_t cross(const u8 *head, size_t head_size, const u8 *tail, size_t tail_size, u8 *out,
	     size_t room, u32 seed) __asm__("LLVMFuzzerCustomCrossOver");

/* So that libFuzzer keeps the input. */
void test_exit(void)
{
	abort();
}

int initialize(int *argc, char ***argv)
{
	setvbuf(stdout, NULL, _IOLBF, 0);
	test_tracing = getenv("FUZZ_TRACE");
	return 0;
}

int run_one(const u8 *data, size_t size)
{
	rig_start(0);
	FUZZ_TARGET(data, size);
	rig_stop();
	return 0;
}

/* A step's first bytes are those that it is surest to use. */
static void change_byte(struct rng *rng, u8 *step)
{
	u32 at = rng_range(rng, 0, RNG_PICK(rng, 11, 23, INPUT_STEP - 1));

	step[at] = RNG_PICK(rng, 0, 0xff, step[at] + 1, rng_next(rng), rng_next(rng));
}

size_t mutate(u8 *data, size_t size, size_t room, u32 seed)
{
	struct rng rng = { seed };
	u32 steps = size / INPUT_STEP, spare = room / INPUT_STEP - steps;
	u32 at = rng_range(&rng, 0, steps), count = RNG_PICK(&rng, 1, 1, 1, 2, 4, 16);
	u32 behind = steps - at, kind = rng_range(&rng, 0, 9);
	u8 *step = data + at * INPUT_STEP;

	if (behind && kind < 4) {
		change_byte(&rng, step);
		return steps * INPUT_STEP;
	}
	if (behind && kind < 6 && steps > count) {
		count = min(count, behind);
		memmove(step, step + count * INPUT_STEP, (behind - count) * INPUT_STEP);
		return (steps - count) * INPUT_STEP;
	}
	/* The steps that move up stay where they were too, unless new ones replace them. */
	count = min(count, spare);
	memmove(step + count * INPUT_STEP, step, behind * INPUT_STEP);
	if (kind > 6 || count > behind)
		rng_fill(&rng, step, count * INPUT_STEP);
	return (steps + count) * INPUT_STEP;
}

size_t cross(const u8 *head, size_t head_size, const u8 *tail, size_t tail_size, u8 *out,
	     size_t room, u32 seed)
{
	struct rng rng = { seed };
	size_t kept = rng_range(&rng, 0, min(head_size, room) / INPUT_STEP) * INPUT_STEP;
	size_t skipped = rng_range(&rng, 0, tail_size / INPUT_STEP) * INPUT_STEP;
	size_t added = min(tail_size - skipped, room - kept);

	memcpy(out, head, kept);
	memcpy(out + kept, tail + skipped, added);
	return kept + added;
}
