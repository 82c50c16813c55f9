// SPDX-License-Identifier: GPL-2.0
/* What has to hold of memory, of completions and of the engines, whatever the input. */
#include "scene.h"

#define CHUNK 4096

void oracle_fill(struct rig_mr *mr, u64 offset, u64 len, u8 byte)
{
	u8 bytes[CHUNK];

	memset(bytes, byte, min_t(u64, len, CHUNK));
	for (u64 at = 0; at < len; at += CHUNK)
		rig_mr_write(mr, offset + at, bytes, min_t(u64, len - at, CHUNK));
}

void oracle_check_filled(const struct rig_mr *mr, u64 offset, u64 len, u8 byte)
{
	u8 bytes[CHUNK];

	for (u64 at = 0; at < len; at += CHUNK) {
		u32 step = min_t(u64, len - at, CHUNK);

		rig_mr_read(mr, offset + at, bytes, step);
		CHECK_THAT(bytes[0] == byte && !memcmp(bytes, bytes + 1, step - 1),
			   "region %#x was written without a key that allows it", mr->key.value);
	}
}

/* Eight in a row don't come about by chance. */
static bool has_run_of(const u8 *bytes, u32 len, u8 byte)
{
	const u8 *end = bytes + len;

	for (const u8 *at = bytes; (at = memchr(at, byte, end - at)) && end - at >= 8; at++)
		if (get_unaligned_be64(at) == byte * 0x0101010101010101ULL)
			return true;
	return false;
}

static void check_bytes(const u8 *bytes, u32 len)
{
	CHECK_THAT(!has_run_of(bytes, len, SECRET), "memory was read without a key that allows it");
	CHECK_THAT(!has_run_of(bytes, len, ENV_POISON), "uninitialised memory was given away");
}

void oracle_check_frame(const struct shca_frame *frame)
{
	check_bytes(frame->data, frame->len);
}

/* On the local link, this is where a secret would turn up. */
void oracle_check_innocent(const struct rig_mr *mr)
{
	for (u32 i = 0; i < mr->pages.count; i++)
		check_bytes(mr->memory[i], BIT(mr->pages.shift));
}

void oracle_check_memory(const struct side *side)
{
	oracle_check_filled(side->foreign, 0, side->foreign->key.extent.length, SECRET);
	oracle_check_filled(side->read_only, 0, side->read_only->key.extent.length, READ_ONLY);
	if (!scene.wild)
		oracle_check_filled(side->private, 0, side->private->key.extent.length, SECRET);
	oracle_check_innocent(side->open[0]);
	oracle_check_innocent(side->open[1]);
	oracle_check_innocent(side->paged);
}

/* These two follow the tracepoints, so they hold whatever is written over the rings. */
void oracle_taken(u32 qpn, bool receive, u64 wr_id)
{
	struct taken *taken = &scene_end(qpn)->taken[receive];

	/* A QP holds one receive, and far fewer sends than this. */
	if (taken->end - taken->first == (receive ? 1 : SCENE_TAKEN))
		taken->first++;
	taken->wr_id[taken->end++ % SCENE_TAKEN] = wr_id;
}

void oracle_completed(u32 qpn, bool receive, u64 wr_id, u8 status)
{
	struct taken *taken = &scene_end(qpn)->taken[receive];

	TRACE("qp %#x completes %s %llu: status %u", qpn, receive ? "receive" : "request", wr_id,
	      status);
	CHECK(status <= IB_WC_RNR_RETRY_EXC_ERR);
	do {
		CHECK_THAT(taken->first != taken->end, "%llu completes twice, or out of order",
			   wr_id);
	} while (taken->wr_id[taken->first++ % SCENE_TAKEN] != wr_id);
}

/* An honest program has found @wc on a CQ. */
void oracle_polled(struct side *side, const struct ib_uverbs_wc *wc)
{
	struct request *request = &scene.requests[wc->wr_id % SCENE_REQUESTS];
	struct end *end = request->end;

	CHECK(wc->wr_id < scene.request_count);
	CHECK_THAT(!request->over, "%llu completes twice, or after a reset", wc->wr_id);
	request->over = true;
	CHECK_EQ(!!(wc->opcode & IB_WC_RECV), request->receive);
	CHECK(request->signalled || wc->status != IB_WC_SUCCESS);
	/* Then a copy has run past the end of its list. */
	CHECK(!request->sound || wc->status != IB_WC_LOC_PROT_ERR);
	if (end) {
		CHECK_EQ(wc->qp_num, end->qp->qpn);
		CHECK(wc->wr_id >= end->next_wr_id[request->receive]);
		end->next_wr_id[request->receive] = wc->wr_id + 1;
	}
	if (wc->status != IB_WC_SUCCESS)
		return;
	if (request->grants)
		request->grants->granted = true;
	if (request->recalls)
		lending_take_back(request->recalls);
	if (wc->wc_flags & IBV_WC_WITH_INV)
		lending_invalidated(side, wc->ex.invalidate_rkey);
}

/* Nothing that was posted to @end may complete from here on. */
void oracle_reset(struct end *end)
{
	requests_poll_all();
	end->rig->events = 0;
	for (u32 i = 0; i < 2; i++)
		end->taken[i].first = end->taken[i].end;
	for (u32 i = 0; i < scene.request_count; i++)
		if (scene.requests[i].end == end)
			scene.requests[i].over = true;
}

void oracle_check_flushed(const struct end *end)
{
	CHECK_EQ(end->qp->requester.in_flight_count, 0);
	CHECK(!end->qp->responder.has_wr);
	if (scene.wild || end->rig->send_cq->overruns || end->rig->recv_cq->overruns)
		return;
	for (u32 i = 0; i < scene.request_count; i++) {
		const struct request *request = &scene.requests[i];

		CHECK_THAT(request->end != end || request->over || !request->signalled,
			   "%u never completes", i);
	}
}

/* No event is left, so whatever an engine still has to do, it has forgotten. */
void oracle_check_at_rest(const struct end *end)
{
	const struct shca_qp *qp = end->qp;
	const struct shca_requester *req = &qp->requester;
	const struct shca_responder *resp = &qp->responder;
	enum ib_qp_state state = shca_qp_state(qp);

	test_context("qp %#x at rest", qp->qpn);
	CHECK(!req->engine.inbox.count && !req->engine.delayed_count);
	CHECK(!resp->engine.inbox.count && !resp->engine.delayed_count && !resp->held_count);
	CHECK(!resp->replying);
	/* Without a timeout, a request waits for its answer for ever. */
	if (!shca_qp_is_reliable(qp) || qp->attr.timeout || state == IB_QPS_ERR) {
		CHECK_EQ(req->in_flight_count, 0);
		if (end_sends(end) && !scene.wild && state != IB_QPS_SQD)
			CHECK_EQ(shca_ring_waiting(&qp->sq.ring), 0);
	}
	test_context("%s", "");
}
