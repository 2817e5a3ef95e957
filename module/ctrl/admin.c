// SPDX-License-Identifier: GPL-2.0
/* The driver's own admin commands. Each returns 0, an NVMe status or a negative errno. */
#include "ctrl/internal.h"

#define BRIEFLY		(HZ / 10)
#define LONGEST_NAP	HZ

int ngpoll_own_memory_alloc(struct ngpoll_ctrl *ctrl)
{
	struct ngpoll_own_memory *own = &ctrl->own;

	own->page = dma_alloc_coherent(&ctrl->pdev->dev, NGPOLL_PAGE_SIZE, &own->page_addr,
				       GFP_KERNEL);
	return own->page ? 0 : -ENOMEM;
}

/* The controller is dead, but a scan may not have noticed. */
void ngpoll_own_memory_free(struct ngpoll_ctrl *ctrl)
{
	struct ngpoll_own_memory *own = &ctrl->own;

	guard(mutex)(&own->lock);
	if (own->page)
		dma_free_coherent(&ctrl->pdev->dev, NGPOLL_PAGE_SIZE, own->page, own->page_addr);
	own->page = NULL;
}

static int execute_with_data(struct ngpoll_ctrl *ctrl, struct ngpoll_cmd *cmd, void *data, u32 len)
{
	bool sends = ngpoll_direction(cmd->sqe.common.opcode) == DMA_TO_DEVICE;
	struct ngpoll_own_memory *own = &ctrl->own;
	int ret;

	guard(mutex)(&own->lock);
	if (!own->page)
		return -ENODEV;
	memcpy_and_pad(own->page, NGPOLL_PAGE_SIZE, data, sends ? len : 0, 0);
	cmd->sqe.common.dptr.prp1 = cpu_to_le64(own->page_addr);
	ret = ngpoll_execute(ctrl->admin, cmd, NULL);
	if (!sends)
		memcpy(data, own->page, len);
	return ret;
}

/* @data is at most a page, or NULL. */
int ngpoll_admin_once(struct ngpoll_ctrl *ctrl, const struct nvme_command *sqe, void *data, u32 len,
		      u32 *result)
{
	struct ngpoll_request req = {};
	struct ngpoll_cmd cmd = { .sqe = *sqe, .req = &req };
	int ret;

	ret = ngpoll_inject_refusal(sqe) ?:
	      data ? execute_with_data(ctrl, &cmd, data, len) :
		     ngpoll_execute(ctrl->admin, &cmd, NULL);
	ret = ngpoll_inject_reply(sqe, ret, &req.result, data, len);
	if (result)
		*result = req.result;
	return ret;
}

/* The same, but retries transient errors for @patience jiffies. */
int ngpoll_admin_run(struct ngpoll_ctrl *ctrl, const struct nvme_command *sqe, void *data, u32 len,
		     u32 *result, unsigned long patience)
{
	unsigned long nap, give_up = jiffies + max_t(unsigned long, patience, BRIEFLY);
	unsigned long halts = READ_ONCE(ctrl->recovery.halts);

	for (nap = BRIEFLY / 10; ; nap = min_t(unsigned long, 2 * nap, LONGEST_NAP)) {
		int ret = ngpoll_admin_once(ctrl, sqe, data, len, result);

		if (!ngpoll_can_retry(ret) || time_is_before_jiffies(give_up))
			return ret;
		schedule_timeout_idle(nap);
		/* The command was meant for the controller as it was before this halt. */
		if (READ_ONCE(ctrl->recovery.halts) != halts)
			return -EINTR;
	}
}

struct nvme_command ngpoll_identify_command(u8 cns, u32 nsid, u8 csi)
{
	return (struct nvme_command) { .identify = {
		.opcode = nvme_admin_identify,
		.nsid = cpu_to_le32(nsid),
		.cns = cns,
		.csi = csi,
	} };
}

int ngpoll_identify(struct ngpoll_ctrl *ctrl, u8 cns, u32 nsid, u8 csi, void *data)
{
	struct nvme_command sqe = ngpoll_identify_command(cns, nsid, csi);

	return ngpoll_admin_run(ctrl, &sqe, data, NVME_IDENTIFY_DATA_SIZE, NULL,
				cns == NVME_ID_CNS_CTRL ? ngpoll_patience() : 0);
}

struct nvme_command ngpoll_log_command(u8 page, u32 nsid, u8 csi, u32 len)
{
	return (struct nvme_command) { .get_log_page = {
		.opcode = nvme_admin_get_log_page,
		.nsid = cpu_to_le32(nsid),
		.lid = page,
		.numdl = cpu_to_le16(len / sizeof(u32) - 1),
		.csi = csi,
	} };
}

int ngpoll_get_log(struct ngpoll_ctrl *ctrl, u8 page, u32 nsid, u8 csi, void *data, u32 len,
		   unsigned long patience)
{
	struct nvme_command sqe = ngpoll_log_command(page, nsid, csi, len);

	return ngpoll_admin_run(ctrl, &sqe, data, len, NULL, patience);
}

static int delete_queue(struct ngpoll_queue *q, u8 opcode)
{
	struct nvme_command sqe = { .delete_queue = {
		.opcode = opcode,
		.qid = cpu_to_le16(q->id),
	} };

	return ngpoll_admin_try(q->ctrl, &sqe);
}

int ngpoll_create_hw_queue(struct ngpoll_queue *q, unsigned long patience)
{
	u16 priority = ngpoll_has_quirk(q->ctrl, MEDIUM_PRIORITY) ? NVME_SQ_PRIO_MEDIUM : 0;
	struct nvme_command cq = { .create_cq = {
		.opcode = nvme_admin_create_cq,
		.prp1 = cpu_to_le64(q->cq_addr),
		.cqid = cpu_to_le16(q->id),
		.qsize = cpu_to_le16(q->depth - 1),
		.cq_flags = cpu_to_le16(NVME_QUEUE_PHYS_CONTIG |
					(q->polled ? 0 : NVME_CQ_IRQ_ENABLED)),
		.irq_vector = cpu_to_le16(q->polled ? 0 : q->vector),
	} };
	struct nvme_command sq = { .create_sq = {
		.opcode = nvme_admin_create_sq,
		.prp1 = cpu_to_le64(q->sq_addr),
		.sqid = cpu_to_le16(q->id),
		.qsize = cpu_to_le16(q->depth - 1),
		.sq_flags = cpu_to_le16(NVME_QUEUE_PHYS_CONTIG | priority),
		.cqid = cpu_to_le16(q->id),
	} };
	int ret;

	ngpoll_shadow_clear(q);
	ret = ngpoll_admin_run(q->ctrl, &cq, NULL, 0, NULL, patience);
	if (ret)
		return ret;
	ret = ngpoll_admin_run(q->ctrl, &sq, NULL, 0, NULL, patience);
	if (ret)
		delete_queue(q, nvme_admin_delete_cq);
	WRITE_ONCE(q->on_device, !ret);
	return ret;
}

/* The device finishes or aborts the queue's commands before it answers. */
int ngpoll_delete_hw_queue(struct ngpoll_queue *q)
{
	int ret;

	if (!READ_ONCE(q->on_device))
		return 0;
	ret = delete_queue(q, nvme_admin_delete_sq);
	if (ret)
		return ret;
	WRITE_ONCE(q->on_device, false);
	return delete_queue(q, nvme_admin_delete_cq);
}
