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

/* Two neighbouring 32-bit fields, for one store. */
static __always_inline uint64_t pair(uint64_t first, uint64_t second)
{
	return htole32(1) == 1 ? first | second << 32 : second | first << 32;
}

static __always_inline void put_pair(uint32_t *place, uint32_t first, uint32_t second)
{
	uint64_t word = pair(first, second);

	memcpy(place, &word, sizeof(word));
}

/* Where the next entry goes. A loop over one ring keeps it in registers. */
struct cursor {
	struct ngpoll_ring_entry *next, *start, *end;
	uint64_t head;
};

static __always_inline struct cursor cursor_of(const struct channel *c)
{
	return (struct cursor) {
		&c->sq[c->sq_tail & c->mask], c->sq, c->sq + c->mask + 1, c->head
	};
}

/* The caller adds what it has taken to the channel's tail. */
static __always_inline struct ngpoll_ring_entry *advance(struct cursor *cursor)
{
	if (unlikely(cursor->next == cursor->end))
		cursor->next = cursor->start;
	return cursor->next++;
}

/* A read or a write without metadata. Its @offset and @len are in the queue's own buffer. */
static __always_inline void write_entry(struct ngpoll_ring_entry *entry, uint64_t head,
					uint8_t opcode, uint64_t user_data, uint64_t lba,
					uint32_t cdw12, uint32_t offset, uint32_t len)
{
	memcpy(entry, &head, sizeof(head));
	entry->opcode = opcode;
	entry->user_data = user_data;
	put_pair(&entry->cdw2, 0, 0);
	entry->offset = offset;
	entry->len = len;
	put_pair(&entry->cdw10, lba, lba >> 32);
	put_pair(&entry->cdw12, cdw12, 0);
	put_pair(&entry->cdw14, 0, 0);
}

/* Is this memory aligned, and inside one piece of @region? A sum that wraps spans pieces. */
static __always_inline bool in_one_piece(const struct region *region, const void *memory,
					 size_t len)
{
	size_t offset = (uintptr_t)memory - (uintptr_t)region->start, last = offset + len - 1;

	return likely((uintptr_t)memory >= (uintptr_t)region->named && last < region->bytes &&
		      (offset ^ last) < PIECE_BYTES && offset % 4 == 0);
}

/* Make *@region the one with this memory in one piece, and return its *@offset there. */
static __always_inline bool locate(struct ngpoll_queue *q, struct region *region,
				   const void *memory, size_t len, size_t *offset)
{
	const struct region *other;

	*offset = (uintptr_t)memory - (uintptr_t)region->start;
	if (in_one_piece(region, memory, len))
		return true;
	other = ngpoll_find_region(q, memory, len);
	if (!other)
		return false;
	*region = *other;
	*offset = (uintptr_t)memory - (uintptr_t)region->start;
	return in_one_piece(region, memory, len);
}

enum variant { OWN_BUFFER, METADATA, POOL };

