// SPDX-License-Identifier: GPL-2.0
/* Working out how many bytes a command transfers, and checking its buffers against that. */
#include "cmd/dma.h"
#include "cmd/lengths.h"

#define ZONE_SET_DESCRIPTOR	0x10
#define LAST_COPY_FORMAT	3

/* A zero-based count of dwords, in bytes. */
static u64 dwords(__le32 count)
{
	return ((u64)le32_to_cpu(count) + 1) * sizeof(u32);
}

static struct ngpoll_transfer exactly(u64 data)
{
	return (struct ngpoll_transfer) { .data = data, .known = true };
}

static const struct ngpoll_transfer unknown;

static struct ngpoll_transfer block_transfer(const struct nvme_rw_command *sqe,
					     union ngpoll_format format)
{
	u64 blocks = le16_to_cpu(sqe->length) + 1;
	struct ngpoll_transfer transfer = exactly(blocks << format.lba_shift);

	/* For a Compare, a drive may fetch the metadata even with PRACT set. */
	if (ngpoll_device_makes_metadata(format, le16_to_cpu(sqe->control)) &&
	    sqe->opcode != nvme_cmd_compare)
		return transfer;
	if (format.flags & NGPOLL_FORMAT_EXTENDED)
		transfer.data += blocks * format.metadata_size;
	else
		transfer.metadata = blocks * format.metadata_size;
	return transfer;
}

static struct ngpoll_transfer copy_transfer(u32 cdw12)
{
	u32 descriptor_format = cdw12 >> 8 & 0xf;

	if (descriptor_format > LAST_COPY_FORMAT)
		return unknown;
	/* The odd formats have room for the longer protection information. */
	return exactly(((cdw12 & 0xff) + 1) * (descriptor_format & 1 ? 40 : 32));
}

static struct ngpoll_transfer nvm_transfer(const struct nvme_command *cmd,
					   union ngpoll_format format)
{
	const struct nvme_common_command *sqe = &cmd->common;
	bool zoned = format.csi == NVME_CSI_ZNS;

	switch (sqe->opcode) {
	case nvme_cmd_read:
	case nvme_cmd_write:
	case nvme_cmd_compare:
		return block_transfer(&cmd->rw, format);
	case nvme_cmd_dsm:
		return exactly(((le32_to_cpu(sqe->cdw10) & 0xff) + 1) *
			       sizeof(struct nvme_dsm_range));
	case NGPOLL_COPY:
		return copy_transfer(le32_to_cpu(sqe->cdw12));
	case nvme_cmd_zone_append:
		return zoned ? block_transfer(&cmd->rw, format) : unknown;
	case nvme_cmd_zone_mgmt_recv:
		return zoned ? exactly(dwords(sqe->cdw12)) : unknown;
	case nvme_cmd_zone_mgmt_send:
		return zoned && cmd->zms.zsa != ZONE_SET_DESCRIPTOR ? exactly(0) : unknown;
	default:
		return unknown;
	}
}

static struct ngpoll_transfer kv_transfer(const struct nvme_common_command *sqe)
{
	switch (sqe->opcode) {
	case NGPOLL_KV_STORE:
	case NGPOLL_KV_RETRIEVE:
	case NGPOLL_KV_LIST:
		return exactly(le32_to_cpu(sqe->cdw10));
	default:
		return unknown;
	}
}

struct ngpoll_transfer ngpoll_transfer_of(const struct nvme_command *cmd,
					  union ngpoll_format format)
{
	const struct nvme_common_command *sqe = &cmd->common;

	if (!ngpoll_moves_data(sqe->opcode))
		return exactly(0);

	/* These are the same in every command set. */
	switch (sqe->opcode) {
	case nvme_cmd_resv_register:
	case nvme_cmd_resv_acquire:
		return exactly(16);
	case nvme_cmd_resv_release:
		return exactly(8);
	case nvme_cmd_resv_report:
		return exactly(dwords(sqe->cdw10));
	case NGPOLL_IO_MGMT_RECV:
		return exactly(dwords(sqe->cdw11));
	case NGPOLL_IO_MGMT_SEND:
		/* Only the update of reclaim unit handles has a stated size. */
		return (le32_to_cpu(sqe->cdw10) & 0xff) != 1 ? unknown :
		       exactly(((le32_to_cpu(sqe->cdw10) >> 16) + 1) * sizeof(__le16));
	}
	if (format.flags & NGPOLL_FORMAT_BLOCKS)
		return nvm_transfer(cmd, format);
	return format.csi == NGPOLL_CSI_KV ? kv_transfer(sqe) : unknown;
}

static int check(const struct ngpoll_cmd *cmd, union ngpoll_format format,
		 struct ngpoll_transfer need)
{
	if (format.flags & NGPOLL_FORMAT_REMOVED)
		return -ENODEV;
	if (cmd->metadata_len && !(format.flags & NGPOLL_FORMAT_SEPARATE))
		return -EINVAL;
	return need.data > cmd->len || need.metadata > cmd->metadata_len ? -EINVAL : 0;
}

/*
 * Check an I/O command against cmd->format. Longer buffers are cut to size, because a drive may
 * reject an SGL that is longer than the transfer, and treats PRP2 as a page or as a list according
 * to the length in the command.
 */
