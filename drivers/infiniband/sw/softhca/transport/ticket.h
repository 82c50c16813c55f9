/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Keys that end. A ticket is armed over a part of a region, under a new key
 * each time, and reports on its CQ how each key ended.
 *
 *	idle --arm--> armed --a request's first packet--> claimed by that QP
 *	  ^             |                                      |
 *	  `-------------+-- expired, revoked      used, cut off'
 *
 * Every step is taken under the PD's lock.
 */
#ifndef SHCA_TRANSPORT_TICKET_H
#define SHCA_TRANSPORT_TICKET_H

#include "transport/qp.h"

struct shca_ticket {
	struct shca_key key;
	struct shca_cq *cq;
	u64 end_wr_id;
	u32 index;	/* in the device's table; each issue of keys has a new one */
	u32 claimant;	/* its QP number */
	u8 next_tag;	/* those before it have been armed or left out */
	u8 revoked_tags;
	bool once;
	struct shca_env_lease env;
};

/* For the owner. */
void shca_ticket_init(struct shca_ticket *ticket, struct shca_pd *pd, struct shca_cq *cq);
int shca_ticket_issue(struct shca_ticket *ticket, u32 *index, struct softhca_ticket_keys *keys);
int shca_ticket_arm(struct shca_pd *pd, const struct shca_ticket *expected,
		    const struct softhca_arm *arm);
int shca_ticket_extend(struct shca_ticket *ticket, u32 value, u64 lease_ns);
void shca_ticket_revoke(struct shca_ticket *ticket, u32 value);
void shca_ticket_undo_arm(struct shca_pd *pd, u32 value);
void shca_ticket_expire(struct shca_ticket *ticket);
void shca_ticket_retire(struct shca_ticket *ticket);

/* For the responder, which passes any rkey. */
bool shca_ticket_is_for_one_use(const struct shca_accessor *who, u32 value);
bool shca_ticket_claim(struct shca_qp *qp, const struct shca_accessor *who, u32 value,
		       bool *claimed);
void shca_ticket_unclaim(struct shca_qp *qp, const struct shca_accessor *who, u32 value);
bool shca_ticket_spend(struct shca_qp *qp, const struct shca_accessor *who, u32 value,
		       u32 byte_len);
void shca_ticket_cut_off(struct shca_qp *qp, const struct shca_accessor *who, u32 value);

#endif /* SHCA_TRANSPORT_TICKET_H */
