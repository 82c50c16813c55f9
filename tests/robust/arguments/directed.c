// SPDX-License-Identifier: GPL-2.0
/* Particular calls, which random ones reach too seldom. */
#include <sys/mman.h>

#include "call.h"

#define HOLE_SECONDS	1
#define STAND_IN_SECONDS 20
#define FED_DEPTH	31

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

static void *driver_data(struct call *call)
{
	return find_part(call, UVERBS_ATTR_UHW_IN)->bytes;
}

static void reopen_without_worker(void)
{
	struct call call;

	world.fds[0] = -1;
	begin_call(&call, verb_named("GET_CONTEXT"), 0, ANY);
	*(struct softhca_alloc_context_cmd *)driver_data(&call) =
		(struct softhca_alloc_context_cmd) { .flags = SOFTHCA_CONTEXT_NO_WORKER };
	REQUIRE(!finish_call(&call));
}

/* Its send queue and its CQ have one header, so each completion posts another request. */
static struct object create_qp_that_feeds_itself(void)
{
	struct softhca_ring_buffer ring = { RING_AREA, RING_SLOT_BYTES };
	struct ib_uverbs_qp_cap caps = { .max_send_wr = FED_DEPTH };
	struct call call;

	begin_call(&call, verb_named("UVERBS_METHOD_CQ_CREATE"), 0, CQ);
	find_part(&call, UVERBS_ATTR_CREATE_CQ_CQE)->value = FED_DEPTH;
	*(struct softhca_create_cq_cmd *)driver_data(&call) =
		(struct softhca_create_cq_cmd) { .ring = ring };
	REQUIRE(!finish_call(&call));

	begin_call(&call, verb_named("UVERBS_METHOD_QP_CREATE"), 0, UD);
	memcpy(find_part(&call, UVERBS_ATTR_CREATE_QP_CAP)->bytes, &caps, sizeof(caps));
	*(struct softhca_create_qp_cmd *)driver_data(&call) =
		(struct softhca_create_qp_cmd) { .sq = ring };
	REQUIRE(!finish_call(&call));
	return need(0, UD);
}

static int ring_bare_doorbell(void)
{
	struct call call = {
		.verb = verb_named("SOFTHCA_METHOD_QP_DOORBELL"),
		.fd = world.fds[0],
		.as_ioctl = true,
	};

	add_handle(&call, SOFTHCA_ATTR_QP_DOORBELL_HANDLE, UD);
	return finish_call(&call);
}

static void doorbell_for_a_ring_that_never_empties(void)
{
	struct softhca_ring *ring = (void *)RING_AREA;
	struct ib_uverbs_wc *completion = (void *)ring->data;
	struct object qp;

	reopen_without_worker();
	qp = create_qp_that_feeds_itself();
	/* These are discarded, which sets the indices of the two rings apart. */
	ring->producer_index = FED_DEPTH / 2;
	REQUIRE(ring_bare_doorbell() == EINVAL);
	make_ready(&qp);
	/* An empty slot is a WRITE, which fails on UD. */
	ring->producer_index++;
	REQUIRE(!ring_bare_doorbell());

	/* The flush goes on, and the next post would take it over. */
	completion->status = 0;
	for (double start = now(); !completion->status;)
		REQUIRE(now() - start < STAND_IN_SECONDS);
	REQUIRE(!(ring->flags & SOFTHCA_RING_NO_DOORBELL));
}

void run_directed(const char *name)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} cases[] = {
		{ "reserved_fields_of_a_refusal", reserved_fields_of_a_refusal },
		{ "prefetch_across_holes", prefetch_across_holes },
		{ "ring_that_never_empties", doorbell_for_a_ring_that_never_empties },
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
