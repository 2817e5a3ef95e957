// SPDX-License-Identifier: GPL-2.0
/* A queue's memory, its interrupt and its mode. */
#include <linux/delay.h>
#include <linux/slab.h>

#include "compat/private.h"
#include "queue/cache.h"

/* Runs when the submitter finishes its plug or is about to sleep, so it must not sleep itself. */
static void unplug(struct blk_plug_cb *cb, bool from_schedule)
{
	struct ngpoll_queue *q = container_of(cb, struct ngpoll_queue, unplug);
	unsigned long flags = ngpoll_queue_lock(q);

	ngpoll_queue_write_sq_db(q);
	WRITE_ONCE(q->plug, NULL);
	ngpoll_queue_unlock(q, flags);
}

int ngpoll_queue_request_irq(struct ngpoll_queue *q)
{
	int ret;

	if (q->polled)
		return 0;
	ret = pci_request_irq(q->ctrl->pdev, q->vector, ngpoll_queue_irq, NULL, q, "%sq%u",
			      dev_name(&q->ctrl->dev), q->id);
	q->has_irq = !ret;
	return ret;
}

void ngpoll_queue_free_irq(struct ngpoll_queue *q)
{
	if (q->has_irq)
		pci_free_irq(q->ctrl->pdev, q->vector, q);
	q->has_irq = false;
}

/* A plug has no reference on @q, so wait for unplug() to run, and then to drop the lock. */
static void await_unplug(struct ngpoll_queue *q)
{
	while (READ_ONCE(q->plug))
		fsleep(USEC_PER_MSEC);
	ngpoll_queue_unlock(q, ngpoll_queue_lock(q));
}

static void set_mode(struct ngpoll_queue *q, bool polled)
{
	static struct lock_class_key polled_class, irq_class;

	q->polled = polled;
	if (polled)
		lockdep_set_class(&q->lock, &polled_class);
	else
		lockdep_set_class(&q->lock, &irq_class);
}

/*
 * For a dedicated queue that is neither leased nor on the device. The mode decides how the queue's
 * lock is taken, and whoever else could take that lock needs the scan or the state lock.
 */
int ngpoll_queue_set_polled(struct ngpoll_queue *q, bool polled)
{
	int ret;

	lockdep_assert_held(&q->ctrl->scan_lock);
	lockdep_assert_held(&q->ctrl->state_lock);
	await_unplug(q);
	ngpoll_queue_free_irq(q);
	ngpoll_queue_rewind(q);
	set_mode(q, polled);
	ret = ngpoll_queue_request_irq(q);
	if (ret)
		set_mode(q, true);
	return ret;
}

/* An SQ is full with one entry empty, so the last slot is never handed out. */
static void list_free_slots(struct ngpoll_queue *q)
{
	int i;

	q->free = NULL;
	for (i = q->depth - 2; i >= 0; i--) {
		q->slots[i].next_free = q->free;
		q->free = &q->slots[i];
	}
}

static void set_depth(struct ngpoll_queue *q, u16 depth)
{
	q->depth = depth;
	q->cq_limit = depth - depth / 4;
	list_free_slots(q);
}

/* Use up to @most entries of a queue that is paused and rewound. */
void ngpoll_queue_resize(struct ngpoll_queue *q, u32 most)
{
	unsigned long flags = ngpoll_queue_lock(q);

	if (q->state != NGPOLL_QUEUE_DEAD && !WARN_ON_ONCE(q->in_flight))
		set_depth(q, min_t(u32, most, q->capacity));
	ngpoll_queue_unlock(q, flags);
}

/*
 * For a new batch ring on an idle queue. Nothing of earlier completions stays in the CQ, and
 * N commands in flight take the first N slots.
 */
