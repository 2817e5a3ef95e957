/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The batch ring. file.c makes it, and buffers.c keeps its buffers. A kick enters in io.c, posts
 * entries through bulk.c and lists.c or through general.c, and waits in kick.c.
 */
#ifndef NGPOLL_BATCH_INTERNAL_H
#define NGPOLL_BATCH_INTERNAL_H

#include <linux/poll.h>

#include "cmd/confine.h"
#include "cmd/premapped.h"
#include "queue/queue.h"
#include "uapi/ngpoll.h"

/* Any byte indexes a table of this size without a check. */
#define NGPOLL_NR_HANDLES	(NGPOLL_RING_MAX_BUFFERS + 1)
static_assert(NGPOLL_RING_MAX_BUFFERS == U8_MAX);

/* A bulk command's descriptor list. Some controllers need a list to be aligned to this size. */
#define NGPOLL_BULK_LIST_BYTES	512
#define NGPOLL_BULK_VECTORS	(NGPOLL_BULK_LIST_BYTES / sizeof(struct nvme_sgl_desc))

/* A general command: one that is not posted in bulk, and so takes the other front ends' path. */
struct ngpoll_batch_cmd {
	struct ngpoll_request req;
	struct ngpoll_batch *ring;
	struct ngpoll_batch_cmd *next;
	struct mm_struct *mm;	/* of the process that kicked, if the command has had to wait */
	u64 user_data;
	DECLARE_BITMAP(handles, NGPOLL_NR_HANDLES);	/* those whose users it counts among */
};

/* What a plain read or write looks like on this ring. Recomputed when the format changes. */
struct ngpoll_batch_plain {
	u64 read, write;	/* the first word of an entry, with buffer handle 0 */
	const struct cred *settled_for;	/* the admin credentials that these were computed for */
	union ngpoll_format format;
	u64 block_size;
	u32 max_transfer;
	struct ngpoll_extent extent;	/* of the ring's partition, as of this kick */
};

/* A bulk command's descriptor list, and the buffers that it points into. */
struct ngpoll_batch_list {
	void *memory;
	dma_addr_t addr;
	u8 nr_handles;
	u8 handles[NGPOLL_BULK_VECTORS];
} __aligned(64);

/*
 * The queue's lock covers all that changes. The process can write the shared memory at any moment,
 * so the driver reads each word of it once, and then uses only its copy.
 */
struct ngpoll_batch {
	struct ngpoll_queue *q;
	struct ngpoll_ring_indices *shared;
	const struct ngpoll_ring_entry *sq;
	struct ngpoll_ring_completion *cq;
	u32 entries;
	u32 sq_head;			/* entries taken */
	u32 ended;			/* of those, how many have ended */
	u32 cq_tail;			/* and of those, how many have their completion */

	struct ngpoll_batch_plain plain;
	struct ngpoll_request bulk;	/* the request that all bulk commands share */
	struct ngpoll_batch_cmd *to_finish, *free, *cmds;
	const struct ngpoll_ring_vector *vectors;
	size_t nr_vectors;
	size_t map_bytes;
	struct ngpoll_batch_list *lists;	/* each belongs to the slot of the same index */
	size_t nr_lists;
	struct ngpoll_premapped *list_memory;

	bool alarm_set;
	u32 alarm;			/* the soonest value of @ended that anybody waits for */
	wait_queue_head_t sleepers;
	struct io_uring_cmd *waiter;

	bool closing;
	struct file *node;		/* keeps the namespace and the opener's credentials alive */
	struct ngpoll_file file;	/* the node's rights, with its own lease and budget */
	struct ngpoll_premapped *buffers[NGPOLL_NR_HANDLES];	/* never NULL */
	u16 users[NGPOLL_NR_HANDLES];	/* the general commands that use each buffer */
};

