// SPDX-License-Identifier: GPL-2.0
/*
 * A process is its address space, here. That ends at exit or exec, and an MMU
 * notifier tells of it before the pages are released and the parent is woken.
 */
#include <linux/mm.h>
#include <linux/mmu_notifier.h>
#include <linux/sched/mm.h>

#include "compat.h"
#include "host/process.h"

struct shca_process {
	struct mmu_notifier notifier;	/* each tie holds a reference */
	struct mutex lock;		/* @ties, and each tie while its callback runs */
	struct list_head ties;
};

static struct shca_process *to_process(struct mmu_notifier *notifier)
{
	return container_of(notifier, struct shca_process, notifier);
}

static void process_died(struct mmu_notifier *notifier, struct mm_struct *mm)
{
	struct shca_process *process = to_process(notifier);
	struct shca_tie *tie;

	guard(mutex)(&process->lock);

	list_for_each_entry(tie, &process->ties, node) {
		tie->died(tie);
		cond_resched();
	}
}

static struct mmu_notifier *alloc_process(struct mm_struct *mm)
{
	struct shca_process *process = kzalloc_obj(*process, GFP_KERNEL_ACCOUNT);

	if (!process)
		return ERR_PTR(-ENOMEM);
	mutex_init(&process->lock);
	INIT_LIST_HEAD(&process->ties);
	return &process->notifier;
}

static void free_process(struct mmu_notifier *notifier)
{
	kfree(to_process(notifier));
}

static const struct mmu_notifier_ops process_ops = {
	.release = process_died,
	.alloc_notifier = alloc_process,
	.free_notifier = free_process,
};

static struct mmu_notifier *get_process(struct mm_struct *mm)
{
	struct mmu_notifier *notifier;

	if (mmap_write_lock_killable(mm))
		return ERR_PTR(-EINTR);
	notifier = mmu_notifier_get_locked(&process_ops, mm);
	mmap_write_unlock(mm);
	/* Any pending signal interrupts a first registration. */
	return notifier == ERR_PTR(-EINTR) ? ERR_PTR(-ERESTARTSYS) : notifier;
}

/* @tie has its callback, which can run before this returns. */
int shca_tie_make(struct shca_tie *tie, struct mm_struct *mm)
{
	struct mmu_notifier *notifier;

	if (!mmget_not_zero(mm))
		return -EOWNERDEAD;
	notifier = get_process(mm);
	if (!IS_ERR(notifier)) {
		tie->process = to_process(notifier);
		mutex_lock(&tie->process->lock);
		list_add_tail(&tie->node, &tie->process->ties);
		mutex_unlock(&tie->process->lock);
	}
	mmput(mm);
	return PTR_ERR_OR_ZERO(notifier);
}

/* Waits for a callback that is running. Does nothing to a tie that was never made. */
void shca_tie_undo(struct shca_tie *tie)
{
	if (!tie->process)
		return;
	mutex_lock(&tie->process->lock);
	list_del(&tie->node);
	mutex_unlock(&tie->process->lock);
	mmu_notifier_put(&tie->process->notifier);
}

/* free_process() runs after a grace period. */
void shca_processes_exit(void)
{
	mmu_notifier_synchronize();
}
