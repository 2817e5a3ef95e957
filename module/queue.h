/* SPDX-License-Identifier: GPL-2.0 */
/* A hardware queue pair. Nothing outside queue.c touches its rings or doorbells. */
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

#define NGPOLL_NO_VECTOR	(-1)

enum ngpoll_queue_state {
	NGPOLL_QUEUE_OPEN,
	NGPOLL_QUEUE_BACKLOGGED,	/* new commands wait behind older ones */
	NGPOLL_QUEUE_PAUSED,		/* new commands wait for ngpoll_queue_resume() */
	NGPOLL_QUEUE_CLOSED,		/* new commands fail; the device may still complete */
	NGPOLL_QUEUE_DEAD,		/* nothing is in flight, and the rings may be gone */
};

struct ngpoll_slot;

/* They change once for each batch, under the queue's lock. */
struct ngpoll_queue_counters {
	u64 submitted;
	u64 completed;
	u64 doorbells;
	u64 backlogged;
	u64 polled;	/* 0 or 1 */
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
	struct ngpoll_slot *slots;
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
	int vector;
	u16 id;
	bool has_irq;
} ____cacheline_aligned;

struct ngpoll_queue *ngpoll_queue_alloc(struct ngpoll_ctrl *ctrl, u16 id, u16 depth, int vector);
int ngpoll_queue_request_irq(struct ngpoll_queue *q);
void ngpoll_queue_free_irq(struct ngpoll_queue *q);
void ngpoll_queue_free_rings(struct ngpoll_queue *q);
void ngpoll_queue_free(struct ngpoll_queue *q);

int ngpoll_queue_submit(struct ngpoll_queue *q, struct ngpoll_cmd *cmd);
struct ngpoll_request *ngpoll_queue_poll(struct ngpoll_queue *q, const void *poller);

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
