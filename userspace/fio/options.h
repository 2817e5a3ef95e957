/* SPDX-License-Identifier: GPL-2.0 */
/* The engine's own options, and those of fio's that an engine must honour or refuse. */
#ifndef NGPOLL_FIO_OPTIONS_H
#define NGPOLL_FIO_OPTIONS_H

#include <fio.h>

#include "libngpoll.h"

/* Those that fio's io_uring_cmd engine has too are named as there. */
struct options {
	void *unused;	/* fio takes an offset of 0 to mean no option */
	char *engine;
	unsigned int polled, dedicated, fixed_buffers, register_files, sqpoll, command_type;
	unsigned int read_fua, write_fua, deallocate;
	unsigned int write_opcode, verify_opcode;
	unsigned int metadata_bytes;
	unsigned int drive_protects, app_tag, app_tag_mask;
	char *check_names;
	uint16_t checks;	/* the PRCHK bits, from @check_names */
};

extern struct fio_option options_table[];

/* These return 0, or a negative errno with @error. */
int options_choose_engine(const struct thread_data *td, enum ngpoll_engine *engine,
			  struct ngpoll_error *error);
/* Refuses whatever would make the job on @info another workload than the one it asks for. */
int options_settle(struct thread_data *td, const struct ngpoll_info *info,
		   struct ngpoll_error *error);

#endif
