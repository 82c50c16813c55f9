// SPDX-License-Identifier: GPL-2.0
/* Opcodes, headers and the ICRC, against the specification and against scapy. */
#include "rig.h"
#include "icrc_vectors.h"
#include "wire/icrc.h"

#define BTH_AT (SHCA_IPV4_LEN + SHCA_UDP_LEN)

/* IBA 9.2.1 and annex A19: each RC opcode, and the bytes between its BTH and its payload. */
static const struct row {
	u8 opcode;
	u8 verb;
	u8 flags;
	u8 extended;
} rows[] = {
	{ 0, SHCA_SEND, SHCA_FIRST, 0 },
	{ 1, SHCA_SEND, 0, 0 },
	{ 2, SHCA_SEND, SHCA_LAST, 0 },
	{ 3, SHCA_SEND, SHCA_LAST | SHCA_IMM, 4 },
	{ 4, SHCA_SEND, SHCA_ONLY, 0 },
	{ 5, SHCA_SEND, SHCA_ONLY | SHCA_IMM, 4 },
	{ 6, SHCA_WRITE, SHCA_FIRST, 16 },
	{ 7, SHCA_WRITE, 0, 0 },
	{ 8, SHCA_WRITE, SHCA_LAST, 0 },
	{ 9, SHCA_WRITE, SHCA_LAST | SHCA_IMM, 4 },
	{ 10, SHCA_WRITE, SHCA_ONLY, 16 },
	{ 11, SHCA_WRITE, SHCA_ONLY | SHCA_IMM, 20 },
	{ 12, SHCA_READ, SHCA_ONLY, 16 },
	{ 13, SHCA_READ_RESPONSE, SHCA_FIRST, 4 },
	{ 14, SHCA_READ_RESPONSE, 0, 0 },
	{ 15, SHCA_READ_RESPONSE, SHCA_LAST, 4 },
	{ 16, SHCA_READ_RESPONSE, SHCA_ONLY, 4 },
	{ 17, SHCA_ACK, SHCA_ONLY, 4 },
	{ 18, SHCA_ATOMIC_ACK, SHCA_ONLY, 12 },
	{ 19, SHCA_CMP_SWAP, SHCA_ONLY, 28 },
	{ 20, SHCA_FETCH_ADD, SHCA_ONLY, 28 },
	{ 22, SHCA_SEND, SHCA_LAST | SHCA_INV, 4 },
	{ 23, SHCA_SEND, SHCA_ONLY | SHCA_INV, 4 },
	{ 28, SHCA_FLUSH, SHCA_ONLY, 20 },
	{ 29, SHCA_ATOMIC_WRITE, SHCA_ONLY, 16 },
};

static const struct row *row_of(u32 opcode)
{
	if (opcode > 43 && opcode != 100 && opcode != 101 && opcode / 32 != 5)
		return NULL;
	for (u32 i = 0; i < ARRAY_SIZE(rows); i++)
		if (rows[i].opcode == opcode % 32)
			return &rows[i];
	return NULL;
}

/* UD's DETH, or the XRCETH, which only requests have. */
static u32 service_header(u32 opcode)
{
	if (opcode / 32 == 5)
		return opcode % 32 >= 13 && opcode % 32 <= 18 ? 0 : 4;
	return opcode / 32 == 3 ? 8 : 0;
}

static struct shca_route route;

static struct shca_pkt sample(u32 opcode, u32 len)
{
	route = rig_path(rig.node).route;
	route.tclass = 0x68;
	route.hop_limit = 63;
	route.flow_label = rig.ipv6 ? 0x12345 : 0;
	return (struct shca_pkt) {
		.route = &route, .service = opcode / 32, .npkts = 1, .len = len,
		.verb = row_of(opcode)->verb, .flags = row_of(opcode)->flags,
		.dest_qpn = 0x123456, .psn = 0xabcdef, .imm = htobe32(0xd1d2d3d4),
		.syndrome = 0x62, .msn = 0x010203, .qkey = 0xe1e2e3e4, .src_qpn = 0xf1f2f3,
		.flush_type = 2, .flush_level = 1, .rkey = 0xb1b2b3b4, .dma_len = 0xc1c2c3c4,
		.va = 0xa1a2a3a4a5a6a7a8, .value = 0x1112131415161718,
		.compare = 0x2122232425262728,
	};
}

