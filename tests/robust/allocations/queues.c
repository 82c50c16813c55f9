// SPDX-License-Identifier: GPL-2.0
/* Contexts, domains and queues. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "trial.h"

/* Its ring is too long to be tried in one piece. */
#define LARGE_CQE	2048
/* The wr_id of an entry that a resize has to move. */
#define KEPT		77

static struct ibv_pd *parent;
static enum ibv_qp_type qp_type;
static struct ibv_ah_attr path;
static int domain_file;

static bool create_pd(void)
{
	pd = ibv_alloc_pd(context);
	return pd;
}

static void context_works(void)
{
	CHECK(create_pd());
	moves_data();
}

CASE(context)
{
	fail_each(close_context, open_context, context_works);
}

static bool import_context(void)
{
	int fd = dup(context->cmd_fd);
	struct ibv_context *imported = fd < 0 ? NULL : ibv_import_device(fd);

	context = imported ?: context;
	return imported;
}

CASE(imported_context)
{
	needs_native();
	fail_each(nothing, import_context, context_works);
}

CASE(pd)
{
	fail_each(nothing, create_pd, moves_data);
}

static bool create_cq(void)
{
	static struct ibv_comp_channel *channel;

	channel = channel ?: ibv_create_comp_channel(context);
	made.cq = channel ? ibv_create_cq(context, DEPTH, NULL, channel, 0) : NULL;
	return made.cq;
}

CASE(cq)
{
	fail_each(nothing, create_cq, moves_data);
}

static bool create_large_cq(void)
{
	made.cq = ibv_create_cq(context, LARGE_CQE, NULL, NULL, 0);
	return made.cq;
}

CASE(large_cq)
{
	fail_each(nothing, create_large_cq, moves_data);
}

static void have_completion(void)
{
	struct ibv_send_wr wr = request(IBV_WR_RDMA_WRITE, NULL, NULL);

	have_qp();
	wr.wr_id = KEPT;
	post_send(made.qp, &wr);
}

static bool resize_cq(void)
{
	return succeeds(ibv_resize_cq(made.cq, 16 * DEPTH));
}

static void completion_is_kept(void)
{
	CHECK_EQ(next_wc(made.cq).wr_id, KEPT);
	moves_data();
}

CASE(resize_cq)
{
	fail_each(have_completion, resize_cq, completion_is_kept);
}

static bool create_qp_of_type(void)
{
	return create_qp(qp_type, parent ?: pd);
}

static void try_qp(enum ibv_qp_type type, void (*prepare)(void), void (*prove)(void))
{
	qp_type = type;
	fail_each(prepare, create_qp_of_type, prove);
}

CASE(rc_qp)
{
	try_qp(IBV_QPT_RC, have_cq, moves_data);
}

CASE(uc_qp)
{
	try_qp(IBV_QPT_UC, have_cq, moves_data);
}

CASE(ud_qp)
{
	try_qp(IBV_QPT_UD, have_cq, moves_data);
}

CASE(xrc_initiator)
{
	needs_native();
	try_qp(IBV_QPT_XRC_SEND, have_cq, moves_data_over_xrc);
}

CASE(xrc_target)
{
	needs_native();
	try_qp(IBV_QPT_XRC_RECV, have_xrcd, moves_data_over_xrc);
}

static void have_target(void)
{
	have_xrcd();
	CHECK(create_qp(IBV_QPT_XRC_RECV, NULL));
}

static bool open_target(void)
{
	struct ibv_qp_open_attr attr = {
		.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
		.qp_num = made.target->qp_num,
		.xrcd = made.xrcd,
		.qp_type = IBV_QPT_XRC_RECV,
	};
	struct ibv_qp *opened = ibv_open_qp(context, &attr);

	made.target = opened ?: made.target;
	return opened;
}

CASE(opened_xrc_target)
{
	needs_native();
	fail_each(have_target, open_target, moves_data_over_xrc);
}

static void *give_ring(struct ibv_pd *domain, void *arena, size_t size, size_t alignment,
		       uint64_t type)
{
	static size_t used;

	(void)domain, (void)alignment, (void)type;
	used += size;
	return arena + used - size;
}

static void take_ring(struct ibv_pd *domain, void *arena, void *ring, uint64_t type)
{
	(void)domain, (void)arena, (void)ring, (void)type;
}

static void have_parent_domain(void)
{
	struct ibv_parent_domain_init_attr attr = {
		.pd = pd,
		.comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
			     IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
		.alloc = give_ring,
		.free = take_ring,
		.pd_context = new_memory(16 * PAGE),
	};

	have_cq();
	parent = ibv_alloc_parent_domain(context, &attr);
	CHECK(parent);
}

