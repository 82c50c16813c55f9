// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The direct verbs that export a region, take it back, and tell the importer so. */
#include <assert.h>

#include "dv.h"

#define EXPORT_FLAGS (SOFTHCADV_EXPORT_WHOLE_MR | SOFTHCADV_EXPORT_OUTLIVE_OWNER)

/* A program reads the kernel's event with no call of ours in between. */
static_assert(sizeof(struct softhcadv_revoke_event) == sizeof(struct softhca_revoke_event));
static_assert((int)SOFTHCADV_REVOKED_BY_OWNER == SOFTHCA_REVOKED_BY_OWNER);
static_assert((int)SOFTHCADV_REVOKED_DEREGISTERED == SOFTHCA_REVOKED_DEREGISTERED);
static_assert((int)SOFTHCADV_REVOKED_OWNER_DIED == SOFTHCA_REVOKED_OWNER_DIED);
static_assert((int)SOFTHCADV_REVOKED_UNUSED == SOFTHCA_REVOKED_UNUSED);

static_assert(sizeof(struct softhcadv_export_attr) == 64, "its size is promised");

/* Another driver may give our method numbers a meaning of its own. */
static int execute(struct ibv_mr *mr, struct ibv_command_buffer *cmd)
{
	int err = EOPNOTSUPP;

	if (softhcadv_is_supported(mr->context->device))
		err = execute_ioctl(mr->context, cmd);
	if (err)
		errno = err;
	return err;
}

static int translate(const struct ibv_mr *mr, const struct softhcadv_export_attr *attr,
		     struct softhca_export_cmd *export)
{
	static const uint64_t zeros[sizeof(attr->reserved) / sizeof(uint64_t)];

	if (attr->comp_mask || (attr->flags & ~EXPORT_FLAGS) ||
	    memcmp(attr->reserved, zeros, sizeof(zeros)))
		return EOPNOTSUPP;

	*export = (struct softhca_export_cmd){
		.offset = attr->offset,
		.length = attr->length,
		.access = attr->access,
	};
	if (attr->flags & SOFTHCADV_EXPORT_OUTLIVE_OWNER)
		export->flags |= SOFTHCA_EXPORT_OUTLIVE_OWNER;
	if (attr->flags & SOFTHCADV_EXPORT_WHOLE_MR) {
		if (attr->offset || attr->length)
			return EINVAL;
		export->length = mr->length;
	}
	return 0;
}

int softhcadv_export_mr(struct ibv_mr *mr, const struct softhcadv_export_attr *attr)
{
	DECLARE_COMMAND_BUFFER(cmd, UVERBS_OBJECT_MR, SOFTHCA_METHOD_MR_EXPORT, 3);
	struct softhca_export_cmd export;
	int err = translate(mr, attr, &export);
	int32_t fd;

	if (err) {
		errno = err;
		return -1;
	}

	fill_attr_in_obj(cmd, SOFTHCA_ATTR_MR_EXPORT_HANDLE, mr->handle);
	fill_attr_in_ptr(cmd, SOFTHCA_ATTR_MR_EXPORT_CMD, &export);
	fill_attr_out_ptr(cmd, SOFTHCA_ATTR_MR_EXPORT_RESP_FD, &fd);
	return execute(mr, cmd) ? -1 : fd;
}

int softhcadv_revoke_export(struct ibv_mr *mr, int export_fd)
{
	DECLARE_COMMAND_BUFFER(cmd, UVERBS_OBJECT_MR, SOFTHCA_METHOD_MR_REVOKE, 2);

	fill_attr_in_obj(cmd, SOFTHCA_ATTR_MR_REVOKE_HANDLE, mr->handle);
	fill_attr_in_uint32(cmd, SOFTHCA_ATTR_MR_REVOKE_FD, export_fd);
	return execute(mr, cmd);
}

int softhcadv_revoke_all_exports(struct ibv_mr *mr)
{
	DECLARE_COMMAND_BUFFER(cmd, UVERBS_OBJECT_MR, SOFTHCA_METHOD_MR_REVOKE, 1);

	fill_attr_in_obj(cmd, SOFTHCA_ATTR_MR_REVOKE_HANDLE, mr->handle);
	return execute(mr, cmd);
}

int softhcadv_watch_mr(struct ibv_mr *mr)
{
	DECLARE_COMMAND_BUFFER(cmd, UVERBS_OBJECT_MR, SOFTHCA_METHOD_MR_WATCH, 2);
	int32_t fd;

	fill_attr_in_obj(cmd, SOFTHCA_ATTR_MR_WATCH_HANDLE, mr->handle);
	fill_attr_out_ptr(cmd, SOFTHCA_ATTR_MR_WATCH_RESP_FD, &fd);
	return execute(mr, cmd) ? -1 : fd;
}
