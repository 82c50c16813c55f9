// SPDX-License-Identifier: GPL-2.0
/* The port's counters, for `rdma statistic`. A name that mlx5 has too means the same there. */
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
};

/* They are cheap to read, so sysfs need not serve old values. */
struct rdma_hw_stats *shca_alloc_hw_port_stats(struct ib_device *ibdev, u32 port_num)
{
	return rdma_alloc_hw_stats_struct(names, SHCA_COUNTERS, 0);
}

int shca_get_hw_stats(struct ib_device *ibdev, struct rdma_hw_stats *stats, u32 port_num,
		      int index)
{
	struct shca_hca *hca = &to_device(ibdev)->port.hca;
	int cpu, i;

	for (i = 0; i < SHCA_COUNTERS; i++) {
		stats->value[i] = 0;
		for_each_possible_cpu(cpu)
			stats->value[i] += READ_ONCE(per_cpu_ptr(hca->counters, cpu)->value[i]);
	}
	return SHCA_COUNTERS;
}
