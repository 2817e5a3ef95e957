// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: fuzz SEED STEPS NAMESPACE-NODE CONTROLLER-NODE PARTITION-NODE
 *
 * Sends the driver's ioctls, io_uring commands and ring entries in a seeded order. Most
 * are nearly right, so that they get far. It destroys the namespace's data. The kernel's
 * sanitizers are the judge; this checks that all commands end, and that memory which it
 * never offered stays as it was. Prints how many calls succeeded and how many did not.
 */
#include <poll.h>
#include <stdio.h>

#include "batch.h"

#define PAGE		4096
#define ARENA_BYTES	(256 << 10)
#define GUARD		0x5a
#define OP_FORMAT	0x80
#define NR_FILES	3
#define NR_URINGS	4
#define NR_RINGS	2
#define URING_DEPTH	16

#define pick(...)	((const uint64_t[]) { __VA_ARGS__ } \
			 [below(sizeof((uint64_t[]) { __VA_ARGS__ }) / sizeof(uint64_t))])

static unsigned short state[3];
static const char *ns_path, *partition_path;
static int files[NR_FILES], controller;
static char *arena, *guarded;
static struct iovec vectors[8];
static struct batch rings[NR_RINGS];
static struct uring {
	struct io_uring ring;
	unsigned int pending;
} urings[NR_URINGS];
static unsigned long succeeded, refused;

static uint32_t below(uint64_t limit)
{
	return (uint32_t)jrand48(state) % limit;
}

static bool one_in(unsigned int n)
{
	return !below(n);
}

static uint32_t odd_number(void)
{
	return pick(0, 1, 3, 4, 255, 256, 511, PAGE - 1, PAGE, 65535, 65536, INT32_MAX, 1U << 31,
		    UINT32_MAX - 3, UINT32_MAX, below(1ULL << 32), 1U << below(32));
}

static uint32_t mostly(uint32_t right)
{
	return one_in(24) ? odd_number() : right;
}

static int count(int result)
{
	*(result < 0 ? &refused : &succeeded) += 1;
	return result;
}

/* The arena lies between two inaccessible pages, so an overlong buffer meets a fault. */
static uint64_t address(void)
{
	if (one_in(24))
		return pick(0, 1, PAGE, -PAGE, -1, 1ULL << 47, (uintptr_t)arena - 4,
			    (uintptr_t)arena + ARENA_BYTES - 4, (uintptr_t)"read-only");
	return (uintptr_t)arena + (below(ARENA_BYTES / 2) & pick(-PAGE, -512, -4, -1));
}

static struct nvme_uring_cmd io_command(void)
{
	uint32_t blocks = pick(1, 1, 8, 9, 32, 1 + below(128));

	return (struct nvme_uring_cmd) {
		/* Not Copy, since one that fails can abort QEMU. */
		.opcode = pick(1, 1, 2, 2, 2, 2, 0, 4, 5, 8, 9, 12, 0x12, 0x1a + below(0xe6)),
		.flags = mostly(0), .nsid = mostly(1), .cdw2 = mostly(0), .cdw3 = mostly(0),
		.addr = address(), .data_len = mostly(blocks * 512),
		.metadata = one_in(2) ? address() : 0, .metadata_len = mostly(blocks * 8),
		.cdw10 = mostly(below(256)), .cdw11 = mostly(0), .cdw12 = mostly(blocks - 1),
		.cdw13 = mostly(0), .cdw14 = mostly(0), .cdw15 = mostly(0),
	};
}

static struct nvme_uring_cmd admin_command(void)
{
	struct nvme_uring_cmd cmd = io_command();

	/* Those that belong to the driver are among them. */
	cmd.opcode = pick(6, 6, 6, 2, 2, 10, 8, 0, 1, 4, 5, 12, 0x7c, 0xc0 + below(64));
	cmd.cdw10 = mostly(below(8)) | (cmd.opcode == 2 ? below(1024) << 16 : 0);
	cmd.cdw12 = 0;
	cmd.data_len = mostly(PAGE);
	if (one_in(60))
		cmd = (struct nvme_uring_cmd) {
			.opcode = OP_FORMAT, .nsid = 1, .cdw10 = pick(0, 0, 1, 4, 17),
		};
	return cmd;
}

