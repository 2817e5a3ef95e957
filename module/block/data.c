// SPDX-License-Identifier: GPL-2.0
/* Listing a block request's memory for a queue, without sleeping. */
#include "block/internal.h"

#define RANGES_SIZE	(NVME_DSM_MAX_RANGES * sizeof(struct nvme_dsm_range))

static_assert(NGPOLL_RANGES_PAGES * sizeof(struct nvme_sgl_desc) >= RANGES_SIZE);

static struct ngpoll_scatter *attach(struct ngpoll_cmd *cmd, unsigned int nr_pages)
{
	cmd->scatter = ngpoll_block_list_get(cmd->ns->ctrl, nr_pages);
	if (cmd->scatter)
		cmd->req->owns = NGPOLL_OWNS_SCATTER;
	return cmd->scatter;
}

void ngpoll_block_release_data(struct ngpoll_cmd *cmd)
{
	ngpoll_block_list_put(cmd->ns->ctrl, cmd->scatter);
	cmd->scatter = NULL;
	cmd->req->owns = NGPOLL_OWNS_NOTHING;
}

static blk_status_t take_metadata(struct request *rq, struct ngpoll_cmd *cmd)
{
	struct ngpoll_scatter *metadata = ngpoll_block_metadata_list(cmd->scatter);

	cmd->metadata_len = (cmd->len >> cmd->format.lba_shift) * cmd->format.metadata_size;
	if (rq->nr_integrity_segments != 1)
		return BLK_STS_IOERR;
	metadata->nr_segments = blk_rq_map_integrity_sg(rq, metadata->sg);
	cmd->scatter->metadata = metadata;
	/* The metadata pointer carries no length. */
	return metadata->sg->length < cmd->metadata_len ? BLK_STS_IOERR : BLK_STS_OK;
}

/* The request was built before new firmware lowered the limit. Its command moves the first part. */
static blk_status_t shorten(struct request *rq, struct ngpoll_cmd *cmd, u32 limit)
{
	u32 blocks = limit >> cmd->format.lba_shift;

	if (!blocks || req_op(rq) == REQ_OP_ZONE_APPEND || rq->cmd_flags & REQ_ATOMIC)
		return BLK_STS_IOERR;
	cmd->len = blocks << cmd->format.lba_shift;
	cmd->sqe.rw.length = cpu_to_le16(blocks - 1);
	/* A drive may reject an SGL that describes more than it moves. */
	cmd->scatter->prps_only = true;
	cmd->scatter->partial = true;
	return BLK_STS_OK;
}

static noinline blk_status_t take_segments(struct request *rq, struct ngpoll_cmd *cmd)
{
	unsigned int nr_segments = blk_rq_nr_phys_segments(rq);
	u32 limit = READ_ONCE(cmd->ns->ctrl->max_transfer);

	if (!attach(cmd, max_t(u32, nr_segments, PFN_UP(cmd->len) + 1)))
		return BLK_STS_RESOURCE;
	cmd->scatter->nr_segments = blk_rq_map_sg(rq, cmd->scatter->sg);
	/* Two PRPs fit into the command, which spares the drive the fetch of a list. */
	cmd->scatter->prps_only = ngpoll_fits_in_command(cmd->scatter->sg->offset, cmd->len, false);
	cmd->scatter->prefers_prps = true;
	if (unlikely(cmd->len > limit) && shorten(rq, cmd, limit))
		return BLK_STS_IOERR;
	return blk_integrity_rq(rq) ? take_metadata(rq, cmd) : BLK_STS_OK;
}

/* After a failure too, the caller releases cmd->scatter if there is one. */
blk_status_t ngpoll_block_take_data(struct request *rq, struct ngpoll_cmd *cmd)
{
	const struct ngpoll_ctrl *ctrl = cmd->ns->ctrl;
	struct bio_vec first = req_bvec(rq);

	cmd->len = blk_rq_bytes(rq);
	if (unlikely(first.bv_len != cmd->len || blk_integrity_rq(rq) ||
		     cmd->len > READ_ONCE(ctrl->max_transfer) ||
		     !ngpoll_fits_in_command(first.bv_offset, cmd->len, READ_ONCE(ctrl->sgl))))
		return take_segments(rq, cmd);
	cmd->page = first.bv_page;
	cmd->offset = first.bv_offset;
	return BLK_STS_OK;
}

static void set_range(const struct request *rq, struct nvme_dsm_range *range, sector_t start,
		      unsigned int sectors)
{
	const struct ngpoll_disk *disk = rq->q->queuedata;

	range->slba = cpu_to_le64(ngpoll_sector_to_lba(disk, start));
	range->nlb = cpu_to_le32(ngpoll_sector_to_lba(disk, sectors));
}

/* A discard's data is its ranges. They need no PRP list, so they are stored in scatter->list. */
blk_status_t ngpoll_block_take_ranges(struct request *rq, struct ngpoll_cmd *cmd)
{
	struct ngpoll_scatter *scatter = attach(cmd, NGPOLL_RANGES_PAGES);
	struct nvme_dsm_range *ranges;
	unsigned int count = 0;
	struct bio *bio;

	if (!scatter)
		return BLK_STS_RESOURCE;
	/* Some drives fetch the maximum number of ranges, whatever the count. A PRP allows that. */
	ranges = memset(scatter->list, 0, RANGES_SIZE);
	scatter->prps_only = true;
	scatter->nr_segments = 1;
	sg_set_buf(scatter->sg, ranges, RANGES_SIZE);

	/* For a drive that takes one range, the block layer merges only neighbours. */
	if (queue_max_discard_segments(rq->q) == 1) {
		set_range(rq, &ranges[count++], blk_rq_pos(rq), blk_rq_sectors(rq));
	} else {
		__rq_for_each_bio(bio, rq) {
			if (WARN_ON_ONCE(count == NVME_DSM_MAX_RANGES))
				return BLK_STS_IOERR;
			set_range(rq, &ranges[count++], bio->bi_iter.bi_sector, bio_sectors(bio));
		}
	}
	cmd->sqe.dsm.nr = cpu_to_le32(count - 1);
	cmd->len = count * sizeof(*ranges);
	return BLK_STS_OK;
}
