// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The direct verbs for keys that end, and for a connection that outlives a bad one. */
#include <assert.h>

#include "dv.h"

/* Flags and reasons pass between the program and the kernel as they are. */
static_assert((int)SOFTHCADV_ARM_MANY_USES == SOFTHCA_ARM_MANY_USES);
static_assert((int)SOFTHCADV_ARM_ZERO_BASED == SOFTHCA_ARM_ZERO_BASED);
static_assert((int)SOFTHCADV_KEY_USED == SOFTHCA_KEY_USED);
static_assert((int)SOFTHCADV_KEY_EXPIRED == SOFTHCA_KEY_EXPIRED);
static_assert((int)SOFTHCADV_KEY_REVOKED == SOFTHCA_KEY_REVOKED);
static_assert((int)SOFTHCADV_KEY_CUT_OFF == SOFTHCA_KEY_CUT_OFF);
static_assert(SOFTHCADV_WC_KEY_END == SOFTHCA_WC_KEY_END);
static_assert(SOFTHCADV_MAX_ONCE_READ <= SOFTHCA_MAX_ONCE_READ);
static_assert(SOFTHCADV_MAX_LEASE_NS <= SOFTHCA_MAX_LEASE_NS);

static_assert(sizeof(struct softhcadv_key_end) == 64, "its size is promised");
static_assert(sizeof(void *) != 8 || (sizeof(struct softhcadv_ticket_attr) == 64 &&
				      sizeof(struct softhcadv_arm_attr) == 96),
	      "their sizes are promised");

#define ARM_FLAGS (SOFTHCADV_ARM_MANY_USES | SOFTHCADV_ARM_ZERO_BASED)

struct softhcadv_ticket {
	struct ibv_context *context;
	uint32_t handle;
	/* Covers the rest. It is held across system calls, so it doesn't spin. */
	pthread_mutex_t lock;
	/* The first of @keys that no program has been told. */
	uint32_t next;
	struct softhca_ticket_keys keys;
};

static int result(int err)
{
	if (err)
		errno = err;
	return err;
}

/* Another driver may give our method numbers a meaning of its own. */
static int execute_if_ours(struct ibv_context *context, struct ibv_command_buffer *cmd)
{
	return softhcadv_is_supported(context->device) ? execute_ioctl(context, cmd) : EOPNOTSUPP;
}

static bool is_clear(const void *reserved, size_t size)
{
	const uint64_t *words = reserved;
	uint64_t bits = 0;

	for (size_t i = 0; i < size / sizeof(*words); i++)
		bits |= words[i];
	return !bits;
}

struct softhcadv_ticket *softhcadv_create_ticket(struct ibv_pd *pd,
						 const struct softhcadv_ticket_attr *attr)
{
	DECLARE_COMMAND_BUFFER(cmd, SOFTHCA_OBJECT_TICKET, SOFTHCA_METHOD_TICKET_CREATE, 4);
	struct softhcadv_ticket *ticket;
	struct ib_uverbs_attr *handle;
	int err;

	if (attr->comp_mask || !is_clear(attr->reserved, sizeof(attr->reserved)))
		return shca_create_failed(NULL, EOPNOTSUPP);
	/* In this context, another context's handle would name some other CQ. */
	if (!attr->cq || attr->cq->context != pd->context)
		return shca_create_failed(NULL, EINVAL);

	ticket = calloc(1, sizeof(*ticket));
	if (!ticket)
		return NULL;

	handle = fill_attr_out_obj(cmd, SOFTHCA_ATTR_TICKET_HANDLE);
	fill_attr_in_obj(cmd, SOFTHCA_ATTR_TICKET_PD, pd->handle);
	fill_attr_in_obj(cmd, SOFTHCA_ATTR_TICKET_CQ, attr->cq->handle);
	fill_attr_out_ptr(cmd, SOFTHCA_ATTR_TICKET_RESP_KEYS, &ticket->keys);
	err = execute_if_ours(pd->context, cmd);
	if (err)
		return shca_create_failed(ticket, err);

	ticket->context = pd->context;
	ticket->handle = read_attr_obj(SOFTHCA_ATTR_TICKET_HANDLE, handle);
	pthread_mutex_init(&ticket->lock, NULL);
	return ticket;
}

int softhcadv_destroy_ticket(struct softhcadv_ticket *ticket)
{
	DECLARE_COMMAND_BUFFER(cmd, SOFTHCA_OBJECT_TICKET, SOFTHCA_METHOD_TICKET_DESTROY, 1);
	int err;

	fill_attr_in_obj(cmd, SOFTHCA_ATTR_TICKET_HANDLE, ticket->handle);
	err = shca_destroy_result(execute_ioctl(ticket->context, cmd));
	if (err)
		return result(err);

	pthread_mutex_destroy(&ticket->lock);
	free(ticket);
	return 0;
}

static int issue_keys(struct softhcadv_ticket *ticket)
{
	DECLARE_COMMAND_BUFFER(cmd, SOFTHCA_OBJECT_TICKET, SOFTHCA_METHOD_TICKET_ISSUE, 2);
	int err;

	fill_attr_in_obj(cmd, SOFTHCA_ATTR_TICKET_HANDLE, ticket->handle);
	fill_attr_out_ptr(cmd, SOFTHCA_ATTR_TICKET_RESP_KEYS, &ticket->keys);
	err = execute_ioctl(ticket->context, cmd);
	if (!err)
		ticket->next = 0;
	return err;
}

/* Under the ticket's lock. The caller moves ticket->next on if it gives the key out. */
static int prepare_arm(struct softhcadv_ticket *ticket, const struct softhcadv_arm_attr *attr,
		       struct softhca_arm *arm)
{
	int err;

