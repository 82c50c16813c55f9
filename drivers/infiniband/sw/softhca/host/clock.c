// SPDX-License-Identifier: GPL-2.0
/* Time and chance, for the portable code. */
#include <linux/random.h>
#include <linux/siphash.h>

#include "env.h"

u64 shca_env_now(void)
{
	return ktime_get_ns();
}

u64 shca_env_wallclock(u64 when)
{
	return ktime_mono_to_real(when);
}

u32 shca_env_random(void)
{
	return get_random_u32();
}

u32 shca_env_hash(const u32 secret[4], u32 value)
{
	siphash_key_t key;

	memcpy(&key, secret, sizeof(key));
	return siphash_1u32(value, &key);
}
