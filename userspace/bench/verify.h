/* SPDX-License-Identifier: GPL-2.0 */
/* Test data that says where, when and by which run it was written. */
#ifndef NGBENCH_VERIFY_H
#define NGBENCH_VERIFY_H

#include "bench.h"

#define VERIFY_MAX_UNITS	(1ULL << 30)

/* The first unit from @unit on, wrapping around, that has no I/O in flight. */
uint64_t verify_idle_unit(const struct region *region, uint64_t unit);
bool verify_was_written(const struct region *region, uint64_t unit);

void verify_begin(const struct options *o, struct region *region, uint64_t unit,
		  const struct ngpoll_io *io);
/* Returns false, and says why in @text, if a successful read brought wrong data. */
bool verify_end(const struct options *o, struct region *region, uint64_t unit,
		const struct ngpoll_io *io, char *text, size_t size);

/* Fill memory with bytes that no drive can compress. */
void fill_random(void *memory, size_t bytes, uint64_t seed);

#endif
