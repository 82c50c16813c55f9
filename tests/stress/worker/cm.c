// SPDX-License-Identifier: GPL-2.0
/* Connecting by rdma_cm, which also keeps the kernel's own QP 1 at work. */
#include <fcntl.h>
#include <poll.h>
#include <sched.h>

#include <rdma/rdma_cma.h>

#include "round.h"

#define RESOLVE_MS	60000
#define READS		4

#define MUST_REACH(call) must_unless(CUT, call, #call)

union address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

static union address address_of(int side, __be16 port)
{
	const union ibv_gid *gid = &trial.sites[side]->gids[trial.family];
	union address address = {};

	if (trial.family) {
		address.v6 = (struct sockaddr_in6){ AF_INET6, .sin6_port = port };
		memcpy(&address.v6.sin6_addr, gid->raw, 16);
	} else {
		address.v4 = (struct sockaddr_in){ AF_INET, .sin_port = port };
		memcpy(&address.v4.sin_addr, gid->raw + 12, 4);
	}
	return address;
}

static int close_channel(void *channel)
{
	rdma_destroy_event_channel(channel);
	return 0;
}

/* An id belongs to the namespace that its thread is in when it is made. */
static struct rdma_cm_id *new_id(int side)
{
	struct rdma_event_channel *channel = OWN(rdma_create_event_channel(), close_channel);
	int home = own_fd(open("/proc/thread-self/ns/net", O_RDONLY), "our namespace");
	int there = own_fd(open(trial.sites[side]->netns, O_RDONLY), "a site's namespace");
	struct rdma_cm_id *id;
	int err;

	MUST(setns(there, CLONE_NEWNET));
	err = rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) ? errno : 0;
	must_unless(NEVER, setns(home, CLONE_NEWNET), "setns");
	must_unless(GONE, err, "rdma_create_id");
	return OWN(id, rdma_destroy_id);
}

/* Returns the id that it is about, which for a request is a new one. */
static struct rdma_cm_id *expect_event(struct rdma_cm_id *id, enum rdma_cm_event_type wanted)
{
	/* A rejection is not repeated, and other messages only after many seconds. */
	struct wait wait = wait_for(rdma_event_str(wanted), LOSSY);
	struct pollfd channel = { id->channel->fd, POLLIN, 0 };
	struct rdma_cm_event *event, copy;

	while (poll(&channel, 1, 100) <= 0)
		keep_waiting(&wait);
	MUST(rdma_get_cm_event(id->channel, &event));
	copy = *event;
	rdma_ack_cm_event(event);
	if (copy.event == RDMA_CM_EVENT_CONNECT_REQUEST)
		OWN(copy.id, rdma_destroy_id);
	if (copy.event != wanted)
		trouble(CUT, "%s with status %d in the place of %s", rdma_event_str(copy.event),
			copy.status, rdma_event_str(wanted));
	return copy.id;
}

static void ready_qp(struct end *end, struct rdma_cm_id *id)
{
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
		struct ibv_qp_attr attr = { .qp_state = state };
		int mask;

		MUST_REACH(rdma_init_qp_attr(id, &attr, &mask));
		attr.qp_access_flags |= IBV_ACCESS_FLUSH_GLOBAL;
		attr.timeout = ACK_TIMEOUT;
		MUST_REACH(ibv_modify_qp(end->qp, &attr, mask));
	}
}

static struct rdma_conn_param offer(const struct end *end)
{
	return (struct rdma_conn_param){
		.responder_resources = READS, .initiator_depth = READS, .retry_count = 7,
		.rnr_retry_count = 7, .srq = !!end->srq, .qp_num = end->qp->qp_num,
	};
}

/* Returns the server's id for the request. */
static struct rdma_cm_id *call(struct rdma_cm_id *client, const struct end *end)
{
	union address source = address_of(0, 0), destination = address_of(1, 0);
	struct rdma_cm_id *listener = new_id(1);
	struct rdma_conn_param param = offer(end);

	MUST_REACH(rdma_bind_addr(listener, &destination.any));
	MUST_REACH(rdma_listen(listener, 1));
	destination = address_of(1, rdma_get_src_port(listener));
	MUST_REACH(rdma_resolve_addr(client, &source.any, &destination.any, RESOLVE_MS));
	expect_event(client, RDMA_CM_EVENT_ADDR_RESOLVED);
	MUST_REACH(rdma_resolve_route(client, RESOLVE_MS));
	expect_event(client, RDMA_CM_EVENT_ROUTE_RESOLVED);
	MUST_REACH(rdma_connect(client, &param));
	return expect_event(listener, RDMA_CM_EVENT_CONNECT_REQUEST);
}

void try_cm(void *unused)
{
	struct rdma_cm_id *client, *server;
	struct rdma_conn_param param;
	struct end *a, *b;

	if (!share_a_link())
		return try_transfers(unused);
	a = end_new(0, IBV_QPT_RC, ANY_MEMORY);
	b = end_new(1, IBV_QPT_RC, ANY_MEMORY);
	/* librdmacm may list the devices in any call. */
	forbid_forks();
	client = new_id(0);
	server = call(client, a);
	if (one_in(4)) {
		MUST_REACH(rdma_reject(server, NULL, 0));
		expect_event(client, RDMA_CM_EVENT_REJECTED);
		count(K_REJECTED);
		return;
	}

	ready_qp(b, server);
	param = offer(b);
	MUST_REACH(rdma_accept(server, &param));
	expect_event(client, RDMA_CM_EVENT_CONNECT_RESPONSE);
	ready_qp(a, client);
	MUST_REACH(rdma_establish(client));
	expect_event(server, RDMA_CM_EVENT_ESTABLISHED);

	run_rounds(a, b, ANY_OP);
	run_rounds(b, a, ANY_OP);
	end_expect_quiet(a, 0);
	end_expect_quiet(b, 0);
	if (one_in(2)) {
		MUST_REACH(rdma_disconnect(client));
		expect_event(server, RDMA_CM_EVENT_DISCONNECTED);
	}
	count(K_BY_CM);
}
