// SPDX-License-Identifier: GPL-2.0
/* All that goes wrong around the transport in one run: the link, the clock and the memory. */
#include "sim.h"

/* So that seven retries are always enough, and to run out of them is a bug. */
#define LOSSES_PER_PACKET 2

static struct weather {
	/* In percent. */
	u32 drop;
	u32 corrupt;
	u32 duplicate;
	u32 reorder;
	u32 busy;

	u32 delay;
	u64 last_arrival;
	u32 switches;
	u32 switch_interval;
	struct env_event switch_event;
	u32 captures;
	struct env_event capture_event;
	u32 polls;
	struct env_event poll_event;
	u8 losses[1 << 14];	/* by a hash of the packet's QP and PSN */
} weather;

static bool happens(u32 percent)
{
	return rng_percent(&env.rng, percent);
}

static bool may_lose(const struct shca_frame *frame)
{
	struct shca_route route;
	struct shca_pkt pkt;
	u32 slot;

	CHECK_THAT(shca_pkt_parse(frame, &route, &pkt), "a malformed frame was sent");
	slot = pkt.psn + 1021 * (2 * pkt.dest_qpn + shca_verb_is_response(pkt.verb));
	slot %= ARRAY_SIZE(weather.losses);
	if (weather.losses[slot] == LOSSES_PER_PACKET)
		return false;
	weather.losses[slot]++;
	return true;
}

static enum shca_tx_result discard(struct shca_frame *frame, enum shca_tx_result result)
{
	rig_trace_frame(result == SHCA_TX_BUSY ? "refused" : "lost", frame);
	shca_env_frame_free(frame);
	return result;
}

static u32 lateness(u32 most)
{
	return rng_range(&env.rng, 0, most >> rng_range(&env.rng, 0, 10));
}

static enum shca_tx_result xmit(struct shca_frame *frame)
{
	u64 arrival = env.now + rng_range(&env.rng, weather.delay / 2, weather.delay);

	if (happens(weather.busy))
		return discard(frame, SHCA_TX_BUSY);
	if (happens(weather.drop) && may_lose(frame))
		return discard(frame, happens(10) ? SHCA_TX_LOST : SHCA_TX_SENT);

	rig_trace_frame("sent", frame);
	/* A copy may turn up long after its request has completed. */
	if (happens(weather.duplicate))
		rig_deliver_after(env_frame(frame->data, frame->len),
				  weather.delay + lateness(50 * NSEC_PER_MSEC));
	if (happens(weather.corrupt) && may_lose(frame)) {
		u32 bit = rng_range(&env.rng, 0, 8 * frame->len - 1);

		frame->data[bit / 8] ^= BIT(bit % 8);
	}

	weather.last_arrival = max(weather.last_arrival, arrival);
	arrival = weather.last_arrival;
	if (happens(weather.reorder))
		arrival += lateness(4 * NSEC_PER_MSEC);
	rig_deliver_after(frame, arrival - env.now);
	return SHCA_TX_SENT;
}

static void switch_links(struct env_event *event)
{
	rig.local = !rig.local;
	TRACE("now on the %s", rig.local ? "local link" : "wire");
	if (weather.switches--)
		env_schedule(event, rng_range(&env.rng, 0, weather.switch_interval), switch_links);
}

static void trace_capture(const struct shca_frame *frame)
{
	rig_trace_frame("captured", frame);
}

static void start_or_end_a_capture(struct env_event *event)
{
	rig.node[happens(50)].hca.taps = happens(35) ? BIT(SHCA_TAP_CAPTURE) : 0;
	if (weather.captures--)
		env_schedule(event, rng_range(&env.rng, 0, weather.switch_interval),
			     start_or_end_a_capture);
}

/* A program that spins on its CQs, in fits and starts. */
static void spin(struct env_event *event)
{
	for (u32 i = 0; i < rig.qps; i++) {
		rig_help(rig.qp[i]->send_cq, 3000);
		rig_help(rig.qp[i]->recv_cq, 3000);
	}
	if (weather.polls--)
		env_schedule(event, happens(90) ? 500 : lateness(2 * NSEC_PER_MSEC), spin);
}

static u32 pick_rate(void)
{
	return RNG_PICK(&env.rng, 0, 0, 1, 5, 25);
}

void weather_make(void)
{
	weather = (struct weather) { .delay = RNG_PICK(&env.rng, 1000, 20000, 500000) };
	rig.xmit = xmit;
	env.latency = RNG_PICK(&env.rng, 0, 5000, 100000, 2000000);
	env.two_cpus = happens(60);
	env.switches = RNG_PICK(&env.rng, 0, 0, 2, 20);
	env.alloc_failures = RNG_PICK(&env.rng, 0, 0, 1, 15);
	weather.busy = pick_rate();
	rig.unready = pick_rate();
	rig.batch = RNG_PICK(&env.rng, 0, 1, 6, 127);
	rig.merge = RNG_PICK(&env.rng, 0, 50, 100);

	if (happens(75)) {
		weather.drop = pick_rate();
		weather.corrupt = pick_rate() / 2;
		weather.duplicate = pick_rate();
		weather.reorder = pick_rate();
	}
	sim.lossy = weather.drop || weather.corrupt || weather.duplicate || weather.reorder;

	weather.polls = RNG_PICK(&env.rng, 0, 100, 1000);
	env_schedule(&weather.poll_event, 0, spin);

	sim.switching = happens(30);
	sim.capturing = happens(20);
	rig.local = happens(sim.switching || sim.capturing ? 50 : 15);
	weather.switch_interval = RNG_PICK(&env.rng, 20000, 300000, 5000000);
	if (sim.switching) {
		weather.switches = rng_range(&env.rng, 1, 200);
		rig.fickle = RNG_PICK(&env.rng, 0, 0, 2, 20);
		switch_links(&weather.switch_event);
	}
	if (sim.capturing) {
		rig.capture = trace_capture;
		weather.captures = rng_range(&env.rng, 1, 200);
		start_or_end_a_capture(&weather.capture_event);
	}
	TRACE("drop %u%%, corrupt %u%%, duplicate %u%%, reorder %u%%, busy %u%%, no memory %u%%",
	      weather.drop, weather.corrupt, weather.duplicate, weather.reorder, weather.busy,
	      env.alloc_failures);
}
