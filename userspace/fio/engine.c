// SPDX-License-Identifier: GPL-2.0
/* An external fio engine over libngpoll: the path of an I/O. */
#include "commands.h"
#include "job.h"
#include "placement.h"
#include "protection.h"

#include <nvme/types.h>
#include <verify.h>
#include <zbd.h>

#include "util.h"

static char *ranges_of(const struct job *job, const struct io_u *io_u)
{
	return job->sides + io_u->index * job->side_bytes;
}

static char *metadata_of(const struct job *job, const struct io_u *io_u)
{
	return ranges_of(job, io_u) + job->range_bytes;
}

static int stage_command(struct thread_data *td, struct job *job, struct io_u *io_u)
{
	const struct target *t = &job->targets[io_u->file->fileno];
	struct ngpoll_cmd cmd;

	if (io_u->ddir == DDIR_TRIM) {
		cmd = command_for_trim(td, t, io_u, ranges_of(job, io_u));
	} else {
		cmd = command_for_transfer(td, t, io_u, metadata_of(job, io_u));
		if (command_compares(td, io_u)) {
			populate_verify_io_u(td, io_u);
			io_u_set(td, io_u, IO_U_F_VER_IN_DEV);
		}
		if (t->host_protects && !cmd.invalid && cmd.opcode != nvme_cmd_read)
			protection_fill(td->eo, t, &cmd);
	}
	return ngpoll_prepare_cmd(job->queue, io_u->file->fileno, &cmd, (uintptr_t)io_u);
}

static int stage(struct thread_data *td, struct job *job, struct io_u *io_u)
{
	const struct target *t = &job->targets[io_u->file->fileno];
	struct ngpoll_io io = {
		.user_data = (uintptr_t)io_u, .ns = io_u->file->fileno, .op = NGPOLL_OP_FLUSH,
	};

	if (!ddir_sync(io_u->ddir)) {
		if (unlikely(!t->plain || io_u->ddir == DDIR_TRIM))
			return stage_command(td, job, io_u);
		if (unlikely((io_u->offset | io_u->xfer_buflen) & (t->unit - 1)))
			return -EDOM;
		io.op = io_u->ddir == DDIR_READ ? NGPOLL_OP_READ :
			NGPOLL_OP_WRITE | (writes_are_durable(td) ? NGPOLL_FUA : 0);
		io.lba = io_u->offset >> __builtin_ctz(t->unit);
		io.blocks = MIN(io_u->xfer_buflen >> __builtin_ctz(t->unit), UINT32_MAX);
		io.buffer = io_u->xfer_buf;
	}
	return ngpoll_prepare(job->queue, &io, 1);
}

/* Trimming a zone is resetting it, which must not overtake the job's writes. */
static enum fio_q_status reset_zone(struct thread_data *td, struct job *job, struct io_u *io_u)
{
	int ret;

	if (ngpoll_queue_outstanding(job->queue))
		return FIO_Q_BUSY;
	if (fio_fill_issue_time(td))
		fio_gettime(&io_u->issue_time, NULL);
	ret = zbd_do_io_u_trim(td, io_u);
	io_u->error = ret < 0 ? -ret : 0;
	io_u_mark_submit(td, 1);
	io_u_mark_complete(td, 1);
	return FIO_Q_COMPLETED;
}

static enum fio_q_status queue(struct thread_data *td, struct io_u *io_u)
{
	struct job *job = td->io_ops_data;
	int ret;

	if (unlikely(!job->queue)) {
		io_u->error = ENXIO;
		return FIO_Q_COMPLETED;
	}
	if (unlikely(io_u->ddir == DDIR_TRIM) && td->o.zone_mode == ZONE_MODE_ZBD &&
	    io_u->file->zbd_info)
		return reset_zone(td, job, io_u);
	ret = stage(td, job, io_u);
	if (likely(ret >= 0)) {
		job->staged[job->nr_staged++] = io_u;
		return FIO_Q_QUEUED;
	}
	if (ret == -EBUSY)
		return FIO_Q_BUSY;
	log_err("ngpoll: %s\n", ret == -EDOM ? NOT_WHOLE_BLOCKS : ngpoll_queue_error(job->queue));
	io_u->error = ret == -EDOM ? EINVAL : -ret;
	io_u->engine_data = NULL;
	return FIO_Q_COMPLETED;
}

