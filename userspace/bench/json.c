// SPDX-License-Identifier: GPL-2.0
/* Results in the shape of fio's JSON, one job for each thread. Ours is under "ngbench". */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <json.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bench.h"

#define FORMAT_VERSION	1

#define put(object, key, kind, value) \
	json_object_object_add(object, key, json_object_new_##kind(value))

static json_object *put_new(json_object *parent, const char *key, json_object *child)
{
	if (key)
		json_object_object_add(parent, key, child);
	else
		json_object_array_add(parent, child);
	return child;
}

#define put_object(parent, key)	put_new(parent, key, json_object_new_object())
#define put_array(parent, key)	put_new(parent, key, json_object_new_array())

static bool is_a_drive(const struct bench *bench, const struct stat *file)
{
	struct stat drive;
	unsigned int i;

	for (i = 0; i < bench->options.nr_drives; i++)
		if (!stat(ngpoll_info(bench->namespaces[i])->path, &drive) &&
		    drive.st_dev == file->st_dev && drive.st_ino == file->st_ino)
			return true;
	return S_ISBLK(file->st_mode);
}

/* Opened now, so that a bad path costs no run; emptied only when there are new results. */
void open_json(struct bench *bench)
{
	const char *path = bench->options.json_path;
	struct stat file;

	if (!path)
		return;
	if (!strcmp(path, "-")) {
		bench->json = stdout;
		bench->lines = stderr;
		return;
	}
	if (!stat(path, &file) && is_a_drive(bench, &file))
		refuse("--json %s would overwrite a drive. Name a file for the results.", path);
	bench->json = fopen(path, "ae");
	if (!bench->json)
		refuse("cannot write the results to %s: %s. Name another file.", path,
		       strerror(errno));
}

static void put_latency(json_object *parent, const char *name, const struct latency *latency)
{
	json_object *percentiles, *out = put_object(parent, name);
	unsigned int i;
	char key[16];

	put(out, "min", uint64, latency_min(latency));
	put(out, "max", uint64, latency->max);
	put(out, "mean", double, latency_mean(latency));
	put(out, "stddev", double, latency_deviation(latency));
	put(out, "N", uint64, latency->count);
	if (!latency->count)
		return;
	percentiles = put_object(out, "percentile");
	for (i = 0; i < LATENCY_PERCENTILES; i++) {
		snprintf(key, sizeof(key), "%f", latency_percentiles[i]);
		put(percentiles, key, uint64, latency_percentile(latency, latency_percentiles[i]));
	}
}

static void put_bins(json_object *out, const struct latency *latency)
{
	unsigned int i;
	char key[24];

	for (i = 0; i < LATENCY_BUCKETS; i++) {
		snprintf(key, sizeof(key), "%" PRIu64, latency_of_bucket(i));
		if (latency->buckets[i])
			put(out, key, uint64, latency->buckets[i]);
	}
}

static void put_direction(json_object *out, const struct worker *w, enum direction direction)
{
	uint64_t ios = w->succeeded[direction], bytes = ios * w->bench->options.io_bytes;
	double seconds = (double)MAX(w->runtime_ns, 1) / NSEC_PER_SEC;

	put(out, "io_bytes", uint64, bytes);
	put(out, "io_kbytes", uint64, bytes / 1024);
	put(out, "bw_bytes", uint64, bytes / seconds);
	put(out, "bw", uint64, bytes / seconds / 1024);
	put(out, "iops", double, ios / seconds);
	put(out, "runtime", uint64, ios ? seconds * 1000 : 0);
	put(out, "total_ios", uint64, ios);
	put_latency(out, "clat_ns", &w->latency[direction]);
}

/* fio's field holds an errno, so an NVMe status goes beside it and not into it. */
static int job_errno(const struct worker *w)
{
	if (w->first_status < 0)
		return -w->first_status;
	if (w->mismatched && !w->failed)
		return EILSEQ;
	return *w->failure ? EIO : 0;
}

static void put_job(json_object *job, const struct worker *w)
{
	json_object *ours, *drives;
	unsigned int i;

	put(job, "jobname", string, "ngbench");
	put(job, "groupid", int, 0);
	put(job, "error", int, job_errno(w));
	put(job, "job_runtime", uint64, w->runtime_ns / 1000000);
	put_direction(put_object(job, "read"), w, READS);
	put_direction(put_object(job, "write"), w, WRITES);

	ours = put_object(job, "ngbench");
	put(ours, "start_ns", uint64, w->start_ns);
	put(ours, "runtime_ns", uint64, w->runtime_ns);
	put(ours, "failed", uint64, w->failed);
	put(ours, "nvme_status", int, MAX(w->first_status, 0));
	put(ours, "read_back", uint64, w->read_back);
	put(ours, "mismatched", uint64, w->mismatched);
	put(ours, "failure", string, w->failure);
	if (w->bench->options.latency_detail) {
		put_latency(ours, "submission_ns", &w->submission);
		put_bins(put_object(ours, "window_means_ns"), &w->window_means);
	}
	drives = put_array(ours, "drives");
	for (i = 0; i < w->nr_regions; i++)
		put_new(drives, NULL, json_object_new_string(w->regions[i].info->path));
}

static void put_drive(json_object *out, const struct ngpoll_info *info)
{
	put(out, "path", string, info->path);
	put(out, "driver", string, info->driver);
	put(out, "address", string, info->address);
	put(out, "model", string, info->model);
	put(out, "serial", string, info->serial);
	put(out, "firmware", string, info->firmware);
	put(out, "nsid", uint64, info->nsid);
	put(out, "blocks", uint64, info->blocks);
	put(out, "block_size", uint64, info->block_size);
}

static void put_run(json_object *out, const struct bench *bench)
{
	const struct options *o = &bench->options;
	json_object *drives;
	unsigned int i;

	put(out, "format_version", int, FORMAT_VERSION);
	put(out, "engine", string, ngpoll_engine_name(o->engine));
	put(out, "polled", boolean, o->polled);
	put(out, "dedicated", boolean, o->dedicated);
	put(out, "fixed_buffers", boolean, o->fixed_buffers);
	put(out, "buffered", boolean, uses_page_cache(o));
	put(out, "sqpoll", boolean, o->sqpoll);
	put(out, "depth", uint64, o->depth);
	put(out, "submit_batch", uint64, o->submit_batch);
	put(out, "complete_batch", uint64, o->complete_batch);
	put(out, "io_bytes", uint64, o->io_bytes);
	put(out, "random", boolean, o->random);
	put(out, "read_percent", uint64, o->read_percent);
	put(out, "verify", boolean, o->verify);
	put(out, "seed", uint64, o->seed);
	put(out, "max_iops", uint64, bench->max_iops);
	drives = put_array(out, "drives");
	for (i = 0; i < o->nr_drives; i++)
		put_drive(put_object(drives, NULL), ngpoll_info(bench->namespaces[i]));
}

static bool empty_file(FILE *file)
{
	struct stat st;

	return file == stdout || fstat(fileno(file), &st) || !S_ISREG(st.st_mode) ||
	       !ftruncate(fileno(file), 0);
}

bool write_json(const struct bench *bench)
{
	const int style = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED |
			  JSON_C_TO_STRING_NOSLASHESCAPE;
	json_object *root, *jobs;
	unsigned int i;
	bool saved;

	if (!bench->json)
		return true;
	root = json_object_new_object();
	put(root, "fio version", string, "ngbench");
	put(root, "timestamp", int64, time(NULL));
	jobs = put_array(root, "jobs");
	for (i = 0; i < bench->options.threads; i++)
		put_job(put_object(jobs, NULL), &bench->workers[i]);
	put_run(put_object(root, "ngbench"), bench);

	saved = empty_file(bench->json) &&
		fprintf(bench->json, "%s\n", json_object_to_json_string_ext(root, style)) > 0 &&
		!fflush(bench->json);
	if (!saved)
		fprintf(stderr, "ngbench: cannot write the results to %s: %s\n",
			bench->options.json_path, strerror(errno));
	json_object_put(root);
	return saved;
}
