// SPDX-License-Identifier: GPL-2.0
/* QPs, their paths and their groups. */
#include <infiniband/verbs.h>

#include "call.h"

/* Newer than the guest's headers. */
enum { UVERBS_METHOD_QP_ATTACH_COMP_CNTR = 2 };

#define PATH_MASK	(IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN)
#define RESPONDER_MASK	(IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define REQUESTER_MASK	(IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | \
			 IBV_QP_MAX_QP_RD_ATOMIC)

static uint8_t type_of(enum kind kind)
{
	return kind == RC ? IB_UVERBS_QPT_RC : kind == UC ? IB_UVERBS_QPT_UC :
	       kind == UD ? IB_UVERBS_QPT_UD :
	       kind == XRC_INITIATOR ? IB_UVERBS_QPT_XRC_INI : IB_UVERBS_QPT_XRC_TGT;
}

static struct ib_uverbs_qp_cap some_caps(void)
{
	return (struct ib_uverbs_qp_cap) {
		4 + below(12), 4 + below(12), below(4), below(4), 32 * below(3),
	};
}

/* ib_core gives the driver none of this for an XRC target. */
static void add_qp_data(struct call *call)
{
	struct softhca_create_qp_resp *resp;
	struct softhca_create_qp_cmd *cmd;

	if (call->object.kind == XRC_TARGET)
		return;
	cmd = add_our_input(call, UVERBS_ATTR_UHW_IN, sizeof(*cmd),
			    offsetof(typeof(*cmd), reserved));
	resp = add_our_output(call, UVERBS_ATTR_UHW_OUT, sizeof(*resp), sizeof(resp->base));
	offer_ring(call, MAIN_RING, &cmd->sq);
	offer_ring(call, RECEIVE_RING, &cmd->rq);
	call->ring_info[MAIN_RING] = &resp->base.sq_mi;
	call->ring_info[RECEIVE_RING] = &resp->base.rq_mi;
}

/* But for its first field, the old command is the start of the extended one. */
static void describe_qp(struct call *call, struct ib_uverbs_ex_create_qp *cmd,
			struct ib_uverbs_create_qp_resp *resp)
{
	enum kind kind = choose_kind(call, QP);
	struct ib_uverbs_qp_cap caps = some_caps();

	makes(call, kind, &resp->qp_handle);
	call->number = &resp->qpn;
	cmd->qp_type = type_of(kind);
	cmd->sq_sig_all = one_in(2);
	memcpy((void *)cmd + offsetof(typeof(*cmd), max_send_wr), &caps, sizeof(caps));
	refer(call, &cmd->pd_handle, kind == XRC_TARGET ? XRCD : PD);
	if (kind & SENDER)
		refer(call, &cmd->send_cq_handle, CQ);
	if (kind & (RC | UC | UD)) {
		refer(call, &cmd->recv_cq_handle, CQ);
		cmd->is_srq = one_in(4);
	}
	if (cmd->is_srq)
		refer(call, &cmd->srq_handle, BASIC_SRQ);
	add_qp_data(call);
}

static void create_qp(struct call *call)
{
	void *cmd = command(call, struct ib_uverbs_create_qp);

	describe_qp(call, cmd + offsetof(struct ib_uverbs_create_qp, user_handle),
		    response(call, struct ib_uverbs_create_qp_resp));
}

static void create_qp_ex(struct call *call)
{
	struct ib_uverbs_ex_create_qp *cmd = command(call, struct ib_uverbs_ex_create_qp);

	describe_qp(call, cmd, &response(call, struct ib_uverbs_ex_create_qp_resp)->base);
}

