// SPDX-License-Identifier: GPL-2.0
/* The two links between the nodes, without faults. */
#include "rig.h"
#include "wire/batch.h"

struct journey {
	struct list_head node;
	struct env_event arrival;
	struct shca_frame *frame;
};

/* From the ranges that are set aside for documentation. */
static void node_gid(u32 index, u8 *gid)
{
	static const u8 ipv4[SHCA_GID_LEN] = { [10] = 0xff, 0xff, 192, 0, 2 };
	static const u8 ipv6[SHCA_GID_LEN] = { 0x20, 0x01, 0x0d, 0xb8 };

	memcpy(gid, rig.ipv6 ? ipv6 : ipv4, SHCA_GID_LEN);
	gid[SHCA_GID_LEN - 1] = index + 1;
}

/* To the other node. */
struct shca_path rig_path(const struct rig_node *from)
{
	struct shca_path path = { .route = { .sport = 0xc123, .hop_limit = 64 } };

	path.route.ipv4 = !rig.ipv6;
	node_gid(from != rig.node, path.route.sgid);
	node_gid(from == rig.node, path.route.dgid);
	return path;
}

static struct shca_qp *find_qp(const u8 *gid, u32 qpn)
{
	u8 own[SHCA_GID_LEN];

	for (u32 i = 0; i < rig.qps; i++) {
		if (rig.qp[i]->qp.qpn != qpn)
			continue;
		node_gid(rig.qp[i]->node - rig.node, own);
		if (!memcmp(own, gid, SHCA_GID_LEN))
			return &rig.qp[i]->qp;
	}
	return NULL;
}

void rig_trace_frame(const char *fate, const struct shca_frame *frame)
{
	static const char * const verbs[] = {
		"reserved", "SEND", "WRITE", "READ", "CMP_SWAP", "FETCH_ADD", "FLUSH",
		"ATOMIC_WRITE", "READ_RESPONSE", "ACK", "ATOMIC_ACK",
	};
	struct shca_route route;
	struct shca_pkt pkt;

	if (test_tracing && shca_pkt_parse(frame, &route, &pkt))
		TRACE("%-9s to qp %#x: psn %06x %s flags %#x len %u dma_len %u syndrome %#x", fate,
		      pkt.dest_qpn, pkt.psn, verbs[pkt.verb], pkt.flags, pkt.len, pkt.dma_len,
		      pkt.syndrome);
}

/* A frame with a good ICRC. Without @payload, it carries whatever was in memory. */
struct shca_frame *rig_forge(const struct shca_pkt *pkt, const void *payload)
{
	u32 size = shca_pkt_udp_payload(pkt);
	struct shca_frame *frame = env_frame(NULL, shca_ip_len(pkt->route->ipv4) + size);
	u8 *body;

	frame->len = 0;
	body = shca_batch_begin(frame, pkt, size, 1);
	if (payload)
		memcpy(body, payload, pkt->len);
	shca_batch_end(frame, size, 1);
	shca_batch_close(frame, pkt->route);
	return frame;
}

/* Takes over @frame, all of whose packets are for one engine. */
static void receive(struct shca_frame *frame)
{
	struct shca_qp *qp = NULL;
	struct shca_route route;
	struct shca_pkt pkt;
	bool parsed;

	do {
		parsed = shca_pkt_parse(frame, &route, &pkt);
	} while (!parsed && shca_batch_next(frame));
	if (parsed)
		qp = find_qp(route.dgid, pkt.dest_qpn);
	rig_trace_frame(qp ? "arrives" : "discarded", frame);
	if (!qp) {
		if (parsed)
			shca_explain_no_qp(&rig.node->hca, NULL, &pkt);
		else
			shca_explain_stray(&rig.node->hca, "a packet is malformed");
		shca_env_frame_free(frame);
		return;
	}
	local_bh_disable();
	if (!shca_qp_deliver(qp, frame, &pkt))
		shca_env_frame_free(frame);
	local_bh_enable();
}

/* Takes over @frame. */
void rig_receive(struct shca_frame *frame)
{
	struct shca_frame rest;

	while (frame->more && shca_batch_split(frame, &rest)) {
		struct shca_frame *part = env_frame(frame->data, frame->len);
		u8 *data = part->data;

		*part = *frame;
		part->data = data;
		receive(part);
		*frame = rest;
	}
	receive(frame);
}

static struct shca_frame *end_journey(struct journey *journey)
{
	struct shca_frame *frame = journey->frame;

	env_cancel(&journey->arrival);
	list_del(&journey->node);
	shca_env_free(journey);
	return frame;
}

/* The next packet may come a little early, to share the frame. */
static void arrive(struct env_event *event)
{
	struct shca_frame *frame = end_journey(container_of(event, struct journey, arrival));

	while (rig.merge && !list_empty(&rig.travelling) && rng_percent(&env.rng, rig.merge)) {
		struct journey *next = list_first_entry(&rig.travelling, struct journey, node);
		struct shca_frame *both = rig_merge(frame, next->frame);

		if (!both)
			break;
		shca_env_frame_free(end_journey(next));
		shca_env_frame_free(frame);
		frame = both;
	}
	rig_receive(frame);
}

void rig_deliver_after(struct shca_frame *frame, u64 delay)
{
	struct journey *journey = env_alloc_surely(sizeof(*journey));

	*journey = (struct journey) { .frame = frame };
	list_add_tail(&journey->node, &rig.travelling);
	env_schedule(&journey->arrival, delay, arrive);
	/* As on a NIC with one queue. Two CPUs would reorder the packets of a flow. */
	journey->arrival.serial = true;
}

void rig_clear_link(void)
{
	struct journey *journey, *next;

	list_for_each_entry_safe(journey, next, &rig.travelling, node)
		shca_env_frame_free(end_journey(journey));
}

u32 shca_env_xmit_room(struct shca_qp *qp, struct shca_engine *engine,
		       const struct shca_path *path, u32 size, u32 wanted)
{
	return rng_percent(&env.rng, rig.unready) ? 0 : min3(1 + rig.batch, 65000 / size, wanted);
}

static enum shca_tx_result xmit_packet(struct shca_frame *frame)
{
	CHECK(frame->len <= SHCA_MAX_MTU + SHCA_MAX_OVERHEAD);
	if (rig.xmit)
		return rig.xmit(frame);
	rig_deliver_after(frame, RIG_LINK_NS);
	return SHCA_TX_SENT;
}

/* A batch is refused whole, though some of its packets may have gone. */
enum shca_tx_result shca_env_xmit(struct shca_qp *qp, struct shca_engine *engine,
				  const struct shca_path *path, struct shca_frame *frame)
{
	enum shca_tx_result result;

	CHECK(shca_ip_is_ours(frame->data, path->route.ipv4, frame->len));
	rig.frames++;
	do {
		result = xmit_packet(rig_segment(frame));
	} while (result != SHCA_TX_BUSY && shca_batch_next(frame));
	shca_env_frame_free(frame);
	return result;
}

void shca_env_forget_route(struct shca_engine *engine)
{
}

bool shca_env_local_peer(struct shca_hca *hca, const struct shca_path *path, u32 qpn,
			 struct shca_qp **peer, u16 *vlan)
{
	*vlan = SHCA_NO_VLAN;
	*peer = find_qp(path->route.dgid, qpn);
	if (rig.fickle && rng_percent(&env.rng, rig.fickle))
		rig.local = !rig.local;
	return rig.local;
}
