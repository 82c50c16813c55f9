// SPDX-License-Identifier: GPL-2.0
/* Why a send request has failed, or a response was of no use. */
#include "transport/explain.h"
#include "transport/requester.h"

/* How recent a word of the peer's has to be, besides our own wait, to be about this request. */
#define RECENT_NS NSEC_PER_SEC

static void tell_request(struct shca_story *story, const struct shca_swr *wr)
{
	shca_tell(story, "%s of %u bytes", shca_verb_name(wr->type->verb), wr->len);
	if (wr->type->verb != SHCA_SEND)
		shca_tell(story, " at 0x%llx with rkey 0x%x", wr->remote_addr, wr->rkey);
}

static void tell_length(struct shca_story *story, struct shca_qp *qp, const struct shca_swr *wr)
{
	const char *verb = shca_verb_name(wr->type->verb);
	u64 len = 0;
	u32 i;

	for (i = 0; i < wr->num_sge; i++)
		len += wr->sge[i].length;
	if (wr->send_flags & IB_SEND_INLINE && !wr->len)
		shca_tell(story, "%s has %u bytes inline, and the QP has room for %u", verb,
			  wr->refused_value, qp->sq.max_inline);
	else if (len > SHCA_MAX_MESSAGE)
		shca_tell(story, "%s of %llu bytes is above the limit of %u", verb, len,
			  SHCA_MAX_MESSAGE);
	else if (qp->service == SHCA_UD)
		shca_tell(story, "a datagram of %u bytes is above the port's MTU of %u", wr->len,
			  READ_ONCE(qp->hca->mtu));
	else
		shca_tell(story, "%s needs 8 bytes for its answer, and its SGEs have %llu", verb,
			  len);
}

static void tell_malformed(struct shca_story *story, struct shca_qp *qp, const struct shca_swr *wr)
{
	const struct shca_wr_type *on_rc = shca_wr_type(wr->refused_value, SHCA_RC);

	if (!wr->type->services && on_rc && on_rc->verb != SHCA_NO_VERB)
		shca_tell(story, "a QP of type %s has no opcode %u, which is a %s on RC",
			  shca_service_name(qp->service), wr->refused_value,
			  shca_verb_name(on_rc->verb));
	else if (!wr->type->services)
		shca_tell(story, "a QP of type %s has no opcode %u", shca_service_name(qp->service),
			  wr->refused_value);
	else if (wr->started)
		shca_tell(story, "the datagram's AH %u doesn't exist, or belongs to another PD",
			  wr->ud.ah);
	else
		shca_tell(story, "%s has %u SGEs, and the QP has room for %u",
			  shca_verb_name(wr->type->verb), wr->refused_value, qp->sq.max_sge);
}

static void tell_bind(struct shca_story *story, struct shca_qp *qp, const struct shca_swr *wr)
{
	const struct shca_bind *bind = &wr->bind;
	struct shca_sge range = { bind->addr, min_t(u64, bind->length, U32_MAX), bind->region };
	u32 access = IB_ACCESS_MW_BIND;

	if (bind->access & (IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC))
		access |= IB_ACCESS_LOCAL_WRITE;
	shca_tell(story, "binding window 0x%x to %llu bytes at 0x%llx", bind->window, bind->length,
		  bind->addr);
	if (!bind->length || !shca_tell_key(story, &qp->accessor, access, &range))
		shca_tell(story, ": this PD has no such window, or %s",
			  "it is of type 2 and bound or empty, or of type 1 and zero-based");
}

static void tell_key_request(struct shca_story *story, struct shca_qp *qp,
			     const struct shca_swr *wr)
{
	struct shca_sge range = { wr->arm.addr, min_t(u64, wr->arm.length, U32_MAX), wr->arm.lkey };

	switch (wr->type->opcode) {
	case IB_WR_BIND_MW:
		tell_bind(story, qp, wr);
		break;
	case IB_WR_LOCAL_INV:
		shca_tell(story, "key 0x%x can't be invalidated: %s", wr->inv_rkey,
			  "it is no bound window of type 2, nor a fast registration, of this PD");
		break;
	case IB_WR_REG_MR:
		shca_tell(story,
			  "key 0x%x is no fast registration of this PD with %llu bytes mapped",
			  wr->reg.key, wr->reg.length);
		break;
	default:
		shca_tell(story, "arming key 0x%x over %llu bytes at 0x%llx", wr->arm.key,
			  wr->arm.length, wr->arm.addr);
		if (!shca_tell_key(story, &qp->accessor, 0, &range))
			shca_tell(story,
				  ": its ticket is armed, or the region can't lend rights 0x%x",
				  wr->arm.access);
	}
}

