/* SPDX-License-Identifier: GPL-2.0 */
/* Charging a memory cgroup for memory that somebody else has allocated. */
#ifndef SHCA_HOST_PURSE_H
#define SHCA_HOST_PURSE_H

#include <linux/atomic.h>

struct shca_purse {
	struct sock *sk;
	atomic_long_t change;	/* bytes that are charged and not spent */
};

int shca_purse_open(struct shca_purse *purse);
void shca_purse_close(struct shca_purse *purse);
bool shca_purse_pay(struct shca_purse *purse, u32 bytes);
void shca_purse_refund(struct shca_purse *purse, u32 bytes);

#endif /* SHCA_HOST_PURSE_H */
