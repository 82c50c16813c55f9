/* SPDX-License-Identifier: GPL-2.0 */
/*
 * In the kernel, a frame is a linear skb, with struct shca_frame in its control
 * block. Outside an engine it points at no QP and no user page, so nothing waits
 * for it.
 */
#ifndef SHCA_NET_FRAME_H
#define SHCA_NET_FRAME_H

#include <linux/netfilter.h>
#include <linux/skbuff.h>

#include "env.h"

/* Enough for Ethernet and a VLAN tag. The stack makes more room where it needs it. */
#define SHCA_HEADROOM NET_SKB_PAD

struct shca_skb_cb {
	struct shca_frame frame;
	struct shca_env_engine *holder;	/* in whose backlog it counts */
};

static_assert(sizeof(struct shca_skb_cb) <= sizeof_field(struct sk_buff, cb));

static inline struct shca_skb_cb *shca_skb_cb(struct sk_buff *skb)
{
	return (struct shca_skb_cb *)skb->cb;
}

static inline struct shca_frame *shca_skb_frame(struct sk_buff *skb)
{
	return &shca_skb_cb(skb)->frame;
}

static inline struct sk_buff *shca_frame_skb(struct shca_frame *frame)
{
	return (void *)frame - offsetof(struct sk_buff, cb);
}

/* rx.c */
int shca_wire_receive(struct sock *sk, struct sk_buff *skb);
unsigned int shca_wire_receive_batch(void *unused, struct sk_buff *skb,
				     const struct nf_hook_state *state);

/* route.c */
struct dst_entry *shca_route_get(struct shca_qp *qp, struct shca_engine *engine,
				 const struct shca_path *path);
void shca_route_put(struct shca_qp *qp, struct shca_engine *engine, const struct shca_path *path);

#endif /* SHCA_NET_FRAME_H */
