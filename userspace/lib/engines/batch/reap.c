// SPDX-License-Identifier: GPL-2.0
/* The batch engine: kicking its rings, and taking their completions. */
#include <assert.h>
#include <liburing.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "batch.h"

/* Completions are copied as they are. */
#define SAME_PLACE(field) \
	(offsetof(struct ngpoll_completion, field) == \
	 offsetof(struct ngpoll_ring_completion, field))
static_assert(sizeof(struct ngpoll_completion) == sizeof(struct ngpoll_ring_completion) &&
	      SAME_PLACE(user_data) && SAME_PLACE(result) && SAME_PLACE(status), "layout");

static __always_inline void publish(struct channel *c)
{
	__atomic_store_n(&c->shared->sq_tail, c->sq_tail, __ATOMIC_RELEASE);
}

static __always_inline uint32_t unread(const struct channel *c)
{
	return __atomic_load_n(&c->shared->cq_tail, __ATOMIC_ACQUIRE) - c->cq_head;
}

/* Might a kick find a completion that the ring does not show yet? */
static __always_inline bool worth_kicking(const struct channel *c)
{
	uint32_t peek = __atomic_load_n(&c->shared->peek, __ATOMIC_RELAXED), last_dword;

	if (peek & NGPOLL_PEEK_KICK)
		return true;
	if (!c->drive_cq)
		return c->polled;
	last_dword = __atomic_load_n(&c->drive_cq[peek & NGPOLL_PEEK_HEAD][3], __ATOMIC_RELAXED);
	return !((le32toh(last_dword) ^ peek) & NGPOLL_PEEK_PHASE);
}

/* Returns a negative errno. Through libc, this would be a few percent of the cost of a lone I/O. */
static __always_inline long direct_ioctl(int fd, unsigned long request, unsigned long arg)
{
#ifdef __x86_64__
	long ret = SYS_ioctl;

	asm volatile("syscall" : "+a" (ret) : "D" (fd), "S" (request), "d" (arg)
		     : "rcx", "r11", "memory");
	return ret;
#else
	long ret = ioctl(fd, request, arg);

	return ret < 0 ? -errno : ret;
#endif
}

static __cold noinline int fail_kick(struct ngpoll_queue *q, int code)
{
	return ngpoll_fail(&q->error, code, "the kick of a batch ring failed: %s.", strerror(code));
}

/* Returns 0 or a negative errno. */
static __always_inline long kick(struct channel *c, unsigned int min)
{
	long ret;

	publish(c);
	do {
		ret = direct_ioctl(c->fd, NGPOLL_IOCTL_KICK, min);
	} while (unlikely(ret == -EINTR));
	return MIN(ret, 0);
}

/* Returns once the driver has taken every staged entry, even if another task's kick took some. */
int ngpoll_batch_send(struct ngpoll_queue *q, struct channel *c)
{
	int ret = 0;

	while (!ret && has_unsent(c))
		ret = kick(c, 0);
	return ret ? fail_kick(q, -ret) : 0;
}

int ngpoll_batch_submit(struct ngpoll_queue *q)
{
	struct batch_queue *bq = to_batch(q);
	struct channel *c;
	int ret = 0;

	for (c = bq->channels; c < bq->channels_end && !ret; c++)
		if (has_unsent(c))
			ret = kick(c, 0);
	return unlikely(ret) ? fail_kick(q, -ret) : 0;
}

static __always_inline unsigned int release(struct channel *c, unsigned int count)
{
	c->cq_head += count;
	__atomic_store_n(&c->shared->cq_head, c->cq_head, __ATOMIC_RELEASE);
	return count;
}

static noinline unsigned int take_many(struct channel *c, struct ngpoll_completion *out,
				       unsigned int count)
{
	unsigned int first = c->cq_head & c->mask, before_wrap = MIN(count, c->mask + 1 - first);

	memcpy(out, &c->cq[first], before_wrap * sizeof(*out));
	if (unlikely(count > before_wrap))
		memcpy(out + before_wrap, c->cq, (count - before_wrap) * sizeof(*out));
	return release(c, count);
}

static __always_inline unsigned int take(struct channel *c, struct ngpoll_completion *out,
					 unsigned int max)
{
	unsigned int count = unread(c);

	count = MIN(count, max);
	if (count != 1)
		return count ? take_many(c, out, count) : 0;
	memcpy(out, &c->cq[c->cq_head & c->mask], sizeof(*out));
	return release(c, 1);
}

