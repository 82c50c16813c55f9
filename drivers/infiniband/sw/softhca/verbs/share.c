// SPDX-License-Identifier: GPL-2.0
/* The methods that lend a region, take it back and watch it. Holding the MR is the authority. */
#include <linux/file.h>

#define UVERBS_MODULE_NAME softhca
#include <rdma/uverbs_named_ioctl.h>

#include "verbs/verbs.h"

#define EXPORT_RIGHTS (IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE | \
		       IB_ACCESS_REMOTE_ATOMIC)

/* Takes over @file. The descriptor appears only once user space is sure to learn its number. */
static int respond_with_file(struct uverbs_attr_bundle *attrs, u16 attr, struct file *file)
{
	int fd, err;

	if (IS_ERR(file))
		return PTR_ERR(file);
	fd = get_unused_fd_flags(O_CLOEXEC);
	err = fd < 0 ? fd : uverbs_copy_to(attrs, attr, &fd, sizeof(fd));
	if (!err) {
		fd_install(fd, file);
		return 0;
	}
	if (fd >= 0)
		put_unused_fd(fd);
	fput(file);
	return err;
}

static int check_export(const struct shca_vmr *vmr, const struct softhca_export_cmd *cmd)
{
	const struct shca_key *key = &vmr->fast.key;

	if (cmd->flags & ~SOFTHCA_EXPORT_OUTLIVE_OWNER ||
	    memchr_inv(cmd->reserved, 0, sizeof(cmd->reserved)))
		return -EOPNOTSUPP;
	/* Pages that come on demand go with their process. */
	if (cmd->flags & SOFTHCA_EXPORT_OUTLIVE_OWNER && !vmr->import &&
	    shca_pages_on_demand(key->extent.pages))
		return -EOPNOTSUPP;
	if (!cmd->length || cmd->length > SHCA_MAX_MR_SIZE ||
	    !shca_extent_has_part(&key->extent, cmd->offset, cmd->length) ||
	    cmd->access & ~EXPORT_RIGHTS)
		return -EINVAL;
	if (cmd->access & ~key->access)
		return -EACCES;
	if (vmr->import && shca_export_revoked(vmr->import))
		return -EKEYREVOKED;
	if (vmr->import && vmr->import->depth == SHCA_MAX_EXPORT_DEPTH)
		return -ELOOP;
	return ib_check_mr_access(vmr->ibmr.device, cmd->access);
}

/* Most MRs are never exported, so the first export makes the share. Two may race to. */
static struct shca_share *share_of(struct shca_vmr *vmr)
{
	struct shca_share *share = shca_vmr_share(vmr), *winner;

	if (share)
		return share;
	share = shca_share_create(&vmr->ibmr, &vmr->owner, vmr->backing, shca_orphan_update);
	if (!share)
		return NULL;
	winner = cmpxchg(&vmr->share, NULL, share);
	if (winner)
		shca_share_deregister(share, &vmr->owner);
	return winner ?: share;
}

static struct shca_vmr *get_vmr(struct uverbs_attr_bundle *attrs, u16 attr)
{
	struct ib_mr *ibmr = uverbs_attr_get_obj(attrs, attr);

	return to_vmr(ibmr);
}

static int UVERBS_HANDLER(SOFTHCA_METHOD_MR_EXPORT)(struct uverbs_attr_bundle *attrs)
{
	struct shca_vmr *vmr = get_vmr(attrs, SOFTHCA_ATTR_MR_EXPORT_HANDLE);
	struct softhca_export_cmd cmd;
	struct shca_export *export;
	struct shca_share *share;
	int err;

	err = uverbs_copy_from_or_zero(&cmd, attrs, SOFTHCA_ATTR_MR_EXPORT_CMD) ?:
	      check_export(vmr, &cmd);
	if (err)
		return err;
	share = share_of(vmr);
	if (!share)
		return -ENOMEM;
	export = shca_export_create(to_device(vmr->ibmr.device)->ledger, share, &vmr->owner,
				    &vmr->fast.key, vmr->import, &cmd);
	if (IS_ERR(export))
		return PTR_ERR(export);
	return respond_with_file(attrs, SOFTHCA_ATTR_MR_EXPORT_RESP_FD, shca_export_file(export));
}

