// SPDX-License-Identifier: GPL-2.0
/* Pools: regions of the caller's memory, which every attached queue's engine is told of. */
#include <stdlib.h>
#include <unistd.h>

#include "engine.h"
#include "private.h"

int ngpoll_pool_create(struct ngpoll_pool **out, struct ngpoll_error *error)
{
	struct ngpoll_pool *pool = calloc(1, sizeof(*pool));

	if (!pool)
		return ngpoll_fail_memory(error);
	pthread_mutex_init(&pool->lock, NULL);
	*out = pool;
	return 0;
}

void ngpoll_pool_destroy(struct ngpoll_pool *pool)
{
	if (!pool)
		return;
	pthread_mutex_destroy(&pool->lock);
	free(pool);
}

/* How many of the regions start at or before @memory. */
static unsigned int count_up_to(const struct region *regions, unsigned int count,
				const void *memory)
{
	unsigned int low = 0;

	while (low < count) {
		unsigned int middle = (low + count) / 2;

		if ((uintptr_t)regions[middle].named <= (uintptr_t)memory)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

void ngpoll_refresh_view(struct ngpoll_queue *q)
{
	struct pool_view *view = &q->view;

	pthread_mutex_lock(&view->pool->lock);
	__atomic_store_n(&view->stale, false, __ATOMIC_RELAXED);
	view->nr_regions = view->pool->nr_regions;
	memcpy(view->regions, view->pool->regions, view->nr_regions * sizeof(*view->regions));
	pthread_mutex_unlock(&view->pool->lock);
	view->recent = (struct region) {};
}

const struct region *ngpoll_find_region(struct ngpoll_queue *q, const void *memory, size_t bytes)
{
	struct region own = { q->buffer, q->buffer_bytes, OWN_HANDLE, q->buffer };
	struct pool_view *view = &q->view;
	unsigned int before;

	follow_pool(q);
	if (region_holds(&view->recent, memory, bytes))
		return &view->recent;
	if (region_holds(&own, memory, bytes)) {
		view->recent = own;
		return &view->recent;
	}
	before = count_up_to(view->regions, view->nr_regions, memory);
	if (!before || !region_holds(&view->regions[before - 1], memory, bytes))
		return NULL;
	view->recent = view->regions[before - 1];
	return &view->recent;
}

bool ngpoll_queue_reaches(struct ngpoll_queue *q, const void *memory, size_t bytes)
{
	return ngpoll_find_region(q, memory, bytes);
}

/* An engine lets @q use the pages that another queue of the pool, with the region, has pinned. */
static int add_to(struct ngpoll_queue *q, const struct region *region, struct ngpoll_error *error)
{
	return q->engine->add_region ? q->engine->add_region(q, region, error) : 0;
}

static int remove_from(struct ngpoll_queue *q, const struct region *region)
{
	return q->engine->remove_region ? q->engine->remove_region(q, region) : 0;
}

static void note_change(struct ngpoll_pool *pool, const struct region *region, bool taken)
{
	struct ngpoll_queue *q;

	memset(&pool->taken[region->handle], taken, region_pieces(region));
	for (q = pool->queues; q; q = q->view.next)
		__atomic_store_n(&q->view.stale, true, __ATOMIC_RELAXED);
}

/* Returns the first of @count consecutive free handles, or 0. */
static unsigned int find_handles(const struct ngpoll_pool *pool, unsigned int count)
{
	unsigned int handle, run = 0;

	for (handle = OWN_HANDLE + 1; handle < NR_HANDLES; handle++) {
		run = pool->taken[handle] ? 0 : run + 1;
		if (run == count)
			return handle + 1 - count;
	}
	return 0;
}

static bool overlap(const struct region *first, const struct region *second)
{
	return (uintptr_t)first->start + first->bytes > (uintptr_t)second->named;
}

static int fail_full(struct ngpoll_error *error, size_t bytes)
{
	return ngpoll_fail(error, ENOSPC,
			   "the pool has no room for a region of %s. It holds %d GiB, and each region counts in whole GiB. Register fewer and larger regions, the largest first.",
			   SIZE(bytes), NGPOLL_MAX_POOL_GIB);
}

static int register_locked(struct ngpoll_pool *pool, struct region *region,
			   struct ngpoll_error *error)
{
	unsigned int before = count_up_to(pool->regions, pool->nr_regions, region->named);
	struct region *place = &pool->regions[before];
	struct ngpoll_queue *q, *added;

	if ((before && overlap(place - 1, region)) ||
	    (before < pool->nr_regions && overlap(region, place)))
		return ngpoll_fail(error, EEXIST,
				   "the memory at %p overlaps a region of the pool. Unregister that one first.",
				   region->named);
	region->handle = find_handles(pool, region_pieces(region));
	if (!region->handle)
		return fail_full(error, region->bytes);

	for (q = pool->queues; q; q = q->view.next) {
		int ret = add_to(q, region, error);

		if (!ret)
			continue;
		for (added = pool->queues; added != q; added = added->view.next)
			remove_from(added, region);
		return ret;
	}
	memmove(place + 1, place, (pool->nr_regions++ - before) * sizeof(*place));
	*place = *region;
	note_change(pool, region, true);
	return 0;
}

int ngpoll_register(struct ngpoll_pool *pool, void *memory, size_t bytes,
		    struct ngpoll_error *error)
{
	size_t lead = (uintptr_t)memory % getpagesize();
	struct region region = { (char *)memory - lead, lead + bytes, 0, memory };
	int ret;

	if (!memory || !bytes)
		return ngpoll_fail(error, EINVAL, "a region needs an address and a size above 0.");
	if (bytes > UINTPTR_MAX - (uintptr_t)memory || howmany(bytes, PIECE_BYTES) > NR_HANDLES)
		return fail_full(error, bytes);
	pthread_mutex_lock(&pool->lock);
	ret = register_locked(pool, &region, error);
	pthread_mutex_unlock(&pool->lock);
	return ret;
}

static int unregister_locked(struct ngpoll_pool *pool, void *memory, struct ngpoll_error *error)
{
	unsigned int up_to = count_up_to(pool->regions, pool->nr_regions, memory);
	struct ngpoll_queue *q, *removed;
	struct region *region;

	if (!up_to || pool->regions[up_to - 1].named != memory)
		return ngpoll_fail(error, ENOENT,
				   "no region of the pool starts at %p. Give the address that was registered.",
				   memory);
	region = &pool->regions[up_to - 1];
	for (q = pool->queues; q; q = q->view.next) {
		if (!remove_from(q, region))
			continue;
		for (removed = pool->queues; removed != q; removed = removed->view.next)
			add_to(removed, region, NULL);
		return ngpoll_fail(error, EBUSY,
				   "an I/O still uses the region at %p. Reap it first.", memory);
	}
	note_change(pool, region, false);
	memmove(region, region + 1, (pool->nr_regions-- - up_to) * sizeof(*region));
	return 0;
}

int ngpoll_unregister(struct ngpoll_pool *pool, void *memory, struct ngpoll_error *error)
{
	int ret;

	pthread_mutex_lock(&pool->lock);
	ret = unregister_locked(pool, memory, error);
	pthread_mutex_unlock(&pool->lock);
	return ret;
}

static void remove_leading(struct ngpoll_queue *q, unsigned int count)
{
	while (count--)
		remove_from(q, &q->view.pool->regions[count]);
}

static int attach_locked(struct ngpoll_queue *q, struct ngpoll_pool *pool)
{
	unsigned int i;

	for (i = 0; i < pool->nr_regions; i++) {
		int ret = add_to(q, &pool->regions[i], &q->error);

		if (ret) {
			remove_leading(q, i);
			return ret;
		}
	}
	q->view.stale = true;
	q->view.next = pool->queues;
	pool->queues = q;
	return 0;
}

int ngpoll_queue_attach(struct ngpoll_queue *q, struct ngpoll_pool *pool)
{
	struct pool_view *view = &q->view;
	int ret;

	if (view->pool)
		return ngpoll_fail(&q->error, EEXIST,
				   "the queue has a pool already. Register the memory in that one.");
	view->regions = view->regions ?: malloc(sizeof(pool->regions));
	if (!view->regions)
		return ngpoll_fail_memory(&q->error);
	view->pool = pool;
	pthread_mutex_lock(&pool->lock);
	ret = attach_locked(q, pool);
	pthread_mutex_unlock(&pool->lock);
	if (ret)
		view->pool = NULL;
	else if (q->engine->prepare_in_pool)
		q->prepare = q->engine->prepare_in_pool;
	return ret;
}

/* For an idle queue that is being destroyed. */
void ngpoll_detach(struct ngpoll_queue *q)
{
	struct ngpoll_pool *pool = q->view.pool;
	struct ngpoll_queue **link;

	free(q->view.regions);
	if (!pool)
		return;
	pthread_mutex_lock(&pool->lock);
	for (link = &pool->queues; *link != q; link = &(*link)->view.next)
		;
	*link = q->view.next;
	remove_leading(q, pool->nr_regions);
	pthread_mutex_unlock(&pool->lock);
}