static void create_qp_method(struct call *call)
{
	enum kind kind = choose_kind(call, QP);
	struct ib_uverbs_qp_cap *caps = add_input(call, UVERBS_ATTR_CREATE_QP_CAP, sizeof(*caps));

	*caps = some_caps();
	makes(call, kind, add_new_handle(call, UVERBS_ATTR_CREATE_QP_HANDLE));
	add_u64(call, UVERBS_ATTR_CREATE_QP_TYPE, type_of(kind));
	add_u64(call, UVERBS_ATTR_CREATE_QP_USER_HANDLE, 0);
	add_u32(call, UVERBS_ATTR_CREATE_QP_FLAGS, one_in(2) ? IB_UVERBS_QP_CREATE_SQ_SIG_ALL : 0);
	if (kind == XRC_TARGET) {
		add_handle(call, UVERBS_ATTR_CREATE_QP_XRCD_HANDLE, XRCD);
	} else {
		add_handle(call, UVERBS_ATTR_CREATE_QP_PD_HANDLE, PD);
		add_handle(call, UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE, CQ);
	}
	if (kind & (RC | UC | UD))
		add_handle(call, UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE, CQ);
	if (kind != XRC_INITIATOR && one_in(4))
		add_handle(call, UVERBS_ATTR_CREATE_QP_SRQ_HANDLE,
			   kind == XRC_TARGET ? XRC_SRQ : BASIC_SRQ);
	if (call->wanted == ANY && one_in(4))
		add_handle(call, UVERBS_ATTR_CREATE_QP_EVENT_FD, ASYNC_FILE);
	add_output(call, UVERBS_ATTR_CREATE_QP_RESP_CAP, sizeof(*caps));
	call->number = add_output(call, UVERBS_ATTR_CREATE_QP_RESP_QP_NUM, sizeof(uint32_t));
	add_qp_data(call);
}

static void open_qp(struct call *call)
{
	struct ib_uverbs_open_qp *cmd = command(call, struct ib_uverbs_open_qp);
	struct ib_uverbs_create_qp_resp *resp = response(call, struct ib_uverbs_create_qp_resp);

	makes(call, XRC_TARGET, &resp->qp_handle);
	call->number = &resp->qpn;
	refer(call, &cmd->pd_handle, XRCD);
	cmd->qpn = need(below(CONTEXTS), XRC_TARGET).number;
	cmd->qp_type = IB_UVERBS_QPT_XRC_TGT;
}

static void query_qp(struct call *call)
{
	struct ib_uverbs_query_qp *cmd = command(call, struct ib_uverbs_query_qp);

	response(call, struct ib_uverbs_query_qp_resp);
	refer(call, &cmd->qp_handle, QP);
	cmd->attr_mask = IBV_QP_STATE;
}

int qp_state(const struct object *qp)
{
	struct ib_uverbs_query_qp_resp *resp;
	struct call call;

	begin_call(&call, verb_named("QUERY_QP"), qp->context, ANY);
	*call.references[0].at = qp->handle;
	resp = (void *)find_part(&call, UVERBS_ATTR_CORE_OUT)->bytes;
	return finish_call(&call) ? IBV_QPS_ERR : resp->qp_state;
}

static void choose_group(uint8_t *gid, int which)
{
	uint8_t groups[][16] = {
		{ [10] = 0xff, 0xff, 239, 77, 0, below(2) },
		{ 0xff, 0x05, [13] = 77, 0, below(2) },
	};

	memcpy(gid, groups[which], sizeof(*groups));
}

/* One of the device's own addresses, of either version, or a group. Returns the source. */
static uint8_t choose_destination(struct call *call, uint8_t *gid)
{
	int which = below(2);

	call->gid = gid;
	if (one_in(12))
		choose_group(gid, below(2));
	else
		memcpy(gid, world.gid[which ^ one_in(24)], sizeof(*world.gid));
	return world.gid_index[which];
}

