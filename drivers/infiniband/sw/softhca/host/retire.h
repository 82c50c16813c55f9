/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Freeing a tenant's memory after a grace period. kfree_rcu() waits for a batch
 * to fill, for seconds or for ever, and the memory stays charged meanwhile.
 */
#ifndef SHCA_HOST_RETIRE_H
#define SHCA_HOST_RETIRE_H

#include <linux/rcupdate.h>
#include <linux/slab.h>

/* Defines the callback @name for call_rcu(). Unloading waits in shca_workers_exit(). */
#define SHCA_DEFINE_RETIRE(name, tag, member)			\
static void name(struct rcu_head *head)				\
{								\
	kfree(container_of(head, struct tag, member));		\
}

#endif /* SHCA_HOST_RETIRE_H */
