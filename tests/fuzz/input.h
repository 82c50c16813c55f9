/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An input is a row of steps of one size, and each step makes its choices from
 * its own bytes. So a change to one step leaves the meaning of the others alone.
 * A byte of zero makes the first, and most harmless, choice.
 */
#ifndef SHCA_TESTS_INPUT_H
#define SHCA_TESTS_INPUT_H

#include "random.h"

#define INPUT_STEP 48

/* The targets. Each runs between rig_start() and rig_stop(). */
void fuzz_packets(const u8 *data, size_t size);
void fuzz_rings(const u8 *data, size_t size);

void input_start(const u8 *data, size_t size);
bool input_step(void);
u8 input_byte(void);
u32 input_word(void);
u32 input_below(u32 bound);

static inline bool maybe(u32 percent)
{
	return input_byte() >= 256 - percent * 256 / 100;
}

#define PICK(...) ({						\
	const u64 picks_[] = { __VA_ARGS__ };			\
	picks_[input_below(ARRAY_SIZE(picks_))];		\
})

#endif /* SHCA_TESTS_INPUT_H */
