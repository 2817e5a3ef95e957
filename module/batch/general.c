// SPDX-License-Identifier: GPL-2.0
/*
 * General commands: the entries that are not posted in bulk, and any that finds the queue full or
 * paused. They take the same path as the commands of the other front ends.
 */
#include <linux/slab.h>

#include "batch/internal.h"
#include "cmd/parts.h"
#include "cmd/policy.h"

/* The driver's copy of an entry, with its places looked up. */
struct taken {
	struct ngpoll_ring_entry entry;
	struct ngpoll_part *parts;	/* those of the data, and then those of the metadata */
	unsigned int nr_data, nr_metadata;
	int error;
	struct ngpoll_part two[2];
	struct ngpoll_part *many;	/* room for a vectored entry's, once a kick has met one */
};

/* Releasing the buffers may sleep, so a later kick does that and writes the completion. */
static void end_general(struct ngpoll_request *req)
{
	struct ngpoll_batch_cmd *cmd = container_of(req, struct ngpoll_batch_cmd, req);
	struct ngpoll_batch *ring = cmd->ring;

	cmd->next = ring->to_finish;
	ring->to_finish = cmd;
	WRITE_ONCE(ring->shared->peek, NGPOLL_PEEK_KICK);
	ngpoll_batch_count_ended(ring);
}

/* The buffer stays registered until @cmd is finished. */
static struct ngpoll_part use_part(struct ngpoll_batch_cmd *cmd, u8 handle, u32 offset, u32 len)
{
	struct ngpoll_batch *ring = cmd->ring;

	if (ring->buffers[handle]->len && !__test_and_set_bit(handle, cmd->handles))
		ring->users[handle]++;
	return (struct ngpoll_part) { ring->buffers[handle], offset, len };
}

static void take_places(struct ngpoll_batch_cmd *cmd, struct taken *taken)
{
	const struct ngpoll_ring_entry *entry = &taken->entry;

	taken->parts = taken->two;
	taken->nr_data = entry->buffer && entry->len;
	taken->nr_metadata = taken->nr_data && entry->metadata_buffer && entry->metadata_len;
	if (taken->nr_data)
		taken->two[0] = use_part(cmd, entry->buffer, entry->offset, entry->len);
	if (taken->nr_metadata)
		taken->two[1] = use_part(cmd, entry->metadata_buffer, entry->metadata_offset,
					 entry->metadata_len);
}

static int take_vectors(struct ngpoll_batch_cmd *cmd, struct taken *taken)
{
	const struct ngpoll_ring_entry *entry = &taken->entry;
	const struct ngpoll_batch *ring = cmd->ring;
	u32 i, nr_metadata = entry->metadata_buffer ? entry->metadata_len : 0;

	if (!entry->len || (u64)entry->len + nr_metadata > NGPOLL_ENTRY_MAX_VECTORS ||
	    (u64)entry->offset + entry->len > ring->nr_vectors ||
	    (nr_metadata && (u64)entry->metadata_offset + nr_metadata > ring->nr_vectors))
		return -EINVAL;
	if (!taken->many)
		return -ENOMEM;
	taken->parts = taken->many;
	taken->nr_data = entry->len;
	taken->nr_metadata = nr_metadata;
	for (i = 0; i < entry->len + nr_metadata; i++) {
		u32 index = i < entry->len ? entry->offset + i :
					     entry->metadata_offset + i - entry->len;
		const struct ngpoll_ring_vector *vector =
			&ring->vectors[array_index_nospec(index, ring->nr_vectors)];
		u32 len = READ_ONCE(vector->len);

		if (!len || !IS_ALIGNED(len, 4))
			return -EINVAL;
		taken->parts[i] = use_part(cmd, READ_ONCE(vector->buffer),
					   READ_ONCE(vector->offset), len);
	}
	return 0;
}

/*
 * Take the entry that has been copied to @taken. ring->cmds has one element for each ring entry,
 * so one is always free.
 */
static struct ngpoll_batch_cmd *take_general(struct ngpoll_batch *ring, struct taken *taken)
{
	struct ngpoll_batch_cmd *cmd = ring->free;

	WRITE_ONCE(ring->sq_head, ring->sq_head + 1);
	ring->free = cmd->next;
	cmd->user_data = taken->entry.user_data;
	taken->error = 0;
	if (taken->entry.flags & NGPOLL_ENTRY_VECTORED)
		taken->error = take_vectors(cmd, taken);
	else
		take_places(cmd, taken);
	return cmd;
}

static int measure(const struct ngpoll_part *part, unsigned int count, u32 *bytes)
{
	for (*bytes = 0; count; count--, part++) {
		if ((u64)part->offset + part->len > part->buf->len)
			return -EFAULT;
		if (!IS_ALIGNED(part->offset, 4) || check_add_overflow(*bytes, part->len, bytes))
			return -EINVAL;
	}
	return 0;
}

/* The ring may outlive the process, in a child or an io_uring. A thread's exit does not count. */
static bool is_abandoned(struct ngpoll_request *req)
{
	struct ngpoll_batch_cmd *cmd = container_of(req, struct ngpoll_batch_cmd, req);

	return READ_ONCE(cmd->ring->closing) || !atomic_read(&cmd->mm->mm_users);
}

