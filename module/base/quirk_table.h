/* SPDX-License-Identifier: GPL-2.0 */
/* How particular controllers depart from the specification. The VFIO engine uses this file too. */
#ifndef NGPOLL_QUIRK_TABLE_H
#define NGPOLL_QUIRK_TABLE_H

#include <linux/types.h>

/* Documentation/controllers.md says what each does. */
enum ngpoll_quirk {
	NGPOLL_QUIRK_DMA_48_BITS,
	NGPOLL_QUIRK_SLOW_DISABLE,
	NGPOLL_QUIRK_OLD_IDENTIFY,
	NGPOLL_QUIRK_NO_DESCRIPTORS,
	NGPOLL_QUIRK_BOGUS_IDS,
	NGPOLL_QUIRK_DEPTH_ONE,
	NGPOLL_QUIRK_ZERO_MQES,
	NGPOLL_QUIRK_SINGLE_VECTOR,
	NGPOLL_QUIRK_NO_MSI,
	NGPOLL_QUIRK_NO_GENERATION,
	NGPOLL_QUIRK_MEDIUM_PRIORITY,
	NGPOLL_QUIRK_ALIGNED_ADMIN,
	NGPOLL_QUIRK_NO_SGL,
	NGPOLL_QUIRK_NO_SGL_FOR_DSM,
	NGPOLL_QUIRK_NO_WRITE_ZEROES,
	NGPOLL_QUIRK_STRIPE,
	NGPOLL_QUIRK_NO_APST,
	NGPOLL_QUIRK_NO_DEEPEST_STATE,
	NGPOLL_QUIRK_FIXED_LIMITS,
	NGPOLL_QUIRK_NO_SENSOR_LIMITS,
	NGPOLL_QUIRK_UNSUPPORTED,
	NGPOLL_NR_QUIRKS
};

#define ngpoll_has_quirk(ctrl, name)	((ctrl)->quirks & (1UL << NGPOLL_QUIRK_##name))

#define NGPOLL_SLOW_DISABLE_MS	2300
#define NGPOLL_ASSUMED_MQES	63

/* Each ID has the PCI vendor ID in its high 16 bits, and the device ID in its low 16. */
#define NGPOLL_IDS(...)	((const __u32[]) { __VA_ARGS__, 0 })
#define NGPOLL_ANY_DEVICE	0xffff

static const struct {
	const char *name;
	const __u32 *devices;
} ngpoll_quirk_table[NGPOLL_NR_QUIRKS] = {
	[NGPOLL_QUIRK_DMA_48_BITS] = { "dma_48_bits",
		NGPOLL_IDS(0x1d0f0061, 0x1d0f0065, 0x1d0f8061, 0x1d0fcd00, 0x1d0fcd01,
			   0x1d0fcd02) },
	[NGPOLL_QUIRK_SLOW_DISABLE] = { "slow_disable",
		NGPOLL_IDS(0x144da821, 0x144da822, 0x1bb10100, 0x1c580003, 0x1c580023,
			   0x1c5f0540) },
	[NGPOLL_QUIRK_OLD_IDENTIFY] = { "old_identify", NGPOLL_IDS(0x80865845) },
	[NGPOLL_QUIRK_NO_DESCRIPTORS] = { "no_descriptors",
		NGPOLL_IDS(0x126f2263, 0x1b4b1092, 0x1bb10100, 0x1c5f0555) },
	[NGPOLL_QUIRK_BOGUS_IDS] = { "bogus_ids",
		NGPOLL_IDS(0x10ec5762, 0x10ec5763, 0x10ec5765, 0x126f2262, 0x126f2263, 0x13446001,
			   0x144da802, 0x144da80b, 0x19875012, 0x19875016, 0x1b360010, 0x1c5c174a,
			   0x1cc133f8, 0x1cc15350, 0x1d971d97, 0x1d972263, 0x1d972269, 0x1dbe5216,
			   0x1dbe5236, 0x1e4b1001, 0x1e4b1002, 0x1e4b1202, 0x1e4b1602, 0x1f401202,
			   0x1f405236, 0x80860a54, 0x80865845, 0xc0a9540a) },
	[NGPOLL_QUIRK_DEPTH_ONE] = { "depth_one", NGPOLL_IDS(0x106b2001) },
	[NGPOLL_QUIRK_ZERO_MQES] = { "zero_mqes", NGPOLL_IDS(0x144da821, 0x144da822) },
	[NGPOLL_QUIRK_SINGLE_VECTOR] = { "single_vector", NGPOLL_IDS(0x106b2001) },
	[NGPOLL_QUIRK_NO_MSI] = { "no_msi", NGPOLL_IDS(0x15b75008, 0x15b75009) },
	[NGPOLL_QUIRK_NO_GENERATION] = { "no_generation" },
	[NGPOLL_QUIRK_MEDIUM_PRIORITY] = { "medium_priority", NGPOLL_IDS(0x8086f1a5) },
	[NGPOLL_QUIRK_ALIGNED_ADMIN] = { "aligned_admin" },
	[NGPOLL_QUIRK_NO_SGL] = { "no_sgl", NGPOLL_IDS(0x19e50000 | NGPOLL_ANY_DEVICE) },
	[NGPOLL_QUIRK_NO_SGL_FOR_DSM] = { "no_sgl_for_dsm", NGPOLL_IDS(0x80860b60) },
	[NGPOLL_QUIRK_NO_WRITE_ZEROES] = { "no_write_zeroes",
		NGPOLL_IDS(0x144da809, 0x144da80b, 0x144da822, 0x15b72001, 0x19875019, 0x19875021,
			   0x1c5c1504, 0x1c5c1d59, 0x1cc46302, 0x1cc46303, 0x1d972263, 0x26465016,
			   0x26465018, 0x2646501a, 0x2646501b, 0x2646501e, 0x2646502f, 0x80865845,
			   0x8086f1a5) },
	[NGPOLL_QUIRK_STRIPE] = { "stripe",
		NGPOLL_IDS(0x80860953, 0x80860a53, 0x80860a54, 0x80860a55) },
	[NGPOLL_QUIRK_NO_APST] = { "no_apst", NGPOLL_IDS(0x144da804) },
	[NGPOLL_QUIRK_NO_DEEPEST_STATE] = { "no_deepest_state",
		NGPOLL_IDS(0x025ef1ac, 0x126f1001, 0x126f2262, 0x144da802, 0x15b75009, 0x1cc18201,
			   0x1e490021, 0x1e490041, 0x26462262, 0x26462263, 0x8086f1a5) },
	[NGPOLL_QUIRK_FIXED_LIMITS] = { "fixed_temperature_limits", NGPOLL_IDS(0x8086f1a5) },
	[NGPOLL_QUIRK_NO_SENSOR_LIMITS] = { "no_sensor_limits",
		NGPOLL_IDS(0x1fa02283, 0x26465013) },
	[NGPOLL_QUIRK_UNSUPPORTED] = { "unsupported", NGPOLL_IDS(0x106b2005) },
};

static inline unsigned long ngpoll_listed_quirks(__u32 device_id)
{
	unsigned long quirk, quirks = 0;
	const __u32 *id;

	for (quirk = 0; quirk < NGPOLL_NR_QUIRKS; quirk++)
		for (id = ngpoll_quirk_table[quirk].devices; id && *id; id++)
			if (*id == device_id || *id == (device_id | NGPOLL_ANY_DEVICE))
				quirks |= 1UL << quirk;
	return quirks;
}

#endif
