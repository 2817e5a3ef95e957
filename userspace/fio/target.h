/* SPDX-License-Identifier: GPL-2.0 */
/* One of a job's files: an open namespace, and how the job's options lay its blocks out. */
#ifndef NGPOLL_FIO_TARGET_H
#define NGPOLL_FIO_TARGET_H

#include "options.h"
#include "private.h"

struct target {
	struct ngpoll_ns *ns;
	const struct ngpoll_info *info;
	const struct ngpoll_format *format;
	uint32_t unit;		/* a block's bytes in fio's offsets and buffers */
	uint32_t metadata;	/* a block's bytes in the separate buffer */
	bool host_protects;	/* we make and check the protection information */
	bool plain;		/* a struct ngpoll_io can say all there is to a read or a write */
};

/* Tells fio and the user of a failure. Returns @ret, a negative errno. */
int report_failure(struct thread_data *td, int ret, const char *text);

/* Returns 0, or a negative errno that it has reported. */
int target_open(struct thread_data *td, const struct fio_file *f, struct target *target);
void target_close(struct target *target);

#endif
