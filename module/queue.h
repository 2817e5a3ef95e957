/* SPDX-License-Identifier: GPL-2.0 */
/* A hardware queue pair. Only this, queue.c and burst.h touch its rings or doorbells. */
#ifndef NGPOLL_QUEUE_H
#define NGPOLL_QUEUE_H

#include <linux/blkdev.h>

#include "buffers.h"

/* A command ID is a slot's index under that slot's generation count. */
#define NGPOLL_SLOT_BITS	12
#define NGPOLL_MIN_DEPTH	2
#define NGPOLL_MAX_DEPTH	BIT(NGPOLL_SLOT_BITS)

/* Twice the deepest io_uring's submission ring. */
#define NGPOLL_MAX_BACKLOG	65536

enum ngpoll_queue_state {
	NGPOLL_QUEUE_OPEN,
	NGPOLL_QUEUE_BACKLOGGED,	/* new commands wait behind older ones */
	NGPOLL_QUEUE_PAUSED,		/* new commands wait for ngpoll_queue_resume() */
	NGPOLL_QUEUE_CLOSED,		/* new commands fail; the device may still complete */
	NGPOLL_QUEUE_DEAD,		/* nothing is in flight, and the rings may be gone */
};

struct ngpoll_slot {
	struct ngpoll_request *req;	/* NULL while the slot is free */
	union {
		ngpoll_end_fn end;
		struct ngpoll_slot *next_free;
	};
	const void *poller;
	struct ngpoll_mapping map;
	struct ngpoll_slot_clock {
		u32 timeout_ms;
		u32 first_seen;		/* by the watchdog, in the low half of jiffies; or 0 */
	} clock;
	u16 id;
} ____cacheline_aligned;

/* They change once for each batch, under the queue's lock. */
struct ngpoll_queue_counters {
	u64 submitted;
	u64 completed;
	u64 doorbells;
	u64 backlogged;
};

struct ngpoll_queue {
	/* Every command uses these. */
	spinlock_t lock;	/* all that changes, here and in the slots */
	u16 depth;
	u16 sq_tail;
	u16 cq_head;
	u16 unannounced;	/* posted since the last submission doorbell */
	u16 in_flight;
	u8 phase;
	u8 state;
	bool polled;
	u8 caps;		/* NGPOLL_DMA_* */
	u16 unacknowledged;	/* reaped since the last completion doorbell */
	struct nvme_command *sq;
	struct nvme_completion *cq;
	struct ngpoll_slot *free;
	struct device *dma_dev;
	struct blk_plug *plug;	/* the one whose list holds @unplug */

	/* Every batch uses these. */
	struct ngpoll_slot *slots;	/* a power of two of them, so any ID finds one */
	u32 slot_mask;
	u32 __iomem *sq_doorbell;
	u32 __iomem *cq_doorbell;
	struct blk_plug_cb unplug;
	struct ngpoll_queue_counters counters;

	/* The rest is cold. */
	struct list_head backlog;
	struct ngpoll_spares spares;
	struct ngpoll_ctrl *ctrl;
	dma_addr_t sq_addr;
	dma_addr_t cq_addr;
	int vector;		/* unused while it is polled */
	u16 id;
	bool has_irq;
	bool on_device;		/* created, and not deleted since */
	bool dedicated;
	bool leased;
} ____cacheline_aligned;

/* No interrupt handler takes a polled queue's lock, so that one leaves interrupts on. */
static __always_inline unsigned long ngpoll_queue_lock(struct ngpoll_queue *q) __acquires(&q->lock)
{
	unsigned long flags = 0;

	if (likely(q->polled))
		spin_lock(&q->lock);
	else
		spin_lock_irqsave(&q->lock, flags);
	return flags;
}

static __always_inline void ngpoll_queue_unlock(struct ngpoll_queue *q, unsigned long flags)
	__releases(&q->lock)
{
	if (likely(q->polled))
		spin_unlock(&q->lock);
	else
		spin_unlock_irqrestore(&q->lock, flags);
}

