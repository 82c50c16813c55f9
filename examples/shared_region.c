// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * One owner, many workers. The owner registers a table once and lends it out,
 * read-only. Each worker imports it and fetches one record with an RDMA READ,
 * as its clients would. Then the owner takes the table back.
 *
 *	cc -o shared_region shared_region.c -libverbs -lsofthca
 *	./shared_region hca0 8
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <infiniband/softhcadv.h>

#define MAX_WORKERS	256
#define RECORD_SIZE	4096
#define PORT		1

union fd_message {
	struct cmsghdr header;
	char room[CMSG_SPACE(sizeof(int))];
};

static void send_fd(int sock, int fd)
{
	union fd_message control = { .header = { CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS } };
	struct iovec byte = { "", 1 };
	struct msghdr msg = {
		.msg_iov = &byte, .msg_iovlen = 1,
		.msg_control = &control, .msg_controllen = sizeof(control),
	};

	memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
	if (sendmsg(sock, &msg, MSG_NOSIGNAL) != 1)
		err(1, "sendmsg");
}

static int receive_fd(int sock)
{
	union fd_message control;
	struct iovec byte = { &(char){ 0 }, 1 };
	struct msghdr msg = {
		.msg_iov = &byte, .msg_iovlen = 1,
		.msg_control = &control, .msg_controllen = sizeof(control),
	};
	int fd;

	if (recvmsg(sock, &msg, MSG_CMSG_CLOEXEC) != 1 || !CMSG_FIRSTHDR(&msg))
		errx(1, "the owner sent no descriptor");
	memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
	return fd;
}

static struct ibv_pd *open_pd(struct ibv_device *device)
{
	struct ibv_context *context = ibv_open_device(device);
	struct ibv_pd *pd = context ? ibv_alloc_pd(context) : NULL;

	if (!pd)
		err(1, "%s", ibv_get_device_name(device));
	return pd;
}

static struct ibv_qp *create_qp(struct ibv_pd *pd)
{
	struct ibv_cq *cq = ibv_create_cq(pd->context, 1, NULL, NULL, 0);
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 },
		.qp_type = IBV_QPT_RC, .sq_sig_all = 1,
	};
	struct ibv_qp *qp = cq ? ibv_create_qp(pd, &init) : NULL;

	if (!qp)
		err(1, "making a QP");
	return qp;
}

static void connect_qp(struct ibv_qp *qp, const struct ibv_qp *peer)
{
	static const int masks[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		[IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
	};
	struct ibv_qp_attr attr = {
		.port_num = PORT, .qp_access_flags = IBV_ACCESS_REMOTE_READ,
		.ah_attr = { .is_global = 1, .grh.hop_limit = 1, .port_num = PORT },
		.path_mtu = IBV_MTU_1024, .max_dest_rd_atomic = 1, .max_rd_atomic = 1,
		.timeout = 18, .retry_cnt = 7, .dest_qp_num = peer->qp_num,
	};

	if (ibv_query_gid(qp->context, PORT, 0, &attr.ah_attr.grh.dgid))
		err(1, "ibv_query_gid");
	for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
		if (ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[attr.qp_state]))
			err(1, "ibv_modify_qp");
}

static enum ibv_wc_status fetch(struct ibv_qp *qp, struct ibv_mr *into, uint32_t rkey, int record)
{
	struct ibv_sge sge = { (uintptr_t)into->addr, RECORD_SIZE, into->lkey };
	struct ibv_send_wr *bad_wr, wr = {
		.opcode = IBV_WR_RDMA_READ, .sg_list = &sge, .num_sge = 1,
		.wr.rdma = { .remote_addr = record * RECORD_SIZE, .rkey = rkey },
	};
	struct ibv_wc wc;
	int count;

	if (ibv_post_send(qp, &wr, &bad_wr))
		errx(1, "ibv_post_send failed");
	while (!(count = ibv_poll_cq(qp->send_cq, 1, &wc)))
		usleep(100);
	return count == 1 ? wc.status : IBV_WC_GENERAL_ERR;
}

