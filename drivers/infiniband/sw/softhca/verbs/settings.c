// SPDX-License-Identifier: GPL-2.0
/* Reading and writing a line of settings. */
#include "transport/inject.h"
#include "verbs/settings.h"

static int parse_number(const char *text, u64 min, u64 max, u64 *value)
{
	return kstrtou64(text, 10, value) || *value < min || *value > max ? -EINVAL : 0;
}

static int parse_rule(char *text, struct shca_rule *rule)
{
	char *unit = strstr(text, "ppm");

	*rule = (struct shca_rule) {};
	if (*text == '@')
		return parse_number(text + 1, 1, S64_MAX, &rule->nth);
	if (!unit || strcmp(unit, "ppm"))
		return -EINVAL;
	*unit = '\0';
	return parse_number(text, 0, SHCA_PPM, &rule->ppm);
}

static int parse_choices(const struct shca_setting *setting, char *text, u64 *value)
{
	bool several = setting->type == SHCA_CHOICES;
	char *word;

	*value = 0;
	while ((word = strsep(&text, several ? "," : ""))) {
		u64 i = 0;

		while (i < setting->max && !(setting->words[i] && !strcmp(setting->words[i], word)))
			i++;
		if (i == setting->max)
			return -EINVAL;
		*value |= several ? BIT(i) : i;
	}
	return 0;
}

static int parse_word(const struct shca_setting *setting, void *values, char *word)
{
	const char *key = strsep(&word, "=");

	while (setting->key && strcmp(setting->key, key))
		setting++;
	if (!setting->key || !word)
		return -EINVAL;
	if (setting->type == SHCA_NUMBER)
		return parse_number(word, setting->min, setting->max, values + setting->offset);
	if (setting->type == SHCA_RULE)
		return parse_rule(word, values + setting->offset);
	return parse_choices(setting, word, values + setting->offset);
}

/* Into @values, which has the defaults. Returns how many there were: none for "off". */
int shca_settings_parse(const struct shca_setting *table, void *values, const char *text,
			size_t len)
{
	char *line __free(kfree) = NULL;
	char *rest, *word;
	int count = 0;

	if (!capable(CAP_NET_ADMIN))
		return -EPERM;
	if (strnlen(text, len) != len)
		return -EINVAL;
	line = kmemdup_nul(text, len, GFP_KERNEL);
	if (!line)
		return -ENOMEM;
	rest = strim(line);
	if (!strcmp(rest, "off"))
		return 0;
	while ((word = strsep(&rest, " \t\r\n"))) {
		if (*word && parse_word(table, values, word))
			return -EINVAL;
		count += !!*word;
	}
	return count ?: -EINVAL;
}

static int show_rule(char *buf, int len, const char *key, const struct shca_rule *rule)
{
	if (rule->nth)
		return sysfs_emit_at(buf, len, "%s=@%llu ", key, rule->nth);
	return rule->ppm ? sysfs_emit_at(buf, len, "%s=%lluppm ", key, rule->ppm) : 0;
}

static int show_value(char *buf, int at, const struct shca_setting *setting, u64 value)
{
	int len = sysfs_emit_at(buf, at, "%s=", setting->key);
	u64 i;

	if (setting->type == SHCA_NUMBER)
		return len + sysfs_emit_at(buf, at + len, "%llu ", value);
	for (i = 0; i < setting->max; i++)
		if (setting->type == SHCA_CHOICE ? value == i : value & BIT(i))
			len += sysfs_emit_at(buf, at + len, "%s,", setting->words[i]);
	buf[at + len - 1] = ' ';
	return len;
}

/* Those of @values, if there are any, that differ from @defaults. */
ssize_t shca_settings_show(const struct shca_setting *table, const void *values,
			   const void *defaults, char *buf)
{
	const struct shca_setting *setting;
	int len = 0;

	for (setting = table; values && setting->key; setting++) {
		const u64 *value = values + setting->offset, *usual = defaults + setting->offset;

		if (setting->type == SHCA_RULE)
			len += show_rule(buf, len, setting->key, values + setting->offset);
		else if (*value != *usual)
			len += show_value(buf, len, setting, *value);
	}
	if (!len)
		return sysfs_emit(buf, "off\n");
	buf[len - 1] = '\n';
	return len;
}
