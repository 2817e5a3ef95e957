// SPDX-License-Identifier: GPL-2.0
/* What several engines do with a kernel driver's open node. */
#include <fcntl.h>
#include <linux/nvme_ioctl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "engine.h"

int ngpoll_admin_by_ioctl(struct ngpoll_ns *ns, const struct ngpoll_cmd *cmd, uint64_t *result)
{
	struct nvme_passthru_cmd64 call = PASSTHRU_FIELDS(cmd, cmd->nsid);
	int status = ioctl(ns->fd, NVME_IOCTL_ADMIN64_CMD, &call);

	*result = call.result;
	return status < 0 ? -errno : status;
}

int ngpoll_flush_block(struct ngpoll_queue *q, unsigned int target)
{
	int fd = q->namespaces[target]->fd;

	return fdatasync(fd) ? -errno : -posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
}
