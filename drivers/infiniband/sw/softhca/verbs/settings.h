/* SPDX-License-Identifier: GPL-2.0 */
/* Lines of key=value words, as the sysfs files `faults` and `strict` take them. */
#ifndef SHCA_VERBS_SETTINGS_H
#define SHCA_VERBS_SETTINGS_H

#include <linux/types.h>

enum shca_setting_type {
	SHCA_NUMBER,	/* a u64 from @min to @max */
	SHCA_RULE,	/* a struct shca_rule */
	SHCA_CHOICE,	/* a u64: the index of one of @words, of which there are @max */
	SHCA_CHOICES,	/* a u64: a bit for each of them */
};

/* A table of these ends on one without a key. */
struct shca_setting {
	const char *key;
	size_t offset;
	enum shca_setting_type type;
	u64 min;
	u64 max;
	const char * const *words;
};

int shca_settings_parse(const struct shca_setting *table, void *values, const char *text,
			size_t len);
ssize_t shca_settings_show(const struct shca_setting *table, const void *values,
			   const void *defaults, char *buf);

#endif /* SHCA_VERBS_SETTINGS_H */
