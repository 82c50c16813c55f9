/* SPDX-License-Identifier: GPL-2.0 */
/* Send queues, and the requests that they carry. */
#ifndef SHCA_QUEUE_SQ_H
#define SHCA_QUEUE_SQ_H

#include "mem/cursor.h"
#include "queue/ring.h"
#include "wire/opcode.h"

/* What an opcode of the verbs asks for. */
struct shca_wr_type {
	u8 opcode;
	u8 verb;	/* SHCA_NO_VERB if nothing goes to the peer */
	u8 pkt_flags;
	u8 wc_opcode;
	u8 services;	/* a bit for each that has it */
	bool answered;	/* by a response of its own, which no ACK replaces */
	bool gathers;	/* its pieces are the payload */
	bool scatters;	/* its pieces take the answer */
};

/* Our own copy of a send request. A kernel ring stores it as it is. */
struct shca_swr {
	struct list_head node;
	const struct shca_wr_type *type;
	u64 wr_id;
	u64 remote_addr;
	u32 rkey;
	union {
		__be32 imm;
		u32 inv_rkey;
	};
	union {
		struct {
			u64 value;
			u64 compare;
		} atomic;
		struct {
			u32 qpn;
			u32 qkey;
			u32 ah;
		} ud;
		struct {
			u32 length;
			u8 type;
			u8 level;
		} flush;
		struct shca_bind bind;
		struct shca_fast_reg reg;
		struct softhca_arm arm;
	};
	u32 srqn;	/* on XRC */
	u32 len;
	union {
		u32 psn;
		u32 refused_value;	/* the opcode, count or length of a malformed one */
	};
	u32 npkts;
	u32 digest;	/* strict: of its buffer when it was posted, or zero */
	u64 due;	/* strict: when it may start, and then when it may complete */
	u8 num_sge;
	u8 send_flags;
	u8 status;
	bool started;
	bool injected;	/* its status is */
	bool refused;	/* by a tolerant peer, which waits to hear that we know */
	/* With IB_SEND_INLINE, @len bytes of payload instead. */
	struct shca_sge sge[];
};

struct shca_sq {
	struct shca_ring ring;
	u32 max_sge;
	u32 max_inline;
	u8 service;
	bool user;
};

/* The room behind a request's fixed part. An atomic write keeps its operand there. */
static inline size_t shca_sq_tail_size(const struct shca_sq *sq)
{
	return max3((size_t)sq->max_inline, sq->max_sge * sizeof(struct shca_sge), sizeof(u64));
}

static inline size_t shca_swr_size(const struct shca_sq *sq)
{
	return sizeof(struct shca_swr) + shca_sq_tail_size(sq);
}

static inline size_t shca_sq_entry_size(const struct shca_sq *sq)
{
	return sq->user ? sizeof(struct rxe_send_wqe) + shca_sq_tail_size(sq) : shca_swr_size(sq);
}

const struct shca_wr_type *shca_wr_type(u32 opcode, enum shca_service service);
void shca_swr_refuse(struct shca_swr *wr, u32 opcode);
void shca_sq_take(struct shca_sq *sq, struct shca_swr *wr);

#endif /* SHCA_QUEUE_SQ_H */
