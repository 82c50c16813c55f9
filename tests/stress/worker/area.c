// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <linux/udmabuf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "area.h"

#define POISON		0xa5
#define PAGE		4096
/* The lanes of a cgroup have 16 MiB between them. */
#define MAX_DEVICE_SIZE	(256 * KIB)

/* Device memory is copied in whole words. */
static void store(struct area *area, const uint8_t *from, uint32_t offset, uint32_t length)
{
	uint32_t start = offset & ~3, end = (offset + length + 3) & ~3;

	if (!area->dm)
		memcpy(area->bytes + offset, from + offset, length);
	else if (length)
		MUST(ibv_memcpy_to_dm(area->dm, start, from + start, end - start));
}

void area_scribble(struct area *area, uint32_t offset, uint32_t length)
{
	uint64_t word = random64(), step = random64() | 1;
	uint8_t *at = area->model + offset, *end = at + length;

	for (; end - at >= 8; at += 8, word += step)
		memcpy(at, &word, 8);
	memcpy(at, &word, end - at);
	store(area, area->model, offset, length);
}

static void load(struct area *area, uint8_t *to)
{
	if (area->dm)
		MUST(ibv_memcpy_from_dm(to, area->dm, 0, trial.size));
	else
		memcpy(to, area->bytes, trial.size);
}

void area_look(struct area *area)
{
	load(area, area->seen);
}

static void compare(const struct area *area, const uint8_t *got, const uint8_t *wanted,
		    enum upset excuse, const char *what)
{
	uint32_t first = 0, last = trial.size - 1;

	if (!memcmp(got, wanted, trial.size))
		return;
	while (got[first] == wanted[first])
		first++;
	while (got[last] == wanted[last])
		last--;
	trouble(excuse, "%s from %u to %u of %u in %s: %#x for %#x", what, first, last, trial.size,
		kind_names[area->kind], got[first], wanted[first]);
}

/* All of it, so that a byte which lands outside its request is found too. */
void area_compare(const struct area *area, enum upset excuse)
{
	compare(area, area->seen, area->model, excuse, "wrong bytes");
	count(area->kind);
}

/*
 * The device has lost its right to the memory. Look at it, and then poison it:
 * a later write shows in area_unseal(), and a later read where it lands.
 */
void area_seal(struct area *area)
{
	uint8_t *poison = allocate(trial.size);

	area_look(area);
	store(area, memset(poison, POISON, trial.size), 0, trial.size);
	undo(poison);
}

void area_unseal(struct area *area)
{
	uint8_t *poison = allocate(2 * trial.size), *got = poison + trial.size;

	load(area, got);
	compare(area, got, memset(poison, POISON, trial.size), NEVER, "written behind a fence");
	store(area, area->seen, 0, trial.size);
	undo(poison);
}

static struct area *area_alloc(enum kind kind)
{
	struct area *area = allocate(sizeof(*area) + 2 * trial.size);

	area->kind = kind;
	area->paged = area_is(area, ON_DEMAND);
	area->model = (uint8_t *)(area + 1);
	area->seen = area->model + trial.size;
	tell(" %s", strchr(kind_names[kind], '/') + 1);
	return area;
}

static int sized(int fd)
{
	must_unless(NEVER, ftruncate(own_fd(fd, "a new file"), trial.size), "ftruncate");
	return fd;
}

/* Not yet registered. A file is mapped twice, so that our own accesses fault nothing in. */
struct area *area_map(enum kind kind)
{
	struct area *area = area_alloc(kind);

	if (kind == K_PAGED_FILE) {
		int fd = sized(open(one_in(2) ? "/tmp" : "/dev/shm", O_TMPFILE | O_RDWR, 0600));

		area->bytes = map(trial.size, MAP_SHARED, fd);
		area->registered = map(trial.size, MAP_SHARED, fd);
	} else {
		int flags = kind == K_SHARED ? MAP_SHARED : MAP_PRIVATE;

		area->bytes = map(trial.size + PAGE, flags, -1) + 8 * below(PAGE / 8);
		area->registered = area->bytes;
	}
	return area;
}

