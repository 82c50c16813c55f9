/* SPDX-License-Identifier: GPL-2.0 */
/* What the benchmark's programs share. They print samples one a line: a name and a number. */
#ifndef SAMPLE_H
#define SAMPLE_H

#include <stdio.h>
#include <time.h>

static inline double now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

#endif /* SAMPLE_H */
