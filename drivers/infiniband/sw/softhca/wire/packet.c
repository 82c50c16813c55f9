// SPDX-License-Identifier: GPL-2.0
/* Cutting runs into packets, and building and parsing transport headers (IBA 9.2, 9.3). */
#include "caps.h"
#include "wire/icrc.h"
#include "wire/packet.h"

#define BTH_SOLICITED	0x80
#define BTH_MIGRATED	0x40	/* always set by a QP without an alternate path */
#define BTH_PAD_SHIFT	4
#define BTH_VERSION	0x0f
#define BTH_ACK_REQ	BIT(31)
#define BTH_SKIP	BIT(25)
#define BTH_TOLERANT	BIT(24)
#define PKEY_BASE	0x7fff
#define FETH_TYPE	0x0f
#define FETH_LEVEL	0x03
#define FETH_LEVEL_SHIFT 4

/* Keep the first @npkts packets of @run, or all of it if it has no more. */
void shca_pkt_trim(struct shca_pkt *run, u32 npkts, u32 mtu)
{
	if (npkts >= run->npkts)
		return;
	run->flags &= SHCA_FIRST | SHCA_TOLERANT;
	run->npkts = npkts;
	run->len = npkts * mtu;
}

void shca_pkt_head(const struct shca_pkt *run, struct shca_pkt *head, u32 npkts, u32 mtu)
{
	*head = *run;
	shca_pkt_trim(head, npkts, mtu);
}

/* Drop packets from the start of @run, which must have more than that. */
void shca_pkt_skip(struct shca_pkt *run, u32 npkts, u32 mtu)
{
	if (npkts)
		run->flags &= ~SHCA_FIRST;
	run->psn = (run->psn + npkts) & SHCA_PSN_MASK;
	run->npkts -= npkts;
	run->len -= npkts * mtu;
}

/* Every packet but a message's last is full, and only an only packet may be empty. */
bool shca_pkt_fits_mtu(const struct shca_pkt *run, u32 mtu)
{
	if (!(run->flags & SHCA_LAST))
		return run->len == run->npkts * mtu;
	if (!run->len && !(run->flags & SHCA_FIRST))
		return false;
	return shca_packets_for(run->len, mtu) == run->npkts;
}

static u32 headers_len(struct shca_opcode op)
{
	return SHCA_BTH_LEN +
	       (op.headers & SHCA_DETH ? 8 : 0) +
	       (op.headers & SHCA_XRCETH ? 4 : 0) +
	       (op.headers & SHCA_FETH ? 4 : 0) +
	       (op.headers & SHCA_RETH ? 16 : 0) +
	       (op.headers & SHCA_ATOMIC_ETH ? 28 : 0) +
	       (op.headers & SHCA_AETH ? 4 : 0) +
	       (op.headers & SHCA_ATOMIC_ACK_ETH ? 8 : 0) +
	       (op.flags & (SHCA_IMM | SHCA_INV) ? 4 : 0);
}

static u32 udp_payload(struct shca_opcode op, u32 len)
{
	return headers_len(op) + ALIGN(len, 4) + SHCA_ICRC_LEN;
}

/* The bytes of a single packet from its BTH to its ICRC. */
u32 shca_pkt_udp_payload(const struct shca_pkt *pkt)
{
	u8 opcode = shca_opcode_for(pkt->service, pkt->verb, pkt->flags);

	return udp_payload(shca_opcode_meaning(opcode), pkt->len);
}

static void put32(u8 **at, u32 value)
{
	put_unaligned_be32(value, *at);
	*at += sizeof(value);
}

static void put64(u8 **at, u64 value)
{
	put_unaligned_be64(value, *at);
	*at += sizeof(value);
}

static u32 get32(u8 **at)
{
	*at += sizeof(u32);
	return get_unaligned_be32(*at - sizeof(u32));
}

static u64 get64(u8 **at)
{
	*at += sizeof(u64);
	return get_unaligned_be64(*at - sizeof(u64));
}

static u8 *build_extended(u8 *at, const struct shca_pkt *pkt, struct shca_opcode op)
{
	if (op.headers & SHCA_DETH) {
		put32(&at, pkt->qkey);
		put32(&at, pkt->src_qpn & SHCA_QPN_MASK);
	}
	if (op.headers & SHCA_XRCETH)
		put32(&at, pkt->srqn & SHCA_SRQN_MASK);
	if (op.headers & SHCA_FETH)
		put32(&at, (pkt->flush_level & FETH_LEVEL) << FETH_LEVEL_SHIFT |
			   (pkt->flush_type & FETH_TYPE));
	if (op.headers & (SHCA_RETH | SHCA_ATOMIC_ETH)) {
		put64(&at, pkt->va);
		put32(&at, pkt->rkey);
	}
	if (op.headers & SHCA_RETH)
		put32(&at, pkt->dma_len);
	if (op.headers & SHCA_ATOMIC_ETH) {
		put64(&at, pkt->value);
		put64(&at, pkt->compare);
	}
	if (op.headers & SHCA_AETH)
		put32(&at, (u32)pkt->syndrome << 24 | (pkt->msn & SHCA_PSN_MASK));
	if (op.headers & SHCA_ATOMIC_ACK_ETH)
		put64(&at, pkt->value);
	if (op.flags & SHCA_IMM)
		put32(&at, be32_to_cpu(pkt->imm));
	if (op.flags & SHCA_INV)
		put32(&at, pkt->inv_rkey);
	return at;
}

