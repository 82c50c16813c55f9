/* SPDX-License-Identifier: GPL-2.0 */
/* Faults on demand. Documentation/faults.md describes them. */
#ifndef SHCA_TRANSPORT_INJECT_H
#define SHCA_TRANSPORT_INJECT_H

#include "transport/qp.h"

#define SHCA_PPM 1000000

enum shca_injected {
	SHCA_INJECT_DROP,
	SHCA_INJECT_DUPLICATE,
	SHCA_INJECT_REORDER,
	SHCA_INJECT_DELAY,
	SHCA_INJECT_CORRUPT,
	/* The rest don't need the packets. */
	SHCA_INJECT_RNR,
	SHCA_INJECT_STATUS,
	SHCA_INJECT_OVERRUN,
	SHCA_INJECT_CREATE,
	SHCA_INJECT_REGISTER,
	SHCA_INJECTIONS
};

/* When a fault strikes: at a rate, or at the @nth chance. */
struct shca_rule {
	u64 ppm;
	u64 nth;
	atomic64_t chances[2];	/* at a rate, responses are counted apart */
};

/* Only its counts change, and it is freed under RCU. A filter of zero lets all through. */
struct shca_injection {
	struct shca_rule rules[SHCA_INJECTIONS];
	u64 seed;
	u64 qpn;
	u64 cgroup;
	u64 verbs;	/* a bit for each, as for the next */
	u64 services;
	u64 delay_us;
	u64 status;
};

bool shca_injection_strikes(struct shca_injection *injection, enum shca_injected fault,
			    bool response);
bool shca_injection_covers(const struct shca_injection *injection, const struct shca_qp *qp);
bool shca_inject_into(struct shca_injection *injection, struct shca_qp *qp,
		      enum shca_injected fault, u8 verb);
bool shca_inject_packet(struct shca_outbox *box, struct shca_frame *frame);
void shca_inject_release(struct shca_engine *engine);
void shca_inject_forget(struct shca_engine *engine);

/* The settings, if @fault is to strike this chance of @qp's. It has been counted. */
static inline const struct shca_injection *shca_injects(struct shca_qp *qp,
							enum shca_injected fault, u8 verb)
{
	struct shca_injection *injection = rcu_dereference(qp->hca->injection);

	if (likely(!injection) || !shca_inject_into(injection, qp, fault, verb))
		return NULL;
	return injection;
}

#endif /* SHCA_TRANSPORT_INJECT_H */
