// SPDX-License-Identifier: GPL-2.0
/* CQs and SRQs. */
#include "call.h"

#define CQ_MODERATE 1

enum { SRQ_MAX_WR = 1, SRQ_LIMIT = 2 };

/* Now and then, the ring is to be in the program's memory. Two may get the same place. */
void offer_ring(struct call *call, enum ring_index index, struct softhca_ring_buffer *buffer)
{
	call->ring_buffer[index] = buffer;
	if (one_in(3))
		*buffer = (struct softhca_ring_buffer) {
			RING_AREA + below(RING_SLOTS) * RING_SLOT_BYTES, RING_SLOT_BYTES,
		};
}

static uint32_t some_cqe(void)
{
	return one_in(8) ? 1 + below(4) : 64 + below(64);
}

static uint32_t some_cq_flags(void)
{
	return world.native && one_in(3) ? IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION : 0;
}

static void add_cq_data(struct call *call)
{
	struct softhca_create_cq_cmd *cmd = add_our_input(call, UVERBS_ATTR_UHW_IN, sizeof(*cmd),
							  sizeof(cmd->ring));
	struct softhca_create_cq_resp *resp = add_our_output(call, UVERBS_ATTR_UHW_OUT,
							     sizeof(*resp), sizeof(resp->base));

	offer_ring(call, MAIN_RING, &cmd->ring);
	call->ring_info[MAIN_RING] = &resp->base.mi;
}

static void choose_channel(struct call *call, int32_t *channel)
{
	*channel = -1;
	if (one_in(2))
		refer(call, (uint32_t *)channel, CHANNEL);
}

static void create_cq(struct call *call)
{
	struct ib_uverbs_create_cq *cmd = command(call, struct ib_uverbs_create_cq);

	makes(call, CQ, &response(call, struct ib_uverbs_create_cq_resp)->cq_handle);
	cmd->cqe = some_cqe();
	choose_channel(call, &cmd->comp_channel);
	add_cq_data(call);
}

static void create_cq_ex(struct call *call)
{
	struct ib_uverbs_ex_create_cq *cmd = command(call, struct ib_uverbs_ex_create_cq);

	makes(call, CQ, &response(call, struct ib_uverbs_ex_create_cq_resp)->base.cq_handle);
	cmd->cqe = some_cqe();
	cmd->flags = some_cq_flags();
	choose_channel(call, &cmd->comp_channel);
	add_cq_data(call);
}

static void create_cq_method(struct call *call)
{
	makes(call, CQ, add_new_handle(call, UVERBS_ATTR_CREATE_CQ_HANDLE));
	add_u32(call, UVERBS_ATTR_CREATE_CQ_CQE, some_cqe());
	add_u64(call, UVERBS_ATTR_CREATE_CQ_USER_HANDLE, 0);
	add_u32(call, UVERBS_ATTR_CREATE_CQ_COMP_VECTOR, 0);
	add_u32(call, UVERBS_ATTR_CREATE_CQ_FLAGS, some_cq_flags());
	if (call->wanted == ANY && one_in(2))
		add_handle(call, UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL, CHANNEL);
	if (call->wanted == ANY && one_in(4))
		add_handle(call, UVERBS_ATTR_CREATE_CQ_EVENT_FD, ASYNC_FILE);
	add_output(call, UVERBS_ATTR_CREATE_CQ_RESP_CQE, sizeof(uint32_t));
	add_cq_data(call);
}

static void resize_cq(struct call *call)
{
	struct ib_uverbs_resize_cq *cmd = command(call, struct ib_uverbs_resize_cq);

	response(call, struct ib_uverbs_resize_cq_resp);
	refer(call, &cmd->cq_handle, CQ);
	affects(call, CHANGES);
	cmd->cqe = some_cqe();
	add_cq_data(call);
}

static void modify_cq(struct call *call)
{
	struct ib_uverbs_ex_modify_cq *cmd = command(call, struct ib_uverbs_ex_modify_cq);

	refer(call, &cmd->cq_handle, CQ);
	cmd->attr_mask = CQ_MODERATE;
	cmd->attr = (struct ib_uverbs_cq_moderation) { below(8), below(2000) };
}

