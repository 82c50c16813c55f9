// SPDX-License-Identifier: GPL-2.0
/* Regions, windows, device memory, exports and tickets. */
#include "call.h"

#define RIGHTS (IB_UVERBS_ACCESS_LOCAL_WRITE | REMOTE_RIGHTS)
#define MW_TYPES 2

/* Newer than the guest's headers. */
enum { UVERBS_METHOD_REG_MR = 5 };
enum {
	REG_MR_HANDLE, REG_MR_PD, REG_MR_DMA_HANDLE, REG_MR_IOVA, REG_MR_ADDR, REG_MR_LENGTH,
	REG_MR_ACCESS, REG_MR_FD, REG_MR_FD_OFFSET, REG_MR_RESP_LKEY, REG_MR_RESP_RKEY,
};

enum { REREG_TRANSLATION = 1, REREG_PD = 2, REREG_ACCESS = 4 };

static uint32_t some_rights(void)
{
	return one_in(8) ? IB_UVERBS_ACCESS_REMOTE_READ * below(2) : RIGHTS;
}

/* A range of the program's memory, in call->object. Returns the access flags. */
static uint32_t choose_range(struct call *call, enum kind kind)
{
	struct object *mr = &call->object;
	uint32_t access = some_rights() | IB_UVERBS_ACCESS_MW_BIND;

	mr->start = DATA + (one_in(2) ? 0 : below(DATA_BYTES / 2));
	mr->length = DATA_BYTES / 2;
	if (kind != PAGED_MR)
		return access;
	if (one_in(3))
		mr->length = 2 * DATA_BYTES;
	return access | IB_UVERBS_ACCESS_ON_DEMAND;
}

static void reg_mr(struct call *call)
{
	struct ib_uverbs_reg_mr *cmd = command(call, struct ib_uverbs_reg_mr);
	struct ib_uverbs_reg_mr_resp *resp = response(call, struct ib_uverbs_reg_mr_resp);

	makes(call, choose_kind(call, PROCESS_MR), &resp->mr_handle);
	call->number = &resp->lkey;
	refer(call, &cmd->pd_handle, PD);
	cmd->access_flags = choose_range(call, call->object.kind);
	cmd->start = call->object.start;
	cmd->length = call->object.length;
	if (call->object.kind == PAGED_MR && one_in(3)) {
		cmd->start = 0;
		cmd->length = UINT64_MAX;
	}
	cmd->hca_va = cmd->start;
	add_empty_driver_data(call);
}

static void reg_mr_method(struct call *call)
{
	makes(call, choose_kind(call, PROCESS_MR | FOREIGN_MR),
	      add_new_handle(call, REG_MR_HANDLE));
	add_handle(call, REG_MR_PD, PD);
	if (call->object.kind == FOREIGN_MR) {
		call->object.length = add_handle(call, REG_MR_FD, UDMABUF | EXPORT).length;
		add_u64(call, REG_MR_FD_OFFSET, 0);
		add_u32(call, REG_MR_ACCESS, some_rights());
	} else {
		add_u32(call, REG_MR_ACCESS, choose_range(call, call->object.kind));
		add_u64(call, REG_MR_ADDR, call->object.start);
		add_empty_driver_data(call);
	}
	add_u64(call, REG_MR_IOVA, call->object.start);
	add_u64(call, REG_MR_LENGTH, call->object.length);
	call->number = add_output(call, REG_MR_RESP_LKEY, sizeof(uint32_t));
	add_output(call, REG_MR_RESP_RKEY, sizeof(uint32_t));
}

static void rereg_mr(struct call *call)
{
	struct ib_uverbs_rereg_mr *cmd = command(call, struct ib_uverbs_rereg_mr);

	call->number = &response(call, struct ib_uverbs_rereg_mr_resp)->lkey;
	refer(call, &cmd->mr_handle, one_in(8) ? MR : PROCESS_MR);
	affects(call, CHANGES);
	cmd->flags = 1 + below(REREG_TRANSLATION | REREG_PD | REREG_ACCESS);
	if (cmd->flags & REREG_PD)
		refer(call, &cmd->pd_handle, PD);
	cmd->access_flags = choose_range(call, choose_kind(call, PROCESS_MR));
	cmd->start = call->object.start;
	cmd->hca_va = cmd->start;
	cmd->length = call->object.length;
	if (!(cmd->flags & REREG_TRANSLATION))
		call->object.length = 0;
	add_empty_driver_data(call);
}