	if (attr->comp_mask || (attr->flags & ~ARM_FLAGS) ||
	    !is_clear(attr->reserved, sizeof(attr->reserved)))
		return EOPNOTSUPP;
	/* On this device, another device's lkey could name some other region. */
	if (!attr->mr || attr->mr->context != ticket->context)
		return EINVAL;

	if (unlikely(ticket->next == SOFTHCA_TICKET_KEYS)) {
		err = issue_keys(ticket);
		if (err)
			return err;
	}

	*arm = (struct softhca_arm){
		.end_wr_id = attr->end_wr_id,
		.addr = attr->addr,
		.length = attr->length,
		.lease_ns = attr->lease_ns,
		.key = ticket->keys.key[ticket->next],
		.lkey = attr->mr->lkey,
		.access = attr->access,
		.flags = attr->flags,
	};
	return 0;
}

static int execute_arm(struct softhcadv_ticket *ticket, const struct softhca_arm *arm)
{
	DECLARE_COMMAND_BUFFER(cmd, SOFTHCA_OBJECT_TICKET, SOFTHCA_METHOD_TICKET_ARM, 2);

	fill_attr_in_obj(cmd, SOFTHCA_ATTR_TICKET_HANDLE, ticket->handle);
	fill_attr_in_ptr(cmd, SOFTHCA_ATTR_TICKET_ARM, arm);
	return execute_ioctl(ticket->context, cmd);
}

int softhcadv_arm_ticket(struct softhcadv_ticket *ticket, const struct softhcadv_arm_attr *attr,
			 uint32_t *rkey)
{
	struct softhca_arm arm;
	int err;

	pthread_mutex_lock(&ticket->lock);
	err = prepare_arm(ticket, attr, &arm) ?: execute_arm(ticket, &arm);
	if (!err)
		*rkey = ticket->keys.key[ticket->next++];
	pthread_mutex_unlock(&ticket->lock);
	return result(err);
}

/* A key stays given out if its batch is aborted: the kernel lets any key be left out. */
int softhcadv_wr_arm_ticket(struct ibv_qp_ex *qp, struct softhcadv_ticket *ticket,
			    const struct softhcadv_arm_attr *attr, uint32_t *rkey)
{
	struct ibv_context *context = qp->qp_base.context;
	struct softhca_arm arm;
	int err;

	if (unlikely(context != ticket->context))
		return result(softhcadv_is_supported(context->device) ?
			      shca_wr_arm(qp, NULL, EINVAL) : EOPNOTSUPP);

	pthread_mutex_lock(&ticket->lock);
	err = shca_wr_arm(qp, &arm, prepare_arm(ticket, attr, &arm));
	if (!err)
		*rkey = ticket->keys.key[ticket->next++];
	pthread_mutex_unlock(&ticket->lock);
	return result(err);
}

int softhcadv_extend_key(struct softhcadv_ticket *ticket, uint32_t rkey, uint64_t lease_ns)
{
	DECLARE_COMMAND_BUFFER(cmd, SOFTHCA_OBJECT_TICKET, SOFTHCA_METHOD_TICKET_EXTEND, 3);

	fill_attr_in_obj(cmd, SOFTHCA_ATTR_TICKET_HANDLE, ticket->handle);
	fill_attr_in_uint32(cmd, SOFTHCA_ATTR_TICKET_KEY, rkey);
	fill_attr_in_uint64(cmd, SOFTHCA_ATTR_TICKET_LEASE, lease_ns);
	return result(execute_ioctl(ticket->context, cmd));
}

int softhcadv_revoke_key(struct softhcadv_ticket *ticket, uint32_t rkey)
{
	DECLARE_COMMAND_BUFFER(cmd, SOFTHCA_OBJECT_TICKET, SOFTHCA_METHOD_TICKET_REVOKE, 2);

	fill_attr_in_obj(cmd, SOFTHCA_ATTR_TICKET_HANDLE, ticket->handle);
	fill_attr_in_uint32(cmd, SOFTHCA_ATTR_TICKET_KEY, rkey);
	return result(execute_ioctl(ticket->context, cmd));
}

int softhcadv_fence_mr(struct ibv_mr *mr)
{
	DECLARE_COMMAND_BUFFER(cmd, UVERBS_OBJECT_MR, SOFTHCA_METHOD_MR_FENCE, 1);

	fill_attr_in_obj(cmd, SOFTHCA_ATTR_MR_FENCE_HANDLE, mr->handle);
	return result(execute_if_ours(mr->context, cmd));
}

/* The opcode of a completion that failed is undefined. */
bool softhcadv_wc_key_end(const struct ibv_wc *wc, struct softhcadv_key_end *end)
{
	if (wc->status != IBV_WC_SUCCESS || wc->opcode != SOFTHCADV_WC_KEY_END)
		return false;

	*end = (struct softhcadv_key_end){
		.wr_id = wc->wr_id,
		.rkey = wc->invalidated_rkey,
		.reason = wc->vendor_err,
		.qp_num = wc->qp_num,
		.byte_len = wc->byte_len,
	};
	return true;
}

bool softhcadv_wc_read_key_end(struct ibv_cq_ex *cq, struct softhcadv_key_end *end)
{
	return softhcadv_is_supported(cq->context->device) &&
	       softhcadv_wc_key_end(&to_shca_cq(ibv_cq_ex_to_cq(cq))->polled.wc, end);
}

int softhcadv_tolerate_bad_keys(struct ibv_qp *qp)
{
	DECLARE_COMMAND_BUFFER(cmd, UVERBS_OBJECT_QP, SOFTHCA_METHOD_QP_TOLERATE, 1);

	fill_attr_in_obj(cmd, SOFTHCA_ATTR_QP_TOLERATE_HANDLE, qp->handle);
	return result(execute_if_ours(qp->context, cmd));
}