static bool parses(const u8 *data, u32 len)
{
	struct shca_frame *frame = env_frame(data, len);
	struct shca_route from;
	struct shca_pkt pkt;
	u8 *payload = shca_pkt_parse(frame, &from, &pkt);

	if (payload)
		CHECK(payload + pkt.len + SHCA_ICRC_LEN <= frame->data + len);
	shca_env_frame_free(frame);
	return payload;
}

TEST(wire_opcodes_are_the_specifications)
{
	for (u32 opcode = 0; opcode < 256; opcode++) {
		struct shca_opcode meaning = shca_opcode_meaning(opcode);
		const struct row *row = row_of(opcode);
		struct shca_pkt pkt;

		test_context("opcode %u", opcode);
		CHECK_EQ(meaning.verb, row ? row->verb : SHCA_NO_VERB);
		if (!row)
			continue;
		pkt = sample(opcode, 0);
		CHECK_EQ(meaning.flags, row->flags);
		CHECK_EQ(shca_opcode_for(pkt.service, pkt.verb, pkt.flags | SHCA_ACK_REQ), opcode);
		CHECK_EQ(shca_pkt_udp_payload(&pkt),
			 12 + service_header(opcode) + row->extended + 4);
	}
	CHECK(!row_of(shca_opcode_for(SHCA_RC, SHCA_WRITE, SHCA_ONLY | SHCA_INV)));
}

#define VA	"\xa1\xa2\xa3\xa4\xa5\xa6\xa7\xa8"
#define RKEY	"\xb1\xb2\xb3\xb4"
#define RETH	VA RKEY "\xc1\xc2\xc3\xc4"
#define IMM	"\xd1\xd2\xd3\xd4"
#define VALUE	"\x11\x12\x13\x14\x15\x16\x17\x18"

static void check_extended(u32 opcode, const char *bytes)
{
	struct shca_pkt pkt = sample(opcode, 0);
	struct shca_frame *frame;

	test_context("opcode %u", opcode);
	if (pkt.flags & SHCA_INV)
		pkt.inv_rkey = 0xd1d2d3d4;
	frame = rig_forge(&pkt, NULL);
	CHECK_EQ(frame->data[BTH_AT], opcode);
	CHECK(!memcmp(frame->data + BTH_AT + 12, bytes, frame->len - BTH_AT - 12 - 4));
	shca_env_frame_free(frame);
}

TEST(wire_extended_headers_are_laid_out_as_specified)
{
	check_extended(11, RETH IMM);
	check_extended(18, "\x62\x01\x02\x03" VALUE);
	check_extended(19, VA RKEY VALUE "\x21\x22\x23\x24\x25\x26\x27\x28");
	check_extended(23, IMM);
	check_extended(28, "\x00\x00\x00\x12" RETH);
	check_extended(101, "\xe1\xe2\xe3\xe4\x00\xf1\xf2\xf3" IMM);
}

/* What is parsed builds the same frame again, so no field is lost or moved. */
static void round_trip(u32 opcode, u32 len)
{
	struct shca_pkt pkt = sample(opcode, len), parsed;
	struct shca_frame *frame, *again;
	u8 data[SHCA_MAX_MTU], *payload;
	struct shca_route from;

	test_context("opcode %u, %u bytes", opcode, len);
	rng_fill(&env.rng, data, len);
	pkt.flags |= len % 2 ? SHCA_SOLICITED : SHCA_ACK_REQ;
	frame = rig_forge(&pkt, data);
	payload = shca_pkt_parse(frame, &from, &parsed);
	CHECK(payload);
	CHECK_EQ(parsed.len, len);
	CHECK_EQ(parsed.flags, pkt.flags);
	CHECK(!memcmp(payload, data, len));

	again = rig_forge(&parsed, payload);
	CHECK_EQ(again->len, frame->len);
	CHECK(!memcmp(again->data, frame->data, frame->len));
	shca_env_frame_free(again);
	shca_env_frame_free(frame);
}

