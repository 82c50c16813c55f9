// SPDX-License-Identifier: GPL-2.0
/* Putting a port on an interface, and following what happens to that interface. */
#include <linux/if_arp.h>
#include <linux/if_vlan.h>
#include <linux/module.h>
#include <linux/rtnetlink.h>
#include <rdma/ib_addr.h>

#include "net/port.h"
#include "net/socket.h"

static bool force_wire;
module_param(force_wire, bool, 0644);
MODULE_PARM_DESC(force_wire, "New devices send same-host traffic over the wire too");

/* Under the RTNL. */
static LIST_HEAD(ports);

static struct shca_port *port_on(const struct net_device *ndev)
{
	struct shca_port *port;

	ASSERT_RTNL();
	list_for_each_entry(port, &ports, node)
		if (port->ndev == ndev)
			return port;
	return NULL;
}

/* Returns whether the port has gone up or down. */
static bool refresh(struct shca_port *port)
{
	bool up = netif_running(port->ndev) && netif_carrier_ok(port->ndev);
	bool changed = up != port->up;

	WRITE_ONCE(port->hca.mtu, ib_mtu_enum_to_int(iboe_get_mtu(port->ndev->mtu) ?: IB_MTU_256));
	WRITE_ONCE(port->up, up);
	return changed;
}

static void report_state(struct shca_port *port)
{
	struct ib_event event = {
		.device = port->ibdev,
		.element.port_num = SHCA_PORT_NUM,
		.event = port->up ? IB_EVENT_PORT_ACTIVE : IB_EVENT_PORT_ERR,
	};

	ib_dispatch_event(&event);
}

/* Leaving a namespace counts as unregistering, too. */
static int netdev_event(struct notifier_block *block, unsigned long event, void *info)
{
	struct shca_port *port = port_on(netdev_notifier_info_to_dev(info));
	bool changed = false;

	if (!port)
		return NOTIFY_DONE;

	switch (event) {
	case NETDEV_UNREGISTER:
		port->doomed = true;
		break;
	case NETDEV_UP:
	case NETDEV_DOWN:
	case NETDEV_CHANGE:
	case NETDEV_CHANGEMTU:
		changed = refresh(port);
		break;
	default:
		return NOTIFY_DONE;
	}

	/* Otherwise it is on its way out, or shca_port_enable() is yet to look. */
	if (!ib_device_try_get(port->ibdev))
		return NOTIFY_OK;
	if (event == NETDEV_UNREGISTER)
		ib_unregister_device_queued(port->ibdev);
	else if (changed)
		report_state(port);
	ib_device_put(port->ibdev);
	return NOTIFY_OK;
}

static int check_interface(struct net_device *ndev)
{
	if (ndev->reg_state != NETREG_REGISTERED)
		return -ENODEV;
	if (is_vlan_dev(ndev)) {
		netdev_err(ndev, "softhca: add the device to %s, which serves its VLANs too\n",
			   vlan_dev_real_dev(ndev)->name);
		return -EPERM;
	}
	if (ndev->type != ARPHRD_ETHER && ndev->type != ARPHRD_LOOPBACK) {
		netdev_err(ndev, "softhca: RoCE needs an Ethernet interface\n");
		return -EPROTONOSUPPORT;
	}
	if (port_on(ndev)) {
		netdev_err(ndev, "softhca: this interface has a device already\n");
		return -EEXIST;
	}
	return 0;
}

/* On success, port->net has a reference for the caller to drop. */
static int claim_interface(struct shca_port *port, struct net_device *ndev)
{
	int err;

	rtnl_lock();
	err = check_interface(ndev);
	if (!err) {
		port->net = maybe_get_net(dev_net(ndev));
		err = port->net ? 0 : -ENODEV;
	}
	if (!err) {
		port->ndev = ndev;
		netdev_hold(ndev, &port->tracker, GFP_KERNEL);
		refresh(port);
		list_add(&port->node, &ports);
	}
	rtnl_unlock();
	return err;
}

static void release_interface(struct shca_port *port)
{
	rtnl_lock();
	list_del(&port->node);
	rtnl_unlock();
	netdev_put(port->ndev, &port->tracker);
}

int shca_port_open(struct shca_port *port, struct ib_device *ibdev, struct net_device *ndev)
{
	int err;

	port->ibdev = ibdev;
	port->force_wire = READ_ONCE(force_wire);
	err = claim_interface(port, ndev);
	if (err)
		return err;

	err = shca_sockets_get(port->net, &port->has_ipv6);
	if (err)
		release_interface(port);
	put_net(port->net);
	return err;
}

/* During registration, from when netdev_event() can get hold of the device. */
int shca_port_enable(struct shca_port *port)
{
	bool doomed;

	rtnl_lock();
	doomed = port->doomed;
	rtnl_unlock();
	return doomed ? -ENODEV : 0;
}

void shca_port_close(struct shca_port *port)
{
	release_interface(port);
	shca_sockets_put(port->net);
}

static struct notifier_block netdev_notifier = { .notifier_call = netdev_event };

int shca_ports_init(void)
{
	return register_netdevice_notifier(&netdev_notifier);
}

void shca_ports_exit(void)
{
	unregister_netdevice_notifier(&netdev_notifier);
}
