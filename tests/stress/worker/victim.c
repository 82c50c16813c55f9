// SPDX-License-Identifier: GPL-2.0
/* A child runs other trials under a rain of signals, and ends at any point of one. */
#include <signal.h>
#include <sys/time.h>

#include "trial.h"

#define LONGEST_LIFE_US	400000
#define SIGNAL_US	5000

static void ignore(int signal)
{
}

/* None of these forks, so no process is left behind. */
static void work(void *unused)
{
	static void (*const bodies[])(void *unused) = {
		try_transfers, try_wreck, try_keys, try_crowd,
	};

	for (;;) {
		trial.lane->story[0] = '\0';
		tell("victim, %s to %s:", trial.sites[0]->device, trial.sites[1]->device);
		attempt(bodies[below(ARRAY_SIZE(bodies))], NULL);
	}
}

/* A verb that a signal interrupts has to be restarted. */
static void be_victim(void *end)
{
	struct sigaction action = { .sa_handler = ignore, .sa_flags = SA_RESTART };
	struct itimerval rain = { { 0, SIGNAL_US }, { 0, SIGNAL_US } };
	uint32_t life_us = below(LONGEST_LIFE_US);
	sigset_t alarm;

	sigaction(SIGALRM, &action, NULL);
	thread_start(work, NULL);
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	sigprocmask(SIG_BLOCK, &alarm, NULL);
	if (one_in(2))
		setitimer(ITIMER_REAL, &rain, NULL);

	usleep(life_us);
	if (*(enum kind *)end == K_VICTIM_EXECED)
		exit_by_exec();
	if (*(enum kind *)end == K_VICTIM_EXITED)
		_exit(EXIT_SUCCESS);
	for (;;)
		pause();
}

void try_victim(void *unused)
{
	enum kind end = K_VICTIM_KILLED + below(3);
	struct child *child = child_start(be_victim, &end);

	if (end == K_VICTIM_KILLED) {
		usleep(below(LONGEST_LIFE_US));
		if (one_in(2))
			child_stop(child);
		child_kill(child);
	} else {
		child_join(child);
	}
	count(end);
}
