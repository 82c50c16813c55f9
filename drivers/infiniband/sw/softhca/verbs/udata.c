// SPDX-License-Identifier: GPL-2.0
/* The talk with the provider that every create verb needs: commands, responses and rings. */
#include "verbs/verbs.h"

/*
 * A command may be longer than the @known_in bytes that mean something today,
 * if the rest is zero. The response has to have room for @min_out bytes.
 */
int shca_udata_check(struct ib_udata *udata, size_t known_in, size_t min_out)
{
	if (!udata)
		return 0;
	if (udata->outlen < min_out)
		return -EINVAL;
	if (udata->inlen > known_in &&
	    !ib_is_udata_cleared(udata, known_in, udata->inlen - known_in))
		return -EOPNOTSUPP;
	return 0;
}

/* Likewise, and copy those bytes to @cmd, which was zeroed. */
int shca_udata_command(struct ib_udata *udata, void *cmd, size_t known_in, size_t min_out)
{
	if (!udata)
		return 0;
	return shca_udata_check(udata, known_in, min_out) ?:
	       ib_copy_from_udata(cmd, udata, min(known_in, udata->inlen));
}

/* An older provider gets as much as it asks for, and a newer one zeroes for the rest. */
int shca_udata_respond(struct ib_udata *udata, const void *resp, size_t size)
{
	if (!udata)
		return 0;
	if (udata->outlen > size && clear_user(udata->outbuf + size, udata->outlen - size))
		return -EFAULT;
	return size ? ib_copy_to_udata(udata, (void *)resp, min(size, udata->outlen)) : 0;
}

/* Strict mode gives no more than was asked for, and no ring holds more than @limit allows. */
static void narrow(struct ib_udata *udata, struct shca_ring *ring, u32 entries,
		   enum shca_limit limit)
{
	struct ib_device *ibdev = context_of(udata)->ibctx.device;
	u32 most = shca_lateness(ibdev, true) ? entries : shca_limit(ibdev, true, limit);

	if (most < shca_ring_capacity(ring))
		shca_ring_narrow(ring, max(most, entries), limit != SHCA_LIMIT_CQE);
}

/* Set @ring up to hold at least @entries: in @buffer if the provider names one. */
struct shca_ringmem *shca_ring_create(struct ib_udata *udata, struct shca_account *account,
				      const struct softhca_ring_buffer *buffer,
				      struct shca_ring *ring, u32 entries, size_t entry_size,
				      enum shca_limit limit)
{
	size_t size = shca_ring_plan(ring, entries, entry_size);
	struct shca_ringmem *mem;

	if (udata && buffer->size)
		mem = shca_ringmem_borrow(account, buffer, size);
	else
		mem = shca_ringmem_create(udata ? &context_of(udata)->rings : NULL, size);
	if (IS_ERR(mem))
		return mem;
	shca_ring_init(ring, mem->addr);
	if (udata)
		narrow(udata, ring, entries, limit);
	return mem;
}
