// SPDX-License-Identifier: GPL-2.0
/*
 * Threads that share two contexts. Each makes a connection of its own to one
 * SRQ, and sends messages there. Meanwhile all add to one counter through one
 * QP. No message and no value of the counter may be missing, or come twice.
 */
#include "round.h"

#define MEMBERS		3
#define EACH		(DEPTH / MEMBERS)
#define TOTAL		(MEMBERS * EACH)

/* An area begins with a word for each addition, and its second half has the messages. */
#define MESSAGE_SIZE	(trial.size / 2 / TOTAL)
#define MESSAGE(n)	(trial.size / 2 + (n) * MESSAGE_SIZE)

struct crowd {
	struct end *from;
	struct end *to;
	uint32_t members;
};

static void post(struct end *end, struct ibv_send_wr wr, uint32_t offset, uint32_t length)
{
	struct ibv_sge sge = { end->area->iova + offset, length, end->area->lkey };
	struct ibv_send_wr *bad;

	wr.sg_list = &sge;
	wr.num_sge = 1;
	wr.send_flags = IBV_SEND_SIGNALED;
	MUST(ibv_post_send(end->qp, &wr, &bad));
}

static void be_member(void *arg)
{
	struct crowd *crowd = arg;
	struct end *from = end_beside(crowd->from), *to = end_beside(crowd->to);
	uint32_t first = EACH * __atomic_fetch_add(&crowd->members, 1, __ATOMIC_RELAXED);

	to->srq = crowd->to->srq;
	to->recv_cq = crowd->to->recv_cq;
	end_add_qp(from, IBV_QPT_RC);
	end_add_qp(to, IBV_QPT_RC);
	connect_ends(from, to);
	for (uint32_t n = first; n < first + EACH; n++) {
		post(from, (struct ibv_send_wr){
			.wr_id = n, .opcode = IBV_WR_SEND_WITH_IMM, .imm_data = n,
		}, MESSAGE(n), MESSAGE_SIZE);
		post(crowd->from, (struct ibv_send_wr){
			.wr_id = n, .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
			.wr.atomic = { to->area->iova, 1, 0, to->area->rkey },
		}, 8 * n, 8);
	}
	for (from->last_id = first; from->last_id < first + EACH; from->last_id++)
		end_expect_local(from, IBV_WC_SEND);
}

static void tick_off(uint32_t *seen, uint64_t n, const char *what)
{
	if (n >= TOTAL || (*seen & BIT(n)))
		fail("%s %lu came twice, or was never due", what, n);
	*seen |= BIT(n);
}

/* A member that has been abandoned posts nothing more. */
static struct ibv_wc next_success(struct ibv_cq *cq, const char *what)
{
	struct ibv_wc wc = next_completion(cq, what, CUT);

	expect_status(&wc, STATUS(SUCCESS));
	return wc;
}

static void collect(struct crowd *crowd)
{
	struct area *source = crowd->from->area, *target = crowd->to->area;
	uint32_t receives = 0, messages = 0, additions = 0, values = 0;
	uint64_t value = TOTAL;

	for (int i = 0; i < TOTAL; i++) {
		struct ibv_wc wc = next_success(crowd->to->recv_cq, "a message of the crowd");

		tick_off(&receives, wc.wr_id, "receive");
		tick_off(&messages, wc.imm_data, "message");
		memcpy(target->model + MESSAGE(wc.wr_id), source->model + MESSAGE(wc.imm_data),
		       MESSAGE_SIZE);
		wc = next_success(crowd->from->send_cq, "an addition of the crowd");
		tick_off(&additions, wc.wr_id, "addition");
	}
	memcpy(target->model, &value, 8);
	area_look(target);
	area_compare(target, NEVER);
	area_look(source);
	for (int i = 0; i < TOTAL; i++) {
		memcpy(&value, source->seen + 8 * i, 8);
		tick_off(&values, value, "the counter's value");
	}
}

void try_crowd(void *unused)
{
	struct crowd *crowd = allocate(sizeof(*crowd));
	struct thread *threads[MEMBERS];
	struct end *to;

	crowd->from = end_new(0, IBV_QPT_RC, ANY_MEMORY);
	to = end_open(1);
	crowd->to = to;
	to->area = area_new(to->pd, ANY_MEMORY);
	end_add_srq(to, TOTAL);
	end_add_qp(to, IBV_QPT_RC);
	connect_ends(crowd->from, to);
	area_scribble(crowd->from->area, 0, trial.size);

	for (int i = 0; i < MEMBERS; i++)
		threads[i] = thread_start(be_member, crowd);
	/* Some messages may come before their receives. */
	for (int n = 0; n < TOTAL; n++) {
		struct ibv_sge sge = { to->area->iova + MESSAGE(n), MESSAGE_SIZE, to->area->lkey };
		struct ibv_recv_wr *bad, wr = { .wr_id = n, .sg_list = &sge, .num_sge = 1 };

		MUST(ibv_post_srq_recv(to->srq, &wr, &bad));
	}
	collect(crowd);
	for (int i = 0; i < MEMBERS; i++)
		thread_join(threads[i]);
	end_expect_quiet(crowd->from, 0);
	end_expect_quiet(to, 0);
	count(K_CROWD);
}
