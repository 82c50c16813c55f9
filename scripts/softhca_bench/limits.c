// SPDX-License-Identifier: GPL-2.0
/* What the processor can do at best, for speed.py: "limits memcpy" or "limits syscall". */
#include <string.h>
#include <unistd.h>

#include "sample.h"

#define LENGTH		65536
#define SAMPLE_US	300000

static char source[LENGTH], target[LENGTH];

static void copy(void)
{
	memcpy(target, source, LENGTH);
	/* Nobody reads the copy, so the compiler would leave it out. */
	asm volatile("" : : "r"(target), "r"(source) : "memory");
}

static void call(void)
{
	getppid();
}

static double step_us(void (*step)(void))
{
	double start = now_us(), elapsed;
	long steps = 0;

	do {
		for (int i = 0; i < 256; i++, steps++)
			step();
		elapsed = now_us() - start;
	} while (elapsed < SAMPLE_US);
	return elapsed / steps;
}

int main(int argc, char **argv)
{
	memset(source, 1, LENGTH);
	if (argc == 2 && !strcmp(argv[1], "memcpy"))
		printf("MiB/s %f\n", LENGTH / step_us(copy) * 1e6 / (1 << 20));
	else if (argc == 2 && !strcmp(argv[1], "syscall"))
		printf("µs %f\n", step_us(call));
	else
		return 2;
	return 0;
}
