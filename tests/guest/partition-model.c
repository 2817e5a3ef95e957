// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: partition-model SEED STEPS DISK START BLOCKS poll|irq|scribble
 *
 * Sends seeded entries through a ring on partition 1 of a zeroed disk with 512-byte blocks, while
 * it resizes the partition and sets it read-only. Each must end as a model says. It leaves what the
 * partition must hold in /run/jobs/model, and prints how many blocks it has deallocated.
 * With "scribble" it checks nothing, and another thread spoils the entries and the lists.
 */
#include <linux/blkpg.h>
#include <linux/fs.h>
#include <nvme/types.h>
#include <pthread.h>
#include <stdio.h>

#include "batch.h"

#define BLOCK		512
#define BATCH		8
#define MOST_BLOCKS	12
#define ROOM		8192	/* for each entry */
#define OUT_OF_RANGE	0x4080
#define FUA		(1U << 30)
#define DEALLOCATE_BIT	(1U << 25)

#define pick(...)	((const uint64_t[]) { __VA_ARGS__ } \
			 [below(sizeof((uint64_t[]) { __VA_ARGS__ }) / sizeof(uint64_t))])

static unsigned short state[3];
static uint64_t start, full_size, size, deallocated;
static bool read_only, scribbling;
static int disk, node;
static struct batch ring;
static char *buffer, *model;

static uint32_t below(uint64_t limit)
{
	return (uint32_t)jrand48(state) % limit;
}

static uint64_t some_lba(uint64_t blocks)
{
	if (below(2))
		return below(size);
	return pick(0, size - blocks, size - blocks, size - blocks + 1, size, full_size - 1, -1,
		    -blocks, -start, -start + 1, 1ULL << 32, 1ULL << 63, (1ULL << 55) - start);
}

static bool is_inside(uint64_t lba, uint64_t blocks)
{
	return lba < size && (__uint128_t)lba + blocks <= size;
}

static int deallocate(struct ngpoll_ring_entry *entry)
{
	struct nvme_dsm_range *range = (void *)(buffer + entry->offset);
	unsigned int i, count = pick(1, 1, 2, 3, 256);
	uint64_t total = 0;
	bool inside = true;

	for (i = 0; i < count; i++, range++) {
		range->nlb = below(16) ? 1 + below(4) : pick(0, size, size + 1, UINT32_MAX);
		range->slba = count < 4 ? some_lba(range->nlb) : below(size - 4);
		if (count > 3)
			range->nlb = 1 + (i == count - 1 && below(2)) * size;
		inside &= is_inside(range->slba, range->nlb);
		total += range->nlb;
	}
	entry->len = count * sizeof(*range);
	entry->cdw10 = count - 1;
	entry->cdw11 = NVME_DSMGMT_AD;
	entry->cdw12 = 0;
	deallocated += inside && !read_only ? total : 0;
	return inside ? 0 : OUT_OF_RANGE;
}

static void vectorize(struct ngpoll_ring_entry *entry, unsigned int slot)
{
	struct ngpoll_ring_vector *vectors = &ring.vectors[2 * slot];

	vectors[0] = (struct ngpoll_ring_vector) { .buffer = 1, .offset = entry->offset, .len = 8 };
	vectors[1] = (struct ngpoll_ring_vector) {
		.buffer = 1, .offset = entry->offset + 8, .len = entry->len - 8,
	};
	entry->flags = NGPOLL_ENTRY_VECTORED;
	entry->offset = 2 * slot;
	entry->len = 2;
}

