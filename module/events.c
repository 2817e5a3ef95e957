// SPDX-License-Identifier: GPL-2.0
/* Asynchronous events. One request is kept posted. */
#include <linux/bitfield.h>
#include <linux/slab.h>

#include "queue.h"

#define EVENT_TYPE	GENMASK(2, 0)
#define EVENT_INFO	GENMASK(15, 8)

static void event_ended(struct ngpoll_request *req)
{
	queue_work(ngpoll_admin_wq, &container_of(req, struct ngpoll_events, req)->work);
}

void ngpoll_events_start(struct ngpoll_ctrl *ctrl)
{
	struct ngpoll_cmd cmd = {
		.sqe.common.opcode = nvme_admin_async_event,
		.req = &ctrl->events.req,
		.end = event_ended,
		.timeout_ms = NGPOLL_NO_TIMEOUT,
	};

	if (!atomic_xchg(&ctrl->events.posted, 1) && ngpoll_queue_submit(ctrl->admin, &cmd))
		atomic_set(&ctrl->events.posted, 0);
}

/* The controller reports no more events of a kind until its log page has been read. */
static void rearm(struct ngpoll_ctrl *ctrl, u8 page, u32 len)
{
	void *log __free(kfree) = kzalloc(len, GFP_KERNEL);

	if (log)
		ngpoll_get_log(ctrl, page, NVME_NSID_ALL, 0, log, len);
}

static void handle(struct ngpoll_ctrl *ctrl, u32 event)
{
	bool notice = FIELD_GET(EVENT_TYPE, event) == NVME_AER_NOTICE;
	char text[sizeof("NVME_AEN=0x12345678")];

	if (notice && FIELD_GET(EVENT_INFO, event) == NVME_AER_NOTICE_NS_CHANGED) {
		/* First, so that a change during the scan raises another event. */
		rearm(ctrl, NVME_LOG_CHANGED_NS, NVME_MAX_CHANGED_NAMESPACES * sizeof(__le32));
		ngpoll_rescan(ctrl);
		return;
	}
	dev_notice_ratelimited(&ctrl->dev, "asynchronous event %#08x\n", event);
	snprintf(text, sizeof(text), "NVME_AEN=%#08x", event);
	kobject_uevent_env(&ctrl->dev.kobj, KOBJ_CHANGE, (char *[]) { text, NULL });
}

static void event_work(struct work_struct *work)
{
	struct ngpoll_ctrl *ctrl = container_of(work, struct ngpoll_ctrl, events.work);
	int status = ctrl->events.req.status;

	if (!status)
		handle(ctrl, ctrl->events.req.result);
	atomic_set_release(&ctrl->events.posted, 0);
	/* A reset ends the request with an errno. After a refusal, only a reset tries again. */
	if (status <= 0 || (status & ~NVME_STATUS_DNR) == NVME_SC_ABORT_REQ)
		ngpoll_events_start(ctrl);
}

void ngpoll_events_init(struct ngpoll_ctrl *ctrl)
{
	INIT_WORK(&ctrl->events.work, event_work);
}

/* The admin queue is closed, so the work cannot post again. */
void ngpoll_events_stop(struct ngpoll_ctrl *ctrl)
{
	cancel_work_sync(&ctrl->events.work);
}
