/* SPDX-License-Identifier: GPL-2.0 */
/* The pinned pages of a user region. */
#ifndef SHCA_HOST_PIN_H
#define SHCA_HOST_PIN_H

#include <linux/kref.h>

#include "host/account.h"

struct shca_pin {
	struct kref ref;
	struct shca_pages pages;
	struct mm_struct *mm;	/* whose locked memory they count as */
	struct shca_account *account;
	bool writable;
};

struct shca_pin *shca_pin_create(struct shca_account *account, u64 start, u64 length,
				 bool writable);
void shca_pin_put(struct shca_pin *pin);

static inline struct shca_pin *shca_pin_get(struct shca_pin *pin)
{
	kref_get(&pin->ref);
	return pin;
}

static inline u64 shca_pin_bytes(const struct shca_pin *pin)
{
	return (u64)pin->pages.count << PAGE_SHIFT;
}

#endif /* SHCA_HOST_PIN_H */
