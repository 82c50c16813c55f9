// SPDX-License-Identifier: GPL-2.0
/* A peer that knows every use-once key, and keeps to no rule of sequence. */
#include "loans.h"

#define PACKETS		400
#define KEYS		24
#define LONGEST		(3 * SHCA_MAX_MTU)
#define QPS		2

struct lent {
	struct rig_mr *mr;
	u32 key;
	bool ended;
};

static struct siege {
	struct rng rng;
	struct rig_qp *qp[QPS];
	struct shca_path path;
	struct rig_cq *ends;
	struct rig_ticket *ticket;
	struct lent lent[KEYS];
	u32 lent_count;
	struct shca_pkt sent[PACKETS];
	u32 sent_count;
} siege;

static u8 scribble[LONGEST];

static bool maybe(u32 percent)
{
	return rng_percent(&siege.rng, percent);
}

static u32 below(u32 bound)
{
	return rng_range(&siege.rng, 0, bound - 1);
}

/* The peer writes only zeros, so nothing but the owner's scribble is anything else. */
static enum shca_tx_result inspect(struct shca_frame *frame)
{
	struct shca_route route;
	struct shca_pkt pkt;
	u8 *payload = shca_pkt_parse(frame, &route, &pkt);

	CHECK(payload);
	rig_trace_frame("sent", frame);
	loans_check_unscribbled(payload, pkt.len);
	if (pkt.verb == SHCA_ATOMIC_ACK)
		CHECK_EQ(pkt.value, 0);
	shca_env_frame_free(frame);
	return maybe(20) ? SHCA_TX_BUSY : SHCA_TX_SENT;
}

static void watch(void)
{
	struct ib_uverbs_wc wc;

	while (rig_poll(siege.ends, &wc)) {
		struct lent *lent = &siege.lent[siege.lent_count - 1];

		TRACE("key %#llx ends: reason %u", wc.wr_id, wc.vendor_err);
		CHECK(!lent->ended && wc.wr_id == lent->key);
		lent->ended = true;
		rig_mr_write(lent->mr, 0, scribble, lent->mr->key.extent.length);
	}
}

static void lend(void)
{
	struct lent *lent = &siege.lent[siege.lent_count++];
	u32 len = rng_range(&siege.rng, 8, LONGEST);
	struct softhca_arm arm;

	lent->mr = rig_mr(&rig.node[1].pd, 8 * below(512), len, IB_ACCESS_LOCAL_WRITE);
	arm = rig_next_arm(siege.ticket, rig_sge(lent->mr, 0, len), LOAN_RIGHTS);
	arm.flags = SOFTHCA_ARM_ZERO_BASED;
	arm.lease_ns = maybe(30) ? 1 + below(NSEC_PER_MSEC) : 0;
	lent->key = arm.key;
	CHECK_EQ(rig_arm(siege.ticket, &arm), 0);
}

/* What a QP would take next: a skip, the rest of a WRITE, or a new request. */
static struct shca_pkt next_request(const struct shca_qp *qp)
{
	const struct lent *lent = &siege.lent[maybe(75) ? siege.lent_count - 1 :
						     below(siege.lent_count)];
	const struct shca_responder *resp = &qp->responder;
	struct shca_pkt pkt = {
		.route = &siege.path.route,
		.service = SHCA_RC,
		.verb = RNG_PICK(&siege.rng, SHCA_WRITE, SHCA_WRITE, SHCA_READ, SHCA_READ,
				 SHCA_READ, SHCA_FETCH_ADD, SHCA_ATOMIC_WRITE),
		.flags = SHCA_ONLY,
		.dest_qpn = qp->qpn,
		.psn = resp->psn,
		.npkts = 1,
		.rkey = lent->key,
		.dma_len = lent->mr->key.extent.length,
	};

	if (resp->refusing) {
		pkt.verb = SHCA_WRITE;
		pkt.flags |= SHCA_SKIP;
		pkt.va = maybe(5) ? SHCA_PSN_WINDOW - below(3) : 1 + below(8);
	} else if (resp->verb == SHCA_WRITE || pkt.verb == SHCA_WRITE) {
		u32 left = resp->verb ? resp->target.length - resp->received : pkt.dma_len;

		pkt.verb = SHCA_WRITE;
		pkt.len = min(left, qp->attr.mtu);
		pkt.flags = (resp->verb ? 0 : SHCA_FIRST) | (pkt.len == left ? SHCA_LAST : 0);
	} else if (pkt.verb == SHCA_ATOMIC_WRITE) {
		pkt.len = sizeof(u64);
		pkt.dma_len = sizeof(u64);
	}
	pkt.flags |= maybe(95) ? SHCA_TOLERANT : 0;
	return pkt;
}

