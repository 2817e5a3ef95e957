// SPDX-License-Identifier: GPL-2.0
/* The batch engine: registering memory with every ring, under one handle and with one pin. */
#include <assert.h>
#include <sys/ioctl.h>

#include "batch.h"

static_assert(PIECE_BYTES == NGPOLL_RING_MAX_BUFFER_BYTES, "a piece is a buffer");
static_assert(NR_HANDLES - 1 == NGPOLL_RING_MAX_BUFFERS, "a pool has all the other handles");

/* Returns an errno, which is ENOENT if none of @donor's rings has the buffer. */
static int share_from(struct ngpoll_queue *donor, const struct channel *c, unsigned int handle)
{
	const struct channel *other;

	if (donor->engine != &ngpoll_batch_engine)
		return ENOENT;
	for (other = to_batch(donor)->channels; other < to_batch(donor)->channels_end; other++) {
		struct ngpoll_ring_share share = { .ring = other->fd, .handle = handle };

		if (ioctl(c->fd, NGPOLL_IOCTL_SHARE, &share) >= 0)
			return 0;
		if (errno != ENOENT)
			return errno;
	}
	return ENOENT;
}

/* Returns an errno. */
static int add_piece(struct ngpoll_queue *q, const struct channel *c, const struct region *region,
		     unsigned int piece)
{
	size_t offset = piece * PIECE_BYTES;
	struct ngpoll_ring_buffer buffer = {
		.addr = (uintptr_t)region->start + offset,
		/* A vector ends at a multiple of 4 bytes, even if its command's data does not. */
		.len = roundup(MIN(region->bytes - offset, PIECE_BYTES), 4),
		.handle = region->handle + piece,
	};
	struct ngpoll_queue *donor = buffer.handle == OWN_HANDLE ? NULL : q->view.pool->queues;
	int code = share_from(q, c, buffer.handle);

	for (; donor && code == ENOENT; donor = donor->view.next)
		code = share_from(donor, c, buffer.handle);
	if (code == ENOENT)
		code = ioctl(c->fd, NGPOLL_IOCTL_REGISTER, &buffer) < 0 ? errno : 0;
	return code;
}

/* Returns an errno. A piece that is there already is fine, and so is a drive that has gone. */
static int add_pieces(struct ngpoll_queue *q, const struct region *region)
{
	const struct channel *c;
	unsigned int piece;

	for (c = to_batch(q)->channels; c < to_batch(q)->channels_end; c++) {
		for (piece = 0; piece < region_pieces(region); piece++) {
			int code = add_piece(q, c, region, piece);

			if (code && code != EEXIST && code != ENODEV)
				return code;
		}
	}
	return 0;
}

/* Returns false at the first piece that a command uses. */
static bool remove_pieces(struct ngpoll_queue *q, const struct region *region)
{
	const struct channel *c;
	unsigned long handle;

	for (c = to_batch(q)->channels; c < to_batch(q)->channels_end; c++)
		for (handle = region->handle; handle < region->handle + region_pieces(region);
		     handle++)
			if (ioctl(c->fd, NGPOLL_IOCTL_UNREGISTER, handle) && errno == EBUSY)
				return false;
	return true;
}

int ngpoll_batch_add_own_buffer(struct ngpoll_queue *q)
{
	struct region own = { q->buffer, q->buffer_bytes, OWN_HANDLE, q->buffer };
	int code = own.bytes ? add_pieces(q, &own) : 0;

	return code ? ngpoll_fail_pin(&q->error, code, q->mapped_bytes) : 0;
}

int ngpoll_batch_add_region(struct ngpoll_queue *q, const struct region *region,
			    struct ngpoll_error *error)
{
	int code = add_pieces(q, region);

	if (!code)
		return 0;
	remove_pieces(q, region);
	return ngpoll_fail_region(error, code, region->bytes);
}

int ngpoll_batch_remove_region(struct ngpoll_queue *q, const struct region *region)
{
	if (remove_pieces(q, region))
		return 0;
	add_pieces(q, region);
	return -EBUSY;
}
