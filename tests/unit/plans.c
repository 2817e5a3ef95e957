// SPDX-License-Identifier: GPL-2.0
/* What the driver plans for a drive: its queues, its idle power states and its quirks. */
#include "unit.h"

static void shares(struct unit *t)
{
	static const struct {
		const char *label;
		unsigned int total, cpus;
		struct ngpoll_queue_counts wanted;
		struct ngpoll_shares given;
	} rows[] = {
		{ "ample", 64, 8, { 1, 4 }, { 8, 1, 5 } },
		{ "one queue", 1, 8, { 1, 4, true, true }, { 1, 0, 0 } },
		{ "two queues", 2, 8, { 1, 4 }, { 2, 0, 0 } },
		{ "two queues, one CPU", 2, 1, { 1, 4 }, { 1, 1, 0 } },
		{ "two queues, polling chosen", 2, 8, { 1, 4, true }, { 1, 1, 0 } },
		{ "four queues", 4, 8, { 1, 4 }, { 2, 1, 1 } },
		{ "six queues", 6, 8, { 1, 4 }, { 3, 1, 2 } },
		{ "six queues, two CPUs", 6, 2, { 1, 4 }, { 2, 1, 3 } },
		{ "six queues, leases chosen", 6, 8, { 1, 4, false, true }, { 1, 1, 4 } },
		{ "six queues, no leases", 6, 8, { 1, 0, false, true }, { 5, 1, 0 } },
		{ "half are chosen for polling", 32, 32, { 16, 4, true }, { 11, 16, 5 } },
		{ "more CPUs than queues", 32, 128, { 1, 4 }, { 26, 1, 5 } },
	};
	size_t i;

	for (i = 0; i < ARRAY_SIZE(rows); i++) {
		struct ngpoll_shares given = ngpoll_share_out(rows[i].total, rows[i].cpus,
							      &rows[i].wanted);

		expect_in(t, rows[i].label, given.irq, rows[i].given.irq);
		expect_in(t, rows[i].label, given.polled, rows[i].given.polled);
		expect_in(t, rows[i].label, given.dedicated, rows[i].given.dedicated);
	}
}

#define STATES		5
#define SOON(state)	(100 << 8 | (state) << 3)
#define LATE(state)	(2000 << 8 | (state) << 3)

static void power(struct unit *t)
{
	/* Entry and exit each take the latency. 0 is an operational state. */
	static const struct {
		const char *label;
		u32 latencies[STATES], limit;
		bool avoid_deepest;
		u32 table[STATES];
	} rows[] = {
		{ "no idle state", {}, 100000 },
		{ "both tiers", { 0, 0, 0, 2000, 20000 }, 100000, false,
		  { SOON(3), SOON(3), SOON(3), LATE(4) } },
		{ "two quick states", { 0, 0, 0, 100, 7500 }, 100000, false,
		  { SOON(4), SOON(4), SOON(4), SOON(4) } },
		{ "two slow states", { 0, 0, 0, 7501, 50000 }, 100000, false,
		  { LATE(4), LATE(4), LATE(4), LATE(4) } },
		{ "too slow for either", { 0, 0, 0, 50001, U32_MAX }, U32_MAX },
		{ "the deeper is quicker", { 0, 0, 20000, 2000 }, 100000, false,
		  { SOON(3), SOON(3), SOON(3) } },
		{ "the limit is on the exit", { 0, 0, 0, 2000, 20000 }, 2000, false,
		  { SOON(3), SOON(3), SOON(3) } },
		{ "not the deepest", { 0, 0, 0, 2000, 3000 }, 100000, true,
		  { SOON(3), SOON(3), SOON(3) } },
	};
	struct nvme_id_ctrl *id = t->ctrl->id;
	struct nvme_feat_auto_pst table;
	size_t i, state;

	id->npss = STATES - 1;
	for (i = 0; i < ARRAY_SIZE(rows); i++) {
		for (state = 0; state < STATES; state++)
			id->psd[state] = (struct nvme_id_power_state) {
				.flags = rows[i].latencies[state] ? NVME_PS_FLAGS_NON_OP_STATE : 0,
				.entry_lat = cpu_to_le32(rows[i].latencies[state]),
				.exit_lat = cpu_to_le32(rows[i].latencies[state]),
			};
		ngpoll_power_table(id, rows[i].limit, rows[i].avoid_deepest, &table);
		for (state = 0; state < ARRAY_SIZE(table.entries); state++)
			expect_in(t, rows[i].label, le64_to_cpu(table.entries[state]),
				  state < STATES ? rows[i].table[state] : 0);
	}
}

void unit_plans(struct unit *t)
{
	shares(t);
	power(t);
	expect(t, ngpoll_listed_quirks(0x80860b60), BIT(NGPOLL_QUIRK_NO_SGL_FOR_DSM));
	expect(t, ngpoll_listed_quirks(0x19e53714), BIT(NGPOLL_QUIRK_NO_SGL));
	expect(t, ngpoll_listed_quirks(0x19e63714), 0);
	expect(t, ngpoll_listed_quirks(0x1c5f0555), BIT(NGPOLL_QUIRK_NO_DESCRIPTORS));
}
