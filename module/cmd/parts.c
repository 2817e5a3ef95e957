// SPDX-License-Identifier: GPL-2.0
/* Listing a command's parts of premapped buffers, and copying those that the device cannot take. */
#include "cmd/parts.h"

/* What the first @len bytes of some parts look like to the device. */
struct shape {
	unsigned int nr_pages;
	unsigned int nr_runs;	/* that are contiguous to the device, if @mapped */
	bool mapped;		/* every part's buffer has device addresses */
	bool has_gaps;		/* the parts do not all meet at boundaries of the device's pages */
};

static struct shape shape_of(const struct ngpoll_part *part, u32 len)
{
	struct shape shape = { .mapped = true };

	for (;; part++) {
		u32 bytes = min(len, part->len);

		shape.nr_pages += PFN_UP(offset_in_page(part->offset) + bytes);
		shape.nr_runs += ((part->offset + bytes - 1) >> part->buf->shift) -
				 (part->offset >> part->buf->shift) + 1;
		shape.mapped &= !!part->buf->mapped_len;
		len -= bytes;
		if (!len)
			return shape;
		shape.has_gaps |= !IS_ALIGNED((part->offset + bytes) | part[1].offset,
					      NGPOLL_PAGE_SIZE);
	}
}

static void append(struct ngpoll_scatter *scatter, const struct ngpoll_premapped *buf, u32 offset,
		   u32 len, bool mapped)
{
	u32 run;

	for (; len; offset += run, len -= run) {
		if (mapped) {
			run = ngpoll_premapped_run(buf, offset, len);
			ngpoll_scatter_append_mapped(scatter, ngpoll_premapped_addr(buf, offset),
						     run);
		} else {
			run = min_t(u32, len, PAGE_SIZE - offset_in_page(offset));
			ngpoll_scatter_append(scatter, buf->pins->pages[offset >> PAGE_SHIFT],
					      offset_in_page(offset), run);
		}
	}
}

/* List @len bytes in a new *@out: by their device addresses if @mapped, or else by their pages. */
static int list(struct ngpoll_scatter **out, const struct ngpoll_cmd *cmd,
		struct ngpoll_spares *spares, const struct ngpoll_part *part, u32 len,
		unsigned int capacity, bool mapped)
{
	struct ngpoll_scatter *scatter = ngpoll_scatter_get(spares, capacity, cmd->file);
	u32 bytes;

	if (IS_ERR(scatter))
		return PTR_ERR(scatter);
	*out = scatter;
	scatter->device_writes = ngpoll_iter_direction(cmd) == ITER_DEST;
	for (; len; len -= bytes, part++) {
		/* The rest of the last dword is on a page that the buffer has pinned. */
		bytes = min(len, round_up(part->len, 4));
		append(scatter, part->buf, part->offset, bytes, mapped);
	}
	return 0;
}

static int take_data(struct ngpoll_cmd *cmd, struct ngpoll_spares *spares,
		     const struct ngpoll_part *parts, bool copy)
{
	struct ngpoll_scatter **scatter = &cmd->req->scatter;
	struct shape shape = shape_of(parts, cmd->len);
	unsigned int nr_segments = shape.mapped ? shape.nr_runs : shape.nr_pages;
	bool whole_dwords = IS_ALIGNED(cmd->len, 4);
	int ret;

	/* Only an SGL can describe gaps. */
	copy |= shape.has_gaps && !(READ_ONCE(cmd->ns->ctrl->sgl) && whole_dwords &&
				    nr_segments <= NGPOLL_MAX_SGL_DESCRIPTORS);
	cmd->len = round_up(cmd->len, 4);
	*scatter = NULL;
	cmd->req->owns = NGPOLL_OWNS_SCATTER;
	ret = list(scatter, cmd, spares, parts, cmd->len,
		   max(shape.nr_pages, ngpoll_min_list_capacity(cmd)), shape.mapped && !copy);
	if (!ret && copy)
		ret = ngpoll_bounce(cmd, scatter, spares, cmd->len, false);
	if (ret)
		return ret;
	cmd->scatter = *scatter;
	cmd->scatter->prps_only = !whole_dwords || ngpoll_must_use_prps(cmd);
	cmd->scatter->sgl_only = shape.has_gaps && !copy;
	return 0;
}

/* The command has one pointer for metadata, so what is not contiguous is copied. */
static int take_metadata(struct ngpoll_cmd *cmd, struct ngpoll_spares *spares,
			 const struct ngpoll_part *parts)
{
	struct ngpoll_scatter **scatter = &cmd->scatter->metadata;
	u32 len = cmd->metadata_len;
	bool in_one_run = parts->buf->mapped_len && len <= parts->len &&
			  ngpoll_premapped_run(parts->buf, parts->offset, len) == len;
	int ret = list(scatter, cmd, spares, parts, len, shape_of(parts, len).nr_pages, in_one_run);

	if (ret || (*scatter)->nr_segments == 1)
		return ret;
	return ngpoll_bounce(cmd, scatter, spares, round_up(len, 4), true);
}

/*
 * As ngpoll_buffer_take(), for a checked command with data. The parts are at least as long as the
 * command's lengths, and the caller keeps their buffers alive. The ranges of a Dataset Management
 * go into cmd->scatter->bounce, where the driver can read them and the user cannot change them.
 */
int ngpoll_parts_take(struct ngpoll_cmd *cmd, struct ngpoll_spares *spares,
		      const struct ngpoll_part *data, const struct ngpoll_part *metadata)
{
	return take_data(cmd, spares, data, cmd->sqe.common.opcode == nvme_cmd_dsm) ?:
	       (cmd->metadata_len ? take_metadata(cmd, spares, metadata) : 0);
}
