/* SPDX-License-Identifier: GPL-2.0 */
/* Where an engine runs when its work doesn't come from a post. */
#ifndef SHCA_HOST_DISPATCH_H
#define SHCA_HOST_DISPATCH_H

#include "host/account.h"
#include "transport/ticket.h"

int shca_dispatch_init(void);
void shca_dispatch_exit(void);
void shca_dispatch_attach(struct shca_engine *engine, struct shca_account *account);
void shca_dispatch_detach(struct shca_engine *engine);
void shca_lease_attach(struct shca_ticket *ticket);
void shca_lease_detach(struct shca_ticket *ticket);

#endif /* SHCA_HOST_DISPATCH_H */
