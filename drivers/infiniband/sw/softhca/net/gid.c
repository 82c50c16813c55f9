// SPDX-License-Identifier: GPL-2.0
/* The addresses of all ports, hashed, so that a packet finds its port without a lock. */
#include <linux/hashtable.h>
#include <linux/if_vlan.h>
#include <net/ipv6.h>
#include <rdma/ib_addr.h>
#include <rdma/ib_cache.h>

#include "compat.h"
#include "net/port.h"

static DEFINE_HASHTABLE(gids, 10);
/* Changes to the table. */
static DEFINE_SPINLOCK(gids_lock);

/* Containers often have the same addresses. */
static u32 gid_hash(const struct net *net, const u8 *raw)
{
	return ipv6_addr_hash(shca_gid_addr(raw)) ^ hash32_ptr(net);
}

struct shca_gid *shca_gid_add(struct shca_port *port, const struct ib_gid_attr *attr)
{
	/* ib_core holds the interface from before this call until shca_gid_del(). */
	struct net_device *ndev = rcu_dereference_protected(attr->ndev, true);
	struct shca_gid *gid = kzalloc_obj(*gid, GFP_KERNEL);

	if (!gid)
		return NULL;
	memcpy(gid->raw, attr->gid.raw, SHCA_GID_LEN);
	gid->net = dev_net(ndev);
	gid->port = port;
	gid->ifindex = ndev->ifindex;
	gid->vlan = rdma_vlan_dev_vlan_id(ndev);
	gid->direct = ndev == port->ndev;

	spin_lock(&gids_lock);
	hash_add_rcu(gids, &gid->node, gid_hash(gid->net, gid->raw));
	spin_unlock(&gids_lock);
	return gid;
}

void shca_gid_del(struct shca_gid *gid)
{
	spin_lock(&gids_lock);
	hash_del_rcu(&gid->node);
	spin_unlock(&gids_lock);
	kfree_rcu(gid, rcu);
}

/*
 * The address @raw, of @port if that is given. Under RCU. Of several, that of
 * the interface @ifindex is best, since a VLAN has its parent's link-local
 * address. Next is that of the nearest port, since the address of a macvlan is
 * in the table of its parent's port too.
 */
const struct shca_gid *shca_gid_find(const struct net *net, const u8 *raw, int ifindex,
				     const struct shca_port *port)
{
	const struct shca_gid *gid, *found = NULL;
	int rank, best = -1;

	hash_for_each_possible_rcu(gids, gid, node, gid_hash(net, raw)) {
		if (gid->net != net || (port && gid->port != port) ||
		    !shca_gid_equal(gid->raw, raw))
			continue;
		rank = 2 * (gid->ifindex == ifindex) + gid->direct;
		if (rank > best) {
			best = rank;
			found = gid;
		}
	}
	return found;
}

int shca_path_set_source(struct shca_port *port, struct shca_path *path,
			 const struct ib_gid_attr *attr)
{
	struct net_device *ndev;

	guard(rcu)();
	ndev = rdma_read_gid_attr_ndev_rcu(attr);
	/* The port can neither send nor listen for an upper interface in another namespace. */
	if (IS_ERR(ndev) || !net_eq(dev_net(ndev), port->net))
		return -EADDRNOTAVAIL;
	path->ifindex = ndev->ifindex;
	path->net = port->net;
	return 0;
}
