// SPDX-License-Identifier: GPL-2.0
/* The words that explanations share, above all those for what is wrong with a key. */
#include "transport/explain.h"

static void __printf(2, 0) tell_list(struct shca_story *story, const char *format, va_list args)
{
	u32 room = sizeof(story->text) - story->len;

	story->len += min_t(u32, vsnprintf(story->text + story->len, room, format, args), room - 1);
}

/* A story that grows too long loses its end. */
void shca_tell(struct shca_story *story, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	tell_list(story, format, args);
	va_end(args);
}

void shca_tell_time(struct shca_story *story, u64 ns)
{
	if (ns < NSEC_PER_MSEC)
		shca_tell(story, "%llu us", ns / NSEC_PER_USEC);
	else if (ns < 10ULL * NSEC_PER_SEC)
		shca_tell(story, "%llu ms", ns / NSEC_PER_MSEC);
	else
		shca_tell(story, "%llu s", ns / NSEC_PER_SEC);
}

void shca_tell_gid(struct shca_story *story, const u8 *gid)
{
	static const u8 ipv4[12] = { [10] = 0xff, 0xff };
	int i, run = 0, gap = 0, gap_end = 0;

	if (!memcmp(gid, ipv4, sizeof(ipv4))) {
		shca_tell(story, "%u.%u.%u.%u", gid[12], gid[13], gid[14], gid[15]);
		return;
	}
	/* The first of the longest runs of two or more zero groups is left out (RFC 5952). */
	for (i = 0; i < SHCA_GID_LEN; i += 2) {
		run = get_unaligned_be16(gid + i) ? 0 : run + 2;
		if (run > max(gap, 2)) {
			gap = run;
			gap_end = i + 2;
		}
	}
	for (i = 0; i < SHCA_GID_LEN; i += 2) {
		if (i >= gap_end || i < gap_end - gap)
			shca_tell(story, "%s%x", i && i != gap_end ? ":" : "",
				  get_unaligned_be16(gid + i));
		else if (i == gap_end - gap)
			shca_tell(story, "::");
	}
}

void shca_tell_rights(struct shca_story *story, u32 access)
{
	static const char * const names[] = {
		"LOCAL_WRITE", "REMOTE_WRITE", "REMOTE_READ", "REMOTE_ATOMIC", "MW_BIND",
		[8] = "FLUSH_GLOBAL", "FLUSH_PERSISTENT",
	};
	const char *before = "";
	size_t bit;

	for (bit = 0; bit < ARRAY_SIZE(names); bit++) {
		if (access & BIT(bit) && names[bit]) {
			shca_tell(story, "%s%s", before, names[bit]);
			before = "|";
		}
	}
}

const char *shca_verb_name(u8 verb)
{
	static const char * const names[] = {
		"reserved opcode", "SEND", "WRITE", "READ", "CMP_SWAP", "FETCH_ADD", "FLUSH",
		"ATOMIC_WRITE", "READ_RESPONSE", "ACK", "ATOMIC_ACK",
	};

	return names[verb];
}

const char *shca_service_name(u8 service)
{
	static const char * const names[] = { "RC", "UC", "RD", "UD", "CNP", "XRC", "?", "?" };

	return names[service];
}

const char *shca_state_name(enum ib_qp_state state)
{
	static const char * const names[] = { "RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR" };

	return state < ARRAY_SIZE(names) ? names[state] : "no state";
}

static void tell_earlier(struct shca_story *story, u64 when)
{
	shca_tell(story, ", ");
	shca_tell_time(story, shca_env_now() - when);
	shca_tell(story, " earlier");
}

static bool tell_range(struct shca_story *story, const struct shca_key *key, const char *noun,
		       const struct shca_sge *range)
{
	const struct shca_extent *extent = &key->extent;
	u64 offset = range->addr - extent->iova;

	if (shca_extent_holds(extent, range->addr, range->length))
		return false;
	if (range->addr < extent->iova)
		shca_tell(story, " starts %llu bytes before", -offset);
	else if (offset >= extent->length)
		shca_tell(story, " starts %llu bytes past", offset - extent->length);
	else
		shca_tell(story, " ends %llu bytes past",
			  range->length - (extent->length - offset));
	shca_tell(story, " %s 0x%x, which has %llu bytes at 0x%llx", noun, key->value,
		  extent->length, extent->iova);
	if (range->addr < min(extent->iova, extent->length))
		shca_tell(story, "; that looks like an offset, and has to be an address");
	return true;
}

static bool tell_open_key(struct shca_story *story, const struct shca_key *key,
			  const struct shca_accessor *who, u32 access, const struct shca_sge *range)
{
	const char *noun = key->kind == SHCA_KEY_TICKET ? "key" :
			   shca_key_is_window(key) ? "window" : "region";
	const struct shca_accessor *only = READ_ONCE(key->bound_by);
	u32 lacking = access & ~READ_ONCE(key->access);
	u64 deadline = READ_ONCE(key->deadline);

	if (key->region && !(access & SHCA_ACCESS_REMOTE)) {
		shca_tell(story, ": %s 0x%x is no lkey", noun, key->value);
	} else if (lacking) {
		shca_tell(story, " needs ");
		shca_tell_rights(story, lacking);
		shca_tell(story, ", which %s 0x%x lacks", noun, key->value);
	} else if (only && only != who) {
		shca_tell(story, ": %s 0x%x serves another QP", noun, key->value);
	} else if (deadline && shca_env_now() >= deadline) {
		shca_tell(story, ": key 0x%x expired", key->value);
		tell_earlier(story, deadline);
	} else {
		return tell_range(story, key, noun, range);
	}
	return true;
}

