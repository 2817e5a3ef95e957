/* SPDX-License-Identifier: GPL-2.0 */
/* Reading sysfs. Each call names a file by its directory and its name in there. */
#ifndef NGPOLL_SYSFS_H
#define NGPOLL_SYSFS_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

bool ngpoll_sysfs_exists(const char *dir, const char *name);
/* Leaves @text empty if there is no such file. */
void ngpoll_sysfs_text(const char *dir, const char *name, char *text, size_t size);
long long ngpoll_sysfs_number(const char *dir, const char *name, long long fallback);
/* Resolve a link. Leaves @path empty if there is none. */
void ngpoll_sysfs_follow(const char *dir, const char *name, char path[PATH_MAX]);
/* The last part of a link's target. */
void ngpoll_sysfs_link_name(const char *dir, const char *name, char *text, size_t size);

/* Copy a drive's fixed-width text, without its padding and with '?' for what is not printable. */
void ngpoll_copy_text(char *text, size_t size, const char *raw, size_t raw_size);

#endif
