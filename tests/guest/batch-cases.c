// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: batch-cases CASE NODE poll|irq [COUNT]
 * What a program can do to a lease or a batch ring. The node is opened for reading
 * only, and each byte of the drive's block N must be N % 251.
 */
#include <linux/mman.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "batch.h"

#define PAGE		4096
#define HUGE_PAGE	(2 << 20)
#define BLOCK		512
#define BLOCKS		256
#define BUFFER_BYTES	(BLOCKS * BLOCK)
#define GUARD		0xfe

static struct batch ring;
static unsigned int count;
static bool interrupts;
static int node, handle;
static char *buffer;

static bool all_are(const char *memory, size_t bytes, int value)
{
	return memory[0] == (char)value && !memcmp(memory, memory + 1, bytes - 1);
}

static void set_up(unsigned int entries)
{
	ring = batch_open(node, entries, interrupts);
	buffer = (char *)map_memory(NULL, BUFFER_BYTES + 2 * PAGE, GUARD) + PAGE;
	handle = batch_register(&ring, buffer, BUFFER_BYTES);
	must(handle > 0);
}

static void check_guards(void)
{
	must(all_are(buffer - PAGE, PAGE, GUARD) && all_are(buffer + BUFFER_BYTES, PAGE, GUARD));
}

/* Block N goes to the Nth place in the buffer. */
static struct ngpoll_ring_entry read_of(unsigned int lba)
{
	return (struct ngpoll_ring_entry) {
		.opcode = OP_READ, .nsid = 1, .buffer = handle, .user_data = ~(uint64_t)lba,
		.offset = lba % BLOCKS * BLOCK, .len = BLOCK, .cdw10 = lba % BLOCKS,
	};
}

static void start_reads(unsigned int reads)
{
	unsigned int lba;

	for (lba = 0; lba < reads; lba++)
		batch_push(&ring, read_of(lba));
	must(batch_kick(&ring, 0) >= 0 && ring.shared->sq_head == ring.shared->sq_tail);
}

static void finish_reads(unsigned int reads)
{
	while (reads--) {
		struct ngpoll_ring_completion done = batch_next(&ring);
		unsigned int lba = ~done.user_data % BLOCKS;

		errno = -done.status;
		must(!done.status && all_are(buffer + lba * BLOCK, BLOCK, lba % 251));
	}
	check_guards();
}

/* The drive is throttled: it lets one read through, and makes the next ones wait. */
static void start_slow_reads(unsigned int reads)
{
	start_reads(1);
	finish_reads(1);
	start_reads(reads);
}

static void show(const char *name, int result)
{
	printf("%s|%d\n", name, result);
}

static int try_setup(struct ngpoll_ring_setup setup)
{
	return call(node, NGPOLL_IOCTL_RING_SETUP, (uintptr_t)&setup);
}

static int try_map(int flags, size_t bytes, off_t offset)
{
	return mmap(NULL, bytes, PROT_READ, flags, ring.fd, offset) == MAP_FAILED ? -errno : 0;
}

#define SETUP(...) try_setup((struct ngpoll_ring_setup) { .version = 1, __VA_ARGS__ })

