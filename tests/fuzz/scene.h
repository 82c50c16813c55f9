/* SPDX-License-Identifier: GPL-2.0 */
/* What both targets play on: two devices, up to two connections, and a program that uses them. */
#ifndef SHCA_TESTS_SCENE_H
#define SHCA_TESTS_SCENE_H

#include <sanitizer/asan_interface.h>

#include "input.h"
#include "rig.h"

#define SCENE_ENDS	4
#define SCENE_LOANS	24
#define SCENE_REQUESTS	2048
#define SCENE_TAKEN	1024
#define SCENE_SGES	3

/* Only memory that is out of reach holds this byte. */
#define SECRET		0x5e
#define READ_ONLY	0x11

enum loan_kind { BY_TICKET, BY_POSTED_TICKET, BY_WINDOW_2, BY_WINDOW_1, BY_REGION, BY_FAST_KEY };

/* A buffer that peers may reach for a while, in a region of its own. */
struct loan {
	enum loan_kind kind;
	struct rig_mr *mr;
	struct shca_gate export;
	struct shca_key *key;		/* a window or a fast key, until it is destroyed */
	struct rig_ticket *ticket;
	struct rxe_sge local;
	struct rxe_sge remote;
	u32 rights;
	bool read_only;			/* its region is */
	bool exported;
	bool granted;
	bool ended;			/* its ticket has said so */
	bool back;
	bool deregistered;
};

/* One device. What comes in twos is of its node's first PD, and of its second. */
struct side {
	struct rig_node *node;
	struct rig_mr *open[2];
	struct rig_mr *paged;
	struct rig_mr *read_only;
	struct rig_mr *private;		/* has no remote rights */
	struct rig_mr *foreign;		/* has all, in a PD without QPs */
	struct rig_srq *srq;
	struct rig_srq *xrc_srq[2];	/* numbered from 1; NULL while there is none */
	struct rig_cq *xrc_cq;
	struct shca_xrcd *xrcd;
	u32 ah[2];

	struct rig_ticket *ticket[2];
	struct rig_cq *key_cq;
	struct loan loans[SCENE_LOANS];
	u32 loan_count;
};

/* The wr_ids that a QP has taken from a ring, and may still complete. */
struct taken {
	u64 *wr_id;
	u32 first;
	u32 end;
};

/* One QP. */
struct end {
	struct rig_qp *rig;
	struct shca_qp *qp;
	struct side *side;
	struct end *peer;
	struct shca_path inward;
	bool destroyed;
	struct taken taken[2];		/* sends and receives */
	u64 next_wr_id[2];		/* the least that may complete */
};

/* Its wr_id is its place in scene.requests. */
struct request {
	struct end *end;		/* NULL if it is on an SRQ */
	bool receive;
	bool signalled;
	bool sound;			/* its own keys are good */
	bool over;			/* it has completed, or was dropped */
	struct loan *grants;
	struct loan *recalls;
};

struct scene {
	/* The program rewrites its rings, so it may do all that its PD allows. */
	bool wild;
	bool lazy;			/* it polls only when a step says so */
	bool deaf;			/* the wire delivers nothing that QPs send */
	u32 refusals;			/* percent of packets */
	enum shca_tx_result refusal;
	struct side *ambushed;		/* loses its pages and exports at an unlock, */
	u32 unlocks_left;		/* after so many others */
	u32 region_size;
	struct side sides[2];
	struct end ends[SCENE_ENDS];
	u32 end_count;
	struct request *requests;
	u32 request_count;
};

extern struct scene scene;

/* What a step can do. A table ends with an empty one. */
struct action {
	u32 weight;
	void (*run)(struct end *end);
	bool races;	/* with the engines, if there is a second CPU */
};

/* scene.c */
void scene_make(const u8 *data, size_t size, bool wild);
void scene_make_xrc_srq(struct side *side, u32 index);
void scene_play(const struct action *actions);
enum shca_tx_result scene_xmit(struct shca_frame *frame);
struct end *scene_end(u32 qpn);

/* states.c */
void states_connect(struct end *end);
void states_revive(struct end *end);
void states_change(struct end *end);
void states_destroy(struct end *end);
void states_close(struct end *end);

/* conditions.c */
void conditions_change(struct end *end);
void conditions_inject(struct end *end);
void conditions_evict(struct end *end);
void conditions_ambush(struct end *end);
void conditions_other_cpu(void);
void conditions_wait(struct end *end);
void conditions_calm(void);

/* requests.c */
u32 some_length(const struct end *end);
struct rxe_sge some_target(const struct end *end);
struct request *requests_submit(struct end *end, struct rxe_send_wr wr, const void *tail,
				u32 count);
void requests_send(struct end *end);
void requests_receive(struct end *end);
void requests_poll(struct end *end);
void requests_poll_all(void);
void requests_resize(struct end *end);

/* lending.c */
void lending_lend(struct end *end);
void lending_recall(struct end *end);
void lending_revoke_export(struct loan *loan);
void lending_take_back(struct loan *loan);
void lending_invalidated(struct side *side, u32 rkey);
void lending_watch(void);
void lending_finish(struct side *side);

/* oracle.c */
void oracle_fill(struct rig_mr *mr, u64 offset, u64 len, u8 byte);
void oracle_check_filled(const struct rig_mr *mr, u64 offset, u64 len, u8 byte);
void oracle_check_innocent(const struct rig_mr *mr);
void oracle_check_frame(const struct shca_frame *frame);
void oracle_check_memory(const struct side *side);
void oracle_taken(u32 qpn, bool receive, u64 wr_id);
void oracle_completed(u32 qpn, bool receive, u64 wr_id, u8 status);
void oracle_polled(struct side *side, const struct ib_uverbs_wc *wc);
void oracle_reset(struct end *end);
void oracle_check_flushed(const struct end *end);
void oracle_check_at_rest(const struct end *end);

static inline bool end_sends(const struct end *end)
{
	return !end->destroyed && !end->qp->xrcd;
}

static inline bool end_has_own_receives(const struct end *end)
{
	return !end->destroyed && end->qp->service != SHCA_XRC && !shca_qp_has_srq(end->qp);
}

static inline size_t ring_bytes(const struct shca_ring *ring)
{
	return sizeof(*ring->shared) + ((ring->mask + 1UL) << ring->log2_slot);
}

/* The kernel would free it here. */
#define SCENE_FREE(object, size) ASAN_POISON_MEMORY_REGION(object, size)

#endif /* SHCA_TESTS_SCENE_H */
