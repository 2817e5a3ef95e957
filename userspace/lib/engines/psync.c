// SPDX-License-Identifier: GPL-2.0
/* pread() and pwrite(): submitting runs the I/Os one after the other. */
#include <nvme/types.h>
#include <stdlib.h>
#include <unistd.h>

#include "engine.h"

struct pending {
	uint64_t user_data;
	struct iovec data;
	const struct iovec *vectors;	/* in place of @data, if not NULL */
	unsigned int nr_vectors;
	int64_t offset;
	int fd, rw_flags, status;
	uint8_t opcode;
};

/* The counters only grow; an I/O's place in the table is its number modulo the depth. */
struct psync_queue {
	struct ngpoll_queue q;
	struct pending *table;
	uint64_t prepared, run, reaped;
};

static int create(struct ngpoll_queue *q)
{
	struct psync_queue *pq = (void *)q;

	pq->table = calloc(q->depth, sizeof(*pq->table));
	return pq->table ? 0 : ngpoll_fail_memory(&q->error);
}

static void destroy(struct ngpoll_queue *q)
{
	free(((struct psync_queue *)q)->table);
}

static unsigned int prepare(struct ngpoll_queue *q, const struct ngpoll_io *ios, unsigned int count)
{
	struct psync_queue *pq = (void *)q;
	unsigned int i;

	for (i = 0; i < count; i++) {
		const struct ngpoll_io *io = &ios[i];
		const struct target *target = checked_target(q, io);

		if (!target)
			break;
		pq->table[pq->prepared++ % q->depth] = (struct pending) {
			.user_data = io->user_data,
			.data = { io->buffer, io_bytes(target, io) },
			.offset = io_offset(target, io->lba),
			.fd = target->fd,
			.opcode = io->op,
		};
	}
	return i;
}

static int stage(struct ngpoll_queue *q, const struct request *request)
{
	struct psync_queue *pq = (void *)q;

	pq->table[pq->prepared++ % q->depth] = (struct pending) {
		.user_data = request->user_data,
		.data = { request->cmd->data, request->cmd->data_bytes },
		.vectors = request->vectors,
		.nr_vectors = request->nr_vectors,
		.offset = request_offset(request),
		.fd = request->target->fd,
		.rw_flags = request_rw_flags(request),
		.opcode = request->cmd->opcode,
	};
	return 0;
}

static ssize_t call(const struct pending *io)
{
	bool reads = io->opcode == nvme_cmd_read;

	if (io->opcode == nvme_cmd_flush)
		return fdatasync(io->fd);
	if (io->vectors || io->rw_flags)
		return (reads ? preadv2 : pwritev2)(io->fd, io->vectors ?: &io->data,
						    io->nr_vectors ?: 1, io->offset, io->rw_flags);
	return reads ? pread(io->fd, io->data.iov_base, io->data.iov_len, io->offset) :
		       pwrite(io->fd, io->data.iov_base, io->data.iov_len, io->offset);
}

static void run(struct psync_queue *pq)
{
	while (pq->run < pq->prepared) {
		struct pending *pending = &pq->table[pq->run++ % pq->q.depth];
		ssize_t ret = TEMP_FAILURE_RETRY(call(pending));

		pending->status = transfer_status(ret < 0 ? -errno : ret, pending->data.iov_len);
	}
}

static int submit(struct ngpoll_queue *q)
{
	struct psync_queue *pq = (void *)q;

	run(pq);
	ngpoll_event_set(q, pq->reaped < pq->run);
	return 0;
}

static int reap(struct ngpoll_queue *q, struct ngpoll_completion *out,
		__maybe_unused unsigned int min, unsigned int max)
{
	struct psync_queue *pq = (void *)q;
	unsigned int i;

	run(pq);
	for (i = 0; i < max; i++) {
		const struct pending *pending = &pq->table[pq->reaped++ % q->depth];

		out[i] = (struct ngpoll_completion) {
			.user_data = pending->user_data,
			.status = pending->status,
		};
	}
	ngpoll_event_set(q, pq->reaped < pq->run);
	return max;
}

static int descriptor(struct ngpoll_queue *q)
{
	struct psync_queue *pq = (void *)q;
	int ret = q->event_fd < 0 ? ngpoll_event_create(q) : 0;

	ngpoll_event_set(q, pq->reaped < pq->run);
	return ret ?: q->event_fd;
}

const struct engine ngpoll_psync_engine = {
	.name = "psync",
	.queue_size = sizeof(struct psync_queue),
	.splits_io = true,
	.open = ngpoll_open_block,
	.create = create,
	.destroy = destroy,
	.prepare = prepare,
	.stage = stage,
	.submit = submit,
	.reap = reap,
	.descriptor = descriptor,
	.flush = ngpoll_flush_block,
};
