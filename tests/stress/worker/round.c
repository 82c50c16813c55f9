// SPDX-License-Identifier: GPL-2.0
#include "round.h"

/* In one request. So few that no queue on the way overflows. */
#define UC_PACKETS 4

static const enum ibv_wc_opcode opcodes[] = {
	[K_SEND] = IBV_WC_SEND,
	[K_SEND_IMM] = IBV_WC_SEND,
	[K_SEND_INV] = IBV_WC_SEND,
	[K_WRITE] = IBV_WC_RDMA_WRITE,
	[K_WRITE_IMM] = IBV_WC_RDMA_WRITE,
	[K_READ] = IBV_WC_RDMA_READ,
	[K_FETCH_ADD] = IBV_WC_FETCH_ADD,
	[K_CMP_SWAP] = IBV_WC_COMP_SWAP,
	[K_ATOMIC_WRITE] = IBV_WC_ATOMIC_WRITE,
	[K_FLUSH] = IBV_WC_FLUSH,
};

#define RECEIVED	(SENDS | OP(SEND_INV) | OP(WRITE_IMM))
#define OUTBOUND	(RECEIVED | OP(WRITE))
#define ATOMICS		(OP(FETCH_ADD) | OP(CMP_SWAP) | OP(ATOMIC_WRITE))

static bool is(const struct request *request, uint32_t ops)
{
	return ops & BIT(request->op - K_SEND);
}

static bool is_reliable(const struct round *round)
{
	return round->from->type == IBV_QPT_RC || round->from->type == IBV_QPT_XRC_SEND;
}

static uint32_t possible_ops(const struct round *round)
{
	const struct area *target = round->to->area;

	if (round->from->type == IBV_QPT_UD)
		return SENDS;
	if (round->from->type == IBV_QPT_UC)
		return SENDS | OP(WRITE) | OP(WRITE_IMM);
	return area_is(target, ORDINARY) && round->rkey == target->rkey ? ANY_OP :
									  ANY_OP & ~OP(FLUSH);
}

static uint32_t choose_length(const struct round *round, const struct request *request,
			      uint32_t room)
{
	uint32_t most = round->from->mtu * (round->from->type == IBV_QPT_UC ? UC_PACKETS : 1);

	if (is(request, ATOMICS))
		return 8;
	if (!is_reliable(round) && room > most)
		room = most;
	if (round->bulk || is(request, OP(FLUSH)))
		return room - below(room / 2);
	return one_in(3) ? below(room + 1) : up_to(room);
}

static void plan_request(struct round *round, struct request *request, uint32_t start,
			 uint32_t room)
{
	uint32_t align = is(request, ATOMICS) ? ~7 : ~0;
	struct area *local = round->from->area, *remote = round->to->area;

	request->id = ++round->from->last_id;
	request->length = choose_length(round, request, room);
	request->local = (start + below(room - request->length + 1)) & align;
	request->remote = (start + below(room - request->length + 1)) & align;
	request->operand = random64();
	if (!is(request, ATOMICS) && request->length && one_in(2))
		request->turn = below(request->length);
	if (round->bulk || one_in(2))
		request->flags |= IBV_SEND_SIGNALED;
	if (is_reliable(round) && one_in(8))
		request->flags |= IBV_SEND_FENCE;
	if (is(request, OUTBOUND) && request->length <= MAX_INLINE && !request->turn && one_in(2))
		request->flags |= IBV_SEND_INLINE;

	if (is(request, OUTBOUND))
		area_scribble(local, request->local, request->length);
	else
		area_scribble(remote, request->remote, request->length);
	if (is(request, OP(CMP_SWAP)) && one_in(2))
		memcpy(&request->compare, remote->model + request->remote, 8);
}

/*
 * Chooses round->count requests within @span bytes of each area. With SEND_INV
 * among @ops, the last one is that.
 */
void round_plan(struct round *round, uint32_t ops, uint32_t start, uint32_t span)
{
	struct request *last = &round->requests[round->count - 1];
	uint32_t room = span / round->count & ~7;

	for (struct request *request = round->requests; request <= last; request++) {
		uint32_t choice = ops & possible_ops(round);

		if (request == last && (ops & OP(SEND_INV)))
			choice = OP(SEND_INV);
		/* Only a receive tells that the WRITEs before it have landed. */
		else if (request == last && !is_reliable(round))
			choice &= RECEIVED;
		*request = (struct request){ .op = K_SEND + one_of(choice) };
		plan_request(round, request, start, room);
		start += room;
	}
	/* An earlier READ may have to be asked for again, and needs the key for that. */
	last->flags |= IBV_SEND_SIGNALED | (last->op == K_SEND_INV ? IBV_SEND_FENCE : 0);
}

static struct ibv_sge part_of(const struct area *area, uint32_t offset, uint32_t length)
{
	return (struct ibv_sge){ area->iova + offset, length, area->lkey };
}