static void query_mr(struct call *call)
{
	add_handle(call, UVERBS_ATTR_QUERY_MR_HANDLE, MR);
	add_output(call, UVERBS_ATTR_QUERY_MR_RESP_LKEY, sizeof(uint32_t));
	add_output(call, UVERBS_ATTR_QUERY_MR_RESP_RKEY, sizeof(uint32_t));
	add_output(call, UVERBS_ATTR_QUERY_MR_RESP_LENGTH, sizeof(uint64_t));
	add_output(call, UVERBS_ATTR_QUERY_MR_RESP_IOVA, sizeof(uint64_t));
}

static void advise_mr(struct call *call)
{
	int count = 1 + below(3);
	struct ib_uverbs_sge *sge = add_input(call, UVERBS_ATTR_ADVISE_MR_SGE_LIST,
					      count * sizeof(*sge));

	add_handle(call, UVERBS_ATTR_ADVISE_MR_PD_HANDLE, PD);
	add_u64(call, UVERBS_ATTR_ADVISE_MR_ADVICE, below(3));
	add_u32(call, UVERBS_ATTR_ADVISE_MR_FLAGS, below(2));
	while (count--) {
		struct object mr = need(call->context, one_in(8) ? MR : PAGED_MR | IMPORT);

		sge[count] = (struct ib_uverbs_sge) { mr.start, below(mr.length), mr.number };
	}
}

static void alloc_mw(struct call *call)
{
	struct ib_uverbs_alloc_mw *cmd = command(call, struct ib_uverbs_alloc_mw);
	struct ib_uverbs_alloc_mw_resp *resp = response(call, struct ib_uverbs_alloc_mw_resp);

	makes(call, MW, &resp->mw_handle);
	call->number = &resp->rkey;
	refer(call, &cmd->pd_handle, PD);
	cmd->mw_type = 1 + below(MW_TYPES);
	add_empty_driver_data(call);
}

static void alloc_dm(struct call *call)
{
	makes(call, DM, add_new_handle(call, UVERBS_ATTR_ALLOC_DM_HANDLE));
	call->object.length = 1 + below(3 * PAGE);
	add_u64(call, UVERBS_ATTR_ALLOC_DM_LENGTH, call->object.length);
	add_u32(call, UVERBS_ATTR_ALLOC_DM_ALIGNMENT, below(8));
}

static void query_dm(struct call *call)
{
	struct softhca_dm_info *info;

	add_handle(call, SOFTHCA_ATTR_DM_QUERY_HANDLE, DM);
	affects(call, CHANGES);
	info = add_our_output(call, SOFTHCA_ATTR_DM_QUERY_RESP_INFO, sizeof(*info),
			      offsetof(typeof(*info), reserved));
	call->ring_info[MAIN_RING] = &info->mi;
}

static void reg_dm_mr(struct call *call)
{
	uint64_t whole = add_handle(call, UVERBS_ATTR_REG_DM_MR_DM_HANDLE, DM).length;
	uint64_t offset = below(whole / 2);

	makes(call, DM_MR, add_new_handle(call, UVERBS_ATTR_REG_DM_MR_HANDLE));
	call->object.length = whole - offset;
	add_handle(call, UVERBS_ATTR_REG_DM_MR_PD_HANDLE, PD);
	add_u64(call, UVERBS_ATTR_REG_DM_MR_OFFSET, offset);
	add_u64(call, UVERBS_ATTR_REG_DM_MR_LENGTH, call->object.length);
	add_u32(call, UVERBS_ATTR_REG_DM_MR_ACCESS_FLAGS,
		some_rights() | IB_UVERBS_ACCESS_ZERO_BASED | IB_UVERBS_ACCESS_MW_BIND);
	call->number = add_output(call, UVERBS_ATTR_REG_DM_MR_RESP_LKEY, sizeof(uint32_t));
	add_output(call, UVERBS_ATTR_REG_DM_MR_RESP_RKEY, sizeof(uint32_t));
}

