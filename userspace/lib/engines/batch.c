// SPDX-License-Identifier: GPL-2.0
/* ngpoll's batch ring: one for each namespace of the queue, each with the buffer registered. */
#include <assert.h>
#include <liburing.h>
#include <ngpoll.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "engine.h"

/* Completions are copied as they are. */
#define SAME_PLACE(field) \
	(offsetof(struct ngpoll_completion, field) == \
	 offsetof(struct ngpoll_ring_completion, field))
static_assert(sizeof(struct ngpoll_completion) == sizeof(struct ngpoll_ring_completion) &&
	      SAME_PLACE(user_data) && SAME_PLACE(result) && SAME_PLACE(status), "layout");

struct channel {
	struct ngpoll_ring_entry *sq;
	uint32_t sq_tail;	/* the driver sees it at the next kick */
	uint32_t mask;
	/* An entry's first word: the namespace and the buffer's handle, without the opcode. */
	uint64_t head;

	struct ngpoll_ring_indices *shared;
	const struct ngpoll_ring_completion *cq;
	uint32_t cq_head;
	uint32_t map_bytes;
	int fd;
	uint8_t handle;
};

struct batch_queue {
	struct ngpoll_queue q;
	struct channel *channels, *channels_end;
	struct channel *reap_first;
	struct pollfd *fds;
	bool has_metadata;
};

static struct batch_queue *to_batch(struct ngpoll_queue *q)
{
	return (struct batch_queue *)q;
}

static __always_inline struct ngpoll_ring_entry *next_entry(struct channel *c)
{
	return &c->sq[c->sq_tail++ & c->mask];
}

/* Two neighbouring 32-bit fields in one store. */
static __always_inline void put_pair(uint32_t *place, uint32_t first, uint32_t second)
{
	uint64_t word = htole32(1) == 1 ? first | (uint64_t)second << 32 :
					  second | (uint64_t)first << 32;

	memcpy(place, &word, sizeof(word));
}

/* It is compiled twice, so that the usual formats do not pay for those with metadata. */
static __always_inline unsigned int write_entries(struct ngpoll_queue *q,
						  const struct ngpoll_io *ios,
						  unsigned int count, bool metadata)
{
	const struct ngpoll_io *io, *end = ios + count;
	/* A copy, which the compiler knows that no store to an entry can change. */
	const struct ngpoll_queue limits = {
		.targets = q->targets, .nr_targets = q->nr_targets,
		.buffer = q->buffer, .buffer_bytes = q->buffer_bytes,
	};

	for (io = ios; io < end; io++) {
		const struct ngpoll_io this = *io;
		const struct target *target = checked_target(&limits, &this);
		uint32_t len, offset = (char *)this.buffer - limits.buffer;
		struct ngpoll_ring_entry *entry;
		struct channel *c;

		if (!target)
			break;
		c = target->channel;
		len = metadata ? io_data_bytes(target, &this) : io_bytes(target, &this);
		entry = next_entry(c);
		memcpy(entry, &c->head, sizeof(c->head));
		entry->opcode = this.op;
		entry->user_data = this.user_data;
		put_pair(&entry->cdw2, 0, 0);
		entry->offset = offset;
		entry->len = len;
		put_pair(&entry->cdw10, this.lba, this.lba >> 32);
		put_pair(&entry->cdw12,
			 (this.blocks - 1) | (metadata ? target->control << 16 : 0), 0);
		put_pair(&entry->cdw14, metadata ? this.lba : 0, 0);
		if (metadata && target->separate_metadata) {
			entry->metadata_buffer = c->handle;
			entry->metadata_offset = offset + len;
			entry->metadata_len = io_bytes(target, &this) - len;
		}
	}
	return io - ios;
}

static noinline unsigned int prepare_many(struct ngpoll_queue *q, const struct ngpoll_io *ios,
					  unsigned int count)
{
	return to_batch(q)->has_metadata ? write_entries(q, ios, count, true) :
					   write_entries(q, ios, count, false);
}

static unsigned int prepare(struct ngpoll_queue *q, const struct ngpoll_io *ios, unsigned int count)
{
	if (count == 1 && !to_batch(q)->has_metadata)
		return write_entries(q, ios, 1, false);
	return prepare_many(q, ios, count);
}

static void prepare_cmd(struct ngpoll_queue *q, const struct target *target,
			const struct ngpoll_cmd *cmd, uint64_t user_data)
{
	struct channel *c = target->channel;

	*next_entry(c) = (struct ngpoll_ring_entry) {
		.opcode = cmd->opcode,
		.nsid = target->nsid,
		.user_data = user_data,
		.buffer = cmd->data_bytes ? c->handle : 0,
		.offset = (uintptr_t)cmd->data - (uintptr_t)q->buffer,
		.len = cmd->data_bytes,
		.metadata_buffer = cmd->metadata_bytes ? c->handle : 0,
		.metadata_offset = (uintptr_t)cmd->metadata - (uintptr_t)q->buffer,
		.metadata_len = cmd->metadata_bytes,
		.cdw2 = cmd->cdw2, .cdw3 = cmd->cdw3,
		.cdw10 = cmd->cdw10, .cdw11 = cmd->cdw11, .cdw12 = cmd->cdw12,
		.cdw13 = cmd->cdw13, .cdw14 = cmd->cdw14, .cdw15 = cmd->cdw15,
	};
}

