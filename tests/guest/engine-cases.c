// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: engine-cases CASE ENGINE DRIVE QUEUE-FLAGS
 * What a storage engine asks of libngpoll: its own memory, vectors, and waits that end.
 */
#include <errno.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "libngpoll.h"
#include "raw.h"

#define PAGE		4096UL
#define GIB		(1UL << 30)
#define DEPTH		8
#define IO_BYTES	(64 * 1024UL)
#define MODEL_BYTES	(DEPTH * IO_BYTES)
#define MS		1000000L

static struct ngpoll_ns *ns;
static struct ngpoll_pool *pool;
static struct ngpoll_error error;
static unsigned int flags, seed = 1, stride;
static bool registers, takes_any_vector;

static struct ngpoll_queue *new_queue(unsigned int depth)
{
	struct ngpoll_queue_options options = {
		.size = sizeof(options), .flags = flags, .depth = depth,
		.max_io_bytes = IO_BYTES, .buffer_bytes = 2 * IO_BYTES,
	};
	struct ngpoll_queue *q;

	if (ngpoll_queue_create(&ns, 1, &options, &q, &error))
		errx(EXIT_FAILURE, "%s", error.text);
	if (ngpoll_queue_attach(q, pool))
		errx(EXIT_FAILURE, "%s", ngpoll_queue_error(q));
	return q;
}

static void *registered(void *memory, size_t bytes)
{
	if (ngpoll_register(pool, memory, bytes, &error))
		errx(EXIT_FAILURE, "%s", error.text);
	return memory;
}

static void fill(char *memory, size_t bytes)
{
	uint32_t word = rand_r(&seed);

	for (; bytes; bytes -= sizeof(word), memory += sizeof(word), word++)
		memcpy(memory, &word, sizeof(word));
}

static void finish(struct ngpoll_queue *q, unsigned int count)
{
	struct ngpoll_completion done;

	for (; count; count--) {
		must(ngpoll_reap_within(q, &done, 1, 1, -1) == 1);
		if (done.status)
			errx(EXIT_FAILURE, "I/O %lu ended with %d", done.user_data, done.status);
	}
}

/* The drive's copy, through the queue's own buffer, must be what is at @memory. */
static void round_trip(struct ngpoll_queue *q, char *memory, uint32_t blocks)
{
	char *own = ngpoll_queue_buffer(q);

	fill(memory, blocks * stride);
	must(!ngpoll_write(q, 0, 8, blocks, memory) && !ngpoll_read(q, 0, 8, blocks, own));
	must(!memcmp(own, memory, blocks * stride));
	memset(memory, 0, blocks * stride);
	must(!ngpoll_read(q, 0, 8, blocks, memory) && !memcmp(own, memory, blocks * stride));
}

/* VFIO counts its pins as locked memory. */
static long pinned_kib(void)
{
	FILE *status = fopen("/proc/self/status", "r");
	long kib, total = 0;
	char line[128];

	while (fgets(line, sizeof(line), status))
		if (sscanf(line, "VmPin: %ld", &kib) == 1 || sscanf(line, "VmLck: %ld", &kib) == 1)
			total += kib;
	fclose(status);
	return total;
}

static int status_of_read(struct ngpoll_queue *q, void *memory)
{
	return ngpoll_read(q, 0, 0, 1, memory);
}

