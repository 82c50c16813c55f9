// SPDX-License-Identifier: GPL-2.0
/* Adding and removing a device, under either of its two faces. */
#include <linux/module.h>
#include <rdma/ib_marshall.h>

#include "verbs/verbs.h"

static int add_gid(const struct ib_gid_attr *attr, void **context)
{
	*context = shca_gid_add(&to_device(attr->device)->port, attr);
	return 0;
}

static int del_gid(const struct ib_gid_attr *attr, void **context)
{
	shca_gid_del(*context);
	return 0;
}

/* Before any client is added, also after a move to another namespace. */
static int enable_driver(struct ib_device *ibdev)
{
	WRITE_ONCE(to_device(ibdev)->leaving, false);
	return shca_port_enable(&to_device(ibdev)->port);
}

/* ib_core has destroyed every object and deleted every GID, so nothing new finds the port. */
static void dealloc_driver(struct ib_device *ibdev)
{
	struct shca_device *dev = to_device(ibdev);
	struct shca_hca *hca = &dev->port.hca;

	/* A packet that found it earlier may still be counting, or comparing its interface. */
	synchronize_net();
	if (dev->port_open)
		shca_port_close(&dev->port);
	if (dev->ledger)
		shca_ledger_abandon(dev->ledger);
	free_percpu(hca->counters);
	xa_destroy(&hca->keys);
	xa_destroy(&hca->ahs);
	xa_destroy(&dev->srq_numbers);
	xa_destroy(&dev->counter_sets);
	kvfree(dev->key_fates);
	shca_faults_forget(dev);
}

static const struct ib_device_ops common_ops = {
	.owner = THIS_MODULE,
	.uverbs_abi_ver = SOFTHCA_ABI_VERSION,
	.device_group = &shca_device_group,

	.add_gid = add_gid,
	.advise_mr = shca_advise_mr,
	.alloc_hw_port_stats = shca_alloc_hw_port_stats,
	.alloc_mr = shca_alloc_mr,
	.alloc_mw = shca_alloc_mw,
	.alloc_pd = shca_alloc_pd,
	.alloc_ucontext = shca_alloc_ucontext,
	.attach_mcast = shca_attach_mcast,
	.counter_alloc_stats = shca_counter_alloc_stats,
	.counter_bind_qp = shca_counter_bind_qp,
	.counter_dealloc = shca_counter_dealloc,
	.counter_unbind_qp = shca_counter_unbind_qp,
	.counter_update_stats = shca_counter_update_stats,
	.create_ah = shca_create_ah,
	.create_cq = shca_create_cq,
	.create_qp = shca_create_qp,
	.create_srq = shca_create_srq,
	.create_user_ah = shca_create_ah,
	.dealloc_driver = dealloc_driver,
	.dealloc_mw = shca_dealloc_mw,
	.dealloc_pd = shca_dealloc_pd,
	.dealloc_ucontext = shca_dealloc_ucontext,
	.del_gid = del_gid,
	.dereg_mr = shca_dereg_mr,
	.destroy_ah = shca_destroy_ah,
	.destroy_cq = shca_destroy_cq,
	.destroy_qp = shca_destroy_qp,
	.destroy_srq = shca_destroy_srq,
	.detach_mcast = shca_detach_mcast,
	.disassociate_ucontext = shca_disassociate_ucontext,
	.enable_driver = enable_driver,
	.fill_res_cq_entry = shca_fill_res_cq_entry,
	.fill_res_mr_entry = shca_fill_res_mr_entry,
	.fill_res_qp_entry = shca_fill_res_qp_entry,
	.fill_res_srq_entry = shca_fill_res_srq_entry,
	.fill_stat_mr_entry = shca_fill_stat_mr_entry,
	.get_dma_mr = shca_get_dma_mr,
	.get_hw_stats = shca_get_hw_stats,
	.get_link_layer = shca_get_link_layer,
	.get_port_immutable = shca_get_port_immutable,
	.map_mr_sg = shca_map_mr_sg,
	.mmap = shca_mmap,
	.modify_device = shca_modify_device,
	.modify_qp = shca_modify_qp,
	.modify_srq = shca_modify_srq,
	.poll_cq = shca_poll_cq,
	.post_recv = shca_post_recv,
	.post_send = shca_post_send,
	.post_srq_recv = shca_post_srq_recv,
	.query_device = shca_query_device,
	.query_pkey = shca_query_pkey,
	.query_port = shca_query_port,
	.query_qp = shca_query_qp,
	.query_srq = shca_query_srq,
	.query_ucontext = shca_query_ucontext,
	.reg_user_mr = shca_reg_user_mr,
	.reg_user_mr_dmabuf = shca_reg_user_mr_dmabuf,
	.req_notify_cq = shca_req_notify_cq,
	.rereg_user_mr = shca_rereg_user_mr,
	SHCA_COMPAT_OPS,

	INIT_RDMA_OBJ_SIZE(ib_ah, shca_vah, ibah),
	INIT_RDMA_OBJ_SIZE(ib_cq, shca_vcq, ibcq),
	INIT_RDMA_OBJ_SIZE(ib_mw, shca_vmw, ibmw),
	INIT_RDMA_OBJ_SIZE(ib_pd, shca_vpd, ibpd),
	INIT_RDMA_OBJ_SIZE(ib_qp, shca_vqp, ibqp),
	INIT_RDMA_OBJ_SIZE(ib_srq, shca_vsrq, ibsrq),
	INIT_RDMA_OBJ_SIZE(ib_ucontext, shca_context, ibctx),
};

