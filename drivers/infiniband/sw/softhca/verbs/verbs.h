/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The objects that ib_core sees: thin shells, named shca_v*, around the
 * portable ones. This folder checks every argument; the layers below trust it.
 * An object has an account if it is user space's.
 */
#ifndef SHCA_VERBS_VERBS_H
#define SHCA_VERBS_VERBS_H

#include <rdma/uverbs_ioctl.h>

#include "compat.h"
#include "host/account.h"
#include "host/export.h"
#include "host/journal.h"
#include "host/ringmem.h"
#include "host/unread.h"
#include "net/port.h"
#include "softhca.h"

/* What strict mode can lower, for user space. */
enum shca_limit {
	SHCA_LIMIT_PD,
	SHCA_LIMIT_QP,
	SHCA_LIMIT_CQ,
	SHCA_LIMIT_SRQ,
	SHCA_LIMIT_MR,
	SHCA_LIMIT_MW,
	SHCA_LIMIT_AH,
	SHCA_LIMIT_QP_WR,
	SHCA_LIMIT_SRQ_WR,
	SHCA_LIMIT_CQE,
	SHCA_LIMIT_SGE,
	SHCA_LIMIT_INLINE,
	SHCA_LIMIT_RD_ATOMIC,
	SHCA_LIMIT_MR_SIZE,
	SHCA_LIMITS
};

struct shca_strictness {
	u64 late_us;
	u64 limits[SHCA_LIMITS];
};

struct shca_device {
	struct ib_device ibdev;
	struct shca_port port;
	struct shca_ledger *ledger;
	struct shca_usage kernel_usage;
	struct list_head orphan_home;
	enum shca_face face;
	bool port_open;
	bool leaving;			/* for good, or for another namespace */
	u32 next_key;
	u32 next_ah;
	struct xarray srq_numbers;	/* of XRC SRQs; all reserved, and none filled */
	u32 next_srq;
	struct shca_key_fate *key_fates;
	struct xarray counter_sets;	/* that `rdma statistic` binds QPs to */
	struct mutex settings_lock;	/* changes to the injection, and to the next */
	struct shca_strictness strictness;
	bool fatal;
	/* The kernel's and user space's, so that neither can use up the other's. */
	atomic_t objects[2][SHCA_OBJECTS];
};

struct shca_context {
	struct ib_ucontext ibctx;
	struct shca_account *account;
	struct shca_ring_table rings;
	bool no_thread;
};

struct shca_vpd {
	struct ib_pd ibpd;
	struct shca_account *account;
	struct shca_pd pd;
};

struct shca_vah {
	struct ib_ah ibah;
	struct shca_account *account;
	struct shca_ah *ah;
	u32 number;
};

struct shca_vcq {
	struct ib_cq ibcq;
	struct shca_account *account;
	struct shca_cq cq;
	struct shca_unread unread;	/* completion events; it overruns only once */
	struct mutex resize_lock;	/* @mem */
	struct hrtimer moderation;
	struct shca_ringmem *mem;
};

struct shca_vxrcd {
	struct ib_xrcd ibxrcd;
	struct shca_account *account;
	struct shca_xrcd xrcd;
	struct mutex lock;		/* @targets */
	struct list_head targets;
	bool no_thread;			/* ib_core tells us of no context for a target */
};

struct shca_vsrq {
	struct ib_srq ibsrq;
	struct shca_account *account;
	struct shca_rq rq;
	struct shca_unread unread;
	struct mutex resize_lock;	/* @mem, and the ring's size */
	spinlock_t post_lock;		/* the kernel's producers */
	struct shca_ringmem *mem;
};

/* The shell. It just fits kmalloc's 512 bytes, so a new field goes into shca_qp_memory. */
struct shca_vqp {
	struct ib_qp ibqp;
	struct shca_account *account;
	struct shca_qp *qp;
	struct shca_unread unread;
	struct mutex lock;		/* modify, query and adoption */
	spinlock_t post_lock;		/* the kernel's producers */
	struct shca_ringmem *sq_mem;
	struct shca_ringmem *rq_mem;
	struct ib_qp_cap cap;
	struct list_head watch_node;
	struct shca_worker *worker;	/* of a user's QP; changes under @lock */
	bool no_thread;
};

/* ib_core frees the shell at once. RCU readers may still be looking at this part. */
struct shca_qp_memory {
	struct rcu_head rcu;
	struct shca_qp qp;
	struct list_head target_node;	/* in its XRC domain */
	bool refusal_told;		/* of the last modify; under the QP's mutex */
	struct rdma_ah_attr ah_attr;	/* for query only */
	struct mutex turn_lock;		/* a poster that works in place of a thread */
};

