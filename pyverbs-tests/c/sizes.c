// SPDX-License-Identifier: GPL-2.0
/* The deepest queues and the longest messages, filled to the last entry and byte. */
#include "rig.h"

#define LONGEST		(1UL << 31)
/* Before and after a message. Odd, so that the two ends' pages don't line up. */
#define MARGIN		4099

/* Sends and receives fill their queues, and then all complete, in order. */
static void fill_queues(struct ibv_srq *srq, int depth)
{
	struct ibv_mr *source = new_mr(depth * 8), *sink = new_mr(depth * 8);
	struct ibv_qp *sender = new_qp(IBV_QPT_RC, new_cq(depth), NULL, limits.max_qp_wr);
	struct ibv_qp *receiver = new_qp(IBV_QPT_RC, new_cq(depth), srq, limits.max_qp_wr);

	connect_qp(sender, receiver);
	connect_qp(receiver, sender);
	fill_pattern(source->addr, source->length, 1);
	for (int i = 0; i < depth; i++) {
		struct ibv_sge into = sge_of(sink, i * 8, 8);

		post_recv(receiver, i, &into);
	}

	for (int first = 0; first < depth; first += limits.max_qp_wr) {
		int end = first + limits.max_qp_wr < depth ? first + limits.max_qp_wr : depth;

		move_qp(sender, IBV_QPS_SQD);
		for (int i = first; i < end; i++) {
			struct ibv_sge from = sge_of(source, i * 8, 8);
			struct ibv_send_wr wr = request(IBV_WR_SEND, &from, NULL);

			wr.wr_id = i;
			post_send(sender, &wr);
		}
		move_qp(sender, IBV_QPS_RTS);

		for (int i = first; i < end; i++) {
			struct ibv_wc sent = next_wc(sender->send_cq);
			struct ibv_wc received = next_wc(receiver->recv_cq);

			CHECK_EQ(sent.status, IBV_WC_SUCCESS);
			CHECK_EQ(received.status, IBV_WC_SUCCESS);
			CHECK_EQ(sent.wr_id, i);
			CHECK_EQ(received.wr_id, i);
		}
	}
	CHECK(has_pattern(sink->addr, sink->length, 1));
}

CASE(deepest_qp)
{
	fill_queues(NULL, limits.max_qp_wr);
}

CASE(deepest_srq)
{
	struct ibv_srq_init_attr attr = { .attr = { limits.max_srq_wr, limits.max_srq_sge, 0 } };
	struct ibv_srq *srq = ibv_create_srq(pd, &attr);

	CHECK(srq);
	fill_queues(srq, limits.max_srq_wr);
}

/* Flushed receives are the quickest completions to make. */
CASE(largest_cq)
{
	struct ibv_qp *qp = new_qp(IBV_QPT_UD, new_cq(limits.max_cqe), NULL, limits.max_qp_wr);
	struct ibv_recv_wr *bad_wr, wr = {};
	struct ibv_async_event event;

	connect_qp(qp, qp);
	move_qp(qp, IBV_QPS_ERR);
	CHECK_EQ(qp->recv_cq->cqe, limits.max_cqe);

	/* Nothing is polled until the one completion too many has been reported. */
	while (wr.wr_id <= (uint64_t)limits.max_cqe) {
		int err = ibv_post_recv(qp, &wr, &bad_wr);

		CHECK(!err || err == ENOMEM);
		wr.wr_id += !err;
	}
	event = next_event();
	CHECK_EQ(event.event_type, IBV_EVENT_CQ_ERR);

	for (int i = 0; i < limits.max_cqe; i++)
		CHECK_EQ(next_wc(qp->recv_cq).wr_id, i);
	CHECK(stays_empty(qp->recv_cq));
}

/* The longest message arrives whole. One a byte longer, for which there is room, doesn't start. */
static void move_longest(enum ibv_wr_opcode opcode)
{
	struct ibv_mr *source = new_mr(LONGEST + 1), *sink = new_mr(MARGIN + LONGEST + MARGIN);
	struct ibv_sge from = sge_of(source, 0, LONGEST), into = sge_of(sink, MARGIN, LONGEST);
	struct ibv_qp *sender = new_qp(IBV_QPT_RC, new_cq(4), NULL, 1);
	struct ibv_qp *receiver = new_qp(IBV_QPT_RC, new_cq(4), NULL, 1);
	struct ibv_send_wr wr = request(opcode, &from, sink);
	struct ibv_wc wc;

	patience *= 90;
	connect_qp(sender, receiver);
	connect_qp(receiver, sender);
	fill_pattern(source->addr, source->length, 1);
	wr.wr.rdma.remote_addr += MARGIN;
	if (opcode == IBV_WR_RDMA_READ)
		wr = request(opcode, &into, source);
	if (opcode == IBV_WR_SEND)
		post_recv(receiver, 0, &into);

	post_send(sender, &wr);
	wc = next_wc(sender->send_cq);
	CHECK_EQ(wc.status, IBV_WC_SUCCESS);
	if (opcode == IBV_WR_SEND) {
		wc = next_wc(receiver->recv_cq);
		CHECK_EQ(wc.status, IBV_WC_SUCCESS);
	}
	if (opcode != IBV_WR_RDMA_WRITE)
		CHECK_EQ(wc.byte_len, LONGEST);

	from.length++;
	into.length++;
	post_recv(receiver, 0, &into);
	CHECK_EQ(run(sender, &wr), IBV_WC_LOC_LEN_ERR);

	CHECK(has_pattern(sink->addr + MARGIN, LONGEST, 1));
	CHECK(is_zero(sink->addr, MARGIN) && is_zero(sink->addr + MARGIN + LONGEST, MARGIN));
}

CASE(longest_send)
{
	move_longest(IBV_WR_SEND);
}

CASE(longest_write)
{
	move_longest(IBV_WR_RDMA_WRITE);
}

CASE(longest_read)
{
	move_longest(IBV_WR_RDMA_READ);
}
