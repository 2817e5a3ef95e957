/* SPDX-License-Identifier: GPL-2.0 */
/*
 * All that the driver assumes about parts of the kernel that are not meant for drivers.
 * Check each of these against a new kernel's source before supporting it.
 */
#ifndef NGPOLL_COMPAT_PRIVATE_H
#define NGPOLL_COMPAT_PRIVATE_H

#include <linux/blk-mq.h>
#include <linux/cc_platform.h>
#include <linux/dma-map-ops.h>
#include <linux/io_uring/cmd.h>
#include <linux/part_stat.h>
#include <linux/sched/signal.h>
#include <linux/vmalloc.h>

#include "compat/dma.h"
#include "probes.h"

/* Identifies the io_uring that @ioucmd was submitted to. */
static inline const void *io_uring_cmd_context(struct io_uring_cmd *ioucmd)
{
	return cmd_to_io_kiocb(ioucmd)->ctx;
}

/*
 * Call within the poll of @ioucmd. Returns the io_uring's next unfinished request with the same
 * poll callback. Always NULL on older kernels, which do not visit every request after each pass.
 */
static inline struct io_uring_cmd *io_uring_cmd_next_polled(struct io_uring_cmd *ioucmd)
{
#ifdef HAVE_URING_POLL_LIST
	struct io_kiocb *req = cmd_to_io_kiocb(ioucmd);
	struct io_ring_ctx *ctx = req->ctx;

	lockdep_assert_held(&ctx->uring_lock);
	list_for_each_entry_continue(req, &ctx->iopoll_list, iopoll_node)
		if (req->file->f_op->uring_cmd_iopoll == ioucmd->file->f_op->uring_cmd_iopoll &&
		    !READ_ONCE(req->iopoll_completed))
			return io_kiocb_to_cmd(req, struct io_uring_cmd);
#endif
	return NULL;
}

/*
 * Has the task that submitted @ioucmd been killed, exited or begun an exec, or has its io_uring
 * been closed? io_uring reports none of these for a polled command, and an exit for no command. The
 * request has references on all that is read here, so this works in any context.
 */
static inline bool io_uring_cmd_is_abandoned(struct io_uring_cmd *ioucmd)
{
	struct task_struct *task = io_uring_cmd_get_task(ioucmd);
	struct io_uring_task *context = READ_ONCE(task->io_uring);

	return READ_ONCE(task->flags) & PF_EXITING || fatal_signal_pending(task) ||
	       !context || atomic_read(&context->in_cancel) ||
	       percpu_ref_is_dying(&cmd_to_io_kiocb(ioucmd)->ctx->refs);
}

/* Is the io_uring's task asleep until more than @count pieces of task work have come? */
static inline bool io_uring_cmd_awaits_more(struct io_uring_cmd *ioucmd, int count)
{
	/* What the task waits for, or on newer kernels what it still lacks. Else it is negative. */
	return atomic_read(&cmd_to_io_kiocb(ioucmd)->ctx->cq_wait_nr) > count;
}

/*
 * Does dma_map_page() on @dev do nothing but return the physical address, for all memory? That
 * takes direct and coherent DMA, with no bouncing, limit, offset or debugging.
 */
static inline bool dma_maps_identically(struct device *dev)
{
	return !IS_ENABLED(CONFIG_KMSAN) && !IS_ENABLED(CONFIG_ARCH_HAS_PHYS_TO_DMA) &&
	       !cc_platform_has(CC_ATTR_MEM_ENCRYPT) && !dma_need_unmap(dev) &&
	       dma_max_mapping_size(dev) == SIZE_MAX && dma_get_mask(dev) == DMA_BIT_MASK(64) &&
	       !dev->bus_dma_limit && !dev->dma_range_map;
}

/*
 * Is @dev's coherent memory ordinary RAM, which a process can map with the usual attributes? Then
 * dma_coherent_pfn() works. dma_mmap_coherent() would let the process pin the pages.
 */
