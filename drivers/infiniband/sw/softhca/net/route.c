// SPDX-License-Identifier: GPL-2.0
/* Finding the route of a path, and keeping it for an engine's next packets. */
#include <net/ip.h>
#include <net/ip6_route.h>
#include <net/ipv6.h>
#include <net/route.h>

#include "compat.h"
#include "net/frame.h"
#include "net/port.h"

/* The stack tells us of its own changes, but the route depends on our GID tables too. */
#define ROUTE_LIFETIME (HZ / 10)

/*
 * A packet leaves by the interface of its source address, as from an adapter.
 * But the stack delivers to an address of its own only if it is left to choose.
 */
static int output_interface(const struct shca_path *path)
{
	const u8 *dgid = path->route.dgid;

	if (ipv6_addr_type(shca_gid_addr(dgid)) & IPV6_ADDR_LINKLOCAL)
		return path->ifindex;
	return shca_gid_find(path->net_cookie, dgid, 0, NULL) ? 0 : path->ifindex;
}

static struct dst_entry *route_ipv4(struct net *net, const struct shca_route *route, int oif)
{
	struct flowi4 flow;
	struct rtable *rt;

	flowi4_init_output(&flow, oif, 0, route->tclass & INET_DSCP_MASK, RT_SCOPE_UNIVERSE,
			   IPPROTO_UDP, 0, shca_gid_addr(route->dgid)->s6_addr32[3],
			   shca_gid_addr(route->sgid)->s6_addr32[3], htons(SHCA_UDP_PORT),
			   htons(route->sport), sock_net_uid(net, NULL));
	rt = ip_route_output_key(net, &flow);
	return IS_ERR(rt) ? ERR_CAST(rt) : &rt->dst;
}

static struct dst_entry *route_ipv6(struct net *net, const struct shca_route *route, int oif)
{
	struct flowi6 flow = {
		.flowi6_oif = oif,
		.flowi6_proto = IPPROTO_UDP,
		.saddr = *shca_gid_addr(route->sgid),
		.daddr = *shca_gid_addr(route->dgid),
		.flowlabel = ip6_make_flowinfo(route->tclass, htonl(route->flow_label)),
		.fl6_sport = htons(route->sport),
		.fl6_dport = htons(SHCA_UDP_PORT),
	};

	return ip6_dst_lookup_flow(net, NULL, &flow, NULL);
}

static struct dst_entry *look_up(const struct shca_port *port, const struct shca_path *path)
{
	struct net *net = shca_path_net(port, path);
	int oif;

	if (!net)
		return ERR_PTR(-EADDRNOTAVAIL);
	oif = output_interface(path);
	if (path->route.ipv4)
		return route_ipv4(net, &path->route, oif);
	if (IS_ENABLED(CONFIG_IPV6) && port->has_ipv6)
		return route_ipv6(net, &path->route, oif);
	return ERR_PTR(-EAFNOSUPPORT);
}

void shca_env_forget_route(struct shca_engine *engine)
{
	lockdep_assert_held(&engine->lock);

	dst_release(engine->env.route);
	engine->env.route = NULL;
}

/* A datagram's path is its own, so its route serves for no other. */
static bool still_good(const struct shca_qp *qp, const struct shca_env_engine *env)
{
	return env->route && qp->service != SHCA_UD && time_before(jiffies, env->route_expires) &&
	       (!READ_ONCE(env->route->obsolete) ||
		env->route->ops->check(env->route, env->route_cookie));
}

/* NULL if there is none. If there is, path->net lasts until the slice ends, which is under RCU. */
struct dst_entry *shca_route_get(struct shca_qp *qp, struct shca_engine *engine,
				 const struct shca_path *path)
{
	struct shca_port *port = shca_hca_port(qp->hca);
	struct shca_env_engine *env = &engine->env;
	struct dst_entry *dst;

	if (!READ_ONCE(port->up))
		return NULL;
	if (still_good(qp, env))
		return env->route;

	shca_env_forget_route(engine);
	dst = look_up(port, path);
	if (IS_ERR(dst))
		return NULL;
	env->route = dst;
	env->route_cookie = path->route.ipv4 ? 0 : rt6_get_cookie(dst_rt6_info(dst));
	env->route_expires = jiffies + ROUTE_LIFETIME;
	return dst;
}

/* A route must not outlive its namespace, and only the port's own is sure to outlive the QP. */
void shca_route_put(struct shca_qp *qp, struct shca_engine *engine, const struct shca_path *path)
{
	if (path->net != shca_hca_port(qp->hca)->net)
		shca_env_forget_route(engine);
}
