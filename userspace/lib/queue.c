// SPDX-License-Identifier: GPL-2.0
/* Queues: making and destroying them, and the accounting that is the same for every engine. */
#include <nvme/types.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engine.h"

#define KNOWN_FLAGS		(2 * NGPOLL_QUEUE_DEDICATED - 1)

static int check_options(const struct ngpoll_queue_options *options, unsigned int count,
			 struct ngpoll_error *error)
{
	if (options->size != sizeof(*options) || options->flags & ~KNOWN_FLAGS)
		return ngpoll_fail(error, EINVAL,
				   "the queue options' size (%u) or flags (%#x) are unknown to this libngpoll. Set size to sizeof the structure.",
				   options->size, options->flags);
	if (!count || count > NGPOLL_MAX_NAMESPACES)
		return ngpoll_fail(error, EINVAL, "a queue serves 1 to %d namespaces, not %u.",
				   NGPOLL_MAX_NAMESPACES, count);
	if (!options->depth || options->depth > NGPOLL_MAX_DEPTH)
		return ngpoll_fail(error, EINVAL, "the depth must be from 1 to %d, not %u.",
				   NGPOLL_MAX_DEPTH, options->depth);
	if (!options->max_io_bytes || options->max_io_bytes > NGPOLL_MAX_BUFFER_BYTES)
		return ngpoll_fail(error, EINVAL,
				   "max_io_bytes is %u; it must be from 1 byte to %s.",
				   options->max_io_bytes, SIZE(NGPOLL_MAX_BUFFER_BYTES));
	if (options->buffer_bytes > NGPOLL_MAX_BUFFER_BYTES)
		return ngpoll_fail(error, EINVAL,
				   "%s of buffers is over a queue's limit of %s. Lower the depth or the I/O size.",
				   SIZE(options->buffer_bytes), SIZE(NGPOLL_MAX_BUFFER_BYTES));
	if (options->flags & NGPOLL_QUEUE_SQPOLL && options->flags & NGPOLL_QUEUE_DEFER_TASKRUN)
		return ngpoll_fail(error, EINVAL,
				   "io_uring does not combine SQPOLL with DEFER_TASKRUN. Choose one.");
	return 0;
}

/* The bytes of one command, without metadata. */
static uint64_t transfer_limit(const struct ngpoll_info *info)
{
	uint32_t on_the_wire = info->block_size +
			       (info->metadata_extended ? info->metadata_size : 0);

	if (!info->block_size)
		return info->max_transfer;
	return (uint64_t)MIN(info->max_transfer / on_the_wire, MAX_BLOCKS_PER_COMMAND) *
	       info->block_size;
}

static int add_target(struct ngpoll_queue *q, struct ngpoll_ns *ns)
{
	const struct ngpoll_info *info = &ns->info;
	uint32_t max_blocks = info->block_size ? q->max_io_bytes / info->block_size : 0;
	bool dedicated = q->flags & NGPOLL_QUEUE_DEDICATED;
	bool polled = q->flags & NGPOLL_QUEUE_POLLED;
	uint64_t limit = transfer_limit(info);

	if (ns->engine != q->engine)
		return ngpoll_fail(&q->error, EINVAL,
				   "%s is opened with the %s engine and %s with %s, but a queue has one engine. Name it.",
				   q->namespaces[0]->info.path, q->engine->name, info->path,
				   ns->engine->name);
	if (dedicated && !(info->capabilities & NGPOLL_CAN_DEDICATE))
		return ngpoll_fail(&q->error, EOPNOTSUPP,
				   "%s has no dedicated queues under the %s engine and the %s driver. They need the uring_cmd or batch engine, and ngpoll (ngpoll bind).",
				   info->path, q->engine->name, *info->driver ? info->driver : "present");
	if (polled && !dedicated && info->no_polling)
		return ngpoll_fail(&q->error, EOPNOTSUPP, "cannot poll %s: %s", info->path,
				   info->no_polling);
	if (q->max_io_bytes > limit && (polled || !q->engine->splits_io))
		return ngpoll_fail(&q->error, EINVAL,
				   "an I/O of %s is over the transfer limit of %s, which is %s. Use a smaller I/O size.",
				   SIZE(q->max_io_bytes), info->path, SIZE(limit));

	q->namespaces[q->nr_targets] = ns;
	q->targets[q->nr_targets++] = (struct target) {
		.max_blocks = { max_blocks, ns->flags & NGPOLL_OPEN_WRITE ? max_blocks : 0 },
		.nsid = info->nsid,
		.fd = ns->fd,
		.stride = info->block_size + info->metadata_size,
		.lba_shift = info->block_size ? __builtin_ctz(info->block_size) : 0,
		.separate_metadata = info->metadata_size && !info->metadata_extended,
		.control = info->protection_type ? NVME_IO_PRINFO_PRACT : 0,
	};
	return 0;
}