static inline struct shca_qp_memory *shca_qp_memory_of(const struct shca_vqp *vqp)
{
	return container_of(vqp->qp, struct shca_qp_memory, qp);
}

struct shca_vmr {
	struct ib_mr ibmr;
	struct shca_account *account;
	struct shca_fast_key fast;	/* its page lists only for fast registration */
	struct shca_owner owner;	/* of a user MR, which has one of the next two */
	struct shca_backing *backing;
	struct shca_export *import;
	u64 start;			/* in the owner's address space, if @in_process */
	bool in_process;
	struct shca_share *share;	/* set once, by the first export */
	struct shca_share *stands_for;	/* see orphan.c */
	u32 max_pages;
	u32 first_offset;		/* of the staged registration, in its first page */
};

struct shca_vmw {
	struct ib_mw ibmw;
	struct shca_account *account;
	struct shca_key *key;
};

#define to_device(ptr)	container_of(ptr, struct shca_device, ibdev)
#define to_context(ptr)	container_of(ptr, struct shca_context, ibctx)
#define to_vpd(ptr)	container_of(ptr, struct shca_vpd, ibpd)
#define to_vah(ptr)	container_of(ptr, struct shca_vah, ibah)
#define to_vcq(ptr)	container_of(ptr, struct shca_vcq, ibcq)
#define to_vsrq(ptr)	container_of(ptr, struct shca_vsrq, ibsrq)
#define to_vqp(ptr)	container_of(ptr, struct shca_vqp, ibqp)
#define to_vmr(ptr)	container_of(ptr, struct shca_vmr, ibmr)
#define to_vxrcd(ptr)	container_of(ptr, struct shca_vxrcd, ibxrcd)
#define to_vmw(ptr)	container_of(ptr, struct shca_vmw, ibmw)

/* A removal waits for every verb that has begun, so one that can take long has to ask. */
static inline bool shca_is_leaving(const struct shca_device *dev)
{
	return READ_ONCE(dev->leaving);
}

static inline struct shca_context *context_of(struct ib_udata *udata)
{
	return rdma_udata_to_drv_context(udata, struct shca_context, ibctx);
}

static inline struct shca_share *shca_vmr_share(struct shca_vmr *vmr)
{
	return READ_ONCE(vmr->share);
}

/* advise.c */
int shca_advise_mr(struct ib_pd *ibpd, enum ib_uverbs_advise_mr_advice advice, u32 flags,
		   struct ib_sge *sge, u32 count, struct uverbs_attr_bundle *attrs);

/* ah.c */
int shca_path_from_attr(struct shca_device *dev, const struct rdma_ah_attr *attr,
			struct shca_path *path);
int shca_create_ah(struct ib_ah *ibah, struct rdma_ah_init_attr *init, struct ib_udata *udata);
int shca_destroy_ah(struct ib_ah *ibah, u32 flags);

/* context.c */
int shca_alloc_ucontext(struct ib_ucontext *ibctx, struct ib_udata *udata);
int shca_query_ucontext(struct ib_ucontext *ibctx, struct uverbs_attr_bundle *attrs);
void shca_dealloc_ucontext(struct ib_ucontext *ibctx);
void shca_disassociate_ucontext(struct ib_ucontext *ibctx);
int shca_mmap(struct ib_ucontext *ibctx, struct vm_area_struct *vma);
int shca_alloc_pd(struct ib_pd *ibpd, struct ib_udata *udata);
int shca_dealloc_pd(struct ib_pd *ibpd, struct ib_udata *udata);

/* cq.c */
int shca_create_cq(struct ib_cq *ibcq, const struct ib_cq_init_attr *attr,
		   struct uverbs_attr_bundle *attrs);
int shca_destroy_cq(struct ib_cq *ibcq, struct ib_udata *udata);
int shca_resize_cq(struct ib_cq *ibcq, shca_resize_t cqe, struct ib_udata *udata);
int shca_modify_cq(struct ib_cq *ibcq, u16 count, u16 period);
int shca_poll_cq(struct ib_cq *ibcq, int count, struct ib_wc *wc);
int shca_req_notify_cq(struct ib_cq *ibcq, enum ib_cq_notify_flags flags);

/* device.c */
int shca_devices_init(void);
void shca_devices_exit(void);