static void scatter(struct nvme_uring_cmd *cmd)
{
	unsigned int i, pieces = 1 << below(4);

	for (i = 0; i < pieces; i++)
		vectors[i] = (struct iovec) { (void *)address(), mostly(cmd->data_len / pieces) };
	cmd->addr = one_in(24) ? -PAGE : (intptr_t)vectors;
	cmd->data_len = one_in(24) ? pick(0, 1025, UINT32_MAX) : pieces;
}

static void passthrough_ioctl(void)
{
	unsigned long request = pick(NVME_IOCTL_IO_CMD, NVME_IOCTL_IO64_CMD,
				     NVME_IOCTL_IO64_CMD_VEC,
				     NVME_IOCTL_ADMIN_CMD, NVME_IOCTL_ADMIN64_CMD);
	bool admin = request == NVME_IOCTL_ADMIN_CMD || request == NVME_IOCTL_ADMIN64_CMD;
	struct nvme_uring_cmd fields = admin ? admin_command() : io_command();
	struct nvme_passthru_cmd64 cmd = {};

	if (request == NVME_IOCTL_IO64_CMD_VEC)
		scatter(&fields);
	memcpy(&cmd, &fields, sizeof(fields));
	count(ioctl(one_in(8) ? controller : files[below(NR_FILES)], request,
		    one_in(40) ? NULL : &cmd));
}

static void other_ioctl(void)
{
	struct nvme_user_io io = {
		.opcode = mostly(1 + below(2)), .nblocks = mostly(below(8)), .addr = address(),
		.metadata = one_in(2) ? address() : 0, .control = mostly(0), .slba = below(256),
	};
	int fd = files[below(NR_FILES)];

	if (one_in(40))
		count(ioctl(controller, pick(NVME_IOCTL_RESET, NVME_IOCTL_RESCAN,
					     NVME_IOCTL_SUBSYS_RESET)));
	else if (one_in(4))
		count(ioctl(fd, NGPOLL_IOCTL_LEASE, mostly(below(2))));
	else
		count(ioctl(fd, one_in(8) ? _IO('N', below(0xd0)) : NVME_IOCTL_SUBMIT_IO, &io));
}

static void reopen(void)
{
	int *fd = &files[below(NR_FILES)];

	close(*fd);
	*fd = open(ns_path, one_in(4) ? O_RDONLY : O_RDWR);
	must(*fd >= 0);
}

static void harvest(struct uring *u, unsigned int leave)
{
	for (; u->pending > leave; u->pending--)
		count(next_result(&u->ring, NULL));
}

/* Whatever the old one has in flight is abandoned. */
static void renew_uring(struct uring *u)
{
	static const char * const kinds[] = { "irq", "poll", "irq-defer", "poll-defer" };

	if (u->ring.sq.ring_ptr)
		io_uring_queue_exit(&u->ring);
	*u = (struct uring) {};
	must(!io_uring_queue_init(URING_DEPTH, &u->ring, ring_flags(kinds[below(4)])));
	count(io_uring_register_buffers(&u->ring, &(struct iovec) { arena, ARENA_BYTES }, 1));
}

