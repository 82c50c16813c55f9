// SPDX-License-Identifier: GPL-2.0
/* Re-registration, device memory and udmabuf, and a device that goes while they are open. */
#define _GNU_SOURCE
#include <linux/udmabuf.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "xrc.h"

#define SIZE		(64 * PAGE)
#define DM_BYTES	(16 * MIB)
#define DM_ACCESS	(RIGHTS | IBV_ACCESS_ZERO_BASED)
#define MOVE		IBV_REREG_MR_CHANGE_TRANSLATION

static int set_access(struct ibv_mr *mr, int access)
{
	return ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, access);
}

CASE(rereg_of_each_attribute_keeps_the_key)
{
	struct ibv_mr *mr = reg(map(NULL, SIZE, 0), SIZE, 0), old = *mr;
	struct ibv_pd *other = ibv_alloc_pd(context);
	void *memory = map(NULL, SIZE, 0) + 7;

	CHECK_EQ(set_access(mr, RIGHTS), 0);
	expect_reachable(old.addr, old.rkey, SIZE, old.addr);
	CHECK_EQ(ibv_rereg_mr(mr, MOVE, NULL, memory, SIZE - 7, 0), 0);
	expect_reachable(memory, old.rkey, SIZE - 7, memory);
	expect_refused(IBV_WR_RDMA_READ, old.addr, old.rkey);
	CHECK_EQ(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, other, NULL, 0, 0), 0);
	expect_refused(IBV_WR_RDMA_READ, memory, old.rkey);
	CHECK_EQ(ibv_dealloc_pd(other), EBUSY);
	pd = other;
	expect_reachable(memory, old.rkey, SIZE - 7, memory);
	CHECK_EQ(set_access(mr, ON_DEMAND), 0);
	map(memory - 7, SIZE, 0);
	expect_reachable(memory, old.rkey, SIZE - 7, memory);
	CHECK_EQ(set_access(mr, IBV_ACCESS_REMOTE_READ), 0);
	expect_refused(IBV_WR_RDMA_WRITE, memory, old.rkey);
	CHECK(mr->lkey == old.lkey && mr->rkey == old.rkey);
	CHECK_EQ(ibv_dereg_mr(mr), 0);
	expect_refused(IBV_WR_RDMA_READ, memory, old.rkey);
}

CASE(rereg_is_a_fence)
{
	struct ibv_sge sge = sge_of(new_patterned_mr(SIZE, 1), 0, SIZE);
	struct traffic traffic;

	for (int i = 0; i < 20; i++) {
		struct ibv_mr *mr = reg(map(NULL, SIZE, 0), SIZE, i % 2 ? ON_DEMAND : RIGHTS);
		void *old = mr->addr;

		start_traffic(&traffic, new_requester(), request(IBV_WR_RDMA_WRITE, &sge, mr));
		/* What a re-registration still allows goes on. */
		CHECK_EQ(set_access(mr, i % 2 ? ON_DEMAND : FULL_ACCESS), 0);
		await_traffic(&traffic);
		CHECK_EQ(ibv_rereg_mr(mr, MOVE, NULL, map(NULL, SIZE, 0), SIZE, 0), 0);
		memset(old, 0, SIZE);
		CHECK_EQ(end_of(&traffic), IBV_WC_REM_ACCESS_ERR);
		CHECK(is_zero(old, SIZE) && is_zero(mr->addr, SIZE));
	}
}

CASE(rereg_that_fails_changes_nothing)
{
	struct ibv_mr *mr = new_mr(SIZE), *import = share(mr);
	struct ibv_mw *mw = bind_window(mr);

	CHECK_EQ(set_access(mr, RIGHTS), IBV_REREG_MR_ERR_CMD);
	CHECK_EQ(errno, EBUSY);
	expect_reachable(mr->addr, mw->rkey, SIZE, mr->addr);
	CHECK_EQ(ibv_dealloc_mw(mw), 0);
	CHECK_EQ(ibv_rereg_mr(mr, MOVE, NULL, (void *)PAGE, PAGE, 0), IBV_REREG_MR_ERR_CMD);
	CHECK_EQ(errno, EFAULT);
	CHECK_EQ(set_access(import, 0), IBV_REREG_MR_ERR_INPUT);
	expect_reachable(mr->addr, mr->rkey, SIZE, mr->addr);
	expect_reachable(NULL, import->rkey, SIZE, mr->addr);
}

