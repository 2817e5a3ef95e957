// SPDX-License-Identifier: GPL-2.0
/* An external fio engine over libngpoll. A job is one queue, and its files are its namespaces. */
#include <fio.h>
#include <optgroup.h>
#include <sys/param.h>

#include "drives.h"
#include "private.h"

#define DEFAULT_ENGINE	"batch"

struct options {
	void *unused;	/* fio takes an offset of 0 to mean no option */
	char *engine;
	unsigned int polled;
	unsigned int dedicated;
};

struct job {
	struct ngpoll_queue *queue;
	struct ngpoll_ns **namespaces;	/* by file number */
	struct ngpoll_completion *completions;
	char *ranges;			/* a trim's descriptor for each io_u */
	unsigned int staged;
};

static struct fio_option options[] = {
	{
		.name = "ngpoll_engine",
		.lname = "libngpoll engine",
		.type = FIO_OPT_STR_STORE,
		.off1 = offsetof(struct options, engine),
		.help = "batch (the default), uring_cmd, vfio, uring, libaio, psync or auto",
		.category = FIO_OPT_C_ENGINE,
		.group = FIO_OPT_G_INVALID,
	}, {
		.name = "hipri",
		.lname = "Polled",
		.type = FIO_OPT_BOOL,
		.off1 = offsetof(struct options, polled),
		.def = "1",
		.help = "Poll for completions, and take no interrupts",
		.category = FIO_OPT_C_ENGINE,
		.group = FIO_OPT_G_INVALID,
	}, {
		.name = "dedicated",
		.lname = "Dedicated queue",
		.type = FIO_OPT_BOOL,
		.off1 = offsetof(struct options, dedicated),
		.def = "0",
		.help = "Lease a hardware queue for uring_cmd too",
		.category = FIO_OPT_C_ENGINE,
		.group = FIO_OPT_G_INVALID,
	},
	{}
};

static int fail(struct thread_data *td, int ret, const char *text)
{
	log_err("ngpoll: %s\n", text);
	td_verror(td, -ret, "ngpoll");
	return 1;
}

static int check_geometry(const struct thread_data *td, const struct ngpoll_info *info,
			  struct ngpoll_error *error)
{
	enum fio_ddir direction;

	if (!info->block_size || info->metadata_size) {
		snprintf(error->text, sizeof(error->text),
			 "%s has no blocks, or has metadata. Use fio's io_uring_cmd engine.",
			 info->path);
		return -EOPNOTSUPP;
	}
	for (direction = 0; direction < DDIR_RWDIR_CNT; direction++) {
		if ((td->o.min_bs[direction] | td->o.max_bs[direction]) % info->block_size) {
			snprintf(error->text, sizeof(error->text),
				 "%s has blocks of %u bytes, so bs must be a multiple of that.",
				 info->path, info->block_size);
			return -EINVAL;
		}
	}
	return 0;
}

static unsigned int flags_of(const struct thread_data *td)
{
	if (!td_write(td) && !td_trim(td))
		return 0;
	return NGPOLL_OPEN_WRITE | (td->o.allow_mounted_write ? NGPOLL_OPEN_SHARED : 0);
}

static bool any_job_claims(void)
{
	for_each_td(td) {
		if (flags_of(td) == NGPOLL_OPEN_WRITE)
			return true;
	} end_for_each();
	return false;
}

static int open_drive(struct thread_data *td, const struct fio_file *f, struct ngpoll_ns **ns)
{
	const struct options *o = td->eo;
	int ret, engine = ngpoll_engine_by_name(o->engine ?: DEFAULT_ENGINE);
	struct ngpoll_error error;

	if (engine < 0 || engine == NGPOLL_ENGINE_NOP)
		return fail(td, -EINVAL,
			    "ngpoll_engine takes batch, uring_cmd, vfio, uring, libaio, psync or auto.");
	ret = drive_get(f->file_name, engine, flags_of(td), any_job_claims(), ns, &error);
	ret = ret ?: check_geometry(td, ngpoll_info(*ns), &error);
	return ret ? fail(td, ret, error.text) : 0;
}

