/* SPDX-License-Identifier: GPL-2.0 */
/* The clock for latencies. It is read twice for each batch, so it is the cheapest there is. */
#ifndef NGBENCH_CLOCK_H
#define NGBENCH_CLOCK_H

#include "util.h"

#define CLOCK_FRACTION_BITS	32

struct clock {
	uint64_t ns_per_tick;	/* in fixed point; 0 if ticks are the kernel's nanoseconds */
};

/* Takes a few milliseconds. */
struct clock clock_calibrate(void);

static __always_inline uint64_t clock_ticks(struct clock clock)
{
#ifdef __x86_64__
	if (likely(clock.ns_per_tick))
		return __builtin_ia32_rdtsc();
#endif
	return now_ns();
}

/* A thread that has moved to another CPU can see a little time go backwards. */
static __always_inline int64_t clock_ns_between(struct clock clock, uint64_t start, uint64_t end)
{
	uint64_t ticks = likely(end > start) ? end - start : 0;

	return likely(clock.ns_per_tick) ?
	       (__uint128_t)ticks * clock.ns_per_tick >> CLOCK_FRACTION_BITS : ticks;
}

#endif
