/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A batch is how the stack's UDP segmentation and receive offloads see several
 * packets: one IP and UDP header, and then each packet from its BTH to its ICRC.
 * All have one size, but the last may be shorter. On the link, each has headers
 * of its own, with the next IPv4 identification.
 */
#ifndef SHCA_WIRE_BATCH_H
#define SHCA_WIRE_BATCH_H

#include "wire/packet.h"

#define SHCA_BATCH_PACKETS 128

bool shca_batch_takes(const struct shca_frame *frame, u32 size);
u8 *shca_batch_begin(struct shca_frame *frame, const struct shca_pkt *pkt, u32 size, u32 count);
void shca_batch_end(struct shca_frame *frame, u32 size, u32 count);
void shca_batch_close(struct shca_frame *frame, const struct shca_route *route);
bool shca_batch_open(struct shca_frame *frame, u32 stride);
bool shca_batch_split(struct shca_frame *frame, struct shca_frame *rest);
void shca_batch_extend(struct shca_frame *frame, struct shca_pkt *run, u32 most);
bool shca_batch_ends_message(const struct shca_frame *frame);

/* Go on to the next packet, if there is one. */
static inline bool shca_batch_next(struct shca_frame *frame)
{
	if (!frame->more)
		return false;
	frame->more--;
	frame->index++;
	return true;
}

static inline void shca_batch_back_to(struct shca_frame *frame, u8 index)
{
	frame->more += frame->index - index;
	frame->index = index;
}

#endif /* SHCA_WIRE_BATCH_H */
