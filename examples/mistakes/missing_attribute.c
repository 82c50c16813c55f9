// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A change of state without an attribute that it requires. */
#include "common.h"

int main(int argc, char **argv)
{
	int mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;

	open_sides(open_device(argc, argv), IBV_QPT_RC, 2 * DEPTH);
	bring_up(&client, IBV_QPS_INIT);

	/* MISTAKE: IBV_QP_MIN_RNR_TIMER is missing. */
	mask |= IBV_QP_MAX_DEST_RD_ATOMIC;
	client.attr.qp_state = IBV_QPS_RTR;
	must(ibv_modify_qp(client.qp, &client.attr, mask), "ibv_modify_qp");
	return 0;
}
