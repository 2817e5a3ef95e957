// SPDX-License-Identifier: GPL-2.0
/* pread() and pwrite(): submitting runs the I/Os one after the other. */
#include <stdlib.h>
#include <unistd.h>

#include "engine.h"

struct pending {
	struct ngpoll_io io;
	int status;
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

	for (i = 0; i < count && checked_target(q, &ios[i]); i++)
		pq->table[pq->prepared++ % q->depth].io = ios[i];
	return i;
}

static int transfer(const struct target *target, const struct ngpoll_io *io)
{
	size_t bytes = io_bytes(target, io);
	off_t offset = io_offset(target, io);
	ssize_t ret;

	if (io->op == NGPOLL_OP_READ)
		ret = TEMP_FAILURE_RETRY(pread(target->fd, io->buffer, bytes, offset));
	else
		ret = TEMP_FAILURE_RETRY(pwrite(target->fd, io->buffer, bytes, offset));
	return transfer_status(ret < 0 ? -errno : ret, bytes);
}

static int submit(struct ngpoll_queue *q)
{
	struct psync_queue *pq = (void *)q;

	while (pq->run < pq->prepared) {
		struct pending *pending = &pq->table[pq->run++ % q->depth];

		pending->status = transfer(&q->targets[pending->io.ns], &pending->io);
	}
	return 0;
}

static int reap(struct ngpoll_queue *q, struct ngpoll_completion *out,
		__maybe_unused unsigned int min, unsigned int max)
{
	struct psync_queue *pq = (void *)q;
	unsigned int i;

	submit(q);
	for (i = 0; i < max; i++) {
		const struct pending *pending = &pq->table[pq->reaped++ % q->depth];

		out[i] = (struct ngpoll_completion) {
			.user_data = pending->io.user_data,
			.status = pending->status,
		};
	}
	return max;
}

const struct engine ngpoll_psync_engine = {
	.name = "psync",
	.queue_size = sizeof(struct psync_queue),
	.splits_io = true,
	.open = ngpoll_open_block,
	.create = create,
	.destroy = destroy,
	.prepare = prepare,
	.submit = submit,
	.reap = reap,
	.flush = ngpoll_flush_block,
};