static inline bool dma_coherent_is_plain_ram(struct device *dev)
{
	return dev_is_dma_coherent(dev) && !cc_platform_has(CC_ATTR_MEM_ENCRYPT) &&
	       !get_dma_ops(dev) && !dev->of_node;
}

static inline unsigned long dma_coherent_pfn(const void *memory)
{
	return is_vmalloc_addr(memory) ? vmalloc_to_pfn(memory) : page_to_pfn(virt_to_page(memory));
}

/*
 * Offlining, CMA and long-term pins all fail if such a folio cannot migrate. A module cannot use
 * folio_is_longterm_pinnable(), so this answers for the folio's whole zone.
 */
static inline bool folio_may_have_to_move(struct folio *folio)
{
#ifdef CONFIG_CMA
	if (folio_zone(folio)->cma_pages)
		return true;
#endif
	return folio_is_zone_movable(folio);
}

/*
 * Have the block layer call @cb when @plug is flushed. blk_check_plugged() would allocate
 * the callback. The flush takes @cb off its list before the call, and does not free it.
 */
static inline void blk_plug_add_callback(struct blk_plug *plug, struct blk_plug_cb *cb)
{
	list_add(&cb->list, &plug->cb_list);
}

/* Drop the clean pages that the disk and each of its partitions have in the page cache. */
static inline void invalidate_disk_caches(struct gendisk *disk)
{
	struct block_device *part;
	unsigned long index;

	guard(mutex)(&disk->open_mutex);
	xa_for_each(&disk->part_tbl, index, part)
		invalidate_bdev(part);
}

/* The number of @disk's partition that starts at @start, or of the whole disk if there is none. */
static inline dev_t disk_partition_at(struct gendisk *disk, sector_t start)
{
	struct block_device *part;
	unsigned long index;

	guard(rcu)();
	xa_for_each_start(&disk->part_tbl, index, part, 1)
		if (get_start_sect(part) == start)
			return part->bd_dev;
	return disk_devt(disk);
}

/*
 * bd_stamp is the jiffy up to which a block device's busy time is settled. Whoever advances it
 * credits the interval, if I/O is in flight. The block layer exports this only for single bios.
 */
static noinline __maybe_unused void bdev_settle_busy_time(struct block_device *bdev)
{
	unsigned long settled = READ_ONCE(bdev->bd_stamp), now = jiffies;
	int cpu, in_flight = 0;

	if (time_before_eq(now, settled) || cmpxchg(&bdev->bd_stamp, settled, now) != settled)
		return;
	for_each_possible_cpu(cpu)
		in_flight += part_stat_local_read_cpu(bdev, in_flight[READ], cpu) +
			     part_stat_local_read_cpu(bdev, in_flight[WRITE], cpu);
	if (in_flight > 0)
		this_cpu_add(bdev->bd_stats->io_ticks, now - settled);
}

/* For a blk-mq disk, the kernel shows only the sum of the two directions, so one will do. */
static __always_inline void bdev_add_in_flight(struct block_device *bdev, int change)
{
	unsigned long now = jiffies;

	if (unlikely(READ_ONCE(bdev->bd_stamp) != now))
		bdev_settle_busy_time(bdev);
	this_cpu_add(bdev->bd_stats->in_flight[READ].a.counter, change);
}

/* @ticks is the sum of the jiffies that the I/Os took. */
static __always_inline void bdev_add_ended(struct block_device *bdev, enum stat_group group,
					   int count, u32 sectors, u32 ticks)
{
	struct disk_stats __percpu *stats = bdev->bd_stats;

	this_cpu_add(stats->ios[group], count);
	this_cpu_add(stats->sectors[group], sectors);
	this_cpu_add(stats->nsecs[group], (u64)ticks * TICK_NSEC);
	bdev_add_in_flight(bdev, -count);
}

/* With this flag, blk-mq lets a CPU go offline without waiting for that CPU's requests. */
#define BLK_MQ_F_NO_HOTPLUG_WAIT	BLK_MQ_F_STACKING

/* nvme-core exports these, and no installed header declares them. Use only with symbol_get(). */
extern unsigned int nvme_io_timeout, admin_timeout;

#endif
