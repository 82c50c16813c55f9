/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * rdma-core's private headers include a file of this name, which its own build
 * makes. These are the few settings that they need from it. The Makefile
 * supplies IBVERBS_PABI_VERSION.
 */
#ifndef SHCA_CONFIG_H
#define SHCA_CONFIG_H

#define HAVE_BUILTIN_TYPES_COMPATIBLE_P	1
#define HAVE_STATEMENT_EXPR		1
#define HAVE_TYPEOF			1

#define VERBS_IOCTL_ONLY		0
#define VERBS_WRITE_ONLY		0

#endif /* SHCA_CONFIG_H */
