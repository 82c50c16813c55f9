// SPDX-License-Identifier: GPL-2.0
/*
 * The recent explanations. They outlast their processes and devices, since that
 * is when they are read. Users have shelves of their own, for errors and for
 * drops, so that neither a neighbour nor a flood pushes an error out.
 */
#include <linux/hash.h>
#include <linux/pid_namespace.h>

#include "compat.h"
#include "host/journal.h"

#define SHELF_BITS	6
#define SHELF_ENTRIES	256
/* A note repeats one of so many latest entries, if that came or was repeated so recently. */
#define REPEAT_DEPTH	8
#define REPEAT_NS	NSEC_PER_SEC
/* New drops on one shelf in a second. Others are only counted, by the port. */
#define FLOOD		1000

struct shelf {
	struct list_head entries;	/* newest first */
	u32 count;
	u32 recent;
	u64 second;			/* that @recent counts in */
};

/* All below. Innermost, but for the xarray's own. */
DEFINE_SPINLOCK(shca_journal_lock);
static DEFINE_XARRAY_FLAGS(by_seq, XA_FLAGS_LOCK_BH);
static unsigned long last_seq;
/* The last is the kernel's. */
static struct shelf shelves[BIT(SHELF_BITS) + 1][2];

static const struct shca_account *owner_of(const struct shca_qp *qp)
{
	return qp ? qp->responder.engine.env.account : NULL;
}

static struct shelf *shelf_of(const kuid_t *uid, bool drops)
{
	u32 index = uid ? hash_32(__kuid_val(*uid), SHELF_BITS) : BIT(SHELF_BITS);
	struct shelf *shelf = &shelves[index][drops];

	lockdep_assert_held(&shca_journal_lock);

	if (!shelf->entries.next)
		INIT_LIST_HEAD(&shelf->entries);
	return shelf;
}

/* A flush goes with the drops: it is only the echo of an error. */
static bool is_minor(const struct shca_note *note)
{
	return note->kind == SHCA_NOTE_DROP || note->gist;
}

static void discard(struct shca_journal_entry *entry)
{
	shelf_of(entry->pid ? &entry->uid : NULL, is_minor(&entry->note))->count--;
	list_del(&entry->node);
	xa_erase(&by_seq, entry->seq);
	put_pid(entry->pid);
	kfree(entry);
}

static void add(const struct shca_note *note, struct pid *pid, kuid_t uid, const char *comm,
		const struct shca_story *story)
{
	struct shca_journal_entry *entry;
	struct shelf *shelf;

	entry = kzalloc(struct_size(entry, text, story->len + 1), GFP_ATOMIC | __GFP_NOWARN);
	if (!entry)
		return;
	entry->seen = ktime_get_ns();
	entry->time = ktime_mono_to_real(entry->seen);
	entry->count = 1;
	entry->qpn = note->qp ? note->qp->qpn : 0;
	entry->note = *note;
	entry->pid = get_pid(pid);
	entry->uid = uid;
	strscpy(entry->comm, comm);
	strscpy(entry->device, note->hca->env.ibdev->name);
	memcpy(entry->text, story->text, story->len);

	spin_lock_bh(&shca_journal_lock);
	shelf = shelf_of(pid ? &uid : NULL, is_minor(note));
	entry->seq = ++last_seq;
	list_add(&entry->node, &shelf->entries);
	shelf->count++;
	if (xa_is_err(xa_store(&by_seq, entry->seq, entry, GFP_ATOMIC | __GFP_NOWARN)))
		discard(entry);
	else if (shelf->count > SHELF_ENTRIES)
		discard(list_last_entry(&shelf->entries, struct shca_journal_entry, node));
	spin_unlock_bh(&shca_journal_lock);
}

/* Without an @account, it is the kernel's. */
void shca_journal_add(const struct shca_note *note, const struct shca_account *account,
		      const struct shca_story *story)
{
	if (account)
		add(note, account->pid, account->uid, account->comm, story);
	else
		add(note, NULL, GLOBAL_ROOT_UID, "kernel", story);
}

void shca_journal_add_for_caller(const struct shca_note *note, const struct shca_story *story)
{
	char comm[TASK_COMM_LEN];

	get_task_comm(comm, current->group_leader);
	add(note, task_tgid(current), current_euid(), comm, story);
}

