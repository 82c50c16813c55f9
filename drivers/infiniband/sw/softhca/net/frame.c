// SPDX-License-Identifier: GPL-2.0
/* The memory of frames, and who pays for it. */
#include <linux/sched/mm.h>

#include "caps.h"
#include "host/account.h"
#include "net/frame.h"
#include "transport/engine.h"
#include "wire/packet.h"

/* Up to this length a frame is free, so that a cgroup that is out of memory still answers. */
#define UNCHARGED_MAX 256
/* So that one flooded QP leaves the rest of its tenant's backlog to the others. */
#define ENGINE_BACKLOG_MAX SZ_4M

/* A large frame fills its own pages as well as it would a slab object, and costs less. */
static struct sk_buff *alloc_frame(struct shca_stash *stash, u32 size, gfp_t gfp)
{
	u32 whole = SKB_HEAD_ALIGN(size), order = get_order(whole);
	struct sk_buff *skb;
	struct page *page;

	if (whole <= PAGE_SIZE / 2)
		return alloc_skb(size, gfp);
	gfp |= __GFP_COMP;
	page = stash ? shca_stash_get(stash, gfp, order) : alloc_pages(gfp, order);
	if (!page)
		return NULL;
	skb = build_skb(page_address(page), page_size(page));
	if (!skb)
		put_page(page);
	return skb;
}

static struct sk_buff *alloc_charged(struct shca_account *account, u32 size, gfp_t gfp)
{
	struct mem_cgroup *old = set_active_memcg(account->memcg);
	struct sk_buff *skb = alloc_frame(&account->stash, size, gfp | __GFP_ACCOUNT);

	set_active_memcg(old);
	if (!skb && gfp & __GFP_KSWAPD_RECLAIM) {
		shca_stash_empty(&account->stash);
		shca_account_starved(account);
	}
	return skb;
}

struct shca_frame *shca_env_frame_alloc(struct shca_engine *engine, u32 len)
{
	/* A batch can be done without, so nobody is made to reclaim for one. */
	gfp_t gfp = __GFP_NOWARN | (len <= SHCA_MAX_MTU + SHCA_MAX_OVERHEAD ? GFP_NOWAIT : 0);
	struct shca_frame *frame;
	struct sk_buff *skb;

	if (engine->env.account && len > UNCHARGED_MAX)
		skb = alloc_charged(engine->env.account, SHCA_HEADROOM + len, gfp);
	else
		skb = alloc_frame(NULL, SHCA_HEADROOM + len, gfp | __GFP_HIGH);
	if (!skb)
		return NULL;
	skb_reserve(skb, SHCA_HEADROOM);
	frame = shca_skb_frame(skb);
	frame->data = skb->data;
	return frame;
}

bool shca_env_frame_hold(struct shca_engine *engine, struct shca_frame *frame)
{
	struct shca_env_engine *env = &engine->env;
	struct sk_buff *skb = shca_frame_skb(frame);

	if (atomic_read(&env->backlog) + skb->truesize > ENGINE_BACKLOG_MAX ||
	    (env->account && !shca_account_queue(env->account, skb->truesize)))
		return false;
	atomic_add(skb->truesize, &env->backlog);
	shca_skb_cb(skb)->holder = env;
	return true;
}

/* An engine frees all that it holds before its QP is destroyed. */
void shca_env_frame_free(struct shca_frame *frame)
{
	struct sk_buff *skb = shca_frame_skb(frame);
	struct shca_env_engine *env = shca_skb_cb(skb)->holder;

	if (env) {
		atomic_sub(skb->truesize, &env->backlog);
		if (env->account)
			shca_account_unqueue(env->account, skb->truesize);
	}
	consume_skb(skb);
}
