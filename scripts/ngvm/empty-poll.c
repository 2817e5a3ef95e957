// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: empty-poll ENGINE DRIVE
 * Prints the nanoseconds that one poll takes while a throttled drive holds one read.
 */
#include <err.h>
#include <stdlib.h>

#include "libngpoll.h"
#include "util.h"

#define POLLS	2000

int main(int argc, char **argv)
{
	struct ngpoll_queue_options options = {
		.size = sizeof(options),
		.flags = NGPOLL_QUEUE_POLLED | NGPOLL_QUEUE_REGISTER_BUFFER |
			 NGPOLL_QUEUE_REGISTER_FILES | NGPOLL_QUEUE_REGISTER_RING |
			 NGPOLL_QUEUE_DEFER_TASKRUN,
		.depth = 1,
		.max_io_bytes = 4096,
		.buffer_bytes = 4096,
	};
	struct ngpoll_io io = { .op = NGPOLL_OP_READ, .blocks = 1 };
	uint64_t round, start, best = UINT64_MAX;
	struct ngpoll_completion completion;
	struct ngpoll_queue *queue;
	struct ngpoll_error error;
	struct ngpoll_ns *ns;
	unsigned int i;

	if (argc != 3)
		errx(EXIT_FAILURE, "usage: empty-poll ENGINE DRIVE");
	if (ngpoll_open(argv[2], ngpoll_engine_by_name(argv[1]), 0, &ns, &error) ||
	    ngpoll_queue_create(&ns, 1, &options, &queue, &error))
		errx(EXIT_FAILURE, "%s", error.text);
	io.buffer = ngpoll_queue_buffer(queue);
	/* A throttle lets the first read through, and makes the second wait. */
	if (ngpoll_prepare(queue, &io, 1) != 1 || ngpoll_reap(queue, &completion, 1, 1) != 1 ||
	    ngpoll_prepare(queue, &io, 1) != 1 || ngpoll_submit(queue))
		errx(EXIT_FAILURE, "%s", ngpoll_queue_error(queue));

	/* The best round is one that no timer interrupt fell into. */
	for (round = 0; round < 3; round++) {
		uint64_t elapsed;

		start = now_ns();
		for (i = 0; i < POLLS; i++)
			if (ngpoll_reap(queue, &completion, 0, 1))
				errx(EXIT_FAILURE, "the read ended too soon; use a slower drive");
		elapsed = now_ns() - start;
		best = MIN(best, elapsed);
	}
	printf("%.1f\n", (double)best / POLLS);
	ngpoll_queue_destroy(queue);
	ngpoll_close(ns);
	return EXIT_SUCCESS;
}
