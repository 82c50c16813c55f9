/* SPDX-License-Identifier: GPL-2.0 */
/*
 * In the kernel, a frame is a linear skb, with struct shca_frame in its control
 * block. Outside an engine it points at no QP and no user page, so nothing waits
 * for it.
 */
#ifndef SHCA_NET_FRAME_H
#define SHCA_NET_FRAME_H

#include <linux/skbuff.h>

#include "env.h"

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

int shca_wire_receive(struct sock *sk, struct sk_buff *skb);

#endif /* SHCA_NET_FRAME_H */