static void regions(void)
{
	long at_first = pinned_kib();
	struct ngpoll_queue *first = new_queue(DEPTH), *second = new_queue(DEPTH), *late;
	char *memory = map_memory(NULL, 2 * IO_BYTES, 0), *seam = memory + IO_BYTES + 1024;
	long before = pinned_kib(), with_late;

	must(ngpoll_queue_attach(first, pool) == -EEXIST);
	must(status_of_read(first, memory) == (registers ? -EFAULT : 0));
	registered(memory + 512, seam - memory - 512);
	must(pinned_kib() - before == (registers ? (long)(IO_BYTES + PAGE) / 1024 : 0));
	round_trip(first, memory + 512, 128);
	round_trip(second, memory + 1024, 128);
	must(ngpoll_register(pool, memory, 513, NULL) == -EEXIST);
	must(ngpoll_register(pool, seam - 1, 1, NULL) == -EEXIST);
	must(ngpoll_unregister(pool, memory, NULL) == -ENOENT);
	must(status_of_read(first, memory) == (registers ? -EFAULT : 0));

	/* Two regions share a page, and an I/O there does not depend on the wrong one. */
	round_trip(first, registered(seam, PAGE), 1);
	must(!registers || status_of_read(first, seam - 4) == -EFAULT);
	must(ngpoll_prepare(first, &(struct ngpoll_io) {
		.op = NGPOLL_OP_READ, .blocks = 1, .buffer = seam - 512 }, 1) == 1);
	must(!ngpoll_unregister(pool, seam, NULL));
	finish(first, 1);
	must(status_of_read(second, seam) == (registers ? -EFAULT : 0));

	/* The pins outlast the queue that made them. */
	ngpoll_queue_destroy(first);
	late = new_queue(DEPTH);
	with_late = pinned_kib();
	round_trip(late, memory + 512, 3);
	must(!ngpoll_unregister(pool, memory + 512, NULL));
	must(with_late - pinned_kib() == (registers ? (long)(IO_BYTES + PAGE) / 1024 : 0));

	/* Other pages at the same address, under another handle. */
	registered(map_memory(NULL, PAGE, 0), PAGE);
	registered(map_memory(memory, 2 * IO_BYTES, 0), 2 * IO_BYTES);
	round_trip(second, memory + 512, 16);
	round_trip(late, memory + 512, 16);
	ngpoll_queue_destroy(second);
	ngpoll_queue_destroy(late);
	must(pinned_kib() == at_first);
}

static void limits(void)
{
	char *memory = map_memory(NULL, (NGPOLL_MAX_POOL_GIB + 1) * PAGE, 0);
	struct ngpoll_queue *q = new_queue(DEPTH);
	unsigned int i;

	must(ngpoll_register(pool, memory, NGPOLL_MAX_POOL_GIB * GIB + 1, NULL) == -ENOSPC);
	must(ngpoll_register(pool, memory, SIZE_MAX, NULL) == -ENOSPC);
	must(ngpoll_register(pool, memory, 0, NULL) == -EINVAL);
	must(ngpoll_register(pool, (void *)"constant", 4, &error) == -EFAULT);
	must(strstr(error.text, "writable memory"));
	for (i = 0; i < NGPOLL_MAX_POOL_GIB; i++)
		registered(memory + i * PAGE, PAGE);
	must(ngpoll_register(pool, memory + i * PAGE, PAGE, &error) == -ENOSPC);
	must(strstr(error.text, "254 GiB"));
	for (i = 0; i < NGPOLL_MAX_POOL_GIB; i += 23)
		round_trip(q, memory + i * PAGE, 8);
	ngpoll_queue_destroy(q);
}

