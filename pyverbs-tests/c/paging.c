// SPDX-License-Identifier: GPL-2.0
/* On-demand paging: the device sees what the process sees, whatever the process does to it. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "traffic.h"

#define SPAN		(4 * MIB)
#define SMALL		(64 * PAGE)
#define PREFETCH	IBV_ADVISE_MR_ADVICE_PREFETCH
#define PREFETCH_WRITE	IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE

/* Of small pages, or a neighbour's fault could bring them in. */
static struct ibv_mr *new_paged_mr(size_t length)
{
	void *memory = map(NULL, length, 0);

	CHECK_EQ(madvise(memory, length, MADV_NOHUGEPAGE), 0);
	return reg(memory, length, ON_DEMAND);
}

static struct ibv_mr *new_implicit_mr(void)
{
	return reg(NULL, SIZE_MAX, RIGHTS | IBV_ACCESS_ON_DEMAND);
}

static struct ibv_sge at(const struct ibv_mr *mr, const void *addr, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)addr, length, mr->lkey };
}

/* Of the first SMALL bytes or fewer. */
static size_t resident(void *addr, size_t length)
{
	unsigned char pages[SMALL / PAGE];
	size_t count = 0;

	CHECK_EQ(mincore(addr, length, pages), 0);
	for (size_t i = 0; i < length / PAGE; i++)
		count += pages[i] & 1;
	return count;
}

/* From @from to @to, both in @mr. */
static void copy(struct ibv_qp *qp, enum ibv_wr_opcode opcode, struct ibv_mr *mr, void *to,
		 void *from, uint32_t length)
{
	bool read = opcode == IBV_WR_RDMA_READ;
	struct ibv_sge local = at(mr, read ? to : from, length), remote = at(mr, to, length);
	struct ibv_send_wr wr = request(opcode, &local, mr);

	wr.wr.rdma.remote_addr = (uintptr_t)(read ? from : to);
	if (opcode == IBV_WR_SEND)
		post_recv(qp, 0, &remote);
	CHECK_EQ(run(qp, &wr), IBV_WC_SUCCESS);
	if (opcode == IBV_WR_SEND)
		CHECK_EQ(next_wc(qp->recv_cq).status, IBV_WC_SUCCESS);
}

static const enum ibv_wr_opcode copies[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ };

/* Each half of @memory is SPAN bytes. The device has no page of the target when it starts. */
static void copy_odd_parts(struct ibv_mr *mr, char *memory)
{
	static const uint32_t parts[][3] = {
		{ 4095, 1, 1 }, { 1, 4093, 4099 }, { 8191, 77, 70001 },
		{ 4321, 12345, 2 * MIB + 333 },
	};
	struct ibv_qp *qp = new_looped_qp(IBV_QPT_RC, 2);
	char *target = memory + SPAN;
	struct ibv_sge sge = at(mr, target + 3 * PAGE, 8);
	struct ibv_send_wr add = fetch_and_add(&sge, target + PAGE - 8, mr->rkey, 5);

	fill_pattern(memory, SPAN, 1);
	for (int i = 0; i < 12; i++) {
		uint32_t from = parts[i / 3][0], to = parts[i / 3][1], length = parts[i / 3][2];

		copy(qp, copies[i % 3], mr, target + to, memory + from, length);
		CHECK(!memcmp(target + to, memory + from, length));
		CHECK(is_zero(target, to) && is_zero(target + to + length, PAGE));
		CHECK_EQ(madvise(target, SPAN, MADV_DONTNEED), 0);
	}
	CHECK_EQ(run(qp, &add), IBV_WC_SUCCESS);
	CHECK_EQ(run(qp, &add), IBV_WC_SUCCESS);
	CHECK_EQ(*(uint64_t *)(target + 3 * PAGE), 5);
	CHECK_EQ(*(uint64_t *)(target + PAGE - 8), 10);
}

CASE(explicit_odd_parts)
{
	char *memory = map(NULL, 2 * SPAN, 0);

	CHECK_EQ(madvise(memory, 2 * SPAN, MADV_NOHUGEPAGE), 0);
	copy_odd_parts(reg(memory + 1, 2 * SPAN - 1, ON_DEMAND), memory);
}

