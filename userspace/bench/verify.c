// SPDX-License-Identifier: GPL-2.0
#include <endian.h>
#include <inttypes.h>
#include <string.h>

#include "verify.h"

/* A unit's history: how often it was written, wrapping from 127 to 1, and whether it is busy. */
#define GENERATION	0x7f
#define BUSY		0x80

/* Sectors stand alone, so a run can check data that was written with another I/O size. */
struct sector {
	uint64_t offset;
	uint64_t seed;
	uint64_t version;	/* the run's nonce above the unit's generation */
	uint64_t noise[61];
};

void fill_random(void *memory, size_t bytes, uint64_t seed)
{
	uint64_t *word = memory;

	for (; bytes >= sizeof(*word); bytes -= sizeof(*word)) {
		seed = seed * 0xd1342543de82ef95ULL + 1;
		*word++ = htole64(seed ^ seed >> 32);
	}
}

static void make_sector(struct sector *sector, uint64_t offset, uint64_t seed, uint64_t version)
{
	sector->offset = htole64(offset);
	sector->seed = htole64(seed);
	sector->version = htole64(version);
	fill_random(sector->noise, sizeof(sector->noise),
		    (offset + version) ^ seed * 0x9e3779b97f4a7c15ULL);
}

/* The nonce tells this run's data from that of an earlier run with the same seed. */
static uint64_t version_of(const struct options *o, uint8_t generation)
{
	return (uint64_t)o->nonce << 8 | generation;
}

uint64_t verify_idle_unit(const struct region *region, uint64_t unit)
{
	while (region->history && region->history[unit] & BUSY)
		unit = (unit + 1) % region->units;
	return unit;
}

bool verify_was_written(const struct region *region, uint64_t unit)
{
	return region->history[unit] & GENERATION;
}

/* In an extended format, each block's metadata lies between the sectors, and misaligns them. */
static void *sector_at(const struct region *region, const struct ngpoll_io *io, size_t byte)
{
	const struct ngpoll_info *info = region->info;

	return (char *)io->buffer + byte +
	       (info->metadata_extended ? byte / info->block_size * info->metadata_size : 0);
}

void verify_begin(const struct options *o, struct region *region, uint64_t unit,
		  const struct ngpoll_io *io)
{
	uint64_t start = io->lba * region->info->block_size;
	/* A read that moves nothing must not pass on the buffer's old content. */
	struct sector sector = { .offset = UINT64_MAX };
	bool write = io->op == NGPOLL_OP_WRITE;
	size_t byte;

	if (write)
		region->history[unit] = region->history[unit] % GENERATION + 1;
	for (byte = 0; byte < o->io_bytes; byte += sizeof(sector)) {
		if (write)
			make_sector(&sector, start + byte, o->seed,
				    version_of(o, region->history[unit]));
		memcpy(sector_at(region, io, byte), &sector,
		       write ? sizeof(sector) : sizeof(sector.offset));
	}
	if (region->history)
		region->history[unit] |= BUSY;
}

/* Returns NULL for a good sector. A @generation of 0 stands for any. */
static const char *fault_of(const struct options *o, const struct sector *found, uint64_t offset,
			    uint64_t generation)
{
	struct sector claimed;

	make_sector(&claimed, le64toh(found->offset), le64toh(found->seed),
		    le64toh(found->version));
	if (memcmp(found, &claimed, sizeof(claimed)))
		return "is damaged, or was not written by ngbench --verify";
	if (le64toh(found->offset) != offset)
		return "was written for another place";
	if ((generation || o->seed_given) && le64toh(found->seed) != o->seed)
		return "is from a run with another seed";
	if (generation && le64toh(found->version) != version_of(o, generation))
		return "is from an older write";
	return NULL;
}

bool verify_end(const struct options *o, struct region *region, uint64_t unit,
		const struct ngpoll_io *io, char *text, size_t size)
{
	uint64_t generation = 0, start = io->lba * region->info->block_size;
	size_t byte;

	if (region->history) {
		region->history[unit] &= ~BUSY;
		generation = region->history[unit];
		if (io->op == NGPOLL_OP_WRITE || !generation)
			return true;
	}
	for (byte = 0; byte < o->io_bytes; byte += sizeof(struct sector)) {
		struct sector sector;
		const char *fault;

		memcpy(&sector, sector_at(region, io, byte), sizeof(sector));
		fault = fault_of(o, &sector, start + byte, generation);
		if (fault) {
			snprintf(text, size, "%s: verify failed: the data at byte %" PRIu64 " %s",
				 region->info->path, start + byte, fault);
			return false;
		}
	}
	return true;
}