CASE(rereg_revokes_exports)
{
	struct ibv_mr *mr = new_mr(SIZE), *import = share(mr);

	CHECK_EQ(set_access(mr, RIGHTS), 0);
	expect_refused(IBV_WR_RDMA_READ, NULL, import->rkey);
	expect_reachable(NULL, share(mr)->rkey, SIZE, mr->addr);
	expect_lends_once(mr, mr->addr, mr->addr);
}

static struct ibv_dm *alloc_dm(size_t length)
{
	return ibv_alloc_dm(context, &(struct ibv_alloc_dm_attr){ .length = length });
}

CASE(device_memory_has_a_size)
{
	struct ibv_device_attr_ex attr;
	struct ibv_dm *most = alloc_dm(DM_BYTES - 64);

	CHECK_EQ(ibv_query_device_ex(context, NULL, &attr), 0);
	CHECK_EQ(attr.max_dm_size, DM_BYTES);
	CHECK(most && alloc_dm(1));
	CHECK_FAILS(alloc_dm(1), ENOMEM);
	CHECK_FAILS(alloc_dm(DM_BYTES + 1), EINVAL);
	CHECK_EQ(ibv_free_dm(most), 0);
	CHECK(alloc_dm(DM_BYTES - 64));
}

CASE(device_memory_is_copied_imported_and_exported)
{
	struct ibv_context *second = ibv_import_device(dup(context->cmd_fd));
	struct ibv_dm *dm = alloc_dm(SIZE), *imported = ibv_import_dm(second, dm->handle);
	struct ibv_mr *mr = ibv_reg_dm_mr(pd, dm, 24, SIZE - 24, DM_ACCESS), *host = new_mr(SIZE);
	int fd;

	CHECK(mr && imported);
	CHECK(!ibv_memcpy_from_dm(host->addr, dm, 0, SIZE) && is_zero(host->addr, SIZE));
	fill_pattern(host->addr, SIZE, 1);
	CHECK_EQ(ibv_memcpy_to_dm(imported, 28, host->addr, 9004), 0);
	CHECK_EQ(ibv_memcpy_to_dm(dm, 1, host->addr, 4), EINVAL);
	CHECK_EQ(ibv_memcpy_to_dm(dm, 4, host->addr, SIZE), EFAULT);
	ibv_unimport_dm(imported);
	CHECK_EQ(rdma(IBV_WR_RDMA_READ, sge_of(host, 100, 9001), (void *)4, mr->rkey), 0);
	CHECK(has_pattern(host->addr + 100, 9001, 1));
	expect_lends_once(mr, NULL, NULL);
	CHECK(!ibv_memcpy_from_dm(host->addr, dm, 24, 3004) && has_pattern(host->addr, 3001, 77));
	expect_refused(IBV_WR_RDMA_READ, (void *)SIZE - 31, mr->rkey);
	expect_reachable(NULL, share(mr)->rkey, SIZE - 24, NULL);
	CHECK_FAILS(ibv_reg_dm_mr(pd, dm, 0, 8, DM_ACCESS | IBV_ACCESS_ON_DEMAND), EINVAL);
	CHECK(set_access(mr, DM_ACCESS) && errno == EINVAL);
	CHECK_EQ(ibv_free_dm(dm), EBUSY);

	/* An export that outlives it still counts. */
	fd = export_whole(mr, SOFTHCADV_EXPORT_OUTLIVE_OWNER);
	CHECK(!ibv_dereg_mr(mr) && !ibv_free_dm(dm));
	mr = ibv_reg_dmabuf_mr(pd, 0, PAGE, 0, fd, RIGHTS);
	CHECK(mr);
	expect_reachable(NULL, mr->rkey, PAGE, NULL);
	CHECK_FAILS(alloc_dm(DM_BYTES), ENOMEM);
}