static void arm_cq(struct call *call)
{
	struct ib_uverbs_req_notify_cq *cmd = command(call, struct ib_uverbs_req_notify_cq);

	refer(call, &cmd->cq_handle, CQ);
	cmd->solicited_only = one_in(4);
}

static void help_cq(struct call *call)
{
	add_handle(call, SOFTHCA_ATTR_CQ_HELP_HANDLE, CQ);
}

static void destroy_cq(struct call *call)
{
	refer(call, &command(call, struct ib_uverbs_destroy_cq)->cq_handle, CQ);
	affects(call, DESTROYS);
	response(call, struct ib_uverbs_destroy_cq_resp);
}

static void destroy_cq_method(struct call *call)
{
	add_handle(call, UVERBS_ATTR_DESTROY_CQ_HANDLE, CQ);
	affects(call, DESTROYS);
	add_output(call, UVERBS_ATTR_DESTROY_CQ_RESP, sizeof(struct ib_uverbs_destroy_cq_resp));
}

static void add_srq_data(struct call *call)
{
	struct softhca_create_srq_cmd *cmd = add_our_input(call, UVERBS_ATTR_UHW_IN, sizeof(*cmd),
							   sizeof(cmd->ring));
	struct softhca_create_srq_resp *resp = add_our_output(call, UVERBS_ATTR_UHW_OUT,
							      sizeof(*resp), sizeof(resp->base));

	offer_ring(call, MAIN_RING, &cmd->ring);
	call->ring_info[MAIN_RING] = &resp->base.mi;
}

static void create_srq(struct call *call)
{
	struct ib_uverbs_create_srq *cmd = command(call, struct ib_uverbs_create_srq);

	makes(call, BASIC_SRQ, &response(call, struct ib_uverbs_create_srq_resp)->srq_handle);
	refer(call, &cmd->pd_handle, PD);
	cmd->max_wr = 1 + below(31);
	cmd->max_sge = below(4);
	add_srq_data(call);
}

static void create_xsrq(struct call *call)
{
	struct ib_uverbs_create_xsrq *cmd = command(call, struct ib_uverbs_create_xsrq);
	struct ib_uverbs_create_srq_resp *resp = response(call, struct ib_uverbs_create_srq_resp);

	makes(call, choose_kind(call, SRQ), &resp->srq_handle);
	call->number = &resp->srqn;
	refer(call, &cmd->pd_handle, PD);
	cmd->max_wr = 1 + below(31);
	cmd->max_sge = below(4);
	if (call->object.kind == XRC_SRQ) {
		cmd->srq_type = IB_UVERBS_SRQT_XRC;
		refer(call, &cmd->xrcd_handle, XRCD);
		refer(call, &cmd->cq_handle, CQ);
	}
	add_srq_data(call);
}

static void create_srq_method(struct call *call)
{
	bool xrc = choose_kind(call, SRQ) == XRC_SRQ;

	makes(call, xrc ? XRC_SRQ : BASIC_SRQ, add_new_handle(call, UVERBS_ATTR_CREATE_SRQ_HANDLE));
	add_handle(call, UVERBS_ATTR_CREATE_SRQ_PD_HANDLE, PD);
	add_u64(call, UVERBS_ATTR_CREATE_SRQ_TYPE, xrc ? IB_UVERBS_SRQT_XRC : IB_UVERBS_SRQT_BASIC);
	add_u64(call, UVERBS_ATTR_CREATE_SRQ_USER_HANDLE, 0);
	add_u32(call, UVERBS_ATTR_CREATE_SRQ_MAX_WR, 1 + below(31));
	add_u32(call, UVERBS_ATTR_CREATE_SRQ_MAX_SGE, below(4));
	add_u32(call, UVERBS_ATTR_CREATE_SRQ_LIMIT, 0);
	if (xrc) {
		add_handle(call, UVERBS_ATTR_CREATE_SRQ_XRCD_HANDLE, XRCD);
		add_handle(call, UVERBS_ATTR_CREATE_SRQ_CQ_HANDLE, CQ);
	}
	if (call->wanted == ANY && one_in(4))
		add_handle(call, UVERBS_ATTR_CREATE_SRQ_EVENT_FD, ASYNC_FILE);
	add_output(call, UVERBS_ATTR_CREATE_SRQ_RESP_MAX_WR, sizeof(uint32_t));
	add_output(call, UVERBS_ATTR_CREATE_SRQ_RESP_MAX_SGE, sizeof(uint32_t));
	call->number = add_output(call, UVERBS_ATTR_CREATE_SRQ_RESP_SRQ_NUM, sizeof(uint32_t));
	add_srq_data(call);
}

