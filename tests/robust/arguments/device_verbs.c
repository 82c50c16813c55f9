// SPDX-License-Identifier: GPL-2.0
/* Contexts, queries, domains, descriptors and mappings. */
#include <fcntl.h>
#include <linux/dma-buf.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "call.h"

/* Newer than the guest's headers. */
enum { UVERBS_METHOD_QUERY_PORT_SPEED = 7, UVERBS_METHOD_QUERY_COMP_CNTR_CAPS };

/* The first context in each place is kept. The others live for one call. */
static void keep_or_close(struct call *call, int err)
{
	if (call->fd == world.fds[call->context])
		return;
	if (!err && world.fds[call->context] < 0)
		world.fds[call->context] = call->fd;
	else
		close(call->fd);
}

static void add_context_data(struct call *call)
{
	struct softhca_alloc_context_cmd *cmd;

	if (call->fd < 0 || !one_in(8))
		call->fd = open(world.path, O_RDWR);
	REQUIRE(call->fd >= 0);
	cmd = add_our_input(call, UVERBS_ATTR_UHW_IN, sizeof(*cmd), sizeof(cmd->flags));
	cmd->flags = one_in(4) ? SOFTHCA_CONTEXT_NO_WORKER : 0;
	add_our_output(call, UVERBS_ATTR_UHW_OUT, sizeof(struct softhca_alloc_context_resp), 0);
	call->after = keep_or_close;
}

static void get_context(struct call *call)
{
	command(call, struct ib_uverbs_get_context);
	makes(call, ASYNC_FILE, &response(call, struct ib_uverbs_get_context_resp)->async_fd);
	add_context_data(call);
	/* In an ioctl, Linux 7.3 takes this command's number for a list of descriptors. */
	call->as_ioctl = false;
}

static void query_context(struct call *call)
{
	add_output(call, UVERBS_ATTR_QUERY_CONTEXT_NUM_COMP_VECTORS, sizeof(uint32_t));
	add_output(call, UVERBS_ATTR_QUERY_CONTEXT_CORE_SUPPORT, sizeof(uint64_t));
}

static void get_context_method(struct call *call)
{
	query_context(call);
	add_context_data(call);
}

static void query_device(struct call *call)
{
	command(call, struct ib_uverbs_query_device);
	response(call, struct ib_uverbs_query_device_resp);
}

static void query_device_ex(struct call *call)
{
	command(call, struct ib_uverbs_ex_query_device);
	response(call, struct ib_uverbs_ex_query_device_resp);
	add_our_input(call, UVERBS_ATTR_UHW_IN, 16 * below(2), 0);
	add_our_output(call, UVERBS_ATTR_UHW_OUT, sizeof(struct softhca_query_device_resp), 0);
}

static void query_port(struct call *call)
{
	command(call, struct ib_uverbs_query_port)->port_num = PORT;
	response(call, struct ib_uverbs_query_port_resp);
}

static void query_port_method(struct call *call)
{
	add_u64(call, UVERBS_ATTR_QUERY_PORT_PORT_NUM, PORT);
	add_output(call, UVERBS_ATTR_QUERY_PORT_RESP, sizeof(struct ib_uverbs_query_port_resp_ex));
}

static void query_port_speed(struct call *call)
{
	add_u64(call, 0, PORT);
	add_output(call, 1, sizeof(uint64_t));
}

static void query_counter_caps(struct call *call)
{
	add_output(call, 0, sizeof(uint32_t));
}

static void query_gid_table(struct call *call)
{
	add_u64(call, UVERBS_ATTR_QUERY_GID_TABLE_ENTRY_SIZE, sizeof(struct ib_uverbs_gid_entry));
	add_output(call, UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES,
		   8 * sizeof(struct ib_uverbs_gid_entry));
	add_output(call, UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES, sizeof(uint64_t));
}

static void query_gid_entry(struct call *call)
{
	add_u64(call, UVERBS_ATTR_QUERY_GID_ENTRY_PORT, PORT);
	add_u64(call, UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX, world.gid_index[below(2)]);
	add_u32(call, UVERBS_ATTR_QUERY_GID_ENTRY_FLAGS, 0);
	add_output(call, UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY,
		   sizeof(struct ib_uverbs_gid_entry));
}

static void list_handles(struct call *call)
{
	add_u64(call, UVERBS_ATTR_INFO_OBJECT_ID, one_in(2) ? SOFTHCA_OBJECT_TICKET : below(9));
	add_output(call, UVERBS_ATTR_INFO_TOTAL_HANDLES, sizeof(uint32_t));
	add_output(call, UVERBS_ATTR_INFO_HANDLES_LIST, 16 * sizeof(uint32_t));
}

