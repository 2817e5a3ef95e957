// SPDX-License-Identifier: GPL-2.0
/* Staging reads, writes and flushes: an engine's short path first, and the full checks after it. */
#include <nvme/types.h>

#include "engine.h"

int ngpoll_check_target(struct ngpoll_queue *q, unsigned int target)
{
	if (target < q->nr_targets)
		return 0;
	return ngpoll_fail(&q->error, EINVAL, "the queue has namespaces 0 to %u, and no %u.",
			   q->nr_targets - 1, target);
}

int ngpoll_check_room(struct ngpoll_queue *q, unsigned int target)
{
	if (q->outstanding < q->depth)
		return ngpoll_check_target(q, target);
	return ngpoll_fail(&q->error, EBUSY, "the queue holds its %u I/Os. Reap some first.",
			   q->depth);
}

int ngpoll_check_place(struct ngpoll_queue *q, const void *memory, size_t bytes)
{
	if ((uintptr_t)memory % 4)
		return ngpoll_fail(&q->error, EINVAL,
				   "a buffer must start at a multiple of 4 bytes, and %p does not.",
				   memory);
	if (!memory)
		return ngpoll_fail(&q->error, EFAULT, "the I/O has no buffer. Give it one.");
	if (q->engine->add_region && !ngpoll_find_region(q, memory, bytes))
		return ngpoll_fail(&q->error, EFAULT,
				   "%s at %p are not all inside ngpoll_queue_buffer(), or inside one region of the queue's pool. The %s engine needs that; see ngpoll_register().",
				   SIZE(bytes), memory, q->engine->name);
	return 0;
}

int ngpoll_fail_read_only(struct ngpoll_error *error, const struct ngpoll_ns *ns)
{
	return ngpoll_fail(error, EBADF,
			   "%s is open for reading only. Open it with NGPOLL_OPEN_WRITE.",
			   ns->info.path);
}

static int check_transfer(struct ngpoll_queue *q, const struct ngpoll_io *io)
{
	bool writes = (io->op & ~NGPOLL_FUA) == NGPOLL_OP_WRITE;
	uint32_t most = q->targets[io->ns].max_blocks[0];

	if (!writes && io->op != NGPOLL_OP_READ)
		return ngpoll_fail(&q->error, EINVAL,
				   "operation %#x is neither a read nor a write. Only a write takes NGPOLL_FUA, and a flush takes no vectors.",
				   io->op);
	if (writes && !(q->namespaces[io->ns]->flags & NGPOLL_OPEN_WRITE))
		return ngpoll_fail_read_only(&q->error, q->namespaces[io->ns]);
	if (!io->blocks || io->blocks > most)
		return ngpoll_fail(&q->error, EINVAL,
				   "an I/O on this queue has 1 to %u blocks, not %u. See max_io_bytes.",
				   most, io->blocks);
	return 0;
}

static struct ngpoll_cmd transfer_cmd(const struct target *target, const struct ngpoll_io *io)
{
	size_t data_bytes = io_data_bytes(target, io);

	return (struct ngpoll_cmd) {
		.opcode = io->op & ~NGPOLL_FUA,
		.cdw10 = io->lba,
		.cdw11 = io->lba >> 32,
		/* Only a block engine takes more blocks, and it goes by the bytes. */
		.cdw12 = (uint16_t)(io->blocks - 1) | target->control << 16 |
			 (io->op & NGPOLL_FUA ? CDW12_FUA : 0),
		.cdw14 = io->lba,	/* the reference tag */
		.data = io->buffer,
		.data_bytes = data_bytes,
		.metadata = target->separate_metadata ? (char *)io->buffer + data_bytes : NULL,
		.metadata_bytes = io_bytes(target, io) - data_bytes,
	};
}

static int stage_io(struct ngpoll_queue *q, const struct ngpoll_io *io)
{
	struct ngpoll_cmd cmd = ngpoll_nvm_flush();
	int ret = ngpoll_check_room(q, io->ns);
	const struct target *target;

	if (ret)
		return ret;
	target = &q->targets[io->ns];
	if (io->op != NGPOLL_OP_FLUSH) {
		ret = check_transfer(q, io) ?:
		      ngpoll_check_place(q, io->buffer, io_bytes(target, io));
		cmd = transfer_cmd(target, io);
	}
	return ret ?: q->engine->stage(q, &(struct request) {
		.target = target, .cmd = &cmd, .user_data = io->user_data,
	});
}

