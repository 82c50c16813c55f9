/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The provider's objects, and the verbs that device.c hands to libibverbs. */
#ifndef SHCA_SOFTHCA_H
#define SHCA_SOFTHCA_H

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <infiniband/driver.h>

#include "commands.h"
#include "ring.h"

struct shca_context {
	struct verbs_context verbs;
};

struct shca_ah {
	struct ibv_ah ibv;
	uint32_t number;
};

/* A struct softhca_cqe. */
struct shca_cqe {
	struct ibv_wc wc;
	uint64_t timestamp;
	uint64_t wallclock;
};

struct shca_cq {
	struct verbs_cq verbs;
	struct shca_ring ring;
	/* What the ibv_wc_read_*() calls read. Under the ring's lock. */
	struct shca_cqe polled;
	bool beyond_help;
};

/* A QP's own receive queue, or a shared one. */
struct shca_rq {
	struct shca_ring ring;
	uint32_t max_sge;
};

struct shca_srq {
	struct verbs_srq verbs;
	struct shca_rq rq;
};

struct shca_sq {
	struct shca_ring ring;
	uint32_t max_sge;
	uint32_t max_inline;
};

/* From ibv_wr_start() to the end of the batch, under the send ring's lock. */
struct shca_batch {
	/* What the setters change: NULL before the first builder and after an error. */
	struct rxe_send_wqe *wqe;
	uint32_t producer;
	int error;
};

struct shca_qp {
	struct verbs_qp verbs;
	struct shca_sq sq;
	struct shca_batch batch;
	struct shca_rq rq;
};

static inline struct shca_ah *to_shca_ah(struct ibv_ah *ah)
{
	return container_of(ah, struct shca_ah, ibv);
}

static inline struct shca_cq *to_shca_cq(struct ibv_cq *cq)
{
	return container_of(cq, struct shca_cq, verbs.cq);
}

static inline struct shca_srq *to_shca_srq(struct ibv_srq *srq)
{
	return container_of(srq, struct shca_srq, verbs.srq);
}

static inline struct shca_qp *to_shca_qp(struct ibv_qp *qp)
{
	return container_of(qp, struct shca_qp, verbs.qp);
}

static inline bool shca_has_rq(enum ibv_qp_type type, const struct ibv_srq *srq)
{
	return !srq && type != IBV_QPT_XRC_SEND && type != IBV_QPT_XRC_RECV;
}

static inline size_t shca_recv_entry_size(uint32_t max_sge)
{
	return sizeof(struct rxe_recv_wqe) + (size_t)(max_sge ?: 1) * sizeof(struct rxe_sge);
}

static inline bool shca_switch_is_on(const char *name)
{
	const char *value = getenv(name);

	return value && *value && strcmp(value, "0");
}

/* explain.c */
extern bool shca_explaining;
void shca_explain_start(void);
void shca_explain(void);

/* The program is about to learn of an error. */
static inline void shca_explain_if_asked(void)
{
	if (unlikely(shca_explaining))
		shca_explain();
}

/* Ends a verb that failed to create @object, which may be NULL. */
static inline void *shca_create_failed(void *object, int err)
{
	free(object);
	shca_explain_if_asked();
	errno = err;
	return NULL;
}

/*
 * EIO from a destroy command means that the device was removed and took the
 * object with it. libibverbs can hide that too, but only for every provider in
 * the process at once.
 */
static inline int shca_destroy_result(int err)
{
	return err == EIO ? 0 : err;
}

/* ah.c */
struct ibv_ah *shca_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr);
int shca_destroy_ah(struct ibv_ah *ibah);

/* cq.c */
struct ibv_cq *shca_create_cq(struct ibv_context *context, int cqe,
			      struct ibv_comp_channel *channel, int comp_vector);
struct ibv_cq_ex *shca_create_cq_ex(struct ibv_context *context,
				    struct ibv_cq_init_attr_ex *attr);
int shca_resize_cq(struct ibv_cq *ibcq, int cqe);
int shca_modify_cq(struct ibv_cq *cq, struct ibv_modify_cq_attr *attr);
void shca_cq_help(struct ibv_cq *cq);
int shca_destroy_cq(struct ibv_cq *ibcq);

/* dm.c */
struct ibv_dm *shca_alloc_dm(struct ibv_context *context, struct ibv_alloc_dm_attr *attr);
struct ibv_dm *shca_import_dm(struct ibv_context *context, uint32_t handle);
void shca_unimport_dm(struct ibv_dm *ibdm);
int shca_free_dm(struct ibv_dm *ibdm);
struct ibv_mr *shca_reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *ibdm, uint64_t offset,
			      size_t length, unsigned int access);

/* import.c */
struct ibv_pd *shca_import_pd(struct ibv_context *context, uint32_t handle);
void shca_unimport_pd(struct ibv_pd *pd);
struct ibv_mr *shca_import_mr(struct ibv_pd *pd, uint32_t handle);
void shca_unimport_mr(struct ibv_mr *mr);
struct ibv_mr *shca_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
				  uint64_t iova, int fd, int access);

/* memory.c */
struct ibv_mr *shca_reg_mr(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
			   int access);
int shca_rereg_mr(struct verbs_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length,
		  int access);
int shca_dereg_mr(struct verbs_mr *mr);
struct ibv_mw *shca_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type);
int shca_bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind);
int shca_dealloc_mw(struct ibv_mw *mw);

/* poll.c */
int shca_poll_cq(struct ibv_cq *ibcq, int max, struct ibv_wc *wc);
void shca_cq_clean(struct ibv_cq *ibcq, uint32_t qpn);
void shca_set_poll_ops(struct ibv_cq_ex *cq);

/* qp.c */
struct ibv_qp *shca_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr);
struct ibv_qp *shca_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);
struct ibv_qp *shca_open_qp(struct ibv_context *context, struct ibv_qp_open_attr *attr);
int shca_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask);
int shca_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
		  struct ibv_qp_init_attr *init_attr);
int shca_destroy_qp(struct ibv_qp *ibqp);
int shca_detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid);
bool shca_qp_has_failed(struct ibv_qp *qp);
int shca_qp_doorbell(struct ibv_qp *qp, const struct shca_ring *ring);

/* recv.c */
int shca_post_recv(struct ibv_qp *ibqp, struct ibv_recv_wr *list, struct ibv_recv_wr **bad_wr);
int shca_post_srq_recv(struct ibv_srq *ibsrq, struct ibv_recv_wr *list,
		       struct ibv_recv_wr **bad_wr);

/* send.c */
int shca_post_send(struct ibv_qp *ibqp, struct ibv_send_wr *list, struct ibv_send_wr **bad_wr);

/* srq.c */
struct ibv_srq *shca_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr);
struct ibv_srq *shca_create_srq_ex(struct ibv_context *context,
				   struct ibv_srq_init_attr_ex *attr);
int shca_modify_srq(struct ibv_srq *ibsrq, struct ibv_srq_attr *attr, int mask);
int shca_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr);
int shca_get_srq_num(struct ibv_srq *ibsrq, uint32_t *number);
int shca_destroy_srq(struct ibv_srq *ibsrq);

/* wr.c */
void shca_set_wr_ops(struct ibv_qp_ex *qp);
int shca_wr_arm(struct ibv_qp_ex *ibqp, const struct softhca_arm *arm, int err);

/* xrc.c */
struct ibv_xrcd *shca_open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attr);
int shca_close_xrcd(struct ibv_xrcd *ibxrcd);

#endif /* SHCA_SOFTHCA_H */
