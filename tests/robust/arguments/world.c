// SPDX-License-Identifier: GPL-2.0
#include <arpa/inet.h>
#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <grp.h>
#include <linux/udmabuf.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "call.h"

#define NOBODY		65534
#define LOCKED_BYTES	(64 << 20)
#define LARGEST_MAPPED	(1 << 20)

struct world world = { .lock = PTHREAD_MUTEX_INITIALIZER };
__thread int thread_index;

static __thread uint64_t random_state;
/* By handle: a table for each context, and one for the descriptors. */
static struct object objects[CONTEXTS + 1][MAX_HANDLES];
static uint32_t ends[CONTEXTS + 1];
static int descriptors_before;

void fail(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	putchar('\n');
	_exit(1);
}

double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

void seed_random(uint64_t seed)
{
	random_state = seed;
}

/* SplitMix64, whose neighbouring seeds give unrelated sequences. */
uint64_t random64(void)
{
	uint64_t bits = random_state += 0x9e3779b97f4a7c15;

	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
	return bits ^ bits >> 31;
}

uint32_t below(uint32_t bound)
{
	return bound ? random64() % bound : 0;
}

bool one_in(uint32_t count)
{
	return !below(count);
}

static void find_device(const char *device)
{
	glob_t found;

	REQUIRE(!glob("/sys/class/infiniband_verbs/uverbs*/ibdev", 0, NULL, &found));
	for (char **path = found.gl_pathv; *path; path++) {
		FILE *file = fopen(*path, "r");
		char name[65];
		int number;

		REQUIRE(file && fscanf(file, "%64s", name) == 1);
		REQUIRE(sscanf(*path, "/sys/class/infiniband_verbs/uverbs%d", &number) == 1);
		if (!strcmp(name, device))
			sprintf(world.path, "/dev/infiniband/uverbs%d", number);
		fclose(file);
	}
	globfree(&found);
	REQUIRE(*world.path);
	world.native = strncmp(device, "rxe", 3);
	world.driver_id = world.native ? SOFTHCA_DRIVER_ID : RDMA_DRIVER_RXE;
}

static void read_gid(const char *device, int which, int index)
{
	char text[128];
	FILE *file;

	snprintf(text, sizeof(text), "/sys/class/infiniband/%s/ports/1/gids/%d", device, index);
	file = fopen(text, "r");
	REQUIRE(file && fscanf(file, "%64s", text) == 1);
	REQUIRE(inet_pton(AF_INET6, text, world.gid[which]) == 1);
	world.gid_index[which] = index;
	fclose(file);
}

static void create_files(void)
{
	struct udmabuf_create create = { .size = DATA_BYTES };
	int maker = open("/dev/udmabuf", O_RDWR);

	world.plain_file = memfd_create("plain", MFD_ALLOW_SEALING);
	REQUIRE(!ftruncate(world.plain_file, DATA_BYTES));
	REQUIRE(!fcntl(world.plain_file, F_ADD_SEALS, F_SEAL_SHRINK));
	create.memfd = world.plain_file;
	world.udmabuf = ioctl(maker, UDMABUF_CREATE, &create);
	REQUIRE(world.udmabuf >= 0);
	close(maker);
}

