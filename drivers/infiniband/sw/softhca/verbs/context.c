// SPDX-License-Identifier: GPL-2.0
/* Contexts and PDs, and the talk with the provider that every create verb needs. */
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

int shca_alloc_ucontext(struct ib_ucontext *ibctx, struct ib_udata *udata)
{
	struct shca_context *context = to_context(ibctx);
	struct softhca_alloc_context_resp resp = {};
	struct softhca_alloc_context_cmd cmd = {};
	int err;

	err = shca_udata_command(udata, &cmd, sizeof(cmd.flags), 0);
	if (err)
		return err;
	if (cmd.flags & ~SOFTHCA_CONTEXT_NO_WORKER)
		return -EOPNOTSUPP;
	err = shca_udata_respond(udata, &resp, sizeof(resp)) ?:
	      shca_quota_take(ibctx->device, SHCA_OBJ_CONTEXT, true, &context->account);
	if (err)
		return err;
	context->no_thread = cmd.flags & SOFTHCA_CONTEXT_NO_WORKER;
	shca_ring_table_init(&context->rings);
	return 0;
}

/* For ibv_import_device(). A context has nothing that its importer needs to be told. */
int shca_query_ucontext(struct ib_ucontext *ibctx, struct uverbs_attr_bundle *attrs)
{
	return 0;
}

void shca_dealloc_ucontext(struct ib_ucontext *ibctx)
{
	shca_ring_table_destroy(&to_context(ibctx)->rings);
	shca_quota_return(ibctx->device, SHCA_OBJ_CONTEXT, to_context(ibctx)->account);
}

/*
 * A process has nothing of ours but pages, so there is nothing to take away.
 * Having this method is what lets a device go while it is open.
 */
void shca_disassociate_ucontext(struct ib_ucontext *ibctx)
{
}

int shca_mmap(struct ib_ucontext *ibctx, struct vm_area_struct *vma)
{
	return shca_ring_table_mmap(&to_context(ibctx)->rings, vma);
}

int shca_alloc_pd(struct ib_pd *ibpd, struct ib_udata *udata)
{
	struct shca_device *dev = to_device(ibpd->device);
	struct shca_vpd *vpd = to_vpd(ibpd);

	shca_pd_init(&vpd->pd, &dev->port.hca.keys, dev->key_fates);
	return shca_udata_check(udata, 0, 0) ?: shca_udata_respond(udata, NULL, 0) ?:
	       shca_quota_take(ibpd->device, SHCA_OBJ_PD, udata, &vpd->account);
}

int shca_dealloc_pd(struct ib_pd *ibpd, struct ib_udata *udata)
{
	shca_quota_return(ibpd->device, SHCA_OBJ_PD, to_vpd(ibpd)->account);
	return 0;
}