/* The ring after the last one that a call had room for comes first in the next. */
static unsigned int take_from_all(struct batch_queue *bq, struct ngpoll_completion *out,
				  unsigned int max)
{
	struct channel *c = bq->reap_first;
	unsigned int count = 0;

	do {
		count += take(c, out + count, max - count);
		if (++c == bq->channels_end)
			c = bq->channels;
	} while (count < max && c != bq->reap_first);
	bq->reap_first = c;
	return count;
}

static int kick_where_useful(struct batch_queue *bq)
{
	struct channel *c;
	int ret = 0;

	for (c = bq->channels; c < bq->channels_end && !ret; c++)
		if (has_unsent(c) || (c->sq_tail != c->cq_head && !unread(c) && worth_kicking(c)))
			ret = kick(c, 0);
	return ret;
}

static noinline int reap_all(struct ngpoll_queue *q, struct ngpoll_completion *out,
			     unsigned int min, unsigned int max)
{
	struct batch_queue *bq = to_batch(q);
	unsigned int count = 0;

	for (;;) {
		int ret = kick_where_useful(bq);

		if (unlikely(ret))
			return count ? (int)count : fail_kick(q, -ret);
		count += take_from_all(bq, out + count, max - count);
		if (count >= min)
			return count;
		if (!(q->flags & NGPOLL_QUEUE_POLLED))
			poll(bq->fds, q->nr_targets, -1);
	}
}

static noinline int reap_any(struct ngpoll_queue *q, struct ngpoll_completion *out,
			     unsigned int min, unsigned int max)
{
	struct channel *c = to_batch(q)->channels;

	if (q->nr_targets > 1)
		return reap_all(q, out, min, max);
	/* With one ring, the kick itself can wait. */
	if (has_unsent(c) || (min ? unread(c) < min : max && !unread(c) && worth_kicking(c))) {
		int ret = kick(c, min);

		if (unlikely(ret))
			return fail_kick(q, -ret);
	}
	return take(c, out, max);
}

/* A lone I/O that one kick sends and ends is spared the rest. */
int ngpoll_batch_reap(struct ngpoll_queue *q, struct ngpoll_completion *out, unsigned int min,
		      unsigned int max)
{
	struct channel *c = to_batch(q)->channels;

	if (min != 1 || q->outstanding != 1 || q->nr_targets != 1 || unread(c))
		return reap_any(q, out, min, max);
	publish(c);
	if (unlikely(direct_ioctl(c->fd, NGPOLL_IOCTL_KICK, 1) != 1))
		return reap_any(q, out, 1, 1);
	memcpy(out, &c->cq[c->cq_head & c->mask], sizeof(*out));
	return release(c, 1);
}

static int check_engine(struct ngpoll_queue *q)
{
	if (q->engine == &ngpoll_batch_engine)
		return 0;
	return ngpoll_fail(&q->error, EOPNOTSUPP,
			   "the %s engine has no batch ring. Use the batch engine, or ngpoll_reap().",
			   q->engine->name);
}

int ngpoll_prepare_kick(struct ngpoll_queue *q, unsigned int ns, unsigned int min,
			struct io_uring_sqe *sqe)
{
	struct ngpoll_uring_kick args = { .min_complete = min };
	int ret = check_engine(q) ?: ngpoll_check_target(q, ns);
	struct channel *c;

	if (ret)
		return ret;
	c = q->targets[ns].channel;
	publish(c);
	*sqe = (struct io_uring_sqe) {
		.opcode = IORING_OP_URING_CMD, .fd = c->fd, .cmd_op = NGPOLL_URING_CMD_KICK,
	};
	memcpy((char *)sqe + offsetof(struct io_uring_sqe, cmd), &args, sizeof(args));
	return 0;
}

int ngpoll_collect(struct ngpoll_queue *q, struct ngpoll_completion *completions, unsigned int max)
{
	int count = check_engine(q) ?: (int)take_from_all(to_batch(q), completions, max);

	if (count > 0)
		q->outstanding -= count;
	return count;
}

static int watch_all(struct batch_queue *bq)
{
	struct epoll_event event = { .events = EPOLLIN };
	int fd = epoll_create1(EPOLL_CLOEXEC), ret = fd;
	const struct channel *c;

	for (c = bq->channels; c < bq->channels_end && ret >= 0; c++)
		ret = epoll_ctl(fd, EPOLL_CTL_ADD, c->fd, &event);
	if (ret >= 0)
		return bq->q.event_fd = fd;
	ret = ngpoll_fail_descriptor(&bq->q.error, errno);
	if (fd >= 0)
		close(fd);
	return ret;
}

int ngpoll_batch_descriptor(struct ngpoll_queue *q)
{
	if (q->nr_targets == 1)
		return to_batch(q)->channels->fd;
	return q->event_fd >= 0 ? q->event_fd : watch_all(to_batch(q));
}
