/* SPDX-License-Identifier: GPL-2.0 */
/* A histogram of latencies in nanoseconds, with 64 buckets for each power of two. */
#ifndef NGBENCH_LATENCY_H
#define NGBENCH_LATENCY_H

#include "util.h"

#define LATENCY_PRECISION	6
#define LATENCY_BUCKETS		((64 - LATENCY_PRECISION + 1) << LATENCY_PRECISION)
#define LATENCY_PERCENTILES	17

struct latency {
	uint64_t count, max;
	uint64_t inverted_min;	/* so that a zeroed histogram is an empty one */
	double sum, sum_of_squares;
	uint64_t buckets[LATENCY_BUCKETS];
};

extern const double latency_percentiles[LATENCY_PERCENTILES];

static inline uint64_t latency_min(const struct latency *latency)
{
	return latency->count ? ~latency->inverted_min : 0;
}

/* Record @count I/Os, at least one, that each took @ns. */
static __always_inline void latency_add(struct latency *latency, int64_t ns, int64_t count)
{
	unsigned int dropped_bits = 63 - LATENCY_PRECISION -
				    __builtin_clzll(ns | 1U << LATENCY_PRECISION);
	double total = (double)ns * count;

	if (unlikely(~(uint64_t)ns > latency->inverted_min))
		latency->inverted_min = ~ns;
	if (unlikely((uint64_t)ns > latency->max))
		latency->max = ns;
	latency->count += count;
	latency->sum += total;
	latency->sum_of_squares += total * ns;
	latency->buckets[(dropped_bits << LATENCY_PRECISION) + (ns >> dropped_bits)] += count;
}

/* The middle of its range. */
uint64_t latency_of_bucket(unsigned int bucket);
void latency_merge(struct latency *total, const struct latency *part);
/* Within 1% of the true value. */
uint64_t latency_percentile(const struct latency *latency, double percent);
double latency_mean(const struct latency *latency);
double latency_deviation(const struct latency *latency);

#endif
