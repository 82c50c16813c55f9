// SPDX-License-Identifier: GPL-2.0
/* Random loans, good and bad requests for them, and random weather. */
#include "loans.h"
#include "sim.h"

/* As likely to be small as large. */
static u32 up_to(struct rng *rng, u32 order)
{
	return rng_range(rng, 0, BIT(rng_range(rng, 0, order)));
}

static void plan_client(struct client *client, struct rng *rng)
{
	bool both = rng_percent(rng, 75);

	client->tolerant[0] = both || rng_percent(rng, 50);
	client->tolerant[1] = both || (!client->tolerant[0] && rng_percent(rng, 70));
	client->first_psn = rng_percent(rng, 60) ? -up_to(rng, 7) : rng_next(rng);
	client->first_psn &= SHCA_PSN_MASK;
	client->max_rd_atomic = RNG_PICK(rng, 1, 2, 4, 16);
	client->receives_after = rng_percent(rng, 20) ? up_to(rng, 22) : 0;
}

static u32 pick_length(struct rng *rng)
{
	/* Only what is longer than a slice can be interrupted on the local link. */
	if (loans.mtu >= 1024 && rng_percent(rng, 15))
		return rng_range(rng, SHCA_SLICE_BYTES, 5 * SHCA_SLICE_BYTES / 2);
	if (rng_percent(rng, 25))
		return RNG_PICK(rng, 8, loans.mtu, 2 * loans.mtu, 4096, 4097, 8192);
	return rng_range(rng, 8, RNG_PICK(rng, loans.mtu, 3 * loans.mtu, 13000));
}

static void plan_loan(struct loan *loan, struct rng *rng)
{
	loan->ticket = rng_range(rng, 0, LOANS_TICKETS - 1);
	loan->len = pick_length(rng);
	loan->access = LOAN_RIGHTS;
	if (rng_percent(rng, 25))
		loan->access &= ~RNG_PICK(rng, IB_ACCESS_REMOTE_READ, IB_ACCESS_REMOTE_WRITE,
					  IB_ACCESS_REMOTE_ATOMIC);
	if (rng_percent(rng, 10)) {
		loan->flags = SOFTHCA_ARM_MANY_USES;
		loan->access = IB_ACCESS_REMOTE_READ;
	}
	if (rng_percent(rng, 30))
		loan->flags |= SOFTHCA_ARM_ZERO_BASED;
	if (rng_percent(rng, 20))
		loan->lease_ns = (1 + up_to(rng, 16)) * NSEC_PER_USEC;
	/* A connection that may break would flush it. */
	loan->posted_arm = client_tolerates(loans.client) && rng_percent(rng, 30);

	if (rng_percent(rng, 60))
		loan->meddling = RNG_PICK(rng, EXTEND, EXTEND, REVOKE, REVOKE, REVOKE_EXPORT);
	loan->meddle_midway = rng_percent(rng, 70);
	loan->meddle_in = up_to(rng, loan->meddle_midway ? 4 : 8);
	loan->new_lease_ns = up_to(rng, 16) * NSEC_PER_USEC;
}

static void plan_range(struct use *use, struct rng *rng)
{
	u32 room = use->loan->len;

	if (use_is_atomic(use) || use->opcode == IB_WR_ATOMIC_WRITE) {
		use->len = sizeof(u64);
		use->offset = sizeof(u64) * rng_range(rng, 0, room / sizeof(u64) - 1);
	} else if (use->opcode == IB_WR_SEND_WITH_INV) {
		use->len = rng_range(rng, 1, min(room, 3 * loans.mtu));
	} else if (use->opcode == IB_WR_FLUSH || !rng_percent(rng, 5)) {
		use->len = rng_percent(rng, 60) ? room : rng_range(rng, 1, room);
		use->offset = rng_range(rng, 0, room - use->len);
	}
}

static void plan_use(struct use *use, struct loan *loan, struct rng *rng)
{
	use->client = &loans.client[rng_range(rng, 0, loans.client_count - 1)];
	use->waits = rng_percent(rng, 10);
	if (!loan) {
		use->opcode = RNG_PICK(rng, IB_WR_SEND_WITH_IMM, IB_WR_ATOMIC_FETCH_AND_ADD);
		use->len = use_is_atomic(use) ? sizeof(u64) : rng_range(rng, 0, 2 * loans.mtu);
		return;
	}

	use->loan = loan;
	use->opcode = RNG_PICK(rng, IB_WR_RDMA_WRITE, IB_WR_RDMA_WRITE, IB_WR_RDMA_WRITE_WITH_IMM,
			       IB_WR_RDMA_READ, IB_WR_RDMA_READ, IB_WR_RDMA_READ, IB_WR_RDMA_READ,
			       IB_WR_ATOMIC_CMP_AND_SWP, IB_WR_ATOMIC_FETCH_AND_ADD,
			       IB_WR_ATOMIC_WRITE);
	if (rng_percent(rng, 5))
		use->opcode = RNG_PICK(rng, IB_WR_FLUSH, IB_WR_SEND_WITH_INV);
	else if (rng_percent(rng, 12))
		use->misuse = RNG_PICK(rng, WRONG_KEY, PAST_THE_END);
	use->compare_matches = rng_percent(rng, 70);
	plan_range(use, rng);
}

/* Each loan is asked for at once, and often again: in a race, or long after. */
static void plan(struct rng *rng)
{
	loans = (struct loans) {
		.mtu = 256 << rng_range(rng, 0, 4),
		.client_count = rng_range(rng, 1, LOANS_CLIENTS),
		.loan_count = rng_range(rng, 1, LOANS_MAX),
	};
	for (u32 i = 0; i < loans.client_count; i++)
		plan_client(&loans.client[i], rng);

	for (u32 i = 0; i < loans.loan_count; i++) {
		plan_loan(&loans.loan[i], rng);
		for (u32 rivals = RNG_PICK(rng, 1, 1, 2, 2, 3); rivals; rivals--)
			plan_use(&loans.use[loans.use_count++], &loans.loan[i], rng);
		if (rng_percent(rng, 60))
			plan_use(&loans.use[loans.use_count++], NULL, rng);
		if (rng_percent(rng, 30))
			plan_use(&loans.use[loans.use_count++], &loans.loan[rng_range(rng, 0, i)],
				 rng);
	}
}

SEEDED_TEST(sim_keys_in_bad_weather)
{
	struct rng rng = { ~test_seed ^ 0x6bULL << 56 };

	rig.ipv6 = rng_percent(&rng, 30);
	plan(&rng);
	weather_make();
	loans.lossy = sim.lossy || sim.switching;
	loans.never_times_out = !sim.lossy && rng_percent(&rng, 50);
	loans_run(&rng);
}
