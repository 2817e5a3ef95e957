// SPDX-License-Identifier: GPL-2.0
/* The batch engine: writing a ring's entries and their vectors. */
#include <assert.h>
#include <endian.h>

#include "batch.h"

/* Each of a request's vectors lies in one region and is shorter than a piece, so it spans two. */
static_assert(2 * NGPOLL_MAX_VECTORS <= NGPOLL_ENTRY_MAX_VECTORS, "room for every seam");

static __always_inline struct ngpoll_ring_entry *next_entry(struct channel *c)
{
	return &c->sq[c->sq_tail++ & c->mask];
}

/* Two neighbouring 32-bit fields in one store. */
static __always_inline void put_pair(uint32_t *place, uint32_t first, uint32_t second)
{
	uint64_t word = htole32(1) == 1 ? first | (uint64_t)second << 32 :
					  second | (uint64_t)first << 32;

	memcpy(place, &word, sizeof(word));
}

/* A read or a write without metadata. Its @offset and @len are in the queue's own buffer. */
static __always_inline struct ngpoll_ring_entry *
write_entry(struct channel *c, uint8_t opcode, uint64_t user_data, uint64_t lba, uint32_t cdw12,
	    uint32_t offset, uint32_t len)
{
	struct ngpoll_ring_entry *entry = next_entry(c);

	memcpy(entry, &c->head, sizeof(c->head));
	entry->opcode = opcode;
	entry->user_data = user_data;
	put_pair(&entry->cdw2, 0, 0);
	entry->offset = offset;
	entry->len = len;
	put_pair(&entry->cdw10, lba, lba >> 32);
	put_pair(&entry->cdw12, cdw12, 0);
	put_pair(&entry->cdw14, 0, 0);
	return entry;
}

/* Is this memory aligned, and inside one piece of @region? A wrapped @offset spans pieces. */
static __always_inline bool in_one_piece(const struct region *region, size_t offset, size_t len)
{
	size_t last = offset + len - 1;

	return likely(last < region->bytes && (offset ^ last) < PIECE_BYTES && offset % 4 == 0);
}

/* Make *@region the one with this memory in one piece, and return its *@offset there. */
static __always_inline bool locate(struct ngpoll_queue *q, struct region *region,
				   const void *memory, size_t len, size_t *offset)
{
	const struct region *other;

	*offset = (uintptr_t)memory - (uintptr_t)region->start;
	if (in_one_piece(region, *offset, len))
		return true;
	other = ngpoll_find_region(q, memory, len);
	if (!other)
		return false;
	*region = *other;
	*offset = (uintptr_t)memory - (uintptr_t)region->start;
	return in_one_piece(region, *offset, len);
}

enum variant { OWN_BUFFER, METADATA, POOL };

/* It is compiled for each variant, and for a queue with one namespace, so that none pays for more. */
static __always_inline unsigned int write_entries(struct ngpoll_queue *q,
						  const struct ngpoll_io *ios, unsigned int count,
						  enum variant variant, bool alone)
{
	const struct ngpoll_io *io, *end = ios + count;
	/* Copies, which the compiler knows that no store to an entry can change. */
	const struct ngpoll_queue limits = {
		.targets = q->targets, .nr_targets = q->nr_targets,
		.buffer = q->buffer, .buffer_bytes = q->buffer_bytes,
	};
	struct channel *first = to_batch(q)->channels;
	struct channel only = { .sq = first->sq, .sq_tail = first->sq_tail, .mask = first->mask,
				.head = first->head };
	struct region region = q->view.recent;

