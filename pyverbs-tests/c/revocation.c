// SPDX-License-Identifier: GPL-2.0
/*
 * Revocation, deregistration and SIGKILL, at random moments of other processes'
 * imports and transfers. ROUNDS, from the command line, is the count of each.
 *
 * Straight after each fence, the region gets a secret word in every kilobyte.
 * No importer may ever read one, and no byte may change from then on.
 */
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <infiniband/softhcadv.h>

#include "rig.h"

#define SIZE		(256 * 1024)
#define WORDS		(SIZE / 8)
#define STRIDE		(1024 / 8)
#define SECRET		0x5ec2e75ec2e75ec2
#define RIGHTS		(FULL_ACCESS & ~IBV_ACCESS_MW_BIND)
#define IMPORTERS	2
#define BURST		3

/* What the importers are sent with the descriptor. */
struct order {
	/* Import once, and not again after each burst. So the round ends on a failed request. */
	bool steady;
	enum softhcadv_revoke_reason reason;
};

/* Each way in which a request can use an import. */
static const struct use {
	enum ibv_wr_opcode opcode;
	bool import_is_local, reads_import;
	enum ibv_wc_status when_revoked;
} uses[] = {
	{ IBV_WR_RDMA_WRITE,		false, false, IBV_WC_REM_ACCESS_ERR },
	{ IBV_WR_RDMA_WRITE,		true,  true,  IBV_WC_LOC_PROT_ERR },
	{ IBV_WR_RDMA_READ,		false, true,  IBV_WC_REM_ACCESS_ERR },
	{ IBV_WR_RDMA_READ,		true,  false, IBV_WC_LOC_PROT_ERR },
	{ IBV_WR_SEND,			false, false, IBV_WC_REM_OP_ERR },
	{ IBV_WR_ATOMIC_FETCH_AND_ADD,	false, true,  IBV_WC_REM_ACCESS_ERR },
};

static struct {
	uint64_t region[WORDS];
	atomic_uint bursts, cut_off;
} *shared;

static struct importer {
	pid_t pid;
	int sock;
} importers[IMPORTERS];

static uint64_t snapshot[WORDS];

/* An importer's own. */
static struct ibv_qp *requester, *responder;
static struct ibv_mr *source, *sink;

union fd_message {
	struct cmsghdr header;
	char room[CMSG_SPACE(sizeof(int))];
};

static bool is_readable(int fd, int seconds)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, seconds * 1000) == 1;
}

static void tell(int sock)
{
	CHECK_EQ(write(sock, "", 1), 1);
}

static void hear(int sock)
{
	char byte;

	CHECK(is_readable(sock, patience));
	CHECK_EQ(read(sock, &byte, 1), 1);
}

/* Returns the child's pid, or zero in the child. Each gets its end of a socket. */
static pid_t spawn(int *sock)
{
	unsigned int seed = random();
	int pair[2];
	pid_t pid;

	CHECK_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair), 0);
	pid = fork();
	CHECK(pid >= 0);
	if (!pid) {
		CHECK_EQ(prctl(PR_SET_PDEATHSIG, SIGKILL), 0);
		srandom(seed);
	}
	*sock = pair[!pid];
	close(pair[!!pid]);
	return pid;
}

static void reap(pid_t pid)
{
	int status;

	CHECK_EQ(waitpid(pid, &status, 0), pid);
	CHECK_EQ(status, SIGKILL);
}

static void open_own_context(void)
{
	context = ibv_open_device(context->device);
	CHECK(context);
	pd = ibv_alloc_pd(context);
	CHECK(pd);
}

static int export(struct ibv_mr *mr)
{
	struct softhcadv_export_attr attr = {
		.access = RIGHTS,
		.flags = SOFTHCADV_EXPORT_WHOLE_MR,
	};

	return softhcadv_export_mr(mr, &attr);
}

static void reconnect(void)
{
	move_qp(requester, IBV_QPS_RESET);
	move_qp(responder, IBV_QPS_RESET);
	connect_qp(requester, responder);
	connect_qp(responder, requester);
}

static void post(const struct use *use, const struct ibv_mr *import)
{
	const struct ibv_mr *ours = use->reads_import ? sink : source;
	struct ibv_sge sge = sge_of(use->import_is_local ? import : ours, 0, SIZE);
	struct ibv_send_wr wr = request(use->opcode, &sge, use->import_is_local ? ours : import);
	struct ibv_sge into = sge_of(import, 0, SIZE);

	if (use->opcode == IBV_WR_SEND)
		post_recv(responder, 0, &into);
	if (use->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		sge.length = 8;
		wr.wr.atomic.remote_addr = 0;
		wr.wr.atomic.compare_add = 1;
		wr.wr.atomic.rkey = import->rkey;
	}
	post_send(requester, &wr);
}