static int UVERBS_HANDLER(SOFTHCA_METHOD_MR_REVOKE)(struct uverbs_attr_bundle *attrs)
{
	struct shca_share *share = shca_vmr_share(get_vmr(attrs, SOFTHCA_ATTR_MR_REVOKE_HANDLE));
	struct shca_export *export;
	int err;
	s32 fd;

	if (!uverbs_attr_is_valid(attrs, SOFTHCA_ATTR_MR_REVOKE_FD)) {
		if (share)
			shca_share_revoke_all(share);
		return 0;
	}

	err = uverbs_copy_from(&fd, attrs, SOFTHCA_ATTR_MR_REVOKE_FD);
	if (err)
		return err;
	export = shca_export_use_fd(fd);
	if (IS_ERR(export))
		return PTR_ERR(export);
	if (export->share == share)
		shca_export_revoke(export, SOFTHCA_REVOKED_BY_OWNER);
	else
		err = -EPERM;
	shca_export_unuse(export);
	return err;
}

static int UVERBS_HANDLER(SOFTHCA_METHOD_MR_WATCH)(struct uverbs_attr_bundle *attrs)
{
	struct shca_vmr *vmr = get_vmr(attrs, SOFTHCA_ATTR_MR_WATCH_HANDLE);

	if (!vmr->import)
		return -EINVAL;
	return respond_with_file(attrs, SOFTHCA_ATTR_MR_WATCH_RESP_FD,
				 shca_export_watch(vmr->import));
}

/*
 * The gate stays open, since local requests go on through the same key. A copy
 * that has seen the old rights is in a slice, and so under rcu_read_lock().
 */
static int UVERBS_HANDLER(SOFTHCA_METHOD_MR_FENCE)(struct uverbs_attr_bundle *attrs)
{
	struct shca_key *key = &get_vmr(attrs, SOFTHCA_ATTR_MR_FENCE_HANDLE)->fast.key;

	WRITE_ONCE(key->access, READ_ONCE(key->access) & ~SHCA_ACCESS_REMOTE);
	synchronize_rcu();
	return 0;
}

DECLARE_UVERBS_NAMED_METHOD(SOFTHCA_METHOD_MR_FENCE,
			    UVERBS_ATTR_IDR(SOFTHCA_ATTR_MR_FENCE_HANDLE, UVERBS_OBJECT_MR,
					    UVERBS_ACCESS_READ, UA_MANDATORY));

DECLARE_UVERBS_NAMED_METHOD(SOFTHCA_METHOD_MR_EXPORT,
			    UVERBS_ATTR_IDR(SOFTHCA_ATTR_MR_EXPORT_HANDLE, UVERBS_OBJECT_MR,
					    UVERBS_ACCESS_READ, UA_MANDATORY),
			    UVERBS_ATTR_PTR_IN(SOFTHCA_ATTR_MR_EXPORT_CMD,
					       UVERBS_ATTR_STRUCT(struct softhca_export_cmd, flags),
					       UA_MANDATORY),
			    UVERBS_ATTR_PTR_OUT(SOFTHCA_ATTR_MR_EXPORT_RESP_FD,
						UVERBS_ATTR_TYPE(s32), UA_MANDATORY));

DECLARE_UVERBS_NAMED_METHOD(SOFTHCA_METHOD_MR_REVOKE,
			    UVERBS_ATTR_IDR(SOFTHCA_ATTR_MR_REVOKE_HANDLE, UVERBS_OBJECT_MR,
					    UVERBS_ACCESS_READ, UA_MANDATORY),
			    UVERBS_ATTR_PTR_IN(SOFTHCA_ATTR_MR_REVOKE_FD, UVERBS_ATTR_TYPE(s32),
					       UA_OPTIONAL));

DECLARE_UVERBS_NAMED_METHOD(SOFTHCA_METHOD_MR_WATCH,
			    UVERBS_ATTR_IDR(SOFTHCA_ATTR_MR_WATCH_HANDLE, UVERBS_OBJECT_MR,
					    UVERBS_ACCESS_READ, UA_MANDATORY),
			    UVERBS_ATTR_PTR_OUT(SOFTHCA_ATTR_MR_WATCH_RESP_FD,
						UVERBS_ATTR_TYPE(s32), UA_MANDATORY));

ADD_UVERBS_METHODS(mr_methods, UVERBS_OBJECT_MR, &UVERBS_METHOD(SOFTHCA_METHOD_MR_EXPORT),
		   &UVERBS_METHOD(SOFTHCA_METHOD_MR_REVOKE),
		   &UVERBS_METHOD(SOFTHCA_METHOD_MR_WATCH),
		   &UVERBS_METHOD(SOFTHCA_METHOD_MR_FENCE));

const struct uapi_definition shca_share_defs[] = {
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_MR, &mr_methods),
	{}
};
