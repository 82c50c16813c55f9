// SPDX-License-Identifier: GPL-2.0
/* The invariant CRC of RoCEv2 (IBA 7.8.1 and A17.3.3). */
#include "wire/icrc.h"
#include "wire/packet.h"

#define LRH_LEN 8

/* Fields that a router may change count as all ones, and so does the absent LRH. */
static u32 icrc(const u8 *frame, u32 len)
{
	u8 masked[LRH_LEN + SHCA_IPV6_LEN + SHCA_UDP_LEN + SHCA_BTH_LEN];
	bool ipv4 = shca_ip_is_v4(frame);
	u32 head = shca_ip_len(ipv4) + SHCA_BTH_LEN;
	u8 *ip = masked + LRH_LEN;
	u8 *bth = ip + shca_ip_len(ipv4);
	u32 crc;

	memset(masked, 0xff, LRH_LEN);
	memcpy(ip, frame, head);
	if (ipv4) {
		ip[1] = 0xff;			/* DSCP and ECN */
		ip[8] = 0xff;			/* time to live */
		memset(ip + 10, 0xff, 2);	/* header checksum */
	} else {
		ip[0] |= 0x0f;			/* traffic class and flow label */
		memset(ip + 1, 0xff, 3);
		ip[7] = 0xff;			/* hop limit */
	}
	memset(bth - 2, 0xff, 2);		/* UDP checksum */
	bth[4] = 0xff;				/* FECN and BECN */

	crc = crc32_le(~0U, masked, LRH_LEN + head);
	return ~crc32_le(crc, frame + head, len - head - SHCA_ICRC_LEN);
}

void shca_icrc_set(u8 *frame, u32 len)
{
	put_unaligned_le32(icrc(frame, len), frame + len - SHCA_ICRC_LEN);
}

bool shca_icrc_ok(const u8 *frame, u32 len)
{
	return get_unaligned_le32(frame + len - SHCA_ICRC_LEN) == icrc(frame, len);
}
