/* SPDX-License-Identifier: GPL-2.0 */
/* The kernel's basic types, arithmetic and byte order, for user space. */
#ifndef SHCA_USER_TYPES_H
#define SHCA_USER_TYPES_H

#include <assert.h>
#include <endian.h>
#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <linux/types.h>

typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __u64 u64;
typedef __s32 s32;
typedef __s64 s64;

#define __aligned(n)		__attribute__((__aligned__(n)))
#define __printf(fmt, args)	__attribute__((__format__(__printf__, fmt, args)))
#define __noreturn		__attribute__((__noreturn__))
#define __constructor		__attribute__((__constructor__))
#define fallthrough		__attribute__((__fallthrough__))
#define likely(holds)		(holds)
#define unlikely(holds)		(holds)
#define noinline		__attribute__((__noinline__))
#define __percpu
#define __rcu
#define __uninitialized

#define U16_MAX			UINT16_MAX
#define U32_MAX			0xffffffffU
#define U64_MAX			0xffffffffffffffffULL
#define NSEC_PER_USEC		1000L
#define NSEC_PER_MSEC		1000000L
#define NSEC_PER_SEC		1000000000L

#define BIT(n)			(1UL << (n))
#define GENMASK(high, low)	((2UL << (high)) - BIT(low))
#define ARRAY_SIZE(array)	(sizeof(array) / sizeof(*(array)))
#define DIV_ROUND_UP(n, d)	(((n) + (d) - 1) / (d))
#define ALIGN(n, to)		(DIV_ROUND_UP(n, to) * (to))
#define IS_ALIGNED(n, to)	((n) % (to) == 0)

#define container_of(ptr, type, member) ((type *)((char *)(ptr) - offsetof(type, member)))

#define min(a, b)	({ __auto_type a_ = (a); __auto_type b_ = (b); a_ < b_ ? a_ : b_; })
#define max(a, b)	({ __auto_type c_ = (a); __auto_type d_ = (b); c_ > d_ ? c_ : d_; })
#define max3(a, b, c)		max(max(a, b), c)
#define min3(a, b, c)		min(min(a, b), c)
#define min_t(type, a, b)	min((type)(a), (type)(b))
#define max_t(type, a, b)	max((type)(a), (type)(b))
#define swap(a, b)		do { __auto_type t_ = (a); (a) = (b); (b) = t_; } while (0)

#define this_cpu_add(counter, n) ((counter) += (n))
#define cpu_to_be32(n)		htobe32(n)
#define be32_to_cpu(n)		be32toh(n)

static inline u32 order_base_2(u64 n)
{
	u32 order = 0;

	while (BIT(order) < n)
		order++;
	return order;
}

static inline unsigned long roundup_pow_of_two(unsigned long n)
{
	return BIT(order_base_2(n));
}

static inline s32 sign_extend32(u32 value, int sign_bit)
{
	u32 sign = 1U << sign_bit;

	return ((value & (2 * sign - 1)) ^ sign) - sign;
}

#define UNALIGNED(order, bits)						\
static inline u##bits get_unaligned_##order##bits(const void *at)	\
{									\
	u##bits raw;							\
									\
	memcpy(&raw, at, sizeof(raw));					\
	return order##bits##toh(raw);					\
}									\
static inline void put_unaligned_##order##bits(u##bits value, void *at)	\
{									\
	u##bits raw = hto##order##bits(value);				\
									\
	memcpy(at, &raw, sizeof(raw));					\
}

UNALIGNED(be, 16)
UNALIGNED(be, 32)
UNALIGNED(be, 64)
UNALIGNED(le, 32)

/* checksum.c */
__sum16 ip_fast_csum(const void *header, unsigned int words);

#endif /* SHCA_USER_TYPES_H */
