/* SPDX-License-Identifier: GPL-2.0 */
/* ngbench: what its parts share. */
#ifndef NGBENCH_H
#define NGBENCH_H

#include <pthread.h>

#include "clock.h"
#include "latency.h"
#include "libngpoll.h"
#include "util.h"

#define EXIT_IO_FAILED	1
#define EXIT_BAD_SETUP	2

#define NSEC_PER_MSEC	1000000ULL
#define WINDOW_MS	15

/* Bytes, or a share of each drive. */
struct extent {
	uint64_t value;
	bool in_percent;
};

struct options {
	enum ngpoll_engine engine;
	unsigned int depth, submit_batch, complete_batch, threads;
	unsigned int io_bytes;
	unsigned int read_percent;
	uint64_t ramp_ms;
	uint64_t run_ms;		/* 0: until interrupted */
	uint64_t ios;			/* for each thread; 0: no limit */
	struct extent offset, size;	/* size 0: to the end */
	uint64_t seed;
	uint32_t nonce;
	bool seed_given;
	bool polled, polled_given;
	bool fixed_buffers, register_files, register_ring, direct;
	bool sqpoll, defer_taskrun, huge_pages, pool, dedicated;
	bool random, latency, latency_detail, numa, verify, destroy_data, past_end, describe;
	const char *json_path;
	const char * const *drives;
	unsigned int nr_drives;
};

/* The part of a drive that one thread works on, in units of the I/O size. */
struct region {
	uint64_t first_lba;
	uint64_t units;
	uint64_t blocks_per_unit;
	uint64_t cursor;
	uint8_t *history;		/* for --verify with writes; see verify.c */
	const struct ngpoll_info *info;
};

enum direction { READS, WRITES, DIRECTIONS };

/* Written by one worker, and read by the main thread while it runs. */
struct counters {
	uint64_t submitted, completed, calls;
};

struct worker {
	struct counters live;
	struct bench *bench;
	struct ngpoll_queue *queue;
	struct ngpoll_ns **namespaces;
	struct region *regions;
	unsigned int nr_regions;
	unsigned int index;
	pthread_t thread;
	pid_t tid;

	/* The main thread reads the rest only after a barrier, or after the thread's end. */
	uint64_t succeeded[DIRECTIONS];
	uint64_t failed, mismatched, read_back;
	uint64_t start_ns, runtime_ns;
	struct latency latency[DIRECTIONS];
	struct latency submission, window_means;	/* for --latency-detail */
	int first_status;
	char failure[1200];		/* empty while all is well */
} __aligned(128);

struct bench {
	struct options options;
	struct ngpoll_ns **namespaces;
	struct worker *workers;
	struct clock clock;
	FILE *lines;
	FILE *json;
	uint64_t max_iops;
	pthread_t main_thread;
	pthread_barrier_t barrier;
	unsigned int running;		/* threads that are still on the workload */
	unsigned int unfinished;	/* those, and those that flush or read back */
	bool ramp_over;
	bool stop;			/* issue no more of the workload */
	bool abandon;			/* and do not read back either */
};

static inline bool writes(const struct options *options)
{
	return options->read_percent < 100;
}

/* These always have a hardware queue to themselves, and buffers that are mapped once. */
static inline bool owns_queue_and_buffers(const struct options *options)
{
	return options->engine == NGPOLL_ENGINE_BATCH || options->engine == NGPOLL_ENGINE_VFIO;
}

static inline bool uses_page_cache(const struct options *options)
{
	return !options->direct && options->engine != NGPOLL_ENGINE_URING_CMD &&
	       !owns_queue_and_buffers(options);
}

static inline bool uses_io_uring(const struct options *options)
{
	return options->engine == NGPOLL_ENGINE_URING || options->engine == NGPOLL_ENGINE_NOP ||
	       options->engine == NGPOLL_ENGINE_URING_CMD;
}

#define load_shared(variable)		__atomic_load_n(&(variable), __ATOMIC_RELAXED)
#define store_shared(variable, value)	__atomic_store_n(&(variable), value, __ATOMIC_RELAXED)

/* options.c */
void parse_options(struct options *options, int argc, char **argv);

/* setup.c */
__printf(1, 2) _Noreturn void refuse(const char *format, ...);
void *must_alloc(size_t count, size_t size);
void open_drives(struct bench *bench);
void plan_run(struct bench *bench);

/* worker.c */
void *worker_main(void *worker);

/* report.c */
void report_drives(const struct bench *bench);
void report_start(const struct bench *bench);
struct counters sum_counters(const struct bench *bench);
void report_second(struct bench *bench, struct counters *last, uint64_t elapsed_ns);
void report_end(struct bench *bench);

/* json.c */
void open_json(struct bench *bench);
bool write_json(const struct bench *bench);

#endif
