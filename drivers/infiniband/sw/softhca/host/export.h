/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Lending a region to other contexts.
 *
 *	owner's MR --- share --- export --- dma-buf
 *	                 |          |  `--- watch descriptors
 *	              backing       `------ imported MRs, which may have shares in turn
 *
 * An imported key points at the owner's page table, and its gate lies within
 * the export's. It holds no page: once the export's gate is closed, the pages
 * can go, whatever the importers do.
 */
#ifndef SHCA_HOST_EXPORT_H
#define SHCA_HOST_EXPORT_H

#include <linux/kref.h>
#include <linux/wait.h>
#include <rdma/softhca-abi.h>

#include "host/backing.h"
#include "host/process.h"

/* A copy passes one gate for each export between its key and the region. */
#define SHCA_MAX_EXPORT_DEPTH 8

/* Where `rdma resource` lists an MR. */
struct shca_origin {
	char device[IB_DEVICE_NAME_MAX];
	u32 mrn;
};

/* What the exports of one MR have in common. It can outlive the MR. */
struct shca_share {
	struct kref ref;
	struct pid *pid;
	kuid_t uid;
	char comm[TASK_COMM_LEN];
	u64 length;
	u64 pinned_bytes;

	/* Under the lock in export.c. */
	struct shca_backing *backing;	/* NULL for an import, and once nothing needs it */
	struct list_head exports[2];	/* not yet revoked; by whether they outlive the MR */
	u32 export_count;
	u32 importers;
	struct shca_origin origin;
	bool registered;		/* the MR still exists */
	bool may_be_orphaned;

	/* Told when exports have outlived the MR, and as each of them goes. */
	void (*orphan_update)(struct shca_share *share);
	struct list_head orphan_node;
	struct ib_mr *stand_in;
};

struct shca_export {
	struct kref ref;		/* one for all users, and one for each watcher or child */
	refcount_t users;		/* the dma-buf, imports, and children not yet revoked */
	struct shca_gate gate;
	struct shca_extent extent;	/* its addresses start at zero */
	u32 access;
	u32 revoked;			/* why, or zero */
	u8 depth;
	bool outlives;
	wait_queue_head_t watchers;
	struct shca_share *share;
	struct shca_export *parent;	/* that the exported MR imports */
	struct shca_account *account;	/* this and the next, until it is revoked */
	struct shca_rdma_charge charge;
	struct shca_tie ties[2];	/* to the MR's owner, and to the exporter */

	/* Under the lock in export.c. */
	struct list_head node;
	u32 importers;			/* through its children too */
};

/* A consistent view of a share, for the administrator. */
struct shca_share_state {
	struct shca_origin origin;
	u32 exports;
	u32 importers;
	bool orphaned;
};

/* export.c */
struct shca_share *shca_share_create(struct ib_mr *ibmr, const struct shca_owner *owner,
				     struct shca_backing *backing,
				     void (*orphan_update)(struct shca_share *share));
void shca_share_revoke_all(struct shca_share *share);
void shca_share_deregister(struct shca_share *share, const struct shca_owner *owner);
void shca_share_query(struct shca_share *share, struct shca_share_state *state);
void shca_share_moved(struct shca_share *share, struct ib_mr *listing);

struct shca_export *shca_export_create(struct shca_ledger *ledger, struct shca_share *share,
				       const struct shca_owner *owner, const struct shca_key *key,
				       struct shca_export *parent,
				       const struct softhca_export_cmd *cmd);
void shca_export_revoke(struct shca_export *export, enum softhca_revoke_reason reason);
u32 shca_export_revoked(struct shca_export *export);
void shca_export_count_import(struct shca_export *export, int delta);
void shca_export_unuse(struct shca_export *export);
void shca_export_put(struct shca_export *export);

/* dmabuf.c */
struct file *shca_export_file(struct shca_export *export);
struct shca_export *shca_export_use_fd(int fd);

/* watch.c */
struct file *shca_export_watch(struct shca_export *export);

#endif /* SHCA_HOST_EXPORT_H */