static void reg_dmabuf_mr(struct call *call)
{
	enum kind kind = choose_kind(call, IMPORT | FOREIGN_MR);
	uint32_t *fd = add_input(call, UVERBS_ATTR_REG_DMABUF_MR_FD, sizeof(*fd));
	uint64_t whole = refer(call, fd, kind == IMPORT ? EXPORT : UDMABUF).length;
	uint64_t offset = one_in(2) ? 0 : below(whole / 2);

	makes(call, kind, add_new_handle(call, UVERBS_ATTR_REG_DMABUF_MR_HANDLE));
	call->object.start = offset;
	call->object.length = whole - offset;
	add_handle(call, UVERBS_ATTR_REG_DMABUF_MR_PD_HANDLE, PD);
	add_u64(call, UVERBS_ATTR_REG_DMABUF_MR_OFFSET, offset);
	add_u64(call, UVERBS_ATTR_REG_DMABUF_MR_LENGTH, call->object.length);
	add_u64(call, UVERBS_ATTR_REG_DMABUF_MR_IOVA, offset);
	add_u32(call, UVERBS_ATTR_REG_DMABUF_MR_ACCESS_FLAGS, some_rights());
	call->number = add_output(call, UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY, sizeof(uint32_t));
	add_output(call, UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY, sizeof(uint32_t));
}

static void export_mr(struct call *call)
{
	struct object mr = add_handle(call, SOFTHCA_ATTR_MR_EXPORT_HANDLE, MR);
	struct softhca_export_cmd *cmd;

	cmd = add_our_input(call, SOFTHCA_ATTR_MR_EXPORT_CMD, sizeof(*cmd),
			    offsetof(typeof(*cmd), reserved));
	cmd->offset = below(mr.length / 2);
	cmd->length = mr.length - cmd->offset;
	cmd->access = some_rights();
	cmd->flags = one_in(3) ? SOFTHCA_EXPORT_OUTLIVE_OWNER : 0;
	makes(call, EXPORT, add_our_output(call, SOFTHCA_ATTR_MR_EXPORT_RESP_FD, 4, 4));
	call->object.length = cmd->length;
	/* The MR, for a revocation to name. */
	call->object.number = mr.handle;
}

static void revoke_export(struct call *call)
{
	uint32_t *mr = add_new_handle(call, SOFTHCA_ATTR_MR_REVOKE_HANDLE);

	if (one_in(3))
		refer(call, mr, MR);
	else
		*mr = refer(call, add_input(call, SOFTHCA_ATTR_MR_REVOKE_FD, 4), EXPORT).number;
}

static void watch_import(struct call *call)
{
	add_handle(call, SOFTHCA_ATTR_MR_WATCH_HANDLE, IMPORT);
	makes(call, WATCH, add_our_output(call, SOFTHCA_ATTR_MR_WATCH_RESP_FD, 4, 4));
}

static void fence_mr(struct call *call)
{
	add_handle(call, SOFTHCA_ATTR_MR_FENCE_HANDLE, MR);
}

/* A ticket's number is one of its keys. It can be armed once, and then takes a new issue. */
static void add_keys(struct call *call)
{
	struct softhca_ticket_keys *keys = add_our_output(call, SOFTHCA_ATTR_TICKET_RESP_KEYS,
							  sizeof(*keys), sizeof(keys->key));

	call->number = &keys->key[below(SOFTHCA_TICKET_KEYS)];
}

static void create_ticket(struct call *call)
{
	makes(call, TICKET, add_new_handle(call, SOFTHCA_ATTR_TICKET_HANDLE));
	add_handle(call, SOFTHCA_ATTR_TICKET_PD, PD);
	add_handle(call, SOFTHCA_ATTR_TICKET_CQ, CQ);
	add_keys(call);
}

static void destroy_ticket(struct call *call)
{
	add_handle(call, SOFTHCA_ATTR_TICKET_HANDLE, TICKET);
	affects(call, DESTROYS);
}

