// SPDX-License-Identifier: GPL-2.0
/* The queues that are wanted on a drive: the general parameters, as amended by drive_queues. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>
#include <linux/slab.h>

#include "base/types.h"

static int apply_setting(char *text, struct ngpoll_queue_counts *counts)
{
	const char *name = strsep(&text, "=");
	u16 count;

	if (!text || kstrtou16(text, 0, &count))
		return -EINVAL;
	if (!strcmp(name, "poll_queues")) {
		counts->polled = count;
		counts->polled_chosen = true;
	} else if (!strcmp(name, "dedicated_queues")) {
		counts->leases = count;
		counts->leases_chosen = true;
	} else {
		return -EINVAL;
	}
	return 0;
}

/* @entry is ADDRESS:NAME=COUNT[:NAME=COUNT]. */
static int apply_entry(char *entry, u64 address, struct ngpoll_queue_counts *counts)
{
	struct ngpoll_queue_counts unused;
	u64 its;
	char *setting, *rest = (char *)ngpoll_address_parse(entry, &its);
	int ret = rest && *rest++ == ':' ? 0 : -EINVAL;

	while (!ret && (setting = strsep(&rest, ":")))
		ret = apply_setting(setting, its == address ? counts : &unused);
	if (ret)
		pr_err("drive_queues: write each like 01:00.0:poll_queues=2:dedicated_queues=8, with counts up to %u\n",
		       U16_MAX);
	return ret;
}

static int apply_text(const char *text, u64 address, struct ngpoll_queue_counts *counts)
{
	char *copy __free(kfree) = kstrdup(text, GFP_KERNEL);
	char *entry, *rest = copy;
	int ret = copy ? 0 : -ENOMEM;

	while (!ret && (entry = strsep(&rest, ",")))
		if (*skip_spaces(entry))
			ret = apply_entry(strim(entry), address, counts);
	return ret;
}

/* A charp parameter would be too short for a large server's drives. */
static int set_text(const char *text, const struct kernel_param *param)
{
	struct ngpoll_queue_counts unused;

	return apply_text(text, 0, &unused) ?: param_set_copystring(text, param);
}

const struct kernel_param_ops ngpoll_drive_queues_ops = {
	.set = set_text,
	.get = param_get_string,
};

int ngpoll_queue_counts_of(const struct pci_dev *pdev, struct ngpoll_queue_counts *counts)
{
	int ret;

	kernel_param_lock(THIS_MODULE);
	*counts = ngpoll_params.queues;
	ret = apply_text(ngpoll_params.drive_queues, ngpoll_address_of(pdev), counts);
	kernel_param_unlock(THIS_MODULE);
	return ret;
}
