// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The lives of protection, parent and thread domains. */
#include "softhca.h"

struct ibv_pd *shca_alloc_pd(struct ibv_context *context)
{
	struct ib_uverbs_alloc_pd_resp resp;
	struct ibv_alloc_pd cmd;
	struct shca_pd *pd;
	int err;

	pd = calloc(1, sizeof(*pd));
	if (!pd)
		return NULL;

	err = ibv_cmd_alloc_pd(context, &pd->ibv, &cmd, sizeof(cmd), &resp, sizeof(resp));
	return err ? shca_create_failed(pd, err) : &pd->ibv;
}

static bool is_sound(struct ibv_context *context, const struct ibv_parent_domain_init_attr *attr)
{
	if (!check_comp_mask(attr->comp_mask, IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
					      IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT))
		return false;
	if (attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS &&
	    (!attr->alloc || !attr->free))
		return false;
	return attr->pd && attr->pd->context == context && !to_shca_pd(attr->pd)->base &&
	       (!attr->td || attr->td->context == context);
}

struct ibv_pd *shca_alloc_parent_domain(struct ibv_context *context,
					struct ibv_parent_domain_init_attr *attr)
{
	struct shca_pd *pd;

	if (!is_sound(context, attr))
		return shca_create_failed(NULL, EINVAL);
	pd = calloc(1, sizeof(*pd));
	if (!pd)
		return NULL;

	pd->ibv = *attr->pd;
	pd->base = to_shca_pd(attr->pd);
	pd->base->users++;
	if (attr->td) {
		pd->td = container_of(attr->td, struct shca_td, ibv);
		pd->td->users++;
	}
	if (attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS) {
		pd->attr.alloc = attr->alloc;
		pd->attr.free = attr->free;
	}
	if (attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT)
		pd->attr.pd_context = attr->pd_context;
	return &pd->ibv;
}

int shca_dealloc_pd(struct ibv_pd *ibpd)
{
	struct shca_pd *pd = to_shca_pd(ibpd);
	int err = pd->users ? EBUSY : 0;

	if (!err && !pd->base)
		err = shca_destroy_result(ibv_cmd_dealloc_pd(ibpd));
	if (err)
		return errno = err;

	if (pd->base)
		pd->base->users--;
	if (pd->td)
		pd->td->users--;
	free(pd);
	return 0;
}

struct ibv_td *shca_alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	struct shca_td *td;

	if (attr->comp_mask)
		return shca_create_failed(NULL, EINVAL);
	td = calloc(1, sizeof(*td));
	if (!td)
		return NULL;
	td->ibv.context = context;
	return &td->ibv;
}

int shca_dealloc_td(struct ibv_td *ibtd)
{
	struct shca_td *td = container_of(ibtd, struct shca_td, ibv);

	if (td->users)
		return errno = EBUSY;
	free(td);
	return 0;
}
