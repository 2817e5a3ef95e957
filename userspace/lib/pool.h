/* SPDX-License-Identifier: GPL-2.0 */
/* The memory that a queue's I/O may use, as the engines see it. */
#ifndef NGPOLL_POOL_H
#define NGPOLL_POOL_H

#include <pthread.h>

#include "libngpoll.h"

/* A region is cut into pieces of this size, which have consecutive handles in every batch ring. */
#define PIECE_SHIFT	30
#define PIECE_BYTES	(1UL << PIECE_SHIFT)
#define OWN_HANDLE	1	/* of a queue's own buffer */
#define NR_HANDLES	(OWN_HANDLE + NGPOLL_MAX_POOL_GIB + 1)

struct region {
	char *start;		/* of its first page */
	size_t bytes;		/* from there */
	unsigned int handle;	/* of its first piece */
	char *named;		/* where the caller said that it starts */
};

struct ngpoll_pool {
	pthread_mutex_t lock;	/* covers the rest, and each engine's record of the regions */
	struct ngpoll_queue *queues;
	unsigned int nr_regions;
	struct region regions[NGPOLL_MAX_POOL_GIB];	/* by address */
	bool taken[NR_HANDLES];
};

/* A queue's own copy of its pool's regions, so that an I/O takes no lock. */
struct pool_view {
	struct region recent;	/* the last that an I/O was in, which may be the queue's buffer */
	bool stale;		/* set by whichever thread changes the pool */
	unsigned int nr_regions;
	struct region *regions;
	struct ngpoll_pool *pool;
	struct ngpoll_queue *next;	/* in pool->queues */
};

static inline bool region_holds(const struct region *region, const void *memory, size_t bytes)
{
	size_t offset = (uintptr_t)memory - (uintptr_t)region->start;

	/* The start of its first page may belong to another region. */
	return (uintptr_t)memory >= (uintptr_t)region->named && offset < region->bytes &&
	       bytes <= region->bytes - offset;
}

static inline unsigned int region_pieces(const struct region *region)
{
	return ((region->bytes - 1) >> PIECE_SHIFT) + 1;
}

void ngpoll_refresh_view(struct ngpoll_queue *q);
/* Returns the queue's recent region, made the one that holds this memory, or NULL. */
const struct region *ngpoll_find_region(struct ngpoll_queue *q, const void *memory, size_t bytes);
void ngpoll_detach(struct ngpoll_queue *q);

#endif
