/* SPDX-License-Identifier: GPL-2.0 */
/* The block device of a namespace, and what the files of the block front end share. */
#ifndef NGPOLL_BLOCK_INTERNAL_H
#define NGPOLL_BLOCK_INTERNAL_H

#include <linux/blk-mq.h>

#include "block/block.h"
#include "compat/block.h"
#include "ctrl/ctrl.h"

#define NGPOLL_BLOCK_SEGMENTS	128U
/* A discard keeps its ranges where the descriptors would be, in a list for this many pages. */
#define NGPOLL_RANGES_PAGES	NGPOLL_MAX_SGL_DESCRIPTORS

/* A disk belongs to its namespace, and is freed with it. */
struct ngpoll_disk {
	struct ngpoll_ns_info info;	/* changes only while the request queue is frozen */
	struct ngpoll_file file;
	const struct ngpoll_disk_ops *ops;
	unsigned int default_timeout;	/* the rq_timeout that the driver last set, in jiffies */
	struct notifier_block timeout_follower;

	struct list_head claimable;	/* under claim.c's lock; @gendisk outlives the listing */

	/* Only dev/publish.c's work item changes these. */
	struct gendisk *gendisk;
	struct ngpoll_ns_info scanned;
	enum ngpoll_erasure erasure;

	struct ngpoll_line lines[];	/* so that a full queue never needs the allocator */
};

/* Makes the block layer reset its zone write pointers. The request is never sent to the drive. */
#define NGPOLL_REQ_FORGET_ZONES	(REQ_OP_ZONE_RESET_ALL | REQ_DRV)
#define NGPOLL_STS_NOT_SENT	BLK_STS_AGAIN

/* A request's private part. */
struct ngpoll_block_cmd {
	struct ngpoll_request req;	/* all that a plain request touches */
	struct ngpoll_waiting waiting;	/* so that a full queue never needs the allocator */

	/* Valid once the request has RQF_DONTPREP. */
	unsigned long give_up;		/* when to stop waiting for a not-ready namespace, or 0 */
	u8 retries;
};

static inline u64 ngpoll_sector_to_lba(const struct ngpoll_disk *disk, sector_t sector)
{
	return sector >> (disk->info.format.lba_shift - SECTOR_SHIFT);
}

static inline sector_t ngpoll_lba_to_sector(const struct ngpoll_disk *disk, u64 lba)
{
	return lba << (disk->info.format.lba_shift - SECTOR_SHIFT);
}

/* Is the metadata only protection information, which the drive can generate and strip itself? */
static inline bool ngpoll_drive_can_protect(const struct ngpoll_ns_info *info)
{
	return info->limits.pi_type && info->format.metadata_size == info->format.pi_size;
}

/* end.c */
void ngpoll_block_end(struct ngpoll_request *first);
void ngpoll_block_complete(struct request *rq);
int ngpoll_block_poll(struct blk_mq_hw_ctx *hctx, struct io_comp_batch *iob);

/* lists.c */
struct ngpoll_scatter *ngpoll_block_list_get(struct ngpoll_ctrl *ctrl, unsigned int nr_pages);
void ngpoll_block_list_put(struct ngpoll_ctrl *ctrl, struct ngpoll_scatter *scatter);
struct ngpoll_scatter *ngpoll_block_metadata_list(struct ngpoll_scatter *scatter);
int ngpoll_block_reserve(struct ngpoll_ctrl *ctrl);
void ngpoll_block_unreserve(struct ngpoll_ctrl *ctrl);

/* mq.c */
int ngpoll_block_start(struct ngpoll_ctrl *ctrl);

/* translate.c */
blk_status_t ngpoll_block_translate(struct request *rq, struct ngpoll_cmd *cmd);
blk_status_t ngpoll_block_status(int status);

/* data.c */
blk_status_t ngpoll_block_take_data(struct request *rq, struct ngpoll_cmd *cmd);
blk_status_t ngpoll_block_take_ranges(struct request *rq, struct ngpoll_cmd *cmd);
void ngpoll_block_release_data(struct ngpoll_cmd *cmd);

/* claim.c */
void ngpoll_claims_add_disk(struct ngpoll_disk *disk);
void ngpoll_claims_del_disk(struct ngpoll_disk *disk);
bool ngpoll_claims_admit(const struct ngpoll_ns *ns);

/* limits.c */
const char *ngpoll_disk_limits(const struct ngpoll_ctrl *ctrl, const struct ngpoll_ns_info *info,
			       struct queue_limits *lim);

/* zones.c */
int ngpoll_report_zones(struct gendisk *gendisk, sector_t sector, unsigned int nr_zones,
			ZONE_REPORTER args);

#endif
