// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <poll.h>

#include "end.h"

#define MAX_GIDS 64

static void set_nonblocking(int fd)
{
	must_unless(NEVER, fcntl(fd, F_SETFL, O_NONBLOCK), "fcntl");
}

struct end *end_open(int side)
{
	struct end *end = allocate(sizeof(*end));

	end->side = side;
	end->context = OWN(ibv_open_device(trial.devices[side]), ibv_close_device);
	end->pd = OWN(ibv_alloc_pd(end->context), ibv_dealloc_pd);
	set_nonblocking(end->context->async_fd);
	return end;
}

/* With the context, the PD and the memory of @other. */
struct end *end_beside(const struct end *other)
{
	struct end *end = allocate(sizeof(*end));

	end->side = other->side;
	end->context = other->context;
	end->pd = other->pd;
	end->area = other->area;
	return end;
}

/* Some are waited for by their events, and of those some are moderated. */
struct ibv_cq *end_new_cq(struct end *end, int size)
{
	struct ibv_modify_cq_attr attr = { IBV_CQ_ATTR_MODERATE, { below(8), below(2000) } };
	struct ibv_comp_channel *channel = NULL;
	struct ibv_cq *cq;

	if (one_in(3))
		channel = OWN(ibv_create_comp_channel(end->context), ibv_destroy_comp_channel);
	cq = OWN(ibv_create_cq(end->context, size, NULL, channel, 0), ibv_destroy_cq);
	if (channel && one_in(3))
		MUST(ibv_modify_cq(cq, &attr));
	return cq;
}

void end_add_srq(struct end *end, int size)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = size, .max_sge = 3 } };

	end->srq = OWN(ibv_create_srq(end->pd, &attr), ibv_destroy_srq);
	tell(" srq");
}

static void add_xrc_responder(struct end *end)
{
	struct ibv_xrcd_init_attr domain = {
		IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1, O_CREAT,
	};
	struct ibv_xrcd *xrcd = OWN(ibv_open_xrcd(end->context, &domain), ibv_close_xrcd);
	struct ibv_srq_init_attr_ex srq = {
		.attr = { .max_wr = DEPTH, .max_sge = 3 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC, .pd = end->pd, .xrcd = xrcd, .cq = end->recv_cq,
	};
	struct ibv_qp_init_attr_ex qp = {
		.qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = xrcd,
	};

	end->responder = OWN(ibv_create_qp_ex(end->context, &qp), ibv_destroy_qp);
	end->srq = OWN(ibv_create_srq_ex(end->context, &srq), ibv_destroy_srq);
	MUST(ibv_get_srq_num(end->srq, &end->srq_number));
}

/* On the end's receive CQ and SRQ, if it has them. */
void end_add_qp(struct end *end, enum ibv_qp_type type)
{
	struct ibv_qp_init_attr_ex attr = {
		.cap = { DEPTH, DEPTH, 2, 3, MAX_INLINE },
		.qp_type = type,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = end->pd,
		.srq = end->srq,
		.send_ops_flags = IBV_QP_EX_WITH_SEND,
	};

	end->type = type;
	end->send_cq = end_new_cq(end, DEPTH);
	if (!end->recv_cq)
		end->recv_cq = end_new_cq(end, DEPTH);
	attr.send_cq = end->send_cq;
	attr.recv_cq = end->recv_cq;
	end->qp = OWN(ibv_create_qp_ex(end->context, &attr), ibv_destroy_qp);
	end->responder = end->qp;
	if (type == IBV_QPT_XRC_SEND)
		add_xrc_responder(end);
	if (type == IBV_QPT_UD) {
		void *grh = allocate(GRH_SIZE);

		end->grh = OWN(ibv_reg_mr(end->pd, grh, GRH_SIZE, IBV_ACCESS_LOCAL_WRITE),
			       ibv_dereg_mr);
	}
	tell(" qp%u", end->qp->qp_num);
}

/* The memory is destroyed before the QP, or after it. */
struct end *end_new(int side, enum ibv_qp_type type, uint32_t memory)
{
	struct end *end = end_open(side);

	if (one_in(2))
		end->area = area_new(end->pd, memory);
	if ((type == IBV_QPT_RC || type == IBV_QPT_UD) && one_in(3))
		end_add_srq(end, DEPTH);
	end_add_qp(end, type);
	if (!end->area)
		end->area = area_new(end->pd, memory);
	return end;
}

struct terms choose_terms(void)
{
	/* Half of them wrap soon. */
	uint32_t psn = one_in(2) ? random64() : -up_to(1000);

	return (struct terms){ IBV_MTU_256 + below(5), psn & PSN_MASK, 1 << below(5) };
}

static struct ibv_ah_attr path_to(struct end *end, union ibv_gid gid)
{
	const union ibv_gid *own = &trial.sites[end->side]->gids[trial.family];
	struct ibv_gid_entry table[MAX_GIDS];
	ssize_t entries = ibv_query_gid_table(end->context, table, MAX_GIDS, 0);

	must_unless(GONE, entries < 0 ? -entries : 0, "ibv_query_gid_table");
	for (struct ibv_gid_entry *entry = table; entry < table + entries; entry++)
		if (!memcmp(&entry->gid, own, sizeof(*own)))
			return (struct ibv_ah_attr){
				.grh = { gid, .sgid_index = entry->gid_index, .hop_limit = 64 },
				.is_global = 1, .port_num = PORT,
			};
	trouble(CUT, "%s has no GID for its address", trial.sites[end->side]->device);
}

void end_add_ah(struct end *end, union ibv_gid gid, uint32_t qpn)
{
	struct ibv_ah_attr path = path_to(end, gid);

	end->ah = ibv_create_ah(end->pd, &path);
	must_unless(CUT, -!end->ah, "ibv_create_ah");
	OWN(end->ah, ibv_destroy_ah);
	end->remote_qpn = qpn;
}

void move_qp(struct ibv_qp *qp, enum ibv_qp_state state)
{
	MUST(ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = state }, IBV_QP_STATE));
}

