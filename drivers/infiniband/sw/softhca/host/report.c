// SPDX-License-Identifier: GPL-2.0
/* /proc/driver/softhca, and the two files there that Documentation/cgroups.md describes. */
#include <linux/proc_fs.h>
#include <linux/seq_file.h>
#include <linux/string_helpers.h>

#include "compat.h"
#include "host/journal.h"
#include "host/process.h"

#define COMMAND_MAX 256

static const char * const object_names[SHCA_OBJECTS] = {
	[SHCA_OBJ_CONTEXT] = "contexts",
	[SHCA_OBJ_PD] = "pds",
	[SHCA_OBJ_CQ] = "cqs",
	[SHCA_OBJ_QP] = "qps",
	[SHCA_OBJ_SRQ] = "srqs",
	[SHCA_OBJ_MR] = "mrs",
	[SHCA_OBJ_MW] = "mws",
	[SHCA_OBJ_AH] = "ahs",
	[SHCA_OBJ_TICKET] = "tickets",
	[SHCA_OBJ_EXPORT] = "exports",
	[SHCA_OBJ_IMPORT] = "imports",
	[SHCA_OBJ_XRCD] = "xrcds",
	[SHCA_OBJ_DM] = "dms",
};

static struct proc_dir_entry *directory;

void shca_put_word(struct seq_file *seq, const char *key, const char *value)
{
	seq_puts(seq, key);
	seq_escape_str(seq, value, ESCAPE_OCTAL | ESCAPE_NAP | ESCAPE_APPEND, " \\");
}

static u64 own_root_id(void)
{
	return cgroup_id(current->nsproxy->cgroup_ns->root_cset->dfl_cgrp);
}

static bool is_visible(const struct shca_tenant *tenant)
{
	u64 root = own_root_id();

	while (tenant && tenant->id != root)
		tenant = tenant->parent;
	return tenant;
}

/* Only for one that is visible. */
static bool is_removed(const struct shca_tenant *tenant)
{
	struct cgroup *cgroup = cgroup_get_from_id(tenant->id);

	if (!IS_ERR(cgroup))
		cgroup_put(cgroup);
	return IS_ERR(cgroup);
}

/* Nothing tells a module that a cgroup has gone, so each use of the file looks. */
static void forget_dead_limits(struct shca_ledger *ledger)
{
	struct shca_tenant *tenant = NULL;

	while ((tenant = shca_tenant_next(ledger, tenant)))
		if (READ_ONCE(tenant->pinned_max) != SHCA_NO_LIMIT && is_visible(tenant) &&
		    is_removed(tenant))
			shca_tenant_set_limit(tenant, SHCA_NO_LIMIT);
}

/* Built from its end. One that is too long for @buf loses its start. */
static const char *path_of(const struct shca_tenant *tenant, char buf[PATH_MAX])
{
	char *start = buf + PATH_MAX - 1;
	u64 root = own_root_id();

	*start = '\0';
	for (; tenant->id != root; tenant = tenant->parent) {
		const char *name = tenant->name;
		size_t len = strlen(name);

		if (len > start - buf)
			break;
		start -= len;
		memcpy(start, name, len);
	}
	return *start ? start : "/";
}

static void begin_row(struct seq_file *seq, const char *device, const struct shca_tenant *tenant)
{
	shca_put_word(seq, "device=", device);
	shca_put_word(seq, " cgroup=", path_of(tenant, seq->private));
	seq_printf(seq, " id=%llu", tenant->id);
}

static void show_tenants(struct seq_file *seq, const char *device, struct shca_ledger *ledger)
{
	struct shca_tenant *tenant = NULL;

	forget_dead_limits(ledger);
	while ((tenant = shca_tenant_next(ledger, tenant))) {
		u64 limit = READ_ONCE(tenant->pinned_max);

		if (!is_visible(tenant))
			continue;
		begin_row(seq, device, tenant);
		seq_printf(seq, " removed=%d pinned=%llu", is_removed(tenant),
			   READ_ONCE(tenant->pinned));
		if (limit == SHCA_NO_LIMIT)
			seq_puts(seq, " pinned_max=max\n");
		else
			seq_printf(seq, " pinned_max=%llu\n", limit);
	}
}

static void show_account(struct seq_file *seq, const struct shca_account *account)
{
	const struct shca_usage *usage = &account->usage;
	int i;

	seq_printf(seq, " pid=%d", pid_vnr(account->pid));
	shca_put_word(seq, " comm=", account->comm);
	seq_printf(seq, " dead=%d", shca_pid_has_exited(account->pid));
	for (i = 0; i < SHCA_OBJECTS; i++)
		seq_printf(seq, " %s=%d", object_names[i], atomic_read(&account->objects[i]));
	seq_printf(seq, " pinned=%lld backlog=%d", atomic64_read(&account->pinned),
		   atomic_read(&account->backlog));
	seq_printf(seq, " sent_bytes=%lld received_bytes=%lld requests=%lld errors=%lld\n",
		   atomic64_read(&usage->sent_bytes), atomic64_read(&usage->received_bytes),
		   atomic64_read(&usage->requests), atomic64_read(&usage->errors));
}

