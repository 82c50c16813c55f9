// SPDX-License-Identifier: GPL-2.0
/* Cutting runs into frames, and bearing with a local stack that is full. */
#include "transport/explain.h"
#include "transport/inject.h"
#include "wire/batch.h"

/* Pauses double from 125 us to 4 ms, and come to about a quarter of a second. */
#define PAUSE_NS	(125 * NSEC_PER_USEC)
#define PAUSE_DOUBLINGS	5
#define REFUSALS_MAX	64

/*
 * Packets that the local stack refuses are offered again after a pause. A stack
 * that refuses for too long is a broken link: from then on its refusals are
 * losses, so that RC times out and the other services complete.
 */
static bool counts_as_sent(struct shca_outbox *box, u32 count, enum shca_tx_result result)
{
	struct shca_engine *engine = box->engine;
	struct shca_qp *qp = box->qp;

	if (result == SHCA_TX_SENT) {
		engine->refusals = 0;
		if (count == engine->batch_max && count < SHCA_BATCH_PACKETS)
			engine->batch_max++;
		shca_qp_count_many(qp, SHCA_SENT_PKTS, count);
		return true;
	}
	if (result == SHCA_TX_LOST || engine->refusals == REFUSALS_MAX) {
		shca_qp_count_many(qp, SHCA_TX_DROPPED, count);
		shca_explain_drop(qp, "a packet could not leave: %s", result == SHCA_TX_LOST ?
				  "no route, port down, above the route's MTU, or the firewall" :
				  "the interface's queue stays full");
		return true;
	}
	shca_qp_count_many(qp, SHCA_TX_REFUSED, count);
	shca_engine_pause(engine, PAUSE_NS << min_t(u8, engine->refusals, PAUSE_DOUBLINGS));
	engine->refusals++;
	if (count > 1)
		engine->batch_max = count / 2;
	return false;
}

/* Only what is reliable is batched: the stack may drop part of a batch, and doesn't say which. */
static u32 packets_allowed(struct shca_outbox *box, u32 size, u32 expected)
{
	bool batches = shca_qp_is_reliable(box->qp) && !READ_ONCE(box->qp->hca->taps);
	struct shca_engine *engine = box->engine;

	if (engine->local)
		return 1;
	return shca_env_xmit_room(box->qp, engine, box->path, size,
				  batches ? min_t(u32, expected, engine->batch_max) : 1);
}

static bool find_room(struct shca_outbox *box, u32 size, u32 expected)
{
	u32 headers = shca_ip_len(box->path->route.ipv4);

	box->room = packets_allowed(box, size, expected);
	if (!box->room) {
		shca_engine_pause(box->engine, SHCA_OVERTAKE_PAUSE_NS);
		return false;
	}

	/* A batch takes contiguous pages, which may be short when single ones are not. */
	for (;;) {
		box->frame = shca_env_frame_alloc(box->engine, headers + box->room * size);
		if (box->frame || box->room == 1)
			break;
		box->room = DIV_ROUND_UP(box->room, 4);
		box->engine->batch_max = box->room;
	}
	return true;
}

bool shca_outbox_takes(const struct shca_outbox *box, const struct shca_pkt *pkt)
{
	return !box->frame ||
	       (box->count < box->room && shca_batch_takes(box->frame, shca_pkt_udp_payload(pkt)));
}

/*
 * Add @pkt, which @box takes, and up to @count in all that are like it. A new
 * frame gets room for @expected. Returns how many were added: if none, either
 * @payload has faulted, or the engine is paused or stalled.
 */
u32 shca_outbox_add(struct shca_outbox *box, const struct shca_pkt *pkt, u32 count,
		    struct shca_cursor *payload, u32 expected)
{
	u32 size = shca_pkt_udp_payload(pkt);
	struct shca_cursor body;

	lockdep_assert_held(&box->engine->lock);

	if (!box->frame && !find_room(box, size, expected))
		return 0;
	if (!box->frame) {
		shca_engine_charge(box->engine, pkt->len);
		payload->offset += pkt->len;
		return counts_as_sent(box, 1, SHCA_TX_BUSY);
	}
	count = box->count && size != box->frame->stride ? 1 : min(count, box->room - box->count);
	shca_engine_charge(box->engine, count * pkt->len);

