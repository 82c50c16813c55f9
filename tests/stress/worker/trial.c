// SPDX-License-Identifier: GPL-2.0
/* A trial's chance, its verdict, and the undoing of what it made. */
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <time.h>

#include "trial.h"

/* A wait that an upset explains is given up after this, so that the upset finds it at work. */
#define GRACE		(1000 * MS)
#define SHORTEST_NAP_US	200
#define LONGEST_NAP_US	20000

struct board *board;
__thread struct trial trial;

/* SplitMix64. */
uint64_t random64(void)
{
	uint64_t z = trial.random += 0x9e3779b97f4a7c15;

	z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
	z = (z ^ z >> 27) * 0x94d049bb133111eb;
	return z ^ z >> 31;
}

uint32_t below(uint32_t limit)
{
	return random64() % limit;
}

/* Each order of magnitude is as likely as another. */
uint32_t up_to(uint32_t most)
{
	return below((most >> below(32 - __builtin_clz(most | 1))) + 1);
}

bool one_in(uint32_t n)
{
	return !below(n);
}

int one_of(uint32_t bits)
{
	for (int skip = below(__builtin_popcount(bits)); skip; skip--)
		bits &= bits - 1;
	return __builtin_ctz(bits);
}

uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000 * MS + time.tv_nsec;
}

/* Adds a word to what is printed if the trial fails or hangs. */
void tell(const char *format, ...)
{
	char *story = trial.lane->story;
	size_t used = strnlen(story, sizeof(trial.lane->story) - 1);
	va_list args;

	va_start(args, format);
	vsnprintf(story + used, sizeof(trial.lane->story) - used, format, args);
	va_end(args);
}

void count(enum kind kind)
{
	__atomic_add_fetch(&board->counts[kind], 1, __ATOMIC_RELAXED);
	__atomic_add_fetch(&trial.lane->steps, 1, __ATOMIC_RELAXED);
}

/* Two interfaces of one namespace reach each other only by lo: not for a group, or rdma_cm. */
bool share_a_link(void)
{
	return trial.sites[0] == trial.sites[1] ||
	       strcmp(trial.sites[0]->netns, trial.sites[1]->netns);
}

/* At any time since the trial began. */
bool is_upset(enum upset upset)
{
	for (int side = 0; side < 2 && upset != NEVER; side++)
		if (__atomic_load_n(&trial.sites[side]->begun[upset], __ATOMIC_SEQ_CST) >
		    trial.ended[side][upset])
			return true;
	return false;
}

/* The conductor kills a worker before its children, and its pages go before a pidfd tells. */
void abandon_if_pager_died(void)
{
	struct board *copy;
	struct iovec here = { &copy, sizeof(copy) }, there = { &board, sizeof(board) };

	if (trial.pager && process_vm_readv(trial.pager, &here, 1, &there, 1, 0) < 0 &&
	    errno == ESRCH)
		longjmp(trial.abandon, 1);
}

/* The driver keeps only its latest explanations, so they can't wait for the conductor. */
static __attribute__((noreturn)) void explain_and_exit(void)
{
	char command[128];

	snprintf(command, sizeof(command), "grep -s ' pid=%d ' /proc/driver/softhca/explain | %s",
		 getpid(), "tail -n 6");
	(void)!system(command);
	_exit(EXIT_FAILURE);
}

void trouble(enum upset excuse, const char *format, ...)
{
	char text[256];
	va_list args;

	if (is_upset(excuse))
		longjmp(trial.abandon, 1);

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	dprintf(STDOUT_FILENO, "FAIL  %s\n      in process %d%s%s%s: %s\n", text, getpid(),
		is_upset(LOSSY) ? ", lossy" : "", is_upset(CUT) ? ", cut" : "",
		is_upset(GONE) ? ", gone" : "", trial.lane->story);
	__atomic_add_fetch(&board->failures, 1, __ATOMIC_SEQ_CST);
	explain_and_exit();
}

void must_unless(enum upset excuse, int result, const char *what)
{
	if (result)
		trouble(excuse, "%s: %s", what, strerror(result < 0 ? errno : result));
}

void *made(void *object, const char *what)
{
	must_unless(GONE, object ? 0 : -1, what);
	return object;
}

void *defer(void *object, int (*run)(void *object), const char *name)
{
	if (trial.undo_count == MAX_UNDOS)
		fail("the trial has too many objects");
	trial.undos[trial.undo_count++] = (struct undo){ run, object, name };
	return object;
}

/* The latest, if there are several. */
static struct undo *find_undo(void *object)
{
	for (int i = trial.undo_count - 1; i >= 0; i--)
		if (trial.undos[i].object == object)
			return &trial.undos[i];
	fail("the trial doesn't own that object");
}

void redefer(void *object, int (*run)(void *object))
{
	find_undo(object)->run = run;
}

/* Destroying succeeds even if the device has gone. */
void undo(void *object)
{
	struct undo *at = find_undo(object), taken = *at;
	int result;

	trial.undo_count--;
	memmove(at, at + 1, (trial.undos + trial.undo_count - at) * sizeof(*at));
	result = taken.run(object);
	if (result)
		fail("undoing %s: %s", taken.name, strerror(result < 0 ? errno : result));
}

static int release(void *memory)
{
	free(memory);
	return 0;
}

/* Zeroed. */
void *allocate(size_t size)
{
	return OWN(calloc(1, size), release);
}

struct mapping {
	void *start;
	size_t size;
};

static int unmap(void *object)
{
	struct mapping *mapping = object;

	return munmap(mapping->start, mapping->size);
}

void *map(size_t size, int flags, int fd)
{
	struct mapping *mapping = allocate(sizeof(*mapping));

	mapping->size = size;
	mapping->start = mmap(NULL, size, PROT_READ | PROT_WRITE,
			      flags | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
	must_unless(NEVER, -(mapping->start == MAP_FAILED), "mmap");
	defer(mapping, unmap, "mmap");
	return mapping->start;
}

static int close_fd(void *fd)
{
	return close((intptr_t)fd);
}

int own_fd(int fd, const char *what)
{
	must_unless(GONE, -(fd < 0), what);
	defer((void *)(intptr_t)fd, close_fd, what);
	return fd;
}

/* No wait has a time limit. The conductor finds the lane that takes no more steps. */
struct wait wait_for(const char *what, enum upset excuse)
{
	snprintf(trial.lane->waits_for, sizeof(trial.lane->waits_for), "%s", what);
	return (struct wait){ now(), excuse };
}

void keep_waiting(const struct wait *wait)
{
	uint64_t waited = now() - wait->since, nap_us = SHORTEST_NAP_US + waited / 4000;

	if (waited > GRACE && is_upset(wait->excuse))
		longjmp(trial.abandon, 1);
	usleep(nap_us < LONGEST_NAP_US ? nap_us : LONGEST_NAP_US);
}

static bool run_body(void (*body)(void *arg), void *arg)
{
	if (setjmp(trial.abandon))
		return false;
	body(arg);
	return true;
}

/* False if it was abandoned. */
bool attempt(void (*body)(void *arg), void *arg)
{
	bool finished;

	trial.undo_count = 0;
	finished = run_body(body, arg);
	wait_for("its objects to be destroyed", NEVER);
	while (trial.undo_count)
		undo(trial.undos[trial.undo_count - 1].object);
	return finished;
}