TEST(wire_every_opcode_survives_a_round_trip)
{
	static const u32 lengths[] = { 0, 1, 2, 3, 4, 5, 1023, 1025, SHCA_MAX_MTU };

	for (u32 opcode = 0; opcode < 256; opcode++) {
		for (u32 i = 0; row_of(opcode) && i < 2 * ARRAY_SIZE(lengths); i++) {
			rig.ipv6 = i % 2;
			round_trip(opcode, lengths[i / 2]);
		}
	}
}

static bool icrc_ok(const u8 *data, u32 len)
{
	struct shca_frame frame = { .data = (u8 *)data, .len = len };

	return shca_icrc_ok(&frame);
}

static void check_built(const struct shca_pkt *pkt, const u8 *vector, u32 len)
{
	struct shca_frame *frame = rig_forge(pkt, "hello");

	CHECK_EQ(frame->len, len);
	CHECK(!memcmp(frame->data, vector, len));
	shca_env_frame_free(frame);
}

TEST(wire_frames_are_those_of_scapy)
{
	struct shca_pkt pkt = sample(17, 0);

	pkt.dest_qpn = 0x11;
	pkt.psn = 7;
	check_built(&pkt, nak_ipv4, sizeof(nak_ipv4));

	pkt = sample(4, 5);
	pkt.flags |= SHCA_SOLICITED | SHCA_ACK_REQ;
	check_built(&pkt, send_ipv4, sizeof(send_ipv4));

	rig.ipv6 = true;
	pkt = sample(4, 5);
	pkt.flags |= SHCA_SOLICITED | SHCA_ACK_REQ;
	check_built(&pkt, send_ipv6, sizeof(send_ipv6));

	CHECK(parses(foreign_ipv4, sizeof(foreign_ipv4)));
	CHECK(icrc_ok(foreign_ipv4, sizeof(foreign_ipv4)));
}

/* The version's four bits are left alone, since they say how to read the rest. */
static void check_coverage(const u8 *vector, u32 len, const u8 *variant)
{
	u8 *frame = memcpy(env_keep(len), vector, len);

	for (u32 bit = 4; bit < 8 * len; bit++) {
		u8 mask = 0x80 >> bit % 8;

		test_context("bit %u", bit);
		frame[bit / 8] ^= mask;
		CHECK_EQ(icrc_ok(frame, len), !!(variant[bit / 8] & mask));
		frame[bit / 8] ^= mask;
	}
}

TEST(wire_icrc_covers_all_but_the_variant_fields)
{
	static const u8 ipv4[sizeof(send_ipv4)] = {
		[1] = 0xff, [8] = 0xff, [10] = 0xff, 0xff, [26] = 0xff, 0xff, [32] = 0xff,
	};
	static const u8 ipv6[sizeof(send_ipv6)] = {
		0x0f, 0xff, 0xff, 0xff, [7] = 0xff, [46] = 0xff, 0xff, [52] = 0xff,
	};

	check_coverage(send_ipv4, sizeof(send_ipv4), ipv4);
	check_coverage(send_ipv6, sizeof(send_ipv6), ipv6);
}

static void check_truncations(u32 opcode)
{
	struct shca_pkt pkt = sample(opcode, 0);
	struct shca_frame *frame = rig_forge(&pkt, NULL);
	u32 udp = shca_ip_len(!rig.ipv6) - SHCA_UDP_LEN;

	for (u32 len = frame->len; len--;) {
		test_context("opcode %u, cut to %u bytes", opcode, len);
		CHECK(!parses(frame->data, len));
		/* Again, with a UDP header that agrees. */
		put_unaligned_be16(len - udp, frame->data + udp + 4);
		CHECK(!parses(frame->data, len));
	}
	shca_env_frame_free(frame);
}