	body = shca_cursor_pieces(shca_batch_begin(box->frame, pkt, size, count), pkt->len, size);
	if (shca_engine_copy(box->engine, &body, payload, count * pkt->len)) {
		shca_batch_end(box->frame, size, count);
		trace_softhca_packet(box->qp->qpn, true, pkt->verb, pkt->psn, count,
				     count * pkt->len);
		box->count += count;
		return count;
	}
	if (!box->count) {
		shca_env_frame_free(box->frame);
		box->frame = NULL;
	}
	return 0;
}

/* The local link, for what can't go in one copy. Takes over @frame if the link reaches its QP. */
static bool hand_over(struct shca_outbox *box, struct shca_frame *frame)
{
	struct shca_hca *hca = box->qp->hca;
	struct shca_route route;
	struct shca_qp *peer;
	struct shca_pkt pkt;

	if (!shca_pkt_parse(frame, &route, &pkt) ||
	    !shca_env_local_peer(hca, box->path, pkt.dest_qpn, &peer, &frame->vlan))
		return false;
	if (!shca_verb_is_response(pkt.verb))
		shca_qp_count(box->qp, SHCA_LOCAL_REQUESTS);
	box->engine->refusals = 0;
	frame->local = true;
	if (!peer) {
		shca_count(hca, SHCA_RX_DROPPED);
		shca_explain_no_qp(hca, box->qp, &pkt);
	} else if (peer->hca != hca) {
		shca_capture(peer->hca, frame);
	}
	if (!peer || !shca_qp_deliver(peer, frame, &pkt))
		shca_env_frame_free(frame);
	return true;
}

/* Takes over @frame, which has @count packets. Returns false as shca_outbox_send() does. */
bool shca_frame_send(struct shca_outbox *box, struct shca_frame *frame, u32 count)
{
	shca_capture(box->qp->hca, frame);
	if (box->engine->local && hand_over(box, frame))
		return true;
	/* What follows this frame has to take the wire too. */
	box->engine->local = false;
	return counts_as_sent(box, count, shca_env_xmit(box->qp, box->engine, box->path, frame));
}

/* Empties @box. Returns false, with the engine paused, if its packets have to be added again. */
bool shca_outbox_send(struct shca_outbox *box)
{
	struct shca_frame *frame = box->frame;
	u32 count = box->count;

	if (!frame)
		return true;
	box->frame = NULL;
	box->count = 0;
	shca_batch_close(frame, &box->path->route);
	if (unlikely(READ_ONCE(box->qp->hca->taps)) && count == 1)
		return shca_inject_packet(box, frame);
	return shca_frame_send(box, frame, count);
}

/* A message's first packet may have a header more, and then only one shorter can follow it. */
static u32 packets_for_a_frame(const struct shca_pkt *rest)
{
	return rest->flags & SHCA_FIRST && rest->verb != SHCA_SEND ? min(rest->npkts, 2U) :
								     rest->npkts;
}

static u32 packets_alike(const struct shca_pkt *rest)
{
	if (rest->flags & SHCA_FIRST || rest->npkts == 1)
		return 1;
	return rest->npkts - 1;
}

/*
 * Returns how many packets of @run are gone. If not all, either @payload has
 * faulted, or @engine is paused or stalled.
 */
u32 shca_send_run(struct shca_qp *qp, struct shca_engine *engine, const struct shca_path *path,
		  const struct shca_pkt *run, struct shca_cursor *payload)
{
	struct shca_outbox box = { .qp = qp, .engine = engine, .path = path };
	struct shca_pkt rest = *run, pkt;
	u32 added = 0, sent = 0, count;

	rest.route = &path->route;
	for (;;) {
		shca_pkt_head(&rest, &pkt, 1, qp->attr.mtu);
		if (!shca_outbox_takes(&box, &pkt) && !shca_outbox_send(&box))
			return sent;
		sent = added - box.count;
		count = shca_outbox_add(&box, &pkt, packets_alike(&rest), payload,
					packets_for_a_frame(&rest));
		added += count;
		if (!count || added == run->npkts)
			break;
		shca_pkt_skip(&rest, count, qp->attr.mtu);
	}
	return shca_outbox_send(&box) ? added : sent;
}
