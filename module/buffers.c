// SPDX-License-Identifier: GPL-2.0
#include <linux/mm.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "buffers.h"

#define SPARE_BYTES_PER_QUEUE	SZ_256K

void ngpoll_spares_init(struct ngpoll_spares *spares, int node)
{
	spin_lock_init(&spares->lock);
	spares->node = node;
}

static void scatter_free(struct ngpoll_scatter *scatter)
{
	kfree(scatter->list);
	kvfree(scatter);
}

static struct ngpoll_scatter *scatter_alloc(struct ngpoll_spares *spares, unsigned int capacity)
{
	size_t list_size = ngpoll_list_size(capacity);
	struct ngpoll_scatter *scatter;
	size_t size = struct_size(scatter, sg, capacity) + capacity * sizeof(struct page *);

	scatter = kvmalloc_node(size, GFP_KERNEL_ACCOUNT, spares->node);
	if (!scatter)
		return NULL;
	scatter->list = kmalloc_node(list_size, GFP_KERNEL_ACCOUNT | __GFP_NOWARN, spares->node);
	if (!scatter->list) {
		kvfree(scatter);
		return NULL;
	}
	scatter->home = spares;
	scatter->capacity = capacity;
	scatter->footprint = kmalloc_size_roundup(size) + list_size;
	scatter->pages = (struct page **)&scatter->sg[capacity];
	return scatter;
}

static struct ngpoll_scatter *take_spare(struct ngpoll_spares *spares)
{
	struct ngpoll_scatter *scatter;

	spin_lock(&spares->lock);
	scatter = spares->first;
	if (scatter) {
		spares->first = scatter->next;
		spares->bytes -= scatter->footprint;
	}
	spin_unlock(&spares->lock);
	return scatter;
}

static bool keep_spare(struct ngpoll_scatter *scatter)
{
	struct ngpoll_spares *spares = scatter->home;
	bool room;

	spin_lock(&spares->lock);
	room = spares->bytes + scatter->footprint <= SPARE_BYTES_PER_QUEUE;
	if (room) {
		scatter->next = spares->first;
		spares->first = scatter;
		spares->bytes += scatter->footprint;
	}
	spin_unlock(&spares->lock);
	return room;
}

void ngpoll_spares_free(struct ngpoll_spares *spares)
{
	struct ngpoll_scatter *scatter;

	while ((scatter = take_spare(spares)))
		scatter_free(scatter);
}

/* Give the command an empty scatter list with room for @nr_pages. */
static struct ngpoll_scatter *scatter_attach(struct ngpoll_cmd *cmd, struct ngpoll_spares *spares,
					     unsigned int nr_pages)
{
	struct ngpoll_scatter *scatter = take_spare(spares);

	/* Replacing the small ones makes the spares converge on the load's largest size. */
	if (scatter && scatter->capacity < nr_pages) {
		scatter_free(scatter);
		scatter = NULL;
	}
	if (!scatter)
		scatter = scatter_alloc(spares, nr_pages);
	if (!scatter)
		return NULL;

	sg_init_table(scatter->sg, nr_pages);
	scatter->nr_segments = 0;
	scatter->nr_pinned = 0;
	cmd->scatter = scatter;
	cmd->req->scatter = scatter;
	cmd->req->hold = NGPOLL_HOLD_SCATTER;
	return scatter;
}

static void scatter_append(struct ngpoll_scatter *scatter, struct page *page, size_t offset,
			   size_t len)
{
	struct scatterlist *next = &scatter->sg[scatter->nr_segments];

	if (scatter->nr_segments &&
	    sg_phys(next - 1) + next[-1].length == page_to_phys(page) + offset) {
		next[-1].length += len;
		return;
	}
	sg_set_page(next, pfn_to_page(page_to_pfn(page) + PFN_DOWN(offset)), len,
		    offset_in_page(offset));
	scatter->nr_segments++;
}

int ngpoll_buffer_gather(struct ngpoll_cmd *cmd, struct ngpoll_spares *spares,
			 const struct iov_iter *iter)
{
	const struct bio_vec *bvec = iter->bvec;
	size_t skip = iter->iov_offset;
	struct ngpoll_scatter *scatter;
	size_t left = cmd->len;

	scatter = scatter_attach(cmd, spares,
				 PFN_UP(offset_in_page(bvec->bv_offset + skip) + left));
	if (!scatter)
		return -ENOMEM;

	/* The iterator's segment count runs to the registered buffer's end, so go by bytes. */
	for (; left; bvec++, skip = 0) {
		size_t len = min(left, bvec->bv_len - skip);

		scatter_append(scatter, bvec->bv_page, bvec->bv_offset + skip, len);
		left -= len;
	}
	return 0;
}

static int pin_one_page(struct ngpoll_cmd *cmd, unsigned long addr, bool device_writes)
{
	int ret = pin_user_pages_fast(addr, 1, device_writes ? FOLL_WRITE : 0, &cmd->page);

	if (ret != 1)
		return ret ?: -EFAULT;
	cmd->offset = offset_in_page(addr);
	cmd->req->page = cmd->page;
	cmd->req->hold = device_writes ? NGPOLL_HOLD_DIRTY_PAGE : NGPOLL_HOLD_PAGE;
	return 0;
}

/* Pin cmd->len bytes at @addr. The request must be released even if this fails. */
int ngpoll_buffer_pin(struct ngpoll_cmd *cmd, struct ngpoll_spares *spares, u64 addr)
{
	bool device_writes = ngpoll_direction(cmd->sqe.common.opcode) != DMA_TO_DEVICE;
	size_t offset = offset_in_page(addr), left = cmd->len;
	unsigned int i, nr_pages = PFN_UP(offset + left);
	struct ngpoll_scatter *scatter;
	int ret;

	if (nr_pages == 1 && ngpoll_fits_in_command(offset, left, false))
		return pin_one_page(cmd, addr, device_writes);

	scatter = scatter_attach(cmd, spares, nr_pages);
	if (!scatter)
		return -ENOMEM;
	ret = pin_user_pages_fast(addr, nr_pages, device_writes ? FOLL_WRITE : 0, scatter->pages);
	if (ret < 0)
		return ret;
	scatter->nr_pinned = ret;
	scatter->dirty = device_writes;
	if (ret < nr_pages)
		return -EFAULT;

	for (i = 0; i < nr_pages; i++, offset = 0) {
		size_t len = min(left, PAGE_SIZE - offset);

		scatter_append(scatter, scatter->pages[i], offset, len);
		left -= len;
	}
	return 0;
}

void __ngpoll_buffer_release(struct ngpoll_request *req)
{
	struct ngpoll_scatter *scatter = req->scatter;

	if (req->hold != NGPOLL_HOLD_SCATTER) {
		unpin_user_pages_dirty_lock(&req->page, 1, req->hold == NGPOLL_HOLD_DIRTY_PAGE);
		return;
	}
	if (scatter->nr_pinned)
		unpin_user_pages_dirty_lock(scatter->pages, scatter->nr_pinned, scatter->dirty);
	if (!keep_spare(scatter))
		scatter_free(scatter);
}
