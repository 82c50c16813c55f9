// SPDX-License-Identifier: GPL-2.0
/* The addresses of all ports, hashed, so that a packet finds its port without a lock. */
#include <linux/hashtable.h>
#include <linux/if_vlan.h>
#include <net/addrconf.h>
#include <rdma/ib_addr.h>
#include <rdma/ib_cache.h>

#include "compat.h"
#include "net/port.h"
#include "net/socket.h"

static DEFINE_HASHTABLE(gids, 10);
/* Changes to the table. */
static DEFINE_SPINLOCK(gids_lock);

/* Containers often have the same addresses. */
static u32 gid_hash(u64 net_cookie, const u8 *raw)
{
	return ipv6_addr_hash(shca_gid_addr(raw)) ^ hash_64(net_cookie, 32);
}

/* A macvlan, ipvlan or VLAN in a container is in the table of its parent's port. */
static int listen_abroad(struct shca_gid *gid, struct net_device *ndev)
{
	struct net *net;
	bool has_ipv6;
	int err;

	rcu_read_lock();
	gid->net = dev_net(ndev);
	gid->net_cookie = gid->net->net_cookie;
	net = gid->net == gid->port->net ? NULL : maybe_get_net(gid->net);
	rcu_read_unlock();
	if (!net)
		return gid->net == gid->port->net ? 0 : -ENODEV;
	err = shca_sockets_get(net, &has_ipv6);
	put_net(net);
	return err;
}

/* An address that we can't listen on stays out of the hash, so no path can have it. */
struct shca_gid *shca_gid_add(struct shca_port *port, const struct ib_gid_attr *attr)
{
	/* ib_core holds the interface from before this call until shca_gid_del(). */
	struct net_device *ndev = rcu_dereference_protected(attr->ndev, true);
	/* It can't tell anyone of a failure, and would never offer the address again. */
	struct shca_gid *gid = kzalloc_obj(*gid, GFP_KERNEL | __GFP_NOFAIL);

	memcpy(gid->raw, attr->gid.raw, SHCA_GID_LEN);
	gid->port = port;
	gid->ifindex = ndev->ifindex;
	gid->index = attr->index;
	if (rdma_read_gid_l2_fields(attr, &gid->vlan, NULL) || listen_abroad(gid, ndev))
		return gid;

	spin_lock(&gids_lock);
	hash_add_rcu(gids, &gid->node, gid_hash(gid->net_cookie, gid->raw));
	hlist_add_head_rcu(&gid->port_node, &port->gids);
	spin_unlock(&gids_lock);
	return gid;
}

void shca_gid_del(struct shca_gid *gid)
{
	bool abroad;

	spin_lock(&gids_lock);
	abroad = hash_hashed(&gid->node) && gid->net != gid->port->net;
	hash_del_rcu(&gid->node);
	hlist_del_init_rcu(&gid->port_node);
	spin_unlock(&gids_lock);
	/* The last put waits for those who have found a GID of that namespace. */
	if (abroad)
		shca_sockets_put(gid->net);
	kfree_rcu(gid, rcu);
}

static bool is_visible(const struct shca_gid *gid)
{
	return rdma_dev_access_netns(gid->port->ibdev, gid->net);
}

/*
 * A VLAN has its parent's link-local address, so the interface counts first.
 * An address of a macvlan can be in two tables, its own port's and its parent's.
 * rdma_cm takes the first device that it can see, and its packets must go there.
 */
static bool is_better(const struct shca_gid *gid, const struct shca_gid *other, int ifindex)
{
	bool matches = gid->ifindex == ifindex, other_matches = other->ifindex == ifindex;

	if (matches != other_matches)
		return matches;
	if (is_visible(gid) != is_visible(other))
		return is_visible(gid);
	return READ_ONCE(gid->port->serial) < READ_ONCE(other->port->serial);
}

/* The address @raw, of @port if that is given, and best of the interface @ifindex. Under RCU. */
const struct shca_gid *shca_gid_find(u64 net_cookie, const u8 *raw, int ifindex,
				     const struct shca_port *port)
{
	const struct shca_gid *gid, *found = NULL;

	hash_for_each_possible_rcu(gids, gid, node, gid_hash(net_cookie, raw)) {
		if (gid->net_cookie != net_cookie || (port && gid->port != port) ||
		    !shca_gid_equal(gid->raw, raw))
			continue;
		/* In exclusive mode, a device has no business in a namespace that can't see it. */
		if (gid->net != gid->port->net && !is_visible(gid))
			continue;
		if (!found || is_better(gid, found, ifindex))
			found = gid;
	}
	return found;
}

/*
 * ib_core takes a datagram for QP1 to be for the first GID with its address and
 * VLAN, and rdma_cm then looks for a listener in that one's namespace. Under RCU.
 */
bool shca_gid_is_shadowed(const struct shca_gid *gid)
{
	const struct shca_gid *other;

	hlist_for_each_entry_rcu(other, &gid->port->gids, port_node)
		if (other->net != gid->net && other->index < gid->index &&
		    other->vlan == gid->vlan && shca_gid_equal(other->raw, gid->raw))
			return true;
	return false;
}

/* The namespace that @path sends in, or NULL while its source address is gone. Under RCU. */
struct net *shca_path_net(const struct shca_port *port, const struct shca_path *path)
{
	const struct shca_gid *gid;

	gid = shca_gid_find(path->net_cookie, path->route.sgid, path->ifindex, port);
	return gid ? gid->net : NULL;
}

/*
 * ib_core makes the first GID from the MAC address, whether or not the interface
 * has that address, and then no answer would arrive. A tentative one soon will do.
 */
static bool is_assigned(struct net *net, const struct net_device *ndev, const u8 *gid)
{
	if (ipv6_addr_v4mapped(shca_gid_addr(gid)))
		return true;
	return IS_ENABLED(CONFIG_IPV6) && ipv6_mod_enabled() &&
	       ipv6_chk_addr_and_flags(net, shca_gid_addr(gid), ndev, false, 1, IFA_F_DADFAILED);
}

/* Refuses a GID that could carry nothing. */
int shca_path_set_source(struct shca_port *port, struct shca_path *path,
			 const struct ib_gid_attr *attr)
{
	struct net_device *ndev;
	struct net *net;

	guard(rcu)();
	ndev = rdma_read_gid_attr_ndev_rcu(attr);
	if (IS_ERR(ndev))
		return -EADDRNOTAVAIL;
	path->ifindex = ndev->ifindex;
	net = dev_net(ndev);
	path->net = net;
	path->net_cookie = net->net_cookie;
	net = shca_path_net(port, path);
	return net && is_assigned(net, ndev, path->route.sgid) ? 0 : -EADDRNOTAVAIL;
}
