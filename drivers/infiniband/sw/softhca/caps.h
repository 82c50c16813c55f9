/* SPDX-License-Identifier: GPL-2.0 */
/* The limits of a device. Documentation/usage.md lists them for users. */
#ifndef SHCA_CAPS_H
#define SHCA_CAPS_H

/* Objects. User space and the kernel may each have this many. */
#define SHCA_MAX_PD		(1 << 17)
#define SHCA_MAX_QP		(1 << 17)
#define SHCA_MAX_CQ		(1 << 17)
#define SHCA_MAX_SRQ		(1 << 17)
#define SHCA_MAX_MR		(1 << 20)
#define SHCA_MAX_MW		(1 << 20)
#define SHCA_MAX_AH		(1 << 20)

/*
 * A ring of 2^n slots holds one entry less. With limits of that form, the
 * depth that a create verb reports can itself be asked for.
 */
#define SHCA_MAX_WR		((1 << 15) - 1)
#define SHCA_MAX_CQE		((1 << 22) - 1)

#define SHCA_MAX_SGE		32
#define SHCA_MAX_INLINE		1024
#define SHCA_MAX_MESSAGE	(1U << 31)
#define SHCA_MAX_MTU		4096
#define SHCA_MAX_RD_ATOMIC	128

#define SHCA_MAX_MR_SIZE	(1ULL << 44)
#define SHCA_MAX_FAST_REG_PAGES	(1 << 16)

#define SHCA_MAX_GIDS		1024
#define SHCA_MAX_MCAST_GROUPS	8192
#define SHCA_MAX_MCAST_MEMBERS	256
#define SHCA_MAX_MCAST_TOTAL	(1 << 17)

#endif /* SHCA_CAPS_H */