static __always_inline void publish(struct channel *c)
{
	__atomic_store_n(&c->shared->sq_tail, c->sq_tail, __ATOMIC_RELEASE);
}

static __always_inline bool has_unsent(const struct channel *c)
{
	return __atomic_load_n(&c->shared->sq_head, __ATOMIC_ACQUIRE) != c->sq_tail;
}

static __always_inline uint32_t unread(const struct channel *c)
{
	return __atomic_load_n(&c->shared->cq_tail, __ATOMIC_ACQUIRE) - c->cq_head;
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

static int submit(struct ngpoll_queue *q)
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
		if (has_unsent(c) || (c->sq_tail != c->cq_head && !unread(c)))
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
	if (has_unsent(c) || (max && unread(c) < MAX(min, 1))) {
		int ret = kick(c, min);

		if (unlikely(ret))
			return fail_kick(q, -ret);
	}
	return take(c, out, max);
}

/* A lone I/O that one kick sends and ends is spared the rest. */
static int reap(struct ngpoll_queue *q, struct ngpoll_completion *out, unsigned int min,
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

static int map_ring(struct ngpoll_queue *q, struct channel *c,
		    const struct ngpoll_ring_setup *setup)
{
	char *memory = mmap(NULL, setup->map_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, c->fd, 0);

	if (memory == MAP_FAILED)
		return ngpoll_fail_memory(&q->error);
	madvise(memory, setup->map_bytes, MADV_DONTFORK);
	c->shared = (void *)memory;
	c->sq = (void *)(memory + setup->sq_offset);
	c->cq = (void *)(memory + setup->cq_offset);
	c->mask = setup->entries - 1;
	c->map_bytes = setup->map_bytes;
	return 0;
}

static int register_buffer(struct ngpoll_queue *q, struct channel *c, uint32_t nsid)
{
	struct ngpoll_ring_buffer buffer = { .addr = (uintptr_t)q->buffer, .len = q->buffer_bytes };
	int handle = ioctl(c->fd, NGPOLL_IOCTL_REGISTER, &buffer);

	if (handle < 0)
		return ngpoll_fail_pin(&q->error, errno, q->mapped_bytes);
	c->handle = handle;
	memcpy(&c->head, &(struct ngpoll_ring_entry) { .buffer = handle, .nsid = nsid },
	       sizeof(c->head));
	return 0;
}

static int add_channel(struct batch_queue *bq, unsigned int index)
{
	struct ngpoll_queue *q = &bq->q;
	struct target *target = &q->targets[index];
	struct channel *c = &bq->channels[index];
	struct ngpoll_ring_setup setup = {
		.version = NGPOLL_RING_VERSION,
		.flags = q->flags & NGPOLL_QUEUE_POLLED ? 0 : NGPOLL_LEASE_INTERRUPTS,
		.entries = q->depth,
	};

	c->fd = ioctl(target->fd, NGPOLL_IOCTL_RING_SETUP, &setup);
	if (c->fd < 0)
		return ngpoll_fail_lease(q, q->namespaces[index], errno);
	bq->channels_end++;
	bq->fds[index] = (struct pollfd) { .fd = c->fd, .events = POLLIN };
	bq->has_metadata |= target->separate_metadata || target->control;
	target->channel = c;
	return map_ring(q, c, &setup) ?: register_buffer(q, c, target->nsid);
}

static int create(struct ngpoll_queue *q)
{
	struct batch_queue *bq = to_batch(q);
	unsigned int i;
	int ret = 0;

	bq->channels = calloc(q->nr_targets, sizeof(*bq->channels));
	bq->channels_end = bq->channels;
	bq->reap_first = bq->channels;
	bq->fds = calloc(q->nr_targets, sizeof(*bq->fds));
	if (!bq->channels || !bq->fds)
		return ngpoll_fail_memory(&q->error);
	for (i = 0; i < q->nr_targets && !ret; i++)
		ret = add_channel(bq, i);
	return ret;
}

static void destroy(struct ngpoll_queue *q)
{
	struct batch_queue *bq = to_batch(q);
	struct channel *c;

	for (c = bq->channels; c < bq->channels_end; c++) {
		if (c->shared)
			munmap(c->shared, c->map_bytes);
		close(c->fd);
	}
	free(bq->fds);
	free(bq->channels);
}

static int open_namespace(struct ngpoll_ns *ns, struct ngpoll_error *error)
{
	int ret = ngpoll_open_generic(ns, error);

	if (ret)
		return ret;
	if (!(ns->info.capabilities & NGPOLL_CAN_DEDICATE))
		return ngpoll_fail(error, ENXIO,
				   "the batch engine needs the ngpoll driver, but %s is bound to %s. Move it: ngpoll bind %s",
				   ns->info.path, ns->info.driver, ns->info.address);
	ns->info.no_polling = NULL;
	return 0;
}

const struct engine ngpoll_batch_engine = {
	.name = "batch",
	.queue_size = sizeof(struct batch_queue),
	.likes_huge_pages = true,
	.implied_flags = NGPOLL_QUEUE_DEDICATED,
	.open = open_namespace,
	.create = create,
	.destroy = destroy,
	.prepare = prepare,
	.submit = submit,
	.reap = reap,
	.prepare_cmd = prepare_cmd,
	.admin = ngpoll_admin_by_ioctl,
};
