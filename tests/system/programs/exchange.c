// SPDX-License-Identifier: GPL-2.0
/*
 * Two hosts send each other every operation at every awkward length, all at once and in a seeded
 * order. Each then checks every completion, and every byte of its memory against a model.
 */
#include <err.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#include "plan.h"

#define USAGE "usage: exchange -d DEVICE -a ADDRESS|GID_INDEX -p TCP_PORT|/SOCKET\n" \
	      "\t[-t rc|uc|ud] [-m MTU] [-T ACK_TIMEOUT] [-l MAX_LENGTH | -b BULK_LENGTH]\n" \
	      "\t[-n ROUNDS | -u UNTIL_FILE] [-s SEED] [-P FIRST_PSN] [SERVER]"

static struct {
	const char *device, *address, *port, *server, *until;
	uint32_t mtu, rounds, seed, psn, ack_timeout;
} opt = { .mtu = 1024, .rounds = 1 };

static struct menu menu = { .type = IBV_QPT_RC, .max_len = UINT32_MAX };

/* What the two sides tell each other. Both run this binary, so its layout needs no care. */
struct card {
	union ibv_gid gid;
	uint64_t target;
	uint32_t qpn;
	uint32_t rkey;
	uint32_t window_rkey;
	bool kernel_rxe;
	bool enough;
};

/* Requests go from one side's source area to the other's target area. */
struct areas {
	uint8_t *source;
	uint8_t *target;
};

static struct endpoint ep;
static struct areas memory;
static size_t area_size;
static struct card ours, theirs;
static int control;

static void parse_options(int argc, char **argv)
{
	int c;

	while ((c = getopt(argc, argv, "d:a:p:t:m:l:b:n:s:P:u:T:")) != -1) {
		switch (c) {
		case 'd':
			opt.device = optarg;
			break;
		case 'a':
			opt.address = optarg;
			break;
		case 'p':
			opt.port = optarg;
			break;
		case 't':
			if (!strcmp(optarg, "uc"))
				menu.type = IBV_QPT_UC;
			else if (!strcmp(optarg, "ud"))
				menu.type = IBV_QPT_UD;
			else if (strcmp(optarg, "rc"))
				errx(2, USAGE);
			break;
		case 'm':
			opt.mtu = strtoul(optarg, NULL, 0);
			break;
		case 'l':
			menu.max_len = strtoul(optarg, NULL, 0);
			break;
		case 'b':
			menu.bulk_len = strtoul(optarg, NULL, 0);
			break;
		case 'n':
			opt.rounds = strtoul(optarg, NULL, 0);
			break;
		case 's':
			opt.seed = strtoul(optarg, NULL, 0);
			break;
		case 'P':
			opt.psn = strtoul(optarg, NULL, 0);
			break;
		case 'u':
			opt.until = optarg;
			break;
		case 'T':
			opt.ack_timeout = strtoul(optarg, NULL, 0);
			break;
		default:
			errx(2, USAGE);
		}
	}
	if (!opt.device || !opt.address || !opt.port)
		errx(2, USAGE);
	opt.server = argv[optind];
	if (menu.type == IBV_QPT_UD && menu.max_len > opt.mtu)
		menu.max_len = opt.mtu;
}

static enum ibv_mtu path_mtu(void)
{
	for (enum ibv_mtu mtu = IBV_MTU_256; mtu <= IBV_MTU_4096; mtu++)
		if (opt.mtu == 128U << mtu)
			return mtu;
	errx(2, "%u is not a path MTU", opt.mtu);
}

/* For tests that break the network. The client may be the first to start. */
static void open_unix_control(void)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_STREAM, 0);

	snprintf(name.sun_path, sizeof(name.sun_path), "%s", opt.port);
	if (opt.server) {
		while (connect(fd, (struct sockaddr *)&name, sizeof(name)))
			usleep(10000);
		control = fd;
	} else {
		control = bind(fd, (struct sockaddr *)&name, sizeof(name)) ?: listen(fd, 1) ?:
			  accept(fd, NULL, NULL);
	}
	if (control < 0)
		err(1, "the control connection");
}

static void open_tcp_control(void)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST }, *ai;
	int fd, on = 1;

	if (getaddrinfo(opt.server ?: opt.address, opt.port, &hints, &ai))
		errx(2, "bad address or port");
	fd = socket(ai->ai_family, SOCK_STREAM, 0);
	if (opt.server)
		control = connect(fd, ai->ai_addr, ai->ai_addrlen) ?: fd;
	else
		control = bind(fd, ai->ai_addr, ai->ai_addrlen) ?: listen(fd, 1) ?:
			  accept(fd, NULL, NULL);
	if (control < 0 || setsockopt(control, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)))
		err(1, "the control connection");
	freeaddrinfo(ai);
}

