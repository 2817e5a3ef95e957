/* SPDX-License-Identifier: GPL-2.0 */
/* Keeping the commands of a partition's file inside that partition. */
#ifndef NGPOLL_CONFINE_H
#define NGPOLL_CONFINE_H

#include "cmd/cmd.h"

/* The bits of dword 12 that a confined read, write or compare may have. */
#define NGPOLL_CONFINED_CDW12	(U16_MAX | (u32)(NVME_RW_FUA | NVME_RW_LR) << 16)

/* Blocks of a namespace. */
struct ngpoll_extent {
	u64 first;
	u64 blocks;
};

/* @lba counts from the extent's start. */
static __always_inline bool ngpoll_extent_holds(const struct ngpoll_extent *extent, u64 lba,
						u64 blocks)
{
	return likely(lba < extent->blocks && blocks <= extent->blocks - lba);
}

struct ngpoll_extent ngpoll_extent_of(struct block_device *partition, union ngpoll_format format);
int ngpoll_confine_admit(const struct ngpoll_cmd *cmd);
int ngpoll_confine_move(struct ngpoll_cmd *cmd);
int ngpoll_confine_recheck(struct ngpoll_cmd *cmd);

#endif
