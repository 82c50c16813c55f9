// SPDX-License-Identifier: GPL-2.0
/* Tickets, as verbs/ and the provider handle them, and the timers of their leases. */
#include "rig.h"

struct rig_ticket *rig_ticket(struct shca_pd *pd, struct rig_cq *cq)
{
	struct rig_ticket *made = env_keep(sizeof(*made));

	shca_ticket_init(&made->ticket, pd, &cq->cq);
	made->next = rig.tickets;
	rig.tickets = made;
	CHECK_EQ(rig_issue(made), 0);
	return made;
}

int rig_issue(struct rig_ticket *ticket)
{
	struct xarray *table = ticket->ticket.key.pd->keys;
	struct rig_node *node = container_of(table, struct rig_node, hca.keys);
	struct softhca_ticket_keys keys;
	u32 index = ++node->keys;
	int err;

	CHECK(index < XA_SLOTS);
	table->slot[index] = &ticket->ticket.key;
	err = shca_ticket_issue(&ticket->ticket, &index, &keys);
	table->slot[index] = NULL;
	if (!err) {
		ticket->keys = keys;
		ticket->taken = 0;
	}
	return err;
}

/* For one use and with no lease, under the next key. That is its end_wr_id too. */
struct softhca_arm rig_next_arm(struct rig_ticket *ticket, struct rxe_sge range, u32 access)
{
	u32 key;

	if (ticket->taken == SOFTHCA_TICKET_KEYS)
		CHECK_EQ(rig_issue(ticket), 0);
	key = ticket->keys.key[ticket->taken++];
	return (struct softhca_arm) {
		.end_wr_id = key,
		.addr = range.addr,
		.length = range.length,
		.key = key,
		.lkey = range.lkey,
		.access = access,
	};
}

int rig_arm(struct rig_ticket *ticket, const struct softhca_arm *arm)
{
	int err;

	local_bh_disable();
	rcu_read_lock();
	err = shca_ticket_arm(ticket->ticket.key.pd, &ticket->ticket, arm);
	rcu_read_unlock();
	local_bh_enable();
	return err;
}

void rig_post_arm(struct rig_qp *qp, u64 wr_id, const struct softhca_arm *arm)
{
	struct rxe_send_wr wr = {
		.wr_id = wr_id,
		.opcode = SOFTHCA_WR_ARM,
		.send_flags = IB_SEND_SIGNALED,
	};

	memcpy(&wr.wr, arm, sizeof(*arm));
	CHECK_EQ(rig_post_send(qp, &wr, NULL, 0), 0);
}

/* After the QPs have gone, so none may still have a key to itself. */
void rig_retire_tickets(void)
{
	for (struct rig_ticket *at = rig.tickets; at; at = at->next) {
		CHECK_THAT(!at->ticket.claimant && !at->ticket.key.bound_by,
			   "a claim has outlived its QP");
		shca_ticket_retire(&at->ticket);
		env_cancel(&at->ticket.env.timer);
	}
}

static void expire(struct env_event *event)
{
	TRACE("lease timer");
	shca_ticket_expire(container_of(event, struct shca_ticket, env.timer));
}

void shca_env_set_lease(struct shca_ticket *ticket, u64 when)
{
	u64 delay = max(when, env.now) - env.now;

	env_schedule(&ticket->env.timer, delay + rng_range(&env.rng, 0, env.latency), expire);
}
