/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Does a command stay inside its buffer? PRPs carry no length, so a device
 * follows an overlong command into whatever the unused entries point at.
 */
#ifndef NGPOLL_LENGTHS_H
#define NGPOLL_LENGTHS_H

#include "cmd.h"

int __ngpoll_lengths_check(struct ngpoll_cmd *cmd);
int __ngpoll_lengths_recheck(const struct ngpoll_cmd *cmd);
int ngpoll_lengths_check_admin(const struct ngpoll_cmd *cmd);

static inline u32 ngpoll_cmd_blocks(const struct ngpoll_cmd *cmd)
{
	return le16_to_cpu(cmd->sqe.rw.length) + 1;
}

/*
 * Check an I/O command against its namespace's format, and remember which that
 * was. A longer buffer is cut to size, since a drive may reject an SGL with more.
 */
static inline int ngpoll_lengths_check(struct ngpoll_cmd *cmd)
{
	union ngpoll_format format = { .word = READ_ONCE(cmd->ns->format.word) };
	u8 opcode = cmd->sqe.common.opcode;

	cmd->format = format;
	if (likely(format.flags == NGPOLL_FORMAT_BLOCKS &&
		   (opcode == nvme_cmd_read || opcode == nvme_cmd_write) &&
		   (u64)ngpoll_cmd_blocks(cmd) << format.lba_shift == cmd->len))
		return 0;
	return __ngpoll_lengths_check(cmd);
}

/* With the lock of a queue that is not paused, the format cannot change before the command ends. */
static inline int ngpoll_lengths_recheck(const struct ngpoll_cmd *cmd)
{
	if (unlikely(!cmd->ns) || likely(cmd->format.word == READ_ONCE(cmd->ns->format.word)))
		return 0;
	return __ngpoll_lengths_recheck(cmd);
}

#endif