void area_use(struct area *area, struct ibv_mr *mr, uint64_t iova)
{
	area->mr = mr;
	area->iova = iova;
	area->lkey = mr->lkey;
	area->rkey = mr->rkey;
}

void area_register(struct area *area, struct ibv_pd *pd)
{
	unsigned int access = area->paged ? IBV_ACCESS_ON_DEMAND : 0;
	struct ibv_mr *mr;

	if (area->kind == K_IMPLICIT)
		mr = OWN(ibv_reg_mr(pd, NULL, SIZE_MAX, access | DATA_ACCESS), ibv_dereg_mr);
	else
		mr = OWN(ibv_reg_mr(pd, area->registered, trial.size, access | FULL_ACCESS),
			 ibv_dereg_mr);
	area_use(area, mr, (uintptr_t)area->registered);
}

int area_export(struct ibv_mr *mr, uint32_t flags)
{
	struct softhcadv_export_attr attr = {
		.access = DATA_ACCESS, .flags = SOFTHCADV_EXPORT_WHOLE_MR | flags,
	};

	return own_fd(softhcadv_export_mr(mr, &attr), "softhcadv_export_mr");
}

void area_import(struct area *area, struct ibv_pd *pd, int fd)
{
	area_use(area, OWN(ibv_reg_dmabuf_mr(pd, 0, trial.size, 0, fd, DATA_ACCESS), ibv_dereg_mr),
		 0);
}

static struct area *new_device_memory(struct ibv_pd *pd)
{
	struct ibv_alloc_dm_attr attr = { .length = trial.size, .log_align_req = 3 };
	struct area *area = area_alloc(K_DEVICE);

	area->dm = OWN(ibv_alloc_dm(pd->context, &attr), ibv_free_dm);
	area_use(area, OWN(ibv_reg_dm_mr(pd, area->dm, 0, trial.size,
					 DATA_ACCESS | IBV_ACCESS_ZERO_BASED), ibv_dereg_mr), 0);
	return area;
}

static struct area *new_udmabuf(struct ibv_pd *pd)
{
	struct udmabuf_create create = {
		.memfd = sized(memfd_create("area", MFD_ALLOW_SEALING)), .size = trial.size,
	};
	int maker = own_fd(open("/dev/udmabuf", O_RDWR), "/dev/udmabuf");
	struct area *area = area_alloc(K_DMABUF);

	must_unless(NEVER, fcntl(create.memfd, F_ADD_SEALS, F_SEAL_SHRINK), "sealing a file");
	area->bytes = map(trial.size, MAP_SHARED, create.memfd);
	area_import(area, pd, own_fd(ioctl(maker, UDMABUF_CREATE, &create), "UDMABUF_CREATE"));
	return area;
}

/* From another PD, and perhaps by way of a second export. */
static struct area *new_import(struct ibv_pd *pd, uint32_t kinds)
{
	struct ibv_pd *owner = OWN(ibv_alloc_pd(pd->context), ibv_dealloc_pd);
	struct area *area = area_new(owner, (kinds | MEMORY(PINNED)) &
					    ~(MEMORY(IMPORT) | MEMORY(IMPLICIT)));

	area->origin = area->mr;
	area->kind = K_IMPORT;
	tell("-imported");
	if (one_in(3))
		area_import(area, owner, area_export(area->mr, 0));
	area_import(area, pd, area_export(area->mr, 0));
	return area;
}

/* Of one of @kinds, and zeroed. */
struct area *area_new(struct ibv_pd *pd, uint32_t kinds)
{
	enum kind kind;
	struct area *area;

	if (trial.size > MAX_DEVICE_SIZE)
		kinds &= ~MEMORY(DEVICE);
	kind = K_PINNED + one_of(kinds);
	if (kind == K_DEVICE)
		return new_device_memory(pd);
	if (kind == K_DMABUF)
		return new_udmabuf(pd);
	if (kind == K_IMPORT)
		return new_import(pd, kinds == MEMORY(IMPORT) ? ANY_MEMORY : kinds);
	area = area_map(kind);
	area_register(area, pd);
	return area;
}
