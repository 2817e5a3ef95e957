// SPDX-License-Identifier: GPL-2.0
/* The block nodes, /dev/nvmeXnY. */
#include <linux/hdreg.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "block/internal.h"
#include "compat/private.h"
#include "uapi/ngpoll.h"

static struct ngpoll_ns *ns_of(const struct gendisk *gendisk)
{
	return ((struct ngpoll_disk *)gendisk->private_data)->file.ns;
}

static int open_disk(struct gendisk *gendisk, blk_mode_t mode)
{
	struct ngpoll_ns *ns = ns_of(gendisk);

	if (mode & BLK_OPEN_EXCL && !ngpoll_claims_admit(ns))
		return -EBUSY;
	get_device(&ns->dev);
	atomic_inc(&ns->ctrl->open_files);
	return 0;
}

static void release_disk(struct gendisk *gendisk)
{
	struct ngpoll_disk *disk = gendisk->private_data;
	struct ngpoll_ns *ns = disk->file.ns;

	if (!disk_openers(gendisk))
		ngpoll_cache_forget(&disk->file);
	atomic_dec(&ns->ctrl->open_files);
	put_device(&ns->dev);
}

/* Passthrough bypasses the block layer, so copy the read-only flag into the format word. */
static int set_read_only(struct block_device *bdev, bool read_only)
{
	if (!bdev_is_partition(bdev))
		set_mask_bits(&ns_of(bdev->bd_disk)->format.word,
			      NGPOLL_FORMAT_WORD(.read_only = true),
			      NGPOLL_FORMAT_WORD(.read_only = read_only));
	return 0;
}

static int disk_ioctl(struct block_device *bdev, blk_mode_t mode, unsigned int request,
		      unsigned long arg)
{
	const struct ngpoll_disk *disk = bdev->bd_disk->private_data;
	struct ngpoll_file file = { .ctrl = disk->file.ctrl, .ns = disk->file.ns };

	if (request == NGPOLL_IOCTL_OPEN_PARTITION && bdev_is_partition(bdev))
		return disk->ops->open_partition(file.ns, bdev, mode, (void __user *)arg);
	/* A command can name any block, so opening a partition grants no passthrough access. */
	if (bdev_is_partition(bdev))
		file.read_only = bdev_test_flag(bdev, BD_READ_ONLY);
	else
		file.access = NGPOLL_ACCESS_READ |
			      (mode & BLK_OPEN_WRITE ? NGPOLL_ACCESS_WRITE : 0);
	return disk->ops->ioctl(&file, request, (void __user *)arg);
}

/* Cylinders of 1 MiB, as partitioning tools expect of such a disk. */
static int get_geometry(GETGEO_DEVICE *device, struct hd_geometry *geometry)
{
	geometry->heads = 64;
	geometry->sectors = 32;
	geometry->cylinders = get_capacity(getgeo_disk(device)) / (64 * 32);
	return 0;
}

static const struct block_device_operations ops = {
	.owner = THIS_MODULE,
	.open = open_disk,
	.release = release_disk,
	.ioctl = disk_ioctl,
	.compat_ioctl = blkdev_compat_ptr_ioctl,
	.set_read_only = set_read_only,
	.getgeo = get_geometry,
	.report_zones = PTR_IF(IS_ENABLED(CONFIG_BLK_DEV_ZONED), ngpoll_report_zones),
};

static bool is_zoned(const struct ngpoll_ns_info *info)
{
	return info->format.csi == NVME_CSI_ZNS;
}

/*
 * Apply disk->scanned to the disk. A format that cannot be used leaves a disk of size 0. Returns an
 * errno only if a retry may succeed.
 */
static int configure(struct ngpoll_disk *disk)
{
	const struct ngpoll_ns_info *info = &disk->scanned;
	struct gendisk *gendisk = disk->gendisk;
	struct queue_limits lim = queue_limits_start_update(gendisk->queue);
	const char *obstacle = ngpoll_disk_limits(disk->file.ctrl, info, &lim);
	unsigned int frozen = blk_mq_freeze_queue(gendisk->queue);
	int ret = 0;

	if (queue_limits_commit_update(gendisk->queue, &lim))
		obstacle = obstacle ?: "the block layer refuses its limits";
	disk->info = *info;
	/* No namespace has this format, so a request that got past the size check still fails. */
	if (obstacle)
		disk->info.format = (union ngpoll_format) { .lba_shift = SECTOR_SHIFT };
	set_capacity_and_notify(gendisk, obstacle ? 0 : ngpoll_lba_to_sector(disk, info->blocks));
	set_disk_ro(gendisk, info->limits.read_only);
	blk_mq_unfreeze_queue(gendisk->queue, frozen);

	if (IS_ENABLED(CONFIG_BLK_DEV_ZONED) && !obstacle && is_zoned(info))
		ret = blk_revalidate_disk_zones(gendisk);
	if (ret) {
		obstacle = "its zones could not be read";
		set_capacity_and_notify(gendisk, 0);
	}
	if (obstacle)
		dev_notice_ratelimited(&disk->file.ctrl->dev, "%s has size 0, because %s; use %s\n",
				       gendisk->disk_name, obstacle, dev_name(&disk->file.ns->dev));
	return ret == -ENOMEM || ret == -EIO ? ret : 0;
}

/* queue/io_timeout follows the parameter, until somebody gives it a value of its own. */
static int follow_timeout(struct notifier_block *follower, unsigned long event, void *unused)
{
	struct ngpoll_disk *disk = container_of(follower, struct ngpoll_disk, timeout_follower);
	unsigned int timeout = READ_ONCE(ngpoll_params.io_timeout) * HZ;
	struct request_queue *queue = disk->gendisk->queue;

	if (READ_ONCE(queue->rq_timeout) == disk->default_timeout)
		blk_queue_rq_timeout(queue, timeout);
	WRITE_ONCE(disk->default_timeout, timeout);
	return NOTIFY_OK;
}

