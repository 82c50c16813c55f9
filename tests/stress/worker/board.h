/* SPDX-License-Identifier: GPL-2.0 */
/* The memory that the conductor shares with every worker. board.py has the same layout. */
#ifndef BOARD_H
#define BOARD_H

#include <stdint.h>

#include <infiniband/verbs.h>

#define SITES		4
#define WORKERS		3
#define THREADS		2
#define MAX_KINDS	128

/* What the conductor may be doing to a site. Each implies those before it. */
enum upset {
	LOSSY,		/* packets are lost, repeated or overtaken */
	CUT,		/* none gets through, and addresses are missing */
	GONE,		/* the device is removed */
	UPSETS,
};

/* A device and its addresses. */
struct site {
	char device[16];
	char netns[48];		/* a path */
	union ibv_gid gids[2];	/* IPv4 and IPv6 */
	uint64_t network;	/* sites reach each other if this is the same */
	uint64_t begun[UPSETS];
	uint64_t ended[UPSETS];
};

/* One thread of a worker. */
struct lane {
	uint64_t steps;
	char story[256];	/* of its trial */
	char waits_for[64];
};

struct board {
	uint64_t finish;
	uint64_t failures;
	uint64_t trials;	/* that have finished */
	uint64_t abandoned;
	struct site sites[SITES];
	struct lane lanes[WORKERS][THREADS];
	uint64_t counts[MAX_KINDS];
};

#endif /* BOARD_H */
