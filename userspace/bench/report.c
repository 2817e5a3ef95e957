// SPDX-License-Identifier: GPL-2.0
/* The output lines. Scripts parse those that t/io_uring has too, so their form is fixed. */
#include <inttypes.h>
#include <stdlib.h>

#include "bench.h"

#define for_each_worker(w, bench) \
	for ((w) = (bench)->workers; (w) < (bench)->workers + (bench)->options.threads; (w)++)

void report_drives(const struct bench *bench)
{
	unsigned int i;

	for (i = 0; i < bench->options.nr_drives; i++) {
		const struct ngpoll_info *info = ngpoll_info(bench->namespaces[i]);

		printf("%spath=%s\nengine=%s\ndriver=%s\naddress=%s\n", i ? "\n" : "", info->path,
		       ngpoll_engine_name(info->engine), info->driver, info->address);
		printf("model=%s\nserial=%s\nfirmware=%s\n", info->model, info->serial,
		       info->firmware);
		printf("block_node=%s\ngeneric_node=%s\n", info->block_node, info->generic_node);
		printf("nsid=%u\nblocks=%" PRIu64 "\nblock_size=%u\nmax_transfer=%u\n", info->nsid,
		       info->blocks, info->block_size, info->max_transfer);
		printf("metadata_size=%u\nmetadata_extended=%d\n", info->metadata_size,
		       info->metadata_extended);
		printf("command_set=%u\nzone_blocks=%" PRIu64 "\ncapabilities=%#x\n",
		       info->command_set, info->zone_blocks, info->capabilities);
		printf("numa_node=%d\ncan_poll=%d\n", info->numa_node, !info->no_polling);
	}
}

void report_start(const struct bench *bench)
{
	const char *driver = bench->workers->regions->info->driver;
	const struct options *o = &bench->options;
	const struct worker *w;
	FILE *out = bench->lines;

	for_each_worker(w, bench)
		fprintf(out, "submitter=%u, tid=%d, file=%s, nfiles=%u, node=%d\n", w->index,
			w->tid, w->regions[0].info->path, w->nr_regions,
			o->numa ? w->regions[0].info->numa_node : -1);
	fprintf(out, "polled=%d, fixedbufs=%d, register_files=%d, buffered=%d, QD=%u\n", o->polled,
		o->fixed_buffers, o->register_files, uses_page_cache(o), o->depth);
	fprintf(out, "Engine=%s, driver=%s, seed=%" PRIu64 ", dedicated=%d\n",
		ngpoll_engine_name(o->engine), *driver ? driver : "none", o->seed, o->dedicated);
}

static void print_iops(FILE *out, uint64_t iops)
{
	if (iops > 1000000)
		fprintf(out, "IOPS=%.2fM", iops / 1e6);
	else if (iops > 100000)
		fprintf(out, "IOPS=%.2fK", iops / 1e3);
	else
		fprintf(out, "IOPS=%" PRIu64, iops);
}

struct counters sum_counters(const struct bench *bench)
{
	struct counters sum = {};
	struct worker *w;

	for_each_worker(w, bench) {
		sum.submitted += load_shared(w->live.submitted);
		sum.completed += load_shared(w->live.completed);
		sum.calls += load_shared(w->live.calls);
	}
	return sum;
}

void report_second(struct bench *bench, struct counters *last, uint64_t elapsed_ns)
{
	struct counters now = sum_counters(bench);
	FILE *out = bench->lines;
	uint64_t iops, mib, calls;

	iops = (double)(now.completed - last->completed) * NSEC_PER_SEC / elapsed_ns;
	mib = iops * bench->options.io_bytes >> 20;
	calls = MAX(now.calls - last->calls, 1);
	bench->max_iops = MAX(bench->max_iops, iops);

	print_iops(out, iops);
	if (bench->options.engine != NGPOLL_ENGINE_NOP) {
		if (mib > 2000)
			fprintf(out, ", BW=%.2fGiB/s", mib / 1024.0);
		else
			fprintf(out, ", BW=%" PRIu64 "MiB/s", mib);
	}
	fprintf(out, ", IOS/call=%" PRIu64 "/%" PRIu64 "\n",
		(now.submitted - last->submitted) / calls,
		(now.completed - last->completed) / calls);
	*last = now;
}

static void print_percentiles(FILE *out, const struct worker *w)
{
	struct latency *both = must_alloc(1, sizeof(*both));
	unsigned int i, divisor;

	latency_merge(both, &w->latency[READS]);
	latency_merge(both, &w->latency[WRITES]);
	divisor = latency_min(both) > 2000 && both->max > 99999 ? 1000 : 1;
	fprintf(out, "%d: Latency percentiles:\n    percentiles (%s):\n", w->tid,
		divisor > 1 ? "usec" : "nsec");
	for (i = 0; i < LATENCY_PERCENTILES; i++) {
		bool last = i == LATENCY_PERCENTILES - 1;

		fprintf(out, "%s %7.4fth=[%5" PRIu64 "]%s%s", i % 3 ? "" : "     |",
			latency_percentiles[i],
			howmany(latency_percentile(both, latency_percentiles[i]), divisor),
			last ? "" : ",", last || i % 3 == 2 ? "\n" : "");
	}
	free(both);
}

void report_end(struct bench *bench)
{
	uint64_t reads = 0, written = 0, failed = 0, mismatched = 0, read_back = 0, runtime_ns = 1;
	FILE *out = bench->lines;
	const struct worker *w;

	for_each_worker(w, bench) {
		reads += w->succeeded[READS];
		written += w->succeeded[WRITES];
		failed += w->failed;
		mismatched += w->mismatched;
		read_back += w->read_back;
		runtime_ns = MAX(runtime_ns, w->runtime_ns);
		if (w->failed)
			fprintf(out, "%d: %" PRIu64 " IO errors\n", w->tid, w->failed);
		if (bench->options.latency)
			print_percentiles(out, w);
	}
	fprintf(out, "Total: reads=%" PRIu64 ", writes=%" PRIu64 ", failed=%" PRIu64, reads,
		written, failed);
	if (bench->options.verify)
		fprintf(out, ", read_back=%" PRIu64 ", mismatched=%" PRIu64, read_back, mismatched);

	/* A run of less than a second has only its average. */
	if (!bench->max_iops)
		bench->max_iops = (double)(reads + written) * NSEC_PER_SEC / runtime_ns;
	fputs("\nMaximum ", out);
	print_iops(out, bench->max_iops);
	fputc('\n', out);
}
