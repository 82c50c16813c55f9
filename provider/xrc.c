// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* XRC domains. */
#include "softhca.h"

struct ibv_xrcd *shca_open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attr)
{
	struct ib_uverbs_open_xrcd_resp resp;
	struct ibv_open_xrcd cmd;
	struct verbs_xrcd *xrcd;
	int err;

	xrcd = calloc(1, sizeof(*xrcd));
	if (!xrcd)
		return NULL;

	err = ibv_cmd_open_xrcd(context, xrcd, sizeof(*xrcd), attr, &cmd, sizeof(cmd), &resp,
				sizeof(resp));
	return err ? shca_create_failed(xrcd, err) : &xrcd->xrcd;
}

int shca_close_xrcd(struct ibv_xrcd *ibxrcd)
{
	struct verbs_xrcd *xrcd = container_of(ibxrcd, struct verbs_xrcd, xrcd);
	int err = shca_destroy_result(ibv_cmd_close_xrcd(xrcd));

	if (!err)
		free(xrcd);
	return err;
}