CASE(qp_with_the_programs_rings)
{
	needs_native();
	try_qp(IBV_QPT_RC, have_parent_domain, moves_data);
}

static void have_initialised_qp(void)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = PORT };

	have_cq();
	CHECK(create_qp(IBV_QPT_UC, pd));
	CHECK_EQ(ibv_modify_qp(made.qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
			       IBV_QP_ACCESS_FLAGS), 0);
}

static bool set_path(void)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR, .ah_attr = path, .path_mtu = IBV_MTU_1024,
		.dest_qp_num = made.qp->qp_num,
	};

	return succeeds(ibv_modify_qp(made.qp, &attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU |
				      IBV_QP_DEST_QPN | IBV_QP_RQ_PSN));
}

static void path_works(void)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTS };

	CHECK_EQ(ibv_modify_qp(made.qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN), 0);
	moves_data();
}

CASE(modify_qp)
{
	path = own_path(4);
	fail_each(have_initialised_qp, set_path, path_works);
}

/* The explanation of a refusal takes memory too. */
static bool skip_a_state(void)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTS };
	int err = ibv_modify_qp(made.qp, &attr, IBV_QP_STATE);

	CHECK(err);
	errno = err;
	return err == EINVAL;
}

static void state_is_kept(void)
{
	CHECK(set_path());
	path_works();
}

CASE(refused_modify_qp)
{
	path = own_path(4);
	fail_each(have_initialised_qp, skip_a_state, state_is_kept);
}

static bool create_srq(void)
{
	struct ibv_srq_init_attr attr = { .attr = { DEPTH, 1, 0 } };

	made.srq = ibv_create_srq(pd, &attr);
	return made.srq;
}

CASE(srq)
{
	fail_each(nothing, create_srq, moves_data);
}

static void have_srq(void)
{
	have_cq();
	CHECK(create_srq());
}

CASE(qp_with_srq)
{
	try_qp(IBV_QPT_RC, have_srq, moves_data);
}

static void have_receive(void)
{
	struct ibv_recv_wr receive = { .wr_id = KEPT }, *bad;

	have_srq();
	CHECK_EQ(ibv_post_srq_recv(made.srq, &receive, &bad), 0);
}

static bool resize_srq(void)
{
	struct ibv_srq_attr attr = { .max_wr = 16 * DEPTH };

	return succeeds(ibv_modify_srq(made.srq, &attr, IBV_SRQ_MAX_WR));
}

static void receive_is_kept(void)
{
	struct ibv_send_wr wr = request(IBV_WR_SEND, NULL, NULL);

	have_qp();
	wr.send_flags = 0;
	post_send(made.qp, &wr);
	completion_is_kept();
}

CASE(resize_srq)
{
	fail_each(have_receive, resize_srq, receive_is_kept);
}

CASE(xrc_srq)
{
	needs_native();
	fail_each(have_xrcd, create_xrc_srq, moves_data_over_xrc);
}

static void have_domain_file(void)
{
	domain_file = memfd_create("domain", 0);
	CHECK(domain_file >= 0);
}

static bool open_xrcd(void)
{
	struct ibv_xrcd_init_attr attr = {
		IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, domain_file, O_CREAT | O_EXCL,
	};

	made.xrcd = ibv_open_xrcd(context, &attr);
	return made.xrcd;
}

CASE(xrcd)
{
	needs_native();
	fail_each(have_domain_file, open_xrcd, moves_data_over_xrc);
}

static void have_ud_qp(void)
{
	have_cq();
	CHECK(create_qp(IBV_QPT_UD, pd));
	have_qp();
}

static bool create_ah(void)
{
	made.ah = ibv_create_ah(pd, &path);
	return made.ah;
}

CASE(ah)
{
	path = own_path(6);
	fail_each(have_ud_qp, create_ah, moves_data);
}

static bool attach(void)
{
	return succeeds(ibv_attach_mcast(made.qp, &path.grh.dgid, 0));
}

/* Our own datagrams would come back without the interface's membership, so that is looked up. */
static void group_works(void)
{
	bool ipv4 = !path.grh.dgid.raw[0];
	int groups = open(ipv4 ? "/proc/net/igmp" : "/proc/net/igmp6", O_RDONLY);
	char table[PAGE] = "";

	CHECK(read(groups, table, sizeof(table) - 1) > 0);
	CHECK(strstr(table, ipv4 ? "01004DEF" : "ff0500000000000000000000004d0001"));
	made.to_group = true;
	CHECK(create_ah());
	moves_data();
}

static void try_group(int version)
{
	path = own_path(version);
	path.grh.dgid = multicast_gid(version, 1);
	fail_each(have_ud_qp, attach, group_works);
}

CASE(multicast_ipv4)
{
	try_group(4);
}

CASE(multicast_ipv6)
{
	try_group(6);
}
