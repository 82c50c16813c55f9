// SPDX-License-Identifier: GPL-2.0
/* Creating and destroying QPs. */
#include "host/dispatch.h"
#include "host/retire.h"
#include "host/worker.h"
#include "verbs/verbs.h"

/* A general cache would round the size up by a half. */
static struct kmem_cache *qp_cache;

SHCA_DEFINE_RETIRE(retire_qp, shca_qp_memory, rcu)

int shca_qps_init(void)
{
	qp_cache = KMEM_CACHE(shca_qp_memory, SLAB_ACCOUNT);
	return qp_cache ? 0 : -ENOMEM;
}

/* After a grace period. */
void shca_qps_exit(void)
{
	kmem_cache_destroy(qp_cache);
}

static int service_of(enum ib_qp_type type)
{
	switch (type) {
	case IB_QPT_RC:
		return SHCA_RC;
	case IB_QPT_UC:
		return SHCA_UC;
	case IB_QPT_UD:
	case IB_QPT_GSI:
		return SHCA_UD;
	case IB_QPT_XRC_INI:
	case IB_QPT_XRC_TGT:
		return SHCA_XRC;
	default:
		return -EOPNOTSUPP;
	}
}

static bool sends(const struct ib_qp_init_attr *init)
{
	return init->qp_type != IB_QPT_XRC_TGT;
}

static bool has_own_receives(const struct ib_qp_init_attr *init)
{
	return !init->srq && service_of(init->qp_type) != SHCA_XRC;
}

static bool caps_fit(struct ib_device *ibdev, const struct ib_qp_init_attr *init, bool user)
{
	const struct ib_qp_cap *cap = &init->cap;

	if (has_own_receives(init) &&
	    !(shca_is_within(ibdev, user, SHCA_LIMIT_QP_WR, "max_recv_wr", cap->max_recv_wr) &&
	      shca_is_within(ibdev, user, SHCA_LIMIT_SGE, "max_recv_sge", cap->max_recv_sge)))
		return false;
	return shca_is_within(ibdev, user, SHCA_LIMIT_QP_WR, "max_send_wr", cap->max_send_wr) &&
	       shca_is_within(ibdev, user, SHCA_LIMIT_SGE, "max_send_sge", cap->max_send_sge) &&
	       shca_is_within(ibdev, user, SHCA_LIMIT_INLINE, "max_inline_data",
			      cap->max_inline_data);
}

static int check_init(struct ib_device *ibdev, const struct ib_qp_init_attr *init,
		      struct ib_udata *udata)
{
	int service = service_of(init->qp_type);

	if (service < 0 || init->create_flags || init->rwq_ind_tbl)
		return -EOPNOTSUPP;
	if (!sends(init))
		return init->xrcd ? 0 : -EINVAL;
	if (service == SHCA_XRC && !udata)
		return -EOPNOTSUPP;
	if (!init->send_cq || (!init->recv_cq && service != SHCA_XRC) ||
	    (init->srq && init->srq->srq_type != IB_SRQT_BASIC) ||
	    (udata && init->qp_type == IB_QPT_GSI))
		return -EINVAL;
	return caps_fit(ibdev, init, udata) ? 0 : -EINVAL;
}

/* Pieces and inline data share their room, so asking for one gives some of the other. */
static int create_sq(struct shca_vqp *vqp, struct ib_qp_init_attr *init, struct ib_udata *udata,
		     const struct softhca_ring_buffer *buffer)
{
	struct ib_qp_cap *cap = &init->cap;
	struct shca_sq *sq = &vqp->qp->sq;

	if (!sends(init))
		*cap = (struct ib_qp_cap) {};
	sq->service = vqp->qp->service;
	sq->user = udata;
	sq->max_sge = max(cap->max_send_sge, 1U);
	sq->max_inline = min_t(u32, sq->max_sge * sizeof(struct shca_sge),
			       shca_limit(vqp->ibqp.device, udata, SHCA_LIMIT_INLINE));
	if (vqp->qp->lateness || cap->max_inline_data > sq->max_inline)
		sq->max_inline = cap->max_inline_data;
	vqp->sq_mem = shca_ring_create(udata, vqp->account, buffer, &sq->ring, cap->max_send_wr,
				       shca_sq_entry_size(sq), SHCA_LIMIT_QP_WR);
	if (IS_ERR(vqp->sq_mem) || !sends(init))
		return PTR_ERR_OR_ZERO(vqp->sq_mem);

	vqp->qp->send_cq = &to_vcq(init->send_cq)->cq;
	cap->max_send_wr = shca_ring_capacity(&sq->ring);
	cap->max_send_sge = sq->max_sge;
	cap->max_inline_data = sq->max_inline;
	return 0;
}

