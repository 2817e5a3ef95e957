// SPDX-License-Identifier: GPL-2.0
/* The admin commands behind the temperature sensors. Each returns 0 or a negative errno. */
#include "ctrl/internal.h"

/*
 * A drive may leave a command waiting during a format, and its timeout would end the format. So
 * anybody who reads a sensor then, or during a reset, is told to come back.
 */
static int run(struct ngpoll_ctrl *ctrl, const struct nvme_command *sqe, void *data, u32 len,
	       u32 *result)
{
	int ret = -EAGAIN;

	if (mutex_lock_killable(&ctrl->sensors.lock))
		return -EINTR;
	if (mutex_trylock(&ctrl->effects_lock)) {
		if (READ_ONCE(ctrl->state) == NGPOLL_CTRL_LIVE)
			ret = ngpoll_admin_once(ctrl, sqe, data, len, result);
		mutex_unlock(&ctrl->effects_lock);
	}
	mutex_unlock(&ctrl->sensors.lock);
	if (ngpoll_ctrl_is_ending(ctrl))
		return -ENODEV;
	return ret == -EINTR ? -EAGAIN : ngpoll_errno(ret);
}

int ngpoll_health_log(struct ngpoll_ctrl *ctrl, struct nvme_smart_log *log)
{
	struct nvme_command sqe = ngpoll_log_command(NVME_LOG_SMART, NVME_NSID_ALL, 0,
						     sizeof(*log));

	return run(ctrl, &sqe, log, sizeof(*log), NULL);
}

/* Get the Temperature Threshold feature, or @set it. @value is the command's dword 11. */
int ngpoll_health_threshold(struct ngpoll_ctrl *ctrl, bool set, u32 value, u32 *result)
{
	struct nvme_command sqe = { .features = {
		.opcode = set ? nvme_admin_set_features : nvme_admin_get_features,
		.fid = cpu_to_le32(NVME_FEAT_TEMP_THRESH),
		.dword11 = cpu_to_le32(value),
	} };

	return run(ctrl, &sqe, NULL, 0, result);
}
