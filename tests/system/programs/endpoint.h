/* SPDX-License-Identifier: GPL-2.0 */
/* One QP with its CQs and one registered buffer. Any failure ends the program. */
#ifndef ENDPOINT_H
#define ENDPOINT_H

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdint.h>

#define QUEUE_DEPTH	256
#define QKEY		0x11223344
#define GRH_LEN		40

struct endpoint {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *send_cq;
	struct ibv_cq *recv_cq;
	struct ibv_qp *qp;
	struct ibv_ah *ah;
	struct ibv_mr *mr;
	uint8_t *buffer;
	uint8_t *grh;		/* where a datagram's header lands, after the buffer */
	union ibv_gid gid;
	int gid_index;
	uint8_t ack_timeout;
};

union ibv_gid parse_gid(const char *address);
void fill(uint8_t *data, size_t len, uint64_t seed);
uint64_t next_random(uint64_t *state);
void must(int error, const char *what);

struct ibv_context *open_device(const char *name);

/* @address is an IP address of the device, or the index of a GID. */
void endpoint_open(struct endpoint *ep, const char *device, const char *address,
		   enum ibv_qp_type type, size_t size);
void endpoint_connect(struct endpoint *ep, union ibv_gid gid, uint32_t qpn, uint32_t psn,
		      enum ibv_mtu mtu);
void endpoint_post_recv(struct endpoint *ep, uint64_t id, uint8_t *data, uint32_t len);
struct ibv_wc endpoint_wait(struct ibv_cq *cq, uint64_t id);
void endpoint_destroy(struct endpoint *ep);
void endpoint_close(struct endpoint *ep);

#endif