static __always_inline void ngpoll_queue_acknowledge(struct ngpoll_queue *q)
{
	writel(q->cq_head, q->cq_doorbell);
	q->unacknowledged = 0;
	q->counters.doorbells++;
}

/* Tell the device of what has been posted. The caller holds the lock. */
static inline void ngpoll_queue_announce(struct ngpoll_queue *q)
{
	unsigned int posted = q->unannounced;

	if (!posted)
		return;
	/* Return completion entries only when the device could otherwise run out of them. */
	if (unlikely(q->in_flight + q->unacknowledged >= q->depth))
		ngpoll_queue_acknowledge(q);
	q->unannounced = 0;
	q->counters.doorbells++;
	q->counters.submitted += posted;
	/* writel() orders the stores to the ring before the doorbell that tells of them. */
	writel(q->sq_tail, q->sq_doorbell);
}

/* Put @slot in front of the free list @free, under its next generation. Returns the new list. */
static __always_inline struct ngpoll_slot *ngpoll_slot_free(struct ngpoll_slot *slot,
							    struct ngpoll_slot *free)
{
	slot->req = NULL;
	slot->id += NGPOLL_MAX_DEPTH;
	slot->next_free = free;
	return slot;
}

static __always_inline bool ngpoll_cqe_is_new(const struct nvme_completion *cqe, u8 phase)
{
	return !((le16_to_cpu(READ_ONCE(cqe->status)) ^ phase) & 1);
}

/* For a queue that is not dead. Without the lock this is a hint, which the next look corrects. */
static __always_inline bool ngpoll_queue_has_completion(const struct ngpoll_queue *q)
{
	return ngpoll_cqe_is_new(&q->cq[READ_ONCE(q->cq_head)], READ_ONCE(q->phase));
}

/* Takes no lock. An interrupt queue is left to its handler. */
static __always_inline bool ngpoll_queue_worth_polling(const struct ngpoll_queue *q)
{
	bool pending;

	/* The rings are freed a grace period after the queue's death. */
	rcu_read_lock_sched();
	pending = q->polled && READ_ONCE(q->state) != NGPOLL_QUEUE_DEAD &&
		  ngpoll_queue_has_completion(q);
	rcu_read_unlock_sched();
	return pending;
}

struct ngpoll_queue *ngpoll_queue_alloc(struct ngpoll_ctrl *ctrl, u16 id, u16 depth, int vector,
					bool polled);
int ngpoll_queue_set_polled(struct ngpoll_queue *q, bool polled);
int ngpoll_queue_request_irq(struct ngpoll_queue *q);
void ngpoll_queue_free_irq(struct ngpoll_queue *q);
void ngpoll_queue_free_rings(struct ngpoll_queue *q);
void ngpoll_queue_free(struct ngpoll_queue *q);

int ngpoll_queue_submit(struct ngpoll_queue *q, struct ngpoll_cmd *cmd);
struct ngpoll_request *ngpoll_queue_poll(struct ngpoll_queue *q, const void *poller);
void ngpoll_queue_withdraw(struct ngpoll_queue *q, const struct ngpoll_file *file);

/* For these, the caller holds the lock. */
void ngpoll_queue_reap(struct ngpoll_queue *q);
void ngpoll_queue_mark_held(struct ngpoll_queue *q);

enum ngpoll_queue_health {
	NGPOLL_QUEUE_MOVING,
	NGPOLL_QUEUE_SLOW,	/* a command has been in flight since the last check */
	NGPOLL_QUEUE_OVERDUE,
};

enum ngpoll_queue_health ngpoll_queue_check(struct ngpoll_queue *q);

void ngpoll_queue_pause(struct ngpoll_queue *q);
bool ngpoll_queue_reap_idle(struct ngpoll_queue *q);
void ngpoll_queue_rewind(struct ngpoll_queue *q);
void ngpoll_queue_resume(struct ngpoll_queue *q);
void ngpoll_queue_close(struct ngpoll_queue *q);
void ngpoll_queue_cancel(struct ngpoll_queue *q);

#endif
