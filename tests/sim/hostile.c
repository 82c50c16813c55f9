// SPDX-License-Identifier: GPL-2.0
/*
 * A peer that sends nearly valid packets, and a program that rewrites its rings
 * while they are read. Neither may reach memory that it has no key for, or keep
 * the transport busy once it stops.
 */
#include "rig.h"

#define MTU		256
#define REGION		4096
#define DEPTH		15
#define ROUNDS		400
/* Only the regions that are out of reach hold this byte. */
#define SECRET		0x5e

struct victim {
	struct rig_qp *qp;
	struct rig_mr *open;
	struct rig_mr *secret;
	struct shca_key *window;
	u32 ah;
	u64 posted[2];		/* sends and receives */
	u64 completed[2];
};

static struct victim victims[2];
static struct rng *const rng = &env.rng;

static void make_victim(struct victim *v, enum shca_service service, bool secret_in_pd)
{
	struct rig_node *node = &rig.node[v - victims];
	u8 secret[REGION];

	*v = (struct victim) {};
	v->qp = rig_qp(node, (struct rig_qp_init) { .service = service, .signal_all = true });
	v->open = rig_mr(&node->pd, 0x1000, REGION, RIG_ALL_ACCESS);
	v->secret = secret_in_pd ? rig_mr(&node->pd, 0x1000, REGION, IB_ACCESS_LOCAL_WRITE) :
				   rig_mr(&node->other_pd, 0x1000, REGION, RIG_ALL_ACCESS);
	v->window = rig_mw(&node->pd, SHCA_KEY_WINDOW_2);
	v->ah = rig_ah(node, &node->pd);
	rig_mr_write(v->secret, 0, memset(secret, SECRET, REGION), REGION);
}

static void reconnect(struct victim *v, u32 dest_qpn)
{
	rig_modify(v->qp, IB_QPS_RESET);
	rig_aim(v->qp, dest_qpn);
	v->qp->attr.mtu = MTU;
	v->qp->attr.rnr_retry = 3;
	v->qp->attr.sq_psn = SHCA_PSN_MASK - 3;
	v->qp->attr.rq_psn = SHCA_PSN_MASK - 3;
	v->qp->events = 0;
	rig_bring_up(v->qp);
}

static void check_secret(const struct victim *v)
{
	u8 bytes[REGION];

	rig_mr_read(v->secret, 0, bytes, REGION);
	for (u32 i = 0; i < REGION; i++)
		CHECK_EQ(bytes[i], SECRET);
}

static void check_not_leaked(const u8 *bytes, u32 len)
{
	for (u32 i = 0, run = 0; i < len; i++) {
		run = bytes[i] == SECRET ? run + 1 : 0;
		CHECK_THAT(run < 8, "a region without a remote key was read");
	}
}

static enum shca_tx_result inspect(struct shca_frame *frame)
{
	check_not_leaked(frame->data, frame->len);
	if (rng_percent(rng, 5)) {
		shca_env_frame_free(frame);
		return SHCA_TX_BUSY;
	}
	rig_deliver_after(frame, RIG_LINK_NS);
	return SHCA_TX_SENT;
}

static u32 some_length(void)
{
	return RNG_PICK(rng, 0, 8, 8, 100, MTU, MTU + 8, 2 * MTU, 3 * MTU + 1);
}

static u32 some_key(const struct victim *v, u32 percent_bad)
{
	if (!rng_percent(rng, percent_bad))
		return v->open->key.value;
	return RNG_PICK(rng, v->secret->key.value, v->secret->key.value, v->window->value, 0);
}

static struct rxe_sge some_sge(const struct victim *v, u32 percent_bad)
{
	struct rxe_sge sge = rig_sge(v->open, 8 * rng_range(rng, 0, 100), 0);

	sge.length = some_length() ?: 8;
	sge.lkey = some_key(v, percent_bad);
	return sge;
}

static struct rxe_send_wr some_request(struct victim *v, const struct victim *peer)
{
	struct rxe_send_wr wr = { .wr_id = v->posted[0]++, .opcode = IB_WR_SEND };
	struct rxe_sge remote = some_sge(peer, 3);

