/* SPDX-License-Identifier: GPL-2.0 */
/* A run with keys that end: an owner lends buffers, and clients on the other node use them. */
#ifndef SHCA_TESTS_LOANS_H
#define SHCA_TESTS_LOANS_H

#include "rig.h"

#define LOANS_MAX	8
#define LOANS_TICKETS	4
#define LOANS_CLIENTS	3
#define LOANS_USES	48

/* A key covers its buffer but for this much at each end. */
#define LOAN_MARGIN	8
/* What the owner stores once it has a buffer back. No other byte of a run has the top bit. */
#define SCRIBBLE	0xee

#define LOAN_RIGHTS (IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC)

enum meddling {
	LEAVE_ALONE,
	EXTEND,		/* which may shorten the lease, or lift it */
	REVOKE,
	REVOKE_EXPORT,	/* that the buffer was imported from */
};

/* One key, from its arm to its end. */
struct loan {
	u32 ticket;		/* which it gets after the earlier loans of that ticket */
	u32 len;
	u32 access;
	u32 flags;
	u64 lease_ns;
	bool posted_arm;	/* in a send queue, ahead of a message with the key */
	enum meddling meddling;
	u32 meddle_in;		/* steps, from when the clients know the key */
	bool meddle_midway;	/* counting only those in which a request has it */
	u64 new_lease_ns;

	struct rig_mr *mr;
	struct shca_gate export;
	u8 *original;
	u8 *returned;		/* what the owner found when it had the buffer back */
	u32 key;
	u32 unarmed_key;	/* of the same ticket, and left out */
	u64 deadline;
	bool armed;
	bool announced;
	struct env_event revocation;
	bool revoking;
	bool revoked;		/* that call has returned */
	bool export_revoked;
	bool ended;
	struct ib_uverbs_wc end;
};

enum misuse {
	PROPER,
	WRONG_KEY,
	PAST_THE_END,
};

/* One request. Without a loan it is a SEND, or adds one to its client's tally. */
struct use {
	struct client *client;
	struct loan *loan;
	u32 opcode;
	enum misuse misuse;
	u32 offset;
	u32 len;
	bool waits;		/* for its client's earlier requests to complete */
	bool compare_matches;

	struct rig_mr *mr;
	u8 *data;
	bool posted;
	bool posted_late;	/* its key was closed by then */
	bool done;
	bool done_late;		/* likewise */
	bool received;
	u32 status;
};

/* One connection. */
struct client {
	bool tolerant[2];	/* by node */
	u32 first_psn;
	u8 max_rd_atomic;
	u32 receives_after;	/* nanoseconds */

	struct rig_qp *qp;
	struct rig_qp *owner;
	struct rig_mr *tally;
	struct rig_mr *inbox;
	struct env_event receives;
	u32 outstanding;
	u32 added;
	bool failed;
};

struct loans {
	struct loan loan[LOANS_MAX];
	struct use use[LOANS_USES];
	struct client client[LOANS_CLIENTS];
	u32 loan_count;
	u32 use_count;
	u32 client_count;
	u32 mtu;
	bool never_times_out;	/* but for a connection that may miss its fatal NAK */
	bool lossy;		/* a NAK, or an answer before it, may never arrive */
	void (*each_step)(void);

	struct rig_ticket *ticket[LOANS_TICKETS];
	struct rig_cq *ends;
};

extern struct loans loans;

static inline bool client_tolerates(const struct client *client)
{
	return client->tolerant[0] && client->tolerant[1];
}

static inline u32 loan_size(const struct loan *loan)
{
	return loan->len + 2 * LOAN_MARGIN;
}

static inline bool loan_has_expired(const struct loan *loan)
{
	return loan->deadline && env.now >= loan->deadline;
}

static inline bool loan_is_closed(const struct loan *loan)
{
	return loan->ended || loan->revoked || loan->export_revoked || loan_has_expired(loan);
}

static inline bool use_is_atomic(const struct use *use)
{
	return use->opcode == IB_WR_ATOMIC_CMP_AND_SWP || use->opcode == IB_WR_ATOMIC_FETCH_AND_ADD;
}

static inline bool use_is_write(const struct use *use)
{
	return use->opcode == IB_WR_RDMA_WRITE || use->opcode == IB_WR_RDMA_WRITE_WITH_IMM ||
	       use->opcode == IB_WR_ATOMIC_WRITE;
}

static inline u64 word_at(const u8 *bytes)
{
	u64 word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

/* Small enough in each byte that a sum doesn't look like the owner's scribble. */
static inline u64 use_addend(const struct use *use)
{
	return use->loan ? word_at(use->data) & 0x3f3f3f3f3f3f3f3fULL : 1;
}

/* loans_program.c */
void loans_run(struct rng *rng);

/* loans_model.c */
void loans_check_unscribbled(const void *bytes, u32 len);
void loans_take_back(struct loan *loan);
void loans_key_ends(const struct ib_uverbs_wc *wc);
void loans_use_completes(struct client *client, const struct ib_uverbs_wc *wc);
void loans_receive_completes(struct client *client, const struct ib_uverbs_wc *wc);
void loans_check_all(void);

#endif /* SHCA_TESTS_LOANS_H */
