// SPDX-License-Identifier: GPL-2.0
/*
 * A tenant that does as cgroups/tenant.py tells it. Each message on standard
 * input is a command with its arguments, which are numbers or names of kinds.
 * Each answer is one number, and a negative one is an errno.
 *
 * Objects are kept in a stack for each kind, and a command that needs one takes
 * the newest. Commands that post do so on every QP.
 */
#define _GNU_SOURCE
#include <linux/sched.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <infiniband/softhcadv.h>

#include "rig.h"

#define MOST_OBJECTS	(1 << 18)
#define ARENA_SIZE	(64 << 20)
#define IMPORT_SIZE	4096
/* Each round of an exchange starts at another of this many offsets of the source. */
#define SHIFTS		251

enum kind { CONTEXT, PD, CHANNEL, CQ, QP, SRQ, MR, MW, AH, TICKET, EXPORT, IMPORT, KINDS };

static struct stack {
	void **objects;
	long count;
} held[KINDS];

static char **arguments;
static struct ibv_device *device;
/* Every MR starts here. */
static char *arena;
/* The peer's MR: only its address and its rkey. */
static struct ibv_mr target;
/* Of the command that is running. */
static long arg[4];

static void *newest(enum kind kind)
{
	return held[kind].count ? held[kind].objects[held[kind].count - 1] : NULL;
}

static long keep(enum kind kind, void *object)
{
	if (!object)
		return -errno;
	CHECK(held[kind].count < MOST_OBJECTS);
	held[kind].objects[held[kind].count++] = object;
	context = newest(CONTEXT);
	pd = newest(PD);
	return 0;
}

/*
 * A QP takes its type and depth, a CQ and an SRQ their size, an MR its length
 * and offset, and an export its flags and whether it is of an import.
 */
static void *create(enum kind kind, long a, long b)
{
	struct ibv_qp_init_attr qp = {
		.send_cq = newest(CQ), .recv_cq = newest(CQ), .cap = { b, b, 1, 1 }, .qp_type = a,
	};
	struct softhcadv_export_attr export = { .flags = SOFTHCADV_EXPORT_WHOLE_MR | a };
	struct softhcadv_ticket_attr ticket = { .cq = newest(CQ) };
	struct ibv_srq_init_attr srq = { .attr = { a, 1, 0 } };
	static struct ibv_ah_attr path;
	long fd;

	switch (kind) {
	case CONTEXT:
		return ibv_open_device(device);
	case PD:
		return ibv_alloc_pd(context);
	case CHANNEL:
		return ibv_create_comp_channel(context);
	case CQ:
		return ibv_create_cq(context, a, NULL, newest(CHANNEL), 0);
	case QP:
		return ibv_create_qp(pd, &qp);
	case SRQ:
		return ibv_create_srq(pd, &srq);
	case MR:
		return ibv_reg_mr(pd, arena + b, a, FULL_ACCESS);
	case MW:
		return ibv_alloc_mw(pd, IBV_MW_TYPE_1);
	case AH:
		if (!path.is_global)
			path = own_path(4);
		return ibv_create_ah(pd, &path);
	case TICKET:
		return softhcadv_create_ticket(pd, &ticket);
	case EXPORT:
		fd = softhcadv_export_mr(newest(b == IMPORT ? IMPORT : MR), &export);
		return fd < 0 ? NULL : (void *)fd;
	default:
		return ibv_reg_dmabuf_mr(pd, 0, IMPORT_SIZE, 0, (long)newest(EXPORT), 0);
	}
}

static int destroy(enum kind kind, void *object)
{
	switch (kind) {
	case CONTEXT:
		return ibv_close_device(object);
	case PD:
		return ibv_dealloc_pd(object);
	case CHANNEL:
		return ibv_destroy_comp_channel(object);
	case CQ:
		return ibv_destroy_cq(object);
	case QP:
		return ibv_destroy_qp(object);
	case SRQ:
		return ibv_destroy_srq(object);
	case MW:
		return ibv_dealloc_mw(object);
	case AH:
		return ibv_destroy_ah(object);
	case TICKET:
		return softhcadv_destroy_ticket(object);
	case EXPORT:
		return close((long)object);
	default:
		return ibv_dereg_mr(object);
	}
}

/* KIND COUNT A B. It stops at the first failure. */
static long do_make(void)
{
	long err = 0;

	for (long i = 0; i < arg[1] && !err; i++)
		err = keep(arg[0], create(arg[0], arg[2], arg[3]));
	return err;
}

