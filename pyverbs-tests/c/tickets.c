// SPDX-License-Identifier: GPL-2.0
/* Threads that race for one key, or to arm one ticket. ROUNDS is from the command line. */
#include <pthread.h>

#include "tickets.h"

#define RACERS	2
#define SIZE	(300 * 1024)

static struct racer {
	struct ibv_qp *requester, *responder;
	struct ibv_mr *mr;
	int result;
	uint32_t rkey;
} racers[RACERS];

static pthread_barrier_t barrier;
static struct softhcadv_ticket *ticket;
static struct ibv_mr *target;
static uint32_t live_key;
static enum ibv_wr_opcode opcode;
static void (*attempt)(struct racer *racer);

static void *keep_racing(void *racer)
{
	for (;;) {
		pthread_barrier_wait(&barrier);
		attempt(racer);
		pthread_barrier_wait(&barrier);
	}
	return NULL;
}

static void start_racers(void)
{
	pthread_t thread;

	pthread_barrier_init(&barrier, NULL, RACERS + 1);
	for (int i = 0; i < RACERS; i++)
		CHECK_EQ(pthread_create(&thread, NULL, keep_racing, &racers[i]), 0);
}

/* Exactly one gets a result of zero, and the other gets @defeat. */
static struct racer *race(int defeat)
{
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	CHECK(!racers[0].result != !racers[1].result);
	CHECK_EQ(racers[0].result + racers[1].result, defeat);
	return &racers[!!racers[0].result];
}

static void use_key(struct racer *racer)
{
	struct ibv_sge sge = sge_of(racer->mr, 0, SIZE);
	struct ibv_send_wr wr = request(opcode, &sge, target);

	wr.wr.rdma.rkey = live_key;
	racer->result = run(racer->requester, &wr);
}

CASE(two_qps_race_for_a_key)
{
	struct ibv_cq *ends = new_cq(4);
	struct softhcadv_arm_attr attr;
	struct softhcadv_key_end end;
	struct racer *winner, *loser;

	for (struct racer *each = racers; each < racers + RACERS; each++) {
		each->requester = new_qp(IBV_QPT_RC, new_cq(1), NULL, 1);
		each->responder = new_qp(IBV_QPT_RC, new_cq(1), NULL, 1);
		connect_qp(each->requester, each->responder);
		connect_qp(each->responder, each->requester);
		CHECK_EQ(softhcadv_tolerate_bad_keys(each->requester), 0);
		CHECK_EQ(softhcadv_tolerate_bad_keys(each->responder), 0);
		each->mr = new_mr(SIZE);
	}
	target = new_mr(SIZE);
	attr = once_over(target);
	ticket = new_ticket(ends);
	attempt = use_key;
	start_racers();

	for (int round = 0; round < ROUNDS; round++) {
		for (int i = 0; i < RACERS; i++)
			fill_pattern(racers[i].mr->addr, SIZE, i);
		fill_pattern(target->addr, SIZE, RACERS);
		opcode = round % 2 ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE;
		attr.end_wr_id = round;
		live_key = arm(ticket, &attr);

		winner = race(IBV_WC_REM_ACCESS_ERR);
		loser = &racers[winner == racers];
		end = expect_end(ends, live_key, SOFTHCADV_KEY_USED);
		CHECK_EQ(end.wr_id, round);
		CHECK_EQ(end.qp_num, winner->responder->qp_num);
		CHECK_EQ(end.byte_len, SIZE);
		CHECK(has_pattern(target->addr, SIZE, round % 2 ? RACERS : winner - racers));
		CHECK(!memcmp(winner->mr->addr, target->addr, SIZE));
		CHECK(has_pattern(loser->mr->addr, SIZE, loser - racers));
	}
	CHECK(stays_empty(ends));
}

static void try_to_arm(struct racer *racer)
{
	struct softhcadv_arm_attr attr = once_over(target);

	racer->result = softhcadv_arm_ticket(ticket, &attr, &racer->rkey);
}

CASE(two_threads_race_to_arm)
{
	struct ibv_cq *ends = new_cq(4);

	target = new_mr(8);
	ticket = new_ticket(ends);
	attempt = try_to_arm;
	start_racers();

	for (int round = 0; round < 4 * ROUNDS; round++) {
		uint32_t rkey = race(EBUSY)->rkey;

		CHECK_EQ(softhcadv_revoke_key(ticket, rkey), 0);
		expect_end(ends, rkey, SOFTHCADV_KEY_REVOKED);
	}
	CHECK(stays_empty(ends));
}
