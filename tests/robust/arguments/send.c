// SPDX-License-Identifier: GPL-2.0
/* Laying a call out in memory, between pages that fault, and handing it to the kernel. */
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "call.h"

/* For each part, for the number of a command, and for the header. */
#define SLOTS		(MAX_PARTS + 2)
#define AREA_BYTES	((2 * SLOTS + 1) * PAGE)
#define CANARY_BYTES	16
/* More than any command or response has. */
#define PROBE_WORDS	64

struct buffer {
	uint8_t *bytes;
	size_t length;
	enum place place;
	size_t cut;
	/* The piece of it that exists, at @mapped. */
	size_t first, end;
	uint8_t *mapped;
};

struct method {
	struct ib_uverbs_ioctl_hdr header;
	struct ib_uverbs_attr attrs[SLOTS];
};

/* The same pages twice. Every other one is inaccessible. */
static __thread uint8_t *writable, *read_only;

static uint8_t *map_slots(int fd, int protection)
{
	uint8_t *area = mmap(NULL, AREA_BYTES, PROT_NONE, MAP_SHARED, fd, 0);

	REQUIRE(area != MAP_FAILED);
	for (int slot = 0; slot < SLOTS; slot++)
		REQUIRE(!mprotect(area + (2 * slot + 1) * PAGE, PAGE, protection));
	return area;
}

static void create_slots(void)
{
	int fd = memfd_create("slots", 0);

	REQUIRE(!ftruncate(fd, AREA_BYTES));
	writable = map_slots(fd, PROT_READ | PROT_WRITE);
	read_only = map_slots(fd, PROT_READ);
	close(fd);
}

/* Returns the address to give the kernel. */
static uint64_t lay_out(struct buffer *buffer, int slot)
{
	size_t page = (2 * slot + 1) * PAGE, at = page;
	size_t cut = buffer->cut < buffer->length ? buffer->cut : buffer->length;

	if (!writable)
		create_slots();
	buffer->first = buffer->place == START_UNMAPPED ? cut : 0;
	buffer->end = buffer->length - (buffer->place == END_UNMAPPED ? cut : 0);
	if (buffer->place == END_UNMAPPED)
		at += PAGE - buffer->end;
	buffer->mapped = writable + at;
	memcpy(buffer->mapped, buffer->bytes + buffer->first, buffer->end - buffer->first);
	if (buffer->place == MAPPED)
		memset(buffer->mapped + buffer->length, UNWRITTEN, CANARY_BYTES);

	if (buffer->place == AT_NULL)
		return 0;
	if (buffer->place == BEYOND_USER_SPACE)
		return -PAGE;
	return (uintptr_t)(buffer->place == READ_ONLY ? read_only : writable) + at - buffer->first;
}

static void take_back(struct call *call, struct buffer *buffer)
{
	memcpy(buffer->bytes + buffer->first, buffer->mapped, buffer->end - buffer->first);
	if (buffer->place != MAPPED || call->header_spoils)
		return;
	for (int i = 0; i < CANARY_BYTES; i++)
		if (buffer->mapped[buffer->length + i] != UNWRITTEN)
			fail("%s wrote past the end of a buffer", call->verb->name);
}

static uint32_t command_number(enum way way, uint16_t id)
{
	return id | (way == WRITE_EX ? IB_USER_VERBS_CMD_FLAG_EXTENDED : 0);
}

static struct buffer buffer_of(struct part *part)
{
	return (struct buffer) {
		.bytes = part->bytes, .length = part->length, .place = part->place,
		.cut = part->cut,
	};
}

/* It still names the same method, and no other memory. */
static void spoil_method(struct method *method)
{
	struct ib_uverbs_ioctl_hdr *header = &method->header;
	struct ib_uverbs_attr *attr = &method->attrs[below(header->num_attrs)];
	int choice = header->num_attrs ? below(8) : 0;

	if (choice == 0)
		spoil_bytes(&header->reserved1, 2 * sizeof(header->reserved1));
	else if (choice == 1 && header->num_attrs < MAX_PARTS)
		method->attrs[header->num_attrs++] = *attr;
	else if (choice <= 4)
		*attr = method->attrs[--header->num_attrs];
	else
		spoil_bytes(attr, offsetof(typeof(*attr), data));
}

static struct ib_uverbs_attr describe(struct part *part, struct buffer *buffer, int slot)
{
	struct ib_uverbs_attr attr = {
		.attr_id = part->id, .len = part->length, .flags = UVERBS_ATTR_F_MANDATORY,
	};

	*buffer = buffer_of(part);
	if (part->role == HANDLE || (part->role == INPUT && part->length <= sizeof(attr.data)))
		attr.data = part->value;
	else
		attr.data = lay_out(buffer, slot);
	return attr;
}