void ngpoll_queue_renew(struct ngpoll_queue *q, ngpoll_end_fn end_bulk)
{
	unsigned long flags = ngpoll_queue_lock(q);
	unsigned int i;

	q->end_bulk = end_bulk;
	if (q->state != NGPOLL_QUEUE_DEAD && !WARN_ON_ONCE(q->in_flight)) {
		for (i = 0; i < q->depth; i++)
			q->cq[i] = (struct nvme_completion) {
				.status = q->cq[i].status & cpu_to_le16(1),
			};
		list_free_slots(q);
	}
	ngpoll_queue_unlock(q, flags);
}

/* The queue was never used, or has been dead for an RCU grace period. */
void ngpoll_queue_free_sq_cq(struct ngpoll_queue *q)
{
	await_unplug(q);
	ngpoll_queue_free_irq(q);
	ngpoll_peek_revoke(q);
	if (q->sq)
		dma_free_coherent(q->dma_dev, q->capacity * sizeof(*q->sq), q->sq, q->sq_addr);
	if (q->cq)
		dma_free_coherent(q->dma_dev, q->capacity * sizeof(*q->cq), q->cq, q->cq_addr);
}

void ngpoll_queue_free(struct ngpoll_queue *q)
{
	ngpoll_cache_destroy(q);
	ngpoll_waiting_exit(q);
	cancel_work_sync(&q->redirect.work);
	ngpoll_spares_free(&q->spares);
	put_pid(q->holder);
	kvfree(q->records);
	kvfree(q->slots);
	kfree(q);
}

struct ngpoll_queue *ngpoll_queue_alloc(struct ngpoll_ctrl *ctrl, u16 id, u16 depth, int vector,
					bool polled)
{
	size_t stride = sizeof(u32) << NVME_CAP_STRIDE(ctrl->cap);
	struct device *dev = &ctrl->pdev->dev;
	int i, node = dev_to_node(dev);
	struct ngpoll_queue *q;

	q = kzalloc_node(sizeof(*q), GFP_KERNEL, node);
	if (!q)
		return NULL;
	q->ctrl = ctrl;
	q->dma_dev = dev;
	q->id = id;
	q->capacity = depth;
	q->vector = vector;
	q->slot_mask = roundup_pow_of_two(depth) - 1;
	q->caps = (id && ctrl->sgl ? NGPOLL_DMA_SGL : 0) |
		  (dma_need_unmap(dev) ? 0 : NGPOLL_DMA_DIRECT) |
		  (dma_maps_identically(dev) ? NGPOLL_DMA_IDENTITY : 0);
	q->generation = ngpoll_has_quirk(ctrl, NO_GENERATION) ? 0 : NGPOLL_MAX_DEPTH;
	q->phase = 1;
	q->sq_doorbell = ctrl->bar + NVME_REG_DBS + 2 * id * stride;
	q->cq_doorbell = ctrl->bar + NVME_REG_DBS + (2 * id + 1) * stride;
	q->unplug.callback = unplug;
	ngpoll_waiting_init(q);
	ngpoll_redirect_init(q);
	ngpoll_spares_init(&q->spares, node);
	mutex_init(&q->peek.lock);
	spin_lock_init(&q->lock);
	set_mode(q, polled);

	q->slots = kvzalloc_node((q->slot_mask + 1) * sizeof(*q->slots), GFP_KERNEL, node);
	q->records = kvmalloc_node(depth * sizeof(*q->records), GFP_KERNEL, node);
	q->sq = dma_alloc_coherent(dev, depth * sizeof(*q->sq), &q->sq_addr, GFP_KERNEL);
	q->cq = dma_alloc_coherent(dev, depth * sizeof(*q->cq), &q->cq_addr, GFP_KERNEL);
	if (!q->slots || !q->records || !q->sq || !q->cq ||
	    (id && ngpoll_cache_is_allowed(q) && ngpoll_cache_create(q))) {
		ngpoll_queue_free_sq_cq(q);
		ngpoll_queue_free(q);
		return NULL;
	}
	for (i = 0; i < depth; i++)
		q->slots[i].id = i;
	set_depth(q, depth);
	return q;
}
