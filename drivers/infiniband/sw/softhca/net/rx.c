// SPDX-License-Identifier: GPL-2.0
/* The wire link, inbound: from the UDP socket to a QP's inbox, in softirq and under RCU. */
#include <linux/if_vlan.h>
#include <net/dst.h>
#include <rdma/ib_addr.h>

#include "host/dispatch.h"
#include "net/frame.h"
#include "net/port.h"
#include "wire/icrc.h"

/* Give @skb to @qp with nothing attached that an interface or namespace could wait for. */
static void deliver(struct shca_qp *qp, struct sk_buff *skb, const struct shca_pkt *pkt, u16 vlan)
{
	struct shca_frame *frame = shca_skb_frame(skb);
	struct shca_engine *engine;

	skb_dst_drop(skb);
	nf_reset_ct(skb);
	skb_ext_reset(skb);
	skb_orphan(skb);
	skb->dev = NULL;
	frame->vlan = vlan;

	shca_count(qp->hca, SHCA_RCVD_PKTS);
	engine = shca_qp_deliver(qp, frame, pkt);
	if (!engine)
		kfree_skb(skb);
	else if ((pkt->flags & SHCA_ONLY) == SHCA_ONLY)
		shca_dispatch_small(engine);
	else
		shca_env_wake(engine);
}

/* A multicast packet, ours too when the stack loops it back, is for the port that it came by. */
static void receive_multicast(struct sk_buff *skb, const struct shca_pkt *pkt)
{
	struct net_device *ndev = rdma_vlan_dev_real_dev(skb->dev) ?: skb->dev;
	struct shca_frame *frame = shca_skb_frame(skb);
	const u8 *mgid = pkt->route->dgid;
	struct shca_mcast_member *member;
	bool checked = false;

	hlist_for_each_entry_rcu(member, shca_mcast_bucket(mgid), node) {
		struct sk_buff *clone;

		if (member->port->ndev != ndev || !shca_gid_equal(member->mgid, mgid))
			continue;
		if (!checked && !shca_icrc_ok(frame->data, frame->len)) {
			shca_count(&member->port->hca, SHCA_RX_ICRC_ERRORS);
			return;
		}
		checked = true;

		clone = skb_clone(skb, GFP_ATOMIC | __GFP_NOWARN);
		if (clone)
			deliver(member->qp, clone, pkt, rdma_vlan_dev_vlan_id(skb->dev));
		else
			shca_count(&member->port->hca, SHCA_RX_DROPPED);
	}
}

static void count_at(const struct shca_gid *gid, enum shca_counter counter)
{
	if (gid)
		shca_count(&gid->port->hca, counter);
}

/* Returns whether @skb has been taken. */
static bool receive(const struct net *net, struct sk_buff *skb)
{
	struct shca_frame *frame = shca_skb_frame(skb);
	struct shca_route route = {};
	const struct shca_gid *gid;
	struct shca_pkt pkt;
	struct shca_qp *qp;

	if (!shca_pkt_parse(frame, &route, &pkt)) {
		count_at(shca_gid_find(net, route.dgid, skb->skb_iif, NULL), SHCA_RX_MALFORMED);
		return false;
	}
	if (pkt.dest_qpn == SHCA_MULTICAST_QPN && pkt.service == SHCA_UD) {
		receive_multicast(skb, &pkt);
		return false;
	}

	gid = shca_lookup(net, route.dgid, skb->skb_iif, pkt.dest_qpn, &qp);
	if (!qp) {
		count_at(gid, SHCA_RX_DROPPED);
		return false;
	}
	if (!shca_icrc_ok(frame->data, frame->len)) {
		count_at(gid, SHCA_RX_ICRC_ERRORS);
		return false;
	}
	deliver(qp, skb, &pkt, gid->vlan);
	return true;
}

/* The socket's encap_rcv. skb->data is at the UDP header, and the ICRC needs the IP header. */
int shca_wire_receive(struct sock *sk, struct sk_buff *skb)
{
	if (skb->len > SHCA_MAX_MTU + SHCA_MAX_OVERHEAD || skb_linearize(skb)) {
		kfree_skb(skb);
		return 0;
	}
	*shca_skb_cb(skb) = (struct shca_skb_cb) {
		.frame.data = skb_network_header(skb),
		.frame.len = skb_tail_pointer(skb) - skb_network_header(skb),
	};
	if (!receive(sock_net(sk), skb))
		kfree_skb(skb);
	return 0;
}
