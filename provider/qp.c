// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The life of a queue pair, and its doorbell. */
#include <sys/param.h>

#include "softhca.h"

#define UD_SEND_OPS	(IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM)

/* ibv_wr_post(3) lists SEND_WITH_INV for UC too, but the wire has no such opcode. */
#define UC_SEND_OPS	(UD_SEND_OPS | IBV_QP_EX_WITH_RDMA_WRITE |			\
			 IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | IBV_QP_EX_WITH_BIND_MW |	\
			 IBV_QP_EX_WITH_LOCAL_INV)

#define RC_SEND_OPS	(UC_SEND_OPS | IBV_QP_EX_WITH_SEND_WITH_INV |			\
			 IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |	\
			 IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD | IBV_QP_EX_WITH_FLUSH |	\
			 IBV_QP_EX_WITH_ATOMIC_WRITE)

/* Zero for a type of QP that we don't have. */
static uint64_t send_ops_of(enum ibv_qp_type type)
{
	switch (type) {
	case IBV_QPT_RC:
	case IBV_QPT_XRC_SEND:
	case IBV_QPT_XRC_RECV:
		return RC_SEND_OPS;
	case IBV_QPT_UC:
		return UC_SEND_OPS;
	case IBV_QPT_UD:
		return UD_SEND_OPS;
	default:
		return 0;
	}
}

static int check_init_attr(const struct ibv_qp_init_attr_ex *attr)
{
	uint64_t send_ops = send_ops_of(attr->qp_type);

	/* The kernel judges the create flags. */
	if (!send_ops || !check_comp_mask(attr->comp_mask, IBV_QP_INIT_ATTR_PD |
							   IBV_QP_INIT_ATTR_XRCD |
							   IBV_QP_INIT_ATTR_CREATE_FLAGS |
							   IBV_QP_INIT_ATTR_SEND_OPS_FLAGS))
		return EOPNOTSUPP;

	if ((attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) &&
	    !check_comp_mask(attr->send_ops_flags, send_ops))
		return EOPNOTSUPP;

	if (attr->qp_type == IBV_QPT_XRC_RECV)
		return attr->comp_mask & IBV_QP_INIT_ATTR_XRCD && attr->xrcd ? 0 : EINVAL;
	if (!(attr->comp_mask & IBV_QP_INIT_ATTR_PD) || !attr->pd || !attr->send_cq)
		return EINVAL;
	return attr->recv_cq || attr->qp_type == IBV_QPT_XRC_SEND ? 0 : EINVAL;
}

static bool has_sq(enum ibv_qp_type type)
{
	return type != IBV_QPT_XRC_RECV;
}

static struct shca_qp *alloc_qp(struct ibv_pd *pd)
{
	struct shca_qp *qp = calloc(1, sizeof(*qp));

	if (qp) {
		shca_ring_init(&qp->sq.ring, pd, SOFTHCA_RING_SEND);
		shca_ring_init(&qp->rq.ring, pd, SOFTHCA_RING_RECEIVE);
	}
	return qp;
}

static void free_qp(struct shca_qp *qp)
{
	shca_ring_destroy(&qp->sq.ring);
	shca_ring_destroy(&qp->rq.ring);
	free(qp);
}

static int offer_queues(struct shca_qp *qp, const struct ibv_qp_init_attr_ex *attr,
			struct softhca_create_qp_cmd *cmd)
{
	const struct ibv_qp_cap *cap = &attr->cap;
	size_t pieces = (size_t)(cap->max_send_sge ?: 1) * sizeof(struct rxe_sge);
	int err = 0;

	if (has_sq(attr->qp_type))
		err = shca_ring_offer(&qp->sq.ring, cap->max_send_wr, sizeof(struct rxe_send_wqe) +
				      MAX(pieces, cap->max_inline_data), &cmd->sq);
	if (!err && shca_has_rq(attr->qp_type, attr->srq))
		err = shca_ring_offer(&qp->rq.ring, cap->max_recv_wr,
				      shca_recv_entry_size(cap->max_recv_sge), &cmd->rq);
	return err;
}

/* Both rings are tried, so that each has taken over its buffer. */
static int map_queues(struct shca_qp *qp, const struct ibv_qp_cap *cap,
		      const struct softhca_create_qp_cmd *cmd,
		      const struct rxe_create_qp_resp *resp)
{
	struct ibv_qp *ibqp = &qp->verbs.qp;
	int err = 0;

	qp->sq.max_sge = cap->max_send_sge;
	qp->sq.max_inline = cap->max_inline_data;
	qp->rq.max_sge = cap->max_recv_sge;

	if (has_sq(ibqp->qp_type))
		err = shca_ring_map(&qp->sq.ring, ibqp->context, &cmd->sq, &resp->sq_mi);
	if (shca_has_rq(ibqp->qp_type, ibqp->srq))
		err = shca_ring_map(&qp->rq.ring, ibqp->context, &cmd->rq, &resp->rq_mi) ?: err;
	return err;
}

