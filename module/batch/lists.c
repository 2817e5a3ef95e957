// SPDX-License-Identifier: GPL-2.0
/* Filling a bulk command's descriptor list with PRPs or an SGL, for data of any shape. */
#include "batch/lists.h"

#define PRPS_PER_LIST	(NGPOLL_BULK_LIST_BYTES / sizeof(__le64))

struct filling {
	struct ngpoll_batch_list *list;
	unsigned int count;
	u32 left;		/* bytes */
	dma_addr_t first, end;	/* of the data so far; only for PRPs */
	bool sgl, begun;
};

static bool add_descriptor(struct filling *f, dma_addr_t addr, u32 len)
{
	struct nvme_sgl_desc *descriptors = f->list->memory;

	if (f->count == NGPOLL_BULK_VECTORS)
		return false;
	ngpoll_sgl_set(&descriptors[f->count++], addr, len, NVME_SGL_FMT_DATA_DESC);
	return true;
}

static bool add_prps(struct filling *f, dma_addr_t addr, u32 len)
{
	__le64 *prps = f->list->memory;
	dma_addr_t page = addr;

	if (!f->begun) {
		f->first = addr;
		page = round_down(addr, NGPOLL_PAGE_SIZE) + NGPOLL_PAGE_SIZE;
	} else if (addr == f->end) {
		page = round_up(addr, NGPOLL_PAGE_SIZE);
	} else if (!IS_ALIGNED(addr | f->end, NGPOLL_PAGE_SIZE)) {
		return false;
	}
	f->begun = true;
	for (f->end = addr + len; page < f->end; page += NGPOLL_PAGE_SIZE) {
		if (f->count == PRPS_PER_LIST)
			return false;
		prps[f->count++] = cpu_to_le64(page);
	}
	return true;
}

static __always_inline bool add_place(const struct ngpoll_batch *ring, struct filling *f, u8 handle,
				      u32 offset, u32 len)
{
	const struct ngpoll_premapped *buf = ring->buffers[handle];
	u32 run;

	if (!len || len > f->left || !IS_ALIGNED(offset | len, 4) ||
	    (u64)offset + len > buf->mapped_len)
		return false;
	f->list->handles[f->list->nr_handles++] = handle;
	for (f->left -= len; len; offset += run, len -= run) {
		dma_addr_t addr = ngpoll_premapped_addr(buf, offset);

		run = ngpoll_premapped_run(buf, offset, len);
		if (f->sgl ? !add_descriptor(f, addr, run) : !add_prps(f, addr, run))
			return false;
	}
	return true;
}

static bool add_vectors(const struct ngpoll_batch *ring, struct filling *f,
			const struct ngpoll_ring_entry *entry)
{
	const struct ngpoll_ring_vector *vector;
	size_t count;

	if (!ngpoll_vectors_of(ring, entry, &vector, &count, 1))
		return false;
	for (; count; count--, vector++)
		if (!add_place(ring, f, READ_ONCE(vector->buffer), READ_ONCE(vector->offset),
			       READ_ONCE(vector->len)))
			return false;
	return true;
}

bool ngpoll_list_any(const struct ngpoll_batch *ring, struct ngpoll_batch_list *list,
		     const struct ngpoll_ring_entry *entry, struct nvme_common_command *sqe,
		     u32 len, bool vectored)
{
	struct filling f = { .list = list, .left = len, .sgl = ring->q->caps & NGPOLL_DMA_SGL };

	list->nr_handles = 0;
	if (vectored ? !add_vectors(ring, &f, entry) :
		       !add_place(ring, &f, READ_ONCE(entry->buffer), READ_ONCE(entry->offset),
				  READ_ONCE(entry->len)))
		return false;
	if (f.sgl) {
		ngpoll_point_at_sgl(sqe, list, f.count);
		if (f.count == 1)
			sqe->dptr.sgl = *(struct nvme_sgl_desc *)list->memory;
	} else {
		sqe->dptr.prp1 = cpu_to_le64(f.first);
		sqe->dptr.prp2 = f.count > 1 ? cpu_to_le64(list->addr) :
				 f.count ? *(__le64 *)list->memory : 0;
	}
	return !f.left;
}
