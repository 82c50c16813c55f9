// SPDX-License-Identifier: GPL-2.0
/* Loading and unloading, and links of type softhca. */
#include <linux/module.h>
#include <rdma/rdma_netlink.h>

#include "host/worker.h"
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

	err = shca_workers_init();
	if (err)
		return err;
	err = shca_sockets_init();
	if (err)
		goto stop_workers;
	err = shca_ports_init();
	if (err)
		goto exit_sockets;
	err = shca_orphans_init();
	if (err)
		goto exit_ports;
	rdma_link_register(&native_link_ops);
	return 0;

exit_ports:
	shca_ports_exit();
exit_sockets:
	shca_sockets_exit();
stop_workers:
	shca_workers_exit();
	return err;
}

static void __exit shca_exit(void)
{
	rdma_link_unregister(&native_link_ops);
	/* Also waits for removals that are under way. The drop-in has done its own. */
	ib_unregister_driver(SOFTHCA_DRIVER_ID);
	shca_orphans_exit();
	shca_ports_exit();
	shca_sockets_exit();
	shca_processes_exit();
	shca_rq_watch_exit();
	shca_workers_exit();
}

module_init(shca_init);
module_exit(shca_exit);

MODULE_DESCRIPTION("Software RDMA adapter (RoCEv2)");
MODULE_LICENSE("GPL");
MODULE_ALIAS_RDMA_LINK("softhca");
