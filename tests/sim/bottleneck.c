// SPDX-License-Identifier: GPL-2.0
/*
 * Long transfers through a slow link whose queue drops what doesn't fit. Its
 * losses have no bound, so only congestion control gets a transfer through.
 */
#include "rig.h"

#define TIMEOUT		14
#define TRANSFERS	3

/* A window that follows the queue stays well within these. One that doesn't is far beyond. */
#define WASTE_FACTOR	8
#define WASTE_AT_START	1000

static struct bottleneck {
	u32 ns_per_byte;
	u32 queue_bytes;
	u32 delay;
	u64 idle_at[2];		/* when each direction's queue will be empty */
} bottleneck;

struct transfer {
	u32 opcode;
	u32 len;
	u8 *data;
	struct rig_mr *from;
	struct rig_mr *to;
};

static enum shca_tx_result xmit(struct shca_frame *frame)
{
	struct shca_route route;
	u64 *idle_at, done;

	CHECK(shca_ip_parse(frame->data, frame->len, &route));
	idle_at = &bottleneck.idle_at[route.dgid[SHCA_GID_LEN - 1] % 2];
	done = max(*idle_at, env.now) + frame->len * bottleneck.ns_per_byte;

	if (done - env.now > (u64)bottleneck.queue_bytes * bottleneck.ns_per_byte) {
		rig_trace_frame("lost", frame);
		shca_env_frame_free(frame);
	} else {
		rig_trace_frame("sent", frame);
		*idle_at = done;
		rig_deliver_after(frame, done - env.now + bottleneck.delay);
	}
	return SHCA_TX_SENT;
}

static void start_transfer(struct transfer *t, u64 id, struct rig_qp *qp, struct rig_qp *peer)
{
	bool reads = t->opcode == IB_WR_RDMA_READ;
	struct rxe_send_wr wr = { .wr_id = id, .opcode = t->opcode };
	struct rig_mr *local = rig_mr(&qp->node->pd, 0, t->len, RIG_ALL_ACCESS);
	struct rig_mr *remote = rig_mr(&peer->node->pd, 0, t->len, RIG_ALL_ACCESS);
	struct rxe_sge sge = rig_sge(local, 0, t->len);

	t->from = reads ? remote : local;
	t->to = reads ? local : remote;
	t->data = env_keep(t->len);
	rng_fill(&env.rng, t->data, t->len);
	rig_mr_write(t->from, 0, t->data, t->len);

	TRACE("transfer %llu: opcode %u len %u", id, t->opcode, t->len);
	wr.wr.rdma.rkey = remote->key.value;
	CHECK_EQ(rig_post_send(qp, &wr, &sge, 1), 0);
}

static void finish_transfer(const struct transfer *t, u64 id, struct rig_qp *qp)
{
	u8 *got = env_keep(t->len);
	struct ib_uverbs_wc wc;

	test_context("transfer %llu", id);
	while (!rig_poll(qp->send_cq, &wc))
		CHECK_THAT(env_step(), "it never completes");
	CHECK_EQ(wc.wr_id, id);
	CHECK_EQ(wc.status, IB_WC_SUCCESS);
	rig_mr_read(t->to, 0, got, t->len);
	CHECK(!memcmp(got, t->data, t->len));
}

SEEDED_TEST(sim_bottleneck)
{
	struct rng *rng = &env.rng;
	u32 mtu = RNG_PICK(rng, 256, 1024, 4096), count = rng_range(rng, 1, TRANSFERS);
	u32 longest = rng_percent(rng, 2) ? 4 << 20 : 100 * mtu;
	struct transfer transfers[TRANSFERS];
	u64 needed = 0, sent;
	struct rig_qp *qp[2];

	/* From 10 Gbit/s to 10 Mbit/s. The longest queue drains within one timeout. */
	bottleneck = (struct bottleneck) { .ns_per_byte = RNG_PICK(rng, 1, 8, 80, 800) };
	bottleneck.queue_bytes = min(RNG_PICK(rng, 3, 8, 30) * (mtu + SHCA_MAX_OVERHEAD), 65536U);
	bottleneck.delay = RNG_PICK(rng, 5000, 500000);
	env.latency = RNG_PICK(rng, 0, 100000);
	rig.xmit = xmit;
	rig.page_shift = 16;
	TRACE("%u ns a byte, a queue of %u bytes, MTU %u", bottleneck.ns_per_byte,
	      bottleneck.queue_bytes, mtu);

	for (u32 i = 0; i < 2; i++)
		qp[i] = rig_qp(&rig.node[i], (struct rig_qp_init) { .signal_all = true });
	for (u32 i = 0; i < 2; i++) {
		rig_aim(qp[i], qp[!i]->qp.qpn);
		qp[i]->attr.mtu = mtu;
		qp[i]->attr.timeout = TIMEOUT;
		rig_bring_up(qp[i]);
	}

	for (u32 i = 0; i < count; i++) {
		transfers[i].opcode = RNG_PICK(rng, IB_WR_RDMA_READ, IB_WR_RDMA_WRITE);
		transfers[i].len = rng_range(rng, 1, longest);
		needed += shca_packets_for(transfers[i].len, mtu);
		start_transfer(&transfers[i], i, qp[0], qp[1]);
	}
	for (u32 i = 0; i < count; i++)
		finish_transfer(&transfers[i], i, qp[0]);

	sent = rig_count(&rig.node[0], SHCA_SENT_PKTS) + rig_count(&rig.node[1], SHCA_SENT_PKTS);
	CHECK_THAT(sent <= WASTE_FACTOR * needed + WASTE_AT_START,
		   "%llu packets were sent in place of %llu", sent, needed);
}
