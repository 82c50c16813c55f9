// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Device memory, which is mapped from the kernel and copied to and from here. */
#include <sys/mman.h>

#include "softhca.h"

/* What an adapter asks of a copy's offset and length. */
#define COPY_ALIGNMENT 4

struct shca_dm {
	struct verbs_dm verbs;
	struct softhca_dm_info info;
	uint8_t *memory;
};

static struct shca_dm *to_shca_dm(struct ibv_dm *dm)
{
	return container_of(dm, struct shca_dm, verbs.dm);
}

static int check_copy(const struct shca_dm *dm, uint64_t offset, size_t length)
{
	if (length > dm->info.length || offset > dm->info.length - length)
		return errno = EFAULT;
	if ((offset | length) % COPY_ALIGNMENT)
		return errno = EINVAL;
	return 0;
}

static int copy_to(struct ibv_dm *ibdm, uint64_t offset, const void *from, size_t length)
{
	struct shca_dm *dm = to_shca_dm(ibdm);
	int err = check_copy(dm, offset, length);

	if (!err)
		memcpy(dm->memory + offset, from, length);
	return err;
}

static int copy_from(void *to, struct ibv_dm *ibdm, uint64_t offset, size_t length)
{
	struct shca_dm *dm = to_shca_dm(ibdm);
	int err = check_copy(dm, offset, length);

	if (!err)
		memcpy(to, dm->memory + offset, length);
	return err;
}

static int map(struct shca_dm *dm)
{
	DECLARE_COMMAND_BUFFER(cmd, UVERBS_OBJECT_DM, SOFTHCA_METHOD_DM_QUERY, 2);
	struct ibv_context *context = dm->verbs.dm.context;
	int err;

	fill_attr_in_obj(cmd, SOFTHCA_ATTR_DM_QUERY_HANDLE, dm->verbs.handle);
	fill_attr_out_ptr(cmd, SOFTHCA_ATTR_DM_QUERY_RESP_INFO, &dm->info);
	err = execute_ioctl(context, cmd);
	if (err)
		return err;

	dm->memory = mmap(NULL, dm->info.mi.size, PROT_READ | PROT_WRITE, MAP_SHARED,
			  context->cmd_fd, dm->info.mi.offset);
	dm->verbs.dm.memcpy_to_dm = copy_to;
	dm->verbs.dm.memcpy_from_dm = copy_from;
	return dm->memory == MAP_FAILED ? errno : 0;
}

struct ibv_dm *shca_alloc_dm(struct ibv_context *context, struct ibv_alloc_dm_attr *attr)
{
	struct shca_dm *dm;
	int err;

	if (attr->comp_mask)
		return shca_create_failed(NULL, EINVAL);
	dm = calloc(1, sizeof(*dm));
	if (!dm)
		return NULL;

	err = ibv_cmd_alloc_dm(context, attr, &dm->verbs, NULL);
	if (err)
		return shca_create_failed(dm, err);
	err = map(dm);
	if (!err)
		return &dm->verbs.dm;
	ibv_cmd_free_dm(&dm->verbs);
	return shca_create_failed(dm, err);
}

struct ibv_dm *shca_import_dm(struct ibv_context *context, uint32_t handle)
{
	struct shca_dm *dm = calloc(1, sizeof(*dm));
	int err;

	if (!dm)
		return NULL;

	dm->verbs = (struct verbs_dm){
		.dm = { .context = context, .comp_mask = IBV_DM_MASK_HANDLE, .handle = handle },
		.handle = handle,
	};
	err = map(dm);
	return err ? shca_create_failed(dm, err) : &dm->verbs.dm;
}

void shca_unimport_dm(struct ibv_dm *ibdm)
{
	struct shca_dm *dm = to_shca_dm(ibdm);

	munmap(dm->memory, dm->info.mi.size);
	free(dm);
}

int shca_free_dm(struct ibv_dm *ibdm)
{
	int err = shca_destroy_result(ibv_cmd_free_dm(&to_shca_dm(ibdm)->verbs));

	if (!err)
		shca_unimport_dm(ibdm);
	return err;
}

struct ibv_mr *shca_reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *ibdm, uint64_t offset,
			      size_t length, unsigned int access)
{
	struct verbs_mr *mr = calloc(1, sizeof(*mr));
	int err;

	if (!mr)
		return NULL;

	err = ibv_cmd_reg_dm_mr(pd, &to_shca_dm(ibdm)->verbs, offset, length, access, mr, NULL);
	return err ? shca_create_failed(mr, err) : &mr->ibv_mr;
}
