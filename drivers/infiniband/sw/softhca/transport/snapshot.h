/* SPDX-License-Identifier: GPL-2.0 */
/* Where a READ's data comes from. All of this runs under the receive engine's lock. */
#ifndef SHCA_TRANSPORT_SNAPSHOT_H
#define SHCA_TRANSPORT_SNAPSHOT_H

#include "transport/responder.h"

struct shca_cursor shca_reply_data(struct shca_qp *qp, const struct shca_reply *reply,
				   struct shca_pkt *run);

enum shca_outcome shca_snapshot_begin(struct shca_qp *qp, const struct shca_pkt *read,
				      struct shca_reply *reply);
struct shca_snapshot *shca_snapshot_find(struct shca_qp *qp, const struct shca_accessor *who,
					 const struct shca_pkt *read);
bool shca_snapshot_has_delivered(const struct shca_reply *reply);
enum shca_outcome shca_snapshot_alone(struct shca_qp *qp, const struct shca_reply *reply);
int shca_snapshot_take(struct shca_qp *qp, const struct shca_reply *reply);
bool shca_snapshot_delivered(struct shca_qp *qp, const struct shca_reply *reply,
			     const struct shca_pkt *run);
void shca_snapshots_age(struct shca_qp *qp);
void shca_snapshots_drop(struct shca_qp *qp, const struct shca_accessor *who);

#endif /* SHCA_TRANSPORT_SNAPSHOT_H */