CASE(implicit_odd_parts_of_transparent_huge_pages)
{
	struct ibv_mr *mr = new_implicit_mr();
	char *memory = aligned_alloc(2 * MIB, 2 * SPAN);

	CHECK_EQ(madvise(map(memory, 2 * SPAN, 0), 2 * SPAN, MADV_HUGEPAGE), 0);
	copy_odd_parts(mr, memory);
}

CASE(odd_parts_of_hugetlb_pages)
{
	char *memory = map(NULL, 2 * SPAN, MAP_HUGETLB);

	copy_odd_parts(reg(memory, 2 * SPAN, ON_DEMAND), memory);
}

CASE(datagram)
{
	struct ibv_qp *qp = new_looped_qp(IBV_QPT_UD, 2);
	struct ibv_mr *mr = new_paged_mr(SMALL);
	struct ibv_sge from = sge_of(mr, PAGE - 7, 1001), to = sge_of(mr, 9 * PAGE - 51, PAGE);
	struct ibv_send_wr wr = request(IBV_WR_SEND, &from, NULL);
	struct ibv_ah_attr path = own_path(4);

	wr.wr.ud.ah = ibv_create_ah(pd, &path);
	wr.wr.ud.remote_qpn = qp->qp_num;
	wr.wr.ud.remote_qkey = QKEY;
	fill_pattern((void *)from.addr, 1001, 1);
	post_recv(qp, 0, &to);
	CHECK_EQ(run(qp, &wr), IBV_WC_SUCCESS);
	CHECK_EQ(next_wc(qp->recv_cq).status, IBV_WC_SUCCESS);
	CHECK(has_pattern((void *)to.addr + GRH_SIZE, 1001, 1));
}

CASE(nothing_is_pinned)
{
	long before = pinned_pages();
	struct ibv_mr *mr = new_paged_mr(2 * SMALL);

	CHECK_EQ(resident(mr->addr, SMALL), 0);
	copy(new_requester(), IBV_WR_RDMA_WRITE, mr, mr->addr, mr->addr + SMALL, SMALL);
	CHECK_EQ(resident(mr->addr, SMALL), SMALL / PAGE);
	CHECK_EQ(pinned_pages(), before);
}

CASE(unmapping_and_remapping)
{
	struct ibv_mr *mr = new_paged_mr(SMALL), *other = new_mr(PAGE);
	void *hole = mr->addr + PAGE;
	struct ibv_qp *qps[] = { new_requester(), new_requester() };
	struct ibv_sge gone = sge_of(mr, PAGE - 1, 100), there = sge_of(other, 0, PAGE);
	struct ibv_send_wr out = request(IBV_WR_RDMA_WRITE, &gone, other);
	struct ibv_send_wr in = request(IBV_WR_RDMA_WRITE, &there, mr);

	/* The QPs exist already, or their rings could land in the hole. */
	expect_reachable(mr->addr, mr->rkey, SMALL, mr->addr);
	CHECK_EQ(munmap(hole, PAGE), 0);
	CHECK_EQ(run(qps[0], &out), IBV_WC_LOC_PROT_ERR);
	in.wr.rdma.remote_addr++;
	CHECK_EQ(run(qps[1], &in), IBV_WC_REM_ACCESS_ERR);
	map(hole, PAGE, 0);
	expect_reachable(mr->addr, mr->rkey, SMALL, mr->addr);
}

CASE(mprotect)
{
	struct ibv_mr *mr = new_paged_mr(SMALL), *sink = new_mr(SMALL);

	expect_reachable(mr->addr, mr->rkey, SMALL, mr->addr);
	CHECK_EQ(mprotect(mr->addr, SMALL, PROT_READ), 0);
	CHECK_EQ(rdma(IBV_WR_RDMA_READ, sge_of(sink, 0, SMALL), mr->addr, mr->rkey), 0);
	expect_refused(IBV_WR_RDMA_WRITE, mr->addr, mr->rkey);
	CHECK_EQ(rdma(IBV_WR_RDMA_READ, sge_of(mr, 0, 8), sink->addr, sink->rkey),
		 IBV_WC_LOC_PROT_ERR);
	CHECK(!memcmp(sink->addr, mr->addr, SMALL));
	CHECK_EQ(mprotect(mr->addr, SMALL, PROT_NONE), 0);
	expect_refused(IBV_WR_RDMA_READ, mr->addr, mr->rkey);
	CHECK_EQ(mprotect(mr->addr, SMALL, READ_WRITE), 0);
	expect_reachable(mr->addr, mr->rkey, SMALL, mr->addr);
}

