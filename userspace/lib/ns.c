// SPDX-License-Identifier: GPL-2.0
/* Namespaces: choosing an engine, opening and closing. */
#include <ctype.h>
#include <stdlib.h>
#include <unistd.h>

#include "../../module/base/version.h"
#include "engine.h"
#include "sysfs.h"

static const struct engine * const engines[] = {
	[NGPOLL_ENGINE_URING_CMD] = &ngpoll_uring_cmd_engine,
	[NGPOLL_ENGINE_URING] = &ngpoll_uring_engine,
	[NGPOLL_ENGINE_LIBAIO] = &ngpoll_libaio_engine,
	[NGPOLL_ENGINE_PSYNC] = &ngpoll_psync_engine,
	[NGPOLL_ENGINE_VFIO] = &ngpoll_vfio_engine,
	[NGPOLL_ENGINE_NOP] = &ngpoll_nop_engine,
	[NGPOLL_ENGINE_BATCH] = &ngpoll_batch_engine,
};

const char *ngpoll_version(void)
{
	return NGPOLL_VERSION;
}

const char *ngpoll_engine_name(enum ngpoll_engine engine)
{
	if (engine == NGPOLL_ENGINE_AUTO)
		return "auto";
	return (size_t)engine < ARRAY_SIZE(engines) ? engines[engine]->name : NULL;
}

int ngpoll_engine_by_name(const char *name)
{
	char plain[32] = "";
	const char *bare;
	size_t i;

	for (i = 0; name[i] && i < sizeof(plain) - 1; i++)
		plain[i] = name[i] == '-' ? '_' : tolower((unsigned char)name[i]);
	/* fio calls them io_uring and io_uring_cmd. */
	bare = strncmp(plain, "io_uring", strlen("io_uring")) ? plain : plain + strlen("io_");
	for (i = 0; i < ARRAY_SIZE(engines); i++)
		if (!strcmp(bare, ngpoll_engine_name(i)))
			return i;
	return -EINVAL;
}

static enum ngpoll_engine natural_engine(const struct ngpoll_location *where)
{
	if (!strcmp(where->driver, "vfio-pci"))
		return NGPOLL_ENGINE_VFIO;
	return where->named_as_block ? NGPOLL_ENGINE_URING : NGPOLL_ENGINE_URING_CMD;
}

static void describe(struct ngpoll_ns *ns, enum ngpoll_engine engine)
{
	const struct ngpoll_location *where = &ns->where;

	ngpoll_sysfs_text(where->ctrl_dir, "model", ns->model, sizeof(ns->model));
	ngpoll_sysfs_text(where->ctrl_dir, "serial", ns->serial, sizeof(ns->serial));
	ngpoll_sysfs_text(where->ctrl_dir, "firmware_rev", ns->firmware, sizeof(ns->firmware));
	ns->engine = engines[engine];
	ns->info = (struct ngpoll_info) {
		.engine = engine,
		.driver = where->driver,
		.address = basename(where->pci_dir),
		.model = ns->model,
		.serial = ns->serial,
		.firmware = ns->firmware,
		.block_node = where->block_node,
		.generic_node = where->generic_node,
		.nsid = where->nsid,
		.numa_node = ngpoll_sysfs_number(where->pci_dir, "numa_node", -1),
		.partition = ngpoll_sysfs_number(where->partition_dir, "partition", 0),
	};
}

int ngpoll_open_keyed(const char *drive, enum ngpoll_engine engine, unsigned int flags,
		      unsigned int key, struct ngpoll_ns **out, struct ngpoll_error *error)
{
	struct ngpoll_ns *ns;
	int ret = 0;

	if (!ngpoll_engine_name(engine) ||
	    flags & ~(NGPOLL_OPEN_WRITE | NGPOLL_OPEN_BUFFERED | NGPOLL_OPEN_SHARED))
		return ngpoll_fail(error, EINVAL,
				   "engine %d or flags %#x are unknown to this libngpoll. Use a newer one.",
				   engine, flags);
	ns = calloc(1, sizeof(*ns));
	if (!ns)
		return ngpoll_fail_memory(error);
	ns->flags = flags;
	ns->key = key;
	ns->fd = -1;

	if (engine != NGPOLL_ENGINE_NOP)
		ret = ngpoll_locate(drive, &ns->where, error);
	if (!ret) {
		describe(ns, engine ?: natural_engine(&ns->where));
		ret = ns->engine->open(ns, error) ?: ngpoll_claim(ns, error);
	}
	if (ret)
		ngpoll_close(ns);
	else
		*out = ns;
	return ret;
}

int ngpoll_open(const char *drive, enum ngpoll_engine engine, unsigned int flags,
		struct ngpoll_ns **out, struct ngpoll_error *error)
{
	return ngpoll_open_keyed(drive, engine, flags, 0, out, error);
}

void ngpoll_close(struct ngpoll_ns *ns)
{
	if (!ns)
		return;
	if (ns->engine && ns->engine->close)
		ns->engine->close(ns);
	if (ns->fd >= 0)
		close(ns->fd);
	ngpoll_unclaim(ns);
	free(ns);
}

const struct ngpoll_info *ngpoll_info(const struct ngpoll_ns *ns)
{
	return &ns->info;
}
