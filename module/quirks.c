// SPDX-License-Identifier: GPL-2.0
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>
#include <linux/slab.h>

#include "quirks.h"

/* Each is a PCI vendor ID, and then a device ID. */
#define DEVICES(...)	((const u32[]) { __VA_ARGS__, 0 })

static const struct {
	const char *name;
	const u32 *devices;
} known[NGPOLL_NR_QUIRKS] = {
	[NGPOLL_QUIRK_DMA_48_BITS] = { "dma_48_bits",
		DEVICES(0x1d0f0061, 0x1d0f0065, 0x1d0f8061, 0x1d0fcd00, 0x1d0fcd01, 0x1d0fcd02) },
	[NGPOLL_QUIRK_SLOW_DISABLE] = { "slow_disable",
		DEVICES(0x144da821, 0x144da822, 0x1bb10100, 0x1c580003, 0x1c580023, 0x1c5f0540) },
	[NGPOLL_QUIRK_OLD_IDENTIFY] = { "old_identify", DEVICES(0x80865845) },
	[NGPOLL_QUIRK_NO_DESCRIPTORS] = { "no_descriptors",
		DEVICES(0x126f2263, 0x1b4b1092, 0x1bb10100) },
	[NGPOLL_QUIRK_BOGUS_IDS] = { "bogus_ids",
		DEVICES(0x10ec5762, 0x10ec5763, 0x10ec5765, 0x126f2262, 0x126f2263, 0x13446001,
			0x144da802, 0x144da80b, 0x19875012, 0x19875016, 0x1c5c174a, 0x1cc133f8,
			0x1cc15350, 0x1d971d97, 0x1d972263, 0x1d972269, 0x1dbe5216, 0x1dbe5236,
			0x1e4b1001, 0x1e4b1002, 0x1e4b1202, 0x1e4b1602, 0x1f401202, 0x1f405236,
			0x80860a54, 0x80865845, 0xc0a9540a) },
	[NGPOLL_QUIRK_DEPTH_ONE] = { "depth_one", DEVICES(0x106b2001) },
	[NGPOLL_QUIRK_ZERO_MQES] = { "zero_mqes", DEVICES(0x144da821, 0x144da822) },
	[NGPOLL_QUIRK_SINGLE_VECTOR] = { "single_vector", DEVICES(0x106b2001) },
	[NGPOLL_QUIRK_NO_MSI] = { "no_msi", DEVICES(0x15b75008, 0x15b75009) },
	[NGPOLL_QUIRK_NO_GENERATION] = { "no_generation" },
	[NGPOLL_QUIRK_MEDIUM_PRIORITY] = { "medium_priority", DEVICES(0x8086f1a5) },
	[NGPOLL_QUIRK_ALIGNED_ADMIN] = { "aligned_admin" },
	[NGPOLL_QUIRK_NO_SGL] = { "no_sgl" },
	[NGPOLL_QUIRK_UNSUPPORTED] = { "unsupported", DEVICES(0x106b2005) },
};

char *ngpoll_extra_quirks;

static int quirk_by_name(char *name)
{
	int quirk;

	strreplace(name, '-', '_');
	for (quirk = 0; quirk < NGPOLL_NR_QUIRKS; quirk++)
		if (!strcasecmp(name, known[quirk].name))
			return quirk;
	return -EINVAL;
}

/* @entry is VENDOR:DEVICE:QUIRK[:QUIRK...], where ^QUIRK takes one away. */
static int apply_entry(char *entry, u32 device_id, unsigned long *quirks)
{
	char *name, *vendor_text = strsep(&entry, ":"), *device_text = strsep(&entry, ":");
	u16 vendor, device;

	if (!entry || kstrtou16(vendor_text, 16, &vendor) || kstrtou16(device_text, 16, &device)) {
		pr_err("quirks: write each as VENDOR:DEVICE:QUIRK, with the IDs of \"lspci -n\"\n");
		return -EINVAL;
	}
	while ((name = strsep(&entry, ":"))) {
		bool off = *name == '^';
		int quirk = quirk_by_name(name + off);

		if (quirk < 0) {
			pr_err("quirks: \"%*pE\" is not one. The manual's page on controllers lists them\n",
			       (int)strlen(name), name);
			return quirk;
		}
		if (((u32)vendor << 16 | device) == device_id)
			__assign_bit(quirk, quirks, !off);
	}
	return 0;
}

static int apply_text(const char *text, u32 device_id, unsigned long *quirks)
{
	char *copy __free(kfree) = kstrdup(text, GFP_KERNEL);
	char *entry, *rest = copy;
	int ret = 0;

	if (!copy)
		return -ENOMEM;
	while (!ret && (entry = strsep(&rest, ", \t\r\n")))
		if (*entry)
			ret = apply_entry(entry, device_id, quirks);
	return ret;
}

static int set_quirks(const char *text, const struct kernel_param *param)
{
	unsigned long unused = 0;

	return apply_text(text, 0, &unused) ?: param_set_charp(text, param);
}

const struct kernel_param_ops ngpoll_quirks_ops = {
	.set = set_quirks,
	.get = param_get_charp,
	.free = param_free_charp,
};

int ngpoll_quirks_of(const struct pci_dev *pdev, unsigned long *quirks)
{
	u32 device_id = (u32)pdev->vendor << 16 | pdev->device;
	int quirk, ret;
	const u32 *id;

	*quirks = 0;
	for (quirk = 0; quirk < NGPOLL_NR_QUIRKS; quirk++)
		for (id = known[quirk].devices; id && *id; id++)
			if (*id == device_id)
				*quirks |= BIT(quirk);
	kernel_param_lock(THIS_MODULE);
	ret = apply_text(ngpoll_extra_quirks ?: "", device_id, quirks);
	kernel_param_unlock(THIS_MODULE);
	return ret;
}

int ngpoll_quirks_show(unsigned long quirks, char *page)
{
	int quirk, len = 0;

	for_each_set_bit(quirk, &quirks, NGPOLL_NR_QUIRKS)
		len += sysfs_emit_at(page, len, "%s\n", known[quirk].name);
	return len;
}
