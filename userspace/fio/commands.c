// SPDX-License-Identifier: GPL-2.0
#include "commands.h"

#include <nvme/types.h>

#define DIRECTIVE_TYPE_SHIFT	4

bool command_compares(const struct thread_data *td, const struct io_u *io_u)
{
	const struct options *o = td->eo;

	return o->verify_opcode == nvme_cmd_compare && io_u->ddir == DDIR_READ &&
	       io_u->flags & IO_U_F_VER_LIST;
}

/* The upper half of dword 12. */
static uint16_t control_of(const struct thread_data *td, const struct target *t,
			   const struct io_u *io_u, uint8_t opcode)
{
	const struct options *o = td->eo;
	uint16_t control = 0;

	if (io_u->ddir == DDIR_READ)
		control |= o->read_fua ? NVME_IO_FUA : 0;
	else
		control |= (writes_are_durable(td) ? NVME_IO_FUA : 0) |
			   (o->deallocate ? NVME_IO_DEAC : 0) | io_u->dtype << DIRECTIVE_TYPE_SHIFT;
	if (t->info->protection_type && opcode != nvme_cmd_write_uncor)
		control |= o->checks | (o->drive_protects ? NVME_IO_PRINFO_PRACT : 0);
	return control;
}

/*
 * The reference tag is given even if it is not checked. The drive stores it, and the block layer
 * could not read blocks with another.
 */
static void add_tags(const struct options *o, const struct target *t, struct ngpoll_cmd *cmd)
{
	if (t->info->protection_type != NVME_NS_DPS_PI_TYPE3) {
		cmd->cdw14 = cmd->cdw10;
		if (t->format->protection_size > 8 && !t->format->has_storage_tag)
			cmd->cdw3 = (uint16_t)cmd->cdw11;
	}
	if (o->checks & NVME_IO_PRINFO_PRCHK_APP)
		cmd->cdw15 = o->app_tag_mask << 16 | o->app_tag;
}

struct ngpoll_cmd command_for_transfer(const struct thread_data *td, const struct target *t,
				       const struct io_u *io_u, void *side)
{
	uint64_t lba = io_u->offset / t->unit, blocks = io_u->xfer_buflen / t->unit;
	const struct options *o = td->eo;
	struct ngpoll_cmd cmd = {
		.opcode = io_u->ddir == DDIR_WRITE ? o->write_opcode :
			  command_compares(td, io_u) ? nvme_cmd_compare : nvme_cmd_read,
		.cdw10 = lba,
		.cdw11 = lba >> 32,
		.cdw13 = io_u->ddir == DDIR_WRITE ? io_u->dspec << 16 : 0,
	};

	if (!blocks || io_u->offset % t->unit || io_u->xfer_buflen % t->unit)
		cmd.invalid = NOT_WHOLE_BLOCKS;
	else if (blocks - 1 > UINT16_MAX)
		cmd.invalid = "a command covers at most 65536 blocks. Lower bs.";
	cmd.cdw12 = (uint16_t)(blocks - 1) | (uint32_t)control_of(td, t, io_u, cmd.opcode) << 16;
	if (t->info->protection_type)
		add_tags(o, t, &cmd);
	/* An opcode's two low bits say which way its data goes. */
	if (cmd.opcode & 3) {
		cmd.data = io_u->xfer_buf;
		cmd.data_bytes = io_u->xfer_buflen;
		cmd.metadata = t->metadata ? side : NULL;
		cmd.metadata_bytes = blocks * t->metadata;
	}
	return cmd;
}

struct ngpoll_cmd command_for_trim(const struct thread_data *td, const struct target *t,
				   const struct io_u *io_u, void *side)
{
	const struct trim_range only = { .start = io_u->offset, .len = io_u->xfer_buflen };
	bool listed = td->o.num_range > 1 && io_u->number_trim;
	const struct trim_range *wanted = listed ? io_u->xfer_buf : &only;
	unsigned int i, count = listed ? io_u->number_trim : 1;
	struct ngpoll_range ranges[NGPOLL_MAX_RANGES];

	for (i = 0; i < count && i < NGPOLL_MAX_RANGES; i++) {
		if (wanted[i].start % t->unit || wanted[i].len % t->unit)
			return (struct ngpoll_cmd) { .invalid = NOT_WHOLE_BLOCKS };
		if (wanted[i].len / t->unit > UINT32_MAX)
			return (struct ngpoll_cmd) {
				.invalid = "a trim covers at most 4294967295 blocks. Lower bs."
			};
		ranges[i] = (struct ngpoll_range) {
			wanted[i].start / t->unit, wanted[i].len / t->unit
		};
	}
	return ngpoll_nvm_deallocate(ranges, count, side);
}
