// SPDX-License-Identifier: GPL-2.0
#include "options.h"

#include <nvme/types.h>
#include <optgroup.h>
#include <verify.h>

#include "error.h"

#define DEFAULT_ENGINE	"batch"

#define OPTION(option, kind, field, usual, text, ...) {					\
	.name = option, .lname = option, .type = FIO_OPT_##kind,			\
	.off1 = offsetof(struct options, field), .def = usual, .help = text,		\
	.category = FIO_OPT_C_ENGINE, .group = FIO_OPT_G_INVALID, .no_warn_def = 1,	\
	__VA_ARGS__									\
}

struct fio_option options_table[] = {
	OPTION("ngpoll_engine", STR_STORE, engine, NULL,
	       "batch (the default), uring_cmd, vfio, uring, libaio, psync or auto"),
	OPTION("hipri", STR_SET, polled, "1", "Poll for completions, and take no interrupts"),
	OPTION("dedicated", BOOL, dedicated, "0", "Lease a hardware queue for uring_cmd too"),
	OPTION("fixedbufs", STR_SET, fixed_buffers, "1", "Register the buffers with io_uring"),
	OPTION("registerfiles", STR_SET, register_files, "1", "Register the files with io_uring"),
	OPTION("sqthread_poll", STR_SET, sqpoll, "0", "Submit through io_uring's kernel thread"),
	OPTION("cmd_type", STR, command_type, "nvme", "The commands are always NVMe's",
	       .posval = { { .ival = "nvme" } }),
	OPTION("readfua", BOOL, read_fua, "0", "Reads come from the media"),
	OPTION("writefua", BOOL, write_fua, "0", "Writes are durable when they complete"),
	OPTION("write_mode", STR, write_opcode, "write", "The command that a write is",
	       .posval = {
			{ .ival = "write", .oval = nvme_cmd_write },
			{ .ival = "uncor", .oval = nvme_cmd_write_uncor },
			{ .ival = "zeroes", .oval = nvme_cmd_write_zeroes },
			{ .ival = "verify", .oval = nvme_cmd_verify },
	       }),
	OPTION("deac", BOOL, deallocate, "0", "With write_mode=zeroes, deallocate the blocks"),
	OPTION("verify_mode", STR, verify_opcode, "read", "The command that checks written data",
	       .posval = {
			{ .ival = "read", .oval = nvme_cmd_read },
			{ .ival = "compare", .oval = nvme_cmd_compare },
	       }),
	OPTION("md_per_io_size", INT, metadata_bytes, "0",
	       "The least room for each I/O's separate metadata"),
	OPTION("pi_act", BOOL, drive_protects, "1", "The drive makes the protection information"),
	OPTION("pi_chk", STR_STORE, check_names, NULL, "Check any of GUARD, APPTAG and REFTAG"),
	OPTION("apptag", INT, app_tag, "0x1234", "The application tag", .maxval = UINT16_MAX),
	OPTION("apptag_mask", INT, app_tag_mask, "0xffff", "Its bits that are checked",
	       .maxval = UINT16_MAX),
	{}
};

int options_choose_engine(const struct thread_data *td, enum ngpoll_engine *engine,
			  struct ngpoll_error *error)
{
	const struct options *o = td->eo;
	int chosen = ngpoll_engine_by_name(o->engine ?: DEFAULT_ENGINE);

	if (chosen < 0 || chosen == NGPOLL_ENGINE_NOP)
		return ngpoll_fail(error, EINVAL,
				   "ngpoll_engine takes batch, uring_cmd, vfio, uring, libaio, psync or auto.");
	*engine = chosen;
	return 0;
}

static int read_checks(struct options *o, struct ngpoll_error *error)
{
	static const char separators[] = ", |:";
	const char *word;
	size_t length;

	for (word = o->check_names; word && *(word += strspn(word, separators)); word += length) {
		length = strcspn(word, separators);
		if (length == strlen("GUARD") && !strncasecmp(word, "GUARD", length))
			o->checks |= NVME_IO_PRINFO_PRCHK_GUARD;
		else if (length == strlen("APPTAG") && !strncasecmp(word, "APPTAG", length))
			o->checks |= NVME_IO_PRINFO_PRCHK_APP;
		else if (length == strlen("REFTAG") && !strncasecmp(word, "REFTAG", length))
			o->checks |= NVME_IO_PRINFO_PRCHK_REF;
		else
			return ngpoll_fail(error, EINVAL,
					   "pi_chk takes GUARD, APPTAG and REFTAG, not \"%.*s\".",
					   (int)length, word);
	}
	return 0;
}

