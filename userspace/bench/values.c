// SPDX-License-Identifier: GPL-2.0
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "values.h"

struct unit {
	const char *names;	/* each between bars */
	uint64_t factor;
};

static bool is_one_of(const char *word, const char *names)
{
	size_t len;

	word += strspn(word, " \t");
	len = strlen(word);
	while (len && isspace((unsigned char)word[len - 1]))
		len--;
	for (; names[1]; names = strchr(names + 1, '|'))
		if (strcspn(names + 1, "|") == len && !strncasecmp(names + 1, word, len))
			return true;
	return false;
}

bool parse_bool(const char *text, bool *value)
{
	*value = is_one_of(text, "|1|y|yes|on|true|");
	return *value || is_one_of(text, "|0|n|no|off|false|");
}

static bool parse_with_units(const char *text, const struct unit *unit, uint64_t *value)
{
	uint64_t number;
	char *rest;

	text += strspn(text, " \t");
	if (!isdigit((unsigned char)*text))
		return false;
	/* A leading zero does not mean octal. */
	errno = 0;
	number = strtoull(text, &rest, strncasecmp(text, "0x", 2) ? 10 : 16);
	if (errno)
		return false;
	for (; unit->names; unit++)
		if (is_one_of(rest, unit->names))
			return !__builtin_mul_overflow(number, unit->factor, value);
	return false;
}

bool parse_count(const char *text, uint64_t *value)
{
	return parse_with_units(text, (const struct unit[]) { { "||", 1 }, {} }, value);
}

/* As in fio, every unit is a power of 1024. */
bool parse_size(const char *text, uint64_t *bytes)
{
	static const struct unit units[] = {
		{ "||b|", 1 },
		{ "|k|kb|ki|kib|", 1ULL << 10 },
		{ "|m|mb|mi|mib|", 1ULL << 20 },
		{ "|g|gb|gi|gib|", 1ULL << 30 },
		{ "|t|tb|ti|tib|", 1ULL << 40 },
		{}
	};

	return parse_with_units(text, units, bytes);
}

bool parse_time(const char *text, uint64_t *ms)
{
	static const struct unit units[] = {
		{ "|ms|", 1 }, { "||s|sec|", 1000 }, { "|m|min|", 60000 }, { "|h|", 3600000 }, {}
	};

	return parse_with_units(text, units, ms);
}

bool parse_percent(const char *text, uint64_t *percent)
{
	return parse_with_units(text, (const struct unit[]) { { "||%|", 1 }, {} }, percent);
}
