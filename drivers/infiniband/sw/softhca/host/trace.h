/* SPDX-License-Identifier: GPL-2.0 */
/* The tracepoints. Documentation/troubleshooting.md lists them. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM softhca

#if !defined(SHCA_HOST_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define SHCA_HOST_TRACE_H

#include <linux/tracepoint.h>

/* Numbers, since a tool that reads the format knows no enums. trace.c checks them. */
#define shca_show_verb(verb) __print_symbolic(verb,					\
	{ 0, "LOCAL" }, { 1, "SEND" }, { 2, "WRITE" }, { 3, "READ" }, { 4, "CMP_SWAP" },	\
	{ 5, "FETCH_ADD" }, { 6, "FLUSH" }, { 7, "ATOMIC_WRITE" }, { 8, "READ_RESPONSE" },	\
	{ 9, "ACK" }, { 10, "ATOMIC_ACK" })
#define shca_show_state(state) __print_symbolic(state,					\
	{ 0, "RESET" }, { 1, "INIT" }, { 2, "RTR" }, { 3, "RTS" }, { 4, "SQD" }, { 5, "SQE" },	\
	{ 6, "ERR" })
#define shca_show_step(step) __print_symbolic(step,					\
	{ 0, "opened" }, { 1, "used" }, { 2, "expired" }, { 3, "revoked" }, { 4, "cut_off" },	\
	{ 5, "destroyed" }, { 6, "invalidated" }, { 7, "unbound" })
#define shca_show_cause(cause) __print_symbolic(cause,					\
	{ 0, "timeout" }, { 1, "gap" }, { 2, "rnr" }, { 3, "probe" })

TRACE_EVENT(softhca_post_send,
	    TP_PROTO(u32 qpn, u64 wr_id, u8 verb, u32 len),
	    TP_ARGS(qpn, wr_id, verb, len),
	    TP_STRUCT__entry(__field(u32, qpn)
			     __field(u64, wr_id)
			     __field(u8, verb)
			     __field(u32, len)),
	    TP_fast_assign(__entry->qpn = qpn;
			   __entry->wr_id = wr_id;
			   __entry->verb = verb;
			   __entry->len = len;),
	    TP_printk("qp=%u wr_id=%llu %s len=%u", __entry->qpn, __entry->wr_id,
		      shca_show_verb(__entry->verb), __entry->len)
);

TRACE_EVENT(softhca_post_recv,
	    TP_PROTO(u32 qpn, u64 wr_id, u64 len),
	    TP_ARGS(qpn, wr_id, len),
	    TP_STRUCT__entry(__field(u32, qpn)
			     __field(u64, wr_id)
			     __field(u64, len)),
	    TP_fast_assign(__entry->qpn = qpn;
			   __entry->wr_id = wr_id;
			   __entry->len = len;),
	    TP_printk("qp=%u wr_id=%llu len=%llu", __entry->qpn, __entry->wr_id, __entry->len)
);

TRACE_EVENT(softhca_completion,
	    TP_PROTO(u32 qpn, u64 wr_id, u8 opcode, u8 status, u32 len),
	    TP_ARGS(qpn, wr_id, opcode, status, len),
	    TP_STRUCT__entry(__field(u32, qpn)
			     __field(u64, wr_id)
			     __field(u8, opcode)
			     __field(u8, status)
			     __field(u32, len)),
	    TP_fast_assign(__entry->qpn = qpn;
			   __entry->wr_id = wr_id;
			   __entry->opcode = opcode;
			   __entry->status = status;
			   __entry->len = len;),
	    TP_printk("qp=%u wr_id=%llu opcode=%u status=%u len=%u", __entry->qpn, __entry->wr_id,
		      __entry->opcode, __entry->status, __entry->len)
);

TRACE_EVENT(softhca_packet,
	    TP_PROTO(u32 qpn, bool out, u8 verb, u32 psn, u32 count, u32 len),
	    TP_ARGS(qpn, out, verb, psn, count, len),
	    TP_STRUCT__entry(__field(u32, qpn)
			     __field(bool, out)
			     __field(u8, verb)
			     __field(u32, psn)
			     __field(u32, count)
			     __field(u32, len)),
	    TP_fast_assign(__entry->qpn = qpn;
			   __entry->out = out;
			   __entry->verb = verb;
			   __entry->psn = psn;
			   __entry->count = count;
			   __entry->len = len;),
	    TP_printk("qp=%u %s %s psn=%u packets=%u len=%u", __entry->qpn,
		      __entry->out ? "out" : "in", shca_show_verb(__entry->verb), __entry->psn,
		      __entry->count, __entry->len)
);

TRACE_EVENT(softhca_state,
	    TP_PROTO(u32 qpn, u8 from, u8 to),
	    TP_ARGS(qpn, from, to),
	    TP_STRUCT__entry(__field(u32, qpn)
			     __field(u8, from)
			     __field(u8, to)),
	    TP_fast_assign(__entry->qpn = qpn;
			   __entry->from = from;
			   __entry->to = to;),
	    TP_printk("qp=%u %s -> %s", __entry->qpn, shca_show_state(__entry->from),
		      shca_show_state(__entry->to))
);

TRACE_EVENT(softhca_retry,
	    TP_PROTO(u32 qpn, u8 cause, u32 psn),
	    TP_ARGS(qpn, cause, psn),
	    TP_STRUCT__entry(__field(u32, qpn)
			     __field(u8, cause)
			     __field(u32, psn)),
	    TP_fast_assign(__entry->qpn = qpn;
			   __entry->cause = cause;
			   __entry->psn = psn;),
	    TP_printk("qp=%u %s psn=%u", __entry->qpn, shca_show_cause(__entry->cause),
		      __entry->psn)
);

TRACE_EVENT(softhca_key,
	    TP_PROTO(u32 key, u8 step, u32 qpn),
	    TP_ARGS(key, step, qpn),
	    TP_STRUCT__entry(__field(u32, key)
			     __field(u8, step)
			     __field(u32, qpn)),
	    TP_fast_assign(__entry->key = key;
			   __entry->step = step;
			   __entry->qpn = qpn;),
	    TP_printk("key=%#x %s qp=%u", __entry->key, shca_show_step(__entry->step), __entry->qpn)
);

#endif /* SHCA_HOST_TRACE_H */

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH host
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
