/* SPDX-License-Identifier: GPL-2.0 */
/* Finding the pages behind a user's buffer, and holding them until the command has ended. */
#ifndef NGPOLL_BUFFERS_H
#define NGPOLL_BUFFERS_H

#include <linux/bvec.h>
#include <linux/spinlock.h>
#include <linux/uio.h>

#include "dma.h"

/* Used scatter lists, kept per queue so that a steady load never calls the allocator. */
struct ngpoll_spares {
	spinlock_t lock;	/* taken in process context only */
	struct ngpoll_scatter *first;
	size_t bytes;
	int node;
};

void ngpoll_spares_init(struct ngpoll_spares *spares, int node);
void ngpoll_spares_free(struct ngpoll_spares *spares);

int ngpoll_buffer_pin(struct ngpoll_cmd *cmd, struct ngpoll_spares *spares, u64 addr);
int ngpoll_buffer_gather(struct ngpoll_cmd *cmd, struct ngpoll_spares *spares,
			 const struct iov_iter *iter);
void __ngpoll_buffer_release(struct ngpoll_request *req);

static inline void ngpoll_buffer_init(struct ngpoll_cmd *cmd)
{
	cmd->scatter = NULL;
	cmd->req->hold = NGPOLL_HOLD_NOTHING;
}

/* Use cmd->len bytes of a buffer that io_uring keeps pinned for the request's lifetime. */
static inline int ngpoll_buffer_borrow(struct ngpoll_cmd *cmd, struct ngpoll_spares *spares,
				       const struct iov_iter *iter, bool sgl)
{
	const struct bio_vec *bvec = iter->bvec;
	size_t offset = bvec->bv_offset + iter->iov_offset;

	if (unlikely(iter->iov_offset + cmd->len > bvec->bv_len ||
		     !ngpoll_fits_in_command(offset, cmd->len, sgl)))
		return ngpoll_buffer_gather(cmd, spares, iter);

	cmd->page = bvec->bv_page;
	cmd->offset = offset;
	return 0;
}

/* May sleep, so it is the submitter's job and not the reaper's. */
static inline void ngpoll_buffer_release(struct ngpoll_request *req)
{
	if (unlikely(req->hold != NGPOLL_HOLD_NOTHING))
		__ngpoll_buffer_release(req);
}

#endif
