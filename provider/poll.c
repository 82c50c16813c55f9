// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Taking completions from a CQ: ibv_poll_cq(), and ibv_start_poll() with its kin. */
#include "softhca.h"

static_assert(sizeof(struct ibv_wc) == sizeof(struct ib_uverbs_wc) &&
	      offsetof(struct ibv_wc, dlid_path_bits) ==
	      offsetof(struct ib_uverbs_wc, dlid_path_bits),
	      "a ring's entry is copied as it is");
static_assert(sizeof(struct shca_cqe) == sizeof(struct softhca_cqe));

/* Returns how many it took, or -EIO if a resize could not map its new ring. */
static inline int take(struct shca_ring *ring, int max, void *to, size_t size)
{
	uint32_t producer = shca_ring_producer(ring);
	uint32_t consumer = shca_ring_consumer(ring);
	int count;

	if (consumer == producer)
		return ring->map_size ? 0 : -EIO;

	for (count = 0; count < max && consumer != producer; count++) {
		memcpy(to + count * size, shca_ring_slot(ring, consumer), size);
		consumer = shca_ring_next(ring, consumer);
	}
	shca_ring_set_consumer(ring, consumer);
	return count;
}

/*
 * The CQ is empty, and the caller is likely to spin on it. Its CPU is of more use
 * to the work that it is waiting for. If this fails, the worker does that.
 */
static void unlock_and_help(struct ibv_cq *ibcq)
{
	struct shca_ring *ring = &to_shca_cq(ibcq)->ring;
	bool wanted = __atomic_load_n(&ring->shared->flags, __ATOMIC_RELAXED) &
		      SOFTHCA_RING_HELP_WANTED;

	shca_ring_unlock(ring);
	if (unlikely(wanted) && !to_shca_cq(ibcq)->beyond_help)
		shca_cq_help(ibcq);
}

/* A flush only echoes an error, and there may be thousands. */
static void explain_errors(const struct ibv_wc *wc, int count)
{
	for (int i = 0; i < count; i++) {
		if (wc[i].status != IBV_WC_SUCCESS && wc[i].status != IBV_WC_WR_FLUSH_ERR) {
			shca_explain();
			return;
		}
	}
}

int shca_poll_cq(struct ibv_cq *ibcq, int max, struct ibv_wc *wc)
{
	struct shca_ring *ring = &to_shca_cq(ibcq)->ring;
	int count;

	shca_ring_lock(ring);
	count = take(ring, max, wc, sizeof(*wc));
	if (count)
		shca_ring_unlock(ring);
	else
		unlock_and_help(ibcq);
	if (unlikely(shca_explaining))
		explain_errors(wc, count);
	return count;
}

/* Drop the completions of a QP, and close the gaps. The end of a key is a ticket's, and stays. */
void shca_cq_clean(struct ibv_cq *ibcq, uint32_t qpn)
{
	struct shca_ring *ring = &to_shca_cq(ibcq)->ring;
	uint32_t consumer, from, to;

	shca_ring_lock(ring);
	consumer = shca_ring_consumer(ring);
	from = shca_ring_producer(ring);
	for (to = from; from != consumer;) {
		struct softhca_cqe *entry;

		from = (from - 1) & ring->mask;
		entry = shca_ring_slot(ring, from);
		if (entry->wc.qp_num == qpn && entry->wc.opcode != SOFTHCA_WC_KEY_END)
			continue;
		to = (to - 1) & ring->mask;
		memmove(shca_ring_slot(ring, to), entry, sizeof(*entry));
	}
	shca_ring_set_consumer(ring, to);
	shca_ring_unlock(ring);
}

static struct shca_cq *from_ex(struct ibv_cq_ex *ibcq)
{
	return to_shca_cq(ibv_cq_ex_to_cq(ibcq));
}

/*
 * The entry is copied, and its slot freed at once. A request that the caller
 * posts before ibv_end_poll() can complete within that post, and must find room.
 */
static int next_poll(struct ibv_cq_ex *ibcq)
{
	struct shca_cq *cq = from_ex(ibcq);
	int count = take(&cq->ring, 1, &cq->polled, sizeof(cq->polled));

	if (count <= 0)
		return count ? -count : ENOENT;

	ibcq->wr_id = cq->polled.wc.wr_id;
	ibcq->status = cq->polled.wc.status;
	if (unlikely(shca_explaining))
		explain_errors(&cq->polled.wc, 1);
	return 0;
}

static void end_poll(struct ibv_cq_ex *ibcq)
{
	shca_ring_unlock(&from_ex(ibcq)->ring);
}

/* ibv_end_poll() follows a failed ibv_next_poll(), but not a failed ibv_start_poll(). */
static int start_poll(struct ibv_cq_ex *ibcq, struct ibv_poll_cq_attr *attr)
{
	int err;

	if (attr && attr->comp_mask)
		return EINVAL;

	shca_ring_lock(&from_ex(ibcq)->ring);
	err = next_poll(ibcq);
	if (err)
		unlock_and_help(ibv_cq_ex_to_cq(ibcq));
	return err;
}

static enum ibv_wc_opcode read_opcode(struct ibv_cq_ex *ibcq)
{
	return from_ex(ibcq)->polled.wc.opcode;
}

static uint32_t read_vendor_err(struct ibv_cq_ex *ibcq)
{
	return from_ex(ibcq)->polled.wc.vendor_err;
}

static uint32_t read_byte_len(struct ibv_cq_ex *ibcq)
{
	return from_ex(ibcq)->polled.wc.byte_len;
}

static __be32 read_imm_data(struct ibv_cq_ex *ibcq)
{
	return from_ex(ibcq)->polled.wc.imm_data;
}

static uint32_t read_qp_num(struct ibv_cq_ex *ibcq)
{
	return from_ex(ibcq)->polled.wc.qp_num;
}

static uint32_t read_src_qp(struct ibv_cq_ex *ibcq)
{
	return from_ex(ibcq)->polled.wc.src_qp;
}

static unsigned int read_wc_flags(struct ibv_cq_ex *ibcq)
{
	return from_ex(ibcq)->polled.wc.wc_flags;
}

static uint32_t read_slid(struct ibv_cq_ex *ibcq)
{
	return from_ex(ibcq)->polled.wc.slid;
}

static uint8_t read_sl(struct ibv_cq_ex *ibcq)
{
	return from_ex(ibcq)->polled.wc.sl;
}

static uint8_t read_dlid_path_bits(struct ibv_cq_ex *ibcq)
{
	return from_ex(ibcq)->polled.wc.dlid_path_bits;
}

static uint64_t read_completion_ts(struct ibv_cq_ex *ibcq)
{
	return from_ex(ibcq)->polled.timestamp;
}

static uint64_t read_completion_wallclock_ns(struct ibv_cq_ex *ibcq)
{
	return from_ex(ibcq)->polled.wallclock;
}

void shca_set_poll_ops(struct ibv_cq_ex *cq)
{
	cq->start_poll = start_poll;
	cq->next_poll = next_poll;
	cq->end_poll = end_poll;
	cq->read_opcode = read_opcode;
	cq->read_vendor_err = read_vendor_err;
	cq->read_byte_len = read_byte_len;
	cq->read_imm_data = read_imm_data;
	cq->read_qp_num = read_qp_num;
	cq->read_src_qp = read_src_qp;
	cq->read_wc_flags = read_wc_flags;
	cq->read_slid = read_slid;
	cq->read_sl = read_sl;
	cq->read_dlid_path_bits = read_dlid_path_bits;
	cq->read_completion_ts = read_completion_ts;
	cq->read_completion_wallclock_ns = read_completion_wallclock_ns;
}
