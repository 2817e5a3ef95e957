/* SPDX-License-Identifier: GPL-2.0 */
/* An SPDK bdev over libngpoll's batch engine. */
#ifndef NGPOLL_SPDK_BDEV_H
#define NGPOLL_SPDK_BDEV_H

#include <libngpoll.h>
#include <spdk/bdev_module.h>

#define BDEV_NGPOLL_DEPTH	512

extern struct spdk_bdev_module bdev_ngpoll_module;

/* @drive is anything that ngpoll_open() takes. Each channel holds up to @depth I/Os. */
int bdev_ngpoll_create(const char *name, const char *drive, uint32_t depth,
		       struct ngpoll_error *error);

#endif
