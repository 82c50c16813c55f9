// SPDX-License-Identifier: GPL-2.0
/* The MRs of user space: over its own memory, over an export, and over another dma-buf. */
#include <linux/sched/mm.h>

#include "host/paging.h"
#include "verbs/verbs.h"

/* What ibv_reg_mr() asks for. */
struct request {
	u64 start;
	u64 length;
	u64 iova;
	int access;
};

/*
 * An MR needs no remote right to lend one to a ticket: its own rkey would then
 * be a way in that never ends. As with a window, writing needs local write.
 */
static u32 lendable(const struct shca_vmr *vmr, int access)
{
	u32 rights = IB_ACCESS_REMOTE_READ;

	if (access & IB_ACCESS_LOCAL_WRITE)
		rights |= IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC;
	return vmr->import ? rights & vmr->import->access : rights;
}

struct ib_mr *shca_region_open(struct shca_vmr *vmr, const struct shca_owner *owner,
			       struct shca_extent extent, int access)
{
	struct shca_key *key = &vmr->fast.key;

	vmr->owner = owner ? *owner : shca_owner_current();
	mmgrab(vmr->owner.mm);
	get_pid(vmr->owner.pid);
	vmr->ibmr.iova = extent.iova;
	vmr->ibmr.length = extent.length;
	vmr->ibmr.page_size = PAGE_SIZE;
	key->access = access;
	key->lendable = lendable(vmr, access);
	key->extent = extent;
	if (shca_pages_on_demand(extent.pages)) {
		WRITE_ONCE(key->pd->has_paged, true);
		WRITE_ONCE(container_of(key->pd->keys, struct shca_hca, keys)->has_paged, true);
	}
	shca_key_open(key);
	return &vmr->ibmr;
}

static bool range_is_sound(u64 iova, u64 length)
{
	return length && length <= SHCA_MAX_MR_SIZE && iova + (length - 1) >= iova;
}

static u64 first_address(const struct request *req)
{
	return req->access & IB_ZERO_BASED ? 0 : req->iova;
}

static int check_request(struct ib_pd *ibpd, const struct request *req, struct ib_udata *udata)
{
	bool implicit = req->access & IB_ACCESS_ON_DEMAND && req->length == U64_MAX &&
			!req->start && !req->iova;

	if (!implicit && !(range_is_sound(req->start, req->length) &&
			   range_is_sound(first_address(req), req->length) &&
			   shca_is_within(ibpd->device, true, SHCA_LIMIT_MR_SIZE, "length",
					  req->length)))
		return -EINVAL;
	return shca_udata_check(udata, 0, 0) ?: shca_udata_respond(udata, NULL, 0);
}

/* Without local write, nothing can write: not through a window either. */
static struct shca_backing *new_backing(struct shca_account *account, const struct request *req)
{
	if (req->access & IB_ACCESS_ON_DEMAND)
		return shca_paging_create(account, req->start, req->length);
	return shca_pin_create(account, req->start, req->length,
			       req->access & IB_ACCESS_LOCAL_WRITE);
}

/* Still closed. It has the pages of @like, or without that, the caller's. */
static struct shca_vmr *create(struct ib_pd *ibpd, const struct request *req,
			       const struct shca_vmr *like)
{
	struct shca_vmr *vmr = shca_mr_create(ibpd, SHCA_OBJ_MR, SHCA_KEY_REGION);
	struct shca_backing *backing;

	if (IS_ERR(vmr))
		return vmr;
	backing = like ? shca_backing_get(like->backing) : new_backing(vmr->account, req);
	if (IS_ERR(backing)) {
		shca_mr_free(vmr, ibpd->device);
		return ERR_CAST(backing);
	}
	vmr->backing = backing;
	vmr->start = req->start;
	vmr->in_process = true;
	return vmr;
}

static struct ib_mr *open(struct shca_vmr *vmr, const struct shca_owner *owner,
			  const struct request *req)
{
	const struct shca_pages *pages = &vmr->backing->pages;

	return shca_region_open(vmr, owner, (struct shca_extent) {
		.pages = pages,
		.offset = shca_pages_on_demand(pages) ? req->start : offset_in_page(req->start),
		.iova = first_address(req),
		.length = req->length,
	}, req->access);
}

struct ib_mr *shca_reg_user_mr(struct ib_pd *ibpd, u64 start, u64 length, u64 iova, int access,
			       SHCA_DMAH_PARAM struct ib_udata *udata)
{
	struct request req = { start, length, iova, access };
	int err = to_vpd(ibpd)->account ? check_request(ibpd, &req, udata) : -EOPNOTSUPP;
	struct shca_vmr *vmr = err ? ERR_PTR(err) : create(ibpd, &req, NULL);

	return IS_ERR(vmr) ? ERR_CAST(vmr) : open(vmr, NULL, &req);
}

