// SPDX-License-Identifier: GPL-2.0
/* Regions of every kind, and what is made from them. */
#include <fcntl.h>
#include <linux/udmabuf.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "trial.h"

/* Its page table is longer than a page. */
#define LARGE_BYTES (513 * PAGE)

static void *memory;
static size_t length = REGION_BYTES;
static int access_flags = FULL_ACCESS, dmabuf, watch;
static uint32_t export_flags;
static struct ibv_mr *mr;
static struct ibv_dm *dm;
static struct ibv_mw *mw;
static struct softhcadv_ticket *ticket;

static bool use(struct ibv_mr *region, const void *address)
{
	if (!region)
		return false;
	mr = region;
	made.rkey = mr->rkey;
	made.address = (uintptr_t)address;
	return true;
}

static void have_memory(void)
{
	memory = new_memory(length);
}

static bool register_memory(void)
{
	return use(ibv_reg_mr(pd, memory, length, access_flags), memory);
}

static void have_mr(void)
{
	have_memory();
	CHECK(register_memory());
}

CASE(pinned_mr)
{
	fail_each(have_memory, register_memory, key_works);
}

CASE(large_pinned_mr)
{
	length = LARGE_BYTES;
	fail_each(have_memory, register_memory, key_works);
}

CASE(paged_mr)
{
	access_flags |= IBV_ACCESS_ON_DEMAND;
	fail_each(have_memory, register_memory, key_works);
}

static bool register_everything(void)
{
	return use(ibv_reg_mr(pd, NULL, SIZE_MAX, RIGHTS | IBV_ACCESS_ON_DEMAND), memory);
}

CASE(implicit_mr)
{
	fail_each(have_memory, register_everything, key_works);
}

static void have_absent_pages(void)
{
	have_mr();
	CHECK_EQ(madvise(memory, length, MADV_DONTNEED), 0);
}

static bool prefetch(void)
{
	struct ibv_sge sge = sge_of(mr, 0, length);

	return succeeds(ibv_advise_mr(pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE,
				      IBV_ADVISE_MR_FLAG_FLUSH, &sge, 1));
}

CASE(prefetch)
{
	needs_native();
	access_flags |= IBV_ACCESS_ON_DEMAND;
	fail_each(have_absent_pages, prefetch, key_works);
}

static void have_mr_and_other_memory(void)
{
	have_mr();
	have_memory();
}

/*
 * The key has to work after a failure too, so that is tried before the next attempt.
 * But if it is ib_core's response that can't be copied, the change has been made.
 */
static bool reregister(void)
{
	static bool unchanged;

	if (unchanged)
		key_works();
	if (!ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, memory, length, 0))
		return use(mr, memory);
	unchanged = errno != EFAULT;
	return false;
}

CASE(rereg_mr)
{
	needs_native();
	fail_each(have_mr_and_other_memory, reregister, key_works);
}

static bool allocate_mw(void)
{
	mw = ibv_alloc_mw(pd, IBV_MW_TYPE_1);
	return mw;
}

static void window_works(void)
{
	struct ibv_mw_bind bind = {
		.send_flags = IBV_SEND_SIGNALED,
		.bind_info = { mr, made.address, length, RIGHTS & ~IBV_ACCESS_LOCAL_WRITE },
	};

	have_qp();
	CHECK_EQ(ibv_bind_mw(made.qp, mw, &bind), 0);
	CHECK_EQ(next_wc(made.cq).status, IBV_WC_SUCCESS);
	made.rkey = mw->rkey;
	key_works();
}

CASE(mw)
{
	fail_each(have_mr, allocate_mw, window_works);
}

static bool allocate_dm(void)
{
	struct ibv_alloc_dm_attr attr = { .length = length };

	dm = ibv_alloc_dm(context, &attr);
	return dm;
}

static void have_dm(void)
{
	CHECK(allocate_dm());
}

static bool register_dm(void)
{
	return use(ibv_reg_dm_mr(pd, dm, 0, length, RIGHTS | IBV_ACCESS_ZERO_BASED), NULL);
}

static void dm_works(void)
{
	CHECK(register_dm());
	key_works();
}

CASE(dm)
{
	needs_native();
	fail_each(nothing, allocate_dm, dm_works);
}

