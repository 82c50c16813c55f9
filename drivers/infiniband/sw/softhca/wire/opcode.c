// SPDX-License-Identifier: GPL-2.0
/* The opcode table (IBA 9.2.1, annex A14 for XRC, and A19 for FLUSH and ATOMIC WRITE). */
#include "wire/opcode.h"

#define OPERATIONS	32
#define OPCODE_FLAGS	(SHCA_ONLY | SHCA_IMM | SHCA_INV)

/* By the low five bits, which mean the same in every service. */
static const struct shca_opcode operations[OPERATIONS] = {
	[0x00] = { SHCA_SEND, SHCA_FIRST },
	[0x01] = { SHCA_SEND },
	[0x02] = { SHCA_SEND, SHCA_LAST },
	[0x03] = { SHCA_SEND, SHCA_LAST | SHCA_IMM },
	[0x04] = { SHCA_SEND, SHCA_ONLY },
	[0x05] = { SHCA_SEND, SHCA_ONLY | SHCA_IMM },
	[0x06] = { SHCA_WRITE, SHCA_FIRST, SHCA_RETH },
	[0x07] = { SHCA_WRITE },
	[0x08] = { SHCA_WRITE, SHCA_LAST },
	[0x09] = { SHCA_WRITE, SHCA_LAST | SHCA_IMM },
	[0x0a] = { SHCA_WRITE, SHCA_ONLY, SHCA_RETH },
	[0x0b] = { SHCA_WRITE, SHCA_ONLY | SHCA_IMM, SHCA_RETH },
	[0x0c] = { SHCA_READ, SHCA_ONLY, SHCA_RETH },
	[0x0d] = { SHCA_READ_RESPONSE, SHCA_FIRST, SHCA_AETH },
	[0x0e] = { SHCA_READ_RESPONSE },
	[0x0f] = { SHCA_READ_RESPONSE, SHCA_LAST, SHCA_AETH },
	[0x10] = { SHCA_READ_RESPONSE, SHCA_ONLY, SHCA_AETH },
	[0x11] = { SHCA_ACK, SHCA_ONLY, SHCA_AETH },
	[0x12] = { SHCA_ATOMIC_ACK, SHCA_ONLY, SHCA_AETH | SHCA_ATOMIC_ACK_ETH },
	[0x13] = { SHCA_CMP_SWAP, SHCA_ONLY, SHCA_ATOMIC_ETH },
	[0x14] = { SHCA_FETCH_ADD, SHCA_ONLY, SHCA_ATOMIC_ETH },
	[0x16] = { SHCA_SEND, SHCA_LAST | SHCA_INV },
	[0x17] = { SHCA_SEND, SHCA_ONLY | SHCA_INV },
	[0x1c] = { SHCA_FLUSH, SHCA_ONLY, SHCA_FETH | SHCA_RETH },
	[0x1d] = { SHCA_ATOMIC_WRITE, SHCA_ONLY, SHCA_RETH },
};

/* One bit for each operation that a service has. */
static const u32 services[8] = {
	[SHCA_RC] = GENMASK(0x1f, 0x00),
	[SHCA_UC] = GENMASK(0x0b, 0x00),
	[SHCA_UD] = GENMASK(0x05, 0x04),
	[SHCA_XRC] = GENMASK(0x1f, 0x00),
};

/* A reserved opcode has the verb SHCA_NO_VERB. */
struct shca_opcode shca_opcode_meaning(u8 opcode)
{
	enum shca_service service = shca_opcode_service(opcode);
	struct shca_opcode meaning = {};

	if (services[service] & BIT(opcode % OPERATIONS))
		meaning = operations[opcode % OPERATIONS];
	if (service == SHCA_UD)
		meaning.headers |= SHCA_DETH;
	else if (service == SHCA_XRC && !shca_verb_is_response(meaning.verb))
		meaning.headers |= SHCA_XRCETH;
	return meaning;
}

/* Gives a reserved opcode if the combination has none. */
u8 shca_opcode_for(enum shca_service service, enum shca_verb verb, u8 flags)
{
	u8 op;

	for (op = 0; op < OPERATIONS - 1; op++)
		if (operations[op].verb == verb && operations[op].flags == (flags & OPCODE_FLAGS))
			break;
	return service * OPERATIONS + op;
}
