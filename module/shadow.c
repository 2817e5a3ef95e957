// SPDX-License-Identifier: GPL-2.0
/*
 * Shadow doorbells, with which an emulated controller spares its guest most register
 * writes. There are two pages, each laid out as the doorbell registers are: our
 * values, and the value at which the controller wants the register written too.
 */
#include "queue.h"

#define SHADOW_BYTES	(2 * NGPOLL_PAGE_SIZE)

static __le32 *shadow_of(const struct ngpoll_ctrl *ctrl, const u32 __iomem *doorbell)
{
	return ctrl->shadow + ((const void __iomem *)doorbell - (ctrl->bar + NVME_REG_DBS));
}

static __le32 *event_of(__le32 *shadow)
{
	return (void *)shadow + NGPOLL_PAGE_SIZE;
}

/* The caller holds the queue's lock. */
void ngpoll_shadow_ring(struct ngpoll_queue *q, u32 __iomem *doorbell, u16 value)
{
	__le32 *shadow = shadow_of(q->ctrl, doorbell);
	u16 event, before = le32_to_cpu(READ_ONCE(*shadow));

	/* The ring's entries before the value that tells of them. */
	wmb();
	WRITE_ONCE(*shadow, cpu_to_le32(value));
	/* The controller does the reverse, so one of us sees the other's store. */
	mb();
	event = le32_to_cpu(READ_ONCE(*event_of(shadow)));
	if ((u16)(event - before) >= (u16)(value - before))
		return;
	q->counters.doorbells++;
	writel(value, doorbell);
}

/* For a queue that is about to be created. */
void ngpoll_shadow_clear(struct ngpoll_queue *q)
{
	__le32 *sq, *cq;

	if (!q->ctrl->shadow)
		return;
	sq = shadow_of(q->ctrl, q->sq_doorbell);
	cq = shadow_of(q->ctrl, q->cq_doorbell);
	*sq = *cq = *event_of(sq) = *event_of(cq) = 0;
}

/* The I/O queues have been created, and have not been used since. */
void ngpoll_shadow_enable(struct ngpoll_ctrl *ctrl)
{
	u64 used = (ctrl->nr_io_queues + 1ULL) << (3 + NVME_CAP_STRIDE(ctrl->cap));
	struct ngpoll_queue *q;
	unsigned int i;
	bool on;

	on = le16_to_cpu(ctrl->id->oacs) & NVME_CTRL_OACS_DBBUF_SUPP && used <= NGPOLL_PAGE_SIZE;
	if (on && !ctrl->shadow)
		ctrl->shadow = dma_alloc_coherent(&ctrl->pdev->dev, SHADOW_BYTES,
						  &ctrl->shadow_addr, GFP_KERNEL);
	on = on && ctrl->shadow &&
	     !ngpoll_set_shadow(ctrl, ctrl->shadow_addr, ctrl->shadow_addr + NGPOLL_PAGE_SIZE);
	ngpoll_for_each_io_queue(ctrl, i, q)
		WRITE_ONCE(q->shadowed, on);
}

/* The controller is dead, but a lease may not have noticed. */
void ngpoll_shadow_free(struct ngpoll_ctrl *ctrl)
{
	if (ctrl->shadow)
		dma_free_coherent(&ctrl->pdev->dev, SHADOW_BYTES, ctrl->shadow, ctrl->shadow_addr);
	ctrl->shadow = NULL;
}
