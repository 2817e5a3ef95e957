/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The part of a queue that is compiled into its caller's loop: runs of commands
 * whose data is mapped already. All of them share one request, and a cookie tells
 * them apart. Nobody else may poll the queue. The caller holds its lock throughout.
 */
#ifndef NGPOLL_BURST_H
#define NGPOLL_BURST_H

#include <linux/prefetch.h>

#include "queue.h"

struct ngpoll_burst {
	struct nvme_command *sqe;	/* the caller fills it in, and then posts it */
	struct ngpoll_slot *free;
};

/* Returns how many of @wanted commands, from 1 up, may be posted before ngpoll_burst_end(). */
static __always_inline unsigned int ngpoll_burst_begin(struct ngpoll_queue *q,
						       struct ngpoll_burst *burst, u32 wanted)
{
	burst->sqe = &q->sq[q->sq_tail];
	burst->free = q->free;
	if (unlikely(q->state != NGPOLL_QUEUE_OPEN || !q->free))
		return 0;
	if (wanted == 1)
		return 1;
	return min_t(u32, wanted, q->depth - max_t(u32, q->in_flight + 1, q->sq_tail));
}

/* If somebody else reaps the command, @end finds @cookie in @owner. */
static __always_inline void ngpoll_burst_post(struct ngpoll_burst *burst,
					      struct ngpoll_request *owner, ngpoll_end_fn end,
					      u64 cookie, struct ngpoll_premapped *held)
{
	struct ngpoll_slot *slot = burst->free;

	burst->sqe++->common.command_id = slot->id;
	burst->free = slot->next_free;
	slot->req = owner;
	slot->end = end;
	slot->map.cookie = cookie;
	slot->map.held = held;
	slot->map.holds = true;
	slot->clock = (struct ngpoll_slot_clock) {};
}

/* ngpoll_queue_announce() then tells the device of the @posted commands. */
static __always_inline void ngpoll_burst_end(struct ngpoll_queue *q,
					     const struct ngpoll_burst *burst, unsigned int posted)
{
	q->sq_tail += posted;
	if (unlikely(q->sq_tail == q->depth))
		q->sq_tail = 0;
	q->free = burst->free;
	q->in_flight += posted;
	q->unannounced += posted;
}

/* Stores one completion at @out, and returns the place for the next. */
typedef void *(*ngpoll_emit_fn)(void *out, u64 cookie, int status, u64 result);

/*
 * Reap up to @max of @owner's commands from a polled queue that is not dead.
 * Stops at the ring's end, and at anybody else's command. Returns how many it reaped.
 */
static __always_inline unsigned int ngpoll_burst_reap(struct ngpoll_queue *q,
						      const struct ngpoll_request *owner,
						      unsigned int max, ngpoll_emit_fn emit,
						      void *out)
{
	const struct nvme_completion *cqe = &q->cq[q->cq_head];
	struct ngpoll_slot *slots = q->slots, *free = q->free;
	unsigned int reaped, mask = q->slot_mask, phase = q->phase;
	u16 generation = q->generation;

	if (max > 1)
		max = min_t(u32, max, q->depth - q->cq_head);
	for (reaped = 0; reaped < max; reaped++, cqe++) {
		unsigned int id, status = le16_to_cpu(READ_ONCE(cqe->status)) ^ phase;
		struct ngpoll_slot *slot;

		if (status & 1 || ngpoll_inject_armed())
			break;
		/* The phase tag before the rest of the entry, as in the queue's own reaping. */
		dma_rmb();
		id = ngpoll_inject_id(q, cqe);
		slot = &slots[id & mask];
		if (unlikely(slot->id != id || slot->req != owner))
			break;
		/* The device wrote the ring, so each of its lines is a miss. */
		prefetch(cqe + L1_CACHE_BYTES / sizeof(*cqe));
		out = emit(out, slot->map.cookie, status >> 1,
			   le64_to_cpu(READ_ONCE(cqe->result.u64)));
		free = ngpoll_slot_free(slot, free, generation);
	}

	q->free = free;
	q->in_flight -= reaped;
	q->unacknowledged += reaped;
	q->counters.completed += reaped;
	if (unlikely(q->cq_head + reaped == q->depth)) {
		WRITE_ONCE(q->cq_head, 0);
		WRITE_ONCE(q->phase, phase ^ 1);
	} else {
		WRITE_ONCE(q->cq_head, q->cq_head + reaped);
	}
	if (tracepoint_enabled(ngpoll_complete))
		ngpoll_trace_reaped(q, reaped);
	return reaped;
}

#endif
