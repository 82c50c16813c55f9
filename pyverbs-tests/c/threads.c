// SPDX-License-Identifier: GPL-2.0
/* Threads that share a QP, a CQ and an SRQ. pyverbs would run them one at a time. */
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "rig.h"

#define THREADS		3
#define PER_THREAD	1000
#define MESSAGES	(THREADS * PER_THREAD)
#define WINDOW		32

static struct ibv_qp *sender, *receiver;
static struct ibv_mr *inbox;
static atomic_int next_receive, sends_done, receives_done;
static atomic_bool send_seen[MESSAGES], message_seen[MESSAGES];

static void post_receive(void)
{
	int slot = atomic_fetch_add(&next_receive, 1);
	struct ibv_sge sge = sge_of(inbox, slot * sizeof(int), sizeof(int));

	if (slot < MESSAGES)
		post_recv(receiver, slot, &sge);
}

/* Each message holds its own number. Odd ones take the other interface. */
static int post_message(int number)
{
	struct ibv_sge sge = { (uintptr_t)&number, sizeof(number), 0 };
	struct ibv_send_wr *bad_wr, wr = request(IBV_WR_SEND, &sge, NULL);
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(sender);

	wr.wr_id = number;
	wr.send_flags |= IBV_SEND_INLINE;
	if (number % 2 == 0)
		return ibv_post_send(sender, &wr, &bad_wr);

	ibv_wr_start(qp);
	qp->wr_id = wr.wr_id;
	qp->wr_flags = wr.send_flags;
	ibv_wr_send(qp);
	ibv_wr_set_inline_data(qp, &number, sizeof(number));
	return ibv_wr_complete(qp);
}

/* Returns how many completions it took. */
static int reap(void)
{
	struct ibv_wc wcs[4];
	int count = ibv_poll_cq(sender->send_cq, 4, wcs);

	CHECK(count >= 0);
	for (struct ibv_wc *wc = wcs; wc < wcs + count; wc++) {
		CHECK_EQ(wc->status, IBV_WC_SUCCESS);
		CHECK(wc->wr_id < MESSAGES);
		if (wc->opcode == IBV_WC_RECV) {
			unsigned int number = ((unsigned int *)inbox->addr)[wc->wr_id];

			CHECK(number < MESSAGES && !atomic_exchange(&message_seen[number], true));
			post_receive();
			receives_done++;
		} else {
			CHECK(!atomic_exchange(&send_seen[wc->wr_id], true));
			sends_done++;
		}
	}
	return count;
}

static bool all_done(void)
{
	return sends_done == MESSAGES && receives_done == MESSAGES;
}

static void *post_and_reap(void *first)
{
	int next = (intptr_t)first, end = next + PER_THREAD;
	time_t deadline = time(NULL) + 6 * patience;
	static atomic_int posted;

	while (!all_done()) {
		/* Each thread may get one past this test, and the queue has room for that. */
		if (next < end && posted - sends_done < WINDOW) {
			posted++;
			CHECK_EQ(post_message(next++), 0);
		} else if (!reap()) {
			CHECK(time(NULL) < deadline);
			usleep(100);
		}
	}
	return NULL;
}

static void start_traffic(pthread_t *threads, struct ibv_srq *srq)
{
	struct ibv_cq *cq = new_cq(4 * WINDOW);
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { WINDOW + THREADS, 1, 1, 1, sizeof(int) },
		.qp_type = IBV_QPT_RC,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = pd,
		.send_ops_flags = IBV_QP_EX_WITH_SEND,
	};

	inbox = new_mr(MESSAGES * sizeof(int));
	sender = ibv_create_qp_ex(context, &attr);
	CHECK(sender);
	receiver = new_qp(IBV_QPT_RC, cq, srq, 2 * WINDOW);
	connect_qp(sender, receiver);
	connect_qp(receiver, sender);
	for (int i = 0; i < 2 * WINDOW; i++)
		post_receive();

	for (intptr_t i = 0; i < THREADS; i++)
		CHECK_EQ(pthread_create(&threads[i], NULL, post_and_reap, (void *)(i * PER_THREAD)),
			 0);
}

static void finish_traffic(pthread_t *threads)
{
	for (int i = 0; i < THREADS; i++)
		CHECK_EQ(pthread_join(threads[i], NULL), 0);
	CHECK(stays_empty(sender->send_cq));
}

CASE(threads_share_the_queues)
{
	pthread_t threads[THREADS];

	start_traffic(threads, NULL);
	finish_traffic(threads);
}

CASE(resizing_under_traffic_loses_nothing)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = 2 * WINDOW, .max_sge = 1 } };
	struct ibv_srq *srq = ibv_create_srq(pd, &attr);
	pthread_t threads[THREADS];

	CHECK(srq);
	start_traffic(threads, srq);
	for (int turn = 0; !all_done(); turn++) {
		struct ibv_srq_attr size = { .max_wr = 2 * WINDOW << turn % 3 };

		CHECK_EQ(ibv_resize_cq(sender->send_cq, 4 * WINDOW << turn % 3), 0);
		CHECK_EQ(ibv_modify_srq(srq, &size, IBV_SRQ_MAX_WR), 0);
		usleep(2000);
	}
	finish_traffic(threads);
}

/* Each post lands at another moment of the engine's going idle, and none may be missed. */
CASE(no_doorbell_is_lost)
{
	struct ibv_mr *source = new_mr(1 << 17), *target = new_mr(1 << 17);
	struct ibv_qp *qp = new_looped_qp(IBV_QPT_RC, 4);

	fill_pattern(source->addr, source->length, 1);
	for (int turn = 0; turn < 300; turn++) {
		struct ibv_sge sge = sge_of(source, 0, source->length);
		struct ibv_send_wr wr = request(IBV_WR_RDMA_WRITE, &sge, target);

		post_send(qp, &wr);
		for (atomic_int spin = 0; spin < turn * turn / 4; spin++)
			;
		sge.length = 1;
		CHECK_EQ(run(qp, &wr), IBV_WC_SUCCESS);
		CHECK_EQ(next_wc(qp->send_cq).status, IBV_WC_SUCCESS);
	}
	CHECK(has_pattern(target->addr, target->length, 1));
}
