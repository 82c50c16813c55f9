// SPDX-License-Identifier: GPL-2.0
/*
 * mpirun -n RANKS mpi messages|windows|atomics...
 *
 * Messages, collectives and one-sided access among the ranks, with every byte
 * checked. The lengths reach each protocol: inline, copied, and rendezvous.
 */
#include <err.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "endpoint.h"

#define LONGEST		(2 * 1024 * 1024)
#define BURST		300
#define BURST_LENGTH	1000
#define BLOCK		20000
#define ADDITIONS	20

static const int lengths[] = { 0, 1, 63, 200, 4000, 4097, 9000, 70001, 300000, LONGEST };
static const int length_count = sizeof(lengths) / sizeof(*lengths);

static uint8_t out[LONGEST], in[LONGEST];
static int rank, ranks, left, right;

static uint64_t seed(int sender, int tag)
{
	return (uint64_t)(sender + 1) << 32 | tag;
}

static void verify(const uint8_t *data, int length, int sender, int tag, const char *what)
{
	static uint8_t expected[LONGEST];

	fill(expected, length, seed(sender, tag));
	if (memcmp(data, expected, length))
		errx(1, "rank %d has wrong bytes after %s of %d", rank, what, length);
}

static void pass_around(void)
{
	for (int i = 0; i < length_count; i++) {
		fill(out, lengths[i], seed(rank, i));
		MPI_Sendrecv(out, lengths[i], MPI_BYTE, right, i, in, lengths[i], MPI_BYTE, left, i,
			     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		verify(in, lengths[i], left, i, "a message");
	}
}

/* More than a send queue holds, before any receive is posted. They must keep their order. */
static void burst(void)
{
	MPI_Request sends[BURST];

	for (int i = 0; i < BURST; i++) {
		uint8_t *data = out + i * BURST_LENGTH;

		fill(data, BURST_LENGTH, seed(rank, i));
		MPI_Isend(data, BURST_LENGTH, MPI_BYTE, right, 0, MPI_COMM_WORLD, &sends[i]);
	}
	for (int i = 0; i < BURST; i++) {
		MPI_Recv(in, BURST_LENGTH, MPI_BYTE, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		verify(in, BURST_LENGTH, left, i, "an early message");
	}
	for (int i = 0; i < BURST; i++)
		MPI_Wait(&sends[i], MPI_STATUS_IGNORE);
}

static void collectives(void)
{
	int sum;

	for (int to = 0; to < ranks; to++)
		fill(out + to * BLOCK, BLOCK, seed(rank, to));
	MPI_Alltoall(out, BLOCK, MPI_BYTE, in, BLOCK, MPI_BYTE, MPI_COMM_WORLD);
	for (int from = 0; from < ranks; from++)
		verify(in + from * BLOCK, BLOCK, from, rank, "an all-to-all");

	MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	if (sum != ranks * (ranks - 1) / 2)
		errx(1, "the ranks add up to %d", sum);
}

static void put_and_get(void)
{
	static uint8_t exposed[LONGEST];
	MPI_Win window;

	MPI_Win_create(exposed, LONGEST, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	MPI_Win_fence(0, window);
	for (int i = 0; i < length_count; i++) {
		int length = lengths[i], tag = BURST + i;

		fill(out, length, seed(rank, tag));
		MPI_Put(out, length, MPI_BYTE, right, 0, length, MPI_BYTE, window);
		MPI_Win_fence(0, window);
		verify(exposed, length, left, tag, "a put");
		MPI_Get(in, length, MPI_BYTE, right, 0, length, MPI_BYTE, window);
		MPI_Win_fence(0, window);
		verify(in, length, rank, tag, "a get");
	}
	MPI_Win_free(&window);
}

static void atomics(void)
{
	int64_t counter = 0, one = 1, fetched;
	MPI_Win window;

	MPI_Win_create(&counter, sizeof(counter), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	MPI_Win_lock_all(0, window);
	for (int i = 0; i < ADDITIONS; i++) {
		MPI_Fetch_and_op(&one, &fetched, MPI_INT64_T, right, 0, MPI_SUM, window);
		MPI_Win_flush(right, window);
		if (fetched != i)
			errx(1, "addition %d fetched %ld", i, fetched);
	}
	MPI_Win_unlock_all(window);
	MPI_Win_free(&window);
}

static void run_part(const char *name)
{
	if (!strcmp(name, "messages")) {
		pass_around();
		burst();
		collectives();
	} else if (!strcmp(name, "windows")) {
		put_and_get();
	} else if (!strcmp(name, "atomics")) {
		atomics();
	} else {
		errx(2, "there is no part called %s", name);
	}
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	if (ranks < 2 || ranks > LONGEST / BLOCK)
		errx(2, "this needs 2 to %d ranks", LONGEST / BLOCK);
	left = (rank + ranks - 1) % ranks;
	right = (rank + 1) % ranks;

	for (int i = 1; i < argc; i++) {
		run_part(argv[i]);
		printf("rank %d verified %s\n", rank, argv[i]);
	}
	return MPI_Finalize();
}
