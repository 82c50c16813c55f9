// SPDX-License-Identifier: GPL-2.0
/* A device's files in sysfs. faults.c and strict.c bring their own. */
#include "verbs/verbs.h"

static struct shca_port *port_of(struct device *device)
{
	return &rdma_device_to_drv_device(device, struct shca_device, ibdev)->port;
}

static ssize_t store_switch(bool *value, bool inverted, const char *buf, size_t len)
{
	bool on;

	if (kstrtobool(buf, &on))
		return -EINVAL;
	WRITE_ONCE(*value, on != inverted);
	return len;
}

static ssize_t force_wire_show(struct device *device, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%d\n", READ_ONCE(port_of(device)->force_wire));
}

static ssize_t force_wire_store(struct device *device, struct device_attribute *attr,
				const char *buf, size_t len)
{
	return store_switch(&port_of(device)->force_wire, false, buf, len);
}
static DEVICE_ATTR_RW(force_wire);

static ssize_t batch_show(struct device *device, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%d\n", !READ_ONCE(port_of(device)->unbatched));
}

static ssize_t batch_store(struct device *device, struct device_attribute *attr, const char *buf,
			   size_t len)
{
	return store_switch(&port_of(device)->unbatched, true, buf, len);
}
static DEVICE_ATTR_RW(batch);

/* rxe has this file, and scripts find a device's interface by it. */
static ssize_t parent_show(struct device *device, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%s\n", netdev_name(port_of(device)->ndev));
}
static DEVICE_ATTR_RO(parent);

static struct attribute *device_attrs[] = {
	&dev_attr_batch.attr,
	&dev_attr_force_wire.attr,
	&dev_attr_parent.attr,
	&shca_faults_attr.attr,
	&shca_strict_attr.attr,
	NULL
};

const struct attribute_group shca_device_group = { .attrs = device_attrs };
