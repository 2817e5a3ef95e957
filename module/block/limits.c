// SPDX-License-Identifier: GPL-2.0
/* Turning what a drive says of itself into limits that the block layer accepts. */
#include <linux/sizes.h>

#include "block/internal.h"

#define MAX_BLOCKS_PER_COMMAND	SZ_64K
#define MAX_ZONES		SZ_4M
/* The block layer keeps memory for each zone that may be open. */
#define MAX_OPEN_ZONES		U16_MAX
#define SHORT_PI_SIZE		sizeof(struct t10_pi_tuple)

static unsigned int sectors(const struct ngpoll_ns_info *info, u64 blocks)
{
	unsigned int shift = info->format.lba_shift - SECTOR_SHIFT;

	return min_t(u64, blocks, UINT_MAX >> shift) << shift;
}

/* For a limit that is a power of two of controller pages. */
static unsigned int sectors_of_order(u8 order)
{
	return 1U << min(order + NGPOLL_PAGE_SHIFT - SECTOR_SHIFT, 31);
}

static void set_transfers(const struct ngpoll_ctrl *ctrl, const struct ngpoll_ns_limits *limits,
			  struct queue_limits *lim)
{
	lim->max_hw_sectors = ctrl->max_transfer >> SECTOR_SHIFT;
	lim->max_segments = NGPOLL_BLOCK_SEGMENTS;
	lim->max_integrity_segments = 1;
	/* So that PRPs can describe every request. */
	lim->virt_boundary_mask = NGPOLL_PAGE_SIZE - 1;
	lim->max_segment_size = UINT_MAX;
	lim->dma_alignment = sizeof(u32) - 1;
	lim->features &= ~(BLK_FEAT_WRITE_CACHE | BLK_FEAT_FUA);
	if (limits->caches_writes)
		lim->features |= BLK_FEAT_WRITE_CACHE | BLK_FEAT_FUA;
}

static void set_sizes(const struct ngpoll_ctrl *ctrl, const struct ngpoll_ns_info *info,
		      struct queue_limits *lim)
{
	const struct ngpoll_ns_limits *limits = &info->limits;
	u32 physical = min(limits->preferred_write, limits->atomic_write);
	unsigned int shift = info->format.lba_shift;

	lim->logical_block_size = 1U << shift;
	lim->physical_block_size = (is_power_of_2(physical) ? physical : 1) << shift;
	lim->io_min = min_t(u64, (u64)limits->preferred_write << shift, SZ_1G);
	lim->io_opt = min_t(u64, (u64)limits->optimal_write << shift, SZ_1G);
	if (ngpoll_has_quirk(ctrl, STRIPE) && is_power_of_2(lim->max_hw_sectors))
		lim->chunk_sectors = lim->max_hw_sectors;
	else
		lim->chunk_sectors = is_power_of_2(limits->boundary) ?
				     sectors(info, limits->boundary) : 0;
}

/* The block layer aligns by mask, and does not split discards if no granule fits in a command. */
static unsigned int discard_granularity(const struct ngpoll_ns_info *info, unsigned int max_sectors)
{
	u64 bytes = (u64)info->limits.preferred_discard << info->format.lba_shift;

	if (is_power_of_2(bytes) && bytes <= SZ_1G && bytes >> SECTOR_SHIFT <= max_sectors)
		return bytes;
	return 1U << info->format.lba_shift;
}

static void set_dataless(const struct ngpoll_ns_info *info, struct queue_limits *lim)
{
	const struct ngpoll_dataless_limits *most = &info->limits.dataless;
	unsigned int zeroes = most->zeroes_order ? sectors_of_order(most->zeroes_order) :
						   lim->max_hw_sectors;

	lim->max_discard_segments = most->discard_ranges ?: NVME_DSM_MAX_RANGES;
	lim->max_hw_discard_sectors = info->limits.discards ?
				      sectors(info, most->discard_blocks ?: U32_MAX) : 0;
	lim->discard_granularity = discard_granularity(info, lim->max_hw_discard_sectors);
	zeroes = min(zeroes, sectors(info, MAX_BLOCKS_PER_COMMAND));
	lim->max_write_zeroes_sectors = info->limits.writes_zeroes ?
		round_down(zeroes, lim->logical_block_size >> SECTOR_SHIFT) : 0;
}

/*
 * The block layer needs powers of two that nest: the unit, the boundary and chunk_sectors. It warns
 * of anything else, so such a drive is offered only what is always atomic, which is one block.
 */
