/* SPDX-License-Identifier: GPL-2.0 */
/* The block front end: /dev/nvmeXnY, and the claims that keep mounts off a namespace. */
#ifndef NGPOLL_BLOCK_H
#define NGPOLL_BLOCK_H

#include "base/types.h"

/* What a disk offers on behalf of other front ends. */
struct ngpoll_disk_ops {
	long (*ioctl)(struct ngpoll_file *file, unsigned int request, void __user *argp);
	int (*open_partition)(struct ngpoll_ns *ns, struct block_device *partition, blk_mode_t mode,
			      void __user *argp);
	const struct attribute_group **groups;
};

/* claim.c */
int ngpoll_claim(struct ngpoll_file *file, u64 key);
void ngpoll_claim_end(struct ngpoll_file *file);

/* disk.c */
struct ngpoll_disk *ngpoll_disk_alloc(struct ngpoll_ns *ns, const struct ngpoll_disk_ops *disk_ops);
void ngpoll_disk_copy_scan(struct ngpoll_disk *disk);
int ngpoll_disk_follow(struct ngpoll_disk *disk);
void ngpoll_disk_remove(struct ngpoll_disk *disk, bool gone);

/* lists.c */
void ngpoll_block_lists_exit(void);

/* mq.c */
void ngpoll_block_stop(struct ngpoll_ctrl *ctrl);

#endif
