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

#ifdef __cplusplus
}
#endif

#endif /* SOFTHCADV_H */