static void uring_commands(void)
{
	struct uring *u = &urings[below(NR_URINGS)];
	unsigned int batch = 1 + below(URING_DEPTH / 2);

	harvest(u, URING_DEPTH - batch);
	for (; batch; batch--, u->pending++) {
		bool admin = one_in(8), vectored = one_in(5);
		struct nvme_uring_cmd cmd = admin ? admin_command() : io_command();
		struct io_uring_sqe *sqe;

		if (vectored)
			scatter(&cmd);
		sqe = queue_cmd(&u->ring, admin ? controller : files[below(NR_FILES)], cmd,
				one_in(2));
		sqe->cmd_op = mostly(NVME_URING_CMD_IO + 2 * admin + vectored);
		sqe->flags = one_in(12) ? IOSQE_ASYNC : 0;
	}
	/* An entry that io_uring itself refuses ends a submission early. */
	while (io_uring_sq_ready(&u->ring))
		must(io_uring_submit(&u->ring) >= 0);
	if (one_in(30))
		renew_uring(u);
}

/* Returns a descriptor to close, on which a ring may be set up. */
static int ring_source(void)
{
	int node, file;

	if (!one_in(3))
		return dup(files[below(NR_FILES)]);
	node = open(partition_path, one_in(4) ? O_RDONLY : O_RDWR);
	file = count(open_partition(node, mostly(below(2)), below(2)));
	close(node);
	return file;
}

static void peek(const struct batch *b)
{
	size_t bytes = mostly(b->setup.peek_bytes);
	char *cq = mmap(NULL, bytes, mostly(PROT_READ) | PROT_READ, MAP_SHARED, b->fd,
			NGPOLL_PEEK_OFFSET + mostly(0));

	if (count(cq == MAP_FAILED ? -1 : 0))
		return;
	__atomic_load_n(&cq[below(bytes)], __ATOMIC_RELAXED);
	must(!munmap(cq, bytes));
}

static void renew_ring(struct batch *b)
{
	struct ngpoll_ring_setup setup = {
		.version = mostly(NGPOLL_RING_VERSION), .flags = mostly(below(2)),
		.entries = mostly(1 + below(40)), .reserved[3] = mostly(0),
		.vectors = mostly(pick(0, 8, 300, 300)),
	};
	char *memory;
	int source;

	if (b->shared)
		batch_close(b);
	source = ring_source();
	*b = (struct batch) { .fd = count(ioctl(source, NGPOLL_IOCTL_RING_SETUP, &setup)) };
	close(source);
	if (b->fd < 0)
		return;
	memory = mmap(NULL, setup.map_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, b->fd, 0);
	must(memory != MAP_FAILED);
	b->setup = setup;
	b->shared = (void *)memory;
	b->sq = (void *)(memory + setup.sq_offset);
	b->vectors = (void *)(memory + setup.vector_offset);
	count(batch_register(b, arena, ARENA_BYTES));
}

static struct ngpoll_ring_entry ring_entry(void)
{
	struct nvme_uring_cmd cmd = io_command();

	return (struct ngpoll_ring_entry) {
		.opcode = cmd.opcode, .flags = cmd.flags, .nsid = cmd.nsid,
		.buffer = mostly(pick(1, 1, 1, 2)), .offset = mostly(below(ARENA_BYTES) & -4),
		.len = cmd.data_len, .metadata_buffer = mostly(one_in(4)),
		.metadata_offset = mostly(below(ARENA_BYTES) & -4),
		.metadata_len = cmd.metadata_len,
		.cdw10 = cmd.cdw10, .cdw11 = cmd.cdw11, .cdw12 = cmd.cdw12, .cdw13 = cmd.cdw13,
	};
}

static struct ngpoll_ring_entry vectored_entry(const struct batch *b)
{
	struct ngpoll_ring_entry entry = ring_entry();
	uint32_t i, pieces = pick(1, 2, 4, 4, 32, 64), first = below(b->setup.vectors + 1);

	for (i = first; i < MIN(first + pieces + 1, b->setup.vectors); i++)
		b->vectors[i] = (struct ngpoll_ring_vector) {
			.offset = below(ARENA_BYTES / 2) & pick(-PAGE, -4), .buffer = 1,
			.len = i < first + pieces ? entry.len / pieces : entry.metadata_len,
		};
	if (first < b->setup.vectors)
		b->vectors[first] = (struct ngpoll_ring_vector) {
			.offset = mostly(0), .buffer = mostly(pick(1, 1, 2)),
			.len = mostly(entry.len / pieces),
		};
	entry.flags |= NGPOLL_ENTRY_VECTORED;
	entry.offset = mostly(first);
	entry.len = mostly(pieces);
	entry.metadata_offset = mostly(first + pieces);
	entry.metadata_len = mostly(1);
	return entry;
}