/* Submission latency ends here, and completion latency begins. */
static void note_issue(struct thread_data *td, const struct job *job)
{
	unsigned int i;

	if (!fio_fill_issue_time(td))
		return;
	fio_gettime(&td->last_issue, NULL);
	for (i = 0; i < job->nr_staged; i++) {
		job->staged[i]->issue_time = td->last_issue;
		io_u_queued(td, job->staged[i]);
	}
}

static int commit(struct thread_data *td)
{
	struct job *job = td->io_ops_data;
	bool synchronous;
	int ret;

	if (!job->nr_staged)
		return 0;
	synchronous = job->targets->info->engine == NGPOLL_ENGINE_PSYNC;
	if (synchronous)
		note_issue(td, job);
	ret = ngpoll_submit(job->queue);
	if (!synchronous)
		note_issue(td, job);
	io_u_mark_submit(td, job->nr_staged);
	job->nr_staged = 0;
	return ret;
}

static int getevents(struct thread_data *td, unsigned int min, unsigned int max,
		     __maybe_unused const struct timespec *timeout)
{
	struct job *job = td->io_ops_data;

	/* A reap sends what is staged, so fio must learn of that first. */
	if (unlikely(job->nr_staged))
		td_io_commit(td);
	return job->queue ? ngpoll_reap(job->queue, job->completions, min, max) : 0;
}

/* fio knows only errnos, but ignore_error may name a drive's status. */
static unsigned int error_of(const struct thread_data *td, int status)
{
	unsigned int kind, i;

	if (status < 0)
		return -status;
	for (kind = 0; kind < ERROR_TYPE_CNT; kind++)
		for (i = 0; i < td->o.ignore_error_nr[kind]; i++)
			if (td->o.ignore_error[kind][i] == status)
				return status;
	return EIO;
}

static int check_read(struct thread_data *td, const struct job *job, const struct io_u *io_u)
{
	const struct target *t = &job->targets[io_u->file->fileno];
	struct ngpoll_cmd cmd = command_for_transfer(td, t, io_u, metadata_of(job, io_u));
	struct ngpoll_error error;
	int ret = cmd.opcode == nvme_cmd_read ? protection_check(td->eo, t, &cmd, &error) : 0;

	if (ret)
		log_err("ngpoll: %s\n", error.text);
	return ret;
}

static struct io_u *event(struct thread_data *td, int index)
{
	const struct job *job = td->io_ops_data;
	struct io_u *io_u = (struct io_u *)(uintptr_t)job->completions[index].user_data;
	int status = job->completions[index].status;

	if (unlikely(job->targets[io_u->file->fileno].host_protects) && !status &&
	    io_u->ddir == DDIR_READ)
		status = check_read(td, job, io_u);
	io_u->error = likely(!status) ? 0 : error_of(td, status);
	io_u->engine_data = (void *)(intptr_t)status;
	return io_u;
}

static char *errdetails(__maybe_unused struct thread_data *td, struct io_u *io_u)
{
	char text[128];

	if (!io_u->engine_data)
		return NULL;
	return strdup(ngpoll_status_text((intptr_t)io_u->engine_data, text, sizeof(text)));
}

static int nothing_to_do(__maybe_unused struct thread_data *td, __maybe_unused struct fio_file *f)
{
	return 0;
}

__attribute__((visibility("default"))) struct ioengine_ops ioengine = {
	.name = "ngpoll",
	.version = FIO_IOOPS_VERSION,
	.flags = FIO_DISKLESSIO | FIO_NOEXTEND | FIO_NODISKUTIL | FIO_NO_OFFLOAD |
		 FIO_ASYNCIO_SETS_ISSUE_TIME | FIO_MULTI_RANGE_TRIM,
	.setup = job_size_files,
	.init = job_begin,
	.iomem_alloc = job_create_queue,
	.iomem_free = job_destroy_queue,
	.post_init = job_ensure_queue,
	.cleanup = job_end,
	.open_file = job_open_file,
	.close_file = nothing_to_do,
	.invalidate = nothing_to_do,
	.queue = queue,
	.commit = commit,
	.getevents = getevents,
	.event = event,
	.errdetails = errdetails,
	.get_zoned_model = zones_model,
	.get_max_open_zones = zones_most_open,
	.get_max_active_zones = zones_most_active,
	.report_zones = zones_report,
	.reset_wp = zones_reset,
	.finish_zone = zones_finish,
	.fdp_fetch_ruhs = placement_handles,
	.options = options_table,
	.option_struct_size = sizeof(struct options),
};
