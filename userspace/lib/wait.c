// SPDX-License-Identifier: GPL-2.0
/* Waiting with a timeout, and a queue's descriptor. Both are built on a reap that does not wait. */
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "engine.h"

/* How long a polled wait spins between two looks for a signal. */
#define SPIN_NS		100000
/* How long a wait sleeps while the queue has no descriptor. */
#define NAP_NS		200000

int ngpoll_queue_fd(struct ngpoll_queue *q)
{
	if (q->flags & NGPOLL_QUEUE_POLLED)
		return ngpoll_fail(&q->error, EOPNOTSUPP,
				   "a polled queue raises no interrupt, and so has no descriptor. Leave NGPOLL_QUEUE_POLLED out, on an engine other than vfio.");
	return q->engine->descriptor(q);
}

int ngpoll_event_create(struct ngpoll_queue *q)
{
	q->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return q->event_fd < 0 ? ngpoll_fail_descriptor(&q->error, errno) : 0;
}

void ngpoll_event_change(int fd, bool readable)
{
	eventfd_t count;

	if (readable)
		eventfd_write(fd, 1);
	else
		eventfd_read(fd, &count);
}

/* Let signals in, and sleep until there may be a completion. Returns whether a handler ran. */
static bool doze(struct ngpoll_queue *q, uint64_t most_ns, const sigset_t *mask)
{
	bool polled = q->flags & NGPOLL_QUEUE_POLLED;
	struct pollfd watched = { .fd = polled ? -1 : q->engine->descriptor(q), .events = POLLIN };
	uint64_t ns = watched.fd >= 0 ? most_ns : polled ? 0 : MIN(most_ns, NAP_NS);
	struct timespec timeout = { MIN(ns / NSEC_PER_SEC, INT32_MAX), ns % NSEC_PER_SEC };

	return ppoll(&watched, 1, &timeout, mask) < 0 && errno == EINTR;
}

/* The caller has blocked all signals, so that none can come unseen between two sleeps. */
static int await(struct ngpoll_queue *q, struct ngpoll_completion *out, unsigned int min,
		 unsigned int max, uint64_t timeout_ns, const sigset_t *mask)
{
	uint64_t spin_ns = q->flags & NGPOLL_QUEUE_POLLED ? SPIN_NS : 0;
	uint64_t start = now_ns(), waited = 0, dozed = 0;
	unsigned int count = 0;

	while (count < min && waited < timeout_ns) {
		int ret;

		if (waited - dozed >= spin_ns) {
			if (doze(q, timeout_ns - waited, mask))
				return count ? (int)count : -EINTR;
			dozed = waited;
		}
		/* Read first, so that the last reap comes after the time is up. */
		waited = now_ns() - start;
		ret = ngpoll_reap(q, out + count, 0, max - count);
		if (ret < 0)
			return count ? (int)count : ret;
		count += ret;
	}
	return count;
}

int ngpoll_reap_within(struct ngpoll_queue *q, struct ngpoll_completion *completions,
		       unsigned int min, unsigned int max, int64_t timeout_ns)
{
	unsigned int wanted = MIN(MIN(min, max), q->outstanding);
	int ret, count = ngpoll_reap(q, completions, 0, max);
	sigset_t all, before;

	if (count < 0 || (unsigned int)count >= wanted || !timeout_ns)
		return count;
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	ret = await(q, completions + count, wanted - count, max - count,
		    timeout_ns < 0 ? UINT64_MAX : (uint64_t)timeout_ns, &before);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (ret == -EINTR && !count)
		return ngpoll_fail(&q->error, EINTR, "a signal ended the wait. Reap again.");
	return ret >= 0 ? count + ret : count ?: ret;
}