static __always_inline unsigned int room_for(const struct ngpoll_queue *q, unsigned int count)
{
	return MIN(count, q->depth - q->outstanding);
}

static noinline int prepare_rest(struct ngpoll_queue *q, const struct ngpoll_io *ios,
				 unsigned int taken, unsigned int count)
{
	while (taken < count) {
		int ret = stage_io(q, &ios[taken]);
		unsigned int more;

		if (ret)
			return taken ? (int)taken : ret;
		q->outstanding++;
		taken++;
		more = q->prepare(q, ios + taken, room_for(q, count - taken));
		q->outstanding += more;
		taken += more;
	}
	return taken;
}

int ngpoll_prepare(struct ngpoll_queue *q, const struct ngpoll_io *ios, unsigned int count)
{
	unsigned int taken = q->prepare(q, ios, room_for(q, count));

	q->outstanding += taken;
	return likely(taken == count) ? (int)taken : prepare_rest(q, ios, taken, count);
}

static int check_vectors(struct ngpoll_queue *q, const struct ngpoll_vectored_io *io, size_t bytes)
{
	const struct iovec *vector;
	uint64_t total = 0;

	if (q->targets[io->ns].separate_metadata)
		return ngpoll_fail(&q->error, EOPNOTSUPP,
				   "%s keeps its metadata apart from the data, and vectors have no place for that. Use ngpoll_prepare().",
				   q->namespaces[io->ns]->info.path);
	if (!io->count || io->count > NGPOLL_MAX_VECTORS)
		return ngpoll_fail(&q->error, EINVAL, "an I/O has 1 to %d vectors, not %u.",
				   NGPOLL_MAX_VECTORS, io->count);
	for (vector = io->vectors; vector < io->vectors + io->count; vector++) {
		int ret = ngpoll_check_place(q, vector->iov_base, vector->iov_len);

		if (ret)
			return ret;
		if (!vector->iov_len || vector->iov_len % 4)
			return ngpoll_fail(&q->error, EINVAL,
					   "a vector's length must be a multiple of 4 bytes above 0, and %zu is not.",
					   vector->iov_len);
		total += MIN(vector->iov_len, UINT32_MAX);
	}
	if (total != bytes)
		return ngpoll_fail(&q->error, EINVAL,
				   "the vectors hold %s, but the I/O's %u blocks take %s. Make them agree.",
				   SIZE(total), io->blocks, SIZE(bytes));
	return 0;
}

static noinline int stage_vectored(struct ngpoll_queue *q, const struct ngpoll_vectored_io *io)
{
	struct ngpoll_io blocks = {
		.lba = io->lba, .blocks = io->blocks, .ns = io->ns, .op = io->op
	};
	int ret = ngpoll_check_room(q, io->ns) ?: check_transfer(q, &blocks) ?:
		  check_vectors(q, io, io_bytes(&q->targets[io->ns], &blocks));
	struct ngpoll_cmd cmd;

	if (ret)
		return ret;
	cmd = transfer_cmd(&q->targets[io->ns], &blocks);
	return q->engine->stage(q, &(struct request) {
		&q->targets[io->ns], &cmd, io->vectors, io->count, io->user_data,
	});
}

int ngpoll_prepare_vectored(struct ngpoll_queue *q, const struct ngpoll_vectored_io *ios,
			    unsigned int count)
{
	unsigned int more, taken = 0;
	int ret;

	for (;; q->outstanding++, taken++) {
		more = q->engine->prepare_vectored ?
		       q->engine->prepare_vectored(q, ios + taken, room_for(q, count - taken)) : 0;
		q->outstanding += more;
		taken += more;
		if (taken == count)
			return taken;
		ret = stage_vectored(q, &ios[taken]);
		if (ret)
			return taken ? (int)taken : ret;
	}
}