static void tell_silence(struct shca_story *story, struct shca_qp *qp)
{
	u64 timeout = shca_recovery_timeout(qp->attr.timeout);

	shca_tell(story, ": QP %u at ", qp->attr.dest_qpn);
	shca_tell_gid(story, qp->attr.path.route.dgid);
	shca_tell(story, " did not answer PSN %u in %u tries of ",
		  qp->requester.unacked_psn & SHCA_PSN_MASK, qp->attr.retry_cnt + 1);
	shca_tell_time(story, timeout);
	if (READ_ONCE(qp->hca->down))
		shca_tell(story, "; our port is down");
	else if (READ_ONCE(qp->hca->taps) & BIT(SHCA_TAP_INJECTION))
		shca_tell(story, "; faults are being injected");
	else
		shca_env_quote_peer(qp, true, timeout + RECENT_NS, story);
}

static void tell_answer(struct shca_story *story, struct shca_qp *qp, u8 status)
{
	u32 peer = qp->attr.dest_qpn;

	if (status == IB_WC_RNR_RETRY_EXC_ERR) {
		shca_tell(story, ": QP %u was not ready %u times, and rnr_retry is %u", peer,
			  qp->attr.rnr_retry + 1, qp->attr.rnr_retry);
		if (!shca_env_quote_peer(qp, true, RECENT_NS, story))
			shca_tell(story, "; it had no receive posted");
	} else if (status == IB_WC_BAD_RESP_ERR) {
		shca_tell(story,
			  ": the answer of QP %u is of another kind or length; our MTU is %u", peer,
			  qp->attr.mtu);
	} else {
		shca_tell(story, " was refused by QP %u", peer);
		if (shca_env_quote_peer(qp, shca_requester_active(qp), RECENT_NS, story))
			return;
		shca_tell(story, ", for %s; `softhca explain` says more to its owner",
			  status == IB_WC_REM_ACCESS_ERR ? "its key, range or rights" :
			  status == IB_WC_REM_OP_ERR ? "a fault in its receive" :
			  "its length, its alignment or qp_access_flags");
	}
}

void shca_explain_request(struct shca_qp *qp, const struct shca_swr *wr, u8 status)
{
	struct shca_story story;

	if (status == IB_WC_WR_FLUSH_ERR) {
		shca_explain_flush(qp, wr->wr_id, false);
		return;
	}
	story.len = 0;
	if (wr->injected) {
		shca_tell(&story, "this status was injected");
	} else if (status == IB_WC_LOC_LEN_ERR) {
		tell_length(&story, qp, wr);
	} else if (status == IB_WC_LOC_QP_OP_ERR) {
		tell_malformed(&story, qp, wr);
	} else if (status == IB_WC_MW_BIND_ERR) {
		tell_key_request(&story, qp, wr);
	} else {
		tell_request(&story, wr);
		if (status == IB_WC_LOC_PROT_ERR)
			shca_tell_pieces(&story, &qp->accessor,
					 wr->type->scatters ? IB_ACCESS_LOCAL_WRITE : 0, wr->sge,
					 wr->num_sge);
		else if (status == IB_WC_RETRY_EXC_ERR)
			tell_silence(&story, qp);
		else
			tell_answer(&story, qp, status);
	}
	shca_explain_completion(qp, wr->wr_id, status, false, &story);
}

/* This says nothing of what the peer sends, so the peer doesn't quote it. */
void shca_explain_stale(struct shca_qp *qp, const struct shca_pkt *response)
{
	struct shca_note note = { qp->hca, qp, SHCA_NOTE_DROP, .gist = shca_explain_stale };
	struct shca_story story;

	if (shca_env_note_repeats(&note))
		return;
	story.len = 0;
	shca_tell(&story, "%s for PSN %u answers nothing: the next to be answered is %u",
		  shca_verb_name(response->verb), response->psn,
		  qp->requester.unacked_psn & SHCA_PSN_MASK);
	shca_env_note(&note, &story);
}
