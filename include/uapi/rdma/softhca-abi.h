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
#include <rdma/rdma_user_rxe.h>

#define SOFTHCA_ABI_VERSION	2

/* "SH": far from the values that the kernel gives out in enum rdma_driver_id. */
#define SOFTHCA_DRIVER_ID	0x5348

/* The methods that softhca adds to UVERBS_OBJECT_QP. */
enum softhca_qp_methods {
	SOFTHCA_METHOD_QP_DOORBELL = (1U << UVERBS_ID_NS_SHIFT),
};

enum softhca_qp_doorbell_attrs {
	SOFTHCA_ATTR_QP_DOORBELL_HANDLE = (1U << UVERBS_ID_NS_SHIFT),
};

/* The methods that softhca adds to UVERBS_OBJECT_MR. */
enum softhca_mr_methods {
	SOFTHCA_METHOD_MR_EXPORT = (1U << UVERBS_ID_NS_SHIFT),
	SOFTHCA_METHOD_MR_REVOKE,
	SOFTHCA_METHOD_MR_WATCH,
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

enum softhca_ring_flags {
	/*
	 * The kernel will look at this send or receive ring again unasked. A
	 * producer stores its index, issues a full barrier, and rings the
	 * doorbell only if this flag is clear.
	 */
	SOFTHCA_RING_NO_DOORBELL = 1 << 0,
};

/*
 * The start of every ring: struct rxe_queue_buf, with a flags word that only
 * the kernel writes. Both indices lie in [0, index_mask]. The ring is empty
 * when they are equal, so it holds index_mask entries.
 *
 * An entry is a struct rxe_send_wqe, rxe_recv_wqe or ib_uverbs_wc. What is
 * left of its slot of 1 << log2_elem_size bytes is reserved.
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

struct softhca_alloc_context_cmd {
	__aligned_u64 reserved[4];
};

struct softhca_alloc_context_resp {
	__aligned_u64 reserved[4];
};

struct softhca_create_ah_resp {
	struct rxe_create_ah_resp base;
	__aligned_u64 reserved[2];
};

/* Also the response to a resize. */
struct softhca_create_cq_resp {
	struct rxe_create_cq_resp base;
	__aligned_u64 reserved[2];
};

struct softhca_create_qp_resp {
	struct rxe_create_qp_resp base;
	__aligned_u64 reserved[2];
};

struct softhca_create_srq_resp {
	struct rxe_create_srq_resp base;
	__aligned_u64 reserved[2];
};

/* A resize writes the new ring's struct mminfo to base.mmap_info_addr. */
struct softhca_modify_srq_cmd {
	struct rxe_modify_srq_cmd base;
	__aligned_u64 reserved[2];
};

#endif /* SOFTHCA_ABI_H */
