// SPDX-License-Identifier: GPL-2.0
/* The controller features that the driver owns, which it sets at probe and after every reset. */
#include "ctrl/internal.h"

static int set_feature(struct ngpoll_ctrl *ctrl, u8 feature, u32 value, void *data, u32 len,
		       u32 *result)
{
	struct nvme_command sqe = { .features = {
		.opcode = nvme_admin_set_features,
		.fid = cpu_to_le32(feature),
		.dword11 = cpu_to_le32(value),
	} };
	bool expected = feature == NVME_FEAT_NUM_QUEUES || test_bit(feature, ctrl->features_set);
	int ret;

	ret = ngpoll_admin_run(ctrl, &sqe, data, len, result, expected ? ngpoll_patience() : 0);
	if (!ret)
		__set_bit(feature, ctrl->features_set);
	return ret;
}

static int set_shadow(struct ngpoll_ctrl *ctrl, dma_addr_t values, dma_addr_t events)
{
	struct nvme_command sqe = { .dbbuf = {
		.opcode = nvme_admin_dbbuf,
		.prp1 = cpu_to_le64(values),
		.prp2 = cpu_to_le64(events),
	} };

	return ngpoll_admin_try(ctrl, &sqe);
}

/* The I/O queues have been created, and have not been used since. */
static void enable_shadow(struct ngpoll_ctrl *ctrl)
{
	u64 used = (ctrl->nr_io_queues + 1ULL) << (3 + NVME_CAP_STRIDE(ctrl->cap));
	struct ngpoll_queue *q;
	unsigned int i;
	bool on;

	on = le16_to_cpu(ctrl->id->oacs) & NVME_CTRL_OACS_DBBUF_SUPP && used <= NGPOLL_PAGE_SIZE;
	if (on && !ctrl->shadow)
		ctrl->shadow = dma_alloc_coherent(&ctrl->pdev->dev, NGPOLL_SHADOW_BYTES,
						  &ctrl->shadow_addr, GFP_KERNEL);
	on = on && ctrl->shadow &&
	     !set_shadow(ctrl, ctrl->shadow_addr, ctrl->shadow_addr + NGPOLL_PAGE_SIZE);
	ngpoll_for_each_io_queue(ctrl, i, q)
		WRITE_ONCE(q->shadowed, on);
}

/* The controller is dead, but a lease may not have noticed. */
void ngpoll_shadow_free(struct ngpoll_ctrl *ctrl)
{
	if (ctrl->shadow)
		dma_free_coherent(&ctrl->pdev->dev, NGPOLL_SHADOW_BYTES, ctrl->shadow,
				  ctrl->shadow_addr);
	ctrl->shadow = NULL;
}

/* Set even to turn it off, since the drive may have saved a table of its own. */
static void set_power_states(struct ngpoll_ctrl *ctrl)
{
	struct nvme_feat_auto_pst table;

	if (ctrl->id->apsta)
		set_feature(ctrl, NVME_FEAT_AUTO_PST, ngpoll_power_plan(ctrl, &table), &table,
			    sizeof(table), NULL);
}

/* Turn on what every reset turns off. Fails only if the drive could now be hiding namespaces. */
int ngpoll_enable_features(struct ngpoll_ctrl *ctrl)
{
	struct nvme_feat_host_behavior host = {};
	u32 events = le32_to_cpu(ctrl->id->oaes) & (NVME_AEN_CFG_NS_ATTR | NVME_AEN_CFG_FW_ACT);
	int ret;

	enable_shadow(ctrl);
	ngpoll_host_memory_enable(ctrl);
	set_power_states(ctrl);
	if (events)
		set_feature(ctrl, NVME_FEAT_ASYNC_EVENT, events, NULL, 0, NULL);
	/* Without LBAFEE, a drive hides the formats with longer protection information. */
	if (le32_to_cpu(ctrl->id->ctratt) & NVME_CTRL_ATTR_ELBAS)
		host.lbafee = NVME_ENABLE_LBAFEE;
	/* Without ACRE, a drive never says how long to wait before a retry. */
	if (ctrl->id->crdt1)
		host.acre = NVME_ENABLE_ACRE;
	if (!host.lbafee && !host.acre)
		return 0;
	ret = set_feature(ctrl, NVME_FEAT_HOST_BEHAVIOR, 0, &host, sizeof(host), NULL);
	return host.lbafee && ngpoll_can_retry(ret) &&
	       test_bit(NVME_FEAT_HOST_BEHAVIOR, ctrl->features_set) ? -EIO : 0;
}

/* Ask for @count I/O queue pairs. Returns how many were granted, or a negative errno. */
int ngpoll_request_queues(struct ngpoll_ctrl *ctrl, unsigned int count)
{
	u32 granted;
	int ret;

	ret = set_feature(ctrl, NVME_FEAT_NUM_QUEUES, (count - 1) << 16 | (count - 1), NULL, 0,
			  &granted);
	if (ret)
		return ngpoll_errno(ret);
	granted = min(granted & 0xffff, granted >> 16) + 1;
	/* A drive that grants just what it is asked for may have more. */
	if (granted != count)
		WRITE_ONCE(ctrl->max_io_queues, granted);
	return min(count, granted);
}