static void alloc_pd(struct call *call)
{
	command(call, struct ib_uverbs_alloc_pd);
	makes(call, PD, &response(call, struct ib_uverbs_alloc_pd_resp)->pd_handle);
	add_empty_driver_data(call);
}

static void open_xrcd(struct call *call)
{
	struct ib_uverbs_open_xrcd *cmd = command(call, struct ib_uverbs_open_xrcd);

	makes(call, XRCD, &response(call, struct ib_uverbs_open_xrcd_resp)->xrcd_handle);
	cmd->oflags = O_CREAT;
	cmd->fd = -1;
	/* The driver hears only of a new domain, so it may never see these. */
	add_input(call, UVERBS_ATTR_UHW_IN, 16 * below(2));
	add_output(call, UVERBS_ATTR_UHW_OUT, 16 * below(2));
	if (one_in(2))
		refer(call, &cmd->fd, PLAIN_FILE);
}

static void create_channel(struct call *call)
{
	command(call, struct ib_uverbs_create_comp_channel);
	makes(call, CHANNEL, &response(call, struct ib_uverbs_create_comp_channel_resp)->fd);
}

static void create_async_file(struct call *call)
{
	makes(call, ASYNC_FILE, add_new_handle(call, UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE));
}

/* Each of these commands is a handle and no more, and each method has it as its first attribute. */
static void destroy(struct call *call, unsigned int kinds)
{
	if (call->verb->way == METHOD)
		add_handle(call, 0, kinds | EVENLY);
	else
		refer(call, command(call, uint32_t), kinds | EVENLY);
	affects(call, DESTROYS);
}

static void destroy_pd(struct call *call)
{
	destroy(call, PD);
}

static void destroy_xrcd(struct call *call)
{
	destroy(call, XRCD);
}

static void destroy_ah(struct call *call)
{
	destroy(call, AH);
}

static void destroy_mr(struct call *call)
{
	destroy(call, MR);
}

static void destroy_mw(struct call *call)
{
	destroy(call, MW);
}

static void destroy_dm(struct call *call)
{
	destroy(call, DM);
}

struct mapping {
	uint64_t offset;
	uint64_t length;
	uint32_t protection;
	uint32_t flags;
	uint32_t fd;
};

/* Every page of a mapping that the driver grants can be read. It can't be made longer. */
static int run_mmap(struct call *call)
{
	struct mapping *args = (void *)call->parts[0].bytes;
	bool ours = !call->reference_count;
	int flags = args->flags & (MAP_TYPE | MAP_NORESERVE | (ours ? MAP_POPULATE : 0));
	uint8_t *start = mmap(NULL, args->length, args->protection, flags,
			      ours ? call->fd : (int)args->fd, args->offset);

	if (start == MAP_FAILED)
		return errno;
	if (ours && args->protection & PROT_READ)
		for (size_t at = 0; at < args->length; at += PAGE)
			__atomic_load_n(start + at, __ATOMIC_RELAXED);
	if (ours)
		REQUIRE(mremap(start, args->length, args->length + PAGE, MREMAP_MAYMOVE) ==
			MAP_FAILED);
	munmap(start, args->length);
	return 0;
}

static void map(struct call *call)
{
	struct mapping *args = command(call, struct mapping);
	struct ring ring = need(call->context, CQ | SRQ | SENDER | DM).rings[MAIN_RING];

	*args = (struct mapping) { ring.offset, ring.size, PROT_READ | PROT_WRITE, MAP_SHARED, 0 };
	if (one_in(8))
		refer(call, &args->fd, DESCRIPTOR);
	call->run = run_mmap;
}

/* What is left of a ring's or a region's memory changes under the device. */
static int run_madvise(struct call *call)
{
	uint32_t *args = (void *)call->parts[0].bytes;

	if (args[0] > SRQ_RING_INFO - DATA)
		return ERANGE;
	return madvise((void *)DATA + args[0], PAGE, MADV_DONTNEED) ? errno : 0;
}

static void drop_page(struct call *call)
{
	*command(call, uint32_t) = PAGE * below(DATA_BYTES / PAGE);
	call->run = run_madvise;
}

static bool is_listed(uint32_t fd)
{
	struct object *object = object_at(0, fd, true);

	return object && object->kind & DESCRIPTOR & ~(UDMABUF | PLAIN_FILE);
}

/* Under the lock, so that the number can't come to name a descriptor that blocks. */
static int run_read(struct call *call)
{
	uint32_t *args = (void *)call->parts[0].bytes;
	struct pollfd ready = { .fd = args[0], .events = POLLIN };
	struct dma_buf_sync sync = { args[2] };
	void *buffer = (void *)READ_ONLY_PAGE - (uint8_t)args[3];
	int err = EBADF;

	pthread_mutex_lock(&world.lock);
	if (is_listed(ready.fd)) {
		poll(&ready, 1, 0);
		ioctl(ready.fd, DMA_BUF_IOCTL_SYNC, &sync);
		fcntl(ready.fd, F_SETFL, O_NONBLOCK);
		err = read(ready.fd, buffer, args[1]) < 0 ? errno : 0;
	}
	pthread_mutex_unlock(&world.lock);
	return err;
}

