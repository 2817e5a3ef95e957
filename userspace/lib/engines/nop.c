// SPDX-License-Identifier: GPL-2.0
/* io_uring no-ops: the floor under every io_uring engine. No data moves. */
#include "ring.h"

static int open_nothing(struct ngpoll_ns *ns, __maybe_unused struct ngpoll_error *error)
{
	ns->info.path = "nop";
	ns->info.block_size = 512;
	ns->info.blocks = 1ULL << 32;
	ns->info.max_transfer = NGPOLL_MAX_BUFFER_BYTES;
	ns->info.no_polling = "no-ops have nothing to poll.";
	return 0;
}

static int create(struct ngpoll_queue *q)
{
	q->flags &= ~(NGPOLL_QUEUE_REGISTER_FILES | NGPOLL_QUEUE_REGISTER_BUFFER);
	return ngpoll_ring_create(q, 0);
}

static void stage_nop(struct io_uring *ring, uint64_t user_data)
{
	struct io_uring_sqe *sqe = ring_sqe(ring, 0, false);

	io_uring_prep_nop(sqe);
	io_uring_sqe_set_data64(sqe, user_data);
	ring->sq.sqe_tail++;
}

static unsigned int prepare(struct ngpoll_queue *q, const struct ngpoll_io *ios, unsigned int count)
{
	struct io_uring *ring = &to_ring(q)->ring;
	unsigned int i;

	for (i = 0; i < count && checked_target(q, &ios[i]); i++)
		stage_nop(ring, ios[i].user_data);
	return i;
}

static int stage(struct ngpoll_queue *q, const struct request *request)
{
	stage_nop(&to_ring(q)->ring, request->user_data);
	return 0;
}

static struct ngpoll_completion convert(__maybe_unused struct ngpoll_queue *q,
					const struct io_uring_cqe *cqe)
{
	return (struct ngpoll_completion) { .user_data = cqe->user_data, .status = cqe->res };
}

static int reap(struct ngpoll_queue *q, struct ngpoll_completion *out, unsigned int min,
		unsigned int max)
{
	return ring_reap(q, out, min, max, false, convert);
}

const struct engine ngpoll_nop_engine = {
	.name = "nop",
	.queue_size = sizeof(struct ring_queue),
	.splits_io = true,
	.open = open_nothing,
	.create = create,
	.destroy = ngpoll_ring_destroy,
	.prepare = prepare,
	.stage = stage,
	.submit = ngpoll_ring_submit,
	.reap = reap,
	.descriptor = ngpoll_ring_descriptor,
};
