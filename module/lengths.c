// SPDX-License-Identifier: GPL-2.0
#include "lengths.h"

/* Opcodes that linux/nvme.h lacks. */
#define OPCODE_IO_MGMT_RECV	0x12
#define OPCODE_COPY		0x19
#define OPCODE_IO_MGMT_SEND	0x1d

/* What a command moves. Both are 0 for an opcode that is not known. */
struct transfer {
	u64 data;
	u64 metadata;
};

/* A zero-based count of dwords, in bytes. */
static u64 dwords(__le32 count)
{
	return ((u64)le32_to_cpu(count) + 1) * sizeof(u32);
}

static struct transfer block_transfer(const struct ngpoll_cmd *cmd, union ngpoll_format format)
{
	bool device_adds_pi = le16_to_cpu(cmd->sqe.rw.control) & NVME_RW_PRINFO_PRACT;
	u64 blocks = ngpoll_cmd_blocks(cmd);
	u64 data = blocks << format.lba_shift;
	u64 metadata = blocks * format.metadata_size;

	if (device_adds_pi && format.metadata_size == format.pi_size)
		metadata = 0;
	if (format.flags & NGPOLL_FORMAT_EXTENDED)
		return (struct transfer) { .data = data + metadata };
	return (struct transfer) { .data = data, .metadata = metadata };
}

static u64 copy_descriptor_bytes(u32 cdw12)
{
	/* The odd descriptor formats have room for the longer protection information. */
	return ((cdw12 & 0xff) + 1) * (cdw12 & BIT(8) ? 40 : 32);
}

/* The data of the commands that move something other than blocks. */
static u64 descriptor_bytes(const struct nvme_common_command *sqe, u8 csi)
{
	switch (sqe->opcode) {
	case nvme_cmd_dsm:
		return ((le32_to_cpu(sqe->cdw10) & 0xff) + 1) * sizeof(struct nvme_dsm_range);
	case OPCODE_COPY:
		return copy_descriptor_bytes(le32_to_cpu(sqe->cdw12));
	case nvme_cmd_resv_register:
	case nvme_cmd_resv_acquire:
		return 16;
	case nvme_cmd_resv_release:
		return 8;
	case nvme_cmd_resv_report:
		return dwords(sqe->cdw10);
	case OPCODE_IO_MGMT_RECV:
		return dwords(sqe->cdw11);
	case OPCODE_IO_MGMT_SEND:
		return ((le32_to_cpu(sqe->cdw10) >> 16) + 1) * sizeof(__le16);
	case nvme_cmd_zone_mgmt_recv:
		return csi == NVME_CSI_ZNS ? dwords(sqe->cdw12) : 0;
	default:
		return 0;
	}
}

static bool moves_blocks(u8 opcode, u8 csi)
{
	return opcode == nvme_cmd_read || opcode == nvme_cmd_write || opcode == nvme_cmd_compare ||
	       (opcode == nvme_cmd_zone_append && csi == NVME_CSI_ZNS);
}

/* Returns the bytes of data that the command moves, 0 if that is not known, or a negative errno. */
static s64 check(const struct ngpoll_cmd *cmd, union ngpoll_format format)
{
	const struct nvme_common_command *sqe = &cmd->sqe.common;
	struct transfer need = {};

	if (format.flags & NGPOLL_FORMAT_REMOVED)
		return -ENODEV;
	if (!(format.flags & NGPOLL_FORMAT_BLOCKS))
		return 0;

	if (moves_blocks(sqe->opcode, format.csi))
		need = block_transfer(cmd, format);
	else
		need.data = descriptor_bytes(sqe, format.csi);
	/* There is no separate metadata buffer to give the device. */
	if (need.data > cmd->len || need.metadata)
		return -EINVAL;
	return need.data;
}

int __ngpoll_lengths_check(struct ngpoll_cmd *cmd)
{
	s64 bytes = check(cmd, cmd->format);

	if (bytes > 0)
		cmd->len = round_up(bytes, 4);
	return min(bytes, 0);
}

int __ngpoll_lengths_recheck(const struct ngpoll_cmd *cmd)
{
	union ngpoll_format format = { .word = READ_ONCE(cmd->ns->format.word) };

	return min(check(cmd, format), 0);
}

static u64 admin_bytes(const struct nvme_command *sqe)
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
	case nvme_admin_directive_recv:
	case nvme_admin_download_fw:
		return dwords(sqe->common.cdw10);
	case nvme_admin_security_send:
	case nvme_admin_security_recv:
		return le32_to_cpu(sqe->common.cdw11);
	default:
		return 0;
	}
}

int ngpoll_lengths_check_admin(const struct ngpoll_cmd *cmd)
{
	return admin_bytes(&cmd->sqe) > cmd->len ? -EINVAL : 0;
}
