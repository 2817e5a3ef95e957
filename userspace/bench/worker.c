// SPDX-License-Identifier: GPL-2.0
/* The workload loop. Every engine runs this one, so a comparison changes only the driver. */
#include <inttypes.h>
#include <numa.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "verify.h"

/* A buffer and the I/O that uses it. Each stays with one drive, which evens out the depths. */
struct slot {
	struct ngpoll_io io;
	struct region *region;
	uint64_t started;	/* in ticks */
	uint64_t unit;
} __aligned(64);

struct loop {
	struct worker *w;
	const struct options *o;
	struct slot *slots;
	struct slot **idle, **idle_top;
	struct ngpoll_io *batch;
	struct ngpoll_completion *completions;
	struct clock clock;
	struct ngpoll_pool *pool;
	void *pool_memory;
	/* Of the one direction, unless the variant is GENERAL. */
	struct latency *latency;
	uint64_t *succeeded;
	uint64_t random;
	uint64_t left;		/* I/Os still to issue */
	bool reading_back;
	unsigned int next_region;
};

/* The loop is compiled once for each of these, so that a run pays only for what it uses. */
#define TIMED	(1U << 0)
#define GENERAL	(1U << 1)	/* anything but random I/O in one direction, unverified */

#define SPLIT_EVERY	64

/* A linear congruential generator's high bits are good, and the multiplication takes those. */
static __always_inline uint64_t random_below(uint64_t *state, uint64_t limit)
{
	*state = *state * 0xd1342543de82ef95ULL + 1;
	return (__uint128_t)*state * limit >> 64;
}

static void aim_at(struct loop *l, struct slot *slot, unsigned int region)
{
	slot->region = &l->w->regions[region];
	slot->io.ns = region;
	slot->io.blocks = slot->region->blocks_per_unit;
}

static uint64_t next_written_unit(struct loop *l, struct slot *slot)
{
	for (;; l->next_region++) {
		struct region *region = &l->w->regions[l->next_region];

		aim_at(l, slot, l->next_region);
		while (region->cursor < region->units)
			if (verify_was_written(region, region->cursor++))
				return region->cursor - 1;
	}
}

static uint64_t next_workload_unit(struct loop *l, struct slot *slot)
{
	struct region *region;
	uint64_t unit;

	/* With more drives than slots, the slots take turns. */
	if (l->o->depth < l->w->nr_regions)
		aim_at(l, slot, l->next_region++ % l->w->nr_regions);
	region = slot->region;
	unit = verify_idle_unit(region, l->o->random ? random_below(&l->random, region->units) :
						       region->cursor);
	region->cursor = unit + 1 < region->units ? unit + 1 : 0;
	return unit;
}

static void choose_general(struct loop *l, struct slot *slot)
{
	bool read = l->reading_back || random_below(&l->random, 100) < l->o->read_percent;

	slot->unit = l->reading_back ? next_written_unit(l, slot) : next_workload_unit(l, slot);
	slot->io.op = read ? NGPOLL_OP_READ : NGPOLL_OP_WRITE;
	slot->io.lba = slot->region->first_lba + slot->unit * slot->region->blocks_per_unit;
	if (l->o->verify)
		verify_begin(l->o, slot->region, slot->unit, &slot->io);
}

static __always_inline void fill_batch(struct loop *l, unsigned int count, unsigned int variant)
{
	struct slot **first = l->idle_top - count, **next;
	struct ngpoll_io *io = l->batch;
	uint64_t random = l->random;
	/* Choosing and filling general I/Os takes time that is not the drive's. */
	uint64_t now = variant == TIMED ? clock_ticks(l->clock) : 0;

	for (next = first; next < first + count; next++, io++) {
		struct slot *slot = *next;
		const struct region *region = slot->region;
		uint64_t lba;

		if (variant & GENERAL) {
			choose_general(l, slot);
			*io = slot->io;
			continue;
		}
		lba = region->first_lba +
		      random_below(&random, region->units) * region->blocks_per_unit;
		*io = slot->io;
		io->lba = lba;
		slot->io.lba = lba;
		if (variant & TIMED)
			slot->started = now;
	}
	if (!(variant & GENERAL))
		l->random = random;
	if (variant == (GENERAL | TIMED))
		for (now = clock_ticks(l->clock), next = first; next < l->idle_top; next++)
			(*next)->started = now;
	l->idle_top = first;
}

static __cold __printf(2, 3) void give_up(struct loop *l, const char *format, ...)
{
	struct worker *w = l->w;
	va_list args;

	va_start(args, format);
	if (!*w->failure)
		vsnprintf(w->failure, sizeof(w->failure), format, args);
	va_end(args);
	l->left = 0;
	store_shared(w->bench->abandon, true);
	store_shared(w->bench->stop, true);
	store_shared(w->bench->ramp_over, true);
}

