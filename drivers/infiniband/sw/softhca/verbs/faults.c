// SPDX-License-Identifier: GPL-2.0
/* The sysfs file `faults`, and those faults that strike outside the engines. */
#include "transport/inject.h"
#include "verbs/settings.h"
#include "verbs/verbs.h"

#define DELAY_MAX_US	(10 * USEC_PER_SEC)
#define NO_SEED		U64_MAX

enum { FATAL_QP = 1, FATAL_DEVICE };

struct faults {
	struct shca_injection injection;
	u64 fatal;
	u64 port_down;
	struct rcu_head rcu;
};

static const struct faults defaults = {
	.injection = { .seed = NO_SEED, .delay_us = USEC_PER_MSEC, .status = IB_WC_GENERAL_ERR },
};

static const char * const verb_words[] = {
	[SHCA_SEND] = "send", "write", "read", "cmp_swap", "fetch_add", "flush", "atomic_write",
	"read_response", "ack", "atomic_ack",
};

static const char * const service_words[] = {
	[SHCA_RC] = "rc", [SHCA_UC] = "uc", [SHCA_UD] = "ud", [SHCA_XRC] = "xrc",
};

static const char * const fatal_words[] = { [FATAL_QP] = "qp", [FATAL_DEVICE] = "device" };
static const char * const port_words[] = { "up", "down" };

#define AT(member) offsetof(struct faults, member)

static const struct shca_setting settings[] = {
	{ "drop", AT(injection.rules[SHCA_INJECT_DROP]), SHCA_RULE },
	{ "duplicate", AT(injection.rules[SHCA_INJECT_DUPLICATE]), SHCA_RULE },
	{ "reorder", AT(injection.rules[SHCA_INJECT_REORDER]), SHCA_RULE },
	{ "delay", AT(injection.rules[SHCA_INJECT_DELAY]), SHCA_RULE },
	{ "corrupt", AT(injection.rules[SHCA_INJECT_CORRUPT]), SHCA_RULE },
	{ "rnr", AT(injection.rules[SHCA_INJECT_RNR]), SHCA_RULE },
	{ "status", AT(injection.rules[SHCA_INJECT_STATUS]), SHCA_RULE },
	{ "overrun", AT(injection.rules[SHCA_INJECT_OVERRUN]), SHCA_RULE },
	{ "create", AT(injection.rules[SHCA_INJECT_CREATE]), SHCA_RULE },
	{ "register", AT(injection.rules[SHCA_INJECT_REGISTER]), SHCA_RULE },
	{ "fatal", AT(fatal), SHCA_CHOICE, 0, ARRAY_SIZE(fatal_words), fatal_words },
	{ "port", AT(port_down), SHCA_CHOICE, 0, ARRAY_SIZE(port_words), port_words },
	{ "delay_us", AT(injection.delay_us), SHCA_NUMBER, 0, DELAY_MAX_US },
	{ "status_code", AT(injection.status), SHCA_NUMBER, 1, IB_WC_GENERAL_ERR },
	{ "qp", AT(injection.qpn), SHCA_NUMBER, 1, SHCA_QPN_MASK },
	{ "cgroup", AT(injection.cgroup), SHCA_NUMBER, 1, U64_MAX },
	{ "opcode", AT(injection.verbs), SHCA_CHOICES, 0, ARRAY_SIZE(verb_words), verb_words },
	{ "type", AT(injection.services), SHCA_CHOICES, 0, ARRAY_SIZE(service_words),
	  service_words },
	{ "seed", AT(injection.seed), SHCA_NUMBER, 0, U32_MAX },
	{}
};

static struct faults *faults_of(struct shca_injection *injection)
{
	return injection ? container_of(injection, struct faults, injection) : NULL;
}

static bool needs_packets(const struct faults *faults)
{
	int i;

	for (i = 0; faults && i < SHCA_INJECT_RNR; i++)
		if (faults->injection.rules[i].ppm || faults->injection.rules[i].nth)
			return true;
	return false;
}

static void replace(struct shca_device *dev, struct faults *faults)
{
	struct shca_hca *hca = &dev->port.hca;
	struct shca_injection *next = faults ? &faults->injection : NULL;
	struct faults *old = faults_of(rcu_replace_pointer(hca->injection, next, true));

	assign_bit(SHCA_TAP_INJECTION, &hca->taps, needs_packets(faults));
	WRITE_ONCE(dev->fatal, faults && faults->fatal == FATAL_DEVICE);
	if (old)
		kfree_rcu(old, rcu);
}

