// SPDX-License-Identifier: GPL-2.0
/* Samples for keys.py, one a line: a name and a number. It runs on the C tests' rig. */
#include <sched.h>
#include <stdio.h>

#include "sample.h"
#include "tickets.h"

#define LEASES		100000
#define ROUNDS		3
#define SLICE_US	25000
#define SLICES		20
#define LEASE_SLICES	80

static struct ibv_qp *requester;
static struct ibv_mr *source, *target;
static struct softhcadv_ticket *ticket;
static struct ibv_cq *ends;

/* next_wc() sleeps, which would count against a driver that completes in the background. */
static struct ibv_wc spin(struct ibv_cq *cq)
{
	struct ibv_wc wc;
	int count;

	while (!(count = ibv_poll_cq(cq, 1, &wc)))
		sched_yield();
	CHECK_EQ(count, 1);
	CHECK_EQ(wc.status, IBV_WC_SUCCESS);
	return wc;
}

static void connect_pair(void)
{
	struct ibv_qp *responder = new_qp(IBV_QPT_RC, new_cq(1), NULL, 1);

	requester = new_qp(IBV_QPT_RC, new_cq(1), NULL, 1);
	connect_qp(requester, responder);
	connect_qp(responder, requester);
}

/* Each WRITE has a new last word, which must arrive. */
static void transfer(uint32_t rkey)
{
	uint64_t *sent = source->addr + source->length, *landed = target->addr + target->length;
	struct ibv_sge sge = sge_of(source, 0, source->length);
	struct ibv_send_wr wr = request(IBV_WR_RDMA_WRITE, &sge, target);

	sent[-1]++;
	wr.wr.rdma.rkey = rkey;
	post_send(requester, &wr);
	spin(requester->send_cq);
	CHECK_EQ(landed[-1], sent[-1]);
}

static void with_plain_key(void)
{
	transfer(target->rkey);
}

static void with_use_once_key(void)
{
	struct softhcadv_arm_attr attr = once_over(target);
	struct softhcadv_key_end end;
	struct ibv_wc wc;

	transfer(arm(ticket, &attr));
	wc = spin(ends);
	CHECK(softhcadv_wc_key_end(&wc, &end) && end.reason == SOFTHCADV_KEY_USED);
}

static void with_registration(void)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, target->addr, target->length,
				       IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);

	CHECK(mr);
	transfer(mr->rkey);
	CHECK_EQ(ibv_dereg_mr(mr), 0);
}

static void use_length(size_t length)
{
	source = new_mr(length);
	target = new_mr(length);
	fill_pattern(source->addr, length, length);
}

/* Microseconds a step. Of many short slices, a busy machine spoils only some. */
static void sample(const char *name, void (*step)(void), int slices)
{
	step();
	for (int slice = 0; slice < slices; slice++) {
		double start = now_us(), elapsed;
		int steps = 0;

		do {
			for (int i = 0; i < 4; i++, steps++)
				step();
			elapsed = now_us() - start;
		} while (elapsed < SLICE_US);
		printf("%s %f\n", name, elapsed / steps);
	}
	CHECK(!memcmp(source->addr, target->addr, source->length));
}

static void sample_both_lengths(void (*step)(void))
{
	connect_pair();
	use_length(4096);
	sample("small", step, SLICES);
	use_length(1 << 20);
	sample("large", step, SLICES);
}

CASE(use_once)
{
	ends = new_cq(1);
	ticket = new_ticket(ends);
	sample_both_lengths(with_use_once_key);
}

CASE(registration)
{
	sample_both_lengths(with_registration);
}

/* Without leases there are no tickets either, so the table of keys is empty too. */
CASE(leases)
{
	static struct softhcadv_ticket *tickets[LEASES];
	struct softhcadv_arm_attr attr;
	struct softhcadv_key_end end;
	struct ibv_wc wc;

	connect_pair();
	use_length(4096);
	ends = new_cq(1);
	attr = once_over(target);
	attr.lease_ns = HOUR_NS;

	for (int round = 0; round < ROUNDS; round++) {
		sample("none", with_plain_key, LEASE_SLICES);
		for (int i = 0; i < LEASES; i++) {
			tickets[i] = new_ticket(ends);
			arm(tickets[i], &attr);
		}
		sample("many", with_plain_key, LEASE_SLICES);
		/* Each must have been live until now. */
		for (int i = 0; i < LEASES; i++) {
			CHECK_EQ(softhcadv_destroy_ticket(tickets[i]), 0);
			wc = spin(ends);
			CHECK(softhcadv_wc_key_end(&wc, &end));
			CHECK_EQ(end.reason, SOFTHCADV_KEY_REVOKED);
		}
	}
	sample("none", with_plain_key, LEASE_SLICES);
}