static void distort(struct shca_pkt *pkt, u32 mtu)
{
	if (pkt->verb == SHCA_READ && maybe(60)) {
		u32 skipped = below(shca_packets_for(pkt->dma_len, mtu));

		pkt->psn += skipped;
		pkt->va += skipped * mtu;
		pkt->dma_len -= skipped * mtu;
	}
	if (maybe(15))
		pkt->dma_len = below(pkt->dma_len + 2);
	if (maybe(10))
		pkt->rkey = siege.lent[siege.lent_count - 1].key;
	if (maybe(10))
		pkt->psn -= below(20);
	if (maybe(5))
		pkt->va += RNG_PICK(&siege.rng, 1, 8, mtu, LONGEST);
	if (maybe(5))
		pkt->flags ^= RNG_PICK(&siege.rng, SHCA_SKIP, SHCA_TOLERANT);
	pkt->psn &= SHCA_PSN_MASK;
}

static void send_one(struct rig_qp *qp)
{
	static const u8 zeros[SHCA_MAX_MTU];
	bool again = siege.sent_count && maybe(45);
	struct shca_pkt pkt;

	if (shca_qp_state(&qp->qp) == IB_QPS_ERR) {
		rig_modify(qp, IB_QPS_RESET);
		rig_bring_up(qp);
	}
	if (again)
		pkt = siege.sent[siege.sent_count - 1 - below(min(siege.sent_count, 12))];
	else
		pkt = next_request(&qp->qp);
	if (again || maybe(15))
		distort(&pkt, qp->attr.mtu);
	siege.sent[siege.sent_count++] = pkt;
	rig_receive(rig_forge(&pkt, zeros));
}

static void set_up(void)
{
	u32 mtu;

	siege = (struct siege) { .rng = { ~test_seed }, .path = rig_path(&rig.node[0]) };
	memset(scribble, SCRIBBLE, sizeof(scribble));
	mtu = 256 << below(5);
	for (u32 i = 0; i < QPS; i++) {
		struct rig_qp *qp = rig_qp(&rig.node[1], (struct rig_qp_init) {});

		rig_aim(qp, RIG_FIRST_QPN + QPS);
		qp->attr.mtu = mtu;
		qp->attr.rq_psn = SHCA_PSN_MASK - below(50);
		qp->attr.max_dest_rd_atomic = RNG_PICK(&siege.rng, 1, 2, 16);
		qp->qp.tolerant = true;
		rig_bring_up(qp);
		siege.qp[i] = qp;
	}
	siege.ends = rig_cq(KEYS, true);
	siege.ticket = rig_ticket(&rig.node[1].pd, siege.ends);
	env.alloc_failures = RNG_PICK(&siege.rng, 0, 0, 15);
	env.latency = RNG_PICK(&siege.rng, 0, 100000);
	env.other_cpu = watch;
	rig.xmit = inspect;
	lend();
}

SEEDED_TEST(sim_keys_against_a_hostile_peer)
{
	static u8 bytes[LONGEST];

	set_up();
	while (siege.sent_count < PACKETS) {
		struct lent *last = &siege.lent[siege.lent_count - 1];
		struct rig_qp *qp = siege.qp[maybe(25)];

		if (last->ended && siege.lent_count < KEYS && maybe(15))
			lend();
		else if (maybe(2))
			shca_ticket_revoke(&siege.ticket->ticket, last->key);
		/* A QP that is brought up again may fail again. */
		qp->events = 0;
		send_one(qp);
		env_run_for(maybe(50) ? 0 : below(300 * NSEC_PER_USEC));
	}
	env_run();
	shca_ticket_retire(&siege.ticket->ticket);

	for (struct lent *lent = siege.lent; lent < siege.lent + siege.lent_count; lent++) {
		CHECK(lent->ended);
		rig_mr_read(lent->mr, 0, bytes, lent->mr->key.extent.length);
		CHECK_THAT(!memcmp(bytes, scribble, lent->mr->key.extent.length),
			   "the buffer was written after it had come back");
	}
}
