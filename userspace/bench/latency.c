// SPDX-License-Identifier: GPL-2.0
#include <math.h>
#include <sys/param.h>

#include "latency.h"

#define PER_POWER	(1U << LATENCY_PRECISION)

/* The ones that fio and t/io_uring print. */
const double latency_percentiles[LATENCY_PERCENTILES] = {
	1, 5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 99, 99.5, 99.9, 99.95, 99.99,
};

uint64_t latency_of_bucket(unsigned int bucket)
{
	unsigned int dropped_bits = MAX(bucket / PER_POWER, 1) - 1;

	return ((uint64_t)(bucket - dropped_bits * PER_POWER) << dropped_bits) +
	       (1ULL << dropped_bits) / 2;
}

void latency_merge(struct latency *total, const struct latency *part)
{
	unsigned int i;

	total->inverted_min = MAX(total->inverted_min, part->inverted_min);
	total->max = MAX(total->max, part->max);
	total->count += part->count;
	total->sum += part->sum;
	total->sum_of_squares += part->sum_of_squares;
	for (i = 0; i < LATENCY_BUCKETS; i++)
		total->buckets[i] += part->buckets[i];
}

uint64_t latency_percentile(const struct latency *latency, double percent)
{
	uint64_t seen = 0;
	unsigned int i;

	for (i = 0; i < LATENCY_BUCKETS; i++) {
		seen += latency->buckets[i];
		if (seen && seen * 100.0 >= latency->count * percent)
			return MIN(MAX(latency_of_bucket(i), latency_min(latency)), latency->max);
	}
	return 0;
}

double latency_mean(const struct latency *latency)
{
	return latency->count ? latency->sum / latency->count : 0;
}

double latency_deviation(const struct latency *latency)
{
	double spread = latency->sum_of_squares - latency->sum * latency_mean(latency);

	return latency->count > 1 && spread > 0 ? sqrt(spread / (latency->count - 1)) : 0;
}
