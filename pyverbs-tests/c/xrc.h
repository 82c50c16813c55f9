/* SPDX-License-Identifier: GPL-2.0 */
/* The objects of XRC. */
#ifndef XRC_H
#define XRC_H

#include <fcntl.h>

#include "traffic.h"

/* Of the file @fd, or with -1, of its own. */
static inline struct ibv_xrcd *open_xrcd(int fd, int oflags)
{
	struct ibv_xrcd_init_attr attr = {
		IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, fd, oflags,
	};

	return ibv_open_xrcd(context, &attr);
}

struct inbox {
	struct ibv_srq *srq;
	struct ibv_cq *cq;
	uint32_t number;
};

static inline struct inbox new_inbox(struct ibv_xrcd *xrcd)
{
	struct inbox inbox = { .cq = new_cq(16) };
	struct ibv_srq_init_attr_ex attr = {
		.attr = { 8, 1, 0 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC, .pd = pd, .xrcd = xrcd, .cq = inbox.cq,
	};

	CHECK(xrcd);
	inbox.srq = ibv_create_srq_ex(context, &attr);
	CHECK(inbox.srq);
	CHECK_EQ(ibv_get_srq_num(inbox.srq, &inbox.number), 0);
	return inbox;
}

static inline struct ibv_qp *new_target(struct ibv_xrcd *xrcd)
{
	struct ibv_qp_init_attr_ex attr = {
		.qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = xrcd,
	};
	struct ibv_qp *qp = ibv_create_qp_ex(context, &attr);

	CHECK(qp);
	return qp;
}

static inline struct ibv_qp *new_initiator(struct ibv_qp *target)
{
	struct ibv_qp *qp = new_qp(IBV_QPT_XRC_SEND, new_cq(16), NULL, 4);

	connect_qp(qp, target);
	connect_qp(target, qp);
	return qp;
}

static inline struct ibv_send_wr to_srq(uint32_t number, struct ibv_send_wr wr)
{
	wr.qp_type.xrc.remote_srqn = number;
	return wr;
}

#endif /* XRC_H */
