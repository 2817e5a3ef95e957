// SPDX-License-Identifier: GPL-2.0
/*
 * What may change the namespaces under the driver: some admin commands, new
 * firmware and a rescan. A length that was right before a format can be too long
 * after it, so no I/O runs between such a step and the scan that learns what it did.
 */
#include <linux/bitfield.h>
#include <linux/iopoll.h>
#include <linux/slab.h>

#include "queue.h"

#define DISRUPTIVE	(NVME_CMD_EFFECTS_NCC | NVME_CMD_EFFECTS_NIC | NVME_CMD_EFFECTS_CCC)
#define COMMIT_ACTION		GENMASK(5, 3)
#define COMMIT_ACTIVATE_NOW	3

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

/* Takes the scan lock. The watchdog bounds the wait for the commands in flight. */
static int pause_io(struct ngpoll_ctrl *ctrl)
{
	if (mutex_lock_killable(&ctrl->scan_lock))
		return -EINTR;
	ngpoll_io_pause(ctrl, NGPOLL_PAUSE_SCAN, MAX_SCHEDULE_TIMEOUT);
	return 0;
}

static void scan_and_resume(struct ngpoll_ctrl *ctrl)
{
	ngpoll_ns_scan(ctrl);
	ngpoll_publish_scan(ctrl);
	ngpoll_io_resume(ctrl, NGPOLL_PAUSE_SCAN);
	mutex_unlock(&ctrl->scan_lock);
}

int ngpoll_rescan(struct ngpoll_ctrl *ctrl)
{
	guard(ngpoll_noio)();
	if (pause_io(ctrl))
		return -EINTR;
	scan_and_resume(ctrl);
	return 0;
}

/* Whoever asks for a scan expects to find its nodes afterwards. */
int ngpoll_rescan_and_publish(struct ngpoll_ctrl *ctrl)
{
	return ngpoll_rescan(ctrl) ?: ngpoll_publish_await(ctrl);
}

static bool is_activating(struct ngpoll_ctrl *ctrl)
{
	guard(mutex)(&ctrl->state_lock);
	return ctrl->state == NGPOLL_CTRL_LIVE && ngpoll_regs_status(ctrl) & NVME_CSTS_PP;
}

/* The controller processes nothing while it changes its firmware, and may differ afterwards. */
static void meet_new_firmware(struct ngpoll_ctrl *ctrl)
{
	u64 limit_us = (u64)ngpoll_activation_limit_ms(ctrl) * USEC_PER_MSEC;
	bool activating;
	int ret;

	ret = read_poll_timeout(is_activating, activating, !activating, 100 * USEC_PER_MSEC,
				limit_us, false, ctrl) ?:
	      ngpoll_identify_ctrl(ctrl);
	guard(mutex)(&ctrl->state_lock);
	/* A reset identifies it too. */
	if (!ret || ret == -EINTR || ctrl->state != NGPOLL_CTRL_LIVE)
		return;
	dev_err(&ctrl->dev, "the new firmware did not start (%pe)\n", ERR_PTR(ret));
	ngpoll_recover(ctrl);
}

/* For an activation that the controller announces. */
void ngpoll_follow_activation(struct ngpoll_ctrl *ctrl)
{
	guard(ngpoll_noio)();
	if (pause_io(ctrl))
		return;
	meet_new_firmware(ctrl);
	scan_and_resume(ctrl);
}

/* Run a user's admin command, and wait for it and for its effects. */
int ngpoll_execute_admin(struct ngpoll_ctrl *ctrl, struct ngpoll_cmd *cmd)
{
	int ret;

	if (!has_effects(ctrl, cmd->sqe.common.opcode))
		return ngpoll_execute(ctrl->admin, cmd);

	guard(ngpoll_noio)();
	ret = pause_io(ctrl);
	if (ret)
		return ret;
	ret = ngpoll_execute(ctrl->admin, cmd);
	if (!ret && activates_firmware_now(&cmd->sqe.common))
		meet_new_firmware(ctrl);
	scan_and_resume(ctrl);
	ngpoll_publish_await(ctrl);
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
