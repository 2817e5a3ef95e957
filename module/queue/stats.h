/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Counting passthrough and batch commands in their disk's statistics, which blk-mq does only for
 * block requests. The clock is jiffies, as for bio-based drivers. Callers hold the queue's lock.
 */
#ifndef NGPOLL_STATS_H
#define NGPOLL_STATS_H

#include "compat/private.h"
#include "queue/queue.h"

/*
 * A bulk command's weight packs a count of 1, its bytes and the time of its start, so that one
 * addition sums all three. The bytes leave the low bits free, since they are whole sectors.
 */
#define NGPOLL_WEIGHT_COUNT	GENMASK_U32(SECTOR_SHIFT - 1, 0)
#define NGPOLL_MAX_WEIGHTS	256U	/* in one sum */
static_assert((u64)NGPOLL_MAX_WEIGHTS * NGPOLL_MAX_TRANSFER <= U32_MAX);

/* Add the command's bytes to this. */
static __always_inline u64 ngpoll_base_weight(void)
{
	u64 now = jiffies;

	return now << 32 | 1;
}

/* Is there a @disk, with iostats=1? */
static __always_inline bool ngpoll_is_counted(const struct block_device *disk)
{
	return disk && blk_queue_io_stat(disk->bd_queue);
}

/* Where @file's commands for @ns are counted now, or NULL. */
static __always_inline struct block_device *ngpoll_counted_on(const struct ngpoll_file *file,
							      const struct ngpoll_ns *ns)
{
	struct block_device *disk = READ_ONCE(ns->bdev);

	return ngpoll_is_counted(disk) ? file->partition ?: disk : NULL;
}

void ngpoll_stats_start_partition(struct block_device *partition, int count);
void ngpoll_stats_end_partition(struct block_device *partition, enum stat_group group,
				unsigned int count, u32 sectors, u32 ticks);

/* A negative @count takes commands back, which then count only towards the busy time. */
static __always_inline void ngpoll_stats_start(struct block_device *bdev, int count)
{
	if (unlikely(bdev_is_partition(bdev)))
		ngpoll_stats_start_partition(bdev, count);
	else
		bdev_add_in_flight(bdev, count);
}

static __always_inline void ngpoll_stats_end(struct block_device *bdev, enum stat_group group,
					     unsigned int count, u32 sectors, u32 ticks)
{
	if (unlikely(bdev_is_partition(bdev)))
		ngpoll_stats_end_partition(bdev, group, count, sectors, ticks);
	else
		bdev_add_ended(bdev, group, count, sectors, ticks);
}

static __always_inline void ngpoll_stats_record(struct ngpoll_queue *q, struct ngpoll_slot *slot,
						struct block_device *bdev, u32 sectors)
{
	q->records[slot - q->slots] = (struct ngpoll_stats_record) { bdev, sectors, jiffies };
}

/* For a plain command of a namespace's file, which has just taken @slot. */
static __always_inline void ngpoll_stats_start_plain(struct ngpoll_queue *q,
						     struct ngpoll_slot *slot,
						     const struct ngpoll_ns *ns, u8 opcode, u32 len)
{
	struct block_device *disk = READ_ONCE(ns->bdev);

	if (!ngpoll_is_counted(disk))
		return;
	slot->kind = opcode;
	ngpoll_stats_record(q, slot, disk, len >> SECTOR_SHIFT);
	bdev_add_in_flight(disk, 1);
}

void ngpoll_stats_start_cmd(struct ngpoll_queue *q, struct ngpoll_slot *slot,
			    const struct ngpoll_cmd *cmd, struct block_device *bdev);
void ngpoll_stats_end_unusual(struct ngpoll_queue *q, const struct ngpoll_slot *slot);
void ngpoll_stats_switch_bulk(struct ngpoll_queue *q, struct block_device *bdev);
void ngpoll_stats_flush_bulk(struct ngpoll_queue *q);

/* Call this before posting @file's bulk commands. Returns where they are counted, or NULL. */
static __always_inline struct block_device *ngpoll_stats_settle_bulk(struct ngpoll_queue *q,
								     const struct ngpoll_file *file)
{
	struct block_device *bdev = ngpoll_counted_on(file, file->ns);

	if (unlikely(q->bulk_bdev != bdev))
		ngpoll_stats_switch_bulk(q, bdev);
	return bdev;
}

/* For a slot with a kind, before it is freed. After a bulk command, flush before unlocking. */
static __always_inline void ngpoll_stats_end_slot(struct ngpoll_queue *q,
						  const struct ngpoll_slot *slot)
{
	const struct ngpoll_stats_record *record = &q->records[slot - q->slots];

	if (slot->req->owns == NGPOLL_OWNS_COOKIE) {
		if (!q->bulk_bdev)
			return;
		q->bulk_sums[slot->kind] += slot->weight;
		if (q->bulk_sums[slot->kind] & NGPOLL_MAX_WEIGHTS)
			ngpoll_stats_flush_bulk(q);
	} else if (likely(slot->kind <= NGPOLL_KIND_READ && !bdev_is_partition(record->bdev))) {
		bdev_add_ended(record->bdev,
			       slot->kind == NGPOLL_KIND_READ ? STAT_READ : STAT_WRITE,
			       1, record->sectors, (u32)jiffies - record->start);
	} else {
		ngpoll_stats_end_unusual(q, slot);
	}
}

/* Count @sum, which is of bulk commands that have ended. */
static __always_inline void ngpoll_stats_end_bulk(struct block_device *bdev, enum stat_group group,
						  u64 sum)
{
	u32 count = sum & NGPOLL_WEIGHT_COUNT;

	ngpoll_stats_end(bdev, group, count, (u32)sum >> SECTOR_SHIFT,
			 count * (u32)jiffies - upper_32_bits(sum));
}

/* The same for one command, where a sum would cost more than it saves. */
static __always_inline void ngpoll_stats_end_lone(struct block_device *bdev,
						  const struct ngpoll_slot *slot)
{
	if (likely(slot->kind))
		ngpoll_stats_end(bdev, slot->kind == NGPOLL_KIND_READ ? STAT_READ : STAT_WRITE, 1,
				 (u32)slot->weight >> SECTOR_SHIFT,
				 (u32)jiffies - upper_32_bits(slot->weight));
}

#endif