/* LENGTH. The device writes to that much of the arena, which nothing has touched. */
static long do_page_in(void)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, arena, ARENA_SIZE, FULL_ACCESS | IBV_ACCESS_ON_DEMAND);
	struct ibv_sge sge = sge_of(mr, arg[0], arg[0]);
	struct ibv_send_wr wr = request(IBV_WR_RDMA_WRITE, &sge, mr);

	return run(new_looped_qp(IBV_QPT_RC, 1), &wr);
}

/* LENGTH */
static long do_device_memory(void)
{
	struct ibv_alloc_dm_attr attr = { .length = arg[0] };

	return ibv_alloc_dm(context, &attr) ? 0 : -errno;
}

/* KIND COUNT */
static long do_free(void)
{
	for (long i = 0; i < arg[1]; i++) {
		CHECK_EQ(destroy(arg[0], newest(arg[0])), 0);
		held[arg[0]].count--;
	}
	context = newest(CONTEXT);
	pd = newest(PD);
	return 0;
}

/* KIND */
static long do_count(void)
{
	return held[arg[0]].count;
}

/* KIND INDEX: what another process knows that object by. */
static long do_name(void)
{
	void *object = held[arg[0]].objects[arg[1]];

	switch (arg[0]) {
	case CONTEXT:
		return ((struct ibv_context *)object)->cmd_fd;
	case PD:
		return ((struct ibv_pd *)object)->handle;
	case QP:
		return ((struct ibv_qp *)object)->qp_num;
	case EXPORT:
		return (long)object;
	default:
		return ((struct ibv_mr *)object)->handle;
	}
}

static long descriptor_of(pid_t pid, int fd)
{
	int process = pidfd_open(pid, 0);
	int ours = pidfd_getfd(process, fd, 0);

	CHECK(ours >= 0);
	close(process);
	return ours;
}

/* KIND PID NAME */
static long do_take(void)
{
	switch (arg[0]) {
	case CONTEXT:
		return keep(CONTEXT, ibv_import_device(descriptor_of(arg[1], arg[2])));
	case PD:
		return keep(PD, ibv_import_pd(context, arg[2]));
	case EXPORT:
		return keep(EXPORT, (void *)descriptor_of(arg[1], arg[2]));
	default:
		return keep(arg[0], ibv_import_mr(pd, arg[2]));
	}
}

static long do_revoke(void)
{
	return -softhcadv_revoke_all_exports(newest(MR));
}

/*
 * SOCKET CGROUP, two descriptors of our parent's. The child is that parent's
 * too, so that a test can wait for it. Both processes answer.
 */
static long do_fork(void)
{
	int line = descriptor_of(getppid(), arg[0]);
	struct clone_args args = {
		.flags = CLONE_PARENT | CLONE_INTO_CGROUP,
		.cgroup = descriptor_of(getppid(), arg[1]),
	};
	long pid = syscall(SYS_clone3, &args, sizeof(args));

	CHECK(pid >= 0);
	if (!pid)
		CHECK_EQ(dup2(line, STDIN_FILENO), STDIN_FILENO);
	close(line);
	close(args.cgroup);
	return pid;
}

/* The new program's greeting is the answer. */
static long do_exec(void)
{
	execv("/proc/self/exe", arguments);
	return -errno;
}

/* STATUS. Unlike exit(3), this ends only the calling thread. */
static long do_exit_thread(void)
{
	return syscall(SYS_exit, arg[0]);
}

static long do_refuse_worker(void)
{
	return setenv("SOFTHCA_NO_WORKER", "1", 1);
}

static long do_unshare(void)
{
	return unshare(CLONE_NEWUSER) ? -errno : 0;
}

static long do_nothing(void)
{
	return 0;
}

/* INDEX QPN */
static long do_connect(void)
{
	struct ibv_qp peer = { .qp_num = arg[1] };

	connect_qp(held[QP].objects[arg[0]], &peer);
	return 0;
}

static long do_rkey(void)
{
	return ((struct ibv_mr *)newest(MR))->rkey;
}

static long do_address(void)
{
	return (long)arena;
}

/* ADDRESS RKEY */
static long do_aim(void)
{
	target.addr = (void *)arg[0];
	target.rkey = arg[1];
	return 0;
}

/* OFFSET LENGTH SEED */
static long do_fill(void)
{
	fill_pattern(arena + arg[0], arg[1], arg[2]);
	return 0;
}

/* OFFSET LENGTH SEED */
static long do_has(void)
{
	return has_pattern(arena + arg[0], arg[1], arg[2]);
}

static struct ibv_send_wr transfer(enum ibv_wr_opcode opcode, struct ibv_sge *sge, long qp,
				   long remote_offset)
{
	struct ibv_send_wr wr = request(opcode, sge, &target);

	wr.wr_id = qp;
	wr.wr.rdma.remote_addr += remote_offset;
	return wr;
}

