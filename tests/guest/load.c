// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: load DRIVE LEDGER PATH...
 *
 * A thread for each path writes and reads its own part of a drive with 512-byte blocks.
 * The ledger file records what was sent and what was acknowledged, and outlives the
 * process. It prints "running" once every path works. After SIGINT each path must work
 * some more, unless its drive has gone; then each prints its name and its failures.
 */
#include <errno.h>
#include <libngpoll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>

#include "raw.h"

#define SECTOR		512
#define CHUNK		4096
#define CHUNKS		32	/* for each path */
#define DEPTH		8
#define BUFFERS		(4 * DEPTH)
#define POISON		0xa5
#define PROOF		64	/* successes that show that a path works */
#define MAX_FAILURES	8
#define DEAD_DISK	256	/* failures in a row: a disk has no errno that says it has gone */

#define POLLED		(NGPOLL_QUEUE_POLLED | NGPOLL_QUEUE_REGISTER_BUFFER)

static const struct kind {
	const char *name;
	enum ngpoll_engine engine;
	unsigned int flags;
} kinds[] = {
	{ "ioctl", NGPOLL_ENGINE_AUTO, 0 },
	{ "irq", NGPOLL_ENGINE_URING_CMD, 0 },
	{ "poll", NGPOLL_ENGINE_URING_CMD, POLLED | NGPOLL_QUEUE_DEFER_TASKRUN },
	{ "dedicated", NGPOLL_ENGINE_URING_CMD, POLLED | NGPOLL_QUEUE_DEDICATED },
	{ "dedicated-irq", NGPOLL_ENGINE_URING_CMD, NGPOLL_QUEUE_DEDICATED },
	{ "batch", NGPOLL_ENGINE_BATCH, POLLED },
	{ "batch-irq", NGPOLL_ENGINE_BATCH, 0 },
	{ "vfio", NGPOLL_ENGINE_VFIO, POLLED },
	{ "block", NGPOLL_ENGINE_LIBAIO, 0 },
	{ "block-poll", NGPOLL_ENGINE_URING, POLLED },
};

/* Each sector of a chunk holds a version from @acknowledged to @sent. */
struct record {
	uint32_t acknowledged, sent;
};

struct path {
	const struct kind *kind;
	pthread_t thread;
	struct ngpoll_queue *queue;
	struct ngpoll_pool *pool;
	int fd;
	char *memory;
	unsigned int first_chunk, seed, in_flight, next_buffer;
	struct {
		bool busy, writes;
		unsigned int chunk;
		struct iovec vectors[2];
	} commands[BUFFERS];
	bool busy[CHUNKS], gone;
	unsigned long successes, failures_in_a_row;
	struct {
		int status;
		unsigned long count;
	} failures[MAX_FAILURES];
};

static struct record *ledger;
static pthread_barrier_t all_work;
static const char *drive;
static bool stopping;

static uint64_t word_of(unsigned int chunk, uint32_t version)
{
	return version ? (uint64_t)version << 32 | chunk : 0;
}

static void check_data(const struct path *p, unsigned int chunk, const uint64_t *words)
{
	const uint64_t *sector;

	for (sector = words; sector < words + CHUNK / 8; sector += SECTOR / 8) {
		uint32_t version = *sector >> 32;

		if (version < ledger[chunk].acknowledged || version > ledger[chunk].sent ||
		    *sector != word_of(chunk, version) || memcmp(sector, sector + 1, SECTOR - 8))
			errx(EXIT_FAILURE, "%s: chunk %u holds %#lx, and not a version from %u to %u",
			     p->kind->name, chunk, *sector, ledger[chunk].acknowledged,
			     ledger[chunk].sent);
	}
}

static void count_failure(struct path *p, int status)
{
	unsigned int i = 0;

	if (++p->failures_in_a_row >= DEAD_DISK && strstr(p->kind->name, "block"))
		status = -ENODEV;
	while (p->failures[i].count && p->failures[i].status != status)
		must(++i < MAX_FAILURES);
	p->failures[i].status = status;
	p->failures[i].count++;
	p->gone |= status == -ENODEV || p->kind->engine == NGPOLL_ENGINE_VFIO;
}

