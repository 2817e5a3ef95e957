/* SPDX-License-Identifier: GPL-2.0 */
/* A batch ring without libngpoll. */
#ifndef TESTS_BATCH_H
#define TESTS_BATCH_H

#include <errno.h>
#include <ngpoll.h>

#include "raw.h"

struct batch {
	int fd;
	struct ngpoll_ring_setup setup;
	struct ngpoll_ring_indices *shared;
	struct ngpoll_ring_entry *sq;
	struct ngpoll_ring_completion *cq;
	struct ngpoll_ring_vector *vectors;
};

/* Returns the call's result, or its negative errno. */
static inline int call(int fd, unsigned long request, uintptr_t arg)
{
	int ret = ioctl(fd, request, arg);

	return ret < 0 ? -errno : ret;
}

static inline int open_partition(int node, uint32_t flags, uint64_t key)
{
	struct ngpoll_partition_open request = { .key = key, .flags = flags };

	return call(node, NGPOLL_IOCTL_OPEN_PARTITION, (uintptr_t)&request);
}

static inline struct batch batch_set_up(int node, unsigned int entries, bool interrupts,
					bool with_vectors)
{
	struct batch b = { .setup = {
		.version = NGPOLL_RING_VERSION,
		.flags = interrupts ? NGPOLL_LEASE_INTERRUPTS : 0,
		.entries = entries,
		.vectors = with_vectors ? 2 * NGPOLL_ENTRY_MAX_VECTORS : 0,
	} };
	char *memory;

	b.fd = ioctl(node, NGPOLL_IOCTL_RING_SETUP, &b.setup);
	must(b.fd >= 0);
	memory = mmap(NULL, b.setup.map_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, b.fd, 0);
	must(memory != MAP_FAILED);
	b.shared = (void *)memory;
	b.sq = (void *)(memory + b.setup.sq_offset);
	b.cq = (void *)(memory + b.setup.cq_offset);
	b.vectors = (void *)(memory + b.setup.vector_offset);
	return b;
}

static inline struct batch batch_open(int node, unsigned int entries, bool interrupts)
{
	return batch_set_up(node, entries, interrupts, false);
}

static inline struct batch batch_open_vectored(int node, unsigned int entries, bool interrupts)
{
	return batch_set_up(node, entries, interrupts, true);
}

static inline void batch_close(const struct batch *b)
{
	must(!munmap(b->shared, b->setup.map_bytes) && !close(b->fd));
}

static inline int batch_register(const struct batch *b, const void *memory, uint64_t bytes)
{
	struct ngpoll_ring_buffer buffer = { .addr = (uintptr_t)memory, .len = bytes };

	return call(b->fd, NGPOLL_IOCTL_REGISTER, (uintptr_t)&buffer);
}

static inline void batch_push(const struct batch *b, struct ngpoll_ring_entry entry)
{
	b->sq[b->shared->sq_tail % b->setup.entries] = entry;
	__atomic_add_fetch(&b->shared->sq_tail, 1, __ATOMIC_RELEASE);
}

static inline int batch_kick(const struct batch *b, unsigned int min_complete)
{
	return call(b->fd, NGPOLL_IOCTL_KICK, min_complete);
}

/* Waits for the next completion. */
static inline struct ngpoll_ring_completion batch_next(const struct batch *b)
{
	struct ngpoll_ring_completion completion;

	must(batch_kick(b, 1) >= 1);
	completion = b->cq[b->shared->cq_head % b->setup.entries];
	__atomic_add_fetch(&b->shared->cq_head, 1, __ATOMIC_RELEASE);
	return completion;
}

#endif
