// SPDX-License-Identifier: GPL-2.0
/* Keys, windows, fast registration, and the cursor that copies through them. */
#include "rig.h"

#define IOVA	0x10000ff8
#define LENGTH	10000
#define READ	IB_ACCESS_REMOTE_READ
#define WRITE	IB_ACCESS_REMOTE_WRITE

#define IN_SLICE(call) ({		\
	local_bh_disable();		\
	rcu_read_lock();		\
	__auto_type result_ = (call);	\
	rcu_read_unlock();		\
	local_bh_enable();		\
	result_;			\
})

static struct shca_pd *const pd = &rig.node[0].pd;
static struct shca_accessor qp, sibling, stranger;
static struct rig_mr *mr;

static void make_region(u32 access)
{
	shca_accessor_init(&qp, pd);
	shca_accessor_init(&sibling, pd);
	shca_accessor_init(&stranger, &rig.node[0].other_pd);
	mr = rig_mr(pd, IOVA, LENGTH, access);
}

static bool allows(struct shca_accessor *who, u32 key, u32 access, u64 addr, u64 len)
{
	return IN_SLICE(shca_key_allows(who, key, access, addr, len));
}

static bool bind(struct shca_key *window, u8 tag, u64 addr, u64 length, u32 access)
{
	struct shca_bind request = {
		.addr = addr, .length = length, .window = window->value, .region = mr->key.value,
		.new_key = (window->value & ~0xff) | tag, .access = access,
	};

	return IN_SLICE(shca_key_bind(&qp, &request));
}

static bool invalidate(struct shca_accessor *who, u32 key, bool remote)
{
	return IN_SLICE(shca_key_invalidate(who, key, remote));
}

static bool copy(struct shca_cursor *to, struct shca_cursor *from, u32 len)
{
	return IN_SLICE(shca_copy(to, from, len));
}

static u8 byte_through(u32 key, u64 addr)
{
	struct shca_sge sge = { addr, 1, key };
	struct shca_cursor from = shca_cursor_keyed(&qp, READ, &sge, 0), to;
	u8 byte;

	to = shca_cursor_plain(&byte, 0);
	CHECK(copy(&to, &from, 1));
	return byte;
}

TEST(key_needs_its_value_its_pd_and_the_right)
{
	make_region(READ);
	CHECK(allows(&qp, mr->key.value, 0, IOVA, 1));
	CHECK(allows(&sibling, mr->key.value, READ, IOVA, 1));
	CHECK(!allows(&stranger, mr->key.value, 0, IOVA, 1));
	CHECK(!allows(&qp, mr->key.value, IB_ACCESS_LOCAL_WRITE, IOVA, 1));
	CHECK(!allows(&qp, mr->key.value, READ | WRITE, IOVA, 1));
	for (u32 bit = 0; bit < 32; bit++)
		CHECK(!allows(&qp, mr->key.value ^ BIT(bit), 0, IOVA, 1));

	CHECK(!invalidate(&qp, mr->key.value, false));
	CHECK(!invalidate(&qp, mr->key.value, true));
	CHECK_EQ(shca_key_retire(&mr->key), 0);
	CHECK(!allows(&qp, mr->key.value, 0, IOVA, 1));
}

TEST(key_ranges_do_not_wrap)
{
	make_region(0);
	CHECK(allows(&qp, mr->key.value, 0, IOVA, LENGTH));
	CHECK(allows(&qp, mr->key.value, 0, IOVA + LENGTH - 1, 1));
	CHECK(!allows(&qp, mr->key.value, 0, IOVA - 1, 1));
	CHECK(!allows(&qp, mr->key.value, 0, IOVA + 1, LENGTH));
	CHECK(!allows(&qp, mr->key.value, 0, IOVA + 1, U64_MAX));
	CHECK(!allows(&qp, mr->key.value, 0, U64_MAX, 2));

	mr = rig_mr(pd, -4096ULL, 4096, 0);
	CHECK(allows(&qp, mr->key.value, 0, U64_MAX, 1));
	CHECK(!allows(&qp, mr->key.value, 0, U64_MAX, 2));
}

