// SPDX-License-Identifier: GPL-2.0
#include <assert.h>
#include <string.h>

#include "plan.h"

#define WORD		8
#define MIN_GAP		16
#define WORD_OP_REPEATS	4

const struct op_info ops[OP_COUNT] = {
	[OP_SEND] = { "SEND", IBV_WC_SEND, true, 0 },
	[OP_SEND_IMM] = { "SEND with immediate", IBV_WC_SEND, true, IBV_WC_WITH_IMM },
	[OP_WRITE] = { "WRITE", IBV_WC_RDMA_WRITE, false, 0 },
	[OP_WRITE_IMM] = { "WRITE with immediate", IBV_WC_RDMA_WRITE, true, IBV_WC_WITH_IMM },
	[OP_READ] = { "READ", IBV_WC_RDMA_READ, false, 0 },
	[OP_FETCH_ADD] = { "fetch-and-add", IBV_WC_FETCH_ADD, false, 0 },
	[OP_SWAP_HIT] = { "compare-and-swap that matches", IBV_WC_COMP_SWAP, false, 0 },
	[OP_SWAP_MISS] = { "compare-and-swap that doesn't", IBV_WC_COMP_SWAP, false, 0 },
	[OP_ATOMIC_WRITE] = { "atomic write", IBV_WC_ATOMIC_WRITE, false, 0 },
	[OP_FLUSH] = { "flush", IBV_WC_FLUSH, false, 0 },
	[OP_SEND_INV] = { "SEND with invalidate", IBV_WC_SEND, true, IBV_WC_WITH_INV },
};

/* Every amount of padding, both sides of two path MTUs, and many packets. */
static const uint32_t lengths[] = {
	1, 2, 3, 4, 5, 1023, 1024, 1025, 4095, 4096, 4097, 12290, 65539, 0
};

static void add(struct plan *plan, enum op op, uint32_t len)
{
	assert(plan->count < QUEUE_DEPTH);
	plan->requests[plan->count++] = (struct request) { .op = op, .len = len };
}

static void shuffle(struct plan *plan, uint64_t *random)
{
	for (unsigned int left = plan->count; left > 1; left--) {
		struct request *pick = &plan->requests[next_random(random) % left];
		struct request last = plan->requests[left - 1];

		plan->requests[left - 1] = *pick;
		*pick = last;
	}
}

/* The gaps are checked too, which catches a stray pad byte. */
static void lay_out(struct plan *plan, size_t area_size, uint64_t *random)
{
	uint32_t at = 0;

	for (struct request *r = plan->requests; r < plan->requests + plan->count; r++) {
		at += MIN_GAP + next_random(random) % MIN_GAP;
		r->offset = r->len == WORD ? at - at % WORD : at;
		r->value = next_random(random);
		at += r->len;
	}
	assert(at + MIN_GAP <= area_size);
}

static void add_variety(struct plan *plan, const struct menu *menu)
{
	enum op last = menu->type == IBV_QPT_UD ? OP_SEND_IMM :
		       menu->type == IBV_QPT_UC ? OP_WRITE_IMM : OP_READ;

	for (enum op op = OP_SEND; op <= last; op++)
		for (const uint32_t *len = lengths; *len && *len <= menu->max_len; len++)
			add(plan, op, *len);
	if (menu->type != IBV_QPT_RC)
		return;
	for (enum op op = OP_FETCH_ADD; op <= (menu->flushes ? OP_FLUSH : OP_ATOMIC_WRITE); op++)
		for (int i = 0; i < WORD_OP_REPEATS; i++)
			add(plan, op, WORD);
	add(plan, OP_SEND_INV, 1025);
}

/* More than any plan from that menu covers. */
size_t plan_area_size(const struct menu *menu)
{
	return (640 + 2 * (size_t)(menu->bulk_len / 1024)) * 1024;
}

void plan_make(struct plan *plan, const struct menu *menu, uint64_t seed)
{
	plan->count = 0;
	if (menu->bulk_len) {
		add(plan, OP_WRITE, menu->bulk_len);
		add(plan, OP_READ, menu->bulk_len);
	} else {
		add_variety(plan, menu);
	}
	shuffle(plan, &seed);
	/* On UC, only a later receive tells the responder that a WRITE has landed. */
	add(plan, OP_SEND, 1);
	lay_out(plan, plan_area_size(menu), &seed);
}

void plan_apply(const struct plan *plan, uint8_t *requester, uint8_t *responder)
{
	for (const struct request *r = plan->requests; r < plan->requests + plan->count; r++) {
		uint8_t *local = requester + r->offset, *remote = responder + r->offset;

		switch (r->op) {
		case OP_READ:
		case OP_SWAP_MISS:
			memcpy(local, remote, r->len);
			break;
		case OP_FETCH_ADD:
			memcpy(local, remote, WORD);
			*(uint64_t *)remote += r->value;
			break;
		case OP_SWAP_HIT:
			memcpy(local, remote, WORD);
			memcpy(remote, &r->value, WORD);
			break;
		case OP_ATOMIC_WRITE:
			memcpy(remote, &r->value, WORD);
			break;
		case OP_FLUSH:
			break;
		default:
			memcpy(remote, local, r->len);
		}
	}
}

/* The request that owns that byte, or the gap after it. */
const struct request *plan_find(const struct plan *plan, size_t offset)
{
	const struct request *r = plan->requests + plan->count - 1;

	while (r > plan->requests && r->offset > offset)
		r--;
	return r;
}
