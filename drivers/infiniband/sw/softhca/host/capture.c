// SPDX-License-Identifier: GPL-2.0
/* A device's packets as a pcap file, which is read from /proc/driver/softhca/capture. */
#include <linux/kfifo.h>
#include <linux/poll.h>
#include <linux/vmalloc.h>
#include <net/ip.h>

#include "compat.h"
#include "host/journal.h"
#include "wire/batch.h"
#include "wire/icrc.h"

#define BUFFER_BYTES		SZ_16M
#define PCAP_NANOSECONDS	0xa1b23c4d
#define PCAP_ETHERNET		1

struct pcap_header {
	u32 magic;
	u16 major;
	u16 minor;
	u32 unused[2];
	u32 longest;
	u32 link;
};

/* All that comes before a packet's BTH. */
struct record {
	u32 seconds;
	u32 nanoseconds;
	u32 kept;
	u32 length;
	struct ethhdr ethernet;
	u8 ip[SHCA_IPV6_LEN + SHCA_UDP_LEN];
};

struct shca_capture {
	struct shca_hca *hca;		/* until the device or the file goes */
	void *buffer;
	struct kfifo fifo;
	spinlock_t write_lock;		/* @fifo's producers */
	struct mutex read_lock;		/* and its consumers */
	wait_queue_head_t readers;
};

/* The devices, and the pointers between them and their captures. */
static DEFINE_MUTEX(captures_lock);
static LIST_HEAD(devices);

static bool add_packet(struct shca_capture *capture, const struct shca_frame *frame)
{
	bool ipv4 = shca_ip_is_v4(frame->data), fits;
	u32 headers = shca_ip_len(ipv4), size;
	const u8 *bth = shca_frame_packet(frame, &size);
	u32 head = offsetof(struct record, ip) + headers;
	u64 now = ktime_get_real_ns();
	struct record record = {
		.seconds = now / NSEC_PER_SEC,
		.nanoseconds = now % NSEC_PER_SEC,
		.kept = ETH_HLEN + headers + size,
		.length = ETH_HLEN + headers + size,
		.ethernet.h_proto = htons(ipv4 ? ETH_P_IP : ETH_P_IPV6),
	};

	memcpy(record.ip, frame->data, headers);
	if (frame->stride) {
		shca_ip_single_out(record.ip, record.ip + headers - SHCA_UDP_LEN, size,
				   frame->index);
		memset(record.ip + headers - sizeof(__sum16), 0, sizeof(__sum16));
		if (ipv4)
			ip_send_check((struct iphdr *)record.ip);
	}

	spin_lock(&capture->write_lock);
	fits = kfifo_avail(&capture->fifo) >= head + size;
	if (fits) {
		kfifo_in(&capture->fifo, &record, head);
		kfifo_in(&capture->fifo, bth, size);
	}
	spin_unlock(&capture->write_lock);
	return fits;
}

void shca_env_capture(struct shca_hca *hca, const struct shca_frame *frame)
{
	struct shca_capture *capture = rcu_dereference(hca->env.capture);
	struct shca_frame each = *frame;

	if (!capture)
		return;
	do {
		if (!add_packet(capture, &each))
			shca_count(hca, SHCA_CAPTURE_MISSED);
	} while (shca_batch_next(&each));
	if (wq_has_sleeper(&capture->readers))
		wake_up_interruptible(&capture->readers);
}

static void detach(struct shca_capture *capture)
{
	lockdep_assert_held(&captures_lock);

	if (!capture || !capture->hca)
		return;
	clear_bit(SHCA_TAP_CAPTURE, &capture->hca->taps);
	RCU_INIT_POINTER(capture->hca->env.capture, NULL);
	WRITE_ONCE(capture->hca, NULL);
	wake_up_interruptible(&capture->readers);
}

void shca_capture_offer(struct shca_hca *hca)
{
	guard(mutex)(&captures_lock);
	list_add(&hca->env.capture_node, &devices);
}

void shca_capture_withdraw(struct shca_hca *hca)
{
	guard(mutex)(&captures_lock);
	list_del(&hca->env.capture_node);
	detach(rcu_dereference_protected(hca->env.capture, lockdep_is_held(&captures_lock)));
}

