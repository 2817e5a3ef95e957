/* SPDX-License-Identifier: GPL-2.0 */
/* An io_uring, as the engines that are built on one use it. */
#ifndef NGPOLL_RING_H
#define NGPOLL_RING_H

#include <liburing.h>

#include "engine.h"

struct ring_queue {
	struct ngpoll_queue q;
	struct io_uring ring;
	bool has_ring;
	uint8_t sqe_flags;
};

static inline struct ring_queue *to_ring(struct ngpoll_queue *q)
{
	return (struct ring_queue *)q;
}

/* With registered files, this turns each target's fd into its index. */
int ngpoll_ring_create(struct ngpoll_queue *q, unsigned int setup_flags);
void ngpoll_ring_destroy(struct ngpoll_queue *q);
int ngpoll_ring_descriptor(struct ngpoll_queue *q);
int ngpoll_ring_submit(struct ngpoll_queue *q);
/* Submit, and look for @min completions. It may return with fewer. */
int ngpoll_ring_enter(struct ngpoll_queue *q, unsigned int min);

/* Only the queue's own buffer is registered with the io_uring. */
static inline bool uses_fixed_buffer(const struct ngpoll_queue *q, const struct ngpoll_cmd *cmd)
{
	return q->flags & NGPOLL_QUEUE_REGISTER_BUFFER && cmd->data_bytes &&
	       in_own_buffer(q, cmd->data, cmd->data_bytes);
}

/*
 * The ring is as deep as the queue, so there is always room, and nothing to
 * check for each entry. @big says that entries are of twice the usual size.
 */
static __always_inline struct io_uring_sqe *ring_sqe(const struct io_uring *ring, unsigned int i,
						     bool big)
{
	return &ring->sq.sqes[((ring->sq.sqe_tail + i) & ring->sq.ring_mask) << big];
}

typedef struct ngpoll_completion (*ring_convert_fn)(struct ngpoll_queue *q,
						    const struct io_uring_cqe *cqe);

static __always_inline int ring_reap(struct ngpoll_queue *q, struct ngpoll_completion *out,
				     unsigned int min, unsigned int max, bool big,
				     ring_convert_fn convert)
{
	struct io_uring *ring = &to_ring(q)->ring;
	const struct io_uring_cqe *cqes = ring->cq.cqes;
	unsigned int reaped = 0, mask = ring->cq.ring_mask;

	ngpoll_event_set(q, false);
	/* A polled ring does not poll while it holds completions, so take those and ask again. */
	do {
		unsigned int i, count, head = *ring->cq.khead;
		int ret = ngpoll_ring_enter(q, min - reaped);

		if (unlikely(ret))
			return reaped ? (int)reaped : ret;
		count = io_uring_cq_ready(ring);
		count = MIN(count, max - reaped);
		for (i = 0; i < count; i++)
			*out++ = convert(q, &cqes[((head + i) & mask) << big]);
		io_uring_cq_advance(ring, count);
		reaped += count;
	} while (reaped < min);
	if (unlikely(q->event_fd >= 0) && io_uring_cq_ready(ring))
		ngpoll_event_set(q, true);
	return reaped;
}

#endif
