// SPDX-License-Identifier: GPL-2.0
/*
 * Two connections race for the keys of one ticket, against its lease and its
 * revocation. Each key ends once, and its end has to agree with what the
 * requests were told and with the bytes that moved.
 */
#include "round.h"

#define RACERS		2
#define LONGEST_LEASE	(30 * MS)

struct race {
	struct end *from[RACERS];
	struct end *to[RACERS];
	struct ibv_cq *cq;
	struct softhcadv_ticket *ticket;

	struct softhcadv_arm_attr attr;
	uint32_t rkey;
	bool revoked;
	struct round rounds[RACERS];
};

static void arm(struct race *race)
{
	struct end *owner = race->to[0];
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(owner->qp);

	if (one_in(2)) {
		MUST(softhcadv_arm_ticket(race->ticket, &race->attr, &race->rkey));
		return;
	}
	ibv_wr_start(qp);
	qp->wr_id = ++owner->last_id;
	qp->wr_flags = IBV_SEND_SIGNALED;
	/* Its error is the batch's too. */
	softhcadv_wr_arm_ticket(qp, race->ticket, &race->attr, &race->rkey);
	MUST(ibv_wr_complete(qp));
	end_expect_local(owner, IBV_WC_BIND_MW);
	count(K_KEY_POSTED);
}

static void extend(struct race *race)
{
	int err;

	race->attr.lease_ns = 1 + up_to(LONGEST_LEASE);
	err = softhcadv_extend_key(race->ticket, race->rkey, race->attr.lease_ns);
	if (!err)
		count(K_KEY_EXTENDED);
	else if (err != ENOKEY)
		must_unless(GONE, err, "softhcadv_extend_key");
}

static struct softhcadv_key_end await_end(struct race *race)
{
	/* Only a request can end a key that has no lease, and none may get through. */
	struct ibv_wc wc = next_completion(race->cq, "the end of a key",
					   race->attr.lease_ns || race->revoked ? GONE : CUT);
	struct softhcadv_key_end end;

	if (!softhcadv_wc_key_end(&wc, &end) || end.wr_id != race->attr.end_wr_id ||
	    end.rkey != race->rkey)
		fail("completion %lu is not the end of key %lu", wc.wr_id, race->attr.end_wr_id);
	return end;
}

/* Returns how many succeeded. */
static int collect(struct round *round, int first, int end, uint32_t statuses)
{
	int successes = 0;

	for (int i = first; i < end; i++) {
		struct ibv_wc wc = next_completion(round->from->send_cq, "a keyed request", GONE);

		round_expect(round, &round->requests[i], &wc, statuses | STATUS(REM_ACCESS_ERR));
		successes += round->requests[i].succeeded;
	}
	return successes;
}

static void judge(const struct race *race, uint32_t reason, int successes)
{
	bool once = !(race->attr.flags & SOFTHCADV_ARM_MANY_USES);
	bool possible[] = {
		[SOFTHCADV_KEY_USED] = once,
		[SOFTHCADV_KEY_EXPIRED] = race->attr.lease_ns,
		[SOFTHCADV_KEY_REVOKED] = race->revoked,
		[SOFTHCADV_KEY_CUT_OFF] = race->attr.lease_ns || race->revoked,
	};

	if (reason >= ARRAY_SIZE(possible) || !possible[reason])
		trouble(GONE, "a key ended for the reason %u", reason);
	if (once && successes != (reason == SOFTHCADV_KEY_USED ? 1 : 0))
		fail("%d requests succeeded with a key that ended for the reason %u", successes,
		     reason);
}

static void start(struct race *race)
{
	struct area *target = race->to[0]->area;

	race->attr = (struct softhcadv_arm_attr){
		.end_wr_id = race->attr.end_wr_id + 1,
		.mr = target->mr, .addr = target->iova, .length = trial.size,
		.access = REMOTE_ACCESS,
		.flags = one_in(4) ? SOFTHCADV_ARM_MANY_USES : 0,
		.lease_ns = one_in(2) ? 1 + up_to(LONGEST_LEASE) : 0,
	};
	for (int i = 0; i < RACERS; i++) {
		race->rounds[i] = (struct round){
			race->from[i], race->to[i], .bulk = true, .count = 2 + below(2),
		};
		round_plan(&race->rounds[i], one_in(4) ? ONE_SIDED : RDMA, i * trial.size / RACERS,
			   trial.size / RACERS);
	}
	arm(race);
	/* Each keeps its last request for when the key has ended. */
	for (struct round *round = race->rounds; round < race->rounds + RACERS; round++) {
		round->rkey = race->rkey;
		round_post(round, 0, round->count - 1);
	}
}

static void run_race(struct race *race)
{
	struct area *source = race->from[0]->area, *target = race->to[0]->area;
	struct softhcadv_key_end end;
	int successes = 0;

	start(race);
	if (one_in(4))
		extend(race);
	race->revoked = one_in(3) || (race->attr.flags && !race->attr.lease_ns);
	if (race->revoked)
		MUST(softhcadv_revoke_key(race->ticket, race->rkey));
	end = await_end(race);

	area_seal(target);
	for (struct round *round = race->rounds; round < race->rounds + RACERS; round++) {
		round_post(round, round->count - 1, round->count);
		successes += collect(round, 0, round->count - 1, STATUS(SUCCESS));
		collect(round, round->count - 1, round->count, 0);
	}
	judge(race, end.reason, successes);
	area_unseal(target);
	area_look(source);
	for (struct round *round = race->rounds; round < race->rounds + RACERS; round++)
		round_model(round, end.reason == SOFTHCADV_KEY_CUT_OFF || race->attr.flags);
	area_compare(source, NEVER);
	area_compare(target, NEVER);
	count(K_KEY_USED + end.reason - SOFTHCADV_KEY_USED);
	if (race->attr.flags && successes > 1)
		count(K_KEY_MANY_USES);
}

void try_keys(void *unused)
{
	struct softhcadv_ticket_attr attr = {};
	struct race race = {};

	race.from[0] = end_new(0, IBV_QPT_RC, ANY_MEMORY);
	race.to[0] = end_new(1, IBV_QPT_RC, ANY_MEMORY);
	for (int i = 0; i < RACERS; i++) {
		if (i) {
			race.from[i] = end_beside(race.from[0]);
			race.to[i] = end_beside(race.to[0]);
			end_add_qp(race.from[i], IBV_QPT_RC);
			end_add_qp(race.to[i], IBV_QPT_RC);
		}
		MUST(softhcadv_tolerate_bad_keys(race.from[i]->qp));
		MUST(softhcadv_tolerate_bad_keys(race.to[i]->qp));
		connect_ends(race.from[i], race.to[i]);
	}
	race.cq = end_new_cq(race.to[0], 2);
	attr.cq = race.cq;
	race.ticket = OWN(softhcadv_create_ticket(race.to[0]->pd, &attr), softhcadv_destroy_ticket);

	for (int left = 1 + below(8); left; left--)
		run_race(&race);
	expect_no_completion(race.cq);
	for (int i = 0; i < RACERS; i++) {
		end_expect_quiet(race.from[i], 0);
		end_expect_quiet(race.to[i], 0);
	}
}
