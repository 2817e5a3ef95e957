// SPDX-License-Identifier: GPL-2.0
/* A kick's work: sending the ring's new entries, and reaping. */
#include "batch/plain.h"

static_assert(sizeof(struct ngpoll_ring_completion) == 24);

/* As ngpoll_batch_post_leading(), for one entry, where setting up a run would cost more. */
static __always_inline bool post_lone(struct ngpoll_batch *ring, struct ngpoll_queue *q)
{
	const struct ngpoll_ring_entry *entry;
	struct block_device *disk;
	struct ngpoll_bulk bulk;

	ngpoll_batch_settle(ring);
	if (unlikely(ring->file.partition))
		return false;
	disk = ngpoll_stats_settle_bulk(q, &ring->file);
	if (unlikely(!ngpoll_bulk_begin(q, &bulk, 1, false)))
		return false;
	entry = ngpoll_batch_next(ring);
	if (unlikely(q->caps & NGPOLL_DMA_SGL ?
		     !ngpoll_batch_post_plain(ring, &bulk, entry, true, false, false) :
		     !ngpoll_batch_post_plain(ring, &bulk, entry, false, false, false)))
		return false;
	if (disk)
		ngpoll_bulk_weigh(q->free, bulk.last_opcode, ngpoll_base_weight() + bulk.bytes);
	ngpoll_bulk_end(q, &bulk, 1, false);
	WRITE_ONCE(ring->sq_head, ring->sq_head + 1);
	if (disk)
		bdev_add_in_flight(disk, 1);
	return true;
}

static __always_inline u32 reap_bulk(struct ngpoll_batch *ring, struct ngpoll_queue *q, bool lone,
				     bool counted)
{
	u32 first = ring->cq_tail & (ring->entries - 1);
	u32 reaped = ngpoll_bulk_reap(q, &ring->bulk, lone ? 1 : ring->entries - first,
				      ngpoll_batch_emit, &ring->cq[first], lone, counted);

	if (lone && !reaped)
		return 0;
	ring->cq_tail += reaped;
	WRITE_ONCE(ring->ended, ring->ended + reaped);
	/* Publishes the completions, and the data, to the process. */
	smp_store_release(&ring->shared->cq_tail, ring->cq_tail);
	return reaped;
}

static noinline void reap_polled(struct ngpoll_batch *ring)
{
	struct ngpoll_queue *q = ring->q;
	u32 reaped;

	do {
		reaped = q->bulk_bdev ? reap_bulk(ring, q, false, true) :
					reap_bulk(ring, q, false, false);
	} while (reaped && unlikely(ngpoll_queue_has_completion(q)));
	if (unlikely(!reaped || q->state == NGPOLL_QUEUE_BACKLOGGED))
		ngpoll_queue_reap(q);
}

/* Returns the ring's new cq_tail. */
static __always_inline u32 reap_and_unlock(struct ngpoll_batch *ring, struct ngpoll_queue *q,
					   bool polled, unsigned long flags)
{
	struct ngpoll_batch_cmd *to_finish;
	u32 tail;

	if (polled) {
		bool lone = q->state == NGPOLL_QUEUE_OPEN && q->in_flight == 1;

		if (!(lone && reap_bulk(ring, q, true, q->bulk_bdev)) &&
		    q->state != NGPOLL_QUEUE_DEAD && ngpoll_queue_has_completion(q))
			reap_polled(ring);
	}
	WRITE_ONCE(ring->shared->peek, polled ? ngpoll_peek_word(q) : 0);
	to_finish = ring->to_finish;
	if (unlikely(to_finish)) {
		ring->to_finish = NULL;
		ngpoll_queue_unlock_as(q, polled, flags);
		return ngpoll_batch_finish_general(ring, to_finish);
	}
	tail = ring->cq_tail;
	ngpoll_queue_unlock_as(q, polled, flags);
	return tail;
}

static __always_inline int submit(struct ngpoll_batch *ring, struct ngpoll_queue *q, bool polled)
{
	unsigned long flags = ngpoll_queue_lock_as(q, polled);
	u32 cq_head;
	int left = ngpoll_batch_takeable(ring, &cq_head);

	if (unlikely(left < 0)) {
		ngpoll_queue_unlock_as(q, polled, flags);
		return left;
	}
	if (left) {
		left = left == 1 && post_lone(ring, q) ? 0 : ngpoll_batch_post_leading(ring, left);
		if (unlikely(left)) {
			ngpoll_queue_unlock_as(q, polled, flags);
			ngpoll_batch_submit_mixed(ring, left);
			flags = ngpoll_queue_lock_as(q, polled);
		}
		ngpoll_queue_write_sq_db(q);
		/* The process may reuse the entries once it sees this. */
		smp_store_release(&ring->shared->sq_head, ring->sq_head);
	}
	return min(reap_and_unlock(ring, q, polled, flags) - cq_head, ring->entries);
}

static noinline int submit_with_interrupts(struct ngpoll_batch *ring)
{
	return submit(ring, ring->q, false);
}

/**
 * ngpoll_batch_submit() - Send the ring's new entries, and reap.
 * @ring: the ring
 * @min_complete: how many unread completions to wait for
 *
 * Context: Process context, with the credentials that the commands are sent under.
 * Return: how many completions are unread, -EINVAL for impossible indices, or
 * -ERESTARTNOHAND from the wait.
 */
long ngpoll_batch_submit(struct ngpoll_batch *ring, unsigned long min_complete)
{
	struct ngpoll_queue *q = ring->q;
	long unread = likely(q->polled) ? submit(ring, q, true) : submit_with_interrupts(ring);

	if (likely((unsigned long)unread >= min_complete) || unread < 0)
		return unread;
	return ngpoll_kick_wait(ring, min_t(unsigned long, min_complete, U32_MAX));
}

/* Process context, of any task. Returns how many completions are unread. */
int ngpoll_batch_reap(struct ngpoll_batch *ring)
{
	struct ngpoll_queue *q = ring->q;
	bool polled = q->polled;
	unsigned long flags = ngpoll_queue_lock_as(q, polled);
	/* Once the lock is dropped, another thread may read past the tail that was returned. */
	u32 cq_head = READ_ONCE(ring->shared->cq_head);

	return min(reap_and_unlock(ring, q, polled, flags) - cq_head, ring->entries);
}
