// SPDX-License-Identifier: GPL-2.0
/* What `rdma resource show -dd` adds for an object. Every user can read it, so it has no key. */
#include <net/netlink.h>
#include <rdma/rdma_netlink.h>

#include "host/paging.h"
#include "verbs/verbs.h"

static int end_table(struct sk_buff *msg, struct nlattr *table, int err)
{
	if (err)
		nla_nest_cancel(msg, table);
	else
		nla_nest_end(msg, table);
	return err;
}

static int put_region(struct sk_buff *msg, const char *state, struct pid *owner, u64 pinned,
		      const struct shca_share_state *shared)
{
	return rdma_nl_put_driver_string(msg, "state", state) ?:
	       rdma_nl_put_driver_u32(msg, "owner_pid", pid_vnr(owner)) ?:
	       rdma_nl_put_driver_u64(msg, "pinned_bytes", pinned) ?:
	       rdma_nl_put_driver_u32(msg, "exports", shared->exports) ?:
	       rdma_nl_put_driver_u32(msg, "importers", shared->importers);
}

static int put_own(struct sk_buff *msg, struct shca_vmr *vmr)
{
	struct shca_share *share = shca_vmr_share(vmr);
	struct shca_share_state shared = {};
	const char *state = "private";

	if (share) {
		shca_share_query(share, &shared);
		state = shared.exports ? "exported" : "revoked";
	}
	if (shca_owner_is_dead(&vmr->owner))
		state = "orphaned";
	return put_region(msg, state, vmr->owner.pid, vmr->backing->pinned_bytes, &shared);
}

/* Its owner may be dead, so the process is described as it was. */
static int put_orphan(struct sk_buff *msg, struct shca_share *share)
{
	struct shca_share_state shared;

	shca_share_query(share, &shared);
	return put_region(msg, "orphaned", share->pid, share->pinned_bytes, &shared) ?:
	       rdma_nl_put_driver_u32(msg, "owner_uid",
				      from_kuid_munged(current_user_ns(), share->uid)) ?:
	       rdma_nl_put_driver_string(msg, "owner_comm", share->comm);
}

static int put_import(struct sk_buff *msg, struct shca_export *export)
{
	struct shca_share_state shared;

	shca_share_query(export->share, &shared);
	return rdma_nl_put_driver_string(msg, "state",
					 shca_export_revoked(export) ? "revoked" : "imported") ?:
	       rdma_nl_put_driver_u64(msg, "pinned_bytes", 0) ?:
	       rdma_nl_put_driver_string(msg, "origin_dev", shared.origin.device) ?:
	       rdma_nl_put_driver_u32(msg, "origin_mrn", shared.origin.mrn) ?:
	       rdma_nl_put_driver_u32(msg, "origin_pid", pid_vnr(export->share->pid));
}

int shca_fill_res_mr_entry(struct sk_buff *msg, struct ib_mr *ibmr)
{
	struct shca_share *orphan = READ_ONCE(to_vmr(ibmr)->stands_for);
	struct nlattr *table;
	int err;

	if (!orphan && !to_vmr(ibmr)->owner.mm)
		return 0;

	table = nla_nest_start_noflag(msg, RDMA_NLDEV_ATTR_DRIVER);
	if (!table)
		return -EMSGSIZE;
	if (orphan)
		err = put_orphan(msg, orphan);
	else if (to_vmr(ibmr)->import)
		err = put_import(msg, to_vmr(ibmr)->import);
	else
		err = put_own(msg, to_vmr(ibmr));
	return end_table(msg, table, err);
}

static int put_pages(struct sk_buff *msg, const char *name, const atomic64_t *count)
{
	return rdma_nl_stat_hwcounter_entry(msg, name, atomic64_read(count));
}

