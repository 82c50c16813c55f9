// SPDX-License-Identifier: GPL-2.0
/* Deciding when a fault strikes, and what it does to a packet. */
#include "transport/explain.h"
#include "transport/inject.h"

/* Packets that one engine holds back. More are lost. */
#define DELAYED_MAX 4096

static_assert(SHCA_INJECTED_DROPS + SHCA_INJECT_OVERRUN == SHCA_INJECTED_OVERRUNS);

struct delayed {
	struct list_head node;
	struct shca_qp *qp;
	struct shca_frame *frame;
	struct shca_path path;
	u64 due;
	bool local;
	bool overtakable;	/* it goes right behind the next packet, if that comes sooner */
};

static u32 dice(const struct shca_injection *injection, u32 stream, u64 chance)
{
	const u32 secret[4] = { injection->seed, stream, chance >> 32 };

	return shca_env_hash(secret, chance);
}

/* A decision depends on the seed and on how many chances came before, and on nothing else. */
bool shca_injection_strikes(struct shca_injection *injection, enum shca_injected fault,
			    bool response)
{
	struct shca_rule *rule = &injection->rules[fault];

	if (rule->nth)
		return atomic64_fetch_add(1, &rule->chances[0]) + 1 == rule->nth;
	return rule->ppm && dice(injection, 2 * fault + response,
				 atomic64_fetch_add(1, &rule->chances[response])) % SHCA_PPM <
			    rule->ppm;
}

bool shca_injection_covers(const struct shca_injection *injection, const struct shca_qp *qp)
{
	return (!injection->qpn || injection->qpn == qp->qpn) &&
	       (!injection->services || injection->services & BIT(qp->service)) &&
	       (!injection->cgroup || shca_env_in_cgroup(qp, injection->cgroup));
}

bool shca_inject_into(struct shca_injection *injection, struct shca_qp *qp,
		      enum shca_injected fault, u8 verb)
{
	if ((injection->verbs && !(injection->verbs & BIT(verb)) && fault != SHCA_INJECT_OVERRUN) ||
	    !shca_injection_covers(injection, qp) ||
	    !shca_injection_strikes(injection, fault, shca_verb_is_response(verb)))
		return false;
	shca_qp_count(qp, SHCA_INJECTED_DROPS + fault);
	return true;
}

/* The headers are spared, so that it is the ICRC of the right QP that finds it. */
static void corrupt(const struct shca_injection *injection, struct shca_frame *frame,
		    const struct shca_pkt *pkt)
{
	u32 bit = dice(injection, 2 * SHCA_INJECTIONS, pkt->psn) % (8 * (pkt->len + sizeof(u32)));

	frame->data[frame->len - 1 - bit / 8] ^= BIT(bit % 8);
}

static void duplicate(struct shca_outbox *box, const struct shca_frame *frame)
{
	struct shca_frame *copy = shca_env_frame_alloc(box->engine, frame->len);

	if (!copy)
		return;
	memcpy(copy->data, frame->data, frame->len);
	copy->len = frame->len;
	shca_frame_send(box, copy, 1);
}

static void hold_back(struct shca_outbox *box, struct shca_frame *frame, u64 ns, bool overtakable)
{
	struct shca_engine *engine = box->engine;
	struct delayed *held = engine->delayed_count < DELAYED_MAX ?
			       shca_env_alloc(box->qp, sizeof(*held)) : NULL;

	if (!held) {
		shca_qp_count(box->qp, SHCA_TX_DROPPED);
		shca_env_frame_free(frame);
		return;
	}
	*held = (struct delayed) {
		.qp = box->qp,
		.frame = frame,
		.path = *box->path,
		.due = shca_env_now() + ns,
		.local = engine->local,
		.overtakable = overtakable,
	};
	list_add_tail(&held->node, &engine->delayed);
	engine->delayed_count++;
}

static void let_go(struct shca_engine *engine, struct delayed *held, bool send)
{
	struct shca_outbox box = { held->qp, engine, &held->path };

	list_del(&held->node);
	engine->delayed_count--;
	/* Each datagram has a peer of its own, and so a link of its own. */
	if (send && held->qp->service == SHCA_UD)
		engine->local = held->local;
	if (send)
		shca_frame_send(&box, held->frame, 1);
	else
		shca_env_frame_free(held->frame);
	shca_env_free(held);
}

static struct delayed *waiting_to_be_overtaken(struct shca_engine *engine)
{
	struct delayed *last;

	if (!engine->delayed_count)
		return NULL;
	last = container_of(engine->delayed.prev, struct delayed, node);
	return last->overtakable ? last : NULL;
}

/* As shca_frame_send(), for a frame of one packet. */
bool shca_inject_packet(struct shca_outbox *box, struct shca_frame *frame)
{
	struct shca_injection *injection = rcu_dereference(box->qp->hca->injection);
	struct delayed *overtaken = waiting_to_be_overtaken(box->engine);
	struct shca_qp *qp = box->qp;
	struct shca_route route;
	struct shca_pkt pkt;
	bool sent = true;

	if (!injection || !shca_pkt_parse(frame, &route, &pkt))
		return shca_frame_send(box, frame, 1);
	if (shca_inject_into(injection, qp, SHCA_INJECT_DROP, pkt.verb)) {
		shca_explain_drop(qp, "the loss of %s with PSN %u was injected",
				  shca_verb_name(pkt.verb), pkt.psn);
		shca_env_frame_free(frame);
		return true;
	}
	if (shca_inject_into(injection, qp, SHCA_INJECT_CORRUPT, pkt.verb))
		corrupt(injection, frame, &pkt);
	if (shca_inject_into(injection, qp, SHCA_INJECT_DUPLICATE, pkt.verb))
		duplicate(box, frame);

	if (shca_inject_into(injection, qp, SHCA_INJECT_DELAY, pkt.verb))
		hold_back(box, frame, injection->delay_us * NSEC_PER_USEC, false);
	else if (!overtaken && shca_inject_into(injection, qp, SHCA_INJECT_REORDER, pkt.verb))
		hold_back(box, frame, injection->delay_us * NSEC_PER_USEC, true);
	else
		sent = shca_frame_send(box, frame, 1);
	if (overtaken)
		let_go(box->engine, overtaken, true);
	return sent;
}

/* At the end of a slice of an engine that holds packets back. */
void shca_inject_release(struct shca_engine *engine)
{
	u64 now = shca_env_now();
	struct delayed *held;

	while ((held = list_first_entry_or_null(&engine->delayed, struct delayed, node))) {
		if (held->due > now || engine->budget <= -SHCA_SLICE_BYTES) {
			shca_engine_wake_at(engine, held->due);
			return;
		}
		shca_engine_charge(engine, held->frame->len);
		let_go(engine, held, true);
	}
}

void shca_inject_forget(struct shca_engine *engine)
{
	struct delayed *held;

	while ((held = list_first_entry_or_null(&engine->delayed, struct delayed, node)))
		let_go(engine, held, false);
}