/* buffers.c */
/* What a free handle points at. It is empty, so a check of the bounds is a check of the handle. */
extern struct ngpoll_premapped ngpoll_no_buffer;
void ngpoll_batch_init_buffers(struct ngpoll_batch *ring);
long ngpoll_batch_register(struct ngpoll_batch *ring, const struct ngpoll_ring_buffer *request);
long ngpoll_batch_share(struct ngpoll_batch *ring, struct ngpoll_batch *source, u8 handle);
long ngpoll_batch_unregister(struct ngpoll_batch *ring, unsigned long handle);
int ngpoll_batch_alloc_lists(struct ngpoll_batch *ring);
void ngpoll_batch_free_buffers(struct ngpoll_batch *ring);

/* bulk.c */
void ngpoll_batch_follow_format(struct ngpoll_batch *ring);
void ngpoll_batch_follow_caller(struct ngpoll_batch *ring);
void ngpoll_batch_end_bulk(struct ngpoll_request *req);
u32 ngpoll_batch_post_leading(struct ngpoll_batch *ring, u32 left);

/* general.c */
void ngpoll_batch_submit_mixed(struct ngpoll_batch *ring, u32 left);
u32 ngpoll_batch_finish_general(struct ngpoll_batch *ring, struct ngpoll_batch_cmd *last);

/* io.c */
long ngpoll_batch_submit(struct ngpoll_batch *ring, unsigned long min_complete);
int ngpoll_batch_reap(struct ngpoll_batch *ring);

/* kick.c */
int ngpoll_kick_wait(struct ngpoll_batch *ring, u32 min_complete);
__poll_t ngpoll_kick_poll(struct file *filp, struct poll_table_struct *table);
int ngpoll_uring_kick(struct io_uring_cmd *ioucmd, unsigned int issue_flags);
int ngpoll_uring_kick_poll(struct io_uring_cmd *ioucmd, struct io_comp_batch *iob,
			   unsigned int poll_flags);
void ngpoll_kick_wake(struct ngpoll_batch *ring);

static inline const struct ngpoll_ring_entry *ngpoll_batch_next(const struct ngpoll_batch *ring)
{
	return &ring->sq[ring->sq_head & (ring->entries - 1)];
}

/*
 * Returns how many entries may be taken now, or -EINVAL for impossible indices. An entry is taken
 * only once the ring has room for its completion.
 */
static __always_inline int ngpoll_batch_takeable(const struct ngpoll_batch *ring, u32 *cq_head)
{
	/* Pairs with the process's release, after it has written the entries. */
	u32 offered = smp_load_acquire(&ring->shared->sq_tail) - ring->sq_head;
	u32 unread;

	/* Pairs with the process's release, after it has read the completions. */
	*cq_head = smp_load_acquire(&ring->shared->cq_head);
	unread = ring->sq_head - *cq_head;
	if (unlikely(offered > ring->entries || unread > ring->entries ||
		     ring->cq_tail - *cq_head > unread))
		return -EINVAL;
	return min(offered, ring->entries - unread);
}

static inline bool ngpoll_batch_reached(const struct ngpoll_batch *ring, u32 goal)
{
	return (s32)(READ_ONCE(ring->ended) - goal) >= 0;
}

static inline void ngpoll_batch_count_ended(struct ngpoll_batch *ring)
{
	lockdep_assert_held(&ring->q->lock);
	WRITE_ONCE(ring->ended, ring->ended + 1);
	if (unlikely(ring->alarm_set) && ngpoll_batch_reached(ring, ring->alarm))
		ngpoll_kick_wake(ring);
}

static __always_inline void *ngpoll_batch_emit(void *place, u64 user_data, int status, u64 result)
{
	struct ngpoll_ring_completion *out = place;

	out->user_data = user_data;
	out->result = result;
	out->status = status;
	return out + 1;
}

static inline void ngpoll_batch_complete(struct ngpoll_batch *ring, u64 user_data,
					 const struct ngpoll_request *req)
{
	ngpoll_batch_emit(&ring->cq[ring->cq_tail++ & (ring->entries - 1)], user_data, req->status,
			  req->result);
	/* Publishes the completion, and the data, to the process. */
	smp_store_release(&ring->shared->cq_tail, ring->cq_tail);
}

#endif