static void bad_calls(void)
{
	static const struct ngpoll_ring_setup read_only = { .version = 1, .entries = 1 };
	struct ngpoll_ring_buffer reserved = { .len = PAGE, .reserved = { 0, 1 } };
	char *memory = map_memory(NULL, 3 * PAGE, 0);
	int last = 0, next;

	show("version", try_setup((struct ngpoll_ring_setup) { .version = 2, .entries = 1 }));
	show("no entries", SETUP(.entries = 0));
	show("too many entries", SETUP(.entries = NGPOLL_RING_MAX_ENTRIES + 1));
	show("too many vectors", SETUP(.entries = 1, .vectors = NGPOLL_RING_MAX_VECTORS + 1));
	show("flags", SETUP(.entries = 1, .flags = 2));
	show("reserved", SETUP(.entries = 1, .reserved[4] = 1));
	show("read-only setup", call(node, NGPOLL_IOCTL_RING_SETUP, (uintptr_t)&read_only));
	show("kick on the node", call(node, NGPOLL_IOCTL_KICK, 0));
	show("lease flags", call(node, NGPOLL_IOCTL_LEASE, 2));

	ring = batch_open(node, NGPOLL_RING_MAX_ENTRIES - 1, interrupts);
	show("entries", ring.setup.entries);
	show("features", ring.setup.features);
	show("private map", try_map(MAP_PRIVATE, PAGE, 0));
	show("long map", try_map(MAP_SHARED, ring.setup.map_bytes + 1, 0));
	show("offset map", try_map(MAP_SHARED, PAGE, PAGE));

	reserved.addr = (uintptr_t)memory;
	show("reserved buffer", call(ring.fd, NGPOLL_IOCTL_REGISTER, (uintptr_t)&reserved));
	show("empty buffer", batch_register(&ring, memory, 0));
	show("unaligned buffer", batch_register(&ring, memory + 4, PAGE));
	show("huge buffer", batch_register(&ring, memory, NGPOLL_RING_MAX_BUFFER_BYTES + 1));
	show("kernel buffer", batch_register(&ring, (void *)-(2L * PAGE), PAGE));
	must(!mprotect(memory + PAGE, PAGE, PROT_READ) && !munmap(memory + 2 * PAGE, PAGE));
	show("read-only buffer", batch_register(&ring, memory, 2 * PAGE));
	show("unmapped buffer", batch_register(&ring, memory + 2 * PAGE, PAGE));
	while ((next = batch_register(&ring, memory, 1)) > 0)
		last = next;
	show("last handle", last);
	show("one more", next);
	show("unregister 0", call(ring.fd, NGPOLL_IOCTL_UNREGISTER, 0));
	show("unregister 257", call(ring.fd, NGPOLL_IOCTL_UNREGISTER, 257));
	show("unregister", call(ring.fd, NGPOLL_IOCTL_UNREGISTER, 7));
	show("unregister again", call(ring.fd, NGPOLL_IOCTL_UNREGISTER, 7));
	show("reused handle", batch_register(&ring, memory, 1));
}

/* The limit is over all of the user's rings, and what is unregistered counts no more. */
static void memlock(void)
{
	struct batch other = batch_open(node, 1, interrupts);
	char *huge;

	must(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit) { BUFFER_BYTES, BUFFER_BYTES }));
	set_up(1);
	must(batch_register(&other, buffer, PAGE) == -ENOMEM);
	must(!call(ring.fd, NGPOLL_IOCTL_UNREGISTER, handle));
	must(batch_register(&other, buffer, BUFFER_BYTES) > 0);

	must(!call(other.fd, NGPOLL_IOCTL_UNREGISTER, 1));
	huge = aligned_alloc(HUGE_PAGE, HUGE_PAGE);
	must(huge && !madvise(memset(huge, 1, HUGE_PAGE), HUGE_PAGE, MADV_COLLAPSE));
	must(batch_register(&other, huge, PAGE) == -ENOMEM);
	must(batch_register(&other, buffer, BUFFER_BYTES) > 0);
}

