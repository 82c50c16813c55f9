// SPDX-License-Identifier: GPL-2.0
/* The wire link, outbound: a finished frame goes through routing, netfilter and tc. */
#include <linux/udp.h>
#include <net/ip.h>
#include <net/ip6_checksum.h>
#include <net/ipv6.h>
#include <net/udp.h>
#include <rdma/ib_addr.h>

#include "compat.h"
#include "net/frame.h"
#include "net/port.h"
#include "wire/batch.h"

/* With all that the stack adds, a batch fills no more than 64 KiB. */
#define BATCH_BYTES SKB_WITH_OVERHEAD(SZ_64K - SHCA_HEADROOM)

static_assert(SHCA_BATCH_PACKETS <= UDP_MAX_SEGMENTS);

/*
 * lo and veth queue a packet on the sending CPU. An engine that moved to another
 * CPU would overtake its own packets there, and UC and UD can't recover from
 * that. So it waits for the old queue to pass its mark, as RFS does for a flow.
 */
static bool would_overtake(const struct shca_env_engine *env)
{
	u32 head, tail;

	if (env->tx_cpu == smp_processor_id())
		return false;
	shca_backlog_span(env->tx_cpu, &head, &tail);
	return tail - env->tx_mark < tail - head;
}

static void leave_mark(struct shca_env_engine *env)
{
	u32 head;

	env->tx_cpu = smp_processor_id();
	shca_backlog_span(env->tx_cpu, &head, &env->tx_mark);
}

/* The interface's own limits count, since tc sees a batch before the stack cuts it to those. */
static u32 batch_room(const struct dst_entry *dst, bool ipv4, u32 size)
{
	const struct net_device *ndev = READ_ONCE(dst->dev);
	u32 headers = shca_ip_len(ipv4), bytes;

	/* The stack would fragment a batch's packets. A single one is refused. */
	if (headers + size > dst_mtu(dst))
		return 1;

	bytes = ipv4 ? READ_ONCE(ndev->gso_ipv4_max_size) : READ_ONCE(ndev->gso_max_size);
	bytes = min_t(u32, bytes, BATCH_BYTES);
	if (bytes <= LL_MAX_HEADER + headers + size)
		return 1;
	return clamp_t(u32, READ_ONCE(ndev->gso_max_segs), 1,
		       (bytes - LL_MAX_HEADER - headers) / size);
}

u32 shca_env_xmit_room(struct shca_qp *qp, struct shca_engine *engine,
		       const struct shca_path *path, u32 size, u32 wanted)
{
	struct dst_entry *dst;
	u32 room;

	if (would_overtake(&engine->env))
		return 0;
	if (wanted == 1 || READ_ONCE(shca_hca_port(qp->hca)->unbatched))
		return 1;
	dst = shca_route_get(qp, engine, path);
	room = dst ? batch_room(dst, path->route.ipv4, size) : 1;
	shca_route_put(qp, engine, path);
	return min(room, wanted);
}

/* As on hardware the QP just times out, which tells nobody why. */
static bool fits(const struct dst_entry *dst, const struct shca_frame *frame)
{
	if (frame->more || frame->len <= dst_mtu(dst))
		return true;
	net_info_ratelimited("softhca: %s: a packet of %u bytes is above the route's MTU of %u\n",
			     READ_ONCE(dst->dev)->name, frame->len, dst_mtu(dst));
	return false;
}

/* Segmentation needs a real UDP checksum, where a single packet leaves it zero. */
static void ask_for_segmentation(struct sk_buff *skb, const struct shca_frame *frame)
{
	u32 len = skb->len - skb_transport_offset(skb);

	skb_shinfo(skb)->gso_type = SKB_GSO_UDP_L4;
	skb_shinfo(skb)->gso_size = frame->stride;
	skb_shinfo(skb)->gso_segs = frame->more + 1;
	skb->ip_summed = CHECKSUM_PARTIAL;
	skb->csum_start = skb_transport_header(skb) - skb->head;
	skb->csum_offset = offsetof(struct udphdr, check);
	if (shca_ip_is_v4(frame->data))
		udp_hdr(skb)->check = ~udp_v4_check(len, ip_hdr(skb)->saddr, ip_hdr(skb)->daddr, 0);
	else
		udp_hdr(skb)->check = ~udp_v6_check(len, &ipv6_hdr(skb)->saddr,
						    &ipv6_hdr(skb)->daddr, 0);
}

enum shca_tx_result shca_env_xmit(struct shca_qp *qp, struct shca_engine *engine,
				  const struct shca_path *path, struct shca_frame *frame)
{
	struct dst_entry *dst = shca_route_get(qp, engine, path);
	struct sk_buff *skb = shca_frame_skb(frame);
	struct net *net = (struct net *)path->net;
	int ret;

	if (!dst || !fits(dst, frame)) {
		shca_route_put(qp, engine, path);
		kfree_skb(skb);
		return SHCA_TX_LOST;
	}
	skb_put(skb, frame->len);
	skb_dst_set_noref(skb, dst);
	skb_reset_network_header(skb);
	skb_set_transport_header(skb, shca_ip_len(path->route.ipv4) - SHCA_UDP_LEN);
	if (frame->more)
		ask_for_segmentation(skb, frame);
	memset(skb->cb, 0, sizeof(skb->cb));

	/* With no socket, the stack loops multicast back to our own members. */
	if (IS_ENABLED(CONFIG_IPV6) && !path->route.ipv4)
		ret = ip6_local_out(net, NULL, skb);
	else
		ret = ip_local_out(net, NULL, skb);
	shca_route_put(qp, engine, path);
	leave_mark(&engine->env);

	if (ret == NET_XMIT_DROP || ret == -ENOBUFS || ret == -ENOMEM) {
		/* Our own members have had their copy, and another try would double it. */
		return rdma_is_multicast_addr((struct in6_addr *)path->route.dgid) ? SHCA_TX_LOST :
										      SHCA_TX_BUSY;
	}
	return ret < 0 ? SHCA_TX_LOST : SHCA_TX_SENT;
}
