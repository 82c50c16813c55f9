/* SPDX-License-Identifier: GPL-2.0 */
/* Putting a run on the wire, for either engine. */
#ifndef SHCA_TRANSPORT_SEGMENT_H
#define SHCA_TRANSPORT_SEGMENT_H

#include "transport/qp.h"

u32 shca_send_run(struct shca_qp *qp, struct shca_engine *engine, const struct shca_path *path,
		  const struct shca_pkt *run, struct shca_cursor *payload);

#endif /* SHCA_TRANSPORT_SEGMENT_H */
