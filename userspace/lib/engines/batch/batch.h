/* SPDX-License-Identifier: GPL-2.0 */
/* The batch engine has one of ngpoll's batch rings for each namespace of a queue. */
#ifndef NGPOLL_BATCH_H
#define NGPOLL_BATCH_H

#include <ngpoll.h>
#include <poll.h>

#include "engine.h"

struct channel {
	struct ngpoll_ring_entry *sq;
	uint32_t sq_tail;	/* the driver sees it at the next kick */
	uint32_t mask;
	/* An entry's first word: the namespace and OWN_HANDLE, without the opcode. */
	uint64_t head;

	struct ngpoll_ring_indices *shared;
	const struct ngpoll_ring_completion *cq;
	const uint32_t (*drive_cq)[4];	/* NULL where it cannot be mapped */
	uint32_t cq_head;
	int fd;
	bool polled;

	struct ngpoll_ring_vector *vectors;
	uint32_t nr_vectors;
	uint32_t vectors_used;	/* since the driver last had taken every entry */
	uint32_t map_bytes, peek_bytes;
};

struct batch_queue {
	struct ngpoll_queue q;
	struct channel *channels, *channels_end;
	struct channel *reap_first;
	struct pollfd *fds;
	bool has_metadata;
};

static inline struct batch_queue *to_batch(struct ngpoll_queue *q)
{
	return (struct batch_queue *)q;
}

static __always_inline bool has_unsent(const struct channel *c)
{
	return __atomic_load_n(&c->shared->sq_head, __ATOMIC_ACQUIRE) != c->sq_tail;
}

/* buffers.c */
int ngpoll_batch_add_own_buffer(struct ngpoll_queue *q);
int ngpoll_batch_add_region(struct ngpoll_queue *q, const struct region *region,
			    struct ngpoll_error *error);
int ngpoll_batch_remove_region(struct ngpoll_queue *q, const struct region *region);

/* entries.c */
unsigned int ngpoll_batch_prepare(struct ngpoll_queue *q, const struct ngpoll_io *ios,
				  unsigned int count);
unsigned int ngpoll_batch_prepare_in_pool(struct ngpoll_queue *q, const struct ngpoll_io *ios,
					  unsigned int count);
unsigned int ngpoll_batch_prepare_vectored(struct ngpoll_queue *q,
					   const struct ngpoll_vectored_io *ios,
					   unsigned int count);
int ngpoll_batch_stage(struct ngpoll_queue *q, const struct request *request);

/* reap.c */
int ngpoll_batch_send(struct ngpoll_queue *q, struct channel *c);
int ngpoll_batch_submit(struct ngpoll_queue *q);
int ngpoll_batch_reap(struct ngpoll_queue *q, struct ngpoll_completion *out, unsigned int min,
		      unsigned int max);
int ngpoll_batch_descriptor(struct ngpoll_queue *q);

#endif
