// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: batch-memory-cases CASE NODE [OTHER-NODE]
 * Shared buffers, vectors, the mapped completion queue and partitions' files, without libngpoll.
 * Most cases print NAME|RESULT lines.
 */
#include <stdio.h>
#include <sys/resource.h>

#include "batch.h"

#define PAGE		4096
#define BLOCK		512
#define BUFFER_BYTES	(16 * PAGE)

static const char *path, *other_path;
static struct batch ring;
static char *buffer;
static int node;

static void show(const char *name, int result)
{
	printf("%s|%d\n", name, result);
	fflush(stdout);
}

static void set_up(int fd)
{
	ring = batch_open_vectored(fd, 8, false);
	buffer = map_memory(NULL, BUFFER_BYTES, 0);
	must(batch_register(&ring, buffer, BUFFER_BYTES) == 1);
}

static struct ngpoll_ring_entry read_into(int handle, uint32_t blocks)
{
	return (struct ngpoll_ring_entry) {
		.opcode = OP_READ, .nsid = 1, .buffer = handle, .len = blocks * BLOCK,
		.cdw12 = blocks - 1,
	};
}

static int run(const struct batch *b, struct ngpoll_ring_entry entry)
{
	batch_push(b, entry);
	return batch_next(b).status;
}

static int share(const struct batch *to, struct ngpoll_ring_share request)
{
	return call(to->fd, NGPOLL_IOCTL_SHARE, (uintptr_t)&request);
}

#define SHARE(to, ...)	share(to, (struct ngpoll_ring_share) { .ring = __VA_ARGS__ })

static void sharing(void)
{
	struct batch same = batch_open_vectored(node, 1, true);
	struct batch other = batch_open_vectored(open(other_path, O_RDONLY), 1, false);
	struct ngpoll_ring_buffer chosen = { .len = BUFFER_BYTES, .handle = 200 };

	must(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit) { BUFFER_BYTES, BUFFER_BYTES }));
	ring = batch_open_vectored(node, 1, false);
	buffer = map_memory(NULL, BUFFER_BYTES, 1);
	chosen.addr = (uintptr_t)buffer;
	show("chosen", call(ring.fd, NGPOLL_IOCTL_REGISTER, (uintptr_t)&chosen));
	show("pinned again", batch_register(&same, buffer, PAGE));
	show("not a ring", SHARE(&same, node, 200));
	show("closed", SHARE(&same, 999, 200));
	show("free handle", SHARE(&same, ring.fd, 1));
	show("handle 0", SHARE(&same, ring.fd, 0));
	show("reserved", SHARE(&same, ring.fd, 200, { 1 }));
	show("itself", SHARE(&ring, ring.fd, 200));
	show("same drive", SHARE(&same, ring.fd, 200));
	show("other drive", SHARE(&other, same.fd, 200));
	batch_close(&ring);
	show("still charged", batch_register(&same, buffer, PAGE));
	must(!run(&same, read_into(200, 1)) && !buffer[0] && buffer[BLOCK]);
	must(!call(same.fd, NGPOLL_IOCTL_UNREGISTER, 200));
	must(!run(&other, read_into(200, 2)) && !buffer[BLOCK]);
	batch_close(&other);
	show("refunded", batch_register(&same, buffer, BUFFER_BYTES));
}

static struct ngpoll_ring_entry two_vectors(int first_handle, int second_handle)
{
	struct ngpoll_ring_entry entry = read_into(0, 1);

	ring.vectors[1] = (struct ngpoll_ring_vector) { .buffer = first_handle, .len = 128 };
	ring.vectors[2] = (struct ngpoll_ring_vector) {
		.buffer = second_handle, .offset = BUFFER_BYTES - 384, .len = 384,
	};
	entry.flags = NGPOLL_ENTRY_VECTORED;
	entry.offset = 1;
	entry.len = 2;
	return entry;
}

