/* SPDX-License-Identifier: GPL-2.0 */
/* The invariant CRC, of the current packet of a frame with well-formed headers. */
#ifndef SHCA_WIRE_ICRC_H
#define SHCA_WIRE_ICRC_H

#include "env.h"

#define SHCA_ICRC_LEN 4

void shca_ip_single_out(u8 *ip, u8 *udp, u32 size, u32 later);
void shca_icrc_set(struct shca_frame *frame);
bool shca_icrc_ok(const struct shca_frame *frame);

#endif /* SHCA_WIRE_ICRC_H */
