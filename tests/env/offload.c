// SPDX-License-Identifier: GPL-2.0
/* What the stack does to UDP datagrams: it cuts batches up, and merges packets into them. */
#include "rig.h"
#include "wire/batch.h"

#define IPV4_ID_AT 4

static u32 headers_len(const struct shca_frame *frame)
{
	return shca_ip_len(shca_ip_is_v4(frame->data));
}

static void set_lengths(u8 *ip, u32 len)
{
	u32 udp = shca_ip_len(shca_ip_is_v4(ip)) - SHCA_UDP_LEN;

	if (shca_ip_is_v4(ip))
		put_unaligned_be16(len, ip + 2);
	else
		put_unaligned_be16(len - udp, ip + 4);
	put_unaligned_be16(len - udp, ip + udp + 4);
}

static void add_to_id(u8 *ip, u32 count)
{
	if (shca_ip_is_v4(ip))
		put_unaligned_be16(get_unaligned_be16(ip + IPV4_ID_AT) + count, ip + IPV4_ID_AT);
}

/* The current packet of @batch, as it is on the link. */
struct shca_frame *rig_segment(const struct shca_frame *batch)
{
	u32 headers = headers_len(batch), size;
	const u8 *bth = shca_frame_packet(batch, &size);
	struct shca_frame *frame = env_frame(NULL, headers + size);

	memcpy(frame->data, batch->data, headers);
	memcpy(frame->data + headers, bth, size);
	set_lengths(frame->data, frame->len);
	add_to_id(frame->data, batch->index);
	return frame;
}

/* Whether @packet has the headers of @batch, with an identification that is @later. */
static bool follows(const struct shca_frame *batch, const struct shca_frame *packet, u32 later)
{
	u8 expected[SHCA_IPV6_LEN + SHCA_UDP_LEN];

	memcpy(expected, batch->data, headers_len(batch));
	set_lengths(expected, packet->len);
	add_to_id(expected, later);
	/* Nothing here looks at the header's checksum. */
	if (shca_ip_is_v4(expected))
		memcpy(expected + 10, packet->data + 10, 2);
	return !memcmp(expected, packet->data, headers_len(batch));
}

/* A new batch of both, or NULL if they don't go together. */
struct shca_frame *rig_merge(const struct shca_frame *batch, const struct shca_frame *packet)
{
	u32 headers = headers_len(batch), count = batch->more + 1;
	u32 stride = batch->stride ?: batch->len - headers;
	struct shca_frame *both;
	struct shca_route route;

	if (!shca_ip_parse(batch->data, batch->len, &route) || stride < SHCA_BTH_LEN ||
	    packet->len <= headers || packet->len - headers > stride ||
	    batch->len != headers + count * stride || count == SHCA_BATCH_PACKETS ||
	    batch->len + packet->len > U16_MAX ||
	    !(follows(batch, packet, count) || follows(batch, packet, 0)))
		return NULL;

	both = env_frame(NULL, batch->len + packet->len - headers);
	memcpy(both->data, batch->data, batch->len);
	memcpy(both->data + batch->len, packet->data + headers, packet->len - headers);
	set_lengths(both->data, both->len);
	CHECK(shca_batch_open(both, stride));
	CHECK_EQ(both->more, count);
	return both;
}
