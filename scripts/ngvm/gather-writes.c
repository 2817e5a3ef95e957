// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: gather-writes DRIVE
 * Writes 4 KiB from four places in a pool through the batch ring, as ngbench would read: at random,
 * at depth 128 and in batches of 32. It destroys the drive's data, and runs until it is killed.
 */
#include <err.h>
#include <stdlib.h>

#include "libngpoll.h"
#include "util.h"

#define DEPTH		128
#define BATCH		32
#define IO_BYTES	4096
#define VECTORS		4

static char memory[VECTORS][DEPTH][IO_BYTES / VECTORS] __aligned(4096);
static struct iovec vectors[DEPTH][VECTORS];

static struct ngpoll_queue *create_queue(struct ngpoll_ns *ns)
{
	struct ngpoll_queue_options options = {
		.size = sizeof(options), .flags = NGPOLL_QUEUE_POLLED,
		.depth = DEPTH, .max_io_bytes = IO_BYTES,
	};
	struct ngpoll_queue *queue;
	struct ngpoll_error error;
	struct ngpoll_pool *pool;

	if (ngpoll_pool_create(&pool, &error) ||
	    ngpoll_register(pool, memory, sizeof(memory), &error) ||
	    ngpoll_queue_create(&ns, 1, &options, &queue, &error))
		errx(EXIT_FAILURE, "%s", error.text);
	if (ngpoll_queue_attach(queue, pool))
		errx(EXIT_FAILURE, "%s", ngpoll_queue_error(queue));
	return queue;
}

static _Noreturn void run(struct ngpoll_queue *queue, uint32_t blocks, uint64_t places)
{
	struct ngpoll_vectored_io batch[BATCH];
	struct ngpoll_completion done[DEPTH];
	uint64_t random = 1, idle[DEPTH];
	int i, ret, nr_idle;

	for (nr_idle = 0; nr_idle < DEPTH; nr_idle++)
		idle[nr_idle] = nr_idle;
	for (i = 0; i < BATCH; i++)
		batch[i] = (struct ngpoll_vectored_io) {
			.op = NGPOLL_OP_WRITE, .blocks = blocks, .count = VECTORS,
		};
	for (;;) {
		for (i = 0; i < BATCH; i++) {
			uint64_t slot = idle[--nr_idle];

			random = random * 0xd1342543de82ef95ULL + 1;
			batch[i].lba = (uint64_t)((__uint128_t)random * places >> 64) * blocks;
			batch[i].user_data = slot;
			batch[i].vectors = vectors[slot];
		}
		ret = ngpoll_prepare_vectored(queue, batch, BATCH) != BATCH ? -1 :
		      nr_idle >= BATCH ? ngpoll_submit(queue) :
					 ngpoll_reap(queue, done, BATCH, DEPTH);
		if (ret < 0)
			errx(EXIT_FAILURE, "%s", ngpoll_queue_error(queue));
		for (i = 0; i < ret; i++) {
			if (done[i].status)
				errx(EXIT_FAILURE, "a write failed with status %d", done[i].status);
			idle[nr_idle++] = done[i].user_data;
		}
	}
}

int main(int argc, char **argv)
{
	struct ngpoll_error error;
	struct ngpoll_ns *ns;
	uint32_t blocks;
	unsigned int i;

	if (argc != 2)
		errx(EXIT_FAILURE, "usage: gather-writes DRIVE");
	if (ngpoll_open(argv[1], NGPOLL_ENGINE_BATCH, NGPOLL_OPEN_WRITE, &ns, &error))
		errx(EXIT_FAILURE, "%s", error.text);
	for (i = 0; i < DEPTH * VECTORS; i++)
		vectors[i / VECTORS][i % VECTORS] = (struct iovec) {
			memory[i % VECTORS][i / VECTORS], IO_BYTES / VECTORS,
		};
	blocks = IO_BYTES / ngpoll_info(ns)->block_size;
	run(create_queue(ns), blocks, ngpoll_info(ns)->blocks / blocks);
}
