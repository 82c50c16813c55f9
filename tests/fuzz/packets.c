// SPDX-License-Identifier: GPL-2.0
/*
 * The target for packets: a peer that knows every key and PSN, and keeps to no
 * rule. It starts from what a QP waits for, so that the checks behind the first
 * ones are reached, and then spoils a field, a byte, or all of it.
 */
#include "scene.h"
#include "wire/batch.h"
#include "wire/icrc.h"

#define HISTORY		16
#define LONGEST		(SHCA_MAX_MTU + 4)
#define RAW_MAX		160

/* The latest packets to each QP, from this peer or from its real one. */
static struct history {
	struct shca_pkt pkt[HISTORY];
	u32 count;
} histories[SCENE_ENDS];

static bool flooded;

static void remember(struct end *end, const struct shca_pkt *pkt)
{
	struct history *history = &histories[end - scene.ends];

	history->pkt[history->count++ % HISTORY] = *pkt;
}

static enum shca_tx_result overhear(struct shca_frame *frame)
{
	struct shca_route route;
	struct shca_pkt pkt;

	CHECK_THAT(shca_pkt_parse(frame, &route, &pkt), "a malformed frame was sent");
	if (scene_end(pkt.dest_qpn))
		remember(scene_end(pkt.dest_qpn), &pkt);
	return scene_xmit(frame);
}

static struct shca_pkt blank(struct end *end, u8 verb, u32 psn)
{
	return (struct shca_pkt) {
		.route = &end->inward.route,
		.service = end->qp->service,
		.verb = verb,
		.flags = SHCA_ONLY,
		.dest_qpn = end->qp->qpn,
		.psn = psn & SHCA_PSN_MASK,
		.qkey = end->qp->service == SHCA_UD ? RIG_QKEY : maybe(10) ? 2 : 1,
	};
}

static u8 some_verb(enum shca_service service)
{
	if (service == SHCA_UD)
		return SHCA_SEND;
	if (service == SHCA_UC)
		return PICK(SHCA_SEND, SHCA_WRITE);
	return PICK(SHCA_SEND, SHCA_SEND, SHCA_WRITE, SHCA_WRITE, SHCA_READ, SHCA_READ, SHCA_READ,
		    SHCA_CMP_SWAP, SHCA_FETCH_ADD, SHCA_FLUSH, SHCA_ATOMIC_WRITE);
}

/* A skip, the rest of a message, or a whole new one. */
static struct shca_pkt awaited_request(struct end *end)
{
	const struct shca_responder *resp = &end->qp->responder;
	struct shca_pkt run = blank(end, some_verb(end->qp->service), resp->psn);
	struct rxe_sge target = some_target(end);

	run.va = target.addr;
	run.rkey = target.lkey;
	run.inv_rkey = target.lkey;
	run.dma_len = target.length;
	run.value = 1;
	run.flush_type = SHCA_FLUSH_GLOBAL;
	run.flags |= (maybe(50) ? SHCA_ACK_REQ : 0) | (end->qp->tolerant ? SHCA_TOLERANT : 0);
	if (resp->refusing && !maybe(20)) {
		run.verb = SHCA_WRITE;
		run.flags |= SHCA_SKIP;
		run.va = PICK(1, 1, 1, 2, 9, 0, SHCA_PSN_WINDOW, SHCA_PSN_WINDOW + 1);
		return run;
	}
	if (resp->verb && !maybe(10)) {
		run.verb = resp->verb;
		run.flags &= ~SHCA_FIRST;
		if (run.verb == SHCA_WRITE)
			target.length = resp->target.length - resp->received;
	}
	if (run.verb == SHCA_SEND || run.verb == SHCA_WRITE) {
		run.len = target.length;
		run.flags |= PICK(0, 0, 0, SHCA_IMM, SHCA_IMM | SHCA_SOLICITED,
				  run.verb == SHCA_SEND ? SHCA_INV : 0);
	} else if (run.verb == SHCA_ATOMIC_WRITE) {
		run.len = sizeof(u64);
		run.dma_len = sizeof(u64);
	}
	return run;
}

/* What the oldest request lacks, or an ACK or a NAK for something that was sent. */
static struct shca_pkt awaited_response(struct end *end)
{
	struct shca_requester *req = &end->qp->requester;
	struct shca_swr *wr = list_first_entry_or_null(&req->in_flight, struct shca_swr, node);
	struct shca_pkt run = blank(end, SHCA_ACK, req->unacked_psn);
	u32 outstanding = req->unsent_psn - req->unacked_psn;