TEST(window_of_type_1_moves_with_each_bind)
{
	struct shca_key *mw = rig_mw(pd, SHCA_KEY_WINDOW_1);
	u32 first;

	make_region(IB_ACCESS_LOCAL_WRITE | IB_ACCESS_MW_BIND);
	rig_mr_write(mr, 5000, "x", 1);
	CHECK(!allows(&qp, mw->value, READ, 0, 0));
	CHECK(bind(mw, 1, IOVA + 5000, 100, READ | IB_ACCESS_LOCAL_WRITE));
	first = mw->value;
	CHECK_EQ(byte_through(first, IOVA + 5000), 'x');
	CHECK(allows(&sibling, first, READ, IOVA + 5000, 100));
	CHECK(!allows(&qp, first, READ, IOVA + 5000, 101));
	CHECK(!allows(&qp, first, WRITE, IOVA + 5000, 1));
	CHECK(!allows(&qp, first, 0, IOVA + 5000, 1));
	CHECK(!allows(&qp, first, IB_ACCESS_LOCAL_WRITE, IOVA + 5000, 1));
	CHECK(!invalidate(&qp, first, false));

	CHECK(bind(mw, 2, IOVA, LENGTH, READ));
	CHECK(!allows(&qp, first, READ, IOVA + 5000, 1));
	CHECK_EQ(shca_key_retire(&mr->key), -EBUSY);
	CHECK(allows(&qp, mw->value, READ, IOVA, LENGTH));

	CHECK(bind(mw, 3, 0, 0, 0));
	CHECK(!allows(&qp, mw->value, READ, IOVA, 1));
	CHECK_EQ(shca_key_retire(&mr->key), 0);
	CHECK(!bind(mw, 4, IOVA, 1, READ));
}

TEST(window_of_type_2_serves_one_qp_until_it_is_invalidated)
{
	struct shca_key *mw = rig_mw(pd, SHCA_KEY_WINDOW_2);

	make_region(IB_ACCESS_MW_BIND);
	rig_mr_write(mr, 5003, "x", 1);
	CHECK(!bind(mw, 1, IOVA, 0, READ));
	CHECK(bind(mw, 1, IOVA + 5000, 100, READ | IB_ZERO_BASED));
	CHECK_EQ(byte_through(mw->value, 3), 'x');
	CHECK(!allows(&sibling, mw->value, READ, 0, 1));
	CHECK(!bind(mw, 2, IOVA, 1, READ));

	CHECK(!invalidate(&sibling, mw->value, true));
	CHECK(!invalidate(&stranger, mw->value, false));
	CHECK(!invalidate(&qp, mw->value ^ 1, true));
	CHECK(invalidate(&qp, mw->value, true));
	CHECK(!allows(&qp, mw->value, READ, 0, 1));
	CHECK(!invalidate(&qp, mw->value, true));

	CHECK(bind(mw, 2, IOVA, 1, READ));
	CHECK_EQ(shca_key_retire(mw), 0);
	CHECK(!bind(mw, 3, IOVA, 1, READ));
	CHECK_EQ(shca_key_retire(&mr->key), 0);
}

TEST(window_stays_as_it_was_after_an_invalid_bind)
{
	struct shca_key *mw = rig_mw(pd, SHCA_KEY_WINDOW_1);
	u32 key;

	make_region(IB_ACCESS_MW_BIND);
	CHECK(bind(mw, 1, IOVA, 8, READ));
	key = mw->value;

	CHECK(!bind(mw, 2, IOVA, 8, WRITE));
	CHECK(!bind(mw, 2, IOVA, 8, IB_ACCESS_REMOTE_ATOMIC));
	CHECK(!bind(mw, 2, IOVA, 8, READ | IB_ZERO_BASED));
	CHECK(!bind(mw, 2, IOVA + 1, LENGTH, READ));
	CHECK(!bind(mw, 2, IOVA + 1, U64_MAX, READ));
	CHECK(!bind(&mr->key, 2, IOVA, 8, READ));
	CHECK(!bind(rig_mw(stranger.pd, SHCA_KEY_WINDOW_1), 2, IOVA, 8, READ));
	mr = rig_mr(pd, IOVA, LENGTH, READ);
	CHECK(!bind(mw, 2, IOVA, 8, READ));
	mr = rig_mr(stranger.pd, IOVA, LENGTH, RIG_ALL_ACCESS);
	CHECK(!bind(mw, 2, IOVA, 8, READ));

	CHECK(allows(&qp, key, READ, IOVA, 8));
}

