// SPDX-License-Identifier: GPL-2.0
/* Opening the drives and sharing them out. A bad set-up ends here, before any I/O. */
#include <numa.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "bench.h"
#include "private.h"
#include "verify.h"

void refuse(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	fputs("ngbench: ", stderr);
	vfprintf(stderr, format, args);
	fputc('\n', stderr);
	va_end(args);
	exit(EXIT_BAD_SETUP);
}

/* Zeroed, and in cache lines of its own, so that threads share none. */
void *must_alloc(size_t count, size_t size)
{
	size_t bytes = roundup(count * size, __alignof__(struct worker));
	void *memory = aligned_alloc(__alignof__(struct worker), bytes);

	if (!memory)
		refuse("cannot allocate %s. Lower the depth, the threads or --size.", SIZE(bytes));
	return memset(memory, 0, bytes);
}

void open_drives(struct bench *bench)
{
	const struct options *o = &bench->options;
	unsigned int flags = (writes(o) ? NGPOLL_OPEN_WRITE : 0) |
			     (o->direct ? 0 : NGPOLL_OPEN_BUFFERED);
	/* Two of the drives may be paths to one namespace. */
	unsigned int i, key = arc4random() | 1;
	struct ngpoll_error error;

	bench->namespaces = must_alloc(o->nr_drives, sizeof(*bench->namespaces));
	for (i = 0; i < o->nr_drives; i++)
		if (ngpoll_open_keyed(o->drives[i], o->engine, flags, key, &bench->namespaces[i],
				      &error))
			refuse("%s", error.text);
}

static void settle_engine(struct bench *bench)
{
	const struct ngpoll_info *first = ngpoll_info(bench->namespaces[0]);
	struct options *o = &bench->options;
	unsigned int i, j;

	for (i = 1; i < o->nr_drives; i++) {
		const struct ngpoll_info *info = ngpoll_info(bench->namespaces[i]);

		if (info->engine != first->engine)
			refuse("%s calls for the %s engine and %s for %s, but a run has one. Choose it with --engine.",
			       first->path, ngpoll_engine_name(first->engine), info->path,
			       ngpoll_engine_name(info->engine));
		for (j = 0; j < i && o->verify && writes(o); j++)
			if (!strcmp(info->path, ngpoll_info(bench->namespaces[j])->path))
				refuse("%s is named twice, and would overwrite its own test data. Name it once.",
				       info->path);
	}
	if (!o->engine)
		fprintf(stderr, "ngbench: chose the %s engine for %s\n",
			ngpoll_engine_name(first->engine), first->path);
	o->engine = first->engine;

	if (o->sqpoll && !uses_io_uring(o))
		refuse("--sqpoll needs an io_uring, and the %s engine has none. Leave it out.",
		       ngpoll_engine_name(o->engine));
	if (o->pool && (o->huge_pages || !owns_queue_and_buffers(o)))
		refuse("--pool is for the batch and vfio engines, without --huge-pages. Leave it out.");
	if (!uses_io_uring(o)) {
		o->fixed_buffers = owns_queue_and_buffers(o);
		o->register_files = false;
	}
	o->dedicated |= owns_queue_and_buffers(o);
	if (o->engine == NGPOLL_ENGINE_PSYNC)
		o->depth = 1;
	o->submit_batch = MIN(o->submit_batch, o->depth);
	o->complete_batch = MIN(o->complete_batch, o->depth);
}

/* A run is called polled only if every drive really is. */
static void settle_polling(struct bench *bench)
{
	struct options *o = &bench->options;
	bool expected = o->polled_given || o->engine == NGPOLL_ENGINE_URING ||
			o->engine == NGPOLL_ENGINE_URING_CMD;
	unsigned int i;

	if (o->engine == NGPOLL_ENGINE_VFIO && !o->polled)
		refuse("the vfio engine has no interrupts. Leave -p0 out.");
	for (i = 0; i < o->nr_drives && o->polled && !o->dedicated; i++) {
		const struct ngpoll_info *info = ngpoll_info(bench->namespaces[i]);

		o->polled = !info->no_polling;
		if (!o->polled && expected)
			fprintf(stderr, "ngbench: this run is not polled: %s: %s\n", info->path,
				info->no_polling);
	}
}

/* A share of a drive is rounded down to whole I/Os. */
static uint64_t bytes_of(const struct options *o, struct extent given, uint64_t capacity)
{
	if (!given.in_percent)
		return given.value;
	return capacity / o->io_bytes * given.value / 100 * o->io_bytes;
}

