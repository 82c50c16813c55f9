// SPDX-License-Identifier: GPL-2.0
/* An XRC target, whose SRQ and PD each message chooses. */
#include "pair.h"

#define FIRST	5
#define SECOND	9

static struct shca_xrcd xrcd;
static struct rig_mr *other_mr;

static void add_srq(u32 number, struct shca_pd *pd, struct rig_cq *cq, struct rig_mr *mr)
{
	struct rig_srq *srq = rig_srq(pd, 7, 1);
	struct rxe_sge sge = rig_sge(mr, 0, PAIR_BYTES);

	srq->rq.cq = &cq->cq;
	xrcd.srqs.slot[number] = &srq->rq;
	rig_fill_recv(&srq->rq.ring, number, &sge, 1);
	rig_publish(&srq->rq.ring);
}

/* The second SRQ is of another PD, and completes on the CQ that a target has no use for. */
static void xrc_up(void)
{
	struct rig_qp_init init = { .service = SHCA_XRC };

	pair_make(init, init);
	other_mr = rig_mr(&b->node->other_pd, 0x30000000, PAIR_BYTES, RIG_ALL_ACCESS);
	xrcd = (struct shca_xrcd) {};
	add_srq(FIRST, &b->node->pd, b->recv_cq, b_mr);
	add_srq(SECOND, &b->node->other_pd, b->send_cq, other_mr);
	b->qp.xrcd = &xrcd;
	b->qp.rq = NULL;
	b->qp.recv_cq = NULL;
	rig.batch = 127;
	pair_connect();
}

static void post(u64 id, u32 opcode, u32 srqn, const struct rig_mr *target, u32 len)
{
	struct rxe_send_wr wr = pair_wr(id, opcode, rig_sge(target, 0, len));

	wr.reserved = srqn;
	pair_post(wr, rig_sge(a_mr, 0, len));
}

TEST_ON_BOTH_LINKS(xrc_messages_choose_their_srq)
{
	xrc_up();
	post(1, IB_WR_SEND, FIRST, b_mr, 100001);
	post(2, IB_WR_SEND, SECOND, b_mr, 3);
	CHECK_EQ(EXPECT_WC(b->recv_cq, FIRST, IB_WC_SUCCESS).byte_len, 100001);
	CHECK_EQ(EXPECT_WC(b->send_cq, SECOND, IB_WC_SUCCESS).byte_len, 3);
	pair_check_copied(0, 100001);
}

TEST_ON_BOTH_LINKS(xrc_keys_are_of_the_srqs_pd)
{
	xrc_up();
	post(1, IB_WR_RDMA_READ, SECOND, other_mr, 100001);
	post(2, IB_WR_RDMA_WRITE, FIRST, other_mr, 8);
	EXPECT_WC(a->send_cq, 1, IB_WC_SUCCESS);
	EXPECT_WC(a->send_cq, 2, IB_WC_REM_ACCESS_ERR);
	CHECK(strstr(b->error.text, "belongs to another PD"));
}

TEST_ON_BOTH_LINKS(xrc_refuses_an_unknown_srq)
{
	xrc_up();
	post(1, IB_WR_SEND, FIRST + 1, b_mr, 8);
	EXPECT_WC(a->send_cq, 1, IB_WC_REM_INV_REQ_ERR);
	CHECK(strstr(b->error.text, "SRQ 6"));
}

TEST_ON_BOTH_LINKS(xrc_srq_goes_in_the_middle_of_a_message)
{
	struct shca_rq *srq;

	xrc_up();
	srq = xrcd.srqs.slot[FIRST];
	post(1, IB_WR_SEND, FIRST, b_mr, PAIR_BYTES);
	while (!b->qp.responder.has_wr)
		CHECK(env_step());
	xrcd.srqs.slot[FIRST] = NULL;
	shca_qp_forget_srq(&b->qp, srq);
	EXPECT_WC(a->send_cq, 1, IB_WC_REM_INV_REQ_ERR);
	EXPECT_NO_WC(b->recv_cq);
}

TEST(xrc_header_follows_the_bth)
{
	struct shca_path path = rig_path(rig.node);
	struct shca_pkt pkt = { &path.route, SHCA_XRC, SHCA_WRITE, SHCA_ONLY, .npkts = 1,
				.srqn = 0x123456, .va = 0x7700000000000000 };
	u8 packet[64];

	shca_pkt_build(packet, &pkt);
	CHECK_EQ(packet[0], 0xaa);
	CHECK(!memcmp(packet + SHCA_BTH_LEN, "\x00\x12\x34\x56\x77", 5));
}
