// SPDX-License-Identifier: GPL-2.0
/* The block nodes, /dev/nvmeXnY. */
#include <linux/hdreg.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "disk.h"

static struct ngpoll_ns *ns_of(const struct gendisk *gendisk)
{
	return ((struct ngpoll_disk *)gendisk->private_data)->file.ns;
}

static int open_disk(struct gendisk *gendisk, blk_mode_t mode)
{
	get_device(&ns_of(gendisk)->dev);
	return 0;
}

static void release_disk(struct gendisk *gendisk)
{
	put_device(&ns_of(gendisk)->dev);
}

static int disk_ioctl(struct block_device *bdev, blk_mode_t mode, unsigned int request,
		      unsigned long arg)
{
	struct ngpoll_ns *ns = ns_of(bdev->bd_disk);
	struct ngpoll_file file = { .ctrl = ns->ctrl, .ns = ns };

	/* A command can name any block, so a partition's permissions open none. */
	if (!bdev_is_partition(bdev))
		file.access = NGPOLL_ACCESS_READ |
			      (mode & BLK_OPEN_WRITE ? NGPOLL_ACCESS_WRITE : 0);
	return ngpoll_passthru_ioctl(&file, request, (void __user *)arg);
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
	.getgeo = get_geometry,
	.report_zones = PTR_IF(IS_ENABLED(CONFIG_BLK_DEV_ZONED), ngpoll_report_zones),
};

static bool is_zoned(const struct ngpoll_ns_info *info)
{
	return info->format.csi == NVME_CSI_ZNS;
}

/* Take on what was scanned. A format that cannot be used leaves an empty disk. */
static void configure(struct ngpoll_disk *disk)
{
	const struct ngpoll_ns_info *info = &disk->scanned;
	struct gendisk *gendisk = disk->gendisk;
	struct queue_limits lim = queue_limits_start_update(gendisk->queue);
	const char *obstacle = ngpoll_disk_limits(disk->file.ctrl, info, &lim);
	unsigned int frozen = blk_mq_freeze_queue(gendisk->queue);

	if (queue_limits_commit_update(gendisk->queue, &lim))
		obstacle = obstacle ?: "the block layer refuses its limits";
	disk->info = *info;
	/* No format is this one, so a request that got past the check of the size still fails. */
	if (obstacle)
		disk->info.format = (union ngpoll_format) { .lba_shift = SECTOR_SHIFT };
	set_capacity_and_notify(gendisk, obstacle ? 0 : ngpoll_lba_to_sector(disk, info->blocks));
	set_disk_ro(gendisk, info->layout.read_only);
	blk_mq_unfreeze_queue(gendisk->queue, frozen);

	if (IS_ENABLED(CONFIG_BLK_DEV_ZONED) && !obstacle && is_zoned(info) &&
	    blk_revalidate_disk_zones(gendisk)) {
		obstacle = "its zones could not be read";
		set_capacity_and_notify(gendisk, 0);
	}
	if (obstacle)
		dev_notice(&disk->file.ctrl->dev, "%s has size 0, because %s; use %s\n",
			   gendisk->disk_name, obstacle, dev_name(&disk->file.ns->dev));
}

static int add(struct ngpoll_disk *disk)
{
	struct ngpoll_ctrl *ctrl = disk->file.ctrl;
	struct ngpoll_ns *ns = disk->file.ns;
	struct queue_limits lim = {};
	struct gendisk *gendisk;
	int ret;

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
	configure(disk);

	ret = device_add_disk(&ctrl->dev, gendisk, ngpoll_disk_groups);
	if (ret) {
		disk->gendisk = NULL;
		put_disk(gendisk);
		return ret;
	}
	WRITE_ONCE(disk->devt, disk_devt(gendisk));
	return 0;
}

/* Unless the namespace is @gone, this has a mounted file system write its data back. */
void ngpoll_disk_remove(struct ngpoll_disk *disk, bool gone)
{
	WRITE_ONCE(disk->devt, 0);
	if (!disk->gendisk)
		return;
	if (gone)
		blk_mark_disk_dead(disk->gendisk);
	/* Those that wait out a retry delay would hold the deletion up. */
	blk_mq_kick_requeue_list(disk->gendisk->queue);
	del_gendisk(disk->gendisk);
	put_disk(disk->gendisk);
}

/* The caller holds the scan lock. */
void ngpoll_disk_take_note(struct ngpoll_disk *disk)
{
	const struct ngpoll_ns *ns = disk->file.ns;

	disk->scanned.format = ns->format;
	disk->scanned.blocks = ns->blocks;
	memcpy(&disk->scanned.layout, &ns->layout, sizeof(ns->layout));
	/* File systems on zones rely on Zone Append. */
	disk->scanned.layout.read_only |= is_zoned(&disk->scanned) &&
					  !ns->access[nvme_cmd_zone_append];
}

/* Add or change the disk, as the last note says. */
int ngpoll_disk_follow(struct ngpoll_disk *disk)
{
	const struct ngpoll_ns_info *info = &disk->scanned;

	/* Its I/O fails for now, and a later scan may bring it back as it was. */
	if (info->format.flags & NGPOLL_FORMAT_REMOVED)
		return 0;
	if (!disk->gendisk)
		return add(disk);
	/* Zones that could not be read get another try. */
	if (memcmp(info, &disk->info, sizeof(*info)) ||
	    (is_zoned(info) && !get_capacity(disk->gendisk)))
		configure(disk);
	return 0;
}

/* For a new namespace of a block command set. */
int ngpoll_disk_alloc(struct ngpoll_ns *ns)
{
	ns->disk = kzalloc_node(sizeof(*ns->disk), GFP_KERNEL, dev_to_node(&ns->ctrl->pdev->dev));
	if (!ns->disk)
		return -ENOMEM;
	ns->disk->file = (struct ngpoll_file) { .ctrl = ns->ctrl, .ns = ns, .is_disk = true };
	return 0;
}

/*
 * Keep the disk from being mounted, or taken in any other way, until the file is closed.
 * Those who claim it here have one holder, and so do not shut each other out.
 */
int ngpoll_disk_claim(struct ngpoll_file *file)
{
	struct ngpoll_disk *disk = file->ns->disk;
	struct file *claim;
	dev_t devt;

	if (!(file->access & NGPOLL_ACCESS_WRITE))
		return -EBADF;
	if (ngpoll_publish_await(file->ctrl))
		return -EINTR;
	devt = disk ? READ_ONCE(disk->devt) : 0;
	if (!devt)
		return 0;
	claim = bdev_file_open_by_dev(devt, BLK_OPEN_READ, disk, NULL);
	if (IS_ERR(claim))
		return PTR_ERR(claim);
	/* Ours may have been deleted meanwhile, and its number given to another. */
	if (file_bdev(claim)->bd_disk->private_data != disk) {
		bdev_fput(claim);
		return -ENODEV;
	}
	if (cmpxchg(&file->claim, NULL, claim))
		bdev_fput(claim);
	return 0;
}