/* Also the barrier: it returns once the other side has got here too. */
static void swap_cards(void)
{
	if (send(control, &ours, sizeof(ours), MSG_NOSIGNAL) != sizeof(ours) ||
	    recv(control, &theirs, sizeof(theirs), MSG_WAITALL) != sizeof(theirs))
		errx(1, "the other side has gone");
}

/* Something for the other side's SEND with invalidate to invalidate. */
static struct ibv_mw *bind_window(void)
{
	struct ibv_mw *window = ibv_alloc_mw(ep.pd, IBV_MW_TYPE_2);
	struct ibv_mw_bind_info info = { ep.mr, ours.target, 64, IBV_ACCESS_REMOTE_READ };
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(ep.qp);

	if (!window)
		err(1, "allocate a window");
	ours.window_rkey = ibv_inc_rkey(window->rkey);
	ibv_wr_start(qp);
	qp->wr_id = QUEUE_DEPTH;
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_bind_mw(qp, window, ours.window_rkey, &info);
	must(ibv_wr_complete(qp), "bind a window");
	endpoint_wait(ep.send_cq, QUEUE_DEPTH);
	return window;
}

static void post(struct ibv_qp_ex *qp, const struct request *r, const uint8_t *their_target)
{
	const uint64_t *their_word = (const uint64_t *)(their_target + r->offset);
	uint64_t remote = theirs.target + r->offset;

	switch (r->op) {
	case OP_SEND:
		ibv_wr_send(qp);
		break;
	case OP_SEND_IMM:
		ibv_wr_send_imm(qp, r->value);
		break;
	case OP_SEND_INV:
		ibv_wr_send_inv(qp, theirs.window_rkey);
		break;
	case OP_WRITE:
		ibv_wr_rdma_write(qp, theirs.rkey, remote);
		break;
	case OP_WRITE_IMM:
		ibv_wr_rdma_write_imm(qp, theirs.rkey, remote, r->value);
		break;
	case OP_READ:
		ibv_wr_rdma_read(qp, theirs.rkey, remote);
		break;
	case OP_FETCH_ADD:
		ibv_wr_atomic_fetch_add(qp, theirs.rkey, remote, r->value);
		break;
	case OP_SWAP_HIT:
		ibv_wr_atomic_cmp_swp(qp, theirs.rkey, remote, *their_word, r->value);
		break;
	case OP_SWAP_MISS:
		ibv_wr_atomic_cmp_swp(qp, theirs.rkey, remote, *their_word ^ 1, r->value);
		break;
	case OP_ATOMIC_WRITE:
		ibv_wr_atomic_write(qp, theirs.rkey, remote, &r->value);
		return;
	default:
		ibv_wr_flush(qp, theirs.rkey, remote, r->len, IBV_FLUSH_GLOBAL, IBV_FLUSH_RANGE);
		return;
	}
	if (ep.ah)
		ibv_wr_set_ud_addr(qp, ep.ah, theirs.qpn, QKEY);
	ibv_wr_set_sge(qp, ep.mr->lkey, (uintptr_t)(memory.source + r->offset), r->len);
}

static void post_all(const struct plan *plan, const uint8_t *their_target)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(ep.qp);

	ibv_wr_start(qp);
	for (unsigned int i = 0; i < plan->count; i++) {
		qp->wr_id = i;
		qp->wr_flags = IBV_SEND_SIGNALED;
		post(qp, &plan->requests[i], their_target);
	}
	must(ibv_wr_complete(qp), "post the requests");
}

static void expect(const struct request *r, const char *what, uint32_t got, uint32_t wanted)
{
	if (got != wanted)
		errx(1, "%s of %u bytes at %u: %s is %#x, not %#x", ops[r->op].name, r->len,
		     r->offset, what, got, wanted);
}

/*
 * The kernel's own rxe, which is only ever the other side of a test, hands user space the kernel's
 * bit for an invalidation. To libibverbs, that bit means something else.
 */
static unsigned int receive_flags(const struct ibv_wc *wc)
{
	if (ours.kernel_rxe && wc->wc_flags & IBV_WC_IP_CSUM_OK)
		return IBV_WC_WITH_INV;
	return wc->wc_flags & (IBV_WC_WITH_IMM | IBV_WC_WITH_INV);
}

