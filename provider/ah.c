// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Address handles. The kernel keeps the address, and a WQE names it by number. */
#include "softhca.h"

struct ibv_ah *shca_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct shca_cmd_create_ah_resp resp = {};
	struct shca_ah *ah;
	int err;

	ah = calloc(1, sizeof(*ah));
	if (!ah)
		return NULL;

	err = ibv_cmd_create_ah(pd, &ah->ibv, attr, &resp.ibv_resp, sizeof(resp));
	if (err)
		return shca_create_failed(ah, err);

	ah->number = resp.drv_payload.base.ah_num;
	return &ah->ibv;
}

int shca_destroy_ah(struct ibv_ah *ibah)
{
	int err = shca_destroy_result(ibv_cmd_destroy_ah(ibah));

	if (!err)
		free(to_shca_ah(ibah));
	return err;
}
