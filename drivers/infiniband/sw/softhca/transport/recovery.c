// SPDX-License-Identifier: GPL-2.0
/*
 * The congestion window and the timers of an RC requester.
 *
 * The window follows TCP Reno. The ACK timeout is the application's, and is
 * often thousands of round trips, so a lost tail is first looked for by probes,
 * which are paced by the measured round trip and don't count as retries.
 */
#include "transport/recovery.h"

#define WINDOW_MIN	4U
#define WINDOW_START	64U
#define WINDOW_MAX	512U

/*
 * Each window costs both ends a wake-up, so a small one is slow. A loss leaves
 * this many packets, if they go round so fast that they hardly fill a queue.
 */
#define WINDOW_SPARED	32U
#define SHORT_TRIP_NS	(3 * NSEC_PER_MSEC)

/*
 * 16.8 ms. IBA 9.7.6.1.3 lets an adapter set a floor, and a software peer can
 * be off its CPU for longer than the shorter timeouts.
 */
#define TIMEOUT_MIN	12
#define TIMEOUT_UNIT_NS	4096ULL

#define PROBE_MIN_NS	NSEC_PER_MSEC
#define PROBES_MAX	6

void shca_recovery_init(struct shca_recovery *rec)
{
	*rec = (struct shca_recovery) { .window = WINDOW_START, .threshold = WINDOW_MAX };
}

/* The packet @psn has gone out on the wire, and will be answered. */
void shca_recovery_sent(struct shca_recovery *rec, u32 psn)
{
	if (rec->timed_at)
		return;
	rec->timed_psn = psn;
	rec->timed_at = shca_env_now();
}

/* The peer has answered @psn. The estimator is that of RFC 6298. */
void shca_recovery_heard(struct shca_recovery *rec, u32 psn)
{
	u64 sample, error;

	if (!rec->timed_at || (s32)(psn - rec->timed_psn) < 0)
		return;
	sample = shca_env_now() - rec->timed_at + 1;
	rec->timed_at = 0;

	if (!rec->rtt) {
		rec->rtt = sample;
		rec->rtt_spread = sample / 2;
		return;
	}
	error = max(sample, rec->rtt) - min(sample, rec->rtt);
	rec->rtt_spread = (3 * rec->rtt_spread + error) / 4;
	rec->rtt = (7 * rec->rtt + sample) / 8;
}

/* Forget the deadlines. The next shca_recovery_wait() starts afresh. */
void shca_recovery_stop(struct shca_recovery *rec)
{
	rec->deadline = 0;
	rec->probe_at = 0;
	rec->probes = 0;
	rec->silent = false;
}

void shca_recovery_progress(struct shca_recovery *rec, u32 packets)
{
	shca_recovery_stop(rec);
	rec->clean = min(rec->clean + packets, WINDOW_MAX);

	if (rec->window < rec->threshold) {
		rec->window = min(rec->window + packets, rec->threshold);
		return;
	}
	rec->credit += packets;
	if (rec->credit >= rec->window) {
		rec->credit = 0;
		rec->window = min(rec->window + 1, WINDOW_MAX);
	}
}

/* Losses that come with every window do tell of a full queue, however short it is. */
static u32 spared(const struct shca_recovery *rec)
{
	u64 quick = rec->rtt ? rec->window * SHORT_TRIP_NS / rec->rtt : 0;

	return min_t(u64, quick, min3(rec->window, rec->usually_clean, WINDOW_SPARED));
}

void shca_recovery_loss(struct shca_recovery *rec)
{
	rec->usually_clean = (3 * rec->usually_clean + rec->clean) / 4;
	rec->clean = 0;
	rec->threshold = max3(rec->window / 2, spared(rec), WINDOW_MIN);
	rec->window = rec->threshold;
	rec->credit = 0;
	/* What was being timed may never be answered. */
	rec->timed_at = 0;
}

u64 shca_recovery_timeout(u8 code)
{
	return TIMEOUT_UNIT_NS << max_t(u8, code, TIMEOUT_MIN);
}

/*
 * An answer is outstanding: return when to call shca_recovery_check(), or zero
 * for never. A peer that has never answered is not probed.
 */
u64 shca_recovery_wait(struct shca_recovery *rec, u8 timeout, bool may_probe)
{
	if (!timeout)
		return 0;
	if (!rec->deadline)
		rec->deadline = shca_env_now() + shca_recovery_timeout(timeout);
	if (!may_probe || !rec->rtt || rec->probes >= PROBES_MAX)
		return rec->deadline;

	if (!rec->probe_at) {
		u64 patience = max_t(u64, 2 * rec->rtt + 4 * rec->rtt_spread, PROBE_MIN_NS);

		rec->probe_at = shca_env_now() + (patience << rec->probes);
	}
	return min(rec->deadline, rec->probe_at);
}

enum shca_overdue shca_recovery_check(struct shca_recovery *rec)
{
	u64 now = shca_env_now();
	enum shca_overdue overdue;

	if (rec->deadline && now >= rec->deadline) {
		overdue = SHCA_TIMED_OUT;
		shca_recovery_loss(rec);
		rec->window = WINDOW_MIN;
		rec->deadline = 0;
		rec->probes = PROBES_MAX;
	} else if (rec->probe_at && now >= rec->probe_at) {
		overdue = SHCA_PROBE_DUE;
		/* The peer may only be slow, so the threshold stays and slow start undoes this. */
		if (!rec->probes)
			rec->window = max(rec->window / 2, WINDOW_MIN);
		rec->timed_at = 0;
		rec->probes++;
	} else {
		return SHCA_IN_TIME;
	}
	rec->probe_at = 0;
	rec->silent = true;
	return overdue;
}

/*
 * The wait that an RNR NAK asks for (IBA table 45). In units of 10 us the codes
 * stand for 1, 2, 3, 4, 6, 8, 12 and so on, and zero comes after 31.
 */
u64 shca_rnr_delay(u8 code)
{
	u32 step = code ?: 32;
	u64 units = step == 1 ? 1 : (2 + step % 2) << (step / 2 - 1);

	return units * 10 * NSEC_PER_USEC;
}