/* A little over 1 GiB, of which all but the memory around the seam is one small file again. */
static char *map_past_a_gib(void)
{
	const size_t step = 8 << 20;
	char *memory = mmap(NULL, GIB + step, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int file = memfd_create("filler", 0);
	size_t at;

	must(memory != MAP_FAILED && !ftruncate(file, step));
	for (at = 0; at < GIB; at += step)
		must(mmap(memory + at, step, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file,
			  0) != MAP_FAILED);
	map_memory(memory + GIB - 2 * IO_BYTES, 4 * IO_BYTES, 0);
	return memory;
}

static void seam(void)
{
	char *at = (char *)registered(map_past_a_gib(), GIB + 2 * IO_BYTES) + GIB;
	struct iovec vectors[] = { { at + PAGE, 512 }, { at - 256, 1024 }, { at - PAGE, 512 } };
	struct ngpoll_queue *q = new_queue(DEPTH);
	char *own = ngpoll_queue_buffer(q);

	round_trip(q, at - 1000, 16);
	round_trip(q, at + 4, 16);
	/* Where there is separate metadata, it is that which lies across the seam. */
	round_trip(q, at - 16 * stride + 4, 16);
	if (!ngpoll_info(ns)->metadata_size) {
		fill(at - PAGE, 3 * PAGE);
		must(ngpoll_prepare_vectored(q, &(struct ngpoll_vectored_io) {
			.op = NGPOLL_OP_WRITE, .blocks = 4, .vectors = vectors,
			.count = 3 }, 1) == 1);
		finish(q, 1);
		must(!ngpoll_read(q, 0, 0, 4, own) && !memcmp(own, at + PAGE, 512));
		must(!memcmp(own + 512, at - 256, 1024) && !memcmp(own + 1536, at - PAGE, 512));
	}
	ngpoll_queue_destroy(q);
}

/* Each slot has a part of the drive, and room in each of three kinds of memory. */
static struct slot {
	char *rooms[3];
	struct iovec vectors[NGPOLL_MAX_VECTORS];
	struct ngpoll_vectored_io io;
} slots[DEPTH];
static char model[MODEL_BYTES];

static void scatter(struct slot *slot, size_t bytes)
{
	static const unsigned int most[] = { 1, 2, 4, 4, 40, NGPOLL_MAX_VECTORS };
	unsigned int wanted = most[rand_r(&seed) % ARRAY_SIZE(most)];
	size_t unit = rand_r(&seed) % 3 ? takes_any_vector ? 4 : 512 : PAGE, used = 0;
	unsigned int room = rand_r(&seed) % 2, *count = &slot->io.count;

	for (*count = 0; bytes; bytes -= slot->vectors[(*count)++].iov_len) {
		size_t share = bytes / (wanted - *count);
		size_t len = *count == wanted - 1 ? bytes : MIN(roundup(share + 1, unit), bytes);

		if (rand_r(&seed) % 8 == 0)
			room = rand_r(&seed) % (slot == slots ? 3 : 2);
		slot->vectors[*count] = (struct iovec) { slot->rooms[room] + used, len };
		used += len + rand_r(&seed) % 2 * unit;
	}
}

static void compare_with_model(const struct slot *slot, bool update)
{
	char *place = model + slot->io.lba * 512;
	unsigned int i;

	for (i = 0; i < slot->io.count; place += slot->vectors[i++].iov_len) {
		const struct iovec *vector = &slot->vectors[i];

		if (update)
			memcpy(place, vector->iov_base, vector->iov_len);
		must(!memcmp(place, vector->iov_base, vector->iov_len));
	}
}

/* Leaves what the drive must hold in /run/jobs/model, and prints its FUA blocks and flushes. */
static void shapes(void)
{
	struct ngpoll_queue *q = new_queue(DEPTH + 1);
	unsigned int round, i, j, fuas = 0, flushes = 0;
	struct ngpoll_vectored_io ios[DEPTH];
	FILE *file;

	for (j = 0; j < 2; j++) {
		char *region = registered(map_memory(NULL, 2 * MODEL_BYTES, 0), 2 * MODEL_BYTES);

		for (i = 0; i < DEPTH; i++)
			slots[i].rooms[j] = region + 2 * i * IO_BYTES;
	}
	slots[0].rooms[2] = ngpoll_queue_buffer(q);
	for (round = 0; round < 12; round++) {
		for (i = 0; i < DEPTH; i++) {
			struct slot *slot = &slots[i];
			uint32_t blocks = 1 + rand_r(&seed) % (round % 4 ? 16 : 120);

			slot->io = (struct ngpoll_vectored_io) {
				.user_data = i, .lba = i * IO_BYTES / 512 + rand_r(&seed) % 8,
				.blocks = blocks, .vectors = slot->vectors,
				.op = rand_r(&seed) % 2 ? NGPOLL_OP_READ :
				      NGPOLL_OP_WRITE | (rand_r(&seed) % 2 ? NGPOLL_FUA : 0),
			};
			scatter(slot, blocks * 512);
			for (j = 0; j < slot->io.count; j++)
				fill(slot->vectors[j].iov_base, slot->vectors[j].iov_len);
			fuas += slot->io.op & NGPOLL_FUA ? blocks : 0;
			ios[i] = slot->io;
		}
		must(ngpoll_prepare_vectored(q, ios, DEPTH) == DEPTH);
		if (round % 3 == 0)
			flushes += ngpoll_prepare(q, &(struct ngpoll_io) {
				.op = NGPOLL_OP_FLUSH }, 1);
		finish(q, ngpoll_queue_outstanding(q));
		for (i = 0; i < DEPTH; i++)
			compare_with_model(&slots[i], slots[i].io.op != NGPOLL_OP_READ);
	}
	/* Nothing of those is left in an entry that a plain I/O uses again. */
	for (i = 0; i < 2 * DEPTH; i++) {
		fuas += ngpoll_prepare(q, &(struct ngpoll_io) {
			.op = NGPOLL_OP_WRITE | (i ? 0 : NGPOLL_FUA), .blocks = 1, .lba = i,
			.buffer = memcpy(slots[0].rooms[2], model + i * 512, 512) }, 1) && !i;
		finish(q, 1);
	}
	ngpoll_queue_destroy(q);
	file = fopen("/run/jobs/model", "w");
	must(file && fwrite(model, sizeof(model), 1, file) && !fclose(file));
	printf("%u %u\n", fuas, flushes);
}

static void bad_vectors(void)
{
	struct ngpoll_queue *q = new_queue(1);
	char *own = ngpoll_queue_buffer(q);
	struct iovec good[] = { { own, 256 }, { own + PAGE, 256 } }, v[2];
	struct ngpoll_vectored_io io;
	int ret;

#define refusal(name, ...) (memcpy(v, good, sizeof(v)),						\
	io = (struct ngpoll_vectored_io) { .op = NGPOLL_OP_READ, .blocks = 1, .vectors = v,	\
					   .count = 2 },					\
	__VA_ARGS__, ret = ngpoll_prepare_vectored(q, &io, 1),					\
	printf("%s|%d|%s\n", name, ret, ngpoll_queue_error(q)))
	refusal("none", io.count = 0);
	refusal("many", io.count = NGPOLL_MAX_VECTORS + 1);
	refusal("short", io.blocks = 2);
	refusal("long", v[1].iov_len = 768);
	refusal("wrapping", v[0].iov_len = -256, v[1].iov_len = 768);
	refusal("empty", v[0].iov_len = 0, v[1].iov_len = 512);
	refusal("odd length", v[0].iov_len = 254, v[1].iov_len = 258);
	refusal("odd start", v[1].iov_base = own + 2);
	refusal("null", v[1].iov_base = NULL);
	refusal("flush", io.op = NGPOLL_OP_FLUSH);
	refusal("read with FUA", io.op |= NGPOLL_FUA);
	refusal("namespace", io.ns = 1);
	must(!ngpoll_queue_outstanding(q));
	ngpoll_queue_destroy(q);
}

