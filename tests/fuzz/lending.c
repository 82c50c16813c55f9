// SPDX-License-Identifier: GPL-2.0
/*
 * Buffers that are lent under each kind of key. Their surroundings are secret,
 * and so is each buffer from the moment that its owner knows the key to have ended.
 */
#include "scene.h"

#define GUARD	64
#define IOVA	0x200000
#define READING	(IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_ATOMIC)
#define WRITING	(IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC)

static u32 guard_of(const struct loan *loan)
{
	return loan->kind == BY_REGION ? 0 : GUARD;
}

static u32 region_length(const struct loan *loan)
{
	return loan->local.length + 2 * guard_of(loan);
}

static u8 first_filling(const struct loan *loan)
{
	return loan->rights & READING ? 0 : SECRET;
}

static void make_region(struct loan *loan, struct shca_pd *pd, u32 length)
{
	u32 access;

	loan->local.length = length;
	/* Then the driver has to refuse a key that writes. */
	loan->read_only = loan->kind != BY_REGION && loan->kind != BY_FAST_KEY && maybe(8);
	access = loan->read_only ? 0 : IB_ACCESS_LOCAL_WRITE;
	loan->exported = (loan->kind <= BY_POSTED_TICKET || loan->kind == BY_REGION) && maybe(20);
	if (loan->kind == BY_REGION)
		access |= loan->rights;
	else if (!loan->exported && !maybe(2))
		access |= IB_ACCESS_MW_BIND;
	loan->mr = rig_mr(pd, IOVA + (maybe(5) ? 3 : 8) * input_below(64), region_length(loan),
			  access);
	loan->local = rig_sge(loan->mr, guard_of(loan), length);
	loan->remote = loan->local;
	if (!scene.wild) {
		oracle_fill(loan->mr, 0, region_length(loan), SECRET);
		oracle_fill(loan->mr, guard_of(loan), length, first_filling(loan));
	}
	if (loan->exported) {
		shca_gate_init(&loan->export);
		shca_gate_open(&loan->export);
		loan->mr->key.gate.outer = &loan->export;
	}
	if (loan->kind != BY_FAST_KEY && maybe(25))
		rig_page_on_demand(loan->mr);
}

static struct request *submit(struct end *end, struct rxe_send_wr wr, const void *tail)
{
	wr.send_flags = IB_SEND_SIGNALED;
	return requests_submit(end, wr, tail, 0);
}

static struct request *arm(struct end *end, struct loan *loan)
{
	struct rxe_send_wr wr = { .opcode = SOFTHCA_WR_ARM };
	struct softhca_arm arm;

	loan->ticket = end->side->ticket[maybe(50)];
	if (maybe(5))
		rig_issue(loan->ticket);
	arm = rig_next_arm(loan->ticket, loan->local, loan->rights);
	arm.end_wr_id = loan - end->side->loans;
	arm.flags = (maybe(20) ? SOFTHCA_ARM_MANY_USES : 0) | (maybe(2) ? BIT(9) : 0);
	arm.flags |= maybe(40) ? SOFTHCA_ARM_ZERO_BASED : 0;
	arm.lease_ns = maybe(30) ? PICK(1, 20000, NSEC_PER_MSEC, 60 * NSEC_PER_MSEC, U64_MAX) : 0;
	loan->remote.lkey = arm.key;
	if (arm.flags & SOFTHCA_ARM_ZERO_BASED)
		loan->remote.addr = 0;

	if (loan->kind == BY_TICKET) {
		loan->granted = !rig_arm(loan->ticket, &arm);
		return NULL;
	}
	memcpy(&wr.wr, &arm, sizeof(arm));
	return submit(end, wr, NULL);
}

static struct request *bind(struct end *end, struct loan *loan, u32 length, u32 access)
{
	struct rxe_send_wr wr = {
		.opcode = IB_WR_BIND_MW,
		.wr.mw = { loan->local.addr, length, loan->local.lkey, loan->remote.lkey,
			   loan->remote.lkey, access },
	};

	return submit(end, wr, NULL);
}

