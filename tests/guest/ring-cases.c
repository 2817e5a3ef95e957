// SPDX-License-Identifier: GPL-2.0
/* Usage: ring-cases CASE NODE RING-KIND [COUNT]. Situations that take more than one command. */
#include <errno.h>
#include <pthread.h>

#include "raw.h"

static struct io_uring ring;
static unsigned int flags, count;
static int fd;

static void queue_reads(struct io_uring *to, unsigned int reads, bool fixed, uint32_t bytes)
{
	char *buffer = map_memory(NULL, bytes, 0);
	unsigned int lba;

	must(!io_uring_queue_init(reads, to, flags));
	if (fixed)
		register_memory(to, buffer, bytes);
	for (lba = 0; lba < reads; lba++)
		queue_cmd(to, fd, block_cmd(OP_READ, lba, buffer, bytes), fixed);
	must(io_uring_submit(to) == (int)reads);
}

/* Read blocks 0 to COUNT - 1 in one submission, and print each result. */
static void burst(void)
{
	unsigned int i;

	queue_reads(&ring, count, true, 512);
	fputs("submitted\n", stderr);
	for (i = 0; i < count; i++)
		printf("%d\n", next_result(&ring, NULL));
}

/* Leave COUNT reads with pinned pages in flight, and exit. */
static void abandon(void)
{
	queue_reads(&ring, count, false, 8192);
	/* A kernel submission thread takes them in its own time. */
	while (io_uring_sq_ready(&ring))
		usleep(1000);
}

static void abandon_by_exec(void)
{
	abandon();
	must(!execlp("true", "true", NULL));
}

/* A ring that fills the queue and never reaps must not hold up another. */
static void idle_ring(void)
{
	struct io_uring idle;
	unsigned int i;

	queue_reads(&idle, count, true, 512);
	queue_reads(&ring, count, true, 512);
	for (i = 0; i < count; i++)
		must(!next_result(&ring, NULL));
	for (i = 0; i < count; i++)
		must(!next_result(&idle, NULL));
}

/* New memory at a registered buffer's address is not that buffer. */
static void remap(void)
{
	const size_t bytes = 16384;
	char *drive_data = map_memory(NULL, bytes, 'd'), *untouched = map_memory(NULL, bytes, 'n');
	char *buffer = map_memory(NULL, bytes, 'o');

	must(!io_uring_queue_init(4, &ring, flags));
	queue_cmd(&ring, fd, block_cmd(OP_WRITE, 0, drive_data, bytes), false);
	must(!next_result(&ring, NULL));
	register_memory(&ring, buffer, bytes);
	queue_cmd(&ring, fd, block_cmd(OP_READ, 0, buffer, bytes), true);
	must(!next_result(&ring, NULL) && !memcmp(buffer, drive_data, bytes));

	map_memory(buffer, bytes, 'n');
	queue_cmd(&ring, fd, block_cmd(OP_READ, 0, buffer, bytes), true);
	must(!next_result(&ring, NULL) && !memcmp(buffer, untouched, bytes));

	must(!io_uring_unregister_buffers(&ring));
	register_memory(&ring, buffer, bytes);
	queue_cmd(&ring, fd, block_cmd(OP_READ, 0, buffer, bytes), true);
	must(!next_result(&ring, NULL) && !memcmp(buffer, drive_data, bytes));
}

static bool stop_scribbling;

static void *scribble_on_entry(void *entry)
{
	struct nvme_uring_cmd *cmd = entry;
	uint32_t *words[] = { &cmd->nsid, &cmd->data_len, &cmd->cdw12 };
	static const uint32_t values[] = { 1, 2, 15, 512, 8192 };
	unsigned int seed = 1;

	while (!__atomic_load_n(&stop_scribbling, __ATOMIC_RELAXED)) {
		uint32_t *word = words[rand_r(&seed) % ARRAY_SIZE(words)], was = *word;

		__atomic_store_n(word, values[rand_r(&seed) % ARRAY_SIZE(values)],
				 __ATOMIC_RELAXED);
		if (rand_r(&seed) % 4096 == 0)
			sched_yield();
		__atomic_store_n(word, was, __ATOMIC_RELAXED);
	}
	return NULL;
}

/* Rewrite the ring's one entry during COUNT reads. Prints how many succeeded and were refused. */
static void scribble_during_reads(bool fixed)
{
	char *buffer = map_memory(NULL, 16384, 'g'), *guard = map_memory(NULL, 16384, 'g');
	size_t reach = fixed ? 512 : 8192;
	unsigned int i, succeeded = 0, refused = 0;
	pthread_t thread;

	must(!io_uring_queue_init(1, &ring, flags));
	register_memory(&ring, buffer, 512);
	must(!pthread_create(&thread, NULL, scribble_on_entry, ring.sq.sqes->cmd));
	for (i = 0; i < count; i++) {
		int res;

		queue_cmd(&ring, fd, block_cmd(OP_READ, 0, buffer, 512), fixed);
		res = next_result(&ring, NULL);
		succeeded += !res;
		refused += res < 0;
	}
	__atomic_store_n(&stop_scribbling, true, __ATOMIC_RELAXED);
	must(!pthread_join(thread, NULL));
	must(!memcmp(buffer + reach, guard, 16384 - reach));
	printf("%u %u\n", succeeded, refused);
}

static void scribble(void)
{
	scribble_during_reads(true);
}

static void scribble_unregistered(void)
{
	scribble_during_reads(false);
}

/* Print the result of a read of one block, for each of some single vectors. */
static void vectors(void)
{
	char *buffer = map_memory(NULL, 8192, 0);
	struct iovec cases[] = {
		{ buffer, 512 }, { buffer, 508 }, { buffer, (1ULL << 32) + 512 }, { NULL, 512 },
		{ buffer + 3840, 512 },
	};
	size_t i;

	must(!io_uring_queue_init(4, &ring, flags) && !mprotect(buffer + 4096, 4096, PROT_NONE));
	for (i = 0; i <= ARRAY_SIZE(cases); i++) {
		struct nvme_uring_cmd cmd = block_cmd(OP_READ, 0, cases + i, 512);

		/* Only half of the last vector can be read. */
		if (i == ARRAY_SIZE(cases))
			cmd.addr = (uintptr_t)buffer + 4096 - 8;
		cmd.data_len = 1;
		queue_cmd(&ring, fd, cmd, false)->cmd_op = NVME_URING_CMD_IO_VEC;
		printf("%d\n", next_result(&ring, NULL));
	}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} cases[] = {
		{ "burst", burst }, { "abandon", abandon }, { "idle-ring", idle_ring },
		{ "remap", remap }, { "scribble", scribble }, { "exec", abandon_by_exec },
		{ "scribble-unregistered", scribble_unregistered }, { "vectors", vectors },
	};
	size_t i;

	must(argc >= 4);
	fd = open_node(argv[2]);
	flags = ring_flags(argv[3]);
	count = argc > 4 ? atoi(argv[4]) : 1;
	for (i = 0; strcmp(argv[1], cases[i].name); i++)
		must(i + 1 < ARRAY_SIZE(cases));
	cases[i].run();
	return 0;
}
