// SPDX-License-Identifier: GPL-2.0
/* Posting and reaping commands. */
#include <linux/prefetch.h>

#include "cmd/premapped.h"
#include "queue/post.h"

static_assert(sizeof(struct nvme_command) == 64 && sizeof(struct nvme_completion) == 16);
static_assert(offsetofend(struct ngpoll_slot, nsid) <= 64);
/* Lock debugging makes the lock alone larger than a cache line. */
static_assert(sizeof(spinlock_t) > 4 || offsetofend(struct ngpoll_queue, plug) <= 64);

noinline void ngpoll_queue_write_sq_db_now(struct ngpoll_queue *q)
{
	ngpoll_queue_write_sq_db(q);
}

/* Send a checked command unless it would have to wait. After false, the caller still owns it. */
bool ngpoll_queue_try_submit(struct ngpoll_queue *q, struct ngpoll_cmd *cmd)
{
	unsigned long flags = ngpoll_queue_lock(q);

	if (likely(q->state == NGPOLL_QUEUE_OPEN && q->free && !ngpoll_queue_post(q, cmd))) {
		ngpoll_queue_write_sq_db_or_defer(q);
		ngpoll_queue_unlock(q, flags);
		return true;
	}
	ngpoll_queue_unlock(q, flags);
	return false;
}

/**
 * ngpoll_queue_submit_chain() - Send commands that bring their own backlog entries.
 * @q: the queue
 * @first: embedded entries of disks, linked by their next field; may be NULL
 * @last: no more commands follow, so write the SQ doorbell
 *
 * Each command ends exactly once, possibly before this returns.
 *
 * Context: Process context. Never sleeps.
 */
void ngpoll_queue_submit_chain(struct ngpoll_queue *q, struct ngpoll_waiting *first, bool last)
{
	unsigned long flags = ngpoll_queue_lock(q);

	while (first && likely(q->state == NGPOLL_QUEUE_OPEN && q->free &&
			       !ngpoll_queue_post(q, &first->cmd)))
		first = first->next;
	if (unlikely(first))
		ngpoll_queue_join_chain(q, first, NULL);
	else if (last)
		ngpoll_queue_write_sq_db(q);
	ngpoll_queue_unlock(q, flags);
}

/* Unmap the slot's data and free the slot. Returns the slot's request. */
static __always_inline struct ngpoll_request *retire(struct ngpoll_queue *q,
						     struct ngpoll_slot *slot)
{
	struct ngpoll_request *req = slot->req;

	if (slot->kind)
		ngpoll_stats_end_slot(q, slot);
	ngpoll_queue_unmap(q, &slot->map);
	q->free = ngpoll_slot_free(slot, q->free, q->generation);
	q->in_flight--;
	return req;
}

/* @slot has just been retired. */
static void tell_owner(const struct ngpoll_queue *q, const struct ngpoll_slot *slot,
		       struct ngpoll_request *req, ngpoll_end_fn end)
{
	if (req->owns == NGPOLL_OWNS_COOKIE) {
		req->cookie = slot->map.cookie;
		end = q->end_bulk;
	}
	end(req);
}

static noinline void ignore(struct ngpoll_queue *q, unsigned int id)
{
	dev_warn_ratelimited(&q->ctrl->dev,
			     "queue %u: ignoring a completion for unknown command %#x\n", q->id,
			     id);
}

/* An interrupt's pass makes one list, for the first end function that takes lists. */
static __always_inline bool joins_chain(const struct ngpoll_request *req, ngpoll_end_fn end,
					ngpoll_end_fn *chain)
{
	if (!req->chains)
		return false;
	*chain = *chain ?: end;
	return *chain == end;
}

/* Ends a command, or links it at @last for @poller or @chain. Returns the list's new end. */
static __always_inline struct ngpoll_request **take(struct ngpoll_queue *q, unsigned int id,
						    const struct nvme_completion *cqe,
						    const void *poller, ngpoll_end_fn *chain,
						    struct ngpoll_request **last)
{
	struct ngpoll_slot *slot = &q->slots[id & q->slot_mask];
	struct ngpoll_request *req;
	ngpoll_end_fn end;

	if (unlikely(slot->id != id || !slot->req)) {
		ignore(q, id);
		return last;
	}
	end = slot->end;
	req = retire(q, slot);
	req->status = le16_to_cpu(READ_ONCE(cqe->status)) >> 1;
	req->result = le64_to_cpu(READ_ONCE(cqe->result.u64));
	if (unlikely(req->status))
		q->counters.errors++;
	if (unlikely(chain ? !joins_chain(req, end, chain) : slot->poller != poller)) {
		tell_owner(q, slot, req, end);
		return last;
	}
	*last = req;
	return &req->next;
}

