/* SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR BSD-2-Clause) */
/*
 * The interface between the softhca module and its provider: rxe's ABI
 * version 2, extended. Documentation/abi.md says how it may grow.
 *
 * Reserved fields of a command must be zero. Those of a response are zero.
 */
#ifndef SOFTHCA_ABI_H
#define SOFTHCA_ABI_H

#include <linux/types.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_rxe.h>

#define SOFTHCA_ABI_VERSION	2

/* "SH": far from the values that the kernel gives out in enum rdma_driver_id. */
#define SOFTHCA_DRIVER_ID	0x5348

/* The methods that softhca adds to UVERBS_OBJECT_QP. */
enum softhca_qp_methods {
	SOFTHCA_METHOD_QP_DOORBELL = (1U << UVERBS_ID_NS_SHIFT),
	/* From now on, a bad key costs one request, if the peer has asked for that too. */
	SOFTHCA_METHOD_QP_TOLERATE,
	/* A modify has failed. If that was before the module saw it, it is explained now. */
	SOFTHCA_METHOD_QP_REFUSED,
};

enum softhca_qp_refused_attrs {
	SOFTHCA_ATTR_QP_REFUSED_HANDLE = (1U << UVERBS_ID_NS_SHIFT),
	SOFTHCA_ATTR_QP_REFUSED_MODIFY,		/* in: struct softhca_refused_modify */
};

struct softhca_refused_modify {
	__u8 dgid[16];		/* this and the next two, if the mask has an address */
	__u8 sgid_index;
	__u8 is_global;
	__u8 port;		/* one that is wrong, or else 1 */
	__u8 reserved1;
	__u32 mask;
	__u32 error;
	__u32 reserved2[9];
};

enum softhca_qp_tolerate_attrs {
	SOFTHCA_ATTR_QP_TOLERATE_HANDLE = (1U << UVERBS_ID_NS_SHIFT),
};

enum softhca_qp_doorbell_attrs {
	SOFTHCA_ATTR_QP_DOORBELL_HANDLE = (1U << UVERBS_ID_NS_SHIFT),
};

/* The method that softhca adds to UVERBS_OBJECT_CQ. */
enum softhca_cq_methods {
	/* Do a slice of the work that SOFTHCA_RING_HELP_WANTED tells of, in this call. */
	SOFTHCA_METHOD_CQ_HELP = (1U << UVERBS_ID_NS_SHIFT),
};

enum softhca_cq_help_attrs {
	SOFTHCA_ATTR_CQ_HELP_HANDLE = (1U << UVERBS_ID_NS_SHIFT),
};

/* The method that softhca adds to UVERBS_OBJECT_DM. */
enum softhca_dm_methods {
	SOFTHCA_METHOD_DM_QUERY = (1U << UVERBS_ID_NS_SHIFT),
};

enum softhca_dm_query_attrs {
	SOFTHCA_ATTR_DM_QUERY_HANDLE = (1U << UVERBS_ID_NS_SHIFT),
	SOFTHCA_ATTR_DM_QUERY_RESP_INFO,	/* out: struct softhca_dm_info */
};

/* Device memory is mapped as a ring is. */
struct softhca_dm_info {
	struct mminfo mi;
	__aligned_u64 length;
	__aligned_u64 reserved[3];
};

/* The methods that softhca adds to UVERBS_OBJECT_MR. */
enum softhca_mr_methods {
	SOFTHCA_METHOD_MR_EXPORT = (1U << UVERBS_ID_NS_SHIFT),
	SOFTHCA_METHOD_MR_REVOKE,
	SOFTHCA_METHOD_MR_WATCH,
	/* Ends the remote rights of the MR's own key. */
	SOFTHCA_METHOD_MR_FENCE,
};

enum softhca_mr_fence_attrs {
	SOFTHCA_ATTR_MR_FENCE_HANDLE = (1U << UVERBS_ID_NS_SHIFT),
};

enum softhca_mr_export_attrs {
	SOFTHCA_ATTR_MR_EXPORT_HANDLE = (1U << UVERBS_ID_NS_SHIFT),
	SOFTHCA_ATTR_MR_EXPORT_CMD,		/* in: struct softhca_export_cmd */
	SOFTHCA_ATTR_MR_EXPORT_RESP_FD,		/* out: __s32, a dma-buf */
};

enum softhca_mr_revoke_attrs {
	SOFTHCA_ATTR_MR_REVOKE_HANDLE = (1U << UVERBS_ID_NS_SHIFT),
	SOFTHCA_ATTR_MR_REVOKE_FD,		/* in: __s32; without it, every export */
};

