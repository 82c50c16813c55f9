// SPDX-License-Identifier: GPL-2.0
/* The attributes of a QP: modify and query. */
#include <rdma/ib_addr.h>

#include "verbs/verbs.h"

#define TIMER_MAX 31
#define RETRY_MAX 7

static int check_ranges(struct shca_vqp *vqp, const struct ib_qp_attr *attr, int mask)
{
	u32 reads = shca_limit(vqp->ibqp.device, vqp->account, SHCA_LIMIT_RD_ATOMIC);
	const struct {
		int bit;
		const char *name;
		u32 value, min, max;
	} ranges[] = {
		{ IB_QP_PORT, "port_num", attr->port_num, SHCA_PORT_NUM, SHCA_PORT_NUM },
		{ IB_QP_PKEY_INDEX, "pkey_index", attr->pkey_index, 0, 0 },
		{ IB_QP_PATH_MTU, "path_mtu", attr->path_mtu, IB_MTU_256, IB_MTU_4096 },
		{ IB_QP_DEST_QPN, "dest_qp_num", attr->dest_qp_num, 0, SHCA_QPN_MASK },
		{ IB_QP_TIMEOUT, "timeout", attr->timeout, 0, TIMER_MAX },
		{ IB_QP_MIN_RNR_TIMER, "min_rnr_timer", attr->min_rnr_timer, 0, TIMER_MAX },
		{ IB_QP_RETRY_CNT, "retry_cnt", attr->retry_cnt, 0, RETRY_MAX },
		{ IB_QP_RNR_RETRY, "rnr_retry", attr->rnr_retry, 0, RETRY_MAX },
		{ IB_QP_MAX_QP_RD_ATOMIC, "max_rd_atomic", attr->max_rd_atomic, 0, reads },
		{ IB_QP_MAX_DEST_RD_ATOMIC, "max_dest_rd_atomic", attr->max_dest_rd_atomic, 0,
		  reads },
		/* There is never an alternate path to arm. */
		{ IB_QP_PATH_MIG_STATE, "path_mig_state", attr->path_mig_state, IB_MIG_MIGRATED,
		  IB_MIG_MIGRATED },
	}, *range;

	for (range = ranges; range < ranges + ARRAY_SIZE(ranges); range++)
		if (mask & range->bit && (range->value < range->min || range->value > range->max))
			break;
	if (range == ranges + ARRAY_SIZE(ranges))
		return 0;
	return shca_refuse_modify(vqp, -EINVAL, "%s is %u, and has to be from %u to %u",
				  range->name, range->value, range->min, range->max);
}

static int check_modify(struct shca_vqp *vqp, enum ib_qp_state from, enum ib_qp_state to,
			const struct ib_qp_attr *attr, int mask)
{
	if (mask & ~IB_QP_ATTR_STANDARD_BITS || mask & IB_QP_ALT_PATH)
		return shca_refuse_modify(vqp, -EOPNOTSUPP,
					  "the device has no alternate path and no rate limit");
	if (mask & IB_QP_CUR_STATE && attr->cur_qp_state != from)
		return shca_refuse_modify(vqp, -EINVAL, "cur_qp_state is %s, and the QP is in %s",
					  shca_state_name(attr->cur_qp_state),
					  shca_state_name(from));
	if (to > IB_QPS_ERR || !ib_modify_qp_is_ok(from, to, vqp->ibqp.qp_type, mask))
		return shca_refuse_transition(vqp, from, to, mask);
	return check_ranges(vqp, attr, mask);
}

static void apply(struct shca_qp_attr *to, const struct ib_qp_attr *attr, int mask)
{
	if (mask & IB_QP_ACCESS_FLAGS)
		to->access = attr->qp_access_flags;
	if (mask & IB_QP_QKEY)
		to->qkey = attr->qkey;
	if (mask & IB_QP_PATH_MTU)
		to->mtu = ib_mtu_enum_to_int(attr->path_mtu);
	if (mask & IB_QP_DEST_QPN)
		to->dest_qpn = attr->dest_qp_num;
	if (mask & IB_QP_RQ_PSN)
		to->rq_psn = attr->rq_psn & SHCA_PSN_MASK;
	if (mask & IB_QP_SQ_PSN)
		to->sq_psn = attr->sq_psn & SHCA_PSN_MASK;
	if (mask & IB_QP_TIMEOUT)
		to->timeout = attr->timeout;
	if (mask & IB_QP_RETRY_CNT)
		to->retry_cnt = attr->retry_cnt;
	if (mask & IB_QP_RNR_RETRY)
		to->rnr_retry = attr->rnr_retry;
	if (mask & IB_QP_MIN_RNR_TIMER)
		to->min_rnr_timer = attr->min_rnr_timer;
	if (mask & IB_QP_MAX_QP_RD_ATOMIC)
		to->max_rd_atomic = attr->max_rd_atomic;
	if (mask & IB_QP_MAX_DEST_RD_ATOMIC)
		to->max_dest_rd_atomic = attr->max_dest_rd_atomic;
}