	for (io = ios; io < end; io++) {
		const struct ngpoll_io this = *io;
		const struct target *target;
		struct ngpoll_ring_entry *entry;
		size_t len, offset;

		if (unlikely(alone ? this.ns : this.ns >= limits.nr_targets))
			break;
		target = &limits.targets[alone ? 0 : this.ns];
		len = variant == METADATA ? io_data_bytes(target, &this) : io_bytes(target, &this);
		offset = (uintptr_t)this.buffer - (uintptr_t)limits.buffer;
		if (variant == POOL ? !op_suits(target, this.op, this.blocks) ||
				      !locate(q, &region, this.buffer, len, &offset) :
				      !io_suits(&limits, target, &this))
			break;
		entry = write_entry(alone ? &only : target->channel, this.op, this.user_data,
				    this.lba,
				    (this.blocks - 1) | (variant == METADATA ? target->control << 16 : 0),
				    variant == POOL ? offset % PIECE_BYTES : offset, len);
		if (variant == POOL)
			entry->buffer = region.handle + offset / PIECE_BYTES;
		if (variant == METADATA)
			entry->cdw14 = this.lba;
		if (variant == METADATA && target->separate_metadata) {
			entry->metadata_buffer = OWN_HANDLE;
			entry->metadata_offset = offset + len;
			entry->metadata_len = io_bytes(target, &this) - len;
		}
	}
	if (alone)
		first->sq_tail = only.sq_tail;
	return io - ios;
}

static noinline unsigned int prepare_many(struct ngpoll_queue *q, const struct ngpoll_io *ios,
					  unsigned int count)
{
	if (to_batch(q)->has_metadata)
		return write_entries(q, ios, count, METADATA, false);
	return q->nr_targets == 1 ? write_entries(q, ios, count, OWN_BUFFER, true) :
				    write_entries(q, ios, count, OWN_BUFFER, false);
}

unsigned int ngpoll_batch_prepare(struct ngpoll_queue *q, const struct ngpoll_io *ios,
				  unsigned int count)
{
	if (count == 1 && !to_batch(q)->has_metadata)
		return write_entries(q, ios, 1, OWN_BUFFER, false);
	return prepare_many(q, ios, count);
}

unsigned int ngpoll_batch_prepare_in_pool(struct ngpoll_queue *q, const struct ngpoll_io *ios,
					  unsigned int count)
{
	if (unlikely(to_batch(q)->has_metadata))
		return prepare_many(q, ios, count);
	follow_pool(q);
	return q->nr_targets == 1 ? write_entries(q, ios, count, POOL, true) :
				    write_entries(q, ios, count, POOL, false);
}

static __always_inline void write_vector(struct ngpoll_ring_vector *out,
					 const struct region *region, size_t offset, size_t len)
{
	out->offset = offset % PIECE_BYTES;
	out->len = len;
	out->buffer = region->handle + offset / PIECE_BYTES;
}

/* Returns false unless the vectors are valid, each in one piece, and together @bytes long. */
static __always_inline bool write_vectors(struct ngpoll_queue *q, struct region *region,
					  struct ngpoll_ring_vector *out,
					  const struct iovec *vector, uint32_t count, size_t bytes)
{
	const struct iovec *end = vector + count;

	do {
		size_t offset, len = vector->iov_len;

		if (unlikely(len - 1 >= bytes || len % 4) ||
		    !locate(q, region, vector->iov_base, len, &offset))
			return false;
		write_vector(out++, region, offset, len);
		bytes -= len;
	} while (++vector < end);
	return !bytes;
}

static __always_inline void mark_vectored(struct ngpoll_ring_entry *entry)
{
	entry->flags = NGPOLL_ENTRY_VECTORED;
	entry->buffer = 0;
}

unsigned int ngpoll_batch_prepare_vectored(struct ngpoll_queue *q,
					   const struct ngpoll_vectored_io *ios, unsigned int count)
{
	const struct ngpoll_vectored_io *io;
	struct region region;

	if (unlikely(to_batch(q)->has_metadata))
		return 0;
	follow_pool(q);
	region = q->view.recent;
	for (io = ios; io < ios + count && io->ns < q->nr_targets; io++) {
		const struct target *target = &q->targets[io->ns];
		bool fua = io->op == (NGPOLL_OP_WRITE | NGPOLL_FUA);
		unsigned int op = fua ? NGPOLL_OP_WRITE : io->op;
		struct channel *c = target->channel;
		struct ngpoll_ring_entry *entry;

		if (!has_unsent(c))
			c->vectors_used = 0;
		if (!op_suits(target, op, io->blocks) || io->count - 1 >= NGPOLL_MAX_VECTORS ||
		    c->vectors_used + io->count > c->nr_vectors ||
		    !write_vectors(q, &region, &c->vectors[c->vectors_used], io->vectors, io->count,
				   (size_t)io->blocks * target->stride))
			break;
		entry = write_entry(c, op, io->user_data, io->lba,
				    (io->blocks - 1) | (fua ? CDW12_FUA : 0), c->vectors_used, io->count);
		mark_vectored(entry);
		entry->metadata_len = 0;
		c->vectors_used += io->count;
	}
	return io - ios;
}

