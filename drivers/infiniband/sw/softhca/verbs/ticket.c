// SPDX-License-Identifier: GPL-2.0
/* Tickets as objects of a context. Each ends with the process that made it. */
#define UVERBS_MODULE_NAME softhca
#include <rdma/uverbs_named_ioctl.h>
#include <rdma/uverbs_std_types.h>

#include "host/dispatch.h"
#include "host/retire.h"
#include "verbs/verbs.h"

struct shca_vticket {
	struct shca_ticket ticket;
	struct ib_pd *ibpd;
	struct ib_cq *ibcq;
	struct shca_account *account;
	struct shca_tie tie;
};

SHCA_DEFINE_RETIRE(retire_vticket, shca_vticket, ticket.key.rcu)

static struct shca_vticket *get_vticket(struct uverbs_attr_bundle *attrs)
{
	return uverbs_attr_get_obj(attrs, SOFTHCA_ATTR_TICKET_HANDLE);
}

static int issue_keys(struct shca_vticket *vticket, struct uverbs_attr_bundle *attrs)
{
	struct shca_ticket *ticket = &vticket->ticket;
	struct xarray *table = ticket->key.pd->keys;
	struct softhca_ticket_keys keys;
	u32 index;
	int err;

	err = shca_key_index_reserve(to_device(vticket->ibpd->device), &index);
	if (err)
		return err;
	xa_store(table, index, &ticket->key, GFP_KERNEL);	/* reserved, so it can't fail */
	err = shca_ticket_issue(ticket, &index, &keys);
	if (index)
		xa_erase(table, index);
	return err ?: uverbs_copy_to_struct_or_zero(attrs, SOFTHCA_ATTR_TICKET_RESP_KEYS, &keys,
						    sizeof(keys));
}

static void free_vticket(struct shca_vticket *vticket)
{
	struct shca_ticket *ticket = &vticket->ticket;

	/* Ends a live key, and from then on no arm in a send queue finds the ticket. */
	shca_ticket_retire(ticket);
	/* So no timer is set again. Neither it nor the tie takes the PD's lock after these. */
	shca_lease_detach(ticket);
	shca_tie_undo(&vticket->tie);
	if (ticket->index)
		xa_erase(ticket->key.pd->keys, ticket->index);

	shca_quota_return(vticket->ibpd->device, SHCA_OBJ_TICKET, vticket->account);
	atomic_dec(&vticket->ibcq->usecnt);
	atomic_dec(&vticket->ibpd->usecnt);
	call_rcu(&vticket->ticket.key.rcu, retire_vticket);
}

static int destroy_object(struct ib_uobject *uobj, enum rdma_remove_reason why,
			  struct uverbs_attr_bundle *attrs)
{
	free_vticket(uobj->object);
	return 0;
}

static void creator_died(struct shca_tie *tie)
{
	shca_ticket_retire(tie->data);
}

static int UVERBS_HANDLER(SOFTHCA_METHOD_TICKET_CREATE)(struct uverbs_attr_bundle *attrs)
{
	struct ib_pd *ibpd = uverbs_attr_get_obj(attrs, SOFTHCA_ATTR_TICKET_PD);
	struct ib_cq *ibcq = uverbs_attr_get_obj(attrs, SOFTHCA_ATTR_TICKET_CQ);
	struct shca_owner creator = shca_owner_current();
	struct shca_vticket *vticket;
	int err;

	vticket = kzalloc_obj(*vticket, GFP_KERNEL_ACCOUNT);
	if (!vticket)
		return -ENOMEM;
	err = shca_quota_take(ibpd->device, SHCA_OBJ_TICKET, true, &vticket->account);
	if (err) {
		kfree(vticket);
		return err;
	}
	vticket->ibpd = ibpd;
	vticket->ibcq = ibcq;
	atomic_inc(&ibpd->usecnt);
	atomic_inc(&ibcq->usecnt);
	shca_ticket_init(&vticket->ticket, &to_vpd(ibpd)->pd, &to_vcq(ibcq)->cq);
	shca_lease_attach(&vticket->ticket);
	vticket->tie.died = creator_died;
	vticket->tie.data = &vticket->ticket;

	err = shca_tie_make(&vticket->tie, &creator) ?: issue_keys(vticket, attrs);
	if (err) {
		free_vticket(vticket);
		return err;
	}
	uverbs_attr_get_uobject(attrs, SOFTHCA_ATTR_TICKET_HANDLE)->object = vticket;
	uverbs_finalize_uobj_create(attrs, SOFTHCA_ATTR_TICKET_HANDLE);
	return 0;
}

static int UVERBS_HANDLER(SOFTHCA_METHOD_TICKET_ISSUE)(struct uverbs_attr_bundle *attrs)
{
	return issue_keys(get_vticket(attrs), attrs);
}

