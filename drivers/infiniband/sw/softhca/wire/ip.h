/* SPDX-License-Identifier: GPL-2.0 */
/* The IP and UDP headers of RoCEv2 (IBA annex A17). */
#ifndef SHCA_WIRE_IP_H
#define SHCA_WIRE_IP_H

#include "env.h"

#define SHCA_UDP_PORT	4791
#define SHCA_IPV4_LEN	20
#define SHCA_IPV6_LEN	40
#define SHCA_UDP_LEN	8
#define SHCA_GRH_LEN	40
#define SHCA_GID_LEN	16

/* An IPv4 address is a GID of the form ::ffff:a.b.c.d. */
struct shca_route {
	u8 sgid[SHCA_GID_LEN] __aligned(8);
	u8 dgid[SHCA_GID_LEN];
	u32 flow_label;
	u16 sport;
	u8 tclass;
	u8 hop_limit;
	bool ipv4;
};

static inline u32 shca_ip_len(bool ipv4)
{
	return (ipv4 ? SHCA_IPV4_LEN : SHCA_IPV6_LEN) + SHCA_UDP_LEN;
}

static inline bool shca_ip_is_v4(const u8 *header)
{
	return header[0] >> 4 == 4;
}

void shca_ip_build(u8 *buf, const struct shca_route *route, u32 udp_payload);
void shca_ip_build_grh(u8 *grh, const struct shca_route *route, u32 udp_payload);
bool shca_ip_is_ours(const u8 *buf, bool ipv4, u32 len);
bool shca_ip_parse(const u8 *buf, u32 len, struct shca_route *route);

#endif /* SHCA_WIRE_IP_H */