CASE(mremap)
{
	struct ibv_mr *mr = new_implicit_mr();
	void *old = map(NULL, SMALL, 0), *new = map(NULL, SMALL, 0);

	expect_reachable(old, mr->rkey, SMALL, old);
	expect_reachable(new, mr->rkey, SMALL, new);
	fill_pattern(old, SMALL, 1);
	CHECK(mremap(old, SMALL, SMALL, MREMAP_MAYMOVE | MREMAP_FIXED, new) == new);
	map(old, SMALL, 0);
	expect_reachable(old, mr->rkey, SMALL, old);
	CHECK(has_pattern(new, SMALL, 1));
	expect_reachable(new, mr->rkey, SMALL, new);
}

CASE(fork_keeps_the_child_apart)
{
	struct ibv_mr *mr = new_paged_mr(SMALL);
	int go[2];
	pid_t child;

	expect_reachable(mr->addr, mr->rkey, SMALL, mr->addr);
	fill_pattern(mr->addr, SMALL, 1);
	CHECK_EQ(pipe(go), 0);
	child = fork();
	close(go[!child]);
	if (!child)
		_exit(read(go[0], go, 1) || !has_pattern(mr->addr, SMALL, 1));
	expect_reachable(mr->addr, mr->rkey, SMALL, mr->addr);
	close(go[1]);
	expect_success(child);
}

CASE(swap)
{
	struct ibv_qp *qp = new_looped_qp(IBV_QPT_RC, 2);
	struct ibv_mr *mr = new_paged_mr(2 * SMALL);
	int pagemap = open("/proc/self/pagemap", O_RDONLY);
	uint64_t entry;

	for (int i = 0; i < 3; i++) {
		fill_pattern(mr->addr, SMALL, i);
		/* First out of swap, then into it with what only the device has written. */
		for (int pass = 0; pass < 2; pass++) {
			WAIT_FOR(!madvise(mr->addr, 2 * SMALL, MADV_PAGEOUT) &&
				 pread(pagemap, &entry, 8,
				       ((uintptr_t)mr->addr + pass * SMALL) / PAGE * 8) == 8 &&
				 entry >> 62 == 1);
			if (!pass)
				copy(qp, copies[i], mr, mr->addr + SMALL, mr->addr, SMALL);
		}
		CHECK(has_pattern(mr->addr + SMALL, SMALL, i));
	}
}

static atomic_uint changes;

/* Whatever leaves the contents of the 2 MiB at @memory as they are. */
static void *churn(void *memory)
{
	for (;; changes++) {
		pid_t child;

		CHECK_EQ(madvise(memory, 2 * MIB, MADV_PAGEOUT), 0);
		usleep(2000);
		child = fork();
		if (!child)
			_exit(0);
		expect_success(child);
		CHECK_EQ(mprotect(memory, 2 * MIB, READ_WRITE | (changes % 2 ? PROT_EXEC : 0)), 0);
		usleep(2000);
	}
	return NULL;
}

CASE(swap_and_fork_under_transfers)
{
	struct ibv_qp *qp = new_looped_qp(IBV_QPT_RC, 2);
	struct ibv_mr *mr = reg(aligned_alloc(2 * MIB, 2 * MIB), 2 * MIB, ON_DEMAND);
	pthread_t thread;

	/* It starts as a huge page, which the first fork or swap takes apart. */
	CHECK_EQ(madvise(map(mr->addr, 2 * MIB, 0), 2 * MIB, MADV_HUGEPAGE), 0);
	CHECK_EQ(pthread_create(&thread, NULL, churn, mr->addr), 0);
	for (int i = 0; i < 12 || changes < 12; i++) {
		fill_pattern(mr->addr + 3, SMALL + 1, i);
		copy(qp, copies[i % 3], mr, mr->addr + MIB + 5, mr->addr + 3, SMALL + 1);
		CHECK(has_pattern(mr->addr + MIB + 5, SMALL + 1, i));
	}
}

