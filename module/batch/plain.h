/* SPDX-License-Identifier: GPL-2.0 */
/* Copying a plain entry from the ring to the SQ: the part that is inlined into its callers. */
#ifndef NGPOLL_BATCH_PLAIN_H
#define NGPOLL_BATCH_PLAIN_H

#include "batch/internal.h"
#include "cmd/policy.h"
#include "queue/bulk.h"

static_assert(sizeof(struct ngpoll_ring_entry) == sizeof(struct nvme_command));
static_assert(offsetof(struct ngpoll_ring_entry, cdw10) ==
	      offsetof(struct nvme_common_command, cdw10));

/* An entry's first fields, so that one load copies them and one comparison checks them. */
union ngpoll_head {
	struct {
		u8 opcode;
		u8 flags;
		u8 buffer;
		u8 metadata_buffer;
		u32 nsid;
	};
	u64 word;
};

#define NGPOLL_HEAD(...)	(((union ngpoll_head) { { __VA_ARGS__ } }).word)

/* Update ring->plain for this caller. It stays valid while the queue is open and locked. */
static __always_inline void ngpoll_batch_settle(struct ngpoll_batch *ring)
{
	if (unlikely(ring->plain.format.word != READ_ONCE(ring->file.ns->format.word)))
		ngpoll_batch_follow_format(ring);
	if (ring->plain.settled_for != current_cred())
		ngpoll_batch_follow_caller(ring);
}

/*
 * Fill in all of @sqe but its ID and data pointer, from the checked @head and @cdw12. Returns false
 * if the command is @confined, and may leave its partition. The device sees nothing before the
 * doorbell, so an SQ entry can be fixed up or given up.
 */
static __always_inline bool ngpoll_batch_copy(const struct ngpoll_batch *ring,
					      struct nvme_common_command *sqe,
					      const struct ngpoll_ring_entry *entry, u64 head,
					      u32 cdw12, bool confined)
{
	u64 *words = (u64 *)sqe;

	words[0] = head;
	sqe->metadata = 0;
	if (confined) {
		union {
			u64 word;
			u32 cdws[2];
		} both = { READ_ONCE(*(const u64 *)&entry->cdw10) };
		u64 lba = both.cdws[0] | (u64)both.cdws[1] << 32;

		if (unlikely(cdw12 & ~NGPOLL_CONFINED_CDW12 || READ_ONCE(entry->cdw13)) ||
		    !ngpoll_extent_holds(&ring->plain.extent, lba, (u16)cdw12 + 1))
			return false;
		cpu_to_le32_array((u32 *)&sqe->nsid, 1);
		words[1] = 0;
		words[5] = (__force u64)cpu_to_le64(ring->plain.extent.first + lba);
		words[6] = (__force u64)cpu_to_le64(cdw12);
		words[7] = 0;
		return true;
	}
	unsafe_memcpy(&sqe->cdw2, &entry->cdw2, sizeof(sqe->cdw2), /* cdw2 and cdw3 */);
	unsafe_memcpy(&sqe->cdws, &entry->cdw10, sizeof(sqe->cdws), /* cdw10 to cdw15 */);
	sqe->cdw12 = (__force __le32)cdw12;
	cpu_to_le32_array((u32 *)&sqe->nsid, 3);
	cpu_to_le32_array((u32 *)&sqe->cdws, 6);
	return true;
}

/* Returns false, having posted nothing, unless @entry is plain and inside one granule. */
static __always_inline bool ngpoll_batch_post_plain(struct ngpoll_batch *ring,
						    struct ngpoll_bulk *bulk,
						    const struct ngpoll_ring_entry *entry, bool sgl,
						    bool confined, bool counted)
{
	const struct ngpoll_batch_plain *plain = &ring->plain;
	struct nvme_common_command *sqe = &bulk->sqe->common;
	union ngpoll_head head = { .word = READ_ONCE(*(const u64 *)entry) };
	struct ngpoll_premapped *buf = ring->buffers[READ_ONCE(entry->buffer)];
	unsigned long offset, len;
	dma_addr_t addr;
	u32 cdw12;
	u64 last;

	head.word &= ~NGPOLL_HEAD(.buffer = U8_MAX);
	if (unlikely(head.word != plain->read && head.word != plain->write))
		return false;
	cdw12 = READ_ONCE(entry->cdw12);
	len = READ_ONCE(entry->len);
	if (unlikely(!ngpoll_plain_fits(plain->block_size, plain->max_transfer, cdw12, len)))
		return false;
	offset = READ_ONCE(entry->offset);
	last = (u64)offset + len - 1;
	if (unlikely(last >= buf->mapped_len || !IS_ALIGNED(offset, 4) ||
		     (offset ^ last) >= buf->granule || !ngpoll_fits_in_command(offset, len, sgl)))
		return false;
	addr = ngpoll_premapped_addr(buf, offset);

	if (!ngpoll_batch_copy(ring, sqe, entry, head.word, cdw12, confined))
		return false;
	ngpoll_point_at(sqe, addr, len, sgl);
	ngpoll_bulk_post(bulk, &ring->bulk, READ_ONCE(entry->user_data), buf, head.opcode, len,
			 counted);
	return true;
}

#endif
