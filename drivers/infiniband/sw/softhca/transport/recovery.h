/* SPDX-License-Identifier: GPL-2.0 */
/* When an RC requester may send, and when it has waited long enough for an answer. */
#ifndef SHCA_TRANSPORT_RECOVERY_H
#define SHCA_TRANSPORT_RECOVERY_H

#include "env.h"

struct shca_recovery {
	u32 window;	/* in packets */
	u32 threshold;
	u32 credit;	/* packets acknowledged since the window last grew */
	u32 clean;	/* likewise since the last loss */
	u32 usually_clean;
	u32 timed_psn;
	u64 timed_at;
	u64 rtt;	/* smoothed; zero until the peer has answered */
	u64 rtt_spread;
	u64 deadline;
	u64 probe_at;
	u8 probes;	/* since the last progress */
	bool silent;	/* probed or timed out since the last progress */
};

enum shca_overdue {
	SHCA_IN_TIME,
	SHCA_PROBE_DUE,
	SHCA_TIMED_OUT,
};

void shca_recovery_init(struct shca_recovery *rec);
void shca_recovery_sent(struct shca_recovery *rec, u32 psn);
void shca_recovery_heard(struct shca_recovery *rec, u32 psn);
void shca_recovery_progress(struct shca_recovery *rec, u32 packets);
void shca_recovery_loss(struct shca_recovery *rec);
void shca_recovery_stop(struct shca_recovery *rec);
u64 shca_recovery_wait(struct shca_recovery *rec, u8 timeout, bool may_probe);
enum shca_overdue shca_recovery_check(struct shca_recovery *rec);
u64 shca_recovery_timeout(u8 code);
u64 shca_rnr_delay(u8 code);

/* A peer that has gone quiet is asked with a single packet. */
static inline u32 shca_recovery_window(const struct shca_recovery *rec)
{
	return rec->silent ? 1 : rec->window;
}

#endif /* SHCA_TRANSPORT_RECOVERY_H */