/* Pages that were pinned only for reading may be shared with others, as the zero page is. */
static bool pages_will_do(const struct shca_backing *backing, int access)
{
	return shca_pages_on_demand(&backing->pages) == !!(access & IB_ACCESS_ON_DEMAND) &&
	       (backing->writable || !(access & IB_ACCESS_LOCAL_WRITE));
}

/*
 * A new MR takes the old one's place and its key, as on hardware. A copy finds
 * one or the other, and ib_core deregisters the old one before the call returns:
 * that is the fence. After a failure, nothing has changed.
 */
struct ib_mr *shca_rereg_user_mr(struct ib_mr *ibmr, int flags, u64 start, u64 length, u64 iova,
				 int access, struct ib_pd *ibpd, struct ib_udata *udata)
{
	struct request req = { start, length, iova, access };
	struct shca_vmr *old = to_vmr(ibmr), *like = NULL, *vmr;
	struct shca_key *key;
	int err;

	/* As libibverbs and ib_core answer, where they can tell. */
	if (!old->in_process)
		return ERR_PTR(-EINVAL);
	if (!(flags & IB_MR_REREG_ACCESS))
		req.access = READ_ONCE(old->fast.key.access);
	if (!(flags & IB_MR_REREG_TRANS)) {
		req = (struct request) { old->start, ibmr->length, ibmr->iova, req.access };
		like = pages_will_do(old->backing, req.access) ? old : NULL;
		/* The same addresses are other memory in another process. */
		if (!like && old->owner.mm != current->mm)
			return ERR_PTR(-EPERM);
	}
	err = check_request(ibpd, &req, udata);
	vmr = err ? ERR_PTR(err) : create(ibpd, &req, like);
	if (IS_ERR(vmr))
		return ERR_CAST(vmr);
	err = shca_key_withdraw(&old->fast.key);
	if (err) {
		shca_mr_free(vmr, ibpd->device);
		return ERR_PTR(err);
	}

	key = &vmr->fast.key;
	xa_erase(key->pd->keys, shca_key_index(key->value));
	scoped_guard(spinlock_bh, &key->pd->lock)
		key->value = old->fast.key.value;
	open(vmr, like ? &like->owner : NULL, &req);
	xa_store(key->pd->keys, shca_key_index(key->value), key, GFP_KERNEL);	/* can't fail */
	vmr->ibmr.lkey = key->value;
	vmr->ibmr.rkey = key->value;
	vmr->ibmr.iova = req.iova;
	return &vmr->ibmr;
}

static int check_import(struct shca_export *export, u64 offset, u64 length, int access)
{
	if (!shca_extent_has_part(&export->extent, offset, length))
		return -EINVAL;
	if (access & ~IB_ACCESS_OPTIONAL & ~export->access)
		return -EACCES;
	return shca_export_revoked(export) ? -EKEYREVOKED : 0;
}

/* An import is a key and no more: nothing here depends on the size of the region. */
static struct ib_mr *import(struct ib_pd *ibpd, struct shca_export *export,
			    const struct request *req)
{
	int err = check_import(export, req->start, req->length, req->access);
	struct shca_vmr *vmr = err ? ERR_PTR(err) :
				     shca_mr_create(ibpd, SHCA_OBJ_IMPORT, SHCA_KEY_REGION);

	if (IS_ERR(vmr)) {
		shca_export_unuse(export);
		return ERR_CAST(vmr);
	}
	shca_export_count_import(export, 1);
	vmr->import = export;
	vmr->fast.key.gate.outer = &export->gate;
	return shca_region_open(vmr, NULL, shca_extent_part(&export->extent, req->start,
							    req->length, req->iova), req->access);
}

static struct ib_mr *attach(struct ib_pd *ibpd, int fd, const struct request *req)
{
	struct shca_vmr *vmr = shca_mr_create(ibpd, SHCA_OBJ_MR, SHCA_KEY_REGION);
	struct shca_backing *backing;

	if (IS_ERR(vmr))
		return ERR_CAST(vmr);
	backing = shca_foreign_create(vmr->account, fd, req->start, req->length);
	if (IS_ERR(backing)) {
		shca_mr_free(vmr, ibpd->device);
		return ERR_CAST(backing);
	}
	vmr->backing = backing;
	return open(vmr, NULL, req);
}

struct ib_mr *shca_reg_user_mr_dmabuf(struct ib_pd *ibpd, u64 offset, u64 length, u64 iova, int fd,
				      int access, SHCA_DMAH_PARAM struct uverbs_attr_bundle *attrs)
{
	struct request req = { offset, length, iova, access };
	struct shca_export *export;

	if (!range_is_sound(iova, length) ||
	    !shca_is_within(ibpd->device, true, SHCA_LIMIT_MR_SIZE, "length", length))
		return ERR_PTR(-EINVAL);
	export = shca_export_use_fd(fd);
	if (export == ERR_PTR(-EOPNOTSUPP))
		return attach(ibpd, fd, &req);
	return IS_ERR(export) ? ERR_CAST(export) : import(ibpd, export, &req);
}