static void bad_entries(void)
{
	struct ngpoll_ring_entry e;

	set_up(4);
#define spoilt(name, ...) \
	(e = read_of(0), __VA_ARGS__, batch_push(&ring, e), show(name, batch_next(&ring).status))
	spoilt("free handle", e.buffer = 200);
	spoilt("no handle", e.buffer = 0);
	spoilt("one dword over", e.offset = BUFFER_BYTES - BLOCK + 4);
	spoilt("past the end", e.offset = BUFFER_BYTES);
	spoilt("wrapping offset", e.offset = -4);
	spoilt("wrapping length", e.offset = BLOCK, e.len = -BLOCK);
	spoilt("odd offset", e.offset = 2);
	spoilt("overlong", e.offset = BUFFER_BYTES - BLOCK, e.cdw12 = 1);
	spoilt("longest", e.cdw12 = 0xffff);
	spoilt("other namespace", e.nsid = 2);
	spoilt("flags", e.flags = 0x40);
	spoilt("write", e.opcode = OP_WRITE);
	spoilt("vendor opcode", e.opcode = 0x82);
	spoilt("metadata", e.metadata_buffer = handle, e.metadata_len = 8);
	spoilt("metadata handle", e.metadata_buffer = 9, e.metadata_len = 8);
	must(all_are(buffer, BUFFER_BYTES, GUARD));
	spoilt("last place", e.offset = BUFFER_BYTES - BLOCK);
	spoilt("past the drive", e.cdw11 = 1);
	check_guards();
}

static void wild_indices(void)
{
	static const int tails[] = { -1, 9, 1 << 30 }, heads[] = { 1, -9, 1 << 30 };
	unsigned int i;

	set_up(8);
	for (i = 0; i < ARRAY_SIZE(tails); i++) {
		*ring.shared = (struct ngpoll_ring_indices) { .sq_tail = tails[i] };
		must(batch_kick(&ring, 1) == -EINVAL);
		*ring.shared = (struct ngpoll_ring_indices) { .cq_head = heads[i] };
		must(batch_kick(&ring, 1) == -EINVAL);
	}
	*ring.shared = (struct ngpoll_ring_indices) { .sq_head = 77, .cq_tail = 99 };
	must(batch_kick(&ring, 5) == 0);

	/* An entry stays in the ring until there is a place for its completion. */
	start_reads(8);
	must(batch_kick(&ring, UINT32_MAX) == 8);
	batch_push(&ring, read_of(8));
	must(batch_kick(&ring, 9) == 8 && ring.shared->sq_head == 8);
	finish_reads(9);
}

static bool stop_scribbling;

static void *scribble_on_ring(void *unused)
{
	static const uint32_t values[] = {
		0, 1, 7, BLOCK, PAGE, BUFFER_BYTES - BLOCK, BUFFER_BYTES, 0x10001, 0x10002,
		UINT32_MAX
	};
	uint32_t *words = (uint32_t *)ring.sq;
	unsigned int seed = 1;

	while (!__atomic_load_n(&stop_scribbling, __ATOMIC_RELAXED)) {
		uint32_t *word = &words[rand_r(&seed) % (ring.setup.entries * 16)];
		uint32_t was = *word;

		__atomic_store_n(word, values[rand_r(&seed) % ARRAY_SIZE(values)],
				 __ATOMIC_RELAXED);
		if (rand_r(&seed) % 64)
			__atomic_store_n(word, was, __ATOMIC_RELAXED);
	}
	return unused;
}

/* Prints how many of the commands succeeded, and how many the driver refused. */
static void scribble(void)
{
	unsigned int round, i, succeeded = 0, refused = 0;
	pthread_t thread;

	set_up(8);
	must(!pthread_create(&thread, NULL, scribble_on_ring, NULL));
	/* The two threads may take a while to run side by side. */
	for (round = 0; round < (refused ? count : 50 * count); round++) {
		for (i = 0; i <= round % 8; i++)
			batch_push(&ring, read_of(BLOCKS - 1 - i));
		while (i--) {
			int status = batch_next(&ring).status;

			succeeded += !status;
			refused += status < 0;
		}
		must(batch_kick(&ring, 1) == 0);
	}
	__atomic_store_n(&stop_scribbling, true, __ATOMIC_RELAXED);
	must(!pthread_join(thread, NULL));
	start_reads(8);
	finish_reads(8);
	printf("%u %u\n", succeeded, refused);
}

