// SPDX-License-Identifier: GPL-2.0
/* Connections, memory and contexts that two processes share, one of which stops or dies. */
#include <poll.h>
#include <sys/mman.h>
#include <sys/pidfd.h>

#include "round.h"

/* In memory that both see. What a pointer leads to was made before the fork. */
struct note {
	struct end *end;
	struct area *area;
	struct terms terms;
	uint32_t flags;
	pid_t pager;

	uint32_t ready;		/* the child has filled in the rest */
	uint32_t qpn;
	uint32_t rkey;
	int fd;
	pid_t heir;
};

static struct note *new_note(void)
{
	return map(sizeof(struct note), MAP_SHARED, -1);
}

static void announce(struct note *note)
{
	__atomic_store_n(&note->ready, true, __ATOMIC_RELEASE);
}

/* For a child to register. */
static struct area *shared_area(bool may_be_paged)
{
	return area_map(may_be_paged && one_in(2) ? K_PAGED_FILE : K_SHARED);
}

static void be_peer(void *arg)
{
	struct note *note = arg;
	struct end *end = end_open(1);

	area_register(note->area, end->pd);
	end_add_qp(end, IBV_QPT_RC);
	connect_qp(end, end->qp, 0, note->end->qp->qp_num, note->terms);
	note->qpn = end->qp->qp_num;
	note->rkey = note->area->rkey;
	announce(note);
	for (;;)
		pause();
}

static void kill_peer(struct round *round, void *child)
{
	child_kill(child);
}

/* A peer answers while it is stopped, and its memory is left alone once it is dead. */
void try_peer(void *unused)
{
	static const struct blow death = {
		K_PEER_KILLED, kill_peer, TARGET, STATUS(RETRY_EXC_ERR) | STATUS(REM_ACCESS_ERR), 0,
	};
	struct note *note = new_note();
	struct end *end = end_new(0, IBV_QPT_RC, ANY_MEMORY);
	struct end peer = { .area = shared_area(true) };
	struct child *child;

	*note = (struct note){ .end = end, .area = peer.area, .terms = choose_terms() };
	child = child_start(be_peer, note);
	child_await(child, &note->ready);
	peer.area->iova = (uintptr_t)peer.area->registered;
	peer.area->rkey = note->rkey;
	connect_qp(end, end->qp, 1, note->qpn, note->terms);

	run_rounds(end, &peer, ONE_SIDED);
	if (one_in(2)) {
		tell(" stopped");
		child_stop(child);
		run_rounds(end, &peer, ONE_SIDED);
		count(K_PEER_STOPPED);
	}
	wreck(end, &peer, note->rkey, &death, child);
}

static void be_exporter(void *arg)
{
	struct note *note = arg;

	area_register(note->area, end_open(below(2))->pd);
	note->fd = area_export(note->area->mr, note->flags);
	announce(note);
	for (;;)
		pause();
}

static void kill_exporter(struct round *round, void *child)
{
	struct pollfd watch = {
		own_fd(softhcadv_watch_mr(round->to->area->mr), "softhcadv_watch_mr"), POLLIN, 0,
	};
	struct softhcadv_revoke_event event = {};
	struct wait wait;

	child_kill(child);
	wait = wait_for("the news of a revocation", GONE);
	while (poll(&watch, 1, 100) <= 0)
		keep_waiting(&wait);
	if (read(watch.fd, &event, sizeof(event)) != sizeof(event) ||
	    event.reason != SOFTHCADV_REVOKED_OWNER_DIED)
		trouble(GONE, "an export was revoked for the reason %u", event.reason);
}

