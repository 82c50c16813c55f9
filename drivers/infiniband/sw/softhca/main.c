// SPDX-License-Identifier: GPL-2.0
/* Loading and unloading, and links of type softhca. */
#include <linux/module.h>
#include <rdma/rdma_netlink.h>

#include "host/crc.h"
#include "host/dispatch.h"
#include "net/socket.h"
#include "verbs/verbs.h"

static int native_newlink(const char *name, struct net_device *ndev)
{
	if (str_has_prefix(name, "rxe")) {
		pr_err("softhca: %s: the stock rxe provider would claim a device of that name\n",
		       name);
		return -EINVAL;
	}
	return shca_device_add(name, ndev, SHCA_FACE_NATIVE);
}

static struct rdma_link_ops native_link_ops = {
	.type = "softhca",
	.newlink = native_newlink,
};

static int __init shca_init(void)
{
	int err;

	err = shca_qps_init();
	if (err)
		return err;
	err = shca_dispatch_init();
	if (err)
		goto exit_qps;
	err = shca_sockets_init();
	if (err)
		goto exit_dispatch;
	err = shca_ports_init();
	if (err)
		goto exit_sockets;
	err = shca_devices_init();
	if (err)
		goto exit_ports;
	err = shca_report_init();
	if (err)
		goto exit_devices;
	shca_crc_init();
	rdma_link_register(&native_link_ops);
	return 0;

exit_devices:
	shca_devices_exit();
exit_ports:
	shca_ports_exit();
exit_sockets:
	shca_sockets_exit();
exit_dispatch:
	shca_dispatch_exit();
exit_qps:
	shca_qps_exit();
	return err;
}

static void __exit shca_exit(void)
{
	rdma_link_unregister(&native_link_ops);
	shca_report_exit();
	/* Also waits for removals that are under way. The drop-in has done its own. */
	ib_unregister_driver(SOFTHCA_DRIVER_ID);
	shca_devices_exit();
	shca_ports_exit();
	shca_sockets_exit();
	shca_processes_exit();
	shca_rq_watch_exit();
	shca_dispatch_exit();
	shca_qps_exit();
	shca_crc_exit();
}

module_init(shca_init);
module_exit(shca_exit);

MODULE_DESCRIPTION("Software RDMA adapter (RoCEv2)");
MODULE_LICENSE("GPL");
MODULE_ALIAS_RDMA_LINK("softhca");
