/* SPDX-License-Identifier: GPL-2.0 */
/* Which commands a user may send. Every front end asks here before it touches a buffer. */
#ifndef NGPOLL_POLICY_H
#define NGPOLL_POLICY_H

#include <linux/capability.h>
#include <linux/cred.h>

#include "lengths.h"

int ngpoll_policy_admin(const struct ngpoll_cmd *cmd, u64 addr);

static inline bool ngpoll_is_admin(const struct ngpoll_file *file)
{
	/* Credentials never change in place, so the opener's answer holds while they are current. */
	return likely(current_cred() == file->admin_cred) || capable(CAP_SYS_ADMIN);
}

static inline int ngpoll_policy_common(const struct ngpoll_cmd *cmd, u64 addr)
{
	if (unlikely(cmd->sqe.common.flags))
		return -EINVAL;
	if (unlikely(!ngpoll_is_admin(cmd->file)))
		return -EACCES;
	if (unlikely(cmd->len > cmd->file->ctrl->max_transfer))
		return -EINVAL;
	return unlikely(!IS_ALIGNED(addr | cmd->len, 4) && cmd->len) ? -EINVAL : 0;
}

static inline int ngpoll_policy_io(struct ngpoll_cmd *cmd, u64 addr)
{
	if (unlikely(le32_to_cpu(cmd->sqe.common.nsid) != cmd->ns->nsid))
		return -EINVAL;
	return ngpoll_policy_common(cmd, addr) ?: ngpoll_lengths_check(cmd);
}

#endif
