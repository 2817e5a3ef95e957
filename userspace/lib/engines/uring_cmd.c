// SPDX-License-Identifier: GPL-2.0
/* NVMe passthrough over io_uring, on either kernel driver's /dev/ngXnY. */
#include <linux/nvme_ioctl.h>

#include "ring.h"

static int create(struct ngpoll_queue *q)
{
	struct ring_queue *rq = to_ring(q);
	unsigned int i;
	int ret;

	ret = ngpoll_ring_create(q, IORING_SETUP_SQE128 | IORING_SETUP_CQE32);
	if (ret)
		return ret;
	/* The kernel only reads the entries, so what never changes is written once. */
	for (i = 0; i < rq->ring.sq.ring_entries; i++) {
		struct io_uring_sqe *sqe = ring_sqe(&rq->ring, i, true);

		sqe->opcode = IORING_OP_URING_CMD;
		sqe->flags = rq->sqe_flags;
		sqe->cmd_op = NVME_URING_CMD_IO;
		if (q->flags & NGPOLL_QUEUE_REGISTER_BUFFER)
			sqe->uring_cmd_flags = IORING_URING_CMD_FIXED;
	}
	return 0;
}

static unsigned int prepare(struct ngpoll_queue *q, const struct ngpoll_io *ios, unsigned int count)
{
	struct io_uring *ring = &to_ring(q)->ring;
	unsigned int i;

	for (i = 0; i < count; i++) {
		const struct ngpoll_io *io = &ios[i];
		const struct target *target = checked_target(q, io);
		struct io_uring_sqe *sqe = ring_sqe(ring, i, true);
		struct nvme_uring_cmd *cmd = (void *)sqe->cmd;

		if (!target)
			break;
		sqe->fd = target->fd;
		sqe->user_data = io->user_data;
		cmd->opcode = io->op;
		cmd->nsid = target->nsid;
		cmd->addr = (uintptr_t)io->buffer;
		cmd->data_len = io_data_bytes(target, io);
		cmd->metadata_len = 0;
		cmd->cdw10 = io->lba;
		cmd->cdw11 = io->lba >> 32;
		cmd->cdw12 = (io->blocks - 1) | target->control << 16;
		/* The reference tag, which a drive ignores without protection information. */
		cmd->cdw14 = io->lba;
		if (unlikely(target->separate_metadata)) {
			cmd->metadata = cmd->addr + cmd->data_len;
			cmd->metadata_len = io_bytes(target, io) - cmd->data_len;
		}
	}
	ring->sq.sqe_tail += i;
	return i;
}

static int reap(struct ngpoll_queue *q, struct ngpoll_completion *out, unsigned int min,
		unsigned int max)
{
	return ring_reap(q, out, min, max, true, ring_result);
}

const struct engine ngpoll_uring_cmd_engine = {
	.name = "uring_cmd",
	.queue_size = sizeof(struct ring_queue),
	.open = ngpoll_open_generic,
	.create = create,
	.destroy = ngpoll_ring_destroy,
	.prepare = prepare,
	.submit = ngpoll_ring_submit,
	.reap = reap,
	.flush = ngpoll_flush_generic,
};