/* Successes, then perhaps one @failure, with which @watch must be ready, and then flushes. */
static bool complete(struct ibv_cq *cq, enum ibv_wc_status failure, int watch)
{
	bool failed = false;

	for (int i = 0; i < BURST; i++) {
		enum ibv_wc_status status = next_wc(cq).status;

		if (failed) {
			CHECK_EQ(status, IBV_WC_WR_FLUSH_ERR);
		} else if (status != IBV_WC_SUCCESS) {
			CHECK(is_readable(watch, 0));
			CHECK_EQ(status, failure);
			failed = true;
		}
	}
	return !failed;
}

static bool burst(const struct ibv_mr *import, int watch)
{
	const struct use *use = &uses[random() % (sizeof(uses) / sizeof(*uses))];
	const uint64_t *seen = sink->addr;
	bool whole;

	for (int i = 0; i < BURST; i++)
		post(use, import);
	whole = complete(requester->send_cq, use->when_revoked, watch);
	if (use->opcode == IBV_WR_SEND)
		CHECK_EQ(complete(responder->recv_cq, IBV_WC_LOC_PROT_ERR, watch), whole);
	if (!whole)
		reconnect();

	for (int i = 0; i < WORDS; i += STRIDE)
		CHECK(seen[i] != SECRET);
	atomic_fetch_add(whole ? &shared->bursts : &shared->cut_off, 1);
	return whole;
}

/* Imports @fd through @depth more exports, and uses it. Returns false if it was revoked. */
static bool import_and_use(int fd, int depth, const struct order *order)
{
	struct ibv_mr *import = ibv_reg_dmabuf_mr(pd, 0, SIZE, 0, fd, RIGHTS);
	struct softhcadv_revoke_event event;
	bool live;
	int next;

	if (!import) {
		CHECK_EQ(errno, EKEYREVOKED);
		return false;
	}

	next = depth ? export(import) : softhcadv_watch_mr(import);
	if (next < 0) {
		CHECK(depth && errno == EKEYREVOKED);
		live = false;
	} else if (depth) {
		live = import_and_use(next, depth - 1, order);
	} else {
		do
			live = burst(import, next);
		while (live && order->steady);
		if (!live) {
			CHECK_EQ(read(next, &event, sizeof(event)), sizeof(event));
			CHECK_EQ(event.reason, order->reason);
		}
	}

	if (next >= 0)
		close(next);
	CHECK_EQ(ibv_dereg_mr(import), 0);
	return live;
}

static void serve(int sock)
{
	union fd_message control;
	struct order order;
	struct iovec data = { &order, sizeof(order) };
	struct msghdr msg = {
		.msg_iov = &data, .msg_iovlen = 1,
		.msg_control = &control, .msg_controllen = sizeof(control),
	};
	int fd;

	open_own_context();
	requester = new_qp(IBV_QPT_RC, new_cq(BURST), NULL, BURST);
	responder = new_qp(IBV_QPT_RC, new_cq(BURST), NULL, BURST);
	reconnect();
	source = new_mr(SIZE);
	sink = new_mr(SIZE);

	for (;;) {
		tell(sock);
		CHECK_EQ(recvmsg(sock, &msg, 0), sizeof(order));
		memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
		while (import_and_use(fd, random() % 3, &order))
			;
		close(fd);
	}
}

static void await_importers(void)
{
	for (int i = 0; i < IMPORTERS; i++)
		hear(importers[i].sock);
}

static void start_importers(void)
{
	for (struct importer *each = importers; each < importers + IMPORTERS; each++) {
		each->pid = spawn(&each->sock);
		if (!each->pid)
			serve(each->sock);
	}
	await_importers();
}

static void kill_importers(void)
{
	for (int i = 0; i < IMPORTERS; i++)
		CHECK_EQ(kill(importers[i].pid, SIGKILL), 0);
	for (int i = 0; i < IMPORTERS; i++) {
		reap(importers[i].pid);
		close(importers[i].sock);
	}
}

/* Registers the region, and sends an export of it to the importers. */
static struct ibv_mr *lend(struct order *order, int *fd)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, shared->region, SIZE, RIGHTS);
	union fd_message control = { .header = { CMSG_LEN(sizeof(*fd)), SOL_SOCKET, SCM_RIGHTS } };
	struct iovec data = { order, sizeof(*order) };
	struct msghdr msg = {
		.msg_iov = &data, .msg_iovlen = 1,
		.msg_control = &control, .msg_controllen = sizeof(control),
	};

	CHECK(mr);
	*fd = export(mr);
	CHECK(*fd >= 0);
	memcpy(CMSG_DATA(&control.header), fd, sizeof(*fd));
	for (int i = 0; i < IMPORTERS; i++)
		CHECK_EQ(sendmsg(importers[i].sock, &msg, 0), sizeof(*order));
	return mr;
}

