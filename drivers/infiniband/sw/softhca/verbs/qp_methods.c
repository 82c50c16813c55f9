// SPDX-License-Identifier: GPL-2.0
/* The ioctl methods by which our provider runs QPs. */
#define UVERBS_MODULE_NAME softhca
#include <rdma/uverbs_named_ioctl.h>

#include "host/worker.h"
#include "verbs/verbs.h"

/* The handle of an XRC target is ib_core's stand-in for it. */
static struct shca_vqp *vqp_of(struct ib_qp *ibqp)
{
	return to_vqp(ibqp->real_qp);
}

static int UVERBS_HANDLER(SOFTHCA_METHOD_QP_DOORBELL)(struct uverbs_attr_bundle *attrs)
{
	struct ib_qp *ibqp = uverbs_attr_get_obj(attrs, SOFTHCA_ATTR_QP_DOORBELL_HANDLE);

	return shca_ring_doorbell(vqp_of(ibqp));
}

DECLARE_UVERBS_NAMED_METHOD(SOFTHCA_METHOD_QP_DOORBELL,
			    UVERBS_ATTR_IDR(SOFTHCA_ATTR_QP_DOORBELL_HANDLE, UVERBS_OBJECT_QP,
					    UVERBS_ACCESS_READ, UA_MANDATORY));

static int UVERBS_HANDLER(SOFTHCA_METHOD_QP_TOLERATE)(struct uverbs_attr_bundle *attrs)
{
	struct ib_qp *ibqp = uverbs_attr_get_obj(attrs, SOFTHCA_ATTR_QP_TOLERATE_HANDLE);

	if (!shca_qp_is_reliable(vqp_of(ibqp)->qp))
		return -EINVAL;
	WRITE_ONCE(vqp_of(ibqp)->qp->tolerant, true);
	return 0;
}

DECLARE_UVERBS_NAMED_METHOD(SOFTHCA_METHOD_QP_TOLERATE,
			    UVERBS_ATTR_IDR(SOFTHCA_ATTR_QP_TOLERATE_HANDLE, UVERBS_OBJECT_QP,
					    UVERBS_ACCESS_READ, UA_MANDATORY));

static int UVERBS_HANDLER(SOFTHCA_METHOD_QP_REFUSED)(struct uverbs_attr_bundle *attrs)
{
	struct ib_qp *ibqp = uverbs_attr_get_obj(attrs, SOFTHCA_ATTR_QP_REFUSED_HANDLE);
	struct softhca_refused_modify modify;
	int err = uverbs_copy_from_or_zero(&modify, attrs, SOFTHCA_ATTR_QP_REFUSED_MODIFY);

	if (err)
		return err;
	if (modify.reserved1 || memchr_inv(modify.reserved2, 0, sizeof(modify.reserved2)))
		return -EOPNOTSUPP;
	shca_explain_core_refusal(vqp_of(ibqp), &modify);
	return 0;
}

DECLARE_UVERBS_NAMED_METHOD(SOFTHCA_METHOD_QP_REFUSED,
			    UVERBS_ATTR_IDR(SOFTHCA_ATTR_QP_REFUSED_HANDLE, UVERBS_OBJECT_QP,
					    UVERBS_ACCESS_READ, UA_MANDATORY),
			    UVERBS_ATTR_PTR_IN(SOFTHCA_ATTR_QP_REFUSED_MODIFY,
					       UVERBS_ATTR_STRUCT(struct softhca_refused_modify,
								  error), UA_MANDATORY));

ADD_UVERBS_METHODS(qp_methods, UVERBS_OBJECT_QP, &UVERBS_METHOD(SOFTHCA_METHOD_QP_DOORBELL),
		   &UVERBS_METHOD(SOFTHCA_METHOD_QP_TOLERATE),
		   &UVERBS_METHOD(SOFTHCA_METHOD_QP_REFUSED));

static int UVERBS_HANDLER(SOFTHCA_METHOD_CQ_HELP)(struct uverbs_attr_bundle *attrs)
{
	struct ib_cq *ibcq = uverbs_attr_get_obj(attrs, SOFTHCA_ATTR_CQ_HELP_HANDLE);
	struct shca_engine *engine;

	local_bh_disable();
	rcu_read_lock();
	engine = shca_cq_take_needy(&to_vcq(ibcq)->cq);
	if (engine)
		shca_worker_relieve(engine);
	rcu_read_unlock();
	local_bh_enable();
	return 0;
}

DECLARE_UVERBS_NAMED_METHOD(SOFTHCA_METHOD_CQ_HELP,
			    UVERBS_ATTR_IDR(SOFTHCA_ATTR_CQ_HELP_HANDLE, UVERBS_OBJECT_CQ,
					    UVERBS_ACCESS_READ, UA_MANDATORY));

ADD_UVERBS_METHODS(cq_methods, UVERBS_OBJECT_CQ, &UVERBS_METHOD(SOFTHCA_METHOD_CQ_HELP));

const struct uapi_definition shca_qp_defs[] = {
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_CQ, &cq_methods),
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_QP, &qp_methods),
	{}
};
