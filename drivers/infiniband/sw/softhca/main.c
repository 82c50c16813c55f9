// SPDX-License-Identifier: GPL-2.0
/* Loading and unloading, and links of type softhca. */
#include <linux/module.h>
#include <rdma/rdma_netlink.h>

#include "host/crc.h"
#include "host/dispatch.h"
#include "host/journal.h"
#include "host/paging.h"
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

/* In the order in which they start. They end in the other. */
static const struct {
	int (*init)(void);
	void (*exit)(void);
} parts[] = {
	{ NULL, shca_journal_exit },
	{ shca_qps_init, shca_qps_exit },
	{ shca_dispatch_init, shca_dispatch_exit },
	{ shca_faults_init, shca_faults_exit },
	{ shca_foreign_init, shca_foreign_exit },
	{ NULL, shca_rq_watch_exit },
	{ NULL, shca_processes_exit },
	{ shca_sockets_init, shca_sockets_exit },
	{ shca_ports_init, shca_ports_exit },
	{ shca_devices_init, shca_devices_exit },
	{ shca_report_init, shca_report_exit },
};

static void end_parts(size_t count)
{
	while (count--)
		parts[count].exit();
}

static int __init shca_init(void)
{
	size_t i;

	for (i = 0; i < ARRAY_SIZE(parts); i++) {
		int err = parts[i].init ? parts[i].init() : 0;

		if (err) {
			end_parts(i);
			return err;
		}
	}
	shca_crc_init();
	rdma_link_register(&native_link_ops);
	return 0;
}

static void __exit shca_exit(void)
{
	rdma_link_unregister(&native_link_ops);
	/* Also waits for removals that are under way. The drop-in has done its own. */
	ib_unregister_driver(SOFTHCA_DRIVER_ID);
	end_parts(ARRAY_SIZE(parts));
	shca_crc_exit();
}

module_init(shca_init);
module_exit(shca_exit);

MODULE_DESCRIPTION("Software RDMA adapter (RoCEv2)");
MODULE_LICENSE("GPL");
MODULE_ALIAS_RDMA_LINK("softhca");
