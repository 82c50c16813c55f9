// SPDX-License-Identifier: GPL-2.0
/*
 * PROGRAM lists its cases. PROGRAM DEVICE IPV4_GID_INDEX IPV6_GID_INDEX CASE
 * runs one.
 */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "rig.h"

struct ibv_context *context;
struct ibv_device_attr limits;
struct ibv_pd *pd;
int patience = 10;

static struct test_case *cases;
static int ipv4_gid_index, ipv6_gid_index;

void add_case(struct test_case *test)
{
	test->next = cases;
	cases = test;
}

void check_equal(long long got, long long wanted, const char *what, const char *file, int line)
{
	if (got == wanted)
		return;
	fprintf(stderr, "%s:%d: %s is %lld, not %lld (errno: %m)\n", file, line, what, got, wanted);
	_exit(1);
}

bool is_too_much(int err)
{
	return err == EINVAL || err == ENOMEM;
}

struct ibv_ah_attr own_path(int ip_version)
{
	struct ibv_ah_attr path = {
		.grh.sgid_index = ip_version == 4 ? ipv4_gid_index : ipv6_gid_index,
		.grh.hop_limit = 1,
		.is_global = 1,
		.port_num = PORT,
	};

	CHECK_EQ(ibv_query_gid(context, PORT, path.grh.sgid_index, &path.grh.dgid), 0);
	return path;
}

/* 239.77.x.y or ff05::4d:x:y, which are scoped to the site. */
union ibv_gid multicast_gid(int ip_version, unsigned int group)
{
	union ibv_gid ipv4 = { .raw = { [10] = 0xff, 0xff, 239, 77, group >> 8, group } };
	union ibv_gid ipv6 = { .raw = { 0xff, 0x05, [13] = 77, group >> 8, group } };

	CHECK(group <= 0xffff);
	return ip_version == 4 ? ipv4 : ipv6;
}

struct ibv_cq *new_cq(int size)
{
	struct ibv_cq *cq = ibv_create_cq(context, size, NULL, NULL, 0);

	CHECK(cq);
	return cq;
}

struct ibv_qp *new_qp(enum ibv_qp_type type, struct ibv_cq *cq, struct ibv_srq *srq,
		      uint32_t depth)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = cq,
		.recv_cq = cq,
		.srq = srq,
		.cap = { depth, depth, 2, 2, 16 },
		.qp_type = type,
	};
	struct ibv_qp *qp = ibv_create_qp(pd, &attr);

	CHECK(qp);
	return qp;
}

void connect_qp(struct ibv_qp *qp, const struct ibv_qp *peer)
{
	static const int rc_masks[] = {
		IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
		IBV_QP_MAX_QP_RD_ATOMIC,
	};
	static const int uc_masks[] = {
		IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
		IBV_QP_SQ_PSN,
	};
	static const int ud_masks[] = {
		IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN,
	};
	const int *masks = qp->qp_type == IBV_QPT_UD ? ud_masks :
			   qp->qp_type == IBV_QPT_UC ? uc_masks : rc_masks;
	struct ibv_qp_attr attr = {
		.port_num = PORT,
		.qkey = QKEY,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
				   IBV_ACCESS_REMOTE_ATOMIC,
		.ah_attr = own_path(4),
		.dest_qp_num = peer->qp_num,
		.max_dest_rd_atomic = 4,
		.max_rd_atomic = 4,
		.min_rnr_timer = 14,
		.timeout = 18,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};
	struct ibv_port_attr port;

	CHECK_EQ(ibv_query_port(context, PORT, &port), 0);
	attr.path_mtu = port.active_mtu;
	for (int step = 0; step < 3; step++) {
		attr.qp_state = IBV_QPS_INIT + step;
		CHECK_EQ(ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[step]), 0);
	}
}

struct ibv_qp *new_looped_qp(enum ibv_qp_type type, uint32_t depth)
{
	struct ibv_qp *qp = new_qp(type, new_cq(4 * depth), NULL, depth);

	connect_qp(qp, qp);
	return qp;
}

void move_qp(struct ibv_qp *qp, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state };

	CHECK_EQ(ibv_modify_qp(qp, &attr, IBV_QP_STATE), 0);
}

struct ibv_mr *new_mr(size_t length)
{
	void *buffer = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			    -1, 0);
	struct ibv_mr *mr;

	CHECK(buffer != MAP_FAILED);
	mr = ibv_reg_mr(pd, buffer, length, FULL_ACCESS);
	CHECK(mr);
	return mr;
}

struct ibv_sge sge_of(const struct ibv_mr *mr, size_t offset, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)mr->addr + offset, length, mr->lkey };
}

static uint64_t pattern_word(size_t offset, uint64_t seed)
{
	return (offset + 1 + (seed << 40)) * 0x9e3779b97f4a7c15;
}