static void read_descriptor(struct call *call)
{
	uint32_t *args = add_input(call, 0, 4 * sizeof(*args));

	refer(call, &args[0], one_in(2) ? WATCH : CHANNEL | ASYNC_FILE | EXPORT);
	args[1] = sizeof(struct softhca_revoke_event);
	args[2] = DMA_BUF_SYNC_RW;
	args[3] = args[1];
	call->run = run_read;
}

static int run_close(struct call *call)
{
	uint32_t fd = call->parts[0].value;
	bool listed;

	pthread_mutex_lock(&world.lock);
	listed = is_listed(fd);
	if (listed)
		forget(object_at(0, fd, true));
	pthread_mutex_unlock(&world.lock);
	return !listed ? EBADF : close(fd) ? errno : 0;
}

static void close_descriptor(struct call *call)
{
	refer(call, command(call, uint32_t), CHANNEL | ASYNC_FILE | EXPORT | WATCH);
	call->run = run_close;
}

#define ON_DEVICE(name, ...) { #name, METHOD, UVERBS_OBJECT_DEVICE, name, __VA_ARGS__ }

const struct verb device_verbs[] = {
	COMMAND(GET_CONTEXT, get_context, 1, 0),
	ON_DEVICE(UVERBS_METHOD_GET_CONTEXT, get_context_method, 1, 0),
	ON_DEVICE(UVERBS_METHOD_QUERY_CONTEXT, query_context, 1, 0),
	COMMAND(QUERY_DEVICE, query_device, 1, 0),
	EX_COMMAND(QUERY_DEVICE, query_device_ex, 1, 0),
	COMMAND(QUERY_PORT, query_port, 1, 0),
	ON_DEVICE(UVERBS_METHOD_QUERY_PORT, query_port_method, 1, 0),
	ON_DEVICE(UVERBS_METHOD_QUERY_PORT_SPEED, query_port_speed, 1, RECENT | UNSUPPORTED),
	ON_DEVICE(UVERBS_METHOD_QUERY_COMP_CNTR_CAPS, query_counter_caps, 1, RECENT | UNSUPPORTED),
	ON_DEVICE(UVERBS_METHOD_QUERY_GID_TABLE, query_gid_table, 1, 0),
	ON_DEVICE(UVERBS_METHOD_QUERY_GID_ENTRY, query_gid_entry, 1, 0),
	ON_DEVICE(UVERBS_METHOD_INFO_HANDLES, list_handles, 1, 0),
	COMMAND(ALLOC_PD, alloc_pd, 2, 0),
	COMMAND(DEALLOC_PD, destroy_pd, 3, 0),
	IOCTL(UVERBS_OBJECT_PD, UVERBS_METHOD_PD_DESTROY, destroy_pd, 3, 0),
	COMMAND(OPEN_XRCD, open_xrcd, 2, NATIVE_ONLY),
	COMMAND(CLOSE_XRCD, destroy_xrcd, 3, NATIVE_ONLY),
	IOCTL(UVERBS_OBJECT_XRCD, UVERBS_METHOD_XRCD_DESTROY, destroy_xrcd, 3, NATIVE_ONLY),
	COMMAND(CREATE_COMP_CHANNEL, create_channel, 1, 0),
	IOCTL(UVERBS_OBJECT_ASYNC_EVENT, UVERBS_METHOD_ASYNC_EVENT_ALLOC, create_async_file, 1, 0),
	COMMAND(DESTROY_AH, destroy_ah, 1, 0),
	IOCTL(UVERBS_OBJECT_AH, UVERBS_METHOD_AH_DESTROY, destroy_ah, 1, 0),
	COMMAND(DEREG_MR, destroy_mr, 5, 0),
	IOCTL(UVERBS_OBJECT_MR, UVERBS_METHOD_MR_DESTROY, destroy_mr, 5, 0),
	COMMAND(DEALLOC_MW, destroy_mw, 1, 0),
	IOCTL(UVERBS_OBJECT_MW, UVERBS_METHOD_MW_DESTROY, destroy_mw, 1, 0),
	IOCTL(UVERBS_OBJECT_DM, UVERBS_METHOD_DM_FREE, destroy_dm, 3, NATIVE_ONLY),
	{ "mmap", OTHER, 0, 0, map, 4, 0 },
	{ "madvise", OTHER, 0, 0, drop_page, 1, 0 },
	{ "read", OTHER, 0, 0, read_descriptor, 4, 0 },
	{ "close", OTHER, 0, 0, close_descriptor, 5, 0 },
	{}
};