/* For `rdma statistic show mr`, with mlx5's names. */
int shca_fill_stat_mr_entry(struct sk_buff *msg, struct ib_mr *ibmr)
{
	struct shca_backing *backing = to_vmr(ibmr)->backing;
	struct shca_paging *paging;
	struct nlattr *table;

	if (!backing || !shca_pages_on_demand(&backing->pages))
		return 0;
	paging = shca_paging_of(&backing->pages);
	table = nla_nest_start(msg, RDMA_NLDEV_ATTR_STAT_HWCOUNTERS);
	if (!table)
		return -EMSGSIZE;
	return end_table(msg, table,
			 put_pages(msg, "page_faults", &paging->faults) ?:
			 put_pages(msg, "page_invalidations", &paging->invalidations) ?:
			 put_pages(msg, "page_prefetch", &paging->prefetches));
}

/* A glance, without the engines' locks. */
static int put_qp(struct sk_buff *msg, struct shca_qp *qp)
{
	struct shca_requester *req = &qp->requester;
	bool stalled = READ_ONCE(req->engine.stalled) || READ_ONCE(qp->responder.engine.stalled);

	return rdma_nl_put_driver_string(msg, "last_link",
					 READ_ONCE(req->engine.local) ? "local" : "wire") ?:
	       rdma_nl_put_driver_u32(msg, "in_flight", READ_ONCE(req->in_flight_count)) ?:
	       rdma_nl_put_driver_u32(msg, "unacked_packets", READ_ONCE(req->unsent_psn) -
							      READ_ONCE(req->unacked_psn)) ?:
	       rdma_nl_put_driver_u32(msg, "retries_left", READ_ONCE(req->retries)) ?:
	       rdma_nl_put_driver_u32(msg, "rnr_retries_left", READ_ONCE(req->rnr_retries)) ?:
	       rdma_nl_put_driver_u32(msg, "window", READ_ONCE(req->recovery.window)) ?:
	       rdma_nl_put_driver_u64(msg, "rtt_ns", READ_ONCE(req->recovery.rtt)) ?:
	       rdma_nl_put_driver_u32(msg, "messages_received", READ_ONCE(qp->responder.msn)) ?:
	       rdma_nl_put_driver_u32(msg, "receives_posted", qp->own_rq.ring.shared ?
				      shca_rq_waiting(&qp->own_rq) : 0) ?:
	       rdma_nl_put_driver_u32(msg, "waits_for_page", stalled) ?:
	       rdma_nl_put_driver_u32(msg, "strict", !!qp->lateness);
}

int shca_fill_res_qp_entry(struct sk_buff *msg, struct ib_qp *ibqp)
{
	struct nlattr *table = nla_nest_start_noflag(msg, RDMA_NLDEV_ATTR_DRIVER);

	return table ? end_table(msg, table, put_qp(msg, to_vqp(ibqp)->qp)) : -EMSGSIZE;
}

int shca_fill_res_cq_entry(struct sk_buff *msg, struct ib_cq *ibcq)
{
	struct nlattr *table = nla_nest_start_noflag(msg, RDMA_NLDEV_ATTR_DRIVER);
	struct shca_cq *cq = &to_vcq(ibcq)->cq;
	u32 waiting;

	if (!table)
		return -EMSGSIZE;
	shca_cq_polled(cq, &waiting);
	return end_table(msg, table, rdma_nl_put_driver_u32(msg, "unpolled", waiting) ?:
			 rdma_nl_put_driver_u32(msg, "armed", shca_cq_is_armed(cq)) ?:
			 rdma_nl_put_driver_u32(msg, "overrun", READ_ONCE(cq->overrun)));
}

int shca_fill_res_srq_entry(struct sk_buff *msg, struct ib_srq *ibsrq)
{
	struct nlattr *table = nla_nest_start_noflag(msg, RDMA_NLDEV_ATTR_DRIVER);
	struct shca_rq *rq = &to_vsrq(ibsrq)->rq;

	if (!table)
		return -EMSGSIZE;
	return end_table(msg, table,
			 rdma_nl_put_driver_u32(msg, "receives_posted", shca_rq_waiting(rq)) ?:
			 rdma_nl_put_driver_u32(msg, "limit", READ_ONCE(rq->limit)));
}