static int build_attr(struct shca_vqp *vqp, struct shca_qp_attr *next,
		      const struct ib_qp_attr *attr, int mask)
{
	struct shca_route *route = &next->path.route;
	struct shca_qp *qp = vqp->qp;
	int err;

	*next = qp->attr;
	apply(next, attr, mask);
	/* A datagram is one packet, and the port's MTU is checked for each. */
	if (qp->service == SHCA_UD)
		next->mtu = SHCA_MAX_MTU;
	if (!(mask & IB_QP_AV))
		return 0;

	err = shca_path_from_attr(to_device(vqp->ibqp.device), &attr->ah_attr, &next->path);
	if (err)
		return shca_refuse_modify(vqp, err, "sgid_index %u has gone, or can't reach %pI6c",
					  attr->ah_attr.grh.sgid_index, attr->ah_attr.grh.dgid.raw);
	route->sport = rdma_get_udp_sport(route->flow_label, qp->qpn, next->dest_qpn);
	if (rdma_is_multicast_addr((struct in6_addr *)route->dgid))
		return shca_refuse_modify(vqp, -EINVAL, "the dgid %pI6c is a multicast address",
					  route->dgid);
	return 0;
}

int shca_modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask, struct ib_udata *udata)
{
	struct shca_vqp *vqp = to_vqp(ibqp);
	enum ib_qp_state from, to;
	struct shca_qp_attr next;
	int err;

	err = shca_udata_check(udata, 0, 0);
	if (err)
		return err;

	guard(mutex)(&vqp->lock);

	from = shca_qp_state(vqp->qp);
	to = mask & IB_QP_STATE ? attr->qp_state : from;
	err = check_modify(vqp, from, to, attr, mask) ?: build_attr(vqp, &next, attr, mask);
	if (err)
		return err;
	if (from != to)
		next.notify_drained = mask & IB_QP_EN_SQD_ASYNC_NOTIFY && attr->en_sqd_async_notify;

	err = shca_qp_modify(vqp->qp, from, to, &next);
	if (err)
		return shca_refuse_modify(vqp, err, "the QP has just failed");
	if (mask & IB_QP_AV) {
		shca_qp_memory_of(vqp)->ah_attr = attr->ah_attr;
		shca_qp_memory_of(vqp)->ah_attr.grh.sgid_attr = NULL;
	}
	return 0;
}

int shca_query_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
		  struct ib_qp_init_attr *init)
{
	struct shca_vqp *vqp = to_vqp(ibqp);
	struct shca_qp *qp = vqp->qp;
	enum ib_qp_state state;

	guard(mutex)(&vqp->lock);

	state = shca_qp_state(qp);
	*attr = (struct ib_qp_attr) {
		.qp_state = state,
		.cur_qp_state = state,
		.path_mtu = ib_mtu_int_to_enum(qp->attr.mtu),
		.path_mig_state = IB_MIG_MIGRATED,
		.qkey = qp->attr.qkey,
		.dest_qp_num = qp->attr.dest_qpn,
		.qp_access_flags = qp->attr.access,
		.cap = vqp->cap,
		.ah_attr = shca_qp_memory_of(vqp)->ah_attr,
		.en_sqd_async_notify = qp->attr.notify_drained,
		.sq_draining = state == IB_QPS_SQD && READ_ONCE(qp->requester.draining),
		.max_rd_atomic = qp->attr.max_rd_atomic,
		.max_dest_rd_atomic = qp->attr.max_dest_rd_atomic,
		.min_rnr_timer = qp->attr.min_rnr_timer,
		.port_num = SHCA_PORT_NUM,
		.timeout = qp->attr.timeout,
		.retry_cnt = qp->attr.retry_cnt,
		.rnr_retry = qp->attr.rnr_retry,
	};
	/* As on hardware, the PSNs are those that come next. */
	if (state >= IB_QPS_RTR)
		attr->rq_psn = READ_ONCE(qp->responder.psn);
	if (state >= IB_QPS_RTS)
		attr->sq_psn = READ_ONCE(qp->requester.unsent_psn) & SHCA_PSN_MASK;

	*init = (struct ib_qp_init_attr) {
		.qp_context = ibqp->qp_context,
		.send_cq = ibqp->send_cq,
		.recv_cq = ibqp->recv_cq,
		.srq = ibqp->srq,
		.cap = vqp->cap,
		.sq_sig_type = qp->signal_all ? IB_SIGNAL_ALL_WR : IB_SIGNAL_REQ_WR,
		.qp_type = ibqp->qp_type,
		.port_num = SHCA_PORT_NUM,
	};
	return 0;
}
