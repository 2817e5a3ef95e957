/* SPDX-License-Identifier: GPL-2.0 */
/* Failing with a message. Each call returns -@code, so that it can end a function. */
#ifndef NGPOLL_ERROR_H
#define NGPOLL_ERROR_H

#include <errno.h>
#include <string.h>

#include "libngpoll.h"
#include "util.h"

__cold __printf(3, 4)
int ngpoll_fail(struct ngpoll_error *error, int code, const char *format, ...);
__cold int ngpoll_fail_memory(struct ngpoll_error *error);
__cold int ngpoll_fail_open(struct ngpoll_error *error, int code, const char *path);
__cold int ngpoll_fail_descriptor(struct ngpoll_error *error, int code);
__cold int ngpoll_fail_old_driver(struct ngpoll_error *error, int code);
/* For a queue's own buffer, and for a region of a pool. */
__cold int ngpoll_fail_pin(struct ngpoll_error *error, int code, size_t bytes);
__cold int ngpoll_fail_region(struct ngpoll_error *error, int code, size_t bytes);

/* Add an item to a comma-separated list for a message. What does not fit is left out. */
__printf(3, 4) void ngpoll_list_add(char *list, size_t size, const char *format, ...);

#endif