/* It may run before fio forks, so it keeps nothing open. */
static int setup(struct thread_data *td)
{
	struct fio_file *f;
	unsigned int i;

	for_each_file(td, f, i) {
		struct ngpoll_ns *ns = NULL;
		int failed = open_drive(td, f, &ns);
		struct ngpoll_error notice;

		if (!failed && !td->subjob_number && ngpoll_is_bypassed(ns, &notice))
			log_err("ngpoll: %s\n", notice.text);
		if (!failed) {
			f->real_file_size = ngpoll_info(ns)->blocks * ngpoll_info(ns)->block_size;
			f->filetype = FIO_TYPE_CHAR;
			fio_file_set_size_known(f);
		}
		drive_put(ns);
		if (failed)
			return 1;
	}
	return 0;
}

static int init(struct thread_data *td)
{
	struct job *job = calloc(1, sizeof(*job));
	struct fio_file *f;
	unsigned int i;

	td->io_ops_data = job;
	if (job) {
		job->namespaces = calloc(td->o.nr_files, sizeof(*job->namespaces));
		job->completions = calloc(td->o.iodepth, sizeof(*job->completions));
	}
	if (!job || !job->namespaces || !job->completions)
		return fail(td, -ENOMEM, "out of memory. Lower iodepth.");
	for_each_file(td, f, i)
		if (open_drive(td, f, &job->namespaces[i]))
			return 1;
	return 0;
}

static bool all_can_be_polled(const struct thread_data *td, const struct job *job)
{
	unsigned int i;

	for (i = 0; i < td->o.nr_files; i++)
		if (ngpoll_info(job->namespaces[i])->no_polling)
			return false;
	return true;
}

/* fio's buffers must be the queue's, so the queue is made when fio asks for them. */
static int create_queue(struct thread_data *td, size_t bytes)
{
	const struct options *o = td->eo;
	struct job *job = td->io_ops_data;
	size_t ranges_at = roundup(bytes, NGPOLL_DEALLOCATE_RANGE_BYTES);
	struct ngpoll_queue_options settings = {
		.size = sizeof(settings),
		.flags = NGPOLL_QUEUE_REGISTER_BUFFER | NGPOLL_QUEUE_REGISTER_FILES |
			 (o->polled ? NGPOLL_QUEUE_POLLED : 0) |
			 (o->dedicated ? NGPOLL_QUEUE_DEDICATED : 0),
		.depth = td->o.iodepth,
		.max_io_bytes = NGPOLL_DEALLOCATE_RANGE_BYTES,
		.buffer_bytes = ranges_at + td->o.iodepth * NGPOLL_DEALLOCATE_RANGE_BYTES,
	};
	struct ngpoll_error error;
	int ret;

	if (bytes)
		settings.max_io_bytes = MIN(MAX(td->o.max_bs[DDIR_READ], td->o.max_bs[DDIR_WRITE]),
					    UINT32_MAX);
	ret = ngpoll_queue_create(job->namespaces, td->o.nr_files, &settings, &job->queue, &error);
	if (ret) {
		if (o->polled && !o->dedicated && !all_can_be_polled(td, job))
			log_err("ngpoll: hipri=0 runs without polling.\n");
		return fail(td, ret, error.text);
	}
	td->orig_buffer = ngpoll_queue_buffer(job->queue);
	job->ranges = td->orig_buffer + ranges_at;
	return 0;
}

/* A job that only trims asks for no buffers. */
static int post_init(struct thread_data *td)
{
	const struct job *job = td->io_ops_data;

	return job->queue ? 0 : create_queue(td, 0);
}

static void cleanup(struct thread_data *td)
{
	struct job *job = td->io_ops_data;
	unsigned int i;

	if (!job)
		return;
	ngpoll_queue_destroy(job->queue);
	for (i = 0; job->namespaces && i < td->o.nr_files; i++)
		drive_put(job->namespaces[i]);
	free(job->completions);
	free(job->namespaces);
	free(job);
}

static int stage(struct job *job, struct io_u *io_u, uint64_t lba, uint32_t blocks)
{
	unsigned int ns = io_u->file->fileno;
	struct ngpoll_cmd cmd;

	if (io_u->ddir == DDIR_READ || io_u->ddir == DDIR_WRITE)
		return ngpoll_prepare(job->queue, &(struct ngpoll_io) {
			.user_data = (uintptr_t)io_u,
			.op = io_u->ddir == DDIR_READ ? NGPOLL_OP_READ : NGPOLL_OP_WRITE,
			.ns = ns,
			.lba = lba,
			.blocks = blocks,
			.buffer = io_u->xfer_buf,
		}, 1);
	cmd = ngpoll_nvm_deallocate(&(struct ngpoll_range) { lba, blocks }, 1,
				    job->ranges + io_u->index * NGPOLL_DEALLOCATE_RANGE_BYTES);
	return ngpoll_prepare_cmd(job->queue, ns, &cmd, (uintptr_t)io_u);
}

