// SPDX-License-Identifier: GPL-2.0
/* ngbench's main thread: it starts the workers, keeps time and takes the signals. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "bench.h"

static struct bench bench;

/* At any exit, so that a vfio drive is shut down even after a refusal. */
static void close_drives(void)
{
	unsigned int i;

	if (!bench.namespaces || load_shared(bench.unfinished))
		return;
	for (i = 0; i < bench.options.nr_drives; i++)
		ngpoll_close(bench.namespaces[i]);
}

static const char *first_failure(void)
{
	unsigned int i;

	for (i = 0; i < bench.options.threads; i++)
		if (*bench.workers[i].failure)
			return bench.workers[i].failure;
	return NULL;
}

static void join_workers(void)
{
	unsigned int i;

	for (i = 0; i < bench.options.threads; i++)
		pthread_join(bench.workers[i].thread, NULL);
}

static void start_workers(void)
{
	unsigned int i, threads = bench.options.threads;
	const char *failure;

	bench.main_thread = pthread_self();
	bench.running = threads;
	bench.unfinished = threads;
	pthread_barrier_init(&bench.barrier, NULL, threads + 1);
	for (i = 0; i < threads; i++) {
		struct worker *w = &bench.workers[i];
		int ret = pthread_create(&w->thread, NULL, worker_main, w);

		if (ret)
			refuse("cannot start thread %u: %s. Lower -n.", i + 1, strerror(ret));
	}

	pthread_barrier_wait(&bench.barrier);
	failure = first_failure();
	if (!failure)
		report_start(&bench);
	pthread_barrier_wait(&bench.barrier);
	if (failure) {
		join_workers();
		refuse("%s", failure);
	}
}

/* Returns a user's signal, SIGUSR1 once *@threads is 0, or 0 at @deadline. */
static int wait_until(const sigset_t *signals, const unsigned int *threads, uint64_t deadline)
{
	uint64_t now;

	while (load_shared(*threads) && (now = now_ns()) < deadline) {
		uint64_t ns = MIN(deadline - now, NSEC_PER_SEC - 1);
		int signal = sigtimedwait(signals, NULL, &(struct timespec) { .tv_nsec = ns });

		if (signal > 0 && signal != SIGUSR1)
			return signal;
	}
	return load_shared(*threads) ? 0 : SIGUSR1;
}

/* Wait for the last I/Os, the flush and the read-back. Returns false if a signal cut that short. */
static bool wind_down(const sigset_t *signals)
{
	sigset_t impatient = *signals;
	bool complete;

	store_shared(bench.stop, true);
	store_shared(bench.ramp_over, true);
	complete = wait_until(signals, &bench.unfinished, UINT64_MAX) == SIGUSR1;
	if (!complete) {
		store_shared(bench.abandon, true);
		/* If the drive hangs, one more signal ends the process. */
		sigdelset(&impatient, SIGUSR1);
		pthread_sigmask(SIG_UNBLOCK, &impatient, NULL);
	}
	join_workers();
	return complete;
}

/* Returns false if the run has ended before @deadline. */
static bool runs_until(const sigset_t *signals, uint64_t deadline)
{
	int signal = wait_until(signals, &bench.running, deadline);

	if (signal && signal != SIGUSR1)
		fprintf(bench.lines, "Exiting on signal %d\n", signal);
	return !signal;
}

static void keep_time(const sigset_t *signals)
{
	uint64_t now, next, end, last_report;
	struct counters last;

	if (!runs_until(signals, now_ns() + bench.options.ramp_ms * NSEC_PER_MSEC))
		return;
	store_shared(bench.ramp_over, true);
	last = sum_counters(&bench);
	last_report = now_ns();
	end = bench.options.run_ms ? last_report + bench.options.run_ms * NSEC_PER_MSEC :
				     UINT64_MAX;
	for (next = last_report + NSEC_PER_SEC; runs_until(signals, MIN(next, end));
	     next += NSEC_PER_SEC) {
		now = now_ns();
		/* After a stall, the next deadline may be too close for a fair figure. */
		if (now - last_report > NSEC_PER_SEC / 2) {
			report_second(&bench, &last, now - last_report);
			last_report = now;
		}
		if (next >= end) {
			fputs("Exiting on timeout\n", bench.lines);
			return;
		}
	}
}

int main(int argc, char **argv)
{
	const char *failure;
	sigset_t signals;
	bool complete, saved;

	setlinebuf(stdout);
	bench.lines = stdout;
	parse_options(&bench.options, argc, argv);
	atexit(close_drives);
	open_drives(&bench);
	if (bench.options.describe) {
		report_drives(&bench);
		return EXIT_SUCCESS;
	}
	plan_run(&bench);
	open_json(&bench);

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, SIGPIPE);
	sigaddset(&signals, SIGUSR1);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	start_workers();
	keep_time(&signals);
	complete = wind_down(&signals);

	report_end(&bench);
	saved = write_json(&bench);
	failure = first_failure();
	if (!failure && !complete && bench.options.verify && writes(&bench.options))
		failure = "interrupted before all that was written had been read back";
	if (failure)
		fprintf(stderr, "ngbench: %s\n", failure);
	return failure || !saved ? EXIT_IO_FAILED : EXIT_SUCCESS;
}
