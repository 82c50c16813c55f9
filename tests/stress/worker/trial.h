/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A trial makes some objects on two sites, uses them, and destroys them. It is
 * written as if nothing went wrong. When something does, and the conductor has
 * upset one of the sites in a way that explains it, the trial is abandoned and
 * its objects are destroyed. Otherwise the run has failed.
 */
#ifndef TRIAL_H
#define TRIAL_H

#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>
#include <unistd.h>

#include "board.h"
#include "kinds.h"

#define ARRAY_SIZE(array)	(sizeof(array) / sizeof(*(array)))
#define BIT(n)			(1U << (n))
#define KIB			1024U
#define MS			1000000ULL
#define MAX_UNDOS		96

/* In the place of an upset, for what nothing explains. */
#define NEVER UPSETS

struct undo {
	int (*run)(void *object);
	void *object;
	const char *name;
};

struct trial {
	uint64_t random;
	struct lane *lane;
	struct site *sites[2];
	struct ibv_device *devices[2];
	uint64_t ended[2][UPSETS];	/* when it began */
	int family;			/* an index of site.gids */
	uint32_t size;			/* of each area */
	pid_t pager;			/* another process, in which an area is paged on demand */
	jmp_buf abandon;
	int undo_count;
	struct undo undos[MAX_UNDOS];
};

extern struct board *board;
extern __thread struct trial trial;

/* trial.c */
bool attempt(void (*body)(void *arg), void *arg);
void tell(const char *format, ...) __attribute__((format(printf, 1, 2)));
void count(enum kind kind);

uint64_t random64(void);
uint32_t below(uint32_t limit);
uint32_t up_to(uint32_t most);
bool one_in(uint32_t n);
int one_of(uint32_t bits);
uint64_t now(void);

bool share_a_link(void);
bool is_upset(enum upset upset);
void abandon_if_pager_died(void);
void trouble(enum upset excuse, const char *format, ...)
	__attribute__((noreturn, format(printf, 2, 3)));
void must_unless(enum upset excuse, int result, const char *what);
void *made(void *object, const char *what);

#define fail(...)	trouble(NEVER, __VA_ARGS__)
/* For a call that returns an error number, or -1 and sets errno. */
#define MUST(call)	must_unless(GONE, call, #call)

void *defer(void *object, int (*run)(void *object), const char *name);
void undo(void *object);
void redefer(void *object, int (*run)(void *object));
void *allocate(size_t size);
void *map(size_t size, int flags, int fd);
int own_fd(int fd, const char *what);

/* Checks that @call made an object, which @destroy gets when the trial ends. */
#define OWN(call, destroy) defer(made(call, #call), (int (*)(void *))(destroy), #call)

struct wait {
	uint64_t since;
	enum upset excuse;
};

struct wait wait_for(const char *what, enum upset excuse);
void keep_waiting(const struct wait *wait);

/* helper.c: a part of the trial in another process or thread. */
struct child {
	pid_t pid;
	bool reaped;
};

struct thread {
	pthread_t id;
	struct trial *parent;
	uint64_t random;
	void (*body)(void *arg);
	void *arg;
	bool abandoned;
	bool joined;
};

void *forbid_forks(void);
struct child *child_start(void (*body)(void *arg), void *arg);
struct child *child_adopt(pid_t pid);
void child_await(struct child *child, const uint32_t *word);
void child_stop(struct child *child);
void child_kill(struct child *child);
void child_join(struct child *child);
struct thread *thread_start(void (*body)(void *arg), void *arg);
void thread_join(struct thread *thread);
void exit_by_exec(void);

/* The trials. */
void try_transfers(void *unused);
void try_cm(void *unused);
void try_wreck(void *unused);
void try_keys(void *unused);
void try_peer(void *unused);
void try_exporter(void *unused);
void try_importer(void *unused);
void try_heir(void *unused);
void try_crowd(void *unused);
void try_victim(void *unused);

#endif /* TRIAL_H */