static void start_reads(struct ngpoll_queue *q, unsigned int count, void *buffer)
{
	while (count--)
		must(ngpoll_prepare(q, &(struct ngpoll_io) {
			.op = NGPOLL_OP_READ, .blocks = 1, .buffer = buffer }, 1) == 1);
	must(!ngpoll_submit(q));
}

static void ignore(__maybe_unused int signal)
{
}

/* The drive lets one read through, and holds the next until the test reads our line. */
static struct ngpoll_queue *stall(struct ngpoll_queue *q, unsigned int reads, void *buffer)
{
	must(!ngpoll_read(q, 0, 0, IO_BYTES / 512, ngpoll_queue_buffer(q)));
	start_reads(q, reads, buffer ?: ngpoll_queue_buffer(q));
	return q;
}

static void ask_for_release(void)
{
	puts("stalled");
	fflush(stdout);
}

static void waits(void)
{
	struct ngpoll_queue *q = stall(new_queue(DEPTH), 3, NULL);
	struct ngpoll_completion done[DEPTH];
	uint64_t start = now_ns();
	sigset_t mask;

	must(!ngpoll_reap_within(q, done, 1, DEPTH, 0));
	must(!ngpoll_reap_within(q, done, 1, DEPTH, 50 * MS) && now_ns() - start >= 50 * MS);
	/* Unlike a system call, the wait does not go on after a handler with SA_RESTART. */
	must(!sigaction(SIGALRM, &(struct sigaction) { .sa_handler = ignore,
						       .sa_flags = SA_RESTART }, NULL));
	ualarm(100000, 100000);
	must(ngpoll_reap_within(q, done, 1, DEPTH, -1) == -EINTR);
	ualarm(0, 0);
	must(!sigprocmask(SIG_BLOCK, NULL, &mask) && !sigismember(&mask, SIGALRM));
	ask_for_release();
	must(ngpoll_reap_within(q, done, DEPTH, DEPTH, INT64_MAX) == 3);
	must(!done[0].status && !done[2].status && !ngpoll_reap_within(q, done, 1, DEPTH, -1));
	must((ngpoll_queue_fd(q) == -EOPNOTSUPP) == !!(flags & NGPOLL_QUEUE_POLLED));
	ngpoll_queue_destroy(q);
}