static void kick_through_uring(const struct batch *b)
{
	struct uring *u = &urings[below(NR_URINGS)];
	struct nvme_uring_cmd payload = {};
	struct ngpoll_uring_kick kick = { mostly(below(4)), { mostly(0) } };

	harvest(u, URING_DEPTH - 1);
	memcpy(&payload, &kick, sizeof(kick));
	queue_cmd(&u->ring, b->fd, payload, false)->cmd_op = mostly(NGPOLL_URING_CMD_KICK);
	must(io_uring_submit(&u->ring) >= 0);
	u->pending++;
}

static void ring_calls(void)
{
	struct batch *b = &rings[below(NR_RINGS)];
	unsigned int entries;

	if (!b->shared || one_in(30)) {
		renew_ring(b);
		return;
	}
	if (one_in(8))
		count(batch_register(b, (void *)(address() & -PAGE),
				     mostly(1 + below(ARENA_BYTES))));
	if (one_in(12))
		count(ioctl(b->fd, NGPOLL_IOCTL_UNREGISTER, mostly(pick(1, 2, 2, 3, 4))));
	if (one_in(8))
		count(ioctl(b->fd, NGPOLL_IOCTL_SHARE, &(struct ngpoll_ring_share) {
			mostly(rings[below(NR_RINGS)].fd), mostly(1 + below(3)), { mostly(0) } }));
	if (one_in(12))
		peek(b);
	if (one_in(8))
		must(poll(&(struct pollfd) { b->fd, POLLIN, 0 }, 1, 0) >= 0);

	b->shared->cq_head = mostly(b->shared->cq_tail);
	b->shared->sq_tail = mostly(b->shared->sq_head);
	for (entries = below(MIN(b->setup.entries, 16) + 1); entries; entries--)
		batch_push(b, one_in(3) ? vectored_entry(b) : ring_entry());
	if (one_in(4))
		kick_through_uring(b);
	else
		count(batch_kick(b, mostly(below(4))));
}

int main(int argc, char **argv)
{
	static void (* const actions[])(void) = {
		passthrough_ioctl, passthrough_ioctl, other_ioctl, uring_commands, uring_commands,
		ring_calls, ring_calls, ring_calls,
	};
	unsigned int i, seed, steps;

	must(argc == 6);
	seed = atoi(argv[1]);
	memcpy(&state[1], &seed, sizeof(seed));
	ns_path = argv[3];
	partition_path = argv[5];
	for (i = 0; i < NR_FILES; i++)
		files[i] = open_node(ns_path);
	controller = open_node(argv[4]);
	guarded = map_memory(NULL, ARENA_BYTES + 4 * PAGE, GUARD);
	arena = guarded + 2 * PAGE;
	must(!mprotect(arena - PAGE, PAGE, PROT_NONE));
	must(!mprotect(arena + ARENA_BYTES, PAGE, PROT_NONE));
	for (i = 0; i < NR_URINGS; i++)
		renew_uring(&urings[i]);

	for (steps = atoi(argv[2]); steps; steps--) {
		if (one_in(40))
			reopen();
		actions[below(ARRAY_SIZE(actions))]();
	}

	for (i = 0; i < NR_URINGS; i++)
		harvest(&urings[i], 0);
	must(!mprotect(guarded, ARENA_BYTES + 4 * PAGE, PROT_READ));
	for (i = 0; i < 2 * PAGE; i++)
		must(guarded[i] == GUARD && arena[ARENA_BYTES + i] == GUARD);
	printf("%lu %lu\n", succeeded, refused);
	return 0;
}