static struct request *open_window(struct end *end, struct loan *loan)
{
	bool zero_based = maybe(loan->kind == BY_WINDOW_2 ? 40 : 3);

	loan->key = rig_mw(&end->side->node->pd,
			   loan->kind == BY_WINDOW_2 ? SHCA_KEY_WINDOW_2 : SHCA_KEY_WINDOW_1);
	loan->remote.lkey = loan->key->value ^ 1;
	if (zero_based)
		loan->remote.addr = 0;
	return bind(end, loan, loan->local.length + (maybe(3) ? 2 * GUARD : 0),
		    loan->rights | (zero_based ? IB_ZERO_BASED : 0));
}

static struct request *register_fast(struct end *end, struct loan *loan)
{
	struct shca_fast_key *fast = env_keep(sizeof(*fast));
	struct shca_fast_reg reg = {
		.iova = loan->local.addr,
		.length = maybe(5) ? U32_MAX : loan->local.length,
		.offset = loan->mr->key.extent.offset + GUARD,
		.access = loan->rights,
	};

	rig_key_add(&fast->key, &end->side->node->pd, SHCA_KEY_FAST);
	fast->staged = loan->mr->pages;
	fast->live.addr = env_keep(fast->staged.count * sizeof(*fast->live.addr));
	loan->key = &fast->key;
	reg.key = fast->key.value ^ 1;
	loan->remote.lkey = reg.key;
	return submit(end, (struct rxe_send_wr) { .opcode = IB_WR_REG_MR }, &reg);
}

static enum loan_kind some_kind(const struct end *end)
{
	if (!end_sends(end))
		return PICK(BY_TICKET, BY_TICKET, BY_REGION);
	if (end->qp->service == SHCA_UD)
		return PICK(BY_TICKET, BY_POSTED_TICKET, BY_REGION);
	if (!end->qp->sq.user)
		return PICK(BY_TICKET, BY_FAST_KEY, BY_FAST_KEY, BY_REGION);
	return PICK(BY_TICKET, BY_TICKET, BY_TICKET, BY_POSTED_TICKET, BY_WINDOW_2, BY_WINDOW_2,
		    BY_WINDOW_1, BY_REGION);
}

void lending_lend(struct end *end)
{
	struct side *side = end->side;
	struct request *request = NULL;
	struct loan *loan;

	if (side->loan_count == SCENE_LOANS)
		return;
	loan = &side->loans[side->loan_count++];
	loan->kind = some_kind(end);
	loan->rights = maybe(25) ? input_byte() & (READING | WRITING) : READING | WRITING;
	make_region(loan, &side->node->pd, some_length(end) ?: 8);

	if (loan->kind <= BY_POSTED_TICKET)
		request = arm(end, loan);
	else if (loan->kind == BY_FAST_KEY)
		request = register_fast(end, loan);
	else if (loan->kind != BY_REGION)
		request = open_window(end, loan);
	if (request)
		request->grants = loan;
	TRACE("loan %zu of kind %u: key %#x, %u bytes, rights %#x", loan - side->loans, loan->kind,
	      loan->remote.lkey, loan->remote.length, loan->rights);
}

static void check_loan(const struct loan *loan)
{
	u32 guard = guard_of(loan), length = loan->local.length;

	if (loan->back) {
		oracle_check_filled(loan->mr, 0, region_length(loan), SECRET);
	} else if (!scene.wild) {
		oracle_check_filled(loan->mr, 0, guard, SECRET);
		oracle_check_filled(loan->mr, guard + length, guard, SECRET);
		if (loan->read_only || !(loan->rights & WRITING))
			oracle_check_filled(loan->mr, guard, length, first_filling(loan));
	} else if (loan->read_only) {
		oracle_check_filled(loan->mr, 0, region_length(loan), 0);
	} else {
		oracle_check_innocent(loan->mr);
	}
}

/* No key at all reaches its region. */
static void seal(struct loan *loan)
{
	if (loan->deregistered)
		return;
	TRACE("key %#x has ended", loan->remote.lkey);
	check_loan(loan);
	oracle_fill(loan->mr, 0, region_length(loan), SECRET);
	loan->back = true;
}

