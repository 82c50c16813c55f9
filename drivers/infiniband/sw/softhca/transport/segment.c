// SPDX-License-Identifier: GPL-2.0
/* Cutting a run into frames, and bearing with a local stack that is full. */
#include "transport/segment.h"
#include "wire/icrc.h"

/* Pauses double from 125 us to 4 ms, and come to about a quarter of a second. */
#define PAUSE_NS	(125 * NSEC_PER_USEC)
#define PAUSE_DOUBLINGS	5
#define REFUSALS_MAX	64

#define OVERTAKE_PAUSE_NS (50 * NSEC_PER_USEC)

/*
 * A packet that the local stack refuses is offered again after a pause. A
 * stack that refuses for too long is a broken link: from then on its refusals
 * are losses, so that RC times out and the other services complete.
 */
static bool counts_as_sent(struct shca_qp *qp, struct shca_engine *engine,
			   enum shca_tx_result result)
{
	if (result == SHCA_TX_SENT) {
		engine->refusals = 0;
		shca_count(qp->hca, SHCA_SENT_PKTS);
		return true;
	}
	if (result == SHCA_TX_LOST || engine->refusals == REFUSALS_MAX) {
		shca_count(qp->hca, SHCA_TX_DROPPED);
		return true;
	}
	shca_count(qp->hca, SHCA_TX_REFUSED);
	shca_engine_pause(engine, PAUSE_NS << min_t(u8, engine->refusals, PAUSE_DOUBLINGS));
	engine->refusals++;
	return false;
}

static bool send_packet(struct shca_qp *qp, struct shca_engine *engine,
			const struct shca_path *path, const struct shca_pkt *pkt,
			struct shca_cursor *payload)
{
	u32 len = shca_ip_len(path->route.ipv4) + shca_pkt_udp_payload(pkt);
	struct shca_frame *frame = shca_env_frame_alloc(engine, len);
	struct shca_cursor body;

	shca_engine_charge(engine, pkt->len);
	if (!frame)
		return counts_as_sent(qp, engine, SHCA_TX_BUSY);

	body = shca_cursor_plain(shca_pkt_build(frame->data, pkt), 0);
	if (!shca_copy(&body, payload, pkt->len)) {
		shca_env_frame_free(frame);
		return false;
	}
	shca_icrc_set(frame->data, len);
	return counts_as_sent(qp, engine, shca_env_xmit(qp->hca, path, frame));
}

/*
 * Returns how many packets of @run are gone. If not all, either @payload has
 * faulted or @engine is paused.
 */
u32 shca_send_run(struct shca_qp *qp, struct shca_engine *engine, const struct shca_path *path,
		  const struct shca_pkt *run, struct shca_cursor *payload)
{
	struct shca_pkt rest = *run, pkt;
	u32 sent = 0;

	lockdep_assert_held(&engine->lock);

	if (!shca_env_xmit_ready(engine)) {
		shca_engine_pause(engine, OVERTAKE_PAUSE_NS);
		return 0;
	}

	rest.route = &path->route;
	for (;;) {
		shca_pkt_head(&rest, &pkt, 1, qp->attr.mtu);
		if (!send_packet(qp, engine, path, &pkt, payload) || ++sent == run->npkts)
			break;
		shca_pkt_skip(&rest, 1, qp->attr.mtu);
	}
	shca_env_xmit_done(engine);
	return sent;
}
