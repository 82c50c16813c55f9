// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The life of a shared receive queue. */
#include "softhca.h"

#define XRC_MASK (IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ)

static int check_init_attr(const struct ibv_srq_init_attr_ex *attr)
{
	enum ibv_srq_type type = attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE ? attr->srq_type :
									    IBV_SRQT_BASIC;
	uint32_t needed = IBV_SRQ_INIT_ATTR_PD | (type == IBV_SRQT_XRC ? XRC_MASK : 0);

	if ((type != IBV_SRQT_BASIC && type != IBV_SRQT_XRC) ||
	    !check_comp_mask(attr->comp_mask, IBV_SRQ_INIT_ATTR_TYPE | needed))
		return EOPNOTSUPP;
	if ((attr->comp_mask & needed) != needed || !attr->pd)
		return EINVAL;
	return type == IBV_SRQT_XRC && (!attr->xrcd || !attr->cq) ? EINVAL : 0;
}

struct ibv_srq *shca_create_srq_ex(struct ibv_context *context,
				   struct ibv_srq_init_attr_ex *attr)
{
	struct shca_cmd_create_srq_resp resp = {};
	struct shca_cmd_create_srq cmd = {};
	struct shca_ring *ring;
	struct shca_srq *srq;
	int err;

	err = check_init_attr(attr);
	if (err)
		return shca_create_failed(NULL, err);

	srq = calloc(1, sizeof(*srq));
	if (!srq)
		return NULL;

	ring = &srq->rq.ring;
	shca_ring_init(ring, attr->pd, SOFTHCA_RING_SRQ);
	err = shca_ring_offer(ring, attr->attr.max_wr, shca_recv_entry_size(attr->attr.max_sge),
			      &cmd.ring) ?:
	      ibv_cmd_create_srq_ex(context, &srq->verbs, attr, &cmd.ibv_cmd, sizeof(cmd),
				    &resp.ibv_resp, sizeof(resp));
	if (err) {
		shca_ring_withdraw(ring, &cmd.ring);
		shca_ring_destroy(ring);
		return shca_create_failed(srq, err);
	}

	/* libibverbs fills these in for ibv_create_srq() only. */
	srq->verbs.srq.pd = attr->pd;
	srq->verbs.srq.srq_context = attr->srq_context;

	srq->rq.max_sge = attr->attr.max_sge;
	err = shca_ring_map(ring, context, &cmd.ring, &resp.base.mi);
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
	struct shca_rq *rq = &to_shca_srq(ibsrq)->rq;
	struct shca_ring *ring = &rq->ring;
	struct mminfo new_ring = {};
	struct ibv_srq_attr now;
	struct shca_cmd_modify_srq cmd = { .base.mmap_info_addr = (uintptr_t)&new_ring };
	int err;

	if (!(mask & IBV_SRQ_MAX_WR))
		return ibv_cmd_modify_srq(ibsrq, attr, mask, &cmd.ibv_cmd, sizeof(cmd));

	err = shca_ring_offer(ring, attr->max_wr, shca_recv_entry_size(rq->max_sge), &cmd.ring);
	if (err)
		return err;

	/* A receive posted to the old ring after the kernel has left it would be lost. */
	shca_ring_lock(ring);
	err = ibv_cmd_modify_srq(ibsrq, attr, mask, &cmd.ibv_cmd, sizeof(cmd));
	if (err)
		shca_ring_withdraw(ring, &cmd.ring);
	else
		err = shca_ring_map(ring, ibsrq->context, &cmd.ring, &new_ring);
	shca_ring_unlock(ring);
	if (!err && !shca_query_srq(ibsrq, &now))
		attr->max_wr = now.max_wr;
	return err;
}

int shca_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr)
{
	struct ibv_query_srq cmd;

	return ibv_cmd_query_srq(srq, attr, &cmd, sizeof(cmd));
}

int shca_get_srq_num(struct ibv_srq *ibsrq, uint32_t *number)
{
	const struct verbs_srq *srq = &to_shca_srq(ibsrq)->verbs;

	if (srq->srq_type != IBV_SRQT_XRC)
		return errno = EOPNOTSUPP;
	*number = srq->srq_num;
	return 0;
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