static void unregister_in_flight(void)
{
	set_up(count);
	start_slow_reads(count);
	must(call(ring.fd, NGPOLL_IOCTL_UNREGISTER, handle) == -EBUSY);
	finish_reads(count - 1);
	must(call(ring.fd, NGPOLL_IOCTL_UNREGISTER, handle) == -EBUSY);
	finish_reads(1);
	must(!call(ring.fd, NGPOLL_IOCTL_UNREGISTER, handle));
	start_reads(1);
	must(batch_next(&ring).status == -EFAULT);
}

static void unmap_in_flight(void)
{
	set_up(count);
	start_slow_reads(count);
	map_memory(buffer, BUFFER_BYTES, 'n');
	map_memory(ring.shared, ring.setup.map_bytes, 'n');
	must(batch_kick(&ring, count) == (int)count);
	must(all_are(buffer, BUFFER_BYTES, 'n'));
	must(all_are((char *)ring.shared, ring.setup.map_bytes, 'n'));
}

static void fork_in_flight(void)
{
	int status;
	pid_t child;

	set_up(count);
	start_slow_reads(count);
	child = fork();
	if (!child) {
		memset(buffer, 'c', BUFFER_BYTES);
		must(batch_kick(&ring, count) == (int)count);
		_exit(!all_are(buffer, BUFFER_BYTES, 'c'));
	}
	/* With a shared page, this would take us away from the one that the drive writes. */
	buffer[PAGE - 1] = 0;
	must(waitpid(child, &status, 0) == child && !status);
	finish_reads(count);
}

/* The test does something to the drive meanwhile. Prints each status. */
static void linger(void)
{
	unsigned int i;

	set_up(count);
	start_slow_reads(count);
	for (i = 0; i < count; i++)
		printf("%d\n", batch_next(&ring).status);
}

static void die_in_flight(void)
{
	set_up(count);
	start_slow_reads(count);
	raise(SIGKILL);
}

static void ignore(__maybe_unused int signal)
{
}

static long voluntary_switches(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_nvcsw;
}

static void sleep_on_ring(void)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };
	int epoll = epoll_create1(0);
	long switches;

	set_up(8);
	must(!sigaction(SIGALRM, &(struct sigaction) { .sa_handler = ignore }, NULL));
	must(!epoll_ctl(epoll, EPOLL_CTL_ADD, ring.fd, &event));
	start_slow_reads(5);
	/* It repeats, since the first signal may come before the call. */
	ualarm(100000, 100000);
	must(batch_kick(&ring, 5) == -EINTR);
	ualarm(0, 0);

	switches = voluntary_switches();
	must(batch_kick(&ring, 3) >= 3);
	must((voluntary_switches() > switches) == interrupts);
	finish_reads(3);
	must(poll(&(struct pollfd) { ring.fd, POLLIN, 0 }, 1, 0) == !interrupts);
	while (interrupts && ring.shared->cq_head != ring.shared->sq_tail) {
		must(epoll_wait(epoll, &event, 1, 20000) == 1);
		finish_reads(batch_kick(&ring, 0));
	}
}

static void stop_in_wait(void)
{
	pid_t waiter = getpid();

	set_up(8);
	start_slow_reads(3);
	if (!fork()) {
		usleep(200000);
		kill(waiter, SIGSTOP);
		usleep(100000);
		kill(waiter, SIGCONT);
		_exit(0);
	}
	must(batch_kick(&ring, 3) == 3);
	finish_reads(3);
	must(wait(NULL) > 0);
}

static void prepare_kick(struct io_uring *uring, struct ngpoll_uring_kick kick, uint32_t cmd_op)
{
	struct io_uring_sqe *sqe = io_uring_get_sqe(uring);

	*sqe = (struct io_uring_sqe) {
		.opcode = IORING_OP_URING_CMD, .fd = ring.fd, .cmd_op = cmd_op,
	};
	memcpy((char *)sqe + offsetof(struct io_uring_sqe, cmd), &kick, sizeof(kick));
}

static void queue_kick(struct io_uring *uring, struct ngpoll_uring_kick kick, uint32_t cmd_op)
{
	prepare_kick(uring, kick, cmd_op);
	must(io_uring_submit(uring) >= 0);
}

