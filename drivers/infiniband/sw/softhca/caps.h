/* SPDX-License-Identifier: GPL-2.0 */
/* The limits of a device. Documentation/usage.md lists them for users. */
#ifndef SHCA_CAPS_H
#define SHCA_CAPS_H

/* Objects. User space and the kernel may each have this many. */
#define SHCA_MAX_PD		131072
#define SHCA_MAX_QP		131072
#define SHCA_MAX_CQ		131072
#define SHCA_MAX_SRQ		131072
#define SHCA_MAX_XRCD		131072
#define SHCA_MAX_DM		1048576
#define SHCA_MAX_MR		1048576
#define SHCA_MAX_MW		1048576
#define SHCA_MAX_TICKETS	1048576
#define SHCA_MAX_AH		1048576

/*
 * A ring of 2^n slots holds one entry less. With limits of that form, the
 * depth that a create verb reports can itself be asked for.
 */
#define SHCA_MAX_WR		32767
#define SHCA_MAX_CQE		4194303

#define SHCA_MAX_SGE		32
#define SHCA_MAX_INLINE		1024
#define SHCA_MAX_MESSAGE	0x80000000U
#define SHCA_MAX_MTU		4096
#define SHCA_MAX_RD_ATOMIC	128

#define SHCA_MAX_MR_SIZE	BIT_ULL(44)
#define SHCA_MAX_FAST_REG_PAGES	65536

/* Of device memory. Each cgroup has as much, so that none can take another's. */
#define SHCA_DM_BYTES		(16U << 20)

#define SHCA_MAX_GIDS		1024
#define SHCA_MAX_MCAST_GROUPS	8192
#define SHCA_MAX_MCAST_MEMBERS	256
#define SHCA_MAX_MCAST_TOTAL	131072

#endif /* SHCA_CAPS_H */
