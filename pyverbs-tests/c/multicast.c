// SPDX-License-Identifier: GPL-2.0
/* Multicast. Each case has groups of its own. */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rig.h"

#define PAYLOAD		333
#define MEMBERS		3

/* A QP that has a receive posted. */
struct listener {
	struct ibv_qp *qp;
	struct ibv_mr *mr;
};

static void listen_again(const struct listener *listener)
{
	struct ibv_sge sge = sge_of(listener->mr, 0, GRH_SIZE + PAYLOAD);

	memset(listener->mr->addr, 0, listener->mr->length);
	post_recv(listener->qp, 0, &sge);
}

static struct listener new_listener(void)
{
	struct listener listener = { new_looped_qp(IBV_QPT_UD, 4), new_mr(4096) };

	listen_again(&listener);
	return listener;
}

static void expect_once(const struct listener *listener, const struct ibv_qp *sender,
			const union ibv_gid *group, uint64_t seed)
{
	struct ibv_wc wc = next_wc(listener->qp->recv_cq);
	void *payload = listener->mr->addr + GRH_SIZE;

	CHECK_EQ(wc.status, IBV_WC_SUCCESS);
	CHECK_EQ(wc.byte_len, GRH_SIZE + PAYLOAD);
	CHECK_EQ(wc.src_qp, sender->qp_num);
	CHECK_EQ(wc.qp_num, listener->qp->qp_num);
	CHECK_EQ(wc.wc_flags, IBV_WC_GRH);
	/* With either version of IP, the GRH ends in the end of the destination's address. */
	CHECK(!memcmp(payload - 4, group->raw + 12, 4));
	CHECK(has_pattern(payload, PAYLOAD, seed));
	CHECK(is_zero(payload + PAYLOAD, 4096 - GRH_SIZE - PAYLOAD));

	listen_again(listener);
	CHECK(stays_empty(listener->qp->recv_cq));
}

/* Unsignaled, since a listener's one CQ may be the sender's. */
static void send_to(struct ibv_qp *qp, const union ibv_gid *group, uint32_t qkey, uint64_t seed)
{
	struct ibv_ah_attr path = own_path(group->raw[0] ? 6 : 4);
	struct ibv_mr *mr = new_mr(PAYLOAD);
	struct ibv_sge sge = sge_of(mr, 0, PAYLOAD);
	struct ibv_send_wr wr = request(IBV_WR_SEND, &sge, NULL);

	fill_pattern(mr->addr, PAYLOAD, seed);
	path.grh.dgid = *group;
	wr.send_flags = 0;
	wr.wr.ud.ah = ibv_create_ah(pd, &path);
	wr.wr.ud.remote_qpn = MULTICAST_QPN;
	wr.wr.ud.remote_qkey = qkey;
	CHECK(wr.wr.ud.ah);
	post_send(qp, &wr);
}

static void reaches_members_only(int ip_version)
{
	union ibv_gid group = multicast_gid(ip_version, 1), other = multicast_gid(ip_version, 2);
	struct listener members[MEMBERS], outsider = new_listener();

	CHECK_EQ(ibv_attach_mcast(outsider.qp, &other, 0), 0);
	for (int i = 0; i < MEMBERS; i++) {
		members[i] = new_listener();
		CHECK_EQ(ibv_attach_mcast(members[i].qp, &group, 0), 0);
	}
	/* Attaching twice changes nothing. */
	CHECK_EQ(ibv_attach_mcast(members[1].qp, &group, 0), 0);

	send_to(outsider.qp, &group, QKEY + 1, 0);
	send_to(outsider.qp, &group, QKEY, 1);
	for (int i = 0; i < MEMBERS; i++)
		expect_once(&members[i], outsider.qp, &group, 1);

	/* A member hears itself. */
	CHECK_EQ(ibv_detach_mcast(members[1].qp, &group, 0), 0);
	send_to(members[0].qp, &group, QKEY, 2);
	expect_once(&members[0], members[0].qp, &group, 2);
	expect_once(&members[2], members[0].qp, &group, 2);
	CHECK(stays_empty(members[1].qp->recv_cq));
	CHECK(stays_empty(outsider.qp->recv_cq));
}

CASE(multicast_on_ipv4)
{
	reaches_members_only(4);
}

CASE(multicast_on_ipv6)
{
	reaches_members_only(6);
}

static bool file_has(const char *path, const char *text)
{
	FILE *file = fopen(path, "r");
	bool found = false;
	char line[256];

	CHECK(file);
	while (fgets(line, sizeof(line), file))
		found |= !!strstr(line, text);
	fclose(file);
	return found;
}

/* Without this, a switch that snoops on IGMP or MLD would keep the group's traffic from us. */
static bool ip_has_joined(const union ibv_gid *group)
{
	char text[33];
	uint32_t ipv4;

	if (group->raw[0]) {
		for (int i = 0; i < 16; i++)
			sprintf(text + 2 * i, "%02x", group->raw[i]);
		return file_has("/proc/net/igmp6", text);
	}
	memcpy(&ipv4, group->raw + 12, sizeof(ipv4));
	sprintf(text, "%08X", ipv4);
	return file_has("/proc/net/igmp", text);
}

CASE(multicast_joins_at_the_ip_level)
{
	struct ibv_qp *first = new_looped_qp(IBV_QPT_UD, 1), *last = new_looped_qp(IBV_QPT_UD, 1);
	union ibv_gid groups[] = { multicast_gid(4, 3), multicast_gid(6, 3) };

	for (union ibv_gid *group = groups; group < groups + 2; group++) {
		CHECK(!ip_has_joined(group));
		CHECK_EQ(ibv_attach_mcast(first, group, 0), 0);
		CHECK_EQ(ibv_attach_mcast(last, group, 0), 0);
		CHECK_EQ(ibv_detach_mcast(first, group, 0), 0);
		CHECK(ip_has_joined(group));
		CHECK_EQ(ibv_detach_mcast(last, group, 0), 0);
		CHECK(!ip_has_joined(group));
	}
}

CASE(multicast_membership_ends_with_the_process)
{
	union ibv_gid group = multicast_gid(4, 5);
	pid_t child = fork();
	int status;

	if (!child) {
		context = ibv_open_device(context->device);
		CHECK(context);
		pd = ibv_alloc_pd(context);
		CHECK(pd);
		CHECK_EQ(ibv_attach_mcast(new_looped_qp(IBV_QPT_UD, 1), &group, 0), 0);
		CHECK(ip_has_joined(&group));
		_exit(0);
	}
	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK_EQ(status, 0);

	/* The rings' mappings hold the context, and the kernel may drop those a little later. */
	for (int waited = 0; ip_has_joined(&group); waited++) {
		CHECK(waited < patience * 100);
		usleep(10 * 1000);
	}
}

CASE(multicast_mistakes)
{
	union ibv_gid group = multicast_gid(4, 4), unicast = own_path(4).grh.dgid;
	struct ibv_qp *qp = new_looped_qp(IBV_QPT_UD, 1);

	CHECK_EQ(ibv_attach_mcast(new_looped_qp(IBV_QPT_RC, 1), &group, 0), EINVAL);
	CHECK_EQ(ibv_attach_mcast(qp, &unicast, 0), EINVAL);
	CHECK_EQ(ibv_detach_mcast(qp, &group, 0), EINVAL);

	CHECK_EQ(ibv_attach_mcast(qp, &group, 0), 0);
	CHECK_EQ(ibv_destroy_qp(qp), EBUSY);
	CHECK_EQ(ibv_detach_mcast(qp, &group, 0), 0);
	CHECK_EQ(ibv_destroy_qp(qp), 0);
}