struct ibv_qp *shca_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	struct shca_cmd_create_qp_resp resp = {};
	struct shca_cmd_create_qp cmd = {};
	struct shca_qp *qp;
	int err;

	err = check_init_attr(attr);
	if (err)
		return shca_create_failed(NULL, err);

	qp = alloc_qp(has_sq(attr->qp_type) ? attr->pd : NULL);
	if (!qp)
		return NULL;

	err = offer_queues(qp, attr, &cmd.drv_payload) ?:
	      ibv_cmd_create_qp_ex2(context, &qp->verbs, attr, &cmd.ibv_cmd, sizeof(cmd),
				    &resp.ibv_resp, sizeof(resp));
	if (err) {
		shca_ring_withdraw(&qp->sq.ring, &cmd.sq);
		shca_ring_withdraw(&qp->rq.ring, &cmd.rq);
		free_qp(qp);
		return shca_create_failed(NULL, err);
	}

	err = map_queues(qp, &attr->cap, &cmd.drv_payload, &resp.base);
	if (err) {
		shca_destroy_qp(&qp->verbs.qp);
		return shca_create_failed(NULL, err);
	}

	if (attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) {
		shca_set_wr_ops(&qp->verbs.qp_ex);
		qp->verbs.comp_mask |= VERBS_QP_EX;
	}
	return &qp->verbs.qp;
}

struct ibv_qp *shca_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct ibv_qp_init_attr_ex attr_ex = {
		.qp_context = attr->qp_context,
		.send_cq = attr->send_cq,
		.recv_cq = attr->recv_cq,
		.srq = attr->srq,
		.cap = attr->cap,
		.qp_type = attr->qp_type,
		.sq_sig_all = attr->sq_sig_all,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = pd,
	};
	struct ibv_qp *qp = shca_create_qp_ex(pd->context, &attr_ex);

	if (qp)
		attr->cap = attr_ex.cap;
	return qp;
}

static void report_refusal(struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask, int err)
{
	DECLARE_COMMAND_BUFFER(cmd, UVERBS_OBJECT_QP, SOFTHCA_METHOD_QP_REFUSED, 2);
	struct softhca_refused_modify modify = { .port = 1, .mask = mask, .error = err };

	if (mask & IBV_QP_AV) {
		memcpy(modify.dgid, attr->ah_attr.grh.dgid.raw, sizeof(modify.dgid));
		modify.sgid_index = attr->ah_attr.grh.sgid_index;
		modify.is_global = attr->ah_attr.is_global;
		modify.port = attr->ah_attr.port_num;
	}
	if (mask & IBV_QP_PORT && attr->port_num != 1)
		modify.port = attr->port_num;

	fill_attr_in_obj(cmd, SOFTHCA_ATTR_QP_REFUSED_HANDLE, qp->handle);
	fill_attr_in_ptr(cmd, SOFTHCA_ATTR_QP_REFUSED_MODIFY, &modify);
	execute_ioctl(qp->context, cmd);
	shca_explain_if_asked();
	errno = err;
}

int shca_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	struct ibv_modify_qp cmd = {};
	int err = ibv_cmd_modify_qp(qp, attr, mask, &cmd, sizeof(cmd));

	if (err)
		report_refusal(qp, attr, mask, err);
	if (err || !(mask & IBV_QP_STATE) || attr->qp_state != IBV_QPS_RESET ||
	    !has_sq(qp->qp_type))
		return err;
	/* As on hardware, a QP starts afresh without the completions of its last life. */
	shca_cq_clean(qp->send_cq, qp->qp_num);
	if (qp->qp_type != IBV_QPT_XRC_SEND && qp->recv_cq != qp->send_cq)
		shca_cq_clean(qp->recv_cq, qp->qp_num);
	return 0;
}

int shca_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
		  struct ibv_qp_init_attr *init_attr)
{
	struct ibv_query_qp cmd;

	return ibv_cmd_query_qp(qp, attr, mask, init_attr, &cmd, sizeof(cmd));
}

int shca_destroy_qp(struct ibv_qp *ibqp)
{
	int err = shca_destroy_result(ibv_cmd_destroy_qp(ibqp));

	if (!err)
		free_qp(to_shca_qp(ibqp));
	return err;
}

int shca_detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return shca_destroy_result(ibv_cmd_detach_mcast(qp, gid, lid));
}

/* qp->state is only the last state that the caller set or saw, so this asks the kernel. */
bool shca_qp_has_failed(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init_attr;
	struct ibv_qp_attr attr;

	return !shca_query_qp(qp, &attr, IBV_QP_STATE, &init_attr) &&
	       attr.qp_state == IBV_QPS_ERR;
}

static int ring_doorbell(struct ibv_qp *qp)
{
	DECLARE_COMMAND_BUFFER(cmd, UVERBS_OBJECT_QP, SOFTHCA_METHOD_QP_DOORBELL, 1);

	fill_attr_in_obj(cmd, SOFTHCA_ATTR_QP_DOORBELL_HANDLE, qp->handle);
	return execute_ioctl(qp->context, cmd);
}

struct ibv_qp *shca_open_qp(struct ibv_context *context, struct ibv_qp_open_attr *attr)
{
	struct ib_uverbs_create_qp_resp resp;
	struct shca_qp *qp = alloc_qp(NULL);
	struct ibv_open_qp cmd;
	int err;

	if (!qp)
		return NULL;

	err = ibv_cmd_open_qp(context, &qp->verbs, sizeof(qp->verbs), attr, &cmd, sizeof(cmd),
			      &resp, sizeof(resp));
	if (err) {
		free_qp(qp);
		return shca_create_failed(NULL, err);
	}
	/* If its creator has died, it gets our worker. It works without one too. */
	ring_doorbell(&qp->verbs.qp);
	return &qp->verbs.qp;
}

/*
 * Has the kernel look at what was just added to @ring. It does a slice of the
 * work in this call, so the caller should have dropped the ring's lock.
 */
int shca_qp_doorbell(struct ibv_qp *qp, const struct shca_ring *ring)
{
	return shca_ring_wants_doorbell(ring) ? ring_doorbell(qp) : 0;
}
