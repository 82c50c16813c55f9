// SPDX-License-Identifier: GPL-2.0
/* Tries 16 TiB of pages that are not there, in one call, and prints how that ends. */
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "endpoint.h"

#define LENGTH	(4095UL << 20)
#define SGES	4095

static double seconds_on(clockid_t clock)
{
	struct timespec now;

	if (clock_gettime(clock, &now))
		err(1, "read the clock");
	return now.tv_sec + now.tv_nsec / 1e9;
}

/* A tenth of a second of CPU time can only have gone into the call. */
static void announce(clockid_t parent)
{
	double start = seconds_on(parent);

	while (seconds_on(parent) - start < 0.1)
		usleep(10000);
	dprintf(STDOUT_FILENO, "prefetching\n");
	_exit(0);
}

int main(int argc, char **argv)
{
	void *memory = mmap(NULL, LENGTH, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	static struct ibv_sge sges[SGES];
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	clockid_t clock;
	int error;

	if (argc != 2)
		errx(2, "usage: prefetcher DEVICE");
	pd = ibv_alloc_pd(open_device(argv[1]));
	mr = pd ? ibv_reg_mr(pd, memory, LENGTH, IBV_ACCESS_ON_DEMAND) : NULL;
	if (!mr)
		err(1, "register memory");
	for (int i = 0; i < SGES; i++)
		sges[i] = (struct ibv_sge){ (uintptr_t)memory, LENGTH, mr->lkey };

	must(clock_getcpuclockid(getpid(), &clock), "find the clock");
	if (!fork())
		announce(clock);
	error = ibv_advise_mr(pd, IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT, 0, sges, SGES);
	puts(strerror(error));
	return 0;
}