/* Over the first two pages of the region, in reverse. */
static struct shca_fast_key *make_fast_key(void)
{
	struct shca_fast_key *fast = env_keep(sizeof(*fast));

	make_region(0);
	rig_key_add(&fast->key, pd, SHCA_KEY_FAST);
	fast->live.addr = env_keep(2 * sizeof(u8 *));
	fast->staged = (struct shca_pages) { env_keep(2 * sizeof(u8 *)), 2, 12 };
	fast->staged.addr[0] = mr->pages.addr[1];
	fast->staged.addr[1] = mr->pages.addr[0];
	return fast;
}

static bool fast_register(u32 key, u32 offset, u64 length, u32 access)
{
	struct shca_fast_reg reg = {
		.length = length, .offset = offset, .key = key, .access = access,
	};

	return IN_SLICE(shca_key_register(&qp, &reg));
}

TEST(fast_key_follows_its_page_list_until_it_is_invalidated)
{
	struct shca_fast_key *fast = make_fast_key();
	u32 key = fast->key.value ^ 1;

	mr->pages.addr[1][4095] = 'a';
	mr->pages.addr[0][0] = 'b';
	CHECK(invalidate(&qp, key, false));
	CHECK(fast_register(key, 4095, 2, READ));
	/* The next registration is described while this one is valid. */
	fast->staged.addr[0] = mr->pages.addr[2];
	CHECK_EQ(byte_through(key, 0), 'a');
	CHECK_EQ(byte_through(key, 1), 'b');

	CHECK(!invalidate(&qp, key ^ 1, true));
	CHECK(invalidate(&sibling, key, true));
	CHECK(!allows(&qp, key, READ, 0, 1));

	CHECK(fast_register(key, 0, 1, IB_ACCESS_LOCAL_WRITE));
	CHECK(!invalidate(&qp, key, true));
	CHECK(invalidate(&qp, key, false));
	CHECK(!fast_register(mr->key.value, 0, 1, READ));
}

TEST(fast_key_cannot_reach_past_its_pages)
{
	u32 key = make_fast_key()->key.value;

	CHECK(fast_register(key, 1, 8191, READ));
	CHECK(!fast_register(key, 1, 8192, READ));
	CHECK(!fast_register(key, 1, U64_MAX, READ));
	CHECK(!allows(&qp, key, READ, 0, 1));
}

TEST(cursor_copies_from_any_offset_across_pieces_and_pages)
{
	u8 source[LENGTH], want[LENGTH], got[LENGTH], flat[137];
	struct shca_sge from_sges[4], to_sges[3];
	struct rig_mr *target;

	rig.page_shift = 4;
	make_region(0);
	target = rig_mr(pd, 5, LENGTH, IB_ACCESS_LOCAL_WRITE);
	rng_fill(&env.rng, source, LENGTH);
	rig_mr_write(mr, 0, source, LENGTH);
	from_sges[0] = (struct shca_sge) { IOVA + 901, 100, mr->key.value };
	from_sges[1] = (struct shca_sge) {};
	from_sges[2] = (struct shca_sge) { IOVA + 3, 7, mr->key.value };
	from_sges[3] = (struct shca_sge) { IOVA + LENGTH - 30, 30, mr->key.value };
	to_sges[0] = (struct shca_sge) {};
	to_sges[1] = (struct shca_sge) { 5 + 500, 41, target->key.value };
	to_sges[2] = (struct shca_sge) { 5 + 17, 96, target->key.value };
	memcpy(flat, source + 901, 100);
	memcpy(flat + 100, source + 3, 7);
	memcpy(flat + 107, source + LENGTH - 30, 30);

	for (u32 start = 0; start < sizeof(flat); start++) {
		struct shca_cursor from = shca_cursor_keyed(&qp, 0, from_sges, start);
		struct shca_cursor to = shca_cursor_keyed(&qp, 0, to_sges, start);
		u32 len = sizeof(flat) - start;

		test_context("from byte %u", start);
		memset(want, 0, LENGTH);
		rig_mr_write(target, 0, want, LENGTH);
		for (u32 i = start; i < sizeof(flat); i++)
			want[i < 41 ? 500 + i : 17 + i - 41] = flat[i];

		CHECK(copy(&to, &from, len / 3) && copy(&to, &from, len - len / 3));
		rig_mr_read(target, 0, got, LENGTH);
		CHECK(!memcmp(got, want, LENGTH));
	}
}

