// SPDX-License-Identifier: GPL-2.0
/* Usage: library-cases CASE ENGINE DRIVE QUEUE-FLAGS. What ngbench never asks of libngpoll. */
#include <errno.h>

#include "libngpoll.h"
#include "raw.h"

#define HUGE_PAGE	(2UL << 20)
#define HUGE_PAGES	4
#define IO_BYTES	16384
#define DEPTH		4

static struct ngpoll_queue *queue;
static struct ngpoll_ns *ns;
static char *buffer;

static void create_queue(unsigned int flags, size_t bytes)
{
	struct ngpoll_queue_options options = {
		.size = sizeof(options),
		.flags = flags,
		.depth = DEPTH,
		.max_io_bytes = IO_BYTES,
		.buffer_bytes = bytes,
	};
	struct ngpoll_error error;

	if (ngpoll_queue_create(&ns, 1, &options, &queue, &error))
		errx(EXIT_FAILURE, "%s", error.text);
	buffer = ngpoll_queue_buffer(queue);
}

static int transfer(enum ngpoll_op op, uint64_t lba, char *memory)
{
	struct ngpoll_io io = {
		.user_data = ~lba,
		.op = op,
		.lba = lba,
		.blocks = IO_BYTES / ngpoll_info(ns)->block_size,
		.buffer = memory,
	};
	struct ngpoll_completion completion;

	must(ngpoll_prepare(queue, &io, 1) == 1);
	must(ngpoll_reap(queue, &completion, 1, 1) == 1 && completion.user_data == ~lba);
	return completion.status;
}

static uint64_t frame_of(const void *memory)
{
	int pagemap = open("/proc/self/pagemap", O_RDONLY);
	uint64_t entry;

	must(pread(pagemap, &entry, sizeof(entry), (uintptr_t)memory / 4096 * sizeof(entry)) > 0);
	close(pagemap);
	return entry & ((1ULL << 55) - 1);
}

/* Returns a place where two of a new queue's huge pages meet that are apart in memory, or NULL. */
static char *find_seam(unsigned int flags)
{
	char *seam;

	create_queue(flags | NGPOLL_QUEUE_HUGE_PAGES, HUGE_PAGES * HUGE_PAGE);
	for (seam = buffer + HUGE_PAGE; seam < buffer + HUGE_PAGES * HUGE_PAGE; seam += HUGE_PAGE)
		if (frame_of(seam - 1) + 1 != frame_of(seam))
			return seam;
	ngpoll_queue_destroy(queue);
	return NULL;
}

/* Write blocks 0 on from across a seam, and read them back across it at another offset. */
static void across_huge_pages(unsigned int flags)
{
	/* Freed pages are handed out last first, so a second try gets them in reverse. */
	char *seam = find_seam(flags) ?: find_seam(flags);
	char *from = seam - 6000, *to = seam - 9000;
	unsigned int i;

	must(seam);
	for (i = 0; i < IO_BYTES; i++)
		from[i] = i % 251;
	must(!transfer(NGPOLL_OP_WRITE, 0, from));
	memset(seam - IO_BYTES, 0, 2 * IO_BYTES);
	must(!transfer(NGPOLL_OP_READ, 0, to));
	for (i = 0; i < IO_BYTES; i++)
		must(to[i] == (char)(i % 251));
	must(!to[-1] && !to[IO_BYTES]);
}

static void print_refusal(const char *name, struct ngpoll_io io)
{
	int ret = ngpoll_prepare(queue, &io, 1);

	printf("%s|%d|%s\n", name, ret, ngpoll_queue_error(queue));
}

static void bad_ios(unsigned int flags)
{
	struct ngpoll_io good[DEPTH + 1], io;
	struct ngpoll_completion done[DEPTH + 1];
	unsigned int i;

	create_queue(flags, IO_BYTES);
	for (i = 0; i <= DEPTH; i++)
		good[i] = (struct ngpoll_io) {
			.op = NGPOLL_OP_READ, .blocks = 1, .buffer = buffer,
		};

#define refusal(name, field, value) (io = good[0], io.field = (value), print_refusal(name, io))
	refusal("odd", buffer, buffer + 1);
	refusal("null", buffer, NULL);
	if (ngpoll_info(ns)->engine == NGPOLL_ENGINE_BATCH ||
	    ngpoll_info(ns)->engine == NGPOLL_ENGINE_VFIO) {
		refusal("before", buffer, buffer - 512);
		refusal("after", buffer, buffer + IO_BYTES - 256);
	}
	refusal("empty", blocks, 0);
	refusal("long", blocks, IO_BYTES / 512 + 1);
	refusal("namespace", ns, 1);
	refusal("operation", op, 9);
	refusal("write", op, NGPOLL_OP_WRITE);

	must(ngpoll_prepare(queue, good, DEPTH + 1) == DEPTH);
	print_refusal("full", good[0]);
	must(ngpoll_reap(queue, done, DEPTH + 1, DEPTH + 1) == DEPTH);
	must(ngpoll_reap(queue, done, 1, 1) == 0);
	/* Its byte offset would wrap around to 0. */
	must(transfer(NGPOLL_OP_READ, 1ULL << 55, buffer));
}

int main(int argc, char **argv)
{
	struct ngpoll_error error;
	bool writes;

	must(argc == 5);
	writes = !strcmp(argv[1], "across-huge-pages");
	if (ngpoll_open(argv[3], ngpoll_engine_by_name(argv[2]), writes ? NGPOLL_OPEN_WRITE : 0,
			&ns, &error))
		errx(EXIT_FAILURE, "%s", error.text);
	(writes ? across_huge_pages : bad_ios)(strtoul(argv[4], NULL, 0));
	ngpoll_queue_destroy(queue);
	ngpoll_close(ns);
	return 0;
}