CASE(moves_and_discards_under_transfers)
{
	struct ibv_mr *mr = new_paged_mr(SMALL), *source = new_patterned_mr(SMALL, 1);
	struct ibv_sge sge = sge_of(source, 0, SMALL);
	void *moved = map(NULL, SMALL, 0);
	struct traffic traffic;

	start_traffic(&traffic, new_requester(), request(IBV_WR_RDMA_WRITE, &sge, mr));
	for (int i = 0; i < 20; i++) {
		CHECK(mremap(mr->addr, SMALL, SMALL,
			     MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP, moved) == moved);
		memset(moved, 0, SMALL);
		if (i % 2)
			CHECK_EQ(madvise(mr->addr, SMALL, MADV_DONTNEED), 0);
		else
			map(mr->addr, SMALL, 0);
		await_traffic(&traffic);
		CHECK(has_pattern(mr->addr, SMALL, 1) && is_zero(moved, SMALL));
	}
	CHECK_EQ(munmap(mr->addr, SMALL), 0);
	CHECK_EQ(end_of(&traffic), IBV_WC_REM_ACCESS_ERR);
}

/* Posts @wr, which stalls on @page until the returned userfaultfd is closed. */
static int stall(struct ibv_qp *qp, struct ibv_send_wr wr, void *page)
{
	struct pollfd uffd = { syscall(SYS_userfaultfd, O_NONBLOCK), POLLIN, 0 };
	struct uffdio_api api = { .api = UFFD_API };
	struct uffdio_register range = {
		.range = { (uintptr_t)page, PAGE },
		.mode = UFFDIO_REGISTER_MODE_MISSING,
	};

	CHECK_EQ(ioctl(uffd.fd, UFFDIO_API, &api), 0);
	CHECK_EQ(ioctl(uffd.fd, UFFDIO_REGISTER, &range), 0);
	post_send(qp, &wr);
	WAIT_FOR(poll(&uffd, 1, 0) == 1);
	return uffd.fd;
}

/* Two seconds are more than a QP's timeout. */
CASE(held_faults_stall_only_their_qps)
{
	struct ibv_mr *mr = new_paged_mr(5 * SMALL), *pinned = new_patterned_mr(5 * SMALL, 1);
	uint64_t end = now_ns(CLOCK_MONOTONIC) + 2000000000;
	struct ibv_qp *qps[5];
	int held[4];

	for (int i = 0; i < 5; i++)
		qps[i] = new_requester();
	/* As the source and as the target of a WRITE and of a READ. */
	for (int i = 0; i < 4; i++) {
		struct ibv_sge sge = sge_of(i & 1 ? mr : pinned, i * SMALL, SMALL);
		struct ibv_send_wr wr = request(copies[1 + i / 2], &sge, i & 1 ? pinned : mr);

		wr.wr.rdma.remote_addr += i * SMALL;
		held[i] = stall(qps[i], wr, mr->addr + i * SMALL + 9 * PAGE);
	}
	do {
		CHECK_EQ(madvise(mr->addr + 4 * SMALL, SMALL, MADV_DONTNEED), 0);
		copy(qps[4], IBV_WR_RDMA_WRITE, mr, mr->addr + 4 * SMALL,
		     mr->addr + 4 * SMALL + PAGE, PAGE);
		for (int i = 0; i < 4; i++)
			CHECK(stays_empty(qps[i]->send_cq));
	} while (now_ns(CLOCK_MONOTONIC) < end);
	for (int i = 0; i < 4; i++) {
		close(held[i]);
		CHECK_EQ(next_wc(qps[i]->send_cq).status, IBV_WC_SUCCESS);
	}
	CHECK(!memcmp(mr->addr, pinned->addr, 4 * SMALL) && has_pattern(mr->addr, SMALL, 1));
}

CASE(held_fault_delays_no_destruction)
{
	struct ibv_mr *mr = new_paged_mr(PAGE);
	struct ibv_sge sge = sge_of(new_patterned_mr(PAGE, 1), 0, PAGE);
	struct ibv_qp *qp = new_requester();
	void *page = mr->addr;
	int held = stall(qp, request(IBV_WR_RDMA_WRITE, &sge, mr), page);

	alarm(patience);
	CHECK_EQ(ibv_destroy_qp(qp), 0);
	CHECK_EQ(ibv_dereg_mr(mr), 0);
	close(held);
	CHECK(is_zero(page, PAGE));
}

static int advise(enum ibv_advise_mr_advice advice, struct ibv_sge sge)
{
	return ibv_advise_mr(pd, advice, IBV_ADVISE_MR_FLAG_FLUSH, &sge, 1);
}