/* dm.c */
extern const struct uapi_definition shca_dm_defs[];
struct ib_dm *shca_alloc_dm(struct ib_device *ibdev, struct ib_ucontext *ibctx,
			    struct ib_dm_alloc_attr *attr, struct uverbs_attr_bundle *attrs);
int shca_dealloc_dm(struct ib_dm *ibdm, struct uverbs_attr_bundle *attrs);
struct ib_mr *shca_reg_dm_mr(struct ib_pd *ibpd, struct ib_dm *ibdm, struct ib_dm_mr_attr *attr,
			     struct uverbs_attr_bundle *attrs);

/* doorbell.c */
int shca_ring_doorbell(struct shca_vqp *vqp);

/* faults.c */
extern struct device_attribute shca_faults_attr;
int shca_inject_failure(struct shca_device *dev, enum shca_object object,
			const struct shca_account *account);
void shca_faults_forget(struct shca_device *dev);

/* modify.c */
int shca_modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask, struct ib_udata *udata);
int shca_query_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
		  struct ib_qp_init_attr *init);

/* mr.c */
int shca_key_index_reserve(struct shca_device *dev, u32 *index);
struct shca_vmr *shca_mr_create(struct ib_pd *ibpd, enum shca_object object,
				enum shca_key_kind kind);
void shca_mr_free(struct shca_vmr *vmr, struct ib_device *ibdev);
struct ib_mr *shca_get_dma_mr(struct ib_pd *ibpd, int access);
struct ib_mr *shca_alloc_mr(struct ib_pd *ibpd, enum ib_mr_type type, u32 max_pages);
int shca_map_mr_sg(struct ib_mr *ibmr, struct scatterlist *sg, int nents, unsigned int *offset);
int shca_dereg_mr(struct ib_mr *ibmr, struct ib_udata *udata);
int shca_alloc_mw(struct ib_mw *ibmw, struct ib_udata *udata);
int shca_dealloc_mw(struct ib_mw *ibmw);

/* orphan.c */
void shca_orphans_add_home(struct shca_device *dev);
void shca_orphans_remove_home(struct shca_device *dev);
void shca_orphan_update(struct shca_share *share);

/* post.c */
int shca_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr, const struct ib_send_wr **bad);
int shca_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad);
int shca_post_srq_recv(struct ib_srq *ibsrq, const struct ib_recv_wr *wr,
		       const struct ib_recv_wr **bad);

/* qp.c */
int shca_qps_init(void);
void shca_qps_exit(void);
int shca_create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init, struct ib_udata *udata);
int shca_destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata);
int shca_qp_employ(struct shca_vqp *vqp, struct shca_account *account);
int shca_attach_mcast(struct ib_qp *ibqp, union ib_gid *mgid, u16 mlid);
int shca_detach_mcast(struct ib_qp *ibqp, union ib_gid *mgid, u16 mlid);

/* qp_methods.c */
extern const struct uapi_definition shca_qp_defs[];

/* query.c */
int shca_query_device(struct ib_device *ibdev, struct ib_device_attr *attr,
		      struct ib_udata *udata);
int shca_query_port(struct ib_device *ibdev, u32 port_num, struct ib_port_attr *attr);
int shca_modify_device(struct ib_device *ibdev, int mask, struct ib_device_modify *modify);
int shca_get_port_immutable(struct ib_device *ibdev, u32 port_num,
			    struct ib_port_immutable *immutable);
int shca_query_pkey(struct ib_device *ibdev, u32 port_num, u16 index, u16 *pkey);
enum rdma_link_layer shca_get_link_layer(struct ib_device *ibdev, u32 port_num);

/* quota.c */
int shca_quota_take(struct ib_device *ibdev, enum shca_object object, bool user,
		    struct shca_account **account);
void shca_quota_return(struct ib_device *ibdev, enum shca_object object,
		       struct shca_account *account);

/* region.c */
struct ib_mr *shca_region_open(struct shca_vmr *vmr, const struct shca_owner *owner,
			       struct shca_extent extent, int access);
struct ib_mr *shca_reg_user_mr(struct ib_pd *ibpd, u64 start, u64 length, u64 iova, int access,
			       SHCA_DMAH_PARAM struct ib_udata *udata);
struct ib_mr *shca_reg_user_mr_dmabuf(struct ib_pd *ibpd, u64 offset, u64 length, u64 iova, int fd,
				      int access, SHCA_DMAH_PARAM struct uverbs_attr_bundle *attrs);