static uint32_t mask_for(enum kind kind, int from, int to)
{
	bool reliable = !(kind & (UC | UD));

	if (to == IBV_QPS_INIT)
		return IBV_QP_PKEY_INDEX | IBV_QP_PORT |
		       (kind == UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
	if (to == IBV_QPS_RTR)
		return (kind == UD ? 0 : PATH_MASK) | (reliable ? RESPONDER_MASK : 0);
	if (to == IBV_QPS_RTS && from == IBV_QPS_RTR)
		return IBV_QP_SQ_PSN | (reliable ? REQUESTER_MASK : 0);
	if (to == IBV_QPS_SQD && from == IBV_QPS_SQD && kind != UD)
		return IBV_QP_AV | (reliable ? (RESPONDER_MASK | REQUESTER_MASK) & random64() : 0);
	return to == IBV_QPS_SQD && from == IBV_QPS_RTS ? IBV_QP_EN_SQD_ASYNC_NOTIFY : 0;
}

static uint32_t choose_peer(const struct object *qp)
{
	if (qp->kind & (XRC_INITIATOR | XRC_TARGET))
		return need(qp->context, qp->kind ^ (XRC_INITIATOR | XRC_TARGET)).number;
	return one_in(6) ? need(below(CONTEXTS), qp->kind ?: RC).number : qp->number;
}

static int toward_ready(int state)
{
	return state == IBV_QPS_ERR ? IBV_QPS_RESET : state < IBV_QPS_RTS ? state + 1 : IBV_QPS_RTS;
}

static void describe_step(struct call *call, const struct object *qp, int from, int to)
{
	struct ib_uverbs_modify_qp *cmd = (void *)call->parts[0].bytes;

	*cmd = (struct ib_uverbs_modify_qp) {
		.dest = { .hop_limit = 1, .is_global = 1, .port_num = PORT },
		.qp_handle = qp->handle,
		.attr_mask = IBV_QP_STATE | mask_for(qp->kind, from, to),
		.qkey = QKEY,
		.dest_qp_num = to == IBV_QPS_RTR ? choose_peer(qp) : 0,
		.qp_access_flags = REMOTE_RIGHTS,
		.qp_state = to,
		.cur_qp_state = from,
		.path_mtu = IBV_MTU_256 + below(5),
		.en_sqd_async_notify = 1,
		.max_rd_atomic = 1 + below(4),
		.max_dest_rd_atomic = 1 + below(4),
		.min_rnr_timer = 1 + below(20),
		.port_num = PORT,
		.timeout = 8 + below(8),
		.retry_cnt = below(8),
		.rnr_retry = below(8),
	};
	cmd->dest.sgid_index = choose_destination(call, cmd->dest.dgid);
}

static void modify_qp(struct call *call)
{
	bool extended = call->verb->way == WRITE_EX;
	struct ib_uverbs_modify_qp *cmd;
	struct object qp;
	int from;

	cmd = add_input(call, UVERBS_ATTR_CORE_IN,
			extended ? sizeof(struct ib_uverbs_ex_modify_qp) : sizeof(*cmd));
	if (extended) {
		response(call, struct ib_uverbs_ex_modify_qp_resp);
		add_our_input(call, UVERBS_ATTR_UHW_IN, 16 * below(2), 0);
	}
	/* make_ready() wants nothing, and describes the step itself. */
	if (!call->wanted)
		return;
	qp = refer(call, &cmd->qp_handle, QP);
	from = qp_state(&qp);
	describe_step(call, &qp, from, one_in(2) ? toward_ready(from) :
		      from >= IBV_QPS_RTS && one_in(2) ? IBV_QPS_SQD : (int)below(IBV_QPS_ERR + 1));
}

void make_ready(const struct object *qp)
{
	for (int state = qp_state(qp); state != IBV_QPS_RTS; state = toward_ready(state)) {
		struct call call;

		begin_call(&call, verb_named("MODIFY_QP"), qp->context, 0);
		describe_step(&call, qp, state, toward_ready(state));
		if (finish_call(&call))
			return;
	}
}

static void destroy_qp(struct call *call)
{
	refer(call, &command(call, struct ib_uverbs_destroy_qp)->qp_handle, QP);
	affects(call, DESTROYS);
	response(call, struct ib_uverbs_destroy_qp_resp);
}

static void destroy_qp_method(struct call *call)
{
	add_handle(call, UVERBS_ATTR_DESTROY_QP_HANDLE, QP);
	affects(call, DESTROYS);
	add_output(call, UVERBS_ATTR_DESTROY_QP_RESP, sizeof(struct ib_uverbs_destroy_qp_resp));
}

static void attach_counter(struct call *call)
{
	add_handle(call, 0, QP);
	add_handle(call, 1, CQ);
	add_u32(call, 2, 1);
}

static void tolerate(struct call *call)
{
	add_handle(call, SOFTHCA_ATTR_QP_TOLERATE_HANDLE, QP);
}

static void report_refusal(struct call *call)
{
	struct softhca_refused_modify *modify;

	add_handle(call, SOFTHCA_ATTR_QP_REFUSED_HANDLE, QP);
	modify = add_our_input(call, SOFTHCA_ATTR_QP_REFUSED_MODIFY, sizeof(*modify),
			       offsetof(typeof(*modify), reserved2));
	modify->sgid_index = choose_destination(call, modify->dgid);
	modify->is_global = !one_in(4);
	modify->port = PORT;
	modify->mask = 1 << below(21) | IBV_QP_AV * below(2);
	modify->error = 1 + below(EHWPOISON);
}

/* A detach is the same. */
static void attach_mcast(struct call *call)
{
	struct ib_uverbs_attach_mcast *cmd = command(call, struct ib_uverbs_attach_mcast);

	refer(call, &cmd->qp_handle, UD);
	choose_group(cmd->gid, below(2));
	call->gid = cmd->gid;
}

static void create_ah(struct call *call)
{
	struct ib_uverbs_create_ah *cmd = command(call, struct ib_uverbs_create_ah);
	struct softhca_create_ah_resp *resp;

	makes(call, AH, &response(call, struct ib_uverbs_create_ah_resp)->ah_handle);
	refer(call, &cmd->pd_handle, PD);
	cmd->attr = (struct ib_uverbs_ah_attr) {
		.grh.hop_limit = 1, .is_global = 1, .port_num = PORT,
	};
	cmd->attr.grh.sgid_index = choose_destination(call, cmd->attr.grh.dgid);
	add_our_input(call, UVERBS_ATTR_UHW_IN, 16 * below(2), 0);
	resp = add_our_output(call, UVERBS_ATTR_UHW_OUT, sizeof(*resp), sizeof(resp->base.ah_num));
	call->number = &resp->base.ah_num;
}

#define ON_QP(name, ...) { #name, METHOD, UVERBS_OBJECT_QP, name, __VA_ARGS__ }

const struct verb qp_verbs[] = {
	COMMAND(CREATE_QP, create_qp, 4, 0),
	EX_COMMAND(CREATE_QP, create_qp_ex, 4, 0),
	ON_QP(UVERBS_METHOD_QP_CREATE, create_qp_method, 4, 0),
	COMMAND(OPEN_QP, open_qp, 2, NATIVE_ONLY),
	COMMAND(QUERY_QP, query_qp, 1, 0),
	COMMAND(MODIFY_QP, modify_qp, 10, 0),
	EX_COMMAND(MODIFY_QP, modify_qp, 10, 0),
	COMMAND(DESTROY_QP, destroy_qp, 5, 0),
	ON_QP(UVERBS_METHOD_QP_DESTROY, destroy_qp_method, 5, 0),
	ON_QP(UVERBS_METHOD_QP_ATTACH_COMP_CNTR, attach_counter, 1, RECENT | UNSUPPORTED),
	ON_QP(SOFTHCA_METHOD_QP_TOLERATE, tolerate, 1, NATIVE_ONLY),
	ON_QP(SOFTHCA_METHOD_QP_REFUSED, report_refusal, 2, NATIVE_ONLY),
	COMMAND(ATTACH_MCAST, attach_mcast, 2, 0),
	COMMAND(DETACH_MCAST, attach_mcast, 5, 0),
	COMMAND(CREATE_AH, create_ah, 3, 0),
	{}
};