void shca_env_note(const struct shca_note *note, const struct shca_story *story)
{
	shca_journal_add(note, owner_of(note->qp), story);
}

static bool is_repeat(const struct shca_journal_entry *entry, const struct shca_note *note, u64 now)
{
	return note->gist && entry->note.gist == note->gist && entry->note.hca == note->hca &&
	       entry->qpn == (note->qp ? note->qp->qpn : 0) &&
	       entry->note.responder == note->responder && now - entry->seen < REPEAT_NS;
}

static bool is_superfluous(struct shelf *shelf, const struct shca_note *note)
{
	u64 now = ktime_get_ns();
	u32 depth = REPEAT_DEPTH;
	struct shca_journal_entry *entry;

	list_for_each_entry(entry, &shelf->entries, node) {
		if (is_repeat(entry, note, now)) {
			entry->count++;
			entry->seen = now;
			return true;
		}
		if (!--depth)
			break;
	}
	if (shelf->second != now / NSEC_PER_SEC) {
		shelf->second = now / NSEC_PER_SEC;
		shelf->recent = 0;
	}
	return ++shelf->recent > FLOOD;
}

bool shca_env_note_repeats(const struct shca_note *note)
{
	const struct shca_account *account = owner_of(note->qp);
	bool superfluous;

	spin_lock_bh(&shca_journal_lock);
	superfluous = is_superfluous(shelf_of(account ? &account->uid : NULL, true), note);
	spin_unlock_bh(&shca_journal_lock);
	return superfluous;
}

/* No more than its owner could read in the file, and what was for nobody on its own device. */
static bool may_quote(const struct shca_qp *qp, const struct shca_journal_entry *entry)
{
	const struct shca_account *account = owner_of(qp);

	if (!entry->pid)
		return !entry->qpn && entry->note.hca == qp->hca;
	return uid_eq(entry->uid, account->uid) && pid_nr_ns(entry->pid, ns_of_pid(account->pid));
}

static const struct shca_journal_entry *
latest_on(struct shelf *shelf, const struct shca_qp *qp, u64 since,
	  const struct shca_journal_entry *latest)
{
	const struct shca_journal_entry *entry;

	list_for_each_entry(entry, &shelf->entries, node)
		if (entry->note.responder == qp->attr.dest_qpn &&
		    entry->seen >= (latest ? latest->seen : since) && may_quote(qp, entry))
			latest = entry;
	return latest;
}

/* For shca_env_quote_peer(), once the peer is known to be on this host. */
bool shca_journal_quote(const struct shca_qp *qp, bool drops, u64 ns, struct shca_story *story)
{
	const struct shca_account *account = owner_of(qp);
	u64 now = ktime_get_ns(), since = now - min(ns, now);
	const struct shca_journal_entry *entry;

	if (!qp->attr.dest_qpn)
		return false;
	spin_lock_bh(&shca_journal_lock);
	entry = latest_on(shelf_of(NULL, true), qp, since, NULL);
	if (account)
		entry = latest_on(shelf_of(&account->uid, drops), qp, since, entry);
	if (entry)
		shca_tell(story, ": %s", entry->text);
	spin_unlock_bh(&shca_journal_lock);
	return entry;
}

/* The first entry from @seq on, whose number goes back into @seq. */
struct shca_journal_entry *shca_journal_find(loff_t *seq)
{
	unsigned long index = *seq;
	struct shca_journal_entry *entry;

	lockdep_assert_held(&shca_journal_lock);

	entry = xa_find(&by_seq, &index, ULONG_MAX, XA_PRESENT);
	if (entry)
		*seq = index;
	return entry;
}

/* Those of the device of that name, or with NULL, all. */
void shca_journal_clear(const char *device)
{
	struct shca_journal_entry *entry;
	unsigned long seq;

	spin_lock_bh(&shca_journal_lock);
	xa_for_each(&by_seq, seq, entry)
		if (!device || !strcmp(entry->device, device))
			discard(entry);
	spin_unlock_bh(&shca_journal_lock);
}

void shca_journal_exit(void)
{
	shca_journal_clear(NULL);
	xa_destroy(&by_seq);
}