static int create_own_rq(struct shca_vqp *vqp, u32 max_wr, u32 max_sge, struct ib_udata *udata,
			 const struct softhca_ring_buffer *buffer)
{
	struct shca_qp *qp = vqp->qp;

	qp->rq = &qp->own_rq;
	vqp->rq_mem = shca_ring_create(udata, vqp->account, buffer, &qp->rq->ring, max_wr,
				       shca_rq_entry_size(udata, max_sge), SHCA_LIMIT_QP_WR);
	if (IS_ERR(vqp->rq_mem))
		return PTR_ERR(vqp->rq_mem);
	shca_rq_init(qp->rq, &to_vpd(vqp->ibqp.pd)->pd, max_sge, udata, NULL);
	return 0;
}

static int create_rq(struct shca_vqp *vqp, struct ib_qp_init_attr *init, struct ib_udata *udata,
		     const struct softhca_ring_buffer *buffer)
{
	struct ib_qp_cap *cap = &init->cap;
	struct shca_qp *qp = vqp->qp;
	int err = 0;

	if (qp->service != SHCA_XRC)
		qp->recv_cq = &to_vcq(init->recv_cq)->cq;
	if (has_own_receives(init)) {
		cap->max_recv_sge = max(cap->max_recv_sge, 1U);
		err = create_own_rq(vqp, cap->max_recv_wr, cap->max_recv_sge, udata, buffer);
		cap->max_recv_wr = shca_ring_capacity(&qp->rq->ring);
		return err;
	}

	cap->max_recv_wr = 0;
	cap->max_recv_sge = 0;
	if (qp->service != SHCA_XRC)
		qp->rq = &to_vsrq(init->srq)->rq;
	else if (sends(init))
		err = create_own_rq(vqp, 0, 0, NULL, NULL);
	else
		qp->xrcd = &to_vxrcd(init->xrcd)->xrcd;
	return err;
}

static int create_engines(struct shca_vqp *vqp)
{
	struct shca_qp *qp = vqp->qp;
	struct shca_swr *swr = kmalloc(shca_swr_size(&qp->sq), GFP_KERNEL_ACCOUNT);
	struct shca_rwr *rwr = kmalloc(shca_rwr_size(qp->rq ? qp->rq->max_sge : SHCA_MAX_SGE),
				       GFP_KERNEL_ACCOUNT);

	shca_qp_init(qp, qp->xrcd ? NULL : &to_vpd(vqp->ibqp.pd)->pd, swr, rwr);
	shca_dispatch_attach(&qp->requester.engine, vqp->account);
	shca_dispatch_attach(&qp->responder.engine, vqp->account);
	return swr && rwr ? 0 : -ENOMEM;
}

/* Hand the QP to the worker of @account, which is the caller's. */
int shca_qp_employ(struct shca_vqp *vqp, struct shca_account *account)
{
	struct shca_worker *worker = shca_worker_get(account, !vqp->no_thread);

	if (IS_ERR(worker))
		return PTR_ERR(worker);
	if (worker != vqp->worker) {
		shca_worker_assign(&vqp->qp->requester.engine, worker);
		shca_worker_assign(&vqp->qp->responder.engine, worker);
	}
	swap(vqp->worker, worker);
	if (worker)
		shca_worker_put(worker);
	return 0;
}

static int create_worker(struct shca_vqp *vqp, struct ib_qp_init_attr *init,
			 struct ib_udata *udata)
{
	if (!vqp->account)
		return 0;
	vqp->no_thread = udata ? context_of(udata)->no_thread : to_vxrcd(init->xrcd)->no_thread;
	return shca_qp_employ(vqp, vqp->account);
}

static int respond(struct shca_vqp *vqp, struct ib_udata *udata)
{
	struct softhca_create_qp_resp resp = { .base.sq_mi = shca_ringmem_info(vqp->sq_mem) };

	if (vqp->qp->own_rq.user)
		resp.base.rq_mi = shca_ringmem_info(vqp->rq_mem);
	return shca_udata_respond(udata, &resp, sizeof(resp));
}

static void free_qp(struct shca_vqp *vqp)
{
	struct shca_qp_memory *memory = shca_qp_memory_of(vqp);

	if (vqp->worker)
		shca_worker_put(vqp->worker);
	shca_env_free(memory->qp.requester.spare);
	shca_env_free(memory->qp.responder.wr);
	shca_ringmem_destroy(vqp->sq_mem);
	shca_ringmem_destroy(vqp->rq_mem);
	call_rcu(&memory->rcu, retire_qp);
}