static int send_method(struct call *call)
{
	const struct verb *verb = call->verb;
	struct method method = {
		.header.object_id = verb->object,
		.header.method_id = verb->way == METHOD ? verb->id : UVERBS_METHOD_INVOKE_WRITE,
		.header.driver_id = world.driver_id,
	};
	struct buffer buffers[MAX_PARTS], whole = {
		.bytes = (uint8_t *)&method, .length = sizeof(method),
		.place = call->header_read_only ? READ_ONLY : MAPPED,
	};
	uint16_t *count = &method.header.num_attrs;
	int err;

	for (; *count < call->part_count; ++*count)
		method.attrs[*count] = describe(&call->parts[*count], &buffers[*count], *count);
	for (unsigned int i = 0; i < call->header_spoils; i++)
		spoil_method(&method);
	if (verb->way != METHOD)
		method.attrs[(*count)++] = (struct ib_uverbs_attr) {
			.attr_id = UVERBS_ATTR_WRITE_CMD, .len = sizeof(uint64_t),
			.data = command_number(verb->way, verb->id),
		};
	method.header.length = sizeof(method.header) + *count * sizeof(*method.attrs);

	err = ioctl(call->fd, RDMA_VERBS_IOCTL, lay_out(&whole, SLOTS - 1)) ? errno : 0;

	take_back(call, &whole);
	for (int i = 0; i < call->part_count; i++) {
		struct part *part = &call->parts[i];

		if (part->role == OUTPUT)
			take_back(call, &buffers[i]);
		for (int j = 0; j < *count && part->role == HANDLE; j++)
			if (method.attrs[j].attr_id == part->id)
				part->value = method.attrs[j].data;
	}
	return err;
}

/* For write(), the driver's part follows ib_core's. Returns the length of the first. */
static size_t join(struct buffer *buffer, struct part *core, struct part *driver, size_t unit)
{
	struct part *parts[] = { core, driver };
	size_t lengths[2] = {};

	for (int i = 0; i < 2; i++) {
		if (!parts[i])
			continue;
		parts[i]->length += -parts[i]->length % unit;
		lengths[i] = parts[i]->length;
		memcpy(buffer->bytes + buffer->length, parts[i]->bytes, lengths[i]);
		buffer->length += lengths[i];
		if (parts[i]->place == MAPPED)
			continue;
		buffer->place = parts[i]->place;
		buffer->cut = parts[i]->cut;
	}
	return lengths[0];
}

static int send_command(struct call *call)
{
	struct part *core_out = find_part(call, UVERBS_ATTR_CORE_OUT);
	struct part *driver_out = find_part(call, UVERBS_ATTR_UHW_OUT);
	bool extended = call->verb->way == WRITE_EX;
	struct {
		struct ib_uverbs_cmd_hdr basic;
		struct ib_uverbs_ex_cmd_hdr extended;
		uint8_t room[2 * PART_BYTES];
	} message;
	size_t head = sizeof(message.basic) + (extended ? sizeof(message.extended) : 0);
	size_t unit = extended ? 8 : 4;
	uint8_t answer[2 * PART_BYTES];
	struct buffer in = { .bytes = (uint8_t *)&message, .length = head };
	struct buffer out = { .bytes = answer };
	size_t in_core = join(&in, find_part(call, UVERBS_ATTR_CORE_IN),
			      find_part(call, UVERBS_ATTR_UHW_IN), unit);
	size_t out_core = join(&out, core_out, driver_out, unit);
	uint64_t address = lay_out(&out, 0);
	int err;

	if (extended) {
		message.basic = (struct ib_uverbs_cmd_hdr) {
			command_number(WRITE_EX, call->verb->id), in_core / 8, out_core / 8,
		};
		message.extended = (struct ib_uverbs_ex_cmd_hdr) {
			out.length ? address : 0, (in.length - head - in_core) / 8,
			(out.length - out_core) / 8, 0,
		};
	} else {
		message.basic = (struct ib_uverbs_cmd_hdr) {
			call->verb->id, in.length / 4, out.length / 4,
		};
		if (core_out)
			memcpy(in.bytes + head, &address, sizeof(address));
	}
	for (unsigned int i = 0; i < call->header_spoils; i++)
		if (extended && one_in(2))
			spoil_bytes(&message.extended.provider_in_words, 8);
		else
			spoil_bytes(&message.basic.in_words, 4);

	err = write(call->fd, (void *)lay_out(&in, 1), in.length) < 0 ? errno : 0;

	take_back(call, &out);
	if (core_out)
		memcpy(core_out->bytes, answer, out_core);
	if (driver_out)
		memcpy(driver_out->bytes, answer + out_core, out.length - out_core);
	return err;
}

/* Returns an errno. */
int send_call(struct call *call)
{
	if (call->run)
		return call->run(call);
	return call->as_ioctl ? send_method(call) : send_command(call);
}

/* By the error for a call that has only zeroes, and nowhere to answer. */
bool is_offered(int fd, enum way way, uint16_t object, uint16_t id)
{
	struct ib_uverbs_ioctl_hdr method = {
		.length = sizeof(method), .object_id = object, .method_id = id,
		.driver_id = world.driver_id,
	};
	struct {
		struct ib_uverbs_cmd_hdr basic;
		uint64_t zeroes[PROBE_WORDS];
	} message = { .basic = { command_number(way, id), sizeof(message) / 4, 2 * PROBE_WORDS } };

	if (way == METHOD)
		return !ioctl(fd, RDMA_VERBS_IOCTL, &method) || errno != EPROTONOSUPPORT;
	/* ib_core takes any command that it lacks for a basic one. */
	return write(fd, &message, sizeof(message)) >= 0 || errno != EOPNOTSUPP;
}
