// SPDX-License-Identifier: GPL-2.0
/* The character nodes, /dev/nvmeX and /dev/ngXnY, and their open files. */
#include <linux/cred.h>
#include <linux/fs.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "block/block.h"
#include "ctrl/ctrl.h"
#include "dev/dev.h"
#include "diag/diag.h"
#include "passthru/passthru.h"

#define NR_MINORS	(MINORMASK + 1)

static dev_t first_devt;
static DEFINE_IDA(minors);

/* The in-tree driver's class names are taken, or will be if it loads later. */
static const struct class ctrl_class = { .name = "ngpoll", .dev_groups = ngpoll_ctrl_groups };
static const struct class ns_class = { .name = "ngpoll-generic", .dev_groups = ngpoll_ns_groups };

/* The inode's cdev keeps the device, and so the controller, alive while the file is open. */
static int open_file(struct file *filp, struct ngpoll_ctrl *ctrl, struct ngpoll_ns *ns)
{
	struct ngpoll_file *file = kzalloc(sizeof(*file), GFP_KERNEL_ACCOUNT);

	if (!file)
		return -ENOMEM;
	file->ctrl = ctrl;
	file->ns = ns;
	file->access = NGPOLL_ACCESS_READ | (filp->f_mode & FMODE_WRITE ? NGPOLL_ACCESS_WRITE : 0);
	if (ns_capable_noaudit(&init_user_ns, CAP_SYS_ADMIN) && filp->f_cred == current_cred())
		file->admin_cred = filp->f_cred;
	if (ns && ngpoll_lasting_create(file)) {
		kfree(file);
		return -ENOMEM;
	}
	atomic_inc(&ctrl->open_files);
	filp->private_data = file;
	filp->f_mode |= FMODE_CAN_ODIRECT;
	return 0;
}

static int open_ctrl(struct inode *inode, struct file *filp)
{
	struct ngpoll_ctrl *ctrl = container_of(inode->i_cdev, struct ngpoll_ctrl, cdev);

	return ngpoll_check_name(ctrl) ?: open_file(filp, ctrl, NULL);
}

static int open_ns(struct inode *inode, struct file *filp)
{
	struct ngpoll_ns *ns = container_of(inode->i_cdev, struct ngpoll_ns, cdev);

	return open_file(filp, ns->ctrl, ns);
}

/* Each command holds a reference on the file, so all commands have ended. */
static int release_file(struct inode *inode, struct file *filp)
{
	struct ngpoll_file *file = filp->private_data;

	/* First, because their eviction reads the leased queue's slots. */
	ngpoll_lasting_destroy(file->lasting);
	ngpoll_cache_forget(file);
	ngpoll_lease_end(file);
	ngpoll_claim_end(file);
	atomic_dec(&file->ctrl->open_files);
	kfree(file);
	return 0;
}

static const struct file_operations ctrl_fops = {
	.owner = THIS_MODULE,
	.open = open_ctrl,
	.release = release_file,
	.unlocked_ioctl = ngpoll_ctrl_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.uring_cmd = ngpoll_uring_admin,
};

static const struct file_operations ns_fops = {
	.owner = THIS_MODULE,
	.open = open_ns,
	.release = release_file,
	.unlocked_ioctl = ngpoll_ns_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.uring_cmd = ngpoll_uring_io,
	.uring_cmd_iopoll = ngpoll_uring_poll,
};

static int publish(struct cdev *cdev, struct device *dev, const struct class *class,
		   const struct file_operations *fops)
{
	int ret, minor = ida_alloc_max(&minors, NR_MINORS - 1, GFP_KERNEL);

	if (minor < 0)
		return minor;
	dev->class = class;
	dev->devt = first_devt + minor;
	cdev_init(cdev, fops);
	cdev->owner = THIS_MODULE;
	ret = cdev_device_add(cdev, dev);
	if (ret)
		ida_free(&minors, minor);
	return ret;
}

static void withdraw(struct cdev *cdev, struct device *dev)
{
	cdev_device_del(cdev, dev);
	ida_free(&minors, MINOR(dev->devt));
}

/* The class gives log lines their prefix. */
int ngpoll_ctrl_node_init(struct ngpoll_ctrl *ctrl)
{
	ctrl->dev.class = &ctrl_class;
	return ngpoll_name_ctrl(ctrl);
}

int ngpoll_ctrl_node_add(struct ngpoll_ctrl *ctrl)
{
	return publish(&ctrl->cdev, &ctrl->dev, &ctrl_class, &ctrl_fops);
}

void ngpoll_ctrl_node_del(struct ngpoll_ctrl *ctrl)
{
	withdraw(&ctrl->cdev, &ctrl->dev);
}

static int has_same_ids(struct device *dev, const void *data)
{
	const struct ngpoll_ns *other = dev_get_drvdata(dev), *ns = data;
	const struct nvme_id_ctrl *ours = ns->ctrl->id, *theirs = other->ctrl->id;

	/* Two controllers of one subsystem do lead to the same namespace. */
	return !memcmp(&ns->ids, &other->ids, sizeof(ns->ids)) &&
	       (ns->nsid != other->nsid || memcmp(ours->sn, theirs->sn, sizeof(ours->sn)));
}

int ngpoll_ns_node_add(struct ngpoll_ns *ns)
{
	static DEFINE_MUTEX(one_at_a_time);
	struct device *twin;
	int ret = ngpoll_name_ns(ns);

	if (ret)
		return ret;
	/* Some models give every drive the same IDs, so a by-id link could lead to any of them. */
	guard(mutex)(&one_at_a_time);
	twin = class_find_device(&ns_class, NULL, ns, has_same_ids);
	ns->ids_duplicate = twin;
	put_device(twin);
	ret = publish(&ns->cdev, &ns->dev, &ns_class, &ns_fops);
	if (ret)
		ngpoll_unname_ns(ns);
	return ret;
}

void ngpoll_ns_node_del(struct ngpoll_ns *ns)
{
	withdraw(&ns->cdev, &ns->dev);
	ngpoll_unname_ns(ns);
}

int ngpoll_nodes_init(void)
{
	int ret;

	ret = alloc_chrdev_region(&first_devt, 0, NR_MINORS, KBUILD_MODNAME);
	if (ret)
		return ret;
	ret = class_register(&ctrl_class);
	if (ret)
		goto free_region;
	ret = class_register(&ns_class);
	if (ret)
		goto free_ctrl_class;
	return 0;

free_ctrl_class:
	class_unregister(&ctrl_class);
free_region:
	unregister_chrdev_region(first_devt, NR_MINORS);
	return ret;
}

void ngpoll_nodes_exit(void)
{
	class_unregister(&ns_class);
	class_unregister(&ctrl_class);
	unregister_chrdev_region(first_devt, NR_MINORS);
	ida_destroy(&minors);
}
