// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* An lkey of another protection domain than the QP's. */
#include "common.h"

int main(int argc, char **argv)
{
	struct ibv_mr *source;

	open_sides(open_device(argc, argv), IBV_QPT_RC, 2 * DEPTH);
	connect_sides();

	/* MISTAKE: the region gets a PD of its own. */
	source = new_region(made(ibv_alloc_pd(client.pd->context), "ibv_alloc_pd"), 0);
	client.sge.addr = (uintptr_t)source->addr;
	client.sge.lkey = source->lkey;
	post(&client, IBV_WR_RDMA_WRITE);
	await(&client);
	return 0;
}