/* Write checked memory as vectors from @out on, one for each piece. Returns how many those are. */
static unsigned int split(struct ngpoll_queue *q, struct ngpoll_ring_vector *out,
			  const void *memory, size_t bytes)
{
	const struct region *region = bytes ? ngpoll_find_region(q, memory, bytes) : NULL;
	unsigned int count = 0;
	size_t offset, len;

	/* If another thread has unregistered it since the check, the driver refuses the entry. */
	if (!region)
		return 0;
	for (offset = (const char *)memory - region->start; bytes; offset += len, bytes -= len) {
		len = MIN(bytes, PIECE_BYTES - offset % PIECE_BYTES);
		write_vector(&out[count++], region, offset, len);
	}
	return count;
}

/* Give @entry these vectors, of which the last @nr_metadata are for the metadata. */
static int hand_over(struct ngpoll_queue *q, struct channel *c, struct ngpoll_ring_entry *entry,
		     const struct ngpoll_ring_vector *places, unsigned int nr_data,
		     unsigned int nr_metadata)
{
	unsigned int i;

	if (c->vectors_used + nr_data + nr_metadata > c->nr_vectors) {
		int ret = ngpoll_batch_send(q, c);

		if (ret)
			return ret;
		c->vectors_used = 0;
	}
	mark_vectored(entry);
	entry->offset = c->vectors_used;
	entry->len = nr_data;
	entry->metadata_offset = c->vectors_used + nr_data;
	entry->metadata_len = nr_metadata;
	for (i = 0; i < nr_data + nr_metadata; i++)
		c->vectors[c->vectors_used++] = (struct ngpoll_ring_vector) {
			.offset = places[i].offset, .len = roundup(places[i].len, 4),
			.buffer = places[i].buffer,
		};
	return 0;
}

int ngpoll_batch_stage(struct ngpoll_queue *q, const struct request *request)
{
	struct ngpoll_ring_vector places[NGPOLL_ENTRY_MAX_VECTORS];
	const struct ngpoll_cmd *cmd = request->cmd;
	struct channel *c = request->target->channel;
	struct ngpoll_ring_entry entry = {
		.opcode = cmd->opcode,
		.nsid = request->target->nsid,
		.user_data = request->user_data,
		.cdw2 = cmd->cdw2, .cdw3 = cmd->cdw3,
		.cdw10 = cmd->cdw10, .cdw11 = cmd->cdw11, .cdw12 = cmd->cdw12,
		.cdw13 = cmd->cdw13, .cdw14 = cmd->cdw14, .cdw15 = cmd->cdw15,
	};
	unsigned int i, nr_metadata, nr_data = 0;

	for (i = 0; i < request->nr_vectors; i++)
		nr_data += split(q, &places[nr_data], request->vectors[i].iov_base,
				 request->vectors[i].iov_len);
	if (!request->nr_vectors)
		nr_data = split(q, places, cmd->data, cmd->data_bytes);
	/* Without data, there is no metadata either. */
	nr_metadata = nr_data ? split(q, &places[nr_data], cmd->metadata, cmd->metadata_bytes) : 0;

	if (nr_data > 1 || nr_metadata > 1) {
		int ret = hand_over(q, c, &entry, places, nr_data, nr_metadata);

		if (ret)
			return ret;
	} else if (nr_data) {
		entry.buffer = places[0].buffer;
		entry.offset = places[0].offset;
		entry.len = places[0].len;
		if (nr_metadata) {
			entry.metadata_buffer = places[1].buffer;
			entry.metadata_offset = places[1].offset;
			entry.metadata_len = places[1].len;
		}
	}
	*next_entry(c) = entry;
	return 0;
}