static int join_backlog(struct ngpoll_batch_cmd *bc, const struct ngpoll_cmd *cmd)
{
	if (!current->mm)
		return -ECANCELED;
	bc->mm = current->mm;
	mmgrab(bc->mm);
	return ngpoll_queue_join(bc->ring->q, cmd, is_abandoned);
}

/* Returns 0 if the command will end, and otherwise the status that it must be ended with. */
static int send_general(struct ngpoll_batch_cmd *bc, const struct taken *taken)
{
	const struct ngpoll_ring_entry *entry = &taken->entry;
	const struct ngpoll_part *metadata;
	struct ngpoll_batch *ring = bc->ring;
	struct ngpoll_cmd cmd = {
		.sqe.common = {
			.opcode = entry->opcode,
			.flags = entry->flags & ~NGPOLL_ENTRY_VECTORED,
			.nsid = cpu_to_le32(entry->nsid),
			.cdw2 = { cpu_to_le32(entry->cdw2), cpu_to_le32(entry->cdw3) },
			.cdw10 = cpu_to_le32(entry->cdw10),
			.cdw11 = cpu_to_le32(entry->cdw11),
			.cdw12 = cpu_to_le32(entry->cdw12),
			.cdw13 = cpu_to_le32(entry->cdw13),
			.cdw14 = cpu_to_le32(entry->cdw14),
			.cdw15 = cpu_to_le32(entry->cdw15),
		},
		.ns = ring->file.ns,
		.file = &ring->file,
		.req = &bc->req,
		.end = end_general,
	};
	int ret;

	ngpoll_buffer_init(&cmd);
	if (taken->error)
		return taken->error;
	metadata = taken->parts + taken->nr_data;
	ret = measure(taken->parts, taken->nr_data, &cmd.len) ?:
	      measure(metadata, taken->nr_metadata, &cmd.metadata_len) ?: ngpoll_policy_check(&cmd);
	if (!ret && cmd.len)
		ret = ngpoll_parts_take(&cmd, &ring->q->spares, taken->parts, metadata);
	if (!ret && ring->file.partition)
		ret = ngpoll_confine_move(&cmd);
	return ret || ngpoll_queue_try_submit(ring->q, &cmd) ? ret : join_backlog(bc, &cmd);
}

static void start_general(struct ngpoll_batch_cmd *cmd, const struct taken *taken)
{
	struct ngpoll_queue *q = cmd->ring->q;
	int ret = send_general(cmd, taken);
	unsigned long flags;

	if (!ret)
		return;
	cmd->req.status = ret;
	cmd->req.result = 0;
	flags = ngpoll_queue_lock(q);
	end_general(&cmd->req);
	ngpoll_queue_unlock(q, flags);
}

/* The queue lock is dropped for each general command, so another kick may take entries too. */
void ngpoll_batch_submit_mixed(struct ngpoll_batch *ring, u32 left)
{
	struct taken taken = {};
	bool allocated = false;
	struct blk_plug plug;

	blk_start_plug(&plug);
	while (left) {
		unsigned long flags = ngpoll_queue_lock(ring->q);
		struct ngpoll_batch_cmd *cmd = NULL;
		u32 cq_head;

		left = clamp(ngpoll_batch_takeable(ring, &cq_head), 0, (int)left);
		left = ngpoll_batch_post_leading(ring, left);
		taken.entry = *ngpoll_batch_next(ring);
		/* Keeps the compiler from going back to the shared memory. */
		barrier();
		if (left && (allocated || !(taken.entry.flags & NGPOLL_ENTRY_VECTORED))) {
			cmd = take_general(ring, &taken);
			left--;
		}
		ngpoll_queue_unlock(ring->q, flags);

		if (cmd) {
			start_general(cmd, &taken);
		} else if (left) {
			taken.many = kmalloc_array(NGPOLL_ENTRY_MAX_VECTORS, sizeof(*taken.many),
						   GFP_KERNEL_ACCOUNT);
			allocated = true;
		}
		cond_resched();
	}
	blk_finish_plug(&plug);
	kfree(taken.many);
}

/* Complete the commands on the list @last, in the order in which they ended. Returns cq_tail. */
u32 ngpoll_batch_finish_general(struct ngpoll_batch *ring, struct ngpoll_batch_cmd *last)
{
	struct ngpoll_batch_cmd *cmd, *next, *first = NULL;
	unsigned long flags, handle;
	u32 tail;

	for (cmd = last; cmd; first = cmd, cmd = next) {
		ngpoll_buffer_release(&cmd->req);
		if (cmd->mm)
			mmdrop(cmd->mm);
		cmd->mm = NULL;
		next = cmd->next;
		cmd->next = first;
		cond_resched();
	}

	flags = ngpoll_queue_lock(ring->q);
	for (cmd = first; cmd; cmd = next) {
		for_each_set_bit(handle, cmd->handles, NGPOLL_NR_HANDLES)
			ring->users[handle]--;
		bitmap_zero(cmd->handles, NGPOLL_NR_HANDLES);
		ngpoll_batch_complete(ring, cmd->user_data, &cmd->req);
		next = cmd->next;
		cmd->next = ring->free;
		ring->free = cmd;
	}
	tail = ring->cq_tail;
	ngpoll_queue_unlock(ring->q, flags);
	return tail;
}
