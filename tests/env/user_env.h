/* SPDX-License-Identifier: GPL-2.0 */
/* What env.h includes outside the kernel. */
#ifndef SHCA_USER_ENV_H
#define SHCA_USER_ENV_H

#include "user_types.h"
#include "user_list.h"
#include "user_sync.h"
#include "user_verbs.h"

/* Something that is to happen at a virtual time. A zeroed one is idle. */
struct env_event {
	void (*fire)(struct env_event *event);
	u64 when;
	u64 order;	/* among those of the same time */
	u32 place;	/* in the queue, from 1 */
	bool serial;	/* it runs beside no other such event; set after scheduling */
};

struct shca_env_engine {
	struct env_event work;
	struct env_event timer;
	struct env_event fault;
};

struct shca_env_hca {
};

struct shca_env_lease {
	struct env_event timer;
};

/* journal.c: the tracepoints that a test can follow. */
void trace_softhca_post_send(u32 qpn, u64 wr_id, u8 verb, u32 len);
void trace_softhca_post_recv(u32 qpn, u64 wr_id, u64 capacity);
void trace_softhca_completion(u32 qpn, u64 wr_id, u8 opcode, u8 status, u32 len);

/* The others exist only in the kernel. */
static inline void env_no_trace(u32 first, ...)
{
}

#define trace_softhca_packet	env_no_trace
#define trace_softhca_state	env_no_trace
#define trace_softhca_retry	env_no_trace
#define trace_softhca_key	env_no_trace

#endif /* SHCA_USER_ENV_H */