/* Entries in flight together write one value, so any order will do. Returns the status. */
static int push(unsigned int slot, char value)
{
	uint32_t blocks = 1 + below(MOST_BLOCKS);
	uint64_t lba = some_lba(blocks);
	struct ngpoll_ring_entry entry = {
		.opcode = value ?
			  pick(nvme_cmd_write, nvme_cmd_write, nvme_cmd_read, nvme_cmd_dsm) :
			  pick(nvme_cmd_write_zeroes, nvme_cmd_read, nvme_cmd_flush),
		.nsid = 1, .user_data = slot, .buffer = 1, .offset = slot * ROOM,
		.len = blocks * BLOCK,
		.cdw10 = lba, .cdw11 = lba >> 32, .cdw12 = (blocks - 1) | pick(0, FUA),
		.cdw2 = below(2), .cdw14 = lba,
	};
	int status = is_inside(lba, blocks) ? 0 : OUT_OF_RANGE;
	uint64_t before = deallocated;

	memset(buffer + entry.offset, value, ROOM);
	if (entry.opcode == nvme_cmd_dsm)
		status = deallocate(&entry);
	if (entry.opcode == nvme_cmd_write_zeroes)
		entry.cdw12 |= pick(0, DEALLOCATE_BIT);
	if (entry.opcode == nvme_cmd_flush)
		entry.cdw10 = entry.cdw11 = entry.cdw12 = status = 0;
	if (!(entry.opcode & 3))
		entry.buffer = 0;
	else if (!below(3))
		vectorize(&entry, slot);
	if (read_only && entry.opcode != nvme_cmd_read && entry.opcode != nvme_cmd_flush)
		status = -EROFS;

	if (!below(8)) {
		if (below(3) == 0)
			entry.opcode = pick(nvme_cmd_write_uncor, nvme_cmd_verify, nvme_cmd_copy,
					    nvme_cmd_resv_acquire, 0x79, 0x7d, 0x81);
		else if (below(2))
			entry.cdw12 |= 1U << pick(16, 20, 23, 24, 26, 29);
		else
			entry.cdw13 = 1U << below(32);
		status = -EACCES;
		deallocated = before;
	}
	if (!status && (entry.opcode == nvme_cmd_write || entry.opcode == nvme_cmd_write_zeroes))
		memset(model + lba * BLOCK, value, blocks * BLOCK);
	batch_push(&ring, entry);
	return status;
}

static void change_partition(void)
{
	struct blkpg_partition partition = { .pno = 1, .start = start * BLOCK };
	int flag = read_only = !below(4);

	size = pick(full_size, full_size, full_size - 1, full_size / 2, MOST_BLOCKS);
	partition.length = size * BLOCK;
	must(!ioctl(disk, BLKPG, &(struct blkpg_ioctl_arg) {
		.op = BLKPG_RESIZE_PARTITION, .datalen = sizeof(partition), .data = &partition }));
	must(!ioctl(node, BLKROSET, &flag));
}

static void step(char value)
{
	unsigned int slot, count = 1 + below(BATCH);
	int expected[BATCH];

	for (slot = 0; slot < count; slot++)
		expected[slot] = push(slot, value);
	while (count--) {
		struct ngpoll_ring_completion done = batch_next(&ring);

		if (!scribbling && done.status != expected[done.user_data])
			errx(EXIT_FAILURE, "an entry ended with %#x, and not %#x", done.status,
			     expected[done.user_data]);
	}
}

static void *scribble(void *unused)
{
	unsigned int turn;

	for (turn = 0;; turn++) {
		uint64_t *lba = turn % 2 ? (uint64_t *)&ring.sq[turn / 2 % BATCH].cdw10 :
					   (uint64_t *)(buffer + turn / 2 % BATCH * ROOM) + 1;

		__atomic_store_n(lba, turn / (2 * BATCH) % 2 ? 1 : full_size, __ATOMIC_RELAXED);
	}
	return unused;
}

int main(int argc, char **argv)
{
	unsigned int seed, steps;
	char path[64];
	pthread_t thread;
	FILE *file;

	must(argc == 7);
	seed = atoi(argv[1]);
	memcpy(&state[1], &seed, sizeof(seed));
	start = atoi(argv[4]);
	size = full_size = atoi(argv[5]);
	snprintf(path, sizeof(path), "%sp1", argv[3]);
	disk = open_node(argv[3]);
	node = open_node(path);
	ring = batch_open_vectored(open_partition(node, 0, 0), BATCH, !strcmp(argv[6], "irq"));
	buffer = map_memory(NULL, BATCH * ROOM, 0);
	model = map_memory(NULL, size * BLOCK, 0);
	must(batch_register(&ring, buffer, BATCH * ROOM) == 1);
	scribbling = !strcmp(argv[6], "scribble");
	must(!scribbling || !pthread_create(&thread, NULL, scribble, NULL));

	for (steps = atoi(argv[2]); steps; steps--) {
		if (!scribbling && !below(12))
			change_partition();
		step(below(4) ? 1 + steps % 255 : 0);
	}
	file = fopen("/run/jobs/model", "w");
	must(file && fwrite(model, BLOCK, full_size, file) && !fclose(file));
	printf("%lu\n", deallocated);
	return 0;
}
