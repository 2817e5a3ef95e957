// SPDX-License-Identifier: GPL-2.0
#include "placement.h"

#include <nvme/types.h>

#include "error.h"
#include "target.h"

#define ZONES_AT_ONCE		1023
#define HANDLE_STATUS		1

/* fio reads errno after these calls. */
static int finish(struct target *t, int ret)
{
	target_close(t);
	if (ret < 0)
		errno = -ret;
	return ret;
}

static int execute(struct thread_data *td, const struct target *t, const struct ngpoll_cmd *cmd,
		   const char *what)
{
	struct ngpoll_error error;
	int status = ngpoll_execute_aside(t->ns, cmd, what, &error);

	return status ? report_failure(td, status < 0 ? status : -EIO, error.text) : 0;
}

/* Without zones on the drive, fio makes up its own. */
int zones_model(struct thread_data *td, struct fio_file *f, enum zbd_zoned_model *model)
{
	struct target t;
	int ret = target_open(td, f, &t);

	if (!ret)
		*model = t.info->zone_blocks ? ZBD_HOST_MANAGED : ZBD_NONE;
	return finish(&t, ret);
}

int zones_most_open(struct thread_data *td, struct fio_file *f, unsigned int *count)
{
	struct target t;
	int ret = target_open(td, f, &t);

	if (!ret)
		*count = t.info->max_open_zones;
	return finish(&t, ret);
}

int zones_most_active(struct thread_data *td, struct fio_file *f, unsigned int *count)
{
	struct target t;
	int ret = target_open(td, f, &t);

	if (!ret)
		*count = t.info->max_active_zones;
	return finish(&t, ret);
}

/* fio's conditions have NVMe's numbers. */
static struct zbd_zone convert_zone(const struct target *t, const struct nvme_zns_desc *from)
{
	struct zbd_zone zone = {
		.start = le64toh(from->zslba) * t->unit,
		.wp = le64toh(from->wp) * t->unit,
		.len = t->info->zone_blocks * t->unit,
		.capacity = le64toh(from->zcap) * t->unit,
		.type = ZBD_ZONE_TYPE_SWR,
		.cond = from->zs >> 4,
	};

	/* These have no write pointer, and fio keeps away only from a zone that is offline. */
	if (zone.cond == ZBD_ZONE_COND_READONLY || zone.cond == ZBD_ZONE_COND_OFFLINE) {
		zone.cond = ZBD_ZONE_COND_OFFLINE;
		zone.wp = zone.start;
	}
	return zone;
}

static int read_report(struct thread_data *td, const struct target *t, uint64_t offset,
		       struct zbd_zone *zones, unsigned int count)
{
	struct nvme_zone_report *report;
	size_t bytes = sizeof(*report) + MIN(count, ZONES_AT_ONCE) * sizeof(report->entries[0]);
	struct ngpoll_cmd cmd;
	unsigned int i;
	int ret;

	bytes = MIN(bytes, t->info->max_transfer);
	report = calloc(1, bytes);
	if (!report)
		return -ENOMEM;
	cmd = ngpoll_zns_report(offset / t->unit, report, bytes);
	ret = execute(td, t, &cmd, "the zone report");
	count = MIN(le64toh(report->nr_zones),
		    (bytes - sizeof(*report)) / sizeof(report->entries[0]));
	for (i = 0; i < count && !ret; i++)
		zones[i] = convert_zone(t, &report->entries[i]);
	free(report);
	return ret ?: (int)count;
}

/* It may return fewer than @count, and fio then asks for the rest. */
int zones_report(struct thread_data *td, struct fio_file *f, uint64_t offset,
		 struct zbd_zone *zones, unsigned int count)
{
	struct target t;

	return finish(&t, target_open(td, f, &t) ?: read_report(td, &t, offset, zones, count));
}

static int manage(struct thread_data *td, struct fio_file *f, uint64_t offset, uint64_t bytes,
		  enum ngpoll_zone_action action, const char *what)
{
	uint64_t end = offset + bytes;
	struct target t;
	int ret = target_open(td, f, &t);

	while (!ret && offset < end) {
		struct ngpoll_cmd cmd = ngpoll_zns_manage(offset / t.unit, action);

		ret = execute(td, &t, &cmd, what);
		offset += t.info->zone_blocks * t.unit;
	}
	return finish(&t, ret);
}

int zones_reset(struct thread_data *td, struct fio_file *f, uint64_t offset, uint64_t bytes)
{
	return manage(td, f, offset, bytes, NGPOLL_ZONE_RESET, "the reset of a zone");
}

int zones_finish(struct thread_data *td, struct fio_file *f, uint64_t offset, uint64_t bytes)
{
	return manage(td, f, offset, bytes, NGPOLL_ZONE_FINISH, "finishing a zone");
}

static int read_handles(struct thread_data *td, const struct target *t,
			struct fio_ruhs_info *handles)
{
	struct nvme_fdp_ruh_status *status;
	size_t bytes = sizeof(*status) + handles->nr_ruhs * sizeof(status->ruhss[0]);
	unsigned int i, room = handles->nr_ruhs;
	int ret;

	status = calloc(1, bytes);
	if (!status)
		return -ENOMEM;
	ret = execute(td, t, &(struct ngpoll_cmd) {
		.opcode = nvme_cmd_io_mgmt_recv,
		.cdw10 = HANDLE_STATUS,
		.cdw11 = bytes / 4 - 1,
		.data = status,
		.data_bytes = bytes,
	}, "reading the placement handles for fdp");
	handles->nr_ruhs = le16toh(status->nruhsd);
	/* With room for none, fio only wants their number. */
	if (room)
		handles->nr_ruhs = MIN(handles->nr_ruhs, room);
	for (i = 0; i < room; i++)
		handles->plis[i] = le16toh(status->ruhss[i].pid);
	free(status);
	return ret;
}

int placement_handles(struct thread_data *td, struct fio_file *f, struct fio_ruhs_info *handles)
{
	struct target t;

	return finish(&t, target_open(td, f, &t) ?: read_handles(td, &t, handles));
}
