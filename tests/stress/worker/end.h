/* SPDX-License-Identifier: GPL-2.0 */
/* One end of a connection. */
#ifndef END_H
#define END_H

#include "area.h"

#define PORT		1
#define QKEY		0x5eed
#define PSN_MASK	0xffffff
#define GRH_SIZE	40
#define DEPTH		32
#define MAX_INLINE	128
/* With seven retries, 17 s of silence. */
#define ACK_TIMEOUT	19

#define STATUS(name)	BIT(IBV_WC_##name)

struct end {
	int side;			/* of the trial's two sites */
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct area *area;

	enum ibv_qp_type type;
	struct ibv_cq *send_cq;
	struct ibv_cq *recv_cq;
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	struct ibv_qp *responder;	/* the same, but on XRC */
	uint32_t srq_number;
	struct ibv_mr *grh;

	uint32_t mtu;
	uint32_t first_psn;
	struct ibv_ah *ah;
	uint32_t remote_qpn;		/* on UD */
	uint64_t last_id;
};

/* What both ends of a connection agree on. */
struct terms {
	enum ibv_mtu mtu;
	uint32_t psn;
	uint8_t reads;
};

struct end *end_open(int side);
struct end *end_beside(const struct end *other);
struct ibv_cq *end_new_cq(struct end *end, int size);
void end_add_srq(struct end *end, int size);
void end_add_qp(struct end *end, enum ibv_qp_type type);
struct end *end_new(int side, enum ibv_qp_type type, uint32_t memory);

struct terms choose_terms(void);
void end_add_ah(struct end *end, union ibv_gid gid, uint32_t qpn);
void connect_qp(struct end *end, struct ibv_qp *qp, int side, uint32_t qpn, struct terms terms);
void connect_ends(struct end *a, struct end *b);
void move_qp(struct ibv_qp *qp, enum ibv_qp_state state);
void drain_qp(struct ibv_qp *qp);

struct ibv_wc next_completion(struct ibv_cq *cq, const char *what, enum upset excuse);
void expect_status(const struct ibv_wc *wc, uint32_t statuses);
void expect_no_completion(struct ibv_cq *cq);
void end_expect_local(struct end *end, enum ibv_wc_opcode opcode);
struct ibv_mw *end_add_window(struct end *end);
void end_expect_quiet(struct end *end, uint32_t events);

#endif /* END_H */