TEST(wire_truncated_frames_are_refused)
{
	for (u32 i = 0; i < 2 * 256; i++) {
		rig.ipv6 = i % 2;
		if (row_of(i / 2))
			check_truncations(i / 2);
	}
}

static bool parses_with(const u8 *vector, u32 len, u32 at, const char *bytes, u32 count)
{
	u8 *frame = memcpy(env_keep(len), vector, len);

	memcpy(frame + at, bytes, count);
	return parses(frame, len);
}

#define PARSES_WITH(vector, at, bytes) \
	parses_with(vector, sizeof(vector), at, bytes, sizeof(bytes) - 1)

TEST(wire_malformed_frames_are_refused)
{
	struct shca_pkt pkt = sample(4, SHCA_MAX_MTU + 1);
	struct shca_frame *frame = rig_forge(&pkt, NULL);

	CHECK(!parses(frame->data, frame->len));
	shca_env_frame_free(frame);

	CHECK(!PARSES_WITH(send_ipv4, 0, "\x46"));		/* options */
	CHECK(!PARSES_WITH(send_ipv6, 0, "\x56"));		/* version 5 */
	CHECK(!PARSES_WITH(send_ipv4, 9, "\x06"));		/* TCP */
	CHECK(!PARSES_WITH(send_ipv6, 6, "\x2c"));		/* a fragment header */
	CHECK(!PARSES_WITH(send_ipv6, 8, "\0\0\0\0\0\0\0\0\0\0\xff\xff"));
	CHECK(!PARSES_WITH(send_ipv6, 24, "\0\0\0\0\0\0\0\0\0\0\xff\xff"));
	CHECK(!PARSES_WITH(send_ipv4, 25, "\x1c"));		/* a short UDP length */
	CHECK(!PARSES_WITH(send_ipv4, BTH_AT + 1, "\xf1"));	/* transport version 1 */
	CHECK(!PARSES_WITH(nak_ipv4, BTH_AT + 1, "\x50"));	/* a pad without a payload */
	CHECK(!PARSES_WITH(send_ipv4, BTH_AT + 2, "\x80\x01"));	/* another partition */

	CHECK(PARSES_WITH(send_ipv4, BTH_AT + 2, "\x7f\xff"));	/* a limited member of ours */
	CHECK(PARSES_WITH(send_ipv4, BTH_AT, "\x15"));		/* reserved: RC answers it */
}

TEST(wire_psns_compare_across_the_wrap)
{
	CHECK_EQ(shca_psn_diff(0, 0xffffff), 1);
	CHECK_EQ(shca_psn_diff(0xffffff, 2), -3);
	CHECK_EQ(shca_psn_diff(0x7fffff, 0), 0x7fffff);
	CHECK_EQ(shca_psn_diff(0x800000, 0), -0x800000);
	CHECK_EQ(shca_packets_for(0, 256), 1);
	CHECK_EQ(shca_packets_for(256, 256), 1);
	CHECK_EQ(shca_packets_for(257, 256), 2);
	CHECK_EQ(shca_packets_for(SHCA_MAX_MESSAGE, 256), 0x800000);
}

TEST(wire_a_cut_run_keeps_its_flags_at_the_right_ends)
{
	u8 tail = SHCA_LAST | SHCA_IMM | SHCA_SOLICITED | SHCA_ACK_REQ;
	struct shca_pkt head, run = {
		.flags = SHCA_FIRST | tail, .psn = 0xffffff, .npkts = 3, .len = 513,
	};

	shca_pkt_head(&run, &head, 2, 256);
	CHECK(head.flags == SHCA_FIRST && head.npkts == 2 && head.len == 512);
	shca_pkt_skip(&run, 0, 256);
	CHECK_EQ(run.flags, SHCA_FIRST | tail);
	shca_pkt_skip(&run, 2, 256);
	shca_pkt_head(&run, &head, 2, 256);
	CHECK(head.flags == tail && head.psn == 1 && head.npkts == 1 && head.len == 1);
}
