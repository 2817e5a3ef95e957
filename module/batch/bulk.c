// SPDX-License-Identifier: GPL-2.0
/*
 * Bulk commands: reads and writes that go from the ring to the SQ in a run, under one hold of the
 * queue lock. An entry that a run does not take is read afresh, and refused if need be, in general.c.
 */
#include "batch/plain.h"

#define PRPS_PER_LIST	(NGPOLL_BULK_LIST_BYTES / sizeof(__le64))

void ngpoll_batch_end_bulk(struct ngpoll_request *req)
{
	struct ngpoll_batch *ring = container_of(req, struct ngpoll_batch, bulk);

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

/* No entry matches all ones, because its buffer handle is masked out before the comparison. */
static u64 plain_head(const struct ngpoll_batch *ring, u8 opcode)
{
	return ngpoll_plain_is_allowed(&ring->file, ring->plain.format, opcode, 0) ?
	       NGPOLL_HEAD(.opcode = opcode, .nsid = ring->file.ns->nsid) : U64_MAX;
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
		plain->write = U64_MAX;
}

/* A slot's descriptor list, while it is filled. */
struct list {
	union {
		struct nvme_sgl_desc *descriptors;
		__le64 *prps;
	};
	unsigned int count;
	u64 bytes;
	dma_addr_t first, end;	/* of the data so far; only for PRPs */
};

static __always_inline bool add_prps(struct list *list, dma_addr_t addr, u32 len)
{
	dma_addr_t page = addr;

	if (!list->bytes) {
		list->first = addr;
		page = round_down(addr, NGPOLL_PAGE_SIZE) + NGPOLL_PAGE_SIZE;
	} else if (addr == list->end) {
		page = round_up(addr, NGPOLL_PAGE_SIZE);
	} else if (!IS_ALIGNED(addr | list->end, NGPOLL_PAGE_SIZE)) {
		return false;
	}
	for (list->end = addr + len; page < list->end; page += NGPOLL_PAGE_SIZE) {
		if (list->count == PRPS_PER_LIST)
			return false;
		list->prps[list->count++] = cpu_to_le64(page);
	}
	return true;
}

/* Returns false if the place is not a valid one, or the list cannot describe it. */
static __always_inline bool add_place(struct list *list, const struct ngpoll_premapped *buf,
				      u32 offset, u32 len, bool sgl)
{
	if (unlikely(!buf || !len || !IS_ALIGNED(offset | len, 4) ||
		     (u64)offset + len > buf->mapped_len))
		return false;
	do {
		dma_addr_t addr = ngpoll_premapped_addr(buf, offset);
		u32 run = ngpoll_premapped_run(buf, offset, len);

		if (unlikely(sgl ? list->count == NGPOLL_BULK_VECTORS : !add_prps(list, addr, run)))
			return false;
		if (sgl)
			ngpoll_sgl_set(&list->descriptors[list->count++], addr, run,
				       NVME_SGL_FMT_DATA_DESC);
		list->bytes += run;
		offset += run;
		len -= run;
	} while (unlikely(len));
	return true;
}

static __always_inline bool add_vectors(const struct ngpoll_batch *ring, struct list *list,
					struct ngpoll_list_handles *used, u32 index, u32 count,
					bool sgl)
{
	const struct ngpoll_ring_vector *vectors = ring->vectors;
	u32 i, mask = ring->nr_vectors - 1;

	if (unlikely(count - 1 >= NGPOLL_BULK_VECTORS))
		return false;
	used->count = count;
	for (i = 0; i < count; i++) {
		const struct ngpoll_ring_vector *vector = &vectors[(index + i) & mask];
		u8 handle = READ_ONCE(vector->buffer);

		used->handles[i] = handle;
		if (!add_place(list, ring->buffers[handle], READ_ONCE(vector->offset),
			       READ_ONCE(vector->len), sgl))
			return false;
	}
	return true;
}

static __always_inline void point_at_list(struct nvme_common_command *sqe, const struct list *list,
					  dma_addr_t addr, bool sgl)
{
	if (!sgl) {
		sqe->dptr.prp1 = cpu_to_le64(list->first);
		sqe->dptr.prp2 = list->count > 1 ? cpu_to_le64(addr) :
				 list->count ? list->prps[0] : 0;
		return;
	}
	sqe->flags = NVME_CMD_SGL_METABUF;
	if (list->count == 1)
		sqe->dptr.sgl = list->descriptors[0];
	else
		ngpoll_sgl_set(&sqe->dptr.sgl, addr, list->count * sizeof(*list->descriptors),
			       NVME_SGL_FMT_LAST_SEG_DESC);
}

/* As ngpoll_batch_post_plain(), for an entry that may be vectored, or span several granules. */
static __always_inline bool post_listed(struct ngpoll_batch *ring, struct ngpoll_bulk *bulk,
					const struct ngpoll_ring_entry *entry, bool sgl,
					bool confined)
{
	const struct ngpoll_batch_plain *plain = &ring->plain;
	struct ngpoll_premapped *memory = ring->lists.memory;
	struct nvme_common_command *sqe = &bulk->sqe->common;
	union ngpoll_head head = { .word = READ_ONCE(*(const u64 *)entry) };
	u32 offset = READ_ONCE(entry->offset), len = READ_ONCE(entry->len);
	unsigned int slot = ngpoll_bulk_slot(bulk);
	size_t place = slot * NGPOLL_BULK_LIST_BYTES;
	struct ngpoll_list_handles *used;
	struct list list = {};
	bool listed;
	u32 cdw12;

	if (unlikely(slot >= ring->lists.count))
		return false;
	list.descriptors = memory->pins->own + place;
	used = &ring->lists.used[slot];
	if (head.flags == NGPOLL_ENTRY_VECTORED) {
		head.flags = 0;
		listed = !READ_ONCE(entry->metadata_len) &&
			 add_vectors(ring, &list, used, offset, len, sgl);
	} else {
		used->count = 1;
		used->handles[0] = head.buffer;
		listed = add_place(&list, ring->buffers[head.buffer], offset, len, sgl);
		head.buffer = 0;
	}

	cdw12 = READ_ONCE(entry->cdw12);
	if (unlikely(!listed || (head.word != plain->read && head.word != plain->write) ||
		     list.bytes > U32_MAX ||
		     !ngpoll_plain_fits(plain->block_size, plain->max_transfer, cdw12, list.bytes) ||
		     !ngpoll_batch_copy(ring, sqe, entry, head.word, cdw12, confined)))
		return false;
	point_at_list(sqe, &list, ngpoll_premapped_addr(memory, place), sgl);
	ngpoll_bulk_post(bulk, &ring->bulk, ngpoll_batch_end_bulk, READ_ONCE(entry->user_data),
			 memory);
	return true;
}

static __always_inline u32 post_run(struct ngpoll_batch *ring, u32 left, bool sgl, bool confined,
				    bool listed)
{
	u32 room, posted;

	/* A run of bulk commands ends where the ring or the SQ wraps. */
	do {
		u32 first = ring->sq_head & (ring->entries - 1);
		const struct ngpoll_ring_entry *end, *entry = &ring->sq[first];
		struct ngpoll_bulk bulk;

		room = ngpoll_bulk_begin(ring->q, &bulk, min(left, ring->entries - first));
		for (end = entry + room; entry < end; entry++)
			if (listed ? !post_listed(ring, &bulk, entry, sgl, confined) :
				     !ngpoll_batch_post_plain(ring, &bulk, entry, sgl, confined))
				break;
		posted = room - (end - entry);
		ngpoll_bulk_end(ring->q, &bulk, posted);
		WRITE_ONCE(ring->sq_head, ring->sq_head + posted);
		left -= posted;
	} while (unlikely(left) && posted && posted == room);
	return left;
}

static noinline u32 post_with_lists(struct ngpoll_batch *ring, u32 left)
{
	bool confined = ring->file.partition;

	return ring->q->caps & NGPOLL_DMA_SGL ? post_run(ring, left, true, confined, true) :
						post_run(ring, left, false, confined, true);
}

static noinline u32 post_confined(struct ngpoll_batch *ring, u32 left)
{
	return ring->q->caps & NGPOLL_DMA_SGL ? post_run(ring, left, true, true, false) :
						post_run(ring, left, false, true, false);
}

/* Post the next @left entries, up to the first that needs general.c. Returns how many remain. */
u32 ngpoll_batch_post_leading(struct ngpoll_batch *ring, u32 left)
{
	ngpoll_batch_settle(ring);
	if (unlikely(ring->file.partition))
		left = post_confined(ring, left);
	else if (ring->q->caps & NGPOLL_DMA_SGL)
		left = post_run(ring, left, true, false, false);
	else
		left = post_run(ring, left, false, false, false);
	return unlikely(left && ring->lists.count) ? post_with_lists(ring, left) : left;
}
