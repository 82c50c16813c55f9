// SPDX-License-Identifier: GPL-2.0
/* Samples for growth.py and idle.py. It runs on the C tests' rig. */
#include <sys/mman.h>

#include "pages.h"
#include "rig.h"
#include "sample.h"

#define MIB		(1UL << 20)
#define HUGE_PAGE	(2 * MIB)
#define BATCHES		21
#define MR_PAGES	1024
#define IDLE_QPS	2000
#define IDLE_DEPTH	128

static struct ibv_cq *cq;
static void *pages;

static void create_qp(int number)
{
	(void)number;
	new_qp(IBV_QPT_RC, cq, NULL, 1);
}

static void create_mr(int number)
{
	CHECK(ibv_reg_mr(pd, pages + number % MR_PAGES * 4096, 4096, FULL_ACCESS));
}

static void sample_creation(void (*create)(int), int total, int batch)
{
	for (int made = 0; made < total; made += batch) {
		double start = now_us(), each;

		for (int i = 0; i < batch; i++)
			create(made + i);
		each = (now_us() - start) / batch;
		if (made < BATCHES * batch)
			printf("first %f\n", each);
		else if (made >= total - BATCHES * batch)
			printf("last %f\n", each);
	}
}

CASE(qps)
{
	cq = new_cq(1);
	sample_creation(create_qp, 50000, 25);
}

CASE(mrs)
{
	pages = new_mr(MR_PAGES * 4096)->addr;
	sample_creation(create_mr, 500000, 250);
}

static void *present_pages(size_t length, int advice)
{
	void *start = mmap(NULL, length + HUGE_PAGE, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(start != MAP_FAILED);
	start += -(uintptr_t)start % HUGE_PAGE;
	CHECK_EQ(madvise(start, length, advice), 0);
	CHECK_EQ(madvise(start, length, MADV_POPULATE_WRITE), 0);
	return start;
}

static size_t bytes_in_huge_pages(void)
{
	FILE *totals = fopen("/proc/self/smaps_rollup", "r");
	char line[200];
	size_t kib = 0;

	CHECK(totals);
	while (fgets(line, sizeof(line), totals) && sscanf(line, "AnonHugePages: %zu", &kib) != 1)
		;
	fclose(totals);
	return kib << 10;
}

static void sample_registration(const char *name, void *start, size_t mib)
{
	double before = now_us();
	struct ibv_mr *mr = ibv_reg_mr(pd, start, mib * MIB, FULL_ACCESS);
	double elapsed = now_us() - before;

	CHECK(mr);
	printf("%s-%zu %f\n", name, mib, elapsed / mib);
	CHECK_EQ(ibv_dereg_mr(mr), 0);
}

/* Microseconds a MiB. The sizes take turns. */
CASE(registration)
{
	void *huge = present_pages(1024 * MIB, MADV_HUGEPAGE);
	void *small = present_pages(1024 * MIB, MADV_NOHUGEPAGE);

	CHECK(bytes_in_huge_pages() >= 1024 * MIB);
	for (int round = 0; round < 9; round++) {
		for (size_t mib = 16; mib <= 1024; mib *= 8)
			sample_registration("small", small, mib);
		sample_registration("huge", huge, 1024);
	}
}

static long bytes_of_rings(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	unsigned long start, end;
	char line[400];
	long bytes = 0;

	CHECK(maps);
	while (fgets(line, sizeof(line), maps))
		if (strstr(line, "/dev/infiniband/") && sscanf(line, "%lx-%lx", &start, &end) == 2)
			bytes += end - start;
	fclose(maps);
	return bytes;
}

/* No QP is destroyed, so none can reuse the memory of another. */
CASE(idle_qps)
{
	struct ibv_mr *mr = new_mr(8192);
	struct ibv_sge sge = sge_of(mr, 4096, 4096);
	struct ibv_send_wr wr = request(IBV_WR_RDMA_WRITE, &sge, mr);

	cq = new_cq(1);
	for (int round = 0; round < 3; round++) {
		long rings = bytes_of_rings(), outside = pages_outside_the_kernel();

		for (int i = 0; i < IDLE_QPS; i++) {
			struct ibv_qp *qp = new_qp(IBV_QPT_RC, cq, NULL, IDLE_DEPTH);

			connect_qp(qp, qp);
			CHECK_EQ(run(qp, &wr), IBV_WC_SUCCESS);
		}
		/* For what is freed after a grace period. */
		usleep(200000);
		outside -= pages_outside_the_kernel();
		rings = bytes_of_rings() - rings;
		printf("rings %ld\n", rings / IDLE_QPS);
		printf("bytes %ld\n", (outside * getpagesize() - rings) / IDLE_QPS);
	}
}