static void bad_vectors(void)
{
	struct ngpoll_ring_vector *v;
	struct ngpoll_ring_entry e;

	set_up(node);
	v = &ring.vectors[1];
#define spoilt(name, ...)	(e = two_vectors(1, 1), __VA_ARGS__, show(name, run(&ring, e)))
	spoilt("none", e.len = 0);
	spoilt("too many", e.len = NGPOLL_ENTRY_MAX_VECTORS + 1);
	spoilt("past the array", e.offset = ring.setup.vectors - 1);
	spoilt("wrapping index", e.offset = -1);
	spoilt("metadata past the array", e.metadata_buffer = 1, e.metadata_len = 1,
	       e.metadata_offset = ring.setup.vectors);
	spoilt("empty", v[0].len = 0, v[1].len = BLOCK, v[1].offset = 0);
	spoilt("odd lengths", v[0].len = 130, v[1].len = 382);
	spoilt("odd offset", v[0].offset = 2);
	spoilt("too short", v[0].len = 124);
	spoilt("other flags", e.flags |= 0x40);
	spoilt("free handle", v[1].buffer = 2);
	spoilt("one dword over", v[1].offset += 4);
	spoilt("wrapping length", v[0].offset = 256, v[0].len = -128, v[1].len = 640,
	       v[1].offset = 0);
	spoilt("write", e.opcode = OP_WRITE);
	spoilt("longer than needed", v[0].len = 1024);
	spoilt("good", (void)0);
}

/* The drive lets one read through, and holds the next until the test has read our line. */
static void stall(void)
{
	must(!run(&ring, read_into(1, BUFFER_BYTES / BLOCK)));
}

static void unregister_under_vectors(void)
{
	int handle;

	set_up(node);
	for (handle = 2; handle <= 3; handle++)
		must(batch_register(&ring, buffer, BUFFER_BYTES) == handle);
	stall();
	batch_push(&ring, two_vectors(2, 3));
	must(!batch_kick(&ring, 0));
	for (handle = 1; handle <= 3; handle++)
		must(call(ring.fd, NGPOLL_IOCTL_UNREGISTER, handle) == (handle > 1 ? -EBUSY : 0));
	show("stalled", 0);
	must(!batch_next(&ring).status && !call(ring.fd, NGPOLL_IOCTL_UNREGISTER, 3));
}

static uint32_t *map_peek(int protection, int flags, size_t bytes)
{
	return mmap(NULL, bytes, protection, flags, ring.fd, NGPOLL_PEEK_OFFSET);
}

static int try_peek(int protection, int flags, size_t bytes)
{
	return map_peek(protection, flags, bytes) == MAP_FAILED ? -errno : 0;
}

static bool has_news(const uint32_t *cq)
{
	uint32_t peek = __atomic_load_n(&ring.shared->peek, __ATOMIC_RELAXED);

	return peek & NGPOLL_PEEK_KICK ||
	       !((__atomic_load_n(&cq[(peek & NGPOLL_PEEK_HEAD) * 4 + 3], __ATOMIC_RELAXED) ^
		  peek) & NGPOLL_PEEK_PHASE);
}

/* The words that hold more than a phase. */
static int count_traces(const uint32_t *cq)
{
	unsigned int i, traces = 0;

	for (i = 0; i < ring.setup.peek_bytes / sizeof(*cq); i++)
		traces += !!(cq[i] & ~(i % 4 == 3 ? NGPOLL_PEEK_PHASE : 0));
	return traces;
}

static void peek_rules(void)
{
	unsigned int i, queue;
	uint32_t *cq;
	int ends[2];

	set_up(node);
	show("writable", try_peek(PROT_READ | PROT_WRITE, MAP_SHARED, PAGE));
	show("private", try_peek(PROT_READ, MAP_PRIVATE, PAGE));
	show("long", try_peek(PROT_READ, MAP_SHARED, ring.setup.peek_bytes + 1));
	cq = map_peek(PROT_READ, MAP_SHARED, ring.setup.peek_bytes);
	show("made writable", mprotect(cq, PAGE, PROT_READ | PROT_WRITE) ? -errno : 0);
	show("grown", mremap(cq, PAGE, 64 * PAGE, MREMAP_MAYMOVE) == MAP_FAILED ? -errno : 0);
	must(!pipe(ends));
	show("pinned", vmsplice(ends[1], &(struct iovec) { cq, PAGE }, 1, 0) < 0 ? -errno : 0);

	/* Through several laps, a process that kicks only for news misses nothing. */
	for (i = 0; i < 40; i++) {
		batch_push(&ring, i % 5 ? read_into(1, 1) :
					  (struct ngpoll_ring_entry) { .nsid = 1 });
		while (!batch_kick(&ring, 0))
			while (!has_news(cq))
				;
		ring.shared->cq_head++;
		must(!has_news(cq));
	}
	must(count_traces(cq));
	queue = ring.setup.queue_id;
	batch_close(&ring);
	set_up(node);
	show("mapping keeps its lease", ring.setup.queue_id != queue);
	batch_close(&ring);
	must(!munmap(cq, ring.setup.peek_bytes));
	set_up(node);
	must(ring.setup.queue_id == queue);
	show("traces", count_traces(map_peek(PROT_READ, MAP_SHARED, ring.setup.peek_bytes)));
	ring = batch_open_vectored(node, 1, true);
	must(!ring.setup.peek_bytes);
	show("with interrupts", try_peek(PROT_READ, MAP_SHARED, PAGE));
}

