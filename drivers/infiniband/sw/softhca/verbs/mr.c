// SPDX-License-Identifier: GPL-2.0
/* The life of a key, the kernel's MRs, and windows. region.c has the MRs of user space. */
#include <linux/sched/mm.h>

#include "host/retire.h"
#include "verbs/verbs.h"

SHCA_DEFINE_RETIRE(retire_mr, shca_vmr, fast.key.rcu)
SHCA_DEFINE_RETIRE(retire_window, shca_key, rcu)

/* Indices are given out in turn, so that a stale key seldom names a new region. */
int shca_key_index_reserve(struct shca_device *dev, u32 *index)
{
	return xa_alloc_cyclic(&dev->port.hca.keys, index, NULL, XA_LIMIT(1, SHCA_KEY_MAX_INDEX),
			       &dev->next_key, GFP_KERNEL) < 0 ? -ENOMEM : 0;
}

static int add_key(struct ib_pd *ibpd, enum shca_object object, struct shca_key *key,
		   enum shca_key_kind kind, struct shca_account **account)
{
	struct shca_device *dev = to_device(ibpd->device);
	struct shca_vpd *vpd = to_vpd(ibpd);
	u32 index;
	int err;

	err = shca_quota_take(&dev->ibdev, object, vpd->account, account);
	if (err)
		return err;
	if (shca_key_index_reserve(dev, &index)) {
		shca_quota_return(&dev->ibdev, object, *account);
		return -ENOMEM;
	}
	shca_key_init(key, &vpd->pd, kind);
	shca_key_name(key, index);
	xa_store(vpd->pd.keys, index, key, GFP_KERNEL);	/* reserved, so it can't fail */
	return 0;
}

/* No copy uses @key any more. Re-registration may have given its place to another. */
static void remove_key(struct ib_device *ibdev, enum shca_object object, struct shca_key *key,
		       struct shca_account *account)
{
	xa_cmpxchg(key->pd->keys, shca_key_index(key->value), key, NULL, 0);
	shca_quota_return(ibdev, object, account);
}

/* The key is closed until the caller has described the region. */
struct shca_vmr *shca_mr_create(struct ib_pd *ibpd, enum shca_object object,
				enum shca_key_kind kind)
{
	struct shca_vmr *vmr = kzalloc_obj(*vmr, GFP_KERNEL_ACCOUNT);
	int err = vmr ? add_key(ibpd, object, &vmr->fast.key, kind, &vmr->account) : -ENOMEM;

	if (err) {
		kfree(vmr);
		return ERR_PTR(err);
	}
	vmr->ibmr.lkey = vmr->fast.key.value;
	vmr->ibmr.rkey = vmr->fast.key.value;
	return vmr;
}

/* With a remote right, a packet could name any kernel address, mapped or not. */
struct ib_mr *shca_get_dma_mr(struct ib_pd *ibpd, int access)
{
	struct shca_vmr *vmr;

	if (access & SHCA_ACCESS_REMOTE)
		return ERR_PTR(-EOPNOTSUPP);
	vmr = shca_mr_create(ibpd, SHCA_OBJ_MR, SHCA_KEY_DMA);
	if (IS_ERR(vmr))
		return ERR_CAST(vmr);

	vmr->fast.key.access = access;
	vmr->fast.key.extent.length = U64_MAX;
	shca_key_open(&vmr->fast.key);
	return &vmr->ibmr;
}

struct ib_mr *shca_alloc_mr(struct ib_pd *ibpd, enum ib_mr_type type, u32 max_pages)
{
	struct shca_vmr *vmr;
	u8 **lists;

	if (type != IB_MR_TYPE_MEM_REG)
		return ERR_PTR(-EOPNOTSUPP);
	if (!max_pages || max_pages > SHCA_MAX_FAST_REG_PAGES)
		return ERR_PTR(-EINVAL);

	lists = kvmalloc_array(2 * max_pages, sizeof(*lists), GFP_KERNEL);
	if (!lists)
		return ERR_PTR(-ENOMEM);
	vmr = shca_mr_create(ibpd, SHCA_OBJ_MR, SHCA_KEY_FAST);
	if (IS_ERR(vmr)) {
		kvfree(lists);
		return ERR_CAST(vmr);
	}
	vmr->max_pages = max_pages;
	vmr->fast.live.addr = lists;
	vmr->fast.staged.addr = lists + max_pages;
	return &vmr->ibmr;
}

