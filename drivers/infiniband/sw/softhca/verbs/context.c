// SPDX-License-Identifier: GPL-2.0
/* Contexts and PDs. */
#include "verbs/verbs.h"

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
