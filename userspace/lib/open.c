// SPDX-License-Identifier: GPL-2.0
/* A kernel driver's node: opening it and learning its limits. */
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/nvme_ioctl.h>
#include <ngpoll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine.h"
#include "sysfs.h"

#define NGPOLL_PARAMETERS	"/sys/module/ngpoll/parameters"
#define SECTOR_SIZE		512
/* What any controller takes; used where the in-tree driver has no disk to state its limit. */
#define SAFE_TRANSFER		8192

static int fail_no_node(const struct ngpoll_ns *ns, const char *kind, struct ngpoll_error *error)
{
	const struct ngpoll_location *where = &ns->where;
	const char *name = ns->engine->name;

	if (*where->generic_node)
		return ngpoll_fail(error, ENXIO,
				   "the %s engine needs a block node, and %s has none, since its command set has no blocks. Use the uring_cmd engine.",
				   name, where->generic_node);
	if (*where->partition_dir && *where->ctrl_dir)
		return ngpoll_fail(error, ENXIO,
				   "the %s engine needs a whole NVMe namespace%s, and %s is a partition under the %s driver. Use the %s engine, or name a /dev/ngXnY.",
				   name, ns->info.engine == NGPOLL_ENGINE_BATCH ? " or ngpoll" : "",
				   where->block_node, where->driver,
				   strcmp(where->driver, "ngpoll") ? "uring" : "batch or the uring");
	if (*where->block_node)
		return ngpoll_fail(error, ENXIO,
				   "the %s engine needs a whole NVMe namespace, and %s is not one. Use the uring engine, or name a /dev/ngXnY.",
				   name, where->block_node);
	return ngpoll_fail(error, ENXIO,
			   "the %s engine needs a %s node, but %s is bound to %s. Move it with \"ngpoll bind %s\" or \"ngpoll unbind %s\".",
			   name, kind, ns->info.address, *where->driver ? where->driver : "no driver",
			   ns->info.address, ns->info.address);
}

static int open_node(struct ngpoll_ns *ns, const char *path, int flags, struct ngpoll_error *error)
{
	ns->info.path = path;
	ns->fd = open(path,
		      flags | O_CLOEXEC | (ns->flags & NGPOLL_OPEN_WRITE ? O_RDWR : O_RDONLY));
	if (ns->fd >= 0)
		return 0;
	/* Without CONFIG_BLK_DEV_WRITE_MOUNTED, the kernel itself keeps writers out. */
	if (errno == EBUSY && ns->flags & NGPOLL_OPEN_WRITE && path == ns->where.block_node)
		return ngpoll_fail_in_use(error, path);
	return ngpoll_fail_open(error, errno, path);
}

/* Ordinary memory takes one segment for each page. */
static uint32_t disk_transfer_limit(const char *disk_dir, const char *limit_file)
{
	return MIN(ngpoll_sysfs_number(disk_dir, limit_file, SAFE_TRANSFER >> 10) << 10,
		   ngpoll_sysfs_number(disk_dir, "queue/max_segments", USHRT_MAX) * getpagesize());
}

static const char *why_no_polling(const struct ngpoll_location *where)
{
	long long intree_queues = ngpoll_sysfs_number("/sys/module/nvme/parameters", "poll_queues",
						      0);

	if (!strcmp(where->driver, "ngpoll")) {
		if (ngpoll_sysfs_number(where->ctrl_dir, "poll_queues", 0))
			return NULL;
		if (ngpoll_sysfs_number(where->ctrl_dir, "queue_count", 0) <= 2 &&
		    ngpoll_sysfs_number(NGPOLL_PARAMETERS, "poll_queues", 0))
			return "the drive has only one I/O queue. Run without polling.";
		return "the drive has no polled queue. Run \"ngpoll bind --poll-queues 1\" on it.";
	}
	if (ngpoll_sysfs_number(where->disk_dir, "queue/io_poll",
				*where->ctrl_dir && intree_queues))
		return NULL;
	if (!*where->ctrl_dir)
		return "only an NVMe drive's own nodes are polled. Name one of those.";
	return "the drive has no polled queue. Set nvme.poll_queues to 1 or more, and reset it.";
}

bool ngpoll_is_bypassed(const struct ngpoll_ns *ns, struct ngpoll_error *notice)
{
	if (strcmp(ns->where.driver, "nvme") || !*ns->info.address ||
	    !ngpoll_sysfs_exists(NGPOLL_PARAMETERS, "poll_queues"))
		return false;
	snprintf(notice->text, sizeof(notice->text),
		 "ngpoll is loaded, but %s is on the in-tree driver, so this run measures that one. To measure ngpoll, run: ngpoll bind %s",
		 ns->info.path, ns->info.address);
	return true;
}

