// SPDX-License-Identifier: GPL-2.0
/* The verbs that make keys: memory regions of every kind, and windows. */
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

/* On success, no copy uses @key any more. The caller frees it after a grace period. */
static int remove_key(struct ib_pd *ibpd, enum shca_object object, struct shca_key *key,
		      struct shca_account *account)
{
	int err = shca_key_retire(key);

	if (err)
		return err;
	xa_erase(key->pd->keys, shca_key_index(key->value));
	shca_quota_return(ibpd->device, object, account);
	return 0;
}

/* The key is closed until the caller has described the region. */
static struct shca_vmr *create_mr(struct ib_pd *ibpd, enum shca_object object,
				  enum shca_key_kind kind)
{
	struct shca_vmr *vmr = kzalloc_obj(*vmr, GFP_KERNEL_ACCOUNT);

	if (!vmr)
		return NULL;
	if (add_key(ibpd, object, &vmr->fast.key, kind, &vmr->account)) {
		kfree(vmr);
		return NULL;
	}
	vmr->ibmr.lkey = vmr->fast.key.value;
	vmr->ibmr.rkey = vmr->fast.key.value;
	return vmr;
}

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

static struct ib_mr *open_user_mr(struct shca_vmr *vmr, struct shca_extent extent, int access)
{
	vmr->owner = shca_owner_current();
	mmgrab(vmr->owner.mm);
	get_pid(vmr->owner.pid);
	vmr->ibmr.iova = extent.iova;
	vmr->ibmr.length = extent.length;
	vmr->ibmr.page_size = PAGE_SIZE;
	vmr->fast.key.access = access;
	vmr->fast.key.lendable = lendable(vmr, access);
	vmr->fast.key.extent = extent;
	shca_key_open(&vmr->fast.key);
	return &vmr->ibmr;
}

static bool range_is_sound(u64 iova, u64 length)
{
	return length && length <= SHCA_MAX_MR_SIZE && iova + (length - 1) >= iova;
}

struct ib_mr *shca_reg_user_mr(struct ib_pd *ibpd, u64 start, u64 length, u64 iova, int access,
			       SHCA_DMAH_PARAM struct ib_udata *udata)
{
	struct shca_pin *pin;
	struct shca_vmr *vmr;
	int err;

	if (!to_vpd(ibpd)->account)
		return ERR_PTR(-EOPNOTSUPP);
	if (access & IB_ZERO_BASED)
		iova = 0;
	if (!range_is_sound(start, length) || !range_is_sound(iova, length))
		return ERR_PTR(-EINVAL);
	err = shca_udata_check(udata, 0, 0) ?: shca_udata_respond(udata, NULL, 0);
	if (err)
		return ERR_PTR(err);

	vmr = create_mr(ibpd, SHCA_OBJ_MR, SHCA_KEY_REGION);
	if (!vmr)
		return ERR_PTR(-ENOMEM);
	/* Without local write, nothing can write: not through a window either. */
	pin = shca_pin_create(vmr->account, start, length, access & IB_ACCESS_LOCAL_WRITE);
	if (IS_ERR(pin)) {
		/* It has never been open, so nothing is bound to it. */
		remove_key(ibpd, SHCA_OBJ_MR, &vmr->fast.key, vmr->account);
		call_rcu(&vmr->fast.key.rcu, retire_mr);
		return ERR_CAST(pin);
	}
	vmr->pin = pin;
	return open_user_mr(vmr, (struct shca_extent) {
		.pages = &pin->pages,
		.offset = offset_in_page(start),
		.iova = iova,
		.length = length,
	}, access);
}

static int check_import(struct shca_export *export, u64 offset, u64 length, u64 iova, int access)
{
	if (!range_is_sound(iova, length) || !shca_extent_has_part(&export->extent, offset, length))
		return -EINVAL;
	if (access & ~IB_ACCESS_OPTIONAL & ~export->access)
		return -EACCES;
	return shca_export_revoked(export) ? -EKEYREVOKED : 0;
}

/* An import is a key and no more: nothing here depends on the size of the region. */
struct ib_mr *shca_reg_user_mr_dmabuf(struct ib_pd *ibpd, u64 offset, u64 length, u64 iova, int fd,
				      int access, SHCA_DMAH_PARAM struct uverbs_attr_bundle *attrs)
{
	struct shca_export *export = shca_export_use_fd(fd);
	struct shca_vmr *vmr;
	int err;

	if (IS_ERR(export))
		return ERR_CAST(export);
	err = check_import(export, offset, length, iova, access);
	vmr = err ? NULL : create_mr(ibpd, SHCA_OBJ_IMPORT, SHCA_KEY_REGION);
	if (!vmr) {
		shca_export_unuse(export);
		return ERR_PTR(err ?: -ENOMEM);
	}

	shca_export_count_import(export, 1);
	vmr->import = export;
	vmr->fast.key.gate.outer = &export->gate;
	return open_user_mr(vmr, shca_extent_part(&export->extent, offset, length, iova), access);
}

/* With a remote right, a packet could name any kernel address, mapped or not. */
struct ib_mr *shca_get_dma_mr(struct ib_pd *ibpd, int access)
{
	struct shca_vmr *vmr;

	if (access & SHCA_ACCESS_REMOTE)
		return ERR_PTR(-EOPNOTSUPP);
	vmr = create_mr(ibpd, SHCA_OBJ_MR, SHCA_KEY_DMA);
	if (!vmr)
		return ERR_PTR(-ENOMEM);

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
	vmr = create_mr(ibpd, SHCA_OBJ_MR, SHCA_KEY_FAST);
	if (!vmr) {
		kvfree(lists);
		return ERR_PTR(-ENOMEM);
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

int shca_dereg_mr(struct ib_mr *ibmr, struct ib_udata *udata)
{
	struct shca_vmr *vmr = to_vmr(ibmr);
	int err = remove_key(ibmr->pd, vmr->import ? SHCA_OBJ_IMPORT : SHCA_OBJ_MR,
			     &vmr->fast.key, vmr->account);

	if (err) {
		relist(vmr);
		return err;
	}
	if (vmr->share)
		shca_share_deregister(vmr->share);
	if (vmr->import) {
		shca_export_count_import(vmr->import, -1);
		shca_export_unuse(vmr->import);
	}
	if (vmr->pin)
		shca_pin_put(vmr->pin);
	if (vmr->owner.mm)
		mmdrop(vmr->owner.mm);
	put_pid(vmr->owner.pid);
	kvfree(vmr->fast.live.addr);
	call_rcu(&vmr->fast.key.rcu, retire_mr);
	return 0;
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
	int err = remove_key(ibmw->pd, SHCA_OBJ_MW, key, to_vmw(ibmw)->account);

	if (!err)
		call_rcu(&key->rcu, retire_window);
	return err;
}
