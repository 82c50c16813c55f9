// SPDX-License-Identifier: GPL-2.0
/*
 * A process is its address space, here. That ends at exit or exec, and an MMU
 * notifier tells of it before the pages are released and the parent is woken.
 *
 * But anyone can keep an address space for a while, by a slow read of a file in
 * /proc. So we also wait where a pidfd does, which is too late for the parent
 * but can't be put off.
 */
#include <linux/mm.h>
#include <linux/mmu_notifier.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>

#include "compat.h"
#include "host/process.h"

struct shca_process {
	struct mmu_notifier notifier;	/* each tie holds a reference */
	struct mutex lock;		/* @ties, and each tie while its callback runs */
	struct list_head ties;
	struct pid *pid;		/* from the first tie on */
	struct wait_queue_entry exit;	/* queued while there are ties */
	struct work_struct exit_work;
};

/* Holds no references. */
struct shca_owner shca_owner_current(void)
{
	return (struct shca_owner) { .mm = current->mm, .pid = task_tgid(current) };
}

bool shca_pid_has_exited(struct pid *pid)
{
	struct task_struct *leader;

	guard(rcu)();
	leader = pid_task(pid, PIDTYPE_PID);
	return !leader || (READ_ONCE(leader->exit_state) && thread_group_empty(leader));
}

/*
 * The program's threads have left the address space, as they do before its files
 * are closed. A worker of ours has no files, and may stay longer.
 */
bool shca_owner_is_dead(const struct shca_owner *owner)
{
	struct task_struct *leader, *thread;

	guard(rcu)();
	leader = pid_task(owner->pid, PIDTYPE_PID);
	if (!leader)
		return true;
	shca_for_each_thread(leader, thread)
		if (!(READ_ONCE(thread->flags) & PF_USER_WORKER) &&
		    READ_ONCE(thread->mm) == owner->mm)
			return false;
	return true;
}

static struct shca_process *to_process(struct mmu_notifier *notifier)
{
	return container_of(notifier, struct shca_process, notifier);
}

static void process_died(struct shca_process *process)
{
	struct shca_tie *tie;

	guard(mutex)(&process->lock);

	list_for_each_entry(tie, &process->ties, node) {
		tie->died(tie);
		cond_resched();
	}
}

static void mm_released(struct mmu_notifier *notifier, struct mm_struct *mm)
{
	process_died(to_process(notifier));
}

static void check_exit(struct work_struct *work)
{
	struct shca_process *process = container_of(work, struct shca_process, exit_work);

	if (shca_pid_has_exited(process->pid))
		process_died(process);
}

/* Under the task list's lock, where no fence can be waited for. */
static int pid_woken(struct wait_queue_entry *wait, unsigned int mode, int flags, void *key)
{
	queue_work(system_highpri_wq, &container_of(wait, struct shca_process, exit)->exit_work);
	return 0;
}

static struct mmu_notifier *alloc_process(struct mm_struct *mm)
{
	struct shca_process *process = kzalloc_obj(*process, GFP_KERNEL_ACCOUNT);

	if (!process)
		return ERR_PTR(-ENOMEM);
	mutex_init(&process->lock);
	INIT_LIST_HEAD(&process->ties);
	init_waitqueue_func_entry(&process->exit, pid_woken);
	INIT_WORK(&process->exit_work, check_exit);
	return &process->notifier;
}

static void free_process(struct mmu_notifier *notifier)
{
	put_pid(to_process(notifier)->pid);
	kfree(to_process(notifier));
}

static const struct mmu_notifier_ops process_ops = {
	.release = mm_released,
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

static void add_tie(struct shca_process *process, struct shca_tie *tie, struct pid *pid)
{
	guard(mutex)(&process->lock);

	if (!process->pid)
		process->pid = get_pid(pid);
	if (list_empty(&process->ties))
		add_wait_queue(&process->pid->wait_pidfd, &process->exit);
	list_add_tail(&tie->node, &process->ties);
	tie->process = process;
}

/* @tie has its callback, which can run before this returns. Undo it after a failure too. */
int shca_tie_make(struct shca_tie *tie, const struct shca_owner *owner)
{
	struct mmu_notifier *notifier;

	if (!mmget_not_zero(owner->mm))
		return -EOWNERDEAD;
	notifier = get_process(owner->mm);
	if (!IS_ERR(notifier))
		add_tie(to_process(notifier), tie, owner->pid);
	mmput(owner->mm);
	if (IS_ERR(notifier))
		return PTR_ERR(notifier);
	return shca_owner_is_dead(owner) ? -EOWNERDEAD : 0;
}

/* Waits for a callback that is running. Does nothing to a tie that was never made. */
void shca_tie_undo(struct shca_tie *tie)
{
	struct shca_process *process = tie->process;
	bool last;

	if (!process)
		return;
	mutex_lock(&process->lock);
	list_del(&tie->node);
	last = list_empty(&process->ties);
	if (last)
		remove_wait_queue(&process->pid->wait_pidfd, &process->exit);
	mutex_unlock(&process->lock);

	if (last)
		flush_work(&process->exit_work);
	mmu_notifier_put(&process->notifier);
}

/* free_process() runs after a grace period. */
void shca_processes_exit(void)
{
	mmu_notifier_synchronize();
}
