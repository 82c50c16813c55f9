// SPDX-License-Identifier: GPL-2.0
/* CRC-32 on the CPU's own instructions, which an older kernel has only in its crypto API. */
#include <crypto/hash.h>
#include <linux/crc32.h>

#include "compat.h"
#include "env.h"
#include "host/crc.h"

/* Below this length, the call costs more than it saves. */
#define HASH_MIN 256

static struct crypto_shash *hash;

static u32 crc_by_hash(u32 crc, const void *data, u32 len)
{
	SHASH_DESC_ON_STACK(desc, hash);

	desc->tfm = hash;
	crypto_shash_import(desc, &crc);
	crypto_shash_update(desc, data, len);
	crypto_shash_export(desc, &crc);
	return crc;
}

u32 shca_env_crc32(u32 crc, const void *data, u32 len)
{
	if (SHCA_CRC32_IS_GENERIC && hash && len >= HASH_MIN)
		return crc_by_hash(crc, data, len);
	return crc32_le(crc, data, len);
}

void shca_crc_init(void)
{
	struct crypto_shash *found;

	if (!SHCA_CRC32_IS_GENERIC)
		return;
	found = crypto_alloc_shash("crc32", 0, 0);
	if (IS_ERR(found))
		return;
	if (crypto_shash_statesize(found) == sizeof(u32))
		hash = found;
	else
		crypto_free_shash(found);
}

void shca_crc_exit(void)
{
	if (SHCA_CRC32_IS_GENERIC)
		crypto_free_shash(hash);
}
