// SPDX-License-Identifier: GPL-2.0
/*
 * What may become of a key. The schedule decides who wins a race, so the model
 * takes the winner from the key's end, and holds everything else to that.
 */
#include "loans.h"

static struct use *uses_end(void)
{
	return loans.use + loans.use_count;
}

static bool is_for_one_use(const struct loan *loan)
{
	return !(loan->flags & SOFTHCA_ARM_MANY_USES);
}

/* A ticket never allows a flush or an invalidation. */
static bool has_the_right(const struct use *use)
{
	if (use_is_write(use))
		return use->loan->access & IB_ACCESS_REMOTE_WRITE;
	if (use_is_atomic(use))
		return use->loan->access & IB_ACCESS_REMOTE_ATOMIC;
	return use->opcode == IB_WR_RDMA_READ && use->loan->access & IB_ACCESS_REMOTE_READ;
}

static bool needs_key(const struct use *use)
{
	return use->loan && use->len;
}

static bool passes_checks(const struct use *use)
{
	return needs_key(use) && use->misuse == PROPER && has_the_right(use);
}

/* The request that the key's end names: the first on that QP to pass its checks. */
static struct use *claimant(const struct loan *loan)
{
	for (struct use *use = loans.use; use < uses_end(); use++)
		if (use->loan == loan && passes_checks(use) &&
		    use->client->owner->qp.qpn == loan->end.qp_num)
			return use;
	return NULL;
}

static bool is_broken(const struct client *client)
{
	return shca_qp_state(&client->owner->qp) == IB_QPS_ERR;
}

void loans_check_unscribbled(const void *bytes, u32 len)
{
	CHECK_THAT(!memchr(bytes, SCRIBBLE, len), "what the owner has stored since is being sent");
}

void loans_take_back(struct loan *loan)
{
	u8 *scribble;

	if (loan->returned)
		return;
	loan->returned = env_keep(loan_size(loan));
	rig_mr_read(loan->mr, 0, loan->returned, loan_size(loan));
	scribble = memset(env_keep(loan_size(loan)), SCRIBBLE, loan_size(loan));
	rig_mr_write(loan->mr, 0, scribble, loan_size(loan));
}

static void check_reason(const struct loan *loan)
{
	/* Both the arm and the timer can be held up. */
	u64 lateness = env.latency + 2 * env_held_up();
	const struct use *use = claimant(loan);
	bool expired = loan_has_expired(loan);

	switch (loan->end.vendor_err) {
	case SOFTHCA_KEY_USED:
		CHECK(use && use->posted && is_for_one_use(loan));
		/* The lease may run out between the last byte and the completion. */
		CHECK(!loan->deadline || env.event_began < loan->deadline);
		CHECK(!loan->revoked && !loan->export_revoked);
		CHECK_EQ(loan->end.byte_len, use->len);
		break;
	case SOFTHCA_KEY_CUT_OFF:
		CHECK(use && use->posted && is_for_one_use(loan));
		CHECK(expired || loan->revoking || loan->export_revoked || is_broken(use->client));
		break;
	case SOFTHCA_KEY_EXPIRED:
		CHECK(expired && !loan->end.qp_num);
		break;
	case SOFTHCA_KEY_REVOKED:
		CHECK(loan->revoking && !expired && !loan->end.qp_num);
		break;
	default:
		FAIL("a key ends for the reason %u", loan->end.vendor_err);
	}
	CHECK_THAT(!loan->deadline || env.now <= loan->deadline + lateness, "a lease ends late");
}

void loans_key_ends(const struct ib_uverbs_wc *wc)
{
	struct loan *loan = &loans.loan[wc->wr_id];

	TRACE("loan %llu ends: reason %u, qp %#x", wc->wr_id, wc->vendor_err, wc->qp_num);
	CHECK(wc->wr_id < loans.loan_count && loan->armed);
	CHECK_THAT(!loan->ended, "a key ends twice");
	CHECK_EQ(wc->status, IB_WC_SUCCESS);
	CHECK_EQ(wc->opcode, SOFTHCA_WC_KEY_END);
	CHECK_EQ(wc->wc_flags, IBV_WC_WITH_INV);
	CHECK_EQ(wc->ex.invalidate_rkey, loan->key);
	loan->ended = true;
	loan->end = *wc;
	check_reason(loan);
	loans_take_back(loan);
}

/* No loan is both changed and read, so every answer is of the original bytes. */
static void check_answer(struct use *use)
{
	u8 *got = env_keep(use->len);

	rig_mr_read(use->mr, 0, got, use->len);
	loans_check_unscribbled(got, use->len);
	if (use->status != IB_WC_SUCCESS || (!use_is_atomic(use) && use->opcode != IB_WR_RDMA_READ))
		return;
	if (use->loan)
		CHECK(!memcmp(got, use->loan->original + LOAN_MARGIN + use->offset, use->len));
	else
		CHECK_EQ(word_at(got), use->client->added++);
}

void loans_use_completes(struct client *client, const struct ib_uverbs_wc *wc)
{
	struct use *use = loans.use;

	TRACE("use %llu completes with status %u", wc->wr_id, wc->status);
	while (use < uses_end() && (use->client != client || use->done))
		use++;
	CHECK(client->outstanding--);
	CHECK_EQ(wc->wr_id, use - loans.use);
	use->done = true;
	use->done_late = use->loan && loan_is_closed(use->loan);
	use->status = wc->status;

	if (client->failed)
		CHECK_EQ(wc->status, IB_WC_WR_FLUSH_ERR);
	else if (wc->status == IB_WC_RETRY_EXC_ERR)
		CHECK_THAT(loans.lossy && is_broken(client), "the retries run out");
	else if (wc->status != IB_WC_SUCCESS)
		CHECK_EQ(wc->status, IB_WC_REM_ACCESS_ERR);
	if (wc->status != IB_WC_SUCCESS && !client_tolerates(client))
		client->failed = true;
	check_answer(use);
}