static bool tell_fate(struct shca_story *story, const struct shca_pd *pd, u32 value)
{
	static const char * const steps[] = {
		[SHCA_KEY_OPENED] = "ended",
		[SOFTHCA_KEY_USED] = "was spent",
		[SOFTHCA_KEY_EXPIRED] = "expired",
		[SOFTHCA_KEY_REVOKED] = "was revoked",
		[SOFTHCA_KEY_CUT_OFF] = "was cut off in its use",
		[SHCA_KEY_DESTROYED] = "was deregistered",
		[SHCA_KEY_INVALIDATED] = "was invalidated",
		[SHCA_KEY_UNBOUND] = "was unbound",
	};
	/* See shca_key_close(). */
	struct shca_key_fate fate = data_race(*shca_key_fate(pd, value));

	if (fate.pd != pd || fate.value != value)
		return false;
	shca_tell(story, ": key 0x%x %s", value, steps[fate.step]);
	if (fate.qpn)
		shca_tell(story, " by QP %u", fate.qpn);
	tell_earlier(story, fate.when);
	return true;
}

/* Go on from the name of an access to @range with why its key refuses. False if it doesn't. */
bool shca_tell_key(struct shca_story *story, const struct shca_accessor *who, u32 access,
		   const struct shca_sge *range)
{
	u32 value = range->key, index = shca_key_index(shca_key_unscramble(who->pd, value));
	struct shca_key *key = xa_load(who->pd->keys, index);
	/* A closed key may be changing, which costs at most a wrong word. */
	bool named = key && data_race(key->value) == value;

	if (named && key->pd == who->pd && shca_gate_enter(&key->gate)) {
		bool told = tell_open_key(story, key, who, access, range);

		shca_key_leave(key);
		return told;
	}
	if (named && key->pd != who->pd)
		shca_tell(story, ": key 0x%x belongs to another PD", value);
	else if (named && shca_key_is_open(key))
		shca_tell(story, ": the export behind key 0x%x has been revoked", value);
	else if (!tell_fate(story, who->pd, value))
		shca_tell(story, named ? ": key 0x%x is not bound" : ": there is no key 0x%x",
			  value);
	return true;
}

/* Go on from the name of a request with which of its pieces is refused. */
void shca_tell_pieces(struct shca_story *story, const struct shca_accessor *who, u32 access,
		      const struct shca_sge *sge, u32 count)
{
	u32 start = story->len, i;

	for (i = 0; i < count; i++) {
		shca_tell(story, ": SGE %u of %u bytes at 0x%llx", i, sge[i].length, sge[i].addr);
		if (sge[i].length && shca_tell_key(story, who, access, &sge[i]))
			return;
		story->len = start;
	}
	shca_tell(story, ": its keys are good, but the process has no such memory%s",
		  access ? " that can be written" : "");
}

void shca_explain_completion(struct shca_qp *qp, u64 wr_id, u8 status, bool is_receive,
			     const struct shca_story *story)
{
	struct shca_note note = { qp->hca, qp, SHCA_NOTE_COMPLETION, status, true, wr_id,
				  is_receive ? qp->qpn : 0 };

	shca_env_note(&note, story);
}

void shca_explain_flush(struct shca_qp *qp, u64 wr_id, bool is_receive)
{
	const char *what = is_receive ? "a receive" : "a send request";
	struct shca_note note = { qp->hca, qp, SHCA_NOTE_COMPLETION, IB_WC_WR_FLUSH_ERR, true,
				  wr_id, .gist = what };
	struct shca_story story;

	if (shca_env_note_repeats(&note))
		return;
	story.len = 0;
	shca_tell(&story, "%s was flushed, since %s put the QP in state %s", what,
		  qp->asked_for_error ? "ibv_modify_qp()" : "an earlier error",
		  shca_state_name(shca_qp_state(qp)));
	shca_env_note(&note, &story);
}

static void __printf(2, 0) note_drop(struct shca_note *note, const char *format, va_list args)
{
	struct shca_story story;

	note->kind = SHCA_NOTE_DROP;
	note->gist = format;
	if (shca_env_note_repeats(note))
		return;
	story.len = 0;
	tell_list(&story, format, args);
	shca_env_note(note, &story);
}

/* A packet from or for @qp has been dropped. */
void shca_explain_drop(const struct shca_qp *qp, const char *format, ...)
{
	struct shca_note note = { qp->hca, qp, .responder = qp->qpn };
	va_list args;

	va_start(args, format);
	note_drop(&note, format, args);
	va_end(args);
}

/* One that was for nobody. */
void shca_explain_stray(struct shca_hca *hca, const char *format, ...)
{
	struct shca_note note = { hca };
	va_list args;

	va_start(args, format);
	note_drop(&note, format, args);
	va_end(args);
}

/* Only the local link knows the @sender. */
void shca_explain_no_qp(struct shca_hca *hca, const struct shca_qp *sender,
			const struct shca_pkt *pkt)
{
	struct shca_note note = { hca, sender, SHCA_NOTE_DROP, .responder = pkt->dest_qpn,
				  .gist = shca_explain_no_qp };
	struct shca_story story;

	if (shca_env_note_repeats(&note))
		return;
	story.len = 0;
	shca_tell(&story, "%s for QP %u: there is no such QP at ", shca_verb_name(pkt->verb),
		  pkt->dest_qpn);
	shca_tell_gid(&story, pkt->route->dgid);
	shca_tell(&story, ", or its port is down");
	shca_env_note(&note, &story);
}
