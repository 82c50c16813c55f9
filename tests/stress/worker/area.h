/* SPDX-License-Identifier: GPL-2.0 */
/* Registered memory of every kind, with a model of what it should hold. */
#ifndef AREA_H
#define AREA_H

#include <infiniband/softhcadv.h>

#include "trial.h"

#define REMOTE_ACCESS	(IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | \
			 IBV_ACCESS_REMOTE_ATOMIC)
#define DATA_ACCESS	(REMOTE_ACCESS | IBV_ACCESS_LOCAL_WRITE)
#define FULL_ACCESS	(DATA_ACCESS | IBV_ACCESS_MW_BIND | IBV_ACCESS_FLUSH_GLOBAL)

/* Sets of kinds. */
#define MEMORY(name)	BIT(K_##name - K_PINNED)
#define ANY_MEMORY	(2 * MEMORY(IMPORT) - 1)
#define ON_DEMAND	(MEMORY(PAGED) | MEMORY(PAGED_FILE) | MEMORY(IMPLICIT))
/* These have FULL_ACCESS, and can be registered again. */
#define ORDINARY	(MEMORY(PINNED) | MEMORY(SHARED) | MEMORY(PAGED) | MEMORY(PAGED_FILE))

struct area {
	enum kind kind;
	uint8_t *bytes;		/* where we reach it, unless it is in @dm */
	uint8_t *registered;	/* where the device does */
	struct ibv_dm *dm;
	uint8_t *model;
	uint8_t *seen;		/* by the last area_look() */

	struct ibv_mr *mr;
	struct ibv_mr *origin;	/* of an import */
	bool paged;
	uint64_t iova;
	uint32_t lkey;
	uint32_t rkey;
};

static inline bool area_is(const struct area *area, uint32_t kinds)
{
	return kinds & BIT(area->kind - K_PINNED);
}

struct area *area_map(enum kind kind);
void area_register(struct area *area, struct ibv_pd *pd);
void area_use(struct area *area, struct ibv_mr *mr, uint64_t iova);
int area_export(struct ibv_mr *mr, uint32_t flags);
void area_import(struct area *area, struct ibv_pd *pd, int fd);
struct area *area_new(struct ibv_pd *pd, uint32_t kinds);

void area_scribble(struct area *area, uint32_t offset, uint32_t length);
void area_look(struct area *area);
void area_compare(const struct area *area, enum upset excuse);
void area_seal(struct area *area);
void area_unseal(struct area *area);

#endif /* AREA_H */
