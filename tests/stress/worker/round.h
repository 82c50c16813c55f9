/* SPDX-License-Identifier: GPL-2.0 */
/* Some requests from one end to another. No two touch the same bytes, so each can be verified. */
#ifndef ROUND_H
#define ROUND_H

#include "end.h"

#define MAX_REQUESTS	16

/* Sets of operations. */
#define OP(name)	BIT(K_##name - K_SEND)
#define SENDS		(OP(SEND) | OP(SEND_IMM))
#define RDMA		(OP(WRITE) | OP(READ))
#define ONE_SIDED	(RDMA | OP(FETCH_ADD) | OP(CMP_SWAP) | OP(ATOMIC_WRITE))
#define ANY_OP		(2 * OP(FLUSH) - 1)

struct request {
	enum kind op;
	uint64_t id;
	unsigned int flags;
	uint32_t local;		/* offsets in the two areas */
	uint32_t remote;
	uint32_t length;
	uint32_t turn;		/* the message is the local bytes from here on, then the others */
	uint64_t operand;
	uint64_t compare;
	bool succeeded;
};

struct round {
	struct end *from;
	struct end *to;
	uint32_t rkey;
	bool bulk;		/* every request is long, and signaled */
	int count;
	struct request requests[MAX_REQUESTS];
};

/* round.c */
void round_plan(struct round *round, uint32_t ops, uint32_t start, uint32_t span);
void round_post_receives(struct round *round);
void round_post(struct round *round, int first, int end);
void round_expect(struct round *round, struct request *request, const struct ibv_wc *wc,
		  uint32_t statuses);
void round_model(struct round *round, bool partly);
void round_finish(struct round *round);
void run_rounds(struct end *from, struct end *to, uint32_t ops);

/* wreck.c */
struct blow {
	enum kind kind;
	void (*strike)(struct round *round, void *arg);
	enum { NEITHER, SOURCE, TARGET } fences;
	uint32_t statuses;	/* of the first request that fails; none if the QP is destroyed */
	uint32_t memory;	/* that the fenced side needs */
};

void wreck(struct end *from, struct end *to, uint32_t rkey, const struct blow *blow, void *arg);

#endif /* ROUND_H */