static struct region whole_region(const struct options *o, const struct ngpoll_info *info)
{
	uint64_t capacity = info->blocks * info->block_size;
	uint64_t offset = bytes_of(o, o->offset, capacity);
	uint64_t size = o->size.value ? bytes_of(o, o->size, capacity) :
					capacity - MIN(offset, capacity);

	if (!info->block_size)
		refuse("%s has command set %u, which has no blocks. Name another namespace.",
		       info->path, info->command_set);
	if (o->io_bytes % info->block_size || offset % info->block_size)
		refuse("%s has blocks of %s, so %s must be a multiple of that.", info->path,
		       SIZE(info->block_size), o->io_bytes % info->block_size ? "-b" : "--offset");
	if (!o->past_end && (offset + size > capacity || offset == capacity))
		refuse("--offset and --size reach %s, but %s holds %s. Lower them.",
		       SIZE(offset + MAX(size, o->io_bytes)), info->path, SIZE(capacity));
	if (size < o->io_bytes)
		refuse("an I/O of %s does not fit in the %s to be used on %s. Lower -b, or use more of the drive.",
		       SIZE(o->io_bytes), SIZE(size), info->path);
	return (struct region) {
		.first_lba = offset / info->block_size,
		.units = size / o->io_bytes,
		.blocks_per_unit = o->io_bytes / info->block_size,
		.info = info,
	};
}

/* To know what a block holds, a thread must be the only one that writes it. */
static void make_private(const struct options *o, struct region *region, unsigned int share,
			 unsigned int shares)
{
	uint64_t first = region->units * share / shares;

	region->units = region->units * (share + 1) / shares - first;
	region->first_lba += first * region->blocks_per_unit;
	if (region->units < o->depth)
		refuse("--verify needs room for %u I/Os at once, and a thread's share of %s has less. Lower -d, -b or -n.",
		       o->depth, region->info->path);
	if (region->units > VERIFY_MAX_UNITS)
		refuse("--verify keeps track of %llu I/O-sized units for each thread and drive, and %s has more. Set --size, or raise -b.",
		       VERIFY_MAX_UNITS, region->info->path);
	region->history = must_alloc(region->units, sizeof(*region->history));
}

/* As in t/io_uring: drives are dealt to threads, or threads to drives if they are more. */
static void plan_worker(struct bench *bench, unsigned int index)
{
	const struct options *o = &bench->options;
	unsigned int drive, most = howmany(o->nr_drives, o->threads);
	struct worker *w = &bench->workers[index];

	w->bench = bench;
	w->index = index;
	w->namespaces = must_alloc(most, sizeof(*w->namespaces));
	w->regions = must_alloc(most, sizeof(*w->regions));
	for (drive = index % o->nr_drives; drive < o->nr_drives; drive += o->threads) {
		struct region *region = &w->regions[w->nr_regions];
		unsigned int sharers = howmany(o->threads - MIN(drive, o->threads), o->nr_drives);

		w->namespaces[w->nr_regions++] = bench->namespaces[drive];
		*region = whole_region(o, ngpoll_info(bench->namespaces[drive]));
		if (o->verify && writes(o))
			make_private(o, region, index / o->nr_drives, MAX(sharers, 1));
	}
}

/* Each thread leases a queue for each of its namespaces, from that namespace's controller. */
static void check_leases(const struct bench *bench, const struct ngpoll_ns *ns)
{
	const struct worker *w;
	struct ngpoll_error error;
	unsigned int i, needed = 0;

	for (w = bench->workers; w < bench->workers + bench->options.threads; w++)
		for (i = 0; i < w->nr_regions; i++)
			needed += !strcmp(w->regions[i].info->address, ngpoll_info(ns)->address);
	if (ngpoll_check_leases(ns, needed, &error))
		refuse("%s", error.text);
}

void plan_run(struct bench *bench)
{
	struct options *o = &bench->options;
	struct ngpoll_error notice;
	unsigned int i;

	settle_engine(bench);
	for (i = 0; i < o->nr_drives; i++)
		if (ngpoll_is_bypassed(bench->namespaces[i], &notice))
			fprintf(stderr, "ngbench: %s\n", notice.text);
	settle_polling(bench);
	if (o->numa && numa_available() < 0)
		refuse("-P1 needs a kernel with NUMA support. Leave it out.");
	if (o->latency)
		bench->clock = clock_calibrate();
	bench->workers = must_alloc(o->threads, sizeof(*bench->workers));
	for (i = 0; i < o->threads; i++)
		plan_worker(bench, i);
	for (i = 0; i < o->nr_drives && o->dedicated; i++)
		check_leases(bench, bench->namespaces[i]);
}
