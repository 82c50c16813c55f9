// SPDX-License-Identifier: GPL-2.0
/* The limit on tickets, which ibv_query_device() has no field for. */
#include "tickets.h"

#define MAX_TICKETS 1048576

CASE(most_tickets)
{
	struct softhcadv_ticket_attr attr = { .cq = new_cq(1) };
	struct softhcadv_arm_attr once = once_over(new_mr(8));
	struct softhcadv_ticket *last = NULL;
	uint32_t rkey;

	for (int i = 0; i < MAX_TICKETS; i++)
		last = new_ticket(attr.cq);
	CHECK(!softhcadv_create_ticket(pd, &attr));
	CHECK_EQ(errno, ENOMEM);

	rkey = arm(last, &once);
	CHECK_EQ(softhcadv_destroy_ticket(last), 0);
	expect_end(attr.cq, rkey, SOFTHCADV_KEY_REVOKED);
	new_ticket(attr.cq);
}
