// SPDX-License-Identifier: GPL-2.0
/*
 * A partition's file takes only commands in which the driver knows every bit that it lets through.
 * A newer drive may give another bit a meaning, as with the one that zeroes a whole namespace.
 */
#include "cmd/confine.h"
#include "cmd/scatter.h"

/* What a drive answers for a block past its namespace's end. */
#define OUT_OF_RANGE	(NVME_SC_LBA_RANGE | NVME_STATUS_DNR)

/*
 * A partition can be resized while it is open, but not moved. The extent is empty if a format has
 * left the partition's start inside a block, or has added tags that hold block addresses.
 */
struct ngpoll_extent ngpoll_extent_of(struct block_device *partition, union ngpoll_format format)
{
	unsigned int shift = format.lba_shift - SECTOR_SHIFT;
	sector_t start = get_start_sect(partition);

	if (!(format.flags & NGPOLL_FORMAT_BLOCKS) || format.pi_size ||
	    !IS_ALIGNED(start, BIT_ULL(shift)))
		return (struct ngpoll_extent) {};
	return (struct ngpoll_extent) { start >> shift, bdev_nr_sectors(partition) >> shift };
}

static bool writes(const struct ngpoll_cmd *cmd)
{
	u8 opcode = cmd->sqe.common.opcode;

	return opcode == nvme_cmd_write || opcode == nvme_cmd_write_zeroes ||
	       opcode == nvme_cmd_dsm;
}

static bool is_understood(const struct nvme_common_command *sqe)
{
	u32 cdw10 = le32_to_cpu(sqe->cdw10), cdw11 = le32_to_cpu(sqe->cdw11);
	u32 cdw12 = le32_to_cpu(sqe->cdw12);

	if (sqe->cdw13)
		return false;
	switch (sqe->opcode) {
	case nvme_cmd_read:
	case nvme_cmd_write:
	case nvme_cmd_compare:
		return !(cdw12 & ~NGPOLL_CONFINED_CDW12);
	case nvme_cmd_write_zeroes:
		return !(cdw12 & ~(NGPOLL_CONFINED_CDW12 | NVME_WZ_DEAC << 16));
	case nvme_cmd_dsm:
		return cdw10 < NVME_DSM_MAX_RANGES && cdw11 == NVME_DSMGMT_AD && !cdw12;
	case nvme_cmd_flush:
		return !cdw10 && !cdw11 && !cdw12;
	default:
		return false;
	}
}

/* The permission check for a partition's I/O command. No capability widens it. */
int ngpoll_confine_admit(const struct ngpoll_cmd *cmd)
{
	if (!is_understood(&cmd->sqe.common) ||
	    (writes(cmd) && !(cmd->file->access & NGPOLL_ACCESS_WRITE)))
		return -EACCES;
	return cmd->format.pi_size ? -EOPNOTSUPP : 0;
}

/* *@slba counts from @origin, and afterwards from the start of the namespace. */
static bool place(const struct ngpoll_extent *extent, __le64 *slba, u32 blocks, u64 origin)
{
	u64 lba = le64_to_cpu(*slba) + origin - extent->first;

	*slba = cpu_to_le64(extent->first + lba);
	return ngpoll_extent_holds(extent, lba, blocks);
}

static int place_ranges(struct ngpoll_cmd *cmd, bool moved)
{
	struct ngpoll_extent extent = ngpoll_extent_of(cmd->file->partition, cmd->format);
	u64 origin = moved ? 0 : extent.first;
	struct nvme_dsm_range *range, *last;

	if (writes(cmd) && bdev_read_only(cmd->file->partition))
		return -EROFS;
	if (cmd->sqe.common.opcode == nvme_cmd_flush)
		return 0;
	if (cmd->sqe.common.opcode != nvme_cmd_dsm)
		return place(&extent, &cmd->sqe.rw.slba, le16_to_cpu(cmd->sqe.rw.length) + 1,
			     origin) ? 0 : OUT_OF_RANGE;

	/* Only a format without blocks lets a Deallocate pass without its whole list. */
	if (!extent.blocks)
		return OUT_OF_RANGE;
	range = cmd->scatter->bounce;
	for (last = range + le32_to_cpu(cmd->sqe.dsm.nr); range <= last; range++) {
		range->cattr = 0;
		if (!place(&extent, &range->slba, le32_to_cpu(range->nlb), origin))
			return OUT_OF_RANGE;
	}
	return 0;
}

/*
 * Check an admitted command's ranges, and move them to where the partition lies. Its buffers have
 * been taken. Returns 0, a positive NVMe status or a negative errno.
 */
int ngpoll_confine_move(struct ngpoll_cmd *cmd)
{
	struct nvme_common_command *sqe = &cmd->sqe.common;

	/* These hold the tags of protection information, and nothing else today. */
	sqe->cdw2[0] = 0;
	sqe->cdw2[1] = 0;
	sqe->cdw14 = 0;
	sqe->cdw15 = 0;
	return place_ranges(cmd, false);
}

/* For a command that has waited, while its partition may have shrunk or become read-only. */
int ngpoll_confine_recheck(struct ngpoll_cmd *cmd)
{
	return place_ranges(cmd, true);
}