CASE(dm_mr)
{
	needs_native();
	fail_each(have_dm, register_dm, key_works);
}

static void have_udmabuf(void)
{
	struct udmabuf_create create = {
		.memfd = memfd_create("buffer", MFD_ALLOW_SEALING), .size = length,
	};

	CHECK_EQ(ftruncate(create.memfd, length), 0);
	CHECK_EQ(fcntl(create.memfd, F_ADD_SEALS, F_SEAL_SHRINK), 0);
	dmabuf = ioctl(open("/dev/udmabuf", O_RDWR), UDMABUF_CREATE, &create);
	CHECK(dmabuf >= 0);
}

static bool register_dmabuf(void)
{
	return use(ibv_reg_dmabuf_mr(pd, 0, length, 0, dmabuf, RIGHTS), NULL);
}

CASE(dmabuf_mr)
{
	needs_native();
	fail_each(have_udmabuf, register_dmabuf, key_works);
}

static bool export(void)
{
	struct softhcadv_export_attr attr = {
		.length = length, .access = RIGHTS, .flags = export_flags,
	};

	dmabuf = softhcadv_export_mr(mr, &attr);
	return dmabuf >= 0;
}

static void export_works(void)
{
	CHECK(register_dmabuf());
	key_works();
}

CASE(export)
{
	needs_native();
	fail_each(have_mr, export, export_works);
}

static void have_export(void)
{
	have_mr();
	CHECK(export());
}

CASE(import)
{
	needs_native();
	fail_each(have_export, register_dmabuf, key_works);
}

static struct ibv_mr *original;

static void have_import(void)
{
	have_export();
	original = mr;
	CHECK(register_dmabuf());
}

CASE(export_of_an_import)
{
	needs_native();
	fail_each(have_import, export, export_works);
}

static bool watch_import(void)
{
	watch = softhcadv_watch_mr(mr);
	return watch >= 0;
}

static void watch_works(void)
{
	struct pollfd ready = { .fd = watch, .events = POLLIN };

	CHECK_EQ(poll(&ready, 1, 0), 0);
	CHECK_EQ(softhcadv_revoke_all_exports(original), 0);
	CHECK_EQ(poll(&ready, 1, 0), 1);
}

CASE(watch)
{
	needs_native();
	fail_each(have_import, watch_import, watch_works);
}

/* The driver makes a PD and an MR, to keep the pages listed. */
static bool deregister(void)
{
	return succeeds(ibv_dereg_mr(mr));
}

CASE(orphaned_export)
{
	needs_native();
	export_flags = SOFTHCADV_EXPORT_OUTLIVE_OWNER;
	fail_each(have_export, deregister, export_works);
}

static void have_mr_and_cq(void)
{
	have_mr();
	have_cq();
}

static bool create_ticket(void)
{
	struct softhcadv_ticket_attr attr = { .cq = made.cq };

	ticket = softhcadv_create_ticket(pd, &attr);
	return ticket;
}

static void ticket_works(void)
{
	struct softhcadv_arm_attr attr = {
		.addr = made.address,
		.length = length,
		.access = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
		.flags = SOFTHCADV_ARM_MANY_USES,
		.mr = mr,
	};

	CHECK_EQ(softhcadv_arm_ticket(ticket, &attr, &made.rkey), 0);
	key_works();
}

CASE(ticket)
{
	needs_native();
	fail_each(have_mr_and_cq, create_ticket, ticket_works);
}

static struct ibv_mr *source;

static void have_connection(void)
{
	have_absent_pages();
	have_qp();
	source = new_mr(length);
	fill_pattern(source->addr, length, 1);
}

/* A post runs its first slice in the caller. On RC, no failure there may be seen. */
static bool post_write(void)
{
	struct ibv_sge sge = sge_of(source, 0, length);
	struct ibv_send_wr wr = request(IBV_WR_RDMA_WRITE, &sge, mr), *bad;

	return succeeds(ibv_post_send(made.qp, &wr, &bad));
}

static void write_arrives(void)
{
	CHECK_EQ(next_wc(made.cq).status, IBV_WC_SUCCESS);
	CHECK(has_pattern(memory, length, 1));
}

CASE(write_to_absent_pages)
{
	access_flags |= IBV_ACCESS_ON_DEMAND;
	fail_each(have_connection, post_write, write_arrives);
}