enum softhca_mr_watch_attrs {
	SOFTHCA_ATTR_MR_WATCH_HANDLE = (1U << UVERBS_ID_NS_SHIFT),
	SOFTHCA_ATTR_MR_WATCH_RESP_FD,		/* out: __s32 */
};

enum softhca_export_flags {
	/* Neither deregistration nor the owner's death revokes the export. */
	SOFTHCA_EXPORT_OUTLIVE_OWNER = 1 << 0,
};

struct softhca_export_cmd {
	__aligned_u64 offset;	/* from the region's first byte */
	__aligned_u64 length;
	__u32 access;		/* IB_UVERBS_ACCESS_LOCAL_WRITE and _REMOTE_* */
	__u32 flags;
	__aligned_u64 reserved[3];
};

enum softhca_revoke_reason {
	SOFTHCA_REVOKED_BY_OWNER = 1,
	SOFTHCA_REVOKED_DEREGISTERED,
	SOFTHCA_REVOKED_OWNER_DIED,
	/* Its last descriptor and its last import have gone. */
	SOFTHCA_REVOKED_UNUSED,
};

/* What read() gives on the descriptor from SOFTHCA_METHOD_MR_WATCH. */
struct softhca_revoke_event {
	__u32 reason;
	__u32 reserved[7];
};

/* A ticket is armed again and again, each time under a new key that ends. */
enum softhca_objects {
	SOFTHCA_OBJECT_TICKET = (1U << UVERBS_ID_NS_SHIFT),
};

enum softhca_ticket_methods {
	SOFTHCA_METHOD_TICKET_CREATE = (1U << UVERBS_ID_NS_SHIFT),
	SOFTHCA_METHOD_TICKET_DESTROY,
	SOFTHCA_METHOD_TICKET_ISSUE,
	SOFTHCA_METHOD_TICKET_ARM,
	SOFTHCA_METHOD_TICKET_EXTEND,
	SOFTHCA_METHOD_TICKET_REVOKE,
};

/* Every method takes the handle. */
enum softhca_ticket_attrs {
	SOFTHCA_ATTR_TICKET_HANDLE = (1U << UVERBS_ID_NS_SHIFT),
	SOFTHCA_ATTR_TICKET_PD,		/* create */
	SOFTHCA_ATTR_TICKET_CQ,		/* create */
	SOFTHCA_ATTR_TICKET_RESP_KEYS,	/* create, issue; out: struct softhca_ticket_keys */
	SOFTHCA_ATTR_TICKET_ARM,	/* arm; in: struct softhca_arm */
	SOFTHCA_ATTR_TICKET_KEY,	/* extend, revoke; in: __u32 */
	SOFTHCA_ATTR_TICKET_LEASE,	/* extend; in: __u64, nanoseconds from now */
};

#define SOFTHCA_TICKET_KEYS 32

/*
 * A ticket's next keys, known ahead so that an arm can be posted together with
 * the message that carries its key. They are armed in this order, each at most
 * once, and any may be left out. A new issue withdraws those that are left.
 */
struct softhca_ticket_keys {
	__u32 key[SOFTHCA_TICKET_KEYS];
	__aligned_u64 reserved[2];
};

enum softhca_arm_flags {
	/* Requests don't spend the key. It ends with its lease, or by revocation. */
	SOFTHCA_ARM_MANY_USES = 1 << 0,
	/* The peer addresses the first byte as zero. */
	SOFTHCA_ARM_ZERO_BASED = 1 << 1,
};

/* The longest use-once key that allows READ, whose answer has to be kept. */
#define SOFTHCA_MAX_ONCE_READ	(16U << 20)
#define SOFTHCA_MAX_LEASE_NS	((__u64)1 << 62)

struct softhca_arm {
	__aligned_u64 end_wr_id;	/* for the completion that tells of the key's end */
	__aligned_u64 addr;
	__aligned_u64 length;
	__aligned_u64 lease_ns;		/* from when it is armed; zero for no deadline */
	__u32 key;
	__u32 lkey;			/* of the MR */
	__u32 access;			/* IB_UVERBS_ACCESS_REMOTE_* */
	__u32 flags;
	__aligned_u64 reserved[2];
};

/* A send request with a struct softhca_arm in place of wr.wr. It completes as a bind does. */
#define SOFTHCA_WR_ARM 0xf0

