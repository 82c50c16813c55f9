// SPDX-License-Identifier: GPL-2.0
/* Arguments that pyverbs would refuse itself, or has no way to pass or to read. */
#include <sys/mman.h>
#include <sys/resource.h>

#include "rig.h"

CASE(negative_sge_counts)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = 4, .max_sge = 1 } };
	struct ibv_send_wr *bad_send = NULL, send = request(IBV_WR_SEND, NULL, NULL);
	struct ibv_recv_wr *bad_recv = NULL, recv = { .num_sge = -1 };
	struct ibv_qp *qp = new_looped_qp(IBV_QPT_RC, 4);
	struct ibv_srq *srq = ibv_create_srq(pd, &attr);

	send.num_sge = -1;
	CHECK_EQ(ibv_post_send(qp, &send, &bad_send), EINVAL);
	CHECK(bad_send == &send);
	CHECK_EQ(ibv_post_recv(qp, &recv, &bad_recv), EINVAL);
	CHECK(bad_recv == &recv);

	CHECK(srq);
	bad_recv = NULL;
	CHECK_EQ(ibv_post_srq_recv(srq, &recv, &bad_recv), EINVAL);
	CHECK(bad_recv == &recv);

	move_qp(qp, IBV_QPS_ERR);
	CHECK(stays_empty(qp->send_cq));
}

CASE(datagram_with_no_ah)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_BIND_MW,
	};

	for (size_t i = 0; i < sizeof(opcodes) / sizeof(*opcodes); i++) {
		struct ibv_send_wr wr = request(opcodes[i], NULL, NULL);

		CHECK_EQ(run(new_looped_qp(IBV_QPT_UD, 4), &wr), IBV_WC_LOC_QP_OP_ERR);
	}
}

CASE(bind_with_no_region)
{
	struct ibv_mw *type_1 = ibv_alloc_mw(pd, IBV_MW_TYPE_1);
	struct ibv_send_wr wr = request(IBV_WR_BIND_MW, NULL, NULL);
	struct ibv_qp *qp = new_looped_qp(IBV_QPT_RC, 4);
	struct ibv_mr *mr = new_mr(64);
	struct ibv_mw_bind bind = {
		.send_flags = IBV_SEND_SIGNALED,
		.bind_info = { mr, (uintptr_t)mr->addr, 64, IBV_ACCESS_REMOTE_READ },
	};

	CHECK(type_1);
	CHECK_EQ(ibv_bind_mw(qp, type_1, &bind), 0);
	CHECK_EQ(next_wc(qp->send_cq).status, IBV_WC_SUCCESS);
	CHECK_EQ(ibv_dereg_mr(mr), EBUSY);

	bind.bind_info = (struct ibv_mw_bind_info){};
	CHECK_EQ(ibv_bind_mw(qp, type_1, &bind), 0);
	CHECK_EQ(next_wc(qp->send_cq).status, IBV_WC_SUCCESS);
	CHECK_EQ(ibv_dereg_mr(mr), 0);

	wr.bind_mw.mw = ibv_alloc_mw(pd, IBV_MW_TYPE_2);
	wr.bind_mw.bind_info.length = 64;
	CHECK(wr.bind_mw.mw);
	CHECK_EQ(run(qp, &wr), IBV_WC_MW_BIND_ERR);
}

CASE(region_at_another_address)
{
	const uint64_t iova = 0xabcd00000000 + 100;
	struct ibv_mr *plain = new_mr(16384), *source = new_mr(6000), *moved;
	struct ibv_qp *qp = new_looped_qp(IBV_QPT_RC, 4);
	struct ibv_sge sge = sge_of(source, 0, 6000);
	struct ibv_send_wr wr;

	moved = ibv_reg_mr_iova(pd, plain->addr + 100, 10000, iova, FULL_ACCESS);
	CHECK(moved);
	fill_pattern(source->addr, 6000, 1);
	wr = request(IBV_WR_RDMA_WRITE, &sge, moved);
	wr.wr.rdma.remote_addr = iova + 4000;
	CHECK_EQ(run(qp, &wr), IBV_WC_SUCCESS);
	CHECK(is_zero(plain->addr, 4100) && is_zero(plain->addr + 10100, 16384 - 10100));
	CHECK(has_pattern(plain->addr + 4100, 6000, 1));

	/* SGEs use that address too. */
	memset(source->addr, 0, 6000);
	sge = (struct ibv_sge){ iova + 4000, 6000, moved->lkey };
	wr = request(IBV_WR_RDMA_WRITE, &sge, source);
	CHECK_EQ(run(qp, &wr), IBV_WC_SUCCESS);
	CHECK(has_pattern(source->addr, 6000, 1));

	sge.addr = (uintptr_t)moved->addr;
	CHECK_EQ(run(qp, &wr), IBV_WC_LOC_PROT_ERR);
}

