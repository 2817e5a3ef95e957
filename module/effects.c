// SPDX-License-Identifier: GPL-2.0
/* Users' admin commands that change the namespaces under the driver. */
#include "queue.h"

static bool changes_namespaces(u8 opcode)
{
	switch (opcode) {
	case nvme_admin_format_nvm:
	case nvme_admin_sanitize_nvm:
	case nvme_admin_ns_mgmt:
	case nvme_admin_ns_attach:
		return true;
	default:
		return false;
	}
}

/*
 * A length that was right before a format can be too long after it. So no I/O
 * runs between such a command and the scan that learns what it did.
 */
int ngpoll_execute_admin(struct ngpoll_ctrl *ctrl, struct ngpoll_cmd *cmd)
{
	struct ngpoll_queue *q;
	unsigned int i;
	int ret;

	if (!changes_namespaces(cmd->sqe.common.opcode))
		return ngpoll_execute(ctrl->admin, cmd);

	if (mutex_lock_killable(&ctrl->scan_lock))
		return -EINTR;
	ngpoll_for_each_io_queue(ctrl, i, q)
		ngpoll_queue_pause(q);
	ngpoll_for_each_io_queue(ctrl, i, q)
		ngpoll_queue_drain(q);
	ret = ngpoll_execute(ctrl->admin, cmd);
	ngpoll_ns_scan(ctrl);
	ngpoll_for_each_io_queue(ctrl, i, q)
		ngpoll_queue_resume(q);
	mutex_unlock(&ctrl->scan_lock);
	return ret;
}
