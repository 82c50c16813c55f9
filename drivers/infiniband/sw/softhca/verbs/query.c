// SPDX-License-Identifier: GPL-2.0
/* What a device and its port say of themselves. ib_core has checked the port number. */
#include <linux/ethtool.h>
#include <rdma/ib_mad.h>

#include "verbs/verbs.h"

/* No OUI is ours, and programs take zero for an error. */
#define VENDOR_NONE	0xffffff
/* 4.096 us << 12: we answer from a softirq or a worker, either of which can be late. */
#define ACK_DELAY	12

#define PAGED_DATAGRAMS	(IB_ODP_SUPPORT_SEND | IB_ODP_SUPPORT_RECV | IB_ODP_SUPPORT_SRQ_RECV)
#define PAGED_RELIABLY	(PAGED_DATAGRAMS | IB_ODP_SUPPORT_WRITE | IB_ODP_SUPPORT_READ | \
			 IB_ODP_SUPPORT_ATOMIC | SHCA_ODP_LATER_OPERATIONS)

static const struct ib_device_attr device_attr = {
	.vendor_id = VENDOR_NONE,
	.device_cap_flags = IB_DEVICE_CURR_QP_STATE_MOD | IB_DEVICE_PORT_ACTIVE_EVENT |
			    IB_DEVICE_SYS_IMAGE_GUID | IB_DEVICE_RC_RNR_NAK_GEN |
			    IB_DEVICE_SRQ_RESIZE | IB_DEVICE_MEM_MGT_EXTENSIONS |
			    IB_DEVICE_MEM_WINDOW | IB_DEVICE_MEM_WINDOW_TYPE_2B |
			    IB_DEVICE_FLUSH_GLOBAL | IB_DEVICE_ATOMIC_WRITE,
	.kernel_cap_flags = IBK_ALLOW_USER_UNREG | IBK_ON_DEMAND_PAGING,
	.page_size_cap = GENMASK_ULL(30, PAGE_SHIFT),
	.max_res_rd_atom = SHCA_MAX_QP * SHCA_MAX_RD_ATOMIC,
	.atomic_cap = IB_ATOMIC_HCA,
	.max_mcast_grp = SHCA_MAX_MCAST_GROUPS,
	.max_mcast_qp_attach = SHCA_MAX_MCAST_MEMBERS,
	.max_total_mcast_qp_attach = SHCA_MAX_MCAST_TOTAL,
	.max_fast_reg_page_list_len = SHCA_MAX_FAST_REG_PAGES,
	.max_pkeys = 1,
	.local_ca_ack_delay = ACK_DELAY,
	.odp_caps = {
		.general_caps = IB_ODP_SUPPORT | IB_ODP_SUPPORT_IMPLICIT,
		.per_transport_caps = {
			.rc_odp_caps = PAGED_RELIABLY,
			.uc_odp_caps = PAGED_DATAGRAMS | IB_ODP_SUPPORT_WRITE,
			.ud_odp_caps = PAGED_DATAGRAMS,
		},
	},
};

/* A provider that lacks these would pass them on, and then fail the verbs. */
static void add_what_needs_the_provider(struct ib_device_attr *attr)
{
	attr->device_cap_flags |= IB_DEVICE_XRC;
	attr->odp_caps.per_transport_caps.xrc_odp_caps = PAGED_RELIABLY & ~IB_ODP_SUPPORT_RECV;
	attr->max_dm_size = SHCA_DM_BYTES;
	attr->timestamp_mask = U64_MAX;
	attr->hca_core_clock = NSEC_PER_MSEC;	/* in kHz */
	attr->cq_caps = (struct ib_cq_caps) { U16_MAX, U16_MAX };
}

int shca_query_device(struct ib_device *ibdev, struct ib_device_attr *attr,
		      struct ib_udata *udata)
{
	*attr = device_attr;
	shca_show_limits(to_device(ibdev), attr);
	attr->sys_image_guid = ibdev->node_guid;
	if (to_device(ibdev)->face == SHCA_FACE_NATIVE && udata &&
	    udata->outlen >= sizeof(struct softhca_query_device_resp))
		add_what_needs_the_provider(attr);
	return shca_udata_check(udata, 0, 0) ?: shca_udata_respond(udata, NULL, 0);
}

int shca_modify_device(struct ib_device *ibdev, int mask, struct ib_device_modify *modify)
{
	if (mask & ~IB_DEVICE_MODIFY_NODE_DESC)
		return -EOPNOTSUPP;
	if (mask)
		memcpy(ibdev->node_desc, modify->node_desc, sizeof(ibdev->node_desc));
	return 0;
}

/* ib_get_eth_speed() logs a line each time that an interface can't tell. */
static void query_speed(struct shca_device *dev, struct ib_port_attr *attr)
{
	const struct ethtool_ops *ops = dev->port.ndev->ethtool_ops;

	if (ops && ops->get_link_ksettings && netif_device_present(dev->port.ndev) &&
	    !ib_get_eth_speed(&dev->ibdev, SHCA_PORT_NUM, &attr->active_speed,
			      &attr->active_width))
		return;
	attr->active_speed = IB_SPEED_SDR;
	attr->active_width = IB_WIDTH_1X;
}

int shca_query_port(struct ib_device *ibdev, u32 port_num, struct ib_port_attr *attr)
{
	struct shca_device *dev = to_device(ibdev);

	if (READ_ONCE(dev->port.up)) {
		attr->state = IB_PORT_ACTIVE;
		attr->phys_state = IB_PORT_PHYS_STATE_LINK_UP;
	} else {
		attr->state = IB_PORT_DOWN;
		attr->phys_state = netif_running(dev->port.ndev) ? IB_PORT_PHYS_STATE_POLLING :
								   IB_PORT_PHYS_STATE_DISABLED;
	}
	attr->max_mtu = ib_mtu_int_to_enum(SHCA_MAX_MTU);
	attr->active_mtu = ib_mtu_int_to_enum(READ_ONCE(dev->port.hca.mtu));
	attr->phys_mtu = READ_ONCE(dev->port.ndev->mtu);
	attr->max_msg_sz = SHCA_MAX_MESSAGE;
	attr->gid_tbl_len = SHCA_MAX_GIDS;
	attr->pkey_tbl_len = 1;
	attr->max_vl_num = 1;
	attr->ip_gids = true;
	attr->port_cap_flags = IB_PORT_CM_SUP;
	query_speed(dev, attr);
	return 0;
}

int shca_get_port_immutable(struct ib_device *ibdev, u32 port_num,
			    struct ib_port_immutable *immutable)
{
	immutable->core_cap_flags = RDMA_CORE_PORT_IBA_ROCE_UDP_ENCAP;
	immutable->gid_tbl_len = SHCA_MAX_GIDS;
	immutable->pkey_tbl_len = 1;
	immutable->max_mad_size = IB_MGMT_MAD_SIZE;
	return 0;
}

int shca_query_pkey(struct ib_device *ibdev, u32 port_num, u16 index, u16 *pkey)
{
	if (index)
		return -EINVAL;
	*pkey = SHCA_DEFAULT_PKEY;
	return 0;
}

enum rdma_link_layer shca_get_link_layer(struct ib_device *ibdev, u32 port_num)
{
	return IB_LINK_LAYER_ETHERNET;
}