/*
 * The completion that ends a key, with IBV_WC_DRIVER1 as its opcode. It is a
 * success, has the key as its invalidated rkey, and one of these in vendor_err.
 * Its qp_num is that of the QP that used the key or began to, or else zero, and
 * the byte_len of a key that was used is the request's length.
 */
#define SOFTHCA_WC_KEY_END 135

enum softhca_key_end {
	SOFTHCA_KEY_USED = 1,
	SOFTHCA_KEY_EXPIRED,
	SOFTHCA_KEY_REVOKED,
	/* A request had begun, and may have moved any part of its data. */
	SOFTHCA_KEY_CUT_OFF,
};

enum softhca_ring_flags {
	/*
	 * The kernel will look at this send or receive ring again unasked. A
	 * producer stores its index, issues a full barrier, and rings the
	 * doorbell only if this flag is clear.
	 */
	SOFTHCA_RING_NO_DOORBELL = 1 << 0,
	/* A QP of this CQ has work that waits for a CPU. It gets done without help too. */
	SOFTHCA_RING_HELP_WANTED = 1 << 1,
};

/*
 * The start of every ring: struct rxe_queue_buf, with a flags word that only
 * the kernel writes. Both indices lie in [0, index_mask]. The ring is empty
 * when they are equal, so it holds index_mask entries.
 *
 * An entry is a struct rxe_send_wqe, rxe_recv_wqe or softhca_cqe. What is
 * left of its slot of 1 << log2_elem_size bytes is reserved. On an XRC QP, a
 * send entry has the number of the remote SRQ in wr.reserved.
 */
struct softhca_ring {
	__u32 log2_elem_size;
	__u32 index_mask;
	__u32 reserved1[30];
	__u32 producer_index;
	__u32 reserved2[31];
	__u32 consumer_index;
	__u32 flags;
	__u32 reserved3[30];
	__u8 data[];
};

/* The times are set only in a CQ that has IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION. */
struct softhca_cqe {
	struct ib_uverbs_wc wc;
	__aligned_u64 timestamp;	/* CLOCK_MONOTONIC, in nanoseconds */
	__aligned_u64 wallclock;	/* CLOCK_REALTIME, likewise */
};

/*
 * Memory of the caller's for a ring, which is then pinned and needs no mapping.
 * It starts on a page, and has room for whole pages. A size of zero means none.
 */
struct softhca_ring_buffer {
	__aligned_u64 addr;
	__aligned_u64 size;
};

/* The low half of the resource type that an allocator is told. SOFTHCA_DRIVER_ID is the other. */
enum softhca_ring_kind {
	SOFTHCA_RING_SEND = 1,
	SOFTHCA_RING_RECEIVE,
	SOFTHCA_RING_SRQ,
	SOFTHCA_RING_CQ,
};

/* Only a provider that has room for this hears of XRC, device memory, timestamps and moderation. */
struct softhca_query_device_resp {
	__aligned_u64 reserved[4];
};

enum softhca_context_flags {
	/* The context's QPs add no thread to the process. */
	SOFTHCA_CONTEXT_NO_WORKER = 1 << 0,
};

struct softhca_alloc_context_cmd {
	__aligned_u64 flags;
	__aligned_u64 reserved[3];
};

struct softhca_alloc_context_resp {
	__aligned_u64 reserved[4];
};

struct softhca_create_ah_resp {
	struct rxe_create_ah_resp base;
	__aligned_u64 reserved[2];
};

/* Also the command of a resize. */
struct softhca_create_cq_cmd {
	struct softhca_ring_buffer ring;
	__aligned_u64 reserved[2];
};

/* Also the response to a resize. */
struct softhca_create_cq_resp {
	struct rxe_create_cq_resp base;
	__aligned_u64 reserved[2];
};

struct softhca_create_qp_cmd {
	struct softhca_ring_buffer sq;
	struct softhca_ring_buffer rq;
	__aligned_u64 reserved[2];
};

struct softhca_create_qp_resp {
	struct rxe_create_qp_resp base;
	__aligned_u64 reserved[2];
};

struct softhca_create_srq_cmd {
	struct softhca_ring_buffer ring;
	__aligned_u64 reserved[2];
};

struct softhca_create_srq_resp {
	struct rxe_create_srq_resp base;
	__aligned_u64 reserved[2];
};

/* A resize writes the new ring's struct mminfo to base.mmap_info_addr. */
struct softhca_modify_srq_cmd {
	struct rxe_modify_srq_cmd base;
	struct softhca_ring_buffer ring;
	__aligned_u64 reserved[2];
};

#endif /* SOFTHCA_ABI_H */