static bool is_readable(int fd)
{
	return poll(&(struct pollfd) { fd, POLLIN, 0 }, 1, 0);
}

/* One completion is taken for each wake-up, so the rest must wake the loop again. */
static void event_loop(void)
{
	struct ngpoll_queue_options options = {
		.size = sizeof(options), .flags = flags, .depth = DEPTH,
		.max_io_bytes = PAGE, .buffer_bytes = PAGE,
	};
	struct epoll_event event = { .events = EPOLLIN };
	struct ngpoll_completion done;
	unsigned int targets, round, i;
	struct ngpoll_queue *q;

	for (targets = 1; targets <= 2; targets++) {
		int epoll = epoll_create1(0), fd;

		must(!ngpoll_queue_create((struct ngpoll_ns *[]) { ns, ns }, targets, &options, &q,
					  NULL));
		fd = ngpoll_queue_fd(q);
		must(fd >= 0 && !is_readable(fd) && !epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event));
		for (round = 0; round < 6; round++) {
			for (i = 0; i <= round; i++)
				must(ngpoll_prepare(q, &(struct ngpoll_io) {
					.op = i == 2 ? NGPOLL_OP_FLUSH : NGPOLL_OP_READ,
					.blocks = 1, .ns = i % targets,
					.buffer = ngpoll_queue_buffer(q) }, 1) == 1);
			must(!ngpoll_submit(q));
			while (ngpoll_queue_outstanding(q)) {
				must(TEMP_FAILURE_RETRY(epoll_wait(epoll, &event, 1, 60000)) == 1);
				must(!ngpoll_reap(q, &done, 0, 1) || !done.status);
			}
			/* An aio's event can be taken just before its eventfd is signalled. */
			for (i = 0; is_readable(fd); i++)
				must(i < 3 && !ngpoll_reap(q, &done, 0, 1));
		}
		ngpoll_queue_destroy(q);
	}
}

static bool polled_in_silence;

/* In this mode, any system call but a few ends the thread. */
static void *poll_without_calls(void *queue)
{
	struct ngpoll_completion done;
	unsigned int i, found = 0;

	must(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT));
	for (i = 0; i < 1000; i++)
		found |= ngpoll_reap(queue, &done, 0, 1);
	polled_in_silence = !found;
	return (void *)syscall(SYS_exit, 0);
}

