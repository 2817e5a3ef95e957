// SPDX-License-Identifier: GPL-2.0
/* NVMe passthrough over io_uring, on either kernel driver's /dev/ngXnY. */
#include <fcntl.h>
#include <linux/nvme_ioctl.h>
#include <ngpoll.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "ring.h"

struct cmd_queue {
	struct ring_queue rq;
	unsigned int nr_leases;
	int *leases;
};

/* A lease belongs to an open file, and the namespace's own is shared with other queues. */
static int lease_queues(struct cmd_queue *cq)
{
	struct ngpoll_queue *q = &cq->rq.q;
	unsigned long flags = q->flags & NGPOLL_QUEUE_POLLED ? 0 : NGPOLL_LEASE_INTERRUPTS;

	cq->leases = calloc(q->nr_targets, sizeof(*cq->leases));
	if (!cq->leases)
		return ngpoll_fail_memory(&q->error);
	while (cq->nr_leases < q->nr_targets) {
		const struct ngpoll_ns *ns = q->namespaces[cq->nr_leases];
		char same_node[sizeof("/proc/self/fd/2147483647")];
		int fd;

		snprintf(same_node, sizeof(same_node), "/proc/self/fd/%d", ns->fd);
		fd = open(same_node, fcntl(ns->fd, F_GETFL) | O_CLOEXEC);
		if (fd < 0)
			return ngpoll_fail_open(&q->error, errno, ns->info.path);
		q->targets[cq->nr_leases].fd = fd;
		cq->leases[cq->nr_leases++] = fd;
		if (ioctl(fd, NGPOLL_IOCTL_LEASE, flags) < 0)
			return ngpoll_fail_lease(q, ns, errno);
	}
	return 0;
}

static void destroy(struct ngpoll_queue *q)
{
	struct cmd_queue *cq = (void *)q;

	ngpoll_ring_destroy(q);
	while (cq->nr_leases)
		close(cq->leases[--cq->nr_leases]);
	free(cq->leases);
}

static int create(struct ngpoll_queue *q)
{
	int ret = q->flags & NGPOLL_QUEUE_DEDICATED ? lease_queues((void *)q) : 0;
	struct ring_queue *rq = to_ring(q);
	unsigned int i;

	ret = ret ?: ngpoll_ring_create(q, IORING_SETUP_SQE128 | IORING_SETUP_CQE32);
	if (ret)
		return ret;
	/* The kernel only reads the entries, so what never changes is written once. */
	for (i = 0; i < rq->ring.sq.ring_entries; i++) {
		struct io_uring_sqe *sqe = ring_sqe(&rq->ring, i, true);

		sqe->opcode = IORING_OP_URING_CMD;
		sqe->flags = rq->sqe_flags;
	}
	return 0;
}

static unsigned int prepare(struct ngpoll_queue *q, const struct ngpoll_io *ios, unsigned int count)
{
	uint32_t fixed = q->flags & NGPOLL_QUEUE_REGISTER_BUFFER ? IORING_URING_CMD_FIXED : 0;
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
		sqe->cmd_op = NVME_URING_CMD_IO;
		sqe->uring_cmd_flags = fixed;
		*cmd = (struct nvme_uring_cmd) {
			.opcode = io->op,
			.nsid = target->nsid,
			.addr = (uintptr_t)io->buffer,
			.data_len = io_data_bytes(target, io),
			.cdw10 = io->lba,
			.cdw11 = io->lba >> 32,
			.cdw12 = (io->blocks - 1) | target->control << 16,
			/* The reference tag, ignored without protection information. */
			.cdw14 = io->lba,
		};
		if (unlikely(target->separate_metadata)) {
			cmd->metadata = cmd->addr + cmd->data_len;
			cmd->metadata_len = io_bytes(target, io) - cmd->data_len;
		}
	}
	ring->sq.sqe_tail += i;
	return i;
}

static int stage(struct ngpoll_queue *q, const struct request *request)
{
	struct io_uring *ring = &to_ring(q)->ring;
	struct io_uring_sqe *sqe = ring_sqe(ring, 0, true);
	struct nvme_uring_cmd *passthru = (void *)sqe->cmd;

	sqe->fd = request->target->fd;
	sqe->user_data = request->user_data;
	sqe->cmd_op = request->nr_vectors ? NVME_URING_CMD_IO_VEC : NVME_URING_CMD_IO;
	sqe->uring_cmd_flags = uses_fixed_buffer(q, request->cmd) ? IORING_URING_CMD_FIXED : 0;
	*passthru = (struct nvme_uring_cmd) PASSTHRU_FIELDS(request->cmd, request->target->nsid);
	if (request->nr_vectors) {
		passthru->addr = (uintptr_t)request->vectors;
		passthru->data_len = request->nr_vectors;
	}
	ring->sq.sqe_tail++;
	return 0;
}

static struct ngpoll_completion convert(__maybe_unused struct ngpoll_queue *q,
					const struct io_uring_cqe *cqe)
{
	return (struct ngpoll_completion) {
		.user_data = cqe->user_data, .result = cqe->big_cqe[0], .status = cqe->res,
	};
}

static int reap(struct ngpoll_queue *q, struct ngpoll_completion *out, unsigned int min,
		unsigned int max)
{
	return ring_reap(q, out, min, max, true, convert);
}

const struct engine ngpoll_uring_cmd_engine = {
	.name = "uring_cmd",
	.queue_size = sizeof(struct cmd_queue),
	.open = ngpoll_open_generic,
	.create = create,
	.destroy = destroy,
	.prepare = prepare,
	.stage = stage,
	.submit = ngpoll_ring_submit,
	.reap = reap,
	.descriptor = ngpoll_ring_descriptor,
	.admin = ngpoll_admin_by_ioctl,
};