/* The driver's own commands are sent during a pause, since whoever paused may wait for one. */
static noinline void refill(struct ngpoll_queue *q)
{
	if (q->state == NGPOLL_QUEUE_BACKLOGGED ||
	    (q->state == NGPOLL_QUEUE_PAUSED && !list_empty(&q->backlog.own)))
		ngpoll_queue_run_backlog(q);
}

static __always_inline struct ngpoll_request *reap(struct ngpoll_queue *q, const void *poller,
						   ngpoll_end_fn *chain)
{
	unsigned int left, reaped, head = q->cq_head;
	struct nvme_completion *next = &q->cq[head];
	struct ngpoll_request *mine, **last = &mine;
	const struct nvme_completion *cqe;

	lockdep_assert_held(&q->lock);
	/* Nothing is posted meanwhile, so only a faulty device could fill a whole lap of the CQ. */
	for (left = q->depth; left && ngpoll_cqe_is_new(next, q->phase); left--) {
		unsigned int id;

		/*
		 * Load the phase tag before the rest of the entry. The device makes the
		 * tag visible last; without this we could pair it with the last lap's ID.
		 */
		dma_rmb();
		cqe = next;
		id = ngpoll_inject_id(q->id, next++);
		if (unlikely(++head == q->depth)) {
			next = q->cq;
			head = 0;
			WRITE_ONCE(q->phase, q->phase ^ 1);
		}
		/* If the next entry is stale this fetches a wrong line, which is harmless. */
		prefetchw(&q->slots[READ_ONCE(next->command_id) & q->slot_mask]);
		if (!ngpoll_inject_hides(q->id, &q->replay, cqe))
			last = take(q, id, cqe, poller, chain, last);
	}
	cqe = ngpoll_inject_replay(&q->replay);
	if (cqe)
		last = take(q, cqe->command_id, cqe, poller, chain, last);
	*last = NULL;
	/* Pollers index the CQ by cq_head without the lock, so it must never be out of range. */
	WRITE_ONCE(q->cq_head, head);

	/* Only the CQ doorbell clears an interrupt. Polled queues defer it to a submission. */
	reaped = q->depth - left;
	q->cq_pending += reaped;
	q->counters.completed += reaped;
	if (tracepoint_enabled(ngpoll_complete))
		ngpoll_trace_reaped(q, reaped);
	if (q->bulk_bdev)
		ngpoll_stats_flush_bulk(q);
	if (!q->polled && reaped)
		ngpoll_queue_write_cq_db(q);
	if (unlikely(q->state != NGPOLL_QUEUE_OPEN))
		refill(q);
	ngpoll_cache_age(q);
	return mine;
}

void ngpoll_queue_reap(struct ngpoll_queue *q)
{
	static const char nobody;

	if (q->state != NGPOLL_QUEUE_DEAD)
		reap(q, &nobody, NULL);
}

static noinline struct ngpoll_request *reap_for_poller(struct ngpoll_queue *q, const void *poller)
{
	struct ngpoll_request *mine = NULL;

	spin_lock(&q->lock);
	if (likely(q->state != NGPOLL_QUEUE_DEAD))
		mine = reap(q, poller, NULL);
	spin_unlock(&q->lock);
	return mine;
}

/**
 * ngpoll_queue_poll() - Reap what has completed on a polled queue.
 * @q: the queue; an interrupt queue is left to its handler
 * @poller: who is polling, as given in the commands
 *
 * Context: Process context. Never sleeps or spins, and takes no lock if nothing is new.
 * Return: @poller's own ended requests, in order. Their end function is not
 * called; everybody else's is.
 */
struct ngpoll_request *ngpoll_queue_poll(struct ngpoll_queue *q, const void *poller)
{
	return ngpoll_queue_worth_polling(q) ? reap_for_poller(q, poller) : NULL;
}

irqreturn_t ngpoll_queue_irq(int irq, void *data)
{
	struct ngpoll_queue *q = data;
	unsigned long flags = ngpoll_queue_lock(q);
	bool ours = q->state != NGPOLL_QUEUE_DEAD && ngpoll_queue_has_completion(q);
	ngpoll_end_fn end = NULL;
	struct ngpoll_request *chain = ours ? reap(q, NULL, &end) : NULL;

	q->irq_lost = false;
	ngpoll_queue_unlock(q, flags);
	if (chain)
		end(chain);
	return IRQ_RETVAL(ours);
}

/* Set in_slot in every premapped buffer that a command in flight uses as a lasting mapping. */
void ngpoll_queue_mark_premapped(struct ngpoll_queue *q)
{
	struct ngpoll_slot *slot;

	lockdep_assert_held(&q->lock);
	if (!q->in_flight)
		return;
	ngpoll_for_each_busy_slot(q, slot)
		if (slot->req->owns != NGPOLL_OWNS_COOKIE && slot->map.source == NGPOLL_PREMAPPED)
			WRITE_ONCE(slot->map.premapped->in_slot, true);
}