void try_exporter(void *unused)
{
	static const struct blow death = {
		K_EXPORTER_KILLED, kill_exporter, TARGET, STATUS(REM_ACCESS_ERR), 0,
	};
	struct end *from = end_new(0, IBV_QPT_RC, ANY_MEMORY), *to = end_open(1);
	struct note *note = new_note();
	bool outlives = one_in(2);
	struct child *child;
	int pidfd;

	to->area = shared_area(!outlives);
	note->area = to->area;
	note->flags = outlives ? SOFTHCADV_EXPORT_OUTLIVE_OWNER : 0;
	child = child_start(be_exporter, note);
	end_add_qp(to, IBV_QPT_RC);
	connect_ends(from, to);
	child_await(child, &note->ready);
	pidfd = own_fd(pidfd_open(child->pid, 0), "pidfd_open");
	area_import(to->area, to->pd, own_fd(pidfd_getfd(pidfd, note->fd, 0), "pidfd_getfd"));
	to->area->kind = K_IMPORT;

	if (one_in(2))
		child_stop(child);
	run_rounds(to, from, ANY_OP);
	if (!outlives)
		return wreck(from, to, to->area->rkey, &death, child);
	child_kill(child);
	run_rounds(from, to, ANY_OP);
	count(K_EXPORTER_OUTLIVED);
}

static int unimport_pd(void *pd)
{
	ibv_unimport_pd(pd);
	return 0;
}

static int unimport_mr(void *mr)
{
	ibv_unimport_mr(mr);
	return 0;
}

/* With note->flags, until it is killed. */
static void be_importer(void *arg)
{
	struct note *note = arg;
	struct end *end = end_beside(note->end), *peer = end_new(1, IBV_QPT_RC, ANY_MEMORY);
	struct area *area = note->area;

	trial.pager = note->pager;
	end->context = OWN(ibv_import_device(dup(end->context->cmd_fd)), ibv_close_device);
	end->pd = OWN(ibv_import_pd(end->context, end->pd->handle), unimport_pd);
	end->area = area;
	area_use(area, OWN(ibv_import_mr(end->pd, area->mr->handle), unimport_mr), area->iova);
	end_add_qp(end, IBV_QPT_RC);
	connect_ends(end, peer);
	do {
		run_rounds(end, peer, ANY_OP);
		run_rounds(peer, end, ANY_OP);
		announce(note);
	} while (note->flags);
}

/* Both use one context at once. */
void try_importer(void *unused)
{
	struct end *a = end_new(0, IBV_QPT_RC, ANY_MEMORY), *b = end_new(1, IBV_QPT_RC, ANY_MEMORY);
	struct note *note = new_note();
	struct child *child;

	*note = (struct note){
		.end = a, .area = area_new(a->pd, MEMORY(SHARED) | MEMORY(PAGED_FILE)),
		.flags = below(2),
	};
	note->pager = note->area->paged ? getpid() : 0;
	connect_ends(a, b);
	/* What a killed importer has made keeps the PD, until the context is closed. */
	redefer(a->pd, unimport_pd);
	child = child_start(be_importer, note);
	run_rounds(a, b, ANY_OP);
	if (note->flags) {
		child_await(child, &note->ready);
		child_kill(child);
	} else {
		child_join(child);
		redefer(a->pd, (int (*)(void *))ibv_dealloc_pd);
	}
	run_rounds(b, a, ANY_OP);
	count(note->flags ? K_IMPORTER_KILLED : K_IMPORTER_LEFT);
}

/* Forks with requests in flight, and exits. Its child goes on with the same objects. */
static void be_ancestor(void *arg)
{
	struct end *a = end_new(0, IBV_QPT_RC, MEMORY(SHARED));
	struct end *b = end_new(1, IBV_QPT_RC, MEMORY(SHARED));
	struct round round = { a, b, b->area->rkey, true, .count = MAX_REQUESTS };
	struct note *note = arg;
	pid_t heir;

	connect_ends(a, b);
	round_plan(&round, ANY_OP, 0, trial.size);
	round_post_receives(&round);
	round_post(&round, 0, round.count);
	heir = fork();
	if (heir) {
		note->heir = heir;
		_exit(EXIT_SUCCESS);
	}
	round_finish(&round);
	run_rounds(a, b, ANY_OP);
	run_rounds(b, a, ANY_OP);
	end_expect_quiet(a, 0);
	end_expect_quiet(b, 0);
}

void try_heir(void *unused)
{
	struct note *note = new_note();

	child_join(child_start(be_ancestor, note));
	child_join(child_adopt(note->heir));
	count(K_INHERITED);
}
