/* SPDX-License-Identifier: GPL-2.0 */
/* Telling a program that posts in a stream from one that waits for each request. */
#ifndef SHCA_TRANSPORT_STREAM_H
#define SHCA_TRANSPORT_STREAM_H

#include "env.h"

/* Only ever a guess, so threads that post at once may race for it. */
struct shca_stream {
	u32 awaited;	/* changes when the program has had something to wait for */
	u32 handed_at;	/* the send ring's index at the last hand-over */
	u16 streak;	/* doorbells in a row without such a change */
	u16 wait;	/* of those doorbells, until the next hand-over */
	u16 backoff;
	bool handed;
};

void shca_stream_init(struct shca_stream *stream);
bool shca_stream_hands_over(struct shca_qp *qp);

#endif /* SHCA_TRANSPORT_STREAM_H */
