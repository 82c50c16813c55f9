// SPDX-License-Identifier: GPL-2.0
/* What an administrator makes: devices, counters, captures, limits and settings. */
#include <fcntl.h>
#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "trial.h"

#define PCAP_HEADER_BYTES 24
/* The caller has made this interface, and names a GID that its device will have. */
#define SPARE_NETDEV "spare0"

static struct {
	struct nlmsghdr header;
	char attributes[PAGE];
} message;

static int netlink, file;
static char text[128];
static const char *spare_name, *link_type;

static void begin_message(int command)
{
	message.header = (struct nlmsghdr) {
		.nlmsg_len = NLMSG_HDRLEN,
		.nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command),
		.nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK,
	};
}

static void put(int type, const void *value, size_t length)
{
	struct nlattr *attribute = (void *)&message + message.header.nlmsg_len;

	*attribute = (struct nlattr) { NLA_HDRLEN + length, type };
	memcpy(attribute + 1, value, length);
	message.header.nlmsg_len += NLA_ALIGN(attribute->nla_len);
}

static void put_u32(int type, uint32_t value)
{
	put(type, &value, sizeof(value));
}

static void put_string(int type, const char *value)
{
	put(type, value, strlen(value) + 1);
}

static void have_netlink(void)
{
	netlink = socket(AF_NETLINK, SOCK_RAW, NETLINK_RDMA);
	CHECK(netlink >= 0);
}

/* Answers other than the acknowledgment are dropped. */
static bool ask(void)
{
	if (send(netlink, &message, message.header.nlmsg_len, 0) < 0)
		return false;
	do {
		CHECK(recv(netlink, &message, sizeof(message), MSG_DONTWAIT) > 0);
	} while (message.header.nlmsg_type != NLMSG_ERROR);
	return succeeds(-((struct nlmsgerr *)message.attributes)->error);
}

static bool create_link(void)
{
	begin_message(RDMA_NLDEV_CMD_NEWLINK);
	put_string(RDMA_NLDEV_ATTR_DEV_NAME, spare_name);
	put_string(RDMA_NLDEV_ATTR_LINK_TYPE, link_type);
	put_string(RDMA_NLDEV_ATTR_NDEV_NAME, SPARE_NETDEV);
	return ask();
}

static struct ibv_device *find_spare(void)
{
	struct ibv_device **device = ibv_get_device_list(NULL);

	while (*device && strcmp(ibv_get_device_name(*device), spare_name))
		device++;
	return *device;
}

/* ib_core keeps a device that ib_uverbs had no memory for. It has to be removable. */
static struct ibv_device *replace_spare(void)
{
	sprintf(text, "rdma link delete %s", spare_name);
	CHECK_EQ(system(text), 0);
	CHECK(create_link());
	return find_spare();
}

static void link_works(void)
{
	struct ibv_device *device = find_spare() ?: replace_spare();
	char accounts[PAGE] = "";

	CHECK(device);
	context = ibv_open_device(device);
	CHECK(context);
	pd = ibv_alloc_pd(context);
	CHECK(pd);
	moves_data();
	file = open("/proc/driver/softhca/processes", O_RDONLY);
	CHECK(read(file, accounts, sizeof(accounts) - 1) > 0 && strstr(accounts, spare_name));

	begin_message(RDMA_NLDEV_CMD_DELLINK);
	put_u32(RDMA_NLDEV_ATTR_DEV_INDEX, ibv_get_device_index(device));
	CHECK(ask());
}

CASE(link)
{
	bool native = softhcadv_is_supported(context->device);

	spare_name = native ? "hca1" : "rxe1";
	link_type = native ? "softhca" : "rxe";
	fail_each(have_netlink, create_link, link_works);
}

static void have_netlink_and_qp(void)
{
	have_netlink();
	have_qp();
}

static bool bind_counter(void)
{
	begin_message(RDMA_NLDEV_CMD_STAT_SET);
	put_u32(RDMA_NLDEV_ATTR_DEV_INDEX, ibv_get_device_index(context->device));
	put_u32(RDMA_NLDEV_ATTR_PORT_INDEX, PORT);
	put_u32(RDMA_NLDEV_ATTR_STAT_RES, RDMA_NLDEV_ATTR_RES_QP);
	put_u32(RDMA_NLDEV_ATTR_STAT_MODE, RDMA_COUNTER_MODE_MANUAL);
	put_u32(RDMA_NLDEV_ATTR_RES_LQPN, made.qp->qp_num);
	return ask();
}

CASE(counter_set)
{
	fail_each(have_netlink_and_qp, bind_counter, moves_data);
}

static bool write_text(void)
{
	return write(file, text, strlen(text)) >= 0;
}

static void have_capture_file(void)
{
	file = open("/proc/driver/softhca/capture", O_RDWR | O_NONBLOCK);
	CHECK(file >= 0);
	sprintf(text, "%s", device_name);
}

static void capture_works(void)
{
	char packets[2 * MESSAGE_BYTES];

	moves_data();
	CHECK(read(file, packets, sizeof(packets)) > PCAP_HEADER_BYTES + MESSAGE_BYTES);
}

CASE(capture)
{
	fail_each(have_capture_file, write_text, capture_works);
}

static void have_faults_file(void)
{
	snprintf(text, sizeof(text), "/sys/class/infiniband/%s/faults", device_name);
	file = open(text, O_WRONLY);
	CHECK(file >= 0);
	sprintf(text, "create=1000000ppm");
}

static void faults_work(void)
{
	CHECK(!ibv_alloc_pd(context));
	sprintf(text, "off");
	CHECK(write_text());
	moves_data();
}

CASE(faults)
{
	fail_each(have_faults_file, write_text, faults_work);
}

static void describe_limit(const char *size)
{
	struct stat cgroup;

	CHECK_EQ(stat(getenv("CGROUP"), &cgroup), 0);
	snprintf(text, sizeof(text), "%s %lu pinned=%s", device_name, cgroup.st_ino, size);
}

/* With no context, the driver has yet to hear of the cgroup. */
static void have_limits_file(void)
{
	close_context();
	file = open("/proc/driver/softhca/cgroups", O_WRONLY);
	CHECK(file >= 0);
	describe_limit("0");
}

static void limit_works(void)
{
	CHECK(open_context());
	pd = ibv_alloc_pd(context);
	CHECK(pd && !ibv_reg_mr(pd, text, sizeof(text), 0));
	describe_limit("max");
	CHECK(write_text());
	moves_data();
}

CASE(pinned_limit)
{
	fail_each(have_limits_file, write_text, limit_works);
}
