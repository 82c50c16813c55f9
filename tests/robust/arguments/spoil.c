// SPDX-License-Identifier: GPL-2.0
/* The ways to make a valid call wrong. */
#include "call.h"

#define GID_BYTES 16

/* Each is tried with its two neighbours: the ends of the integers, and the device's limits. */
static const uint64_t boundaries[] = {
	0, 0, 0, 2, 4, 7, 16, 32, 64, 128, 255, 1024, PAGE, 32767, 65535, 1 << 20, 4194305,
	1 << 24, 1UL << 31, 1UL << 32, 1UL << 44, (1UL << 47) - PAGE, 1UL << 62, 1UL << 63, -PAGE,
	READ_ONLY_PAGE, READ_ONLY_PAGE + PAGE, DATA_BYTES,
};

static uint64_t other_value(uint64_t value, size_t width)
{
	struct object *other = pick(below(CONTEXTS), ANY & ~DESCRIPTOR);

	switch (below(10)) {
	case 0:
		return random64();
	case 1:
	case 2:
		return value ^ 1UL << below(8 * width);
	case 3:
		return value + below(17) - 8;
	case 4:
		return below(16);
	case 5:
		return other ? other->number : 0;
	default:
		return boundaries[below(ARRAY_SIZE(boundaries))] + below(3) - 1;
	}
}

/* One aligned field. Most of the ABI's have four bytes. */
void spoil_bytes(void *bytes, size_t length)
{
	static const size_t widths[] = { 1, 2, 4, 4, 4, 8, 8 };
	size_t width = widths[below(ARRAY_SIZE(widths))];
	uint64_t value = 0;

	if (!length)
		return;
	while (width > length)
		width /= 2;
	bytes += below(length / width) * width;
	memcpy(&value, bytes, width);
	value = other_value(value, width);
	memcpy(bytes, &value, width);
}

/* One with any of those @roles: a part of ours twice as often as another. */
static struct part *choose_part(struct call *call, unsigned int roles)
{
	struct part *chosen = NULL;
	unsigned int seen = 0;

	for (struct part *part = call->parts; part < call->parts + call->part_count; part++) {
		unsigned int weight = 1 + part->ours;

		if (!(roles & 1 << part->role))
			continue;
		seen += weight;
		if (below(seen) < weight)
			chosen = part;
	}
	return chosen;
}

/* Each of these returns why the call is now certain to be refused, if it is. */
static const char *spoil_reference(struct call *call);

static const char *spoil_header(struct call *call)
{
	if (call->as_ioctl && one_in(3)) {
		call->header_read_only = true;
	} else {
		call->header_spoils++;
		call->garbled = true;
	}
	return NULL;
}

static const char *spoil_value(struct call *call)
{
	struct part *part = choose_part(call, 1 << INPUT);
	uint8_t gid[GID_BYTES] = {};

	if (!part)
		return call->reference_count ? spoil_reference(call) : spoil_header(call);
	if (call->gid)
		memcpy(gid, call->gid, sizeof(gid));
	spoil_bytes(part->bytes, part->length);
	if (call->gid)
		memcpy(call->gid, gid, sizeof(gid));
	return NULL;
}

static const char *spoil_reference(struct call *call)
{
	struct reference *reference = &call->references[below(call->reference_count)];
	bool descriptor = reference->kind & DESCRIPTOR;
	struct object *other;

	if (!call->reference_count)
		return spoil_value(call);
	if (one_in(4)) {
		*reference->at = other_value(*reference->at, sizeof(*reference->at));
		return NULL;
	}
	/* The kernel gives out the lowest free number, so this one is live or stale. */
	*reference->at = below(count_objects(call->context, descriptor ? DESCRIPTOR :
							   ANY & ~DESCRIPTOR) + 12);
	other = object_at(call->context, *reference->at, descriptor);
	if (descriptor || !reference->kind || world.uncertain || !other ||
	    other->kind & class_of(reference->kind))
		return NULL;
	return other->kind ? "a handle of another type" : "a stale handle";
}

static const char *spoil_length(struct call *call)
{
	struct part *part = choose_part(call, 1 << INPUT | 1 << OUTPUT);

	if (!part)
		return spoil_header(call);
	part->length = one_in(2) ? below(part->length) : below(PART_BYTES + 1);
	if (!one_in(4))
		part->length &= ~7;
	call->garbled |= !call->as_ioctl && !part->ours;
	return NULL;
}

static const char *spoil_place(struct call *call)
{
	struct part *part = choose_part(call, one_in(3) ? 1 << INPUT : 1 << OUTPUT);

	if (!part || !part->length)
		return spoil_value(call);
	part->place = 1 + below(PLACES - 1);
	part->cut = 1 + below(part->length);
	/* A short input travels in the header. */
	if (part->role == INPUT && (part->place == READ_ONLY || part->length <= sizeof(uint64_t)))
		return NULL;
	return part->ours ? "a buffer that faults" : NULL;
}

static const char *spoil_reserved(struct call *call)
{
	struct part *part = choose_part(call, 1 << INPUT);

	if (!part || !part->ours)
		return spoil_value(call);
	if (part->length <= part->known || one_in(4))
		part->length += 8 * (1 + below(8));
	if (part->length > PART_BYTES)
		part->length = PART_BYTES;
	if (part->length <= part->known)
		return NULL;
	part->bytes[part->known + below(part->length - part->known)] = 1 << below(8);
	return "a reserved byte that is set";
}

/* All its handles are then another context's. */
static const char *spoil_context(struct call *call)
{
	if (call->fd == world.fds[call->context]) {
		call->context = (call->context + 1) % CONTEXTS;
		call->fd = world.fds[call->context];
	}
	return NULL;
}

void spoil(struct call *call)
{
	static const char *(* const ways[])(struct call *) = {
		spoil_value, spoil_value, spoil_value, spoil_value, spoil_value, spoil_value,
		spoil_reference, spoil_reference, spoil_place, spoil_place, spoil_place,
		spoil_length, spoil_length, spoil_reserved, spoil_reserved, spoil_header,
		spoil_context,
	};

	call->flaw = ways[below(ARRAY_SIZE(ways))](call);
	/* A second mistake can undo the first. */
	while (one_in(4)) {
		ways[below(ARRAY_SIZE(ways))](call);
		call->flaw = NULL;
	}
}
