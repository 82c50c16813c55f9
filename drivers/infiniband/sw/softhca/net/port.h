/* SPDX-License-Identifier: GPL-2.0 */
/* A device's one port: the interface that it sits on, and who is reached through it. */
#ifndef SHCA_NET_PORT_H
#define SHCA_NET_PORT_H

#include <linux/netdevice.h>

#include "transport/qp.h"

#define SHCA_PORT_NUM 1

struct shca_port {
	struct shca_hca hca;
	struct ib_device *ibdev;
	struct net_device *ndev;
	netdevice_tracker tracker;
	struct net *net;	/* outlives the port: see socket.c */
	bool has_ipv6;
	bool force_wire;
	bool unbatched;
	struct work_struct rescan;

	/* Written under the RTNL. */
	struct list_head node;
	u64 serial;		/* rises in the order in which rdma_cm tries devices */
	bool up;
	bool reported_up;
	bool forced_down;
	bool doomed;
	bool evicted;
	u32 mcast_groups;
	u32 mcast_members;

	struct hlist_head gids;	/* those in the hash of gid.c, and under its lock */
	struct shca_qp __rcu *gsi;
};

static inline struct shca_port *shca_hca_port(struct shca_hca *hca)
{
	return container_of(hca, struct shca_port, hca);
}

/* port.c */
int shca_ports_init(void);
void shca_ports_exit(void);
void shca_ports_make_room(const char *name, const struct net_device *ndev);
int shca_port_open(struct shca_port *port, struct ib_device *ibdev, struct net_device *ndev);
int shca_port_enable(struct shca_port *port);
void shca_port_force_down(struct shca_port *port, bool down);
void shca_port_close(struct shca_port *port);

/* gid.c */
struct shca_gid {
	struct hlist_node node;
	struct hlist_node port_node;
	u8 raw[SHCA_GID_LEN] __aligned(8);
	struct net *net;	/* outlives the GID, if that is hashed */
	u64 net_cookie;
	struct shca_port *port;
	int ifindex;
	u16 vlan;
	u16 index;		/* in the port's table */
	struct rcu_head rcu;
};

struct shca_gid *shca_gid_add(struct shca_port *port, const struct ib_gid_attr *attr);
void shca_gid_del(struct shca_gid *gid);
const struct shca_gid *shca_gid_find(u64 net_cookie, const u8 *raw, int ifindex,
				     const struct shca_port *port);
bool shca_gid_is_shadowed(const struct shca_gid *gid);
int shca_path_set_source(struct shca_port *port, struct shca_path *path,
			 const struct ib_gid_attr *attr);
struct net *shca_path_net(const struct shca_port *port, const struct shca_path *path);

/* lookup.c */
int shca_qpn_reserve(struct shca_port *port, struct shca_qp *qp, bool gsi);
void shca_qpn_publish(struct shca_port *port, struct shca_qp *qp);
void shca_qpn_release(struct shca_port *port, struct shca_qp *qp);
struct shca_qp *shca_qp_next(struct shca_port *port, unsigned long *qpn);
const struct shca_gid *shca_lookup(u64 net_cookie, const u8 *dgid, int ifindex, u32 qpn,
				   struct shca_qp **qp);

/* mcast.c */
struct shca_mcast_member {
	struct hlist_node node;
	u8 mgid[SHCA_GID_LEN] __aligned(8);
	struct shca_port *port;
	struct shca_qp *qp;
	u32 attachments;
	struct rcu_head rcu;
};

int shca_mcast_attach(struct shca_port *port, struct shca_qp *qp, const u8 *mgid);
int shca_mcast_detach(struct shca_port *port, struct shca_qp *qp, const u8 *mgid);
struct hlist_head *shca_mcast_bucket(const u8 *mgid);

static inline bool shca_gid_equal(const u8 *a, const u8 *b)
{
	return !memcmp(a, b, SHCA_GID_LEN);
}

static inline const struct in6_addr *shca_gid_addr(const u8 *gid)
{
	return (const struct in6_addr *)gid;
}

#endif /* SHCA_NET_PORT_H */
