// SPDX-License-Identifier: GPL-2.0
/* Arming a ticket, and every way in which its key ends. */
#include "transport/ticket.h"

#define RIGHTS (IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC)

static struct shca_ticket *to_ticket(struct shca_key *key)
{
	return key ? container_of(key, struct shca_ticket, key) : NULL;
}

/* It has no key before shca_ticket_issue(). */
void shca_ticket_init(struct shca_ticket *ticket, struct shca_pd *pd, struct shca_cq *cq)
{
	shca_key_init(&ticket->key, pd, SHCA_KEY_TICKET);
	ticket->cq = cq;
	ticket->index = 0;
	ticket->claimant = 0;
}

static bool is_live(const struct shca_ticket *ticket)
{
	return ticket->key.region;
}

/* The fence comes first: whoever sees the completion has the buffer back. */
static void end(struct shca_ticket *ticket, enum softhca_key_end how, u32 byte_len)
{
	bool interrupted = ticket->claimant && how != SOFTHCA_KEY_USED;
	struct shca_cqe cqe = {
		.wr_id = ticket->end_wr_id,
		.opcode = SOFTHCA_WC_KEY_END,
		.vendor_err = interrupted ? SOFTHCA_KEY_CUT_OFF : how,
		.byte_len = byte_len,
		.qpn = ticket->claimant,
		.wc_flags = IB_WC_WITH_INVALIDATE,
		.inv_rkey = ticket->key.value,
		.solicited = true,
	};

	shca_key_unbind(&ticket->key, cqe.vendor_err, ticket->claimant);
	ticket->claimant = 0;
	shca_cq_push(ticket->cq, &cqe);
}

/*
 * Give an idle ticket new keys. The caller has stored it at *@index of the
 * table too, and afterwards erases whichever index is then left there, if any.
 */
int shca_ticket_issue(struct shca_ticket *ticket, u32 *index, struct softhca_ticket_keys *keys)
{
	struct shca_pd *pd = ticket->key.pd;
	int err = 0;
	u32 tag;

	*keys = (struct softhca_ticket_keys) {};
	for (tag = 0; tag < SOFTHCA_TICKET_KEYS; tag++)
		keys->key[tag] = shca_key_scramble(pd, *index << SHCA_KEY_TAG_BITS | tag);

	spin_lock_bh(&pd->lock);
	if (ticket->key.retired) {
		err = -EOWNERDEAD;
	} else if (is_live(ticket)) {
		err = -EBUSY;
	} else {
		swap(ticket->index, *index);
		ticket->next_tag = 0;
		ticket->revoked_tags = 0;
	}
	spin_unlock_bh(&pd->lock);
	return err;
}

/* The place of @value among the ticket's issue of keys, or -1. */
static int tag_of(const struct shca_ticket *ticket, u32 value)
{
	u32 plain = shca_key_unscramble(ticket->key.pd, value);
	u32 tag = plain & SHCA_KEY_TAG_MASK;

	if (!(value & SHCA_KEY_SCRAMBLED) || shca_key_index(plain) != ticket->index)
		return -1;
	return tag < SOFTHCA_TICKET_KEYS ? tag : -1;
}

static void set_lease(struct shca_ticket *ticket, u64 lease_ns)
{
	u64 deadline = lease_ns ? shca_env_now() + lease_ns : 0;

	WRITE_ONCE(ticket->key.deadline, deadline);
	if (deadline)
		shca_env_set_lease(ticket, deadline);
}

static int check_arm(const struct softhca_arm *arm, const struct shca_key *region)
{
	bool once = !(arm->flags & SOFTHCA_ARM_MANY_USES);

	if (arm->flags & ~(SOFTHCA_ARM_MANY_USES | SOFTHCA_ARM_ZERO_BASED) || arm->reserved[0] ||
	    arm->reserved[1])
		return -EOPNOTSUPP;
	if (!arm->access || arm->access & ~RIGHTS || arm->lease_ns > SOFTHCA_MAX_LEASE_NS)
		return -EINVAL;
	if (!region || region->kind != SHCA_KEY_REGION || !arm->length ||
	    !shca_extent_holds(&region->extent, arm->addr, arm->length))
		return -EINVAL;
	if (arm->access & ~region->lendable)
		return -EACCES;
	if (!shca_gate_is_passable(&region->gate))
		return -EKEYREVOKED;
	if (once && arm->access & IB_ACCESS_REMOTE_READ && arm->length > SOFTHCA_MAX_ONCE_READ)
		return -EMSGSIZE;
	return 0;
}

