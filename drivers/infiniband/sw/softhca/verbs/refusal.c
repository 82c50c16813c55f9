// SPDX-License-Identifier: GPL-2.0
/* Why a verb was refused. A function that takes the error returns it, to be passed on. */
#include <rdma/ib_cache.h>

#include "verbs/verbs.h"

#define PATH_MASK (IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN)

static void __printf(2, 0) tell_all(struct shca_story *story, const char *format, va_list args)
{
	story->len = vscnprintf(story->text, sizeof(story->text), format, args);
}

int shca_refuse_creation(struct ib_device *ibdev, int err, const char *format, ...)
{
	struct shca_note note = { &to_device(ibdev)->port.hca, NULL, SHCA_NOTE_CREATE, -err };
	struct shca_story story;
	va_list args;

	va_start(args, format);
	tell_all(&story, format, args);
	va_end(args);
	shca_journal_add_for_caller(&note, &story);
	return err;
}

int shca_refuse_modify(struct shca_vqp *vqp, int err, const char *format, ...)
{
	struct shca_note note = { vqp->qp->hca, vqp->qp, SHCA_NOTE_MODIFY, -err };
	struct shca_story story;
	va_list args;

	lockdep_assert_held(&vqp->lock);

	va_start(args, format);
	tell_all(&story, format, args);
	va_end(args);
	shca_env_note(&note, &story);
	shca_qp_memory_of(vqp)->refusal_told = true;
	return err;
}

/* ib_core keeps its table to itself, and says only whether a mask is right (IBA 11.2.4.2). */
static int required(enum ib_qp_state from, enum ib_qp_state to, enum ib_qp_type type)
{
	bool datagram = type == IB_QPT_UD || type == IB_QPT_GSI;
	bool sends = type == IB_QPT_RC || type == IB_QPT_XRC_INI;
	bool answers = type == IB_QPT_RC || type == IB_QPT_XRC_TGT;

	if (from == IB_QPS_RESET && to == IB_QPS_INIT)
		return IB_QP_PKEY_INDEX | (type == IB_QPT_GSI ? 0 : IB_QP_PORT) |
		       (datagram ? IB_QP_QKEY : IB_QP_ACCESS_FLAGS);
	if (from == IB_QPS_INIT && to == IB_QPS_RTR && !datagram)
		return PATH_MASK | (answers ? IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER : 0);
	if (from == IB_QPS_RTR && to == IB_QPS_RTS)
		return IB_QP_SQ_PSN | (sends || answers ? IB_QP_TIMEOUT : 0) |
		       (sends ? IB_QP_RETRY_CNT | IB_QP_RNR_RETRY | IB_QP_MAX_QP_RD_ATOMIC : 0);
	return 0;
}

static void tell_mask(struct shca_story *story, const char *before, unsigned long mask)
{
	static const char * const names[] = {
		"STATE", "CUR_STATE", "EN_SQD_ASYNC_NOTIFY", "ACCESS_FLAGS", "PKEY_INDEX", "PORT",
		"QKEY", "AV", "PATH_MTU", "TIMEOUT", "RETRY_CNT", "RNR_RETRY", "RQ_PSN",
		"MAX_QP_RD_ATOMIC", "ALT_PATH", "MIN_RNR_TIMER", "SQ_PSN", "MAX_DEST_RD_ATOMIC",
		"PATH_MIG_STATE", "CAP", "DEST_QPN",
	};
	int bit;

	for_each_set_bit(bit, &mask, ARRAY_SIZE(names)) {
		shca_tell(story, "%sIBV_QP_%s", before, names[bit]);
		before = "|";
	}
}

int shca_refuse_transition(struct shca_vqp *vqp, enum ib_qp_state from, enum ib_qp_state to,
			   int mask)
{
	enum ib_qp_type type = vqp->ibqp.qp_type;
	int needed = required(from, to, type), surplus = 0, bit;
	struct shca_story story = {};

	if (to > IB_QPS_ERR || !ib_modify_qp_is_ok(from, to, type, needed))
		return shca_refuse_modify(vqp, -EINVAL, "a QP can't go from %s to %s",
					  shca_state_name(from), shca_state_name(to));
	for (bit = 1; bit & IB_QP_ATTR_STANDARD_BITS; bit <<= 1)
		if (mask & bit && !ib_modify_qp_is_ok(from, to, type, needed | bit))
			surplus |= bit;
	tell_mask(&story, " needs ", needed & ~mask);
	tell_mask(&story, story.len ? ", and doesn't take " : " doesn't take ", surplus);
	return shca_refuse_modify(vqp, -EINVAL, "%s to %s of %s%s", shca_state_name(from),
				  shca_state_name(to), shca_service_name(vqp->qp->service),
				  story.text);
}

static void explain_path(struct shca_vqp *vqp, int err, const struct softhca_refused_modify *modify)
{
	const struct ib_gid_attr *sgid = rdma_get_gid_attr(vqp->ibqp.device, SHCA_PORT_NUM,
							   modify->sgid_index);
	struct shca_story path = {};

	if (IS_ERR(sgid)) {
		shca_refuse_modify(vqp, err, "sgid_index is %u, and the port has no such GID",
				   modify->sgid_index);
		return;
	}
	shca_tell_gid(&path, sgid->gid.raw);
	shca_tell(&path, " to ");
	shca_tell_gid(&path, modify->dgid);
	rdma_put_gid_attr(sgid);
	shca_refuse_modify(vqp, err, "there is no way from %s: %s", path.text,
			   "the two are of different IP versions, or no neighbour answers");
}

/* ib_core refuses some modifies before it asks us, and so only the provider can tell of them. */
void shca_explain_core_refusal(struct shca_vqp *vqp, const struct softhca_refused_modify *modify)
{
	struct shca_qp_memory *memory = shca_qp_memory_of(vqp);
	bool has_path = modify->mask & IB_QP_AV;
	int err = -(int)modify->error;

	guard(mutex)(&vqp->lock);

	if (memory->refusal_told)
		goto out;
	if (modify->port != SHCA_PORT_NUM)
		shca_refuse_modify(vqp, err, "port_num is %u, and the only port is 1",
				   modify->port);
	else if (modify->mask & IB_QP_ALT_PATH)
		shca_refuse_modify(vqp, err, "RoCE has no alternate path");
	else if (has_path && !modify->is_global)
		shca_refuse_modify(vqp, err, "ah_attr.is_global is 0, and RoCE needs a GRH");
	else if (has_path)
		explain_path(vqp, err, modify);
	else if (err == -EPERM)
		shca_refuse_modify(vqp, err, "a Q_Key with its top bit set needs CAP_NET_RAW");
	else
		shca_refuse_modify(vqp, err, "ib_core refused the attributes of mask 0x%x",
				   modify->mask);
out:
	memory->refusal_told = false;
}

/* An event of the whole device, for each process that has it open. */
void shca_explain_to_all(struct shca_device *dev, enum ib_event_type event, const char *cause)
{
	struct shca_note note = { &dev->port.hca, NULL, SHCA_NOTE_EVENT, event };
	struct shca_account *account = NULL;
	struct shca_story story = {};

	shca_tell(&story, "%s", cause);
	while ((account = shca_account_next(dev->ledger, account)))
		if (atomic_read(&account->objects[SHCA_OBJ_CONTEXT]))
			shca_journal_add(&note, account, &story);
}