	if (v->qp->qp.service == SHCA_UD) {
		wr.wr.ud.remote_qpn = peer->qp->qp.qpn;
		wr.wr.ud.remote_qkey = RIG_QKEY;
		wr.wr.ud.ah_num = v->ah;
		return wr;
	}
	wr.opcode = rng_range(rng, 0, v->qp->qp.service == SHCA_RC ? 6 : 3);
	wr.wr.rdma.remote_addr = remote.addr;
	wr.wr.rdma.rkey = remote.lkey;
	wr.wr.atomic.rkey = remote.lkey;
	return wr;
}

/* The victim's own keys are good, so one refuses only if a copy has run past its list. */
static void poll_in_order(struct victim *v)
{
	struct ib_uverbs_wc wc;

	for (u32 i = 0; i < 2; i++) {
		while (rig_poll(i ? v->qp->recv_cq : v->qp->send_cq, &wc)) {
			CHECK_EQ(wc.wr_id, v->completed[i]++);
			CHECK(wc.status != IB_WC_LOC_PROT_ERR);
		}
	}
}

static void post_honestly(struct victim *v)
{
	struct rxe_sge sge = some_sge(v, 0);

	if (v->posted[0] - v->completed[0] < DEPTH && rng_percent(rng, 30)) {
		struct rxe_send_wr wr = some_request(v, v);

		CHECK_EQ(rig_post_send(v->qp, &wr, &sge, 1), 0);
	}
	sge.length = RNG_PICK(rng, sge.length, REGION / 2, REGION / 2);
	if (v->posted[1] - v->completed[1] < DEPTH && rng_percent(rng, 30))
		rig_post_recv(v->qp, v->posted[1]++, &sge, 1);
}

/* Mostly what the victim waits for, so that the checks behind the first ones are reached. */
static void attack(const struct victim *v, const struct shca_route *route)
{
	const struct shca_qp *qp = &v->qp->qp;
	struct shca_opcode op = shca_opcode_meaning(rng_range(rng, 0, 31));
	struct rxe_sge range = some_sge(v, 15);
	struct shca_pkt pkt = {
		.route = route, .service = qp->service, .verb = op.verb, .flags = op.flags,
		.dest_qpn = qp->qpn, .qkey = RIG_QKEY, .va = range.addr, .rkey = range.lkey,
		.dma_len = range.length, .value = 1, .flush_type = SHCA_FLUSH_GLOBAL,
	};

	if (qp->responder.verb && rng_percent(rng, 70)) {
		pkt.verb = qp->responder.verb;
		pkt.flags = RNG_PICK(rng, 0, SHCA_LAST, SHCA_LAST | SHCA_IMM);
	}
	pkt.flags |= RNG_PICK(rng, 0, SHCA_ACK_REQ);
	pkt.psn = shca_verb_is_response(pkt.verb) ? qp->requester.unacked_psn : qp->responder.psn;
	pkt.psn += RNG_PICK(rng, 0, 0, 0, 0, 0, 1, 2, 5, -1, -3, SHCA_PSN_WINDOW);
	pkt.syndrome = RNG_PICK(rng, 0, 0, 0, 0, 0x21, 0x60, rng_range(rng, 0, 255));
	pkt.inv_rkey = some_key(v, 80);

	if (pkt.verb == SHCA_SEND || pkt.verb == SHCA_WRITE || pkt.verb == SHCA_READ_RESPONSE ||
	    pkt.verb == SHCA_ATOMIC_WRITE || rng_percent(rng, 5))
		pkt.len = pkt.flags & SHCA_LAST ? range.length % MTU : MTU;
	if (rng_percent(rng, 5))
		pkt.va = RNG_PICK(rng, 0, 0x1000 + REGION, U32_MAX) - rng_range(rng, 0, 8) * 1ULL;
	if (rng_percent(rng, 5))
		pkt.dma_len = RNG_PICK(rng, 0, REGION + 1, SHCA_MAX_MESSAGE, U32_MAX);
	rig_receive(rig_forge(&pkt, NULL));
}

static void check_all_completed(struct victim *v)
{
	rig_modify(v->qp, IB_QPS_ERR);
	poll_in_order(v);
	CHECK_EQ(v->completed[0], v->posted[0]);
	CHECK_EQ(v->completed[1], v->posted[1]);
}

static enum shca_service some_service(void)
{
	return RNG_PICK(rng, SHCA_RC, SHCA_RC, SHCA_RC, SHCA_UC, SHCA_UD);
}

