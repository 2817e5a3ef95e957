// SPDX-License-Identifier: GPL-2.0
/*
 * Bulk commands: reads and writes that go from the ring to the SQ in a run, under one hold of the
 * queue lock. general.c reads afresh, and may refuse, an entry that a run does not take.
 */
#include "batch/lists.h"
#include "batch/plain.h"

void ngpoll_batch_end_bulk(struct ngpoll_request *req)
{
	struct ngpoll_batch *ring = container_of(req, struct ngpoll_batch, bulk);

	/* This is not the ring's own reaping, so the peek word's head is out of date. */
	if (ring->q->polled)
		WRITE_ONCE(ring->shared->peek, NGPOLL_PEEK_KICK);
	ngpoll_batch_complete(ring, req->cookie, req);
	ngpoll_batch_count_ended(ring);
}

void ngpoll_batch_follow_format(struct ngpoll_batch *ring)
{
	struct ngpoll_batch_plain *plain = &ring->plain;

	plain->format.word = READ_ONCE(ring->file.ns->format.word);
	plain->block_size = BIT_ULL(plain->format.lba_shift);
	plain->max_transfer = READ_ONCE(ring->file.ctrl->max_transfer);
	plain->settled_for = NULL;
}

/* No entry matches this, because its buffer handle is masked out before the comparison. */
#define NO_HEAD	U64_MAX

static u64 plain_head(const struct ngpoll_batch *ring, u8 opcode)
{
	return ngpoll_plain_is_allowed(&ring->file, ring->plain.format, opcode, 0) ?
	       NGPOLL_HEAD(.opcode = opcode, .nsid = ring->file.ns->nsid) : NO_HEAD;
}

/* A partition's ring is never settled, because nothing tells the driver of a resize. */
void ngpoll_batch_follow_caller(struct ngpoll_batch *ring)
{
	struct block_device *partition = ring->file.partition;
	struct ngpoll_batch_plain *plain = &ring->plain;

	plain->read = plain_head(ring, nvme_cmd_read);
	plain->write = plain_head(ring, nvme_cmd_write);
	plain->settled_for = ngpoll_is_admin_opener(&ring->file) ? current_cred() : NULL;
	if (!partition)
		return;
	plain->extent = ngpoll_extent_of(partition, plain->format);
	if (bdev_read_only(partition))
		plain->write = NO_HEAD;
}

/* Which entries a run takes. */
enum run {
	RUN_PLAIN,	/* inside one granule */
	RUN_VECTORS,	/* vectored, with each vector inside one granule, for a drive with SGLs */
	RUN_ANY,	/* whatever a descriptor list can describe */
};

/* As ngpoll_batch_post_plain(), for an entry that needs its slot's descriptor list. */
static __always_inline bool post_listed(struct ngpoll_batch *ring, struct ngpoll_bulk *bulk,
					const struct ngpoll_ring_entry *entry, enum run run,
					bool confined, bool counted)
{
	const u64 flag = NGPOLL_HEAD(.flags = NGPOLL_ENTRY_VECTORED);
	const struct ngpoll_batch_plain *plain = &ring->plain;
	struct nvme_common_command *sqe = &bulk->sqe->common;
	u64 head = READ_ONCE(*(const u64 *)entry);
	bool vectored = run == RUN_VECTORS || head & flag;
	size_t slot = ngpoll_bulk_slot(ring->q, bulk);
	u32 cdw12 = READ_ONCE(entry->cdw12);
	u64 len = ((u64)(u16)cdw12 + 1) * plain->block_size;

	head = (vectored ? head ^ flag : head) & ~NGPOLL_HEAD(.buffer = U8_MAX);
	if (unlikely((head != plain->write && head != plain->read) || len > plain->max_transfer ||
		     slot >= ring->nr_lists) ||
	    !ngpoll_batch_copy(ring, sqe, entry, head, cdw12, confined))
		return false;
	if (run == RUN_VECTORS ? !ngpoll_list_vectors(ring, &ring->lists[slot], entry, sqe, len) :
				 !ngpoll_list_any(ring, &ring->lists[slot], entry, sqe, len,
						  vectored))
		return false;
	ngpoll_bulk_post(bulk, &ring->bulk, READ_ONCE(entry->user_data), ring->list_memory,
			 ((union ngpoll_head) { .word = head }).opcode, len, counted);
	return true;
}

static __always_inline u32 post_run(struct ngpoll_batch *ring, u32 left, enum run run, bool sgl,
				    bool confined, bool counted)
{
	u32 room, posted;

	/* A run of bulk commands ends where the ring or the SQ wraps. */
	do {
		u32 first = ring->sq_head & (ring->entries - 1);
		const struct ngpoll_ring_entry *end, *entry = &ring->sq[first];
		struct ngpoll_bulk bulk;

		room = ngpoll_bulk_begin(ring->q, &bulk, min(left, ring->entries - first), counted);
		for (end = entry + room; entry < end; entry++)
			if (run == RUN_PLAIN ?
			    !ngpoll_batch_post_plain(ring, &bulk, entry, sgl, confined, counted) :
			    !post_listed(ring, &bulk, entry, run, confined, counted))
				break;
		posted = room - (end - entry);
		ngpoll_bulk_end(ring->q, &bulk, posted, counted);
		WRITE_ONCE(ring->sq_head, ring->sq_head + posted);
		left -= posted;
	} while (unlikely(left) && posted && posted == room);
	return left;
}

static noinline u32 post_vectors(struct ngpoll_batch *ring, u32 left)
{
	if (unlikely(ring->file.partition))
		return post_run(ring, left, RUN_VECTORS, true, true, true);
	if (ring->q->bulk_bdev)
		return post_run(ring, left, RUN_VECTORS, true, false, true);
	return post_run(ring, left, RUN_VECTORS, true, false, false);
}

static noinline u32 post_with_lists(struct ngpoll_batch *ring, u32 left)
{
	bool sgl = ring->q->caps & NGPOLL_DMA_SGL;

	if (sgl && READ_ONCE(ngpoll_batch_next(ring)->flags))
		left = post_vectors(ring, left);
	return left ? post_run(ring, left, RUN_ANY, sgl, ring->file.partition, true) : 0;
}

static __always_inline u32 post_plain(struct ngpoll_batch *ring, u32 left, bool confined,
				      bool counted)
{
	if (ring->q->caps & NGPOLL_DMA_SGL)
		return post_run(ring, left, RUN_PLAIN, true, confined, counted);
	return post_run(ring, left, RUN_PLAIN, false, confined, counted);
}

static noinline u32 post_confined(struct ngpoll_batch *ring, u32 left)
{
	return post_plain(ring, left, true, true);
}

static noinline u32 post_uncounted(struct ngpoll_batch *ring, u32 left)
{
	return post_plain(ring, left, false, false);
}

/* Post the next @left entries, up to the first that needs general.c. Returns how many remain. */
u32 ngpoll_batch_post_leading(struct ngpoll_batch *ring, u32 left)
{
	bool counted;

	ngpoll_batch_settle(ring);
	counted = ngpoll_stats_settle_bulk(ring->q, &ring->file);
	if (unlikely(ring->file.partition))
		left = post_confined(ring, left);
	else if (counted)
		left = post_plain(ring, left, false, true);
	else
		left = post_uncounted(ring, left);
	return unlikely(left && ring->nr_lists) ? post_with_lists(ring, left) : left;
}
