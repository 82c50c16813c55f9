// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Memory regions and memory windows. */
#include "softhca.h"

struct ibv_mr *shca_reg_mr(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
			   int access)
{
	struct ib_uverbs_reg_mr_resp resp;
	struct ibv_reg_mr cmd;
	struct verbs_mr *mr;
	int err;

	mr = calloc(1, sizeof(*mr));
	if (!mr)
		return NULL;

	err = ibv_cmd_reg_mr(pd, addr, length, iova, access, mr, &cmd, sizeof(cmd),
			     &resp, sizeof(resp));
	return err ? shca_create_failed(mr, err) : &mr->ibv_mr;
}

int shca_rereg_mr(struct verbs_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length,
		  int access)
{
	struct ib_uverbs_rereg_mr_resp resp;
	struct ibv_rereg_mr cmd;
	int err;

	/* Only a handle goes to the kernel, and it would name another PD there. */
	if (flags & IBV_REREG_MR_CHANGE_PD && (!pd || pd->context != mr->ibv_mr.context))
		return errno = EINVAL;

	err = ibv_cmd_rereg_mr(mr, flags, addr, length, (uintptr_t)addr, access, pd, &cmd,
			       sizeof(cmd), &resp, sizeof(resp));
	if (!err && flags & IBV_REREG_MR_CHANGE_ACCESS)
		mr->access = access;
	return err;
}

int shca_dereg_mr(struct verbs_mr *mr)
{
	int err = shca_destroy_result(ibv_cmd_dereg_mr(mr));

	if (!err)
		free(mr);
	return err;
}

struct ibv_mw *shca_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	struct ib_uverbs_alloc_mw_resp resp;
	struct ibv_alloc_mw cmd;
	struct ibv_mw *mw;
	int err;

	mw = calloc(1, sizeof(*mw));
	if (!mw)
		return NULL;

	err = ibv_cmd_alloc_mw(pd, type, mw, &cmd, sizeof(cmd), &resp, sizeof(resp));
	return err ? shca_create_failed(mw, err) : mw;
}

/*
 * As ibv_bind_mw(3) has it, mw->rkey changes now, and the caller puts the old
 * key back if the bind completes with an error.
 */
int shca_bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	struct ibv_send_wr *bad_wr, wr = {
		.wr_id = bind->wr_id,
		.opcode = IBV_WR_BIND_MW,
		.send_flags = bind->send_flags,
		.bind_mw = {
			.mw = mw,
			.rkey = ibv_inc_rkey(mw->rkey),
			.bind_info = bind->bind_info,
		},
	};
	int err = shca_post_send(qp, &wr, &bad_wr);

	if (err)
		errno = err;
	else
		mw->rkey = wr.bind_mw.rkey;
	return err;
}

int shca_dealloc_mw(struct ibv_mw *mw)
{
	int err = shca_destroy_result(ibv_cmd_dealloc_mw(mw));

	if (!err)
		free(mw);
	return err;
}
