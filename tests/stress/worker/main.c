// SPDX-License-Identifier: GPL-2.0
/*
 * A worker runs trials in each of its threads, until the board says to finish.
 *
 *	worker		prints the size of the board, the kinds of work and the trials
 *	worker BOARD NUMBER SEED [TRIAL]
 */
#include <assert.h>
#include <err.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "trial.h"

#define PAUSE_US	200000
#define HEAP_SLACK	(16 << 20)

static const struct recipe {
	const char *name;
	void (*body)(void *unused);
	uint32_t weight;
} recipes[] = {
	{ "transfers", try_transfers, 8 },
	{ "cm", try_cm, 2 },
	{ "wreck", try_wreck, 8 },
	{ "keys", try_keys, 3 },
	{ "peer", try_peer, 1 },
	{ "exporter", try_exporter, 1 },
	{ "importer", try_importer, 1 },
	{ "heir", try_heir, 1 },
	{ "crowd", try_crowd, 1 },
	{ "victim", try_victim, 5 },
};

static const char *only;
static uint64_t seed;

/* Listing is slow, so a list is kept for as long as no device has been removed. */
static __thread struct ibv_device **devices;
static __thread uint64_t removals_ended;

static uint64_t count_removals(bool ended)
{
	uint64_t sum = 0;

	for (struct site *site = board->sites; site < board->sites + SITES; site++)
		sum += __atomic_load_n(&(ended ? site->ended : site->begun)[GONE],
				       __ATOMIC_SEQ_CST);
	return sum;
}

static bool list_is_current(void)
{
	return devices && count_removals(false) == removals_ended;
}

static void list_devices(void)
{
	void *ban;

	if (list_is_current())
		return;
	if (devices)
		ibv_free_device_list(devices);
	removals_ended = count_removals(true);
	ban = forbid_forks();
	devices = ibv_get_device_list(NULL);
	undo(ban);
	made(devices, "ibv_get_device_list");
}

static struct ibv_device *find_device(const struct site *site)
{
	for (struct ibv_device **device = devices; *device; device++)
		if (!strcmp(ibv_get_device_name(*device), site->device))
			return *device;
	return NULL;
}

/* ib_core goes on with a listing by position, so removing one device can hide another from it. */
static bool may_be_skipped(int side)
{
	struct site *site = trial.sites[side];

	return !find_device(site) && !list_is_current() &&
	       __atomic_load_n(&site->begun[GONE], __ATOMIC_SEQ_CST) == trial.ended[side][GONE];
}

static void find_devices(void)
{
	do {
		list_devices();
	} while (may_be_skipped(0) || may_be_skipped(1));

	for (int side = 0; side < 2; side++) {
		trial.devices[side] = find_device(trial.sites[side]);
		if (!trial.devices[side])
			trouble(GONE, "there is no device %s", trial.sites[side]->device);
	}
}

static const struct recipe *choose_recipe(void)
{
	for (;;) {
		const struct recipe *recipe = &recipes[below(ARRAY_SIZE(recipes))];

		if (only ? !strcmp(only, recipe->name) : below(8) < recipe->weight)
			return recipe;
	}
}

static void choose_sites(void)
{
	trial.sites[0] = &board->sites[below(SITES)];
	do {
		trial.sites[1] = &board->sites[below(SITES)];
	} while (trial.sites[1]->network != trial.sites[0]->network);

	for (int side = 0; side < 2; side++)
		for (int upset = 0; upset < UPSETS; upset++)
			trial.ended[side][upset] =
				__atomic_load_n(&trial.sites[side]->ended[upset], __ATOMIC_SEQ_CST);
}

static void run_trial(void *unused)
{
	const struct recipe *recipe = choose_recipe();

	/* By IPv4, ib_core would look for a neighbour on the link that isn't shared. */
	trial.family = share_a_link() ? below(2) : 1;
	trial.size = 16 * KIB << below(one_in(4) ? 7 : 4);
	trial.lane->story[0] = '\0';
	tell("%s, %s to %s, IPv%d:", recipe->name, trial.sites[0]->device, trial.sites[1]->device,
	     trial.family ? 6 : 4);
	wait_for("its objects to be made", NEVER);
	find_devices();
	recipe->body(unused);
}

static void *run_lane(void *lane)
{
	trial.lane = lane;
	trial.random = seed * WORKERS * THREADS + (trial.lane - board->lanes[0]);
	while (!__atomic_load_n(&board->finish, __ATOMIC_RELAXED)) {
		choose_sites();
		if (attempt(run_trial, NULL)) {
			__atomic_add_fetch(&board->trials, 1, __ATOMIC_RELAXED);
		} else {
			__atomic_add_fetch(&board->abandoned, 1, __ATOMIC_RELAXED);
			usleep(PAUSE_US);
		}
		__atomic_add_fetch(&trial.lane->steps, 1, __ATOMIC_RELAXED);
	}
	return NULL;
}

static int describe(void)
{
	static_assert(KINDS <= MAX_KINDS);

	printf("%zu\n", sizeof(*board));
	for (int kind = 0; kind < KINDS; kind++)
		puts(kind_names[kind]);
	for (size_t i = 0; i < ARRAY_SIZE(recipes); i++)
		puts(recipes[i].name);
	return 0;
}

int main(int argc, char **argv)
{
	pthread_t threads[THREADS];
	struct lane *lanes;

	if (argc < 4)
		return describe();
	board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED,
		     open(argv[1], O_RDWR), 0);
	if (board == MAP_FAILED)
		err(2, "%s", argv[1]);
	lanes = board->lanes[atoi(argv[2])];
	seed = strtoull(argv[3], NULL, 0);
	only = argv[4];
	/* The models of areas are used again, and not faulted in anew for each trial. */
	mallopt(M_MMAP_THRESHOLD, HEAP_SLACK / 2);
	mallopt(M_TRIM_THRESHOLD, HEAP_SLACK);
	/* For try_heir(). */
	prctl(PR_SET_CHILD_SUBREAPER, 1);

	for (int i = 1; i < THREADS; i++)
		if (pthread_create(&threads[i], NULL, run_lane, &lanes[i]))
			errx(2, "no thread can be made");
	run_lane(&lanes[0]);
	for (int i = 1; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
