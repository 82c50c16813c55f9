// SPDX-License-Identifier: GPL-2.0
/* Why the responder has refused a request, or has not looked at a packet at all. */
#include "transport/explain.h"

static u32 rights_for(const struct shca_pkt *run)
{
	switch (run->verb) {
	case SHCA_WRITE:
	case SHCA_ATOMIC_WRITE:
		return IB_ACCESS_REMOTE_WRITE;
	case SHCA_READ:
		return IB_ACCESS_REMOTE_READ;
	case SHCA_CMP_SWAP:
	case SHCA_FETCH_ADD:
		return IB_ACCESS_REMOTE_ATOMIC;
	case SHCA_FLUSH:
		return run->flush_type & SHCA_FLUSH_PERSISTENT ? IB_ACCESS_FLUSH_PERSISTENT :
								 IB_ACCESS_FLUSH_GLOBAL;
	default:
		return 0;
	}
}

static bool is_atomic(const struct shca_pkt *run)
{
	return run->verb == SHCA_CMP_SWAP || run->verb == SHCA_FETCH_ADD;
}

static struct shca_sge range_of(struct shca_qp *qp, const struct shca_pkt *run)
{
	if (run->verb == SHCA_WRITE && !(run->flags & SHCA_FIRST))
		return qp->responder.target;
	return (struct shca_sge) { run->va, is_atomic(run) ? 8 : run->dma_len, run->rkey };
}

static void tell_access(struct shca_story *story, u8 verb, const struct shca_sge *range)
{
	shca_tell(story, "%s of %u bytes at 0x%llx", shca_verb_name(verb), range->length,
		  range->addr);
}

static void tell_bad_access(struct shca_story *story, const struct shca_accessor *who, u8 verb,
			    u32 access, const struct shca_sge *range)
{
	tell_access(story, verb, range);
	if (!shca_tell_key(story, who, access, range))
		shca_tell(story, ": key 0x%x is good, but %s", range->key,
			  "it is in its one use, or the process has no such memory");
}

/* What the checks before any operation have found, if anything. */
static bool tell_misplaced(struct shca_story *story, struct shca_qp *qp, const struct shca_pkt *run)
{
	const char *verb = shca_verb_name(run->verb);
	u8 begun = qp->responder.verb;

	if (run->verb == SHCA_NO_VERB || run->flags & SHCA_SKIP)
		shca_tell(story, "the packet has an opcode that is reserved, or out of place");
	else if (qp->xrcd && !xa_load(&qp->xrcd->srqs, run->srqn))
		shca_tell(story, "%s for SRQ %u: this XRC domain has none", verb, run->srqn);
	else if (run->flags & SHCA_FIRST && begun)
		shca_tell(story, "%s begins before a %s has ended", verb, shca_verb_name(begun));
	else if (!(run->flags & SHCA_FIRST) && begun != run->verb)
		shca_tell(story, "part of a %s, whose first packet is missing", verb);
	else if (qp->service != SHCA_UD && !shca_pkt_fits_mtu(run, qp->attr.mtu))
		shca_tell(story, "%s has %u bytes in %u packets, and path_mtu is %u at this end",
			  verb, run->len, run->npkts, qp->attr.mtu);
	else
		return false;
	return true;
}

static void tell_invalid(struct shca_story *story, struct shca_qp *qp, const struct shca_pkt *run)
{
	bool is_word = is_atomic(run) || run->verb == SHCA_ATOMIC_WRITE;
	struct shca_sge range = range_of(qp, run);
	u32 access = rights_for(run);

	if (tell_misplaced(story, qp, run))
		return;
	tell_access(story, run->verb, &range);
	if (run->verb != SHCA_FLUSH && access && !(qp->attr.access & access)) {
		shca_tell(story, " needs ");
		shca_tell_rights(story, access);
		shca_tell(story, " in qp_access_flags of QP %u", qp->qpn);
	} else if ((is_atomic(run) || run->verb == SHCA_READ) && !qp->attr.max_dest_rd_atomic) {
		shca_tell(story, ": max_dest_rd_atomic of QP %u is 0", qp->qpn);
	} else if (is_word && run->len == (is_atomic(run) ? 0 : sizeof(u64))) {
		shca_tell(story, " is not aligned to 8 bytes");
	} else {
		shca_tell(story, " is malformed: it carries %u bytes",
			  qp->responder.received + run->len);
	}
}

static void tell_too_long(struct shca_story *story, struct shca_qp *qp, const struct shca_pkt *run)
{
	const struct shca_responder *resp = &qp->responder;

	shca_tell(story, "SEND of %s%llu bytes", run->flags & SHCA_LAST ? "" : "more than ",
		  (u64)resp->received + run->len);
	if (qp->service == SHCA_UD)
		shca_tell(story, ", behind a GRH of %u,", SHCA_GRH_LEN);
	shca_tell(story, " doesn't fit a receive of %llu bytes", resp->wr->capacity);
}

