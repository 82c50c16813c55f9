/* SPDX-License-Identifier: GPL-2.0 */
/* The pinned pages of a user region. */
#ifndef SHCA_HOST_PIN_H
#define SHCA_HOST_PIN_H

#include "mem/key.h"

struct shca_pin {
	struct shca_pages pages;
	struct mm_struct *mm;	/* whose locked memory they count as */
	bool writable;
};

struct shca_pin *shca_pin_create(u64 start, u64 length, bool writable);
void shca_pin_destroy(struct shca_pin *pin);

#endif /* SHCA_HOST_PIN_H */
