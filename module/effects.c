// SPDX-License-Identifier: GPL-2.0
/*
 * What may change the namespaces under the driver: some admin commands, a reset
 * and a rescan. A length that was right before a format can be too long after
 * it, so no I/O runs between such a step and the scan that learns what it did.
 */
#include <linux/bitfield.h>
#include <linux/delay.h>
#include <linux/slab.h>

#include "queue.h"

#define DISRUPTIVE	(NVME_CMD_EFFECTS_NCC | NVME_CMD_EFFECTS_NIC | NVME_CMD_EFFECTS_CCC)
#define COMMIT_ACTION		GENMASK(5, 3)
#define COMMIT_ACTIVATE_NOW	3

/* A reset is often meant to end commands that are stuck, so it waits for them only briefly. */
#define RESET_PATIENCE	(2 * HZ)

struct deferred_cmd {
	struct work_struct work;
	struct ngpoll_ctrl *ctrl;
	struct ngpoll_cmd cmd;
};

static bool has_effects(const struct ngpoll_ctrl *ctrl, u8 opcode)
{
	u32 effects = le32_to_cpu(ctrl->effects->acs[opcode]);

	switch (opcode) {
	case nvme_admin_format_nvm:
	case nvme_admin_sanitize_nvm:
	case nvme_admin_ns_mgmt:
	case nvme_admin_ns_attach:
	case nvme_admin_activate_fw:
		return true;
	/* Users without privilege may send the first, and some drives misreport the second. */
	case nvme_admin_identify:
	case nvme_admin_security_recv:
		return false;
	default:
		/* A relaxed restriction replaces the plain one, and allows I/O. */
		return effects & DISRUPTIVE ||
		       (effects & NVME_CMD_EFFECTS_CSE_MASK &&
			!(effects & NVME_CMD_EFFECTS_CSER_MASK));
	}
}

/* Every other kind of commit takes effect at a reset, or never. */
static bool activates_firmware_now(const struct nvme_common_command *sqe)
{
	return sqe->opcode == nvme_admin_activate_fw &&
	       FIELD_GET(COMMIT_ACTION, le32_to_cpu(sqe->cdw10)) == COMMIT_ACTIVATE_NOW;
}

/* Takes the scan lock. With no limit on @patience, the watchdog bounds the wait. */
static int pause_io(struct ngpoll_ctrl *ctrl, long patience)
{
	struct ngpoll_queue *q;
	unsigned long start;
	unsigned int i;

	if (mutex_lock_killable(&ctrl->scan_lock))
		return -EINTR;
	ngpoll_for_each_io_queue(ctrl, i, q)
		ngpoll_queue_pause(q);
	start = jiffies;
	ngpoll_for_each_io_queue(ctrl, i, q)
		while (!ngpoll_queue_reap_idle(q) && jiffies - start < patience)
			fsleep(USEC_PER_MSEC);
	return 0;
}

static void scan_and_resume(struct ngpoll_ctrl *ctrl)
{
	struct ngpoll_queue *q;
	unsigned int i;

	ngpoll_ns_scan(ctrl);
	ngpoll_for_each_io_queue(ctrl, i, q)
		ngpoll_queue_resume(q);
	mutex_unlock(&ctrl->scan_lock);
}

int ngpoll_rescan(struct ngpoll_ctrl *ctrl)
{
	int ret = pause_io(ctrl, MAX_SCHEDULE_TIMEOUT);

	if (!ret)
		scan_and_resume(ctrl);
	return ret;
}

int ngpoll_reset(struct ngpoll_ctrl *ctrl, bool subsystem)
{
	int ret;

	if (subsystem && !NVME_CAP_NSSRC(ctrl->cap))
		return -ENOTTY;
	ret = pause_io(ctrl, RESET_PATIENCE);
	if (ret)
		return ret;
	ret = ngpoll_ctrl_restart(ctrl, subsystem);
	ngpoll_events_start(ctrl);
	scan_and_resume(ctrl);
	return ret;
}

/* Run a user's admin command, and wait for it and for its effects. */
int ngpoll_execute_admin(struct ngpoll_ctrl *ctrl, struct ngpoll_cmd *cmd)
{
	int ret;

	if (!has_effects(ctrl, cmd->sqe.common.opcode))
		return ngpoll_execute(ctrl->admin, cmd);

	ret = pause_io(ctrl, MAX_SCHEDULE_TIMEOUT);
	if (ret)
		return ret;
	ret = ngpoll_execute(ctrl->admin, cmd);
	if (!ret && activates_firmware_now(&cmd->sqe.common) && ngpoll_identify_ctrl(ctrl))
		ngpoll_ctrl_fail(ctrl);
	scan_and_resume(ctrl);
	return ret;
}

static void execute_deferred(struct work_struct *work)
{
	struct deferred_cmd *deferred = container_of(work, struct deferred_cmd, work);
	struct ngpoll_request *req = deferred->cmd.req;
	ngpoll_end_fn end = deferred->cmd.end;

	req->result = 0;
	req->status = ngpoll_execute_admin(deferred->ctrl, &deferred->cmd);
	kfree(deferred);
	end(req);
}

/* The same without the wait: it has the contract of ngpoll_queue_submit(). */
int ngpoll_submit_admin(struct ngpoll_ctrl *ctrl, struct ngpoll_cmd *cmd)
{
	struct deferred_cmd *deferred;

	if (!has_effects(ctrl, cmd->sqe.common.opcode))
		return ngpoll_queue_submit(ctrl->admin, cmd);

	deferred = kmalloc(sizeof(*deferred), GFP_KERNEL_ACCOUNT);
	if (!deferred)
		return -ENOMEM;
	deferred->ctrl = ctrl;
	deferred->cmd = *cmd;
	INIT_WORK(&deferred->work, execute_deferred);
	queue_work(ngpoll_admin_wq, &deferred->work);
	return 0;
}