/*
 * Write the transport headers and the pad of a single packet, and return where
 * its payload goes. The packet takes shca_pkt_udp_payload() bytes.
 */
u8 *shca_pkt_build(u8 *at, const struct shca_pkt *pkt)
{
	u8 opcode = shca_opcode_for(pkt->service, pkt->verb, pkt->flags);
	struct shca_opcode op = shca_opcode_meaning(opcode);
	u32 pad = -pkt->len & 3;
	u32 bits = BTH_MIGRATED | pad << BTH_PAD_SHIFT;

	if (pkt->flags & SHCA_SOLICITED)
		bits |= BTH_SOLICITED;

	put32(&at, (u32)opcode << 24 | bits << 16 | SHCA_DEFAULT_PKEY);
	put32(&at, pkt->dest_qpn & SHCA_QPN_MASK);
	put32(&at, (pkt->flags & SHCA_ACK_REQ ? BTH_ACK_REQ : 0) |
		   (pkt->flags & SHCA_SKIP ? BTH_SKIP : 0) |
		   (pkt->flags & SHCA_TOLERANT ? BTH_TOLERANT : 0) | (pkt->psn & SHCA_PSN_MASK));
	at = build_extended(at, pkt, op);
	memset(at + pkt->len, 0, pad);
	return at;
}

static u8 *parse_extended(u8 *at, struct shca_pkt *pkt, struct shca_opcode op)
{
	u32 word;

	if (op.headers & SHCA_DETH) {
		pkt->qkey = get32(&at);
		pkt->src_qpn = get32(&at) & SHCA_QPN_MASK;
	}
	if (op.headers & SHCA_XRCETH)
		pkt->srqn = get32(&at) & SHCA_SRQN_MASK;
	if (op.headers & SHCA_FETH) {
		word = get32(&at);
		pkt->flush_type = word & FETH_TYPE;
		pkt->flush_level = word >> FETH_LEVEL_SHIFT & FETH_LEVEL;
	}
	if (op.headers & (SHCA_RETH | SHCA_ATOMIC_ETH)) {
		pkt->va = get64(&at);
		pkt->rkey = get32(&at);
	}
	if (op.headers & SHCA_RETH)
		pkt->dma_len = get32(&at);
	if (op.headers & SHCA_ATOMIC_ETH) {
		pkt->value = get64(&at);
		pkt->compare = get64(&at);
	}
	if (op.headers & SHCA_AETH) {
		word = get32(&at);
		pkt->syndrome = word >> 24;
		pkt->msn = word & SHCA_PSN_MASK;
	}
	if (op.headers & SHCA_ATOMIC_ACK_ETH)
		pkt->value = get64(&at);
	if (op.flags & SHCA_IMM)
		pkt->imm = cpu_to_be32(get32(&at));
	if (op.flags & SHCA_INV)
		pkt->inv_rkey = get32(&at);
	return at;
}

/*
 * Return the payload of the current packet of @frame, or NULL if it is malformed
 * or of another partition. A reserved opcode parses, since RC answers it with a
 * NAK. The ICRC is not checked here.
 */
u8 *shca_pkt_parse(const struct shca_frame *frame, struct shca_route *route,
		   struct shca_pkt *pkt)
{
	u32 len, overhead, word;
	struct shca_opcode op;
	u8 *at;

	if (!shca_ip_parse(frame->data, frame->len, route))
		return NULL;
	at = shca_frame_packet(frame, &len);
	if (len < SHCA_BTH_LEN || len % 4 || at[1] & BTH_VERSION)
		return NULL;

	op = shca_opcode_meaning(at[0]);
	overhead = udp_payload(op, 0) + (at[1] >> BTH_PAD_SHIFT & 3);
	if (len < overhead || len - overhead > SHCA_MAX_MTU)
		return NULL;

	*pkt = (struct shca_pkt) {
		.route = route,
		.service = shca_opcode_service(at[0]),
		.verb = op.verb,
		.flags = op.flags | (at[1] & BTH_SOLICITED ? SHCA_SOLICITED : 0),
		.vlan = frame->vlan,
		.npkts = 1,
		.len = len - overhead,
	};
	if ((get32(&at) & PKEY_BASE) != (SHCA_DEFAULT_PKEY & PKEY_BASE))
		return NULL;
	pkt->dest_qpn = get32(&at) & SHCA_QPN_MASK;
	word = get32(&at);
	pkt->psn = word & SHCA_PSN_MASK;
	pkt->flags |= (word & BTH_ACK_REQ ? SHCA_ACK_REQ : 0) | (word & BTH_SKIP ? SHCA_SKIP : 0) |
		      (word & BTH_TOLERANT ? SHCA_TOLERANT : 0);
	return parse_extended(at, pkt, op);
}
