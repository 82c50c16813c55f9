// SPDX-License-Identifier: GPL-2.0
/* How many objects of each kind the device holds. */
#include "rig.h"

static struct ibv_cq *shared_cq;
static struct ibv_ah_attr path;
static char registered[64];

/*
 * Creates objects until the device has @limit of them, of which this process
 * already @had some. One more is refused, until one has been destroyed.
 * Returns the one that was then made.
 */
static void *fill(int limit, int had, void *(*create)(void), int (*destroy)(void *))
{
	void *last = NULL;
	int made;

	for (made = had; made < limit; made++) {
		last = create();
		if (!last)
			break;
	}
	CHECK_EQ(made, limit);
	CHECK(!create());
	CHECK(is_too_much(errno));

	CHECK_EQ(destroy(last), 0);
	last = create();
	CHECK(last);
	return last;
}

/* A message from @qp to itself, through @mr. */
static void check_works(struct ibv_qp *qp, struct ibv_mr *mr)
{
	struct ibv_sge from = sge_of(mr, 0, 32), into = sge_of(mr, 32, 32);
	struct ibv_send_wr wr = request(IBV_WR_SEND, &from, NULL);

	fill_pattern(mr->addr, 32, 1);
	post_recv(qp, 0, &into);
	CHECK_EQ(run(qp, &wr), IBV_WC_SUCCESS);
	CHECK_EQ(next_wc(qp->recv_cq).status, IBV_WC_SUCCESS);
	CHECK(has_pattern(mr->addr + 32, 32, 1));
}

static struct ibv_qp *looped(struct ibv_qp *qp)
{
	connect_qp(qp, qp);
	return qp;
}

static void *create_pd(void)
{
	return ibv_alloc_pd(context);
}

static int destroy_pd(void *object)
{
	return ibv_dealloc_pd(object);
}

CASE(most_pds)
{
	pd = fill(limits.max_pd, 1, create_pd, destroy_pd);
	check_works(new_looped_qp(IBV_QPT_RC, 1), new_mr(64));
}

static void *create_cq(void)
{
	return ibv_create_cq(context, 2, NULL, NULL, 0);
}

static int destroy_cq(void *object)
{
	return ibv_destroy_cq(object);
}

CASE(most_cqs)
{
	struct ibv_cq *cq = fill(limits.max_cq, 0, create_cq, destroy_cq);

	check_works(looped(new_qp(IBV_QPT_RC, cq, NULL, 1)), new_mr(64));
}

static void *create_qp(void)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = shared_cq,
		.recv_cq = shared_cq,
		.cap = { 1, 1, 1, 1, 0 },
		.qp_type = IBV_QPT_RC,
	};

	return ibv_create_qp(pd, &attr);
}

static int destroy_qp(void *object)
{
	return ibv_destroy_qp(object);
}

CASE(most_qps)
{
	shared_cq = new_cq(2);
	check_works(looped(fill(limits.max_qp, 0, create_qp, destroy_qp)), new_mr(64));
}

static void *create_srq(void)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = 1, .max_sge = 1 } };

	return ibv_create_srq(pd, &attr);
}

static int destroy_srq(void *object)
{
	return ibv_destroy_srq(object);
}

CASE(most_srqs)
{
	struct ibv_srq *srq = fill(limits.max_srq, 0, create_srq, destroy_srq);

	check_works(looped(new_qp(IBV_QPT_RC, new_cq(2), srq, 1)), new_mr(64));
}

static void *create_mr(void)
{
	return ibv_reg_mr(pd, registered, sizeof(registered), IBV_ACCESS_LOCAL_WRITE);
}

static int destroy_mr(void *object)
{
	return ibv_dereg_mr(object);
}

CASE(most_mrs)
{
	check_works(new_looped_qp(IBV_QPT_RC, 1), fill(limits.max_mr, 0, create_mr, destroy_mr));
}

static void *create_mw(void)
{
	return ibv_alloc_mw(pd, IBV_MW_TYPE_1);
}

static int destroy_mw(void *object)
{
	return ibv_dealloc_mw(object);
}