	if (!wr || !wr->started || !wr->type->answered || maybe(25)) {
		run.psn += maybe(50) ? outstanding - 1 : input_below(min(outstanding, 255U) + 1);
		if (maybe(40))
			run.syndrome = PICK(SHCA_NAK_SEQUENCE, SHCA_NAK_SEQUENCE, SHCA_AETH_RNR | 1,
					    SHCA_NAK_REFUSED, SHCA_NAK_INVALID + input_below(4));
	} else if (wr->type->verb == SHCA_CMP_SWAP || wr->type->verb == SHCA_FETCH_ADD) {
		run.verb = SHCA_ATOMIC_ACK;
	} else {
		run.verb = SHCA_READ_RESPONSE;
		if (wr->type->verb == SHCA_READ)
			run.len = wr->len - (req->unacked_psn - wr->psn) * end->qp->attr.mtu;
	}
	return run;
}

static void distort(struct end *end, struct shca_pkt *pkt)
{
	u32 mtu = end->rig->attr.mtu;
	struct shca_opcode op;

	switch (input_below(10)) {
	case 0 ... 2:
		pkt->psn += PICK(1, 2, 5, -1, -2, -3, -20, SHCA_PSN_WINDOW, SHCA_PSN_WINDOW - 1);
		break;
	case 3:
		pkt->flags ^= BIT(input_below(8));
		break;
	case 4:
		op = shca_opcode_meaning(input_below(32));
		pkt->verb = op.verb;
		pkt->flags = op.flags;
		break;
	case 5:
		pkt->len = PICK(0, 1, 8, pkt->len + 1, pkt->len - 1, mtu, mtu + 4, LONGEST);
		break;
	case 6:
		pkt->dma_len = PICK(0, 8, pkt->dma_len + 1, pkt->dma_len - 1, pkt->dma_len + mtu,
				    SHCA_MAX_MESSAGE, U32_MAX);
		break;
	case 7:
		pkt->rkey = some_target(end).lkey;
		pkt->va += PICK(0, 0, 1, 8, mtu);
		break;
	case 8:
		pkt->syndrome = input_byte();
		pkt->flush_type = input_below(5);
		pkt->flush_level = input_below(3);
		pkt->srqn = input_below(4);
		break;
	default:
		pkt->service = maybe(50) ? input_below(8) : pkt->service;
		pkt->dest_qpn = scene.ends[input_below(scene.end_count)].qp->qpn;
	}
}

/* Where the IP header lets the receiver get as far as the ICRCs. */
static void mend_icrcs(const struct shca_frame *frame)
{
	struct shca_frame packet = *frame;
	struct shca_route route;
	u32 size;

	if (!shca_ip_parse(frame->data, frame->len, &route))
		return;
	do {
		shca_frame_packet(&packet, &size);
		if (size >= SHCA_BTH_LEN + SHCA_ICRC_LEN)
			shca_icrc_set(&packet);
	} while (shca_batch_next(&packet));
}

static struct shca_frame *forge(struct end *end, struct shca_pkt pkt, bool spoil)
{
	static const u8 payload[LONGEST] = { 1, 2, 3 };
	bool damage = spoil && maybe(20);
	struct shca_frame *frame;

	for (bool again = spoil && !damage; again; again = maybe(25))
		distort(end, &pkt);
	pkt.len = min_t(u32, pkt.len, LONGEST);
	pkt.route = &end->inward.route;
	remember(end, &pkt);
	frame = rig_forge(&pkt, payload);
	if (damage) {
		u32 at = input_below(min(frame->len, SHCA_MAX_OVERHEAD));

		frame->data[at] ^= maybe(50) ? input_byte() : BIT(input_below(8));
		if (!maybe(25))
			mend_icrcs(frame);
	}
	return frame;
}

/* The stack may merge @next into @held. Returns what is then held back. */
static struct shca_frame *pass_on(struct shca_frame *held, struct shca_frame *next, bool merge)
{
	struct shca_frame *both = held && merge ? rig_merge(held, next) : NULL;

	if (both) {
		shca_env_frame_free(held);
		shca_env_frame_free(next);
		return both;
	}
	if (held)
		rig_receive(held);
	return next;
}

