// SPDX-License-Identifier: GPL-2.0
/*
 * Autonomous power state transitions (APST). An idle drive gets the same states, after the same
 * times, as under the in-tree driver's defaults, so that their latencies can be compared.
 */
#include <linux/bitfield.h>
#include <linux/dmi.h>
#include <linux/file.h>
#include <linux/fs.h>

#include "compat/fs.h"
#include "ctrl/internal.h"

#define DEFAULT_LATENCY_US	100000
#define IN_TREE_LATENCY		"/sys/module/nvme_core/parameters/default_ps_max_latency_us"
#define IDLE_STATE		GENMASK_ULL(7, 3)
#define IDLE_MS			GENMASK_ULL(31, 8)

/* The slower tier comes first. Each gets the deepest state whose entry and exit together fit it. */
static const struct {
	u32 above_us, up_to_us, idle_ms;
} tiers[] = {
	{ 15000, 100000, 2000 },
	{ 0, 15000, 100 },
};

/* Known by model, since their PCI IDs are not their own. */
static const char * const models_without_apst[] = {
	"THNSF5256GPUK TOSHIBA", "KCD6XVUL6T40", "Samsung Portable SSD X5",
};

/* Users set nvme-core's parameter to 0 for a drive that hangs in a deep state. It has no symbol. */
static u32 in_tree_latency(void)
{
	char text[sizeof("18446744073709551615\n")] = "";
	loff_t position = 0;
	struct file *file;
	u64 latency;

	scoped_with_init_fs()
		file = filp_open(IN_TREE_LATENCY, O_RDONLY, 0);
	if (!IS_ERR(file)) {
		kernel_read(file, text, sizeof(text) - 1, &position);
		fput(file);
	}
	return kstrtou64(text, 10, &latency) ? DEFAULT_LATENCY_US : min_t(u64, latency, U32_MAX);
}

void ngpoll_power_init(struct ngpoll_ctrl *ctrl)
{
	int latency = READ_ONCE(ngpoll_params.default_ps_max_latency_us);

	ctrl->max_exit_latency_us = latency < 0 ? in_tree_latency() : latency;
}

/* Returns the deepest state up to @deepest that suits the tier, or 0. */
static unsigned int state_for(const struct nvme_id_ctrl *id, int deepest, u32 max_latency_us,
			      unsigned int tier)
{
	for (; deepest > 0; deepest--) {
		const struct nvme_id_power_state *state = &id->psd[deepest];
		u64 exit = le32_to_cpu(state->exit_lat);
		u64 both = exit + le32_to_cpu(state->entry_lat);

		if (state->flags & NVME_PS_FLAGS_NON_OP_STATE && exit <= max_latency_us &&
		    (both > tiers[tier].above_us || !tiers[tier].above_us) &&
		    both <= tiers[tier].up_to_us)
			return deepest;
	}
	return 0;
}

/* Every state above a tier's leads to it. The slower tier is used only below the faster one. */
void ngpoll_power_table(const struct nvme_id_ctrl *id, u32 max_latency_us, bool avoid_deepest,
			struct nvme_feat_auto_pst *table)
{
	int deepest = min_t(int, id->npss, ARRAY_SIZE(table->entries) - 1) - avoid_deepest;
	unsigned int tier, from, to;

	memset(table, 0, sizeof(*table));
	for (tier = 0; tier < ARRAY_SIZE(tiers); tier++) {
		to = state_for(id, deepest, max_latency_us, tier);
		for (from = 0; from < to; from++)
			table->entries[from] = le64_encode_bits(to, IDLE_STATE) |
					       le64_encode_bits(tiers[tier].idle_ms, IDLE_MS);
	}
}

static bool hangs_when_idle(const struct ngpoll_ctrl *ctrl)
{
	size_t i;

	for (i = 0; i < ARRAY_SIZE(models_without_apst); i++)
		if (!strncmp(ctrl->id->mn, models_without_apst[i], strlen(models_without_apst[i])))
			return true;
	return ngpoll_has_quirk(ctrl, NO_APST) || dmi_match(DMI_BOARD_NAME, "LXKT-ZXEG-N6");
}

/* For a drive that has APST. Returns whether to enable it. */
bool ngpoll_power_plan(const struct ngpoll_ctrl *ctrl, struct nvme_feat_auto_pst *table)
{
	memset(table, 0, sizeof(*table));
	if (!ctrl->max_exit_latency_us || ctrl->id->npss >= ARRAY_SIZE(table->entries) ||
	    hangs_when_idle(ctrl))
		return false;
	ngpoll_power_table(ctrl->id, ctrl->max_exit_latency_us,
			   ngpoll_has_quirk(ctrl, NO_DEEPEST_STATE), table);
	return true;
}