/* Returns the name of an option that only NVMe commands can honour, or NULL. */
static const char *needs_commands(const struct thread_data *td)
{
	const struct options *o = td->eo;

	if (td_trim(td) || td->o.trim_percentage)
		return "trimming";
	if (td->o.zone_mode == ZONE_MODE_ZBD)
		return "zonemode=zbd";
	if (td->o.dp_type != FIO_DP_NONE)
		return "fdp or dataplacement";
	if (o->read_fua)
		return "readfua";
	if (o->write_opcode != nvme_cmd_write)
		return "write_mode";
	if (o->verify_opcode != nvme_cmd_read)
		return "verify_mode";
	return o->checks ? "pi_chk" : !o->drive_protects ? "pi_act=0" : NULL;
}

static const char *first_refusal(struct thread_data *td, const struct ngpoll_info *info)
{
	bool has_ring = info->engine == NGPOLL_ENGINE_URING_CMD ||
			info->engine == NGPOLL_ENGINE_URING;
	bool commands = info->capabilities & NGPOLL_CAN_COMMANDS;
	struct thread_options *job = &td->o;
	const struct options *o = td->eo;
	const struct {
		bool applies;
		const char *text;
	} *rule, rules[] = {
		{ fio_option_is_set(job, odirect) && !job->odirect,
		  "direct=0 and buffered=1 ask for a page cache, but none is used. Leave it out." },
		{ job->pre_read,
		  "pre_read fills a page cache, but none is used. Leave it out." },
		{ td->sync_file_range_nr,
		  "sync_file_range writes out a page cache, but none is used. Use fsync." },
		{ job->fsync_on_close,
		  "fsync_on_close needs a file descriptor, but fio gets none. Use end_fsync." },
		{ fio_option_is_set(job, write_hint),
		  "write_hint needs a file descriptor, but fio gets none. Use dataplacement." },
		{ fio_option_is_set(job, mem_type),
		  "iomem chooses the buffers' memory, and this engine has its own. Leave it out." },
		{ job->verify_async && job->read_iolog_chunked,
		  "verify_async reads buffers that read_iolog_chunked replaces. Leave one out." },
		{ job->barrier_blocks, "NVMe has no write_barrier. Use fsync, or writefua." },
		{ job->ioscheduler,
		  "fio cannot set ioscheduler here. Write it to the disk's queue/scheduler." },
		{ commands && (fio_option_is_set(job, ioprio) ||
			       fio_option_is_set(job, ioprio_class) ||
			       fio_option_is_set(job, ioprio_hint)),
		  "prio, prioclass and priohint are for block I/O. Set ngpoll_engine=uring." },
		{ o->sqpoll && !has_ring,
		  "sqthread_poll needs an io_uring. Set ngpoll_engine to uring_cmd or uring." },
		{ o->deallocate && o->write_opcode != nvme_cmd_write_zeroes,
		  "deac needs write_mode=zeroes. Set that, or leave deac out." },
		{ o->write_opcode != nvme_cmd_write && !td_write(td) && !job->read_iolog_file,
		  "write_mode changes writes, and this job has none. Set rw, or leave it out." },
		{ o->write_opcode == nvme_cmd_write_uncor && (o->write_fua || job->sync_io),
		  "write_mode=uncor has no FUA for sync or writefua. Use fsync." },
		{ o->verify_opcode != nvme_cmd_read && job->verify != VERIFY_PATTERN &&
		  job->verify != VERIFY_PATTERN_NO_HDR,
		  "verify_mode=compare needs data that fio can make again. Set verify=pattern." },
		{ commands && !info->protection_type && o->checks,
		  "pi_chk needs protection information, and this format has none. Leave it out." },
	};

	for (rule = rules; rule < rules + FIO_ARRAY_SIZE(rules); rule++)
		if (rule->applies)
			return rule->text;
	return NULL;
}

int options_settle(struct thread_data *td, const struct ngpoll_info *info,
		   struct ngpoll_error *error)
{
	int ret = read_checks(td->eo, error);
	const char *refusal;

	if (ret)
		return ret;
	refusal = first_refusal(td, info);
	if (refusal)
		return ngpoll_fail(error, EINVAL, "%s: %s", info->path, refusal);
	if (!(info->capabilities & NGPOLL_CAN_COMMANDS) && needs_commands(td))
		return ngpoll_fail(error, EINVAL,
				   "%s needs NVMe commands, and the %s engine only reads and writes. Set ngpoll_engine to batch, uring_cmd or vfio.",
				   needs_commands(td), ngpoll_engine_name(info->engine));
	return 0;
}
