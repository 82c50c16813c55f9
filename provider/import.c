// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Using what another process made: the PDs and MRs of a shared context, and dma-bufs. */
#include "softhca.h"

/* uverbs can't be asked about a PD, so a wrong handle fails at its first use. */
struct ibv_pd *shca_import_pd(struct ibv_context *context, uint32_t handle)
{
	struct shca_pd *pd = calloc(1, sizeof(*pd));

	if (!pd)
		return NULL;
	pd->ibv = (struct ibv_pd){ .context = context, .handle = handle };
	return &pd->ibv;
}

void shca_unimport_pd(struct ibv_pd *pd)
{
	free(to_shca_pd(pd));
}

struct ibv_mr *shca_import_mr(struct ibv_pd *pd, uint32_t handle)
{
	struct verbs_mr *mr = calloc(1, sizeof(*mr));
	int err;

	if (!mr)
		return NULL;

	err = ibv_cmd_query_mr(pd, mr, handle);
	return err ? shca_create_failed(mr, err) : &mr->ibv_mr;
}

void shca_unimport_mr(struct ibv_mr *mr)
{
	free(verbs_get_mr(mr));
}

struct ibv_mr *shca_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
				  uint64_t iova, int fd, int access)
{
	struct verbs_mr *mr = calloc(1, sizeof(*mr));
	int err;

	if (!mr)
		return NULL;

	err = ibv_cmd_reg_dmabuf_mr(pd, offset, length, iova, fd, access, mr, NULL);
	return err ? shca_create_failed(mr, err) : &mr->ibv_mr;
}
