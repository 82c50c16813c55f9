// SPDX-License-Identifier: GPL-2.0
/*
 * ib_core queues an event until it is read, without a bound and at nobody's
 * cost. So we pay for all but an object's first few, and raise no more when too
 * many wait. Those that wait still wake the program, and name the object.
 */
#include "host/unread.h"

#define EVENT_BYTES	64
#define UNREAD_FREE	8
#define UNREAD_MAX	4096

struct shca_event_log {
	struct list_head waiting;
	u32 read;
};

/* How struct ib_ucq_object begins, which ib_core keeps to itself. Other handles have one log. */
struct event_handle {
	struct ib_uobject uobject;
	void *event_file;
	struct shca_event_log logs[];
};

/* While the object is being created. If no empty list is where we expect one, we keep out. */
void shca_unread_init(struct shca_unread *unread, struct shca_account *account,
		      const void *uobject, enum shca_event_kind kind)
{
	const struct event_handle *handle = uobject;

	if (!account || (handle && !list_empty(&handle->logs[kind].waiting)))
		return;
	unread->log = handle ? &handle->logs[kind] : NULL;
	unread->account = account;
}

/* Whether to raise one more. Racing callers may each pass the bound by one. */
bool shca_unread_admit(struct shca_unread *unread)
{
	/* An XRC target has no handle of its own, so all its events count as unread. */
	u32 read = unread->log ? READ_ONCE(unread->log->read) : 0;
	int waiting;

	if (!unread->account)
		return true;
	/* ib_core drops an event that has no channel or finds no memory, and doesn't say so. */
	if (unread->log && list_empty(&unread->log->waiting))
		atomic_set(&unread->raised, read);

	waiting = atomic_read(&unread->raised) - read;
	if (waiting >= UNREAD_FREE + atomic_read(&unread->paid)) {
		if (waiting >= UNREAD_MAX ||
		    !shca_account_keep_events(unread->account, EVENT_BYTES))
			return false;
		atomic_inc(&unread->paid);
	}
	atomic_inc(&unread->raised);
	return true;
}

void shca_unread_destroy(struct shca_unread *unread)
{
	if (atomic_read(&unread->paid))
		shca_account_drop_events(unread->account, atomic_read(&unread->paid) * EVENT_BYTES);
}
