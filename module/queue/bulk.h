/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Bulk commands: the batch ring's plain reads and writes, posted in a run under one hold of the
 * queue lock by code inlined into the ring's loop. Their data is mapped already. They share one
 * request, and a cookie tells them apart. Only the ring may poll the queue.
 */
#ifndef NGPOLL_BULK_H
#define NGPOLL_BULK_H

#include <linux/prefetch.h>

#include "queue/stats.h"

struct ngpoll_bulk {
	struct nvme_command *sqe;	/* the next SQ entry, for the caller to fill in and post */
	struct ngpoll_slot *free;
	u64 bytes;
	u64 base_weight;
	u8 last_opcode;			/* the SQ is not read back, since the device can write it */
};

/* Returns how many of @wanted (at least 1) commands may be posted before ngpoll_bulk_end(). */
static __always_inline unsigned int ngpoll_bulk_begin(struct ngpoll_queue *q,
						      struct ngpoll_bulk *bulk, u32 wanted,
						      bool counted)
{
	lockdep_assert_held(&q->lock);
	bulk->sqe = &q->sq[q->sq_tail];
	bulk->free = q->free;
	bulk->bytes = 0;
	bulk->base_weight = counted ? ngpoll_base_weight() : 0;
	if (unlikely(q->state != NGPOLL_QUEUE_OPEN || !q->free))
		return 0;
	if (wanted == 1)
		return 1;
	return min_t(u32, wanted, q->depth - max_t(u32, q->in_flight + 1, q->sq_tail));
}

/* The index of the slot that the next command will take. */
static __always_inline size_t ngpoll_bulk_slot(const struct ngpoll_queue *q,
					       const struct ngpoll_bulk *bulk)
{
	return bulk->free - q->slots;
}

static __always_inline void ngpoll_bulk_weigh(struct ngpoll_slot *slot, u8 opcode, u64 weight)
{
	slot->kind = opcode;
	slot->weight = weight;
}

/*
 * If ngpoll_bulk_reap() does not reap the command, q->end_bulk gets @owner with @cookie in it.
 * With a q->bulk_bdev, a caller that does not pass @counted must count the command itself.
 */
static __always_inline void ngpoll_bulk_post(struct ngpoll_bulk *bulk,
					     struct ngpoll_request *owner, u64 cookie,
					     struct ngpoll_premapped *premapped, u8 opcode, u64 len,
					     bool counted)
{
	struct ngpoll_slot *slot = bulk->free;

	bulk->sqe++->common.command_id = slot->id;
	bulk->free = slot->next_free;
	bulk->bytes += len;
	bulk->last_opcode = opcode;
	slot->req = owner;
	slot->map.cookie = cookie;
	slot->map.premapped = premapped;
	slot->clock = (struct ngpoll_slot_clock) {};
	if (counted)
		ngpoll_bulk_weigh(slot, opcode, bulk->base_weight + len);
}

/* The device learns of the @posted commands at the next ngpoll_queue_write_sq_db(). */
static __always_inline void ngpoll_bulk_end(struct ngpoll_queue *q,
					    const struct ngpoll_bulk *bulk, unsigned int posted,
					    bool counted)
{
	q->sq_tail += posted;
	if (unlikely(q->sq_tail == q->depth))
		q->sq_tail = 0;
	q->free = bulk->free;
	q->in_flight += posted;
	q->sq_pending += posted;
	q->counters.bytes += bulk->bytes;
	if (counted && q->bulk_bdev)
		ngpoll_stats_start(q->bulk_bdev, posted);
}

/* Stores one completion at @out, and returns the place for the next. */
typedef void *(*ngpoll_emit_fn)(void *out, u64 cookie, int status, u64 result);

/*
 * Reap up to @max of @owner's commands from a polled queue that is not dead. Stops where the CQ
 * wraps, at an error, and at a command of any other request. @lone is a constant that says that
 * @max is 1, and @counted says whether there is a q->bulk_bdev. Returns how many were reaped.
 */
static __always_inline unsigned int ngpoll_bulk_reap(struct ngpoll_queue *q,
						     const struct ngpoll_request *owner,
						     unsigned int max, ngpoll_emit_fn emit,
						     void *out, bool lone, bool counted)
{
	struct nvme_completion *cqe = &q->cq[q->cq_head];
	struct ngpoll_slot *slots = q->slots, *free = q->free;
	unsigned int reaped, mask = q->slot_mask, phase = q->phase;
	u16 generation = q->generation;

	lockdep_assert_held(&q->lock);
	if (max > 1)
		max = min_t(u32, max, q->depth - q->cq_head);
	if (counted)
		max = min(max, NGPOLL_MAX_WEIGHTS);
	for (reaped = 0; reaped < max; reaped++, cqe++) {
		struct ngpoll_slot *slot;
		unsigned int id;

		if (le16_to_cpu(READ_ONCE(cqe->status)) != phase || ngpoll_inject_armed())
			break;
		/* Load the phase tag before the rest of the entry, as reap() in queue.c does. */
		dma_rmb();
		id = ngpoll_inject_id(q->id, cqe);
		slot = &slots[id & mask];
		if (unlikely(slot->id != id || slot->req != owner))
			break;
		/* The device wrote the CQ, so each of its cache lines is a miss. */
		prefetch(cqe + L1_CACHE_BYTES / sizeof(*cqe));
		out = emit(out, slot->map.cookie, 0, le64_to_cpu(READ_ONCE(cqe->result.u64)));
		if (counted && lone)
			ngpoll_stats_end_lone(q->bulk_bdev, slot);
		else if (counted)
			q->bulk_sums[slot->kind] += slot->weight;
		free = ngpoll_slot_free(slot, free, generation);
	}
	if (lone && !reaped)
		return 0;

	q->free = free;
	q->in_flight -= reaped;
	q->cq_pending += reaped;
	q->counters.completed += reaped;
	if (unlikely(q->cq_head + reaped == q->depth)) {
		WRITE_ONCE(q->cq_head, 0);
		WRITE_ONCE(q->phase, phase ^ 1);
	} else {
		WRITE_ONCE(q->cq_head, q->cq_head + reaped);
	}
	if (counted && !lone)
		ngpoll_stats_flush_bulk(q);
	if (tracepoint_enabled(ngpoll_complete))
		ngpoll_trace_reaped(q, reaped);
	return reaped;
}

#endif