void lending_revoke_export(struct loan *loan)
{
	shca_gate_close(&loan->export);
	seal(loan);
}

/* Its remote key has ended, which is the only one that an honest program gives out. */
void lending_take_back(struct loan *loan)
{
	if (!scene.wild)
		seal(loan);
}

void lending_invalidated(struct side *side, u32 rkey)
{
	for (struct loan *loan = side->loans; loan < side->loans + side->loan_count; loan++) {
		if (loan->remote.lkey != rkey)
			continue;
		CHECK(loan->kind == BY_WINDOW_2 || loan->kind == BY_FAST_KEY);
		lending_take_back(loan);
		return;
	}
}

void lending_watch(void)
{
	for (struct side *side = scene.sides; side < scene.sides + 2; side++) {
		struct ib_uverbs_wc wc;

		while (side->key_cq && rig_poll(side->key_cq, &wc)) {
			if (scene.wild)
				continue;
			CHECK(wc.wr_id < side->loan_count);
			CHECK_THAT(!side->loans[wc.wr_id].ended, "a key ends twice");
			side->loans[wc.wr_id].ended = true;
			lending_take_back(&side->loans[wc.wr_id]);
		}
	}
}

static void free_key(struct shca_key *key)
{
	key->pd->keys->slot[shca_key_index(key->value)] = NULL;
	env_await_second_cpu();
	SCENE_FREE(key, sizeof(*key));
}

static void deregister(struct loan *loan)
{
	if (loan->deregistered || loan->kind == BY_FAST_KEY || shca_key_retire(&loan->mr->key))
		return;
	seal(loan);
	loan->deregistered = true;
	free_key(&loan->mr->key);
}

static void end_key(struct end *end, struct loan *loan)
{
	struct rxe_send_wr wr = { .opcode = IB_WR_LOCAL_INV };
	bool granted = loan->granted;
	struct request *request;

	if (maybe(30)) {
		CHECK_EQ(shca_key_retire(loan->key), 0);
		free_key(loan->key);
		loan->key = NULL;
		lending_take_back(loan);
		return;
	}
	wr.ex.invalidate_rkey = loan->remote.lkey;
	request = loan->kind == BY_WINDOW_1 ? bind(end, loan, 0, 0) : submit(end, wr, NULL);
	/* Otherwise it may overtake the request of another QP that grants the loan. */
	if (request && granted)
		request->recalls = loan;
}

void lending_recall(struct end *end)
{
	struct side *side = end->side;
	struct loan *loan;

	if (!side->loan_count)
		return;
	loan = &side->loans[side->loan_count - 1 - (maybe(40) ? input_below(side->loan_count) : 0)];
	TRACE("loan %zu is recalled", loan - side->loans);
	if (loan->exported && maybe(60)) {
		lending_revoke_export(loan);
	} else if (loan->ticket && maybe(25)) {
		shca_ticket_extend(&loan->ticket->ticket, loan->remote.lkey,
				   PICK(0, 1, NSEC_PER_MSEC, U64_MAX));
	} else if (loan->ticket) {
		if (maybe(3))
			shca_ticket_retire(&loan->ticket->ticket);
		else
			shca_ticket_revoke(&loan->ticket->ticket, loan->remote.lkey);
		lending_take_back(loan);
	} else if (loan->key) {
		end_key(end, loan);
	}
	if (loan->kind == BY_REGION || maybe(40))
		deregister(loan);
}

void lending_finish(struct side *side)
{
	for (u32 i = 0; i < ARRAY_SIZE(side->ticket); i++)
		shca_ticket_retire(&side->ticket[i]->ticket);
	for (struct loan *loan = side->loans; loan < side->loans + side->loan_count; loan++) {
		CHECK_THAT(scene.wild || !loan->ticket || !loan->granted || loan->ended,
			   "key %#x never ends", loan->remote.lkey);
		/* The rig finds a region's bytes through its key. */
		ASAN_UNPOISON_MEMORY_REGION(&loan->mr->key, sizeof(loan->mr->key));
		check_loan(loan);
	}
}