/* To SQD. A QP that has failed meanwhile refuses. */
void drain_qp(struct ibv_qp *qp)
{
	struct wait wait = wait_for("a send queue to drain", GONE);
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD };
	struct ibv_qp_init_attr init;

	must_unless(CUT, ibv_modify_qp(qp, &attr, IBV_QP_STATE), "moving to SQD");
	for (;;) {
		MUST(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init));
		if (attr.qp_state != IBV_QPS_SQD)
			trouble(CUT, "a draining QP is in state %d", attr.qp_state);
		if (!attr.sq_draining)
			return;
		keep_waiting(&wait);
	}
}

#define PATH		(IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN)
#define RESPONDER	(IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define REQUESTER	(IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | \
			 IBV_QP_MAX_QP_RD_ATOMIC)

/* @qp is one of @end's, and its peer is on @side. */
void connect_qp(struct end *end, struct ibv_qp *qp, int side, uint32_t qpn, struct terms terms)
{
	static const int masks[][3] = {
		[IBV_QPT_RC] = { IBV_QP_ACCESS_FLAGS, PATH | RESPONDER, REQUESTER },
		[IBV_QPT_UC] = { IBV_QP_ACCESS_FLAGS, PATH, 0 },
		[IBV_QPT_UD] = { IBV_QP_QKEY, 0, 0 },
		[IBV_QPT_XRC_SEND] = { IBV_QP_ACCESS_FLAGS, PATH, REQUESTER },
		[IBV_QPT_XRC_RECV] = { IBV_QP_ACCESS_FLAGS, PATH | RESPONDER, IBV_QP_TIMEOUT },
	};
	static const int always[] = { IBV_QP_PKEY_INDEX | IBV_QP_PORT, 0, IBV_QP_SQ_PSN };
	union ibv_gid gid = trial.sites[side]->gids[trial.family];
	struct ibv_qp_attr attr = {
		.port_num = PORT, .qkey = QKEY,
		.qp_access_flags = DATA_ACCESS | IBV_ACCESS_FLUSH_GLOBAL,
		.ah_attr = path_to(end, gid), .dest_qp_num = qpn,
		.path_mtu = terms.mtu, .rq_psn = terms.psn, .sq_psn = terms.psn,
		.max_rd_atomic = terms.reads, .max_dest_rd_atomic = terms.reads,
		.timeout = ACK_TIMEOUT, .retry_cnt = 7, .rnr_retry = 7,
		.min_rnr_timer = 1 + below(16),
	};

	for (int step = 0; step < 3; step++) {
		int mask = IBV_QP_STATE | always[step] | masks[qp->qp_type][step];

		attr.qp_state = IBV_QPS_INIT + step;
		must_unless(mask & IBV_QP_AV ? CUT : GONE, ibv_modify_qp(qp, &attr, mask),
			    "connecting a QP");
	}
	end->mtu = 128 << terms.mtu;
	end->first_psn = terms.psn;
	if (qp->qp_type == IBV_QPT_UD)
		end_add_ah(end, gid, qpn);
}

void connect_ends(struct end *a, struct end *b)
{
	struct terms terms = choose_terms();

	connect_qp(a, a->qp, b->side, b->responder->qp_num, terms);
	connect_qp(b, b->responder, a->side, a->qp->qp_num, terms);
	if (a->type == IBV_QPT_XRC_SEND) {
		connect_qp(b, b->qp, a->side, a->responder->qp_num, terms);
		connect_qp(a, a->responder, b->side, b->qp->qp_num, terms);
	}
	tell(" mtu%u", a->mtu);
}