static void check_receive(const struct request *r, struct ibv_wc wc)
{
	unsigned int flag = ops[r->op].receive_flag;

	expect(r, "the receive's opcode", wc.opcode,
	       r->op == OP_WRITE_IMM ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV);
	expect(r, "the received length", wc.byte_len, r->len + (ep.ah ? GRH_LEN : 0));
	expect(r, "wc_flags", receive_flags(&wc), flag);
	if (flag == IBV_WC_WITH_IMM)
		expect(r, "the immediate data", wc.imm_data, r->value);
	if (flag == IBV_WC_WITH_INV)
		expect(r, "the invalidated key", wc.invalidated_rkey, ours.window_rkey);
	if (ep.ah)
		expect(r, "the source QP", wc.src_qp, theirs.qpn);
}

static void check_area(const struct plan *plan, const char *name, const uint8_t *got,
		       const uint8_t *wanted)
{
	char what[64];
	size_t at = 0;

	if (!memcmp(got, wanted, area_size))
		return;
	while (at < area_size - 1 && got[at] == wanted[at])
		at++;
	snprintf(what, sizeof(what), "byte %zu of the %s", at, name);
	expect(plan_find(plan, at), what, got[at], wanted[at]);
	errx(1, "the %s changed after the last completion", name);
}

static struct areas make_model(uint64_t seed)
{
	uint8_t *both = malloc(2 * area_size);

	if (!both)
		err(1, "allocate a model");
	fill(both, 2 * area_size, seed);
	return (struct areas) { both, both + area_size };
}

static unsigned int run_round(uint32_t round)
{
	static struct plan out, in;
	uint64_t our_seed = (uint64_t)opt.seed << 32 | round << 1 | !opt.server;
	uint64_t their_seed = our_seed ^ 1;
	struct areas our_model = make_model(our_seed), their_model = make_model(their_seed);
	struct ibv_mw *window = menu.type == IBV_QPT_RC ? bind_window() : NULL;

	plan_make(&out, &menu, ~our_seed);
	plan_make(&in, &menu, ~their_seed);
	memcpy(memory.source, our_model.source, 2 * area_size);

	for (unsigned int i = 0; i < in.count; i++)
		if (ops[in.requests[i].op].takes_receive)
			endpoint_post_recv(&ep, i, memory.target + in.requests[i].offset,
					   in.requests[i].len);
	swap_cards();
	post_all(&out, their_model.target);
	for (unsigned int i = 0; i < out.count; i++)
		expect(&out.requests[i], "the opcode", endpoint_wait(ep.send_cq, i).opcode,
		       ops[out.requests[i].op].completes_as);
	for (unsigned int i = 0; i < in.count; i++)
		if (ops[in.requests[i].op].takes_receive)
			check_receive(&in.requests[i], endpoint_wait(ep.recv_cq, i));
	swap_cards();

	plan_apply(&out, our_model.source, their_model.target);
	plan_apply(&in, their_model.source, our_model.target);
	check_area(&out, "requester's memory", memory.source, our_model.source);
	check_area(&in, "responder's memory", memory.target, our_model.target);
	free(our_model.source);
	free(their_model.source);
	if (window)
		must(ibv_dealloc_mw(window), "free the window");
	return out.count;
}

/* With -u, a dot tells of each round. */
static bool goes_on(uint32_t rounds_done)
{
	if (!opt.until)
		return rounds_done < opt.rounds;
	if (rounds_done) {
		putchar('.');
		fflush(stdout);
	}
	ours.enough = !access(opt.until, F_OK);
	swap_cards();
	return !ours.enough && !theirs.enough;
}

int main(int argc, char **argv)
{
	unsigned int requests = 0;

	parse_options(argc, argv);
	area_size = plan_area_size(&menu);
	endpoint_open(&ep, opt.device, opt.address, menu.type, 2 * area_size);
	memory = (struct areas) { ep.buffer, ep.buffer + area_size };
	ours.gid = ep.gid;
	ours.target = (uintptr_t)memory.target;
	ours.qpn = ep.qp->qp_num;
	ours.rkey = ep.mr->rkey;
	ours.kernel_rxe = !strcmp(getenv("SOFTHCA_DRIVER") ?: "", "rxe");
	ep.ack_timeout = opt.ack_timeout ?: ep.ack_timeout;

	if (opt.port[0] == '/')
		open_unix_control();
	else
		open_tcp_control();
	swap_cards();
	/* The kernel's rxe counts a FLUSH's headers twice in its ICRC, so none gets through. */
	menu.flushes = !ours.kernel_rxe && !theirs.kernel_rxe;
	endpoint_connect(&ep, theirs.gid, theirs.qpn, opt.psn, path_mtu());
	for (uint32_t round = 0; goes_on(round); round++)
		requests += run_round(round);
	endpoint_close(&ep);
	printf("verified %u requests each way\n", requests);
	return 0;
}
