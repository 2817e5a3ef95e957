// SPDX-License-Identifier: GPL-2.0
/* Reads and writes over io_uring, on a block device or a file. */
#include <nvme/types.h>
#include <stdlib.h>
#include <unistd.h>

#include "ring.h"

/* A completion carries only a byte count, so the expected one is kept here. */
struct pending {
	uint64_t user_data;
	union {
		ssize_t bytes;	/* or, for a no-op, the negative errno that it stands for */
		struct pending *next_free;
	};
};

struct uring_queue {
	struct ring_queue rq;
	struct pending *table;
	struct pending *free;
};

static int create(struct ngpoll_queue *q)
{
	struct uring_queue *uq = (void *)q;
	unsigned int i;

	uq->table = calloc(q->depth, sizeof(*uq->table));
	if (!uq->table)
		return ngpoll_fail_memory(&q->error);
	for (i = 1; i < q->depth; i++)
		uq->table[i - 1].next_free = &uq->table[i];
	uq->free = uq->table;
	return ngpoll_ring_create(q, 0);
}

static void destroy(struct ngpoll_queue *q)
{
	ngpoll_ring_destroy(q);
	free(((struct uring_queue *)q)->table);
}

static unsigned int prepare(struct ngpoll_queue *q, const struct ngpoll_io *ios, unsigned int count)
{
	bool fixed = q->flags & NGPOLL_QUEUE_REGISTER_BUFFER;
	uint8_t read_op = fixed ? IORING_OP_READ_FIXED : IORING_OP_READ;
	uint8_t write_op = fixed ? IORING_OP_WRITE_FIXED : IORING_OP_WRITE;
	struct uring_queue *uq = (void *)q;
	struct io_uring *ring = &uq->rq.ring;
	unsigned int i;

	for (i = 0; i < count; i++) {
		const struct ngpoll_io *io = &ios[i];
		const struct target *target = checked_target(q, io);
		struct io_uring_sqe *sqe = ring_sqe(ring, i, false);
		struct pending *pending = uq->free;

		if (!target)
			break;
		uq->free = pending->next_free;
		pending->user_data = io->user_data;
		pending->bytes = io_bytes(target, io);
		io_uring_prep_rw(io->op == NGPOLL_OP_READ ? read_op : write_op, sqe, target->fd,
				 io->buffer, pending->bytes, io_offset(target, io->lba));
		io_uring_sqe_set_flags(sqe, uq->rq.sqe_flags);
		sqe->rw_flags = 0;
		io_uring_sqe_set_data(sqe, pending);
	}
	ring->sq.sqe_tail += i;
	return i;
}

/* A polled io_uring takes no fsync. So this waits for the flush, and a no-op brings its result. */
static ssize_t fill_flush(struct ngpoll_queue *q, const struct target *target,
			  struct io_uring_sqe *sqe)
{
	if (!(q->flags & NGPOLL_QUEUE_POLLED)) {
		io_uring_prep_fsync(sqe, target->fd, IORING_FSYNC_DATASYNC);
		io_uring_sqe_set_flags(sqe, to_ring(q)->sqe_flags);
		return 0;
	}
	io_uring_prep_nop(sqe);
	return fdatasync(q->namespaces[target - q->targets]->fd) ? -errno : 0;
}

static ssize_t fill_transfer(struct ngpoll_queue *q, const struct request *request,
			     struct io_uring_sqe *sqe)
{
	const struct ngpoll_cmd *cmd = request->cmd;
	bool reads = cmd->opcode == nvme_cmd_read;
	int op = reads ? IORING_OP_READ : IORING_OP_WRITE;

	if (request->nr_vectors)
		op = reads ? IORING_OP_READV : IORING_OP_WRITEV;
	else if (uses_fixed_buffer(q, cmd))
		op = reads ? IORING_OP_READ_FIXED : IORING_OP_WRITE_FIXED;
	io_uring_prep_rw(op, sqe, request->target->fd,
			 request->nr_vectors ? (const void *)request->vectors : cmd->data,
			 request->nr_vectors ?: cmd->data_bytes, request_offset(request));
	io_uring_sqe_set_flags(sqe, to_ring(q)->sqe_flags);
	sqe->rw_flags = request_rw_flags(request);
	return cmd->data_bytes;
}

static int stage(struct ngpoll_queue *q, const struct request *request)
{
	struct uring_queue *uq = (void *)q;
	struct io_uring_sqe *sqe = ring_sqe(&uq->rq.ring, 0, false);
	struct pending *pending = uq->free;

	uq->free = pending->next_free;
	*sqe = (struct io_uring_sqe) {};
	pending->user_data = request->user_data;
	pending->bytes = request->cmd->opcode == nvme_cmd_flush ?
			 fill_flush(q, request->target, sqe) : fill_transfer(q, request, sqe);
	io_uring_sqe_set_data(sqe, pending);
	uq->rq.ring.sq.sqe_tail++;
	return 0;
}

static struct ngpoll_completion convert(struct ngpoll_queue *q, const struct io_uring_cqe *cqe)
{
	struct pending *pending = io_uring_cqe_get_data(cqe);
	int status = transfer_status(cqe->res, pending->bytes);
	struct uring_queue *uq = (void *)q;

	if (unlikely(status) && pending->bytes < 0)
		status = pending->bytes;
	pending->next_free = uq->free;
	uq->free = pending;
	return (struct ngpoll_completion) { .user_data = pending->user_data, .status = status };
}

static int reap(struct ngpoll_queue *q, struct ngpoll_completion *out, unsigned int min,
		unsigned int max)
{
	return ring_reap(q, out, min, max, false, convert);
}

const struct engine ngpoll_uring_engine = {
	.name = "uring",
	.queue_size = sizeof(struct uring_queue),
	.splits_io = true,
	.open = ngpoll_open_block,
	.create = create,
	.destroy = destroy,
	.prepare = prepare,
	.stage = stage,
	.submit = ngpoll_ring_submit,
	.reap = reap,
	.descriptor = ngpoll_ring_descriptor,
	.flush = ngpoll_flush_block,
};
