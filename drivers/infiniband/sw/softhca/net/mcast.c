// SPDX-License-Identifier: GPL-2.0
/*
 * Multicast membership. A port's first member of a group joins it at the IP
 * level, so that the NIC lets it in and switches learn of it by IGMP or MLD.
 * Changes are made under the RTNL, which IPv4 needs anyway.
 */
#include <linux/hashtable.h>
#include <linux/igmp.h>
#include <linux/inetdevice.h>
#include <linux/siphash.h>
#include <net/addrconf.h>

#include "compat.h"
#include "net/port.h"

static DEFINE_HASHTABLE(members, 12);

struct hlist_head *shca_mcast_bucket(const u8 *mgid)
{
	static siphash_aligned_key_t secret;

	/* Any user picks the groups, and must not be able to pile them into one bucket. */
	net_get_random_once(&secret, sizeof(secret));
	return &members[siphash(mgid, SHCA_GID_LEN, &secret) % HASH_SIZE(members)];
}

/* The membership of @qp, if any, and in *@count the size of the group. */
static struct shca_mcast_member *find(struct shca_port *port, struct shca_qp *qp, const u8 *mgid,
				      u32 *count)
{
	struct shca_mcast_member *member, *found = NULL;

	ASSERT_RTNL();
	*count = 0;
	hlist_for_each_entry(member, shca_mcast_bucket(mgid), node) {
		if (member->port != port || !shca_gid_equal(member->mgid, mgid))
			continue;
		++*count;
		if (member->qp == qp)
			found = member;
	}
	return found;
}

/* ip_mc_inc_group() doesn't say when it has found no memory. */
static int join_ipv4_group(struct in_device *in_dev, __be32 group)
{
	const struct ip_mc_list *joined;

	ip_mc_inc_group(in_dev, group);
	for (joined = rtnl_dereference(in_dev->mc_list); joined;
	     joined = rtnl_dereference(joined->next_rcu))
		if (joined->multiaddr == group)
			return 0;
	return -ENOMEM;
}

static int join_ip_group(struct shca_port *port, const struct in6_addr *group)
{
	struct in_device *in_dev = __in_dev_get_rtnl(port->ndev);

	if (port->doomed)
		return -ENODEV;
	if (!ipv6_addr_v4mapped(group))
		return IS_ENABLED(CONFIG_IPV6) && port->has_ipv6 ?
		       ipv6_dev_mc_inc(port->ndev, group) : -EAFNOSUPPORT;
	return in_dev ? join_ipv4_group(in_dev, group->s6_addr32[3]) : -EAFNOSUPPORT;
}

/* An interface that has left its namespace has dropped its groups by itself. */
static void leave_ip_group(struct shca_port *port, const struct in6_addr *group)
{
	struct in_device *in_dev = __in_dev_get_rtnl(port->ndev);

	if (port->doomed)
		return;
	if (IS_ENABLED(CONFIG_IPV6) && !ipv6_addr_v4mapped(group))
		ipv6_dev_mc_dec(port->ndev, group);
	else if (in_dev)
		ip_mc_dec_group(in_dev, group->s6_addr32[3]);
}

static int add_member(struct shca_port *port, struct shca_mcast_member *member, u32 others)
{
	int err;

	if (others == SHCA_MAX_MCAST_MEMBERS || port->mcast_members == SHCA_MAX_MCAST_TOTAL ||
	    (!others && port->mcast_groups == SHCA_MAX_MCAST_GROUPS))
		return -ENOMEM;
	if (!others) {
		err = join_ip_group(port, shca_gid_addr(member->mgid));
		if (err)
			return err;
		port->mcast_groups++;
	}
	port->mcast_members++;
	hlist_add_head_rcu(&member->node, shca_mcast_bucket(member->mgid));
	return 0;
}

/* ib_core counts each attachment against the QP, so we do. The QP still gets one copy. */
int shca_mcast_attach(struct shca_port *port, struct shca_qp *qp, const u8 *mgid)
{
	/* Not under the RTNL, where a cgroup that is out of memory would hold everybody up. */
	struct shca_mcast_member *fresh = kzalloc_obj(*fresh, GFP_KERNEL_ACCOUNT), *member;
	int err = 0;
	u32 count;

	if (!fresh)
		return -ENOMEM;
	memcpy(fresh->mgid, mgid, SHCA_GID_LEN);
	fresh->port = port;
	fresh->qp = qp;
	fresh->attachments = 1;

	rtnl_lock();
	member = find(port, qp, mgid, &count);
	if (member)
		member->attachments++;
	else
		err = add_member(port, fresh, count);
	rtnl_unlock();
	if (member || err)
		kfree(fresh);
	return err;
}

int shca_mcast_detach(struct shca_port *port, struct shca_qp *qp, const u8 *mgid)
{
	struct shca_mcast_member *member;
	int err = 0;
	u32 count;

	rtnl_lock();
	member = find(port, qp, mgid, &count);
	if (!member) {
		err = -EINVAL;
	} else if (!--member->attachments) {
		hlist_del_rcu(&member->node);
		kfree_rcu(member, rcu);
		port->mcast_members--;
		if (count == 1) {
			leave_ip_group(port, shca_gid_addr(mgid));
			port->mcast_groups--;
		}
	}
	rtnl_unlock();
	return err;
}