/* As root. */
void create_world(const char *device, int ipv4_gid_index, int ipv6_gid_index)
{
	struct rlimit locked = { LOCKED_BYTES, LOCKED_BYTES };

	find_device(device);
	read_gid(device, 0, ipv4_gid_index);
	read_gid(device, 1, ipv6_gid_index);
	create_files();
	world.record = mmap(NULL, sizeof(*world.record), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	REQUIRE(world.record != MAP_FAILED);
	REQUIRE(!setrlimit(RLIMIT_MEMLOCK, &locked));
}

static void map_at(uint64_t address, size_t length, int protection)
{
	REQUIRE(mmap((void *)address, length, protection,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != MAP_FAILED);
}

static int count_descriptors(void)
{
	DIR *list = opendir("/proc/self/fd");
	int count = 0;

	REQUIRE(list);
	while (readdir(list))
		count++;
	closedir(list);
	return count;
}

/* In a process of its own, which stops being root. */
void begin_round(void)
{
	REQUIRE(!setgroups(0, NULL) && !setgid(NOBODY) && !setuid(NOBODY));
	map_at(DATA, DATA_BYTES, PROT_READ | PROT_WRITE);
	map_at(READ_ONLY_PAGE, PAGE, PROT_READ);
	map_at(RING_AREA, SRQ_RING_INFO + PAGE - RING_AREA, PROT_READ | PROT_WRITE);
	descriptors_before = count_descriptors();
	*object_at(0, world.udmabuf, true) = (struct object) {
		.kind = UDMABUF, .handle = world.udmabuf, .length = DATA_BYTES,
	};
	*object_at(0, world.plain_file, true) = (struct object) {
		.kind = PLAIN_FILE, .handle = world.plain_file,
	};

	pthread_mutex_lock(&world.lock);
	for (int context = 0; context < CONTEXTS; context++) {
		struct call call;

		world.fds[context] = -1;
		begin_call(&call, verb_named("GET_CONTEXT"), context, ANY);
		REQUIRE(!finish_call(&call));
	}
	pthread_mutex_unlock(&world.lock);
}

/* The objects are left for the process's exit to destroy. */
void end_round(void)
{
	int listed = count_objects(0, DESCRIPTOR & ~(UDMABUF | PLAIN_FILE));
	int unlisted = count_descriptors() - descriptors_before - CONTEXTS - listed;

	if (unlisted && !world.uncertain)
		fail("calls have left %d descriptors that they didn't tell of", unlisted);
}

/* The kinds that the kernel takes for the same type. */
unsigned int class_of(enum kind kind)
{
	return kind & QP ? QP : kind & SRQ ? SRQ : kind & MR ? MR :
	       kind & (EXPORT | UDMABUF) ? EXPORT | UDMABUF : kind;
}

/* The place for it, whose kind is zero if it is empty. NULL if there is none. */
struct object *object_at(int context, uint32_t handle, bool descriptor)
{
	int table = descriptor ? CONTEXTS : context;

	if (handle >= MAX_HANDLES)
		return NULL;
	if (handle >= ends[table])
		ends[table] = handle + 1;
	return &objects[table][handle];
}

static int gather(int context, unsigned int kinds, struct object **found)
{
	int table = kinds & DESCRIPTOR ? CONTEXTS : context, count = 0;

	for (uint32_t handle = 0; handle < ends[table]; handle++)
		if (objects[table][handle].kind & kinds)
			found[count++] = &objects[table][handle];
	return count;
}

/* Objects work together only within a PD or an XRC domain, so the first of those is favoured. */
struct object *pick(int context, unsigned int kinds)
{
	struct object *found[MAX_HANDLES];
	int count = gather(context, kinds, found);

	if (!count)
		return NULL;
	return found[(kinds == PD || kinds == XRCD) && !one_in(8) ? 0 : below(count)];
}

int count_objects(int context, unsigned int kinds)
{
	struct object *found[MAX_HANDLES];

	return gather(context, kinds, found);
}

/* A large ring, or one that another thread has just destroyed, stays unmapped. */
void map_ring(struct ring *ring, int fd, uint64_t offset, uint32_t size)
{
	void *shared = size > LARGEST_MAPPED ? MAP_FAILED :
		       mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);

	*ring = (struct ring) { shared == MAP_FAILED ? NULL : shared, offset, size };
}

void unmap_ring(struct ring *ring)
{
	if (ring->shared && ring->offset)
		munmap(ring->shared, ring->size);
	*ring = (struct ring) {};
}

void forget(struct object *object)
{
	for (int index = 0; index < RINGS; index++)
		unmap_ring(&object->rings[index]);
	object->kind = 0;
}
