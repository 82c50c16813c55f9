// SPDX-License-Identifier: GPL-2.0
/*
 * The drop-in: links of type rxe, served by softhca.
 *
 * This module is named rdma_rxe on purpose. Scripts load it by that name, and
 * it can't be loaded beside the kernel's driver, whose devices ib_core would
 * confuse with ours.
 */
#include <linux/module.h>
#include <rdma/ib_verbs.h>
#include <rdma/rdma_netlink.h>

#include "softhca.h"

static int dropin_newlink(const char *name, struct net_device *ndev)
{
	return shca_device_add(name, ndev, SHCA_FACE_RXE);
}

static struct rdma_link_ops dropin_link_ops = {
	.type = "rxe",
	.newlink = dropin_newlink,
};

static int __init dropin_init(void)
{
	rdma_link_register(&dropin_link_ops);
	return 0;
}

static void __exit dropin_exit(void)
{
	rdma_link_unregister(&dropin_link_ops);
	ib_unregister_driver(RDMA_DRIVER_RXE);
}

module_init(dropin_init);
module_exit(dropin_exit);

MODULE_DESCRIPTION("softhca as a drop-in for rxe");
MODULE_LICENSE("GPL");
MODULE_ALIAS_RDMA_LINK("rxe");
