/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Every difference between the kernels that we build for. Only 6.12 and 7.3
 * are tested, so each difference is drawn between those two.
 */
#ifndef SHCA_COMPAT_H
#define SHCA_COMPAT_H

#include <linux/hrtimer.h>
#include <linux/slab.h>
#include <linux/version.h>
#include <net/udp_tunnel.h>
#include <rdma/ib_verbs.h>

/* How many packets have left and entered the receive backlog of @cpu. */
static inline void shca_backlog_span(int cpu, u32 *head, u32 *tail)
{
#ifdef CONFIG_RPS
	*head = READ_ONCE(per_cpu(softnet_data, cpu).input_queue_head);
	*tail = READ_ONCE(per_cpu(softnet_data, cpu).input_queue_tail);
#else
	/* Only a kernel with a single CPU normally lacks the counts. */
	*head = 0;
	*tail = 0;
#endif
}

/*
 * In exclusive mode, a new device belongs to the namespace of its interface. 6.12
 * has no call for that, and 7.3's is at allocation, when the interface can still move.
 */
static inline void shca_device_set_net(struct ib_device *ibdev, struct net *net)
{
	if (!rdma_dev_access_netns(ibdev, net))
		write_pnet(&ibdev->coredev.rdma_net, net);
}

/* ib_core exports these, but declares them in a header that it keeps to itself. */
void rdma_restrack_new(struct rdma_restrack_entry *res, enum rdma_restrack_type type);
void rdma_restrack_parent_name(struct rdma_restrack_entry *dst,
			       const struct rdma_restrack_entry *parent);
void rdma_restrack_add(struct rdma_restrack_entry *res);

/* These reached 6.12 in a stable update. */
#ifndef kmalloc_obj
#define kmalloc_obj(obj, gfp) kmalloc(sizeof(obj), gfp)
#define kzalloc_obj(obj, gfp) kzalloc(sizeof(obj), gfp)
#endif

#if LINUX_VERSION_MAJOR < 7

static inline void hrtimer_setup(struct hrtimer *timer,
				 enum hrtimer_restart (*function)(struct hrtimer *),
				 clockid_t clock, enum hrtimer_mode mode)
{
	hrtimer_init(timer, clock, mode);
	timer->function = function;
}

static inline struct socket *shca_tunnel_of(struct socket *sock)
{
	return sock;
}

/* Between two slices. cpu.max takes effect at any reschedule. */
static inline void shca_yield(void)
{
	cond_resched();
}

#define SHCA_CRC32_IS_GENERIC IS_ENABLED(CONFIG_CRYPTO_HASH2)
#define SHCA_ODP_LATER_OPERATIONS 0
#define SHCA_WQ_PERCPU 0
#define SHCA_IMPORT_DMA_BUF MODULE_IMPORT_NS(DMA_BUF)
#define SHCA_DMAH_PARAM
#define SHCA_AND_PORT(param) param
#define shca_resize_t int
#define SHCA_COMPAT_OPS .resize_cq = shca_resize_cq

#else

#include <linux/entry-virt.h>

/* Between two slices. cpu.max takes effect only on a task's way out of the kernel. */
static inline void shca_yield(void)
{
#ifdef CONFIG_VIRT_XFER_TO_GUEST_WORK
	xfer_to_guest_mode_handle_work();
#else
	cond_resched();
#endif
}

static inline struct sock *shca_tunnel_of(struct socket *sock)
{
	return sock->sk;
}

/* We report port events ourselves, as on 6.12. This keeps ib_core from doubling them. */
static inline void shca_no_port_event(struct ib_device *ibdev, struct net_device *ndev,
				      unsigned long event)
{
}

static inline void shca_no_counter_init(struct rdma_counter *counter)
{
}

#define SHCA_CRC32_IS_GENERIC false
#define SHCA_ODP_LATER_OPERATIONS (IB_ODP_SUPPORT_FLUSH | IB_ODP_SUPPORT_ATOMIC_WRITE)
#define SHCA_WQ_PERCPU WQ_PERCPU
#define SHCA_IMPORT_DMA_BUF MODULE_IMPORT_NS("DMA_BUF")
#define SHCA_DMAH_PARAM struct ib_dmah *dmah,
#define SHCA_AND_PORT(param) param, u32 port
#define shca_resize_t unsigned int
#define SHCA_COMPAT_OPS				\
	.resize_user_cq = shca_resize_cq,	\
	.counter_init = shca_no_counter_init,	\
	.size_rdma_counter = sizeof(struct rdma_counter), \
	.report_port_event = shca_no_port_event

#endif

#endif /* SHCA_COMPAT_H */
