/* SPDX-License-Identifier: GPL-2.0 */
/* Small helpers, shared by the library and the tools. */
#ifndef NGPOLL_UTIL_H
#define NGPOLL_UTIL_H

#include <stdint.h>
#include <stdio.h>
#include <sys/param.h>
#include <time.h>

#define likely(x)	__builtin_expect(!!(x), 1)
#define unlikely(x)	__builtin_expect(!!(x), 0)
#define __printf(a, b)	__attribute__((__format__(__printf__, a, b)))
#define __cold		__attribute__((__cold__))
#define __maybe_unused	__attribute__((__unused__))
#define __aligned(n)	__attribute__((__aligned__(n)))
#define noinline	__attribute__((__noinline__))
#define ARRAY_SIZE(a)	(sizeof(a) / sizeof(*(a)))

#define NSEC_PER_SEC	1000000000ULL

static inline uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NSEC_PER_SEC + now.tv_nsec;
}

struct size_text {
	char text[32];
};

/* A size in the largest unit that shows it exactly. */
static inline struct size_text size_text(uint64_t bytes)
{
	static const char * const units[] = { "bytes", "KiB", "MiB", "GiB", "TiB" };
	struct size_text out;
	unsigned int unit;

	for (unit = 0; bytes && bytes % 1024 == 0 && unit < ARRAY_SIZE(units) - 1; unit++)
		bytes /= 1024;
	snprintf(out.text, sizeof(out.text), "%llu %s", (unsigned long long)bytes, units[unit]);
	return out;
}

#define SIZE(bytes)	(size_text(bytes).text)

#endif
