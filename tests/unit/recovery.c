// SPDX-License-Identifier: GPL-2.0
/* The congestion window, the ACK timeout, probes and RNR delays. */
#include "rig.h"

TEST(recovery_rnr_delays_are_those_of_the_specification)
{
	static const u32 microseconds[32] = {
		655360, 10, 20, 30, 40, 60, 80, 120, 160, 240, 320, 480, 640, 960, 1280, 1920,
		2560, 3840, 5120, 7680, 10240, 15360, 20480, 30720, 40960, 61440, 81920, 122880,
		163840, 245760, 327680, 491520,
	};

	for (u32 code = 0; code < 32; code++)
		CHECK_EQ(shca_rnr_delay(code), microseconds[code] * NSEC_PER_USEC);
}

TEST(recovery_window_halves_on_loss_and_grows_back_slowly)
{
	struct shca_recovery rec;
	u32 start, most, half;

	shca_recovery_init(&rec);
	start = shca_recovery_window(&rec);
	shca_recovery_progress(&rec, 10);
	CHECK_EQ(shca_recovery_window(&rec), start + 10);

	for (u32 i = 0; i < 5000; i++)
		shca_recovery_progress(&rec, SHCA_PSN_WINDOW);
	most = shca_recovery_window(&rec);
	CHECK(most <= SHCA_INBOX_FRAMES);

	shca_recovery_loss(&rec);
	half = most / 2;
	shca_recovery_progress(&rec, half - 1);
	CHECK_EQ(shca_recovery_window(&rec), half);
	shca_recovery_progress(&rec, 1);
	CHECK_EQ(shca_recovery_window(&rec), half + 1);

	for (u32 i = 0; i < 32; i++)
		shca_recovery_loss(&rec);
	CHECK(shca_recovery_window(&rec) > 1 && shca_recovery_window(&rec) < start);
}

/* The window that is left by one loss in every @clean packets, with a round trip of @rtt. */
static u32 window_under_loss(u32 clean, u64 rtt)
{
	struct shca_recovery rec;

	shca_recovery_init(&rec);
	shca_recovery_sent(&rec, 0);
	env.now += rtt;
	shca_recovery_heard(&rec, 0);
	for (u32 i = 0; i < 200 * clean; i++) {
		shca_recovery_progress(&rec, 1);
		if (i % clean == clean - 1)
			shca_recovery_loss(&rec);
	}
	return shca_recovery_window(&rec);
}

TEST(recovery_spares_a_window_only_where_no_queue_is_full)
{
	CHECK_EQ(window_under_loss(100, NSEC_PER_MSEC), 32);
	CHECK(window_under_loss(100, 10 * NSEC_PER_MSEC) < 10);
	CHECK(window_under_loss(8, NSEC_PER_MSEC) <= 8);
}

static u64 first_wait(u8 timeout)
{
	struct shca_recovery rec;

	shca_recovery_init(&rec);
	return shca_recovery_wait(&rec, timeout, true);
}

TEST(recovery_timeout_is_the_programs_above_a_floor)
{
	CHECK_EQ(first_wait(0), 0);
	CHECK_EQ(first_wait(1), env.now + (4096 << 12));
	CHECK_EQ(first_wait(14), env.now + (4096 << 14));
	CHECK_EQ(first_wait(31), env.now + (4096ULL << 31));
}

TEST(recovery_probes_back_off_and_never_move_the_deadline)
{
	struct shca_recovery rec;
	enum shca_overdue overdue;
	u64 deadline, gap = 0;
	u32 probes = 0;

	shca_recovery_init(&rec);
	shca_recovery_sent(&rec, 7);
	env.now += 2 * NSEC_PER_MSEC;
	shca_recovery_heard(&rec, 7);
	deadline = env.now + (4096 << 18);
	CHECK_EQ(shca_recovery_wait(&rec, 18, false), deadline);

	do {
		u64 when = shca_recovery_wait(&rec, 18, true);

		CHECK(when - env.now > max_t(u64, gap, 2 * NSEC_PER_MSEC) || when == deadline);
		gap = when - env.now;
		env.now = when - 1;
		CHECK_EQ(shca_recovery_check(&rec), SHCA_IN_TIME);
		env.now = when;
		overdue = shca_recovery_check(&rec);
		CHECK_EQ(shca_recovery_window(&rec), 1);
	} while (overdue == SHCA_PROBE_DUE && ++probes);

	CHECK_EQ(overdue, SHCA_TIMED_OUT);
	CHECK_EQ(env.now, deadline);
	CHECK(probes > 1);
	shca_recovery_progress(&rec, 1);
	CHECK(shca_recovery_window(&rec) > 1);
}

/* A queue that drops the tail of every burst shows no gap, so only probes tell of it. */
TEST(recovery_window_stays_small_while_every_burst_needs_a_probe)
{
	struct shca_recovery rec;

	shca_recovery_init(&rec);
	shca_recovery_sent(&rec, 0);
	shca_recovery_heard(&rec, 0);
	for (u32 burst = 0; burst < 100; burst++) {
		env.now = shca_recovery_wait(&rec, 14, true);
		CHECK_EQ(shca_recovery_check(&rec), SHCA_PROBE_DUE);
		shca_recovery_progress(&rec, 4);
	}
	CHECK(shca_recovery_window(&rec) <= 16);
}
