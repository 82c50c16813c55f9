/* SPDX-License-Identifier: GPL-2.0 */
/* Receive queues, a QP's own and shared ones alike. */
#ifndef SHCA_QUEUE_RQ_H
#define SHCA_QUEUE_RQ_H

#include "mem/cursor.h"
#include "queue/ring.h"

/* Our own copy of a receive request. A kernel ring stores it as it is. */
struct shca_rwr {
	u64 wr_id;
	u64 capacity;
	u32 num_sge;
	bool malformed;
	struct shca_sge sge[];
};

struct shca_rq {
	spinlock_t lock;	/* the consumer's side of @ring, and @limit */
	struct shca_ring ring;
	u32 limit;
	u32 max_sge;
	bool user;
	struct shca_accessor accessor;
	struct shca_cq *cq;	/* of an XRC SRQ */
	void *owner;
};

static inline size_t shca_rwr_size(u32 num_sge)
{
	return sizeof(struct shca_rwr) + num_sge * sizeof(struct shca_sge);
}

static inline size_t shca_rq_entry_size(bool user, u32 max_sge)
{
	return user ? sizeof(struct rxe_recv_wqe) + max_sge * sizeof(struct rxe_sge) :
		      shca_rwr_size(max_sge);
}

/* The caller has set up rq->ring. */
void shca_rq_init(struct shca_rq *rq, struct shca_pd *pd, u32 max_sge, bool user, void *owner);
bool shca_rq_take(struct shca_rq *rq, struct shca_rwr *wr);
u32 shca_rq_waiting(struct shca_rq *rq);
void shca_rq_set_limit(struct shca_rq *rq, u32 limit);
int shca_rq_resize(struct shca_rq *rq, struct shca_ring *ring, u32 entries);

#endif /* SHCA_QUEUE_RQ_H */
