/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Finding the pages behind a user's buffer, and keeping them until the command has ended. After any
 * of these calls, failed or not, the request needs ngpoll_buffer_release().
 */
#ifndef NGPOLL_BUFFERS_H
#define NGPOLL_BUFFERS_H

#include <linux/bvec.h>
#include <linux/mm.h>
#include <linux/uio.h>

#include "cmd/dma.h"

/* A user's buffer while a command is prepared. Start it zeroed, and kfree() @many afterwards. */
struct ngpoll_user_data {
	struct iov_iter iter;
	struct iovec few[UIO_FASTIOV];
	struct iovec *many;
};

int ngpoll_buffer_import(struct ngpoll_cmd *cmd, u64 addr, bool vectored,
			 struct ngpoll_user_data *data);
int ngpoll_buffer_take(struct ngpoll_cmd *cmd, struct ngpoll_spares *spares, struct iov_iter *data,
		       u64 metadata_addr);
bool ngpoll_buffer_pin(struct ngpoll_cmd *cmd, struct ngpoll_spares *spares, unsigned long addr,
		       u32 len);
void __ngpoll_buffer_release(struct ngpoll_request *req);

/* bounce.c */
int ngpoll_bounce(const struct ngpoll_cmd *cmd, struct ngpoll_scatter **scatter,
		  struct ngpoll_spares *spares, size_t size, bool contiguous);
void ngpoll_bounce_end(struct ngpoll_scatter *scatter);

static inline void ngpoll_buffer_init(struct ngpoll_cmd *cmd)
{
	cmd->scatter = NULL;
	cmd->lasting = NULL;
	cmd->registered = false;
	cmd->req->owns = NGPOLL_OWNS_NOTHING;
}

static inline unsigned int ngpoll_iter_direction(const struct ngpoll_cmd *cmd)
{
	return ngpoll_direction(cmd->sqe.common.opcode) == DMA_TO_DEVICE ? ITER_SOURCE : ITER_DEST;
}

/* Such a command's data is copied, so that PRPs can describe it. */
static inline bool ngpoll_must_use_prps(const struct ngpoll_cmd *cmd)
{
	return cmd->sqe.common.opcode == nvme_cmd_dsm && cmd->ns &&
	       ngpoll_has_quirk(cmd->ns->ctrl, NO_SGL_FOR_DSM);
}

/* The errno for a pin that got fewer pages than it asked for. */
static inline int ngpoll_pin_error(ssize_t ret)
{
	return ret == -ENOMEM || ret == -EINTR ? ret : -EFAULT;
}

/*
 * A drive that transfers less than the buffer's length may mistake the PRP list for a data page. A
 * list of the capacity returned here has its page to itself, so nothing else is overwritten.
 */
static inline unsigned int ngpoll_min_list_capacity(const struct ngpoll_cmd *cmd)
{
	return cmd->exact || cmd->len <= NGPOLL_PAGE_SIZE ? 0 : NGPOLL_MAX_SGL_DESCRIPTORS;
}

/* The offset of @iter's position from the start of its first segment's page. */
static inline u32 ngpoll_iter_offset(const struct iov_iter *iter)
{
	return iter->bvec->bv_offset + iter->iov_offset;
}

/* Is this part of a registered buffer aligned, and physically contiguous? */
static inline bool ngpoll_iter_is_one_piece(const struct iov_iter *iter)
{
	return likely(iter->iov_offset + iov_iter_count(iter) <= iter->bvec->bv_len &&
		      IS_ALIGNED(ngpoll_iter_offset(iter), 4));
}

/*
 * Use a buffer that io_uring keeps pinned for the request's lifetime, if the command's data pointer
 * can describe it without a list.
 */
static inline bool ngpoll_buffer_borrow(struct ngpoll_cmd *cmd, const struct iov_iter *iter,
					bool sgl)
{
	cmd->page = iter->bvec->bv_page;
	cmd->offset = ngpoll_iter_offset(iter);
	return ngpoll_iter_is_one_piece(iter) && ngpoll_fits_in_command(cmd->offset, cmd->len, sgl);
}

/* Is this unregistered buffer aligned, and inside one page that a command can point at? */
static inline bool ngpoll_buffer_is_one_page(unsigned long addr, u32 len)
{
	return IS_ALIGNED(addr, 4) && offset_in_page(addr) + len <= PAGE_SIZE &&
	       (IS_ENABLED(CONFIG_PAGE_SIZE_4KB) || ngpoll_fits_in_command(addr, len, false));
}

/* Pin the page at @addr, as req->page. After false, nothing has been taken. */
static __always_inline bool ngpoll_buffer_pin_page(struct ngpoll_request *req, unsigned long addr,
						   bool device_writes)
{
	if (unlikely(pin_user_pages_fast(addr, 1, device_writes ? FOLL_WRITE : 0, &req->page) != 1))
		return false;
	req->owns = device_writes ? NGPOLL_OWNS_DIRTY_PAGE : NGPOLL_OWNS_PAGE;
	return true;
}

/* May sleep, so it is the submitter's job and not the reaper's. */
static inline void ngpoll_buffer_release(struct ngpoll_request *req)
{
	if (unlikely(req->owns != NGPOLL_OWNS_NOTHING))
		__ngpoll_buffer_release(req);
}

#endif
