// SPDX-License-Identifier: GPL-2.0
/* The verbs of a CQ. */
#include "verbs/verbs.h"

static int respond(struct ib_udata *udata, const struct shca_ringmem *mem)
{
	struct softhca_create_cq_resp resp = { .base.mi = shca_ringmem_info(mem) };

	return shca_udata_respond(udata, &resp, sizeof(resp));
}

static int check_size(struct ib_cq *ibcq, u32 cqe, struct ib_udata *udata,
		      struct softhca_create_cq_cmd *cmd)
{
	if (!cqe || !shca_is_within(ibcq->device, udata, SHCA_LIMIT_CQE, "cqe", cqe))
		return -EINVAL;
	return shca_udata_command(udata, cmd, sizeof(cmd->ring), sizeof(struct rxe_create_cq_resp));
}

static enum hrtimer_restart moderation_timer(struct hrtimer *timer)
{
	shca_cq_expire(&container_of(timer, struct shca_vcq, moderation)->cq);
	return HRTIMER_NORESTART;
}

void shca_env_set_moderation(struct shca_cq *cq, u64 when)
{
	hrtimer_start(&container_of(cq, struct shca_vcq, cq)->moderation, ns_to_ktime(when),
		      HRTIMER_MODE_ABS_SOFT);
}

int shca_create_cq(struct ib_cq *ibcq, const struct ib_cq_init_attr *attr,
		   struct uverbs_attr_bundle *attrs)
{
	struct ib_udata *udata = attrs ? &attrs->driver_udata : NULL;
	bool can_stamp = udata && to_device(ibcq->device)->face == SHCA_FACE_NATIVE;
	struct softhca_create_cq_cmd cmd = {};
	struct shca_vcq *vcq = to_vcq(ibcq);
	int err;

	if (attr->flags & ~(can_stamp ? IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION : 0))
		return -EOPNOTSUPP;
	err = check_size(ibcq, attr->cqe, udata, &cmd) ?:
	      shca_quota_take(ibcq->device, SHCA_OBJ_CQ, udata, &vcq->account);
	if (err)
		return err;

	mutex_init(&vcq->resize_lock);
	hrtimer_setup(&vcq->moderation, moderation_timer, CLOCK_MONOTONIC, HRTIMER_MODE_ABS_SOFT);
	shca_unread_init(&vcq->unread, vcq->account, ibcq->uobject, SHCA_EVENTS_COMPLETION);
	shca_cq_init(&vcq->cq, udata, ibcq);
	vcq->cq.stamps = attr->flags & IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION;
	vcq->mem = shca_ring_create(udata, vcq->account, &cmd.ring, &vcq->cq.ring, attr->cqe,
				    shca_cqe_size(udata), SHCA_LIMIT_CQE);
	err = PTR_ERR_OR_ZERO(vcq->mem) ?: respond(udata, vcq->mem);
	if (err) {
		shca_destroy_cq(ibcq, udata);
		return err;
	}
	ibcq->cqe = shca_ring_capacity(&vcq->cq.ring);
	return 0;
}

int shca_modify_cq(struct ib_cq *ibcq, u16 count, u16 period)
{
	/* ib_free_cq() stops a CQ's poller before it tells us, and our timer could restart it. */
	if (!to_vcq(ibcq)->cq.user)
		return -EOPNOTSUPP;
	shca_cq_moderate(&to_vcq(ibcq)->cq, count, period);
	return 0;
}

/* Only the engines of its QPs fill a CQ, and ib_core has seen to it that there are none. */
int shca_destroy_cq(struct ib_cq *ibcq, struct ib_udata *udata)
{
	struct shca_vcq *vcq = to_vcq(ibcq);

	hrtimer_cancel(&vcq->moderation);
	shca_ringmem_destroy(vcq->mem);
	mutex_destroy(&vcq->resize_lock);
	shca_unread_destroy(&vcq->unread);
	shca_quota_return(ibcq->device, SHCA_OBJ_CQ, vcq->account);
	return 0;
}

int shca_resize_cq(struct ib_cq *ibcq, shca_resize_t cqe, struct ib_udata *udata)
{
	struct softhca_create_cq_cmd cmd = {};
	struct shca_vcq *vcq = to_vcq(ibcq);
	struct shca_ringmem *mem;
	struct shca_ring ring;
	int err;

	if (!udata)
		return -EOPNOTSUPP;
	err = check_size(ibcq, cqe, udata, &cmd);
	if (err)
		return err;
	mem = shca_ring_create(udata, vcq->account, &cmd.ring, &ring, cqe, shca_cqe_size(true),
			       SHCA_LIMIT_CQE);
	if (IS_ERR(mem))
		return PTR_ERR(mem);

	/* The response goes first, so that nothing can fail once the rings are swapped. */
	mutex_lock(&vcq->resize_lock);
	err = respond(udata, mem) ?: shca_cq_resize(&vcq->cq, &ring, cqe);
	if (!err) {
		swap(vcq->mem, mem);
		ibcq->cqe = shca_ring_capacity(&vcq->cq.ring);
	}
	mutex_unlock(&vcq->resize_lock);
	shca_ringmem_destroy(mem);
	return err;
}

static void fill_wc(struct ib_wc *wc, const struct shca_cqe *cqe)
{
	*wc = (struct ib_wc) {
		.wr_id = cqe->wr_id,
		.status = cqe->status,
		.opcode = cqe->opcode,
		.byte_len = cqe->byte_len,
		.qp = cqe->qp_owner,
		.ex.imm_data = cqe->imm,
		.src_qp = cqe->src_qpn,
		.wc_flags = cqe->wc_flags,
		.port_num = SHCA_PORT_NUM,
	};
	if (!(cqe->wc_flags & IB_WC_GRH))
		return;

	wc->wc_flags |= IB_WC_WITH_NETWORK_HDR_TYPE;
	wc->network_hdr_type = cqe->ipv4 ? RDMA_NETWORK_IPV4 : RDMA_NETWORK_IPV6;
	if (cqe->vlan != SHCA_NO_VLAN) {
		wc->wc_flags |= IB_WC_WITH_VLAN;
		wc->vlan_id = cqe->vlan;
	}
}

/* For the kernel's CQs: user space can't reach this method. */
int shca_poll_cq(struct ib_cq *ibcq, int count, struct ib_wc *wc)
{
	struct shca_cq *cq = &to_vcq(ibcq)->cq;
	struct shca_cqe cqe;
	unsigned long flags;
	int polled = 0;

	spin_lock_irqsave(&cq->lock, flags);
	while (polled < count && shca_cq_pop(cq, &cqe))
		fill_wc(&wc[polled++], &cqe);
	spin_unlock_irqrestore(&cq->lock, flags);
	return polled;
}

int shca_req_notify_cq(struct ib_cq *ibcq, enum ib_cq_notify_flags flags)
{
	bool solicited = (flags & IB_CQ_SOLICITED_MASK) == IB_CQ_SOLICITED;
	bool waiting = shca_cq_arm(&to_vcq(ibcq)->cq,
				   solicited ? SHCA_CQ_ARMED_SOLICITED : SHCA_CQ_ARMED);

	return waiting && flags & IB_CQ_REPORT_MISSED_EVENTS;
}
