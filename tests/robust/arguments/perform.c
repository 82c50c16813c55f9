// SPDX-License-Identifier: GPL-2.0
/* Making a call, judging its outcome, and keeping track of the objects. */
#include <fcntl.h>
#include <stdio.h>

#include "call.h"

const struct verb *verbs[MAX_VERBS];
int verb_count;

void list_verbs(void)
{
	const struct verb *tables[] = {
		device_verbs, memory_verbs, queue_verbs, qp_verbs, post_verbs,
	};

	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		for (const struct verb *verb = tables[i]; verb->name; verb++) {
			REQUIRE(verb_count < MAX_VERBS);
			verbs[verb_count++] = verb;
		}
}

const struct verb *verb_named(const char *name)
{
	for (int i = 0; i < verb_count; i++)
		if (!strcmp(verbs[i]->name, name))
			return verbs[i];
	fail("there is no verb %s", name);
}

static int index_of(const struct verb *verb)
{
	int index = 0;

	while (verbs[index] != verb)
		index++;
	return index;
}

void begin_call(struct call *call, const struct verb *verb, int context, unsigned int wanted)
{
	/* The parts are large, and each is cleared when it is added. */
	memset(call, 0, offsetof(struct call, parts));
	memset(&call->part_count, 0, sizeof(*call) - offsetof(struct call, part_count));
	call->verb = verb;
	call->context = context;
	call->fd = world.fds[context];
	call->wanted = wanted;
	call->as_ioctl = verb->way == METHOD || one_in(2);
	verb->build(call);
}

static void attach_rings(struct call *call, struct object *object)
{
	for (int index = 0; index < RINGS; index++) {
		struct softhca_ring_buffer *buffer = call->ring_buffer[index];
		struct mminfo *info = call->ring_info[index];
		struct ring *ring = &object->rings[index];

		if (!info)
			continue;
		unmap_ring(ring);
		if (info->offset)
			map_ring(ring, call->fd, info->offset, info->size);
		else if (buffer && buffer->size && buffer->addr >= RING_AREA &&
			 buffer->addr <= SRQ_RING_INFO - RING_SLOT_BYTES && !(buffer->addr % PAGE))
			*ring = (struct ring) { (void *)buffer->addr, 0, RING_SLOT_BYTES };
	}
}

static void note_effect(struct call *call)
{
	bool descriptor = call->object.kind & DESCRIPTOR;
	struct object *object = object_at(call->context, *call->handle, descriptor);

	if (!object) {
		world.uncertain = true;
		return;
	}
	if (call->effect != CHANGES)
		forget(object);
	if (call->effect == MAKES) {
		*object = call->object;
		object->context = call->context;
		object->handle = *call->handle;
		if (descriptor)
			fcntl(object->handle, F_SETFL, O_NONBLOCK);
	}
	if (call->effect == DESTROYS || !object->kind)
		return;
	if (call->number)
		object->number = *call->number;
	if (call->object.length) {
		object->start = call->object.start;
		object->length = call->object.length;
	}
	attach_rings(call, object);
}

static void check_padding(struct call *call)
{
	for (struct part *part = call->parts; part < call->parts + call->part_count; part++)
		for (int i = part->known; i < part->length; i++)
			if (part->ours && part->role == OUTPUT && part->bytes[i])
				fail("%s left byte %d of its response 0x%x, and not zero",
				     call->verb->name, i, part->bytes[i]);
}

static void trace(const struct call *call)
{
	printf("[%d] %s%s in context %d\n", thread_index, call->verb->name,
	       call->as_ioctl ? "" : " by write()", call->context);
	for (const struct part *part = call->parts; part < call->parts + call->part_count; part++) {
		int shown = part->role == HANDLE ? 4 : part->role == INPUT ? part->length : 0;

		printf("\t0x%x: %d bytes at place %d", part->id, part->length, part->place);
		for (int i = 0; i < shown; i += 4)
			printf(" %x", *(uint32_t *)(part->bytes + i));
		putchar('\n');
	}
}

static int send_unlocked(struct call *call)
{
	struct record *record = world.record;
	int index = index_of(call->verb), err;
	double start = now(), took;

	record->running[thread_index].verb = index;
	record->running[thread_index].since = start;
	pthread_mutex_unlock(&world.lock);
	err = send_call(call);
	took = now() - start;
	record->running[thread_index].since = 0;
	pthread_mutex_lock(&world.lock);

	(err ? record->refused : record->accepted)[index]++;
	if (took > record->longest) {
		record->longest = took;
		record->slowest = index;
	}
	if (world.verbose)
		printf("[%d] %s after %.3f s\n", thread_index, strerror(err), took);
	return err;
}

/* Returns an errno. Other threads run meanwhile. */
int finish_call(struct call *call)
{
	int err;

	if (world.verbose)
		trace(call);
	err = send_unlocked(call);
	if (!err && call->flaw) {
		trace(call);
		fail("%s accepted %s", call->verb->name, call->flaw);
	}
	world.record->certain_refusals += !!call->flaw;
	/* The kernel's own errors, from ERESTARTSYS on, mean nothing to a program. */
	if (err >= 512)
		fail("%s failed with the error %d", call->verb->name, err);

	if (!err && call->garbled && call->effect != USES)
		world.uncertain = true;
	if (!err && !call->garbled)
		check_padding(call);
	if (!err && call->effect != USES)
		note_effect(call);
	if (call->after)
		call->after(call, err);
	return err;
}

static const char *maker_of(enum kind kind)
{
	static const struct {
		unsigned int kinds;
		const char *verb;
	} makers[] = {
		{ PD, "ALLOC_PD" },
		{ CQ, "UVERBS_METHOD_CQ_CREATE" },
		{ SRQ, "UVERBS_METHOD_SRQ_CREATE" },
		{ QP, "UVERBS_METHOD_QP_CREATE" },
		{ AH, "CREATE_AH" },
		{ PROCESS_MR, "REG_MR" },
		{ DM_MR, "UVERBS_METHOD_DM_MR_REG" },
		{ IMPORT | FOREIGN_MR, "UVERBS_METHOD_REG_DMABUF_MR" },
		{ MW, "ALLOC_MW" },
		{ XRCD, "OPEN_XRCD" },
		{ DM, "UVERBS_METHOD_DM_ALLOC" },
		{ TICKET, "SOFTHCA_METHOD_TICKET_CREATE" },
		{ CHANNEL, "CREATE_COMP_CHANNEL" },
		{ ASYNC_FILE, "UVERBS_METHOD_ASYNC_EVENT_ALLOC" },
		{ EXPORT, "SOFTHCA_METHOD_MR_EXPORT" },
		{ WATCH, "SOFTHCA_METHOD_MR_WATCH" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(makers); i++)
		if (makers[i].kinds & kind)
			return makers[i].verb;
	return NULL;
}

/* A copy, since another thread may destroy it. If none can be made, its handle is invalid. */
struct object need(int context, unsigned int kinds)
{
	struct object *object = pick(context, kinds);
	const char *maker = maker_of(kinds & -kinds);

	if (!object && maker) {
		struct call call;

		begin_call(&call, verb_named(maker), context, kinds & -kinds);
		finish_call(&call);
		object = pick(context, kinds);
	}
	return object ? *object : (struct object) { .context = context, .handle = NO_HANDLE };
}