/* Nothing uses the device any more. */
void shca_faults_forget(struct shca_device *dev)
{
	replace(dev, NULL);
}

/* Only programs' QPs: no kernel user of a device that stays recovers from that. */
static void kill_qps(struct shca_device *dev, const struct faults *faults)
{
	bool all = faults->fatal == FATAL_DEVICE;
	struct shca_story story = {};
	unsigned long qpn = 0;
	struct shca_qp *qp;

	shca_tell(&story, "a fatal error of the %s was injected", fatal_words[faults->fatal]);
	do {
		rcu_read_lock();
		qp = shca_qp_next(&dev->port, &qpn);
		if (qp && qp->responder.engine.env.account &&
		    (all || shca_injection_covers(&faults->injection, qp)) &&
		    shca_qp_kill(qp, &story) && !all)
			shca_qp_count(qp, SHCA_INJECTED_FATALS);
		rcu_read_unlock();
		cond_resched();
	} while (qp);
}

static void strike(struct shca_device *dev, const struct faults *faults)
{
	struct ib_event event = { .device = &dev->ibdev, .event = IB_EVENT_DEVICE_FATAL };
	bool down = faults && faults->port_down;

	if (down && !dev->port.forced_down) {
		shca_count(&dev->port.hca, SHCA_INJECTED_PORT_DOWNS);
		shca_explain_to_all(dev, IB_EVENT_PORT_ERR, "the port's failure was injected");
	}
	if (down != dev->port.forced_down)
		shca_port_force_down(&dev->port, down);
	if (faults && faults->fatal == FATAL_DEVICE) {
		shca_count(&dev->port.hca, SHCA_INJECTED_FATALS);
		shca_explain_to_all(dev, event.event, "a fatal error of the device was injected");
		ib_dispatch_event(&event);
	}
	if (faults && faults->fatal)
		kill_qps(dev, faults);
}

static ssize_t faults_store(struct device *device, struct device_attribute *attr, const char *buf,
			    size_t len)
{
	struct shca_device *dev = rdma_device_to_drv_device(device, struct shca_device, ibdev);
	struct faults *faults = kmemdup(&defaults, sizeof(defaults), GFP_KERNEL);
	int count = faults ? shca_settings_parse(settings, faults, buf, len) : -ENOMEM;

	if (count > 0 && faults->injection.status == IB_WC_WR_FLUSH_ERR)
		count = -EINVAL;
	if (count >= 0 && !ib_device_try_get(&dev->ibdev))
		count = -ENODEV;
	if (count <= 0) {
		kfree(faults);
		faults = NULL;
	} else if (faults->injection.seed == NO_SEED) {
		faults->injection.seed = get_random_u32();
	}
	if (count < 0)
		return count;

	mutex_lock(&dev->settings_lock);
	replace(dev, faults);
	strike(dev, faults);
	mutex_unlock(&dev->settings_lock);
	ib_device_put(&dev->ibdev);
	return len;
}

static ssize_t faults_show(struct device *device, struct device_attribute *attr, char *buf)
{
	struct shca_device *dev = rdma_device_to_drv_device(device, struct shca_device, ibdev);

	guard(rcu)();
	return shca_settings_show(settings, faults_of(rcu_dereference(dev->port.hca.injection)),
				  &defaults, buf);
}

struct device_attribute shca_faults_attr = __ATTR_RW(faults);

static bool creation_fails(struct shca_device *dev, enum shca_injected fault,
			   const struct shca_account *account)
{
	struct shca_injection *injection;

	guard(rcu)();
	injection = rcu_dereference(dev->port.hca.injection);
	return injection &&
	       (!injection->cgroup || shca_account_in_cgroup(account, injection->cgroup)) &&
	       shca_injection_strikes(injection, fault, false);
}

/* The error with which a program's new @object is to fail, if any. */
int shca_inject_failure(struct shca_device *dev, enum shca_object object,
			const struct shca_account *account)
{
	bool is_region = object == SHCA_OBJ_MR || object == SHCA_OBJ_IMPORT;

	if (object == SHCA_OBJ_CONTEXT)
		return 0;
	if (READ_ONCE(dev->fatal))
		return shca_refuse_creation(&dev->ibdev, -EIO, "the device's failure was injected");
	if (!creation_fails(dev, is_region ? SHCA_INJECT_REGISTER : SHCA_INJECT_CREATE, account))
		return 0;
	shca_count(&dev->port.hca, SHCA_INJECTED_FAILURES);
	return shca_refuse_creation(&dev->ibdev, -ENOMEM, "the failure of this %s was injected",
				    is_region ? "registration" : "creation");
}