static void show_accounts(struct seq_file *seq, const char *device, struct shca_ledger *ledger)
{
	struct shca_account *account = NULL;

	while ((account = shca_account_next(ledger, account))) {
		if (!is_visible(account->tenant))
			continue;
		begin_row(seq, device, account->tenant);
		show_account(seq, account);
	}
}

static int show_devices(struct seq_file *seq,
			void (*show)(struct seq_file *, const char *, struct shca_ledger *))
{
	char device[IB_DEVICE_NAME_MAX];
	struct shca_ledger *ledger;
	unsigned long index = 0;

	seq->private = kmalloc(PATH_MAX, GFP_KERNEL);
	if (!seq->private)
		return -ENOMEM;
	while ((ledger = shca_ledger_next(&index, device))) {
		show(seq, device, ledger);
		shca_ledger_put(ledger);
	}
	kfree(seq->private);
	return 0;
}

static int show_cgroups(struct seq_file *seq, void *unused)
{
	return show_devices(seq, show_tenants);
}

static int show_processes(struct seq_file *seq, void *unused)
{
	return show_devices(seq, show_accounts);
}

/* Decimal, with K, M, G or T if wanted. memparse() would take octal, and overflow in silence. */
static int parse_size(char *text, u64 *bytes)
{
	static const char units[] = "KMGT";
	size_t digits = strspn(text, "0123456789");
	const char *unit = text[digits] ? strchr(units, toupper(text[digits])) : NULL;
	u64 count;

	*bytes = SHCA_NO_LIMIT;
	if (!strcmp(text, "max"))
		return 0;
	if (unit && !text[digits + 1])
		text[digits] = '\0';
	if (kstrtou64(text, 10, &count) ||
	    check_shl_overflow(count, unit ? 10 * (unit - units + 1) : 0, bytes))
		return -EINVAL;
	return 0;
}

static struct shca_ledger *ledger_named(const char *wanted)
{
	char device[IB_DEVICE_NAME_MAX];
	struct shca_ledger *ledger;
	unsigned long index = 0;

	while ((ledger = shca_ledger_next(&index, device)) && strcmp(device, wanted))
		shca_ledger_put(ledger);
	return ledger;
}

static int set_limit(struct shca_ledger *ledger, u64 id, u64 bytes)
{
	struct cgroup *cgroup = cgroup_get_from_id(id);
	struct shca_tenant *tenant;

	if (IS_ERR(cgroup))
		return PTR_ERR(cgroup);
	forget_dead_limits(ledger);
	tenant = shca_tenant_get(ledger, cgroup);
	cgroup_put(cgroup);
	if (!tenant)
		return -ENOMEM;
	shca_tenant_set_limit(tenant, bytes);
	shca_tenant_put(tenant);
	return 0;
}

static char *next_word(char **line)
{
	if (*line)
		*line = skip_spaces(*line);
	return strsep(line, " \t") ?: "";
}

static int run_command(char *line)
{
	char *device = next_word(&line), *cgroup = next_word(&line), *limit = next_word(&line);
	size_t key = str_has_prefix(limit, "pinned=");
	struct shca_ledger *ledger;
	u64 id, bytes;
	int err;

	if (line || !key || kstrtou64(cgroup, 10, &id) || parse_size(limit + key, &bytes))
		return -EINVAL;
	ledger = ledger_named(device);
	if (!ledger)
		return -ENODEV;
	/* So that no limit is set after the device has gone and dropped them all. */
	mutex_lock(&ledger->device_lock);
	err = ledger->ibdev ? set_limit(ledger, id, bytes) : -ENODEV;
	mutex_unlock(&ledger->device_lock);
	shca_ledger_put(ledger);
	return err;
}

static ssize_t write_cgroups(struct file *file, const char __user *buf, size_t len, loff_t *pos)
{
	char line[COMMAND_MAX] = "";

	if (!file_ns_capable(file, &init_user_ns, CAP_SYS_ADMIN))
		return -EPERM;
	if (len >= sizeof(line))
		return -EINVAL;
	if (copy_from_user(line, buf, len))
		return -EFAULT;
	return strlen(line) == len ? run_command(strim(line)) ?: len : -EINVAL;
}

static int open_cgroups(struct inode *inode, struct file *file)
{
	return single_open(file, show_cgroups, NULL);
}

static const struct proc_ops cgroups_ops = {
	.proc_open = open_cgroups,
	.proc_read = seq_read,
	.proc_write = write_cgroups,
	.proc_lseek = seq_lseek,
	.proc_release = single_release,
};

int shca_report_init(void)
{
	directory = proc_mkdir("driver/softhca", NULL);
	if (directory && proc_create("cgroups", 0644, directory, &cgroups_ops) &&
	    proc_create_single("processes", 0444, directory, show_processes) &&
	    proc_create("explain", 0444, directory, &shca_journal_ops) &&
	    proc_create("capture", 0600, directory, &shca_capture_ops))
		return 0;
	proc_remove(directory);
	return -ENOMEM;
}

void shca_report_exit(void)
{
	proc_remove(directory);
}