/* In one call, which leaves all but the first slice to the worker. */
static void post_chain(long qp, enum ibv_wr_opcode opcode, long offset, long length, long count)
{
	struct ibv_sge sge = sge_of(newest(MR), offset, length);
	struct ibv_send_wr chain[count];

	for (long i = 0; i < count; i++) {
		chain[i] = transfer(opcode, &sge, qp, offset);
		chain[i].next = i + 1 < count ? &chain[i + 1] : NULL;
	}
	post_send(held[QP].objects[qp], chain);
}

/* OPCODE OFFSET LENGTH COUNT. The offset is the same on both sides. */
static long do_post(void)
{
	for (long qp = 0; qp < held[QP].count; qp++)
		post_chain(qp, arg[0], arg[1], arg[2], arg[3]);
	return 0;
}

/* OFFSET LENGTH */
static long do_receive(void)
{
	struct ibv_sge sge = sge_of(newest(MR), arg[0], arg[1]);

	for (long qp = 0; qp < held[QP].count; qp++)
		post_recv(held[QP].objects[qp], qp, &sge);
	return 0;
}

/* It sleeps, since polling would count as the tenant's CPU time. */
static struct ibv_wc next_success(void)
{
	struct ibv_cq *cq = newest(CQ);
	bool armed = false;
	struct ibv_wc wc;
	void *unused;

	while (!ibv_poll_cq(cq, 1, &wc)) {
		if (armed) {
			CHECK_EQ(ibv_get_cq_event(cq->channel, &cq, &unused), 0);
			ibv_ack_cq_events(cq, 1);
		} else {
			CHECK_EQ(ibv_req_notify_cq(cq, 0), 0);
		}
		armed = !armed;
	}
	CHECK_EQ(wc.status, IBV_WC_SUCCESS);
	return wc;
}

/* COUNT, for each QP. */
static long do_complete(void)
{
	for (long i = 0; i < arg[0] * held[QP].count; i++)
		next_success();
	return 0;
}

/* COUNT: has the CQ raise so many events, and reads none. */
static long do_notify(void)
{
	for (long i = 0; i < arg[0]; i++) {
		CHECK_EQ(ibv_req_notify_cq(newest(CQ), 0), 0);
		post_chain(0, IBV_WR_RDMA_WRITE, 0, 8, 1);
		CHECK_EQ(next_wc(newest(CQ)).status, IBV_WC_SUCCESS);
	}
	return 0;
}

/* COUNT: the same for the QP. */
static long do_drain(void)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1 };
	int mask = IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY;

	for (long i = 0; i < arg[0]; i++) {
		CHECK_EQ(ibv_modify_qp(newest(QP), &attr, mask), 0);
		move_qp(newest(QP), IBV_QPS_RTS);
	}
	return 0;
}

/* KIND, a CQ or a QP: reads the events that wait, and answers how many. */
static long do_read_events(void)
{
	struct ibv_cq *cq = newest(CQ);
	struct pollfd file = { arg[0] == CQ ? cq->channel->fd : context->async_fd, POLLIN, 0 };
	void *unused;
	long count;

	for (count = 0; poll(&file, 1, 0) > 0; count++) {
		if (arg[0] == CQ) {
			CHECK_EQ(ibv_get_cq_event(cq->channel, &cq, &unused), 0);
			ibv_ack_cq_events(cq, 1);
		} else {
			CHECK_EQ(next_event().event_type, IBV_EVENT_SQ_DRAINED);
		}
	}
	return count;
}

/* The commands below go on until another comes. */
static bool interrupted(void)
{
	char byte;

	return recv(STDIN_FILENO, &byte, 1, MSG_PEEK | MSG_DONTWAIT) >= 0;
}

/* LENGTH: WRITEs, of which each QP always has some waiting. */
static long do_flood(void)
{
	for (long qp = 0; qp < held[QP].count; qp++)
		post_chain(qp, IBV_WR_RDMA_WRITE, 0, arg[0], 4);
	while (!interrupted())
		post_chain(next_success().wr_id, IBV_WR_RDMA_WRITE, 0, arg[0], 1);
	return 0;
}

/* The source takes the arena's first two lengths, and each QP has one more to read into. */
static void write_and_read_back(long qp, long length, long shift)
{
	struct ibv_sge source = sge_of(newest(MR), shift, length);
	struct ibv_sge sink = sge_of(newest(MR), (2 + qp) * length, length);
	struct ibv_send_wr write = transfer(IBV_WR_RDMA_WRITE, &source, qp, qp * length);
	struct ibv_send_wr read = transfer(IBV_WR_RDMA_READ, &sink, qp, qp * length);

	write.send_flags = 0;
	write.next = &read;
	post_send(held[QP].objects[qp], &write);
}

