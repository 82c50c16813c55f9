// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "trial.h"

/* Exit statuses. A failed check has 1. */
enum { NONE_LEFT = 10, REFUSED, SURVIVED, SKIPPED = 77 };

const char *device_name;
static struct ibv_device *device;

void needs_native(void)
{
	if (!softhcadv_is_supported(context->device))
		exit(SKIPPED);
}

bool open_context(void)
{
	context = ibv_open_device(device);
	return context;
}

void close_context(void)
{
	CHECK_EQ(ibv_dealloc_pd(pd), 0);
	CHECK_EQ(ibv_close_device(context), 0);
}

/* Returns whether the failure had been injected. Until then, these calls can be what fails. */
static bool disarm(int control)
{
	char left[16] = "";
	bool injected = pread(control, left, sizeof(left) - 1, 0) > 0 && !atoi(left);

	while (write(control, "0", 1) < 0)
		CHECK_EQ(errno, EFAULT);
	return injected;
}

static int try_once(int nth, bool (*attempt)(void))
{
	int control = open("/proc/thread-self/fail-nth", O_RDWR), err;
	char text[16];
	bool succeeded;

	sprintf(text, "%d", nth);
	CHECK(write(control, text, strlen(text)) > 0);
	errno = 0;
	succeeded = attempt();
	err = errno;
	if (!disarm(control)) {
		errno = err;
		CHECK(succeeded);
		return NONE_LEFT;
	}
	if (succeeded)
		return SURVIVED;
	CHECK(err > 0 && err <= EHWPOISON);
	CHECK(attempt());
	return REFUSED;
}

static int run_trial(int nth, void (*prepare)(void), bool (*attempt)(void), void (*prove)(void))
{
	pid_t child = fork();
	int status;

	CHECK(child >= 0);
	if (!child) {
		CHECK(open_context());
		pd = ibv_alloc_pd(context);
		CHECK(pd);
		prepare();
		status = try_once(nth, attempt);
		prove();
		_exit(status);
	}
	CHECK_EQ(waitpid(child, &status, 0), child);
	if (WIFEXITED(status) && WEXITSTATUS(status) >= NONE_LEFT)
		return WEXITSTATUS(status);
	fprintf(stderr, "with the failure of allocation %d, the status is 0x%x\n", nth, status);
	exit(1);
}

void fail_each(void (*prepare)(void), bool (*attempt)(void), void (*prove)(void))
{
	int outcome, nth = 0, refused = 0;

	/* The list keeps the device. With no context left, each trial is its first user. */
	CHECK(ibv_get_device_list(NULL));
	device = context->device;
	device_name = ibv_get_device_name(device);
	close_context();

	do {
		outcome = run_trial(++nth, prepare, attempt, prove);
		refused += outcome == REFUSED;
	} while (outcome != NONE_LEFT);
	printf("%d failures, %d refusals\n", nth - 1, refused);
}
