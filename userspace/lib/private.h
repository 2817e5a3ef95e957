/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Calls for ngpoll's own tools, which may change in any release. The Python
 * package declares them in library/ffi.py.
 */
#ifndef NGPOLL_PRIVATE_H
#define NGPOLL_PRIVATE_H

#include <limits.h>

#include "libngpoll.h"

/* Is @ns on the in-tree driver, although ngpoll is loaded? Then @notice says so to the user. */
bool ngpoll_is_bypassed(const struct ngpoll_ns *ns, struct ngpoll_error *notice);

/* Returns 0, or -EBUSY with a remedy if the drive of @ns has too few queues for @needed leases. */
int ngpoll_check_leases(const struct ngpoll_ns *ns, unsigned int needed,
			struct ngpoll_error *error);

/* The metadata as the drive stores it. struct ngpoll_info leaves out what the drive adds itself. */
struct ngpoll_format {
	uint16_t metadata_size;
	uint8_t protection_size;	/* 0, 8 or 16 */
	bool extended, protection_first, has_storage_tag;
};

const struct ngpoll_format *ngpoll_format_of(const struct ngpoll_ns *ns);

/*
 * Run an I/O command, whose data may be anywhere, without a queue of the caller's. It is slow.
 * Returns as ngpoll_admin() does, and @error calls the command @what.
 */
int ngpoll_execute_aside(struct ngpoll_ns *ns, const struct ngpoll_cmd *cmd, const char *what,
			 struct ngpoll_error *error);

#pragma GCC visibility push(default)

const char *ngpoll_version(void);

enum ngpoll_value_kind {
	NGPOLL_VALUE_COUNT,
	NGPOLL_VALUE_SIZE,	/* in bytes */
	NGPOLL_VALUE_TIME,	/* in milliseconds */
	NGPOLL_VALUE_PERCENT,
	NGPOLL_VALUE_SWITCH,	/* 0 or 1 */
};

/*
 * Read a value from @min to @max, as a person types it. Returns 0 or -EINVAL.
 * The error has no full stop, so that the caller can add to what is allowed.
 */
int ngpoll_parse_value(enum ngpoll_value_kind kind, const char *text, uint64_t min, uint64_t max,
		       uint64_t *value, struct ngpoll_error *error);

/*
 * Find the PCI address of the one controller that @drive names, in any of the
 * ways of ngpoll_open() but as a file or a partition. Nothing is opened. If @nsid
 * is not NULL, it gets the namespace that @drive names, which must have blocks,
 * or 0. Returns 0 or a negative errno.
 */
int ngpoll_find_drive(const char *drive, char address[NAME_MAX + 1], uint32_t *nsid,
		      struct ngpoll_error *error);

/* As ngpoll_queue_destroy(), but the buffer stays mapped. @mapped gets the bytes for munmap(). */
void ngpoll_queue_dismantle(struct ngpoll_queue *queue, size_t *mapped);
/* Is this memory inside the queue's buffer, or inside one region of its pool? */
bool ngpoll_queue_reaches(struct ngpoll_queue *queue, const void *memory, size_t bytes);

#pragma GCC visibility pop

#endif