static void empty_polls(void)
{
	char *memory = registered(map_memory(NULL, PAGE, 0), PAGE);
	struct ngpoll_queue *idle = new_queue(DEPTH), *q = stall(new_queue(DEPTH), 2, memory);
	struct ngpoll_queue *later = new_queue(DEPTH);
	pthread_t thread;

	must(!pthread_create(&thread, NULL, poll_without_calls, q) && !pthread_join(thread, NULL));
	must(polled_in_silence);

	/* A refusal by one queue leaves the region to the others too. */
	must(ngpoll_unregister(pool, memory, NULL) == -EBUSY);
	ask_for_release();
	finish(q, 2);
	must(!status_of_read(idle, memory) && !status_of_read(later, memory));
	must(!ngpoll_unregister(pool, memory, NULL));
}

static void *come_and_go(void *stop)
{
	while (!__atomic_load_n((bool *)stop, __ATOMIC_RELAXED)) {
		struct ngpoll_queue *q = new_queue(1);
		char *memory = registered(map_memory(NULL, 4 * PAGE, 0), 4 * PAGE);

		must(!status_of_read(q, memory));
		ngpoll_queue_destroy(q);
		must(!ngpoll_unregister(pool, memory, NULL) && !munmap(memory, 4 * PAGE));
	}
	return NULL;
}

static void threads(void)
{
	struct ngpoll_queue *q = new_queue(DEPTH);
	pthread_t thread;
	bool stop = false;
	unsigned int i;

	must(!pthread_create(&thread, NULL, come_and_go, &stop));
	for (i = 0; i < 60; i++) {
		char *memory = registered(map_memory(NULL, 4 * PAGE, 0), 4 * PAGE);

		round_trip(q, memory, 32);
		must(!ngpoll_unregister(pool, memory, NULL) && !munmap(memory, 4 * PAGE));
	}
	__atomic_store_n(&stop, true, __ATOMIC_RELAXED);
	must(!pthread_join(thread, NULL));
	ngpoll_queue_destroy(q);
}

/* For a test that makes the driver's allocations fail. Prints how far it got. */
static void brief(void)
{
	char *memory = map_memory(NULL, 4 * PAGE, 0);
	struct iovec vectors[] = { { memory + 4, 508 }, { memory + PAGE, 516 } };
	struct ngpoll_queue *q = new_queue(2);
	struct ngpoll_completion done;

	registered(memory, 4 * PAGE);
	new_queue(2);
	must(ngpoll_prepare_vectored(q, &(struct ngpoll_vectored_io) {
		.op = NGPOLL_OP_READ, .blocks = 2, .vectors = vectors, .count = 2 }, 1) == 1);
	must(ngpoll_reap(q, &done, 1, 1) == 1);
	if (!done.status) {
		struct ngpoll_cmd cmd = ngpoll_nvm_deallocate(&(struct ngpoll_range) { 1, 1 }, 1,
							      memory);

		done.status = ngpoll_execute(q, 0, &cmd, NULL);
	}
	puts(strerror(-done.status));
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} cases[] = {
		{ "regions", regions }, { "limits", limits }, { "seam", seam },
		{ "shapes", shapes }, { "bad-vectors", bad_vectors }, { "waits", waits },
		{ "event-loop", event_loop }, { "empty-polls", empty_polls },
		{ "threads", threads }, { "brief", brief },
	};
	const struct ngpoll_info *info;
	size_t i;

	must(argc == 5);
	if (ngpoll_open(argv[3], ngpoll_engine_by_name(argv[2]), NGPOLL_OPEN_WRITE, &ns, &error) ||
	    ngpoll_pool_create(&pool, &error))
		errx(EXIT_FAILURE, "%s", error.text);
	info = ngpoll_info(ns);
	stride = info->block_size + info->metadata_size;
	registers = info->engine == NGPOLL_ENGINE_BATCH || info->engine == NGPOLL_ENGINE_VFIO;
	takes_any_vector = registers || (info->capabilities & NGPOLL_CAN_DEDICATE);
	flags = strtoul(argv[4], NULL, 0);
	for (i = 0; strcmp(argv[1], cases[i].name); i++)
		must(i + 1 < ARRAY_SIZE(cases));
	cases[i].run();
	return 0;
}
