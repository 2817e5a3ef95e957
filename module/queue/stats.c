// SPDX-License-Identifier: GPL-2.0
/* The parts of counting in a disk's statistics that are not inlined. See stats.h. */
#include "queue/stats.h"

static_assert(nvme_cmd_write == (int)NGPOLL_KIND_WRITE && nvme_cmd_read == (int)NGPOLL_KIND_READ);

void ngpoll_stats_start_partition(struct block_device *partition, int count)
{
	bdev_add_in_flight(partition, count);
	bdev_add_in_flight(bdev_whole(partition), count);
}

void ngpoll_stats_end_partition(struct block_device *partition, enum stat_group group,
				unsigned int count, u32 sectors, u32 ticks)
{
	bdev_add_ended(partition, group, count, sectors, ticks);
	bdev_add_ended(bdev_whole(partition), group, count, sectors, ticks);
}

static enum ngpoll_kind kind_of(const struct nvme_command *sqe)
{
	switch (sqe->common.opcode) {
	case nvme_cmd_read:
	case nvme_cmd_compare:
		return NGPOLL_KIND_READ;
	case nvme_cmd_write:
	case nvme_cmd_write_zeroes:
	case nvme_cmd_zone_append:
		return NGPOLL_KIND_WRITE;
	case nvme_cmd_dsm:
		return le32_to_cpu(sqe->dsm.attributes) & NVME_DSMGMT_AD ? NGPOLL_KIND_DISCARD :
									   NGPOLL_KIND_OTHER;
	case nvme_cmd_flush:
		return NGPOLL_KIND_FLUSH;
	default:
		return NGPOLL_KIND_OTHER;
	}
}

/* The segments are whole dwords. A user who rewrites them meanwhile changes only a statistic. */
static u64 blocks_deallocated(const struct ngpoll_cmd *cmd)
{
	const size_t range = sizeof(struct nvme_dsm_range);
	size_t end = (le32_to_cpu(cmd->sqe.dsm.nr) % NVME_DSM_MAX_RANGES + 1) * range;
	size_t next = offsetof(struct nvme_dsm_range, nlb), start;
	struct sg_mapping_iter part;
	u64 blocks = 0;

	if (!cmd->scatter)
		return 0;
	sg_miter_start(&part, cmd->scatter->sg, cmd->scatter->nr_segments,
		       SG_MITER_ATOMIC | SG_MITER_FROM_SG);
	for (start = 0; next < end && sg_miter_next(&part); start += part.length)
		for (; next < min(end, start + part.length); next += range)
			blocks += le32_to_cpup(part.addr + next - start);
	sg_miter_stop(&part);
	return blocks;
}

/* Stops at what a record holds, which is 2 TiB. */
static u32 sectors_of(const struct ngpoll_cmd *cmd, enum ngpoll_kind kind)
{
	u64 blocks = 0;

	if (!(cmd->format.flags & NGPOLL_FORMAT_BLOCKS))
		return 0;
	if (kind == NGPOLL_KIND_DISCARD)
		blocks = blocks_deallocated(cmd);
	else if (kind <= NGPOLL_KIND_READ)
		blocks = le16_to_cpu(cmd->sqe.rw.length) + 1;
	return min_t(u64, blocks << (cmd->format.lba_shift - SECTOR_SHIFT), U32_MAX);
}

/* For a user's command that has just taken @slot. */
void ngpoll_stats_start_cmd(struct ngpoll_queue *q, struct ngpoll_slot *slot,
			    const struct ngpoll_cmd *cmd, struct block_device *bdev)
{
	slot->kind = kind_of(&cmd->sqe);
	ngpoll_stats_record(q, slot, bdev, sectors_of(cmd, slot->kind));
	ngpoll_stats_start(bdev, 1);
}

void ngpoll_stats_end_unusual(struct ngpoll_queue *q, const struct ngpoll_slot *slot)
{
	static const u8 groups[] = {
		[NGPOLL_KIND_WRITE] = STAT_WRITE,
		[NGPOLL_KIND_READ] = STAT_READ,
		[NGPOLL_KIND_DISCARD] = STAT_DISCARD,
		[NGPOLL_KIND_FLUSH] = STAT_FLUSH,
	};
	const struct ngpoll_stats_record *record = &q->records[slot - q->slots];

	if (slot->kind == NGPOLL_KIND_OTHER)
		ngpoll_stats_start(record->bdev, -1);
	else
		ngpoll_stats_end(record->bdev, groups[slot->kind], 1, record->sectors,
				 (u32)jiffies - record->start);
}

/*
 * The ring may be closing now that its commands have ended, but it takes the queue's lock before it
 * lets go of its block device.
 */
void ngpoll_stats_flush_bulk(struct ngpoll_queue *q)
{
	u64 *sums = q->bulk_sums;

	lockdep_assert_held(&q->lock);
	if (sums[NGPOLL_KIND_READ])
		ngpoll_stats_end_bulk(q->bulk_bdev, STAT_READ, sums[NGPOLL_KIND_READ]);
	if (sums[NGPOLL_KIND_WRITE])
		ngpoll_stats_end_bulk(q->bulk_bdev, STAT_WRITE, sums[NGPOLL_KIND_WRITE]);
	sums[NGPOLL_KIND_READ] = 0;
	sums[NGPOLL_KIND_WRITE] = 0;
}

/* Count bulk commands on @bdev from now on, or nowhere. Those in flight are not counted. */
void ngpoll_stats_switch_bulk(struct ngpoll_queue *q, struct block_device *bdev)
{
	struct ngpoll_slot *slot;

	lockdep_assert_held(&q->lock);
	ngpoll_for_each_busy_slot(q, slot) {
		if (slot->req->owns != NGPOLL_OWNS_COOKIE)
			continue;
		if (slot->kind && q->bulk_bdev)
			ngpoll_stats_start(q->bulk_bdev, -1);
		slot->kind = NGPOLL_NOT_COUNTED;
	}
	q->bulk_bdev = bdev;
}
