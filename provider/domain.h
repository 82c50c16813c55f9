/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Protection domains, and the parent and thread domains that only the provider knows of. */
#ifndef SHCA_DOMAIN_H
#define SHCA_DOMAIN_H

#include <stdatomic.h>

#include <infiniband/driver.h>

struct shca_td {
	struct ibv_td ibv;
	atomic_uint users;
};

/* A parent domain has the handle of its @base. */
struct shca_pd {
	struct ibv_pd ibv;
	atomic_uint users;	/* parent domains, or a parent domain's rings */
	struct shca_pd *base;
	struct shca_td *td;
	struct ibv_parent_domain_init_attr attr;
};

static inline struct shca_pd *to_shca_pd(struct ibv_pd *pd)
{
	return container_of(pd, struct shca_pd, ibv);
}

struct ibv_pd *shca_alloc_pd(struct ibv_context *context);
struct ibv_pd *shca_alloc_parent_domain(struct ibv_context *context,
					struct ibv_parent_domain_init_attr *attr);
int shca_dealloc_pd(struct ibv_pd *ibpd);
struct ibv_td *shca_alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr);
int shca_dealloc_td(struct ibv_td *ibtd);

#endif /* SHCA_DOMAIN_H */