static void ended(struct path *p, uint64_t buffer, int status)
{
	void *data = p->memory + buffer * CHUNK;
	unsigned int chunk;

	if (buffer >= BUFFERS || !p->commands[buffer].busy)
		errx(EXIT_FAILURE, "%s: command %#lx completed twice", p->kind->name, buffer);
	chunk = p->commands[buffer].chunk;
	if (status)
		count_failure(p, status);
	else if (p->commands[buffer].writes)
		ledger[chunk].acknowledged = ledger[chunk].sent;
	else
		check_data(p, chunk, data);
	p->successes += !status;
	if (!status)
		p->failures_in_a_row = 0;
	p->commands[buffer].busy = false;
	p->busy[chunk % CHUNKS] = false;
	p->in_flight--;
	memset(data, POISON, CHUNK);
}

static void check_untouched(const struct path *p, unsigned int buffer)
{
	const unsigned char *data = (void *)(p->memory + buffer * CHUNK);

	if (*data != POISON || memcmp(data, data + 1, CHUNK - 1))
		errx(EXIT_FAILURE, "%s: a buffer changed after its command had ended",
		     p->kind->name);
}

static void send_by_ioctl(struct path *p, const struct ngpoll_io *io)
{
	struct nvme_uring_cmd fields = block_cmd(io->op, io->lba, io->buffer, CHUNK);
	struct nvme_passthru_cmd cmd;
	int status;

	memcpy(&cmd, &fields, sizeof(cmd));
	status = ioctl(p->fd, NVME_IOCTL_IO_CMD, &cmd);
	ended(p, io->user_data, status < 0 ? -errno : status);
}

/* The drive gets a chunk's last sector first, which a check of each sector does not mind. */
static int prepare_vectored(struct path *p, const struct ngpoll_io *io)
{
	struct iovec *vectors = p->commands[io->user_data].vectors;

	vectors[0] = (struct iovec) { (char *)io->buffer + CHUNK - SECTOR, SECTOR };
	vectors[1] = (struct iovec) { io->buffer, CHUNK - SECTOR };
	return ngpoll_prepare_vectored(p->queue, &(struct ngpoll_vectored_io) {
		io->user_data, io->lba, vectors, io->blocks, io->ns, io->op, 2,
	}, 1);
}

static void start(struct path *p, unsigned int index, bool writes)
{
	unsigned int buffer, i, chunk = p->first_chunk + index;
	struct ngpoll_io io;
	uint64_t *words;

	do
		buffer = p->next_buffer++ % BUFFERS;
	while (p->commands[buffer].busy);
	check_untouched(p, buffer);
	words = (void *)(p->memory + buffer * CHUNK);
	ledger[chunk].sent += writes;
	for (i = 0; writes && i < CHUNK / 8; i++)
		words[i] = word_of(chunk, ledger[chunk].sent);
	p->commands[buffer] = (typeof(*p->commands)) {
		.busy = true, .writes = writes, .chunk = chunk
	};
	p->busy[index] = true;
	p->in_flight++;

	io = (struct ngpoll_io) {
		.user_data = buffer, .lba = chunk * (CHUNK / SECTOR), .buffer = words,
		.blocks = CHUNK / SECTOR, .op = writes ? NGPOLL_OP_WRITE : NGPOLL_OP_READ,
	};
	if (!p->queue)
		send_by_ioctl(p, &io);
	else if ((p->pool && buffer % 2 ? prepare_vectored(p, &io) :
					  ngpoll_prepare(p->queue, &io, 1)) != 1)
		errx(EXIT_FAILURE, "%s: %s", p->kind->name, ngpoll_queue_error(p->queue));
}

static void reap(struct path *p, unsigned int at_least)
{
	struct ngpoll_completion done[DEPTH];
	int i, count = 0;

	/* A timed wait kicks only if the driver says that there is news, and so tests that. */
	if (p->in_flight && p->pool && p->next_buffer % 2)
		count = ngpoll_reap_within(p->queue, done, at_least, DEPTH, -1);
	else if (p->in_flight)
		count = ngpoll_reap(p->queue, done, at_least, DEPTH);
	if (count < 0)
		errx(EXIT_FAILURE, "%s: %s", p->kind->name, ngpoll_queue_error(p->queue));
	for (i = 0; i < count; i++)
		ended(p, done[i].user_data, done[i].status);
}

static void step(struct path *p)
{
	unsigned int index = rand_r(&p->seed) % CHUNKS;

	if (!p->busy[index])
		start(p, index, rand_r(&p->seed) % 4);
	if (p->in_flight == DEPTH)
		reap(p, 1);
}

