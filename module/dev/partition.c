// SPDX-License-Identifier: GPL-2.0
/*
 * A partition's file, which stands in for /dev/ngXnY where a program may use one partition only. A
 * block node's ioctl is not told its file, so only a file of our own can hold a claim.
 */
#include <linux/anon_inodes.h>
#include <linux/cred.h>
#include <linux/file.h>
#include <linux/module.h>
#include <linux/nvme_ioctl.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "batch/batch.h"
#include "block/block.h"
#include "dev/dev.h"
#include "passthru/passthru.h"
#include "uapi/ngpoll.h"

static_assert(sizeof(struct ngpoll_partition_open) == 32);

struct partition_file {
	struct ngpoll_file file;
	/* An open partition cannot be deleted, and keeps its namespace alive. */
	struct file *bdev_file;
};

static void destroy(struct partition_file *opened)
{
	ngpoll_claim_end(&opened->file);
	bdev_fput(opened->bdev_file);
	kfree(opened);
}

static long partition_ioctl(struct file *filp, unsigned int request, unsigned long arg)
{
	switch (request) {
	case NGPOLL_IOCTL_RING_SETUP:
		return ngpoll_batch_setup(filp, (void __user *)arg);
	case NVME_IOCTL_ID:
	case NVME_IOCTL_ADMIN_CMD:
	case NVME_IOCTL_ADMIN64_CMD:
		return ngpoll_passthru_ioctl(filp->private_data, request, (void __user *)arg);
	default:
		return -ENOTTY;
	}
}

/* Each ring holds a reference on the file, so all commands have ended. */
static int partition_release(struct inode *inode, struct file *filp)
{
	struct partition_file *opened = container_of(filp->private_data, typeof(*opened), file);

	/* The rings have passed the page cache by. */
	if (opened->file.access & NGPOLL_ACCESS_WRITE)
		invalidate_bdev(opened->file.partition);
	destroy(opened);
	return 0;
}

static const struct file_operations partition_fops = {
	.owner = THIS_MODULE,
	.release = partition_release,
	.unlocked_ioctl = partition_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
};

/* A ring passes a cgroup's I/O limits by, so permission to open the node is not enough. */
static bool may_have_rings(void)
{
	kgid_t group = make_kgid(&init_user_ns, READ_ONCE(ngpoll_params.partition_group));

	return (gid_valid(group) && in_group_p(group)) || capable(CAP_SYS_ADMIN);
}

static int check(const struct ngpoll_partition_open *request, const struct ngpoll_ns *ns,
		 struct block_device *partition, blk_mode_t mode)
{
	if (request->flags & ~NGPOLL_PARTITION_SHARED ||
	    memchr_inv(request->reserved, 0, sizeof(request->reserved)))
		return -EINVAL;
	if (!(mode & BLK_OPEN_READ))
		return -EBADF;
	if (!may_have_rings())
		return -EPERM;
	if (READ_ONCE(ns->format.pi_size))
		return -EOPNOTSUPP;
	return mode & BLK_OPEN_WRITE && bdev_read_only(partition) ? -EROFS : 0;
}

static struct partition_file *create(struct ngpoll_ns *ns, struct block_device *partition,
				     blk_mode_t mode)
{
	struct partition_file *opened;
	struct file *bdev_file;

	bdev_file = bdev_file_open_by_dev(partition->bd_dev,
					  mode & (BLK_OPEN_READ | BLK_OPEN_WRITE), NULL, NULL);
	if (IS_ERR(bdev_file))
		return ERR_CAST(bdev_file);
	/* The disk may have been deleted meanwhile, and its number given to another. */
	opened = file_bdev(bdev_file) != partition ? ERR_PTR(-ENXIO) :
		 kzalloc(sizeof(*opened), GFP_KERNEL_ACCOUNT) ?: ERR_PTR(-ENOMEM);
	if (IS_ERR(opened)) {
		bdev_fput(bdev_file);
		return opened;
	}
	opened->bdev_file = bdev_file;
	opened->file = (struct ngpoll_file) {
		.ctrl = ns->ctrl, .ns = ns, .partition = partition,
		.access = NGPOLL_ACCESS_READ | (mode & BLK_OPEN_WRITE ? NGPOLL_ACCESS_WRITE : 0),
	};
	return opened;
}

/* @mode is that of the caller's open node. Returns a new descriptor. */
int ngpoll_partition_open(struct ngpoll_ns *ns, struct block_device *partition, blk_mode_t mode,
			  void __user *argp)
{
	struct ngpoll_partition_open request;
	char name[NGPOLL_FILE_NAME_SIZE];
	struct partition_file *opened;
	int ret;

	if (copy_from_user(&request, argp, sizeof(request)))
		return -EFAULT;
	ret = check(&request, ns, partition, mode);
	if (ret)
		return ret;
	opened = create(ns, partition, mode);
	if (IS_ERR(opened))
		return PTR_ERR(opened);

	if (mode & BLK_OPEN_WRITE && !(request.flags & NGPOLL_PARTITION_SHARED))
		ret = ngpoll_claim(&opened->file, request.key);
	/* A ring would not see dirty pages, and their writeback would undo its writes. */
	ret = ret ?: sync_blockdev(partition) ?:
	      anon_inode_getfd(ngpoll_file_name(ns, name), &partition_fops, &opened->file,
			       O_RDWR | O_CLOEXEC);
	if (ret < 0)
		destroy(opened);
	return ret;
}
