// SPDX-License-Identifier: GPL-2.0
/*
 * Calls every verb with spoilt arguments, in rounds. A round is a process, and
 * has a seed of its own. Those with an odd seed have two threads.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "call.h"

#define STEPS		1000
/* Of one class in a context. Few, so that calls and threads meet on the same ones. */
#define CROWD		8
#define PROMPT_SECONDS	20
#define PROBED_IDS	64
/* A verb that these have not both got through and had refused never will. */
#define ENOUGH_ROUNDS	64

static const char usage[] =
	"arguments -l: list the verbs\n"
	"arguments [-s SEED] [-t SECONDS | -1 | -d DIRECTED_CASE] [-v]\n"
	"          DEVICE IPV4_GID_INDEX IPV6_GID_INDEX";

static bool offered[MAX_VERBS];
static unsigned long round_seed;
static const char *directed;

static const struct verb *choose_verb(void)
{
	unsigned int total = 0, at;
	int i;

	/* A verb that the device lacks is tried too, but seldom. */
	for (i = 0; i < verb_count; i++)
		total += offered[i] ? 4 * verbs[i]->weight : 1;
	at = below(total);
	for (i = 0; at >= (offered[i] ? 4 * verbs[i]->weight : 1); i++)
		at -= offered[i] ? 4 * verbs[i]->weight : 1;
	return verbs[i];
}

static void step(void)
{
	struct call call;
	bool crowded;

	begin_call(&call, choose_verb(), one_in(6), ANY);
	crowded = call.effect == MAKES &&
		  count_objects(call.context, class_of(call.object.kind)) >= CROWD;
	if (crowded || one_in(2))
		spoil(&call);
	finish_call(&call);
}

static void *run_thread(void *index)
{
	thread_index = (uintptr_t)index;
	seed_random(round_seed ^ (uint64_t)(thread_index + 1) << 56);
	for (int i = 0; i < STEPS >> (round_seed & 1); i++) {
		pthread_mutex_lock(&world.lock);
		step();
		pthread_mutex_unlock(&world.lock);
	}
	return NULL;
}

static void run_round(void)
{
	bool threaded = round_seed & 1;
	pthread_t second;

	seed_random(round_seed);
	begin_round();
	if (directed) {
		run_directed(directed);
		_exit(0);
	}
	world.uncertain = threaded;
	if (threaded)
		REQUIRE(!pthread_create(&second, NULL, run_thread, (void *)1));
	run_thread(NULL);
	if (threaded)
		pthread_join(second, NULL);
	end_round();
	/* Exiting destroys what is left, and has to be prompt too. */
	world.record->running[0].verb = -1;
	world.record->running[0].since = now();
	_exit(0);
}

static bool is_stuck(void)
{
	for (int thread = 0; thread < THREADS; thread++) {
		double since = world.record->running[thread].since;
		int verb = world.record->running[thread].verb;

		if (since && now() - since > PROMPT_SECONDS) {
			printf("%s has not returned in %d s\n",
			       verb < 0 ? "exit" : verbs[verb]->name, PROMPT_SECONDS);
			return true;
		}
	}
	return false;
}

/* Each thread's name, state, CPU time and stack in the kernel, and again a second later. */
static void show_threads(pid_t pid)
{
	char command[128];

	snprintf(command, sizeof(command),
		 "for t in /proc/%d/task/*; do cut -d' ' -f2,3,14,15 $t/stat; cat $t/stack; done",
		 pid);
	REQUIRE(system(command) >= 0);
	sleep(1);
	REQUIRE(system(command) >= 0);
}

static void supervise_round(void)
{
	struct timespec pause = { .tv_sec = 1 };
	int status = -1;
	sigset_t ended;
	pid_t child;

	sigemptyset(&ended);
	sigaddset(&ended, SIGCHLD);
	sigprocmask(SIG_BLOCK, &ended, NULL);
	memset(world.record->running, 0, sizeof(world.record->running));
	child = fork();
	REQUIRE(child >= 0);
	if (!child)
		run_round();
	while (!waitpid(child, &status, WNOHANG)) {
		if (is_stuck()) {
			show_threads(child);
			kill(child, SIGKILL);
			break;
		}
		sigtimedwait(&ended, NULL, &pause);
	}
	if (status)
		fail("the round with the seed %lu failed, with the status 0x%x", round_seed,
		     status);
}

