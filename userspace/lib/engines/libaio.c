// SPDX-License-Identifier: GPL-2.0
/* Linux's older asynchronous interface. */
#include <libaio.h>
#include <nvme/types.h>
#include <stdlib.h>

#include "engine.h"
#include "sysfs.h"

struct pending {
	struct iocb iocb;
	uint64_t user_data;
	size_t bytes;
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
	unsigned int silent;		/* I/Os from before the queue had its descriptor */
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

/* Returns the control block to fill in. Its flags are kept from one I/O to the next. */
static __always_inline struct iocb *add(struct aio_queue *aq, const struct target *target,
					uint64_t user_data, size_t bytes)
{
	struct pending *pending = aq->free;

	aq->free = pending->next;
	pending->user_data = user_data;
	pending->bytes = bytes;
	pending->iocb.aio_fildes = target->fd;
	aq->staged[aq->nr_staged++] = &pending->iocb;
	return &pending->iocb;
}

static unsigned int prepare(struct ngpoll_queue *q, const struct ngpoll_io *ios, unsigned int count)
{
	unsigned int i;

	for (i = 0; i < count; i++) {
		const struct ngpoll_io *io = &ios[i];
		const struct target *target = checked_target(q, io);
		struct iocb *iocb;

		if (!target)
			break;
		iocb = add((struct aio_queue *)q, target, io->user_data, io_bytes(target, io));
		iocb->aio_lio_opcode = io->op == NGPOLL_OP_READ ? IO_CMD_PREAD : IO_CMD_PWRITE;
		iocb->aio_rw_flags = 0;
		iocb->u.c.buf = io->buffer;
		iocb->u.c.nbytes = io_bytes(target, io);
		iocb->u.c.offset = io_offset(target, io->lba);
	}
	return i;
}

static int stage(struct ngpoll_queue *q, const struct request *request)
{
	const struct ngpoll_cmd *cmd = request->cmd;
	struct iocb *iocb = add((struct aio_queue *)q, request->target, request->user_data,
				cmd->data_bytes);
	bool reads = cmd->opcode == nvme_cmd_read;

	if (cmd->opcode == nvme_cmd_flush)
		iocb->aio_lio_opcode = IO_CMD_FDSYNC;
	else if (request->nr_vectors)
		iocb->aio_lio_opcode = reads ? IO_CMD_PREADV : IO_CMD_PWRITEV;
	else
		iocb->aio_lio_opcode = reads ? IO_CMD_PREAD : IO_CMD_PWRITE;
	iocb->aio_rw_flags = request_rw_flags(request);
	iocb->u.c.buf = request->nr_vectors ? (void *)request->vectors : cmd->data;
	iocb->u.c.nbytes = request->nr_vectors ?: cmd->data_bytes;
	iocb->u.c.offset = request_offset(request);
	return 0;
}

/* Signalling costs each I/O something, so it starts only when somebody asks. */
static int get_descriptor(struct ngpoll_queue *q)
{
	struct aio_queue *aq = (void *)q;
	struct pending *pending;

	if (q->event_fd < 0) {
		int ret = ngpoll_event_create(q);

		if (ret)
			return ret;
		for (pending = aq->free; pending; pending = pending->next)
			io_set_eventfd(&pending->iocb, q->event_fd);
		aq->silent = q->outstanding;
	}
	if (aq->silent)
		return ngpoll_fail(&q->error, EBUSY,
				   "%u I/Os were prepared before the queue had a descriptor, and would not signal it. Reap them first.",
				   aq->silent);
	return q->event_fd;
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
		ngpoll_event_set(q, true);
		sent++;
	}
	aq->nr_staged = 0;
	return 0;
}

static struct ngpoll_completion finish(struct aio_queue *aq, struct pending *pending, int status)
{
	if (unlikely(aq->silent) && !pending->iocb.u.c.flags) {
		io_set_eventfd(&pending->iocb, aq->q.event_fd);
		aq->silent--;
	}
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
	ngpoll_event_set(q, false);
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
			struct pending *pending = (struct pending *)aq->events[i].obj;

			out[reaped++] = finish(aq, pending, transfer_status((long)aq->events[i].res,
									    pending->bytes));
		}
	} while (reaped < min);
	/* The caller had no room for more, so some may be left. */
	if (reaped == max && max < q->outstanding)
		ngpoll_event_set(q, true);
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
	.stage = stage,
	.submit = submit,
	.reap = reap,
	.descriptor = get_descriptor,
	.flush = ngpoll_flush_block,
};
