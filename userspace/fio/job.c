// SPDX-License-Identifier: GPL-2.0
/* A streamed trace can bring larger I/Os and more files at any time, and so a new queue. */
#include "job.h"

#include <nvme/types.h>
#include <verify.h>

#include "util.h"

#define SIDE_ALIGNMENT	64

static int fail_memory(struct thread_data *td)
{
	return report_failure(td, -ENOMEM, "out of memory. Free some, or lower iodepth.");
}

/* It may run before fio forks, so it keeps nothing open. */
int job_size_files(struct thread_data *td)
{
	struct ngpoll_error notice;
	struct fio_file *f;
	struct target t;
	unsigned int i;

	for_each_file(td, f, i) {
		if (target_open(td, f, &t))
			return 1;
		if (!td->subjob_number && ngpoll_is_bypassed(t.ns, &notice))
			log_err("ngpoll: %s\n", notice.text);
		/* Without metadata, even where offsets count it: fio's own engine has this size. */
		f->real_file_size = t.info->blocks * t.info->block_size;
		f->filetype = FIO_TYPE_CHAR;
		fio_file_set_size_known(f);
		target_close(&t);
	}
	return 0;
}

static int open_new_targets(struct thread_data *td)
{
	struct job *job = td->io_ops_data;
	struct target *targets;
	int ret;

	while (job->nr_targets < td->files_index) {
		targets = reallocarray(job->targets, job->nr_targets + 1, sizeof(*targets));
		if (!targets)
			return fail_memory(td);
		job->targets = targets;
		ret = target_open(td, td->files[job->nr_targets], &targets[job->nr_targets]);
		if (ret)
			return ret;
		job->nr_targets++;
	}
	return 0;
}

/* fio sizes its buffers for a trace's trims too, and not for the start of a streamed blktrace. */
static void fit_buffers_to_trace(struct thread_data *td)
{
	struct flist_head *entry;

	flist_for_each(entry, &td->io_log_list) {
		const struct io_piece *io = flist_entry(entry, struct io_piece, list);

		if (io->ddir == DDIR_READ || io->ddir == DDIR_WRITE)
			td->o.max_bs[io->ddir] = MAX(td->o.max_bs[io->ddir], io->len);
	}
	td->o.max_bs[DDIR_TRIM] = td->o.min_bs[DDIR_TRIM];
}

int job_begin(struct thread_data *td)
{
	struct job *job = calloc(1, sizeof(*job));

	td->io_ops_data = job;
	if (td->o.read_iolog_file)
		fit_buffers_to_trace(td);
	if (job) {
		job->completions = calloc(td->o.iodepth, sizeof(*job->completions));
		job->staged = calloc(td->o.iodepth, sizeof(*job->staged));
	}
	return !!(job && job->completions && job->staged ? open_new_targets(td) : fail_memory(td));
}

/* The most that a read or a write moves, in fio's bytes. */
static uint64_t largest_transfer(const struct thread_data *td)
{
	const struct options *o = td->eo;
	bool writes_move_data = o->write_opcode == nvme_cmd_write || td->o.verify != VERIFY_NONE;

	return MAX(td_read(td) ? td->o.max_bs[DDIR_READ] : 0,
		   td_write(td) && writes_move_data ? td->o.max_bs[DDIR_WRITE] : 0);
}

/* Sizes the sides, and returns the queue's max_io_bytes. */
static uint32_t measure_ios(const struct thread_data *td, struct job *job)
{
	uint64_t ranges = MAX(td->o.num_range, 1) * NGPOLL_DEALLOCATE_RANGE_BYTES;
	uint64_t most = ranges, side, transfer = largest_transfer(td);
	const struct options *o = td->eo;
	const struct target *t;

	side = o->metadata_bytes;
	for (t = job->targets; t < job->targets + job->nr_targets; t++) {
		uint64_t blocks = transfer / t->unit;

		side = MAX(side, blocks * t->metadata);
		/* The library adds the metadata that it knows to be among the data. */
		if (t->info->metadata_extended)
			most = MAX(most, blocks * t->info->block_size);
		else
			most = MAX(most, transfer);
	}
	job->range_bytes = roundup(ranges, SIDE_ALIGNMENT);
	job->side_bytes = job->range_bytes + roundup(side, SIDE_ALIGNMENT);
	return MIN(most, UINT32_MAX);
}

static uint32_t queue_flags(const struct options *o)
{
	return (o->fixed_buffers ? NGPOLL_QUEUE_REGISTER_BUFFER : 0) |
	       (o->register_files ? NGPOLL_QUEUE_REGISTER_FILES : 0) |
	       (o->sqpoll ? NGPOLL_QUEUE_SQPOLL : 0) | (o->polled ? NGPOLL_QUEUE_POLLED : 0) |
	       (o->dedicated ? NGPOLL_QUEUE_DEDICATED : 0);
}

/* fio's buffers must be the queue's, so the queue is made when fio asks for @bytes of them. */
int job_create_queue(struct thread_data *td, size_t bytes)
{
	size_t sides_at = roundup(bytes, SIDE_ALIGNMENT);
	struct job *job = td->io_ops_data;
	const struct options *o = td->eo;
	struct ngpoll_queue_options settings = {
		.size = sizeof(settings), .flags = queue_flags(o), .depth = td->o.iodepth,
	};
	struct ngpoll_ns **namespaces;
	struct ngpoll_error error;
	bool pollable = true;
	unsigned int i;
	int ret;

	job_destroy_queue(td);
	if (open_new_targets(td))
		return 1;
	namespaces = calloc(job->nr_targets + 1, sizeof(*namespaces));
	if (!namespaces)
		return !!fail_memory(td);
	for (i = 0; i < job->nr_targets; i++) {
		namespaces[i] = job->targets[i].ns;
		pollable &= !job->targets[i].info->no_polling;
	}
	settings.max_io_bytes = measure_ios(td, job);
	settings.buffer_bytes = sides_at + td->o.iodepth * job->side_bytes;
	ret = ngpoll_queue_create(namespaces, job->nr_targets, &settings, &job->queue, &error);
	free(namespaces);
	if (ret) {
		report_failure(td, ret, error.text);
		if (ret == -EOPNOTSUPP && o->polled && !o->dedicated && !pollable)
			log_err("ngpoll: hipri=0 runs without polling.\n");
		return 1;
	}
	td->orig_buffer = ngpoll_queue_buffer(job->queue);
	job->sides = td->orig_buffer + sides_at;
	return 0;
}

/* A job that only trims asks for no buffers. */
int job_ensure_queue(struct thread_data *td)
{
	const struct job *job = td->io_ops_data;

	return job->queue ? 0 : job_create_queue(td, 0);
}

void job_destroy_queue(struct thread_data *td)
{
	struct job *job = td->io_ops_data;

	if (!job)
		return;
	ngpoll_queue_destroy(job->queue);
	job->queue = NULL;
}

/* The namespaces stay open for as long as the job runs. */
int job_open_file(struct thread_data *td, struct fio_file *f)
{
	const struct job *job = td->io_ops_data;

	if (!job || (unsigned int)f->fileno < job->nr_targets)
		return 0;
	io_u_quiesce(td);
	free_io_mem(td);
	return init_io_u_buffers(td) ?: job_ensure_queue(td);
}

void job_end(struct thread_data *td)
{
	struct job *job = td->io_ops_data;

	if (!job)
		return;
	job_destroy_queue(td);
	while (job->nr_targets--)
		target_close(&job->targets[job->nr_targets]);
	free(job->targets);
	free(job->staged);
	free(job->completions);
	free(job);
}
