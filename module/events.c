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

/* The caller holds the state lock. */
void ngpoll_events_start(struct ngpoll_ctrl *ctrl)
{
	struct ngpoll_cmd cmd = {
		.sqe.common.opcode = nvme_admin_async_event,
		.req = &ctrl->events.req,
		.end = event_ended,
		.timeout_ms = NGPOLL_NO_TIMEOUT,
	};

	guard(ngpoll_noio)();
	if (ctrl->state == NGPOLL_CTRL_LIVE && !ctrl->events.posted)
		ctrl->events.posted = !ngpoll_queue_submit(ctrl->admin, &cmd);
}

/* The controller reports no more events of a kind until its log page has been read. */
static void rearm(struct ngpoll_ctrl *ctrl, u8 page, u32 len)
{
	void *log __free(kfree) = kzalloc(NGPOLL_PAGE_SIZE, GFP_KERNEL);

	if (log)
		ngpoll_get_log(ctrl, page, NVME_NSID_ALL, 0, log, len);
}

static void handle(struct ngpoll_ctrl *ctrl, u32 event)
{
	u8 type = FIELD_GET(EVENT_TYPE, event), info = FIELD_GET(EVENT_INFO, event);
	char text[sizeof("NVME_AEN=0x12345678")];

	if (type == NVME_AER_NOTICE && info == NVME_AER_NOTICE_NS_CHANGED) {
		/* First, so that a change during the scan raises another event. */
		rearm(ctrl, NVME_LOG_CHANGED_NS, NVME_MAX_CHANGED_NAMESPACES * sizeof(__le32));
		ngpoll_rescan(ctrl);
		return;
	}
	dev_notice_ratelimited(&ctrl->dev, "asynchronous event %#08x\n", event);
	snprintf(text, sizeof(text), "NVME_AEN=%#08x", event);
	kobject_uevent_env(&ctrl->dev.kobj, KOBJ_CHANGE, (char *[]) { text, NULL });

	if (type == NVME_AER_NOTICE && info == NVME_AER_NOTICE_FW_ACT_STARTING) {
		ngpoll_follow_activation(ctrl);
		rearm(ctrl, NVME_LOG_FW_SLOT, sizeof(struct nvme_fw_slot_info_log));
	} else if (type == NVME_AER_ERROR && info == NVME_AER_ERROR_PERSIST_INT_ERR) {
		guard(mutex)(&ctrl->state_lock);
		if (ctrl->state == NGPOLL_CTRL_LIVE)
			ngpoll_recover(ctrl);
	}
}

static void event_work(struct work_struct *work)
{
	struct ngpoll_ctrl *ctrl = container_of(work, struct ngpoll_ctrl, events.work);
	int status = ctrl->events.req.status;

	if (!status)
		handle(ctrl, ngpoll_inject_event(ctrl->events.req.result));
	guard(mutex)(&ctrl->state_lock);
	ctrl->events.posted = false;
	/* A reset ends the request with an errno. After a refusal, only a reset tries again. */
	if (status <= 0 || (status & ~NVME_STATUS_DNR) == NVME_SC_ABORT_REQ)
		ngpoll_events_start(ctrl);
}

void ngpoll_events_init(struct ngpoll_ctrl *ctrl)
{
	INIT_WORK(&ctrl->events.work, event_work);
}

/* The controller is dead, so the work cannot post again. */
void ngpoll_events_stop(struct ngpoll_ctrl *ctrl)
{
	cancel_work_sync(&ctrl->events.work);
}