/* Compiled for each variant, and for a queue with one namespace, so that none pays for more. */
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
	struct cursor cursor = cursor_of(first);
	struct region region = q->view.recent;

	for (io = ios; io < end; io++) {
		const struct ngpoll_io this = *io;
		/* With one namespace, any other makes the operation an unknown one. */
		unsigned int op = alone ? this.op | (uint32_t)this.ns << 16 : this.op;
		struct ngpoll_ring_entry *entry;
		const struct target *target;
		size_t len, offset;
		struct channel *c;
		uint32_t cdw12;

		if (unlikely(!alone && this.ns >= limits.nr_targets))
			break;
		target = &limits.targets[alone ? 0 : this.ns];
		len = variant == METADATA ? io_data_bytes(target, &this) : io_bytes(target, &this);
		offset = (uintptr_t)this.buffer - (uintptr_t)limits.buffer;
		if (!op_suits(target, op, this.blocks) ||
		    (variant == POOL ? !locate(q, &region, this.buffer, len, &offset) :
				       !place_suits(&limits, target, &this)))
			break;

		c = target->channel;
		entry = alone ? advance(&cursor) : next_entry(c);
		cdw12 = (this.blocks - 1) | (variant == METADATA ? target->control << 16 : 0);
		write_entry(entry, alone ? cursor.head : c->head, op, this.user_data, this.lba,
			    cdw12, variant == POOL ? offset % PIECE_BYTES : offset, len);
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
		first->sq_tail += io - ios;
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

/* The aligned part of one piece of a region. */
struct piece {
	uintptr_t start;
	size_t bytes;
	struct ngpoll_ring_vector first;	/* the place of its first byte */
};

/* The piece of @region that has @memory, or nothing. */
static struct piece piece_at(const struct region *region, const void *memory)
{
	size_t skipped, lead, bytes;

	if (!region)
		return (struct piece) {};
	skipped = ((uintptr_t)memory - (uintptr_t)region->start) / PIECE_BYTES * PIECE_BYTES;
	bytes = MIN(region->bytes - skipped, PIECE_BYTES);
	lead = skipped ? 0 : MIN(roundup((size_t)(region->named - region->start), 4), bytes);
	return (struct piece) {
		(uintptr_t)region->start + skipped + lead, bytes - lead,
		{ .offset = lead, .buffer = region->handle + skipped / PIECE_BYTES },
	};
}

static __cold noinline bool change_piece(struct ngpoll_queue *q, struct piece *piece,
					 const struct iovec *vector)
{
	*piece = piece_at(ngpoll_find_region(q, vector->iov_base, vector->iov_len),
			  vector->iov_base);
	return piece->bytes &&
	       (uintptr_t)vector->iov_base - piece->start + vector->iov_len <= piece->bytes;
}

/* Returns false unless the vectors are valid, each in one piece, and together @bytes long. */
static __always_inline bool write_vectors(struct ngpoll_queue *q, struct piece *piece,
					  struct ngpoll_ring_vector *out,
					  const struct iovec *vector, uint32_t count, size_t bytes,
					  bool may_move)
{
	const struct iovec *end = vector + count;
	/* One test at the end finds what is misaligned, empty, or so far out that a sum wraps. */
	size_t bits = 0;

	do {
		size_t offset = (uintptr_t)vector->iov_base - piece->start, len = vector->iov_len;
		uint64_t place;

		if (unlikely(offset + len > piece->bytes)) {
			if (!may_move || !change_piece(q, piece, vector))
				return false;
			offset = (uintptr_t)vector->iov_base - piece->start;
		}
		bits |= offset;
		bits |= len - 4;
		bytes -= len;
		/* The offset and the handle, in one store. */
		memcpy(&place, &piece->first, sizeof(place));
		place += pair(offset, 0);
		memcpy(out, &place, sizeof(place));
		out++->len = len;
	} while (++vector < end);
	return !((bits & ~(PIECE_BYTES - 4)) | bytes);
}

/* It takes the leading I/Os that are for one namespace and, unless @may_move, in one piece. */
static __always_inline unsigned int write_vectored(struct ngpoll_queue *q, struct piece *piece,
						   const struct ngpoll_vectored_io *ios,
						   unsigned int count, bool may_move)
{
	const struct ngpoll_vectored_io *io, *end = ios + count;
	const unsigned int ns = ios->ns;
	const struct target *target = &q->targets[ns];
	struct channel *c = target->channel;
	struct cursor cursor = cursor_of(c);
	uint32_t used = has_unsent(c) ? c->vectors_used : 0;
	struct ngpoll_ring_entry model;

	memcpy(&model, &c->head, sizeof(c->head));
	model.flags = NGPOLL_ENTRY_VECTORED;
	memcpy(&cursor.head, &model, sizeof(cursor.head));
	for (io = ios; io < end && io->ns == ns; io++) {
		uint32_t op = io->op, blocks = io->blocks, cdw12 = blocks - 1, nr = io->count;
		struct ngpoll_ring_entry *entry;

		if (unlikely(op == (NGPOLL_OP_WRITE | NGPOLL_FUA))) {
			op = NGPOLL_OP_WRITE;
			cdw12 |= CDW12_FUA;
		}
		if (!op_suits(target, op, blocks) ||
		    unlikely(nr - 1 >= NGPOLL_MAX_VECTORS || used + nr > c->nr_vectors))
			break;
		/* The driver does not look at the entry unless the tail passes it. */
		entry = advance(&cursor);
		write_entry(entry, cursor.head, op, io->user_data, io->lba, cdw12, used, nr);
		if (unlikely(!write_vectors(q, piece, &c->vectors[used], io->vectors, nr,
					    (size_t)blocks * target->stride, may_move)))
			break;
		used += nr;
	}
	c->vectors_used = used;
	c->sq_tail += io - ios;
	return io - ios;
}

/* A loop without a call in it keeps more in registers. */
static noinline unsigned int write_in_piece(struct ngpoll_queue *q, struct piece *piece,
					    const struct ngpoll_vectored_io *ios,
					    unsigned int count)
{
	return write_vectored(q, piece, ios, count, false);
}

unsigned int ngpoll_batch_prepare_vectored(struct ngpoll_queue *q,
					   const struct ngpoll_vectored_io *ios, unsigned int count)
{
	unsigned int more = !to_batch(q)->has_metadata, taken = 0;
	struct piece piece;

	follow_pool(q);
	piece = piece_at(&q->view.recent, q->view.recent.start);
	while (more && taken < count && ios[taken].ns < q->nr_targets) {
		more = write_in_piece(q, &piece, ios + taken, count - taken) ?:
		       write_vectored(q, &piece, ios + taken, count - taken, true);
		taken += more;
	}
	return taken;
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
		out[count++] = (struct ngpoll_ring_vector) {
			.offset = offset % PIECE_BYTES, .len = len,
			.buffer = region->handle + offset / PIECE_BYTES,
		};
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
	entry->flags = NGPOLL_ENTRY_VECTORED;
	entry->offset = c->vectors_used;
	entry->len = nr_data;
	entry->metadata_buffer = !!nr_metadata;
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
