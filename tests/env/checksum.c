// SPDX-License-Identifier: GPL-2.0
/* The two checksums that the kernel has for the portable code. */
#include "env.h"

#define CRC32_REFLECTED 0xedb88320

/* remainders[n][byte] is that of @byte with n zero bytes behind it. */
static u32 remainders[4][256];

static void __constructor make_remainders(void)
{
	for (u32 byte = 0; byte < 256; byte++) {
		u32 crc = byte;

		for (u32 n = 0; n < ARRAY_SIZE(remainders); n++) {
			for (int bit = 0; bit < 8; bit++)
				crc = crc >> 1 ^ (crc & 1 ? CRC32_REFLECTED : 0);
			remainders[n][byte] = crc;
		}
	}
}

u32 shca_env_crc32(u32 crc, const void *data, u32 len)
{
	const u8 *at = data;

	for (; len >= 4; len -= 4, at += 4) {
		crc ^= get_unaligned_le32(at);
		crc = remainders[3][crc & 0xff] ^ remainders[2][crc >> 8 & 0xff] ^
		      remainders[1][crc >> 16 & 0xff] ^ remainders[0][crc >> 24];
	}
	while (len--)
		crc = crc >> 8 ^ remainders[0][(crc ^ *at++) & 0xff];
	return crc;
}

/* RFC 1071. */
__sum16 ip_fast_csum(const void *header, unsigned int words)
{
	u32 sum = 0;

	for (u32 i = 0; i < words * 4; i += 2)
		sum += get_unaligned_be16(header + i);
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return htobe16(~sum & 0xffff);
}
