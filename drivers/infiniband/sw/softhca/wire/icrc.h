/* SPDX-License-Identifier: GPL-2.0 */
/* The invariant CRC. Both functions take a whole frame with well-formed headers. */
#ifndef SHCA_WIRE_ICRC_H
#define SHCA_WIRE_ICRC_H

#include "env.h"

#define SHCA_ICRC_LEN 4

void shca_icrc_set(u8 *frame, u32 len);
bool shca_icrc_ok(const u8 *frame, u32 len);

#endif /* SHCA_WIRE_ICRC_H */
