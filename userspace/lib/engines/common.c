// SPDX-License-Identifier: GPL-2.0
/* What several engines do with a kernel driver's open node. */
#include <fcntl.h>
#include <linux/nvme_ioctl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "engine.h"
#include "sysfs.h"

int ngpoll_admin_by_ioctl(struct ngpoll_ns *ns, const struct ngpoll_cmd *cmd, uint64_t *result)
{
	struct nvme_passthru_cmd64 call = PASSTHRU_FIELDS(cmd, cmd->nsid);
	int status = ioctl(ns->fd, NVME_IOCTL_ADMIN64_CMD, &call);

	*result = call.result;
	return status < 0 ? -errno : status;
}

int ngpoll_fail_lease(struct ngpoll_queue *q, const struct ngpoll_ns *ns, int code)
{
	long long queues = ngpoll_sysfs_number(ns->where.ctrl_dir, "dedicated_queues", 0);

	if (code == EDQUOT)
		return ngpoll_fail(&q->error, code,
				   "this user may lease no more queues of %s. Each thread and namespace takes one: use fewer, or have root raise ngpoll's max_user_queues.",
				   ns->info.path);
	if (code != EBUSY)
		return ngpoll_fail(&q->error, code,
				   "cannot lease a queue of %s: %s. The kernel's log may say more.",
				   ns->info.path, strerror(code));
	return ngpoll_fail(&q->error, code,
			   "no dedicated queue is left on %s, which has %lld%s. Each thread and namespace takes one: use fewer, or load ngpoll with dedicated_queues=%lld or more.",
			   ns->info.path, queues,
			   geteuid() ? " (and keeps its last free queue for root)" : "",
			   queues + 1);
}

int ngpoll_flush_block(struct ngpoll_queue *q, unsigned int target)
{
	int fd = q->namespaces[target]->fd;

	return fdatasync(fd) ? -errno : -posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
}
