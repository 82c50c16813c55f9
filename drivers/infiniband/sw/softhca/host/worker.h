/* SPDX-License-Identifier: GPL-2.0 */
/* The threads and timers that run an engine when nobody else does. */
#ifndef SHCA_HOST_WORKER_H
#define SHCA_HOST_WORKER_H

#include "transport/ticket.h"

int shca_workers_init(void);
void shca_workers_exit(void);
void shca_worker_attach(struct shca_engine *engine);
void shca_worker_detach(struct shca_engine *engine);
void shca_lease_attach(struct shca_ticket *ticket);
void shca_lease_detach(struct shca_ticket *ticket);

#endif /* SHCA_HOST_WORKER_H */
