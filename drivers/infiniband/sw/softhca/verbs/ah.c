// SPDX-License-Identifier: GPL-2.0
/* Paths, and the address handles that hold them. The kernel makes AHs in any context. */
#include <net/ipv6.h>

#include "host/retire.h"
#include "verbs/verbs.h"

SHCA_DEFINE_RETIRE(retire_ah, shca_ah, rcu)

/* ib_core has checked the port and the GRH, and has looked the source GID up. */
int shca_path_from_attr(struct shca_device *dev, const struct rdma_ah_attr *attr,
			struct shca_path *path)
{
	const struct ib_global_route *grh = rdma_ah_read_grh(attr);
	struct shca_route *route = &path->route;

	*path = (struct shca_path) {
		.route = {
			.flow_label = grh->flow_label & IB_GRH_FLOWLABEL_MASK,
			.tclass = grh->traffic_class,
			.hop_limit = grh->hop_limit,
		},
	};
	if (!grh->sgid_attr)
		return -EINVAL;
	memcpy(route->sgid, grh->sgid_attr->gid.raw, SHCA_GID_LEN);
	memcpy(route->dgid, grh->dgid.raw, SHCA_GID_LEN);
	route->sport = rdma_flow_label_to_udp_sport(route->flow_label);
	route->ipv4 = ipv6_addr_v4mapped(shca_gid_addr(route->sgid));
	if (route->ipv4 != ipv6_addr_v4mapped(shca_gid_addr(route->dgid)))
		return -EINVAL;

	return shca_path_set_source(&dev->port, path, grh->sgid_attr);
}

/* Zero tells the stock provider that there are no AH numbers. */
static int insert_ah(struct shca_device *dev, struct shca_vah *vah, gfp_t gfp)
{
	struct xarray *ahs = &dev->port.hca.ahs;
	unsigned long flags;
	int err;

	xa_lock_irqsave(ahs, flags);
	err = __xa_alloc_cyclic(ahs, &vah->number, vah->ah, XA_LIMIT(1, INT_MAX), &dev->next_ah,
				gfp);
	xa_unlock_irqrestore(ahs, flags);
	return err < 0 ? -ENOMEM : 0;
}

int shca_create_ah(struct ib_ah *ibah, struct rdma_ah_init_attr *init, struct ib_udata *udata)
{
	gfp_t gfp = init->flags & RDMA_CREATE_AH_SLEEPABLE ? GFP_KERNEL : GFP_ATOMIC;
	struct shca_device *dev = to_device(ibah->device);
	struct softhca_create_ah_resp resp = {};
	struct shca_vpd *vpd = to_vpd(ibah->pd);
	struct shca_vah *vah = to_vah(ibah);
	struct shca_path path;
	int err;

	err = shca_udata_check(udata, 0, sizeof(resp.base)) ?:
	      shca_path_from_attr(dev, init->ah_attr, &path) ?:
	      shca_quota_take(&dev->ibdev, SHCA_OBJ_AH, vpd->account, &vah->account);
	if (err)
		return err;

	err = -ENOMEM;
	vah->ah = kmalloc_obj(*vah->ah, gfp | (udata ? __GFP_ACCOUNT : 0));
	if (!vah->ah)
		goto return_quota;
	*vah->ah = (struct shca_ah) { .path = path, .pd = &vpd->pd };
	err = insert_ah(dev, vah, gfp);
	if (err)
		goto free;

	resp.base.ah_num = vah->number;
	err = shca_udata_respond(udata, &resp, sizeof(resp));
	if (err)
		shca_destroy_ah(ibah, 0);
	return err;

free:
	kfree(vah->ah);
return_quota:
	shca_quota_return(&dev->ibdev, SHCA_OBJ_AH, vah->account);
	return err;
}

int shca_destroy_ah(struct ib_ah *ibah, u32 destroy_flags)
{
	struct xarray *ahs = &to_device(ibah->device)->port.hca.ahs;
	struct shca_vah *vah = to_vah(ibah);
	unsigned long flags;

	xa_lock_irqsave(ahs, flags);
	__xa_erase(ahs, vah->number);
	xa_unlock_irqrestore(ahs, flags);
	call_rcu(&vah->ah->rcu, retire_ah);
	shca_quota_return(ibah->device, SHCA_OBJ_AH, vah->account);
	return 0;
}
