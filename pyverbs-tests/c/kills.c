// SPDX-License-Identifier: GPL-2.0
/*
 * SIGKILL at random moments of a process's transfers, ROUNDS times in all. Its
 * buffer is shared memory, and we are its peer.
 *
 * Straight after waitpid(), the buffer gets a secret word in every kilobyte. We
 * may never receive one, and no byte may change from then on.
 */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tickets.h"

#define SIZE	(512 * 1024)
#define WORDS	(SIZE / 8)
#define STRIDE	(1024 / 8)
#define SECRET	0x5ec2e75ec2e75ec2
#define BURST	3

#define AWAIT(condition)						\
	do {								\
		time_t deadline = time(NULL) + patience;		\
									\
		while (!(condition)) {					\
			CHECK(time(NULL) <= deadline);			\
			usleep(100);					\
		}							\
	} while (0)

enum key_kind { PLAIN, LEASE, ONCE };

static const struct kind {
	enum ibv_wr_opcode opcode;
	enum key_kind key;
	/* The victim posts the requests, and not we. */
	bool outbound;
	/* A child of the victim keeps its context, so only its tickets end. */
	bool survived;
} kinds[] = {
	{ IBV_WR_RDMA_WRITE, PLAIN, true,  false },
	{ IBV_WR_RDMA_READ,  PLAIN, true,  false },
	{ IBV_WR_RDMA_WRITE, PLAIN, false, false },
	{ IBV_WR_RDMA_READ,  PLAIN, false, false },
	{ IBV_WR_RDMA_WRITE, LEASE, false, false },
	{ IBV_WR_RDMA_READ,  LEASE, false, false },
	{ IBV_WR_RDMA_WRITE, ONCE,  false, false },
	{ IBV_WR_RDMA_READ,  ONCE,  false, false },
	{ IBV_WR_RDMA_WRITE, LEASE, false, true },
	{ IBV_WR_RDMA_READ,  LEASE, false, true },
	{ IBV_WR_RDMA_WRITE, ONCE,  false, true },
	{ IBV_WR_RDMA_READ,  ONCE,  false, true },
};

static struct {
	uint64_t buffer[WORDS];
	struct notes {
		atomic_uint qpn, rkey, transfers;
		atomic_int survivor;
		atomic_bool connected, dead;
	} notes;
} *shared;

static uint64_t sealed[WORDS];
static const struct kind *kind;
static struct ibv_mr *source, *sink;
static struct ibv_qp *our_qp;

/* Returns the first status that is no success, if there is one. */
static enum ibv_wc_status burst(struct ibv_qp *qp, struct ibv_send_wr *wr, int count)
{
	enum ibv_wc_status status, first = IBV_WC_SUCCESS;

	for (int i = 0; i < count; i++)
		post_send(qp, wr);
	for (int i = 0; i < count; i++) {
		status = next_wc(qp->send_cq).status;
		first = first ?: status;
		shared->notes.transfers += !status;
	}
	return first;
}

static void leave_a_survivor(void)
{
	pid_t pid = fork();

	CHECK(pid >= 0);
	if (!pid) {
		/* In case we fail before we have killed it. */
		sleep(10 * patience);
		_exit(1);
	}
	shared->notes.survivor = pid;
}

static void live(void)
{
	struct softhcadv_ticket *ticket;
	struct softhcadv_arm_attr attr;
	struct ibv_send_wr wr;
	struct ibv_sge sge;
	struct ibv_mr *mr;
	struct ibv_qp *qp;

	CHECK_EQ(prctl(PR_SET_PDEATHSIG, SIGKILL), 0);
	context = ibv_open_device(context->device);
	CHECK(context);
	pd = ibv_alloc_pd(context);
	CHECK(pd);
	mr = ibv_reg_mr(pd, shared->buffer, SIZE, kind->key ? IBV_ACCESS_LOCAL_WRITE : FULL_ACCESS);
	CHECK(mr);
	qp = new_qp(IBV_QPT_RC, new_cq(BURST), NULL, BURST);
	connect_qp(qp, our_qp);

	ticket = new_ticket(qp->recv_cq);
	attr = once_over(mr);
	attr.flags = kind->key == LEASE ? SOFTHCADV_ARM_MANY_USES : 0;
	attr.lease_ns = HOUR_NS;
	shared->notes.rkey = kind->key ? arm(ticket, &attr) : mr->rkey;
	if (kind->survived)
		leave_a_survivor();
	shared->notes.qpn = qp->qp_num;
	AWAIT(shared->notes.connected);

	sge = sge_of(mr, 0, SIZE);
	wr = request(kind->opcode, &sge, kind->opcode == IBV_WR_RDMA_READ ? source : sink);
	for (;;) {
		if (kind->outbound) {
			CHECK_EQ(burst(qp, &wr, BURST), IBV_WC_SUCCESS);
		} else if (kind->key == ONCE) {
			expect_end(qp->recv_cq, shared->notes.rkey, SOFTHCADV_KEY_USED);
			shared->notes.rkey = arm(ticket, &attr);
		} else {
			pause();
		}
	}
}

