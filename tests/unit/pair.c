// SPDX-License-Identifier: GPL-2.0
/* Making the two QPs, posting to them, and checking what comes of it. */
#include "pair.h"

struct rig_qp *a, *b;
struct rig_mr *a_mr, *b_mr;

static u8 pattern[PAIR_BYTES];
static u32 ah;

static void __constructor make_pattern(void)
{
	for (u32 i = 0; i < PAIR_BYTES; i++)
		pattern[i] = i % 251 + 1;
}

/* Their attributes may be changed until pair_connect(). */
void pair_make(struct rig_qp_init a_init, struct rig_qp_init b_init)
{
	a = rig_qp(&rig.node[0], a_init);
	b = rig_qp(&rig.node[1], b_init);
	a_mr = rig_mr(&a->node->pd, 0x10000008, PAIR_BYTES, RIG_ALL_ACCESS);
	b_mr = rig_mr(&b->node->pd, 0x20000010, PAIR_BYTES, RIG_ALL_ACCESS);
	rig_mr_write(a_mr, 0, pattern, PAIR_BYTES);
	ah = rig_ah(a->node, &a->node->pd);

	rig_aim(a, b->qp.qpn);
	rig_aim(b, a->qp.qpn);
	a->attr.sq_psn = PSN(0);
	b->attr.rq_psn = PSN(0);
}

void pair_make_rc(void)
{
	pair_make((struct rig_qp_init) {}, (struct rig_qp_init) {});
}

void pair_connect(void)
{
	rig_bring_up(a);
	rig_bring_up(b);
}

void pair_up(enum shca_service service)
{
	struct rig_qp_init init = { .service = service };

	pair_make(init, init);
	pair_connect();
}

/* A signalled request for @a. An atomic adds 1, or swaps a 1 for a 0. */
struct rxe_send_wr pair_wr(u64 id, u32 opcode, struct rxe_sge remote)
{
	struct rxe_send_wr wr = { .wr_id = id, .opcode = opcode, .send_flags = IB_SEND_SIGNALED };

	if (a->qp.service == SHCA_UD) {
		wr.wr.ud.remote_qpn = b->qp.qpn;
		wr.wr.ud.remote_qkey = RIG_QKEY;
		wr.wr.ud.ah_num = ah;
	} else if (opcode == IB_WR_ATOMIC_FETCH_AND_ADD || opcode == IB_WR_ATOMIC_CMP_AND_SWP) {
		wr.wr.atomic.remote_addr = remote.addr;
		wr.wr.atomic.rkey = remote.lkey;
		wr.wr.atomic.compare_add = 1;
	} else if (opcode == IB_WR_FLUSH) {
		wr.wr.flush.remote_addr = remote.addr;
		wr.wr.flush.rkey = remote.lkey;
		wr.wr.flush.length = remote.length;
		wr.wr.flush.type = SHCA_FLUSH_GLOBAL;
	} else {
		wr.wr.rdma.remote_addr = remote.addr;
		wr.wr.rdma.rkey = remote.lkey;
	}
	return wr;
}

void pair_post(struct rxe_send_wr wr, struct rxe_sge local)
{
	CHECK_EQ(rig_post_send(a, &wr, &local, 1), 0);
}

/* Between the starts of the two regions. */
void pair_post_plain(u64 id, u32 opcode, u32 len)
{
	pair_post(pair_wr(id, opcode, rig_sge(b_mr, 0, len)), rig_sge(a_mr, 0, len));
}

void pair_post_recv(u64 id, u32 len)
{
	struct rxe_sge sge = rig_sge(b_mr, 0, len);

	rig_post_recv(b, id, &sge, 1);
}

/* @b has the first @len bytes of the pattern at @offset, and nothing behind them. */
void pair_check_copied(u32 offset, u32 len)
{
	static const u8 zeros[PAIR_BYTES];
	static u8 got[PAIR_BYTES];

	rig_mr_read(b_mr, offset, got, PAIR_BYTES - offset);
	CHECK(!memcmp(got, pattern, len));
	CHECK(!memcmp(got + len, zeros, PAIR_BYTES - offset - len));
}

/* Lets time pass until there is a completion. */
struct ib_uverbs_wc pair_expect_wc(const char *file, int line, struct rig_cq *cq, u64 id,
				   u32 status)
{
	struct ib_uverbs_wc wc;

	while (!rig_poll(cq, &wc))
		if (!env_step())
			test_fail(file, line, "request %llu never completes", id);
	test_check_eq(file, line, "wr_id", wc.wr_id, id);
	test_check_eq(file, line, "status", wc.status, status);
	return wc;
}

/* After time enough for any round trip, and too little for a probe. */
bool pair_cq_is_empty(struct rig_cq *cq)
{
	struct ib_uverbs_wc wc;

	env_run_for(10 * RIG_LINK_NS);
	return !rig_poll(cq, &wc);
}
