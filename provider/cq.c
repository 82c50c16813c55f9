// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The life of a completion queue. */
#include "softhca.h"

static bool is_supported(const struct ibv_cq_init_attr_ex *attr)
{
	if (!check_comp_mask(attr->comp_mask, IBV_CQ_INIT_ATTR_MASK_FLAGS |
					      IBV_CQ_INIT_ATTR_MASK_PD) ||
	    !check_comp_mask(attr->wc_flags, IBV_WC_STANDARD_FLAGS |
					     IBV_WC_EX_WITH_COMPLETION_TIMESTAMP |
					     IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK))
		return false;

	/* SINGLE_THREADED is only a hint, and the kernel judges IGNORE_OVERRUN. */
	return !(attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS) ||
	       check_comp_mask(attr->flags, IBV_CREATE_CQ_ATTR_SINGLE_THREADED |
					    IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN);
}

struct ibv_cq_ex *shca_create_cq_ex(struct ibv_context *context,
				    struct ibv_cq_init_attr_ex *attr)
{
	struct shca_cmd_create_cq_resp resp = {};
	struct shca_cmd_create_cq cmd = {};
	struct ibv_pd *domain = NULL;
	struct shca_cq *cq;
	int err;

	if (!is_supported(attr))
		return shca_create_failed(NULL, EOPNOTSUPP);
	if (attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD) {
		domain = attr->parent_domain;
		if (!domain || domain->context != context || !to_shca_pd(domain)->base)
			return shca_create_failed(NULL, EINVAL);
	}

	cq = calloc(1, sizeof(*cq));
	if (!cq)
		return NULL;

	shca_ring_init(&cq->ring, domain, SOFTHCA_RING_CQ);
	err = shca_ring_offer(&cq->ring, attr->cqe, sizeof(struct softhca_cqe), &cmd.ring) ?:
	      ibv_cmd_create_cq_ex(context, attr, &cq->verbs, &cmd.ibv_cmd, sizeof(cmd),
				   &resp.ibv_resp, sizeof(resp), 0);
	if (err) {
		shca_ring_withdraw(&cq->ring, &cmd.ring);
		shca_ring_destroy(&cq->ring);
		return shca_create_failed(cq, err);
	}

	err = shca_ring_map(&cq->ring, context, &cmd.ring, &resp.base.mi);
	if (err) {
		/* Destroying takes a mutex that libibverbs would set up only on our return. */
		verbs_init_cq(&cq->verbs.cq, context, NULL, NULL);
		shca_destroy_cq(&cq->verbs.cq);
		return shca_create_failed(NULL, err);
	}

	shca_set_poll_ops(&cq->verbs.cq_ex);
	return &cq->verbs.cq_ex;
}

struct ibv_cq *shca_create_cq(struct ibv_context *context, int cqe,
			      struct ibv_comp_channel *channel, int comp_vector)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = cqe,
		.channel = channel,
		.comp_vector = comp_vector,
	};

	return ibv_cq_ex_to_cq(shca_create_cq_ex(context, &attr));
}

int shca_resize_cq(struct ibv_cq *ibcq, int cqe)
{
	struct shca_cmd_resize_cq_resp resp = {};
	struct shca_cq *cq = to_shca_cq(ibcq);
	struct shca_cmd_resize_cq cmd = {};
	int err;

	err = shca_ring_offer(&cq->ring, cqe, sizeof(struct softhca_cqe), &cmd.ring);
	if (err)
		return err;

	/* Nobody may poll the old ring once the kernel has begun to move its entries. */
	shca_ring_lock(&cq->ring);
	err = ibv_cmd_resize_cq(ibcq, cqe, &cmd.ibv_cmd, sizeof(cmd),
				&resp.ibv_resp, sizeof(resp));
	if (err)
		shca_ring_withdraw(&cq->ring, &cmd.ring);
	else
		err = shca_ring_map(&cq->ring, ibcq->context, &cmd.ring, &resp.base.mi);
	shca_ring_unlock(&cq->ring);
	return err;
}

int shca_modify_cq(struct ibv_cq *cq, struct ibv_modify_cq_attr *attr)
{
	struct ibv_modify_cq cmd = {};

	return ibv_cmd_modify_cq(cq, attr, &cmd, sizeof(cmd));
}

int shca_destroy_cq(struct ibv_cq *ibcq)
{
	int err = shca_destroy_result(ibv_cmd_destroy_cq(ibcq));
	struct shca_cq *cq = to_shca_cq(ibcq);

	if (err)
		return err;

	shca_ring_destroy(&cq->ring);
	free(cq);
	return 0;
}

void shca_cq_help(struct ibv_cq *cq)
{
	DECLARE_COMMAND_BUFFER(cmd, UVERBS_OBJECT_CQ, SOFTHCA_METHOD_CQ_HELP, 1);

	fill_attr_in_obj(cmd, SOFTHCA_ATTR_CQ_HELP_HANDLE, cq->handle);
	/* The device has gone, and won't take its plea back. */
	if (execute_ioctl(cq->context, cmd) == EIO)
		to_shca_cq(cq)->beyond_help = true;
}
