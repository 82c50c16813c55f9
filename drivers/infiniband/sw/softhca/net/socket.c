// SPDX-License-Identifier: GPL-2.0
/* A namespace has its sockets and hooks for as long as a device has an address in it. */
#include <linux/netfilter_ipv4.h>
#include <linux/wait_bit.h>
#include <net/netns/generic.h>

#include "compat.h"
#include "net/frame.h"
#include "net/socket.h"
#include "wire/ip.h"

struct shca_sockets {
	unsigned int users;
	struct socket *ipv4;
	struct socket *ipv6;
	bool hooked;
};

static unsigned int net_id;
/* Every namespace's struct shca_sockets. */
static DEFINE_MUTEX(sockets_lock);

#ifdef CONFIG_NETFILTER
static const struct nf_hook_ops hooks[] = {
	{
		.hook = shca_wire_receive_batch,
		.pf = NFPROTO_IPV4,
		.hooknum = NF_INET_LOCAL_IN,
		.priority = NF_IP_PRI_LAST,
	}, {
		.hook = shca_wire_receive_batch,
		.pf = NFPROTO_IPV6,
		.hooknum = NF_INET_LOCAL_IN,
		.priority = NF_IP_PRI_LAST,
	},
};

static bool hook(struct net *net)
{
	return !nf_register_net_hooks(net, hooks, ARRAY_SIZE(hooks));
}

static void unhook(struct net *net)
{
	nf_unregister_net_hooks(net, hooks, ARRAY_SIZE(hooks));
}
#else
static bool hook(struct net *net)
{
	return false;
}

static void unhook(struct net *net)
{
}
#endif

static int open_socket(struct net *net, u8 family, struct socket **out)
{
	/* RoCEv2 senders leave the UDP checksum zero, on IPv6 too. */
	struct udp_port_cfg port = {
		.family = family,
		.local_udp_port = htons(SHCA_UDP_PORT),
		.ipv6_v6only = true,
	};
	struct udp_tunnel_sock_cfg tunnel = { .encap_type = 1, .encap_rcv = shca_wire_receive };
	struct socket *sock;
	int err;

	*out = NULL;
	err = udp_sock_create(net, &port, &sock);
	if (err == -EADDRINUSE)
		pr_err("softhca: UDP port %d is taken on IPv%d, by a program or the kernel's rxe\n",
		       SHCA_UDP_PORT, family == AF_INET ? 4 : 6);
	if (err)
		return err;
	setup_udp_tunnel_sock(net, shca_tunnel_of(sock), &tunnel);
	*out = sock;
	return 0;
}

static void close_sockets(struct net *net, struct shca_sockets *sockets)
{
	if (sockets->ipv6)
		udp_tunnel_sock_release(shca_tunnel_of(sockets->ipv6));
	if (sockets->ipv4)
		udp_tunnel_sock_release(shca_tunnel_of(sockets->ipv4));
	if (sockets->hooked)
		unhook(net);
	/* No packet is still in rx.c when the module goes. */
	synchronize_net();
}

/*
 * Without the hooks, batches come to the sockets packet by packet. The sockets
 * don't ask for GRO: it lets a packet with no UDP checksum overtake those it holds.
 */
static int open_sockets(struct net *net, struct shca_sockets *sockets)
{
	int err;

	sockets->ipv6 = NULL;
	sockets->hooked = hook(net);
	err = open_socket(net, AF_INET, &sockets->ipv4);
	if (!err && IS_ENABLED(CONFIG_IPV6)) {
		err = open_socket(net, AF_INET6, &sockets->ipv6);
		if (err == -EAFNOSUPPORT)
			err = 0;
	}
	if (err)
		close_sockets(net, sockets);
	return err;
}

/* The caller holds a reference to @net. From here on, @net waits for the put. */
int shca_sockets_get(struct net *net, bool *has_ipv6)
{
	struct shca_sockets *sockets = net_generic(net, net_id);
	int err;

	guard(mutex)(&sockets_lock);

	err = sockets->users ? 0 : open_sockets(net, sockets);
	if (err)
		return err;
	sockets->users++;
	*has_ipv6 = sockets->ipv6;
	return 0;
}

void shca_sockets_put(struct net *net)
{
	struct shca_sockets *sockets = net_generic(net, net_id);

	guard(mutex)(&sockets_lock);

	if (--sockets->users)
		return;
	close_sockets(net, sockets);
	wake_up_var(sockets);
}

/*
 * A port holds no reference to its namespace, which could then never die. By
 * now every interface has left, so the removal of each port, and of each GID of
 * another namespace's port, is queued: wait for it.
 */
static void __net_exit namespace_exit(struct net *net)
{
	struct shca_sockets *sockets = net_generic(net, net_id);

	wait_var_event(sockets, !READ_ONCE(sockets->users));
	/* The last user may still be closing the sockets. */
	mutex_lock(&sockets_lock);
	mutex_unlock(&sockets_lock);
}

static struct pernet_operations pernet_ops = {
	.exit = namespace_exit,
	.id = &net_id,
	.size = sizeof(struct shca_sockets),
};

int shca_sockets_init(void)
{
	return register_pernet_subsys(&pernet_ops);
}

void shca_sockets_exit(void)
{
	unregister_pernet_subsys(&pernet_ops);
}
