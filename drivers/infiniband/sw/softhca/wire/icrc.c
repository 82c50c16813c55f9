// SPDX-License-Identifier: GPL-2.0
/* The invariant CRC of RoCEv2 (IBA 7.8.1 and A17.3.3). */
#include "wire/icrc.h"
#include "wire/packet.h"

#define LRH_LEN 8

/* A packet up to this size is copied whole, since starting a second CRC costs more. */
#define SHORT_PACKET 128

/* Turn the headers of a batch into those of one packet, whose identification is @later. */
void shca_ip_single_out(u8 *ip, u8 *udp, u32 size, u32 later)
{
	if (shca_ip_is_v4(ip)) {
		put_unaligned_be16(SHCA_IPV4_LEN + SHCA_UDP_LEN + size, ip + 2);
		put_unaligned_be16(get_unaligned_be16(ip + 4) + later, ip + 4);
	} else {
		put_unaligned_be16(SHCA_UDP_LEN + size, ip + 4);
	}
	put_unaligned_be16(SHCA_UDP_LEN + size, udp + 4);
}

/* Fields that a router may change count as all ones, and so does the absent LRH. */
static u32 icrc(const struct shca_frame *frame, const u8 *bth, u32 size, u32 later)
{
	u8 masked[LRH_LEN + SHCA_IPV6_LEN + SHCA_UDP_LEN + SHORT_PACKET] __uninitialized;
	u32 head = size <= SHORT_PACKET ? size - SHCA_ICRC_LEN : SHCA_BTH_LEN;
	u8 *ip = masked + LRH_LEN, *udp;
	u32 crc;

	memset(masked, 0xff, LRH_LEN);
	if (shca_ip_is_v4(frame->data)) {
		udp = ip + SHCA_IPV4_LEN;
		memcpy(ip, frame->data, SHCA_IPV4_LEN + SHCA_UDP_LEN);
		ip[1] = 0xff;			/* DSCP and ECN */
		ip[8] = 0xff;			/* time to live */
		memset(ip + 10, 0xff, 2);	/* header checksum */
	} else {
		udp = ip + SHCA_IPV6_LEN;
		memcpy(ip, frame->data, SHCA_IPV6_LEN + SHCA_UDP_LEN);
		ip[0] |= 0x0f;			/* traffic class and flow label */
		memset(ip + 1, 0xff, 3);
		ip[7] = 0xff;			/* hop limit */
	}
	if (frame->stride)
		shca_ip_single_out(ip, udp, size, later);
	memset(udp + 6, 0xff, 2);		/* UDP checksum */
	memcpy(udp + SHCA_UDP_LEN, bth, head);
	udp[SHCA_UDP_LEN + 4] = 0xff;		/* FECN and BECN */

	crc = shca_env_crc32(~0U, masked, udp + SHCA_UDP_LEN + head - masked);
	if (size > SHORT_PACKET)
		crc = shca_env_crc32(crc, bth + head, size - head - SHCA_ICRC_LEN);
	return ~crc;
}

void shca_icrc_set(struct shca_frame *frame)
{
	u32 size;
	u8 *bth = shca_frame_packet(frame, &size);

	put_unaligned_le32(icrc(frame, bth, size, frame->index), bth + size - SHCA_ICRC_LEN);
}

/* The stack merges packets whose identification rises or stays, and doesn't record which. */
bool shca_icrc_ok(const struct shca_frame *frame)
{
	u32 size;
	const u8 *bth = shca_frame_packet(frame, &size);
	u32 found = get_unaligned_le32(bth + size - SHCA_ICRC_LEN);

	return found == icrc(frame, bth, size, frame->index) ||
	       (frame->index && found == icrc(frame, bth, size, 0));
}
