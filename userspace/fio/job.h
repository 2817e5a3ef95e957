/* SPDX-License-Identifier: GPL-2.0 */
/* A job is one queue, and its files are that queue's namespaces. */
#ifndef NGPOLL_FIO_JOB_H
#define NGPOLL_FIO_JOB_H

#include "target.h"

struct job {
	struct ngpoll_queue *queue;
	struct target *targets;		/* by file number */
	unsigned int nr_targets;
	struct ngpoll_completion *completions;
	struct io_u **staged;
	unsigned int nr_staged;
	char *sides;			/* for each io_u: a trim's ranges, then metadata */
	size_t side_bytes, range_bytes;
};

/* job.c: fio's calls that set a job up and end it. */
int job_size_files(struct thread_data *td);
int job_begin(struct thread_data *td);
int job_create_queue(struct thread_data *td, size_t bytes);
int job_ensure_queue(struct thread_data *td);
void job_destroy_queue(struct thread_data *td);
int job_open_file(struct thread_data *td, struct fio_file *f);
void job_end(struct thread_data *td);

#endif
