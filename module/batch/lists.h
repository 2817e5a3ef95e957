/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Describing a bulk command's data in its slot's descriptor list. These calls fill in the command's
 * data pointer. They return false unless the entry's places are valid, hold exactly @len bytes, and
 * fit the list.
 */
#ifndef NGPOLL_BATCH_LISTS_H
#define NGPOLL_BATCH_LISTS_H

#include "batch/internal.h"
#include "cmd/dma.h"

bool ngpoll_list_any(const struct ngpoll_batch *ring, struct ngpoll_batch_list *list,
		     const struct ngpoll_ring_entry *entry, struct nvme_common_command *sqe,
		     u32 len, bool vectored);

/* Find a vectored entry's vectors. Returns false if they are fewer than @least, or too many. */
static __always_inline bool ngpoll_vectors_of(const struct ngpoll_batch *ring,
					      const struct ngpoll_ring_entry *entry,
					      const struct ngpoll_ring_vector **vectors,
					      size_t *count, size_t least)
{
	size_t first = READ_ONCE(entry->offset);

	*count = READ_ONCE(entry->len);
	*vectors = &ring->vectors[array_index_nospec(first, ring->nr_vectors)];
	return likely(*count - least <= NGPOLL_BULK_VECTORS - least &&
		      (u64)first + *count <= ring->nr_vectors);
}

static __always_inline void ngpoll_point_at_sgl(struct nvme_common_command *sqe,
						const struct ngpoll_batch_list *list, size_t count)
{
	sqe->flags = NVME_CMD_SGL_METABUF;
	ngpoll_sgl_set(&sqe->dptr.sgl, list->addr, count * sizeof(struct nvme_sgl_desc),
		       NVME_SGL_FMT_LAST_SEG_DESC);
}

/* The short way, for a drive with SGLs and several vectors that each lie in one granule. */
static __always_inline bool ngpoll_list_vectors(const struct ngpoll_batch *ring,
						struct ngpoll_batch_list *list,
						const struct ngpoll_ring_entry *entry,
						struct nvme_common_command *sqe, u64 len)
{
	struct nvme_sgl_desc *descriptor = list->memory, *end;
	const struct ngpoll_ring_vector *vector;
	const struct ngpoll_premapped *buf;
	size_t count, bits = 0;
	u8 handle;

	if (!ngpoll_vectors_of(ring, entry, &vector, &count, 2))
		return false;
	ngpoll_point_at_sgl(sqe, list, count);
	end = descriptor + count;
	handle = READ_ONCE(vector->buffer);
	buf = ring->buffers[handle];
	list->handles[0] = handle;
	list->nr_handles = 1;
	for (;;) {
		size_t offset = READ_ONCE(vector->offset), bytes = READ_ONCE(vector->len);
		u64 last = (u64)offset + (u32)(bytes - 1);

		if (unlikely(last >= buf->mapped_len || (offset ^ last) >= buf->granule))
			return false;
		bits |= offset | bytes;
		len -= bytes;
		ngpoll_sgl_set(descriptor, ngpoll_premapped_addr(buf, offset), bytes,
			       NVME_SGL_FMT_DATA_DESC);
		if (++descriptor == end)
			return likely(!len && IS_ALIGNED(bits, 4));
		if (unlikely(READ_ONCE((++vector)->buffer) != handle)) {
			handle = READ_ONCE(vector->buffer);
			buf = ring->buffers[handle];
			list->handles[list->nr_handles++] = handle;
		}
	}
}

#endif
