// SPDX-License-Identifier: GPL-2.0
/*
 * A partition's file, which stands in for /dev/ngXnY where a program may use one partition only. A
 * block node's ioctl is not told its file, so only a file of our own can hold a claim until a close.
 */
#include <linux/anon_inodes.h>
#include <linux/cred.h>
#include <linux/file.h>
#include <linux/module.h>
#include <linux/nvme_ioctl.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "batch/batch.h"
#include "dev/dev.h"
#include "passthru/passthru.h"
#include "uapi/ngpoll.h"

static_assert(sizeof(struct ngpoll_partition_open) == 32);

/* An open partition, which cannot be deleted and keeps its namespace alive. */
struct hold {
	struct list_head node;	/* on @keyed if the hold is a claim with a key */
	struct file *bdev_file;
	u64 key;
	unsigned int users;
};

struct partition_file {
	struct ngpoll_file file;
	struct hold *hold;
};

/* Covers @keyed and each hold's users. Nests outside a disk's open_mutex. */
static DEFINE_MUTEX(lock);
static LIST_HEAD(keyed);

/* With @claim, the hold is the partition's exclusive holder, as a mount would be. */
static struct hold *get_hold(struct block_device *partition, blk_mode_t mode, bool claim, u64 key)
{
	struct file *bdev_file;
	struct hold *hold;

	guard(mutex)(&lock);
	list_for_each_entry(hold, &keyed, node) {
		if (claim && hold->key == key && file_bdev(hold->bdev_file) == partition) {
			hold->users++;
			return hold;
		}
	}

	hold = kmalloc(sizeof(*hold), GFP_KERNEL_ACCOUNT);
	if (!hold)
		return ERR_PTR(-ENOMEM);
	bdev_file = bdev_file_open_by_dev(partition->bd_dev, mode, claim ? hold : NULL, NULL);
	/* The disk may have been deleted meanwhile, and its number given to another. */
	if (!IS_ERR(bdev_file) && file_bdev(bdev_file) != partition) {
		bdev_fput(bdev_file);
		bdev_file = ERR_PTR(-ENXIO);
	}
	if (IS_ERR(bdev_file)) {
		kfree(hold);
		return ERR_CAST(bdev_file);
	}
	*hold = (struct hold) { LIST_HEAD_INIT(hold->node), bdev_file, key, 1 };
	if (claim && key)
		list_add(&hold->node, &keyed);
	return hold;
}

static void put_hold(struct hold *hold)
{
	guard(mutex)(&lock);
	if (--hold->users)
		return;
	list_del(&hold->node);
	bdev_fput(hold->bdev_file);
	kfree(hold);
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
	struct partition_file *opened = container_of(filp->private_data, struct partition_file, file);

	/* The rings have passed the page cache by. */
	if (opened->file.access & NGPOLL_ACCESS_WRITE)
		invalidate_bdev(opened->file.partition);
	put_hold(opened->hold);
	kfree(opened);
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

/* @mode is that of the caller's open node. Returns a new descriptor. */
int ngpoll_partition_open(struct ngpoll_ns *ns, struct block_device *partition, blk_mode_t mode,
			  void __user *argp)
{
	char name[NGPOLL_FILE_NAME_SIZE];
	struct ngpoll_partition_open request;
	bool writes = mode & BLK_OPEN_WRITE;
	struct partition_file *opened;
	struct hold *hold;
	int ret;

	if (copy_from_user(&request, argp, sizeof(request)))
		return -EFAULT;
	ret = check(&request, ns, partition, mode);
	if (ret)
		return ret;
	hold = get_hold(partition, mode & (BLK_OPEN_READ | BLK_OPEN_WRITE),
			writes && !(request.flags & NGPOLL_PARTITION_SHARED), request.key);
	if (IS_ERR(hold))
		return PTR_ERR(hold);

	opened = kzalloc(sizeof(*opened), GFP_KERNEL_ACCOUNT);
	/* A ring would not see dirty pages, and their writeback would undo its writes. */
	ret = opened ? sync_blockdev(partition) : -ENOMEM;
	if (!ret) {
		opened->hold = hold;
		opened->file = (struct ngpoll_file) {
			.ctrl = ns->ctrl, .ns = ns, .partition = partition,
			.access = NGPOLL_ACCESS_READ | (writes ? NGPOLL_ACCESS_WRITE : 0),
		};
		ret = anon_inode_getfd(ngpoll_file_name(ns, name), &partition_fops, &opened->file,
				       O_RDWR | O_CLOEXEC);
	}
	if (ret < 0) {
		kfree(opened);
		put_hold(hold);
	}
	return ret;
}
