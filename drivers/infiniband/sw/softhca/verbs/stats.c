// SPDX-License-Identifier: GPL-2.0
/* Counters, for `rdma statistic`. A name that mlx5 has too means the same there. */
#include "verbs/verbs.h"

static const struct rdma_stat_desc names[SHCA_COUNTERS] = {
	[SHCA_SENT_PKTS].name = "sent_pkts",
	[SHCA_RCVD_PKTS].name = "rcvd_pkts",
	[SHCA_LOCAL_REQUESTS].name = "local_requests",
	[SHCA_DUPLICATE_REQUEST].name = "duplicate_request",
	[SHCA_OUT_OF_SEQUENCE].name = "out_of_sequence",
	[SHCA_OUT_OF_BUFFER].name = "out_of_buffer",
	[SHCA_PACKET_SEQ_ERR].name = "packet_seq_err",
	[SHCA_IMPLIED_NAK_SEQ_ERR].name = "implied_nak_seq_err",
	[SHCA_RNR_NAK_RETRY_ERR].name = "rnr_nak_retry_err",
	[SHCA_LOCAL_ACK_TIMEOUT_ERR].name = "local_ack_timeout_err",
	[SHCA_TAIL_PROBES].name = "tail_probes",
	[SHCA_RX_ICRC_ERRORS].name = "rx_icrc_errors",
	[SHCA_RX_MALFORMED].name = "rx_malformed",
	[SHCA_RX_DROPPED].name = "rx_dropped",
	[SHCA_TX_REFUSED].name = "tx_refused",
	[SHCA_TX_DROPPED].name = "tx_dropped",
	[SHCA_REFUSED_REQUESTS].name = "refused_requests",
	[SHCA_RX_WRITE_REQUESTS].name = "rx_write_requests",
	[SHCA_RX_READ_REQUESTS].name = "rx_read_requests",
	[SHCA_RX_ATOMIC_REQUESTS].name = "rx_atomic_requests",
	[SHCA_REQ_CQE_ERROR].name = "req_cqe_error",
	[SHCA_REQ_CQE_FLUSH_ERROR].name = "req_cqe_flush_error",
	[SHCA_REQ_REMOTE_ACCESS_ERRORS].name = "req_remote_access_errors",
	[SHCA_REQ_REMOTE_INVALID_REQUEST].name = "req_remote_invalid_request",
	[SHCA_REQ_TRANSPORT_RETRIES_EXCEEDED].name = "req_transport_retries_exceeded",
	[SHCA_REQ_RNR_RETRIES_EXCEEDED].name = "req_rnr_retries_exceeded",
	[SHCA_RESP_CQE_ERROR].name = "resp_cqe_error",
	[SHCA_RESP_CQE_FLUSH_ERROR].name = "resp_cqe_flush_error",
	[SHCA_RESP_REMOTE_ACCESS_ERRORS].name = "resp_remote_access_errors",
	[SHCA_RESP_LOCAL_LENGTH_ERROR].name = "resp_local_length_error",
	[SHCA_INJECTED_DROPS].name = "injected_drops",
	[SHCA_INJECTED_DUPLICATES].name = "injected_duplicates",
	[SHCA_INJECTED_REORDERS].name = "injected_reorders",
	[SHCA_INJECTED_DELAYS].name = "injected_delays",
	[SHCA_INJECTED_CORRUPTIONS].name = "injected_corruptions",
	[SHCA_INJECTED_RNR].name = "injected_rnr",
	[SHCA_INJECTED_STATUSES].name = "injected_statuses",
	[SHCA_INJECTED_OVERRUNS].name = "injected_overruns",
	[SHCA_INJECTED_FAILURES].name = "injected_failures",
	[SHCA_INJECTED_FATALS].name = "injected_fatals",
	[SHCA_INJECTED_PORT_DOWNS].name = "injected_port_downs",
	[SHCA_STRICT_REPORTS].name = "strict_reports",
	[SHCA_CAPTURE_MISSED].name = "capture_missed",
	[SHCA_STALE_RESPONSES].name = "stale_responses",
};

/* They are cheap to read, so sysfs need not serve old values. */
struct rdma_hw_stats *shca_alloc_hw_port_stats(struct ib_device *ibdev, u32 port_num)
{
	return rdma_alloc_hw_stats_struct(names, SHCA_COUNTERS, 0);
}

static void add_up(struct rdma_hw_stats *stats, struct shca_counters __percpu *counters)
{
	int cpu, i;

	for (i = 0; i < SHCA_COUNTERS; i++) {
		stats->value[i] = 0;
		for_each_possible_cpu(cpu)
			stats->value[i] += READ_ONCE(per_cpu_ptr(counters, cpu)->value[i]);
	}
}

/* ib_core adds what has been counted in the sets of QPs. */
int shca_get_hw_stats(struct ib_device *ibdev, struct rdma_hw_stats *stats, u32 port_num,
		      int index)
{
	add_up(stats, to_device(ibdev)->port.hca.counters);
	return SHCA_COUNTERS;
}

/* A per-CPU pointer is no pointer that an xarray can hold. */
struct counter_set {
	struct shca_counters __percpu *counters;
};

static struct counter_set *set_of(struct rdma_counter *counter)
{
	return xa_load(&to_device(counter->device)->counter_sets, counter->id);
}

static void free_set(struct counter_set *set)
{
	if (set)
		free_percpu(set->counters);
	kfree(set);
}

/* The driver gives a set its number, with its first QP. */
static struct counter_set *create_set(struct rdma_counter *counter)
{
	struct counter_set *set = kzalloc_obj(*set, GFP_KERNEL);

	if (set)
		set->counters = alloc_percpu(struct shca_counters);
	if (set && set->counters && !xa_alloc(&to_device(counter->device)->counter_sets,
					      &counter->id, set, xa_limit_31b, GFP_KERNEL))
		return set;
	free_set(set);
	return NULL;
}

int shca_counter_bind_qp(struct rdma_counter *counter, SHCA_AND_PORT(struct ib_qp *ibqp))
{
	struct counter_set *set = set_of(counter) ?: create_set(counter);

	if (!set)
		return -ENOMEM;
	WRITE_ONCE(to_vqp(ibqp)->qp->counters, set->counters);
	/* ib_core reads this, and leaves it to the driver to set. */
	ibqp->counter = counter;
	return 0;
}

int shca_counter_unbind_qp(SHCA_AND_PORT(struct ib_qp *ibqp))
{
	struct shca_qp *qp = to_vqp(ibqp)->qp;

	WRITE_ONCE(qp->counters, qp->hca->counters);
	ibqp->counter = NULL;
	return 0;
}

int shca_counter_dealloc(struct rdma_counter *counter)
{
	struct counter_set *set = xa_erase(&to_device(counter->device)->counter_sets, counter->id);

	if (set)
		synchronize_rcu_expedited();
	free_set(set);
	return 0;
}

struct rdma_hw_stats *shca_counter_alloc_stats(struct rdma_counter *counter)
{
	return shca_alloc_hw_port_stats(counter->device, counter->port);
}

int shca_counter_update_stats(struct rdma_counter *counter)
{
	struct counter_set *set = set_of(counter);

	if (set)
		add_up(counter->stats, set->counters);
	return 0;
}
