// SPDX-License-Identifier: GPL-2.0
/* Every operation on every type of QP and memory, while harmless things are done to both. */
#include <sys/mman.h>

#include "round.h"

#define MULTICAST_QPN	0xffffff
#define PAGE_MASK	(~4095UL)

static void evict(struct area *area)
{
	void *start = (void *)((uintptr_t)area->registered & PAGE_MASK);
	bool file = area->kind == K_PAGED_FILE;

	if (file && one_in(2)) {
		must_unless(NEVER, msync(start, trial.size, MS_SYNC), "msync");
		must_unless(NEVER, madvise(area->bytes, trial.size, MADV_DONTNEED), "madvise");
	}
	must_unless(NEVER, madvise(start, trial.size, file && one_in(2) ? MADV_DONTNEED :
									  MADV_PAGEOUT), "madvise");
	count(K_EVICT);
}

static void prefetch(struct end *end)
{
	struct ibv_sge sge = { end->area->iova, 1 + below(trial.size), end->area->lkey };

	MUST(ibv_advise_mr(end->pd, one_in(2) ? IBV_ADVISE_MR_ADVICE_PREFETCH :
						IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE,
			   one_in(2) ? IBV_ADVISE_MR_FLAG_FLUSH : 0, &sge, 1));
	count(K_PREFETCH);
}

/* While requests are in flight. */
static void meddle(struct end *end)
{
	switch (below(6)) {
	case 0:
	case 1:
		if (area_is(end->area, ON_DEMAND))
			evict(end->area);
		break;
	case 2:
		if (end->area->paged)
			prefetch(end);
		break;
	case 3:
		MUST(ibv_resize_cq(one_in(2) ? end->send_cq : end->recv_cq, DEPTH + up_to(1000)));
		count(K_RESIZE);
		break;
	case 4:
		drain_qp(end->qp);
		move_qp(end->qp, IBV_QPS_RTS);
		count(K_DRAIN);
	}
}

/* Between pinned and on demand. The keys stay. */
static void reregister(struct area *area)
{
	area->paged = !area->paged;
	MUST(ibv_rereg_mr(area->mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0,
			  FULL_ACCESS | (area->paged ? IBV_ACCESS_ON_DEMAND : 0)));
	count(K_REREGISTER);
}

static void close_window(struct end *end, struct ibv_mw *window, bool invalidated)
{
	struct ibv_send_wr *bad, wr = {
		.wr_id = ++end->last_id, .opcode = IBV_WR_LOCAL_INV,
		.send_flags = IBV_SEND_SIGNALED, .invalidate_rkey = window->rkey,
	};

	if (window->type == IBV_MW_TYPE_2 && !invalidated && one_in(2)) {
		MUST(ibv_post_send(end->qp, &wr, &bad));
		end_expect_local(end, IBV_WC_LOCAL_INV);
		count(K_LOCAL_INV);
	}
	count(window->type == IBV_MW_TYPE_1 ? K_WINDOW_1 : K_WINDOW_2);
	undo(window);
}

static void run_round(struct end *from, struct end *to)
{
	struct round round = { from, to, to->area->rkey, .count = 1 + below(MAX_REQUESTS) };
	bool late = from->type != IBV_QPT_UC && from->type != IBV_QPT_UD && one_in(4);
	struct ibv_mw *window = NULL;
	uint32_t ops = ANY_OP;

	if (from->type == IBV_QPT_RC && area_is(to->area, ORDINARY) && one_in(2)) {
		window = end_add_window(to);
		round.rkey = window->rkey;
		if (window->type == IBV_MW_TYPE_2 && one_in(2))
			ops |= OP(SEND_INV);
	}
	round_plan(&round, ops, 0, trial.size);
	if (!late)
		round_post_receives(&round);
	round_post(&round, 0, round.count);
	if (late)
		round_post_receives(&round);
	for (int left = below(4); left; left--)
		meddle(one_in(2) ? from : to);
	round_finish(&round);
	if (late)
		count(K_LATE_RECEIVE);
	if (window)
		close_window(to, window, ops & OP(SEND_INV));
}

struct membership {
	struct ibv_qp *qp;
	union ibv_gid group;
};