/* The test takes the drive away. All that it shows after that is zeros. */
static void peek_to_the_end(void)
{
	uint32_t *cq;

	set_up(node);
	cq = map_peek(PROT_READ, MAP_SHARED, ring.setup.peek_bytes);
	must(!run(&ring, read_into(1, 1)) && count_traces(cq));
	show("mapped", 0);
	while (count_traces(cq))
		usleep(10000);
	batch_push(&ring, read_into(1, 1));
	show("afterwards", batch_next(&ring).status);
	must(!count_traces(map_peek(PROT_READ, MAP_SHARED, ring.setup.peek_bytes)));
}

static int try_partition(int mode, uint32_t flags)
{
	int fd = open(path, mode), ret = open_partition(fd, flags, 0);

	must(fd >= 0 && !close(fd));
	return ret < 0 ? ret : close(ret);
}

static int admin(int file, uint8_t opcode, uint32_t cdw10)
{
	return call(file, NVME_IOCTL_ADMIN_CMD, (uintptr_t)&(struct nvme_passthru_cmd) {
		.opcode = opcode, .nsid = 1, .cdw10 = cdw10,
		.addr = (uintptr_t)buffer, .data_len = PAGE,
	});
}

static void partition_calls(void)
{
	struct ngpoll_partition_open reserved = { .reserved[4] = 1 };
	int reader = open_partition(node, 0, 0), writer;

	show("flags", try_partition(O_RDONLY, 2));
	show("reserved", call(node, NGPOLL_IOCTL_OPEN_PARTITION, (uintptr_t)&reserved));
	show("write-only", try_partition(O_WRONLY, 0));
	show("whole disk", open_partition(open(other_path, O_RDONLY), 0, 0));
	set_up(reader);
	show("write by a reader", run(&ring, (struct ngpoll_ring_entry) {
		.opcode = OP_WRITE, .nsid = 1, .buffer = 1, .len = BLOCK }));
	show("identify", admin(reader, 6, 0));
	show("format", admin(reader, 0x80, 0));
	show("passthrough", call(reader, NVME_IOCTL_IO_CMD, (uintptr_t)buffer));
	show("lease", call(reader, NGPOLL_IOCTL_LEASE, 0));

	writer = open_partition(open_node(path), 0, 7);
	show("second writer", try_partition(O_RDWR, 0));
	show("other key", open_partition(open_node(path), 0, 8));
	show("same key", close(open_partition(open_node(path), 0, 7)));
	show("shared", try_partition(O_RDWR, NGPOLL_PARTITION_SHARED));
	ring = batch_open_vectored(writer, 1, false);
	must(!close(writer));
	show("while its ring lives", try_partition(O_RDWR, 0));
	batch_close(&ring);
	show("afterwards", try_partition(O_RDWR, 0));
}

/* Writes of the partition's blocks 0 to 7 wait for a shallow queue, while the test interferes. */
static void waiting_writes(void)
{
	int lba, statuses[8];

	set_up(open_partition(open_node(path), 0, 0));
	stall();
	for (lba = 0; lba < 8; lba++)
		batch_push(&ring, (struct ngpoll_ring_entry) {
			.opcode = OP_WRITE, .nsid = 1, .buffer = 1, .len = BLOCK, .cdw10 = lba,
			.user_data = lba,
		});
	must(!batch_kick(&ring, 0));
	show("stalled", 0);
	for (lba = 0; lba < 8; lba++) {
		struct ngpoll_ring_completion done = batch_next(&ring);

		statuses[done.user_data] = done.status;
	}
	for (lba = 0; lba < 8; lba++)
		printf("%d ", statuses[lba]);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} cases[] = {
		{ "sharing", sharing }, { "bad-vectors", bad_vectors },
		{ "unregister", unregister_under_vectors }, { "peek-rules", peek_rules },
		{ "peek-to-the-end", peek_to_the_end }, { "partition-calls", partition_calls },
		{ "waiting-writes", waiting_writes },
	};
	size_t i;

	must(argc >= 3);
	path = argv[2];
	other_path = argv[3];
	node = open(path, O_RDONLY);
	must(node >= 0);
	for (i = 0; strcmp(argv[1], cases[i].name); i++)
		must(i + 1 < ARRAY_SIZE(cases));
	cases[i].run();
	return 0;
}
