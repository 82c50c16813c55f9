/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Direct verbs: what a softhca device can do beyond libibverbs. Link with
 * -lsofthca, and see softhcadv(7).
 *
 * Nothing here ever changes its meaning, value or size. A structure grows into
 * its reserved fields, and a bit of comp_mask says that a new field is in use.
 */
#ifndef SOFTHCADV_H
#define SOFTHCADV_H

#include <stdbool.h>
#include <stdint.h>

#include <infiniband/verbs.h>

#ifdef __cplusplus
extern "C" {
#endif

/* If it is false, every other call refuses that device's objects with EOPNOTSUPP. */
bool softhcadv_is_supported(struct ibv_device *device);

enum softhcadv_export_flags {
	/* Export all of the MR. The offset and the length must be zero. */
	SOFTHCADV_EXPORT_WHOLE_MR = 1 << 0,
	/* Neither deregistration nor the owner's death revokes the export. */
	SOFTHCADV_EXPORT_OUTLIVE_OWNER = 1 << 1,
};

struct softhcadv_export_attr {
	uint64_t comp_mask;	/* zero */
	uint64_t offset;	/* from the MR's first byte */
	uint64_t length;
	uint32_t access;	/* IBV_ACCESS_LOCAL_WRITE and IBV_ACCESS_REMOTE_* */
	uint32_t flags;		/* enum softhcadv_export_flags */
	uint64_t reserved[4];	/* zero */
};

/* Returns a descriptor for ibv_reg_dmabuf_mr(), or -1 with errno set. */
int softhcadv_export_mr(struct ibv_mr *mr, const struct softhcadv_export_attr *attr);

/*
 * Once these have returned 0, no importer touches the memory again. On failure
 * they return an error number, and set errno to it.
 */
int softhcadv_revoke_export(struct ibv_mr *mr, int export_fd);
int softhcadv_revoke_all_exports(struct ibv_mr *mr);

/* Later versions may add reasons. */
enum softhcadv_revoke_reason {
	SOFTHCADV_REVOKED_BY_OWNER = 1,
	SOFTHCADV_REVOKED_DEREGISTERED = 2,
	SOFTHCADV_REVOKED_OWNER_DIED = 3,
	SOFTHCADV_REVOKED_UNUSED = 4,
};

struct softhcadv_revoke_event {
	uint32_t reason;	/* enum softhcadv_revoke_reason */
	uint32_t reserved[7];
};

/*
 * For an MR from ibv_reg_dmabuf_mr(). Returns a descriptor from which a struct
 * softhcadv_revoke_event can be read once the MR has been revoked, or -1 with
 * errno set.
 */
int softhcadv_watch_mr(struct ibv_mr *mr);

/*
 * Keys that end. A ticket is armed again and again, each time under a new rkey,
 * and has at most one key at a time. Each key ends with one completion.
 *
 * The calls below that return an int give 0, or an error number that they also
 * put in errno.
 */
struct softhcadv_ticket;

struct softhcadv_ticket_attr {
	uint64_t comp_mask;	/* zero */
	struct ibv_cq *cq;	/* is told of the end of each key */
	uint64_t reserved[6];	/* zero */
};

/* Returns NULL with errno set on failure. */
struct softhcadv_ticket *softhcadv_create_ticket(struct ibv_pd *pd,
						 const struct softhcadv_ticket_attr *attr);
int softhcadv_destroy_ticket(struct softhcadv_ticket *ticket);

enum softhcadv_arm_flags {
	/* Requests don't spend the key. It ends with its lease, or by revocation. */
	SOFTHCADV_ARM_MANY_USES = 1 << 0,
	/* The peer names the first byte by the address zero. */
	SOFTHCADV_ARM_ZERO_BASED = 1 << 1,
};

/* Every version accepts a use-once key for READ of this length, and a lease this long. */
#define SOFTHCADV_MAX_ONCE_READ	(UINT32_C(16) << 20)
#define SOFTHCADV_MAX_LEASE_NS	(UINT64_C(1) << 62)

struct softhcadv_arm_attr {
	uint64_t comp_mask;	/* zero */
	uint64_t end_wr_id;	/* of the completion that ends the key */
	uint64_t addr;		/* as an SGE of the MR would give it */
	uint64_t length;
	uint64_t lease_ns;	/* from when it is armed; zero for no deadline */
	uint32_t access;	/* IBV_ACCESS_REMOTE_READ, _WRITE and _ATOMIC */
	uint32_t flags;		/* enum softhcadv_arm_flags */
	struct ibv_mr *mr;
	uint64_t reserved[5];	/* zero */
};

int softhcadv_arm_ticket(struct softhcadv_ticket *ticket, const struct softhcadv_arm_attr *attr,
			 uint32_t *rkey);

/*
 * A builder, for use after ibv_wr_start(). It gives the key at once, so that a
 * SEND of the same batch can carry it. An error fails the batch too.
 */
int softhcadv_wr_arm_ticket(struct ibv_qp_ex *qp, struct softhcadv_ticket *ticket,
			    const struct softhcadv_arm_attr *attr, uint32_t *rkey);

/* The key now ends @lease_ns from now, or has no deadline if that is zero. */
int softhcadv_extend_key(struct softhcadv_ticket *ticket, uint32_t rkey, uint64_t lease_ns);

/* Once these have returned 0, no peer reaches memory through that key again. */
int softhcadv_revoke_key(struct softhcadv_ticket *ticket, uint32_t rkey);
int softhcadv_fence_mr(struct ibv_mr *mr);

/* The opcode of the completion that ends a key. */
#define SOFTHCADV_WC_KEY_END IBV_WC_DRIVER1

/* Later versions may add reasons. After each, the buffer is its owner's again. */
enum softhcadv_key_end_reason {
	SOFTHCADV_KEY_USED = 1,
	SOFTHCADV_KEY_EXPIRED = 2,
	SOFTHCADV_KEY_REVOKED = 3,
	/* A request had begun, and may have moved any part of its data. */
	SOFTHCADV_KEY_CUT_OFF = 4,
};

struct softhcadv_key_end {
	uint64_t comp_mask;	/* which later fields the library has filled in */
	uint64_t wr_id;		/* end_wr_id */
	uint32_t rkey;
	uint32_t reason;	/* enum softhcadv_key_end_reason */
	uint32_t qp_num;	/* that used the key or began to, or else zero */
	uint32_t byte_len;	/* of the request that used it */
	uint64_t reserved[4];
};

/*
 * Whether a completion of a softhca device ends a key. If so, they fill in @end.
 * The second reads the current completion of an extended CQ.
 */
bool softhcadv_wc_key_end(const struct ibv_wc *wc, struct softhcadv_key_end *end);
bool softhcadv_wc_read_key_end(struct ibv_cq_ex *cq, struct softhcadv_key_end *end);

/* Once both ends of an RC connection have called this, a bad rkey costs only its request. */
int softhcadv_tolerate_bad_keys(struct ibv_qp *qp);

#ifdef __cplusplus
}
#endif

#endif /* SOFTHCADV_H */
