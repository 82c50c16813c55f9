// SPDX-License-Identifier: GPL-2.0
/*
 * Something that requests need is taken away while they are in flight. Each
 * still completes once and in order, those that succeed have moved their bytes,
 * and no byte moves through what was taken once the call has returned.
 */
#include <sys/mman.h>

#include "round.h"

#define LONGEST_WAIT_US 8000

/* So that a peer which has gone is given up in half a second. */
static void lose_patience(struct end *end)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD, .timeout = 16, .retry_cnt = 1 };

	drain_qp(end->qp);
	MUST(ibv_modify_qp(end->qp, &attr, IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT));
	move_qp(end->qp, IBV_QPS_RTS);
}

/* The QP has been destroyed, so all its completions are there. */
static void collect_remains(struct round *round, int early)
{
	struct request *request = round->requests;
	struct ibv_wc wc;

	for (; ibv_poll_cq(round->from->send_cq, 1, &wc) > 0; request++) {
		if (request == round->requests + early || wc.wr_id != request->id)
			fail("request %lu of a destroyed QP completed out of turn", wc.wr_id);
		expect_status(&wc, STATUS(SUCCESS));
		request->succeeded = true;
	}
}

/* The first @early may succeed. One fails for the blow, and the rest are flushed. */
static void collect(struct round *round, int early, uint32_t statuses)
{
	for (int i = 0; i < round->count; i++) {
		struct ibv_wc wc = next_completion(round->from->send_cq, "a wrecked request", GONE);
		bool healthy = !i || round->requests[i - 1].succeeded;

		/* A responder that has failed doesn't repeat its NAK. */
		if (healthy && is_upset(LOSSY))
			statuses |= STATUS(RETRY_EXC_ERR);
		round_expect(round, &round->requests[i], &wc,
			     !healthy ? STATUS(WR_FLUSH_ERR) :
			     i < early ? statuses | STATUS(SUCCESS) : statuses);
	}
}

void wreck(struct end *from, struct end *to, uint32_t rkey, const struct blow *blow, void *arg)
{
	struct round round = { from, to, rkey, true, .count = 2 + below(MAX_REQUESTS - 1) };
	struct area *areas[] = { [SOURCE] = from->area, [TARGET] = to->area };
	int early = round.count - 1;

	tell(" %s", kind_names[blow->kind]);
	if (blow->statuses & STATUS(RETRY_EXC_ERR))
		lose_patience(from);
	round_plan(&round, RDMA, 0, trial.size);
	round_post(&round, 0, early);
	if (one_in(2))
		usleep(up_to(LONGEST_WAIT_US));

	blow->strike(&round, arg);
	if (blow->fences)
		area_seal(areas[blow->fences]);
	if (blow->statuses) {
		round_post(&round, early, round.count);
		collect(&round, early, blow->statuses);
	} else {
		collect_remains(&round, early);
		usleep(up_to(LONGEST_WAIT_US));
	}

	for (unsigned int side = SOURCE; side <= TARGET; side++)
		if (side == blow->fences)
			area_unseal(areas[side]);
		else
			area_look(areas[side]);
	round_model(&round, true);
	area_compare(from->area, NEVER);
	area_compare(to->area, NEVER);
	count(blow->kind);
	if (!round.requests[early - 1].succeeded)
		count(K_IN_FLIGHT);
}

static void destroy_requester(struct round *round, void *unused)
{
	undo(round->from->qp);
}

static void fail_requester(struct round *round, void *unused)
{
	move_qp(round->from->qp, IBV_QPS_ERR);
}

static void destroy_responder(struct round *round, void *unused)
{
	undo(round->to->responder);
}

static void reset_responder(struct round *round, void *unused)
{
	move_qp(round->to->responder, one_in(2) ? IBV_QPS_RESET : IBV_QPS_ERR);
}

static void destroy_srq(struct round *round, void *unused)
{
	undo(round->to->srq);
}

static void deregister_source(struct round *round, void *unused)
{
	undo(round->from->area->mr);
}

static void deregister_target(struct round *round, void *unused)
{
	undo(round->to->area->mr);
}

/* To other memory, or to no remote right. */
static void reregister_target(struct round *round, void *unused)
{
	static uint64_t elsewhere;
	struct ibv_mr *mr = round->to->area->mr;

	if (one_in(2))
		MUST(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, &elsewhere,
				  sizeof(elsewhere), 0));
	else
		MUST(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0,
				  IBV_ACCESS_LOCAL_WRITE));
}

