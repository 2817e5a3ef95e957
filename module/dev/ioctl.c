// SPDX-License-Identifier: GPL-2.0
/* Handing each ioctl on a character node to the layer that serves it. */
#include "batch/batch.h"
#include "block/block.h"
#include "ctrl/ctrl.h"
#include "dev/dev.h"
#include "passthru/passthru.h"
#include "uapi/ngpoll.h"

static int lease(struct ngpoll_file *file, unsigned long flags)
{
	struct ngpoll_queue *q = ngpoll_lease(file, flags);

	return IS_ERR(q) ? PTR_ERR(q) : q->id;
}

/* For ngXnY and the disk. Programs need Identify for their I/O, and it shows the true drive. */
long ngpoll_ns_passthru_ioctl(struct ngpoll_file *file, unsigned int request, void __user *argp)
{
	bool is_admin = request == NVME_IOCTL_ADMIN_CMD || request == NVME_IOCTL_ADMIN64_CMD;
	u8 opcode;

	if (is_admin && !get_user(opcode, (u8 __user *)argp) && opcode != nvme_admin_identify &&
	    ngpoll_check_name(file->ctrl))
		return -ENOTUNIQ;
	return ngpoll_passthru_ioctl(file, request, argp);
}

long ngpoll_ns_ioctl(struct file *filp, unsigned int request, unsigned long arg)
{
	struct ngpoll_file *file = filp->private_data;
	void __user *argp = (void __user *)arg;

	switch (request) {
	case NGPOLL_IOCTL_CLAIM:
		return arg ? -EINVAL : ngpoll_claim(file, 0);
	case NGPOLL_IOCTL_CLAIM_KEYED:
		return arg ? ngpoll_claim(file, arg) : -EINVAL;
	case NGPOLL_IOCTL_LEASE:
		return lease(file, arg);
	case NGPOLL_IOCTL_RING_SETUP:
		return ngpoll_batch_setup(filp, argp);
	default:
		return ngpoll_ns_passthru_ioctl(file, request, argp);
	}
}

long ngpoll_ctrl_ioctl(struct file *filp, unsigned int request, unsigned long arg)
{
	struct ngpoll_file *file = filp->private_data;

	switch (request) {
	case NVME_IOCTL_RESET:
	case NVME_IOCTL_SUBSYS_RESET:
		if (!capable(CAP_SYS_ADMIN))
			return -EACCES;
		return ngpoll_reset(file->ctrl, request == NVME_IOCTL_SUBSYS_RESET);
	case NVME_IOCTL_RESCAN:
		return capable(CAP_SYS_ADMIN) ? ngpoll_rescan(file->ctrl) : -EACCES;
	default:
		return ngpoll_passthru_ctrl_ioctl(file, request, (void __user *)arg);
	}
}
