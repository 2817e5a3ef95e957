/* SPDX-License-Identifier: GPL-2.0 */
/* Pinned memory that is mapped for one controller once, for many commands. */
#ifndef NGPOLL_PREMAPPED_H
#define NGPOLL_PREMAPPED_H

#include <linux/nospec.h>
#include <linux/scatterlist.h>

#include "cmd/pins.h"

struct ngpoll_ctrl;

struct ngpoll_premapped {
	/*
	 * Each @granule of 1 << @shift bytes is contiguous to the device, and byte n has the DMA
	 * address bases[n >> shift] + n. This is true of the first @mapped_len bytes: the whole
	 * buffer, or none of it if each transfer must be synced or bounced.
	 */
	dma_addr_t *bases;
	u64 mapped_len;
	u64 granule;
	u32 shift;

	u32 len;
	bool in_slot;		/* a sole user clears it; ngpoll_queue_mark_premapped() sets it */
	struct ngpoll_pins *pins;
	unsigned int users;	/* this and @sibling are under pins->lock */
	struct list_head sibling;
	struct sg_table table;
	struct list_head node;	/* on ctrl->premapped while the buffer is mapped */
	struct ngpoll_ctrl *ctrl;	/* each user keeps it alive */
};

/* How many of the @len bytes at @offset are contiguous to the device. */
static inline u32 ngpoll_premapped_run(const struct ngpoll_premapped *buf, u32 offset, u32 len)
{
	return min_t(u32, len, buf->granule - (offset & (buf->granule - 1)));
}

static inline dma_addr_t ngpoll_premapped_addr(const struct ngpoll_premapped *buf, size_t offset)
{
	return buf->bases[array_index_nospec(offset, buf->mapped_len) >> buf->shift] + offset;
}

struct ngpoll_premapped *ngpoll_premapped_get(struct ngpoll_ctrl *ctrl, struct ngpoll_pins *pins);
struct ngpoll_premapped *ngpoll_premapped_adopt(struct ngpoll_ctrl *ctrl, struct ngpoll_pins *pins);
void ngpoll_premapped_put(struct ngpoll_premapped *buf);
void ngpoll_premapped_revoke_all(struct ngpoll_ctrl *ctrl);

#endif
