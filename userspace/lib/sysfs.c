// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "sysfs.h"
#include "util.h"

struct joined {
	char path[PATH_MAX];
};

static struct joined join(const char *dir, const char *name)
{
	struct joined out = {};

	if (*dir)
		snprintf(out.path, sizeof(out.path), "%s/%s", dir, name);
	return out;
}

void ngpoll_copy_text(char *text, size_t size, const char *raw, size_t raw_size)
{
	size_t i, len = strnlen(raw, raw_size);

	while (len && (raw[len - 1] == ' ' || raw[len - 1] == '\n'))
		len--;
	for (; len && *raw == ' '; len--)
		raw++;
	len = MIN(len, size - 1);
	for (i = 0; i < len; i++)
		text[i] = raw[i] >= ' ' && raw[i] <= '~' ? raw[i] : '?';
	text[len] = '\0';
}

bool ngpoll_sysfs_exists(const char *dir, const char *name)
{
	return !access(join(dir, name).path, F_OK);
}

void ngpoll_sysfs_text(const char *dir, const char *name, char *text, size_t size)
{
	int fd = open(join(dir, name).path, O_RDONLY | O_CLOEXEC);
	ssize_t len = 0;
	char raw[256];

	if (fd >= 0) {
		len = read(fd, raw, sizeof(raw));
		close(fd);
	}
	ngpoll_copy_text(text, size, raw, MAX(len, 0));
}

long long ngpoll_sysfs_number(const char *dir, const char *name, long long fallback)
{
	char text[32];

	ngpoll_sysfs_text(dir, name, text, sizeof(text));
	return *text ? strtoll(text, NULL, 0) : fallback;
}

void ngpoll_sysfs_follow(const char *dir, const char *name, char path[PATH_MAX])
{
	if (!realpath(join(dir, name).path, path))
		*path = '\0';
}

void ngpoll_sysfs_link_name(const char *dir, const char *name, char *text, size_t size)
{
	char path[PATH_MAX];

	ngpoll_sysfs_follow(dir, name, path);
	snprintf(text, size, "%s", basename(path));
}
