// SPDX-License-Identifier: GPL-2.0
/* The wire link, outbound: a finished frame goes through routing, netfilter and tc. */
#include <net/ip.h>
#include <net/ip6_route.h>
#include <net/ipv6.h>
#include <net/route.h>
#include <rdma/ib_addr.h>

#include "compat.h"
#include "net/frame.h"
#include "net/port.h"

/*
 * A packet leaves by the interface of its source address, as from an adapter.
 * But the stack delivers to an address of its own only if it is left to choose.
 */
static int output_interface(const struct shca_port *port, const struct shca_path *path)
{
	const u8 *dgid = path->route.dgid;

	if (ipv6_addr_type(shca_gid_addr(dgid)) & IPV6_ADDR_LINKLOCAL)
		return path->ifindex;
	return shca_gid_find(port->net, dgid, 0, NULL) ? 0 : path->ifindex;
}

static struct dst_entry *route_ipv4(struct net *net, const struct shca_route *route, int oif)
{
	struct flowi4 flow;
	struct rtable *rt;

	flowi4_init_output(&flow, oif, 0, route->tclass & INET_DSCP_MASK, RT_SCOPE_UNIVERSE,
			   IPPROTO_UDP, 0, shca_gid_addr(route->dgid)->s6_addr32[3],
			   shca_gid_addr(route->sgid)->s6_addr32[3], htons(SHCA_UDP_PORT),
			   htons(route->sport), sock_net_uid(net, NULL));
	rt = ip_route_output_key(net, &flow);
	return IS_ERR(rt) ? ERR_CAST(rt) : &rt->dst;
}

static struct dst_entry *route_ipv6(struct net *net, const struct shca_route *route, int oif)
{
	struct flowi6 flow = {
		.flowi6_oif = oif,
		.flowi6_proto = IPPROTO_UDP,
		.saddr = *shca_gid_addr(route->sgid),
		.daddr = *shca_gid_addr(route->dgid),
		.flowlabel = ip6_make_flowinfo(route->tclass, htonl(route->flow_label)),
		.fl6_sport = htons(route->sport),
		.fl6_dport = htons(SHCA_UDP_PORT),
	};

	return ip6_dst_lookup_flow(net, NULL, &flow, NULL);
}

static struct dst_entry *route(const struct shca_port *port, const struct shca_path *path)
{
	int oif = output_interface(port, path);

	if (!READ_ONCE(port->up))
		return ERR_PTR(-ENETDOWN);
	if (path->route.ipv4)
		return route_ipv4(port->net, &path->route, oif);
	if (IS_ENABLED(CONFIG_IPV6) && port->has_ipv6)
		return route_ipv6(port->net, &path->route, oif);
	return ERR_PTR(-EAFNOSUPPORT);
}

/*
 * lo and veth queue a packet on the sending CPU. An engine that moved to another
 * CPU would overtake its own packets there, and UC and UD can't recover from
 * that. So it waits for the old queue to pass its mark, as RFS does for a flow.
 */
bool shca_env_xmit_ready(struct shca_engine *engine)
{
	struct shca_env_engine *env = &engine->env;
	u32 head, tail;

	if (env->tx_cpu == smp_processor_id())
		return true;
	shca_backlog_span(env->tx_cpu, &head, &tail);
	return tail - env->tx_mark >= tail - head;
}

void shca_env_xmit_done(struct shca_engine *engine)
{
	struct shca_env_engine *env = &engine->env;
	u32 head;

	env->tx_cpu = smp_processor_id();
	shca_backlog_span(env->tx_cpu, &head, &env->tx_mark);
}

enum shca_tx_result shca_env_xmit(struct shca_hca *hca, const struct shca_path *path,
				  struct shca_frame *frame)
{
	struct shca_port *port = shca_hca_port(hca);
	struct sk_buff *skb = shca_frame_skb(frame);
	struct dst_entry *dst = route(port, path);
	int ret;

	if (IS_ERR(dst)) {
		kfree_skb(skb);
		return SHCA_TX_LOST;
	}
	memset(skb->cb, 0, sizeof(skb->cb));
	skb_dst_set(skb, dst);
	skb_reset_network_header(skb);
	skb_set_transport_header(skb, shca_ip_len(path->route.ipv4) - SHCA_UDP_LEN);

	/* With no socket, the stack loops multicast back to our own members. */
	if (IS_ENABLED(CONFIG_IPV6) && !path->route.ipv4)
		ret = ip6_local_out(port->net, NULL, skb);
	else
		ret = ip_local_out(port->net, NULL, skb);

	if (ret == NET_XMIT_DROP || ret == -ENOBUFS || ret == -ENOMEM) {
		/* Our own members have had their copy, and another try would double it. */
		return rdma_is_multicast_addr((struct in6_addr *)path->route.dgid) ? SHCA_TX_LOST :
										      SHCA_TX_BUSY;
	}
	return ret < 0 ? SHCA_TX_LOST : SHCA_TX_SENT;
}