static void prove(struct path *p)
{
	unsigned long goal = p->successes + PROOF;

	while (!p->gone && p->successes < goal)
		step(p);
}

static struct ngpoll_ns *set_up(struct path *p)
{
	struct ngpoll_queue_options options = {
		.size = sizeof(options), .flags = p->kind->flags, .depth = DEPTH,
		.max_io_bytes = CHUNK, .buffer_bytes = BUFFERS * CHUNK,
	};
	struct ngpoll_error error;
	struct ngpoll_ns *ns;

	if (p->kind->engine == NGPOLL_ENGINE_AUTO) {
		p->fd = open_node(drive);
		p->memory = map_memory(NULL, BUFFERS * CHUNK, POISON);
		return NULL;
	}
	if (ngpoll_open(drive, p->kind->engine, NGPOLL_OPEN_WRITE | NGPOLL_OPEN_SHARED, &ns,
			&error) ||
	    ngpoll_queue_create(&ns, 1, &options, &p->queue, &error))
		errx(EXIT_FAILURE, "%s: %s", p->kind->name, error.text);
	p->memory = memset(ngpoll_queue_buffer(p->queue), POISON, BUFFERS * CHUNK);
	if (p->kind->engine == NGPOLL_ENGINE_BATCH || p->kind->engine == NGPOLL_ENGINE_VFIO) {
		p->memory = map_memory(NULL, BUFFERS * CHUNK, POISON);
		must(!ngpoll_pool_create(&p->pool, NULL));
		must(!ngpoll_queue_attach(p->queue, p->pool));
		must(!ngpoll_register(p->pool, p->memory, BUFFERS * CHUNK, NULL));
	}
	return ns;
}

static void *run(void *path)
{
	struct path *p = path;
	struct ngpoll_ns *ns = set_up(p);
	unsigned int i;

	prove(p);
	pthread_barrier_wait(&all_work);
	while (!p->gone && !__atomic_load_n(&stopping, __ATOMIC_RELAXED))
		step(p);
	prove(p);
	reap(p, DEPTH);
	for (i = 0; i < CHUNKS && !p->gone; i++) {
		start(p, i, false);
		reap(p, i % DEPTH == DEPTH - 1 ? DEPTH : 0);
	}
	reap(p, DEPTH);
	for (i = 0; i < BUFFERS; i++)
		check_untouched(p, i);
	if (ns) {
		ngpoll_queue_destroy(p->queue);
		ngpoll_close(ns);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static struct path paths[ARRAY_SIZE(kinds)];
	const size_t ledger_bytes = ARRAY_SIZE(kinds) * CHUNKS * sizeof(*ledger);
	int fd, i, number, count = argc - 3;
	sigset_t interrupt;

	must(count > 0 && count <= (int)ARRAY_SIZE(paths));
	drive = argv[1];
	fd = open(argv[2], O_RDWR | O_CREAT, 0600);
	must(fd >= 0 && !ftruncate(fd, ledger_bytes));
	ledger = mmap(NULL, ledger_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	must(ledger != MAP_FAILED);
	sigemptyset(&interrupt);
	sigaddset(&interrupt, SIGINT);
	must(!pthread_sigmask(SIG_BLOCK, &interrupt, NULL));
	must(!pthread_barrier_init(&all_work, NULL, count + 1));

	for (i = 0; i < count; i++) {
		for (number = 0; strcmp(argv[3 + i], kinds[number].name); number++)
			must(number + 1 < (int)ARRAY_SIZE(kinds));
		paths[i].kind = &kinds[number];
		paths[i].first_chunk = number * CHUNKS;
		paths[i].seed = number;
		must(!pthread_create(&paths[i].thread, NULL, run, &paths[i]));
	}
	pthread_barrier_wait(&all_work);
	puts("running");
	fflush(stdout);
	must(!sigwait(&interrupt, &number));
	__atomic_store_n(&stopping, true, __ATOMIC_RELAXED);

	for (i = 0; i < count; i++) {
		const struct path *p = &paths[i];

		must(!pthread_join(p->thread, NULL));
		printf("%s", p->kind->name);
		for (number = 0; number < MAX_FAILURES && p->failures[number].count; number++)
			printf(" %d:%lu", p->failures[number].status, p->failures[number].count);
		putchar('\n');
	}
	return 0;
}
