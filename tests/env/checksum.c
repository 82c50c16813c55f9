// SPDX-License-Identifier: GPL-2.0
/* The two checksums that the kernel has for the portable code. */
#include "env.h"

#define CRC32_REFLECTED 0xedb88320

/* remainders[n][byte] is that of @byte with n zero bytes behind it. */
static u32 remainders[8][256];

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

/* A check of each table lookup would take a sixth of the simulator's time. */
static noinline __attribute__((no_sanitize("address", "undefined"))) u32 fold(u32 crc, u64 bytes)
{
	bytes ^= crc;
	return remainders[7][(u8)bytes] ^ remainders[6][(u8)(bytes >> 8)] ^
	       remainders[5][(u8)(bytes >> 16)] ^ remainders[4][(u8)(bytes >> 24)] ^
	       remainders[3][(u8)(bytes >> 32)] ^ remainders[2][(u8)(bytes >> 40)] ^
	       remainders[1][(u8)(bytes >> 48)] ^ remainders[0][bytes >> 56];
}

u32 shca_env_crc32(u32 crc, const void *data, u32 len)
{
	const u8 *at = data;
	u64 bytes;

	for (; len >= sizeof(bytes); len -= sizeof(bytes), at += sizeof(bytes)) {
		memcpy(&bytes, at, sizeof(bytes));
		crc = fold(crc, le64toh(bytes));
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