static bool probe(int fd, enum way way, uint16_t object, uint16_t id)
{
	bool known = way == METHOD && object == UVERBS_OBJECT_DEVICE &&
		     id == UVERBS_METHOD_INVOKE_WRITE;

	if (!is_offered(fd, way, object, id))
		return true;
	for (int i = 0; i < verb_count; i++) {
		if (verbs[i]->way == way && verbs[i]->object == object && verbs[i]->id == id) {
			offered[i] = true;
			known = true;
		}
	}
	if (!known)
		printf("the device offers what no verb here calls: way %d, object 0x%x, id 0x%x\n",
		       way, object, id);
	return known;
}

/* The first half of them are ib_core's, and the second a driver's. */
static uint16_t probed_id(int index)
{
	return index % (PROBED_IDS / 2) + index / (PROBED_IDS / 2) * UVERBS_ID_DRIVER_NS;
}

static void find_offered_verbs(void)
{
	int fd = open(world.path, O_RDWR);
	bool known = true;

	REQUIRE(fd >= 0);
	for (int i = 0; i < verb_count; i++)
		offered[i] = verbs[i]->way == OTHER;
	for (int id = 0; id < PROBED_IDS; id++) {
		known &= probe(fd, WRITE, 0, id) & probe(fd, WRITE_EX, 0, id);
		for (int object = 0; object < PROBED_IDS; object++)
			known &= probe(fd, METHOD, probed_id(object), probed_id(id));
	}
	close(fd);
	if (!known)
		exit(1);
}

static bool should_work(const struct verb *verb)
{
	struct utsname system;

	uname(&system);
	return !(verb->flags & (UNSUPPORTED | (world.native ? DROPIN_ONLY : NATIVE_ONLY))) &&
	       !(verb->flags & RECENT && atoi(system.release) < 7);
}

static bool is_covered(int verb)
{
	return (world.record->refused[verb] || !offered[verb]) &&
	       !!world.record->accepted[verb] == should_work(verbs[verb]);
}

static bool is_deep(void)
{
	for (int i = 0; i < verb_count; i++)
		if (!is_covered(i))
			return false;
	return world.record->completions && world.record->certain_refusals;
}

static void report(unsigned int rounds, bool replay)
{
	const struct record *record = world.record;
	unsigned long accepted = 0, refused = 0;
	int working = 0;

	for (int i = 0; i < verb_count; i++) {
		if (world.verbose || !(replay || is_covered(i)))
			printf("%s: %lu accepted, %lu refused\n", verbs[i]->name,
			       record->accepted[i], record->refused[i]);
		accepted += record->accepted[i];
		refused += record->refused[i];
		working += !!record->accepted[i];
	}
	printf("%u rounds of %d verbs: %lu calls accepted, %lu refused, %lu as they had to be; ",
	       rounds, working, accepted, refused, record->certain_refusals);
	printf("%lu completions with data; the slowest call, %s, took %.2f s\n",
	       record->completions, verbs[record->slowest]->name, record->longest);
}

/* On a slow machine, it goes past @seconds until it has been everywhere. */
static bool explore(double seconds)
{
	unsigned int rounds = 0;
	double start = now();

	for (; now() - start < seconds || (!is_deep() && rounds < ENOUGH_ROUNDS); rounds++) {
		supervise_round();
		round_seed++;
	}
	report(rounds, false);
	return is_deep();
}

int main(int argc, char **argv)
{
	bool replay = false;
	double seconds = 0;
	uint32_t fresh;
	int option;

	setvbuf(stdout, NULL, _IOLBF, 0);
	list_verbs();
	REQUIRE(getrandom(&fresh, sizeof(fresh), 0) == sizeof(fresh));
	round_seed = fresh;
	while ((option = getopt(argc, argv, "1d:ls:t:v")) >= 0) {
		if (option == 'l') {
			for (int i = 0; i < verb_count; i++)
				puts(verbs[i]->name);
			return 0;
		}
		if (option == '1')
			replay = true;
		else if (option == 'd')
			directed = optarg;
		else if (option == 's')
			round_seed = strtoul(optarg, NULL, 0);
		else if (option == 't')
			seconds = strtod(optarg, NULL);
		else if (option == 'v')
			world.verbose = true;
		else
			fail("%s", usage);
	}
	if (argc - optind != 3)
		fail("%s", usage);

	create_world(argv[optind], atoi(argv[optind + 1]), atoi(argv[optind + 2]));
	find_offered_verbs();
	printf("seed %lu\n", round_seed);
	if (!replay && !directed)
		return !explore(seconds);
	supervise_round();
	report(1, true);
	return 0;
}
