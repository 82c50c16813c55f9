// SPDX-License-Identifier: GPL-2.0
/* Injected faults, and strict mode. */
#include "pair.h"

static struct shca_injection *inject(struct rig_node *node, u64 seed)
{
	struct shca_injection *injection = env_keep(sizeof(*injection));

	injection->seed = seed;
	injection->delay_us = 300;
	node->hca.injection = injection;
	node->hca.taps = BIT(SHCA_TAP_INJECTION);
	return injection;
}

SEEDED_TEST(injection_of_every_packet_fault_loses_no_byte)
{
	rig.local = test_seed % 2;
	pair_up(SHCA_RC);
	for (int side = 0; side < 2; side++) {
		struct shca_injection *injection = inject(&rig.node[side], test_seed + side);

		for (int fault = 0; fault < SHCA_INJECT_RNR; fault++)
			injection->rules[fault].ppm = 30000;
	}
	pair_post_plain(1, IB_WR_RDMA_WRITE, PAIR_BYTES);
	pair_post_plain(2, IB_WR_RDMA_READ, PAIR_BYTES);
	EXPECT_WC(a->send_cq, 1, IB_WC_SUCCESS);
	EXPECT_WC(a->send_cq, 2, IB_WC_SUCCESS);
	pair_check_copied(0, PAIR_BYTES);
	CHECK(rig_count(a->node, SHCA_INJECTED_DROPS) + rig_count(b->node, SHCA_INJECTED_DROPS));
	CHECK_EQ(!rig_count(a->node, SHCA_SENT_PKTS), rig.local);
}

TEST(injection_rate_is_met_and_a_seed_repeats)
{
	struct shca_injection *first = inject(rig.node, 7), *again = inject(rig.node, 7);
	u32 struck = 0;

	first->rules[SHCA_INJECT_DROP].ppm = 50000;
	again->rules[SHCA_INJECT_DROP].ppm = 50000;
	for (int i = 0; i < 100000; i++) {
		bool strikes = shca_injection_strikes(first, SHCA_INJECT_DROP, false);

		shca_injection_strikes(again, SHCA_INJECT_DROP, true);
		CHECK_EQ(shca_injection_strikes(again, SHCA_INJECT_DROP, false), strikes);
		struck += strikes;
	}
	CHECK(struck > 4700 && struck < 5300);
}

static void strict_up(u32 depth)
{
	pair_make_rc();
	a->qp.lateness = NSEC_PER_MSEC;
	shca_ring_narrow(&a->qp.sq.ring, depth, true);
	pair_connect();
}

TEST_ON_BOTH_LINKS(strict_reads_late_and_reports_the_change)
{
	u64 posted = env.now;
	u8 byte;

	strict_up(5);
	pair_post_plain(1, IB_WR_RDMA_WRITE, 100);
	rig_mr_write(a_mr, 99, "x", 1);
	EXPECT_WC(a->send_cq, 1, IB_WC_SUCCESS);
	CHECK(env.now - posted >= 2 * NSEC_PER_MSEC);
	rig_mr_read(b_mr, 99, &byte, 1);
	CHECK_EQ(byte, 'x');
	CHECK(strstr(a->error.text, "changed before its completion"));
}

static u32 free_slots(void)
{
	struct softhca_ring *ring = a->qp.sq.ring.shared;

	return (ring->consumer_index - ring->producer_index - 1) & ring->index_mask;
}

TEST_ON_BOTH_LINKS(strict_keeps_the_slots_of_unsignalled_requests)
{
	struct rxe_send_wr quiet;

	strict_up(5);
	quiet = pair_wr(1, IB_WR_RDMA_WRITE, rig_sge(b_mr, 0, 8));
	quiet.send_flags = 0;
	for (int i = 0; i < 4; i++)
		pair_post(quiet, rig_sge(a_mr, 0, 8));
	env_run();
	CHECK_EQ(free_slots(), 1);
	pair_post_plain(2, IB_WR_RDMA_WRITE, 8);
	EXPECT_WC(a->send_cq, 2, IB_WC_SUCCESS);
	CHECK_EQ(free_slots(), 5);
	CHECK_EQ(a->error.len, 0);
}

TEST(injection_delays_each_datagram_on_its_own_link)
{
	pair_up(SHCA_UD);
	inject(a->node, 1)->rules[SHCA_INJECT_DELAY].ppm = 1000000;
	for (u64 id = 0; id < 4; id++) {
		rig.local = id % 2 == 0;
		pair_post_recv(id, 200);
		pair_post_plain(id, IB_WR_SEND, 100);
	}
	rig.local = true;
	env_run();
	CHECK_EQ(rig_count(a->node, SHCA_LOCAL_REQUESTS), 2);
	CHECK_EQ(rig_count(a->node, SHCA_SENT_PKTS), 2);
}