static int leave_group(void *object)
{
	struct membership *membership = object;

	return ibv_detach_mcast(membership->qp, &membership->group, 0);
}

/*
 * While a device is going, the kernel refuses to detach, which libibverbs hides,
 * and then to destroy the attached QP. That ends when it has destroyed the QP itself.
 */
static int destroy_member(void *qp)
{
	int err;

	wait_for("its QP to go with the device", NEVER);
	while ((err = ibv_destroy_qp(qp)) == EBUSY && is_upset(GONE))
		usleep(1000);
	return err;
}

/* The group is named after the QP, so that no other trial sends to it. */
static void run_multicast(struct end *from, struct end *to)
{
	static const union ibv_gid prefixes[] = {
		{ .raw = { [10] = 0xff, 0xff, 239 } }, { .raw = { 0xff, 0x0e } },
	};
	struct membership *membership = allocate(sizeof(*membership));

	*membership = (struct membership){ to->qp, prefixes[trial.family] };
	for (int i = 0; i < 3; i++)
		membership->group.raw[15 - i] = to->qp->qp_num >> 8 * i;
	tell(" multicast");
	MUST(ibv_attach_mcast(to->qp, &membership->group, 0));
	redefer(to->qp, destroy_member);
	defer(membership, leave_group, "ibv_attach_mcast");
	end_add_ah(from, membership->group, MULTICAST_QPN);
	run_rounds(from, to, SENDS);
	count(K_MULTICAST);
}

/* What is under way is left to the end of the trial, which destroys it all. */
static void drop_everything(struct end *from, struct end *to)
{
	struct round round = { from, to, to->area->rkey, true, .count = MAX_REQUESTS };

	tell(" dropped");
	round_plan(&round, ANY_OP, 0, trial.size);
	round_post_receives(&round);
	round_post(&round, 0, round.count);
	count(K_DROP_ALL);
}

/* A packet of the old connection can still be on its way, so the new PSNs are far from its. */
static void reconnect(struct end *a, struct end *b)
{
	struct terms terms = choose_terms();

	terms.psn = (a->first_psn - 0x400000) & PSN_MASK;
	move_qp(a->qp, IBV_QPS_RESET);
	move_qp(b->qp, IBV_QPS_RESET);
	connect_qp(a, a->qp, b->side, b->qp->qp_num, terms);
	connect_qp(b, b->qp, a->side, a->qp->qp_num, terms);
	tell(" again");
	run_round(a, b);
	count(K_AGAIN);
}

void try_transfers(void *unused)
{
	static const struct {
		enum ibv_qp_type type;
		const char *name;
		bool reliable;
	} types[] = {
		{ IBV_QPT_RC, "RC", true }, { IBV_QPT_RC, "RC", true },
		{ IBV_QPT_XRC_SEND, "XRC", true },
		{ IBV_QPT_UC, "UC", false }, { IBV_QPT_UD, "UD", false },
	};
	int choice = below(ARRAY_SIZE(types));
	enum ibv_qp_type type = types[choice].type;
	bool reliable = types[choice].reliable;
	struct end *ends[2];

	tell(" %s", types[choice].name);
	/* An unreliable QP drops what waits too long for a page. */
	ends[0] = end_new(0, type, ANY_MEMORY);
	ends[1] = end_new(1, type, reliable ? ANY_MEMORY : ANY_MEMORY & ~ON_DEMAND);
	connect_ends(ends[0], ends[1]);

	for (int left = 1 + below(6); left; left--) {
		int from = ends[0]->area->paged && !reliable ? 0 : below(2);

		run_round(ends[from], ends[!from]);
		if (reliable && area_is(ends[from]->area, ORDINARY) && one_in(3))
			reregister(ends[from]->area);
	}
	count(K_BY_HAND);
	if (type == IBV_QPT_RC && one_in(4))
		reconnect(ends[0], ends[1]);
	if (type == IBV_QPT_UD && share_a_link() && one_in(2))
		run_multicast(ends[0], ends[1]);
	end_expect_quiet(ends[0], 0);
	end_expect_quiet(ends[1], 0);
	if (one_in(3))
		drop_everything(ends[1], ends[0]);
}