static enum fio_q_status refuse(struct io_u *io_u, int ret, const char *text)
{
	log_err("ngpoll: %s\n", text);
	io_u->error = -ret;
	return FIO_Q_COMPLETED;
}

/* A flush covers only the writes that have completed, so it waits until none is in flight. */
static enum fio_q_status flush(struct job *job, struct io_u *io_u)
{
	int ret = ngpoll_flush(job->queue);

	if (ret == -EBUSY)
		return FIO_Q_BUSY;
	return ret ? refuse(io_u, ret, ngpoll_queue_error(job->queue)) : FIO_Q_COMPLETED;
}

static enum fio_q_status queue(struct thread_data *td, struct io_u *io_u)
{
	struct job *job = td->io_ops_data;
	uint32_t block_size = ngpoll_info(job->namespaces[io_u->file->fileno])->block_size;
	unsigned int shift = __builtin_ctz(block_size);
	int ret;

	fio_ro_check(td, io_u);
	if (ddir_sync(io_u->ddir))
		return flush(job, io_u);
	if ((io_u->offset | io_u->xfer_buflen) & (block_size - 1) ||
	    io_u->xfer_buflen >> shift > UINT32_MAX)
		return refuse(io_u, -EINVAL,
			      "an I/O is not made of whole blocks. Check offset, blockalign and bssplit.");
	ret = stage(job, io_u, io_u->offset >> shift, io_u->xfer_buflen >> shift);
	if (ret < 0)
		return ret == -EBUSY ? FIO_Q_BUSY :
				       refuse(io_u, ret, ngpoll_queue_error(job->queue));
	job->staged++;
	return FIO_Q_QUEUED;
}

static int commit(struct thread_data *td)
{
	struct job *job = td->io_ops_data;

	if (!job->staged)
		return 0;
	io_u_mark_submit(td, job->staged);
	job->staged = 0;
	return ngpoll_submit(job->queue);
}

static int getevents(struct thread_data *td, unsigned int min, unsigned int max,
		     const struct timespec *timeout __attribute__((unused)))
{
	struct job *job = td->io_ops_data;

	return ngpoll_reap(job->queue, job->completions, min, max);
}

static struct io_u *event(struct thread_data *td, int index)
{
	const struct job *job = td->io_ops_data;
	struct io_u *io_u = (struct io_u *)(uintptr_t)job->completions[index].user_data;
	int status = job->completions[index].status;

	/* fio knows only errnos, so the drive's own status is kept for errdetails(). */
	io_u->error = status > 0 ? EIO : -status;
	io_u->engine_data = (void *)(intptr_t)status;
	return io_u;
}

static char *errdetails(struct thread_data *td __attribute__((unused)), struct io_u *io_u)
{
	char text[128];

	if (!io_u->engine_data)
		return NULL;
	return strdup(ngpoll_status_text((intptr_t)io_u->engine_data, text, sizeof(text)));
}

/* The namespaces are open for as long as the job runs. */
static int nothing_to_do(struct thread_data *td __attribute__((unused)),
			 struct fio_file *f __attribute__((unused)))
{
	return 0;
}

__attribute__((visibility("default"))) struct ioengine_ops ioengine = {
	.name = "ngpoll",
	.version = FIO_IOOPS_VERSION,
	.flags = FIO_DISKLESSIO | FIO_NOEXTEND | FIO_NODISKUTIL | FIO_NO_OFFLOAD,
	.setup = setup,
	.init = init,
	.iomem_alloc = create_queue,
	.post_init = post_init,
	.cleanup = cleanup,
	.open_file = nothing_to_do,
	.close_file = nothing_to_do,
	.invalidate = nothing_to_do,
	.queue = queue,
	.commit = commit,
	.getevents = getevents,
	.event = event,
	.errdetails = errdetails,
	.options = options,
	.option_struct_size = sizeof(struct options),
};