SEEDED_TEST(sim_hostile_peer)
{
	struct shca_path attacker = rig_path(&rig.node[1]);
	struct victim *v = victims;

	rig.xmit = inspect;
	rig.page_shift = 9;
	make_victim(v, some_service(), true);
	reconnect(v, 0x777);

	for (u32 round = 0; round < ROUNDS; round++) {
		post_honestly(v);
		attack(v, &attacker.route);
		env_run_for(RNG_PICK(rng, 0, 0, 1000, 2 * NSEC_PER_MSEC));
		poll_in_order(v);
		if (shca_qp_state(&v->qp->qp) != IB_QPS_RTS) {
			check_all_completed(v);
			reconnect(v, 0x777);
		}
	}
	env_run();
	poll_in_order(v);
	CHECK_EQ(v->completed[0], v->posted[0]);
	check_all_completed(v);
	check_secret(v);
}

static void scribble(void)
{
	struct shca_qp *qp = &victims[rng_range(rng, 0, 1)].qp->qp;
	struct shca_ring *rings[] = { &qp->sq.ring, &qp->sq.ring, &qp->rq->ring };
	struct shca_ring *ring = rings[rng_range(rng, 0, ARRAY_SIZE(rings) - 1)];
	u32 *slot = shca_ring_slot(ring, ring->taken + rng_range(rng, 0, 1));
	u32 used = ring == &qp->sq.ring ? shca_sq_entry_size(&qp->sq) : 1U << ring->log2_slot;
	u32 value = RNG_PICK(rng, rng_range(rng, 0, 16), rng_range(rng, 0, 70), U32_MAX, BIT(31),
			     IB_WR_REG_MR, some_key(&victims[0], 80), some_key(&victims[1], 80));

	if (rng_percent(rng, 5))
		ring->shared->producer_index = value;
	else if (rng_percent(rng, 2))
		rng_fill(rng, (u8 *)ring->shared, sizeof(*ring->shared));
	else
		slot[rng_range(rng, 0, used / sizeof(*slot) - 1)] = value;
}

static void scribble_sometimes(void)
{
	if (rng_percent(rng, 10))
		scribble();
}

/* Without regard to whether the rings have room. */
static void post_carelessly(struct victim *v, const struct victim *peer)
{
	struct shca_ring *sq = &v->qp->qp.sq.ring, *rq = &v->qp->qp.rq->ring;
	struct rxe_send_wqe *send = shca_ring_slot(sq, sq->shared->producer_index++);
	struct rxe_recv_wqe *recv = shca_ring_slot(rq, rq->shared->producer_index++);
	struct ib_uverbs_wc wc;

	send->wr = some_request(v, peer);
	send->dma.num_sge = 1;
	send->dma.sge[0] = some_sge(v, 3);
	recv->dma.num_sge = 2;
	recv->dma.sge[0] = some_sge(v, 3);
	recv->dma.sge[1] = rig_sge(v->open, REGION / 2, REGION / 2);
	CHECK_EQ(shca_qp_doorbell(&v->qp->qp, SHCA_POSTER), 0);

	while (rig_poll(v->qp->send_cq, &wc) || rig_poll(v->qp->recv_cq, &wc))
		CHECK(wc.qp_num == v->qp->qp.qpn && wc.status <= IB_WC_RNR_RETRY_EXC_ERR);
}

SEEDED_TEST(sim_wild_rings)
{
	enum shca_service service = some_service();
	u8 bytes[REGION];

	rig.xmit = inspect;
	rig.page_shift = 9;
	rig.local = rng_percent(rng, 50);
	for (u32 i = 0; i < 2; i++)
		make_victim(&victims[i], service, false);

	env.other_cpu = scribble_sometimes;
	for (u32 round = 0; round < ROUNDS; round++) {
		u32 side = rng_range(rng, 0, 1);

		if (shca_qp_state(&victims[side].qp->qp) != IB_QPS_RTS)
			for (u32 i = 0; i < 2; i++)
				reconnect(&victims[i], victims[!i].qp->qp.qpn);
		post_carelessly(&victims[side], &victims[!side]);
		env_run_for(RNG_PICK(rng, 0, 4 * RIG_LINK_NS));
	}
	env.other_cpu = NULL;
	env_run();

	for (u32 i = 0; i < 2; i++) {
		CHECK_EQ(victims[i].qp->qp.requester.in_flight_count, 0);
		check_secret(&victims[i]);
		rig_mr_read(victims[i].open, 0, bytes, REGION);
		check_not_leaked(bytes, REGION);
	}
}