/* Without a @run, it is the data of @reply that can't be had. */
void shca_tell_refusal(struct shca_story *story, struct shca_qp *qp, const struct shca_pkt *run,
		       const struct shca_reply *reply, enum shca_outcome outcome)
{
	const struct shca_responder *resp = &qp->responder;
	struct shca_sge range = run ? range_of(qp, run) : reply->source;

	story->len = 0;
	if (!run) {
		tell_bad_access(story, reply->who, SHCA_READ, IB_ACCESS_REMOTE_READ, &range);
	} else if (outcome == SHCA_BAD_RKEY && run->verb == SHCA_SEND) {
		shca_tell(story, "SEND can't invalidate key 0x%x: %s", run->inv_rkey,
			  "it is no window of type 2 that this QP has bound");
	} else if (outcome == SHCA_BAD_RKEY) {
		tell_bad_access(story, reply->who ?: resp->who, run->verb, rights_for(run), &range);
	} else if (outcome == SHCA_TOO_LONG) {
		tell_too_long(story, qp, run);
	} else if (outcome == SHCA_BAD_LKEY) {
		shca_tell(story, "the receive for a SEND");
		shca_tell_pieces(story, &qp->rq->accessor, IB_ACCESS_LOCAL_WRITE, resp->wr->sge,
				 resp->wr->num_sge);
	} else if (outcome == SHCA_BAD_WQE) {
		shca_tell(story, "the receive has more than %u SGEs", qp->rq->max_sge);
	} else if (outcome == SHCA_NOT_READY && run->verb == SHCA_READ) {
		shca_tell(story, "there is no memory to keep the answer to a use-once READ");
	} else if (outcome == SHCA_NOT_READY) {
		shca_tell(story, "%s found no receive posted to %sQP %u", shca_verb_name(run->verb),
			  shca_qp_has_srq(qp) ? "the SRQ of " : "", qp->qpn);
	} else if (outcome == SHCA_UNREADABLE) {
		shca_tell(story, "the sender's own buffer has gone");
	} else {
		tell_invalid(story, qp, run);
	}
}

/* A refusal that neither a completion nor an event tells of. */
void shca_explain_refused(struct shca_qp *qp, const struct shca_pkt *run,
			  const struct shca_reply *reply, enum shca_outcome outcome)
{
	static const u8 gists[SHCA_OUTCOMES];
	struct shca_note note = { qp->hca, qp, SHCA_NOTE_DROP, .responder = qp->qpn };
	struct shca_story story;

	/* Each bad key is a story of its own, so only a flood of those is cut short. */
	note.gist = outcome == SHCA_BAD_RKEY ? NULL : &gists[outcome];
	if (shca_env_note_repeats(&note))
		return;
	shca_tell_refusal(&story, qp, run, reply, outcome);
	shca_env_note(&note, &story);
}

/* @qp doesn't accept @pkt, or is in no state to. Its attributes may be changing. */
void shca_explain_stranger(struct shca_qp *qp, const struct shca_pkt *pkt)
{
	struct shca_note note = { qp->hca, qp, SHCA_NOTE_DROP, .responder = qp->qpn,
				  .gist = shca_explain_stranger };
	enum ib_qp_state state = shca_qp_state(qp);
	struct shca_story story;

	if (shca_env_note_repeats(&note))
		return;
	story.len = 0;
	shca_tell(&story, "%s from ", shca_verb_name(pkt->verb));
	shca_tell_gid(&story, pkt->route->sgid);
	if (!shca_qp_is_ready_for(qp, pkt)) {
		shca_tell(&story, ": QP %u is in state %s", qp->qpn, shca_state_name(state));
	} else if (pkt->service != qp->service) {
		shca_tell(&story, " is %s, and QP %u is %s", shca_service_name(pkt->service),
			  qp->qpn, shca_service_name(qp->service));
	} else if (qp->service == SHCA_UD) {
		shca_tell(&story, " has Q_Key 0x%x, and QP %u has 0x%x", pkt->qkey, qp->qpn,
			  qp->attr.qkey);
	} else if (qp->service == SHCA_XRC && shca_verb_is_response(pkt->verb) == !!qp->xrcd) {
		shca_tell(&story, ": QP %u is an XRC %s", qp->qpn,
			  qp->xrcd ? "target" : "initiator");
	} else {
		shca_tell(&story, " to ");
		shca_tell_gid(&story, pkt->route->dgid);
		shca_tell(&story, ": QP %u connects ", qp->qpn);
		shca_tell_gid(&story, qp->attr.path.route.dgid);
		shca_tell(&story, " to ");
		shca_tell_gid(&story, qp->attr.path.route.sgid);
	}
	shca_env_note(&note, &story);
}
