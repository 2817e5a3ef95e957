// SPDX-License-Identifier: GPL-2.0
#include <math.h>
#include <sys/param.h>

#include "latency.h"

#define PER_POWER	(1U << LATENCY_PRECISION)

/* The ones that fio and t/io_uring print. */
const double latency_percentiles[LATENCY_PERCENTILES] = {
	1, 5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 99, 99.5, 99.9, 99.95, 99.99,
};

static unsigned int bucket_of(uint64_t ns)
{
	unsigned int dropped_bits = 63 - LATENCY_PRECISION - __builtin_clzll(ns | PER_POWER);

	return dropped_bits * PER_POWER + (ns >> dropped_bits);
}

static uint64_t middle_of(unsigned int bucket)
{
	unsigned int dropped_bits = MAX(bucket / PER_POWER, 1) - 1;

	return ((uint64_t)(bucket - dropped_bits * PER_POWER) << dropped_bits) +
	       (1ULL << dropped_bits) / 2;
}

static void widen(struct latency *latency, uint64_t min, uint64_t max)
{
	latency->min = latency->count ? MIN(latency->min, min) : min;
	latency->max = MAX(latency->max, max);
}

void latency_add(struct latency *latency, uint64_t ns, uint64_t count)
{
	if (!count)
		return;
	widen(latency, ns, ns);
	latency->count += count;
	latency->sum += (double)ns * count;
	latency->sum_of_squares += (double)ns * ns * count;
	latency->buckets[bucket_of(ns)] += count;
}

void latency_merge(struct latency *total, const struct latency *part)
{
	unsigned int i;

	if (!part->count)
		return;
	widen(total, part->min, part->max);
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
			return MIN(MAX(middle_of(i), latency->min), latency->max);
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
