// SPDX-License-Identifier: GPL-2.0
/*
 * A doorbell runs its request in the caller, which is quickest for a program
 * that waits for it. But one that posts on and on would then pay a system call
 * and a frame for each. Its requests are handed to the worker, which waives the
 * doorbell, runs beside the program, and finds many at a time.
 */
#include "transport/qp.h"

#define STREAK_MIN	2
#define FIRST_WAIT	32
#define BACKOFF_MAX	1024
/* Fewer requests than this don't pay for waking a thread. */
#define GAIN_MIN	4

void shca_stream_init(struct shca_stream *stream)
{
	*stream = (struct shca_stream) { .wait = FIRST_WAIT, .backoff = FIRST_WAIT };
}

static u32 posted(const struct shca_qp *qp)
{
	return READ_ONCE(qp->sq.ring.shared->producer_index);
}

/* With no CPU to spare, the worker only gets in the program's way. */
static void judge_hand_over(const struct shca_qp *qp, struct shca_stream *stream)
{
	bool gained = ((posted(qp) - stream->handed_at) & qp->sq.ring.mask) > GAIN_MIN;

	stream->backoff = gained ? stream->backoff / 2 : min(2 * stream->backoff + 1, BACKOFF_MAX);
	stream->wait = gained ? 0 : stream->backoff;
	stream->handed = false;
}

static bool decide(struct shca_qp *qp, struct shca_stream *stream)
{
	u32 awaited = shca_cq_polled(qp->send_cq) + qp->responder.msn;

	if (stream->handed)
		judge_hand_over(qp, stream);
	if (awaited != stream->awaited) {
		stream->awaited = awaited;
		stream->streak = 0;
	}
	if (stream->streak < STREAK_MIN) {
		stream->streak++;
		return false;
	}
	if (stream->wait) {
		stream->wait--;
		return false;
	}
	stream->handed_at = posted(qp);
	stream->handed = true;
	return true;
}

/* Only on RC: programs count on a datagram having left when its post returns. */
bool shca_stream_hands_over(struct shca_qp *qp)
{
	return qp->service == SHCA_RC && shca_qp_state(qp) == IB_QPS_RTS &&
	       data_race(decide(qp, &qp->requester.stream));
}
