// SPDX-License-Identifier: GPL-2.0
/* Samples for sharing.py, one a line: a name and a number. It runs on the C tests' rig. */
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <infiniband/softhcadv.h>

#include "pages.h"
#include "rig.h"
#include "sample.h"

#define PROCESSES	1000
#define LARGE		(1UL << 30)
#define SMALL		4096
#define RIGHTS		(FULL_ACCESS & ~IBV_ACCESS_MW_BIND)
#define CHUNK		(64 * 1024UL)
#define CHUNKS		(LARGE / CHUNK)
/* So many imports at once that the allocators' caches don't matter. */
#define BATCH		20000

static int export(struct ibv_mr *mr)
{
	struct softhcadv_export_attr attr = {
		.access = RIGHTS,
		.flags = SOFTHCADV_EXPORT_WHOLE_MR,
	};
	int fd = softhcadv_export_mr(mr, &attr);

	CHECK(fd >= 0);
	return fd;
}

static struct ibv_mr *import(int fd, size_t length)
{
	struct ibv_mr *mr = ibv_reg_dmabuf_mr(pd, 0, length, 0, fd, RIGHTS);

	CHECK(mr);
	return mr;
}

static void open_own_context(void)
{
	context = ibv_open_device(context->device);
	CHECK(context);
	pd = ibv_alloc_pd(context);
	CHECK(pd);
}

static void print_time(const char *name, double start, struct ibv_mr *mr)
{
	double end = now_us();

	CHECK(mr);
	printf("%s %f\n", name, end - start);
	CHECK_EQ(ibv_dereg_mr(mr), 0);
}

/* The pages are there already, so registering pays for no fault. The three kinds take turns. */
CASE(times)
{
	struct ibv_mr *region = new_mr(LARGE);
	int large = export(region), small = export(new_mr(SMALL));
	double start;

	open_own_context();
	for (int round = 0; round < 9; round++) {
		start = now_us();
		print_time("register_us", start, ibv_reg_mr(pd, region->addr, LARGE, RIGHTS));
		for (int i = 0; i < 111; i++) {
			start = now_us();
			print_time("large_us", start, import(large, LARGE));
			start = now_us();
			print_time("small_us", start, import(small, SMALL));
		}
	}
}

/* No import is freed, so none can reuse the memory of another. */
CASE(memory)
{
	int fd = export(new_mr(LARGE));

	open_own_context();
	for (int round = 0; round < 5; round++) {
		long before = pages_outside_the_kernel();

		for (int i = 0; i < BATCH; i++)
			import(fd, LARGE);
		printf("bytes %ld\n",
		       (before - pages_outside_the_kernel()) * getpagesize() / BATCH);
	}
}

static void move_chunk(struct ibv_qp *qp, enum ibv_wr_opcode opcode, struct ibv_mr *buffer,
		       struct ibv_mr *region, size_t chunk)
{
	struct ibv_sge sge = sge_of(buffer, 0, CHUNK);
	struct ibv_send_wr wr = request(opcode, &sge, region);

	wr.wr.rdma.remote_addr = chunk * CHUNK;
	CHECK_EQ(run(qp, &wr), IBV_WC_SUCCESS);
}

/* Reads and checks what the owner put in its chunks, and writes its answer over it. */
static void work(int number, int fd, int ready, int go)
{
	struct ibv_mr *region, *buffer;
	struct ibv_qp *qp;
	char byte;

	CHECK_EQ(prctl(PR_SET_PDEATHSIG, SIGKILL), 0);
	close(context->cmd_fd);
	open_own_context();
	region = import(fd, LARGE);
	buffer = new_mr(CHUNK);
	qp = new_looped_qp(IBV_QPT_RC, 1);
	close(ready);
	CHECK_EQ(read(go, &byte, 1), 0);

	for (size_t chunk = number; chunk < CHUNKS; chunk += PROCESSES) {
		move_chunk(qp, IBV_WR_RDMA_READ, buffer, region, chunk);
		CHECK(has_pattern(buffer->addr, CHUNK, chunk));
		fill_pattern(buffer->addr, CHUNK, CHUNKS + chunk);
		move_chunk(qp, IBV_WR_RDMA_WRITE, buffer, region, chunk);
	}
	_exit(0);
}

static bool has_answered(const struct ibv_mr *region, int number)
{
	for (size_t chunk = number; chunk < CHUNKS; chunk += PROCESSES)
		if (!has_pattern(region->addr + chunk * CHUNK, CHUNK, CHUNKS + chunk))
			return false;
	return true;
}

/* Every process has imported all of the region before any moves a byte. */
CASE(crowd)
{
	struct ibv_mr *region = new_mr(LARGE);
	int fd = export(region), ready[2], go[2], status[PROCESSES], verified = 0;
	pid_t pids[PROCESSES];
	double start;
	char byte;

	/* The workers get at the region by their imports alone. */
	CHECK_EQ(madvise(region->addr, LARGE, MADV_DONTFORK), 0);
	for (size_t chunk = 0; chunk < CHUNKS; chunk++)
		fill_pattern(region->addr + chunk * CHUNK, CHUNK, chunk);
	CHECK(!pipe(ready) && !pipe(go));
	patience = 300;

	start = now_us();
	for (int i = 0; i < PROCESSES; i++) {
		pids[i] = fork();
		CHECK(pids[i] >= 0);
		if (!pids[i]) {
			close(go[1]);
			work(i, fd, ready[1], go[0]);
		}
	}
	close(ready[1]);
	CHECK_EQ(read(ready[0], &byte, 1), 0);
	close(go[1]);
	for (int i = 0; i < PROCESSES; i++)
		CHECK_EQ(waitpid(pids[i], &status[i], 0), pids[i]);
	printf("crowd_us %f\n", now_us() - start);

	for (int i = 0; i < PROCESSES; i++)
		verified += !status[i] && has_answered(region, i);
	printf("verified %d\n", verified);
}
