// SPDX-License-Identifier: GPL-2.0
#include <string.h>
#include <unistd.h>

#include "clock.h"
#include "sysfs.h"

#define CALIBRATION_US	20000
#define TRIES		8

struct moment {
	uint64_t ticks, ns;
};

/* The pair of readings that lay closest together, and so had no interruption between them. */
static struct moment read_both(void)
{
	const struct clock counter = { .ns_per_tick = 1 };
	uint64_t best = UINT64_MAX;
	struct moment moment = {};
	unsigned int i;

	for (i = 0; i < TRIES; i++) {
		uint64_t before = clock_ticks(counter), ns = now_ns();
		uint64_t gap = clock_ticks(counter) - before;

		if (gap < best) {
			best = gap;
			moment = (struct moment) { .ticks = before + gap / 2, .ns = ns };
		}
	}
	return moment;
}

struct clock clock_calibrate(void)
{
	struct moment first, last;
	char source[32];

	/* The kernel uses the time stamp counter only if it is steady, and agrees between CPUs. */
	ngpoll_sysfs_text("/sys/devices/system/clocksource/clocksource0", "current_clocksource",
			  source, sizeof(source));
	if (strcmp(source, "tsc"))
		return (struct clock) {};
	first = read_both();
	usleep(CALIBRATION_US);
	last = read_both();
	return (struct clock) {
		.ns_per_tick = ((__uint128_t)(last.ns - first.ns) << CLOCK_FRACTION_BITS) /
			       (last.ticks - first.ticks),
	};
}