int ngpoll_lengths_check(struct ngpoll_cmd *cmd)
{
	struct ngpoll_transfer need = ngpoll_transfer_of(&cmd->sqe, cmd->format);
	u8 opcode = cmd->sqe.common.opcode;
	int ret = check(cmd, cmd->format, need);

	if (ret)
		return ret;
	/* From the drive, only a block read has an exact size. Other commands give a maximum. */
	cmd->exact = need.data && (ngpoll_direction(opcode) == DMA_TO_DEVICE ||
				   (opcode == nvme_cmd_read &&
				    cmd->format.flags & NGPOLL_FORMAT_BLOCKS));
	cmd->len = need.data ?: cmd->len;
	cmd->metadata_len = need.metadata ?: cmd->metadata_len;
	return 0;
}

static bool has_same_blocks(union ngpoll_format a, union ngpoll_format b)
{
	return !((a.word ^ b.word) &
		 ~(NGPOLL_FORMAT_HOST | NGPOLL_FORMAT_WORD(.limit_changes = U8_MAX)));
}

/*
 * The LBA format changed while @cmd waited. A command of unknown size fails, because it was
 * accepted for the old format. So does one that is now shorter, because the drive could mistake a
 * PRP list for a data page, and one whose addresses come from a disk's or a partition's sectors.
 */
static int check_new_blocks(const struct ngpoll_cmd *cmd, union ngpoll_format format)
{
	struct ngpoll_transfer need = ngpoll_transfer_of(&cmd->sqe, format);

	if (cmd->file->is_disk || cmd->file->partition || !need.known ||
	    (need.data && round_up(need.data, 4) != cmd->len))
		return -EINVAL;
	return check(cmd, format, need);
}

/* A command of unknown size needs an SGL too, which may be all that bounds its transfer. */
static bool needs_sgl(const struct ngpoll_cmd *cmd)
{
	if (!cmd->len)
		return false;
	if (!ngpoll_transfer_of(&cmd->sqe, cmd->format).known)
		return true;
	return cmd->scatter ? cmd->scatter->sgl_only :
			      !ngpoll_fits_in_command(cmd->offset, cmd->len, false);
}

/* @cmd was built for the transfer limit and SGL support of the previous firmware. */
static int check_new_limits(const struct ngpoll_cmd *cmd)
{
	const struct ngpoll_ctrl *ctrl = cmd->ns->ctrl;
	bool too_long = cmd->len > READ_ONCE(ctrl->max_transfer);

	if (!too_long && (READ_ONCE(ctrl->sgl) || !needs_sgl(cmd)))
		return 0;
	/* A block request is requeued and rebuilt. A user has to send the command again. */
	return cmd->file->is_disk ? -ESTALE : too_long ? -EINVAL : -EINTR;
}

int __ngpoll_lengths_recheck(const struct ngpoll_cmd *cmd)
{
	union ngpoll_format format = { .word = READ_ONCE(cmd->ns->format.word) };
	int ret;

	if (format.flags & NGPOLL_FORMAT_REMOVED)
		return -ENODEV;
	if (format.flags & NGPOLL_FORMAT_PAUSED)
		return -EAGAIN;
	/* The block layer has its own rules for a read-only disk. */
	if (!cmd->file->is_disk && ngpoll_writes_read_only(cmd, format))
		return -EROFS;
	ret = has_same_blocks(format, cmd->format) ? 0 : check_new_blocks(cmd, format);
	if (ret || format.limit_changes == cmd->format.limit_changes)
		return ret;
	return check_new_limits(cmd);
}

/* Returns 0 for a command that does not state its length. */
u64 ngpoll_admin_bytes(const struct nvme_command *sqe)
{
	switch (sqe->common.opcode) {
	case nvme_admin_identify:
		return NVME_IDENTIFY_DATA_SIZE;
	case nvme_admin_get_log_page:
		return dwords(cpu_to_le32(le16_to_cpu(sqe->get_log_page.numdu) << 16 |
					  le16_to_cpu(sqe->get_log_page.numdl)));
	case nvme_admin_ns_attach:
		return NVME_IDENTIFY_DATA_SIZE;
	case nvme_admin_ns_mgmt:
		return le32_to_cpu(sqe->common.cdw10) & 0xf ? 0 : NVME_IDENTIFY_DATA_SIZE;
	case nvme_admin_get_lba_status:
		return dwords(sqe->common.cdw12);
	case nvme_admin_download_fw:
		return dwords(sqe->common.cdw10);
	case nvme_admin_directive_recv:
	case nvme_admin_directive_send:
		/* Most operations have no data, and leave the count at 0. */
		return sqe->common.cdw10 ? dwords(sqe->common.cdw10) : 0;
	case nvme_admin_security_send:
	case nvme_admin_security_recv:
		return le32_to_cpu(sqe->common.cdw11);
	default:
		return 0;
	}
}

int ngpoll_lengths_check_admin(struct ngpoll_cmd *cmd)
{
	bool receives = ngpoll_direction(cmd->sqe.common.opcode) == DMA_FROM_DEVICE;
	u64 need = ngpoll_admin_bytes(&cmd->sqe);

	/* If a program asks for more than fits its buffer, it gets the start of a bounce buffer. */
	if (cmd->metadata_len ||
	    need > (receives ? READ_ONCE(cmd->file->ctrl->max_transfer) : cmd->len))
		return -EINVAL;
	cmd->exact = false;
	cmd->len = min_t(u64, need ?: cmd->len, cmd->len);
	return 0;
}