static int UVERBS_HANDLER(SOFTHCA_METHOD_TICKET_ARM)(struct uverbs_attr_bundle *attrs)
{
	struct shca_ticket *ticket = &get_vticket(attrs)->ticket;
	struct softhca_arm arm;
	int err;

	err = uverbs_copy_from_or_zero(&arm, attrs, SOFTHCA_ATTR_TICKET_ARM);
	if (err)
		return err;
	local_bh_disable();
	rcu_read_lock();
	err = shca_ticket_arm(ticket->key.pd, ticket, &arm);
	rcu_read_unlock();
	local_bh_enable();
	return err;
}

static int UVERBS_HANDLER(SOFTHCA_METHOD_TICKET_EXTEND)(struct uverbs_attr_bundle *attrs)
{
	u64 lease_ns;
	u32 key;

	return uverbs_copy_from(&key, attrs, SOFTHCA_ATTR_TICKET_KEY) ?:
	       uverbs_copy_from(&lease_ns, attrs, SOFTHCA_ATTR_TICKET_LEASE) ?:
	       shca_ticket_extend(&get_vticket(attrs)->ticket, key, lease_ns);
}

static int UVERBS_HANDLER(SOFTHCA_METHOD_TICKET_REVOKE)(struct uverbs_attr_bundle *attrs)
{
	u32 key;
	int err;

	err = uverbs_copy_from(&key, attrs, SOFTHCA_ATTR_TICKET_KEY);
	if (!err)
		shca_ticket_revoke(&get_vticket(attrs)->ticket, key);
	return err;
}

#define HANDLE(access) \
	UVERBS_ATTR_IDR(SOFTHCA_ATTR_TICKET_HANDLE, SOFTHCA_OBJECT_TICKET, access, UA_MANDATORY)
#define KEY_IN UVERBS_ATTR_PTR_IN(SOFTHCA_ATTR_TICKET_KEY, UVERBS_ATTR_TYPE(u32), UA_MANDATORY)
#define KEYS_OUT \
	UVERBS_ATTR_PTR_OUT(SOFTHCA_ATTR_TICKET_RESP_KEYS, \
			    UVERBS_ATTR_STRUCT(struct softhca_ticket_keys, key), UA_MANDATORY)

DECLARE_UVERBS_NAMED_METHOD(SOFTHCA_METHOD_TICKET_CREATE, HANDLE(UVERBS_ACCESS_NEW),
			    UVERBS_ATTR_IDR(SOFTHCA_ATTR_TICKET_PD, UVERBS_OBJECT_PD,
					    UVERBS_ACCESS_READ, UA_MANDATORY),
			    UVERBS_ATTR_IDR(SOFTHCA_ATTR_TICKET_CQ, UVERBS_OBJECT_CQ,
					    UVERBS_ACCESS_READ, UA_MANDATORY),
			    KEYS_OUT);

DECLARE_UVERBS_NAMED_METHOD_DESTROY(SOFTHCA_METHOD_TICKET_DESTROY, HANDLE(UVERBS_ACCESS_DESTROY));

DECLARE_UVERBS_NAMED_METHOD(SOFTHCA_METHOD_TICKET_ISSUE, HANDLE(UVERBS_ACCESS_READ), KEYS_OUT);

DECLARE_UVERBS_NAMED_METHOD(SOFTHCA_METHOD_TICKET_ARM, HANDLE(UVERBS_ACCESS_READ),
			    UVERBS_ATTR_PTR_IN(SOFTHCA_ATTR_TICKET_ARM,
					       UVERBS_ATTR_STRUCT(struct softhca_arm, flags),
					       UA_MANDATORY));

DECLARE_UVERBS_NAMED_METHOD(SOFTHCA_METHOD_TICKET_EXTEND, HANDLE(UVERBS_ACCESS_READ), KEY_IN,
			    UVERBS_ATTR_PTR_IN(SOFTHCA_ATTR_TICKET_LEASE, UVERBS_ATTR_TYPE(u64),
					       UA_MANDATORY));

DECLARE_UVERBS_NAMED_METHOD(SOFTHCA_METHOD_TICKET_REVOKE, HANDLE(UVERBS_ACCESS_READ), KEY_IN);

DECLARE_UVERBS_NAMED_OBJECT(SOFTHCA_OBJECT_TICKET, UVERBS_TYPE_ALLOC_IDR(destroy_object),
			    &UVERBS_METHOD(SOFTHCA_METHOD_TICKET_CREATE),
			    &UVERBS_METHOD(SOFTHCA_METHOD_TICKET_DESTROY),
			    &UVERBS_METHOD(SOFTHCA_METHOD_TICKET_ISSUE),
			    &UVERBS_METHOD(SOFTHCA_METHOD_TICKET_ARM),
			    &UVERBS_METHOD(SOFTHCA_METHOD_TICKET_EXTEND),
			    &UVERBS_METHOD(SOFTHCA_METHOD_TICKET_REVOKE));

const struct uapi_definition shca_ticket_defs[] = {
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(SOFTHCA_OBJECT_TICKET),
	{}
};
