/* SPDX-License-Identifier: GPL-2.0 */
/* The kernel's side of env.h: the types and idioms that the portable code uses. */
#ifndef SHCA_HOST_KERNEL_H
#define SHCA_HOST_KERNEL_H

#include <linux/atomic.h>
#include <linux/bitops.h>
#include <linux/hrtimer.h>
#include <linux/list.h>
#include <linux/log2.h>
#include <linux/minmax.h>
#include <linux/percpu.h>
#include <linux/rcupdate.h>
#include <linux/sched.h>
#include <linux/spinlock.h>
#include <linux/string.h>
#include <linux/unaligned.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>
#include <net/checksum.h>
#include <rdma/ib_verbs.h>

#include "host/trace.h"

/* Pages are reached through the direct map, and atomics are 64 bits wide. */
static_assert(IS_ENABLED(CONFIG_64BIT), "softhca needs a 64-bit kernel");
static_assert(IS_ENABLED(CONFIG_CGROUPS), "softhca needs cgroups");

struct shca_env_engine {
	struct shca_account *account;	/* of a user's QP, which also has the next two */
	struct shca_worker __rcu *worker;
	struct list_head node;		/* in that worker's queue */
	struct work_struct work;	/* for a QP of the kernel's */
	atomic_t backlog;		/* bytes of the frames that it holds */
	struct shca_fault *fault;	/* under the lock in fault.c */
	struct hrtimer timer;
	int tx_cpu;	/* where its last packet was sent, and its place in that backlog */
	u32 tx_mark;
	struct dst_entry *route;	/* under the engine's lock, as are the next two */
	u32 route_cookie;
	unsigned long route_expires;	/* in jiffies */
};

struct shca_env_hca {
	struct ib_device *ibdev;
	struct shca_capture __rcu *capture;
	struct list_head capture_node;
};

struct shca_env_lease {
	struct work_struct work;
	struct hrtimer timer;
};

#endif /* SHCA_HOST_KERNEL_H */
