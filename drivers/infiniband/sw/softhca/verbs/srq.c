// SPDX-License-Identifier: GPL-2.0
/* The verbs of a shared receive queue. */
#include "verbs/verbs.h"

static bool is_xrc(const struct shca_vsrq *vsrq)
{
	return vsrq->ibsrq.srq_type == IB_SRQT_XRC;
}

static void free_srq(struct shca_vsrq *vsrq)
{
	shca_ringmem_destroy(vsrq->mem);
	mutex_destroy(&vsrq->resize_lock);
	shca_unread_destroy(&vsrq->unread);
	shca_quota_return(vsrq->ibsrq.device, SHCA_OBJ_SRQ, vsrq->account);
}

int shca_create_srq(struct ib_srq *ibsrq, struct ib_srq_init_attr *init, struct ib_udata *udata)
{
	struct softhca_create_srq_resp resp = {};
	struct softhca_create_srq_cmd cmd = {};
	struct shca_vsrq *vsrq = to_vsrq(ibsrq);
	struct ib_srq_attr *attr = &init->attr;
	int err;

	if (init->srq_type != IB_SRQT_BASIC && !(is_xrc(vsrq) && udata && init->ext.xrc.xrcd))
		return -EOPNOTSUPP;
	if (!attr->max_wr ||
	    !shca_is_within(ibsrq->device, udata, SHCA_LIMIT_SRQ_WR, "max_wr", attr->max_wr) ||
	    !shca_is_within(ibsrq->device, udata, SHCA_LIMIT_SGE, "max_sge", attr->max_sge))
		return -EINVAL;
	err = shca_udata_command(udata, &cmd, sizeof(cmd.ring), sizeof(resp.base)) ?:
	      shca_quota_take(ibsrq->device, SHCA_OBJ_SRQ, udata, &vsrq->account);
	if (err)
		return err;

	mutex_init(&vsrq->resize_lock);
	spin_lock_init(&vsrq->post_lock);
	shca_unread_init(&vsrq->unread, vsrq->account, ibsrq->uobject, SHCA_EVENTS_ASYNC);
	attr->max_sge = max(attr->max_sge, 1U);
	vsrq->mem = shca_ring_create(udata, vsrq->account, &cmd.ring, &vsrq->rq.ring, attr->max_wr,
				     shca_rq_entry_size(udata, attr->max_sge), SHCA_LIMIT_SRQ_WR);
	if (IS_ERR(vsrq->mem)) {
		free_srq(vsrq);
		return PTR_ERR(vsrq->mem);
	}
	/* attr->srq_limit means nothing here: only a modify arms the limit. */
	shca_rq_init(&vsrq->rq, &to_vpd(ibsrq->pd)->pd, attr->max_sge, udata, ibsrq);
	attr->max_wr = shca_ring_capacity(&vsrq->rq.ring);

	resp.base.mi = shca_ringmem_info(vsrq->mem);
	err = shca_udata_respond(udata, &resp, sizeof(resp));
	if (!err && is_xrc(vsrq))
		err = shca_xrc_add_srq(vsrq);
	if (err)
		free_srq(vsrq);
	return err;
}

/* Only the engines of its QPs read an SRQ. But for XRC, ib_core sees to it that none is left. */
int shca_destroy_srq(struct ib_srq *ibsrq, struct ib_udata *udata)
{
	struct shca_vsrq *vsrq = to_vsrq(ibsrq);

	if (is_xrc(vsrq))
		shca_xrc_remove_srq(vsrq);
	free_srq(vsrq);
	return 0;
}

/* The command has no response of its own, so it names a place for the new ring's offset. */
static int tell_provider(const struct rxe_modify_srq_cmd *cmd, const struct shca_ringmem *mem)
{
	struct mminfo info = shca_ringmem_info(mem);

	if (copy_to_user(u64_to_user_ptr(cmd->mmap_info_addr), &info, sizeof(info)))
		return -EFAULT;
	return 0;
}

static int resize(struct shca_vsrq *vsrq, u32 max_wr, const struct softhca_modify_srq_cmd *cmd,
		  struct ib_udata *udata)
{
	struct shca_rq *rq = &vsrq->rq;
	struct shca_ringmem *mem;
	struct shca_ring ring;
	int err;

	/* The kernel posts from any context, and none of its users resizes. */
	if (!udata)
		return -EOPNOTSUPP;
	if (udata->inlen < sizeof(cmd->base))
		return -EINVAL;
	mem = shca_ring_create(udata, vsrq->account, &cmd->ring, &ring, max_wr,
			       shca_rq_entry_size(true, rq->max_sge), SHCA_LIMIT_SRQ_WR);
	if (IS_ERR(mem))
		return PTR_ERR(mem);
	err = tell_provider(&cmd->base, mem) ?: shca_rq_resize(rq, &ring, max_wr);
	if (!err)
		swap(vsrq->mem, mem);
	shca_ringmem_destroy(mem);
	return err;
}

int shca_modify_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr, enum ib_srq_attr_mask mask,
		    struct ib_udata *udata)
{
	struct shca_vsrq *vsrq = to_vsrq(ibsrq);
	struct softhca_modify_srq_cmd cmd = {};
	u32 max_wr, limit;
	int err;

	if (mask & ~(IB_SRQ_MAX_WR | IB_SRQ_LIMIT))
		return -EINVAL;
	err = shca_udata_command(udata, &cmd, offsetofend(typeof(cmd), ring), 0);
	if (err)
		return err;

	guard(mutex)(&vsrq->resize_lock);

	max_wr = mask & IB_SRQ_MAX_WR ? attr->max_wr : shca_ring_capacity(&vsrq->rq.ring);
	limit = mask & IB_SRQ_LIMIT ? attr->srq_limit : READ_ONCE(vsrq->rq.limit);
	if (!max_wr || limit > max_wr ||
	    (mask & IB_SRQ_MAX_WR &&
	     !shca_is_within(ibsrq->device, udata, SHCA_LIMIT_SRQ_WR, "max_wr", max_wr)))
		return -EINVAL;

	if (mask & IB_SRQ_MAX_WR)
		err = resize(vsrq, max_wr, &cmd, udata);
	if (!err && mask & IB_SRQ_LIMIT)
		shca_rq_set_limit(&vsrq->rq, limit);
	return err;
}

int shca_query_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr)
{
	struct shca_vsrq *vsrq = to_vsrq(ibsrq);

	guard(mutex)(&vsrq->resize_lock);

	attr->max_wr = shca_ring_capacity(&vsrq->rq.ring);
	attr->max_sge = vsrq->rq.max_sge;
	attr->srq_limit = READ_ONCE(vsrq->rq.limit);
	return 0;
}
