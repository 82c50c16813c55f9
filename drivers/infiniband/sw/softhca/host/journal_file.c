// SPDX-License-Identifier: GPL-2.0
/* /proc/driver/softhca/explain: the journal as text, and who may read which entry. */
#include <linux/pid_namespace.h>
#include <linux/seq_file.h>

#include "compat.h"
#include "host/journal.h"

static const char *errno_name(u8 code)
{
	switch (code) {
	case EINVAL: return "EINVAL";
	case ENOMEM: return "ENOMEM";
	case EIO: return "EIO";
	case EPERM: return "EPERM";
	case EOPNOTSUPP: return "EOPNOTSUPP";
	case ENODATA: return "ENODATA";
	case ENETUNREACH: return "ENETUNREACH";
	case ETIMEDOUT: return "ETIMEDOUT";
	default: return "ERROR";
	}
}

static const char *what_of(const struct shca_note *note)
{
	static const char * const statuses[] = {
		"SUCCESS", "LOC_LEN_ERR", "LOC_QP_OP_ERR", "LOC_EEC_OP_ERR", "LOC_PROT_ERR",
		"WR_FLUSH_ERR", "MW_BIND_ERR", "BAD_RESP_ERR", "LOC_ACCESS_ERR", "REM_INV_REQ_ERR",
		"REM_ACCESS_ERR", "REM_OP_ERR", "RETRY_EXC_ERR", "RNR_RETRY_EXC_ERR",
		"LOC_RDD_VIOL_ERR", "REM_INV_RD_REQ_ERR", "REM_ABORT_ERR", "INV_EECN_ERR",
		"INV_EEC_STATE_ERR", "FATAL_ERR", "RESP_TIMEOUT_ERR", "GENERAL_ERR",
	};
	static const char * const events[] = {
		[IB_EVENT_CQ_ERR] = "CQ_ERR",
		[IB_EVENT_QP_FATAL] = "QP_FATAL",
		[IB_EVENT_QP_REQ_ERR] = "QP_REQ_ERR",
		[IB_EVENT_QP_ACCESS_ERR] = "QP_ACCESS_ERR",
		[IB_EVENT_DEVICE_FATAL] = "DEVICE_FATAL",
		[IB_EVENT_PORT_ERR] = "PORT_ERR",
	};

	switch (note->kind) {
	case SHCA_NOTE_COMPLETION:
		return statuses[note->code];
	case SHCA_NOTE_EVENT:
		return events[note->code];
	case SHCA_NOTE_DROP:
		return "DROPPED";
	case SHCA_NOTE_STRICT:
		return "STRICT";
	default:
		return errno_name(note->code);
	}
}

/* A position is a sequence number, so a reader that is at the end goes on with what is new. */
static void *journal_start(struct seq_file *seq, loff_t *pos)
	__acquires(&shca_journal_lock)
{
	spin_lock_bh(&shca_journal_lock);
	return shca_journal_find(pos);
}

static void *journal_next(struct seq_file *seq, void *entry, loff_t *pos)
{
	++*pos;
	return shca_journal_find(pos);
}

static void journal_stop(struct seq_file *seq, void *entry)
	__releases(&shca_journal_lock)
{
	spin_unlock_bh(&shca_journal_lock);
}

static int journal_show(struct seq_file *seq, void *item)
{
	static const char * const kinds[] = {
		"completion", "event", "modify", "create", "drop", "strict",
	};
	const struct shca_journal_entry *entry = item;
	bool is_administrator = seq->private;

	if (entry->pid ? !pid_vnr(entry->pid) : !is_administrator)
		return SEQ_SKIP;
	if (!is_administrator && !uid_eq(entry->uid, seq->file->f_cred->euid))
		return SEQ_SKIP;

	seq_printf(seq, "seq=%lu time=%llu", entry->seq, entry->time);
	shca_put_word(seq, " device=", entry->device);
	seq_printf(seq, " pid=%d", pid_vnr(entry->pid));
	shca_put_word(seq, " comm=", entry->comm);
	seq_printf(seq, " uid=%u qp=%u", from_kuid_munged(seq_user_ns(seq), entry->uid),
		   entry->qpn);
	if (entry->note.has_request)
		seq_printf(seq, " request=%llu", entry->note.wr_id);
	else
		seq_puts(seq, " request=none");
	seq_printf(seq, " kind=%s what=%s count=%u text=%s\n", kinds[entry->note.kind],
		   what_of(&entry->note), entry->count, entry->text);
	return 0;
}

static const struct seq_operations journal_seq_ops = {
	.start = journal_start,
	.next = journal_next,
	.stop = journal_stop,
	.show = journal_show,
};

static int open_journal(struct inode *inode, struct file *file)
{
	int err = seq_open(file, &journal_seq_ops);

	if (!err && ns_capable_noaudit(&init_user_ns, CAP_SYS_ADMIN))
		((struct seq_file *)file->private_data)->private = file;
	return err;
}

const struct proc_ops shca_journal_ops = {
	.proc_open = open_journal,
	.proc_read = seq_read,
	.proc_lseek = seq_lseek,
	.proc_release = seq_release,
};
