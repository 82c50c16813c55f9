/* SPDX-License-Identifier: GPL-2.0 */
/* What the transport knows of a device: its tables, its MTU and its counters. */
#ifndef SHCA_TRANSPORT_HCA_H
#define SHCA_TRANSPORT_HCA_H

#include "mem/key.h"
#include "wire/ip.h"

/* verbs/stats.c names them, and Documentation/usage.md explains them. */
enum shca_counter {
	SHCA_SENT_PKTS,
	SHCA_RCVD_PKTS,
	SHCA_LOCAL_REQUESTS,
	SHCA_DUPLICATE_REQUEST,
	SHCA_OUT_OF_SEQUENCE,
	SHCA_OUT_OF_BUFFER,
	SHCA_PACKET_SEQ_ERR,
	SHCA_IMPLIED_NAK_SEQ_ERR,
	SHCA_RNR_NAK_RETRY_ERR,
	SHCA_LOCAL_ACK_TIMEOUT_ERR,
	SHCA_TAIL_PROBES,
	SHCA_RX_ICRC_ERRORS,
	SHCA_RX_MALFORMED,
	SHCA_RX_DROPPED,
	SHCA_TX_REFUSED,
	SHCA_TX_DROPPED,
	SHCA_REFUSED_REQUESTS,
	SHCA_RX_WRITE_REQUESTS,
	SHCA_RX_READ_REQUESTS,
	SHCA_RX_ATOMIC_REQUESTS,
	SHCA_REQ_CQE_ERROR,
	SHCA_REQ_CQE_FLUSH_ERROR,
	SHCA_REQ_REMOTE_ACCESS_ERRORS,
	SHCA_REQ_REMOTE_INVALID_REQUEST,
	SHCA_REQ_TRANSPORT_RETRIES_EXCEEDED,
	SHCA_REQ_RNR_RETRIES_EXCEEDED,
	SHCA_RESP_CQE_ERROR,
	SHCA_RESP_CQE_FLUSH_ERROR,
	SHCA_RESP_REMOTE_ACCESS_ERRORS,
	SHCA_RESP_LOCAL_LENGTH_ERROR,
	SHCA_INJECTED_DROPS,
	SHCA_INJECTED_DUPLICATES,
	SHCA_INJECTED_REORDERS,
	SHCA_INJECTED_DELAYS,
	SHCA_INJECTED_CORRUPTIONS,
	SHCA_INJECTED_RNR,
	SHCA_INJECTED_STATUSES,
	SHCA_INJECTED_OVERRUNS,
	SHCA_INJECTED_FAILURES,
	SHCA_INJECTED_FATALS,
	SHCA_INJECTED_PORT_DOWNS,
	SHCA_STRICT_REPORTS,
	SHCA_CAPTURE_MISSED,
	SHCA_STALE_RESPONSES,
	SHCA_COUNTERS
};

struct shca_counters {
	u64 value[SHCA_COUNTERS];
};

/* What the QPs of one owner have done. Bytes are payload, in and out of their memory. */
struct shca_usage {
	atomic64_t sent_bytes;
	atomic64_t received_bytes;
	atomic64_t requests;
	atomic64_t errors;
};

/* Why each packet has to be a frame of its own, on the local link too. */
enum shca_tap {
	SHCA_TAP_INJECTION,
	SHCA_TAP_CAPTURE,
};

struct shca_hca {
	struct xarray keys;	/* struct shca_key, freed under RCU */
	struct xarray ahs;	/* struct shca_ah, likewise */
	u32 mtu;		/* the port's active MTU, in bytes */
	bool down;		/* the port's link is */
	bool has_paged;		/* one of its PDs has */
	unsigned long taps;	/* a bit for each */
	struct shca_injection __rcu *injection;
	struct shca_counters __percpu *counters;
	struct shca_env_hca env;
};

struct shca_path {
	struct shca_route route;
	int ifindex;	/* of the interface that has the source address */
	const void *net;	/* its namespace, which may have gone */
	u64 net_cookie;	/* names that one alone, whereas a later one can have its address */
};

/* Never changes once it is in the table. */
struct shca_ah {
	struct shca_path path;
	const struct shca_pd *pd;
	struct rcu_head rcu;
};

static inline void shca_capture(struct shca_hca *hca, const struct shca_frame *frame)
{
	if (unlikely(READ_ONCE(hca->taps) & BIT(SHCA_TAP_CAPTURE)))
		shca_env_capture(hca, frame);
}

static inline void shca_count_many(struct shca_hca *hca, enum shca_counter counter, u32 count)
{
	this_cpu_add(hca->counters->value[counter], count);
}

static inline void shca_count(struct shca_hca *hca, enum shca_counter counter)
{
	shca_count_many(hca, counter, 1);
}

#endif /* SHCA_TRANSPORT_HCA_H */
