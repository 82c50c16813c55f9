// SPDX-License-Identifier: GPL-2.0
/*
 * The program's main: it runs the chosen tests in a child, and starts another
 * behind each one that fails, crashes or hangs.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rig.h"

#define TESTS_MAX	512
#define FAILURES_MAX	20
#define HANG_SECONDS	120

u64 test_seed;

static const struct test *tests[TESTS_MAX];
static u32 test_count;

static const char *prefix = "";
static u64 first_seed = 1;
static u64 seeds = 1;

/* Shared with the child. The tests without a seed run in round 0. */
static struct progress {
	u64 round;
	u32 test;
	u64 passed;
} *progress;

void test_register(const struct test *test)
{
	assert(test_count < TESTS_MAX);
	tests[test_count++] = test;
}

void test_exit(void)
{
	_exit(EXIT_FAILURE);
}

static bool is_chosen(const struct test *test)
{
	return test->seeded == !!progress->round && !strncmp(test->name, prefix, strlen(prefix));
}

static u64 current_seed(void)
{
	return progress->round ? first_seed + progress->round - 1 : 0;
}

static void __noreturn run_the_rest(void)
{
	for (; progress->round <= seeds; progress->round++, progress->test = 0) {
		for (; progress->test < test_count; progress->test++) {
			if (!is_chosen(tests[progress->test]))
				continue;
			alarm(HANG_SECONDS);
			test_context("%s", "");
			test_seed = current_seed();
			rig_start(test_seed);
			tests[progress->test]->run();
			rig_stop();
			progress->passed++;
		}
	}
	/* LeakSanitizer runs from here. */
	exit(EXIT_SUCCESS);
}

static bool child_succeeds(void)
{
	pid_t child = fork();
	int status;

	if (!child)
		run_the_rest();
	if (child < 0 || waitpid(child, &status, 0) < 0) {
		perror("running the tests");
		exit(EXIT_FAILURE);
	}
	if (WIFSIGNALED(status))
		printf("%s\n", strsignal(WTERMSIG(status)));
	return !status;
}

static u64 count_the_rest(void)
{
	u64 count = 0;

	for (; progress->round <= seeds; progress->round++, progress->test = 0)
		for (; progress->test < test_count; progress->test++)
			count += is_chosen(tests[progress->test]);
	return count;
}

static void __noreturn refuse_options(const char *program)
{
	fprintf(stderr, "usage: %s [-s FIRST_SEED] [-n SEEDS] [-t] [START_OF_A_NAME]\n", program);
	exit(2);
}

static u64 number(const char *program, const char *text)
{
	char *end;
	u64 value = strtoull(text, &end, 0);

	if (end == text || *end || *text == '-')
		refuse_options(program);
	return value;
}

static void parse_options(int argc, char **argv)
{
	int option;

	while ((option = getopt(argc, argv, "s:n:t")) != -1) {
		if (option == 's')
			first_seed = number(argv[0], optarg);
		else if (option == 'n')
			seeds = number(argv[0], optarg);
		else if (option == 't')
			test_tracing = true;
		else
			refuse_options(argv[0]);
	}
	if (argc - optind > 1)
		refuse_options(argv[0]);
	if (optind < argc)
		prefix = argv[optind];
}

int main(int argc, char **argv)
{
	u32 failed = 0;

	parse_options(argc, argv);
	setvbuf(stdout, NULL, _IOLBF, 0);
	progress = mmap(NULL, sizeof(*progress), PROT_READ | PROT_WRITE,
			MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	assert(progress != MAP_FAILED);

	while (failed < FAILURES_MAX && !child_succeeds()) {
		failed++;
		if (progress->round > seeds) {
			printf("FAILED: the check for leaks\n");
			break;
		}
		printf("FAILED: %s -t -s %llu %s\n", argv[0], current_seed(),
		       tests[progress->test++]->name);
	}
	printf("%llu passed, %u failed, %llu skipped\n", progress->passed, failed,
	       count_the_rest());
	return failed || !progress->passed;
}
