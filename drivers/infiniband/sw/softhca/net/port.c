// SPDX-License-Identifier: GPL-2.0
/* Putting a port on an interface, and following what happens to that interface. */
#include <linux/if_arp.h>
#include <linux/if_vlan.h>
#include <linux/inetdevice.h>
#include <linux/module.h>
#include <linux/rtnetlink.h>
#include <net/addrconf.h>
#include <rdma/ib_addr.h>

#include "compat.h"
#include "net/port.h"
#include "net/socket.h"

/* The serial of a port that rdma_cm doesn't know yet, and so tries after all others. */
#define NEVER_ENABLED U64_MAX

static bool force_wire;
module_param(force_wire, bool, 0644);
MODULE_PARM_DESC(force_wire, "New devices send same-host traffic over the wire too");

/* Changed under the RTNL. ib_core frees a device, and so its port, after a grace period. */
static LIST_HEAD(ports);
static u64 last_serial;

static struct shca_port *port_on(const struct net_device *ndev)
{
	struct shca_port *port;

	ASSERT_RTNL();
	list_for_each_entry(port, &ports, node)
		if (port->ndev == ndev)
			return port;
	return NULL;
}

static void refresh(struct shca_port *port)
{
	struct net_device *ndev = port->ndev;
	enum ib_mtu mtu = iboe_get_mtu(ndev->mtu);
	bool up = !port->doomed && !port->forced_down && netif_running(ndev) &&
		  netif_carrier_ok(ndev) && mtu;

	WRITE_ONCE(port->hca.mtu, ib_mtu_enum_to_int(mtu ?: IB_MTU_256));
	WRITE_ONCE(port->hca.down, !up);
	WRITE_ONCE(port->up, up);
}

/* The caller holds the device, which is enabled. */
static void act_on_state(struct shca_port *port)
{
	struct ib_event event = {
		.device = port->ibdev,
		.element.port_num = SHCA_PORT_NUM,
		.event = port->up ? IB_EVENT_PORT_ACTIVE : IB_EVENT_PORT_ERR,
	};

	ASSERT_RTNL();
	if (port->doomed)
		ib_unregister_device_queued(port->ibdev);
	else if (port->up != port->reported_up)
		ib_dispatch_event(&event);
	port->reported_up = port->up;
}

/* The caller holds the device. */
void shca_port_force_down(struct shca_port *port, bool down)
{
	rtnl_lock();
	port->forced_down = down;
	if (!port->doomed) {
		refresh(port);
		act_on_state(port);
	}
	rtnl_unlock();
}

static bool check_mtu(const struct net_device *ndev)
{
	if (iboe_get_mtu(ndev->mtu))
		return true;
	netdev_err(ndev, "softhca: an MTU of %u is too small for RoCE\n", ndev->mtu);
	return false;
}

/* Leaving a namespace counts as unregistering, too. */
static int netdev_event(struct notifier_block *block, unsigned long event, void *info)
{
	struct shca_port *port = port_on(netdev_notifier_info_to_dev(info));

	if (!port)
		return NOTIFY_DONE;

	switch (event) {
	case NETDEV_UNREGISTER:
		port->doomed = true;
		break;
	case NETDEV_CHANGEMTU:
		check_mtu(port->ndev);
		break;
	case NETDEV_UP:
	case NETDEV_DOWN:
	case NETDEV_CHANGE:
		break;
	default:
		return NOTIFY_DONE;
	}
	refresh(port);

	/* Otherwise it is on its way out, or shca_port_enable() is yet to look. */
	if (ib_device_try_get(port->ibdev)) {
		act_on_state(port);
		ib_device_put(port->ibdev);
	}
	return NOTIFY_OK;
}

static void rescan(struct work_struct *work)
{
	struct shca_port *port = container_of(work, struct shca_port, rescan);

	if (!ib_device_try_get(port->ibdev))
		return;
	rdma_roce_rescan_device(port->ibdev);
	ib_device_put(port->ibdev);
}

/* ib_core follows the addresses of Ethernet interfaces only, and a container's lo starts down. */
static int address_event(const struct net_device *ndev, unsigned long event)
{
	struct shca_port *port;

	if (event != NETDEV_UP || ndev->type != ARPHRD_LOOPBACK)
		return NOTIFY_DONE;
	guard(rcu)();
	list_for_each_entry_rcu(port, &ports, node)
		if (port->ndev == ndev)
			schedule_work(&port->rescan);
	return NOTIFY_OK;
}

static int ipv4_event(struct notifier_block *block, unsigned long event, void *address)
{
	return address_event(((struct in_ifaddr *)address)->ifa_dev->dev, event);
}

static int ipv6_event(struct notifier_block *block, unsigned long event, void *address)
{
	return address_event(((struct inet6_ifaddr *)address)->idev->dev, event);
}

