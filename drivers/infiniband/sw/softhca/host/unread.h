/* SPDX-License-Identifier: GPL-2.0 */
/* The events of one object that its program hasn't read. */
#ifndef SHCA_HOST_UNREAD_H
#define SHCA_HOST_UNREAD_H

#include "host/account.h"

/* A zeroed one admits every event, as the kernel's objects need. */
struct shca_unread {
	const struct shca_event_log *log;
	struct shca_account *account;
	atomic_t raised;
	atomic_t paid;		/* the most that have ever waited, less the free ones */
};

enum shca_event_kind { SHCA_EVENTS_ASYNC, SHCA_EVENTS_COMPLETION };

void shca_unread_init(struct shca_unread *unread, struct shca_account *account,
		      const void *uobject, enum shca_event_kind kind);
bool shca_unread_admit(struct shca_unread *unread);
void shca_unread_destroy(struct shca_unread *unread);

#endif /* SHCA_HOST_UNREAD_H */
