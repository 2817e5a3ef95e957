/* SPDX-License-Identifier: GPL-2.0 */
/* A histogram of latencies in nanoseconds, with 64 buckets for each power of two. */
#ifndef NGBENCH_LATENCY_H
#define NGBENCH_LATENCY_H

#include <stdint.h>

#define LATENCY_PRECISION	6
#define LATENCY_BUCKETS		((64 - LATENCY_PRECISION + 1) << LATENCY_PRECISION)
#define LATENCY_PERCENTILES	17

struct latency {
	uint64_t count, min, max;
	double sum, sum_of_squares;
	uint64_t buckets[LATENCY_BUCKETS];
};

extern const double latency_percentiles[LATENCY_PERCENTILES];

/* Record @count I/Os that each took @ns. */
void latency_add(struct latency *latency, uint64_t ns, uint64_t count);
void latency_merge(struct latency *total, const struct latency *part);
/* Within 1% of the true value. */
uint64_t latency_percentile(const struct latency *latency, double percent);
double latency_mean(const struct latency *latency);
double latency_deviation(const struct latency *latency);

#endif