static void post_receive(struct end *end, const struct request *request)
{
	uint32_t head = below(request->length + 1);
	struct ibv_sge sges[3];
	struct ibv_recv_wr *bad, wr = { .wr_id = request->id, .sg_list = sges };

	if (end->grh)
		sges[wr.num_sge++] =
			(struct ibv_sge){ (uintptr_t)end->grh->addr, GRH_SIZE, end->grh->lkey };
	if (request->op != K_WRITE_IMM) {
		sges[wr.num_sge++] = part_of(end->area, request->remote, head);
		sges[wr.num_sge++] = part_of(end->area, request->remote + head,
					     request->length - head);
	}
	MUST(end->srq ? ibv_post_srq_recv(end->srq, &wr, &bad) : ibv_post_recv(end->qp, &wr, &bad));
}

void round_post_receives(struct round *round)
{
	for (int i = 0; i < round->count; i++)
		if (is(&round->requests[i], RECEIVED))
			post_receive(round->to, &round->requests[i]);
}

static void build_operation(struct ibv_qp_ex *qp, const struct request *request, uint32_t rkey,
			    uint64_t address)
{
	switch (request->op) {
	case K_SEND:
		return ibv_wr_send(qp);
	case K_SEND_IMM:
		return ibv_wr_send_imm(qp, request->operand);
	case K_SEND_INV:
		return ibv_wr_send_inv(qp, rkey);
	case K_WRITE:
		return ibv_wr_rdma_write(qp, rkey, address);
	case K_WRITE_IMM:
		return ibv_wr_rdma_write_imm(qp, rkey, address, request->operand);
	case K_READ:
		return ibv_wr_rdma_read(qp, rkey, address);
	case K_FETCH_ADD:
		return ibv_wr_atomic_fetch_add(qp, rkey, address, request->operand);
	case K_CMP_SWAP:
		return ibv_wr_atomic_cmp_swp(qp, rkey, address, request->compare, request->operand);
	case K_ATOMIC_WRITE:
		return ibv_wr_atomic_write(qp, rkey, address, &request->operand);
	default:
		return ibv_wr_flush(qp, rkey, address, request->length, IBV_FLUSH_GLOBAL,
				    IBV_FLUSH_RANGE);
	}
}

static void build(struct round *round, struct ibv_qp_ex *qp, const struct request *request)
{
	struct end *from = round->from;
	uint32_t turn = request->turn;
	struct ibv_sge sges[] = {
		part_of(from->area, request->local + turn, request->length - turn),
		part_of(from->area, request->local, turn),
	};

	qp->wr_id = request->id;
	qp->wr_flags = request->flags & ~IBV_SEND_INLINE;
	build_operation(qp, request, round->rkey, round->to->area->iova + request->remote);
	if (from->type == IBV_QPT_UD)
		ibv_wr_set_ud_addr(qp, from->ah, from->remote_qpn, QKEY);
	if (from->type == IBV_QPT_XRC_SEND)
		ibv_wr_set_xrc_srqn(qp, round->to->srq_number);
	if (request->flags & IBV_SEND_INLINE)
		ibv_wr_set_inline_data(qp, from->area->model + request->local, request->length);
	else if (!is(request, OP(ATOMIC_WRITE) | OP(FLUSH)))
		ibv_wr_set_sge_list(qp, turn ? 2 : 1, sges);
}

/* In batches of any size. */
void round_post(struct round *round, int first, int end)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(round->from->qp);

	while (first < end) {
		ibv_wr_start(qp);
		for (int batch = 1 + up_to(end - first - 1); batch; batch--)
			build(round, qp, &round->requests[first++]);
		MUST(ibv_wr_complete(qp));
	}
}

/* @wc has to be that of @request, and have one of @statuses. */
void round_expect(struct round *round, struct request *request, const struct ibv_wc *wc,
		  uint32_t statuses)
{
	if (round->from->type == IBV_QPT_UD && wc->status == IBV_WC_LOC_LEN_ERR)
		trouble(CUT, "a datagram of %u bytes is above the MTU", request->length);
	expect_status(wc, statuses);
	if (wc->wr_id != request->id || wc->qp_num != round->from->qp->qp_num)
		fail("request %lu of QP %u completed in the place of %lu", wc->wr_id, wc->qp_num,
		     request->id);
	request->succeeded = wc->status == IBV_WC_SUCCESS;
	if (request->succeeded && (wc->opcode != opcodes[request->op] ||
				   (request->op == K_READ && wc->byte_len != request->length)))
		fail("%s of %u bytes completed with opcode %d and %u", kind_names[request->op],
		     request->length, wc->opcode, wc->byte_len);
}