static __cold noinline void note_failure(struct loop *l, const struct slot *slot, int status)
{
	char text[128];

	if (!l->w->failed++)
		l->w->first_status = status;
	give_up(l, "%s: the %s of %u blocks at block %" PRIu64 " failed with %s",
		slot->region->info->path, slot->io.op == NGPOLL_OP_READ ? "read" : "write",
		slot->io.blocks, slot->io.lba, ngpoll_status_text(status, text, sizeof(text)));
}

static void finish_general(struct loop *l, const struct slot *slot, uint64_t now)
{
	enum direction direction = slot->io.op == NGPOLL_OP_READ ? READS : WRITES;
	struct worker *w = l->w;
	char text[sizeof(w->failure)];

	if (l->reading_back)
		w->read_back++;
	else
		w->succeeded[direction]++;
	if (now)
		latency_add(&w->latency[direction], clock_ns_between(l->clock, slot->started, now),
			    1);
	if (l->o->verify &&
	    !verify_end(l->o, slot->region, slot->unit, &slot->io, text, sizeof(text))) {
		w->mismatched++;
		give_up(l, "%s", text);
	}
}

static __always_inline void record_run(struct loop *l, uint64_t started, uint64_t now,
				       unsigned int length)
{
	if (length)
		latency_add(l->latency, clock_ns_between(l->clock, started, now), length);
}

static __always_inline void finish_batch(struct loop *l, unsigned int count, unsigned int variant)
{
	const struct ngpoll_completion *c = l->completions, *end = c + count;
	uint64_t now = variant & TIMED ? clock_ticks(l->clock) : 0;
	struct slot **top = l->idle_top;
	unsigned int run_length = 0;
	struct worker *w = l->w;
	uint64_t run_started = 0;

	for (; c < end; c++) {
		struct slot *slot = (struct slot *)(uintptr_t)c->user_data;

		*top++ = slot;
		if (unlikely(c->status)) {
			note_failure(l, slot, c->status);
			count--;
		} else if (variant & GENERAL) {
			finish_general(l, slot, now);
		} else if (variant & TIMED) {
			/* I/Os that were sent together and reaped together took equally long. */
			if (unlikely(slot->started != run_started)) {
				record_run(l, run_started, now, run_length);
				run_started = slot->started;
				run_length = 0;
			}
			run_length++;
		}
	}
	l->idle_top = top;
	if (variant == TIMED)
		record_run(l, run_started, now, run_length);
	if (!(variant & GENERAL))
		*l->succeeded += count;
	if (!(variant & GENERAL) || !l->reading_back)
		store_shared(w->live.completed, w->live.completed + count);
}

static __always_inline bool issue_batch(struct loop *l, unsigned int count, unsigned int variant)
{
	struct worker *w = l->w;

	fill_batch(l, count, variant);
	if (unlikely(ngpoll_prepare(w->queue, l->batch, count) != (int)count))
		return false;
	l->left -= count;
	store_shared(w->live.submitted, w->live.submitted + count);
	return true;
}

static __cold void note_queue_failure(struct loop *l)
{
	const char *text = ngpoll_queue_error(l->w->queue);

	give_up(l, "%s", *text ? text : "the queue took only a part of a batch");
}

/* What run_loop() comes to at depth 1, where there is nothing to decide. */
static __always_inline void run_one_by_one(struct loop *l, unsigned int variant, const bool *stop)
{
	struct worker *w = l->w;

	while (l->left && !load_shared(*stop)) {
		store_shared(w->live.calls, w->live.calls + 1);
		if (unlikely(!issue_batch(l, 1, variant) ||
			     ngpoll_reap(w->queue, l->completions, 1, 1) != 1)) {
			note_queue_failure(l);
			return;
		}
		finish_batch(l, 1, variant);
	}
}

/* A submission on its own can cost a system call, so only a sample of them is timed. */
static noinline void run_in_detail(struct loop *l, const bool *stop)
{
	struct latency *all = l->latency;
	uint64_t window = clock_ticks(l->clock), before = all->count;
	double sum_before = all->sum;
	struct worker *w = l->w;

	while (l->left && !load_shared(*stop)) {
		bool split = all->count % SPLIT_EVERY == 0;
		int ret;

		store_shared(w->live.calls, w->live.calls + 1 + split);
		ret = issue_batch(l, 1, TIMED) ? 0 : -1;
		if (unlikely(split && !ret)) {
			ret = ngpoll_submit(w->queue);
			latency_add(&w->submission, clock_ns_between(l->clock, l->slots->started,
								     clock_ticks(l->clock)), 1);
		}
		if (unlikely(ret || ngpoll_reap(w->queue, l->completions, 1, 1) != 1)) {
			note_queue_failure(l);
			return;
		}
		finish_batch(l, 1, TIMED);
		if (all->count > before && clock_ns_between(l->clock, window, l->slots->started) >=
					   (int64_t)(WINDOW_MS * NSEC_PER_MSEC)) {
			latency_add(&w->window_means,
				    (all->sum - sum_before) / (all->count - before), 1);
			window = l->slots->started;
			before = all->count;
			sum_before = all->sum;
		}
	}
}

