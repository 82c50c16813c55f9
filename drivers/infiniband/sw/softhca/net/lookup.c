// SPDX-License-Identifier: GPL-2.0
/*
 * Finding the QP that a packet is for, and with that, choosing the link.
 *
 * QP numbers are unique across devices, since two devices can have the same
 * address, and are given out in turn, so that a late packet seldom finds a new
 * QP under the old number.
 */
#include <net/ipv6.h>

#include "host/journal.h"
#include "net/port.h"

#define FIRST_QPN 16

static DEFINE_XARRAY_ALLOC(qps);
static u32 next_qpn;

/* Give @qp its number. Nobody finds it before shca_qpn_publish(). */
int shca_qpn_reserve(struct shca_port *port, struct shca_qp *qp, bool gsi)
{
	/* Only the MAD layer makes QP1, once for each port. */
	if (gsi) {
		qp->qpn = SHCA_GSI_QPN;
		return rcu_access_pointer(port->gsi) ? -EBUSY : 0;
	}
	if (xa_alloc_cyclic(&qps, &qp->qpn, NULL, XA_LIMIT(FIRST_QPN, SHCA_MULTICAST_QPN - 1),
			    &next_qpn, GFP_KERNEL) < 0)
		return -ENOMEM;
	return 0;
}

void shca_qpn_publish(struct shca_port *port, struct shca_qp *qp)
{
	if (qp->qpn == SHCA_GSI_QPN)
		rcu_assign_pointer(port->gsi, qp);
	else
		xa_store(&qps, qp->qpn, qp, GFP_KERNEL);	/* reserved, so it can't fail */
}

void shca_qpn_release(struct shca_port *port, struct shca_qp *qp)
{
	if (qp->qpn == SHCA_GSI_QPN)
		RCU_INIT_POINTER(port->gsi, NULL);
	else
		xa_erase(&qps, qp->qpn);
}

/* The first QP of @port whose number is *@qpn or higher. Under RCU. */
struct shca_qp *shca_qp_next(struct shca_port *port, unsigned long *qpn)
{
	struct shca_qp *qp;

	xa_for_each_start(&qps, *qpn, qp, *qpn)
		if (qp->hca == &port->hca)
			break;
	++*qpn;
	return qp;
}

/*
 * Containers that share a device can have the same addresses. A QP that has no
 * path yet accepts nothing, and is found so that the drop can name its state.
 */
static bool listens_in(const struct shca_qp *qp, u64 net_cookie)
{
	u64 own = READ_ONCE(qp->attr.path.net_cookie);

	return qp->service == SHCA_UD || !own || own == net_cookie;
}

/*
 * Return our address @dgid in that namespace, or NULL, and set *@qp to the QP
 * behind it, which is NULL if there is none or its port is down. Under RCU.
 */
const struct shca_gid *shca_lookup(u64 net_cookie, const u8 *dgid, int ifindex, u32 qpn,
				   struct shca_qp **qp)
{
	struct shca_qp *found = xa_load(&qps, qpn);
	const struct shca_gid *gid = NULL;

	if (found && listens_in(found, net_cookie))
		gid = shca_gid_find(net_cookie, dgid, ifindex, shca_hca_port(found->hca));
	if (!gid) {
		gid = shca_gid_find(net_cookie, dgid, ifindex, NULL);
		found = gid && qpn == SHCA_GSI_QPN && !shca_gid_is_shadowed(gid) ?
			rcu_dereference(gid->port->gsi) : NULL;
	}
	*qp = found && READ_ONCE(gid->port->up) ? found : NULL;
	return gid;
}

/* The local link stays within a namespace: beyond it, it would bypass the firewall and tc. */
bool shca_env_local_peer(struct shca_hca *hca, const struct shca_path *path, u32 qpn,
			 struct shca_qp **peer, u16 *vlan)
{
	struct shca_port *port = shca_hca_port(hca);
	const struct shca_gid *gid;

	if (READ_ONCE(port->force_wire) || !READ_ONCE(port->up))
		return false;
	gid = shca_lookup(path->net_cookie, path->route.dgid, path->ifindex, qpn, peer);
	if (!gid || READ_ONCE(gid->port->force_wire))
		return false;
	/* From an address that has gone, the wire carries nothing either. */
	if ((gid->port != port || !shca_gid_equal(gid->raw, path->route.sgid)) &&
	    !shca_path_net(port, path))
		return false;
	*vlan = gid->vlan;
	/* Only the wire knows whether another interface's link-local address is on our link. */
	return gid->ifindex == path->ifindex ||
	       !(ipv6_addr_type(shca_gid_addr(gid->raw)) & IPV6_ADDR_LINKLOCAL);
}

/* The peer's number means another QP on another host. */
bool shca_env_quote_peer(const struct shca_qp *qp, bool drops, u64 ns, struct shca_story *story)
{
	const struct shca_path *path = &qp->attr.path;

	return shca_gid_find(path->net_cookie, path->route.dgid, path->ifindex, NULL) &&
	       shca_journal_quote(qp, drops, ns, story);
}
