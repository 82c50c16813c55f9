/* SPDX-License-Identifier: GPL-2.0 */
/* What the C cases share that change memory or objects under transfers. */
#ifndef TRAFFIC_H
#define TRAFFIC_H

#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tickets.h"

#define PAGE		4096UL
#define MIB		(1UL << 20)
#define READ_WRITE	(PROT_READ | PROT_WRITE)
#define RIGHTS		(FULL_ACCESS & ~IBV_ACCESS_MW_BIND)
#define ON_DEMAND	(FULL_ACCESS | IBV_ACCESS_ON_DEMAND)

#define CHECK_FAILS(call, err)	do { CHECK(!(call)); CHECK_EQ(errno, err); } while (0)

#define WAIT_FOR(condition)						\
	for (time_t end = time(NULL) + patience; !(condition); usleep(200))	\
		CHECK(time(NULL) <= end)

static inline uint64_t now_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

/* Private and anonymous. It replaces what is at @addr, unless that is NULL. */
static inline void *map(void *addr, size_t length, int flags)
{
	addr = mmap(addr, length, READ_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | (addr ? MAP_FIXED : 0) | flags, -1, 0);
	CHECK(addr != MAP_FAILED);
	return addr;
}

static inline struct ibv_mr *reg(void *addr, size_t length, unsigned int access)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, addr, length, access);

	CHECK(mr);
	return mr;
}

static inline struct ibv_mr *new_patterned_mr(size_t length, uint64_t seed)
{
	struct ibv_mr *mr = new_mr(length);

	fill_pattern(mr->addr, length, seed);
	return mr;
}

/* Its peer is another QP. One that is its own peer is flushed by the error that it reports. */
static inline struct ibv_qp *new_requester(void)
{
	struct ibv_qp *qp = new_qp(IBV_QPT_RC, new_cq(4), NULL, 1);
	struct ibv_qp *peer = new_qp(IBV_QPT_RC, qp->send_cq, NULL, 1);

	connect_qp(qp, peer);
	connect_qp(peer, qp);
	return qp;
}

/* A WRITE or a READ, on a QP of its own. */
static inline enum ibv_wc_status rdma(enum ibv_wr_opcode opcode, struct ibv_sge sge,
				      const void *addr, uint32_t rkey)
{
	struct ibv_send_wr wr = request(opcode, &sge, NULL);

	wr.wr.rdma.remote_addr = (uintptr_t)addr;
	wr.wr.rdma.rkey = rkey;
	return run(new_requester(), &wr);
}

static inline struct ibv_send_wr fetch_and_add(struct ibv_sge *sge, const void *addr,
					       uint32_t rkey, uint64_t add)
{
	struct ibv_send_wr wr = request(IBV_WR_ATOMIC_FETCH_AND_ADD, sge, NULL);

	wr.wr.atomic.remote_addr = (uintptr_t)addr;
	wr.wr.atomic.compare_add = add;
	wr.wr.atomic.rkey = rkey;
	return wr;
}

/* @length bytes go to @addr through @rkey and come back. They are at @view too, if given. */
static inline void expect_reachable(const void *addr, uint32_t rkey, size_t length,
				    const void *view)
{
	static uint64_t seed = 1000;
	struct ibv_mr *out = new_patterned_mr(length, ++seed), *in = new_mr(length);

	CHECK_EQ(rdma(IBV_WR_RDMA_WRITE, sge_of(out, 0, length), addr, rkey), IBV_WC_SUCCESS);
	CHECK_EQ(rdma(IBV_WR_RDMA_READ, sge_of(in, 0, length), addr, rkey), IBV_WC_SUCCESS);
	CHECK(!memcmp(in->addr, out->addr, length));
	CHECK(!view || !memcmp(view, out->addr, length));
}

static inline void expect_refused(enum ibv_wr_opcode opcode, const void *addr, uint32_t rkey)
{
	CHECK_EQ(rdma(opcode, sge_of(new_mr(8), 0, 8), addr, rkey), IBV_WC_REM_ACCESS_ERR);
}

static inline int export_whole(struct ibv_mr *mr, uint32_t flags)
{
	struct softhcadv_export_attr attr = {
		.access = RIGHTS,
		.flags = SOFTHCADV_EXPORT_WHOLE_MR | flags,
	};

	return softhcadv_export_mr(mr, &attr);
}

/* An import of all of @mr, whose addresses start at zero. */
static inline struct ibv_mr *share(struct ibv_mr *mr)
{
	int fd = export_whole(mr, 0);
	struct ibv_mr *import = ibv_reg_dmabuf_mr(pd, 0, mr->length, 0, fd, RIGHTS);

	CHECK(import);
	return import;
}

/* One WRITE of @source can go to @view, at @addr of @mr, with a use-once key. */
static inline void expect_lends_once(struct ibv_mr *mr, void *addr, const void *view)
{
	struct ibv_mr *source = new_patterned_mr(3001, 77);
	struct softhcadv_arm_attr attr = once_over(mr);
	struct ibv_cq *cq = new_cq(4);
	uint32_t rkey;

	attr.addr = (uintptr_t)addr;
	rkey = arm(new_ticket(cq), &attr);
	CHECK_EQ(rdma(IBV_WR_RDMA_WRITE, sge_of(source, 0, 3001), addr, rkey), IBV_WC_SUCCESS);
	expect_end(cq, rkey, SOFTHCADV_KEY_USED);
	CHECK(!view || has_pattern(view, 3001, 77));
	expect_refused(IBV_WR_RDMA_WRITE, addr, rkey);
}

static inline struct ibv_mw *bind_window(struct ibv_mr *mr)
{
	struct ibv_qp *qp = new_requester();
	struct ibv_mw *mw = ibv_alloc_mw(pd, IBV_MW_TYPE_1);
	struct ibv_mw_bind bind = {
		.send_flags = IBV_SEND_SIGNALED,
		.bind_info = { mr, (uintptr_t)mr->addr, mr->length,
			       IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE },
	};

	CHECK(mw);
	CHECK_EQ(ibv_bind_mw(qp, mw, &bind), 0);
	CHECK_EQ(next_wc(qp->send_cq).status, IBV_WC_SUCCESS);
	return mw;
}

static inline void expect_success(pid_t child)
{
	int status;

	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK_EQ(status, 0);
}

/* A thread that repeats a request until it fails or is stopped. */
struct traffic {
	struct ibv_qp *qp;
	struct ibv_send_wr wr;
	atomic_uint done;
	atomic_bool stop;
	enum ibv_wc_status status;
	pthread_t thread;
};

static inline void *repeat(void *arg)
{
	struct traffic *traffic = arg;

	while (!traffic->stop && !(traffic->status = run(traffic->qp, &traffic->wr)))
		traffic->done++;
	return NULL;
}

/* Returns once a request that began after the call has succeeded. */
static inline void await_traffic(struct traffic *traffic)
{
	unsigned int before = traffic->done;

	WAIT_FOR(traffic->done >= before + 2);
}

static inline void start_traffic(struct traffic *traffic, struct ibv_qp *qp, struct ibv_send_wr wr)
{
	*traffic = (struct traffic){ .qp = qp, .wr = wr };
	CHECK_EQ(pthread_create(&traffic->thread, NULL, repeat, traffic), 0);
	await_traffic(traffic);
}

/* The status of the request that fails. */
static inline enum ibv_wc_status end_of(struct traffic *traffic)
{
	CHECK_EQ(pthread_join(traffic->thread, NULL), 0);
	return traffic->status;
}

#endif /* TRAFFIC_H */
