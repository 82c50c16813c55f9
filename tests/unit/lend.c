// SPDX-License-Identifier: GPL-2.0
/* Arming the ticket, using its keys, and checking how they end. */
#include "lend.h"

struct rig_ticket *ticket;
struct rig_cq *ends;

void lend_up(enum shca_service service, bool tolerant)
{
	pair_up(service);
	a->qp.tolerant = tolerant;
	b->qp.tolerant = tolerant;
	ends = rig_cq(63, true);
	ticket = rig_ticket(&b->node->pd, ends);
}

/* For one use of the first @len bytes. */
struct softhca_arm lend_plan(u32 len)
{
	return rig_next_arm(ticket, rig_sge(b_mr, 0, len), LEND_RIGHTS);
}

u32 lend_as(struct softhca_arm arm)
{
	CHECK_EQ(rig_arm(ticket, &arm), 0);
	return arm.key;
}

u32 lend(u32 len)
{
	return lend_as(lend_plan(len));
}

void lend_fill(u8 byte, u32 len)
{
	rig_mr_write(b_mr, 0, memset(env_keep(len), byte, len), len);
}

void lend_post(u64 id, u32 opcode, u32 key, u32 len)
{
	struct rxe_sge remote = { b_mr->key.extent.iova, len, key };
	struct rxe_send_wr wr = pair_wr(id, opcode, remote);
	u64 word = id;

	if (opcode == IB_WR_ATOMIC_WRITE)
		CHECK_EQ(rig_post_send(a, &wr, &word, sizeof(word)), 0);
	else
		pair_post(wr, rig_sge(a_mr, 0, len));
}

/* A request of @len bytes in all, as @a would send it. */
struct shca_pkt lend_packet(u8 verb, u8 flags, u32 psn, u32 key, u32 len)
{
	struct shca_pkt pkt = tap_packet(b, verb, flags, psn, len);

	pkt.rkey = key;
	pkt.len = min(pkt.len, PAIR_MTU);
	if (a->qp.tolerant)
		pkt.flags |= SHCA_TOLERANT;
	return pkt;
}

struct ib_uverbs_wc lend_expect_end(const char *file, int line, u32 key, u32 how)
{
	struct ib_uverbs_wc wc = pair_expect_wc(file, line, ends, key, IB_WC_SUCCESS);

	test_check_eq(file, line, "opcode", wc.opcode, SOFTHCA_WC_KEY_END);
	test_check_eq(file, line, "key", wc.ex.invalidate_rkey, key);
	test_check_eq(file, line, "reason", wc.vendor_err, how);
	return wc;
}
