/* SPDX-License-Identifier: GPL-2.0 */
/* UDP port 4791, which the devices of a network namespace share. */
#ifndef SHCA_NET_SOCKET_H
#define SHCA_NET_SOCKET_H

#include <linux/types.h>

struct net;

int shca_sockets_init(void);
void shca_sockets_exit(void);
int shca_sockets_get(struct net *net, bool *has_ipv6);
void shca_sockets_put(struct net *net);

#endif /* SHCA_NET_SOCKET_H */