void ngpoll_queue_pause(struct ngpoll_queue *q, u8 reason)
{
	unsigned long flags = ngpoll_queue_lock(q);

	q->pauses |= reason;
	if (q->state < NGPOLL_QUEUE_PAUSED)
		WRITE_ONCE(q->state, NGPOLL_QUEUE_PAUSED);
	ngpoll_queue_write_sq_db(q);
	ngpoll_queue_unlock(q, flags);
}

/* Is a command in flight for a namespace that @nsid covers? The event request does not count. */
bool ngpoll_queue_is_busy(struct ngpoll_queue *q, u32 nsid)
{
	struct ngpoll_slot *slot;

	lockdep_assert_held(&q->lock);
	if (!q->in_flight)
		return false;
	ngpoll_for_each_busy_slot(q, slot)
		if (!ngpoll_slot_awaits_event(q, slot) &&
		    ngpoll_nsid_covers(nsid, q->dedicated ? q->lease_nsid : slot->nsid))
			return true;
	return false;
}

/* Reap, and return true if no command is left in flight for a namespace that @nsid covers. */
bool ngpoll_queue_reap_idle(struct ngpoll_queue *q, u32 nsid)
{
	unsigned long flags = ngpoll_queue_lock(q);
	bool idle;

	ngpoll_queue_reap(q);
	idle = !ngpoll_queue_is_busy(q, nsid);
	ngpoll_queue_unlock(q, flags);
	return idle;
}

/* Also retries the commands that were waiting for a paused namespace. */
void ngpoll_queue_resume(struct ngpoll_queue *q, u8 reason)
{
	unsigned long flags = ngpoll_queue_lock(q);

	q->pauses &= ~reason;
	ngpoll_backlog_unpark_all(&q->backlog);
	if (q->state < NGPOLL_QUEUE_CLOSED)
		ngpoll_queue_run_backlog(q);
	ngpoll_queue_unlock(q, flags);
}

/* Refuse new commands, and fail all that have not reached the device. May sleep. */
void ngpoll_queue_close(struct ngpoll_queue *q)
{
	unsigned long flags = ngpoll_queue_lock(q);

	if (q->state < NGPOLL_QUEUE_CLOSED)
		WRITE_ONCE(q->state, NGPOLL_QUEUE_CLOSED);
	ngpoll_queue_write_sq_db(q);
	ngpoll_queue_unlock(q, flags);
	ngpoll_queue_withdraw_own(q, -ENODEV);
	ngpoll_queue_sweep(q);
}

/* The device must be unable to reach memory. */
static void end_in_flight(struct ngpoll_queue *q)
{
	struct ngpoll_slot *slot;

	lockdep_assert_held(&q->lock);
	ngpoll_queue_reap(q);
	ngpoll_for_each_busy_slot(q, slot) {
		ngpoll_end_fn end = slot->end;
		struct ngpoll_request *req = retire(q, slot);

		req->status = -EINTR;
		req->result = 0;
		tell_owner(q, slot, req, end);
	}
	ngpoll_stats_flush_bulk(q);
	ngpoll_cache_empty(q);
}

/* End the commands in flight on a closed queue, once the device can no longer access them. */
void ngpoll_queue_cancel(struct ngpoll_queue *q)
{
	unsigned long flags = ngpoll_queue_lock(q);

	end_in_flight(q);
	WRITE_ONCE(q->state, NGPOLL_QUEUE_DEAD);
	ngpoll_queue_unlock(q, flags);
}

/* Reset a paused queue's SQ and CQ, once the device has stopped using them. Keeps the backlog. */
void ngpoll_queue_rewind(struct ngpoll_queue *q)
{
	unsigned long flags = ngpoll_queue_lock(q);

	end_in_flight(q);
	ngpoll_inject_rewound(&q->replay);
	WRITE_ONCE(q->on_device, false);
	q->irq_lost = false;
	memset(q->cq, 0, q->depth * sizeof(*q->cq));
	WRITE_ONCE(q->cq_head, 0);
	WRITE_ONCE(q->phase, 1);
	q->sq_tail = 0;
	q->cq_pending = 0;
	ngpoll_queue_unlock(q, flags);
}

/* A bulk command does not record its opcode in the slot, which saves a store. */
const char *ngpoll_slot_name(const struct ngpoll_slot *slot, char *name)
{
	if (slot->req->owns == NGPOLL_OWNS_COOKIE)
		return "read or write";
	snprintf(name, NGPOLL_COMMAND_NAME_SIZE, "opcode 0x%02x", slot->opcode);
	return name;
}
