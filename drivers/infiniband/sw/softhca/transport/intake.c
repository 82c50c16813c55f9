// SPDX-License-Identifier: GPL-2.0
/* A packet's way from the link to either engine, and the checks that it has to pass. */
#include "transport/explain.h"
#include "wire/batch.h"
#include "wire/icrc.h"

/* Whether @pkt comes from where @qp listens (IBA 9.6.1). */
bool shca_qp_accepts(const struct shca_qp *qp, const struct shca_pkt *pkt)
{
	const struct shca_route *own = &qp->attr.path.route;

	if (pkt->service != qp->service)
		return false;
	if (qp->service == SHCA_XRC && shca_verb_is_response(pkt->verb) == !!qp->xrcd)
		return false;
	if (qp->service == SHCA_UD)
		return pkt->qkey == qp->attr.qkey;
	return !memcmp(pkt->route->sgid, own->dgid, SHCA_GID_LEN) &&
	       !memcmp(pkt->route->dgid, own->sgid, SHCA_GID_LEN);
}

/* Whole messages, and no more of them than a brief slice takes. */
static bool is_small(const struct shca_frame *frame, const struct shca_pkt *first)
{
	/* A receive engine has sent it, and must not run a send engine. */
	if (frame->local && shca_verb_is_response(first->verb))
		return false;
	if (!frame->more)
		return (first->flags & SHCA_ONLY) == SHCA_ONLY;
	return first->flags & SHCA_FIRST && shca_batch_ends_message(frame) &&
	       frame->more * (first->len + SHCA_STEP_COST) < SHCA_BRIEF_BYTES;
}

/*
 * Queue @frame, whose first packet parsed as @pkt and whose others are for the
 * same engine. On failure it stays the caller's. Bottom halves are disabled, and
 * the caller keeps @qp from being freed.
 */
bool shca_qp_deliver(struct shca_qp *qp, struct shca_frame *frame, const struct shca_pkt *pkt)
{
	struct shca_engine *engine = shca_verb_is_response(pkt->verb) ?
				     &qp->requester.engine : &qp->responder.engine;
	bool small = is_small(frame, pkt), wanted;

	/* The engine checks again, under its lock. This spares its owner a stranger's packets. */
	wanted = shca_qp_is_ready_for(qp, pkt) && data_race(shca_qp_accepts(qp, pkt));
	if (!wanted || !shca_engine_push(engine, frame, !small)) {
		shca_qp_count_many(qp, SHCA_RX_DROPPED, frame->more + 1);
		if (wanted)
			shca_explain_drop(qp, "too many packets wait for QP %u, or for its cgroup",
					  qp->qpn);
		else
			shca_explain_stranger(qp, pkt);
		return false;
	}
	if (small)
		shca_env_dispatch(engine);
	else
		shca_engine_wake(engine);
	return true;
}

/* ib_core would take a short one for whole, and logs each of another version, with no limit. */
static bool is_mad(const struct shca_pkt *pkt, const u8 *payload)
{
	return pkt->len == SHCA_MAD_LEN && payload[0] == SHCA_MAD_BASE_VERSION;
}

/* Whether the current packet of @frame is well formed and for @qp. If not, it is counted. */
bool shca_qp_parse(struct shca_qp *qp, const struct shca_frame *frame, struct shca_route *route,
		   struct shca_pkt *pkt, struct shca_cursor *payload)
{
	*payload = shca_cursor_plain(shca_pkt_parse(frame, route, pkt), 0);
	if (!payload->buf) {
		shca_qp_count(qp, SHCA_RX_MALFORMED);
		shca_explain_drop(qp, "a packet has bad headers or a bad length");
	} else if (!shca_qp_accepts(qp, pkt)) {
		shca_qp_count(qp, SHCA_RX_DROPPED);
		shca_explain_stranger(qp, pkt);
	} else if (qp->qpn == SHCA_GSI_QPN && !is_mad(pkt, payload->buf) && shca_icrc_ok(frame)) {
		shca_qp_count(qp, SHCA_RX_MALFORMED);
		shca_explain_drop(qp, "a datagram of %u bytes for QP1 is no MAD", pkt->len);
	} else {
		return true;
	}
	return false;
}

/*
 * Last before a packet has any effect. The engines check the ICRC, so that the
 * receiver pays for it. If @may_grow, @run is the one that @engine expects. It then
 * grows by the packets that continue it, and @frame is left at the last of those.
 */
bool shca_qp_verify(struct shca_qp *qp, struct shca_engine *engine, bool may_grow,
		    struct shca_frame *frame, struct shca_pkt *run, struct shca_cursor *payload)
{
	u32 mtu = qp->attr.mtu;
	bool ok = shca_icrc_ok(frame);

	if (ok && may_grow && frame->more && !(run->flags & SHCA_ONLY) && run->len == mtu) {
		shca_batch_extend(frame, run, shca_engine_packets(engine, mtu));
		*payload = shca_cursor_pieces(payload->buf, mtu, frame->stride);
	}
	engine->budget -= run->len;
	shca_qp_count_many(qp, ok ? SHCA_RCVD_PKTS : SHCA_RX_ICRC_ERRORS, run->npkts);
	if (ok)
		trace_softhca_packet(qp->qpn, false, run->verb, run->psn, run->npkts, run->len);
	else
		shca_explain_drop(qp, "%s with PSN %u has a wrong ICRC", shca_verb_name(run->verb),
				  run->psn);
	return ok;
}
