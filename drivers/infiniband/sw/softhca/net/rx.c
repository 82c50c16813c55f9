// SPDX-License-Identifier: GPL-2.0
/* The wire link, inbound: from the stack to a QP's inbox, in softirq and under RCU. */
#include <linux/if_vlan.h>
#include <net/dst.h>
#include <net/xfrm.h>
#include <rdma/ib_addr.h>

#include "net/frame.h"
#include "net/port.h"
#include "transport/explain.h"
#include "wire/batch.h"

/* Give @skb to @qp with nothing attached that an interface or namespace could wait for. */
static void deliver(struct shca_qp *qp, struct sk_buff *skb, const struct shca_pkt *pkt, u16 vlan)
{
	struct shca_frame *frame = shca_skb_frame(skb);

	skb_dst_drop(skb);
	nf_reset_ct(skb);
	skb_ext_reset(skb);
	skb_orphan(skb);
	skb->dev = NULL;
	frame->vlan = vlan;

	if (!shca_qp_deliver(qp, frame, pkt))
		kfree_skb(skb);
}

/* What a device has sent to itself has been captured on its way out. */
static void capture(const struct net *net, struct shca_port *port, struct sk_buff *skb,
		    const struct shca_route *route)
{
	if (unlikely(READ_ONCE(port->hca.taps)) &&
	    !shca_gid_find(net->net_cookie, route->sgid, 0, port))
		shca_capture(&port->hca, shca_skb_frame(skb));
}

/* A multicast packet, ours too when the stack loops it back, is for the port that it came by. */
static void receive_multicast(const struct net *net, struct sk_buff *skb,
			      const struct shca_pkt *pkt)
{
	struct net_device *ndev = rdma_vlan_dev_real_dev(skb->dev) ?: skb->dev;
	const u8 *mgid = pkt->route->dgid;
	struct shca_port *captured = NULL;
	struct shca_mcast_member *member;

	hlist_for_each_entry_rcu(member, shca_mcast_bucket(mgid), node) {
		struct sk_buff *clone;

		if (member->port->ndev != ndev || !shca_gid_equal(member->mgid, mgid))
			continue;
		/* A VLAN may be in a container that can't see the device. */
		if (net != member->port->net && !rdma_dev_access_netns(member->port->ibdev, net))
			continue;
		if (member->port != captured)
			capture(net, member->port, skb, pkt->route);
		captured = member->port;
		clone = skb_clone(skb, GFP_ATOMIC | __GFP_NOWARN);
		if (clone)
			deliver(member->qp, clone, pkt, rdma_vlan_dev_vlan_id(skb->dev));
		else
			shca_count_many(&member->port->hca, SHCA_RX_DROPPED,
					shca_skb_frame(skb)->more + 1);
	}
}

/* Only its IP header is read, which the stack has checked. */
static void drop_unparsed(const struct net *net, struct sk_buff *skb, enum shca_counter counter,
			  u32 count)
{
	const struct shca_gid *gid;
	struct in6_addr from, to;

	if (shca_ip_is_v4(skb_network_header(skb))) {
		ipv6_addr_set_v4mapped(ip_hdr(skb)->saddr, &from);
		ipv6_addr_set_v4mapped(ip_hdr(skb)->daddr, &to);
	} else {
		from = ipv6_hdr(skb)->saddr;
		to = ipv6_hdr(skb)->daddr;
	}
	gid = shca_gid_find(net->net_cookie, to.s6_addr, skb->skb_iif, NULL);
	if (!gid)
		return;
	shca_count_many(&gid->port->hca, counter, count);
	if (counter == SHCA_RX_MALFORMED)
		shca_explain_stray(&gid->port->hca, "a packet from %pI6c has %s", &from,
				   "bad headers, a bad length or another P_Key");
	else
		shca_explain_stray(&gid->port->hca, "there was no memory for a packet");
}

