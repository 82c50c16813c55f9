// SPDX-License-Identifier: GPL-2.0
/*
 * A doorbell runs its request in the caller, which is quickest for a program
 * that waits for it. But one that posts on and on would then pay a system call
 * and a frame for each. Its requests are handed to the worker, which waives the
 * doorbell, runs beside the program, and finds many at a time.
 */
#include "transport/qp.h"

#define FIRST_WAIT	32
#define BACKOFF_MAX	1024
/* Doorbells that are further apart cost the program next to nothing. */
#define PERIOD_MAX_NS	(200 * NSEC_PER_USEC)
/* The worker may take the program's own CPU, so the program gets this many periods first. */
#define HEAD_START	2

void shca_stream_init(struct shca_stream *stream)
{
	*stream = (struct shca_stream) { .wait = FIRST_WAIT, .backoff = FIRST_WAIT };
}

/* It has paid if the program has posted faster than with doorbells. */
static void judge_hand_over(const struct shca_qp *qp, struct shca_stream *stream)
{
	u64 requests = qp->requester.taken - stream->handed_at;
	bool paid = shca_env_now() - stream->rung_at < requests * stream->period * 3 / 4;

	stream->backoff = paid ? stream->backoff / 2 : min(2 * stream->backoff + 1, BACKOFF_MAX);
	stream->wait = paid ? 0 : stream->backoff;
	stream->handed = false;
	stream->rung_at = 0;
}

static bool decide(struct shca_qp *qp, struct shca_stream *stream)
{
	u32 awaited = shca_cq_polled(qp->send_cq) + data_race(qp->responder.msn);
	u64 now, period;

	if (stream->handed)
		judge_hand_over(qp, stream);
	if (awaited != stream->awaited) {
		stream->awaited = awaited;
		stream->rung_at = 0;
		return false;
	}
	if (stream->wait) {
		stream->wait--;
		return false;
	}

	now = shca_env_now();
	period = now - stream->rung_at;
	stream->rung_at = now;
	if (period > PERIOD_MAX_NS)
		return false;
	stream->period = period;
	stream->handed_at = qp->requester.taken;
	stream->handed = true;
	return true;
}

/*
 * For each doorbell, under the send engine's lock. Only on RC: programs count on
 * a datagram having left when its post returns.
 */
void shca_stream_doorbell(struct shca_qp *qp)
{
	struct shca_requester *req = &qp->requester;

	if (qp->service == SHCA_RC && !req->engine.paused_until && decide(qp, &req->stream))
		shca_engine_pause(&req->engine, HEAD_START * req->stream.period);
}