/* ib_core makes an XRC target as if it were the kernel's, since it can outlive its creator. */
int shca_create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	struct shca_port *port = &to_device(ibqp->device)->port;
	struct shca_vqp *vqp = to_vqp(ibqp);
	struct softhca_create_qp_cmd cmd = {};
	bool user = udata || !sends(init);
	struct shca_qp_memory *memory;
	struct shca_qp *qp;
	int err;

	err = check_init(ibqp->device, init, udata) ?:
	      shca_udata_command(udata, &cmd, offsetof(typeof(cmd), reserved),
				 sizeof(struct rxe_create_qp_resp)) ?:
	      shca_quota_take(ibqp->device, SHCA_OBJ_QP, user, &vqp->account);
	if (err)
		return err;

	err = -ENOMEM;
	memory = kmem_cache_zalloc(qp_cache, GFP_KERNEL);
	if (!memory)
		goto return_quota;
	qp = &memory->qp;
	qp->hca = &port->hca;
	qp->usage = user ? &vqp->account->usage : &to_device(ibqp->device)->kernel_usage;
	qp->lateness = shca_lateness(ibqp->device, udata);
	qp->owner = ibqp;
	qp->service = service_of(init->qp_type);
	qp->signal_all = init->sq_sig_type == IB_SIGNAL_ALL_WR;
	vqp->qp = qp;

	err = create_sq(vqp, init, udata, &cmd.sq) ?: create_rq(vqp, init, udata, &cmd.rq) ?:
	      create_engines(vqp) ?: create_worker(vqp, init, udata) ?: respond(vqp, udata) ?:
	      shca_qpn_reserve(port, qp, init->qp_type == IB_QPT_GSI);
	if (err)
		goto free;

	mutex_init(&vqp->lock);
	mutex_init(&memory->turn_lock);
	spin_lock_init(&vqp->post_lock);
	INIT_LIST_HEAD(&vqp->watch_node);
	shca_unread_init(&vqp->unread, vqp->account, ibqp->uobject, SHCA_EVENTS_ASYNC);
	vqp->cap = init->cap;
	ibqp->qp_num = qp->qpn;
	if (qp->xrcd)
		shca_xrc_add_target(memory);
	shca_qpn_publish(port, qp);
	return 0;

free:
	free_qp(vqp);
return_quota:
	shca_quota_return(ibqp->device, SHCA_OBJ_QP, vqp->account);
	return err;
}

/* Never waits for the network or for a peer: at most for a slice that is running. */
int shca_destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata)
{
	struct shca_vqp *vqp = to_vqp(ibqp);
	struct shca_qp *qp = vqp->qp;

	/* No new packet finds the QP. ib_core has detached it from its groups. */
	shca_qpn_release(shca_hca_port(qp->hca), qp);
	/* Those that have found it find it in RESET, where it neither completes nor reports. */
	shca_qp_shutdown(qp);
	/* So it is not put on the watch list again, and sets no more timers. */
	shca_rq_unwatch(vqp);
	shca_dispatch_detach(&qp->requester.engine);
	shca_dispatch_detach(&qp->responder.engine);
	/* What it has completed must not lead a poller to the shell. */
	if (ibqp->send_cq)
		shca_cq_forget(&to_vcq(ibqp->send_cq)->cq, ibqp);
	if (ibqp->recv_cq)
		shca_cq_forget(&to_vcq(ibqp->recv_cq)->cq, ibqp);
	if (qp->xrcd)
		shca_xrc_remove_target(shca_qp_memory_of(vqp));

	mutex_destroy(&shca_qp_memory_of(vqp)->turn_lock);
	mutex_destroy(&vqp->lock);
	shca_unread_destroy(&vqp->unread);
	free_qp(vqp);
	shca_quota_return(ibqp->device, SHCA_OBJ_QP, vqp->account);
	return 0;
}

int shca_attach_mcast(struct ib_qp *ibqp, union ib_gid *mgid, u16 mlid)
{
	return shca_mcast_attach(&to_device(ibqp->device)->port, to_vqp(ibqp)->qp, mgid->raw);
}

int shca_detach_mcast(struct ib_qp *ibqp, union ib_gid *mgid, u16 mlid)
{
	return shca_mcast_detach(&to_device(ibqp->device)->port, to_vqp(ibqp)->qp, mgid->raw);
}
