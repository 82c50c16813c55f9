// SPDX-License-Identifier: GPL-2.0
/* Putting a valid call together. */
#include "call.h"

static struct part *add_part(struct call *call, uint16_t id, int role, size_t length)
{
	struct part *part = &call->parts[call->part_count];

	REQUIRE(call->part_count++ < MAX_PARTS && length <= PART_BYTES);
	*part = (struct part) { .id = id, .role = role, .length = length };
	return part;
}

void *add_input(struct call *call, uint16_t id, size_t length)
{
	return add_part(call, id, INPUT, length)->bytes;
}

void *add_output(struct call *call, uint16_t id, size_t length)
{
	return memset(add_part(call, id, OUTPUT, length)->bytes, UNWRITTEN, PART_BYTES);
}

void add_u32(struct call *call, uint16_t id, uint32_t value)
{
	add_part(call, id, INPUT, sizeof(value))->value = value;
}

void add_u64(struct call *call, uint16_t id, uint64_t value)
{
	add_part(call, id, INPUT, sizeof(value))->value = value;
}

static void *claim_last(struct call *call, size_t known)
{
	struct part *part = &call->parts[call->part_count - 1];

	part->ours = true;
	part->known = known;
	return part->bytes;
}

void *add_our_input(struct call *call, uint16_t id, size_t length, size_t known)
{
	add_input(call, id, length);
	return claim_last(call, known);
}

void *add_our_output(struct call *call, uint16_t id, size_t length, size_t known)
{
	add_output(call, id, length);
	return claim_last(call, known);
}

/* As a later provider may send and expect, for a verb that has none today. */
void add_empty_driver_data(struct call *call)
{
	add_our_input(call, UVERBS_ATTR_UHW_IN, 16 * below(2), 0);
	add_our_output(call, UVERBS_ATTR_UHW_OUT, 16 * below(2), 0);
}

uint32_t *add_new_handle(struct call *call, uint16_t id)
{
	struct part *part = add_part(call, id, HANDLE, 0);

	part->value = NO_HANDLE;
	return (uint32_t *)part->bytes;
}

/* Puts the handle of a live object, which it makes if there is none, at @at. */
struct object refer(struct call *call, uint32_t *at, unsigned int kinds)
{
	struct object object = need(call->context, kinds);

	REQUIRE(call->reference_count < MAX_REFERENCES);
	call->references[call->reference_count++] = (struct reference) { at, object.kind };
	*at = object.handle;
	return object;
}

struct object add_handle(struct call *call, uint16_t id, unsigned int kinds)
{
	return refer(call, add_new_handle(call, id), kinds);
}

void makes(struct call *call, enum kind kind, uint32_t *handle)
{
	call->effect = MAKES;
	call->object.kind = kind;
	call->handle = handle;
}

/* The object that was referred to last. */
void affects(struct call *call, int effect)
{
	struct reference *last = &call->references[call->reference_count - 1];

	call->effect = effect;
	call->object.kind = last->kind;
	call->handle = last->at;
}

/* One of @kinds that the call is wanted for. */
enum kind choose_kind(struct call *call, unsigned int kinds)
{
	if (kinds & call->wanted)
		kinds &= call->wanted;
	if (!world.native && kinds & ~NATIVE_KINDS)
		kinds &= ~NATIVE_KINDS;
	for (int skipped = below(__builtin_popcount(kinds)); skipped; skipped--)
		kinds &= kinds - 1;
	return kinds & -kinds;
}

struct part *find_part(struct call *call, uint16_t id)
{
	for (struct part *part = call->parts; part < call->parts + call->part_count; part++)
		if (part->id == id)
			return part;
	return NULL;
}
