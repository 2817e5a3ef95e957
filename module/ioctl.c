// SPDX-License-Identifier: GPL-2.0
/* The ioctl front end. */
#include <linux/uaccess.h>

#include "policy.h"
#include "queue.h"

static int run_user_cmd(struct ngpoll_cmd *cmd, u64 addr)
{
	struct ngpoll_ctrl *ctrl = cmd->file->ctrl;
	struct ngpoll_queue *q;
	int ret;

	ret = cmd->ns ? ngpoll_policy_io(cmd, addr) : ngpoll_policy_admin(cmd, addr);
	if (ret)
		return ret;

	q = cmd->ns ? ctrl->routes[raw_smp_processor_id()].irq : ctrl->admin;
	ngpoll_buffer_init(cmd);
	if (cmd->len)
		ret = ngpoll_buffer_pin(cmd, &q->spares, addr);
	if (!ret)
		ret = cmd->ns ? ngpoll_execute(q, cmd) : ngpoll_execute_admin(ctrl, cmd);
	ngpoll_buffer_release(cmd->req);
	return ret;
}

static int passthru(struct ngpoll_file *file, struct ngpoll_ns *ns,
		    struct nvme_passthru_cmd __user *argp)
{
	struct ngpoll_request req = {};
	struct ngpoll_cmd cmd = { .file = file, .ns = ns, .req = &req };
	struct nvme_passthru_cmd ucmd;
	int ret;

	if (copy_from_user(&ucmd, argp, sizeof(ucmd)))
		return -EFAULT;
	ret = run_user_cmd(&cmd, ngpoll_cmd_from_passthru(&cmd, &ucmd));
	if (ret >= 0 && put_user(req.result, &argp->result))
		return -EFAULT;
	return ret;
}

static int passthru64(struct ngpoll_file *file, struct ngpoll_ns *ns,
		      struct nvme_passthru_cmd64 __user *argp)
{
	struct ngpoll_request req = {};
	struct ngpoll_cmd cmd = { .file = file, .ns = ns, .req = &req };
	struct nvme_passthru_cmd64 ucmd;
	int ret;

	if (copy_from_user(&ucmd, argp, sizeof(ucmd)))
		return -EFAULT;
	ret = run_user_cmd(&cmd, ngpoll_cmd_from_passthru(&cmd, &ucmd));
	if (ret >= 0 && put_user(req.result, &argp->result))
		return -EFAULT;
	return ret;
}

long ngpoll_ioctl(struct file *filp, unsigned int request, unsigned long arg)
{
	struct ngpoll_file *file = filp->private_data;
	void __user *argp = (void __user *)arg;
	struct ngpoll_ns *ns = file->ns;

	switch (request) {
	case NVME_IOCTL_ADMIN_CMD:
		return passthru(file, NULL, argp);
	case NVME_IOCTL_ADMIN64_CMD:
		return passthru64(file, NULL, argp);
	case NVME_IOCTL_ID:
		/* Clients tell the two kinds of node apart by this call. */
		if (!ns)
			return -ENOTTY;
		return ns->nsid;
	case NVME_IOCTL_IO_CMD:
		return ns ? passthru(file, ns, argp) : -ENOTTY;
	case NVME_IOCTL_IO64_CMD:
		return ns ? passthru64(file, ns, argp) : -ENOTTY;
	default:
		return -ENOTTY;
	}
}