TEST(cursor_says_whose_key_refused)
{
	struct shca_sge good, past_the_end;
	struct shca_cursor to, from;

	make_region(0);
	good = (struct shca_sge) { IOVA, 8, mr->key.value };
	past_the_end = (struct shca_sge) { IOVA + LENGTH - 7, 8, mr->key.value };

	to = shca_cursor_keyed(&qp, 0, &past_the_end, 0);
	from = shca_cursor_keyed(&qp, 0, &good, 0);
	CHECK(copy(&to, &from, 7));
	CHECK(!copy(&to, &from, 1) && to.faulted && !from.faulted);

	to = shca_cursor_plain(env_keep(8), 0);
	from = shca_cursor_keyed(&qp, 0, &good, 0);
	CHECK(copy(&to, &from, 4));
	CHECK_EQ(shca_key_retire(&mr->key), 0);
	CHECK(!copy(&to, &from, 4) && from.faulted && !to.faulted);
}

TEST(cursor_takes_pointers_through_a_dma_key)
{
	struct shca_key *dma = rig_mw(pd, SHCA_KEY_DMA);
	struct shca_sge sge = { (uintptr_t)"kernel", 7, dma->value };
	struct shca_cursor from = shca_cursor_keyed(&qp, 0, &sge, 0), to;
	char got[7];

	make_region(0);
	dma->extent.length = U64_MAX;
	shca_key_open(dma);
	to = shca_cursor_plain(got, 0);
	CHECK(copy(&to, &from, 7));
	CHECK(!strcmp(got, "kernel"));
}

static s64 atomic_at(u32 key, u64 addr, enum shca_atomic_op op, u64 compare, u64 value)
{
	struct shca_sge word = { addr, 8, key };
	struct shca_cursor at = shca_cursor_keyed(&qp, IB_ACCESS_REMOTE_ATOMIC, &word, 0);

	return IN_SLICE(shca_atomic(&at, op, compare, &value)) ?: (s64)value;
}

TEST(cursor_atomics_return_what_was_there)
{
	struct shca_key *mw = rig_mw(pd, SHCA_KEY_WINDOW_2);
	u32 key;

	make_region(RIG_ALL_ACCESS);
	key = mr->key.value;
	CHECK_EQ(atomic_at(key, IOVA, SHCA_OP_STORE, 0, 5), 0);
	CHECK_EQ(atomic_at(key, IOVA, SHCA_OP_FETCH_ADD, 0, -1), 5);
	CHECK_EQ(atomic_at(key, IOVA, SHCA_OP_CMP_SWAP, 5, 9), 4);
	CHECK_EQ(atomic_at(key, IOVA, SHCA_OP_CMP_SWAP, 4, 7), 4);
	CHECK_EQ(atomic_at(key, IOVA, SHCA_OP_FETCH_ADD, 0, 0), 7);
	CHECK_EQ(atomic_at(key, IOVA + LENGTH, SHCA_OP_STORE, 0, 0), -EACCES);

	/* Aligned in the window, but across two pages of the region. */
	CHECK(bind(mw, 1, IOVA + 4, 8, IB_ACCESS_REMOTE_ATOMIC | IB_ZERO_BASED));
	CHECK_EQ(atomic_at(mw->value, 0, SHCA_OP_STORE, 0, 0), -EINVAL);
}
