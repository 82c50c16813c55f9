/* SPDX-License-Identifier: GPL-2.0 */
/* Things that have to end with a process, even if its descriptors live on in another. */
#ifndef SHCA_HOST_PROCESS_H
#define SHCA_HOST_PROCESS_H

#include <linux/list.h>
#include <linux/mm_types.h>

struct shca_process;

struct shca_tie {
	struct shca_process *process;
	struct list_head node;
	/* May sleep, and must not free or undo a tie. */
	void (*died)(struct shca_tie *tie);
	void *data;
};

int shca_tie_make(struct shca_tie *tie, struct mm_struct *mm);
void shca_tie_undo(struct shca_tie *tie);
void shca_processes_exit(void);

static inline bool shca_process_is_dead(const struct mm_struct *mm)
{
	return !atomic_read(&mm->mm_users);
}

#endif /* SHCA_HOST_PROCESS_H */
