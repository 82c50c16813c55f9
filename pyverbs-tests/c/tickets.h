/* SPDX-License-Identifier: GPL-2.0 */
/* What the C cases of keys that end share. */
#ifndef TICKETS_H
#define TICKETS_H

#include <infiniband/softhcadv.h>

#include "rig.h"

#define HOUR_NS (3600 * 1000000000ULL)

static inline struct softhcadv_ticket *new_ticket(struct ibv_cq *cq)
{
	struct softhcadv_ticket_attr attr = { .cq = cq };
	struct softhcadv_ticket *ticket = softhcadv_create_ticket(pd, &attr);

	CHECK(ticket);
	return ticket;
}

/* For one READ or WRITE, anywhere in @mr. */
static inline struct softhcadv_arm_attr once_over(struct ibv_mr *mr)
{
	return (struct softhcadv_arm_attr){
		.mr = mr,
		.addr = (uintptr_t)mr->addr,
		.length = mr->length,
		.access = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
	};
}

static inline uint32_t arm(struct softhcadv_ticket *ticket, const struct softhcadv_arm_attr *attr)
{
	uint32_t rkey;

	CHECK_EQ(softhcadv_arm_ticket(ticket, attr, &rkey), 0);
	return rkey;
}

/* The next completion of @cq is the end of @rkey, for @reason. */
static inline struct softhcadv_key_end expect_end(struct ibv_cq *cq, uint32_t rkey,
						  enum softhcadv_key_end_reason reason)
{
	struct ibv_wc wc = next_wc(cq);
	struct softhcadv_key_end end;

	CHECK(softhcadv_wc_key_end(&wc, &end));
	CHECK_EQ(end.rkey, rkey);
	CHECK_EQ(end.reason, reason);
	return end;
}

#endif /* TICKETS_H */