/* Of the last 4 MiB but @skip bytes of a file of 6 MiB. *@view is a mapping of those bytes. */
static int new_udmabuf(unsigned int flags, size_t skip, void **view)
{
	int file = memfd_create("buffer", MFD_ALLOW_SEALING | flags), fd;
	struct udmabuf_create create = { file, 0, 2 * MIB + skip, 4 * MIB - skip };

	CHECK(!ftruncate(file, 6 * MIB) && !fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK));
	*view = mmap(NULL, 6 * MIB, READ_WRITE, MAP_SHARED | MAP_POPULATE, file, 0);
	CHECK(*view != MAP_FAILED);
	*view += create.offset;
	fd = ioctl(open("/dev/udmabuf", O_RDWR), UDMABUF_CREATE, &create);
	CHECK(fd >= 0);
	return fd;
}

static void use_udmabuf(unsigned int flags)
{
	size_t skip = 3 * PAGE, offset = MIB + PAGE + 13, length = MIB + 70001;
	void *view, *iova = (void *)0x7000000 + 13;
	int fd = new_udmabuf(flags, skip, &view);
	struct ibv_mr *mr = ibv_reg_dmabuf_mr(pd, offset, length, (uintptr_t)iova, fd, RIGHTS);

	CHECK(mr);
	CHECK_FAILS(ibv_reg_dmabuf_mr(pd, PAGE, 4 * MIB - skip, 0, fd, RIGHTS), EINVAL);
	CHECK_FAILS(ibv_reg_dmabuf_mr(pd, 0, PAGE, 0, fd, IBV_ACCESS_ON_DEMAND), EINVAL);
	CHECK(set_access(mr, RIGHTS) && errno == EINVAL);
	close(fd);
	expect_reachable(iova, mr->rkey, length, view + offset);
	CHECK(is_zero(view - skip, skip + offset) && is_zero(view + offset + length, PAGE));
	expect_refused(IBV_WR_RDMA_READ, iova + length - 7, mr->rkey);
	expect_reachable(NULL, share(mr)->rkey, SIZE, view + offset);
	expect_lends_once(mr, iova, view + offset);
	CHECK_EQ(ibv_dereg_mr(mr), 0);
}

CASE(udmabuf)
{
	use_udmabuf(0);
}

CASE(udmabuf_of_huge_pages)
{
	use_udmabuf(MFD_HUGETLB);
}

/* This one is given a device of its own. */
CASE(removal_with_everything_open)
{
	struct ibv_xrcd *xrcd = open_xrcd(-1, O_CREAT);
	struct ibv_qp *target = new_target(xrcd), *qp = new_initiator(target);
	struct inbox inbox = new_inbox(xrcd);
	struct ibv_dm *dm = alloc_dm(DM_BYTES);
	void *view;
	struct ibv_mr *mrs[] = {
		ibv_reg_dm_mr(pd, dm, 0, SIZE, DM_ACCESS),
		ibv_reg_dmabuf_mr(pd, 0, SIZE, 0, new_udmabuf(0, 0, &view), RIGHTS),
		reg(map(NULL, SIZE, 0), SIZE, ON_DEMAND),
	};
	struct ibv_sge sge = { 0, SIZE, mrs[1]->lkey };
	struct ibv_send_wr write = to_srq(inbox.number, request(IBV_WR_RDMA_WRITE, &sge, mrs[2]));
	struct ibv_send_wr send = to_srq(inbox.number, request(IBV_WR_SEND, &sge, NULL));
	char command[100];

	CHECK(mrs[0] && !set_access(mrs[2], ON_DEMAND));
	CHECK_EQ(run(qp, &write), IBV_WC_SUCCESS);
	post_send(qp, &send);
	snprintf(command, sizeof(command), "rdma link del %s", context->device->name);
	CHECK_EQ(system(command), 0);
	while (next_event().event_type != IBV_EVENT_DEVICE_FATAL)
		;
	CHECK_EQ(munmap(mrs[2]->addr, SIZE), 0);
	CHECK_EQ(ibv_memcpy_to_dm(dm, 0, view, SIZE), 0);
	CHECK_FAILS(alloc_dm(1), EIO);
	for (int i = 0; i < 3; i++)
		CHECK_EQ(ibv_dereg_mr(mrs[i]), 0);
	CHECK(!ibv_destroy_qp(qp) && !ibv_destroy_qp(target) && !ibv_destroy_srq(inbox.srq));
	CHECK(!ibv_close_xrcd(xrcd) && !ibv_free_dm(dm) && !ibv_close_device(context));
}
