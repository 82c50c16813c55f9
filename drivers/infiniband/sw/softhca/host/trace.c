// SPDX-License-Identifier: GPL-2.0
/* The tracepoints' code. */
#include "transport/requester.h"

#define CREATE_TRACE_POINTS
#include "host/trace.h"

static_assert(SHCA_ATOMIC_ACK == 10 && IB_QPS_ERR == 6);
static_assert(SHCA_KEY_UNBOUND == 7 && SHCA_RETRY_PROBE == 3);
