/* SPDX-License-Identifier: GPL-2.0 */
/* Posting a command to the SQ: the part that is inlined into its callers. */
#ifndef NGPOLL_POST_H
#define NGPOLL_POST_H

#include <linux/unaligned.h>

#include "cmd/lengths.h"
#include "compat/private.h"
#include "queue/map.h"
#include "queue/stats.h"

/* Preemption does not flush a plug, so this bounds the commands that a preempted task delays. */
#define NGPOLL_MAX_SQ_PENDING	32

/* Out of line, so that the caller need not keep the doorbell's fields in registers. */
void ngpoll_queue_write_sq_db_now(struct ngpoll_queue *q);

static __always_inline void ngpoll_queue_write_sq_db_or_defer(struct ngpoll_queue *q)
{
	struct blk_plug *plug = current->plug;

	lockdep_assert_held(&q->lock);
	if (likely(plug && q->sq_pending < NGPOLL_MAX_SQ_PENDING)) {
		if (likely(q->plug == plug))
			return;
		/* q->unplug can be on one plug at a time; other tasks write the doorbell now. */
		if (!q->plug) {
			WRITE_ONCE(q->plug, plug);
			blk_plug_add_callback(plug, &q->unplug);
			return;
		}
	}
	ngpoll_queue_write_sq_db_now(q);
}

/* Mark @slot, the first free one, busy. Its data is mapped and its command is at the SQ tail. */
static __always_inline void ngpoll_queue_occupy(struct ngpoll_queue *q, struct ngpoll_slot *slot,
						struct ngpoll_request *req, ngpoll_end_fn end,
						const void *poller, u8 opcode, u32 len,
						u32 timeout_ms)
{
	q->free = slot->next_free;
	slot->req = req;
	slot->end = end;
	slot->poller = poller;
	slot->opcode = opcode;
	slot->kind = NGPOLL_NOT_COUNTED;
	slot->clock = (struct ngpoll_slot_clock) { .timeout_ms = timeout_ms };

	/* A predicted branch is cheaper than the conditional move that a plain store gets. */
	if (unlikely(++q->sq_tail == q->depth))
		WRITE_ONCE(q->sq_tail, 0);
	q->in_flight++;
	q->sq_pending++;
	q->counters.bytes += len;
}

/*
 * Put @cmd into the first free slot and the SQ. There is one slot fewer than SQ entries, so a free
 * slot always means room in the SQ. Returns -EAGAIN while @cmd's namespace is paused.
 */
static __always_inline int ngpoll_queue_post(struct ngpoll_queue *q, struct ngpoll_cmd *cmd)
{
	struct nvme_command *sqe = &q->sq[q->sq_tail];
	struct ngpoll_slot *slot = q->free;
	struct block_device *bdev;
	int ret;

	lockdep_assert_held(&q->lock);
	ret = ngpoll_lengths_recheck(cmd);
	if (unlikely(ret))
		return ret;
	*sqe = cmd->sqe;
	ret = ngpoll_queue_map(q, cmd, &sqe->common);
	if (unlikely(ret))
		return ret;
	sqe->common.command_id = slot->id;
	slot->nsid = le32_to_cpu(cmd->sqe.common.nsid);
	ngpoll_queue_occupy(q, slot, cmd->req, cmd->end, cmd->poller, cmd->sqe.common.opcode,
			    cmd->len, cmd->timeout_ms);
	bdev = cmd->ns && !cmd->file->is_disk ? ngpoll_counted_on(cmd->file, cmd->ns) : NULL;
	if (bdev)
		ngpoll_stats_start_cmd(q, slot, cmd, bdev);
	return 0;
}

/* Two neighbouring dwords of a passthrough command, in the device's byte order. */
static __always_inline void ngpoll_copy_dwords(void *to, const u32 *from)
{
	put_unaligned(get_unaligned((const u64 *)from), (u64 *)to);
	cpu_to_le32_array(to, 2);
}

static __always_inline enum dma_data_direction ngpoll_plain_direction(u8 opcode)
{
	BUILD_BUG_ON((int)nvme_cmd_write != DMA_TO_DEVICE || (int)nvme_cmd_read != DMA_FROM_DEVICE);
	return opcode;
}

/*
 * Map a plain read or write for the first free slot, and write it straight into the submission
 * queue. @data is aligned. @user is live user memory, so the fields that were checked come as
 * arguments. False means that nothing was taken, as after a miss in the lasting mappings.
 */
static __always_inline bool ngpoll_queue_write_plain(struct ngpoll_queue *q,
						     struct ngpoll_file *file,
						     const struct nvme_uring_cmd *user,
						     struct bio_vec data, u8 opcode, u32 cdw12,
						     bool registered)
{
	struct nvme_common_command *sqe = &q->sq[q->sq_tail].common;
	struct ngpoll_slot *slot = q->free;
	u32 nsid = file->ns->nsid;
	dma_addr_t addr;

	lockdep_assert_held(&q->lock);
	if (unlikely(q->state != NGPOLL_QUEUE_OPEN || !slot))
		return false;
	/* New firmware may have dropped SGL support since the caller checked. */
	if (!ngpoll_fits_in_command(data.bv_offset, data.bv_len, q->caps & NGPOLL_DMA_SGL))
		return false;

	slot->nsid = nsid;
	sqe->opcode = opcode;
	sqe->flags = 0;
	sqe->command_id = slot->id;
	sqe->nsid = cpu_to_le32(nsid);
	ngpoll_copy_dwords(sqe->cdw2, &user->cdw2);
	sqe->metadata = 0;
	ngpoll_copy_dwords(&sqe->cdw10, &user->cdw10);
	sqe->cdw12 = cpu_to_le32(cdw12);
	sqe->cdw13 = cpu_to_le32(READ_ONCE(user->cdw13));
	ngpoll_copy_dwords(&sqe->cdw14, &user->cdw14);

	if (registered && unlikely(file->lasting))
		addr = ngpoll_lasting_map(file->lasting, &slot->map, data.bv_page, data.bv_offset,
					  data.bv_len);
	else
		addr = ngpoll_queue_map_page(q, file, data.bv_page, data.bv_offset, data.bv_len,
					     ngpoll_plain_direction(opcode), registered);
	if (unlikely(addr == DMA_MAPPING_ERROR))
		return false;
	ngpoll_point_at(sqe, addr, data.bv_len, q->caps & NGPOLL_DMA_SGL);
	return true;
}

#endif
