// SPDX-License-Identifier: GPL-2.0
/* Device memory. It is ordinary pages of the caller's cgroup, which the provider maps. */
#define UVERBS_MODULE_NAME softhca
#include <rdma/uverbs_named_ioctl.h>

#include "verbs/verbs.h"

/* An allocation takes a whole number of these, as on hardware. */
#define BLOCK_BYTES 64

/* An export can keep it after its handle has gone. */
struct shca_dm {
	struct shca_backing backing;
	struct ib_dm ibdm;
	struct shca_ringmem *mem;
	u8 *whole;	/* the one entry of its page table */
	u32 taken;
};

#define to_dm(ptr) container_of(ptr, struct shca_dm, ibdm)

static void release(struct shca_backing *backing)
{
	struct shca_dm *dm = container_of(backing, struct shca_dm, backing);

	shca_ringmem_destroy(dm->mem);
	atomic_sub(dm->taken, &backing->account->tenant->device_memory);
}

static int fill(struct shca_dm *dm, struct shca_context *context, u32 length)
{
	atomic_t *used = &dm->backing.account->tenant->device_memory;

	dm->taken = ALIGN(length, BLOCK_BYTES);
	if (atomic_add_return(dm->taken, used) > SHCA_DM_BYTES)
		return -ENOMEM;
	dm->mem = shca_ringmem_create(&context->rings, length);
	if (IS_ERR(dm->mem))
		return PTR_ERR(dm->mem);
	dm->whole = dm->mem->addr;
	dm->backing.pages = (struct shca_pages) { &dm->whole, 1, ilog2(SHCA_DM_BYTES) };
	return 0;
}

static void put_dm(struct shca_dm *dm, struct ib_device *ibdev)
{
	shca_quota_return(ibdev, SHCA_OBJ_DM, dm->backing.account);
	shca_backing_put(&dm->backing);
}

/* Its addresses start at zero, so it has any alignment that could fit. */
struct ib_dm *shca_alloc_dm(struct ib_device *ibdev, struct ib_ucontext *ibctx,
			    struct ib_dm_alloc_attr *attr, struct uverbs_attr_bundle *attrs)
{
	struct shca_account *account;
	struct shca_dm *dm;
	int err;

	if (!attr->length || attr->length > SHCA_DM_BYTES || attr->alignment > ilog2(SHCA_DM_BYTES))
		return ERR_PTR(-EINVAL);
	dm = kzalloc_obj(*dm, GFP_KERNEL_ACCOUNT);
	err = dm ? shca_quota_take(ibdev, SHCA_OBJ_DM, true, &account) : -ENOMEM;
	if (err) {
		kfree(dm);
		return ERR_PTR(err);
	}
	shca_backing_init(&dm->backing, account, release);
	err = fill(dm, to_context(ibctx), attr->length);
	if (!err)
		return &dm->ibdm;
	put_dm(dm, ibdev);
	return ERR_PTR(err);
}

int shca_dealloc_dm(struct ib_dm *ibdm, struct uverbs_attr_bundle *attrs)
{
	shca_ringmem_withdraw(to_dm(ibdm)->mem);
	put_dm(to_dm(ibdm), ibdm->device);
	return 0;
}

/* ib_core has checked the range, and that the MR is zero-based. */
struct ib_mr *shca_reg_dm_mr(struct ib_pd *ibpd, struct ib_dm *ibdm, struct ib_dm_mr_attr *attr,
			     struct uverbs_attr_bundle *attrs)
{
	struct shca_vmr *vmr;

	if (attr->access_flags & IB_ACCESS_ON_DEMAND)
		return ERR_PTR(-EINVAL);
	vmr = shca_mr_create(ibpd, SHCA_OBJ_MR, SHCA_KEY_REGION);
	if (IS_ERR(vmr))
		return ERR_CAST(vmr);
	vmr->backing = shca_backing_get(&to_dm(ibdm)->backing);
	return shca_region_open(vmr, NULL, (struct shca_extent) {
		.pages = &vmr->backing->pages,
		.offset = attr->offset,
		.length = attr->length,
	}, attr->access_flags);
}

static int UVERBS_HANDLER(SOFTHCA_METHOD_DM_QUERY)(struct uverbs_attr_bundle *attrs)
{
	struct ib_dm *ibdm = uverbs_attr_get_obj(attrs, SOFTHCA_ATTR_DM_QUERY_HANDLE);
	struct softhca_dm_info info = {
		.mi = shca_ringmem_info(to_dm(ibdm)->mem),
		.length = ibdm->length,
	};

	return uverbs_copy_to_struct_or_zero(attrs, SOFTHCA_ATTR_DM_QUERY_RESP_INFO, &info,
					     sizeof(info));
}

DECLARE_UVERBS_NAMED_METHOD(SOFTHCA_METHOD_DM_QUERY,
			    UVERBS_ATTR_IDR(SOFTHCA_ATTR_DM_QUERY_HANDLE, UVERBS_OBJECT_DM,
					    UVERBS_ACCESS_READ, UA_MANDATORY),
			    UVERBS_ATTR_PTR_OUT(SOFTHCA_ATTR_DM_QUERY_RESP_INFO,
						UVERBS_ATTR_STRUCT(struct softhca_dm_info, length),
						UA_MANDATORY));

ADD_UVERBS_METHODS(dm_methods, UVERBS_OBJECT_DM, &UVERBS_METHOD(SOFTHCA_METHOD_DM_QUERY));

const struct uapi_definition shca_dm_defs[] = {
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_DM, &dm_methods),
	{}
};