/* A steady round first waits for traffic. Any other can end before the first import. */
static void await_moment(const struct order *order)
{
	time_t deadline = time(NULL) + patience;
	unsigned int before = shared->bursts;

	while (order->steady && shared->bursts == before) {
		CHECK(time(NULL) <= deadline);
		usleep(200);
	}
	usleep(random() % (1 << random() % 14));
}

/* From the end, since a copy that was still running would be heading that way. */
static void seal(void)
{
	for (int i = WORDS - STRIDE; i >= 0; i -= STRIDE)
		shared->region[i] = SECRET;
	memcpy(snapshot, shared->region, SIZE);
}

static void check_seal(void)
{
	CHECK(!memcmp(snapshot, shared->region, SIZE));
	for (int i = 0; i < WORDS; i += STRIDE)
		CHECK_EQ(shared->region[i], SECRET);
	fill_pattern(shared->region, SIZE, random());
}

static void revoke_round(struct order *order)
{
	int fd, all = random() % 2;
	struct ibv_mr *mr = lend(order, &fd);

	await_moment(order);
	CHECK_EQ(all ? softhcadv_revoke_all_exports(mr) : softhcadv_revoke_export(mr, fd), 0);
	seal();
	await_importers();
	CHECK_EQ(ibv_dereg_mr(mr), 0);
	close(fd);
}

static void deregister_round(struct order *order)
{
	int fd;
	struct ibv_mr *mr = lend(order, &fd);

	close(fd);
	await_moment(order);
	CHECK_EQ(ibv_dereg_mr(mr), 0);
	seal();
	await_importers();
}

/* It keeps busy with other exports, so as to be killed in the middle of those too. */
static void own(int sock, struct order *order)
{
	int fd;
	struct ibv_mr *mr = lend(order, &fd);

	CHECK_EQ(write(sock, &mr->handle, sizeof(mr->handle)), sizeof(mr->handle));
	for (;;) {
		fd = export(mr);
		CHECK_EQ(softhcadv_revoke_export(mr, fd), 0);
		close(fd);
		usleep(random() % 500);
	}
}

static void kill_owner_round(struct order *order)
{
	bool context_stays = random() % 2;
	struct ibv_mr *left;
	uint32_t handle;
	int sock;
	pid_t owner = spawn(&sock);

	if (!owner) {
		if (!context_stays)
			open_own_context();
		own(sock, order);
	}
	CHECK_EQ(read(sock, &handle, sizeof(handle)), sizeof(handle));
	close(sock);

	await_moment(order);
	CHECK_EQ(kill(owner, SIGKILL), 0);
	reap(owner);
	seal();
	await_importers();

	if (context_stays) {
		left = ibv_import_mr(pd, handle);
		CHECK(left);
		CHECK_EQ(ibv_dereg_mr(left), 0);
	}
}

/* The export stands while the next importers start, so that a stray write has time to land. */
static void kill_importers_round(struct order *order)
{
	int fd;
	struct ibv_mr *mr = lend(order, &fd);

	close(fd);
	await_moment(order);
	kill_importers();
	seal();
	start_importers();
	CHECK_EQ(ibv_dereg_mr(mr), 0);
}

static void race(void (*round)(struct order *), enum softhcadv_revoke_reason reason)
{
	long before = pinned_pages(), own_pages = IMPORTERS * 2 * SIZE / getpagesize();

	srandom(time(NULL));
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
		      -1, 0);
	CHECK(shared != MAP_FAILED);
	start_importers();

	for (int i = 0; i < ROUNDS; i++) {
		round(&(struct order){ .steady = i % 2, .reason = reason });
		check_seal();
	}
	CHECK(shared->bursts >= ROUNDS / 2);
	CHECK(shared->cut_off >= (reason ? ROUNDS / 2 : 0));

	CHECK_EQ(pinned_pages() - before, own_pages);
	kill_importers();
	CHECK_EQ(pinned_pages(), before);
}

CASE(revocation)
{
	race(revoke_round, SOFTHCADV_REVOKED_BY_OWNER);
}

CASE(deregistration)
{
	race(deregister_round, SOFTHCADV_REVOKED_DEREGISTERED);
}

CASE(killed_owner)
{
	race(kill_owner_round, SOFTHCADV_REVOKED_OWNER_DIED);
}

CASE(killed_importers)
{
	race(kill_importers_round, 0);
}