static void kick_for(struct io_uring *uring, uint32_t min_complete)
{
	queue_kick(uring, (struct ngpoll_uring_kick) { .min_complete = min_complete },
		   NGPOLL_URING_CMD_KICK);
}

/* COUNT is the io_uring's setup flags. It ends with a kick that is still waiting. */
static void uring_kicks(void)
{
	bool waits = interrupts || count & IORING_SETUP_IOPOLL;
	struct io_uring uring;
	unsigned int lba;

	set_up(8);
	must(!io_uring_queue_init(4, &uring, count));
	queue_kick(&uring, (struct ngpoll_uring_kick) { .reserved[2] = 1 }, NGPOLL_URING_CMD_KICK);
	must(next_result(&uring, NULL) == -EINVAL);
	queue_kick(&uring, (struct ngpoll_uring_kick) {}, NVME_URING_CMD_IO);
	must(next_result(&uring, NULL) == -ENOTTY);
	kick_for(&uring, 1);
	must(next_result(&uring, NULL) == 0);

	for (lba = 0; lba < 4; lba++)
		batch_push(&ring, read_of(lba));
	kick_for(&uring, 100);
	if (interrupts && !(count & IORING_SETUP_IOPOLL)) {
		kick_for(&uring, 4);
		must(next_result(&uring, NULL) == -EALREADY);
	}
	must((next_result(&uring, NULL) == 4) == waits);
	must(!waits || ring.shared->cq_tail == 4);
	finish_reads(4);

	start_reads(3);
	kick_for(&uring, 3);
}

/* COUNT polled kicks with nothing to wait for. Prints how many the first poll finished. */
static void many_kicks(void)
{
	struct ngpoll_uring_kick kick = { .min_complete = 1 };
	struct io_uring uring;
	unsigned int i;

	set_up(8);
	must(!io_uring_queue_init(count, &uring, IORING_SETUP_IOPOLL));
	for (i = 0; i < count; i++)
		prepare_kick(&uring, kick, NGPOLL_URING_CMD_KICK);
	must(io_uring_submit(&uring) == (int)count);
	printf("%u\n", io_uring_cq_ready(&uring));
	for (i = 0; i < count; i++)
		must(!next_result(&uring, NULL));
}

/* Takes COUNT leases, each on a file of its own, and prints what each call returned. */
static void leases(void)
{
	unsigned long flags = interrupts ? NGPOLL_LEASE_INTERRUPTS : 0;
	char path[32];
	int first = -1;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", node);
	while (count--) {
		int fd = open(path, O_RDONLY);

		printf("%d\n", call(fd, NGPOLL_IOCTL_LEASE, flags));
		first = first < 0 ? fd : first;
	}
	printf("%d\n", call(first, NGPOLL_IOCTL_LEASE, flags));
	close(first);
	printf("%d\n", call(node, NGPOLL_IOCTL_LEASE, flags));
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} cases[] = {
		{ "bad-calls", bad_calls }, { "memlock", memlock }, { "bad-entries", bad_entries },
		{ "wild-indices", wild_indices }, { "scribble", scribble },
		{ "unregister", unregister_in_flight }, { "unmap", unmap_in_flight },
		{ "fork", fork_in_flight }, { "linger", linger }, { "die", die_in_flight },
		{ "sleep", sleep_on_ring }, { "uring-kicks", uring_kicks }, { "leases", leases },
		{ "stop", stop_in_wait }, { "many-kicks", many_kicks },
	};
	size_t i;

	must(argc >= 4);
	node = open(argv[2], O_RDONLY);
	must(node >= 0);
	interrupts = !strcmp(argv[3], "irq");
	count = argc > 4 ? atoi(argv[4]) : 1;
	for (i = 0; strcmp(argv[1], cases[i].name); i++)
		must(i + 1 < ARRAY_SIZE(cases));
	cases[i].run();
	return 0;
}