static void modify_srq(struct call *call)
{
	struct ib_uverbs_modify_srq *cmd = command(call, struct ib_uverbs_modify_srq);
	struct softhca_modify_srq_cmd *ours = add_our_input(call, UVERBS_ATTR_UHW_IN, sizeof(*ours),
							    offsetof(typeof(*ours), reserved));
	struct mminfo *info = (struct mminfo *)SRQ_RING_INFO + thread_index;

	refer(call, &cmd->srq_handle, SRQ);
	cmd->attr_mask = 1 + below(SRQ_MAX_WR | SRQ_LIMIT);
	cmd->max_wr = 1 + below(31);
	cmd->srq_limit = below(4);
	if (!(cmd->attr_mask & SRQ_MAX_WR))
		return;
	affects(call, CHANGES);
	*info = (struct mminfo) {};
	ours->base.mmap_info_addr = (uintptr_t)info;
	offer_ring(call, MAIN_RING, &ours->ring);
	call->ring_info[MAIN_RING] = info;
}

static void query_srq(struct call *call)
{
	refer(call, &command(call, struct ib_uverbs_query_srq)->srq_handle, SRQ);
	response(call, struct ib_uverbs_query_srq_resp);
}

static void destroy_srq(struct call *call)
{
	refer(call, &command(call, struct ib_uverbs_destroy_srq)->srq_handle, SRQ);
	affects(call, DESTROYS);
	response(call, struct ib_uverbs_destroy_srq_resp);
}

static void destroy_srq_method(struct call *call)
{
	add_handle(call, UVERBS_ATTR_DESTROY_SRQ_HANDLE, SRQ);
	affects(call, DESTROYS);
	add_output(call, UVERBS_ATTR_DESTROY_SRQ_RESP, sizeof(struct ib_uverbs_destroy_srq_resp));
}

const struct verb queue_verbs[] = {
	COMMAND(CREATE_CQ, create_cq, 2, 0),
	EX_COMMAND(CREATE_CQ, create_cq_ex, 2, 0),
	IOCTL(UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE, create_cq_method, 2, 0),
	COMMAND(RESIZE_CQ, resize_cq, 5, 0),
	EX_COMMAND(MODIFY_CQ, modify_cq, 2, NATIVE_ONLY),
	COMMAND(REQ_NOTIFY_CQ, arm_cq, 4, 0),
	IOCTL(UVERBS_OBJECT_CQ, SOFTHCA_METHOD_CQ_HELP, help_cq, 2, NATIVE_ONLY),
	COMMAND(DESTROY_CQ, destroy_cq, 4, 0),
	IOCTL(UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_DESTROY, destroy_cq_method, 4, 0),
	COMMAND(CREATE_SRQ, create_srq, 2, 0),
	COMMAND(CREATE_XSRQ, create_xsrq, 2, 0),
	IOCTL(UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_CREATE, create_srq_method, 2, 0),
	COMMAND(MODIFY_SRQ, modify_srq, 5, 0),
	COMMAND(QUERY_SRQ, query_srq, 1, 0),
	COMMAND(DESTROY_SRQ, destroy_srq, 3, 0),
	IOCTL(UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_DESTROY, destroy_srq_method, 3, 0),
	{}
};
