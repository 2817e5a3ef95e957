/* SPDX-License-Identifier: GPL-2.0 */
/* From what a user typed to a namespace, and to all the ways of reaching it. */
#ifndef NGPOLL_LOCATE_H
#define NGPOLL_LOCATE_H

#include <limits.h>

#include "libngpoll.h"

/* What does not apply is empty. */
struct ngpoll_location {
	char pci_dir[PATH_MAX];
	char ctrl_dir[PATH_MAX];
	char disk_dir[PATH_MAX];	/* of the whole disk, even for a partition */
	char partition_dir[PATH_MAX];
	char generic_dir[PATH_MAX];
	char block_node[PATH_MAX];	/* or a regular file */
	char generic_node[PATH_MAX];
	char driver[NAME_MAX + 1];
	uint32_t nsid;			/* 0 if it is not known yet */
	unsigned int paths;		/* with multipath, the namespace's controllers */
	bool named_as_block;
};

int ngpoll_locate(const char *drive, struct ngpoll_location *where, struct ngpoll_error *error);

#endif
