/* SPDX-License-Identifier: GPL-2.0 */
/* The transport headers of a packet, or of a run of packets, in host form. */
#ifndef SHCA_WIRE_PACKET_H
#define SHCA_WIRE_PACKET_H

#include "wire/ip.h"
#include "wire/opcode.h"

#define SHCA_BTH_LEN		12
#define SHCA_PSN_MASK		0xffffffU
#define SHCA_PSN_WINDOW		0x800000U
#define SHCA_QPN_MASK		0xffffffU
#define SHCA_SRQN_MASK		0xffffffU
#define SHCA_GSI_QPN		1
#define SHCA_MAD_LEN		256
#define SHCA_MAD_BASE_VERSION	1
#define SHCA_MULTICAST_QPN	0xffffffU
#define SHCA_DEFAULT_PKEY	0xffff
#define SHCA_NO_VLAN		0xffff

/* The most that a frame adds to its payload: IPv6, UDP, BTH, XRCETH, RETH, immediate, ICRC. */
#define SHCA_MAX_OVERHEAD	(SHCA_IPV6_LEN + SHCA_UDP_LEN + SHCA_BTH_LEN + 4 + 16 + 4 + 4)

/* AETH syndromes (IBA 9.7.5.2): a kind, and five bits whose meaning depends on it. */
enum shca_syndrome {
	SHCA_AETH_KIND		= 0x60,
	SHCA_AETH_VALUE		= 0x1f,

	SHCA_AETH_ACK		= 0x00,
	SHCA_AETH_RNR		= 0x20,
	SHCA_AETH_NAK		= 0x60,

	SHCA_ACK_NO_CREDITS	= 0x1f,
	SHCA_NAK_SEQUENCE	= 0x60,
	SHCA_NAK_INVALID	= 0x61,
	SHCA_NAK_ACCESS		= 0x62,
	SHCA_NAK_OPERATION	= 0x63,
	SHCA_NAK_REFUSED	= 0x7f,	/* ours, and only for a request that is SHCA_TOLERANT */
};

enum shca_flush {
	SHCA_FLUSH_GLOBAL	= BIT(0),	/* placement types */
	SHCA_FLUSH_PERSISTENT	= BIT(1),
	SHCA_FLUSH_RANGE	= 0,		/* selectivity levels */
	SHCA_FLUSH_REGION	= 1,
};

/*
 * A run of @npkts consecutive packets of one message, which carry @len bytes
 * together. SHCA_FIRST describes the run's first packet, SHCA_TOLERANT all, and
 * the other flags its last. Only the fields of the opcode's headers are meaningful.
 */
struct shca_pkt {
	const struct shca_route *route;
	u8 service;
	u8 verb;
	u8 flags;
	u8 syndrome;
	u8 flush_type;
	u8 flush_level;
	u16 vlan;
	u32 dest_qpn;
	u32 psn;
	u32 npkts;
	u32 len;
	union {
		__be32 imm;
		u32 inv_rkey;
	};
	u32 msn;
	union {
		u32 qkey;
		u32 srqn;
	};
	u32 src_qpn;
	u32 rkey;
	u32 dma_len;
	u64 va;
	u64 compare;
	u64 value;	/* an atomic's operand, or its answer */
};

/* How far @a is ahead of @b. Half of all PSNs lie behind (IBA 9.7.1). */
static inline s32 shca_psn_diff(u32 a, u32 b)
{
	return sign_extend32(a - b, 23);
}

/* An empty message still takes a packet. */
static inline u32 shca_packets_for(u32 len, u32 mtu)
{
	return len ? (len - 1) / mtu + 1 : 1;
}

/* The BTH of the current packet of @frame, and in *@size the bytes from there to its end. */
static inline u8 *shca_frame_packet(const struct shca_frame *frame, u32 *size)
{
	u32 at = shca_ip_len(shca_ip_is_v4(frame->data)) + frame->index * frame->stride;

	*size = frame->len - at;
	if (frame->stride && frame->stride < *size)
		*size = frame->stride;
	return frame->data + at;
}

void shca_pkt_trim(struct shca_pkt *run, u32 npkts, u32 mtu);
void shca_pkt_head(const struct shca_pkt *run, struct shca_pkt *head, u32 npkts, u32 mtu);
void shca_pkt_skip(struct shca_pkt *run, u32 npkts, u32 mtu);
bool shca_pkt_fits_mtu(const struct shca_pkt *run, u32 mtu);

u32 shca_pkt_udp_payload(const struct shca_pkt *pkt);
u8 *shca_pkt_build(u8 *at, const struct shca_pkt *pkt);
u8 *shca_pkt_parse(const struct shca_frame *frame, struct shca_route *route,
		   struct shca_pkt *pkt);

#endif /* SHCA_WIRE_PACKET_H */
