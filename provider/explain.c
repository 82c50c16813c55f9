// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * SOFTHCA_EXPLAIN=1: the module's explanations for this process go to stderr.
 * They are printed before the program learns of an error, and by a thread for
 * those that it never learns of, such as a packet that was dropped.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "softhca.h"

#define JOURNAL		"/proc/driver/softhca/explain"
#define ROW	"seq=%lu %*s device=%255s pid=%d comm=%79s %*s qp=%u request=%31s %*s what=%31s"
#define PERIOD_US	100000

bool shca_explaining;

/* All below. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned long last_seq;
static pid_t watched;

static void print_row(const char *row, bool quietly)
{
	char device[256], comm[80], request[32], what[32];
	unsigned int qpn;
	const char *text = strstr(row, " text=");
	unsigned long seq;
	int pid;

	if (!text || sscanf(row, ROW, &seq, device, &pid, comm, &qpn, request, what) != 7 ||
	    seq <= last_seq)
		return;
	last_seq = seq;
	if (quietly || pid != getpid())
		return;

	flockfile(stderr);
	fprintf(stderr, "softhca: %s: %s[%d]", device, comm, pid);
	if (qpn)
		fprintf(stderr, " QP %u", qpn);
	if (strcmp(request, "none"))
		fprintf(stderr, " request %s", request);
	fprintf(stderr, ": %s: %s", what, text + strlen(" text="));
	funlockfile(stderr);
}

/* The file is opened each time: a child must not share its offset, and it pins nothing. */
static void print_news(bool quietly)
{
	FILE *journal = fopen(JOURNAL, "re");
	size_t size = 0;
	char *row = NULL;

	if (!journal)
		return;
	while (getline(&row, &size, journal) > 0)
		print_row(row, quietly);
	free(row);
	fclose(journal);
}

void shca_explain(void)
{
	int saved = errno, cancel;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	pthread_mutex_lock(&lock);
	print_news(false);
	pthread_mutex_unlock(&lock);
	pthread_setcancelstate(cancel, NULL);
	errno = saved;
}

static void *watch(void *unused)
{
	for (;;) {
		usleep(PERIOD_US);
		shca_explain();
	}
	return unused;
}

static void before_fork(void)
{
	pthread_mutex_lock(&lock);
}

static void after_fork(void)
{
	pthread_mutex_unlock(&lock);
}

/* The thread takes none of the program's signals. */
static void start_thread(void)
{
	sigset_t all, old;
	pthread_t thread;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	if (!pthread_create(&thread, NULL, watch, NULL))
		pthread_detach(thread);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
}

/* For each new context. What is older may be of an earlier process with our pid. */
void shca_explain_start(void)
{
	int cancel;

	if (!shca_switch_is_on("SOFTHCA_EXPLAIN"))
		return;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	pthread_mutex_lock(&lock);
	if (!watched) {
		pthread_atfork(before_fork, after_fork, after_fork);
		atexit(shca_explain);
	}
	if (watched != getpid()) {
		watched = getpid();
		print_news(true);
		start_thread();
	}
	shca_explaining = true;
	pthread_mutex_unlock(&lock);
	pthread_setcancelstate(cancel, NULL);
}