static void set_atomic_writes(const struct ngpoll_ns_info *info, struct queue_limits *lim)
{
	unsigned int boundary = sectors(info, info->limits.atomic_boundary);
	unsigned int unit = rounddown_pow_of_two(sectors(info, info->limits.promised_atomic ?: 1));
	unsigned int chunk = lim->chunk_sectors;

	if ((boundary && !is_power_of_2(boundary)) || (chunk && !is_power_of_2(chunk))) {
		boundary = 0;
		unit = sectors(info, 1);
	}
	if (boundary && chunk)
		boundary = min(boundary, chunk);
	unit = min3(unit, boundary ?: UINT_MAX, chunk ?: UINT_MAX);
	lim->features |= BLK_FEAT_ATOMIC_WRITES;
	lim->atomic_write_hw_unit_min = lim->logical_block_size;
	lim->atomic_write_hw_unit_max = min_t(u32, unit, SZ_1G >> SECTOR_SHIFT) << SECTOR_SHIFT;
	lim->atomic_write_hw_max = lim->atomic_write_hw_unit_max;
	lim->atomic_write_hw_boundary = min_t(u32, boundary, SZ_1G >> SECTOR_SHIFT) << SECTOR_SHIFT;
}

static const char *set_integrity(const struct ngpoll_ns_info *info, struct blk_integrity *bi)
{
	const struct ngpoll_ns_limits *limits = &info->limits;
	union ngpoll_format format = info->format;
	bool is_short = format.pi_size == SHORT_PI_SIZE;

	if (!format.metadata_size)
		return NULL;
	if (!IS_ENABLED(CONFIG_BLK_DEV_INTEGRITY) || format.flags & NGPOLL_FORMAT_EXTENDED)
		return ngpoll_drive_can_protect(info) ? NULL :
		       "its metadata is not in a separate buffer";
	if (format.metadata_size > U8_MAX)
		return "its metadata is longer than 255 bytes";

	blk_integrity_set_sizes(bi, format.metadata_size, limits->pi_type ? format.pi_size : 0);
	if (!limits->pi_type)
		return NULL;
	bi->csum_type = is_short ? BLK_INTEGRITY_CSUM_CRC : BLK_INTEGRITY_CSUM_CRC64;
	bi->pi_offset = limits->pi_first ? 0 : format.metadata_size - format.pi_size;
	bi->flags = BLK_INTEGRITY_DEVICE_CAPABLE | BLK_SPLIT_INTERVAL_CAPABLE;
	/* Type 3 does not check the reference tag, which leaves that to the application too. */
	bi->tag_size = sizeof(u16);
	if (limits->pi_type == NVME_NS_DPS_PI_TYPE3)
		bi->tag_size += is_short ? sizeof(u32) :
					   sizeof_field(struct crc64_pi_tuple, ref_tag);
	else
		bi->flags |= BLK_INTEGRITY_REF_TAG;
	return NULL;
}

static const char *set_zones(const struct ngpoll_ns_info *info, struct queue_limits *lim)
{
	const struct ngpoll_ns_limits *limits = &info->limits;
	u64 zone = limits->zone_size;

	if (!IS_ENABLED(CONFIG_BLK_DEV_ZONED))
		return "the kernel lacks CONFIG_BLK_DEV_ZONED";
	if (!is_power_of_2(zone) || zone > U32_MAX || !is_power_of_2(sectors(info, zone)) ||
	    info->blocks >> ilog2(zone) > MAX_ZONES)
		return "the block layer cannot use its zones";
	lim->features |= BLK_FEAT_ZONED;
	lim->chunk_sectors = sectors(info, zone);
	lim->max_active_zones = min_t(u32, limits->active_zones, MAX_OPEN_ZONES);
	lim->max_open_zones = min3(limits->open_zones, lim->max_active_zones ?: U32_MAX,
				   (u32)MAX_OPEN_ZONES);
	lim->max_hw_zone_append_sectors = limits->append_order ?
		min(sectors_of_order(limits->append_order), lim->max_hw_sectors) :
		lim->max_hw_sectors;
	return NULL;
}

/* Returns why the format cannot be a block device's, or NULL. @lim is valid either way. */
const char *ngpoll_disk_limits(const struct ngpoll_ctrl *ctrl, const struct ngpoll_ns_info *info,
			       struct queue_limits *lim)
{
	unsigned int shift = info->format.lba_shift;
	const char *obstacle;

	set_transfers(ctrl, &info->limits, lim);
	memset(&lim->integrity, 0, sizeof(lim->integrity));
	lim->atomic_write_hw_max = 0;
	if (!(info->format.flags & NGPOLL_FORMAT_BLOCKS) || BIT(shift) > ctrl->max_transfer ||
	    blk_validate_block_size(BIT(shift)))
		return "the block layer cannot use its block size";
	if (info->blocks > (u64)S64_MAX >> shift)
		return "it is too large";

	set_sizes(ctrl, info, lim);
	set_dataless(info, lim);
	obstacle = info->format.csi == NVME_CSI_ZNS ? set_zones(info, lim) : NULL;
	set_atomic_writes(info, lim);
	return obstacle ?: set_integrity(info, &lim->integrity);
}