static int attach(struct shca_capture *capture, struct shca_hca *hca)
{
	static const struct pcap_header header = {
		PCAP_NANOSECONDS, 2, 4, .longest = U16_MAX, .link = PCAP_ETHERNET,
	};

	if (capture->buffer || rcu_access_pointer(hca->env.capture))
		return -EBUSY;
	capture->buffer = __vmalloc(BUFFER_BYTES, GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!capture->buffer || kfifo_init(&capture->fifo, capture->buffer, BUFFER_BYTES))
		return -ENOMEM;
	kfifo_in(&capture->fifo, &header, sizeof(header));
	WRITE_ONCE(capture->hca, hca);
	rcu_assign_pointer(hca->env.capture, capture);
	set_bit(SHCA_TAP_CAPTURE, &hca->taps);
	return 0;
}

static ssize_t write_name(struct file *file, const char __user *buf, size_t len, loff_t *pos)
{
	struct shca_capture *capture = file->private_data;
	char name[IB_DEVICE_NAME_MAX + 1] = "";
	struct shca_hca *hca;

	if (len >= sizeof(name))
		return -ENODEV;
	if (copy_from_user(name, buf, len))
		return -EFAULT;

	guard(mutex)(&capture->read_lock);
	guard(mutex)(&captures_lock);
	list_for_each_entry(hca, &devices, env.capture_node)
		if (sysfs_streq(hca->env.ibdev->name, name) &&
		    rdma_dev_access_netns(hca->env.ibdev, current->nsproxy->net_ns))
			return attach(capture, hca) ?: len;
	return -ENODEV;
}

static bool is_readable(struct shca_capture *capture)
{
	return !kfifo_is_empty(&capture->fifo) || !READ_ONCE(capture->hca);
}

static ssize_t read_packets(struct file *file, char __user *buf, size_t len, loff_t *pos)
{
	struct shca_capture *capture = file->private_data;
	unsigned int copied = 0;
	int err = 0;

	while (len && !copied && !err) {
		if (file->f_flags & O_NONBLOCK && !is_readable(capture))
			return -EAGAIN;
		if (wait_event_interruptible(capture->readers, is_readable(capture)))
			return -ERESTARTSYS;

		guard(mutex)(&capture->read_lock);
		if (kfifo_is_empty(&capture->fifo) && !READ_ONCE(capture->hca))
			break;
		err = kfifo_to_user(&capture->fifo, buf, min_t(size_t, len, BUFFER_BYTES), &copied);
	}
	return copied ?: err;
}

static __poll_t poll_packets(struct file *file, poll_table *wait)
{
	struct shca_capture *capture = file->private_data;

	poll_wait(file, &capture->readers, wait);
	return is_readable(capture) ? EPOLLIN | EPOLLRDNORM : 0;
}

/* The file pins the module, since a reader may be waiting in it. */
static int open_capture(struct inode *inode, struct file *file)
{
	struct shca_capture *capture;

	if (!capable(CAP_NET_RAW))
		return -EPERM;
	capture = kzalloc_obj(*capture, GFP_KERNEL_ACCOUNT);
	if (!capture || !try_module_get(THIS_MODULE)) {
		kfree(capture);
		return -ENOMEM;
	}
	spin_lock_init(&capture->write_lock);
	mutex_init(&capture->read_lock);
	init_waitqueue_head(&capture->readers);
	file->private_data = capture;
	return stream_open(inode, file);
}

static int release_capture(struct inode *inode, struct file *file)
{
	struct shca_capture *capture = file->private_data;

	scoped_guard(mutex, &captures_lock)
		detach(capture);
	synchronize_rcu();
	vfree(capture->buffer);
	kfree(capture);
	module_put(THIS_MODULE);
	return 0;
}

const struct proc_ops shca_capture_ops = {
	.proc_open = open_capture,
	.proc_read = read_packets,
	.proc_write = write_name,
	.proc_poll = poll_packets,
	.proc_release = release_capture,
};