int ngpoll_open_block(struct ngpoll_ns *ns, struct ngpoll_error *error)
{
	const struct ngpoll_location *where = &ns->where;
	bool buffered = ns->flags & NGPOLL_OPEN_BUFFERED;
	struct statx file = {};
	off_t bytes;
	int ret;

	if (!*where->block_node)
		return fail_no_node(ns, "block", error);
	ret = open_node(ns, where->block_node, buffered ? 0 : O_DIRECT, error);
	if (ret)
		return ret;
	bytes = lseek(ns->fd, 0, SEEK_END);
	if (bytes < 0 || statx(ns->fd, "", AT_EMPTY_PATH, STATX_DIOALIGN, &file))
		return ngpoll_fail_open(error, errno, where->block_node);

	ns->info.block_size = MAX(file.stx_dio_offset_align, SECTOR_SIZE);
	ns->info.blocks = bytes / ns->info.block_size;
	ns->info.max_transfer = *where->disk_dir ?
		disk_transfer_limit(where->disk_dir, "queue/max_sectors_kb") :
		NGPOLL_MAX_BUFFER_BYTES;
	if (ns->info.engine != NGPOLL_ENGINE_URING)
		ns->info.no_polling = "this engine cannot poll. Use uring or uring_cmd.";
	else if (buffered)
		ns->info.no_polling = "buffered I/O cannot be polled. Use O_DIRECT.";
	else
		ns->info.no_polling = why_no_polling(where);
	return 0;
}

/* Identify tells it too, but not to a user without privilege. */
static int command_set_of(const struct ngpoll_location *where)
{
	return ngpoll_sysfs_number(*where->disk_dir ? where->disk_dir : where->generic_dir, "csi",
				   -1);
}

int ngpoll_open_generic(struct ngpoll_ns *ns, struct ngpoll_error *error)
{
	const struct ngpoll_location *where = &ns->where;
	int ret;

	if (!*where->generic_node)
		return fail_no_node(ns, "/dev/ngXnY", error);
	ns->info.max_transfer =
		ngpoll_sysfs_number(where->ctrl_dir, "max_transfer_bytes",
				    disk_transfer_limit(where->disk_dir,
							"queue/max_hw_sectors_kb"));
	ns->info.no_polling = why_no_polling(where);
	ret = open_node(ns, where->generic_node, 0, error);
	if (ret)
		return ret;
	ns->info.nsid = ioctl(ns->fd, NVME_IOCTL_ID);
	if (!strcmp(where->driver, "ngpoll"))
		ns->info.capabilities = NGPOLL_CAN_DEDICATE;
	return ngpoll_read_geometry(ns, command_set_of(where), error);
}

static int fail_partition(const struct ngpoll_ns *ns, int code, struct ngpoll_error *error)
{
	const char *node = ns->info.path;

	switch (code) {
	case EBUSY:
		return ngpoll_fail_in_use(error, node);
	case EROFS:
		return ngpoll_fail_protected(error, node);
	case EPERM:
		return ngpoll_fail(error, code,
				   "a batch ring on %s needs root, or membership of the group that ngpoll's parameter partition_group names, which is %lld. Have root write one of your group IDs to %s/partition_group, or use the uring engine.",
				   node,
				   ngpoll_sysfs_number(NGPOLL_PARAMETERS, "partition_group", -1),
				   NGPOLL_PARAMETERS);
	case EOPNOTSUPP:
		return ngpoll_fail(error, code,
				   "%s has protection information, whose tags a batch ring cannot move to a partition. Use the uring engine.",
				   node);
	case ENOTTY:
		return ngpoll_fail_old_driver(error, code);
	default:
		return ngpoll_fail_open(error, code, node);
	}
}

/* For a partition of one of ngpoll's disks. */
int ngpoll_open_partition(struct ngpoll_ns *ns, struct ngpoll_error *error)
{
	struct ngpoll_partition_open request = {
		.key = ns->key,
		.flags = ns->flags & NGPOLL_OPEN_SHARED ? NGPOLL_PARTITION_SHARED : 0,
	};
	const struct ngpoll_location *where = &ns->where;
	struct ngpoll_info *info = &ns->info;
	int node, ret = open_node(ns, where->block_node, 0, error);

	if (ret)
		return ret;
	node = ns->fd;
	ns->fd = ioctl(node, NGPOLL_IOCTL_OPEN_PARTITION, &request);
	ret = ns->fd < 0 ? fail_partition(ns, errno, error) : 0;
	close(node);
	if (ret)
		return ret;
	ns->confined = true;
	info->max_transfer = ngpoll_sysfs_number(where->ctrl_dir, "max_transfer_bytes", 0);
	info->nsid = ioctl(ns->fd, NVME_IOCTL_ID);
	info->capabilities = NGPOLL_CAN_DEDICATE;
	ret = ngpoll_read_geometry(ns, NGPOLL_SET_NVM, error);
	if (ret)
		return ret;
	info->capabilities &= ~(NGPOLL_CAN_VERIFY | NGPOLL_CAN_COPY);
	info->blocks = ngpoll_sysfs_number(where->partition_dir, "size", 0) * SECTOR_SIZE /
		       info->block_size;
	return 0;
}
