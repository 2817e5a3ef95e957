// SPDX-License-Identifier: GPL-2.0
/* Pinning and listing a user's buffers, and bouncing those that the device cannot take. */
#include <linux/compat.h>
#include <linux/mm.h>

#include "cmd/buffers.h"
#include "cmd/lengths.h"

/* A 32-bit program may leave anything in the upper half of an address field. */
static void __user *user_pointer(u64 addr)
{
	return u64_to_user_ptr(in_compat_syscall() ? (u32)addr : addr);
}

/* Import an unregistered buffer. With @vectored, cmd->len goes from an iovec count to bytes. */
int ngpoll_buffer_import(struct ngpoll_cmd *cmd, u64 addr, bool vectored,
			 struct ngpoll_user_data *data)
{
	unsigned int direction = ngpoll_iter_direction(cmd);
	ssize_t bytes;

	if (!cmd->len)
		return 0;
	if (!vectored)
		return import_ubuf(direction, user_pointer(addr), cmd->len, &data->iter);

	data->many = data->few;
	bytes = import_iovec(direction, user_pointer(addr), cmd->len, ARRAY_SIZE(data->few),
			     &data->many, &data->iter);
	if (bytes <= 0)
		return bytes ?: -EINVAL;
	cmd->len = bytes;
	return 0;
}

/* A registered buffer is a list of pages already. */
static void gather_registered(struct ngpoll_scatter *scatter, const struct iov_iter *iter)
{
	size_t skip = iter->iov_offset, left = iov_iter_count(iter);
	struct scatterlist *next = scatter->sg;
	const struct bio_vec *bvec;
	phys_addr_t end = 0;

	scatter->len = left;
	for (bvec = iter->bvec; left; bvec++, skip = 0) {
		phys_addr_t start = page_to_phys(bvec->bv_page) + bvec->bv_offset + skip;
		size_t part = min(left, bvec->bv_len - skip);

		if (unlikely(!part))
			continue;
		if (start == end && next != scatter->sg)
			next[-1].length += part;
		else
			sg_set_page(next++, bvec->bv_page, part, bvec->bv_offset + skip);
		end = start + part;
		left -= part;
	}
	scatter->nr_segments = next - scatter->sg;
}

/* List the next @len bytes of @iter in *@out, pinning them unless they are registered. */
static int gather(struct ngpoll_scatter **out, struct ngpoll_spares *spares, struct iov_iter *iter,
		  size_t len, unsigned int min_capacity, struct ngpoll_file *payer)
{
	struct ngpoll_scatter *scatter;
	unsigned int nr_pages, seen = 0;

	iov_iter_truncate(iter, len);
	nr_pages = iov_iter_npages(iter, INT_MAX);
	scatter = ngpoll_scatter_get(spares, max(nr_pages, min_capacity), payer);
	if (IS_ERR(scatter))
		return PTR_ERR(scatter);
	*out = scatter;
	scatter->device_writes = iov_iter_rw(iter) == READ;
	if (iov_iter_is_bvec(iter)) {
		gather_registered(scatter, iter);
		return 0;
	}

	while (iov_iter_count(iter)) {
		struct page **pages = &scatter->pages[seen];
		size_t offset;
		ssize_t bytes;

		bytes = iov_iter_extract_pages(iter, &pages, len, nr_pages - seen, 0, &offset);
		if (bytes <= 0)
			return ngpoll_pin_error(bytes);
		for (; bytes; offset = 0) {
			size_t part = min_t(size_t, bytes, PAGE_SIZE - offset);

			ngpoll_scatter_append(scatter, scatter->pages[seen++], offset, part);
			bytes -= part;
		}
		scatter->nr_pinned = seen;
	}
	return 0;
}

/* Segments must be whole dwords. PRPs, unlike an SGL, also need them to meet at page boundaries. */
static bool device_can_take(struct ngpoll_scatter *scatter, bool sgl)
{
	unsigned int i, last = scatter->nr_segments - 1, seams = 0, ends = 0;

	for (i = 0; i <= last; i++) {
		const struct scatterlist *sg = &scatter->sg[i];

		ends |= sg->offset | sg->length;
		seams |= (i ? sg->offset : 0) | (i < last ? sg->offset + sg->length : 0);
	}
	scatter->sgl_only = !IS_ALIGNED(seams, NGPOLL_PAGE_SIZE);
	return IS_ALIGNED(ends, 4) &&
	       (!scatter->sgl_only || (sgl && scatter->nr_segments <= NGPOLL_MAX_SGL_DESCRIPTORS));
}

static bool needs_no_copy(const struct ngpoll_cmd *cmd, struct ngpoll_scatter *scatter)
{
	if (cmd->ns)
		return !ngpoll_must_use_prps(cmd) &&
		       device_can_take(scatter, READ_ONCE(cmd->ns->ctrl->sgl));
	return device_can_take(scatter, false) &&
	       !(scatter->sg->offset && ngpoll_has_quirk(cmd->file->ctrl, ALIGNED_ADMIN));
}

