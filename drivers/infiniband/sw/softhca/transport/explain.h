/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Saying why something failed. Nothing is recorded ahead: once a check has
 * failed, these look again at what it looked at, so they cost nothing otherwise.
 */
#ifndef SHCA_TRANSPORT_EXPLAIN_H
#define SHCA_TRANSPORT_EXPLAIN_H

#include "transport/responder.h"

#define SHCA_STORY_LEN 320

struct shca_story {
	u32 len;
	char text[SHCA_STORY_LEN];
};

enum shca_note_kind {
	SHCA_NOTE_COMPLETION,	/* its code is a status */
	SHCA_NOTE_EVENT,	/* an event's type */
	SHCA_NOTE_MODIFY,	/* an errno, as for the next */
	SHCA_NOTE_CREATE,
	SHCA_NOTE_DROP,
	SHCA_NOTE_STRICT,
};

struct shca_note {
	struct shca_hca *hca;
	const struct shca_qp *qp;	/* NULL if it is nobody's */
	u8 kind;
	u8 code;
	bool has_request;
	u64 wr_id;
	u32 responder;		/* the QP whose peer would want to know, if any */
	const void *gist;	/* the same for all notes that are repeats of each other */
};

/* explain.c */
void __printf(2, 3) shca_tell(struct shca_story *story, const char *format, ...);
void shca_tell_time(struct shca_story *story, u64 ns);
void shca_tell_gid(struct shca_story *story, const u8 *gid);
void shca_tell_rights(struct shca_story *story, u32 access);
bool shca_tell_key(struct shca_story *story, const struct shca_accessor *who, u32 access,
		   const struct shca_sge *range);
void shca_tell_pieces(struct shca_story *story, const struct shca_accessor *who, u32 access,
		      const struct shca_sge *sge, u32 count);
const char *shca_verb_name(u8 verb);
const char *shca_service_name(u8 service);
const char *shca_state_name(enum ib_qp_state state);
void shca_explain_completion(struct shca_qp *qp, u64 wr_id, u8 status, bool is_receive,
			     const struct shca_story *story);
void shca_explain_flush(struct shca_qp *qp, u64 wr_id, bool is_receive);
void __printf(2, 3) shca_explain_drop(const struct shca_qp *qp, const char *format, ...);
void shca_explain_no_qp(struct shca_hca *hca, const struct shca_qp *sender,
			const struct shca_pkt *pkt);
void __printf(2, 3) shca_explain_stray(struct shca_hca *hca, const char *format, ...);

/* explain_request.c */
void shca_explain_request(struct shca_qp *qp, const struct shca_swr *wr, u8 status);
void shca_explain_stale(struct shca_qp *qp, const struct shca_pkt *response);

/* explain_refusal.c */
void shca_tell_refusal(struct shca_story *story, struct shca_qp *qp, const struct shca_pkt *run,
		       const struct shca_reply *reply, enum shca_outcome outcome);
void shca_explain_refused(struct shca_qp *qp, const struct shca_pkt *run,
			  const struct shca_reply *reply, enum shca_outcome outcome);
void shca_explain_stranger(struct shca_qp *qp, const struct shca_pkt *pkt);

#endif /* SHCA_TRANSPORT_EXPLAIN_H */