static void expect_receive(struct round *round, const struct request *request)
{
	enum upset loss = is_reliable(round) ? NEVER : LOSSY;
	struct end *to = round->to;
	struct ibv_wc wc = next_completion(to->recv_cq, "a receive", loss == NEVER ? GONE : loss);
	unsigned int flags = to->grh ? IBV_WC_GRH : 0;
	uint32_t word = request->operand;

	if (is(request, OP(SEND_IMM) | OP(WRITE_IMM)))
		flags |= IBV_WC_WITH_IMM;
	if (request->op == K_SEND_INV) {
		flags |= IBV_WC_WITH_INV;
		word = round->rkey;
	}
	if (wc.status == IBV_WC_LOC_LEN_ERR)
		trouble(loss, "receive %lu was too short", wc.wr_id);
	expect_status(&wc, STATUS(SUCCESS));
	if (wc.wr_id != request->id || wc.qp_num != to->responder->qp_num)
		fail("receive %lu of QP %u completed in the place of %lu", wc.wr_id, wc.qp_num,
		     request->id);
	if (wc.opcode != (request->op == K_WRITE_IMM ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV) ||
	    wc.byte_len != request->length + (to->grh ? GRH_SIZE : 0) || wc.wc_flags != flags ||
	    ((flags & ~IBV_WC_GRH) && wc.imm_data != word))
		trouble(loss, "%s of %u bytes was received with opcode %d, flags %#x and %u",
			kind_names[request->op], request->length, wc.opcode, wc.wc_flags,
			wc.byte_len);
}

/* With @partly, only those bytes that are seen to have arrived. */
static void model_copy(struct area *to, uint32_t offset, const uint8_t *from, uint32_t length,
		       bool partly)
{
	if (!partly)
		memcpy(to->model + offset, from, length);
	else if (memcmp(to->model + offset, to->seen + offset, length))
		for (uint32_t i = 0; i < length; i++)
			if (to->seen[offset + i] == from[i])
				to->model[offset + i] = from[i];
}

static void model_request(struct round *round, const struct request *request, bool partly)
{
	struct area *local = round->from->area, *remote = round->to->area;
	uint32_t turn = request->turn, rest = request->length - turn;
	uint8_t *here = local->model + request->local, *there = remote->model + request->remote;
	uint64_t old, new = request->operand;

	if (is(request, OUTBOUND)) {
		model_copy(remote, request->remote, here + turn, rest, partly);
		model_copy(remote, request->remote + rest, here, turn, partly);
	} else if (request->op == K_READ) {
		model_copy(local, request->local + turn, there, rest, partly);
		model_copy(local, request->local, there + rest, turn, partly);
	} else if (is(request, ATOMICS)) {
		memcpy(&old, there, 8);
		if (request->op == K_FETCH_ADD)
			new += old;
		if (request->op == K_CMP_SWAP && old != request->compare)
			new = old;
		if (request->op != K_ATOMIC_WRITE)
			model_copy(local, request->local, there, 8, partly);
		model_copy(remote, request->remote, (uint8_t *)&new, 8, partly);
	}
}

/*
 * Does to the models what the requests that succeeded have done. With @partly,
 * the others may have moved any of their bytes, and both areas have been looked at.
 */
void round_model(struct round *round, bool partly)
{
	for (int i = 0; i < round->count; i++)
		if (round->requests[i].succeeded || partly)
			model_request(round, &round->requests[i], !round->requests[i].succeeded);
}

static void count_round(const struct round *round)
{
	static const enum kind types[] = {
		[IBV_QPT_RC] = K_RC, [IBV_QPT_UC] = K_UC, [IBV_QPT_UD] = K_UD,
		[IBV_QPT_XRC_SEND] = K_XRC,
	};

	for (const struct request *each = round->requests; each < round->requests + round->count;
	     each++) {
		count(each->op);
		count(types[round->from->type]);
		if (each->flags & IBV_SEND_INLINE)
			count(K_INLINE);
		if (round->to->srq && is(each, RECEIVED))
			count(K_SRQ);
	}
	count(K_IPV4 + trial.family);
}

/* Everything has been posted, and has to succeed. */
void round_finish(struct round *round)
{
	struct request *request, *end = round->requests + round->count;

	for (request = round->requests; request < end; request++) {
		struct ibv_wc wc;

		request->succeeded = true;
		if (!(request->flags & IBV_SEND_SIGNALED))
			continue;
		wc = next_completion(round->from->send_cq, kind_names[request->op], GONE);
		round_expect(round, request, &wc, STATUS(SUCCESS));
	}
	for (request = round->requests; request < end; request++)
		if (is(request, RECEIVED))
			expect_receive(round, request);

	round_model(round, false);
	area_look(round->from->area);
	area_look(round->to->area);
	area_compare(round->from->area, NEVER);
	area_compare(round->to->area, is_reliable(round) ? NEVER : LOSSY);
	count_round(round);
}

/* A few, with nothing else going on. */
void run_rounds(struct end *from, struct end *to, uint32_t ops)
{
	for (int left = 1 + below(3); left; left--) {
		struct round round = {
			from, to, to->area->rkey, .count = 1 + below(MAX_REQUESTS),
		};

		round_plan(&round, ops, 0, trial.size);
		round_post_receives(&round);
		round_post(&round, 0, round.count);
		round_finish(&round);
	}
}
