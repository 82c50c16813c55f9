/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the C cases share. Each case runs in a process of its own, which ends
 * at the first failed check, and leaves the kernel to clean up.
 */
#ifndef RIG_H
#define RIG_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <infiniband/verbs.h>

#define PORT		1
#define QKEY		0x1234
#define GRH_SIZE	40
#define MULTICAST_QPN	0xffffff
#define FULL_ACCESS	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | \
			 IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND)

struct test_case {
	const char *name;
	void (*run)(void);
	struct test_case *next;
};

void add_case(struct test_case *test);

/* Begins the definition of a case, in place of a function's head. */
#define CASE(name)								\
	static void case_##name(void);						\
	static void __attribute__((constructor)) add_##name(void)		\
	{									\
		static struct test_case test = { #name, case_##name, NULL };	\
										\
		add_case(&test);						\
	}									\
	static void case_##name(void)

void check_equal(long long got, long long wanted, const char *what, const char *file, int line);

#define CHECK_EQ(got, wanted)	check_equal(got, wanted, #got, __FILE__, __LINE__)
#define CHECK(condition)	check_equal(!!(condition), true, #condition, __FILE__, __LINE__)

/* Open before a case starts. */
extern struct ibv_context *context;
extern struct ibv_device_attr limits;
extern struct ibv_pd *pd;

/* Seconds that next_wc() waits. */
extern int patience;

bool is_too_much(int err);

/* To the device's own address. */
struct ibv_ah_attr own_path(int ip_version);
union ibv_gid multicast_gid(int ip_version, unsigned int group);

struct ibv_cq *new_cq(int size);
struct ibv_qp *new_qp(enum ibv_qp_type type, struct ibv_cq *cq, struct ibv_srq *srq,
		      uint32_t depth);
void connect_qp(struct ibv_qp *qp, const struct ibv_qp *peer);
/* In RTS, its own peer, with one CQ for both queues. */
struct ibv_qp *new_looped_qp(enum ibv_qp_type type, uint32_t depth);
void move_qp(struct ibv_qp *qp, enum ibv_qp_state state);

/* Zeroed memory. */
struct ibv_mr *new_mr(size_t length);
struct ibv_sge sge_of(const struct ibv_mr *mr, size_t offset, uint32_t length);

/* No stretch of the pattern is the same as another, or as one of another seed. */
void fill_pattern(void *buffer, size_t length, uint64_t seed);
bool has_pattern(const void *buffer, size_t length, uint64_t seed);
bool is_zero(const void *buffer, size_t length);

/* Signaled, of one SGE or of none, and aimed at the start of @target if there is one. */
struct ibv_send_wr request(enum ibv_wr_opcode opcode, struct ibv_sge *sge,
			   const struct ibv_mr *target);
void post_send(struct ibv_qp *qp, struct ibv_send_wr *wr);
void post_recv(struct ibv_qp *qp, uint64_t wr_id, struct ibv_sge *sge);
struct ibv_wc next_wc(struct ibv_cq *cq);
/* Posts @wr, and returns the status of the send CQ's next completion. */
enum ibv_wc_status run(struct ibv_qp *qp, struct ibv_send_wr *wr);
bool stays_empty(struct ibv_cq *cq);
struct ibv_async_event next_event(void);

/* Of the whole machine. */
long pinned_pages(void);

#endif /* RIG_H */