static void work(struct ibv_device *device, int sock, int number)
{
	static char record[RECORD_SIZE];
	struct ibv_pd *pd = open_pd(device);
	struct ibv_mr *table, *into = ibv_reg_mr(pd, record, RECORD_SIZE, IBV_ACCESS_LOCAL_WRITE);
	struct ibv_qp *server = create_qp(pd), *client = create_qp(pd);
	struct softhcadv_revoke_event event;
	int watch, fd = receive_fd(sock);

	/* With an iova of 0, requests name a byte by its offset in the table. */
	table = ibv_reg_dmabuf_mr(pd, 0, lseek(fd, 0, SEEK_END), 0, fd, IBV_ACCESS_REMOTE_READ);
	if (!table || !into)
		err(1, "registering");
	close(fd);
	watch = softhcadv_watch_mr(table);
	if (watch < 0)
		err(1, "softhcadv_watch_mr");

	/* A real client would be on another machine, and be told the rkey. */
	connect_qp(server, client);
	connect_qp(client, server);
	if (fetch(client, into, table->rkey, number) != IBV_WC_SUCCESS)
		errx(1, "the READ failed");
	printf("worker %d read \"%s\"\n", number, record);
	if (write(sock, "", 1) != 1)
		err(1, "write");

	/* A server would put this descriptor in its poll loop. */
	if (read(watch, &event, sizeof(event)) != sizeof(event))
		err(1, "read");
	printf("worker %d lost the table (reason %u), and a READ now gives: %s\n", number,
	       event.reason, ibv_wc_status_str(fetch(client, into, table->rkey, number)));
}

static void own(struct ibv_device *device, const int *socks, int workers)
{
	static char table[MAX_WORKERS][RECORD_SIZE];
	struct softhcadv_export_attr read_only = {
		.access = IBV_ACCESS_REMOTE_READ,
		.flags = SOFTHCADV_EXPORT_WHOLE_MR,
	};
	/* Without LOCAL_WRITE, the pages that get pinned needn't be those that we later write. */
	struct ibv_mr *mr = ibv_reg_mr(open_pd(device), table, sizeof(table),
				       IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ);
	int fd = mr ? softhcadv_export_mr(mr, &read_only) : -1;
	char done;

	if (fd < 0)
		err(1, "exporting the table");
	for (int i = 0; i < workers; i++) {
		snprintf(table[i], RECORD_SIZE, "record %d", i);
		send_fd(socks[i], fd);
	}
	for (int i = 0; i < workers; i++)
		if (read(socks[i], &done, 1) != 1)
			errx(1, "worker %d failed", i);

	if (softhcadv_revoke_export(mr, fd))
		err(1, "softhcadv_revoke_export");
}

static struct ibv_device *find_device(const char *name)
{
	for (struct ibv_device **each = ibv_get_device_list(NULL); each && *each; each++)
		if (!strcmp(ibv_get_device_name(*each), name) && softhcadv_is_supported(*each))
			return *each;
	errx(1, "%s is not a softhca device", name);
}

int main(int argc, char **argv)
{
	int workers = argc == 3 ? atoi(argv[2]) : 0;
	int socks[MAX_WORKERS], pair[2], status, failed = 0;
	struct ibv_device *device;

	if (workers < 1 || workers > MAX_WORKERS)
		errx(2, "usage: %s DEVICE WORKERS, with 1 to %d workers", argv[0], MAX_WORKERS);
	device = find_device(argv[1]);

	/* The workers start first, so that they inherit none of the owner's context. */
	for (int i = 0; i < workers; i++) {
		pid_t pid = socketpair(AF_UNIX, SOCK_STREAM, 0, pair) ? -1 : fork();

		if (pid < 0)
			err(1, "starting a worker");
		socks[i] = pair[0];
		if (!pid) {
			for (int j = 0; j <= i; j++)
				close(socks[j]);
			work(device, pair[1], i);
			return 0;
		}
		close(pair[1]);
	}

	own(device, socks, workers);
	while (wait(&status) > 0)
		failed |= status;
	return !!failed;
}
