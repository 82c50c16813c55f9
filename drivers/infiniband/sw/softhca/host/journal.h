/* SPDX-License-Identifier: GPL-2.0 */
/* Explanations and captures, which are read in /proc/driver/softhca. */
#ifndef SHCA_HOST_JOURNAL_H
#define SHCA_HOST_JOURNAL_H

#include <linux/proc_fs.h>

#include "host/account.h"
#include "transport/explain.h"

/* journal.c */
extern const struct proc_ops shca_journal_ops;
void shca_journal_add(const struct shca_note *note, const struct shca_account *account,
		      const struct shca_story *story);
void shca_journal_add_for_caller(const struct shca_note *note, const struct shca_story *story);
bool shca_journal_quote(const struct shca_qp *qp, bool drops, u64 ns, struct shca_story *story);
void shca_journal_clear(const char *device);
void shca_journal_exit(void);

/* capture.c */
extern const struct proc_ops shca_capture_ops;
void shca_capture_offer(struct shca_hca *hca);
void shca_capture_withdraw(struct shca_hca *hca);

/* report.c */
void shca_put_word(struct seq_file *seq, const char *key, const char *value);

#endif /* SHCA_HOST_JOURNAL_H */
