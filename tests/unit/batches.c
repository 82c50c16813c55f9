// SPDX-License-Identifier: GPL-2.0
/* Packets that share a frame, on their way out and in. */
#include "pair.h"
#include "wire/batch.h"

#define RUN 8

static struct shca_frame *merged;

/* Adds @pkt to the frame that arrive() delivers, with the IPv4 identification of the first. */
static u8 *merge(struct shca_pkt pkt, u32 offset)
{
	struct shca_frame *packet, *both;
	u8 payload[PAIR_MTU];
	u32 len;

	rig_mr_read(a_mr, offset, payload, pkt.len);
	packet = rig_forge(&pkt, payload);
	len = shca_pkt_udp_payload(&pkt);
	both = merged ? rig_merge(merged, packet) : packet;
	CHECK(both);
	if (merged) {
		shca_env_frame_free(merged);
		shca_env_frame_free(packet);
	}
	merged = both;
	return merged->data + merged->len - len;
}

static void arrive(void)
{
	rig_receive(merged);
	merged = NULL;
}

static u8 *merge_send(u32 n)
{
	u8 flags = (n ? 0 : SHCA_FIRST) | (n == RUN - 1 ? SHCA_LAST : 0);

	return merge(tap_packet(b, SHCA_SEND, flags, PSN(n), PAIR_MTU), n * PAIR_MTU);
}

static void start(void)
{
	pair_up(SHCA_RC);
	tap_insert();
	rig.batch = SHCA_BATCH_PACKETS - 1;
}

TEST(batch_of_a_long_write_takes_two_frames)
{
	pair_up(SHCA_RC);
	rig.batch = SHCA_BATCH_PACKETS - 1;
	pair_post_plain(1, IB_WR_RDMA_WRITE, 40 * PAIR_MTU + 5);
	CHECK_EQ(rig.frames, 2);
	EXPECT_WC(a->send_cq, 1, IB_WC_SUCCESS);
	pair_check_copied(0, 40 * PAIR_MTU + 5);
	CHECK_EQ(rig_count(a->node, SHCA_SENT_PKTS), 41);
	CHECK_EQ(rig_count(b->node, SHCA_RCVD_PKTS), 41);
}

TEST(batch_is_for_rc_only)
{
	pair_up(SHCA_UC);
	rig.batch = SHCA_BATCH_PACKETS - 1;
	pair_post_plain(1, IB_WR_RDMA_WRITE, RUN * PAIR_MTU);
	CHECK_EQ(rig.frames, RUN);
}

TEST(batch_with_a_fixed_identification_arrives_whole)
{
	start();
	pair_post_recv(1, RUN * PAIR_MTU);
	for (u32 n = 0; n < RUN; n++)
		merge_send(n);
	arrive();
	CHECK_EQ(EXPECT_WC(b->recv_cq, 1, IB_WC_SUCCESS).byte_len, RUN * PAIR_MTU);
	pair_check_copied(0, RUN * PAIR_MTU);
	EXPECT_ACK(PSN(RUN - 1));
	EXPECT_SILENCE();
}

TEST(batch_is_placed_only_up_to_a_corrupt_packet)
{
	start();
	pair_post_recv(1, RUN * PAIR_MTU);
	for (u32 n = 0; n < RUN; n++)
		merge_send(n)[100] ^= n == 4;
	arrive();
	EXPECT_NAK(PSN(4), SHCA_NAK_SEQUENCE);
	pair_check_copied(0, 4 * PAIR_MTU);
	CHECK_EQ(rig_count(b->node, SHCA_RX_ICRC_ERRORS), 1);
}

TEST(batch_that_begins_with_duplicates_loses_nothing_new)
{
	start();
	pair_post_recv(1, RUN * PAIR_MTU);
	for (u32 n = 0; n < 3; n++)
		merge_send(n);
	arrive();
	for (u32 n = 1; n < RUN; n++)
		merge_send(n);
	arrive();
	EXPECT_WC(b->recv_cq, 1, IB_WC_SUCCESS);
	pair_check_copied(0, RUN * PAIR_MTU);
	CHECK_EQ(rig_count(b->node, SHCA_DUPLICATE_REQUEST), 2);
}

TEST(batch_is_shared_out_among_those_it_is_for)
{
	struct shca_pkt stray;

	start();
	pair_post_recv(1, 8);
	pair_post_recv(2, 8);
	stray = tap_packet(b, SHCA_SEND, SHCA_ONLY, PSN(1), 8);
	stray.dest_qpn += 100;
	merge(tap_packet(b, SHCA_SEND, SHCA_ONLY, PSN(0), 8), 0);
	merge(stray, 8);
	merge(tap_packet(b, SHCA_SEND, SHCA_ONLY, PSN(1), 8), 0);
	arrive();
	EXPECT_WC(b->recv_cq, 1, IB_WC_SUCCESS);
	EXPECT_WC(b->recv_cq, 2, IB_WC_SUCCESS);
	pair_check_copied(0, 8);
}

TEST(batch_may_end_in_a_stub_of_any_length)
{
	u32 stride = SHCA_BTH_LEN + 8 + 4, udp = shca_ip_len(true) - SHCA_UDP_LEN;

	start();
	for (u32 cut = 1; cut < stride; cut++) {
		struct shca_frame *whole;

		test_context("without %u bytes", cut);
		pair_post_recv(cut, 8);
		merge(tap_packet(b, SHCA_SEND, SHCA_ONLY, PSN(cut - 1), 8), 0);
		merge(tap_packet(b, SHCA_SEND, SHCA_ONLY, PSN(cut), 8), 0);
		whole = merged;
		merged = env_frame(whole->data, whole->len - cut);
		shca_env_frame_free(whole);
		put_unaligned_be16(merged->len - udp, merged->data + udp + 4);
		CHECK(shca_batch_open(merged, stride));
		arrive();
		EXPECT_WC(b->recv_cq, cut, IB_WC_SUCCESS);
		CHECK_EQ(b->qp.responder.psn, PSN(cut));
	}
}

TEST(batch_of_an_impossible_shape_is_refused)
{
	struct shca_frame *frame = env_frame(NULL, shca_ip_len(true) + 16 * SHCA_BATCH_PACKETS + 1);

	frame->data[0] = 0x45;
	CHECK(!shca_batch_open(frame, 0));
	CHECK(!shca_batch_open(frame, 16));
	CHECK(!shca_batch_open(frame, 2 * SHCA_MAX_MTU));
	CHECK(shca_batch_open(frame, 20));
	shca_env_frame_free(frame);
}

TEST(batch_that_is_refused_halfway_may_be_acknowledged)
{
	start();
	tap_refuse(3, 1);
	pair_post_plain(1, IB_WR_SEND, RUN * PAIR_MTU);
	for (u32 n = 0; n < 3; n++)
		EXPECT_PACKET(SHCA_SEND, PSN(n));
	tap_ack(PSN(2), SHCA_ACK_NO_CREDITS);
	for (u32 n = 3; n < RUN; n++)
		EXPECT_PACKET(SHCA_SEND, PSN(n));
}