static __always_inline void run_loop(struct loop *l, unsigned int variant, const bool *stop)
{
	const unsigned int depth = l->o->depth, batch = l->o->submit_batch;
	const unsigned int complete_batch = l->o->complete_batch;
	struct ngpoll_queue *queue = l->w->queue;
	struct counters *live = &l->w->live;

	if (depth == 1 && !(variant & GENERAL)) {
		run_one_by_one(l, variant, stop);
		return;
	}
	for (;;) {
		unsigned int idle = l->idle_top - l->idle;
		unsigned int count = MIN(MIN(idle, batch), l->left);
		int ret;

		if (unlikely(load_shared(*stop))) {
			l->left = 0;
			count = 0;
		}
		if (!count && idle == depth)
			return;
		if (count && !issue_batch(l, count, variant))
			break;

		/* Wait only when there is no room for another batch. */
		store_shared(live->calls, live->calls + 1);
		if (count && idle - count >= batch)
			ret = ngpoll_submit(queue);
		else
			ret = ngpoll_reap(queue, l->completions, complete_batch, depth);
		if (unlikely(ret < 0))
			break;
		if (ret)
			finish_batch(l, ret, variant);
	}
	note_queue_failure(l);
}

static noinline void run_general(struct loop *l, const bool *stop)
{
	if (l->o->latency && !l->reading_back)
		run_loop(l, GENERAL | TIMED, stop);
	else
		run_loop(l, GENERAL, stop);
}

static noinline void run_workload(struct loop *l, uint64_t ios, const bool *stop)
{
	const struct options *o = l->o;

	l->left = ios ?: UINT64_MAX;
	l->latency = &l->w->latency[o->read_percent ? READS : WRITES];
	l->succeeded = &l->w->succeeded[o->read_percent ? READS : WRITES];
	if (!o->random || o->verify || o->read_percent % 100 || o->depth < l->w->nr_regions)
		run_general(l, stop);
	else if (o->latency_detail)
		run_in_detail(l, stop);
	else if (o->latency)
		run_loop(l, TIMED, stop);
	else
		run_loop(l, 0, stop);
}

/* Returns how many writes it has left out of the counts. */
static uint64_t ramp(struct loop *l)
{
	struct worker *w = l->w;
	uint64_t written;

	run_workload(l, 0, &w->bench->ramp_over);
	written = w->succeeded[WRITES];
	memset(w->succeeded, 0, sizeof(w->succeeded));
	memset(w->latency, 0, sizeof(w->latency));
	memset(&w->submission, 0, sizeof(w->submission));
	memset(&w->window_means, 0, sizeof(w->window_means));
	return written;
}

static void read_back(struct loop *l)
{
	struct region *region;
	uint64_t unit;

	l->reading_back = true;
	l->next_region = 0;
	l->left = 0;
	for (region = l->w->regions; region < l->w->regions + l->w->nr_regions; region++) {
		region->cursor = 0;
		for (unit = 0; unit < region->units; unit++)
			l->left += verify_was_written(region, unit);
	}
	run_general(l, &l->w->bench->abandon);
}

static unsigned int queue_flags(const struct options *o)
{
	return (o->polled ? NGPOLL_QUEUE_POLLED : 0) |
	       (o->fixed_buffers ? NGPOLL_QUEUE_REGISTER_BUFFER : 0) |
	       (o->register_files ? NGPOLL_QUEUE_REGISTER_FILES : 0) |
	       (o->register_ring ? NGPOLL_QUEUE_REGISTER_RING : 0) |
	       (o->sqpoll ? NGPOLL_QUEUE_SQPOLL : 0) |
	       (o->defer_taskrun ? NGPOLL_QUEUE_DEFER_TASKRUN : 0) |
	       (o->dedicated ? NGPOLL_QUEUE_DEDICATED : 0) |
	       (o->huge_pages ? NGPOLL_QUEUE_HUGE_PAGES : 0);
}

