// SPDX-License-Identifier: GPL-2.0
/* Allocations: counted, failing on demand, and of their exact size so that ASan sees overruns. */
#include <stdlib.h>

#include "clock.h"
#include "test.h"
#include "wire/packet.h"

struct kept {
	struct kept *next;
	u8 data[] __aligned(16);
};

static struct kept *kept;

/* To be freed with shca_env_free(). */
void *env_alloc_surely(size_t size)
{
	void *block = malloc(size);

	CHECK(block);
	env.allocated++;
	return memset(block, ENV_POISON, size);
}

void *shca_env_alloc(struct shca_qp *qp, size_t size)
{
	if (env.over_limit || rng_percent(&env.rng, env.alloc_failures))
		return NULL;
	return env_alloc_surely(size);
}

void *shca_env_alloc_once(struct shca_qp *qp, size_t size)
{
	return env.exhausted ? NULL : env_alloc_surely(size);
}

void shca_env_free(void *ptr)
{
	if (ptr)
		CHECK(env.allocated--);
	free(ptr);
}

/* Never fails. @data may be NULL. */
struct shca_frame *env_frame(const void *data, u32 len)
{
	struct shca_frame *frame = env_alloc_surely(sizeof(*frame) + len);

	*frame = (struct shca_frame) { .data = (u8 *)&frame[1], .len = len, .vlan = SHCA_NO_VLAN };
	if (data)
		memcpy(frame->data, data, len);
	return frame;
}

struct shca_frame *shca_env_frame_alloc(struct shca_engine *engine, u32 len)
{
	struct shca_frame *frame;

	if (rng_percent(&env.rng, env.alloc_failures))
		return NULL;
	frame = env_frame(NULL, len);
	frame->len = 0;
	return frame;
}

bool shca_env_frame_hold(struct shca_engine *engine, struct shca_frame *frame)
{
	return true;
}

void shca_env_frame_free(struct shca_frame *frame)
{
	shca_env_free(frame);
}

/* Zeroed memory for a test's own use, which lasts until rig_stop(). */
void *env_keep(size_t size)
{
	struct kept *block = calloc(1, sizeof(*block) + size);

	CHECK(block);
	block->next = kept;
	kept = block;
	return block->data;
}

void env_free_kept(void)
{
	while (kept) {
		struct kept *block = kept;

		kept = block->next;
		free(block);
	}
}