void fill_pattern(void *buffer, size_t length, uint64_t seed)
{
	uint64_t word;
	size_t offset;

	for (offset = 0; offset + sizeof(word) <= length; offset += sizeof(word)) {
		word = pattern_word(offset, seed);
		memcpy(buffer + offset, &word, sizeof(word));
	}
	word = pattern_word(offset, seed);
	memcpy(buffer + offset, &word, length - offset);
}

bool has_pattern(const void *buffer, size_t length, uint64_t seed)
{
	uint64_t word;
	size_t offset;

	for (offset = 0; offset + sizeof(word) <= length; offset += sizeof(word)) {
		memcpy(&word, buffer + offset, sizeof(word));
		if (word != pattern_word(offset, seed))
			return false;
	}
	word = pattern_word(offset, seed);
	return !memcmp(buffer + offset, &word, length - offset);
}

bool is_zero(const void *buffer, size_t length)
{
	const uint8_t *bytes = buffer;

	return !length || (!bytes[0] && !memcmp(bytes, bytes + 1, length - 1));
}

struct ibv_send_wr request(enum ibv_wr_opcode opcode, struct ibv_sge *sge,
			   const struct ibv_mr *target)
{
	return (struct ibv_send_wr){
		.opcode = opcode,
		.sg_list = sge,
		.num_sge = !!sge,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma.remote_addr = target ? (uintptr_t)target->addr : 0,
		.wr.rdma.rkey = target ? target->rkey : 0,
	};
}

void post_send(struct ibv_qp *qp, struct ibv_send_wr *wr)
{
	struct ibv_send_wr *bad_wr;

	CHECK_EQ(ibv_post_send(qp, wr, &bad_wr), 0);
}

void post_recv(struct ibv_qp *qp, uint64_t wr_id, struct ibv_sge *sge)
{
	struct ibv_recv_wr *bad_wr, wr = { .wr_id = wr_id, .sg_list = sge, .num_sge = !!sge };

	if (qp->srq)
		CHECK_EQ(ibv_post_srq_recv(qp->srq, &wr, &bad_wr), 0);
	else
		CHECK_EQ(ibv_post_recv(qp, &wr, &bad_wr), 0);
}

struct ibv_wc next_wc(struct ibv_cq *cq)
{
	time_t deadline = 0;
	struct ibv_wc wc;
	int count;

	while (!(count = ibv_poll_cq(cq, 1, &wc))) {
		if (!deadline)
			deadline = time(NULL) + patience;
		CHECK(time(NULL) <= deadline);
		usleep(100);
	}
	CHECK_EQ(count, 1);
	return wc;
}

enum ibv_wc_status run(struct ibv_qp *qp, struct ibv_send_wr *wr)
{
	post_send(qp, wr);
	return next_wc(qp->send_cq).status;
}

bool stays_empty(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	usleep(50 * 1000);
	return !ibv_poll_cq(cq, 1, &wc);
}

struct ibv_async_event next_event(void)
{
	struct pollfd readable = { .fd = context->async_fd, .events = POLLIN };
	struct ibv_async_event event;

	CHECK_EQ(poll(&readable, 1, patience * 1000), 1);
	CHECK_EQ(ibv_get_async_event(context, &event), 0);
	ibv_ack_async_event(&event);
	return event;
}

long pinned_pages(void)
{
	int refresh = open("/proc/sys/vm/stat_refresh", O_WRONLY);
	long count, pinned = 0;
	char name[100];
	FILE *stats;

	/* Each CPU keeps a part of the counts to itself until it is asked. */
	CHECK_EQ(write(refresh, "1", 1), 1);
	close(refresh);
	stats = fopen("/proc/vmstat", "r");
	CHECK(stats);
	while (fscanf(stats, "%99s %ld", name, &count) == 2) {
		if (!strcmp(name, "nr_foll_pin_acquired"))
			pinned += count;
		if (!strcmp(name, "nr_foll_pin_released"))
			pinned -= count;
	}
	fclose(stats);
	return pinned;
}

static void open_device(const char *name)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	CHECK(devices);
	for (struct ibv_device **device = devices; *device; device++)
		if (!strcmp(ibv_get_device_name(*device), name))
			context = ibv_open_device(*device);
	ibv_free_device_list(devices);

	CHECK(context);
	CHECK_EQ(ibv_query_device(context, &limits), 0);
	pd = ibv_alloc_pd(context);
	CHECK(pd);
}

int main(int argc, char **argv)
{
	struct test_case *test;

	if (argc == 1) {
		for (test = cases; test; test = test->next)
			puts(test->name);
		return 0;
	}

	CHECK_EQ(argc, 5);
	for (test = cases; test && strcmp(test->name, argv[4]); test = test->next)
		;
	CHECK(test);

	patience *= atoi(getenv("SOFTHCA_SLOWDOWN") ?: "1");
	ipv4_gid_index = atoi(argv[2]);
	ipv6_gid_index = atoi(argv[3]);
	open_device(argv[1]);
	test->run();
	return 0;
}
