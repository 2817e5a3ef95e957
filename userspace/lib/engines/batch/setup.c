// SPDX-License-Identifier: GPL-2.0
/* The batch engine: opening a namespace or a partition, and setting up the rings. */
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "batch.h"

/* Staged I/Os with more than this are sent early. */
#define VECTORS_PER_ENTRY	4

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
	c->vectors = (void *)(memory + setup->vector_offset);
	c->nr_vectors = setup->vectors;
	c->mask = setup->entries - 1;
	c->map_bytes = setup->map_bytes;
	if (!setup->peek_bytes)
		return 0;

	memory = mmap(NULL, setup->peek_bytes, PROT_READ, MAP_SHARED, c->fd, NGPOLL_PEEK_OFFSET);
	if (memory == MAP_FAILED)
		return ngpoll_fail_memory(&q->error);
	c->drive_cq = (void *)memory;
	c->peek_bytes = setup->peek_bytes;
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
		.vectors = MAX(VECTORS_PER_ENTRY * q->depth, NGPOLL_ENTRY_MAX_VECTORS),
	};

	c->fd = ioctl(target->fd, NGPOLL_IOCTL_RING_SETUP, &setup);
	if (c->fd < 0)
		return errno == EINVAL ? ngpoll_fail_old_driver(&q->error, errno) :
					 ngpoll_fail_lease(q, q->namespaces[index], errno);
	bq->channels_end++;
	bq->fds[index] = (struct pollfd) { .fd = c->fd, .events = POLLIN };
	bq->has_metadata |= target->separate_metadata || target->control;
	target->channel = c;
	c->polled = q->flags & NGPOLL_QUEUE_POLLED;
	memcpy(&c->head, &(struct ngpoll_ring_entry) { .buffer = OWN_HANDLE, .nsid = target->nsid },
	       sizeof(c->head));
	return map_ring(q, c, &setup);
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
	return ret ?: ngpoll_batch_add_own_buffer(q);
}

static void destroy(struct ngpoll_queue *q)
{
	struct batch_queue *bq = to_batch(q);
	struct channel *c;

	for (c = bq->channels; c < bq->channels_end; c++) {
		if (c->shared)
			munmap(c->shared, c->map_bytes);
		if (c->drive_cq)
			munmap((void *)c->drive_cq, c->peek_bytes);
		close(c->fd);
	}
	free(bq->fds);
	free(bq->channels);
}

static int open_namespace(struct ngpoll_ns *ns, struct ngpoll_error *error)
{
	bool partition = *ns->where.partition_dir && !strcmp(ns->where.driver, "ngpoll");
	int ret = partition ? ngpoll_open_partition(ns, error) : ngpoll_open_generic(ns, error);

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
	.add_region = ngpoll_batch_add_region,
	.remove_region = ngpoll_batch_remove_region,
	.prepare = ngpoll_batch_prepare,
	.prepare_in_pool = ngpoll_batch_prepare_in_pool,
	.prepare_vectored = ngpoll_batch_prepare_vectored,
	.stage = ngpoll_batch_stage,
	.submit = ngpoll_batch_submit,
	.reap = ngpoll_batch_reap,
	.descriptor = ngpoll_batch_descriptor,
	.admin = ngpoll_admin_by_ioctl,
};
