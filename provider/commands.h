/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Each uverbs command and response, followed by softhca's part of it. */
#ifndef SHCA_COMMANDS_H
#define SHCA_COMMANDS_H

#include <infiniband/kern-abi.h>
#include <rdma/softhca-abi.h>
#include <kernel-abi/softhca-abi.h>

DECLARE_DRV_CMD(shca_cmd_context, IB_USER_VERBS_CMD_GET_CONTEXT,
		softhca_alloc_context_cmd, softhca_alloc_context_resp);
DECLARE_DRV_CMD(shca_cmd_query_device, IB_USER_VERBS_EX_CMD_QUERY_DEVICE,
		empty, softhca_query_device_resp);
DECLARE_DRV_CMD(shca_cmd_create_cq, IB_USER_VERBS_EX_CMD_CREATE_CQ,
		softhca_create_cq_cmd, softhca_create_cq_resp);
DECLARE_DRV_CMD(shca_cmd_resize_cq, IB_USER_VERBS_CMD_RESIZE_CQ,
		softhca_create_cq_cmd, softhca_create_cq_resp);
DECLARE_DRV_CMD(shca_cmd_create_qp, IB_USER_VERBS_EX_CMD_CREATE_QP,
		softhca_create_qp_cmd, softhca_create_qp_resp);
DECLARE_DRV_CMD(shca_cmd_create_srq, IB_USER_VERBS_CMD_CREATE_XSRQ,
		softhca_create_srq_cmd, softhca_create_srq_resp);
DECLARE_DRV_CMD(shca_cmd_modify_srq, IB_USER_VERBS_CMD_MODIFY_SRQ,
		softhca_modify_srq_cmd, empty);

/* The core's part is 4 bytes long, and ours follows it with no padding. */
#pragma pack(push, 4)
struct shca_cmd_create_ah_resp {
	struct ib_uverbs_create_ah_resp ibv_resp;
	struct softhca_create_ah_resp drv_payload;
};

#pragma pack(pop)

#endif /* SHCA_COMMANDS_H */
