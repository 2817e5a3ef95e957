// SPDX-License-Identifier: GPL-2.0
/* The module's parameters: their defaults, ranges and descriptions. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>

#include "base/params.h"

#define MAX_FIRST_INSTANCE	999999
#define MAX_MAP_CACHE_MB	65536
#define MAX_HOST_MEMORY_MB	16384

struct ngpoll_params ngpoll_params = {
	.queues = { .polled = 1, .leases = 4 },
	.max_user_queues = U16_MAX,
	.max_host_mem_size_mb = 128,
	.io_queue_depth = 1024,
	.io_timeout = 30,
	.admin_timeout = 60,
	.first_instance = 64,
	.partition_group = -1,
	.default_ps_max_latency_us = -1,
	.use_sgl = true,
	.lazy_unmap = true,
};

static int set_in_range(const char *text, const struct kernel_param *param, unsigned int min,
			unsigned int max)
{
	int ret = param_set_uint_minmax(text, param, min, max);

	if (ret)
		pr_err("%s must be a number from %u to %u\n", param->name, min, max);
	return ret;
}

static int set_timeout(const char *text, const struct kernel_param *param)
{
	int ret = set_in_range(text, param, 1, NGPOLL_MAX_TIMEOUT_SECONDS);

	if (!ret)
		ngpoll_timeout_was_set(param->arg);
	return ret;
}

static int set_queue_count(const char *text, const struct kernel_param *param)
{
	struct ngpoll_queue_counts *counts = &ngpoll_params.queues;
	int ret = set_in_range(text, param, 0, U16_MAX);

	counts->polled_chosen |= !ret && param->arg == &counts->polled;
	counts->leases_chosen |= !ret && param->arg == &counts->leases;
	return ret;
}

static const struct kparam_string drive_queues = {
	sizeof(ngpoll_params.drive_queues), ngpoll_params.drive_queues
};

#define RANGED_PARAM(name, min, max, perm)						\
static int set_##name(const char *text, const struct kernel_param *param)		\
{											\
	return set_in_range(text, param, min, max);					\
}											\
module_param_call(name, set_##name, param_get_uint, &ngpoll_params.name, perm)

module_param_call(poll_queues, set_queue_count, param_get_uint, &ngpoll_params.queues.polled, 0644);
MODULE_PARM_DESC(poll_queues, "Polled queues for each drive bound from now on (default 1)");
module_param_call(dedicated_queues, set_queue_count, param_get_uint, &ngpoll_params.queues.leases,
		  0644);
MODULE_PARM_DESC(dedicated_queues, "Queues that each drive keeps for leasing (default 4)");
module_param_cb(drive_queues, &ngpoll_drive_queues_ops, (void *)&drive_queues, 0644);
MODULE_PARM_DESC(drive_queues, "ADDRESS:poll_queues=N:dedicated_queues=N, comma-separated");
RANGED_PARAM(max_user_queues, 0, U16_MAX, 0644);
MODULE_PARM_DESC(max_user_queues,
		 "Queues of each drive that one user without privilege may lease (default: any)");
module_param_named(partition_group, ngpoll_params.partition_group, int, 0644);
MODULE_PARM_DESC(partition_group,
		 "ID of the group that may set up batch rings on partitions (default -1: only root)");
module_param_named(lazy_unmap, ngpoll_params.lazy_unmap, bool, 0644);
MODULE_PARM_DESC(lazy_unmap,
		 "Let drives bound from now on keep buffers mapped for some milliseconds (default Y)");
RANGED_PARAM(map_cache_mb, 0, MAX_MAP_CACHE_MB, 0644);
MODULE_PARM_DESC(map_cache_mb,
		 "MiB of registered buffers that each open file keeps IOMMU-mapped (default 0: off)");
RANGED_PARAM(max_host_mem_size_mb, 0, MAX_HOST_MEMORY_MB, 0644);
MODULE_PARM_DESC(max_host_mem_size_mb, "MiB that a drive without DRAM may borrow (default 128)");
module_param_named(default_ps_max_latency_us, ngpoll_params.default_ps_max_latency_us, int, 0644);
MODULE_PARM_DESC(default_ps_max_latency_us,
		 "Longest wake-up from an idle power state; 0 turns APST off (default -1: nvme-core's, or 100000)");
RANGED_PARAM(io_queue_depth, NGPOLL_MIN_DEPTH, NGPOLL_MAX_DEPTH, 0644);
MODULE_PARM_DESC(io_queue_depth, "Entries in each I/O queue, 2 to 4096 (default 1024)");
module_param_call(io_timeout, set_timeout, param_get_uint, &ngpoll_params.io_timeout, 0644);
MODULE_PARM_DESC(io_timeout, "Seconds that an I/O command may take (default: nvme-core's, or 30)");
module_param_call(admin_timeout, set_timeout, param_get_uint, &ngpoll_params.admin_timeout, 0644);
MODULE_PARM_DESC(admin_timeout,
		 "Seconds that an admin command may take (default: nvme-core's, or 60)");
RANGED_PARAM(first_instance, 0, MAX_FIRST_INSTANCE, 0444);
MODULE_PARM_DESC(first_instance, "The lowest X in /dev/nvmeX and /dev/ngXnY (default 64)");
module_param_named(use_sgl, ngpoll_params.use_sgl, bool, 0644);
MODULE_PARM_DESC(use_sgl, "Prefer SGLs to PRPs where the drive has them (default Y)");
module_param_cb(quirks, &ngpoll_quirks_ops, &ngpoll_params.quirks, 0644);
MODULE_PARM_DESC(quirks, "VENDOR:DEVICE:QUIRK[:QUIRK...], comma-separated; ^QUIRK takes one away");
module_param_named(devices, ngpoll_params.devices, charp, 0444);
MODULE_PARM_DESC(devices,
		 "PCI addresses to bind, comma-separated (default: the drives without a driver)");
