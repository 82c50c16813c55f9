// SPDX-License-Identifier: GPL-2.0
/* One use-once key that is used twice, with each fault at each packet or step in turn. */
#include "loans.h"

enum fault {
	DROP,
	REPEAT,
	REPEAT_SOON,		/* while the next requests are under way */
	REPEAT_LATE,		/* when all is over */
	DROP_AND_GO_LOCAL,
	REPEAT_AND_GO_LOCAL,
	/* These two come at a step. */
	GO_LOCAL,
	GO_ON_THE_WIRE,
	FAULTS
};

struct shape {
	u32 mtu;
	u32 len;
};

static struct sweep {
	enum fault fault;
	u32 countdown;
	bool struck;
} sweep;

static bool strikes(void)
{
	if (sweep.struck || sweep.countdown--)
		return false;
	sweep.struck = true;
	return true;
}

static enum shca_tx_result xmit(struct shca_frame *frame)
{
	static const u64 delays[GO_LOCAL] = {
		[REPEAT] = RIG_LINK_NS,
		[REPEAT_SOON] = 7 * RIG_LINK_NS / 2,
		[REPEAT_LATE] = NSEC_PER_SEC,
		[REPEAT_AND_GO_LOCAL] = 3 * RIG_LINK_NS,
	};
	bool struck = sweep.fault < GO_LOCAL && strikes();

	if (struck && sweep.fault >= DROP_AND_GO_LOCAL)
		rig.local = true;
	if (struck && !delays[sweep.fault]) {
		rig_trace_frame("lost", frame);
		shca_env_frame_free(frame);
		return SHCA_TX_SENT;
	}
	rig_deliver_after(frame, RIG_LINK_NS);
	if (struck)
		rig_deliver_after(env_frame(frame->data, frame->len), delays[sweep.fault]);
	return SHCA_TX_SENT;
}

static void switch_links(void)
{
	if (sweep.fault >= GO_LOCAL && strikes())
		rig.local = !rig.local;
}

/* Without tolerance the second use ends the connection, so it waits for the first. */
static void plan(u32 opcode, struct shape shape, bool tolerant)
{
	struct use use = {
		.client = loans.client,
		.loan = loans.loan,
		.opcode = opcode,
		.len = shape.len,
		.waits = !tolerant,
		.compare_matches = true,
	};
	struct use add = { loans.client, .opcode = IB_WR_ATOMIC_FETCH_AND_ADD, .len = sizeof(u64) };

	loans = (struct loans) {
		.loan = { { .len = shape.len, .access = LOAN_RIGHTS } },
		.use = { use, add, use, add },
		.client = { { { tolerant, tolerant }, SHCA_PSN_MASK - 1, .max_rd_atomic = 4 } },
		.loan_count = 1,
		.use_count = 4,
		.client_count = 1,
		.mtu = shape.mtu,
		.lossy = sweep.fault == DROP || sweep.fault >= DROP_AND_GO_LOCAL,
		.each_step = switch_links,
	};
}

/* Returns false once @at is past the end, which is the run without a fault. */
static bool run(u32 opcode, struct shape shape, bool tolerant, enum fault fault, u32 at)
{
	struct rng rng = { at };

	test_context("%u bytes at MTU %u, tolerant %u, fault %u at %u", shape.len, shape.mtu,
		     tolerant, fault, at);
	TRACE("tolerant %u, fault %u at %u", tolerant, fault, at);
	rig_stop();
	rig_start(0);
	rig.xmit = xmit;
	rig.local = fault == GO_ON_THE_WIRE;
	sweep = (struct sweep) { fault, at };
	plan(opcode, shape, tolerant);
	loans_run(&rng);

	CHECK_EQ(loans.loan->end.vendor_err, SOFTHCA_KEY_USED);
	CHECK_EQ(loans.use[0].status, IB_WC_SUCCESS);
	CHECK_EQ(loans.use[1].status, IB_WC_SUCCESS);
	CHECK(loans.use[2].status != IB_WC_SUCCESS);
	CHECK_EQ(loans.use[3].status, tolerant ? IB_WC_SUCCESS : IB_WC_WR_FLUSH_ERR);
	return sweep.struck;
}

static void sweep_fault(u32 opcode, struct shape shape, bool tolerant, enum fault fault)
{
	u32 at = 0;

	while (run(opcode, shape, tolerant, fault, at))
		at++;
	CHECK_THAT(at, "the fault never struck");
}

static void sweep_shape(u32 opcode, struct shape shape)
{
	for (enum fault fault = 0; fault < FAULTS; fault++) {
		sweep_fault(opcode, shape, false, fault);
		sweep_fault(opcode, shape, true, fault);
	}
}

static void sweep_transfer(u32 opcode)
{
	static const struct shape shapes[] = {
		{ 256, 1 }, { 256, 700 }, { 1024, 1024 }, { 1024, 5000 }, { 4096, 3000 },
		{ 4096, 3 * 4096 },
	};
	/* The local link lets go of a message only between slices. */
	struct shape two_slices = { 4096, SHCA_SLICE_BYTES + 5000 };

	for (u32 i = 0; i < ARRAY_SIZE(shapes); i++)
		sweep_shape(opcode, shapes[i]);
	sweep_fault(opcode, two_slices, true, GO_LOCAL);
	sweep_fault(opcode, two_slices, true, GO_ON_THE_WIRE);
}

static void sweep_word(u32 opcode)
{
	sweep_shape(opcode, (struct shape) { 256, sizeof(u64) });
	sweep_shape(opcode, (struct shape) { 4096, sizeof(u64) });
}

TEST(sim_keys_each_fault_in_a_write)
{
	sweep_transfer(IB_WR_RDMA_WRITE);
}

TEST(sim_keys_each_fault_in_a_write_with_immediate)
{
	sweep_transfer(IB_WR_RDMA_WRITE_WITH_IMM);
}

TEST(sim_keys_each_fault_in_a_read)
{
	sweep_transfer(IB_WR_RDMA_READ);
}

TEST(sim_keys_each_fault_in_a_compare_and_swap)
{
	sweep_word(IB_WR_ATOMIC_CMP_AND_SWP);
}

TEST(sim_keys_each_fault_in_a_fetch_and_add)
{
	sweep_word(IB_WR_ATOMIC_FETCH_AND_ADD);
}

TEST(sim_keys_each_fault_in_an_atomic_write)
{
	sweep_word(IB_WR_ATOMIC_WRITE);
}