/* LENGTH: each QP writes new bytes, and checks what it reads back. Answers how many times. */
static long do_exchange(void)
{
	long length = arg[0], busy = held[QP].count, verified = 0, shifts[busy];

	fill_pattern(arena, length + SHIFTS, getpid());
	for (long qp = 0; qp < busy; qp++) {
		shifts[qp] = 0;
		write_and_read_back(qp, length, 0);
	}
	for (; busy; verified++) {
		long qp = next_success().wr_id;

		CHECK(!memcmp(arena + shifts[qp], arena + (2 + qp) * length, length));
		shifts[qp] = (shifts[qp] + 1) % SHIFTS;
		if (interrupted())
			busy--;
		else
			write_and_read_back(qp, length, shifts[qp]);
	}
	return verified;
}

static enum ibv_qp_state state_of(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	CHECK_EQ(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init), 0);
	return attr.qp_state;
}

/* CQ_SIZE COUNT: makes a QP that is its own peer, and posts WRITEs that break it. And again. */
static long do_break_qps(void)
{
	while (!interrupted()) {
		struct ibv_qp *qp = new_qp(IBV_QPT_RC, new_cq(arg[0]), NULL, arg[1]);
		struct ibv_cq *cq = qp->send_cq;

		keep(QP, qp);
		connect_qp(qp, qp);
		post_chain(held[QP].count - 1, IBV_WR_RDMA_WRITE, 0, 64, arg[1]);
		while (state_of(qp) != IBV_QPS_ERR)
			sched_yield();
		held[QP].count--;
		CHECK_EQ(ibv_destroy_qp(qp), 0);
		CHECK_EQ(ibv_destroy_cq(cq), 0);
	}
	return 0;
}

#define COMMAND(name) { #name, do_##name }

static const struct command {
	const char *name;
	long (*run)(void);
} commands[] = {
	COMMAND(make), COMMAND(free), COMMAND(count), COMMAND(name), COMMAND(take),
	COMMAND(revoke), COMMAND(fork), COMMAND(exec), COMMAND(refuse_worker), COMMAND(unshare),
	COMMAND(nothing), COMMAND(connect), COMMAND(rkey), COMMAND(address), COMMAND(aim),
	COMMAND(fill), COMMAND(has), COMMAND(post), COMMAND(receive), COMMAND(complete),
	COMMAND(flood), COMMAND(exchange), COMMAND(break_qps), COMMAND(exit_thread),
	COMMAND(notify), COMMAND(drain), COMMAND(read_events), COMMAND(page_in),
	COMMAND(device_memory), {}
};

static long parse_argument(const char *word)
{
	static const char * const names[KINDS] = {
		"context", "pd", "channel", "cq", "qp", "srq", "mr", "mw", "ah", "ticket",
		"export", "import",
	};

	for (int kind = 0; kind < KINDS; kind++)
		if (!strcmp(word, names[kind]))
			return kind;
	return atol(word);
}

static long obey(char *line)
{
	const struct command *command = commands;
	const char *word = strsep(&line, " ");

	while (command->name && strcmp(command->name, word))
		command++;
	CHECK(command->name);
	for (size_t i = 0; i < sizeof(arg) / sizeof(*arg); i++)
		arg[i] = line ? parse_argument(strsep(&line, " ")) : 0;
	return command->run();
}

static void __attribute__((constructor)) keep_arguments(int argc, char **argv)
{
	(void)argc;
	arguments = argv;
}

static void *reserve(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

CASE(tenant)
{
	long answer = 0;

	/* A tenant starts with nothing. */
	device = context->device;
	CHECK_EQ(ibv_dealloc_pd(pd), 0);
	CHECK_EQ(ibv_close_device(context), 0);

	/* Neither the libraries' page cache nor huge pages may blur what a child is charged. */
	CHECK_EQ(mlockall(MCL_CURRENT), 0);
	CHECK_EQ(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0), 0);
	arena = reserve(ARENA_SIZE);
	for (int kind = 0; kind < KINDS; kind++)
		held[kind].objects = reserve(MOST_OBJECTS * sizeof(void *));

	for (;;) {
		char line[128] = "";

		CHECK_EQ(write(STDIN_FILENO, &answer, sizeof(answer)), sizeof(answer));
		if (read(STDIN_FILENO, line, sizeof(line) - 1) <= 0)
			return;
		answer = obey(line);
	}
}