static int arm_locked(struct shca_ticket *ticket, const struct softhca_arm *arm)
{
	struct shca_key *key = &ticket->key;
	struct shca_key *region = shca_key_find_valid(key->pd, arm->lkey);
	int tag = tag_of(ticket, arm->key);
	struct shca_extent extent;
	int err;

	if (is_live(ticket))
		return -EBUSY;
	if (tag < ticket->next_tag)
		return -EINVAL;
	err = check_arm(arm, region);
	if (err)
		return err;
	extent = shca_extent_part(&region->extent, arm->addr - region->extent.iova, arm->length,
				  arm->flags & SOFTHCA_ARM_ZERO_BASED ? 0 : arm->addr);
	/* No atomic could ever pass through such a key. */
	if (arm->access & IB_ACCESS_REMOTE_ATOMIC &&
	    !IS_ALIGNED(extent.offset - extent.iova, sizeof(u64)))
		return -EINVAL;

	ticket->next_tag = tag + 1;
	ticket->end_wr_id = arm->end_wr_id;
	ticket->once = !(arm->flags & SOFTHCA_ARM_MANY_USES);
	key->value = arm->key;
	key->access = arm->access;
	key->extent = extent;
	/* So that revoking the export behind an imported region fences this key too. */
	key->gate.outer = &region->gate;
	key->region = region;
	region->windows++;

	/* The owner has revoked the key while its arm still waited in a send queue. */
	if (tag < ticket->revoked_tags) {
		end(ticket, SOFTHCA_KEY_REVOKED, 0);
		return 0;
	}
	set_lease(ticket, arm->lease_ns);
	shca_key_open(key);
	return 0;
}

/*
 * The key in @arm says which ticket is meant; that has to be @expected, if that
 * is given. Bottom halves are disabled, and this is under rcu_read_lock().
 */
int shca_ticket_arm(struct shca_pd *pd, const struct shca_ticket *expected,
		    const struct softhca_arm *arm)
{
	struct shca_ticket *ticket = NULL;
	int err;

	spin_lock(&pd->lock);
	if (arm->key & SHCA_KEY_SCRAMBLED)
		ticket = to_ticket(shca_key_find(pd, arm->key));
	if (expected && expected->key.retired)
		err = -EOWNERDEAD;
	else if (!ticket || (expected && ticket != expected))
		err = -EINVAL;
	else
		err = arm_locked(ticket, arm);
	spin_unlock(&pd->lock);
	return err;
}

static void end_if_expired(struct shca_ticket *ticket)
{
	if (is_live(ticket) && ticket->key.deadline && shca_env_now() >= ticket->key.deadline)
		end(ticket, SOFTHCA_KEY_EXPIRED, 0);
}

/* A timer may fire for a lease that has since been extended, or for an earlier key. */
void shca_ticket_expire(struct shca_ticket *ticket)
{
	spin_lock_bh(&ticket->key.pd->lock);
	end_if_expired(ticket);
	spin_unlock_bh(&ticket->key.pd->lock);
}

/* A lease that has run out stays out, even if its timer has not fired yet. */
int shca_ticket_extend(struct shca_ticket *ticket, u32 value, u64 lease_ns)
{
	bool live;

	if (lease_ns > SOFTHCA_MAX_LEASE_NS)
		return -EINVAL;

	spin_lock_bh(&ticket->key.pd->lock);
	end_if_expired(ticket);
	live = is_live(ticket) && ticket->key.value == value;
	if (live)
		set_lease(ticket, lease_ns);
	spin_unlock_bh(&ticket->key.pd->lock);
	return live ? 0 : -ENOKEY;
}

