/* SPDX-License-Identifier: GPL-2.0 */
/* Explanations and captures, which are read in /proc/driver/softhca. */
#ifndef SHCA_HOST_JOURNAL_H
#define SHCA_HOST_JOURNAL_H

#include <linux/proc_fs.h>

#include "host/account.h"
#include "transport/explain.h"

struct shca_journal_entry {
	struct list_head node;
	unsigned long seq;
	u64 time;
	u64 seen;		/* when it was last repeated, on the monotonic clock */
	u32 count;
	u32 qpn;
	struct shca_note note;	/* its pointers are only compared */
	struct pid *pid;	/* NULL for the kernel */
	kuid_t uid;
	char comm[TASK_COMM_LEN];
	char device[IB_DEVICE_NAME_MAX];
	char text[];
};

/* journal.c */
extern spinlock_t shca_journal_lock;
struct shca_journal_entry *shca_journal_find(loff_t *seq);
void shca_journal_add(const struct shca_note *note, const struct shca_account *account,
		      const struct shca_story *story);
void shca_journal_add_for_caller(const struct shca_note *note, const struct shca_story *story);
bool shca_journal_quote(const struct shca_qp *qp, bool drops, u64 ns, struct shca_story *story);
void shca_journal_clear(const char *device);
void shca_journal_exit(void);

/* journal_file.c */
extern const struct proc_ops shca_journal_ops;

/* capture.c */
extern const struct proc_ops shca_capture_ops;
void shca_capture_offer(struct shca_hca *hca);
void shca_capture_withdraw(struct shca_hca *hca);

/* report.c */
void shca_put_word(struct seq_file *seq, const char *key, const char *value);

#endif /* SHCA_HOST_JOURNAL_H */
