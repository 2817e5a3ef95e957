// SPDX-License-Identifier: GPL-2.0
#include "policy.h"

/* Features that the driver owns, or that would hand the device an address of the user's choice. */
static bool is_drivers_feature(u8 feature)
{
	switch (feature) {
	case NVME_FEAT_NUM_QUEUES:
	case NVME_FEAT_AUTO_PST:
	case NVME_FEAT_HOST_MEM_BUF:
	case NVME_FEAT_KATO:
	case NVME_FEAT_HOST_BEHAVIOR:
		return true;
	default:
		return false;
	}
}

static bool is_drivers_command(const struct nvme_common_command *sqe)
{
	switch (sqe->opcode) {
	case nvme_admin_create_sq:
	case nvme_admin_create_cq:
	case nvme_admin_delete_sq:
	case nvme_admin_delete_cq:
	case nvme_admin_dbbuf:
	case nvme_admin_async_event:
		return true;
	case nvme_admin_set_features:
		return is_drivers_feature(le32_to_cpu(sqe->cdw10) & 0xff);
	default:
		return false;
	}
}

int ngpoll_policy_admin(const struct ngpoll_cmd *cmd, u64 addr)
{
	int ret = ngpoll_policy_common(cmd, addr);

	if (ret)
		return ret;
	if (is_drivers_command(&cmd->sqe.common))
		return -EACCES;
	return ngpoll_lengths_check_admin(cmd);
}
