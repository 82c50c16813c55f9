// SPDX-License-Identifier: GPL-2.0
/* The owner and its clients: they carry the plan out, and tell the model what they see. */
#include "loans.h"

#define STEPS_MAX	1000000
#define QUEUE_DEPTH	63

struct loans loans;

static enum shca_tx_result (*link_xmit)(struct shca_frame *frame);

static enum shca_tx_result inspect(struct shca_frame *frame)
{
	struct shca_route route;
	struct shca_pkt pkt;
	u8 *payload = shca_pkt_parse(frame, &route, &pkt);

	CHECK(payload);
	loans_check_unscribbled(payload, pkt.len);
	if (pkt.verb == SHCA_ATOMIC_ACK)
		loans_check_unscribbled(&pkt.value, sizeof(pkt.value));
	return link_xmit(frame);
}

/* Six bits of each byte are random. */
static u8 *make_bytes(struct rng *rng, u32 len, u8 top_bits)
{
	u64 *words = env_keep(ALIGN(len, sizeof(u64)));

	for (u32 i = 0; i < DIV_ROUND_UP(len, sizeof(u64)); i++)
		words[i] = (rng_next(rng) & 0x3f3f3f3f3f3f3f3fULL) | top_bits * (U64_MAX / 0xff);
	return (u8 *)words;
}

/* A buffer has no remote right of its own. */
static void make_buffer(struct loan *loan, struct rng *rng)
{
	loan->mr = rig_mr(&rig.node[1].pd, 0x20000000 + 8 * rng_range(rng, 0, 511), loan_size(loan),
			  IB_ACCESS_LOCAL_WRITE);
	loan->original = make_bytes(rng, loan_size(loan), 0);
	rig_mr_write(loan->mr, 0, loan->original, loan_size(loan));
	if (loan->meddling != REVOKE_EXPORT)
		return;
	shca_gate_init(&loan->export);
	shca_gate_open(&loan->export);
	loan->mr->key.gate.outer = &loan->export;
}

static void make_request_buffer(struct use *use, struct rng *rng)
{
	u32 size = max_t(u32, use->len, sizeof(u64));

	use->mr = rig_mr(&rig.node[0].pd, 0x10000000, size, IB_ACCESS_LOCAL_WRITE);
	use->data = make_bytes(rng, size, 0x40);
	rig_mr_write(use->mr, 0, use->data, size);
}

static void post_receives(struct env_event *event)
{
	struct client *client = container_of(event, struct client, receives);
	struct rxe_sge sge = rig_sge(client->inbox, 0, client->inbox->key.extent.length);

	for (u32 i = 0; i < loans.use_count; i++)
		rig_post_recv(client->owner, i, &sge, 1);
}

static void bring_up(const struct client *client, struct rig_qp *qp, struct rig_qp *peer)
{
	rig_aim(qp, peer->qp.qpn);
	qp->attr.mtu = loans.mtu;
	qp->attr.sq_psn = client->first_psn;
	qp->attr.rq_psn = client->first_psn;
	qp->attr.max_rd_atomic = client->max_rd_atomic;
	qp->attr.max_dest_rd_atomic = client->max_rd_atomic;
	if (loans.never_times_out && (client_tolerates(client) || !loans.lossy))
		qp->attr.timeout = 0;
	qp->qp.tolerant = client->tolerant[qp->node - rig.node];
	rig_bring_up(qp);
}

static void connect_client(struct client *client)
{
	struct rig_qp_init init = {
		.send_depth = QUEUE_DEPTH,
		.recv_depth = QUEUE_DEPTH,
		.cq_depth = QUEUE_DEPTH,
		.max_sge = 1,
		.signal_all = true,
	};

	client->qp = rig_qp(&rig.node[0], init);
	client->owner = rig_qp(&rig.node[1], init);
	client->tally = rig_mr(&rig.node[1].pd, 0x30000000, sizeof(u64), RIG_ALL_ACCESS);
	client->inbox = rig_mr(&rig.node[1].pd, 0x40000000, 3 * loans.mtu, IB_ACCESS_LOCAL_WRITE);
	bring_up(client, client->qp, client->owner);
	bring_up(client, client->owner, client->qp);

	if (client->receives_after)
		env_schedule(&client->receives, client->receives_after, post_receives);
	else
		post_receives(&client->receives);
}

/* A second CPU may have let time pass since the arm read the clock. */
static u64 first_deadline(const struct loan *loan)
{
	u64 deadline = loans.ticket[loan->ticket]->ticket.key.deadline;
	u64 latest = env.now + loan->lease_ns;

	if (!loan->lease_ns)
		return 0;
	return deadline <= latest && deadline >= latest - env_held_up() ? deadline : latest;
}

static void revoke(struct loan *loan)
{
	TRACE("loan %td is revoked", loan - loans.loan);
	loan->revoking = true;
	shca_ticket_revoke(&loans.ticket[loan->ticket]->ticket, loan->key);
	loan->revoked = true;
	CHECK_THAT(loan->ended, "a revoked key has not ended");
}

