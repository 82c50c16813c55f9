// SPDX-License-Identifier: GPL-2.0
/* What happens around the QPs: time, the links, memory, pages and injected faults. */
#include "scene.h"

void conditions_wait(struct end *end)
{
	if (maybe(40)) {
		for (u32 events = 1 + input_below(4); events; events--)
			env_step();
		return;
	}
	env_run_for(PICK(0, RIG_LINK_NS, 4 * RIG_LINK_NS, 4 * RIG_LINK_NS, 300 * NSEC_PER_USEC,
			 2 * NSEC_PER_MSEC, 20 * NSEC_PER_MSEC, 70 * NSEC_PER_MSEC));
}

static void change_link(void)
{
	scene.refusals = PICK(0, 0, 10, 50, 100);
	scene.refusal = PICK(SHCA_TX_BUSY, SHCA_TX_BUSY, SHCA_TX_LOST);
	rig.unready = PICK(0, 0, 25);
	rig.batch = PICK(0, 1, 6, 127);
	rig.merge = PICK(0, 50, 100);
}

static void change_host(void)
{
	env.latency = PICK(0, 0, 5000, 2 * NSEC_PER_MSEC);
	env.switches = PICK(0, 5, 30);
	env.no_worker = maybe(12);
	env.alloc_failures = PICK(0, 0, 0, 15);
	env.over_limit = maybe(12);
	env.exhausted = maybe(8);
	rig.fault_ns = PICK(0, 30000, 3 * NSEC_PER_MSEC, 70 * NSEC_PER_MSEC);
}

static void change_device(struct shca_hca *hca)
{
	hca->down = maybe(20);
	hca->mtu = PICK(SHCA_MAX_MTU, 1024);
	hca->taps &= ~BIT(SHCA_TAP_CAPTURE);
	hca->taps |= maybe(30) ? BIT(SHCA_TAP_CAPTURE) : 0;
	rig.notes_repeat = maybe(50);
	scene.lazy = maybe(25);
}

void conditions_change(struct end *end)
{
	switch (input_below(8)) {
	case 0 ... 1:
		change_link();
		break;
	case 2 ... 4:
		change_host();
		break;
	case 5:
		change_device(end->qp->hca);
		break;
	case 6:
		rig.local = !rig.local;
		break;
	default:
		scene.deaf = !scene.deaf;
	}
	TRACE("local %d, deaf %d, refusals %u%%, latency %u, over the limit %d, exhausted %d",
	      rig.local, scene.deaf, scene.refusals, env.latency, env.over_limit, env.exhausted);
}

void conditions_inject(struct end *end)
{
	struct shca_hca *hca = end->qp->hca;
	struct shca_injection *injection;

	hca->injection = NULL;
	hca->taps &= ~BIT(SHCA_TAP_INJECTION);
	if (!maybe(60))
		return;

	injection = env_keep(sizeof(*injection));
	injection->status = IB_WC_REM_OP_ERR;
	injection->delay_us = PICK(1, 300, 30000);
	injection->qpn = maybe(20) ? end->qp->qpn : 0;
	injection->verbs = maybe(20) ? input_byte() << 1 : 0;
	injection->services = maybe(20) ? input_byte() : 0;
	for (u32 rules = 1 + input_below(3); rules; rules--) {
		enum shca_injected fault = input_below(SHCA_INJECT_CREATE);

		TRACE("fault %u is injected", fault);
		if (fault == SHCA_INJECT_OVERRUN || maybe(30))
			injection->rules[fault].nth = 1 + input_below(20);
		else
			injection->rules[fault].ppm = PICK(SHCA_PPM / 20, SHCA_PPM / 3);
		if (fault < SHCA_INJECT_RNR)
			hca->taps |= BIT(SHCA_TAP_INJECTION);
	}
	hca->injection = injection;
}

/* NULL if there is none, or its region has gone. */
static struct loan *latest_loan(struct side *side)
{
	struct loan *loan = side->loan_count ? &side->loans[side->loan_count - 1] : NULL;

	return loan && !loan->deregistered ? loan : NULL;
}

static void evict(struct rig_mr *mr, u32 offset, enum rig_page state)
{
	if (!mr->state)
		return;
	TRACE("key %#x loses pages from byte %u on", mr->key.value, offset);
	rig_set_pages(mr, offset, mr->key.extent.length - offset, state);
}

void conditions_evict(struct end *end)
{
	struct loan *loan = latest_loan(end->side);
	struct rig_mr *mr = loan && maybe(40) ? loan->mr : end->side->paged;
	u32 offset = maybe(50) ? input_below(mr->key.extent.length) : 0;

	evict(mr, offset, PICK(RIG_ABSENT, RIG_ABSENT, RIG_READABLE, RIG_UNMAPPED));
}

/* Between a check and the copy that it was for. */
void conditions_ambush(struct end *end)
{
	scene.ambushed = end->side;
	scene.unlocks_left = input_below(maybe(30) ? 64 : 12);
}

/* At every unlock. */
void conditions_other_cpu(void)
{
	struct loan *loan;

	lending_watch();
	if (!scene.ambushed || scene.unlocks_left--)
		return;
	loan = latest_loan(scene.ambushed);
	if (loan && loan->exported)
		lending_revoke_export(loan);
	evict(loan && loan->mr->state ? loan->mr : scene.ambushed->paged, 0, RIG_ABSENT);
	scene.ambushed = NULL;
}

/* Ends all that may rightly keep an engine busy for ever. */
void conditions_calm(void)
{
	env.other_cpu = lending_watch;
	env_after_read = NULL;
	env.over_limit = false;
	env.exhausted = false;
	scene.refusals = 0;
	for (u32 i = 0; i < rig.qps; i++)
		rig.qp[i]->qp.attr.rnr_retry = min(rig.qp[i]->qp.attr.rnr_retry, 6);
}
