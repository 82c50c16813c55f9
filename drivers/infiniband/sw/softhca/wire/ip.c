// SPDX-License-Identifier: GPL-2.0
/* Building and parsing the IP and UDP headers. */
#include "wire/ip.h"

#define IPV4_PLAIN	0x45	/* version 4, no options */
#define DONT_FRAGMENT	0x4000
#define PROTOCOL_UDP	17
#define FLOW_LABEL_MASK	0xfffff
#define MAPPED_LEN	12

static const u8 mapped_prefix[MAPPED_LEN] = { [10] = 0xff, [11] = 0xff };

/* With DF set, the identification may stay zero (RFC 6864). */
static void build_ipv4(u8 *ip, const struct shca_route *route, u32 udp_len)
{
	__sum16 check;

	ip[0] = IPV4_PLAIN;
	ip[1] = route->tclass;
	put_unaligned_be16(SHCA_IPV4_LEN + udp_len, ip + 2);
	put_unaligned_be16(0, ip + 4);
	put_unaligned_be16(DONT_FRAGMENT, ip + 6);
	ip[8] = route->hop_limit;
	ip[9] = PROTOCOL_UDP;
	put_unaligned_be16(0, ip + 10);
	memcpy(ip + 12, route->sgid + MAPPED_LEN, 4);
	memcpy(ip + 16, route->dgid + MAPPED_LEN, 4);
	check = ip_fast_csum(ip, SHCA_IPV4_LEN / 4);
	memcpy(ip + 10, &check, sizeof(check));
}

static void build_ipv6(u8 *ip, const struct shca_route *route, u32 udp_len)
{
	put_unaligned_be32(6U << 28 | route->tclass << 20 |
			   (route->flow_label & FLOW_LABEL_MASK), ip);
	put_unaligned_be16(udp_len, ip + 4);
	ip[6] = PROTOCOL_UDP;
	ip[7] = route->hop_limit;
	memcpy(ip + 8, route->sgid, SHCA_GID_LEN);
	memcpy(ip + 24, route->dgid, SHCA_GID_LEN);
}

/* Writes shca_ip_len() bytes. The ICRC stands in for the UDP checksum. */
void shca_ip_build(u8 *buf, const struct shca_route *route, u32 udp_payload)
{
	u8 *udp = buf + shca_ip_len(route->ipv4) - SHCA_UDP_LEN;
	u32 udp_len = SHCA_UDP_LEN + udp_payload;

	if (route->ipv4)
		build_ipv4(buf, route, udp_len);
	else
		build_ipv6(buf, route, udp_len);
	put_unaligned_be16(route->sport, udp);
	put_unaligned_be16(SHCA_UDP_PORT, udp + 2);
	put_unaligned_be16(udp_len, udp + 4);
	put_unaligned_be16(0, udp + 6);
}

/* What a UD receive begins with: the IP header, at the end of 40 bytes. */
void shca_ip_build_grh(u8 *grh, const struct shca_route *route, u32 udp_payload)
{
	u32 gap = SHCA_GRH_LEN - SHCA_IPV4_LEN;

	if (route->ipv4) {
		memset(grh, 0, gap);
		build_ipv4(grh + gap, route, SHCA_UDP_LEN + udp_payload);
	} else {
		build_ipv6(grh, route, SHCA_UDP_LEN + udp_payload);
	}
}

static void map_ipv4(u8 *gid, const u8 *addr)
{
	memcpy(gid, mapped_prefix, MAPPED_LEN);
	memcpy(gid + MAPPED_LEN, addr, 4);
}

static bool parse_ipv4(const u8 *ip, struct shca_route *route)
{
	route->tclass = ip[1];
	route->hop_limit = ip[8];
	route->flow_label = 0;
	map_ipv4(route->sgid, ip + 12);
	map_ipv4(route->dgid, ip + 16);
	return ip[0] == IPV4_PLAIN && ip[9] == PROTOCOL_UDP;
}

static bool parse_ipv6(const u8 *ip, struct shca_route *route)
{
	u32 word = get_unaligned_be32(ip);

	route->tclass = word >> 20;
	route->flow_label = word & FLOW_LABEL_MASK;
	route->hop_limit = ip[7];
	memcpy(route->sgid, ip + 8, SHCA_GID_LEN);
	memcpy(route->dgid, ip + 24, SHCA_GID_LEN);
	/* A mapped address would pass for an IPv4 peer, past its firewall rules. */
	return word >> 28 == 6 && ip[6] == PROTOCOL_UDP &&
	       memcmp(route->sgid, mapped_prefix, MAPPED_LEN) &&
	       memcmp(route->dgid, mapped_prefix, MAPPED_LEN);
}

/* Whether the shca_ip_len() bytes at @buf begin a datagram of @len bytes to our port. */
bool shca_ip_is_ours(const u8 *buf, bool ipv4, u32 len)
{
	const u8 *udp = buf + shca_ip_len(ipv4) - SHCA_UDP_LEN;
	struct shca_route route;

	return shca_ip_is_v4(buf) == ipv4 && get_unaligned_be16(udp + 2) == SHCA_UDP_PORT &&
	       shca_ip_parse(buf, len, &route);
}

/* RoCEv2 has neither IPv4 options nor IPv6 extension headers. */
bool shca_ip_parse(const u8 *buf, u32 len, struct shca_route *route)
{
	u32 udp;

	if (!len)
		return false;
	route->ipv4 = shca_ip_is_v4(buf);
	if (len < shca_ip_len(route->ipv4))
		return false;
	if (!(route->ipv4 ? parse_ipv4(buf, route) : parse_ipv6(buf, route)))
		return false;

	udp = shca_ip_len(route->ipv4) - SHCA_UDP_LEN;
	route->sport = get_unaligned_be16(buf + udp);
	return get_unaligned_be16(buf + udp + 4) == len - udp;
}
