/* SPDX-License-Identifier: GPL-2.0 */
/* Failing each allocation of a verb in turn, and showing that what it made works. */
#ifndef TRIAL_H
#define TRIAL_H

#include <infiniband/softhcadv.h>

#include "rig.h"

#define PAGE		4096UL
#define REGION_BYTES	(4 * PAGE)
#define MESSAGE_BYTES	1000
#define DEPTH		8
#define RIGHTS		(FULL_ACCESS & ~IBV_ACCESS_MW_BIND)

/* What a case has made so far. moves_data() uses these, and makes any that it lacks. */
struct made {
	struct ibv_cq *cq;
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	struct ibv_ah *ah;
	bool to_group;
	struct ibv_xrcd *xrcd;
	struct ibv_qp *target;
	/* A WRITE to @address under @rkey has to work, and a READ gives it back. */
	uint32_t rkey;
	uint64_t address;
};

extern struct made made;
extern const char *device_name;

/*
 * Runs the three in a new process for each allocation of @attempt, which returns
 * whether it succeeded. If it didn't, it is called again and has to.
 */
void fail_each(void (*prepare)(void), bool (*attempt)(void), void (*prove)(void));

/* Ends the case as skipped on the drop-in. */
void needs_native(void);

/* trial.c opens the device before @prepare, and this opens it anew. */
bool open_context(void);
void close_context(void);

/* For a verb that returns its error. */
bool succeeds(int err);

void nothing(void);
void have_cq(void);
void have_qp(void);
void have_xrcd(void);
void *new_memory(size_t length);
bool create_qp(enum ibv_qp_type type, struct ibv_pd *domain);
bool create_xrc_srq(void);
void moves_data(void);
void moves_data_over_xrc(void);
void key_works(void);

#endif /* TRIAL_H */
