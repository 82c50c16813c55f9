/* SPDX-License-Identifier: GPL-2.0 */
/* Telling a program that posts in a stream from one that waits for each request. */
#ifndef SHCA_TRANSPORT_STREAM_H
#define SHCA_TRANSPORT_STREAM_H

#include "env.h"

struct shca_stream {
	u64 rung_at;	/* the last doorbell, if it was part of a streak */
	u64 paused_until;
	u32 period;	/* between two of those, in ns */
	u32 awaited;	/* changes when the program has had something to wait for */
	u32 handed_at;	/* requests taken, at the last hand-over */
	u16 wait;	/* doorbells in streaks, until the next hand-over */
	u16 backoff;
	bool handed;
};

void shca_stream_init(struct shca_stream *stream);
void shca_stream_doorbell(struct shca_qp *qp);
void shca_stream_polled(struct shca_qp *qp);

#endif /* SHCA_TRANSPORT_STREAM_H */