CASE(prefetch)
{
	struct ibv_mr *mr = new_paged_mr(SMALL);
	struct ibv_mr *read_only = reg(mr->addr, SMALL, IBV_ACCESS_ON_DEMAND);
	struct ibv_sge all = sge_of(mr, 0, SMALL), wrong = all;

	CHECK_EQ(advise(IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT, all), 0);
	CHECK_EQ(resident(mr->addr, SMALL), 0);
	CHECK_EQ(advise(PREFETCH_WRITE, sge_of(mr, PAGE - 1, PAGE + 2)), 0);
	CHECK_EQ(resident(mr->addr, SMALL), 3);
	CHECK_EQ(advise(PREFETCH, all), 0);
	CHECK_EQ(resident(mr->addr, SMALL), SMALL / PAGE);
	expect_reachable(mr->addr, mr->rkey, SMALL, mr->addr);

	wrong.lkey ^= 1;
	CHECK_EQ(advise(PREFETCH, wrong), ENOENT);
	CHECK_EQ(advise(PREFETCH, sge_of(mr, 1, SMALL)), EFAULT);
	CHECK_EQ(advise(PREFETCH, sge_of(new_mr(PAGE), 0, 1)), EINVAL);
	CHECK_EQ(advise(PREFETCH_WRITE, sge_of(read_only, 0, 1)), EPERM);
	CHECK_EQ(munmap(mr->addr + PAGE, PAGE), 0);
	CHECK_EQ(advise(PREFETCH, all), EFAULT);
	CHECK_EQ(ibv_advise_mr(pd, PREFETCH, 0, &all, 1), 0);
}

static void ignore(int number __attribute__((unused)))
{
}

/* Were signals to wait for the 16 TiB of either long call, the case would run out of time. */
CASE(prefetch_under_signals)
{
	struct itimerval often = { .it_interval.tv_usec = 10000, .it_value.tv_usec = 10000 };
	static struct ibv_sge sges[4095];
	struct ibv_mr *mr = new_implicit_mr();
	size_t huge = 4095UL * MIB;
	void *zeroes = mmap(NULL, huge, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(zeroes != MAP_FAILED);
	CHECK(signal(SIGALRM, ignore) != SIG_ERR);
	CHECK_EQ(setitimer(ITIMER_REAL, &often, NULL), 0);
	for (int i = 0; i < 4095; i++)
		sges[i] = at(mr, zeroes, huge);
	CHECK_EQ(ibv_advise_mr(pd, IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT, 0, sges, 4095), 0);
	CHECK_EQ(advise(PREFETCH, at(mr, zeroes, 256 * MIB)), 0);
	CHECK_EQ(ibv_advise_mr(pd, PREFETCH, IBV_ADVISE_MR_FLAG_FLUSH, sges, 4095), EINTR);
}

CASE(window)
{
	struct ibv_mr *mr = new_paged_mr(SMALL);

	expect_reachable(mr->addr + 5, bind_window(mr)->rkey, SMALL - 5, mr->addr + 5);
}

CASE(export_and_ticket)
{
	struct ibv_mr *mr = reg(map(NULL, SMALL, 0) + 3, SMALL - 3, ON_DEMAND), *import = share(mr);
	struct ibv_mr *sink = new_mr(SMALL), *untouched = new_paged_mr(SMALL);
	struct softhcadv_arm_attr attr = once_over(untouched);

	expect_lends_once(mr, mr->addr, mr->addr);
	CHECK_EQ(madvise(mr->addr - 3, SMALL, MADV_DONTNEED), 0);
	expect_reachable((void *)2, import->rkey, SMALL - 5, mr->addr + 2);
	CHECK_EQ(export_whole(mr, SOFTHCADV_EXPORT_OUTLIVE_OWNER), -1);
	CHECK_EQ(errno, EOPNOTSUPP);
	CHECK_EQ(ibv_dereg_mr(mr), 0);
	expect_refused(IBV_WR_RDMA_READ, NULL, import->rkey);

	fill_pattern(untouched->addr, SMALL / 2, 1);
	CHECK_EQ(rdma(IBV_WR_RDMA_READ, sge_of(sink, 0, SMALL), untouched->addr,
		      arm(new_ticket(new_cq(4)), &attr)), IBV_WC_SUCCESS);
	CHECK(!memcmp(sink->addr, untouched->addr, SMALL));
}
