// SPDX-License-Identifier: GPL-2.0
/*
 * The descriptor that tells an importer of a revocation. A dma-buf's own poll
 * is about fences, and belongs to the dma-buf core. Watching keeps no page.
 */
#include <linux/anon_inodes.h>
#include <linux/module.h>
#include <linux/poll.h>

#include "host/export.h"

/*
 * A revocation wakes only the watchers of its own export, so that it need not
 * visit every descendant. So a watcher waits on each ancestor too.
 */
static __poll_t watch_poll(struct file *file, poll_table *table)
{
	struct shca_export *export;

	for (export = file->private_data; export; export = export->parent)
		poll_wait(file, &export->watchers, table);
	return shca_export_revoked(file->private_data) ? EPOLLIN | EPOLLRDNORM : 0;
}

static int wait_for_revocation(struct file *file)
{
	struct wait_queue_entry waits[SHCA_MAX_EXPORT_DEPTH], *wait = waits;
	struct shca_export *watched = file->private_data, *export;

	for (export = watched; export; export = export->parent, wait++) {
		init_waitqueue_entry(wait, current);
		add_wait_queue(&export->watchers, wait);
	}
	for (;;) {
		set_current_state(TASK_INTERRUPTIBLE);
		if (shca_export_revoked(watched) || signal_pending(current))
			break;
		schedule();
	}
	__set_current_state(TASK_RUNNING);
	for (export = watched, wait = waits; export; export = export->parent, wait++)
		remove_wait_queue(&export->watchers, wait);

	return shca_export_revoked(watched) ? 0 : -ERESTARTSYS;
}

/* A revocation is for good, so every read gives the same event. */
static ssize_t watch_read(struct file *file, char __user *buf, size_t len, loff_t *pos)
{
	struct softhca_revoke_event event = {};
	int err;

	if (len < sizeof(event.reason))
		return -EINVAL;
	if (!shca_export_revoked(file->private_data)) {
		err = file->f_flags & O_NONBLOCK ? -EAGAIN : wait_for_revocation(file);
		if (err)
			return err;
	}
	event.reason = shca_export_revoked(file->private_data);
	len = min(len, sizeof(event));
	return copy_to_user(buf, &event, len) ? -EFAULT : len;
}

static int watch_release(struct inode *inode, struct file *file)
{
	shca_export_put(file->private_data);
	return 0;
}

static const struct file_operations watch_fops = {
	.owner = THIS_MODULE,
	.poll = watch_poll,
	.read = watch_read,
	.release = watch_release,
};

struct file *shca_export_watch(struct shca_export *export)
{
	struct file *file = anon_inode_getfile("[softhca-watch]", &watch_fops, export, O_RDONLY);

	if (!IS_ERR(file))
		kref_get(&export->ref);
	return file;
}