static const struct ib_device_ops native_ops = {
	.driver_id = SOFTHCA_DRIVER_ID,

	.alloc_dm = shca_alloc_dm,
	.alloc_xrcd = shca_alloc_xrcd,
	.dealloc_dm = shca_dealloc_dm,
	.dealloc_xrcd = shca_dealloc_xrcd,
	.modify_cq = shca_modify_cq,
	.reg_dm_mr = shca_reg_dm_mr,

	INIT_RDMA_OBJ_SIZE(ib_xrcd, shca_vxrcd, ibxrcd),
};

static const struct ib_device_ops dropin_ops = { .driver_id = RDMA_DRIVER_RXE };

static const struct uapi_definition native_defs[] = {
	UAPI_DEF_CHAIN(shca_dm_defs),
	UAPI_DEF_CHAIN(shca_qp_defs),
	UAPI_DEF_CHAIN(shca_share_defs),
	UAPI_DEF_CHAIN(shca_ticket_defs),
	{}
};

static void describe(struct shca_device *dev)
{
	struct ib_device *ibdev = &dev->ibdev;

	strscpy(ibdev->node_desc, "softhca");
	ibdev->node_type = RDMA_NODE_IB_CA;
	ibdev->phys_port_cnt = 1;
	ibdev->num_comp_vectors = num_possible_cpus();
	ibdev->uverbs_cmd_mask |= BIT_ULL(IB_USER_VERBS_CMD_REQ_NOTIFY_CQ);

	ib_set_device_ops(ibdev, &common_ops);
	if (dev->face == SHCA_FACE_NATIVE) {
		ib_set_device_ops(ibdev, &native_ops);
		ibdev->driver_def = native_defs;
	} else {
		ib_set_device_ops(ibdev, &dropin_ops);
		ibdev->uverbs_cmd_mask |= BIT_ULL(IB_USER_VERBS_CMD_POST_SEND);
	}
}

static int register_device(struct shca_device *dev, const char *name, struct net_device *ndev)
{
	int err = ib_device_set_netdev(&dev->ibdev, ndev, SHCA_PORT_NUM) ?:
		  ib_register_device(&dev->ibdev, name, NULL);

	/* ib_core's word for it reads "Too many open files in system". */
	if (err != -ENFILE)
		return err;
	netdev_err(ndev, "softhca: the name %s is taken, here or in another namespace\n", name);
	return -ENOTUNIQ;
}

/* ib_core removes the device, and ends in dealloc_driver(). */
int shca_device_add(const char *name, struct net_device *ndev, enum shca_face face)
{
	struct shca_device *dev = ib_alloc_device(shca_device, ibdev);
	struct shca_hca *hca;
	int err;

	if (!dev)
		return -ENOMEM;
	dev->face = face;
	describe(dev);
	shca_ports_make_room(name, ndev);

	hca = &dev->port.hca;
	xa_init_flags(&hca->keys, XA_FLAGS_ALLOC);
	xa_init_flags(&hca->ahs, XA_FLAGS_ALLOC | XA_FLAGS_LOCK_IRQ);
	xa_init_flags(&dev->srq_numbers, XA_FLAGS_ALLOC);
	xa_init_flags(&dev->counter_sets, XA_FLAGS_ALLOC1);
	mutex_init(&dev->settings_lock);
	shca_strictness_init(&dev->strictness);
	hca->env.ibdev = &dev->ibdev;
	dev->key_fates = kvcalloc(SHCA_KEY_FATES, sizeof(*dev->key_fates), GFP_KERNEL);
	hca->counters = alloc_percpu(struct shca_counters);
	dev->ledger = shca_ledger_create();
	err = -ENOMEM;
	if (dev->key_fates && hca->counters && dev->ledger)
		err = shca_port_open(&dev->port, &dev->ibdev, ndev);
	dev->port_open = !err;

	if (!err)
		err = register_device(dev, name, ndev);
	if (err)
		ib_dealloc_device(&dev->ibdev);
	return err;
}
EXPORT_SYMBOL_GPL(shca_device_add);

static int client_add(struct ib_device *ibdev)
{
	if (ibdev->ops.owner != THIS_MODULE)
		return -EOPNOTSUPP;
	shca_ledger_open(to_device(ibdev)->ledger, ibdev);
	shca_orphans_add_home(to_device(ibdev));
	shca_journal_clear(ibdev->name);
	shca_capture_offer(&to_device(ibdev)->port.hca);
	return 0;
}

static void client_remove(struct ib_device *ibdev, void *unused)
{
	WRITE_ONCE(to_device(ibdev)->leaving, true);
	shca_explain_to_all(to_device(ibdev), IB_EVENT_DEVICE_FATAL, "the device is being removed");
	shca_capture_withdraw(&to_device(ibdev)->port.hca);
	shca_orphans_remove_home(to_device(ibdev));
	shca_ledger_close(to_device(ibdev)->ledger);
}

/* Only a client is told while a device that is going still works, and is still in cgroups. */
static struct ib_client client = {
	.name = "softhca",
	.add = client_add,
	.remove = client_remove,
};

/*
 * The latest client is the first to hear of a removal. We have to hear before uverbs,
 * which waits for every verb that has begun and then ends the contexts. On 7.3, no
 * other symbol makes ib_uverbs load before us, and stay.
 */
static const void *const after_uverbs __used = ib_copy_qp_attr_to_user;

int shca_devices_init(void)
{
	return ib_register_client(&client);
}

void shca_devices_exit(void)
{
	ib_unregister_client(&client);
}