CASE(most_mws)
{
	struct ibv_mw *mw = fill(limits.max_mw, 0, create_mw, destroy_mw);
	struct ibv_mr *source = new_mr(64), *target = new_mr(64);
	struct ibv_sge sge = sge_of(source, 0, 64);
	struct ibv_send_wr wr = request(IBV_WR_RDMA_WRITE, &sge, target);
	struct ibv_qp *qp = new_looped_qp(IBV_QPT_RC, 2);
	struct ibv_mw_bind bind = {
		.bind_info = { target, (uintptr_t)target->addr, 64, IBV_ACCESS_REMOTE_WRITE },
	};

	CHECK_EQ(ibv_bind_mw(qp, mw, &bind), 0);
	fill_pattern(source->addr, 64, 1);
	wr.wr.rdma.rkey = mw->rkey;
	CHECK_EQ(run(qp, &wr), IBV_WC_SUCCESS);
	CHECK(has_pattern(target->addr, 64, 1));
}

static void *create_ah(void)
{
	return ibv_create_ah(pd, &path);
}

static int destroy_ah(void *object)
{
	return ibv_destroy_ah(object);
}

/* Each of the @count QPs gets one empty datagram that the first sends. */
static void check_datagram(struct ibv_qp **qps, int count, struct ibv_ah *ah, uint32_t qpn)
{
	struct ibv_sge sge = sge_of(new_mr(GRH_SIZE), 0, GRH_SIZE);
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND, .wr.ud = { ah, qpn, QKEY } };

	for (int i = 0; i < count; i++)
		post_recv(qps[i], 0, &sge);
	post_send(qps[0], &wr);
	for (int i = 0; i < count; i++) {
		struct ibv_wc wc = next_wc(qps[i]->recv_cq);

		CHECK_EQ(wc.status, IBV_WC_SUCCESS);
		CHECK_EQ(wc.opcode, IBV_WC_RECV);
	}
}

CASE(most_ahs)
{
	struct ibv_qp *qp = new_looped_qp(IBV_QPT_UD, 1);

	path = own_path(4);
	check_datagram(&qp, 1, fill(limits.max_ah, 0, create_ah, destroy_ah), qp->qp_num);
}

static int attach(struct ibv_qp *qp, unsigned int group)
{
	union ibv_gid gid = multicast_gid(4, group);

	return ibv_attach_mcast(qp, &gid, 0);
}

static void check_group(struct ibv_qp **members, int count, unsigned int group)
{
	path = own_path(4);
	path.grh.dgid = multicast_gid(4, group);
	check_datagram(members, count, create_ah(), MULTICAST_QPN);
}

static struct ibv_qp **new_members(int count)
{
	struct ibv_qp **qps = calloc(count, sizeof(*qps));

	CHECK(qps);
	for (int i = 0; i < count; i++)
		qps[i] = new_looped_qp(IBV_QPT_UD, 1);
	return qps;
}

CASE(most_multicast_groups)
{
	struct ibv_qp *qp = new_looped_qp(IBV_QPT_UD, 1);

	for (int group = 0; group < limits.max_mcast_grp; group++)
		CHECK_EQ(attach(qp, group), 0);
	CHECK(is_too_much(attach(qp, limits.max_mcast_grp)));
	check_group(&qp, 1, limits.max_mcast_grp - 1);
}

CASE(most_members_of_a_group)
{
	int most = limits.max_mcast_qp_attach;
	struct ibv_qp **qps = new_members(most + 1);

	for (int i = 0; i < most; i++)
		CHECK_EQ(attach(qps[i], 0), 0);
	CHECK(is_too_much(attach(qps[most], 0)));
	check_group(qps, most, 0);
}

CASE(most_attachments)
{
	int per_group = limits.max_mcast_qp_attach, most = limits.max_total_mcast_qp_attach;
	struct ibv_qp **qps = new_members(per_group);

	for (int i = 0; i < most; i++)
		CHECK_EQ(attach(qps[i % per_group], i / per_group), 0);
	CHECK(is_too_much(attach(qps[most % per_group], most / per_group)));
	check_group(qps, per_group, most / per_group - 1);
}
