// SPDX-License-Identifier: GPL-2.0
/* Parts of a trial that run in another process or thread. Each undoes only what it made. */
#include <signal.h>
#include <stddef.h>
#include <sys/wait.h>

#include "trial.h"

#define EXIT_ABANDONED 3

static pthread_rwlock_t fork_lock = PTHREAD_RWLOCK_INITIALIZER;
static bool execing;

/*
 * Until what this returns is undone. libibverbs lists devices under a lock, which
 * a child that inherited it would wait for when it imports a context.
 */
void *forbid_forks(void)
{
	pthread_rwlock_rdlock(&fork_lock);
	return OWN(&fork_lock, pthread_rwlock_unlock);
}

static int end_child(void *object)
{
	struct child *child = object;

	if (child->reaped)
		return 0;
	kill(child->pid, SIGKILL);
	return -(waitpid(child->pid, NULL, 0) < 0);
}

struct child *child_adopt(pid_t pid)
{
	struct child *child = allocate(sizeof(*child));

	must_unless(NEVER, -(pid < 0), "fork");
	child->pid = pid;
	return defer(child, end_child, "fork");
}

struct child *child_start(void (*body)(void *arg), void *arg)
{
	uint64_t seed = random64();
	pid_t pid;

	pthread_rwlock_wrlock(&fork_lock);
	pid = fork();
	if (pid) {
		pthread_rwlock_unlock(&fork_lock);
		return child_adopt(pid);
	}
	trial.random = seed;
	_exit(attempt(body, arg) ? EXIT_SUCCESS : EXIT_ABANDONED);
}

/* Whether it has done as @options asks, or has ended well, or by @signal. */
static bool look_at(struct child *child, int options, int signal)
{
	int status;
	pid_t pid = waitpid(child->pid, &status, options);

	must_unless(NEVER, -(pid < 0), "waitpid");
	if (!pid || WIFSTOPPED(status))
		return pid;
	child->reaped = true;
	if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_ABANDONED)
		trouble(LOSSY, "a child gave up");
	if (status && !(WIFSIGNALED(status) && WTERMSIG(status) == signal))
		fail("a child ended with the status %#x", status);
	return true;
}

/* Until it has set @word, which is in shared memory. */
void child_await(struct child *child, const uint32_t *word)
{
	struct wait wait = wait_for("a word from its child", NEVER);

	while (!__atomic_load_n(word, __ATOMIC_ACQUIRE)) {
		if (look_at(child, WNOHANG, 0))
			fail("a child ended early");
		keep_waiting(&wait);
	}
}

void child_stop(struct child *child)
{
	wait_for("its child to stop", NEVER);
	kill(child->pid, SIGSTOP);
	look_at(child, WUNTRACED, 0);
}

void child_kill(struct child *child)
{
	wait_for("its child to die", NEVER);
	kill(child->pid, SIGKILL);
	look_at(child, 0, SIGKILL);
}

void child_join(struct child *child)
{
	wait_for("its child to end", NEVER);
	look_at(child, 0, 0);
}

static void *run_thread(void *object)
{
	struct thread *thread = object;

	memcpy(&trial, thread->parent, offsetof(struct trial, abandon));
	trial.random = thread->random;
	thread->abandoned = !attempt(thread->body, thread->arg);
	return NULL;
}

static int end_thread(void *object)
{
	struct thread *thread = object;
	bool joined = thread->joined;

	thread->joined = true;
	return joined ? 0 : pthread_join(thread->id, NULL);
}

struct thread *thread_start(void (*body)(void *arg), void *arg)
{
	struct thread *thread = allocate(sizeof(*thread));
	int err;

	*thread = (struct thread){
		.parent = &trial, .random = random64(), .body = body, .arg = arg,
	};
	err = pthread_create(&thread->id, NULL, run_thread, thread);
	/* The kernel makes no thread during an exec, which is about to end this one too. */
	while (err == EAGAIN && __atomic_load_n(&execing, __ATOMIC_SEQ_CST))
		pause();
	must_unless(NEVER, err, "a new thread");
	return defer(thread, end_thread, "pthread_create");
}

void exit_by_exec(void)
{
	__atomic_store_n(&execing, true, __ATOMIC_SEQ_CST);
	execl("/bin/true", "true", NULL);
	fail("exec: %m");
}

void thread_join(struct thread *thread)
{
	must_unless(NEVER, end_thread(thread), "pthread_join");
	if (thread->abandoned)
		trouble(LOSSY, "a thread gave up");
}