static void fence_target(struct round *round, void *unused)
{
	MUST(softhcadv_fence_mr(round->to->area->mr));
}

/* The addresses stay taken, or the other thread could get them. */
static void unmap_target(struct round *round, void *unused)
{
	void *start = round->to->area->registered;

	if (one_in(2))
		must_unless(NEVER, mprotect(start, trial.size, PROT_NONE), "mprotect");
	else if (mmap(start, trial.size, PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1,
		      0) != start)
		fail("mmap: %m");
}

static void free_window(struct round *round, void *window)
{
	undo(window);
}

static void take_back(struct area *area)
{
	if (one_in(2))
		MUST(softhcadv_revoke_all_exports(area->origin));
	else
		undo(area->origin);
}

static void revoke_source(struct round *round, void *unused)
{
	take_back(round->from->area);
}

static void revoke_target(struct round *round, void *unused)
{
	take_back(round->to->area);
}

static const struct blow blows[] = {
	{ K_DESTROY_REQUESTER, destroy_requester, SOURCE, 0, ANY_MEMORY },
	{ K_FAIL_REQUESTER, fail_requester, NEITHER, STATUS(WR_FLUSH_ERR), ANY_MEMORY },
	{ K_DESTROY_RESPONDER, destroy_responder, TARGET, STATUS(RETRY_EXC_ERR), ANY_MEMORY },
	{ K_RESET_RESPONDER, reset_responder, TARGET, STATUS(RETRY_EXC_ERR), ANY_MEMORY },
	{ K_DESTROY_SRQ, destroy_srq, TARGET, STATUS(REM_INV_REQ_ERR) | STATUS(REM_ACCESS_ERR),
	  ANY_MEMORY },
	{ K_DEREG_SOURCE, deregister_source, SOURCE, STATUS(LOC_PROT_ERR), ANY_MEMORY },
	{ K_DEREG_TARGET, deregister_target, TARGET, STATUS(REM_ACCESS_ERR), ANY_MEMORY },
	{ K_REREG_TARGET, reregister_target, TARGET, STATUS(REM_ACCESS_ERR), ORDINARY },
	{ K_FENCE_TARGET, fence_target, TARGET, STATUS(REM_ACCESS_ERR), ANY_MEMORY },
	{ K_UNMAP_TARGET, unmap_target, TARGET, STATUS(REM_ACCESS_ERR), MEMORY(PAGED_FILE) },
	{ K_FREE_WINDOW, free_window, TARGET, STATUS(REM_ACCESS_ERR), ORDINARY },
	{ K_REVOKE_SOURCE, revoke_source, SOURCE, STATUS(LOC_PROT_ERR), MEMORY(IMPORT) },
	{ K_REVOKE_TARGET, revoke_target, TARGET, STATUS(REM_ACCESS_ERR), MEMORY(IMPORT) },
};

void try_wreck(void *unused)
{
	const uint32_t events = BIT(IBV_EVENT_QP_LAST_WQE_REACHED);
	const struct blow *blow = &blows[below(ARRAY_SIZE(blows))];
	bool xrc = blow->kind == K_DESTROY_SRQ || (blow->kind != K_FREE_WINDOW && one_in(4));
	enum ibv_qp_type type = xrc ? IBV_QPT_XRC_SEND : IBV_QPT_RC;
	struct ibv_mw *window = NULL;
	struct end *from, *to;

	trial.size = 256 * KIB << up_to(2);
	tell(xrc ? " XRC" : " RC");
	from = end_new(0, type, blow->fences == SOURCE ? blow->memory : ANY_MEMORY);
	to = end_new(1, type, blow->fences == TARGET ? blow->memory : ANY_MEMORY);
	connect_ends(from, to);
	if (one_in(3))
		run_rounds(from, to, ANY_OP);
	if (blow->kind == K_FREE_WINDOW)
		window = end_add_window(to);
	wreck(from, to, window ? window->rkey : to->area->rkey, blow, window);
	end_expect_quiet(from, events);
	end_expect_quiet(to, events | BIT(IBV_EVENT_QP_ACCESS_ERR) | BIT(IBV_EVENT_QP_REQ_ERR));
}
