// SPDX-License-Identifier: GPL-2.0
/* The ways in which a flow's requester can behave. Each goes on until it is killed. */
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <unistd.h>

#include "sample.h"
#include "traffic.h"

#define VICTIM_US	150000
#define MAX_LATENCIES	(1 << 20)

static struct flow flow;
static int outstanding;

static void start(void)
{
	open_flow(&flow);
	connect_flow(&flow);
}

static void post(int qp)
{
	flow.wr.wr_id = qp;
	post_send(flow.qps[qp], &flow.wr);
	flow.board->posts++;
	outstanding++;
}

static void fill_queues(void)
{
	for (int i = 0; i < flow.qp_count * flow.depth; i++)
		post(i % flow.qp_count);
}

/* With @refill, a request that succeeded is followed by another on its QP. */
static int reap(bool refill)
{
	struct ibv_wc wcs[16];
	int count = ibv_poll_cq(flow.cq, 16, wcs);

	CHECK(count >= 0);
	outstanding -= count;
	for (struct ibv_wc *wc = wcs; wc < wcs + count; wc++) {
		if (wc->status == IBV_WC_SUCCESS) {
			flow.board->completions++;
			if (refill)
				post(wc->wr_id);
		} else if (wc->status != IBV_WC_WR_FLUSH_ERR) {
			flow.board->errors++;
			flow.board->retries_exceeded += wc->status == IBV_WC_RETRY_EXC_ERR;
		}
	}
	return count;
}

static void reap_or_sleep(bool refill)
{
	struct ibv_cq *cq;
	void *unused;

	if (reap(refill))
		return;
	CHECK_EQ(ibv_req_notify_cq(flow.cq, 0), 0);
	if (reap(refill))
		return;
	CHECK_EQ(ibv_get_cq_event(flow.channel, &cq, &unused), 0);
	ibv_ack_cq_events(cq, 1);
}

static void drain(void)
{
	while (outstanding)
		reap_or_sleep(false);
}

static void keep_full(bool spinning)
{
	fill_queues();
	flow.board->ready = 1;
	for (;;) {
		if (spinning)
			reap(true);
		else
			reap_or_sleep(true);
	}
}

CASE(spinning)
{
	start();
	keep_full(true);
}

CASE(sleeping)
{
	start();
	keep_full(false);
}

CASE(idle)
{
	start();
	fill_queues();
	drain();
	flow.board->ready = 1;
	pause();
}

CASE(no_receives)
{
	start();
	flow.wr.opcode = IBV_WR_SEND;
	keep_full(true);
}

/* A bad key breaks its connection, so it makes new ones as fast as it can. */
CASE(bad_keys)
{
	for (start(); ; connect_flow(&flow)) {
		flow.wr.wr.rdma.rkey ^= 0x5a5a5a;
		fill_queues();
		while (outstanding)
			reap(false);
		CHECK(flow.board->errors && !flow.board->completions);
		flow.board->ready = 1;
	}
}

/* It posts, whether there is room or not, until its CQ overruns. Then it starts afresh. */
CASE(never_polls)
{
	struct pollfd overrun = { .fd = context->async_fd, .events = POLLIN };
	struct ibv_send_wr *refused;

	for (start(); ; connect_flow(&flow)) {
		do {
			for (int i = 0; i < flow.qp_count; i++)
				if (!ibv_post_send(flow.qps[i], &flow.wr, &refused))
					flow.board->posts++;
			flow.board->ready = 1;
		} while (!poll(&overrun, 1, 0));
	}
}

static double bandwidth(void)
{
	uint64_t before = flow.board->completions;
	double start = now_us();

	fill_queues();
	while (outstanding && now_us() - start < VICTIM_US)
		reap_or_sleep(true);
	drain();
	return (flow.board->completions - before) * flow.sge.length / (now_us() - start) * 1e6 /
	       (1 << 20);
}

static int by_value(const void *one, const void *other)
{
	const float *a = one, *b = other;

	return (*a > *b) - (*a < *b);
}

/* From posting a WRITE of 64 bytes to polling its completion. */
static double latency_p99(void)
{
	static float latencies[MAX_LATENCIES];
	uint32_t length = flow.sge.length;
	double start = now_us(), posted;
	int count = 0;

	flow.sge.length = 64;
	do {
		posted = now_us();
		post(0);
		while (!reap(false))
			sched_yield();
		latencies[count] = now_us() - posted;
	} while (++count < MAX_LATENCIES && posted - start < VICTIM_US);
	flow.sge.length = length;
	qsort(latencies, count, sizeof(*latencies), by_value);
	return latencies[count * 99 / 100];
}

/* It takes a sample for each SIGUSR1. */
CASE(victim)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	CHECK_EQ(sigprocmask(SIG_BLOCK, &signals, NULL), 0);
	start();
	flow.board->ready = 1;
	for (;;) {
		if (sigwaitinfo(&signals, NULL) != SIGUSR1)
			continue;
		printf("MiB/s %f\n", bandwidth());
		printf("µs %f\n", latency_p99());
		fflush(stdout);
		flow.board->samples++;
	}
}
