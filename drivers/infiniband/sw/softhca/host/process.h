/* SPDX-License-Identifier: GPL-2.0 */
/* Things that have to end with a process, even if its descriptors live on in another. */
#ifndef SHCA_HOST_PROCESS_H
#define SHCA_HOST_PROCESS_H

#include <linux/list.h>
#include <linux/mm_types.h>
#include <linux/sched/signal.h>

struct shca_process;

/* A process, as the owner of something. */
struct shca_owner {
	struct mm_struct *mm;
	struct pid *pid;
};

struct shca_tie {
	struct shca_process *process;
	struct list_head node;
	/* May sleep, may be called twice, and must not free or undo a tie. */
	void (*died)(struct shca_tie *tie);
	void *data;
};

/* Under CONFIG_PROVE_RCU_LIST, for_each_thread() names a lock that isn't exported. */
#define shca_for_each_thread(task, each) \
	list_for_each_entry_rcu(each, &(task)->signal->thread_head, thread_node)

struct shca_owner shca_owner_current(void);
bool shca_pid_has_exited(struct pid *pid);
bool shca_owner_is_dead(const struct shca_owner *owner);
int shca_tie_make(struct shca_tie *tie, const struct shca_owner *owner);
void shca_tie_undo(struct shca_tie *tie);
void shca_processes_exit(void);

#endif /* SHCA_HOST_PROCESS_H */
