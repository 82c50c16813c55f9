/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What a file that defines direct verbs includes. libsofthca.map lists them too. */
#ifndef SHCA_DV_H
#define SHCA_DV_H

#include "softhca.h"

#pragma GCC visibility push(default)
#include "softhcadv.h"
#pragma GCC visibility pop

#endif /* SHCA_DV_H */
