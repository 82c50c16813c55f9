/* SPDX-License-Identifier: GPL-2.0 */
/* What each BTH opcode means, and which headers follow it. */
#ifndef SHCA_WIRE_OPCODE_H
#define SHCA_WIRE_OPCODE_H

#include "env.h"

/* The top three bits of an opcode. */
enum shca_service {
	SHCA_RC = 0,
	SHCA_UC = 1,
	SHCA_UD = 3,
	SHCA_XRC = 5,
};

enum shca_verb {
	SHCA_NO_VERB,
	SHCA_SEND,
	SHCA_WRITE,
	SHCA_READ,
	SHCA_CMP_SWAP,
	SHCA_FETCH_ADD,
	SHCA_FLUSH,
	SHCA_ATOMIC_WRITE,
	/* Responses come last. */
	SHCA_READ_RESPONSE,
	SHCA_ACK,
	SHCA_ATOMIC_ACK,
};

enum shca_pkt_flags {
	/* With the service and the verb, these four choose the opcode. */
	SHCA_FIRST	= BIT(0),
	SHCA_LAST	= BIT(1),
	SHCA_IMM	= BIT(2),
	SHCA_INV	= BIT(3),
	SHCA_SOLICITED	= BIT(4),
	SHCA_ACK_REQ	= BIT(5),
	/* Our extension, in reserved bits of the BTH: see Documentation/keys.md. */
	SHCA_TOLERANT	= BIT(6),
	SHCA_SKIP	= BIT(7),
};

#define SHCA_ONLY (SHCA_FIRST | SHCA_LAST)

/* In the order of the wire. Immediate data or a key to invalidate comes last. */
enum shca_headers {
	SHCA_DETH		= BIT(0),
	SHCA_XRCETH		= BIT(1),
	SHCA_FETH		= BIT(2),
	SHCA_RETH		= BIT(3),
	SHCA_ATOMIC_ETH		= BIT(4),
	SHCA_AETH		= BIT(5),
	SHCA_ATOMIC_ACK_ETH	= BIT(6),
};

struct shca_opcode {
	u8 verb;
	u8 flags;
	u8 headers;
};

struct shca_opcode shca_opcode_meaning(u8 opcode);
u8 shca_opcode_for(enum shca_service service, enum shca_verb verb, u8 flags);

static inline enum shca_service shca_opcode_service(u8 opcode)
{
	return opcode >> 5;
}

static inline bool shca_service_is_reliable(enum shca_service service)
{
	return service == SHCA_RC || service == SHCA_XRC;
}

static inline bool shca_verb_is_response(enum shca_verb verb)
{
	return verb >= SHCA_READ_RESPONSE;
}

#endif /* SHCA_WIRE_OPCODE_H */