static int add(struct ngpoll_disk *disk)
{
	struct ngpoll_ctrl *ctrl = disk->file.ctrl;
	struct ngpoll_ns *ns = disk->file.ns;
	struct queue_limits lim = {};
	struct gendisk *gendisk;
	int ret, configured;

	ret = ngpoll_block_start(ctrl);
	if (ret)
		return ret;
	gendisk = blk_mq_alloc_disk(&ctrl->disks.tags, &lim, disk);
	if (IS_ERR(gendisk))
		return PTR_ERR(gendisk);
	gendisk->fops = &ops;
	gendisk->private_data = disk;
	snprintf(gendisk->disk_name, DISK_NAME_LEN, "nvme%dn%d", ctrl->instance, ns->instance);
	dev_set_drvdata(disk_to_dev(gendisk), ns);
	disk->gendisk = gendisk;
	configured = configure(disk);
	disk->default_timeout = gendisk->queue->rq_timeout;
	ngpoll_timeouts_follow(&disk->timeout_follower);

	ret = device_add_disk(&ctrl->dev, gendisk, disk->ops->groups);
	if (ret) {
		ngpoll_timeouts_unfollow(&disk->timeout_follower);
		disk->gendisk = NULL;
		put_disk(gendisk);
		return ret;
	}
	ngpoll_claims_add_disk(disk);
	/* Passthrough commands may count in the disk after its removal. Pairs with their load. */
	smp_store_release(&ns->bdev, gendisk->part0);
	return configured;
}

/* Unless the namespace is @gone, this has a mounted file system write its data back. */
void ngpoll_disk_remove(struct ngpoll_disk *disk, bool gone)
{
	if (!disk->gendisk)
		return;
	ngpoll_claims_del_disk(disk);
	ngpoll_timeouts_unfollow(&disk->timeout_follower);
	if (gone)
		blk_mark_disk_dead(disk->gendisk);
	/* Requests that wait out a retry delay would delay the deletion. */
	blk_mq_kick_requeue_list(disk->gendisk->queue);
	del_gendisk(disk->gendisk);
}

/* Copy what the last scan found, for ngpoll_disk_follow() to apply without the scan lock. */
void ngpoll_disk_copy_scan(struct ngpoll_disk *disk)
{
	struct ngpoll_ns *ns = disk->file.ns;

	lockdep_assert_held(&ns->ctrl->scan_lock);
	disk->erasure = max(disk->erasure, ns->erasure);
	ns->erasure = NGPOLL_NOT_ERASED;
	disk->scanned.format.word = READ_ONCE(ns->format.word) & ~NGPOLL_FORMAT_HOST;
	disk->scanned.blocks = ns->blocks;
	memcpy(&disk->scanned.limits, &ns->limits, sizeof(ns->limits));
	/* File systems on zones rely on Zone Append. */
	disk->scanned.limits.read_only |= is_zoned(&disk->scanned) &&
					  !ns->access[nvme_cmd_zone_append];
}

/* After an erasure, the block layer would keep stale cached blocks and zone write pointers. */
static void forget_contents(struct gendisk *gendisk, enum ngpoll_erasure erasure)
{
	struct bio bio;

	invalidate_disk_caches(gendisk);
	if (erasure != NGPOLL_ERASED || !bdev_is_zoned(gendisk->part0) || !get_capacity(gendisk))
		return;
	bio_init(&bio, gendisk->part0, NULL, 0, NGPOLL_REQ_FORGET_ZONES);
	submit_bio_wait(&bio);
	bio_uninit(&bio);
}

/* Add or update the disk, from what ngpoll_disk_copy_scan() last recorded. */
int ngpoll_disk_follow(struct ngpoll_disk *disk)
{
	const struct ngpoll_ns_info *info = &disk->scanned;

	if (disk->erasure && disk->gendisk)
		forget_contents(disk->gendisk, disk->erasure);
	disk->erasure = NGPOLL_NOT_ERASED;
	/* The disk's I/O fails for now, and a later scan may bring the namespace back unchanged. */
	if (info->format.flags & NGPOLL_FORMAT_REMOVED)
		return 0;
	if (!disk->gendisk)
		return add(disk);
	/* Zones that could not be read get another try. */
	if (memcmp(info, &disk->info, sizeof(*info)) ||
	    (is_zoned(info) && !get_capacity(disk->gendisk)))
		return configure(disk);
	return 0;
}

/* Returns NULL without memory. The namespace's release frees the disk, with kvfree(). */
struct ngpoll_disk *ngpoll_disk_alloc(struct ngpoll_ns *ns, const struct ngpoll_disk_ops *disk_ops)
{
	unsigned int i, nr_queues = ns->ctrl->nr_io_queues;
	int node = dev_to_node(&ns->ctrl->pdev->dev);
	struct ngpoll_disk *disk;

	/* The caller holds the scan lock, which I/O may be waiting for. */
	guard(ngpoll_noio)();
	disk = kvzalloc_node(struct_size(disk, lines, nr_queues), GFP_KERNEL, node);
	if (!disk)
		return NULL;
	for (i = 0; i < nr_queues; i++)
		ngpoll_line_init(&disk->lines[i], NULL, INVALID_UID);
	disk->file = (struct ngpoll_file) {
		.ctrl = ns->ctrl, .ns = ns, .is_disk = true, .lines = disk->lines,
	};
	disk->timeout_follower.notifier_call = follow_timeout;
	disk->ops = disk_ops;
	return disk;
}
