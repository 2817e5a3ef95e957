// SPDX-License-Identifier: GPL-2.0
/* The io_uring front end: NVME_URING_CMD_IO. */
#include <linux/io_uring/cmd.h>

#include "policy.h"
#include "queue.h"

#define BIG_RING	(IO_URING_F_SQE128 | IO_URING_F_CQE32)

static_assert(sizeof(struct ngpoll_request) <= sizeof_field(struct io_uring_cmd, pdu));

static struct ngpoll_request *to_request(struct io_uring_cmd *ioucmd)
{
	return (struct ngpoll_request *)ioucmd->pdu;
}

static struct io_uring_cmd *to_ioucmd(struct ngpoll_request *req)
{
	return (void *)req - offsetof(struct io_uring_cmd, pdu);
}

static const void *ring_of(struct io_uring_cmd *ioucmd)
{
	return cmd_to_io_kiocb(ioucmd)->ctx;
}

/* The caller holds the lock of the request's own ring. */
static __always_inline void finish(struct io_uring_cmd *ioucmd, unsigned int issue_flags)
{
	struct ngpoll_request *req = to_request(ioucmd);

	ngpoll_buffer_release(req);
	io_uring_cmd_done(ioucmd, req->status, req->result, issue_flags);
}

static void finish_in_task(struct io_uring_cmd *ioucmd, unsigned int issue_flags)
{
	finish(ioucmd, issue_flags);
}

static void end_unpolled(struct ngpoll_request *req)
{
	io_uring_cmd_do_in_task_lazy(to_ioucmd(req), finish_in_task);
}

/*
 * Somebody other than its own ring reaped a polled request. Leave it for that
 * ring's next poll: task work would never run once the ring is exiting.
 */
static void end_polled(struct ngpoll_request *req)
{
	/* Publishes the status and the result to the acquire in ngpoll_uring_poll(). */
	smp_store_release(&req->ended, true);
}

int ngpoll_uring_poll(struct io_uring_cmd *ioucmd, struct io_comp_batch *iob,
		      unsigned int poll_flags)
{
	struct ngpoll_request *next, *req = to_request(ioucmd);
	int found = 0;

	/* Pairs with the release in end_polled(). */
	if (unlikely(smp_load_acquire(&req->ended))) {
		finish(ioucmd, 0);
		return 1;
	}
	for (req = ngpoll_queue_poll(req->queue, ring_of(ioucmd)); req; req = next) {
		next = req->next;
		finish(to_ioucmd(req), 0);
		found++;
	}
	return found;
}

static __always_inline int take_buffer(struct io_uring_cmd *ioucmd, struct ngpoll_cmd *cmd,
				       struct ngpoll_queue *q, u64 addr)
{
	struct iov_iter iter __uninitialized;
	int ret;

	ngpoll_buffer_init(cmd);
	if (unlikely(!cmd->len))
		return 0;
	if (unlikely(!(ioucmd->flags & IORING_URING_CMD_FIXED)))
		return ngpoll_buffer_pin(cmd, &q->spares, addr);

	ret = io_uring_cmd_import_fixed(addr, cmd->len,
					cmd->sqe.common.opcode & 1 ? ITER_SOURCE : ITER_DEST,
					&iter, ioucmd);
	if (unlikely(ret))
		return ret;
	return ngpoll_buffer_borrow(cmd, &q->spares, &iter, q->caps & NGPOLL_DMA_SGL);
}

/* Never returns -EAGAIN: io_uring would retry from a ring entry that may have been reused. */
int ngpoll_uring_cmd(struct io_uring_cmd *ioucmd, unsigned int issue_flags)
{
	struct ngpoll_file *file = ioucmd->file->private_data;
	struct ngpoll_request *req = to_request(ioucmd);
	struct ngpoll_cmd cmd __uninitialized;
	const struct ngpoll_route *route;
	struct ngpoll_queue *q;
	u64 addr;
	int ret;

	if (unlikely((issue_flags & BIG_RING) != BIG_RING))
		return -EOPNOTSUPP;
	if (unlikely(ioucmd->cmd_op != NVME_URING_CMD_IO))
		return -ENOTTY;

	addr = ngpoll_cmd_from_passthru(&cmd, ioucmd->sqe->cmd);
	cmd.file = file;
	cmd.ns = file->ns;
	cmd.req = req;
	ret = ngpoll_policy_io(&cmd, addr);
	if (unlikely(ret))
		return ret;

	/* Any queue is correct, so it does not matter if the task moves to another CPU now. */
	route = &file->ctrl->routes[raw_smp_processor_id()];
	if (likely(issue_flags & IO_URING_F_IOPOLL)) {
		q = route->polled;
		cmd.end = end_polled;
		cmd.poller = ring_of(ioucmd);
	} else {
		q = route->irq;
		cmd.end = end_unpolled;
		cmd.poller = NULL;
	}
	req->queue = q;
	req->ended = false;

	ret = take_buffer(ioucmd, &cmd, q, addr) ?: ngpoll_queue_submit(q, &cmd);
	if (likely(!ret))
		return -EIOCBQUEUED;
	ngpoll_buffer_release(req);
	return ret == -EAGAIN ? -EFAULT : ret;
}
