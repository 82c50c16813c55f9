/* SPDX-License-Identifier: GPL-2.0 */
/* Completion queues. */
#ifndef SHCA_QUEUE_CQ_H
#define SHCA_QUEUE_CQ_H

#include "queue/ring.h"

/* A completion. A kernel CQ stores it as it is. */
struct shca_cqe {
	u64 wr_id;
	void *qp_owner;
	u32 qpn;
	u32 src_qpn;
	u32 byte_len;
	u32 wc_flags;
	union {
		__be32 imm;
		u32 inv_rkey;
	};
	u16 vlan;
	u8 status;
	u8 opcode;
	u8 vendor_err;
	bool ipv4;
	bool solicited;
};

enum shca_cq_arm {
	SHCA_CQ_DISARMED,
	SHCA_CQ_ARMED_SOLICITED,
	SHCA_CQ_ARMED,
};

struct shca_cq {
	spinlock_t lock;	/* all below; upper layers poll from any context */
	struct shca_ring ring;
	u8 armed;
	bool user;
	bool overrun;
	bool stamps;		/* the time, in each entry of a user's CQ */
	u16 batch;		/* moderation: an event waits for so many completions, */
	u16 period_us;		/* but no longer than this */
	u32 held;		/* completions since one has earned an event */
	void *owner;
	struct shca_engine *needy;	/* has work that a poller could do */
};

static inline size_t shca_cqe_size(bool user)
{
	return user ? sizeof(struct softhca_cqe) : sizeof(struct shca_cqe);
}

static inline bool shca_cq_is_armed(const struct shca_cq *cq)
{
	/* Only a hint. */
	return data_race(cq->armed) != SHCA_CQ_DISARMED;
}

/* The caller has set up cq->ring. */
void shca_cq_init(struct shca_cq *cq, bool user, void *owner);
bool shca_cq_push(struct shca_cq *cq, const struct shca_cqe *cqe);
u32 shca_cq_polled(struct shca_cq *cq, u32 *left);
void shca_cq_ask_for_help(struct shca_cq *cq, struct shca_engine *engine);
struct shca_engine *shca_cq_take_needy(struct shca_cq *cq);
bool shca_cq_arm(struct shca_cq *cq, enum shca_cq_arm arm);
void shca_cq_moderate(struct shca_cq *cq, u16 batch, u16 period_us);
void shca_cq_expire(struct shca_cq *cq);
int shca_cq_resize(struct shca_cq *cq, struct shca_ring *ring, u32 entries);

bool shca_cq_pop(struct shca_cq *cq, struct shca_cqe *cqe);
void shca_cq_forget(struct shca_cq *cq, const void *qp_owner);

#endif /* SHCA_QUEUE_CQ_H */
