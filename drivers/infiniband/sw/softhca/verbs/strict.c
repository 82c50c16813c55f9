// SPDX-License-Identifier: GPL-2.0
/* The sysfs file `strict`, and the limits that it can lower. */
#include "verbs/settings.h"
#include "verbs/verbs.h"

#define AT(limit) offsetof(struct shca_strictness, limits[limit])

/* The limits come first, in their order. */
static const struct shca_setting settings[] = {
	{ "max_pd", AT(SHCA_LIMIT_PD), SHCA_NUMBER, 1, SHCA_MAX_PD },
	{ "max_qp", AT(SHCA_LIMIT_QP), SHCA_NUMBER, 1, SHCA_MAX_QP },
	{ "max_cq", AT(SHCA_LIMIT_CQ), SHCA_NUMBER, 1, SHCA_MAX_CQ },
	{ "max_srq", AT(SHCA_LIMIT_SRQ), SHCA_NUMBER, 1, SHCA_MAX_SRQ },
	{ "max_mr", AT(SHCA_LIMIT_MR), SHCA_NUMBER, 1, SHCA_MAX_MR },
	{ "max_mw", AT(SHCA_LIMIT_MW), SHCA_NUMBER, 1, SHCA_MAX_MW },
	{ "max_ah", AT(SHCA_LIMIT_AH), SHCA_NUMBER, 1, SHCA_MAX_AH },
	{ "max_qp_wr", AT(SHCA_LIMIT_QP_WR), SHCA_NUMBER, 1, SHCA_MAX_WR },
	{ "max_srq_wr", AT(SHCA_LIMIT_SRQ_WR), SHCA_NUMBER, 1, SHCA_MAX_WR },
	{ "max_cqe", AT(SHCA_LIMIT_CQE), SHCA_NUMBER, 1, SHCA_MAX_CQE },
	{ "max_sge", AT(SHCA_LIMIT_SGE), SHCA_NUMBER, 1, SHCA_MAX_SGE },
	{ "max_inline", AT(SHCA_LIMIT_INLINE), SHCA_NUMBER, 0, SHCA_MAX_INLINE },
	{ "max_rd_atomic", AT(SHCA_LIMIT_RD_ATOMIC), SHCA_NUMBER, 1, SHCA_MAX_RD_ATOMIC },
	{ "max_mr_size", AT(SHCA_LIMIT_MR_SIZE), SHCA_NUMBER, 1, SHCA_MAX_MR_SIZE },
	{ "late_us", offsetof(struct shca_strictness, late_us), SHCA_NUMBER, 1, USEC_PER_SEC },
	{}
};

void shca_strictness_init(struct shca_strictness *strictness)
{
	int i;

	strictness->late_us = 0;
	for (i = 0; i < SHCA_LIMITS; i++)
		strictness->limits[i] = settings[i].max;
}

const char *shca_limit_name(enum shca_limit limit)
{
	return settings[limit].key;
}

u64 shca_limit(struct ib_device *ibdev, bool user, enum shca_limit limit)
{
	return user ? READ_ONCE(to_device(ibdev)->strictness.limits[limit]) : settings[limit].max;
}

/* If @value is too much, a program is told so, under the name @what. */
bool shca_is_within(struct ib_device *ibdev, bool user, enum shca_limit limit, const char *what,
		    u64 value)
{
	u64 most = shca_limit(ibdev, user, limit);

	if (value > most && user)
		shca_refuse_creation(ibdev, -EINVAL, "%s is %llu, and the device's %s is %llu",
				     what, value, shca_limit_name(limit), most);
	return value <= most;
}

static void show_all_but_depths(struct shca_device *dev, struct ib_device_attr *attr)
{
	struct ib_device *ibdev = &dev->ibdev;

	attr->max_pd = shca_limit(ibdev, true, SHCA_LIMIT_PD);
	attr->max_qp = shca_limit(ibdev, true, SHCA_LIMIT_QP);
	attr->max_cq = shca_limit(ibdev, true, SHCA_LIMIT_CQ);
	attr->max_srq = shca_limit(ibdev, true, SHCA_LIMIT_SRQ);
	attr->max_mr = shca_limit(ibdev, true, SHCA_LIMIT_MR);
	attr->max_mw = shca_limit(ibdev, true, SHCA_LIMIT_MW);
	attr->max_ah = shca_limit(ibdev, true, SHCA_LIMIT_AH);
	attr->max_mr_size = shca_limit(ibdev, true, SHCA_LIMIT_MR_SIZE);
	attr->max_send_sge = shca_limit(ibdev, true, SHCA_LIMIT_SGE);
	attr->max_qp_rd_atom = shca_limit(ibdev, true, SHCA_LIMIT_RD_ATOMIC);
	attr->max_recv_sge = attr->max_send_sge;
	attr->max_sge_rd = attr->max_send_sge;
	attr->max_srq_sge = attr->max_send_sge;
	attr->max_qp_init_rd_atom = attr->max_qp_rd_atom;
}

void shca_show_limits(struct shca_device *dev, struct ib_device_attr *attr)
{
	show_all_but_depths(dev, attr);
	attr->max_qp_wr = shca_limit(&dev->ibdev, true, SHCA_LIMIT_QP_WR);
	attr->max_srq_wr = shca_limit(&dev->ibdev, true, SHCA_LIMIT_SRQ_WR);
	attr->max_cqe = shca_limit(&dev->ibdev, true, SHCA_LIMIT_CQE);
}

static ssize_t strict_store(struct device *device, struct device_attribute *attr, const char *buf,
			    size_t len)
{
	struct shca_device *dev = rdma_device_to_drv_device(device, struct shca_device, ibdev);
	struct shca_strictness next;
	int i, count;

	shca_strictness_init(&next);
	count = shca_settings_parse(settings, &next, buf, len);
	if (count < 0)
		return count;

	guard(mutex)(&dev->settings_lock);
	WRITE_ONCE(dev->strictness.late_us, next.late_us);
	for (i = 0; i < SHCA_LIMITS; i++)
		WRITE_ONCE(dev->strictness.limits[i], next.limits[i]);
	/* ib_core answers the plain query from its own copy, and sizes kernel queues by that. */
	show_all_but_depths(dev, &dev->ibdev.attrs);
	return len;
}

static ssize_t strict_show(struct device *device, struct device_attribute *attr, char *buf)
{
	struct shca_device *dev = rdma_device_to_drv_device(device, struct shca_device, ibdev);
	struct shca_strictness defaults;

	shca_strictness_init(&defaults);
	guard(mutex)(&dev->settings_lock);
	return shca_settings_show(settings, &dev->strictness, &defaults, buf);
}

struct device_attribute shca_strict_attr = __ATTR_RW(strict);
