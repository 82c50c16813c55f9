// SPDX-License-Identifier: GPL-2.0
/*
 * rds ADDRESS PORT
 *
 * Two RDS sockets on one address. The owner maps a buffer for one use, and the
 * other socket writes or reads it by RDMA. Every byte is checked.
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <linux/rds.h>
#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LONGEST		(512 * 1024)
#define MARGIN		4096
#define PATIENCE_MS	60000
#define ROUNDS		4

struct end {
	struct sockaddr_in address;
	int fd;
};

union control {
	struct cmsghdr header;
	char room[256];
};

static unsigned char lent[LONGEST + 2 * MARGIN], own[LONGEST], expected[sizeof(lent)];

static void open_end(struct end *end, const char *address, int port)
{
	int transport = RDS_TRANS_IB;

	end->address = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = htons(port) };
	if (inet_pton(AF_INET, address, &end->address.sin_addr) != 1)
		errx(1, "%s is no IPv4 address", address);
	end->fd = socket(AF_RDS, SOCK_SEQPACKET, 0);
	if (end->fd < 0 ||
	    setsockopt(end->fd, SOL_RDS, SO_RDS_TRANSPORT, &transport, sizeof(transport)) ||
	    bind(end->fd, (struct sockaddr *)&end->address, sizeof(end->address)))
		err(1, "an RDS socket");
}

/* One byte, with a control message of @type unless @len is zero. */
static void send_to(struct end *from, struct end *to, int type, const void *data, size_t len)
{
	union control control = { .header = { CMSG_LEN(len), SOL_RDS, type } };
	struct iovec byte = { "x", 1 };
	struct msghdr message = {
		.msg_name = &to->address,
		.msg_namelen = sizeof(to->address),
		.msg_iov = &byte,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = len ? CMSG_SPACE(len) : 0,
	};

	if (len)
		memcpy(CMSG_DATA(&control.header), data, len);
	if (sendmsg(from->fd, &message, 0) != 1)
		err(1, "sending a message of type %d", type);
}

/* The next message or notification, which must have a control message of @type if @len is set. */
static void receive(struct end *end, int type, void *data, size_t len)
{
	struct pollfd ready = { end->fd, POLLIN, 0 };
	union control control;
	char text;
	struct iovec byte = { &text, 1 };
	struct msghdr message = { .msg_iov = &byte, .msg_iovlen = 1, .msg_control = &control };

	/* RDS can signal POLLIN, and then have nothing. */
	for (;;) {
		if (poll(&ready, 1, PATIENCE_MS) != 1)
			errx(1, "no message of type %d came", type);
		message.msg_controllen = sizeof(control);
		if (recvmsg(end->fd, &message, MSG_DONTWAIT) >= 0)
			break;
		if (errno != EAGAIN)
			err(1, "receiving");
	}
	if (!len)
		return;
	if (!message.msg_controllen || control.header.cmsg_type != type)
		errx(1, "the message is not of type %d", type);
	memcpy(data, CMSG_DATA(&control.header), len);
}

static void scramble(unsigned char *bytes, size_t len)
{
	unsigned int state = random();

	while (len--) {
		state = state * 1664525 + 1013904223;
		*bytes++ = state >> 24;
	}
}

static void transfer(struct end *owner, struct end *user, bool write, size_t offset, size_t len)
{
	struct rds_iovec local = { (uintptr_t)own, len };
	struct rds_free_mr_args again = {};
	struct rds_get_mr_args map = {
		.vec = { (uintptr_t)lent + offset, len },
		.cookie_addr = (uintptr_t)&again.cookie,
		.flags = RDS_RDMA_USE_ONCE | RDS_RDMA_READWRITE | RDS_RDMA_INVALIDATE,
	};
	struct rds_rdma_args rdma = {
		.remote_vec = { 0, len },
		.local_vec_addr = (uintptr_t)&local,
		.nr_local = 1,
		.flags = RDS_RDMA_NOTIFY_ME | RDS_RDMA_FENCE | (write ? RDS_RDMA_READWRITE : 0),
	};
	struct rds_rdma_notify done;

	scramble(lent, offset + len + MARGIN);
	scramble(own, len);
	memcpy(expected, lent, sizeof(lent));
	if (write)
		memcpy(expected + offset, own, len);

	send_to(owner, user, RDS_CMSG_RDMA_MAP, &map, sizeof(map));
	receive(user, RDS_CMSG_RDMA_DEST, &rdma.cookie, sizeof(rdma.cookie));
	send_to(user, owner, RDS_CMSG_RDMA_ARGS, &rdma, sizeof(rdma));
	receive(user, RDS_CMSG_RDMA_STATUS, &done, sizeof(done));
	receive(owner, 0, NULL, 0);

	if (done.status != RDS_RDMA_SUCCESS)
		errx(1, "RDMA of %zu bytes ended with %d", len, done.status);
	if (memcmp(lent, expected, sizeof(lent)) || memcmp(own, expected + offset, len))
		errx(1, "wrong bytes after a %s of %zu", write ? "write" : "read", len);
	if (!setsockopt(owner->fd, SOL_RDS, RDS_FREE_MR, &again, sizeof(again)) || errno != EINVAL)
		errx(1, "the key has outlived its one use");
}

int main(int argc, char **argv)
{
	static const size_t lengths[] = { 1, 1025, 4096, 70001, LONGEST };
	struct end owner, user;
	int count = 0;

	if (argc != 3)
		errx(2, "usage: rds ADDRESS PORT");
	open_end(&owner, argv[1], atoi(argv[2]));
	open_end(&user, argv[1], atoi(argv[2]) + 1);

	/* A buffer can be mapped only once there is a connection. */
	send_to(&owner, &user, 0, NULL, 0);
	receive(&user, 0, NULL, 0);

	for (int round = 0; round < ROUNDS; round++)
		for (size_t i = 0; i < sizeof(lengths) / sizeof(*lengths); i++, count++)
			transfer(&owner, &user, round % 2, random() % MARGIN, lengths[i]);
	printf("verified %d transfers\n", count);
	return 0;
}
