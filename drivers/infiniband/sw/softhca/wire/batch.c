// SPDX-License-Identifier: GPL-2.0
/* Filling a batch, and taking one apart. */
#include "caps.h"
#include "wire/batch.h"
#include "wire/icrc.h"

#define BTH_QPN_AT	4
#define BTH_PSN_AT	8

static u32 bytes_of_packets(const struct shca_frame *frame)
{
	return frame->len - shca_ip_len(shca_ip_is_v4(frame->data));
}

/* Whether a packet of @size bytes may follow those that @frame has been filled with. */
bool shca_batch_takes(const struct shca_frame *frame, u32 size)
{
	return size <= frame->stride &&
	       bytes_of_packets(frame) == (frame->index + 1) * frame->stride;
}

/* The last word of a BTH, with a PSN that is @later. */
static u32 psn_word(const u8 *bth, u32 later)
{
	u32 word = get_unaligned_be32(bth + BTH_PSN_AT);

	return (word & ~SHCA_PSN_MASK) | ((word + later) & SHCA_PSN_MASK);
}

/* The only header that a message's middle can have behind its BTH. */
static u32 xrceth(const u8 *bth)
{
	return get_unaligned_be32(bth + SHCA_BTH_LEN);
}

/*
 * Write the headers of @count packets, and return where the first payload goes.
 * They differ in their PSNs alone, so more than one are from a message's middle.
 * Until shca_batch_end(), @frame is as it was.
 */
u8 *shca_batch_begin(struct shca_frame *frame, const struct shca_pkt *pkt, u32 size, u32 count)
{
	u8 *bth = frame->data + (frame->len ?: shca_ip_len(pkt->route->ipv4));
	u8 *payload = shca_pkt_build(bth, pkt);
	u32 i;

	if (!frame->len)
		shca_ip_build(frame->data, pkt->route, size);
	for (i = 1; i < count; i++) {
		memcpy(bth + i * size, bth, BTH_PSN_AT);
		put_unaligned_be32(psn_word(bth, i), bth + i * size + BTH_PSN_AT);
		if (payload != bth + SHCA_BTH_LEN)
			put_unaligned_be32(xrceth(bth), bth + i * size + SHCA_BTH_LEN);
	}
	return payload;
}

void shca_batch_end(struct shca_frame *frame, u32 size, u32 count)
{
	while (count--) {
		if (frame->len) {
			frame->index++;
		} else {
			frame->len = shca_ip_len(shca_ip_is_v4(frame->data));
			frame->stride = size;
		}
		frame->len += size;
		shca_icrc_set(frame);
	}
}

/* Leaves @frame as a receiver finds it. */
void shca_batch_close(struct shca_frame *frame, const struct shca_route *route)
{
	if (frame->index)
		shca_ip_build(frame->data, route, bytes_of_packets(frame));
	else
		frame->stride = 0;
	frame->more = frame->index;
	frame->index = 0;
}

/* Take @frame, which holds its IP and UDP headers, for a batch. Fails if it can't be ours. */
bool shca_batch_open(struct shca_frame *frame, u32 stride)
{
	u32 bytes = bytes_of_packets(frame);

	if (stride < SHCA_BTH_LEN || stride > SHCA_MAX_MTU + SHCA_MAX_OVERHEAD || !bytes ||
	    bytes > stride * SHCA_BATCH_PACKETS)
		return false;
	frame->stride = stride;
	frame->more = (bytes - 1) / stride;
	return true;
}

/* Which engine of which QP the current packet is for. A stub is for none. */
static u32 addressee(const struct shca_frame *frame)
{
	u32 size;
	const u8 *bth = shca_frame_packet(frame, &size);

	if (size < SHCA_BTH_LEN)
		return U32_MAX;
	return (get_unaligned_be32(bth + BTH_QPN_AT) & SHCA_QPN_MASK) << 1 |
	       shca_verb_is_response(shca_opcode_meaning(bth[0]).verb);
}

/*
 * The stack merges whatever comes from one UDP port. End @frame before the first
 * packet that is for somebody else, if there is one, and make @rest start there.
 */
bool shca_batch_split(struct shca_frame *frame, struct shca_frame *rest)
{
	u32 first = addressee(frame);

	*rest = *frame;
	while (shca_batch_next(rest)) {
		if (addressee(rest) != first) {
			frame->more -= rest->more + 1;
			return true;
		}
	}
	return false;
}

/*
 * @run is the current packet, from a message's middle. Go on, for up to @most
 * packets in all, over those that continue it and have a good ICRC.
 */
void shca_batch_extend(struct shca_frame *frame, struct shca_pkt *run, u32 most)
{
	struct shca_frame next = *frame;
	bool has_xrceth = run->service == SHCA_XRC && !shca_verb_is_response(run->verb);
	u32 len = run->len, size;
	const u8 *first = shca_frame_packet(frame, &size);

	while (run->npkts < most && shca_batch_next(&next)) {
		const u8 *bth = shca_frame_packet(&next, &size);

		if (size != frame->stride || memcmp(bth, first, BTH_PSN_AT) ||
		    psn_word(bth, 0) != psn_word(first, run->npkts) ||
		    (has_xrceth && xrceth(bth) != xrceth(first)) || !shca_icrc_ok(&next))
			break;
		shca_batch_next(frame);
		run->npkts++;
		run->len += len;
	}
}

bool shca_batch_ends_message(const struct shca_frame *frame)
{
	struct shca_frame last = *frame;
	u32 size;

	last.index += last.more;
	return shca_opcode_meaning(*shca_frame_packet(&last, &size)).flags & SHCA_LAST;
}
