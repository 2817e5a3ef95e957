/* SPDX-License-Identifier: GPL-2.0 */
/* The part of posting a command that is compiled into its callers. */
#ifndef NGPOLL_POST_H
#define NGPOLL_POST_H

#include <linux/unaligned.h>

#include "lengths.h"
#include "queue.h"

/* Preemption does not flush a plug, so this bounds what a preempted task holds back. */
#define NGPOLL_MAX_BATCH	32

/* The caller holds the lock. */
static __always_inline void ngpoll_queue_announce_or_defer(struct ngpoll_queue *q)
{
	struct blk_plug *plug = current->plug;

	if (likely(plug && q->unannounced < NGPOLL_MAX_BATCH)) {
		if (likely(q->plug == plug))
			return;
		/* The callback fits on one list at a time; other tasks ring for themselves. */
		if (!q->plug) {
			WRITE_ONCE(q->plug, plug);
			list_add(&q->unplug.list, &plug->cb_list);
			return;
		}
	}
	ngpoll_queue_announce(q);
}

/* The first free @slot has its mapping, and its entry is at the ring's tail. */
static __always_inline void ngpoll_queue_occupy(struct ngpoll_queue *q, struct ngpoll_slot *slot,
						struct ngpoll_request *req, ngpoll_end_fn end,
						const void *poller, u8 opcode, u32 timeout_ms)
{
	q->free = slot->next_free;
	slot->req = req;
	slot->end = end;
	slot->poller = poller;
	slot->opcode = opcode;
	slot->clock = (struct ngpoll_slot_clock) { .timeout_ms = timeout_ms };

	if (unlikely(++q->sq_tail == q->depth))
		q->sq_tail = 0;
	q->in_flight++;
	q->unannounced++;
}

/* Two neighbouring dwords of a passthrough command, in the device's byte order. */
static __always_inline void ngpoll_copy_dwords(void *to, const u32 *from)
{
	put_unaligned(get_unaligned((const u64 *)from), (u64 *)to);
	cpu_to_le32_array(to, 2);
}

/*
 * Map a permitted read or write of a registered buffer for the first free slot, and write it
 * straight into the ring. The caller holds the lock, so the format cannot change under the
 * length check. @user is live user memory. False means that nothing has been taken.
 */
static __always_inline bool ngpoll_queue_write_plain(struct ngpoll_queue *q,
						     const struct ngpoll_file *file,
						     const struct nvme_uring_cmd *user,
						     const struct iov_iter *data, u8 opcode, u32 len)
{
	union ngpoll_format format = { .word = READ_ONCE(file->ns->format.word) };
	struct nvme_common_command *sqe = &q->sq[q->sq_tail].common;
	u32 offset, cdw12 = READ_ONCE(user->cdw12);
	struct page *page;
	dma_addr_t addr;

	if (unlikely(q->state != NGPOLL_QUEUE_OPEN || !q->free ||
		     !ngpoll_blocks_fill(format, cdw12, len) ||
		     !ngpoll_iter_is_plain(data, len, q->caps & NGPOLL_DMA_SGL, &page, &offset)))
		return false;

	put_unaligned_le32(opcode | (u32)q->free->id << 16, sqe);
	sqe->nsid = cpu_to_le32(file->ns->nsid);
	ngpoll_copy_dwords(sqe->cdw2, &user->cdw2);
	sqe->metadata = 0;
	ngpoll_copy_dwords(&sqe->cdw10, &user->cdw10);
	sqe->cdw12 = cpu_to_le32(cdw12);
	sqe->cdw13 = cpu_to_le32(READ_ONCE(user->cdw13));
	ngpoll_copy_dwords(&sqe->cdw14, &user->cdw14);

	if (unlikely(file->cache))
		addr = ngpoll_cache_map(file->cache, &q->free->map, page, offset, len);
	else
		addr = ngpoll_dma_map_page(q->dma_dev, &q->free->map, page, offset, len,
					   opcode == nvme_cmd_write ? DMA_TO_DEVICE :
								      DMA_FROM_DEVICE, &q->caps);
	if (unlikely(addr == DMA_MAPPING_ERROR))
		return false;
	ngpoll_point_at(sqe, addr, len, q->caps & NGPOLL_DMA_SGL);
	return true;
}

#endif
