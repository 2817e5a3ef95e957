// SPDX-License-Identifier: GPL-2.0
#include "target.h"

#include <nvme/types.h>
#include <verify.h>

#include "drives.h"
#include "error.h"

int report_failure(struct thread_data *td, int ret, const char *text)
{
	log_err("ngpoll: %s\n", text);
	td_verror(td, -ret, "ngpoll");
	return ret;
}

/* fio takes every streamed trace for one that writes, even under --readonly. */
static unsigned int flags_of(const struct thread_data *td)
{
	if (read_only || (!td_write(td) && !td_trim(td)))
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

static void lay_out(const struct thread_data *td, struct target *t)
{
	const struct options *o = td->eo;
	uint32_t metadata;

	t->info = ngpoll_info(t->ns);
	t->format = ngpoll_format_of(t->ns);
	t->host_protects = t->info->protection_type && !o->drive_protects;
	metadata = t->host_protects ? t->format->metadata_size : t->info->metadata_size;
	t->unit = t->info->block_size + (t->format->extended ? metadata : 0);
	t->metadata = t->format->extended ? 0 : metadata;
	t->plain = !t->format->metadata_size && !o->read_fua && td->o.dp_type == FIO_DP_NONE &&
		   o->write_opcode == nvme_cmd_write && o->verify_opcode == nvme_cmd_read;
}

static int check_format(const struct thread_data *td, const struct target *t,
			struct ngpoll_error *error)
{
	bool extended = t->unit != t->info->block_size;
	const struct options *o = td->eo;
	const char *path = t->info->path;
	enum fio_ddir way;

	if (!t->unit)
		return ngpoll_fail(error, EOPNOTSUPP,
				   "%s has a command set without blocks. Name another namespace.",
				   path);
	if ((t->host_protects || o->checks) && t->format->has_storage_tag)
		return ngpoll_fail(error, EOPNOTSUPP,
				   "%s has storage tags, which pi_act=0 and pi_chk do not cover. Leave those out.",
				   path);
	if (extended && t->info->protection_type && td->o.verify != VERIFY_NONE)
		return ngpoll_fail(error, EINVAL,
				   "%s keeps protection information inside the data, which verify would take for damage. Use pi_chk instead.",
				   path);
	if (extended && td->o.zone_mode == ZONE_MODE_ZBD)
		return ngpoll_fail(error, EOPNOTSUPP,
				   "%s keeps metadata inside the data, so zonemode=zbd cannot place its zones. Format it with separate metadata.",
				   path);
	/* A trace has sizes of its own. */
	for (way = 0; way < DDIR_RWDIR_CNT && !td->o.read_iolog_file; way++)
		if (td->o.min_bs[way] % t->unit || td->o.max_bs[way] % t->unit)
			return ngpoll_fail(error, EINVAL,
					   "%s has blocks of %u bytes%s, so bs must be a multiple of that.",
					   path, t->unit, extended ? " with their metadata" : "");
	return 0;
}

int target_open(struct thread_data *td, const struct fio_file *f, struct target *t)
{
	struct ngpoll_error error;
	enum ngpoll_engine engine;
	int ret;

	*t = (struct target) {};
	ret = options_choose_engine(td, &engine, &error) ?:
	      drive_get(f->file_name, engine, flags_of(td), any_job_claims(), &t->ns, &error);
	if (!ret) {
		lay_out(td, t);
		ret = options_settle(td, t->info, &error) ?: check_format(td, t, &error);
	}
	if (!ret)
		return 0;
	target_close(t);
	return report_failure(td, ret, error.text);
}

void target_close(struct target *t)
{
	drive_put(t->ns);
	t->ns = NULL;
}
