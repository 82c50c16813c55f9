// SPDX-License-Identifier: GPL-2.0
/*
 * A NIC's driver allocates the packets that we queue, and ib_core its part of
 * every object, and neither charges anybody. Socket accounting is the kernel's
 * one way to charge after the fact, so a purse is a socket that does only that.
 * It has a protocol of its own, so that it takes nothing from UDP's allowance.
 */
#include <net/sock.h>

#include "host/purse.h"

#define CHANGE_MAX SZ_32K

static atomic_long_t allocated;
static DEFINE_PER_CPU(int, allocated_here);
static long no_limits[] = { LONG_MAX, LONG_MAX, LONG_MAX };
static int no_minimum;

static struct proto purse_proto = {
	.name = "softhca",
	.obj_size = sizeof(struct sock),
	.memory_allocated = &allocated,
	.per_cpu_fw_alloc = &allocated_here,
	.sysctl_mem = no_limits,
	.sysctl_rmem = &no_minimum,
	.sysctl_wmem = &no_minimum,
};

/* For the cgroup that the caller is in. */
int shca_purse_open(struct shca_purse *purse)
{
	atomic_long_set(&purse->change, 0);
	purse->sk = sk_alloc(&init_net, AF_UNSPEC, GFP_KERNEL_ACCOUNT, &purse_proto, true);
	return purse->sk ? 0 : -ENOMEM;
}

/* All has been refunded, so the change is whole pages. */
void shca_purse_close(struct shca_purse *purse)
{
	long change = atomic_long_read(&purse->change);

	if (change)
		__sk_mem_reclaim(purse->sk, change);
	sk_free(purse->sk);
}

/*
 * May sleep, and fails at memory.max. With bottom halves disabled it does
 * neither, as for any socket, so the caller needs a bound of its own.
 */
bool shca_purse_pay(struct shca_purse *purse, u32 bytes)
{
	long change = atomic_long_read(&purse->change);

	while (change >= bytes)
		if (atomic_long_try_cmpxchg(&purse->change, &change, change - bytes))
			return true;

	if (!__sk_mem_schedule(purse->sk, PAGE_ALIGN(bytes), SK_MEM_RECV))
		return false;
	shca_purse_refund(purse, PAGE_ALIGN(bytes) - bytes);
	return true;
}

void shca_purse_refund(struct shca_purse *purse, u32 bytes)
{
	long change = atomic_long_add_return(bytes, &purse->change);
	long surplus = (change - CHANGE_MAX / 2) & PAGE_MASK;

	if (change > CHANGE_MAX &&
	    atomic_long_try_cmpxchg(&purse->change, &change, change - surplus))
		__sk_mem_reclaim(purse->sk, surplus);
}
