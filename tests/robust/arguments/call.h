/* SPDX-License-Identifier: GPL-2.0 */
/* One call to the kernel at the uverbs ABI: built valid, perhaps spoilt, and then sent. */
#ifndef CALL_H
#define CALL_H

#include <errno.h>
#include <stddef.h>
#include <string.h>

#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <rdma/softhca-abi.h>

#include "world.h"

#define PART_BYTES	512
#define MAX_PARTS	20
#define MAX_REFERENCES	8
#define UNWRITTEN	0xa5
#define REMOTE_RIGHTS	(IB_UVERBS_ACCESS_REMOTE_READ | IB_UVERBS_ACCESS_REMOTE_WRITE | \
			 IB_UVERBS_ACCESS_REMOTE_ATOMIC)

enum way { WRITE, WRITE_EX, METHOD, OTHER };

enum verb_flags {
	NATIVE_ONLY	= 1 << 0,
	DROPIN_ONLY	= 1 << 1,
	/* Linux 6.12 lacks it. */
	RECENT		= 1 << 2,
	/* ib_core offers it for every device, and ours can't do it. */
	UNSUPPORTED	= 1 << 3,
};

struct call;

struct verb {
	const char *name;
	enum way way;
	uint16_t object;
	uint16_t id;
	void (*build)(struct call *call);
	unsigned int weight;
	unsigned int flags;
};

#define COMMAND(name, ...)	{ #name, WRITE, 0, IB_USER_VERBS_CMD_##name, __VA_ARGS__ }
#define EX_COMMAND(name, ...) \
	{ "EX_" #name, WRITE_EX, 0, IB_USER_VERBS_EX_CMD_##name, __VA_ARGS__ }
#define IOCTL(object, name, ...) { #name, METHOD, object, name, __VA_ARGS__ }

/* Each ends with an entry that has no name. */
extern const struct verb device_verbs[], memory_verbs[], queue_verbs[], qp_verbs[], post_verbs[];

/* Where a buffer lies when the kernel gets it. */
enum place { MAPPED, END_UNMAPPED, START_UNMAPPED, READ_ONLY, AT_NULL, BEYOND_USER_SPACE, PLACES };

/* An attribute of a method. A command has the four of UVERBS_METHOD_INVOKE_WRITE. */
struct part {
	uint16_t id;
	enum { INPUT, OUTPUT, HANDLE } role;
	uint16_t length;
	/* The driver reads or writes all of it, and what follows @known bytes is zero. */
	bool ours;
	uint16_t known;
	enum place place;
	uint16_t cut;
	union {
		uint8_t bytes[PART_BYTES];
		uint64_t value;
	};
};

/* A handle or a descriptor in a part. */
struct reference {
	uint32_t *at;
	enum kind kind;
};

struct call {
	const struct verb *verb;
	int context;
	int fd;
	/* The kinds of object that it may make. */
	unsigned int wanted;
	bool as_ioctl;
	struct part parts[MAX_PARTS];
	int part_count;
	struct reference references[MAX_REFERENCES];
	int reference_count;
	/* A GID, which is chosen and never spoilt: nothing is aimed at an arbitrary address. */
	uint8_t *gid;

	/* What it makes, changes or destroys, and where it tells of that. */
	struct object object;
	uint32_t *handle;
	uint32_t *number;
	struct mminfo *ring_info[RINGS];
	struct softhca_ring_buffer *ring_buffer[RINGS];
	enum { USES, MAKES, CHANGES, DESTROYS } effect;
	/* In place of sending it, and after that. Both return or get an errno. */
	int (*run)(struct call *call);
	void (*after)(struct call *call, int err);

	unsigned int header_spoils;
	bool header_read_only;
	/* The kernel may take its parts for others, so its answer can't be read. */
	bool garbled;
	/* Why the kernel has to refuse it, if that is certain. */
	const char *flaw;
};

/* call.c */
void *add_input(struct call *call, uint16_t id, size_t length);
void *add_output(struct call *call, uint16_t id, size_t length);
void add_u32(struct call *call, uint16_t id, uint32_t value);
void add_u64(struct call *call, uint16_t id, uint64_t value);
void *add_our_input(struct call *call, uint16_t id, size_t length, size_t known);
void *add_our_output(struct call *call, uint16_t id, size_t length, size_t known);
void add_empty_driver_data(struct call *call);
uint32_t *add_new_handle(struct call *call, uint16_t id);
struct object refer(struct call *call, uint32_t *at, unsigned int kinds);
struct object add_handle(struct call *call, uint16_t id, unsigned int kinds);
void makes(struct call *call, enum kind kind, uint32_t *handle);
void affects(struct call *call, int effect);
enum kind choose_kind(struct call *call, unsigned int kinds);
struct part *find_part(struct call *call, uint16_t id);

#define command(call, type)	((type *)add_input(call, UVERBS_ATTR_CORE_IN, sizeof(type)))
#define response(call, type)	((type *)add_output(call, UVERBS_ATTR_CORE_OUT, sizeof(type)))

/* directed.c */
void run_directed(const char *name);

/* send.c */
int send_call(struct call *call);
bool is_offered(int fd, enum way way, uint16_t object, uint16_t id);

/* spoil.c */
void spoil_bytes(void *bytes, size_t length);
void spoil(struct call *call);

/* perform.c */
extern const struct verb *verbs[];
extern int verb_count;
void list_verbs(void);
const struct verb *verb_named(const char *name);
void begin_call(struct call *call, const struct verb *verb, int context, unsigned int wanted);
int finish_call(struct call *call);
struct object need(int context, unsigned int kinds);

/* memory_verbs.c */
void describe_arm(struct softhca_arm *arm, const struct object *ticket);

/* qp_verbs.c */
int qp_state(const struct object *qp);
void make_ready(const struct object *qp);

/* queue_verbs.c */
void offer_ring(struct call *call, enum ring_index index, struct softhca_ring_buffer *buffer);

#endif /* CALL_H */
