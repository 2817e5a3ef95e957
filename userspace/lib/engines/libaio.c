// SPDX-License-Identifier: GPL-2.0
/* Linux's older asynchronous interface. */
#include <libaio.h>
#include <stdlib.h>

#include "engine.h"
#include "sysfs.h"

struct pending {
	struct iocb iocb;
	uint64_t user_data;
	struct pending *next;
	int status;
};

struct aio_queue {
	struct ngpoll_queue q;
	io_context_t context;
	struct pending *table;
	struct pending *free;
	struct pending *rejected;	/* by io_submit(), and so never in the kernel */
	struct iocb **staged;
	unsigned int nr_staged;
	struct io_event *events;
};

static int create(struct ngpoll_queue *q)
{
	struct aio_queue *aq = (void *)q;
	unsigned int i;
	int ret;

	aq->table = calloc(q->depth, sizeof(*aq->table));
	aq->staged = calloc(q->depth, sizeof(*aq->staged));
	aq->events = calloc(q->depth, sizeof(*aq->events));
	if (!aq->table || !aq->staged || !aq->events)
		return ngpoll_fail_memory(&q->error);
	for (i = 1; i < q->depth; i++)
		aq->table[i - 1].next = &aq->table[i];
	aq->free = aq->table;

	ret = io_setup(q->depth, &aq->context);
	if (ret)
		return ngpoll_fail(&q->error, -ret,
				   "cannot set up an aio context of depth %u: %s. %lld of the %lld events that sysctl fs.aio-max-nr allows are taken.",
				   q->depth, strerror(-ret),
				   ngpoll_sysfs_number("/proc/sys/fs", "aio-nr", 0),
				   ngpoll_sysfs_number("/proc/sys/fs", "aio-max-nr", 0));
	return 0;
}

static void destroy(struct ngpoll_queue *q)
{
	struct aio_queue *aq = (void *)q;

	if (aq->context)
		io_destroy(aq->context);
	free(aq->events);
	free(aq->staged);
	free(aq->table);
}

static unsigned int prepare(struct ngpoll_queue *q, const struct ngpoll_io *ios, unsigned int count)
{
	struct aio_queue *aq = (void *)q;
	unsigned int i;

	for (i = 0; i < count; i++) {
		const struct ngpoll_io *io = &ios[i];
		const struct target *target = checked_target(q, io);
		struct pending *pending = aq->free;
		struct iocb *iocb = &pending->iocb;

		if (!target)
			break;
		aq->free = pending->next;
		pending->user_data = io->user_data;
		iocb->aio_fildes = target->fd;
		iocb->aio_lio_opcode = io->op == NGPOLL_OP_READ ? IO_CMD_PREAD : IO_CMD_PWRITE;
		iocb->u.c.buf = io->buffer;
		iocb->u.c.nbytes = io_bytes(target, io);
		iocb->u.c.offset = io_offset(target, io);
		aq->staged[aq->nr_staged++] = iocb;
	}
	return i;
}

static int submit(struct ngpoll_queue *q)
{
	struct aio_queue *aq = (void *)q;
	unsigned int sent = 0;

	while (sent < aq->nr_staged) {
		int ret = io_submit(aq->context, aq->nr_staged - sent, &aq->staged[sent]);
		struct pending *first = (struct pending *)aq->staged[sent];

		if (likely(ret > 0)) {
			sent += ret;
			continue;
		}
		first->status = ret ?: -EIO;
		first->next = aq->rejected;
		aq->rejected = first;
		sent++;
	}
	aq->nr_staged = 0;
	return 0;
}

static struct ngpoll_completion finish(struct aio_queue *aq, struct pending *pending, int status)
{
	pending->next = aq->free;
	aq->free = pending;
	return (struct ngpoll_completion) { .user_data = pending->user_data, .status = status };
}

static int reap(struct ngpoll_queue *q, struct ngpoll_completion *out, unsigned int min,
		unsigned int max)
{
	struct aio_queue *aq = (void *)q;
	unsigned int reaped = 0;

	submit(q);
	while (unlikely(aq->rejected) && reaped < max) {
		struct pending *pending = aq->rejected;

		aq->rejected = pending->next;
		out[reaped++] = finish(aq, pending, pending->status);
	}
	do {
		int i, count = io_getevents(aq->context, min - MIN(min, reaped), max - reaped,
					    aq->events, NULL);

		if (count < 0 && count != -EINTR)
			return reaped ? (int)reaped :
			       ngpoll_fail(&q->error, -count, "io_getevents failed: %s.",
					   strerror(-count));
		for (i = 0; i < count; i++) {
			const struct io_event *event = &aq->events[i];

			out[reaped++] = finish(aq, (struct pending *)event->obj,
					       transfer_status((long)event->res,
							       event->obj->u.c.nbytes));
		}
	} while (reaped < min);
	return reaped;
}

const struct engine ngpoll_libaio_engine = {
	.name = "libaio",
	.queue_size = sizeof(struct aio_queue),
	.splits_io = true,
	.open = ngpoll_open_block,
	.create = create,
	.destroy = destroy,
	.prepare = prepare,
	.submit = submit,
	.reap = reap,
	.flush = ngpoll_flush_block,
};