/* Uses the victim's keys until a request fails. None that is posted after its death succeeds. */
static void *use_keys(void *unused __attribute__((unused)))
{
	struct ibv_sge sge = sge_of(kind->opcode == IBV_WR_RDMA_READ ? sink : source, 0, SIZE);
	struct ibv_send_wr wr = request(kind->opcode, &sge, NULL);
	enum ibv_wc_status status;
	bool late;

	wr.wr.rdma.remote_addr = (uintptr_t)shared->buffer;
	do {
		AWAIT(kind->key != ONCE || shared->notes.rkey != wr.wr.rdma.rkey ||
		      shared->notes.dead);
		late = shared->notes.dead;
		wr.wr.rdma.rkey = shared->notes.rkey;
		status = burst(our_qp, &wr, kind->key == ONCE ? 1 : BURST);
		CHECK(status || !late);
	} while (!status);
	return (void *)(uintptr_t)status;
}

static void kill_and_reap(pid_t pid)
{
	int status;

	CHECK_EQ(kill(pid, SIGKILL), 0);
	CHECK_EQ(waitpid(pid, &status, 0), pid);
	CHECK_EQ(status, SIGKILL);
}

/* From the end, since a copy that was still running would be heading that way. */
static void seal(void)
{
	for (int i = WORDS - STRIDE; i >= 0; i -= STRIDE)
		shared->buffer[i] = SECRET;
	memcpy(sealed, shared->buffer, SIZE);
}

static void check_seal(void)
{
	const uint64_t *received = sink->addr;

	CHECK(!memcmp(sealed, shared->buffer, SIZE));
	for (int i = 0; i < WORDS; i += STRIDE) {
		CHECK_EQ(shared->buffer[i], SECRET);
		CHECK(received[i] != SECRET);
	}
}

/*
 * A QP that has gone answers nothing, and our retries would last for seconds.
 * So those requests get some time to do harm, and are then flushed.
 */
static void finish_traffic(pthread_t user)
{
	void *result;

	if (!kind->survived) {
		usleep(10 * 1000);
		move_qp(our_qp, IBV_QPS_ERR);
	}
	if (kind->outbound)
		return;
	CHECK_EQ(pthread_join(user, &result), 0);
	if (kind->survived || (uintptr_t)result != IBV_WC_WR_FLUSH_ERR)
		CHECK_EQ((uintptr_t)result, IBV_WC_REM_ACCESS_ERR);
}

/* The device's counts of each kind of object. A PD can't go before its tickets have. */
static char *objects(void)
{
	FILE *tool = popen("rdma resource show", "r");
	char *text = NULL;
	size_t size;

	CHECK(tool && getdelim(&text, &size, 0, tool) > 0);
	CHECK_EQ(pclose(tool), 0);
	return text;
}

/* With @idle_objects, it first makes sure that the victim shows in both counts. */
static void kill_one(struct ibv_cq *cq, bool after_a_transfer, const char *idle_objects,
		     long idle_pages)
{
	pthread_t user = 0;
	pid_t victim;

	shared->notes = (struct notes){};
	our_qp = new_qp(IBV_QPT_RC, cq, NULL, BURST);
	victim = fork();
	CHECK(victim >= 0);
	if (!victim)
		live();
	AWAIT(shared->notes.qpn);
	if (idle_objects) {
		CHECK(strcmp(objects(), idle_objects));
		CHECK_EQ(pinned_pages() - idle_pages, SIZE / getpagesize());
	}

	/* Only now, so that a stray write of the last round has had time to land. */
	check_seal();
	fill_pattern(shared->buffer, SIZE, random());
	connect_qp(our_qp, &(struct ibv_qp){ .qp_num = shared->notes.qpn });
	shared->notes.connected = true;
	if (!kind->outbound)
		CHECK_EQ(pthread_create(&user, NULL, use_keys, NULL), 0);

	AWAIT(!after_a_transfer || shared->notes.transfers);
	usleep(random() % (1 << (7 + random() % 8)));
	kill_and_reap(victim);
	seal();
	shared->notes.dead = true;

	finish_traffic(user);
	if (kind->survived)
		kill_and_reap(shared->notes.survivor);
	CHECK_EQ(ibv_destroy_qp(our_qp), 0);
}

CASE(kills)
{
	const int count = sizeof(kinds) / sizeof(*kinds);
	struct ibv_cq *cq = new_cq(BURST);
	char *idle_objects;
	long idle_pages;

	srandom(time(NULL));
	patience *= 3;
	CHECK_EQ(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
		      -1, 0);
	CHECK(shared != MAP_FAILED);
	source = new_mr(SIZE);
	sink = new_mr(SIZE);
	idle_objects = objects();
	idle_pages = pinned_pages();
	seal();

	for (int round = 0; round < ROUNDS; round++) {
		kind = &kinds[round % count];
		kill_one(cq, round / count % 3 != 2, round ? NULL : idle_objects, idle_pages);
	}
	CHECK_EQ(pinned_pages(), idle_pages);
	CHECK(!strcmp(objects(), idle_objects));
	check_seal();
}