/* Takes over @skb, all of whose packets are for one engine. */
static void receive(const struct net *net, struct sk_buff *skb)
{
	struct shca_frame *frame = shca_skb_frame(skb);
	struct shca_route route = {};
	const struct shca_gid *gid;
	struct shca_pkt pkt;
	struct shca_qp *qp;

	while (!shca_pkt_parse(frame, &route, &pkt)) {
		drop_unparsed(net, skb, SHCA_RX_MALFORMED, 1);
		if (!shca_batch_next(frame))
			goto drop;
	}
	if (pkt.dest_qpn == SHCA_MULTICAST_QPN && pkt.service == SHCA_UD &&
	    rdma_is_multicast_addr((struct in6_addr *)route.dgid)) {
		receive_multicast(net, skb, &pkt);
		goto drop;
	}

	gid = shca_lookup(net->net_cookie, route.dgid, skb->skb_iif, pkt.dest_qpn, &qp);
	if (!gid)
		goto drop;
	capture(net, gid->port, skb, &route);
	if (qp) {
		deliver(qp, skb, &pkt, gid->vlan);
		return;
	}
	shca_count_many(&gid->port->hca, SHCA_RX_DROPPED, frame->more + 1);
	shca_explain_no_qp(&gid->port->hca, NULL, &pkt);
drop:
	kfree_skb(skb);
}

/* The fragments that this frees would still count against the tenant. */
static bool linearize(struct sk_buff *skb)
{
	if (!skb_is_nonlinear(skb))
		return true;
	if (skb_linearize(skb))
		return false;
	skb_orphan(skb);
	skb->truesize = SKB_TRUESIZE(skb_end_offset(skb));
	return true;
}

/* The ICRC needs the IP header. */
static struct shca_frame whole_datagram(const struct sk_buff *skb)
{
	return (struct shca_frame) {
		.data = skb_network_header(skb),
		.len = skb->len - skb_network_offset(skb),
	};
}

/* The socket's encap_rcv. skb->data is at the UDP header. */
int shca_wire_receive(struct sock *sk, struct sk_buff *skb)
{
	bool too_long = skb->len > SHCA_MAX_MTU + SHCA_MAX_OVERHEAD;

	if (too_long || !linearize(skb)) {
		drop_unparsed(sock_net(sk), skb, too_long ? SHCA_RX_MALFORMED : SHCA_RX_DROPPED, 1);
		kfree_skb(skb);
		return 0;
	}
	*shca_skb_cb(skb) = (struct shca_skb_cb) { .frame = whole_datagram(skb) };
	receive(sock_net(sk), skb);
	return 0;
}

static bool is_our_batch(struct sk_buff *skb, bool ipv4)
{
	u32 headers = shca_ip_len(ipv4);

	return skb_is_gso(skb) && skb_shinfo(skb)->gso_type & SKB_GSO_UDP_L4 &&
	       !skb->encapsulation && pskb_may_pull(skb, headers) &&
	       shca_ip_is_ours(skb->data, ipv4, skb->len);
}

static bool policy_allows(struct sk_buff *skb, bool ipv4)
{
	return ipv4 ? xfrm4_policy_check(NULL, XFRM_POLICY_IN, skb) :
		      xfrm6_policy_check(NULL, XFRM_POLICY_IN, skb);
}

/*
 * The stack cuts a batch up before it gives it to a tunnel's socket, so this is
 * a hook on the way in, behind the firewall: only conntrack's confirmation can
 * come later. What it leaves goes on to the socket. skb->data is at the IP header.
 */
unsigned int shca_wire_receive_batch(void *unused, struct sk_buff *skb,
				     const struct nf_hook_state *state)
{
	bool ipv4 = state->pf == NFPROTO_IPV4;
	struct shca_frame frame, rest;

	if (!is_our_batch(skb, ipv4) || !policy_allows(skb, ipv4) ||
	    skb_orphan_frags_rx(skb, GFP_ATOMIC) || !linearize(skb))
		return NF_ACCEPT;
	frame = whole_datagram(skb);
	if (!shca_batch_open(&frame, skb_shinfo(skb)->gso_size))
		return NF_ACCEPT;

	/* A verdict from user space resumes the hooks in its own context. */
	local_bh_disable();
	for (; shca_batch_split(&frame, &rest); frame = rest) {
		struct sk_buff *part = skb_clone(skb, GFP_ATOMIC | __GFP_NOWARN);

		if (!part) {
			drop_unparsed(state->net, skb, SHCA_RX_DROPPED, frame.more + 1);
			continue;
		}
		*shca_skb_cb(part) = (struct shca_skb_cb) { .frame = frame };
		receive(state->net, part);
	}
	*shca_skb_cb(skb) = (struct shca_skb_cb) { .frame = frame };
	receive(state->net, skb);
	local_bh_enable();
	return NF_STOLEN;
}