static void revoke_beside(struct env_event *event)
{
	revoke(container_of(event, struct loan, revocation));
}

/* A request has the key, so the second CPU may find it in the middle of its copy. */
static void race_the_claimant(struct loan *loan)
{
	if (!env.two_cpus || loan->meddling != REVOKE || !loan->meddle_midway || !loan->armed ||
	    loan->ended || !loans.ticket[loan->ticket]->ticket.claimant || loan->meddle_in > 1)
		return;
	loan->meddling = LEAVE_ALONE;
	env_schedule(&loan->revocation, 0, revoke_beside);
}

/* The owner spins on another CPU, so it acts before the pusher of a completion goes on. */
static void watch(void)
{
	struct ib_uverbs_wc wc;

	for (struct loan *loan = loans.loan; loan < loans.loan + loans.loan_count; loan++) {
		race_the_claimant(loan);
		if (loan->armed || !loan->key ||
		    loans.ticket[loan->ticket]->ticket.key.value != loan->key)
			continue;
		loan->armed = true;
		loan->deadline = first_deadline(loan);
	}
	while (rig_poll(loans.ends, &wc))
		loans_key_ends(&wc);
}

static void arm(struct loan *loan)
{
	struct rig_ticket *ticket = loans.ticket[loan->ticket];
	struct rxe_sge range = rig_sge(loan->mr, LOAN_MARGIN, loan->len);
	struct rxe_send_wr message = { .opcode = IB_WR_SEND_WITH_IMM };
	struct softhca_arm arm;

	loan->unarmed_key = rig_next_arm(ticket, range, 0).key;
	arm = rig_next_arm(ticket, range, loan->access);
	arm.end_wr_id = loan - loans.loan;
	arm.flags = loan->flags;
	arm.lease_ns = loan->lease_ns;
	loan->key = arm.key;
	TRACE("loan %llu: key %#x, %u bytes, access %#x, flags %#x, lease %llu", arm.end_wr_id,
	      arm.key, loan->len, arm.access, arm.flags, arm.lease_ns);

	if (!loan->posted_arm) {
		CHECK_EQ(rig_arm(ticket, &arm), 0);
		loan->announced = true;
		return;
	}
	message.ex.imm_data = loan->key;
	rig_post_recv(loans.client->qp, arm.end_wr_id, NULL, 0);
	rig_post_arm(loans.client->owner, 0, &arm);
	CHECK_EQ(rig_post_send(loans.client->owner, &message, NULL, 0), 0);
}

static void extend(struct loan *loan)
{
	int err = loan_is_closed(loan) ? -ENOKEY : 0;

	TRACE("loan %td is extended", loan - loans.loan);
	CHECK_EQ(shca_ticket_extend(&loans.ticket[loan->ticket]->ticket, loan->key,
				    loan->new_lease_ns), err);
	if (!err)
		loan->deadline = loan->new_lease_ns ? env.now + loan->new_lease_ns : 0;
}

static void meddle(struct loan *loan)
{
	if (loan->meddling == EXTEND) {
		extend(loan);
	} else if (loan->meddling == REVOKE) {
		revoke(loan);
	} else if (loan->meddling == REVOKE_EXPORT) {
		TRACE("loan %td loses its export", loan - loans.loan);
		shca_gate_close(&loan->export);
		loan->export_revoked = true;
		loans_take_back(loan);
	}
	loan->meddling = LEAVE_ALONE;
}

static bool is_time_to_meddle(struct loan *loan)
{
	if (!loan->announced || !loan->meddling)
		return false;
	if (loan->meddle_midway && (loan->ended || !loans.ticket[loan->ticket]->ticket.claimant))
		return false;
	return !loan->meddle_in--;
}

static void lend(void)
{
	bool busy[LOANS_TICKETS] = {};

	for (struct loan *loan = loans.loan; loan < loans.loan + loans.loan_count; loan++) {
		if (!loan->key && !busy[loan->ticket])
			arm(loan);
		else if (is_time_to_meddle(loan))
			meddle(loan);
		busy[loan->ticket] |= !loan->ended;
	}
}

static struct rxe_sge remote_range(const struct use *use)
{
	const struct loan *loan = use->loan;
	struct rxe_sge range;

	if (!loan)
		return rig_sge(use->client->tally, 0, sizeof(u64));
	range = rig_sge(loan->mr, LOAN_MARGIN, use->len);
	if (loan->flags & SOFTHCA_ARM_ZERO_BASED)
		range.addr = 0;
	if (use->misuse == PAST_THE_END)
		range.addr += ALIGN(loan->len - use->len + 1, sizeof(u64));
	else
		range.addr += use->offset;
	range.lkey = use->misuse == WRONG_KEY ? loan->unarmed_key : loan->key;
	return range;
}

static struct rxe_send_wr describe(const struct use *use)
{
	struct rxe_send_wr wr = { .wr_id = use - loans.use, .opcode = use->opcode };
	struct rxe_sge remote = remote_range(use);