/* On return, neither @value nor an earlier key of the ticket reaches memory, now or later. */
void shca_ticket_revoke(struct shca_ticket *ticket, u32 value)
{
	int tag;

	spin_lock_bh(&ticket->key.pd->lock);
	end_if_expired(ticket);
	tag = tag_of(ticket, value);
	if (tag >= ticket->revoked_tags)
		ticket->revoked_tags = tag + 1;
	if (is_live(ticket) && ticket->next_tag <= ticket->revoked_tags)
		end(ticket, SOFTHCA_KEY_REVOKED, 0);
	spin_unlock_bh(&ticket->key.pd->lock);
}

/* An arm that has run is being flushed, and its owner will take it that it never ran. */
void shca_ticket_undo_arm(struct shca_pd *pd, u32 value)
{
	struct shca_ticket *ticket;

	spin_lock(&pd->lock);
	ticket = to_ticket(shca_key_find_valid(pd, value));
	if (ticket)
		end(ticket, SOFTHCA_KEY_REVOKED, 0);
	spin_unlock(&pd->lock);
}

/* End a live key, and never arm again. From then on the ticket touches neither CQ nor region. */
void shca_ticket_retire(struct shca_ticket *ticket)
{
	spin_lock_bh(&ticket->key.pd->lock);
	if (is_live(ticket))
		end(ticket, SOFTHCA_KEY_REVOKED, 0);
	ticket->key.retired = true;
	spin_unlock_bh(&ticket->key.pd->lock);
}

/* False for a key that has ended, which the next copy through it finds out. */
bool shca_ticket_is_for_one_use(const struct shca_accessor *who, u32 value)
{
	struct shca_pd *pd = who->pd;
	struct shca_ticket *ticket;
	bool once;

	if (!(value & SHCA_KEY_SCRAMBLED))
		return false;
	spin_lock(&pd->lock);
	ticket = to_ticket(shca_key_find_valid(pd, value));
	once = ticket && ticket->once;
	spin_unlock(&pd->lock);
	return once;
}

/*
 * A request has passed its checks. Returns false if the key has ended since, or
 * another request has it. If *@claimed is set, it is a use-once key, and serves
 * only @qp until that calls one of the three functions below.
 */
bool shca_ticket_claim(struct shca_qp *qp, const struct shca_accessor *who, u32 value,
		       bool *claimed)
{
	struct shca_pd *pd = who->pd;
	struct shca_ticket *ticket;
	bool usable;

	*claimed = false;
	if (!(value & SHCA_KEY_SCRAMBLED))
		return true;

	spin_lock(&pd->lock);
	ticket = to_ticket(shca_key_find_valid(pd, value));
	usable = ticket && !ticket->claimant;
	if (usable && ticket->once) {
		ticket->claimant = qp->qpn;
		WRITE_ONCE(ticket->key.bound_by, who);
		*claimed = true;
	}
	spin_unlock(&pd->lock);
	return usable;
}

/* Its lease or its owner may have ended the key meanwhile. With no @how, the key lives on. */
static bool end_claim(struct shca_qp *qp, struct shca_pd *pd, u32 value, enum softhca_key_end how,
		      u32 byte_len)
{
	struct shca_ticket *ticket;
	bool claimed;

	/* A QP that is being reset is in no slice. */
	rcu_read_lock();
	spin_lock(&pd->lock);
	ticket = to_ticket(shca_key_find_valid(pd, value));
	claimed = ticket && ticket->claimant == qp->qpn;
	if (claimed) {
		if (how)
			end(ticket, how, byte_len);
		ticket->claimant = 0;
		WRITE_ONCE(ticket->key.bound_by, NULL);
	}
	spin_unlock(&pd->lock);
	rcu_read_unlock();
	return claimed;
}

/* The request has touched nothing, and will come again. */
void shca_ticket_unclaim(struct shca_qp *qp, const struct shca_accessor *who, u32 value)
{
	end_claim(qp, who->pd, value, 0, 0);
}

/* False if the key has ended since the last byte. Its owner is told CUT_OFF, so the use fails. */
bool shca_ticket_spend(struct shca_qp *qp, const struct shca_accessor *who, u32 value,
		       u32 byte_len)
{
	return end_claim(qp, who->pd, value, SOFTHCA_KEY_USED, byte_len);
}

void shca_ticket_cut_off(struct shca_qp *qp, const struct shca_accessor *who, u32 value)
{
	end_claim(qp, who->pd, value, SOFTHCA_KEY_CUT_OFF, 0);
}
