// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The life of a shared receive queue. */
#include "softhca.h"

static bool is_supported(const struct ibv_srq_init_attr_ex *attr)
{
	if (!check_comp_mask(attr->comp_mask, IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD))
		return false;

	return !(attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE) || attr->srq_type == IBV_SRQT_BASIC;
}

struct ibv_srq *shca_create_srq_ex(struct ibv_context *context,
				   struct ibv_srq_init_attr_ex *attr)
{
	struct shca_cmd_create_srq_resp resp = {};
	struct shca_cmd_create_srq cmd = {};
	struct shca_srq *srq;
	int err;

	if (!is_supported(attr))
		return shca_create_failed(NULL, EOPNOTSUPP);

	srq = calloc(1, sizeof(*srq));
	if (!srq)
		return NULL;

	err = ibv_cmd_create_srq_ex(context, &srq->verbs, attr, &cmd.ibv_cmd, sizeof(cmd),
				    &resp.ibv_resp, sizeof(resp));
	if (err)
		return shca_create_failed(srq, err);

	/* libibverbs fills these in for ibv_create_srq() only. */
	srq->verbs.srq.pd = attr->pd;
	srq->verbs.srq.srq_context = attr->srq_context;

	srq->rq.max_sge = attr->attr.max_sge;
	shca_ring_init(&srq->rq.ring);
	err = shca_ring_map(&srq->rq.ring, context, &resp.base.mi);
	if (err) {
		shca_destroy_srq(&srq->verbs.srq);
		return shca_create_failed(NULL, err);
	}
	return &srq->verbs.srq;
}

struct ibv_srq *shca_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	struct ibv_srq_init_attr_ex attr_ex = {
		.srq_context = attr->srq_context,
		.attr = attr->attr,
		.comp_mask = IBV_SRQ_INIT_ATTR_PD,
		.pd = pd,
	};
	struct ibv_srq *srq = shca_create_srq_ex(pd->context, &attr_ex);

	if (srq)
		attr->attr = attr_ex.attr;
	return srq;
}

int shca_modify_srq(struct ibv_srq *ibsrq, struct ibv_srq_attr *attr, int mask)
{
	struct shca_ring *ring = &to_shca_srq(ibsrq)->rq.ring;
	struct mminfo new_ring = {};
	struct shca_cmd_modify_srq cmd = { .base.mmap_info_addr = (uintptr_t)&new_ring };
	int err;

	if (!(mask & IBV_SRQ_MAX_WR))
		return ibv_cmd_modify_srq(ibsrq, attr, mask, &cmd.ibv_cmd, sizeof(cmd));

	/* A receive posted to the old ring after the kernel has left it would be lost. */
	shca_ring_lock(ring);
	err = ibv_cmd_modify_srq(ibsrq, attr, mask, &cmd.ibv_cmd, sizeof(cmd));
	if (!err)
		err = shca_ring_map(ring, ibsrq->context, &new_ring);
	if (!err)
		attr->max_wr = ring->mask;
	shca_ring_unlock(ring);
	return err;
}

int shca_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr)
{
	struct ibv_query_srq cmd;

	return ibv_cmd_query_srq(srq, attr, &cmd, sizeof(cmd));
}

int shca_destroy_srq(struct ibv_srq *ibsrq)
{
	int err = shca_destroy_result(ibv_cmd_destroy_srq(ibsrq));
	struct shca_srq *srq = to_shca_srq(ibsrq);

	if (err)
		return err;

	shca_ring_destroy(&srq->rq.ring);
	free(srq);
	return 0;
}