static int set_up(struct ngpoll_queue *q, struct ngpoll_ns *const *namespaces, unsigned int count)
{
	ssize_t dma_bytes;
	unsigned int i;
	int ret;

	q->targets = calloc(count, sizeof(*q->targets));
	q->namespaces = calloc(count, sizeof(*q->namespaces));
	if (!q->targets || !q->namespaces)
		return ngpoll_fail_memory(&q->error);
	for (i = 0; i < count; i++) {
		ret = add_target(q, namespaces[i]);
		if (ret)
			return ret;
	}

	dma_bytes = q->engine->dma_bytes ? q->engine->dma_bytes(q) : 0;
	if (dma_bytes < 0)
		return dma_bytes;
	ret = ngpoll_map_memory(q, roundup(q->buffer_bytes, getpagesize()) + dma_bytes);
	if (ret)
		return ret;
	ret = q->engine->create(q);
	if (ret)
		q->engine->destroy(q);
	return ret;
}

static void unmap(void *buffer, size_t bytes)
{
	if (bytes)
		munmap(buffer, bytes);
}

static void free_queue(struct ngpoll_queue *q)
{
	if (q->event_fd >= 0)
		close(q->event_fd);
	free(q->namespaces);
	free(q->targets);
	free(q);
}

int ngpoll_queue_create(struct ngpoll_ns *const *namespaces, unsigned int count,
			const struct ngpoll_queue_options *options, struct ngpoll_queue **out,
			struct ngpoll_error *error)
{
	int ret = check_options(options, count, error);
	struct ngpoll_queue *q;

	if (ret)
		return ret;
	q = calloc(1, namespaces[0]->engine->queue_size);
	if (!q)
		return ngpoll_fail_memory(error);
	q->engine = namespaces[0]->engine;
	q->prepare = q->engine->prepare;
	q->flags = options->flags | q->engine->implied_flags;
	if (!options->buffer_bytes)
		q->flags &= ~NGPOLL_QUEUE_REGISTER_BUFFER;
	q->event_fd = -1;
	q->depth = options->depth;
	q->max_io_bytes = options->max_io_bytes;
	q->buffer_bytes = options->buffer_bytes;

	ret = set_up(q, namespaces, count);
	if (ret) {
		ngpoll_fail(error, -ret, "%s", q->error.text);
		unmap(q->buffer, q->mapped_bytes);
		free_queue(q);
		return ret;
	}
	*out = q;
	return 0;
}

void ngpoll_queue_dismantle(struct ngpoll_queue *q, size_t *mapped)
{
	struct ngpoll_completion ignored[64];

	*mapped = q->mapped_bytes;
	while (ngpoll_reap(q, ignored, 1, ARRAY_SIZE(ignored)) > 0)
		;
	ngpoll_detach(q);
	q->engine->destroy(q);
	free_queue(q);
}

void ngpoll_queue_destroy(struct ngpoll_queue *q)
{
	size_t mapped;
	void *buffer;

	if (!q)
		return;
	buffer = q->buffer;
	ngpoll_queue_dismantle(q, &mapped);
	unmap(buffer, mapped);
}

void *ngpoll_queue_buffer(const struct ngpoll_queue *q)
{
	return q->buffer;
}

const char *ngpoll_queue_error(const struct ngpoll_queue *q)
{
	return q->error.text;
}

unsigned int ngpoll_queue_outstanding(const struct ngpoll_queue *q)
{
	return q->outstanding;
}

int ngpoll_submit(struct ngpoll_queue *q)
{
	return q->engine->submit(q);
}

int ngpoll_reap(struct ngpoll_queue *q, struct ngpoll_completion *completions, unsigned int min,
		unsigned int max)
{
	int reaped;

	max = MIN(max, q->outstanding);
	reaped = q->engine->reap(q, completions, MIN(min, max), max);
	if (likely(reaped > 0))
		q->outstanding -= reaped;
	return reaped;
}
