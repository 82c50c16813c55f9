// SPDX-License-Identifier: GPL-2.0
/* A post from another CPU is never left in the ring, at whichever moment it comes. */
#include "pair.h"

static u32 countdown;
static struct env_event doorbell;

static void ring(struct env_event *event)
{
	CHECK_EQ(shca_qp_doorbell(&a->qp, SHCA_POSTER), 0);
}

static void post_at_the_moment(void)
{
	struct shca_engine *engine = &a->qp.requester.engine;
	struct rxe_send_wr wr;

	if (countdown--)
		return;
	env.other_cpu = NULL;
	wr = pair_wr(2, IB_WR_RDMA_WRITE, rig_sge(b_mr, 0, 0));
	rig_fill_send(&a->qp.sq.ring, &wr, NULL, 0);
	if (!rig_publish(&a->qp.sq.ring))
		return;
	if (engine->lock.held)
		shca_engine_run(engine);
	else
		env_schedule(&doorbell, 0, ring);
}

/* The first request takes two slices, so the doorbell is waived and then asked for again. */
TEST_ON_BOTH_LINKS(doorbell_is_never_missed)
{
	bool posted = true;
	u32 moment;

	pair_make_rc();
	a->attr.mtu = SHCA_MAX_MTU;
	b->attr.mtu = SHCA_MAX_MTU;
	/* No timer comes by to find a forgotten request. */
	a->attr.timeout = 0;
	pair_connect();

	for (moment = 0; posted; moment++) {
		test_context("moment %u", moment);
		countdown = moment;
		env.other_cpu = post_at_the_moment;
		pair_post_plain(1, IB_WR_RDMA_WRITE, SHCA_SLICE_BYTES + 1);
		env_run();
		posted = !env.other_cpu;
		env.other_cpu = NULL;
		EXPECT_WC(a->send_cq, 1, IB_WC_SUCCESS);
		if (posted)
			EXPECT_WC(a->send_cq, 2, IB_WC_SUCCESS);
	}
	CHECK(moment > 10);
}
