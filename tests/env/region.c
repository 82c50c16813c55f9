// SPDX-License-Identifier: GPL-2.0
/* Regions and windows. Each page is a block of its own, so ASan sees a copy that runs off one. */
#include "rig.h"

void rig_key_add(struct shca_key *key, struct shca_pd *pd, enum shca_key_kind kind)
{
	struct rig_node *node = container_of(pd->keys, struct rig_node, hca.keys);

	CHECK(++node->keys < XA_SLOTS);
	shca_key_init(key, pd, kind);
	shca_key_name(key, node->keys);
	pd->keys->slot[node->keys] = key;
}

/* Zeroed. */
struct rig_mr *rig_mr(struct shca_pd *pd, u64 iova, u64 length, u32 access)
{
	struct rig_mr *mr = env_keep(sizeof(*mr));
	u64 page_size = BIT(rig.page_shift);
	u64 offset = iova % page_size;

	mr->pages.shift = rig.page_shift;
	mr->pages.count = DIV_ROUND_UP(offset + length, page_size);
	mr->memory = env_keep(mr->pages.count * sizeof(*mr->memory));
	mr->pages.addr = mr->memory;
	for (u32 i = 0; i < mr->pages.count; i++)
		mr->memory[i] = env_keep(page_size);

	rig_key_add(&mr->key, pd, SHCA_KEY_REGION);
	mr->key.access = access;
	mr->key.lendable = IB_ACCESS_REMOTE_READ;
	if (access & IB_ACCESS_LOCAL_WRITE)
		mr->key.lendable |= IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC;
	mr->key.extent = (struct shca_extent) { &mr->pages, offset, iova, length };
	shca_key_open(&mr->key);
	return mr;
}

struct shca_key *rig_mw(struct shca_pd *pd, enum shca_key_kind kind)
{
	struct shca_key *key = env_keep(sizeof(*key));

	rig_key_add(key, pd, kind);
	return key;
}

/* As the program sees its memory: without the cursor. */
static void access_pages(const struct rig_mr *mr, u64 offset, u8 *buf, size_t len, bool write)
{
	u64 page_size = BIT(mr->pages.shift);
	u64 pos = mr->key.extent.offset + offset;

	CHECK(offset + len <= mr->key.extent.length);
	while (len) {
		u8 *at = mr->memory[pos / page_size] + pos % page_size;
		size_t step = min(len, page_size - pos % page_size);

		memcpy(write ? at : buf, write ? buf : at, step);
		buf += step;
		pos += step;
		len -= step;
	}
}

void rig_mr_read(const struct rig_mr *mr, u64 offset, void *to, size_t len)
{
	access_pages(mr, offset, to, len, false);
}

void rig_mr_write(struct rig_mr *mr, u64 offset, const void *from, size_t len)
{
	access_pages(mr, offset, (u8 *)from, len, true);
}

struct rxe_sge rig_sge(const struct rig_mr *mr, u64 offset, u32 length)
{
	return (struct rxe_sge) { mr->key.extent.iova + offset, length, mr->key.value };
}
