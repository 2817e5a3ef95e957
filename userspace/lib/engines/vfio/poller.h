/* SPDX-License-Identifier: GPL-2.0 */
/* A queue of the vfio engine. */
#ifndef NGPOLL_VFIO_POLLER_H
#define NGPOLL_VFIO_POLLER_H

#include "ctrl.h"
#include "engine.h"

struct qpair {
	/* Every command uses these. */
	struct hw_sqe *sq_next, *sq_end;
	const struct hw_cqe *cq_next, *cq_end;
	uint64_t iova_offset;		/* added to a pointer into the queue's memory */
	uint64_t head;			/* an entry's first word, without opcode and ID */
	uint32_t phase;

	/* Every batch uses these. */
	unsigned int in_flight;		/* announced and not yet reaped */
	unsigned int unacknowledged, cq_limit;
	struct hw_sqe *sq, *sq_announced;
	const struct hw_cqe *cq;
	uint32_t *sq_doorbell, *cq_doorbell;
	uint64_t empty_polls;
	uint64_t silent_since;

	/* The rest is cold. */
	struct vfio_ctrl *ctrl;
	struct vfio_rings rings;
	uint64_t iova;
	unsigned int id;
	uint64_t *region_iovas;		/* by handle; 0 where the drive cannot reach one */
	uint64_t lists_iova;
} __aligned(64);

/* One for each command ID. The drives of a queue share the IDs. */
struct tracker {
	uint64_t user_data;
	/* The queue pair that has the command or, while the ID is free, the next free tracker. */
	void *link;
};

struct poller {
	struct ngpoll_queue q;
	struct tracker *trackers;
	struct tracker *free;
	struct qpair *qpairs, *qpairs_end;
	struct qpair *reap_first;
	char *prp_lists;
	size_t prp_list_bytes;
	bool has_metadata;
	char *vector_lists;		/* a page for each command ID, from the first vectors on */
};

static inline struct poller *to_poller(struct ngpoll_queue *q)
{
	return (struct poller *)q;
}

/* memory.c */
int ngpoll_vfio_add_region(struct ngpoll_queue *q, const struct region *region,
			   struct ngpoll_error *error);
int ngpoll_vfio_remove_region(struct ngpoll_queue *q, const struct region *region);
uint64_t ngpoll_vfio_address(struct ngpoll_queue *q, const struct qpair *qp, const void *memory,
			     size_t bytes);
int ngpoll_vfio_describe(struct ngpoll_queue *q, const struct request *request, size_t id,
			 struct hw_sqe *sqe);
void ngpoll_vfio_free_lists(struct ngpoll_queue *q);

#endif
