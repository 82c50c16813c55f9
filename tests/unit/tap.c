// SPDX-License-Identifier: GPL-2.0
/* A wire that delivers nothing: the test reads what is sent, and makes up what arrives. */
#include "pair.h"
#include "wire/icrc.h"

static struct tapped packets[512];
static struct tap {
	u32 sent;
	u32 read;
	u32 refuse_at;
	u32 refusals;
} tap;

static enum shca_tx_result record(struct shca_frame *frame)
{
	struct tapped *packet = &packets[tap.sent];
	struct shca_route route;
	u8 *payload;

	if (tap.refusals && tap.sent == tap.refuse_at) {
		tap.refusals--;
		shca_env_frame_free(frame);
		return SHCA_TX_BUSY;
	}
	CHECK(tap.sent++ < ARRAY_SIZE(packets));
	rig_trace_frame("sent", frame);
	payload = shca_pkt_parse(frame, &route, &packet->pkt);
	CHECK(payload && shca_icrc_ok(frame) && packet->pkt.len <= PAIR_MTU);
	memcpy(packet->payload, payload, packet->pkt.len);
	packet->pkt.route = NULL;
	packet->when = env.now;
	shca_env_frame_free(frame);
	return SHCA_TX_SENT;
}

void tap_insert(void)
{
	tap = (struct tap) {};
	rig.xmit = record;
}

/* Take @after more frames, and then be busy for @count. */
void tap_refuse(u32 after, u32 count)
{
	tap.refuse_at = tap.sent + after;
	tap.refusals = count;
}

/* Once the workers have run. */
u32 tap_waiting(void)
{
	env_run_for(0);
	return tap.sent - tap.read;
}

/* From the peer of @to. A request names the first @len bytes of the region of @b. */
struct shca_pkt tap_packet(const struct rig_qp *to, u8 verb, u8 flags, u32 psn, u32 len)
{
	return (struct shca_pkt) {
		.route = &(to == a ? b : a)->attr.path.route,
		.service = to->qp.service,
		.verb = verb,
		.flags = flags,
		.dest_qpn = to->qp.qpn,
		.psn = psn,
		.npkts = 1,
		.len = verb == SHCA_READ ? 0 : len,
		.qkey = RIG_QKEY,
		.va = b_mr->key.extent.iova,
		.rkey = b_mr->key.value,
		.dma_len = len,
	};
}

/* Its payload is the start of the region of @a. */
void tap_inject(struct shca_pkt pkt)
{
	u8 payload[SHCA_MAX_MTU];

	rig_mr_read(a_mr, 0, payload, pkt.len);
	rig_receive(rig_forge(&pkt, payload));
}

void tap_ack(u32 psn, u8 syndrome)
{
	struct shca_pkt pkt = tap_packet(a, SHCA_ACK, SHCA_ONLY, psn, 0);

	pkt.syndrome = syndrome;
	tap_inject(pkt);
}

/* Lets time pass until there is a packet. */
const struct tapped *tap_expect(const char *file, int line, u8 verb, u32 psn)
{
	while (tap.read == tap.sent)
		if (!env_step())
			test_fail(file, line, "no packet comes");
	test_check_eq(file, line, "verb", packets[tap.read].pkt.verb, verb);
	test_check_eq(file, line, "psn", packets[tap.read].pkt.psn, psn);
	return &packets[tap.read++];
}