static void issue_keys(struct call *call)
{
	add_handle(call, SOFTHCA_ATTR_TICKET_HANDLE, TICKET);
	affects(call, CHANGES);
	add_keys(call);
}

static uint64_t some_lease(void)
{
	return 1UL << (10 + below(24));
}

void describe_arm(struct softhca_arm *arm, const struct object *ticket)
{
	struct object mr = need(ticket->context, MR);

	*arm = (struct softhca_arm) {
		.addr = mr.start,
		.length = mr.length,
		.lease_ns = one_in(4) ? 0 : some_lease(),
		.key = ticket->number,
		.lkey = mr.number,
		.access = REMOTE_RIGHTS,
		.flags = below(4),
	};
}

static void arm_ticket(struct call *call)
{
	struct object ticket = add_handle(call, SOFTHCA_ATTR_TICKET_HANDLE, TICKET);

	describe_arm(add_our_input(call, SOFTHCA_ATTR_TICKET_ARM, sizeof(struct softhca_arm),
				   offsetof(struct softhca_arm, reserved)), &ticket);
}

static void revoke_key(struct call *call)
{
	add_u32(call, SOFTHCA_ATTR_TICKET_KEY,
		add_handle(call, SOFTHCA_ATTR_TICKET_HANDLE, TICKET).number);
}

static void extend_key(struct call *call)
{
	revoke_key(call);
	add_u64(call, SOFTHCA_ATTR_TICKET_LEASE, some_lease());
}

#define ON_MR(name, ...)	{ #name, METHOD, UVERBS_OBJECT_MR, name, __VA_ARGS__ }
#define ON_TICKET(name, ...) \
	{ #name, METHOD, SOFTHCA_OBJECT_TICKET, name, __VA_ARGS__, NATIVE_ONLY }

const struct verb memory_verbs[] = {
	COMMAND(REG_MR, reg_mr, 6, 0),
	ON_MR(UVERBS_METHOD_REG_MR, reg_mr_method, 3, RECENT),
	COMMAND(REREG_MR, rereg_mr, 6, 0),
	ON_MR(UVERBS_METHOD_QUERY_MR, query_mr, 1, 0),
	ON_MR(UVERBS_METHOD_ADVISE_MR, advise_mr, 4, 0),
	COMMAND(ALLOC_MW, alloc_mw, 2, 0),
	IOCTL(UVERBS_OBJECT_DM, UVERBS_METHOD_DM_ALLOC, alloc_dm, 2, NATIVE_ONLY),
	IOCTL(UVERBS_OBJECT_DM, SOFTHCA_METHOD_DM_QUERY, query_dm, 2, NATIVE_ONLY),
	ON_MR(UVERBS_METHOD_DM_MR_REG, reg_dm_mr, 2, NATIVE_ONLY),
	ON_MR(UVERBS_METHOD_REG_DMABUF_MR, reg_dmabuf_mr, 6, 0),
	ON_MR(SOFTHCA_METHOD_MR_EXPORT, export_mr, 6, NATIVE_ONLY),
	ON_MR(SOFTHCA_METHOD_MR_REVOKE, revoke_export, 2, NATIVE_ONLY),
	ON_MR(SOFTHCA_METHOD_MR_WATCH, watch_import, 2, NATIVE_ONLY),
	ON_MR(SOFTHCA_METHOD_MR_FENCE, fence_mr, 1, NATIVE_ONLY),
	ON_TICKET(SOFTHCA_METHOD_TICKET_CREATE, create_ticket, 3),
	ON_TICKET(SOFTHCA_METHOD_TICKET_DESTROY, destroy_ticket, 2),
	ON_TICKET(SOFTHCA_METHOD_TICKET_ISSUE, issue_keys, 3),
	ON_TICKET(SOFTHCA_METHOD_TICKET_ARM, arm_ticket, 6),
	ON_TICKET(SOFTHCA_METHOD_TICKET_EXTEND, extend_key, 4),
	ON_TICKET(SOFTHCA_METHOD_TICKET_REVOKE, revoke_key, 2),
	{}
};
