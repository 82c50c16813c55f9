// SPDX-License-Identifier: GPL-2.0
/*
 * A doorbell runs its request in the caller, which is quickest for a program
 * that waits for it. But one that posts on and on would then pay a system call
 * and a frame for each. Its requests are handed to the worker, which waives the
 * doorbell, runs beside the program, and finds many at a time.
 */
#include "transport/qp.h"

#define FIRST_WAIT	16
#define BACKOFF_MAX	1024
/* Doorbells that are further apart cost the program next to nothing. */
#define PERIOD_MAX_NS	(200 * NSEC_PER_USEC)
/* The worker may take the program's own CPU, so the program gets this many periods first. */
#define HEAD_START	2
/* So many doorbells saved are worth it, though the time may have gone to other QPs. */
#define SURE_GAIN	16
/* A program with so many completions to poll is posting far ahead, to many QPs. */
#define FAR_AHEAD	512
#define FAR_AHEAD_NS	(10 * NSEC_PER_USEC)

void shca_stream_init(struct shca_stream *stream)
{
	*stream = (struct shca_stream) { .wait = FIRST_WAIT, .backoff = FIRST_WAIT };
}

/* It has paid if the program has posted faster than with doorbells. */
static bool has_paid(const struct shca_qp *qp, struct shca_stream *stream, u64 now)
{
	u64 requests = qp->requester.taken - stream->handed_at;
	bool faster = now - stream->rung_at < requests * stream->period * 3 / 4;
	bool paid = requests >= SURE_GAIN || (requests > HEAD_START && faster);

	stream->backoff = paid ? stream->backoff / 2 : min(2 * stream->backoff + 1, BACKOFF_MAX);
	stream->wait = paid ? 0 : stream->backoff;
	stream->rung_at = paid ? now : 0;
	return paid;
}

/* Whether this is the third doorbell in quick succession, with no wait between them. */
static bool begins(struct shca_qp *qp, struct shca_stream *stream)
{
	u32 left, polled = shca_cq_polled(qp->send_cq, &left);
	/* Only a hint, so the receive engine's lock is not needed. */
	u32 awaited = polled + data_race(qp->responder.msn);
	u64 last = stream->rung_at;

	if (awaited != stream->awaited) {
		stream->awaited = awaited;
		stream->rung_at = 0;
		return false;
	}
	if (stream->wait) {
		stream->wait--;
		return false;
	}
	stream->rung_at = shca_env_now();
	stream->period = stream->rung_at - last;
	return stream->rung_at - last <= PERIOD_MAX_NS;
}

/*
 * Beside a long copy a doorbell costs little, and a second CPU would only spin.
 * But a program must not do so many that it never gets round to its CQ.
 */
static bool is_far_ahead(struct shca_qp *qp, struct shca_stream *stream)
{
	u32 left;

	shca_cq_polled(qp->send_cq, &left);
	stream->period = FAR_AHEAD_NS;
	return left >= FAR_AHEAD;
}

/*
 * For each doorbell, under the send engine's lock. Only if reliable: programs count on
 * a datagram having left when its post returns.
 */
void shca_stream_doorbell(struct shca_qp *qp)
{
	struct shca_requester *req = &qp->requester;
	struct shca_stream *stream = &req->stream;

	if (!shca_qp_is_reliable(qp) || req->engine.paused_until)
		return;
	/* The stock provider rings regardless. Its first doorbell after the pause does the work. */
	if (stream->handed && stream->handed_at == req->taken)
		return;
	if (req->last_len > SHCA_BRIEF_BYTES)
		stream->handed = is_far_ahead(qp, stream);
	else if (stream->handed)
		stream->handed = has_paid(qp, stream, shca_env_now());
	else
		stream->handed = begins(qp, stream);
	if (!stream->handed)
		return;

	stream->handed_at = req->taken;
	shca_engine_pause(&req->engine, HEAD_START * stream->period);
	stream->paused_until = req->engine.paused_until;
	if (!req->engine.local)
		shca_cq_ask_for_help(qp->send_cq, &req->engine);
}

/* The program has found its CQ empty, so it has no use for a head start. */
void shca_stream_polled(struct shca_qp *qp)
{
	struct shca_requester *req = &qp->requester;

	if (req->engine.paused_until == req->stream.paused_until)
		req->engine.paused_until = 0;
}
