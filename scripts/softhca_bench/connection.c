// SPDX-License-Identifier: GPL-2.0
/* Connects the two ends of a flow, over a Unix socket, which reaches into any network namespace. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "traffic.h"

struct endpoint {
	union ibv_gid gid;
	uint64_t address;
	uint32_t rkey;
	uint32_t qp_nums[MAX_QPS];
};

static const char *setting(const char *name)
{
	const char *value = getenv(name);

	CHECK(value);
	return value;
}

static struct sockaddr_un meeting_place(void)
{
	struct sockaddr_un place = { .sun_family = AF_UNIX };

	snprintf(place.sun_path, sizeof(place.sun_path), "%s", setting("SOCKET"));
	return place;
}

static void introduce(int fd, struct ibv_qp **qps, int count, const struct ibv_mr *mr)
{
	struct endpoint self = { .gid = own_path(4).grh.dgid };

	if (mr) {
		self.address = (uintptr_t)mr->addr;
		self.rkey = mr->rkey;
	}
	for (int i = 0; i < count; i++)
		self.qp_nums[i] = qps[i]->qp_num;
	CHECK_EQ(write(fd, &self, sizeof(self)), sizeof(self));
}

/* The timeout and the retries are perftest's. The RNR timer is the shortest that there is. */
static void connect_all(struct ibv_qp **qps, int count, const struct endpoint *peer)
{
	static const int masks[] = {
		IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
		IBV_QP_MAX_QP_RD_ATOMIC,
	};
	struct ibv_qp_attr attr = {
		.port_num = PORT,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
		.ah_attr = own_path(4),
		.path_mtu = IBV_MTU_4096,
		.min_rnr_timer = 1,
		.timeout = 14,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};

	attr.ah_attr.grh.dgid = peer->gid;
	for (int i = 0; i < count; i++) {
		attr.dest_qp_num = peer->qp_nums[i];
		for (int step = 0; step < 3; step++) {
			attr.qp_state = IBV_QPS_INIT + step;
			CHECK_EQ(ibv_modify_qp(qps[i], &attr, IBV_QP_STATE | masks[step]), 0);
		}
	}
}

/* It posts no receive, and sleeps until it is asked for new QPs. */
CASE(responder)
{
	int listener = socket(AF_UNIX, SOCK_SEQPACKET, 0), count = atoi(setting("QPS")), fd;
	struct ibv_mr *mr = new_mr(atoi(setting("SIZE")));
	struct sockaddr_un place = meeting_place();
	static struct ibv_qp *qps[MAX_QPS];
	struct ibv_cq *cq = new_cq(1);
	struct endpoint peer;

	CHECK(count <= MAX_QPS);
	CHECK_EQ(bind(listener, (struct sockaddr *)&place, sizeof(place)), 0);
	CHECK_EQ(listen(listener, 1), 0);
	fd = accept(listener, NULL, NULL);
	CHECK(fd >= 0);
	while (read(fd, &peer, sizeof(peer)) == sizeof(peer)) {
		for (int i = 0; i < count; i++) {
			CHECK(!qps[i] || !ibv_destroy_qp(qps[i]));
			qps[i] = new_qp(IBV_QPT_RC, cq, NULL, 1);
		}
		connect_all(qps, count, &peer);
		introduce(fd, qps, count, mr);
	}
}

void open_flow(struct flow *flow)
{
	struct ibv_mr *mr = new_mr(atoi(setting("SIZE")));
	struct sockaddr_un place = meeting_place();

	*flow = (struct flow){
		.board = mmap(NULL, sizeof(*flow->board), PROT_READ | PROT_WRITE, MAP_SHARED,
			      open(setting("BOARD"), O_RDWR), 0),
		.channel = ibv_create_comp_channel(context),
		.sge = sge_of(mr, 0, mr->length),
		.wr = request(IBV_WR_RDMA_WRITE, &flow->sge, NULL),
		.qp_count = atoi(setting("QPS")),
		.depth = atoi(setting("DEPTH")),
		.socket = socket(AF_UNIX, SOCK_SEQPACKET, 0),
	};
	CHECK(flow->board != MAP_FAILED && flow->channel && flow->qp_count <= MAX_QPS);
	fill_pattern(mr->addr, mr->length, 0);
	while (connect(flow->socket, (struct sockaddr *)&place, sizeof(place))) {
		CHECK(errno == ENOENT || errno == ECONNREFUSED);
		usleep(10000);
	}
}

void connect_flow(struct flow *flow)
{
	struct endpoint peer;

	if (flow->cq) {
		for (int i = 0; i < flow->qp_count; i++)
			CHECK_EQ(ibv_destroy_qp(flow->qps[i]), 0);
		CHECK_EQ(ibv_destroy_cq(flow->cq), 0);
	}
	flow->cq = ibv_create_cq(context, flow->qp_count * flow->depth, NULL, flow->channel, 0);
	CHECK(flow->cq);
	for (int i = 0; i < flow->qp_count; i++)
		flow->qps[i] = new_qp(IBV_QPT_RC, flow->cq, NULL, flow->depth);

	introduce(flow->socket, flow->qps, flow->qp_count, NULL);
	CHECK_EQ(read(flow->socket, &peer, sizeof(peer)), sizeof(peer));
	connect_all(flow->qps, flow->qp_count, &peer);
	flow->wr.wr.rdma.remote_addr = peer.address;
	flow->wr.wr.rdma.rkey = peer.rkey;
}
