/* SPDX-License-Identifier: GPL-2.0 */
/* A ticket over the memory of @b, for directed tests. */
#ifndef SHCA_TESTS_LEND_H
#define SHCA_TESTS_LEND_H

#include "pair.h"

#define LEND_RIGHTS (IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC)

extern struct rig_ticket *ticket;
extern struct rig_cq *ends;

void lend_up(enum shca_service service, bool tolerant);
struct softhca_arm lend_plan(u32 len);
u32 lend_as(struct softhca_arm arm);
u32 lend(u32 len);
void lend_fill(u8 byte, u32 len);
void lend_post(u64 id, u32 opcode, u32 key, u32 len);
struct shca_pkt lend_packet(u8 verb, u8 flags, u32 psn, u32 key, u32 len);
struct ib_uverbs_wc lend_expect_end(const char *file, int line, u32 key, u32 how);

#define EXPECT_END(key, how) lend_expect_end(__FILE__, __LINE__, key, how)

#endif /* SHCA_TESTS_LEND_H */
