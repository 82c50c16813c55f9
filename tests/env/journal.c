// SPDX-License-Identifier: GPL-2.0
/* Explanations, captures and tracepoints, where a test finds them. There are no cgroups. */
#include "rig.h"

void shca_env_note(const struct shca_note *note, const struct shca_story *story)
{
	struct rig_qp *qp = note->qp ? note->qp->owner : NULL;

	CHECK_THAT(story->len && strlen(story->text) == story->len, "a story is empty or torn");
	TRACE("explained: %s", story->text);
	if (qp && note->kind == SHCA_NOTE_DROP)
		qp->drop = *story;
	else if (qp && !qp->error.len)
		qp->error = *story;
}

bool shca_env_note_repeats(const struct shca_note *note)
{
	return rig.notes_repeat;
}

bool shca_env_quote_peer(const struct shca_qp *qp, bool drops, u64 ns, struct shca_story *story)
{
	return false;
}

bool shca_env_in_cgroup(const struct shca_qp *qp, u64 id)
{
	return false;
}

void shca_env_capture(struct shca_hca *hca, const struct shca_frame *frame)
{
	rig.capture(frame);
}

void trace_softhca_post_send(u32 qpn, u64 wr_id, u8 verb, u32 len)
{
	if (rig.taken)
		rig.taken(qpn, false, wr_id);
}

void trace_softhca_post_recv(u32 qpn, u64 wr_id, u64 capacity)
{
	if (rig.taken)
		rig.taken(qpn, true, wr_id);
}

void trace_softhca_completion(u32 qpn, u64 wr_id, u8 opcode, u8 status, u32 len)
{
	if (rig.completed)
		rig.completed(qpn, opcode & IB_WC_RECV, wr_id, status);
}
