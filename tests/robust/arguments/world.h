/* SPDX-License-Identifier: GPL-2.0 */
/* What a round has: two contexts, the objects in them, and memory to register. */
#ifndef WORLD_H
#define WORLD_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#define ARRAY_SIZE(array)	(sizeof(array) / sizeof(*(array)))
#define PAGE		4096UL
#define CONTEXTS	2
#define THREADS		2
#define MAX_VERBS	128
#define MAX_HANDLES	512
#define NO_HANDLE	0xfffffffeU
#define PORT		1
#define QKEY		0x1234

/*
 * All that the device may write to. No spoilt address or length leads from here
 * to the rest of the program, which Linux puts far above.
 */
#define DATA		0x300000000UL
#define DATA_BYTES	(32 * PAGE)
/* After DATA come a read-only page and a hole. */
#define READ_ONLY_PAGE	(DATA + DATA_BYTES)
#define RING_AREA	(DATA + 64 * PAGE)
#define RING_SLOT_BYTES	(4 * PAGE)
#define RING_SLOTS	64
#define SRQ_RING_INFO	(RING_AREA + RING_SLOTS * RING_SLOT_BYTES)

enum kind {
	PD		= 1 << 0,
	CQ		= 1 << 1,
	BASIC_SRQ	= 1 << 2,
	XRC_SRQ		= 1 << 3,
	RC		= 1 << 4,
	UC		= 1 << 5,
	UD		= 1 << 6,
	XRC_INITIATOR	= 1 << 7,
	XRC_TARGET	= 1 << 8,
	AH		= 1 << 9,
	PINNED_MR	= 1 << 10,
	PAGED_MR	= 1 << 11,
	DM_MR		= 1 << 12,
	IMPORT		= 1 << 13,
	FOREIGN_MR	= 1 << 14,
	MW		= 1 << 15,
	XRCD		= 1 << 16,
	DM		= 1 << 17,
	TICKET		= 1 << 18,
	CHANNEL		= 1 << 19,
	ASYNC_FILE	= 1 << 20,
	EXPORT		= 1 << 21,
	WATCH		= 1 << 22,
	UDMABUF		= 1 << 23,
	PLAIN_FILE	= 1 << 24,
};

#define SRQ		(BASIC_SRQ | XRC_SRQ)
#define SENDER		(RC | UC | UD | XRC_INITIATOR)
#define QP		(SENDER | XRC_TARGET)
#define PROCESS_MR	(PINNED_MR | PAGED_MR)
#define MR		(PROCESS_MR | DM_MR | IMPORT | FOREIGN_MR)
#define DESCRIPTOR	(CHANNEL | ASYNC_FILE | EXPORT | WATCH | UDMABUF | PLAIN_FILE)
#define ANY		(2 * PLAIN_FILE - 1)
/* With those, for pick(): favour none. */
#define EVENLY		(ANY + 1)
#define NATIVE_KINDS	(XRC_SRQ | XRC_INITIATOR | XRC_TARGET | DM_MR | IMPORT | XRCD | DM | \
			 TICKET | EXPORT | WATCH)

/* A QP has both. Every other queue has only the first. */
enum ring_index { MAIN_RING, RECEIVE_RING, RINGS };

struct ring {
	struct softhca_ring *shared;
	uint64_t offset;
	uint32_t size;
};

struct object {
	enum kind kind;
	int context;
	uint32_t handle;
	/* Its key, or its QP, SRQ or AH number. */
	uint32_t number;
	/* What an MR, an export or device memory spans. */
	uint64_t start;
	uint64_t length;
	struct ring rings[RINGS];
};

/* What outlives a round, in memory that the program's parent shares. */
struct record {
	unsigned long accepted[MAX_VERBS];
	unsigned long refused[MAX_VERBS];
	unsigned long certain_refusals;
	unsigned long completions;
	double longest;
	int slowest;
	/* The call that each thread is in, and since when. */
	struct {
		int verb;
		double since;
	} running[THREADS];
};

struct world {
	/* Held except during a call to the kernel. */
	pthread_mutex_t lock;
	char path[64];
	bool native;
	uint32_t driver_id;
	bool verbose;
	/* Of the device's own addresses: IPv4, then IPv6. */
	uint8_t gid_index[2];
	uint8_t gid[2][16];
	int udmabuf;
	int plain_file;
	int fds[CONTEXTS];
	/* Another thread, or a spoilt call, may have made objects that are not listed. */
	bool uncertain;
	struct record *record;
};

extern struct world world;
extern __thread int thread_index;

void __attribute__((noreturn, format(printf, 1, 2))) fail(const char *format, ...);
#define REQUIRE(condition) \
	((condition) ? (void)0 : fail("%s:%d: not %s (%m)", __FILE__, __LINE__, #condition))

double now(void);
void seed_random(uint64_t seed);
uint64_t random64(void);
uint32_t below(uint32_t bound);
bool one_in(uint32_t count);

void create_world(const char *device, int ipv4_gid_index, int ipv6_gid_index);
void begin_round(void);
void end_round(void);
unsigned int class_of(enum kind kind);
struct object *object_at(int context, uint32_t handle, bool descriptor);
struct object *pick(int context, unsigned int kinds);
int count_objects(int context, unsigned int kinds);
void map_ring(struct ring *ring, int fd, uint64_t offset, uint32_t size);
void unmap_ring(struct ring *ring);
void forget(struct object *object);

#endif /* WORLD_H */
