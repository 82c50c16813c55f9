/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Two devices and their objects: what verbs/, net/ and the provider are to the
 * portable code in real life. All that is made here lasts until rig_stop().
 */
#ifndef SHCA_TESTS_RIG_H
#define SHCA_TESTS_RIG_H

#include "clock.h"
#include "test.h"
#include "transport/explain.h"
#include "transport/inject.h"
#include "transport/ticket.h"

#define RIG_QPS		64
#define RIG_FIRST_QPN	0x11
#define RIG_QKEY	0x1234abcd
#define RIG_LINK_NS	(5 * NSEC_PER_USEC)
#define RIG_ALL_ACCESS	(IB_ACCESS_LOCAL_WRITE | IB_ACCESS_MW_BIND | SHCA_ACCESS_REMOTE)

/* The one value that libibverbs and the kernel don't share. */
#define IBV_WC_WITH_INV	0x8

struct rig_node {
	struct shca_hca hca;
	struct shca_counters counters;
	struct shca_key_fate fates[SHCA_KEY_FATES];
	struct shca_pd pd;
	struct shca_pd other_pd;
	u32 keys;
	u32 ahs;
};

struct rig_mr {
	struct shca_key key;
	struct shca_pages pages;
	u8 **memory;		/* each page, whether or not the device has it */
	u8 *state;		/* of each, if they come on demand: an enum rig_page */
	u32 held;		/* copies that are in one of those */
	u32 faults;
};

enum rig_page { RIG_ABSENT, RIG_READABLE, RIG_WRITABLE, RIG_UNMAPPED };

struct rig_cq {
	struct shca_cq cq;
	u32 notifications;
	u32 overruns;
	struct env_event moderation;
};

struct rig_srq {
	struct shca_rq rq;
	u32 limit_events;
};

struct rig_qp {
	struct shca_qp qp;
	struct shca_usage usage;
	struct rig_node *node;
	struct rig_cq *send_cq;
	struct rig_cq *recv_cq;
	struct shca_qp_attr attr;	/* for the next transition */
	unsigned long events;		/* a bit for each that has come */
	u32 rq_flushing;
	struct shca_story error;	/* the first that was explained */
	struct shca_story drop;		/* the latest */
};

struct rig_ticket {
	struct shca_ticket ticket;
	struct softhca_ticket_keys keys;
	u32 taken;			/* of @keys */
	struct rig_ticket *next;
};

/* Zero asks for a default. */
struct rig_qp_init {
	enum shca_service service;
	u32 send_depth;
	u32 recv_depth;
	u32 cq_depth;
	u32 max_sge;
	u32 max_inline;
	bool signal_all;
	bool kernel_sq;
	bool kernel_rq;
	bool kernel_cqs;
	struct rig_srq *srq;
	struct shca_xrcd *xrcd;		/* makes it an XRC target */
};

struct rig {
	struct rig_node node[2];
	struct rig_qp *qp[RIG_QPS];
	u32 qps;
	struct rig_ticket *tickets;
	bool ipv6;
	bool local;		/* the local link is in use */
	u32 fickle;		/* percent: that changes whenever it is looked up */
	bool notes_repeat;	/* so that those which can be are left untold */
	u32 unready;		/* percent of frames that have to wait */
	u32 batch;		/* packets that a frame may hold besides its first */
	u32 frames;		/* sent so far */
	u32 merge;		/* percent of packets that arrive in a batch, where they can */
	u64 fault_ns;		/* that a page takes to come */
	u8 page_shift;		/* of regions to come */
	/* Takes over each packet that is sent. The default delivers it after RIG_LINK_NS. */
	enum shca_tx_result (*xmit)(struct shca_frame *frame);
	/* Called on a CQ's notification and a QP's event. */
	void (*interrupt)(void);
	/* Called when a QP takes a request from a ring, and when it completes one. */
	void (*taken)(u32 qpn, bool receive, u64 wr_id);
	void (*completed)(u32 qpn, bool receive, u64 wr_id, u8 status);
	/* For a device with SHCA_TAP_CAPTURE. */
	void (*capture)(const struct shca_frame *frame);
	struct list_head travelling;
};

