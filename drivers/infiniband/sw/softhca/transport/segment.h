/* SPDX-License-Identifier: GPL-2.0 */
/* Putting packets on the wire, for either engine. */
#ifndef SHCA_TRANSPORT_SEGMENT_H
#define SHCA_TRANSPORT_SEGMENT_H

#include "mem/cursor.h"
#include "transport/hca.h"
#include "wire/packet.h"

/* A frame that is being filled. It never outlasts a slice. */
struct shca_outbox {
	struct shca_qp *qp;
	struct shca_engine *engine;
	const struct shca_path *path;
	struct shca_frame *frame;	/* NULL while it is empty */
	u32 count;			/* packets in that */
	u32 room;
};

bool shca_outbox_takes(const struct shca_outbox *box, const struct shca_pkt *pkt);
u32 shca_outbox_add(struct shca_outbox *box, const struct shca_pkt *pkt, u32 count,
		    struct shca_cursor *payload, u32 expected);
bool shca_outbox_send(struct shca_outbox *box);
bool shca_frame_send(struct shca_outbox *box, struct shca_frame *frame, u32 count);

u32 shca_send_run(struct shca_qp *qp, struct shca_engine *engine, const struct shca_path *path,
		  const struct shca_pkt *run, struct shca_cursor *payload);

#endif /* SHCA_TRANSPORT_SEGMENT_H */
