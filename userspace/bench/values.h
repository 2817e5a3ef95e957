/* SPDX-License-Identifier: GPL-2.0 */
/* Values as people type them. Each call returns false for text that it does not understand. */
#ifndef NGBENCH_VALUES_H
#define NGBENCH_VALUES_H

#include <stdbool.h>
#include <stdint.h>

bool parse_bool(const char *text, bool *value);
bool parse_count(const char *text, uint64_t *value);
bool parse_size(const char *text, uint64_t *bytes);
bool parse_time(const char *text, uint64_t *ms);
bool parse_percent(const char *text, uint64_t *percent);

#endif
