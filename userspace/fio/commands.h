/* SPDX-License-Identifier: GPL-2.0 */
/* From one of fio's I/Os to an NVMe command. Each returns one that is invalid if it must. */
#ifndef NGPOLL_FIO_COMMANDS_H
#define NGPOLL_FIO_COMMANDS_H

#include "target.h"

#define NOT_WHOLE_BLOCKS \
	"an I/O is not made of whole blocks. Check offset, blockalign, bssplit or the trace."

static inline bool writes_are_durable(const struct thread_data *td)
{
	const struct options *o = td->eo;

	return o->write_fua || td->o.sync_io;
}

/* Is this a read that the drive does as a Compare? */
bool command_compares(const struct thread_data *td, const struct io_u *io_u);
/* For a read or a write. @side is the I/O's own memory for separate metadata. */
struct ngpoll_cmd command_for_transfer(const struct thread_data *td, const struct target *t,
				       const struct io_u *io_u, void *side);
/* The ranges go to @side. */
struct ngpoll_cmd command_for_trim(const struct thread_data *td, const struct target *t,
				   const struct io_u *io_u, void *side);

#endif
