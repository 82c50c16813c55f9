// SPDX-License-Identifier: GPL-2.0
/* Counting an object: against its device's limit, and on its creator's account. */
#include "verbs/verbs.h"

/*
 * ib_core allocates a handle for each object, whose size it keeps to itself. One
 * that can get events is longer. Its tables and ours add a slot each.
 */
#define HANDLE		(sizeof(struct ib_uobject) + 32)
#define EVENT_HANDLE	(HANDLE + 96)

static const struct {
	u32 limit;	/* or with @lowerable, which one */
	u16 shell;	/* what ib_core allocates for us, without charging it */
	u16 handle;
	bool lowerable;
} kinds[SHCA_OBJECTS] = {
	[SHCA_OBJ_CONTEXT]	= { INT_MAX, sizeof(struct shca_context), 4 * EVENT_HANDLE },
	[SHCA_OBJ_PD]		= { SHCA_LIMIT_PD, sizeof(struct shca_vpd), HANDLE, true },
	[SHCA_OBJ_CQ]		= { SHCA_LIMIT_CQ, sizeof(struct shca_vcq), EVENT_HANDLE, true },
	[SHCA_OBJ_QP]		= { SHCA_LIMIT_QP, sizeof(struct shca_vqp), EVENT_HANDLE, true },
	[SHCA_OBJ_SRQ]		= { SHCA_LIMIT_SRQ, sizeof(struct shca_vsrq), EVENT_HANDLE, true },
	[SHCA_OBJ_MR]		= { SHCA_LIMIT_MR, 0, HANDLE, true },
	[SHCA_OBJ_MW]		= { SHCA_LIMIT_MW, sizeof(struct shca_vmw), HANDLE, true },
	[SHCA_OBJ_AH]		= { SHCA_LIMIT_AH, sizeof(struct shca_vah), HANDLE, true },
	[SHCA_OBJ_TICKET]	= { SHCA_MAX_TICKETS, 0, HANDLE },
	[SHCA_OBJ_IMPORT]	= { SHCA_LIMIT_MR, 0, HANDLE, true },
	[SHCA_OBJ_XRCD]		= { SHCA_MAX_XRCD, sizeof(struct shca_vxrcd), HANDLE },
	[SHCA_OBJ_DM]		= { SHCA_MAX_DM, 0, HANDLE },
};

static u32 unpaid(enum shca_object object)
{
	return kmalloc_size_roundup(kinds[object].shell) + kinds[object].handle;
}

static atomic_t *count_of(struct ib_device *ibdev, enum shca_object object, bool user)
{
	return &to_device(ibdev)->objects[user][object == SHCA_OBJ_IMPORT ? SHCA_OBJ_MR : object];
}

/* Sleeps only for an object of user space, and only that gets an *@account. */
int shca_quota_take(struct ib_device *ibdev, enum shca_object object, bool user,
		    struct shca_account **account)
{
	atomic_t *count = count_of(ibdev, object, user);
	u32 limit = kinds[object].limit;
	int err;

	*account = NULL;
	if (kinds[object].lowerable)
		limit = shca_limit(ibdev, user, limit);
	if (atomic_inc_return(count) > limit) {
		atomic_dec(count);
		if (!user || !kinds[object].lowerable)
			return -ENOMEM;
		return shca_refuse_creation(ibdev, -ENOMEM, "the device's %s of %u is reached",
					    shca_limit_name(kinds[object].limit), limit);
	}
	if (!user)
		return 0;
	*account = shca_account_add(to_device(ibdev)->ledger, object, unpaid(object));
	err = *account ? shca_inject_failure(to_device(ibdev), object, *account) : -ENOMEM;
	if (!err)
		return 0;
	atomic_dec(count);
	if (*account)
		shca_account_remove(*account, object, unpaid(object));
	return err;
}

void shca_quota_return(struct ib_device *ibdev, enum shca_object object,
		       struct shca_account *account)
{
	atomic_dec(count_of(ibdev, object, account));
	if (account)
		shca_account_remove(account, object, unpaid(object));
}