CASE(memory_that_cannot_be_registered)
{
	void *page = mmap(NULL, 8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(page != MAP_FAILED);
	CHECK(ibv_reg_mr(pd, page, 8192, IBV_ACCESS_REMOTE_READ));
	CHECK(!ibv_reg_mr(pd, page, 8192, IBV_ACCESS_LOCAL_WRITE));
	CHECK_EQ(errno, EFAULT);

	CHECK(!ibv_reg_mr(pd, page, SIZE_MAX - 100, IBV_ACCESS_REMOTE_READ));
	CHECK(is_too_much(errno));

	CHECK_EQ(munmap(page + 4096, 4096), 0);
	CHECK(!ibv_reg_mr(pd, page, 4097, IBV_ACCESS_REMOTE_READ));
	CHECK_EQ(errno, EFAULT);
}

CASE(objects_in_use_are_not_destroyed)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = 4, .max_sge = 1 } };
	struct ibv_send_wr wr = request(IBV_WR_SEND, NULL, NULL);
	struct ibv_srq *srq = ibv_create_srq(pd, &attr);
	struct ibv_cq *cq = new_cq(4);
	struct ibv_qp *qp = new_qp(IBV_QPT_RC, cq, srq, 4);

	connect_qp(qp, qp);
	CHECK_EQ(ibv_destroy_cq(cq), EBUSY);
	CHECK_EQ(ibv_destroy_srq(srq), EBUSY);
	CHECK_EQ(ibv_dealloc_pd(pd), EBUSY);

	post_recv(qp, 0, NULL);
	CHECK_EQ(run(qp, &wr), IBV_WC_SUCCESS);
	CHECK_EQ(next_wc(cq).status, IBV_WC_SUCCESS);

	CHECK_EQ(ibv_destroy_qp(qp), 0);
	CHECK_EQ(ibv_destroy_cq(cq), 0);
	CHECK_EQ(ibv_destroy_srq(srq), 0);
	CHECK_EQ(ibv_dealloc_pd(pd), 0);
	CHECK_EQ(ibv_close_device(context), 0);
}

CASE(events_name_their_objects)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = 4, .max_sge = 1, .srq_limit = 1 } };
	struct ibv_send_wr wr = request(IBV_WR_SEND, NULL, NULL);
	struct ibv_srq *srq = ibv_create_srq(pd, &attr);
	struct ibv_qp *qp = new_qp(IBV_QPT_RC, new_cq(4), srq, 4);
	struct ibv_async_event event;

	connect_qp(qp, qp);
	post_recv(qp, 0, NULL);
	CHECK_EQ(ibv_modify_srq(srq, &attr.attr, IBV_SRQ_LIMIT), 0);
	CHECK_EQ(run(qp, &wr), IBV_WC_SUCCESS);
	event = next_event();
	CHECK_EQ(event.event_type, IBV_EVENT_SRQ_LIMIT_REACHED);
	CHECK(event.element.srq == srq);

	move_qp(qp, IBV_QPS_ERR);
	event = next_event();
	CHECK_EQ(event.event_type, IBV_EVENT_QP_LAST_WQE_REACHED);
	CHECK(event.element.qp == qp);

	for (int i = 0; i <= qp->send_cq->cqe; i++)
		post_send(qp, &wr);
	event = next_event();
	CHECK_EQ(event.event_type, IBV_EVENT_CQ_ERR);
	CHECK(event.element.cq == qp->send_cq);
}

CASE(extensions_that_we_lack)
{
	struct ibv_cq_init_attr_ex cq_attr = { .cqe = 1, .comp_mask = 1 << 20 };
	struct ibv_srq_init_attr_ex srq_attr = {
		.attr = { .max_wr = 4, .max_sge = 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_PD | 1 << 20,
		.pd = pd,
	};
	struct ibv_cq *cq = new_cq(1);
	struct ibv_qp_init_attr_ex qp_attr = {
		.send_cq = cq,
		.recv_cq = cq,
		.qp_type = IBV_QPT_UD,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_MAX_TSO_HEADER,
		.pd = pd,
	};

	CHECK(!ibv_create_cq_ex(context, &cq_attr));
	CHECK_EQ(errno, EOPNOTSUPP);
	errno = 0;
	CHECK(!ibv_create_srq_ex(context, &srq_attr));
	CHECK_EQ(errno, EOPNOTSUPP);
	errno = 0;
	CHECK(!ibv_create_qp_ex(context, &qp_attr));
	CHECK_EQ(errno, EOPNOTSUPP);
}

CASE(rings_that_cannot_be_mapped)
{
	struct ibv_qp *qp = new_looped_qp(IBV_QPT_RC, 4);
	struct ibv_send_wr wr = request(IBV_WR_RDMA_WRITE, NULL, NULL);
	struct ibv_cq *spare = new_cq(1);
	struct ibv_qp_init_attr attr = {
		.send_cq = spare,
		.recv_cq = spare,
		.qp_type = IBV_QPT_RC,
	};
	struct rlimit usual, none = {};
	struct ibv_wc wc;

	CHECK_EQ(getrlimit(RLIMIT_AS, &usual), 0);
	none.rlim_max = usual.rlim_max;
	wr.wr_id = 7;
	post_send(qp, &wr);

	CHECK_EQ(setrlimit(RLIMIT_AS, &none), 0);
	CHECK(!ibv_create_cq(context, 1, NULL, NULL, 0));
	CHECK_EQ(errno, ENOMEM);
	CHECK(!ibv_create_qp(pd, &attr));
	CHECK_EQ(errno, ENOMEM);
	CHECK_EQ(ibv_resize_cq(qp->send_cq, 1000), ENOMEM);
	CHECK_EQ(setrlimit(RLIMIT_AS, &usual), 0);

	/* The failed QP is gone from the kernel too, or this would be busy. */
	CHECK_EQ(ibv_destroy_cq(spare), 0);

	/* The CQ says that it has lost its ring, until a resize gives it one, entries and all. */
	CHECK_EQ(ibv_poll_cq(qp->send_cq, 1, &wc), -EIO);
	CHECK_EQ(ibv_resize_cq(qp->send_cq, 10), 0);
	CHECK_EQ(next_wc(qp->send_cq).wr_id, 7);
}
