// SPDX-License-Identifier: GPL-2.0
/*
 * Reads IP packets for one host, each behind its length in two bytes, and sends them over and over
 * as fast as the NIC takes them. It ends when so many have gone.
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netdb.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#define MOST_PACKETS 1024

static struct mmsghdr messages[MOST_PACKETS];
static struct iovec packets[MOST_PACKETS];

static unsigned int read_packets(const struct addrinfo *to)
{
	unsigned int count = 0;
	uint16_t len;

	for (; count < MOST_PACKETS && fread(&len, sizeof(len), 1, stdin); count++) {
		struct iovec *packet = &packets[count];

		*packet = (struct iovec) { malloc(ntohs(len)), ntohs(len) };
		if (!packet->iov_base || !fread(packet->iov_base, packet->iov_len, 1, stdin))
			errx(1, "can't read packet %u", count);
		messages[count].msg_hdr = (struct msghdr) {
			.msg_name = to->ai_addr,
			.msg_namelen = to->ai_addrlen,
			.msg_iov = packet,
			.msg_iovlen = 1,
		};
	}
	if (!count)
		errx(1, "there are no packets");
	return count;
}

/* With RECVERR, a packet for which the queue had no room is not counted as sent. */
static int open_socket(int family)
{
	int fd = socket(family, SOCK_RAW, IPPROTO_RAW), on = 1;
	bool ipv4 = family == AF_INET;

	if (fd < 0 || setsockopt(fd, ipv4 ? IPPROTO_IP : IPPROTO_IPV6,
				 ipv4 ? IP_RECVERR : IPV6_RECVERR, &on, sizeof(on)))
		err(1, "open a raw socket");
	return fd;
}

int main(int argc, char **argv)
{
	struct addrinfo *to, hints = { .ai_flags = AI_NUMERICHOST };
	unsigned int count, total;
	int fd;

	if (argc != 3 || getaddrinfo(argv[1], NULL, &hints, &to))
		errx(2, "usage: flood ADDRESS COUNT < PACKETS");
	total = atoi(argv[2]);
	count = read_packets(to);
	fd = open_socket(to->ai_family);
	puts("flooding");
	fflush(stdout);

	for (unsigned int done = 0; done < total;) {
		unsigned int at = done % count;
		int sent = sendmmsg(fd, messages + at, MIN(count - at, total - done), 0);

		if (sent > 0)
			done += sent;
		else if (errno == ENOBUFS)
			sched_yield();
		else
			err(1, "send");
	}
	return 0;
}
