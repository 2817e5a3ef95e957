// SPDX-License-Identifier: GPL-2.0
/* Running one command and waiting for it. */
#include <linux/completion.h>

#include "queue.h"

struct waiter {
	struct ngpoll_request req;
	struct completion done;
};

static void wake_waiter(struct ngpoll_request *req)
{
	complete(&container_of(req, struct waiter, req)->done);
}

/*
 * Run @cmd on an interrupt queue. Returns 0, an NVMe status or a negative
 * errno, and leaves the result word in cmd->req.
 */
int ngpoll_execute(struct ngpoll_queue *q, struct ngpoll_cmd *cmd)
{
	struct ngpoll_request *req = cmd->req;
	struct waiter waiter = {};
	int ret;

	init_completion(&waiter.done);
	cmd->req = &waiter.req;
	cmd->end = wake_waiter;
	cmd->poller = NULL;
	ret = ngpoll_queue_submit(q, cmd);
	cmd->req = req;
	if (ret)
		return ret;

	/*
	 * No signal may end the wait while the device holds the memory. The watchdog
	 * bounds it; waking now and then tells the hung-task detector so.
	 */
	while (!wait_for_completion_io_timeout(&waiter.done, 5 * HZ))
		;
	req->result = waiter.req.result;
	return waiter.req.status;
}
