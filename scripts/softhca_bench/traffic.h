/* SPDX-License-Identifier: GPL-2.0 */
/* What the two ends of a flow share. flow.py starts them, with settings in their environment. */
#ifndef TRAFFIC_H
#define TRAFFIC_H

#include "rig.h"

#define MAX_QPS		1000

/* The requester's counters, in a file that flow.py reads even while the requester is frozen. */
struct board {
	uint64_t ready;
	uint64_t posts;
	uint64_t completions;
	uint64_t errors;
	uint64_t retries_exceeded;
	uint64_t samples;
};

/* The requester's side of QPS connections, which share a CQ, a buffer and a target. */
struct flow {
	struct board *board;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_qp *qps[MAX_QPS];
	struct ibv_sge sge;
	struct ibv_send_wr wr;
	int qp_count;
	int depth;
	int socket;
};

void open_flow(struct flow *flow);
/* With a new CQ and new QPs at both ends, if it was connected before. */
void connect_flow(struct flow *flow);

#endif /* TRAFFIC_H */