static bool take(struct ibv_cq *cq, struct ibv_wc *wc)
{
	int taken = ibv_poll_cq(cq, 1, wc);

	if (taken < 0)
		trouble(GONE, "ibv_poll_cq returned %d", taken);
	return taken;
}

/* It doesn't look at the CQ, so a lost event is a hang. */
static void await_event(struct ibv_cq *cq, const struct wait *wait)
{
	struct pollfd channel = { cq->channel->fd, POLLIN, 0 };
	void *unused;

	while (poll(&channel, 1, 100) <= 0)
		keep_waiting(wait);
	MUST(ibv_get_cq_event(cq->channel, &cq, &unused));
	ibv_ack_cq_events(cq, 1);
}

/* @excuse is what would explain that none comes. */
struct ibv_wc next_completion(struct ibv_cq *cq, const char *what, enum upset excuse)
{
	struct wait wait = wait_for(what, excuse);
	struct ibv_wc wc;

	while (!take(cq, &wc)) {
		if (!cq->channel) {
			keep_waiting(&wait);
			continue;
		}
		MUST(ibv_req_notify_cq(cq, 0));
		if (take(cq, &wc))
			break;
		await_event(cq, &wait);
		count(K_EVENTS);
	}
	return wc;
}

void expect_status(const struct ibv_wc *wc, uint32_t statuses)
{
	if (wc->status != IBV_WC_SUCCESS)
		abandon_if_pager_died();
	if (!(statuses & BIT(wc->status)))
		trouble(wc->status == IBV_WC_SUCCESS ? NEVER :
			wc->status == IBV_WC_RETRY_EXC_ERR ? CUT : GONE,
			"request %lu of QP %u completed with \"%s\"", wc->wr_id, wc->qp_num,
			ibv_wc_status_str(wc->status));
}

/* The end's last request, which sends nothing. */
void end_expect_local(struct end *end, enum ibv_wc_opcode opcode)
{
	struct ibv_wc wc = next_completion(end->send_cq, "a local request", GONE);

	expect_status(&wc, STATUS(SUCCESS));
	if (wc.wr_id != end->last_id || wc.opcode != opcode)
		fail("request %lu completed with opcode %d in the place of %lu", wc.wr_id,
		     wc.opcode, end->last_id);
}

/* Of either type, and bound over all of the end's area. */
struct ibv_mw *end_add_window(struct end *end)
{
	enum ibv_mw_type type = IBV_MW_TYPE_1 + below(2);
	struct ibv_mw *window = OWN(ibv_alloc_mw(end->pd, type), ibv_dealloc_mw);
	struct ibv_mw_bind bind = {
		++end->last_id, IBV_SEND_SIGNALED,
		{ end->area->mr, end->area->iova, trial.size, REMOTE_ACCESS },
	};
	struct ibv_send_wr *bad, wr = {
		.wr_id = bind.wr_id, .opcode = IBV_WR_BIND_MW, .send_flags = bind.send_flags,
		.bind_mw = { window, ibv_inc_rkey(window->rkey), bind.bind_info },
	};

	tell(" window%d", window->type);
	if (window->type == IBV_MW_TYPE_1) {
		MUST(ibv_bind_mw(end->qp, window, &bind));
	} else {
		MUST(ibv_post_send(end->qp, &wr, &bad));
		window->rkey = wr.bind_mw.rkey;
	}
	end_expect_local(end, IBV_WC_BIND_MW);
	return window;
}

void expect_no_completion(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	if (take(cq, &wc))
		fail("one completion too many: request %lu of QP %u, \"%s\"", wc.wr_id, wc.qp_num,
		     ibv_wc_status_str(wc.status));
}

/* No completion is left, and there was no event but @events and those that an upset brings. */
void end_expect_quiet(struct end *end, uint32_t events)
{
	struct ibv_async_event event;

	expect_no_completion(end->send_cq);
	expect_no_completion(end->recv_cq);

	/* Addresses come late, and the link-local ones are not waited for. */
	events |= BIT(IBV_EVENT_GID_CHANGE) | BIT(IBV_EVENT_COMM_EST);
	while (!ibv_get_async_event(end->context, &event)) {
		enum ibv_event_type type = event.event_type;

		ibv_ack_async_event(&event);
		if (!(events & BIT(type)))
			trouble(type == IBV_EVENT_PORT_ERR || type == IBV_EVENT_PORT_ACTIVE ?
				CUT : GONE, "the event \"%s\"", ibv_event_type_str(type));
	}
}