static int take_data(struct ngpoll_cmd *cmd, struct ngpoll_spares *spares, struct iov_iter *iter)
{
	struct ngpoll_scatter **scatter = &cmd->req->scatter;
	size_t size = round_up(cmd->len, 4);
	bool is_longer;
	int ret = 0;

	/*
	 * Many admin commands transfer a structure of up to a page, whose size only the drive
	 * knows. So an admin command's buffer is always at least a page, and as long as the command
	 * asks for even if the caller's buffer is shorter.
	 */
	if (!cmd->ns)
		size = max3((u64)size, (u64)NGPOLL_PAGE_SIZE,
			    round_up(ngpoll_admin_bytes(&cmd->sqe), 4));

	*scatter = NULL;
	cmd->req->owns = NGPOLL_OWNS_SCATTER;
	if (cmd->len)
		ret = gather(scatter, spares, iter, cmd->len, ngpoll_min_list_capacity(cmd),
			     cmd->file);
	if (ret || (size == cmd->len && needs_no_copy(cmd, *scatter)))
		return ret;

	is_longer = size != cmd->len;
	cmd->len = size;
	ret = ngpoll_bounce(cmd, scatter, spares, size, false);
	if (ret)
		return ret;
	/* An SGL's length must be the transfer's, and may have to be whole dwords as well. */
	(*scatter)->prps_only = is_longer || ngpoll_must_use_prps(cmd);
	return 0;
}

/* The command has one pointer for metadata, so the metadata must be contiguous. */
static int take_metadata(struct ngpoll_cmd *cmd, struct ngpoll_spares *spares, u64 addr)
{
	struct ngpoll_scatter **scatter = &cmd->scatter->metadata;
	size_t len = cmd->metadata_len;
	struct iov_iter iter;
	int ret;

	ret = import_ubuf(ngpoll_iter_direction(cmd), user_pointer(addr), len, &iter) ?:
	      gather(scatter, spares, &iter, len, 0, cmd->file);
	if (ret || ((*scatter)->nr_segments == 1 && device_can_take(*scatter, false)))
		return ret;
	return ngpoll_bounce(cmd, scatter, spares, round_up(len, 4), true);
}

/* Take a checked command's buffers, whatever their shape. @data is unused if cmd->len is 0. */
int ngpoll_buffer_take(struct ngpoll_cmd *cmd, struct ngpoll_spares *spares, struct iov_iter *data,
		       u64 metadata_addr)
{
	int ret;

	if (!cmd->len && (cmd->ns || !ngpoll_moves_data(cmd->sqe.common.opcode)))
		return 0;
	ret = take_data(cmd, spares, data);
	if (ret)
		return ret;
	cmd->scatter = cmd->req->scatter;
	return cmd->metadata_len ? take_metadata(cmd, spares, metadata_addr) : 0;
}

static bool pin_list(struct ngpoll_cmd *cmd, struct ngpoll_spares *spares, unsigned long addr,
		     u32 len, bool device_writes)
{
	unsigned int i, offset = offset_in_page(addr), nr_pages = PFN_UP(offset + len);
	struct ngpoll_scatter *scatter = ngpoll_scatter_get(spares, nr_pages, cmd->file);
	struct scatterlist *sg;
	struct page **pages;
	int pinned;

	if (IS_ERR(scatter))
		return false;
	pages = scatter->pages;
	pinned = pin_user_pages_fast(addr, nr_pages, device_writes ? FOLL_WRITE : 0, pages);
	if (unlikely(pinned != nr_pages)) {
		if (pinned > 0)
			unpin_user_pages(pages, pinned);
		ngpoll_scatter_put(scatter);
		return false;
	}

	sg = scatter->sg;
	sg_set_page(sg, pages[0], PAGE_SIZE - offset, offset);
	for (i = 1; i < nr_pages; i++) {
		if (page_to_pfn(pages[i]) == page_to_pfn(pages[i - 1]) + 1)
			sg->length += PAGE_SIZE;
		else
			sg_set_page(++sg, pages[i], PAGE_SIZE, 0);
	}
	sg->length -= nr_pages * PAGE_SIZE - offset - len;
	scatter->nr_segments = sg + 1 - scatter->sg;
	scatter->nr_pinned = nr_pages;
	scatter->len = len;
	scatter->device_writes = device_writes;
	/* Two PRPs fit into the command, which spares the drive the fetch of a list. */
	scatter->prps_only = ngpoll_fits_in_command(offset, len, false);

	cmd->scatter = scatter;
	cmd->req->scatter = scatter;
	cmd->req->owns = NGPOLL_OWNS_SCATTER;
	return true;
}

/* The short path for the unregistered buffer of a plain command. After false, nothing is taken. */
bool ngpoll_buffer_pin(struct ngpoll_cmd *cmd, struct ngpoll_spares *spares, unsigned long addr,
		       u32 len)
{
	bool device_writes = cmd->sqe.common.opcode == nvme_cmd_read;

	if (!ngpoll_buffer_is_one_page(addr, len))
		return IS_ALIGNED(addr, 4) && pin_list(cmd, spares, addr, len, device_writes);
	if (!ngpoll_buffer_pin_page(cmd->req, addr, device_writes))
		return false;
	cmd->page = cmd->req->page;
	cmd->offset = offset_in_page(addr);
	return true;
}

static void release_scatter(struct ngpoll_scatter *scatter)
{
	while (scatter) {
		struct ngpoll_scatter *original = scatter->original;

		if (scatter->bounce)
			ngpoll_bounce_end(scatter);
		if (scatter->nr_pinned)
			unpin_user_pages_dirty_lock(scatter->pages, scatter->nr_pinned,
						    scatter->device_writes);
		ngpoll_scatter_put(scatter);
		scatter = original;
	}
}

static noinline void release_lists(struct ngpoll_scatter *scatter)
{
	if (scatter && unlikely(scatter->metadata))
		release_scatter(scatter->metadata);
	release_scatter(scatter);
}

void __ngpoll_buffer_release(struct ngpoll_request *req)
{
	if (req->owns == NGPOLL_OWNS_SCATTER)
		release_lists(req->scatter);
	else if (req->owns == NGPOLL_OWNS_PAGE || likely(folio_test_dirty(page_folio(req->page))))
		unpin_user_page(req->page);
	else
		unpin_user_pages_dirty_lock(&req->page, 1, true);
}
