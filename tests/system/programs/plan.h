/* SPDX-License-Identifier: GPL-2.0 */
/* A seeded list of requests, and a model of what they do to memory. */
#ifndef PLAN_H
#define PLAN_H

#include "endpoint.h"

enum op {
	OP_SEND,
	OP_SEND_IMM,
	OP_WRITE,
	OP_WRITE_IMM,
	OP_READ,
	OP_FETCH_ADD,
	OP_SWAP_HIT,
	OP_SWAP_MISS,
	OP_ATOMIC_WRITE,
	OP_FLUSH,
	OP_SEND_INV,
	OP_COUNT,
};

struct op_info {
	const char *name;
	enum ibv_wc_opcode completes_as;
	bool takes_receive;
	unsigned int receive_flag;
};

extern const struct op_info ops[OP_COUNT];

/* Each request has bytes of its own, at the same offset at the requester and at the responder. */
struct request {
	enum op op;
	uint32_t offset;
	uint32_t len;
	uint64_t value;		/* immediate data, or an atomic's operand */
};

struct plan {
	struct request requests[QUEUE_DEPTH];
	unsigned int count;
};

/* What a plan is to hold. */
struct menu {
	enum ibv_qp_type type;
	uint32_t max_len;
	uint32_t bulk_len;	/* if not 0, just a WRITE and a READ of this length */
	bool flushes;
};

size_t plan_area_size(const struct menu *menu);
void plan_make(struct plan *plan, const struct menu *menu, uint64_t seed);
void plan_apply(const struct plan *plan, uint8_t *requester, uint8_t *responder);
const struct request *plan_find(const struct plan *plan, size_t offset);

#endif