struct ib_mr *shca_rereg_user_mr(struct ib_mr *ibmr, int flags, u64 start, u64 length, u64 iova,
				 int access, struct ib_pd *ibpd, struct ib_udata *udata);

/* refusal.c */
int __printf(3, 4) shca_refuse_creation(struct ib_device *ibdev, int err, const char *format, ...);
int __printf(3, 4) shca_refuse_modify(struct shca_vqp *vqp, int err, const char *format, ...);
int shca_refuse_transition(struct shca_vqp *vqp, enum ib_qp_state from, enum ib_qp_state to,
			   int mask);
void shca_explain_core_refusal(struct shca_vqp *vqp, const struct softhca_refused_modify *modify);
void shca_explain_to_all(struct shca_device *dev, enum ib_event_type event, const char *cause);

/* resource.c */
int shca_fill_res_qp_entry(struct sk_buff *msg, struct ib_qp *ibqp);
int shca_fill_res_cq_entry(struct sk_buff *msg, struct ib_cq *ibcq);
int shca_fill_res_srq_entry(struct sk_buff *msg, struct ib_srq *ibsrq);
int shca_fill_stat_mr_entry(struct sk_buff *msg, struct ib_mr *ibmr);
int shca_fill_res_mr_entry(struct sk_buff *msg, struct ib_mr *ibmr);

/* rq_watch.c */
void shca_rq_unwatch(struct shca_vqp *vqp);
void shca_rq_watch_exit(void);

/* share.c */
extern const struct uapi_definition shca_share_defs[];

/* srq.c */
int shca_create_srq(struct ib_srq *ibsrq, struct ib_srq_init_attr *init, struct ib_udata *udata);
int shca_modify_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr, enum ib_srq_attr_mask mask,
		    struct ib_udata *udata);
int shca_query_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr);
int shca_destroy_srq(struct ib_srq *ibsrq, struct ib_udata *udata);

/* stats.c */
struct rdma_hw_stats *shca_alloc_hw_port_stats(struct ib_device *ibdev, u32 port_num);
int shca_get_hw_stats(struct ib_device *ibdev, struct rdma_hw_stats *stats, u32 port_num,
		      int index);
int shca_counter_bind_qp(struct rdma_counter *counter, SHCA_AND_PORT(struct ib_qp *ibqp));
int shca_counter_unbind_qp(SHCA_AND_PORT(struct ib_qp *ibqp));
int shca_counter_dealloc(struct rdma_counter *counter);
struct rdma_hw_stats *shca_counter_alloc_stats(struct rdma_counter *counter);
int shca_counter_update_stats(struct rdma_counter *counter);

/* strict.c */
extern struct device_attribute shca_strict_attr;
void shca_strictness_init(struct shca_strictness *strictness);
void shca_show_limits(struct shca_device *dev, struct ib_device_attr *attr);
u64 shca_limit(struct ib_device *ibdev, bool user, enum shca_limit limit);
bool shca_is_within(struct ib_device *ibdev, bool user, enum shca_limit limit, const char *what,
		    u64 value);
const char *shca_limit_name(enum shca_limit limit);

static inline u32 shca_lateness(struct ib_device *ibdev, bool user)
{
	return user ? READ_ONCE(to_device(ibdev)->strictness.late_us) * NSEC_PER_USEC : 0;
}

/* sysfs.c */
extern const struct attribute_group shca_device_group;

/* ticket.c */
extern const struct uapi_definition shca_ticket_defs[];

/* udata.c */
int shca_udata_check(struct ib_udata *udata, size_t known_in, size_t min_out);
int shca_udata_command(struct ib_udata *udata, void *cmd, size_t known_in, size_t min_out);
int shca_udata_respond(struct ib_udata *udata, const void *resp, size_t size);
struct shca_ringmem *shca_ring_create(struct ib_udata *udata, struct shca_account *account,
				      const struct softhca_ring_buffer *buffer,
				      struct shca_ring *ring, u32 entries, size_t entry_size,
				      enum shca_limit limit);

/* xrc.c */
int shca_alloc_xrcd(struct ib_xrcd *ibxrcd, struct ib_udata *udata);
int shca_dealloc_xrcd(struct ib_xrcd *ibxrcd, struct ib_udata *udata);
int shca_xrc_add_srq(struct shca_vsrq *vsrq);
void shca_xrc_remove_srq(struct shca_vsrq *vsrq);
void shca_xrc_add_target(struct shca_qp_memory *target);
void shca_xrc_remove_target(struct shca_qp_memory *target);

#endif /* SHCA_VERBS_VERBS_H */
