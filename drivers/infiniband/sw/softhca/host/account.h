/* SPDX-License-Identifier: GPL-2.0 */
/* Memory that an engine allocates, in whatever context, for the cgroup that made its QP. */
#ifndef SHCA_HOST_ACCOUNT_H
#define SHCA_HOST_ACCOUNT_H

#include <linux/memcontrol.h>
#include <linux/workqueue.h>

struct shca_account {
	struct mem_cgroup *memcg;
	struct work_struct reclaim;
};

void shca_account_open(struct shca_account *account, struct mm_struct *mm);
void shca_account_close(struct shca_account *account);
void *shca_account_alloc(struct shca_account *account, size_t size);

#endif /* SHCA_HOST_ACCOUNT_H */