extern struct rig rig;

/* rig.c */
void rig_start(u64 seed);
void rig_stop(void);
void rig_ring(struct shca_ring *ring, u32 entries, size_t entry_size);
struct rig_cq *rig_cq(u32 entries, bool user);
struct rig_srq *rig_srq(struct shca_pd *pd, u32 entries, u32 max_sge);
struct rig_qp *rig_qp(struct rig_node *node, struct rig_qp_init init);
u32 rig_ah(struct rig_node *node, struct shca_pd *pd);
void rig_aim(struct rig_qp *qp, u32 dest_qpn);
void rig_modify(struct rig_qp *qp, enum ib_qp_state to);
void rig_bring_up(struct rig_qp *qp);

/* region.c */
void rig_key_add(struct shca_key *key, struct shca_pd *pd, enum shca_key_kind kind);
struct rig_mr *rig_mr(struct shca_pd *pd, u64 iova, u64 length, u32 access);
struct shca_key *rig_mw(struct shca_pd *pd, enum shca_key_kind kind);
void rig_mr_read(const struct rig_mr *mr, u64 offset, void *to, size_t len);
void rig_mr_write(struct rig_mr *mr, u64 offset, const void *from, size_t len);
struct rxe_sge rig_sge(const struct rig_mr *mr, u64 offset, u32 length);

/* paging.c */
void rig_page_on_demand(struct rig_mr *mr);
void rig_set_pages(struct rig_mr *mr, u64 offset, u64 len, enum rig_page state);

/* ticket.c */
struct rig_ticket *rig_ticket(struct shca_pd *pd, struct rig_cq *cq);
int rig_issue(struct rig_ticket *ticket);
struct softhca_arm rig_next_arm(struct rig_ticket *ticket, struct rxe_sge range, u32 access);
int rig_arm(struct rig_ticket *ticket, const struct softhca_arm *arm);
void rig_post_arm(struct rig_qp *qp, u64 wr_id, const struct softhca_arm *arm);
void rig_retire_tickets(void);

/* link.c */
struct shca_path rig_path(const struct rig_node *from);
struct shca_frame *rig_forge(const struct shca_pkt *pkt, const void *payload);
void rig_receive(struct shca_frame *frame);
void rig_deliver_after(struct shca_frame *frame, u64 delay);
void rig_trace_frame(const char *fate, const struct shca_frame *frame);
void rig_clear_link(void);

/* offload.c */
struct shca_frame *rig_segment(const struct shca_frame *batch);
struct shca_frame *rig_merge(const struct shca_frame *batch, const struct shca_frame *packet);

/* provider.c: user space's side of the rings, which knows only the ABI. */
struct rxe_send_wqe *rig_fill_send(struct shca_ring *ring, const struct rxe_send_wr *wr,
				   const void *tail, u32 count);
struct rxe_recv_wqe *rig_fill_recv(struct shca_ring *ring, u64 wr_id, const struct rxe_sge *sge,
				   u32 count);
bool rig_has_room(const struct shca_ring *ring);
bool rig_publish(struct shca_ring *ring);
int rig_post_send(struct rig_qp *qp, const struct rxe_send_wr *wr, const void *tail, u32 count);
void rig_post_recv(struct rig_qp *qp, u64 wr_id, const struct rxe_sge *sge, u32 count);
bool rig_help(struct rig_cq *cq, u32 tick);
bool rig_poll(struct rig_cq *cq, struct ib_uverbs_wc *wc);

static inline u64 rig_count(const struct rig_node *node, enum shca_counter counter)
{
	return node->counters.value[counter];
}

#endif /* SHCA_TESTS_RIG_H */