/* The start of @run, or all of it, with at most one packet spoilt. */
static void send_run(struct end *end, struct shca_pkt run)
{
	u32 mtu = end->rig->attr.mtu, count = PICK(4, 4, 4, 1, 2, 40, 200);
	u32 spoilt = maybe(30) ? PICK(0, 0, 0, 1, 2, 3) : U32_MAX;
	struct shca_frame *held = NULL;
	bool merge = maybe(50);
	struct shca_pkt pkt;

	run.npkts = end->qp->service == SHCA_UD ? 1 : shca_packets_for(run.len, mtu);
	count = min(count, run.npkts);
	for (u32 i = 0; i < count; i++) {
		if (i)
			shca_pkt_skip(&run, 1, mtu);
		shca_pkt_head(&run, &pkt, 1, mtu);
		held = pass_on(held, forge(end, pkt, i == spoilt), merge);
	}
	rig_receive(held);
}

static void send_request(struct end *end)
{
	send_run(end, awaited_request(end));
}

static void send_response(struct end *end)
{
	send_run(end, awaited_response(end));
}

/* Earlier packets, or those that the wire has kept from the QP. */
static void send_again(struct end *end)
{
	struct history history = histories[end - scene.ends];
	struct shca_frame *held = NULL;
	bool merge = maybe(50);
	u32 age;

	if (!history.count)
		return;
	age = 1 + input_below(min(history.count, maybe(40) ? HISTORY : 3));
	for (u32 count = min(age, PICK(1, 1, 2, HISTORY)); count; count--, age--) {
		struct shca_pkt pkt = history.pkt[(history.count - age) % HISTORY];

		held = pass_on(held, forge(end, pkt, maybe(35)), merge);
	}
	rig_receive(held);
}

/* The one duplicate that runs again: for a part of an earlier READ, or for more than it had. */
static void read_again(struct end *end)
{
	const struct history *history = &histories[end - scene.ends];
	u32 mtu = end->rig->attr.mtu, passed = PICK(0, 0, 1, 2);

	for (u32 age = 1; age <= min(history->count, HISTORY); age++) {
		struct shca_pkt pkt = history->pkt[(history->count - age) % HISTORY];
		u32 skipped;

		if (pkt.verb != SHCA_READ || passed--)
			continue;
		skipped = input_below(min(shca_packets_for(pkt.dma_len, mtu), 256U));
		pkt.psn += skipped;
		pkt.va += skipped * mtu + (maybe(10) ? PICK(1, -8, mtu) : 0);
		pkt.dma_len -= skipped * mtu;
		if (maybe(50))
			pkt.dma_len += PICK(1, -1, mtu, mtu - pkt.dma_len);
		rig_receive(forge(end, pkt, maybe(10)));
		return;
	}
}

/* Bytes of the input, behind as much of a good frame as it asks for. */
static void send_raw(struct end *end)
{
	const struct shca_route *route = &end->inward.route;
	u32 headers = shca_ip_len(route->ipv4), len = input_below(RAW_MAX);
	u32 stride = maybe(30) ? input_below(64) : 0, good = input_below(4);
	struct shca_frame *frame = env_frame(NULL, good ? headers + len : len);
	u8 *bth = frame->data + (good ? headers : 0);

	for (u32 i = 0; i < len; i++)
		bth[i] = input_byte();
	if (good)
		shca_ip_build(frame->data, route, len);
	for (u32 at = 0; good > 1 && at + SHCA_BTH_LEN <= len; at += stride ?: len) {
		bth[at] = end->qp->service << 5 | bth[at] % 32;
		bth[at + 1] &= 0xf0;
		put_unaligned_be16(SHCA_DEFAULT_PKEY, bth + at + 2);
		put_unaligned_be32(end->qp->qpn, bth + at + 4);
		if (good > 2)
			put_unaligned_be32(end->qp->responder.psn, bth + at + 8);
	}
	if (stride && good)
		shca_batch_open(frame, stride);
	mend_icrcs(frame);
	rig_receive(frame);
}

/* More than an engine keeps. That takes long, so an input gets one. */
static void flood(struct end *end)
{
	struct shca_pkt pkt = blank(end, SHCA_SEND, end->qp->responder.psn + 1);

	if (flooded || !maybe(4))
		return;
	flooded = true;
	pkt.flags = PICK(SHCA_ONLY, SHCA_LAST);
	for (u32 i = 0; i < SHCA_INBOX_FRAMES + 8; i++)
		rig_receive(rig_forge(&pkt, NULL));
}

void fuzz_packets(const u8 *data, size_t size)
{
	static const struct action actions[] = {
		{ 63, send_request },
		{ 35, send_response },
		{ 16, send_again },
		{ 8, read_again },
		{ 6, send_raw },
		{ 2, requests_resize },
		{ 1, flood },
		{}
	};

	memset(histories, 0, sizeof(histories));
	flooded = false;
	scene_make(data, size, false);
	rig.xmit = overhear;
	scene_play(actions);
}