/* The device has no DMA device, so its DMA addresses are kernel pointers. */
static int stage_page(struct ib_mr *ibmr, u64 addr)
{
	struct shca_vmr *vmr = to_vmr(ibmr);
	struct shca_pages *staged = &vmr->fast.staged;

	if (staged->count == vmr->max_pages)
		return -ENOMEM;
	staged->addr[staged->count++] = ib_virt_dma_to_ptr(addr);
	return 0;
}

int shca_map_mr_sg(struct ib_mr *ibmr, struct scatterlist *sg, int nents, unsigned int *offset)
{
	struct shca_vmr *vmr = to_vmr(ibmr);
	int mapped;

	if (!is_power_of_2(ibmr->page_size))
		return -EINVAL;
	vmr->fast.staged.count = 0;
	vmr->fast.staged.shift = ilog2(ibmr->page_size);
	mapped = ib_sg_to_pages(ibmr, sg, nents, offset, stage_page);
	/* Taken now, since the caller is free to replace the iova. */
	vmr->first_offset = ibmr->iova & (ibmr->page_size - 1);
	return mapped;
}

/* ib_core unlists an MR before it asks us. If we refuse, its pages would be hidden for good. */
static void relist(struct shca_vmr *vmr)
{
	struct ib_mr *ibmr = &vmr->ibmr;

	if (ibmr->res.valid)
		return;
	rdma_restrack_new(&ibmr->res, RDMA_RESTRACK_MR);
	rdma_restrack_parent_name(&ibmr->res, &ibmr->pd->res);
	rdma_restrack_add(&ibmr->res);
	if (vmr->share)
		shca_share_moved(vmr->share, ibmr);
}

/* Its key is retired, or has never been open. */
void shca_mr_free(struct shca_vmr *vmr, struct ib_device *ibdev)
{
	remove_key(ibdev, vmr->import ? SHCA_OBJ_IMPORT : SHCA_OBJ_MR, &vmr->fast.key,
		   vmr->account);
	if (vmr->share)
		shca_share_deregister(vmr->share, &vmr->owner);
	if (vmr->import) {
		shca_export_count_import(vmr->import, -1);
		shca_export_unuse(vmr->import);
	}
	if (vmr->backing)
		shca_backing_put(vmr->backing);
	if (vmr->owner.mm)
		mmdrop(vmr->owner.mm);
	put_pid(vmr->owner.pid);
	kvfree(vmr->fast.live.addr);
	call_rcu(&vmr->fast.key.rcu, retire_mr);
}

int shca_dereg_mr(struct ib_mr *ibmr, struct ib_udata *udata)
{
	struct shca_vmr *vmr = to_vmr(ibmr);
	int err = shca_key_retire(&vmr->fast.key);

	if (err)
		relist(vmr);
	else
		shca_mr_free(vmr, ibmr->device);
	return err;
}

int shca_alloc_mw(struct ib_mw *ibmw, struct ib_udata *udata)
{
	struct shca_key *key;
	int err;

	err = shca_udata_check(udata, 0, 0) ?: shca_udata_respond(udata, NULL, 0);
	if (err)
		return err;
	key = kmalloc_obj(*key, GFP_KERNEL_ACCOUNT);
	if (!key)
		return -ENOMEM;
	err = add_key(ibmw->pd, SHCA_OBJ_MW, key,
		      ibmw->type == IB_MW_TYPE_1 ? SHCA_KEY_WINDOW_1 : SHCA_KEY_WINDOW_2,
		      &to_vmw(ibmw)->account);
	if (err) {
		kfree(key);
		return err;
	}
	to_vmw(ibmw)->key = key;
	ibmw->rkey = READ_ONCE(key->value);
	return 0;
}

int shca_dealloc_mw(struct ib_mw *ibmw)
{
	struct shca_key *key = to_vmw(ibmw)->key;
	int err = shca_key_retire(key);

	if (err)
		return err;
	remove_key(ibmw->device, SHCA_OBJ_MW, key, to_vmw(ibmw)->account);
	call_rcu(&key->rcu, retire_window);
	return 0;
}
