// SPDX-License-Identifier: GPL-2.0
/*
 * XRC domains. ib_core shares a domain and its target QPs between processes. It
 * doesn't know which SRQs a target is using, since each packet names its own.
 */
#include "verbs/verbs.h"

int shca_alloc_xrcd(struct ib_xrcd *ibxrcd, struct ib_udata *udata)
{
	struct shca_vxrcd *vxrcd = to_vxrcd(ibxrcd);
	int err;

	if (!udata)
		return -EOPNOTSUPP;
	err = shca_udata_check(udata, 0, 0) ?: shca_udata_respond(udata, NULL, 0) ?:
	      shca_quota_take(ibxrcd->device, SHCA_OBJ_XRCD, true, &vxrcd->account);
	if (err)
		return err;
	xa_init_flags(&vxrcd->xrcd.srqs, XA_FLAGS_ACCOUNT);
	mutex_init(&vxrcd->lock);
	INIT_LIST_HEAD(&vxrcd->targets);
	vxrcd->no_thread = context_of(udata)->no_thread;
	return 0;
}

int shca_dealloc_xrcd(struct ib_xrcd *ibxrcd, struct ib_udata *udata)
{
	struct shca_vxrcd *vxrcd = to_vxrcd(ibxrcd);

	xa_destroy(&vxrcd->xrcd.srqs);
	mutex_destroy(&vxrcd->lock);
	shca_quota_return(ibxrcd->device, SHCA_OBJ_XRCD, vxrcd->account);
	return 0;
}

/* Numbers are the device's, and given out in turn, so that a wrong one seldom names an SRQ. */
int shca_xrc_add_srq(struct shca_vsrq *vsrq)
{
	struct ib_srq *ibsrq = &vsrq->ibsrq;
	struct shca_device *dev = to_device(ibsrq->device);
	u32 *number = &ibsrq->ext.xrc.srq_num;
	int err;

	if (xa_alloc_cyclic(&dev->srq_numbers, number, NULL, XA_LIMIT(1, SHCA_SRQN_MASK),
			    &dev->next_srq, GFP_KERNEL) < 0)
		return -ENOMEM;
	vsrq->rq.cq = &to_vcq(ibsrq->ext.cq)->cq;
	err = xa_insert(&to_vxrcd(ibsrq->ext.xrc.xrcd)->xrcd.srqs, *number, &vsrq->rq, GFP_KERNEL);
	if (err)
		xa_erase(&dev->srq_numbers, *number);
	return err;
}

/* Only a target's engine looks an SRQ up, so none has it once each has been asked. */
void shca_xrc_remove_srq(struct shca_vsrq *vsrq)
{
	struct ib_srq *ibsrq = &vsrq->ibsrq;
	struct shca_vxrcd *vxrcd = to_vxrcd(ibsrq->ext.xrc.xrcd);
	struct shca_qp_memory *target;

	xa_erase(&vxrcd->xrcd.srqs, ibsrq->ext.xrc.srq_num);
	xa_erase(&to_device(ibsrq->device)->srq_numbers, ibsrq->ext.xrc.srq_num);

	guard(mutex)(&vxrcd->lock);
	list_for_each_entry(target, &vxrcd->targets, target_node) {
		shca_qp_forget_srq(&target->qp, &vsrq->rq);
		cond_resched();
	}
}

static struct shca_vxrcd *domain_of(const struct shca_qp_memory *target)
{
	return container_of(target->qp.xrcd, struct shca_vxrcd, xrcd);
}

void shca_xrc_add_target(struct shca_qp_memory *target)
{
	guard(mutex)(&domain_of(target)->lock);
	list_add(&target->target_node, &domain_of(target)->targets);
}

/* After shca_qp_shutdown(). */
void shca_xrc_remove_target(struct shca_qp_memory *target)
{
	guard(mutex)(&domain_of(target)->lock);
	list_del(&target->target_node);
}
