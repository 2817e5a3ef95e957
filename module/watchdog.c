// SPDX-License-Identifier: GPL-2.0
/* Deadlines. One periodic scan serves every command, so that none needs a timer. */
#include "queue.h"

#define PERIOD	(HZ / 2)

static bool has_failed(struct ngpoll_ctrl *ctrl)
{
	enum ngpoll_queue_health worst = ngpoll_queue_check(ctrl->admin);
	struct ngpoll_queue *q;
	unsigned int i;
	u32 csts;

	ngpoll_for_each_io_queue(ctrl, i, q)
		worst = max(worst, ngpoll_queue_check(q));
	if (worst != NGPOLL_QUEUE_SLOW)
		return worst == NGPOLL_QUEUE_OVERDUE;

	/* A device that has gone reads as all ones, and so as fatal too. */
	csts = readl(ctrl->bar + NVME_REG_CSTS);
	if (csts & NVME_CSTS_CFS)
		dev_err(&ctrl->dev, "the controller has failed or is gone (CSTS %#x)\n", csts);
	return csts & NVME_CSTS_CFS;
}

static void watch(struct work_struct *work)
{
	struct ngpoll_ctrl *ctrl = container_of(work, struct ngpoll_ctrl, watchdog.work);
	bool failed;

	/* In the middle of a reset, a silent controller has not failed. */
	scoped_guard(mutex, &ctrl->state_lock)
		failed = has_failed(ctrl);
	if (failed)
		ngpoll_ctrl_fail(ctrl);
	else
		ngpoll_watchdog_start(ctrl);
}

void ngpoll_watchdog_init(struct ngpoll_ctrl *ctrl)
{
	INIT_DELAYED_WORK(&ctrl->watchdog, watch);
}

void ngpoll_watchdog_start(struct ngpoll_ctrl *ctrl)
{
	queue_delayed_work(ngpoll_watchdog_wq, &ctrl->watchdog, PERIOD);
}

void ngpoll_watchdog_stop(struct ngpoll_ctrl *ctrl)
{
	cancel_delayed_work_sync(&ctrl->watchdog);
}
