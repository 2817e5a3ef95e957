// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <unistd.h>

#include "ring.h"
#include "sysfs.h"

static int fail_setup(struct ngpoll_queue *q, int code)
{
	long long disabled = ngpoll_sysfs_number("/proc/sys/kernel", "io_uring_disabled", 0);

	if (code == EPERM && disabled)
		return ngpoll_fail(&q->error, code,
				   "cannot create an io_uring: kernel.io_uring_disabled is %lld. Allow it with: sysctl kernel.io_uring_disabled=0",
				   disabled);
	return ngpoll_fail(&q->error, code, "cannot create an io_uring of depth %u: %s.", q->depth,
			   strerror(code));
}

static int register_files(struct ring_queue *rq)
{
	struct ngpoll_queue *q = &rq->q;
	int fds[NGPOLL_MAX_NAMESPACES];
	unsigned int i;
	int ret;

	for (i = 0; i < q->nr_targets; i++) {
		fds[i] = q->targets[i].fd;
		q->targets[i].fd = i;
	}
	rq->sqe_flags = IOSQE_FIXED_FILE;
	ret = io_uring_register_files(&rq->ring, fds, q->nr_targets);
	if (ret)
		return ngpoll_fail(&q->error, -ret, "cannot register %u files: %s.", q->nr_targets,
				   strerror(-ret));
	return 0;
}

int ngpoll_ring_create(struct ngpoll_queue *q, unsigned int setup_flags)
{
	struct iovec buffer = { .iov_base = q->buffer, .iov_len = q->buffer_bytes };
	struct ring_queue *rq = to_ring(q);
	int ret;

	if (q->flags & NGPOLL_QUEUE_POLLED)
		setup_flags |= IORING_SETUP_IOPOLL;
	if (q->flags & NGPOLL_QUEUE_SQPOLL)
		setup_flags |= IORING_SETUP_SQPOLL;
	if (q->flags & NGPOLL_QUEUE_DEFER_TASKRUN)
		setup_flags |= IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN;
	ret = io_uring_queue_init(q->depth, &rq->ring, setup_flags);
	if (ret)
		return fail_setup(q, -ret);
	rq->has_ring = true;

	if (q->flags & NGPOLL_QUEUE_REGISTER_BUFFER) {
		ret = io_uring_register_buffers(&rq->ring, &buffer, 1);
		if (ret)
			return ngpoll_fail_pin(&q->error, -ret, q->buffer_bytes);
	}
	if (q->flags & NGPOLL_QUEUE_REGISTER_RING) {
		ret = io_uring_register_ring_fd(&rq->ring);
		if (ret < 0)
			return ngpoll_fail(&q->error, -ret, "cannot register the ring: %s.",
					   strerror(-ret));
	}
	return q->flags & NGPOLL_QUEUE_REGISTER_FILES ? register_files(rq) : 0;
}

void ngpoll_ring_destroy(struct ngpoll_queue *q)
{
	struct ring_queue *rq = to_ring(q);

	if (!rq->has_ring)
		return;
	/* The kernel tears a ring down in the background; let go of the drive and the pins now. */
	io_uring_unregister_files(&rq->ring);
	io_uring_unregister_buffers(&rq->ring);
	io_uring_queue_exit(&rq->ring);
}

int ngpoll_ring_descriptor(struct ngpoll_queue *q)
{
	struct io_uring *ring = &to_ring(q)->ring;
	int ret;

	if (!(q->flags & NGPOLL_QUEUE_DEFER_TASKRUN))
		return ring->ring_fd;
	if (q->event_fd >= 0)
		return q->event_fd;
	/* For deferred work, some kernels wake only an eventfd, and not the ring's own pollers. */
	ret = ngpoll_event_create(q) ?: io_uring_register_eventfd(ring, q->event_fd);
	if (!ret) {
		ngpoll_event_set(q, q->outstanding);
		return q->event_fd;
	}
	if (q->event_fd >= 0)
		close(q->event_fd);
	q->event_fd = -1;
	return ngpoll_fail_descriptor(&q->error, -ret);
}

static int enter_result(struct ngpoll_queue *q, int ret)
{
	if (likely(ret >= 0) || ret == -EINTR || ret == -EAGAIN)
		return 0;
	return ngpoll_fail(&q->error, -ret, "io_uring_enter failed: %s.", strerror(-ret));
}

/* The kernel stops at a request that it rejects, and leaves the rest in the ring. */
static bool is_stuck(struct ngpoll_queue *q)
{
	return !(q->flags & NGPOLL_QUEUE_SQPOLL) && unlikely(io_uring_sq_ready(&to_ring(q)->ring));
}

int ngpoll_ring_submit(struct ngpoll_queue *q)
{
	struct io_uring *ring = &to_ring(q)->ring;
	int ret;

	do {
		ret = enter_result(q, io_uring_submit(ring));
	} while (!ret && is_stuck(q));
	return ret;
}

int ngpoll_ring_enter(struct ngpoll_queue *q, unsigned int min)
{
	struct io_uring *ring = &to_ring(q)->ring;
	int ret;

	/* With a kernel thread to submit and to poll, waiting needs no system call. */
	if (q->flags & NGPOLL_QUEUE_SQPOLL && (!min || q->flags & NGPOLL_QUEUE_POLLED))
		ret = io_uring_submit(ring);
	else if (min)
		ret = io_uring_submit_and_wait(ring, min);
	else
		ret = io_uring_submit_and_get_events(ring);
	/* Whoever does not wait here may sleep elsewhere, and must leave nothing unsent. */
	return enter_result(q, ret) ?: unlikely(!min && is_stuck(q)) ? ngpoll_ring_submit(q) : 0;
}