/* Room for an I/O and its metadata on any of the thread's drives. */
static size_t slot_bytes(const struct worker *w)
{
	size_t metadata = 0;
	unsigned int i;

	for (i = 0; i < w->nr_regions; i++)
		metadata = MAX(metadata,
			       w->regions[i].blocks_per_unit * w->regions[i].info->metadata_size);
	/* Starting each on a page keeps it within the in-tree driver's limit on segments. */
	return w->bench->options.io_bytes + roundup(metadata, getpagesize());
}

/* Returns NULL after a failure. */
static char *attach_pool(struct loop *l, size_t bytes)
{
	struct ngpoll_error error;

	if (posix_memalign(&l->pool_memory, getpagesize(), bytes))
		give_up(l, "cannot allocate %s. Lower the depth or the I/O size.", SIZE(bytes));
	else if (ngpoll_pool_create(&l->pool, &error) ||
		 ngpoll_register(l->pool, l->pool_memory, bytes, &error))
		give_up(l, "%s", error.text);
	else if (ngpoll_queue_attach(l->w->queue, l->pool))
		give_up(l, "%s", ngpoll_queue_error(l->w->queue));
	else
		return l->pool_memory;
	return NULL;
}

static void set_up(struct loop *l)
{
	const struct options *o = l->o;
	struct worker *w = l->w;
	size_t bytes = o->depth * slot_bytes(w);
	struct ngpoll_queue_options options = {
		.size = sizeof(options),
		.flags = queue_flags(o),
		.depth = o->depth,
		.max_io_bytes = o->io_bytes,
		.buffer_bytes = o->pool ? 0 : bytes,
	};
	int node = w->regions[0].info->numa_node;
	struct ngpoll_error error;
	unsigned int i;
	char *buffer;

	/* First, so that the memory comes from that node too. */
	if (o->numa && node >= 0 && !numa_run_on_node(node))
		numa_set_preferred(node);
	if (ngpoll_queue_create(w->namespaces, w->nr_regions, &options, &w->queue, &error)) {
		give_up(l, "%s", error.text);
		return;
	}
	buffer = o->pool ? attach_pool(l, bytes) : ngpoll_queue_buffer(w->queue);
	if (!buffer)
		return;
	fill_random(&l->random, sizeof(l->random), o->seed + ((uint64_t)w->index << 32));
	if (writes(o))
		fill_random(buffer, bytes, l->random);

	l->slots = must_alloc(o->depth, sizeof(*l->slots));
	l->idle = must_alloc(o->depth, sizeof(*l->idle));
	l->batch = must_alloc(o->submit_batch, sizeof(*l->batch));
	l->completions = must_alloc(o->depth, sizeof(*l->completions));
	l->idle_top = l->idle + o->depth;
	for (i = 0; i < o->depth; i++) {
		struct slot *slot = &l->slots[i];

		slot->io.user_data = (uintptr_t)slot;
		slot->io.buffer = buffer + i * (bytes / o->depth);
		slot->io.op = o->read_percent ? NGPOLL_OP_READ : NGPOLL_OP_WRITE;
		aim_at(l, slot, i % w->nr_regions);
		l->idle[i] = slot;
	}
}

static void count_down(struct bench *bench, unsigned int *threads)
{
	if (!__atomic_sub_fetch(threads, 1, __ATOMIC_RELEASE))
		pthread_kill(bench->main_thread, SIGUSR1);
}

void *worker_main(void *worker)
{
	struct worker *w = worker;
	struct bench *bench = w->bench;
	struct loop l = { .w = w, .o = &bench->options, .clock = bench->clock };
	uint64_t ramp_writes = 0;

	w->tid = gettid();
	/* With a table of its own, a system call takes no reference on its file. */
	unshare(CLONE_FILES);
	set_up(&l);
	/* Between the two, the main thread sees whether every queue could be made. */
	pthread_barrier_wait(&bench->barrier);
	pthread_barrier_wait(&bench->barrier);

	if (l.o->ramp_ms && !load_shared(bench->abandon))
		ramp_writes = ramp(&l);
	w->start_ns = now_ns();
	if (!load_shared(bench->abandon))
		run_workload(&l, l.o->ios, &bench->stop);
	w->runtime_ns = now_ns() - w->start_ns;
	count_down(bench, &bench->running);

	if ((ramp_writes || w->succeeded[WRITES]) && ngpoll_flush(w->queue))
		give_up(&l, "%s", ngpoll_queue_error(w->queue));
	if (l.o->verify && writes(l.o) && !load_shared(bench->abandon))
		read_back(&l);
	ngpoll_queue_destroy(w->queue);
	count_down(bench, &bench->unfinished);
	ngpoll_pool_destroy(l.pool);
	free(l.pool_memory);
	free(l.completions);
	free(l.batch);
	free(l.idle);
	free(l.slots);
	return NULL;
}