static bool is_message(const struct use *use)
{
	return use->opcode == IB_WR_SEND_WITH_IMM || use->opcode == IB_WR_RDMA_WRITE_WITH_IMM;
}

void loans_receive_completes(struct client *client, const struct ib_uverbs_wc *wc)
{
	struct use *use;

	if (wc->status == IB_WC_WR_FLUSH_ERR && is_broken(client))
		return;
	CHECK_EQ(wc->status, IB_WC_SUCCESS);
	CHECK(wc->wc_flags == IB_WC_WITH_IMM && wc->ex.imm_data < loans.use_count);
	use = &loans.use[wc->ex.imm_data];
	CHECK(use->client == client && is_message(use));
	CHECK_EQ(wc->byte_len, use->len);
	for (struct use *later = use; later < uses_end(); later++)
		CHECK_THAT(later->client != client || !later->received,
			   "a message arrives twice, or out of order");
	use->received = true;
}

static bool has_spent_key(const struct use *use)
{
	return use->loan->end.vendor_err == SOFTHCA_KEY_USED && claimant(use->loan) == use;
}

/* @closed says whether the key had been closed by the time in question. */
static bool may_be_refused(const struct use *use, bool closed)
{
	if (!needs_key(use) || has_spent_key(use))
		return false;
	if (!passes_checks(use) || closed)
		return true;
	return use->loan->end.qp_num && claimant(use->loan) != use;
}

static void check_use(const struct use *use)
{
	CHECK(use->done);
	if (use->status == IB_WC_REM_ACCESS_ERR) {
		CHECK_THAT(may_be_refused(use, use->done_late), "a good request is refused");
		CHECK(!use->received);
	}
	if (use->status != IB_WC_SUCCESS)
		return;
	CHECK_EQ(use->received, is_message(use));
	if (!needs_key(use))
		return;
	CHECK_THAT(passes_checks(use) && !use->posted_late, "a bad request succeeds");
	CHECK_THAT(!is_for_one_use(use->loan) || has_spent_key(use),
		   "a request succeeds without having spent its key");
}

static void apply(const struct use *use, u8 *at, u32 len)
{
	u64 sum;

	if (use->opcode == IB_WR_ATOMIC_FETCH_AND_ADD) {
		sum = word_at(at) + use_addend(use);
		memcpy(at, &sum, len);
	} else if (use_is_write(use) || (use_is_atomic(use) && use->compare_matches)) {
		memcpy(at, use->data, len);
	}
}

/*
 * A WRITE that was cut off has placed some of its first bytes, and those differ from the old.
 * Only a second CPU can end a key behind the last byte, or behind an atomic.
 */
static u32 bytes_moved(const struct loan *loan, const struct use *use)
{
	const u8 *at = loan->returned + LOAN_MARGIN + use->offset;
	u32 len = 0, most = use->len - !env.two_cpus;

	if (loan->end.vendor_err == SOFTHCA_KEY_USED)
		return use->len;
	if (use_is_atomic(use) && env.two_cpus)
		return memcmp(at, loan->original + LOAN_MARGIN + use->offset, use->len) ? most : 0;
	while (use_is_write(use) && len < most && at[len] == use->data[len])
		len++;
	return len;
}

static void check_loan(const struct loan *loan)
{
	const struct use *use = claimant(loan);
	u32 size = loan_size(loan);
	u8 *bytes = memcpy(env_keep(size), loan->original, size);

	CHECK(loan->ended);
	if (use && bytes_moved(loan, use))
		apply(use, bytes + LOAN_MARGIN + use->offset, bytes_moved(loan, use));
	CHECK_THAT(!memcmp(loan->returned, bytes, size), "the buffer came back with wrong bytes");

	rig_mr_read(loan->mr, 0, bytes, size);
	CHECK_THAT(bytes[0] == SCRIBBLE && !memcmp(bytes, bytes + 1, size - 1),
		   "the buffer was written after it had come back");
}

static void check_client(const struct client *client)
{
	bool cause = false;
	u64 tally;

	if (client->failed) {
		for (struct use *use = loans.use; use < uses_end(); use++)
			cause |= use->client == client && may_be_refused(use, use->done_late);
		CHECK_THAT(cause, "a connection breaks for no reason");
		CHECK_EQ(shca_qp_state(&client->qp->qp), IB_QPS_ERR);
		return;
	}
	CHECK_EQ(shca_qp_state(&client->qp->qp), IB_QPS_RTS);
	CHECK_EQ(shca_qp_state(&client->owner->qp), IB_QPS_RTS);
	CHECK_EQ(client->qp->events | client->owner->events, 0);
	rig_mr_read(client->tally, 0, &tally, sizeof(tally));
	CHECK_EQ(tally, client->added);
}

void loans_check_all(void)
{
	for (u32 i = 0; i < loans.use_count; i++) {
		TRACE("checking use %u", i);
		check_use(&loans.use[i]);
	}
	for (u32 i = 0; i < loans.loan_count; i++) {
		TRACE("checking loan %u", i);
		check_loan(&loans.loan[i]);
	}
	for (u32 i = 0; i < loans.client_count; i++)
		check_client(&loans.client[i]);
}