	wr.ex.imm_data = use->opcode == IB_WR_SEND_WITH_INV ? remote.lkey : wr.wr_id;
	if (use_is_atomic(use)) {
		wr.wr.atomic.remote_addr = remote.addr;
		wr.wr.atomic.rkey = remote.lkey;
		wr.wr.atomic.compare_add = use_addend(use);
	} else if (use->opcode == IB_WR_FLUSH) {
		wr.wr.flush.remote_addr = remote.addr;
		wr.wr.flush.rkey = remote.lkey;
		wr.wr.flush.length = remote.length;
		wr.wr.flush.type = SHCA_FLUSH_GLOBAL;
	} else {
		wr.wr.rdma.remote_addr = remote.addr;
		wr.wr.rdma.rkey = remote.lkey;
	}
	if (use->opcode == IB_WR_ATOMIC_CMP_AND_SWP) {
		wr.wr.atomic.compare_add = word_at(use->loan->original + LOAN_MARGIN + use->offset);
		wr.wr.atomic.compare_add ^= !use->compare_matches;
		wr.wr.atomic.swap = word_at(use->data);
	}
	return wr;
}

static void post(struct use *use)
{
	struct rxe_sge local = rig_sge(use->mr, 0, use->len);
	struct rxe_send_wr wr = describe(use);
	struct rig_qp *qp = use->client->qp;

	TRACE("qp %#x posts use %llu: opcode %u, loan %td, misuse %u, %u bytes", qp->qp.qpn,
	      wr.wr_id, use->opcode, use->loan ? use->loan - loans.loan : -1, use->misuse,
	      use->len);
	use->posted = true;
	use->posted_late = use->loan && loan_is_closed(use->loan);
	use->client->outstanding++;
	if (use->opcode == IB_WR_ATOMIC_WRITE)
		CHECK_EQ(rig_post_send(qp, &wr, use->data, sizeof(u64)), 0);
	else
		CHECK_EQ(rig_post_send(qp, &wr, &local, 1), 0);
}

/* Returns whether it has posted. */
static bool serve(struct client *client)
{
	struct ib_uverbs_wc wc;

	while (rig_poll(client->owner->send_cq, &wc))
		CHECK_EQ(wc.status, IB_WC_SUCCESS);
	while (rig_poll(client->qp->recv_cq, &wc)) {
		CHECK_EQ(wc.status, IB_WC_SUCCESS);
		for (struct loan *loan = loans.loan; loan < loans.loan + loans.loan_count; loan++)
			loan->announced |= loan->key == wc.ex.imm_data;
	}
	while (rig_poll(client->owner->recv_cq, &wc))
		loans_receive_completes(client, &wc);
	while (rig_poll(client->qp->send_cq, &wc))
		loans_use_completes(client, &wc);

	for (struct use *use = loans.use; use < loans.use + loans.use_count; use++) {
		if (use->client != client || use->posted)
			continue;
		if ((use->loan && !use->loan->announced) || (use->waits && client->outstanding))
			break;
		post(use);
		return true;
	}
	return false;
}

static void take_turns(void)
{
	bool posted;

	do {
		lend();
		posted = false;
		for (u32 i = 0; i < loans.client_count; i++)
			posted |= serve(&loans.client[i]);
	} while (posted);
}

/* Nothing is left to happen. Returns false if there is no key to revoke either. */
static bool revoke_oldest(void)
{
	for (u32 i = 0; i < loans.client_count; i++)
		CHECK_THAT(!loans.client[i].outstanding, "a request never completes");
	for (struct loan *loan = loans.loan; loan < loans.loan + loans.loan_count; loan++) {
		if (loan->ended)
			continue;
		/* Its ticket has only just become free. */
		if (!loan->key)
			return true;
		CHECK_THAT(!loan->deadline, "a lease never ends");
		revoke(loan);
		return true;
	}
	return false;
}

/* The plan is in @loans, and the link in rig.xmit. @rng gives the bytes. */
void loans_run(struct rng *rng)
{
	u32 steps = 0;

	loans.ends = rig_cq(2 * LOANS_MAX, true);
	for (u32 i = 0; i < LOANS_TICKETS; i++)
		loans.ticket[i] = rig_ticket(&rig.node[1].pd, loans.ends);
	for (u32 i = 0; i < loans.loan_count; i++)
		make_buffer(&loans.loan[i], rng);
	for (u32 i = 0; i < loans.use_count; i++)
		make_request_buffer(&loans.use[i], rng);
	for (u32 i = 0; i < loans.client_count; i++)
		connect_client(&loans.client[i]);
	link_xmit = rig.xmit;
	rig.xmit = inspect;
	env.other_cpu = watch;

	do {
		CHECK_THAT(steps++ < STEPS_MAX, "it never ends");
		take_turns();
		if (loans.each_step)
			loans.each_step();
	} while (env_step() || revoke_oldest());
	loans_check_all();
}
