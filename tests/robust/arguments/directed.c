// SPDX-License-Identifier: GPL-2.0
/* Particular calls, which random ones reach too seldom. */
#include <sys/mman.h>

#include "call.h"

#define HOLE_SECONDS 1

static void each_reserved_byte_of(const char *verb, uint16_t id, size_t first, size_t end)
{
	for (size_t at = first; at < end; at++) {
		struct call call;

		begin_call(&call, verb_named(verb), 0, ANY);
		find_part(&call, id)->bytes[at] = 1;
		if (finish_call(&call) != EOPNOTSUPP)
			fail("%s doesn't refuse byte %zu with EOPNOTSUPP", verb, at);
	}
}

static void reserved_fields_of_a_refusal(void)
{
	struct softhca_refused_modify modify;

	each_reserved_byte_of("SOFTHCA_METHOD_QP_REFUSED", SOFTHCA_ATTR_QP_REFUSED_MODIFY,
			      offsetof(typeof(modify), reserved1), offsetof(typeof(modify), mask));
	each_reserved_byte_of("SOFTHCA_METHOD_QP_REFUSED", SOFTHCA_ATTR_QP_REFUSED_MODIFY,
			      offsetof(typeof(modify), reserved2), sizeof(modify));
}

static uint32_t register_everything(void)
{
	struct ib_uverbs_reg_mr *cmd;
	struct call call;

	begin_call(&call, verb_named("REG_MR"), 0, PAGED_MR);
	cmd = (void *)find_part(&call, UVERBS_ATTR_CORE_IN)->bytes;
	*cmd = (struct ib_uverbs_reg_mr) {
		.length = UINT64_MAX,
		.pd_handle = cmd->pd_handle,
		.access_flags = IB_UVERBS_ACCESS_LOCAL_WRITE | IB_UVERBS_ACCESS_ON_DEMAND,
	};
	REQUIRE(!finish_call(&call));
	return *call.number;
}

/* Each SGE starts in a hole, and ends with the pages of DATA. */
static void prefetch_across_holes(void)
{
	struct ib_uverbs_sge sge = { DATA + DATA_BYTES - UINT32_MAX, UINT32_MAX,
				     register_everything() };
	unsigned char present[DATA_BYTES / PAGE];
	struct part *list;
	struct call call;
	double start;

	begin_call(&call, verb_named("UVERBS_METHOD_ADVISE_MR"), 0, ANY);
	find_part(&call, UVERBS_ATTR_ADVISE_MR_ADVICE)->value =
		IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE;
	find_part(&call, UVERBS_ATTR_ADVISE_MR_FLAGS)->value = 0;
	list = find_part(&call, UVERBS_ATTR_ADVISE_MR_SGE_LIST);
	for (list->length = 0; list->length < PART_BYTES; list->length += sizeof(sge))
		memcpy(list->bytes + list->length, &sge, sizeof(sge));
	REQUIRE(!madvise((void *)DATA, DATA_BYTES, MADV_DONTNEED));

	start = now();
	REQUIRE(!finish_call(&call));
	REQUIRE(now() - start < HOLE_SECONDS);
	REQUIRE(!mincore((void *)DATA, DATA_BYTES, present));
	REQUIRE(!memchr(present, 0, sizeof(present)));
}

void run_directed(const char *name)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} cases[] = {
		{ "reserved_fields_of_a_refusal", reserved_fields_of_a_refusal },
		{ "prefetch_across_holes", prefetch_across_holes },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		if (strcmp(cases[i].name, name))
			continue;
		pthread_mutex_lock(&world.lock);
		cases[i].run();
		return;
	}
	fail("there is no case %s", name);
}