/* A device, with a reference, that has @name or @ndev but is about to go. Each is found once. */
static struct ib_device *get_leaver(const char *name, const struct net_device *ndev)
{
	struct ib_device *found = NULL;
	struct shca_port *port;

	rtnl_lock();
	list_for_each_entry(port, &ports, node) {
		if (port->evicted || (port->ndev != ndev && strcmp(port->ibdev->name, name)))
			continue;
		/* The namespace is still there for as long as the port is not doomed. */
		if (port->doomed || !check_net(port->net)) {
			port->evicted = true;
			found = port->ibdev;
			get_device(&found->dev);
			break;
		}
	}
	rtnl_unlock();
	return found;
}

/* Deleting a namespace or moving an interface returns before the device has gone. */
void shca_ports_make_room(const char *name, const struct net_device *ndev)
{
	struct ib_device *ibdev;

	while ((ibdev = get_leaver(name, ndev))) {
		ib_unregister_device(ibdev);
		put_device(&ibdev->dev);
	}
}

static int check_interface(struct net_device *ndev)
{
	if (ndev->reg_state != NETREG_REGISTERED)
		return -ENODEV;
	if (is_vlan_dev(ndev)) {
		netdev_err(ndev, "softhca: this is a VLAN: add the device to its parent, %s\n",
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
	return check_mtu(ndev) ? 0 : -EMSGSIZE;
}

static bool guid_is_taken(__be64 guid)
{
	struct shca_port *port;

	list_for_each_entry(port, &ports, node)
		if (port->ibdev->node_guid == guid)
			return true;
	return false;
}

/*
 * Programs tell devices apart by GUID, but a bridge, a bond, an ipvlan and lo
 * share their MAC addresses. Those get other bytes than ff:fe in the middle.
 */
static __be64 choose_guid(const struct net_device *ndev)
{
	__be64 guid;

	addrconf_addr_eui48((u8 *)&guid, ndev->dev_addr);
	while (guid_is_taken(guid))
		be64_add_cpu(&guid, -BIT_ULL(24));
	return guid;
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
		port->ibdev->node_guid = choose_guid(ndev);
		refresh(port);
		port->reported_up = port->up;
		list_add_rcu(&port->node, &ports);
	}
	rtnl_unlock();
	return err;
}

static void release_interface(struct shca_port *port)
{
	rtnl_lock();
	list_del_rcu(&port->node);
	rtnl_unlock();
	disable_work_sync(&port->rescan);
	netdev_put(port->ndev, &port->tracker);
}

int shca_port_open(struct shca_port *port, struct ib_device *ibdev, struct net_device *ndev)
{
	int err;

	port->ibdev = ibdev;
	port->force_wire = READ_ONCE(force_wire);
	port->serial = NEVER_ENABLED;
	INIT_WORK(&port->rescan, rescan);
	err = claim_interface(port, ndev);
	if (err)
		return err;

	err = shca_sockets_get(port->net, &port->has_ipv6);
	if (err)
		release_interface(port);
	else
		shca_device_set_net(ibdev, port->net);
	put_net(port->net);
	return err;
}

/*
 * During registration, and again after `rdma dev set netns`. Until now the
 * notifiers could not get hold of the device, so catch up with them. Only a
 * registration can be refused: after a move, ib_core would just warn.
 */
int shca_port_enable(struct shca_port *port)
{
	bool refused;

	rtnl_lock();
	refused = port->doomed && port->serial == NEVER_ENABLED;
	WRITE_ONCE(port->serial, ++last_serial);
	act_on_state(port);
	address_event(port->ndev, NETDEV_UP);
	rtnl_unlock();
	return refused ? -ENODEV : 0;
}

/* The interface goes last: once `ip link del` returns, the UDP port is free. */
void shca_port_close(struct shca_port *port)
{
	shca_sockets_put(port->net);
	release_interface(port);
}

static struct notifier_block netdev_notifier = { .notifier_call = netdev_event };
static struct notifier_block ipv4_notifier = { .notifier_call = ipv4_event };
static struct notifier_block ipv6_notifier = { .notifier_call = ipv6_event };

int shca_ports_init(void)
{
	int err = register_netdevice_notifier(&netdev_notifier);

	if (err)
		return err;
	/* These fail only for a notifier that is registered already. */
	register_inetaddr_notifier(&ipv4_notifier);
	register_inet6addr_notifier(&ipv6_notifier);
	return 0;
}

void shca_ports_exit(void)
{
	unregister_inet6addr_notifier(&ipv6_notifier);
	unregister_inetaddr_notifier(&ipv4_notifier);
	unregister_netdevice_notifier(&netdev_notifier);
}
