// SPDX-License-Identifier: GPL-2.0
/* The permission, length and timeout checks on a user's command. */
#include <linux/capability.h>

#include "cmd/confine.h"
#include "cmd/dma.h"
#include "cmd/policy.h"

#define HARMLESS_EFFECTS	(NVME_CMD_EFFECTS_CSUPP | NVME_CMD_EFFECTS_LBCC | \
				 NVME_CMD_EFFECTS_CSE_MASK | NVME_CMD_EFFECTS_UUID_SEL | \
				 NVME_CMD_EFFECTS_SCOPE_MASK)
/* However it is split or bounced, a buffer this long fits into one SGL segment. */
#define MAX_SGL_BOUND_BYTES	((NGPOLL_MAX_SGL_DESCRIPTORS - 1) * NGPOLL_PAGE_SIZE)
/* How many times io_timeout a user without privilege may give a command. */
#define MAX_TIMEOUT_FACTOR	10
/* Descriptor formats from 2 up name the namespace to copy from. */
#define COPY_ACROSS_NAMESPACES	GENMASK(11, 9)

static bool may_write(u8 opcode, u32 effects)
{
	return opcode & 1 || effects & NVME_CMD_EFFECTS_LBCC || opcode == nvme_cmd_write_zeroes ||
	       opcode == nvme_cmd_write_uncor;
}

static u8 access_needed(u8 opcode, u32 effects)
{
	if (opcode >= nvme_fabrics_command || !(effects & NVME_CMD_EFFECTS_CSUPP) ||
	    effects & ~HARMLESS_EFFECTS)
		return 0;
	return may_write(opcode, effects) ? NGPOLL_ACCESS_WRITE : NGPOLL_ACCESS_READ;
}

/* May @opcode go to a read-only block namespace? Some listed here send data that is not stored. */
static bool keeps_data(u8 opcode, u32 effects)
{
	switch (opcode) {
	case nvme_cmd_flush:
	case nvme_cmd_resv_register:
	case nvme_cmd_resv_report:
	case nvme_cmd_resv_acquire:
	case nvme_cmd_resv_release:
	case NGPOLL_IO_MGMT_RECV:
	case nvme_cmd_read:
	case nvme_cmd_compare:
	case nvme_cmd_verify:
	case nvme_cmd_zone_mgmt_recv:
		return true;
	default:
		return effects & NVME_CMD_EFFECTS_CSUPP && !may_write(opcode, effects);
	}
}

/* Work out from its command set's effects log what a namespace's users may send. */
void ngpoll_policy_learn(struct ngpoll_ns *ns, const struct nvme_effects_log *log)
{
	unsigned int opcode;

	for (opcode = 0; opcode < ARRAY_SIZE(ns->access); opcode++) {
		u32 effects = le32_to_cpu(log->iocs[opcode]);

		WRITE_ONCE(ns->access[opcode], access_needed(opcode, effects));
		assign_bit(opcode, ns->keeps_data, keeps_data(opcode, effects));
	}
}

/* Will the device itself keep a command of unknown size inside its buffer? */
static bool bound_by_sgl(const struct ngpoll_cmd *cmd)
{
	bool has_no_metadata = cmd->format.flags & NGPOLL_FORMAT_BLOCKS ?
			       !(cmd->format.flags & NGPOLL_FORMAT_SEPARATE) :
			       cmd->format.csi == NGPOLL_CSI_KV;

	return cmd->ns->ctrl->sgl && has_no_metadata && cmd->len && IS_ALIGNED(cmd->len, 4) &&
	       cmd->len <= MAX_SGL_BOUND_BYTES;
}

static bool io_is_open_to_user(const struct ngpoll_cmd *cmd)
{
	const struct nvme_common_command *sqe = &cmd->sqe.common;

	if (sqe->opcode == NGPOLL_COPY && le32_to_cpu(sqe->cdw12) & COPY_ACROSS_NAMESPACES)
		return false;
	return ngpoll_opcode_is_open(cmd->file, cmd->ns, sqe->opcode) &&
	       (ngpoll_transfer_of(&cmd->sqe, cmd->format).known || bound_by_sgl(cmd));
}

/* The Identify pages that a program needs to form I/O commands. */
static bool admin_is_open_to_user(const struct ngpoll_cmd *cmd)
{
	u8 cns = cmd->sqe.identify.cns;

	return cmd->file->access && cmd->sqe.common.opcode == nvme_admin_identify &&
	       (cns == NVME_ID_CNS_NS || cns == NVME_ID_CNS_CTRL || cns == NVME_ID_CNS_CS_NS ||
		cns == NVME_ID_CNS_CS_CTRL || cns == NVME_ID_CNS_NS_CS_INDEP);
}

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

/*
 * A timeout can reset the controller, and a long-running command delays a format. So only an
 * administrator may shorten a command's timeout, or lengthen it without limit.
 */
static void settle_timeout(struct ngpoll_cmd *cmd)
{
	u32 io_ms = READ_ONCE(ngpoll_params.io_timeout) * MSEC_PER_SEC;
	u32 least = cmd->ns ? io_ms : READ_ONCE(ngpoll_params.admin_timeout) * MSEC_PER_SEC;
	u32 most = max(least, MAX_TIMEOUT_FACTOR * io_ms);

	cmd->timeout_ms = min(cmd->timeout_ms, NGPOLL_NO_TIMEOUT - 1);
	if (cmd->timeout_ms && (cmd->timeout_ms < least || cmd->timeout_ms > most) &&
	    !ns_capable_noaudit(&init_user_ns, CAP_SYS_ADMIN))
		cmd->timeout_ms = cmd->timeout_ms < least ? 0 : most;
}

static int check_permission(const struct ngpoll_cmd *cmd)
{
	if (ngpoll_is_admin_opener(cmd->file))
		return 0;
	if (cmd->file->partition && cmd->ns)
		return ngpoll_confine_admit(cmd);
	if (cmd->file->partition)
		return admin_is_open_to_user(cmd) ? 0 : -EACCES;
	if (cmd->ns ? io_is_open_to_user(cmd) : admin_is_open_to_user(cmd))
		return 0;
	return capable(CAP_SYS_ADMIN) ? 0 : -EACCES;
}

int ngpoll_policy_check(struct ngpoll_cmd *cmd)
{
	const struct nvme_common_command *sqe = &cmd->sqe.common;
	const struct ngpoll_ns *ns = cmd->ns;
	u32 limit;
	int ret;

	if (sqe->flags || (ns && le32_to_cpu(sqe->nsid) != ns->nsid))
		return -EINVAL;
	/* Clear PAUSED in our copy, so that a paused namespace always forces a recheck. */
	if (ns)
		cmd->format.word = READ_ONCE(ns->format.word) &
				   ~NGPOLL_FORMAT_WORD(.flags = NGPOLL_FORMAT_PAUSED);
	else if (is_drivers_command(sqe))
		return -EACCES;

	ret = check_permission(cmd);
	if (ret)
		return ret;
	if (ns && ngpoll_writes_read_only(cmd, cmd->format))
		return -EROFS;
	/* Read after the format word, which counts the changes of max_transfer. */
	limit = READ_ONCE(cmd->file->ctrl->max_transfer);
	if (cmd->len > limit || cmd->metadata_len > limit)
		return -EINVAL;
	settle_timeout(cmd);
	return ns ? ngpoll_lengths_check(cmd) : ngpoll_lengths_check_admin(cmd);
}
